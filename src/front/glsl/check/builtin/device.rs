//! The functions of extensions. Those of single vendors are passed on by name.

use kerneline_ir::{DeviceOp, Scalar, Type};

use super::Builtin;
use super::pattern::Slot::{Just, Like, Same};
use super::pattern::{BOOL, EVERY, INTEGERS, NUMBERS, Pattern, Slot};
use crate::dialect::{DeviceBuiltin, GROUP_VOTE, is_sized};
use crate::front::glsl::check::call::Overload;
use crate::front::glsl::tree::Intrinsic;
use crate::front::glsl::ty::Ty;

const UINT: Slot = Just(Type::U32);
const TRUTH: Slot = Just(Type::BOOL);
const BALLOT: Slot = Just(Type::vector(Scalar::U32, 4));

/// The extension that has a function, and the overloads that might take such arguments.
pub(super) fn function(name: &str, arguments: &[Ty]) -> Option<(&'static str, Vec<Overload>)> {
    let Some(DeviceBuiltin { op, extension, .. }) =
        DeviceBuiltin::named(name).filter(|_| !name.starts_with("gl_"))
    else {
        return foreign(name).map(|(extension, pattern)| (extension, pattern.overloads(arguments)));
    };
    let shape = arguments.first().and_then(Ty::as_value).unwrap_or(Type::U32);
    let mut instances: Vec<_> = EVERY
        .iter()
        .chain(Some(&shape.scalar).filter(|&&it| is_sized(it)))
        .filter_map(|&scalar| op.instance(shape.with_scalar(scalar)))
        .collect();
    // A signature with no generic operand is the same for every scalar.
    instances.dedup();
    let overloads = instances.into_iter().map(|(operands, result)| {
        let builtin = Builtin::Intrinsic(Intrinsic::Device(op.clone()));
        builtin.taking(operands.into_iter().map(Ty::Value), result.map_or(Ty::Void, Ty::Value))
    });
    Some(((*extension)?, overloads.collect()))
}

fn foreign(name: &str) -> Option<(&'static str, Pattern)> {
    let generic = |scalars, forms| {
        Pattern::new(Builtin::Intrinsic(Intrinsic::Device(DeviceOp::foreign(name))), scalars, forms)
    };
    let fixed = |forms, result| generic(BOOL, forms).giving(result);
    let vote = || fixed(&[&[TRUTH]], TRUTH);
    Some(match name {
        "anyInvocationARB" | "allInvocationsARB" | "allInvocationsEqualARB" => (GROUP_VOTE, vote()),
        "anyInvocationEXT" | "allInvocationsEXT" | "allInvocationsEqualEXT" => {
            ("GL_EXT_shader_group_vote", vote())
        }
        "anyThreadNV" | "allThreadsNV" | "allThreadsEqualNV" => ("GL_NV_gpu_shader5", vote()),
        "readInvocationARB" => ("GL_ARB_shader_ballot", generic(NUMBERS, &[&[Same, UINT]])),
        "readFirstInvocationARB" => ("GL_ARB_shader_ballot", generic(NUMBERS, &[&[Same]])),
        "ballotThreadNV" => ("GL_NV_shader_thread_group", fixed(&[&[TRUTH]], UINT)),
        "activeThreadsNV" => ("GL_NV_shader_thread_group", fixed(&[&[]], UINT)),
        "shuffleNV" | "shuffleUpNV" | "shuffleDownNV" | "shuffleXorNV" => {
            ("GL_NV_shader_thread_shuffle", generic(EVERY, &[&[Same, UINT, UINT]]))
        }
        "min3" | "mid3" | "max3" => {
            ("GL_AMD_shader_trinary_minmax", generic(NUMBERS, &[&[Same; 3]]))
        }
        "swizzleInvocationsAMD" => ("GL_AMD_shader_ballot", generic(NUMBERS, &[&[Same, BALLOT]])),
        "writeInvocationAMD" => ("GL_AMD_shader_ballot", generic(NUMBERS, &[&[Same, Same, UINT]])),
        "countLeadingZeros" | "countTrailingZeros" => {
            let counts = generic(INTEGERS, &[&[Same]]).giving(Like(Scalar::U32));
            ("GL_INTEL_shader_integer_functions2", counts)
        }
        "subgroupPartitionNV" => {
            ("GL_NV_shader_subgroup_partitioned", generic(EVERY, &[&[Same]]).giving(BALLOT))
        }
        // Such as `subgroupPartitionedInclusiveAddNV`, which takes what `subgroupInclusiveAdd` does.
        _ => {
            let verb = name.strip_prefix("subgroupPartitioned")?.strip_suffix("NV")?;
            let plain = &DeviceBuiltin::named(&format!("subgroup{verb}"))?.op;
            let DeviceOp::SubgroupCombine(..) = plain else { return None };
            let scalars = match plain.instance(Type::F32) {
                Some(_) => NUMBERS,
                None => &[Scalar::I32, Scalar::U32, Scalar::Bool],
            };
            ("GL_NV_shader_subgroup_partitioned", generic(scalars, &[&[Same, BALLOT]]))
        }
    })
}
