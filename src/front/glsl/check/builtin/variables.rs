//! The built-in variables and constants.

use std::sync::Arc;

use kerneline_ir::{Constant, Diagnostic, Foreign, Input, Precision, Scalar, Type};

use super::needs_extension;
use crate::front::glsl::Result;
use crate::front::glsl::check::{Checker, Name};
use crate::front::glsl::tree::{Expr, ExprKind, Exprs, Intrinsic};

const UVEC3: Type = Type::vector(Scalar::U32, 3);

impl Checker<'_> {
    pub(in crate::front::glsl::check) fn builtin_variable(
        &mut self,
        name: Name,
    ) -> Result<Option<Expr>> {
        let Some(word) = name.text.strip_prefix("gl_") else { return Ok(None) };
        let foreign = || {
            let foreign =
                Foreign { name: name.text.to_owned(), is_call: false, orders_memory: false };
            ExprKind::Intrinsic(Intrinsic::Foreign(Arc::new(foreign)), Exprs::new())
        };
        let (kind, ty) = match word {
            "GlobalInvocationID" => (ExprKind::Axes(Input::GlobalId), UVEC3),
            "LocalInvocationID" => (ExprKind::Axes(Input::LocalId), UVEC3),
            "WorkGroupID" => (ExprKind::Axes(Input::GroupId), UVEC3),
            "NumWorkGroups" => (ExprKind::Axes(Input::GroupCount), UVEC3),
            "LocalInvocationIndex" => (ExprKind::Input(Input::LocalIndex), Type::U32),
            "WorkGroupSize" => {
                if self.workgroup == [None; 3] {
                    return Err(Diagnostic::error(
                        name.span,
                        "`gl_WorkGroupSize` is used before the size is declared",
                    )
                    .help("put a line such as `layout(local_size_x = 64) in;` above it"));
                }
                let size =
                    Constant::from_ints(UVEC3, self.workgroup.map(|size| size.unwrap_or(1).into()));
                let size = self.literal(size, name.span);
                self.program.exprs[size].precision = Some(Precision::High);
                return Ok(Some(size));
            }
            "DepthRange" => {
                return Err(Diagnostic::unsupported(name.span, "`gl_DepthRange` is not modelled"));
            }
            _ if word.starts_with("Max") || word == "MinProgramTexelOffset" => {
                self.driver_constant = Some(name.span);
                let axes = if word.starts_with("MaxComputeWorkGroup") { 3 } else { 1 };
                (foreign(), Type::vector(Scalar::I32, axes))
            }
            _ => match of_extension(word) {
                Some((extension, ty)) if self.language.offers(extension) => (foreign(), ty),
                Some((extension, _)) => return Err(needs_extension(name, extension)),
                None => return Ok(None),
            },
        };
        Ok(Some(self.add(kind, ty, name.span)))
    }
}

/// The extension that has a variable, and its type.
fn of_extension(word: &str) -> Option<(&'static str, Type)> {
    Some(match word {
        "NumSubgroups" | "SubgroupID" | "SubgroupSize" | "SubgroupInvocationID" => {
            ("GL_KHR_shader_subgroup_basic", Type::U32)
        }
        "SubgroupEqMask" | "SubgroupGeMask" | "SubgroupGtMask" | "SubgroupLeMask"
        | "SubgroupLtMask" => ("GL_KHR_shader_subgroup_ballot", Type::vector(Scalar::U32, 4)),
        "SubGroupSizeARB" | "SubGroupInvocationARB" => ("GL_ARB_shader_ballot", Type::U32),
        "WarpSizeNV" | "WarpsPerSMNV" | "SMCountNV" | "ThreadInWarpNV" | "WarpIDNV" | "SMIDNV"
        | "ThreadEqMaskNV" | "ThreadGeMaskNV" | "ThreadGtMaskNV" | "ThreadLeMaskNV"
        | "ThreadLtMaskNV" => ("GL_NV_shader_thread_group", Type::U32),
        _ => return None,
    })
}
