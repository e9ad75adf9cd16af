//! Declares structs and memories.

use std::sync::Arc;

use kerneline_ir::{
    ConstExpr, Constant, DataType, Layout, Member, Memory, MemoryData, Packing, Precision,
    Sampling, Scalar, Space, Span, Struct,
};
use rustc_hash::FxHashSet;

use super::Listing;
use super::text::Text;
use crate::back::glsl::features::{Feature, Target};
use crate::back::glsl::names::as_block;
use crate::back::glsl::spelling::{
    array_levels, array_suffix, default_literal, has_bit_cast, literal,
};
use crate::dialect::{
    MEMORY_SCOPES, NONUNIFORM, SCALAR_LAYOUT, format_name, packing_name, precision_name,
    qualifier_names, texture_name,
};

/// A block with more members has a line for each.
const MAX_MEMBERS_IN_LINE: usize = 1;

/// Writes the global declarations, and returns those that belong in `main`.
pub(super) fn declare(listing: &Listing, target: &mut Target, text: &mut Text) -> Vec<String> {
    let mut declarer = Declarer { listing, target, text, span: Span::NONE };
    let (locals, mut globals): (Vec<Memory>, Vec<Memory>) =
        listing.declared.iter().partition(|&&memory| is_local(&listing.kernel[memory]));
    let mut seen = FxHashSet::default();
    for &memory in listing.declared {
        declarer.span = listing.kernel[memory].span;
        declarer.require_type(
            &listing.kernel[memory].ty,
            listing.kernel[memory].is_interface() || is_writable(&listing.kernel[memory]),
            &mut seen,
        );
    }
    // Constants and the names of pointers come first, since any type may have those.
    let is_override =
        |memory: &mut Memory| matches!(listing.kernel[*memory].space, Space::Override { .. });
    declarer.text.gap();
    globals.extract_if(.., is_override).for_each(|memory| declarer.specialization(memory));
    for (size, name) in &listing.names.sizes {
        let ty = listing.type_name(size.ty(listing.kernel).unwrap_or(Scalar::U32.into()));
        declarer
            .text
            .line(&format!("const {ty} {name} = {};", listing.names.size(listing.kernel, size)));
    }
    for &memory in
        globals.iter().filter(|&&it| matches!(listing.kernel[it].space, Space::Pointee { .. }))
    {
        declarer
            .text
            .line(&format!("layout(buffer_reference) buffer {};", listing.names.block(memory)));
    }
    // Vulkan has a plain uniform in a block.
    globals.retain(|&it| {
        listing.kernel[it].space != Space::Uniform || declarer.target.vulkan.is_none()
    });
    for fields in listing.names.structs() {
        let members = declarer.members(None, fields);
        declarer.text.gap();
        declarer.braced(
            &format!("struct {}", listing.names.struct_name(fields).unwrap_or_default()),
            &members,
            "",
        );
    }
    declarer.text.gap();
    // Ndarrays come first, or their extents would stand scattered among them.
    globals.sort_by_cached_key(|&memory| {
        let array = listing.kernel.viewed_array(memory).unwrap_or(memory);
        if let Space::Ndarray(_) = listing.kernel[array].space { Ok(array) } else { Err(()) }
    });
    globals.into_iter().for_each(|memory| declarer.global(memory));
    locals.into_iter().map(|memory| format!("{};", declarer.variable(memory))).collect()
}

/// Whether it is declared in `main`. glslang 12 takes no bit cast for a constant expression, so a
/// table that needs one is a variable there.
fn is_local(data: &MemoryData) -> bool {
    data.space == Space::Local
        || (data.space == Space::Table && data.initial.iter().any(has_bit_cast))
}

struct Declarer<'a, 't> {
    listing: &'a Listing<'a>,
    target: &'a mut Target<'t>,
    text: &'a mut Text,
    /// That of the current memory.
    span: Span,
}

impl Declarer<'_, '_> {
    fn require(&mut self, feature: Feature) {
        self.target.require(feature, self.span);
    }

    fn specialization(&mut self, memory: Memory) {
        let data = &self.listing.kernel[memory];
        let name = self.listing.names.variable(memory).unwrap_or_default();
        let (Space::Override { id: Some(id) }, false) = (&data.space, data.initial.is_empty())
        else {
            return self.target.lacks(
                &format!(
                    "specialization constant without an id or a default, such as `{}`",
                    data.name
                ),
                data.span,
            );
        };
        if !name.starts_with("gl_") {
            let declarator = self.declarator(&data.ty, &[], data.precision, name);
            self.text.line(&format!(
                "layout(constant_id = {id}) const {declarator} = {};",
                default_literal(&data.initial[0])
            ));
        }
    }

    /// Such as `[4][N * 2][]`.
    fn lengths(&self, ty: &DataType, open: &[Option<ConstExpr>]) -> String {
        let level = |(at, (_, length)): (usize, (_, Option<u32>))| match open.get(at) {
            Some(Some(size)) => format!("[{}]", self.listing.names.size(self.listing.kernel, size)),
            _ => length.map_or("[]".into(), |length| format!("[{length}]")),
        };
        array_levels(ty).enumerate().map(level).collect()
    }

    fn require_type(
        &mut self,
        ty: &DataType,
        is_stored: bool,
        seen: &mut FxHashSet<(*const Struct, bool)>,
    ) {
        let (element, levels) = ty.peel_arrays();
        if levels > 1 {
            self.require(Feature::NESTED_ARRAYS);
        }
        match element {
            DataType::Value(ty) if is_stored => self.target.require_stored(ty.scalar, self.span),
            DataType::Value(ty) => self.target.require_scalar(ty.scalar, self.span),
            DataType::Struct(fields) if seen.insert((Arc::as_ptr(fields), is_stored)) => {
                for member in &fields.members {
                    if let (DataType::Struct(inner), true) = (member.ty.peel_arrays().0, is_stored)
                        && inner.members.iter().any(|it| it.offset.is_some() || it.align.is_some())
                    {
                        self.target.lacks("offsets inside a struct", self.span);
                    }
                    self.require_type(&member.ty, is_stored, seen);
                }
            }
            _ => {}
        }
    }

    /// The name of the type inside all array levels.
    fn element_name(&self, ty: &DataType) -> String {
        match ty.peel_arrays().0 {
            DataType::Value(ty) => self.listing.type_name(*ty),
            DataType::Struct(fields) => {
                self.listing.names.struct_name(fields).unwrap_or_default().to_owned()
            }
            DataType::Image(image) => texture_name("image", image),
            DataType::Sampler(sampler) => texture_name("sampler", sampler),
            DataType::Array(..) => unreachable!("the array levels are peeled"),
        }
    }

    /// Such as `mediump vec2 name[4]`.
    fn declarator(
        &self,
        ty: &DataType,
        lengths: &[Option<ConstExpr>],
        precision: Precision,
        name: &str,
    ) -> String {
        let element = match ty.peel_arrays().0 {
            DataType::Value(ty) => self.listing.qualified_type(*ty, precision),
            DataType::Image(_) | DataType::Sampler(_) if self.target.version.es => {
                format!("{} {}", precision_name(precision), self.element_name(ty))
            }
            _ => self.element_name(ty),
        };
        format!("{element} {name}{}", self.lengths(ty, lengths))
    }

    fn variable(&mut self, memory: Memory) -> String {
        let MemoryData { ty, precision, initial, space, lengths, sampling, .. } =
            &self.listing.kernel[memory];
        let name = self.listing.names.variable(memory).unwrap_or_default();
        if let Space::Counter { .. } = space {
            return format!("atomic_uint {name}{}", array_suffix(ty));
        }
        let declarator = self.declarator(ty, lengths, *precision, name);
        match (sampling, ty.peel_arrays().0) {
            (Sampling::Texture, _) => return declarator.replacen("sampler", "texture", 1),
            (Sampling::Sampler, DataType::Sampler(state)) => {
                let kind = if state.shadow { "samplerShadow" } else { "sampler" };
                return declarator.replacen(&self.element_name(ty), kind, 1);
            }
            _ => {}
        }
        if initial.is_empty() || (*space != Space::Table && self.target.leaves_defaults()) {
            return declarator;
        }
        initial.iter().for_each(|constant| self.target.require_literal(constant, self.span));
        let spell = if *space == Space::Table { literal } else { default_literal };
        format!("{declarator} = {}", self.initializer(ty, &mut initial.iter().map(spell)))
    }

    fn initializer(&self, ty: &DataType, values: &mut impl Iterator<Item = String>) -> String {
        if let DataType::Value(ty) = ty {
            return values.next().unwrap_or_else(|| literal(&Constant::zero(*ty)));
        }
        let parts = (0..ty.length().unwrap_or(0)).filter_map(|at| ty.step(Some(at.into())));
        let parts: Vec<String> = parts.map(|part| self.initializer(&part, values)).collect();
        format!("{}{}({})", self.element_name(ty), array_suffix(ty), parts.join(", "))
    }

    fn global(&mut self, memory: Memory) {
        let data = &self.listing.kernel[memory];
        self.span = data.span;
        let (mut layout, storage) = self.layout(data);
        if let Some(binding) = data.binding {
            if !matches!(data.space, Space::Counter { .. }) {
                self.require(Feature::BINDINGS);
            }
            layout.insert(
                usize::from(!matches!(data.space, Space::Counter { .. })).min(layout.len()),
                format!("binding = {binding}"),
            );
        }
        if data.set != 0 {
            layout.insert(
                layout.iter().position(|it| it.starts_with("binding")).unwrap_or(0),
                format!("set = {}", data.set),
            );
        }
        if data.qualifiers.scope.is_some() {
            self.target.require_vulkan("memory scopes", MEMORY_SCOPES, data.span);
        }
        if data.is_interface()
            && data.binding_levels() > 0
            && data.ty.length().is_none()
            && data.lengths.is_empty()
        {
            self.target.require_vulkan(
                "arrays of bindings without a length",
                NONUNIFORM,
                data.span,
            );
        }
        let has_qualifiers = is_writable(data) || data.space == Space::Image;
        let qualifiers = qualifier_names(data.qualifiers).filter(|_| has_qualifiers);
        let start = prefix(&layout, qualifiers) + storage;
        let names = self.listing.names;
        let members = match (as_block(data), &data.space) {
            (Some((block, _)), _) => self.members(Some(memory), block),
            (_, Space::Ndarray(_)) => vec![format!("{};", self.variable(memory))],
            _ => {
                let variable = self.variable(memory);
                return self.text.line(&format!("{start} {variable};"));
            }
        };
        let instance = as_block(data).and(names.variable(memory));
        let instance =
            instance.map(|name| format!(" {name}{}", self.lengths(&data.ty, &data.lengths)));
        self.braced(
            &format!("{start} {}", names.block(memory)),
            &members,
            &instance.unwrap_or_default(),
        );
    }

    /// A memory's layout qualifiers but for its binding, and its storage qualifier.
    fn layout(&mut self, data: &MemoryData) -> (Vec<String>, &'static str) {
        let mut layout = Vec::new();
        if let DataType::Image(texture) | DataType::Sampler(texture) = data.ty.peel_arrays().0 {
            self.target.require_texture(data, texture);
            layout.extend(texture.format.map(format_name));
        }
        let needs_binding = data.is_storage() || data.space == Space::Image;
        // An ES host has no call to bind these with, and they would all share binding 0.
        if needs_binding
            && data.binding.is_none()
            && self.target.version.es
            && !self.target.is_akin()
        {
            self.target
                .lacks(&format!("way to bind `{}`, which states no binding", data.name), data.span);
        }
        let storage = match data.space {
            Space::Local | Space::Table => "const",
            Space::Shared => "shared",
            Space::Buffer(block)
            | Space::UniformBlock(block)
            | Space::PushConstant(block)
            | Space::Pointee { block, .. } => {
                let is_uniform = matches!(data.space, Space::UniformBlock(_));
                if block.packing == Packing::Scalar
                    || (block.packing == Packing::Std430 && is_uniform)
                {
                    let what =
                        format!("`{}` layout of `{}`", packing_name(block.packing), data.name);
                    self.target.require_vulkan(&what, SCALAR_LAYOUT, data.span);
                }
                // `shared` is GL's default, and a shader that states no layout may be meant for Vulkan.
                layout.extend(
                    (block.packing != Packing::Shared).then(|| packing_name(block.packing).into()),
                );
                match data.space {
                    Space::PushConstant(_) => layout.insert(0, "push_constant".into()),
                    Space::Pointee { id, align, .. } => {
                        self.target.require_scalar(Scalar::Pointer(id), data.span);
                        layout.insert(0, "buffer_reference".into());
                        layout
                            .extend(align.map(|bytes| format!("buffer_reference_align = {bytes}")));
                    }
                    _ => {}
                }
                if is_writable(data) { "buffer" } else { "uniform" }
            }
            Space::Ndarray(_) => {
                layout.push(packing_name(Packing::Std430).into());
                "buffer"
            }
            Space::Override { .. } => unreachable!("those are declared first"),
            Space::Uniform | Space::Texture | Space::Image => {
                if let Some(location) = data.location {
                    self.require(Feature::LOCATIONS);
                    layout.push(format!("location = {location}"));
                }
                if !data.initial.is_empty() && !self.target.leaves_defaults() {
                    self.require(Feature::INITIALIZERS);
                }
                "uniform"
            }

            Space::Counter { offset } => {
                self.require(Feature::COUNTERS);
                layout.push(format!("offset = {offset}"));
                "uniform"
            }
        };
        if data.is_storage() {
            self.require(Feature::STORAGE);
        }
        (layout, storage)
    }

    /// The members of a struct, or of the block of a memory.
    fn members(&mut self, block: Option<Memory>, fields: &Struct) -> Vec<String> {
        let data = block.map(|memory| &self.listing.kernel[memory]);
        let is_stated = data.is_some_and(|data| self.states_offsets(data, fields));
        let member = |(index, member): (usize, &Member)| {
            let mut layout = Vec::new();
            layout.extend((data.is_some() && member.row_major).then(|| "row_major".to_owned()));
            if is_stated {
                layout.extend(member.offset.map(|offset| format!("offset = {offset}")));
                layout.extend(member.align.map(|align| format!("align = {align}")));
            }
            let own = qualifier_names(member.qualifiers).filter(|own| {
                data.is_some_and(|data| {
                    is_writable(data) && qualifier_names(data.qualifiers).all(|all| all != *own)
                })
            });
            let name = self.listing.names.member(block, fields, index);
            format!(
                "{}{};",
                prefix(&layout, own),
                self.declarator(&member.ty, &member.lengths, member.precision, &name)
            )
        };
        fields.members.iter().enumerate().map(member).collect()
    }

    /// Whether to print a block's offsets. Without a way to, those that change nothing are left out.
    fn states_offsets(&mut self, data: &MemoryData, fields: &Struct) -> bool {
        let unstated = |member: &Member| Member { offset: None, align: None, ..member.clone() };
        let plain = Struct {
            name: fields.name.clone(),
            members: fields.members.iter().map(unstated).collect(),
        };
        let layout = Layout::of(data);
        let matter = || !layout.offsets(fields).into_iter().eq(layout.offsets(&plain));
        let states = plain != *fields && (self.target.offers(Feature::OFFSETS) || matter());
        if states {
            self.require(Feature::OFFSETS);
        }
        states
    }

    fn braced(&mut self, start: &str, members: &[String], end: &str) {
        if members.len() <= MAX_MEMBERS_IN_LINE {
            return self.text.line(&format!("{start} {{ {} }}{end};", members.concat()));
        }
        self.text.line(&format!("{start} {{"));
        self.text.depth += 1;
        members.iter().for_each(|member| self.text.line(member));
        self.text.depth -= 1;
        self.text.line(&format!("}}{end};"));
    }
}

/// Qualifiers, each with a space after it.
fn prefix(layout: &[String], qualifiers: impl Iterator<Item = &'static str>) -> String {
    let layout = (!layout.is_empty()).then(|| format!("layout({})", layout.join(", ")));
    layout.into_iter().chain(qualifiers.map(String::from)).map(|word| word + " ").collect()
}

/// Whether it is declared as a `buffer`.
fn is_writable(memory: &MemoryData) -> bool {
    memory.is_storage() || matches!(memory.space, Space::Pointee { .. })
}
