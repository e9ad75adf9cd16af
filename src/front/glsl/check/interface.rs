//! Declarations of what lives outside the invocation: blocks, uniforms, counters and shared variables.

use kerneline_ir::{
    Block, DataType, Diagnostic, Memory, MemoryData, Packing, Sampling, Space, Span, Type,
};
use rustc_hash::FxHashMap;

use super::scopes::Meaning;
use super::{Checker, Declarator, Layout, Name, Qualifiers, Storage};
use crate::front::glsl::tree::Expr;
use crate::front::glsl::ty::Ty;
use crate::front::glsl::{Result, stage};

/// What earlier declarations have settled for later ones.
#[derive(Default)]
pub(super) struct Defaults {
    uniform: Layout,
    buffer: Layout,
    /// The offset of the next atomic counter on each binding.
    counter_offsets: FxHashMap<u32, u32>,
}

impl Checker<'_> {
    /// Qualifiers that stand alone, such as `layout(std430) buffer;`.
    pub fn declare_defaults(&mut self, qualifiers: &Qualifiers, span: Span) -> Result<()> {
        let layout = &qualifiers.layout;
        let defaults = match qualifiers.storage {
            _ if !self.scopes.is_global() => {
                return Err(Diagnostic::error(
                    span,
                    "qualifiers can stand alone only outside functions",
                ));
            }
            Some(Storage::In) => {
                let mut ids = (0..3).filter_map(|axis| Some((axis, layout.local_size_id[axis]?)));
                ids.try_for_each(|(axis, id)| self.open_axis(axis, id, span))?;
                return self.declare_workgroup(layout.local_size, span);
            }
            Some(Storage::Uniform) => &mut self.defaults.uniform,
            Some(Storage::Buffer) => &mut self.defaults.buffer,
            Some(Storage::Out) => {
                return Err(stage::of_another("out", span));
            }
            _ => {
                return Err(Diagnostic::error(span, "expected a declaration after the qualifiers"));
            }
        };
        defaults.packing = layout.packing.or(defaults.packing);
        defaults.row_major = layout.row_major.or(defaults.row_major);
        Ok(())
    }

    fn declare_workgroup(&mut self, sizes: [Option<u32>; 3], span: Span) -> Result<()> {
        for (known, size) in self.workgroup.iter_mut().zip(sizes) {
            if known.zip(size).is_some_and(|(known, size)| known != size) {
                return Err(Diagnostic::error(
                    span,
                    "the workgroup size is declared again, differently",
                ));
            }
            *known = size.or(*known);
        }
        Ok(())
    }

    /// A type without a name after it, which may set the offset of the next atomic counter.
    pub fn declare_nothing(&mut self, qualifiers: &Qualifiers, ty: &Ty, span: Span) -> Result<()> {
        if let (Ty::Counter, Some(binding), Some(offset)) =
            (ty, qualifiers.layout.binding, qualifiers.layout.offset)
        {
            self.defaults.counter_offsets.insert(binding, offset);
        }
        self.check_storage(qualifiers, span)
    }

    /// The memory of a variable with a storage qualifier.
    pub(super) fn declare_memory(
        &mut self,
        declarator: &Declarator,
        initializer: Option<Expr>,
    ) -> Result<Memory> {
        let Declarator { name, ty, qualifiers } = declarator;
        let Layout { binding, offset, .. } = qualifiers.layout;
        let refuse =
            |cause: &str| Err(Diagnostic::error(name.span, format!("`{}` {cause}", name.text)));
        let space = match (qualifiers.storage, ty.element()) {
            (Some(Storage::Shared), _) if ty.is_opaque() => return refuse("can't be `shared`"),
            (Some(Storage::Shared), _) if initializer.is_some() => {
                return refuse("is `shared`, so it can't have an initializer");
            }
            (Some(Storage::Shared), _) => Space::Shared,
            (Some(Storage::Buffer), _) => return refuse("must be inside a `buffer` block"),
            (_, Ty::Image(_)) => Space::Image,
            (_, Ty::Sampler(_) | Ty::Texture(_) | Ty::State { .. }) => Space::Texture,
            (_, Ty::Counter) => {
                let Some(binding) = binding else {
                    return refuse("is an atomic counter, so it needs a binding");
                };
                let next = self.defaults.counter_offsets.entry(binding).or_default();
                let offset = offset.unwrap_or(*next);
                let bytes =
                    u32::try_from(ty.metrics().values.saturating_mul(4)).unwrap_or(u32::MAX);
                *next = offset.saturating_add(bytes);
                Space::Counter { offset }
            }
            _ if binding.is_some() => {
                return refuse("is no block, sampler or image, so it can't have a binding");
            }
            _ if initializer.is_some() && self.language.version.es => {
                return refuse("is a uniform, and GLSL ES gives those no initializer");
            }
            _ => Space::Uniform,
        };
        let mut data = self.memory_data(declarator, space);
        if let Some(value) = initializer {
            self.count_expansion(value)?;
            data.initial = self.require_known(value, "the initializer of a uniform")?.values();
        }
        self.add_memory(data)
    }

    /// On ES a storage block or an image without `binding` is on binding 0 (ESSL 3.10, 4.4.4 and
    /// 4.4.5), and no call moves it. On the desktop the host gives it one.
    fn add_memory(&mut self, mut data: MemoryData) -> Result<Memory> {
        let is_fixed =
            self.language.version.es && (data.is_storage() || data.space == Space::Image);
        if is_fixed && data.binding.is_none() {
            data.binding = Some(0);
            // With a stated binding, the elements of an array would take one each.
            if data.bindings() != Some(0..1) {
                let cause = format!("all elements of `{}` are on binding 0", data.name);
                return Err(Diagnostic::unsupported(data.span, cause).help("state a `binding`"));
            }
        }
        Ok(self.kernel.memories.push(data))
    }

    pub(super) fn memory_data(&self, declarator: &Declarator, space: Space) -> MemoryData {
        let Declarator { name, ty, qualifiers } = declarator;
        MemoryData {
            lengths: ty.lengths(),
            sampling: match ty.element() {
                Ty::Texture(_) => Sampling::Texture,
                Ty::State { .. } => Sampling::Sampler,
                _ => Sampling::Combined,
            },
            set: qualifiers.layout.set.unwrap_or(0),
            binding: qualifiers.layout.binding,
            location: qualifiers.layout.location,
            qualifiers: qualifiers.memory,
            precision: self.declared_precision(declarator),
            span: name.span,
            ..MemoryData::new(name.text, ty.data(qualifiers.layout.format), space)
        }
    }

    fn block_defaults(&self, block: &Qualifiers) -> &Layout {
        if block.storage == Some(Storage::Buffer) {
            &self.defaults.buffer
        } else {
            &self.defaults.uniform
        }
    }

    /// A block's rule: its own, or else the default so far, or else the language's.
    pub(super) fn packing(&self, block: &Qualifiers) -> Packing {
        let default = self.block_defaults(block).packing.filter(|_| !block.layout.push_constant);
        block.layout.packing.or(default).unwrap_or(match block.storage {
            _ if !self.is_vulkan() => Packing::Shared,
            Some(Storage::Uniform) if !block.layout.push_constant => Packing::Std140,
            _ => Packing::Std430,
        })
    }

    pub fn block_type(&self, name: Name, block: &Qualifiers, members: &[Declarator]) -> Result<Ty> {
        if block.storage == Some(Storage::Shared)
            && self.language.offers("GL_EXT_shared_memory_block")
        {
            return Err(Diagnostic::unsupported(name.span, "`shared` blocks overlap each other"));
        }
        if !matches!(block.storage, Some(Storage::Uniform | Storage::Buffer)) {
            return Err(Diagnostic::error(name.span, "a block must be `uniform` or `buffer`"));
        }
        for (index, member) in members.iter().enumerate() {
            let may_be_open = block.storage == Some(Storage::Buffer) && index + 1 == members.len();
            if !(may_be_open && matches!(&member.ty, Ty::Array(element, _) if element.is_data())) {
                self.require_complete(member)?;
            }
            if member.ty.metrics().specialized
                && (index + 1 < members.len()
                    || member.ty.array_element().is_none_or(|it| it.metrics().specialized))
            {
                let cause = "a length that specialization constants decide is modelled only at the end of a block";
                return Err(Diagnostic::unsupported(member.name.span, cause));
            }
            if member.ty.is_opaque() {
                return Err(Diagnostic::error(
                    member.name.span,
                    format!("a block can't hold `{}`", member.ty),
                ));
            }
        }
        let row_major = block.layout.row_major.or(self.block_defaults(block).row_major);
        self.record(name.text, members, name.span, |member, Declarator { qualifiers, .. }| {
            let may_hold_matrices =
                !matches!(member.ty.peel_arrays().0, DataType::Value(Type { columns: 1, .. }));
            member.row_major =
                may_hold_matrices && qualifiers.layout.row_major.or(row_major) == Some(true);
            member.qualifiers = qualifiers.memory;
            member.offset = qualifiers.layout.offset;
            member.align = qualifiers.layout.align.or(block.layout.align);
        })
    }

    /// Declares a block under its instance name, or else its `members` under theirs.
    pub fn declare_block(
        &mut self,
        block: &Declarator,
        members: Option<&[Declarator]>,
    ) -> Result<()> {
        let Declarator { name, ty, qualifiers } = block;
        let mut levels = std::iter::successors(Some(ty), |ty| ty.array_element());
        if levels.any(|ty| matches!(ty, Ty::Array(_, None))) && !self.is_bindless(ty) {
            self.require_complete(block)?;
        }
        let form = Block { packing: self.packing(qualifiers), anonymous: members.is_some() };
        let space = match qualifiers.storage {
            Some(Storage::Buffer) => Space::Buffer(form),
            _ if qualifiers.layout.push_constant => Space::PushConstant(form),
            _ => Space::UniformBlock(form),
        };
        let variable = self.add_variable(block);
        let data = self.memory_data(block, space);
        self.program.variables[variable].memory = Some(self.add_memory(data)?);
        let Some(members) = members else {
            return self.scopes.declare(*name, Meaning::Variable(variable));
        };
        let mut members = members.iter().enumerate();
        members.try_for_each(|(index, member)| {
            self.scopes.declare(member.name, Meaning::Member(variable, index))
        })
    }
}
