//! Declares types, variables, overrides and the entry point's inputs.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU32;

use kerneline_ir::{
    ConstExpr, Constant, DataType, Input, Layout, Memory, MemoryData, Op, Packing, Sampling,
    Scalar, Space, Struct, Type,
};
use naga::common::wgsl::TypeContext;
use naga::{
    AddressSpace, ArraySize, Binding, BuiltIn, Expression, FunctionArgument, GlobalVariable,
    Handle, Override, ResourceBinding, StorageAccess, StructMember, TypeInner, VectorSize,
};
use rustc_hash::FxHashMap;

use super::names::Namespace;
use super::{Expr, Result, Writer};
use crate::back::{legalize, spirv::declared_memories};
use crate::dialect::wgsl::Kind;

/// The most structs in all types, counting each time that one occurs in another.
const MAX_STRUCTS: usize = 1 << 16;

/// WGSL's own layout.
const LAYOUT: Layout = Layout::new(Packing::Std430);

pub(super) struct Variable {
    /// A pointer, a texture or a table. For an override, its value.
    pub expr: Expr,
    /// Whether the variable is the one member of its block.
    pub is_unwrapped: bool,
    name: String,
}

#[derive(Default)]
pub(super) struct Structs {
    /// By their names and members, and by whether the source declares them.
    known: FxHashMap<(String, Vec<StructMember>, bool), Handle<naga::Type>>,
    count: usize,
}

pub(super) fn scalar(scalar: Scalar) -> naga::Scalar {
    match scalar {
        Scalar::Bool => naga::Scalar::BOOL,
        Scalar::I32 => naga::Scalar::I32,
        Scalar::F16 => naga::Scalar::F16,
        Scalar::F32 => naga::Scalar::F32,
        _ => naga::Scalar::U32,
    }
}

pub(super) fn vector_size(lanes: u8) -> VectorSize {
    [VectorSize::Bi, VectorSize::Tri, VectorSize::Quad][usize::from(lanes) - 2]
}

impl Writer<'_> {
    pub(super) fn intern(&mut self, inner: TypeInner) -> Handle<naga::Type> {
        let span = self.span();
        self.module.types.insert(naga::Type { name: None, inner }, span)
    }

    pub(super) fn value_type(&mut self, ty: Type) -> Handle<naga::Type> {
        let scalar = scalar(ty.scalar);
        self.intern(match (ty.columns, ty.rows) {
            (1, 1) => TypeInner::Scalar(scalar),
            (1, rows) => TypeInner::Vector { size: vector_size(rows), scalar },
            (columns, rows) => {
                TypeInner::Matrix { columns: vector_size(columns), rows: vector_size(rows), scalar }
            }
        })
    }

    /// Whether the source's own declaration stays.
    fn is_declared(&self, memory: Memory) -> bool {
        self.origin.is_some_and(|origin| origin.declared.contains(&memory))
    }

    /// The type of what `members` lead to in a memory. `lengths` are its formulas.
    fn data_type(
        &mut self,
        memory: Memory,
        members: &mut Vec<usize>,
        ty: &DataType,
        lengths: &[Option<ConstExpr>],
    ) -> Result<Handle<naga::Type>> {
        let inner = match ty {
            DataType::Value(ty) if ty.scalar.bits() > 32 => {
                return self.lacks(format!("the type `{}`", ty.scalar));
            }
            DataType::Value(ty) if self.atomics.contains(&(memory, members.clone())) => {
                TypeInner::Atomic(scalar(ty.scalar))
            }
            &DataType::Value(ty) => return Ok(self.value_type(ty)),
            DataType::Array(element, length) => {
                let base =
                    self.data_type(memory, members, element, lengths.get(1..).unwrap_or(&[]))?;
                let size = match (lengths.first(), length.and_then(NonZeroU32::new)) {
                    (Some(Some(formula)), _)
                        if std::ptr::eq(ty, &self.kernel[memory].ty)
                            && self.kernel[memory].space == Space::Shared =>
                    {
                        // naga 31 prints such a size in the place of the element's type.
                        let element = self.module.to_ctx().type_to_string(base);
                        let text = format!(
                            "{}, {}",
                            self.names.spelled_out(&element),
                            self.formula(formula)?
                        );
                        let (name, ty) =
                            (Some(self.names.existing(&text)), self.value_type(Type::U32));
                        ArraySize::Pending(self.module.overrides.append(
                            Override { name, id: None, ty, init: None },
                            naga::Span::UNDEFINED,
                        ))
                    }
                    (Some(Some(_)), _) => {
                        return self
                            .lacks("this array, whose length a specialization constant decides,")
                            .map_err(|error| {
                                error.help("`--set NAME=VALUE` compiles the constant in")
                            });
                    }
                    (_, length) => length.map_or(ArraySize::Dynamic, ArraySize::Constant),
                };
                TypeInner::Array { base, size, stride: LAYOUT.array_stride(element) as u32 }
            }
            DataType::Struct(fields) => return self.struct_type(memory, members, ty, fields),
            DataType::Image(texture) | DataType::Sampler(texture) => {
                self.texture_type(memory, texture)?
            }
        };
        Ok(self.intern(inner))
    }

    fn struct_type(
        &mut self,
        memory: Memory,
        path: &mut Vec<usize>,
        ty: &DataType,
        fields: &Struct,
    ) -> Result<Handle<naga::Type>> {
        self.structs.count += 1;
        if self.structs.count > MAX_STRUCTS {
            return self.lacks(format!("a type with more than {MAX_STRUCTS} structs"));
        }
        let (is_declared, mut scope, mut members) =
            (self.is_declared(memory), Namespace::default(), Vec::new());
        for (at, (member, offset)) in fields.members.iter().zip(LAYOUT.offsets(fields)).enumerate()
        {
            path.push(at);
            let ty = self.data_type(memory, path, &member.ty, &member.lengths)?;
            path.pop();
            let name =
                if is_declared { member.name.clone() } else { scope.make(&member.name, true) };
            members.push(StructMember {
                name: Some(self.names.member(&name)),
                ty,
                binding: None,
                offset: offset as u32,
            });
        }
        let key = (fields.name.clone(), members.clone(), is_declared);
        if let Some(&known) = self.structs.known.get(&key) {
            return Ok(known);
        }
        let name =
            if is_declared { self.names.existing("") } else { self.names.make(&fields.name) };
        // To naga, an array of unknown length has one element.
        let inner = TypeInner::Struct { members, span: LAYOUT.size(&ty.closed(1)) as u32 };
        let handle =
            self.module.types.insert(naga::Type { name: Some(name), inner }, naga::Span::UNDEFINED);
        self.structs.known.insert(key, handle);
        Ok(handle)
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

    fn name(&mut self, memory: Memory, wish: &str) -> String {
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

    fn global_expr(&mut self, expression: Expression) -> Expr {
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

    /// A host sets all constants of one id together, and WGSL has one override for it.
    fn declare_override(
        &mut self,
        memory: Memory,
        id: Option<u32>,
        ids: &mut BTreeMap<u32, Memory>,
    ) -> Result<Variable> {
        let data = &self.kernel[memory];
        if let Some(twin) = id.map(|id| *ids.entry(id).or_insert(memory)).filter(|&it| it != memory)
        {
            let Variable { expr, ref name, .. } = self.variables[&twin];
            return match self.kernel[twin].ty == data.ty {
                true => Ok(Variable { expr, is_unwrapped: false, name: name.clone() }),
                false => self.lacks("an id that constants of two types have"),
            };
        }
        let Ok(id) = id.map(u16::try_from).transpose() else {
            return self.lacks("an id above 65535");
        };
        let default = data.initial.first().filter(|_| !self.is_declared(memory));
        if default.is_some_and(|it| !super::expressions::has_literals(it)) {
            return self.lacks("a default that is no finite number");
        }
        let init = default.map(|it| self.literals(it, Self::global_expr));
        let (ty, name) = (
            self.data_type(memory, &mut Vec::new(), &data.ty, &[])?,
            self.name(memory, &data.name),
        );
        let (declared, span) = (Override { name: Some(name.clone()), id, ty, init }, self.span());
        let handle = self.module.overrides.append(declared, span);
        Ok(Variable { expr: self.expr(Expression::Override(handle)), is_unwrapped: false, name })
    }

    /// Makes each override opaque, once and where all invocations are.
    pub(super) fn load_overrides(&mut self) {
        let kernel = self.kernel;
        let used = BTreeSet::from_iter(
            kernel.walk(kernel.body).filter_map(|inst| kernel[inst].kind.memory()),
        );
        for memory in used {
            if let (Space::Override { .. }, Some(ty)) =
                (&kernel[memory].space, kernel[memory].ty.as_value())
            {
                let value =
                    self.through_variable(&kernel[memory].name, self.variables[&memory].expr, ty);
                self.variables.entry(memory).and_modify(|variable| variable.expr = value);
            }
        }
    }

    /// naga prints no expression at module scope.
    fn formula(&self, formula: &ConstExpr) -> Result<String> {
        const OPERATORS: &[(Op, &str)] = &[
            (Op::Add, "+"),
            (Op::Sub, "-"),
            (Op::Mul, "*"),
            (Op::Div, "/"),
            (Op::Rem, "%"),
            (Op::Mod, "%"),
            (Op::And, "&"),
            (Op::Or, "|"),
            (Op::Eq, "=="),
            (Op::Ne, "!="),
            (Op::Lt, "<"),
            (Op::Le, "<="),
            (Op::Gt, ">"),
            (Op::Ge, ">="),
        ];
        let (op, operands) = match formula {
            ConstExpr::Constant(it) if it.as_bool().is_some() => {
                return Ok((it.int(0) != 0).to_string());
            }
            ConstExpr::Constant(it) => return Ok(format!("{}({})", it.ty(), it.int(0))),
            ConstExpr::Override(memory) => {
                return Ok(self
                    .variables
                    .get(memory)
                    .map_or("", |it| self.names.spelled(&it.name))
                    .into());
            }
            ConstExpr::Op(op, operands) => (*op, operands),
        };
        let x: Vec<String> = operands.iter().map(|it| self.formula(it)).collect::<Result<_>>()?;
        Ok(match (op, OPERATORS.iter().find(|row| row.0 == op)) {
            (_, Some((_, operator))) => format!("({} {operator} {})", x[0], x[1]),
            (Op::Shl, _) => format!("({} << u32({}))", x[0], x[1]),
            (Op::Shr, _) => format!("({} >> u32({}))", x[0], x[1]),
            (Op::Min | Op::Max, _) => format!("{}({}, {})", op.name(), x[0], x[1]),
            (Op::Select, _) => format!("select({}, {}, {})", x[2], x[1], x[0]),
            (Op::Convert(to) | Op::Bitcast(to), _) => format!("{to}({})", x[0]),
            _ => return self.lacks(format!("`{}` in a size", op.name())),
        })
    }

    /// The arguments of `@workgroup_size`.
    pub(super) fn workgroup_size(&self) -> Result<String> {
        let kernel = self.kernel;
        if let Some(origin) = self.origin.filter(|_| kernel.has_open_workgroup())
            && let Kind::Compute(text) = &origin.outline.declarations[origin.entry].kind
        {
            return Ok(text.clone());
        }
        let axes =
            kernel.workgroup.iter().zip(&kernel.open_workgroup).map(|(size, open)| match open {
                Some(formula) => Ok(format!("u32({})", self.formula(formula)?)),
                None => Ok(size.to_string()),
            });
        Ok(axes.collect::<Result<Vec<_>>>()?.join(", "))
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
