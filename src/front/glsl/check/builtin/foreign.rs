//! The functions of extensions, which are passed on by name and never moved or merged.

use kerneline_ir::{Scalar, Type};

use super::Builtin;
use super::pattern::Slot::{self, Just, Same, Void};
use super::pattern::{BOOL, EVERY, FLOAT, INTEGERS, NUMBERS, Pattern};

const UINT: Slot = Just(Type::U32);
const TRUTH: Slot = Just(Type::BOOL);
const BALLOT: Slot = Just(Type::vector(Scalar::U32, 4));
const CLOCK: Slot = Just(Type::vector(Scalar::U32, 2));
const BITS: &[Scalar] = &[Scalar::I32, Scalar::U32, Scalar::Bool];

fn generic(scalars: &'static [Scalar], forms: &'static [&'static [Slot]]) -> Pattern {
    Pattern::new(Builtin::Foreign { orders_memory: false }, scalars, forms)
}

fn fixed(forms: &'static [&'static [Slot]], result: Slot) -> Pattern {
    generic(BOOL, forms).giving(result)
}

/// A function that takes nothing, and that no access may cross.
fn ordering(result: Slot) -> Pattern {
    Pattern::new(Builtin::Foreign { orders_memory: true }, FLOAT, &[&[]]).giving(result)
}

/// The extension that has a function, and its overloads.
pub(super) fn function(name: &str) -> Option<(&'static str, Pattern)> {
    let vote = || fixed(&[&[TRUTH]], TRUTH);
    Some(match name {
        "anyInvocation"
        | "allInvocations"
        | "allInvocationsEqual"
        | "anyInvocationARB"
        | "allInvocationsARB"
        | "allInvocationsEqualARB" => ("GL_ARB_shader_group_vote", vote()),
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
            let counts = generic(INTEGERS, &[&[Same]]).giving(Slot::Like(Scalar::U32));
            ("GL_INTEL_shader_integer_functions2", counts)
        }
        "clock2x32ARB" => ("GL_ARB_shader_clock", ordering(CLOCK)),
        "clockRealtime2x32EXT" => ("GL_EXT_shader_realtime_clock", ordering(CLOCK)),
        _ => return subgroup(name.strip_prefix("subgroup")?),
    })
}

fn subgroup(verb: &str) -> Option<(&'static str, Pattern)> {
    const BALLOTS: &str = "GL_KHR_shader_subgroup_ballot";
    let (unary, indexed) = (|| generic(EVERY, &[&[Same]]), || generic(EVERY, &[&[Same, UINT]]));
    Some(match verb {
        "Barrier"
        | "MemoryBarrier"
        | "MemoryBarrierBuffer"
        | "MemoryBarrierShared"
        | "MemoryBarrierImage" => ("GL_KHR_shader_subgroup_basic", ordering(Void)),
        "Elect" => ("GL_KHR_shader_subgroup_basic", fixed(&[&[]], TRUTH)),
        "All" | "Any" => ("GL_KHR_shader_subgroup_vote", fixed(&[&[TRUTH]], TRUTH)),
        "AllEqual" => ("GL_KHR_shader_subgroup_vote", unary().giving(TRUTH)),
        "Broadcast" => (BALLOTS, indexed()),
        "BroadcastFirst" => (BALLOTS, unary()),
        "Ballot" => (BALLOTS, fixed(&[&[TRUTH]], BALLOT)),
        "InverseBallot" => (BALLOTS, fixed(&[&[BALLOT]], TRUTH)),
        "BallotBitExtract" => (BALLOTS, fixed(&[&[BALLOT, UINT]], TRUTH)),
        "BallotBitCount"
        | "BallotInclusiveBitCount"
        | "BallotExclusiveBitCount"
        | "BallotFindLSB"
        | "BallotFindMSB" => (BALLOTS, fixed(&[&[BALLOT]], UINT)),
        "Shuffle" | "ShuffleXor" => ("GL_KHR_shader_subgroup_shuffle", indexed()),
        "ShuffleUp" | "ShuffleDown" => ("GL_KHR_shader_subgroup_shuffle_relative", indexed()),
        "Rotate" => ("GL_KHR_shader_subgroup_rotate", indexed()),
        "ClusteredRotate" => {
            ("GL_KHR_shader_subgroup_rotate", generic(EVERY, &[&[Same, UINT, UINT]]))
        }
        "QuadBroadcast" => ("GL_KHR_shader_subgroup_quad", indexed()),
        "QuadSwapHorizontal" | "QuadSwapVertical" | "QuadSwapDiagonal" => {
            ("GL_KHR_shader_subgroup_quad", unary())
        }
        "PartitionNV" => ("GL_NV_shader_subgroup_partitioned", unary().giving(BALLOT)),
        _ => return reduction(verb),
    })
}

/// Such as `Add`, `InclusiveMin` or `ClusteredXor`.
fn reduction(verb: &str) -> Option<(&'static str, Pattern)> {
    let partitioned = verb.strip_prefix("Partitioned").and_then(|verb| verb.strip_suffix("NV"));
    let verb = partitioned.unwrap_or(verb);
    let kinds = ["Inclusive", "Exclusive", "Clustered", ""];
    let (kind, operation) =
        kinds.iter().find_map(|kind| Some((*kind, verb.strip_prefix(kind)?)))?;
    let scalars = match operation {
        "Add" | "Mul" | "Min" | "Max" => NUMBERS,
        "And" | "Or" | "Xor" => BITS,
        _ => return None,
    };
    Some(match kind {
        _ if partitioned.is_some() => {
            ("GL_NV_shader_subgroup_partitioned", generic(scalars, &[&[Same, BALLOT]]))
        }
        "Clustered" => ("GL_KHR_shader_subgroup_clustered", generic(scalars, &[&[Same, UINT]])),
        _ => ("GL_KHR_shader_subgroup_arithmetic", generic(scalars, &[&[Same]])),
    })
}
