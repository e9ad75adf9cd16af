//! Declares variables and the entry point's inputs.

use std::collections::{BTreeMap, BTreeSet};

use kerneline_ir::{Constant, DataType, Input, Memory, MemoryData, Sampling, Scalar, Space, Type};
use naga::{
    AddressSpace, ArraySize, Binding, BuiltIn, Expression, FunctionArgument, GlobalVariable,
    Handle, ResourceBinding, StorageAccess, TypeInner,
};

use super::types::LAYOUT;
use super::{Expr, Result, Writer};
use crate::back::{legalize, spirv::declared_memories};
use crate::dialect::wgsl::Kind;

pub(super) struct Variable {
    /// A pointer, a texture or a table. For an override, its value.
    pub expr: Expr,
    /// Whether the variable is the one member of its block.
    pub is_unwrapped: bool,
    pub name: String,
}

impl Writer<'_> {
    /// Whether the source's own declaration stays.
    pub(super) fn is_declared(&self, memory: Memory) -> bool {
        self.origin.is_some_and(|origin| origin.declared.contains(&memory))
    }

    /// Declares what the code uses. A module of its own also gets all that its host may bind or set.
    pub(super) fn declare_all(&mut self) -> Result {
        let kernel = self.kernel;
        let mut used = BTreeSet::new();
        for memory in kernel.walk(kernel.body).filter_map(|inst| kernel[inst].kind.memory()) {
            match kernel[memory].sampling {
                Sampling::Pair { texture, sampler } => used.extend([texture, sampler]),
                _ => used.extend([memory]),
            }
        }
        let place = |memory: Memory| Some((kernel[memory].set, kernel[memory].binding?));
        let mut taken = BTreeSet::from_iter(used.iter().filter_map(|&memory| place(memory)));
        let idle = declared_memories(kernel).into_iter().filter(|&memory| {
            let data = &kernel[memory];
            let is_bound = data.is_interface() && place(memory).is_some_and(|it| taken.insert(it));
            self.origin.is_none() && (is_bound || matches!(data.space, Space::Override { .. }))
        });
        let mut all = Vec::from_iter(used.iter().copied().chain(idle).collect::<BTreeSet<_>>());
        // A length may name an override.
        all.sort_by_key(|&memory| !matches!(kernel[memory].space, Space::Override { .. }));
        let mut ids = BTreeMap::new();
        for memory in all {
            self.spans.push(kernel[memory].span);
            let variable = match kernel[memory].space {
                Space::Override { id } => self.declare_override(memory, id, &mut ids)?,
                _ => self.declare(memory, used.contains(&memory))?,
            };
            self.variables.insert(memory, variable);
        }
        Ok(())
    }

    pub(super) fn name(&mut self, memory: Memory, wish: &str) -> String {
        if self.is_declared(memory) { self.names.existing(wish) } else { self.names.make(wish) }
    }

    fn declare(&mut self, memory: Memory, is_used: bool) -> Result<Variable> {
        let data = &self.kernel[memory];
        if data.binding_levels() > 0 {
            return self.lacks("an array of bindings");
        }
        let only = match (&data.ty, data.space.block()) {
            (DataType::Struct(fields), Some(block))
                if block.anonymous && fields.members.len() == 1 =>
            {
                fields.members.first()
            }
            _ => None,
        };
        let wish = only.map_or(&data.name, |member| &member.name);
        let ty = match only {
            // Only its binding matters then.
            _ if !is_used && !legalize::fits(data) => self.value_type(Type::U32),
            Some(member) => self.data_type(memory, &mut vec![0], &member.ty, &member.lengths)?,
            None => self.data_type(memory, &mut Vec::new(), &data.ty, &data.lengths)?,
        };
        if data.space == Space::Local {
            return Ok(Variable {
                expr: self.local_of(wish, ty),
                is_unwrapped: false,
                name: String::new(),
            });
        }
        let (name, span) = (self.name(memory, wish), self.span());
        let expression = if data.space == Space::Table {
            let init = self.table(ty, &mut data.initial.iter());
            let constant = naga::Constant { name: Some(name.clone()), ty, init };
            Expression::Constant(self.module.constants.append(constant, span))
        } else {
            let variable = GlobalVariable {
                name: Some(name.clone()),
                space: self.address_space(data)?,
                binding: data.binding.map(|binding| ResourceBinding { group: data.set, binding }),
                ty,
                init: None,
                memory_decorations: Default::default(),
            };
            Expression::GlobalVariable(self.module.global_variables.append(variable, span))
        };
        Ok(Variable { expr: self.expr(expression), is_unwrapped: only.is_some(), name })
    }

    fn address_space(&self, data: &MemoryData) -> Result<AddressSpace> {
        Ok(match data.space {
            Space::Shared => AddressSpace::WorkGroup,
            Space::Buffer(_) | Space::Ndarray(_) => {
                let mut access = StorageAccess::LOAD;
                access.set(StorageAccess::STORE, !data.qualifiers.readonly);
                AddressSpace::Storage { access }
            }
            Space::UniformBlock(_) => AddressSpace::Uniform,
            Space::PushConstant(_) => AddressSpace::Immediate,
            Space::Image | Space::Texture => AddressSpace::Handle,
            _ => return self.lacks(format!("`{}`", data.name)),
        })
    }

    pub(super) fn global_expr(&mut self, expression: Expression) -> Expr {
        self.module.global_expressions.append(expression, naga::Span::UNDEFINED)
    }

    fn table<'c>(
        &mut self,
        ty: Handle<naga::Type>,
        values: &mut impl Iterator<Item = &'c Constant>,
    ) -> Expr {
        let TypeInner::Array { base, size: ArraySize::Constant(length), .. } =
            self.module.types[ty].inner
        else {
            return self.literals(
                values.next().expect("the verifier has counted them"),
                Self::global_expr,
            );
        };
        let components = (0..length.get()).map(|_| self.table(base, values)).collect();
        self.global_expr(Expression::Compose { ty, components })
    }

    /// The bindings that the entry point must name, each with whether it is a buffer.
    pub(super) fn resources(&self) -> Vec<(String, bool)> {
        let Some(origin) = self.origin else {
            let bound =
                self.variables.iter().filter(|(memory, _)| self.kernel[**memory].binding.is_some());
            let is_buffer = |memory: &Memory| {
                !matches!(self.kernel[*memory].space, Space::Image | Space::Texture)
            };
            return bound
                .map(|(memory, it)| (self.names.spelled(&it.name).into(), is_buffer(memory)))
                .collect();
        };
        let reached = origin
            .outline
            .reached([origin.entry])
            .into_iter()
            .map(|at| &origin.outline.declarations[at]);
        let bound = reached.filter(|it| matches!(it.kind, Kind::Buffer | Kind::Handle));
        bound.map(|it| (it.name.clone(), it.kind == Kind::Buffer)).collect()
    }

    /// WebGPU rounds each variable up to 16 bytes.
    pub(super) fn shared_bytes(&self) -> u32 {
        let shared = self
            .variables
            .keys()
            .map(|&memory| &self.kernel[memory])
            .filter(|it| it.space == Space::Shared);
        let bytes = shared
            .map(|data| LAYOUT.size(&data.ty).div_ceil(16).saturating_mul(16))
            .fold(0, u64::saturating_add);
        bytes.try_into().unwrap_or(u32::MAX)
    }

    pub(super) fn input(&mut self, input: Input) -> Expr {
        let (built_in, name, axis) = match input {
            Input::GlobalId(axis) => (BuiltIn::GlobalInvocationId, "global_id", axis),
            Input::LocalId(axis) => (BuiltIn::LocalInvocationId, "local_id", axis),
            Input::GroupId(axis) => (BuiltIn::WorkGroupId, "group_id", axis),
            Input::GroupCount(axis) => (BuiltIn::NumWorkGroups, "group_count", axis),
            Input::LocalIndex => {
                return self.built_in(BuiltIn::LocalInvocationIndex, "local_index", Type::U32);
            }
        };
        let all = self.built_in(built_in, name, Type::vector(Scalar::U32, 3));
        self.part(all, axis.into())
    }

    pub(super) fn built_in(&mut self, built_in: BuiltIn, name: &str, ty: Type) -> Expr {
        let binding = Some(Binding::BuiltIn(built_in));
        let known = self.function.arguments.iter().position(|it| it.binding == binding);
        let position = known.unwrap_or(self.function.arguments.len());
        if known.is_none() {
            let argument = FunctionArgument {
                name: Some(self.names.make(name)),
                ty: self.value_type(ty),
                binding,
            };
            self.function.arguments.push(argument);
        }
        self.expr(Expression::FunctionArgument(position as u32))
    }
}
