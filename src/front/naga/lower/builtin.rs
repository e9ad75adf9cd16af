//! The entry point, and the built-in values that it is called with.

use kerneline_ir::{Constant, Input, Scalar, Type, Value};
use naga::{Binding, BuiltIn, Handle, TypeInner};

use super::{Item, Lowerer};
use crate::dialect::wgsl::SUBGROUP_BUILT_INS;
use crate::front::naga::{Result, unsupported};

impl<'p> Lowerer<'p, '_> {
    pub(super) fn entry_point(&mut self, function: &'p naga::Function) -> Result {
        let arguments = function.arguments.iter().map(|argument| {
            let item = self.argument(argument.ty, argument.binding.as_ref())?;
            self.suggest_name(&item, argument.name.as_deref());
            Ok(item)
        });
        let arguments = arguments.collect::<Result<_>>()?;
        self.enter(function, arguments)?;
        self.block(&function.body)
    }

    fn argument(&mut self, ty: Handle<naga::Type>, binding: Option<&Binding>) -> Result<Item> {
        match (binding, &self.program.module.types[ty].inner) {
            (Some(&Binding::BuiltIn(builtin)), _) => self.builtin(builtin).map(Item::Value),
            (None, TypeInner::Struct { members, .. }) => {
                let parts = members.iter().map(|it| self.argument(it.ty, it.binding.as_ref()));
                let parts = parts.collect::<Result<_>>()?;
                self.lowering.compose(self.shape(ty)?, parts)
            }
            _ => unsupported("this input of the entry point"),
        }
    }

    pub(super) fn builtin(&mut self, builtin: BuiltIn) -> Result<Value> {
        if let Some((_, op)) = SUBGROUP_BUILT_INS.iter().find(|row| row.0 == builtin) {
            return Ok(self.emit.device(op.clone(), &[], Type::U32));
        }
        let input: fn(u8) -> Input = match builtin {
            BuiltIn::GlobalInvocationId => Input::GlobalId,
            BuiltIn::LocalInvocationId => Input::LocalId,
            BuiltIn::WorkGroupId => Input::GroupId,
            BuiltIn::NumWorkGroups => Input::GroupCount,
            BuiltIn::LocalInvocationIndex => return Ok(self.emit.input(Input::LocalIndex)),
            BuiltIn::WorkGroupSize => {
                let size = self.emit.kernel.workgroup.map(i64::from);
                return Ok(self
                    .emit
                    .constant(Constant::from_ints(Type::vector(Scalar::U32, 3), size)));
            }
            other => return unsupported(format!("the built-in value `{other:?}`")),
        };
        let axes = [0, 1, 2].map(|axis| self.emit.input(input(axis)));
        Ok(self.emit.vector(&axes))
    }
}
