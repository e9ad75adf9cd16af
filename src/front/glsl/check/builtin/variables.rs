//! The built-in variables and constants.

use std::sync::Arc;

use kerneline_ir::{DeviceOp, Diagnostic, Foreign, Input, Scalar, Type};

use super::needs_extension;
use crate::dialect::{
    DeviceBuiltin, LOCAL_INDEX, MATRIX_LAYOUTS, MATRIX_ROLES, POSITIONS, SATURATING, SCOPES,
    SEMANTICS, STORAGE_SEMANTICS, meaning,
};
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
        let read = |op| ExprKind::Intrinsic(Intrinsic::Device(op), Exprs::new());
        let foreign = || {
            let foreign =
                Foreign { name: name.text.to_owned(), is_call: false, orders_memory: false };
            read(DeviceOp::Foreign(Arc::new(foreign)))
        };
        let (kind, ty) = match word {
            _ if let Some(position) = meaning(POSITIONS, name.text) => {
                (ExprKind::Axes(position), UVEC3)
            }
            _ if name.text == LOCAL_INDEX => (ExprKind::Input(Input::LocalIndex), Type::U32),
            "WorkGroupSize" => {
                if self.workgroup == [None; 3] && self.open_workgroup == [None; 3] {
                    return Err(Diagnostic::error(
                        name.span,
                        "`gl_WorkGroupSize` is used before the size is declared",
                    )
                    .help("put a line such as `layout(local_size_x = 64) in;` above it"));
                }
                return Ok(Some(self.workgroup_size(name.span)));
            }
            _ if let Some(number) = vulkan_constant(name.text).filter(|_| self.is_vulkan()) => {
                return Ok(Some(self.literal(number as i32, name.span)));
            }
            "DepthRange" => {
                return Err(Diagnostic::unsupported(name.span, "`gl_DepthRange` is not modelled"));
            }
            _ => {
                let (kind, ty, extension) = match DeviceBuiltin::named(name.text) {
                    Some(DeviceBuiltin { op, extension, .. }) => {
                        let ty = op.instance(Type::U32).and_then(|(_, result)| result);
                        (read(op.clone()), ty.expect("a variable has a type"), *extension)
                    }
                    None if word.starts_with("Max") || word == "MinProgramTexelOffset" => {
                        (foreign(), Type::I32, None)
                    }
                    None if let Some(extension) = vendor(word) => {
                        (foreign(), Type::U32, Some(extension))
                    }
                    None => return Ok(None),
                };
                match extension {
                    Some(extension) if self.language.offers(extension) => {}
                    Some(extension) => return Err(needs_extension(name, extension)),
                    // A limit is a constant expression to GLSL, but only the driver knows its value.
                    None => self.driver_constant = Some(name.span),
                }
                (kind, ty)
            }
        };
        Ok(Some(self.add(kind, ty, name.span)))
    }
}

fn vulkan_constant(name: &str) -> Option<u32> {
    let tables =
        [SCOPES, STORAGE_SEMANTICS, SEMANTICS, MATRIX_ROLES, MATRIX_LAYOUTS, &[SATURATING]];
    tables.into_iter().find_map(|table| meaning(table, name))
}

/// The extension that has a `uint` variable which the IR passes on by name.
fn vendor(word: &str) -> Option<&'static str> {
    Some(match word {
        "SubGroupSizeARB" | "SubGroupInvocationARB" => "GL_ARB_shader_ballot",
        "WarpSizeNV" | "WarpsPerSMNV" | "SMCountNV" | "ThreadInWarpNV" | "WarpIDNV" | "SMIDNV"
        | "ThreadEqMaskNV" | "ThreadGeMaskNV" | "ThreadGtMaskNV" | "ThreadLeMaskNV"
        | "ThreadLtMaskNV" => "GL_NV_shader_thread_group",
        _ => return None,
    })
}
