//! All that stands before a kernel's statements: structs, parameters, the launch and memories.

use std::mem::discriminant;

use cranelift_entity::EntitySet;

use super::literal::{constant, quoted};
use super::names::{Pool, is_reserved};
use super::{Printer, commas};
use crate::text::words::{self, spelling};
use crate::{
    Constant, Count, DataType, Extent, Launch, Member, Memory, MemoryData, Ndarray, Order,
    Precision, Qualifiers, Space, TextureType, Type,
};

/// A longer list of parameters gets a line for each.
const MAX_HEAD_WIDTH: usize = 100;

fn is_keyword(name: &str) -> bool {
    words::KEYWORDS.contains(&name)
}

/// Whether no host knows of a memory, so that its name is free to change.
fn is_private(data: &MemoryData) -> bool {
    matches!(data.space, Space::Local | Space::Table | Space::Shared)
}

/// The attributes of one declaration, each after a space.
#[derive(Default)]
struct Attributes(String);

impl Attributes {
    fn flag(&mut self, word: &str, holds: bool) {
        if holds {
            self.0 += &format!(" @{word}");
        }
    }

    fn with(&mut self, word: &str, argument: Option<impl std::fmt::Display>) {
        if let Some(argument) = argument {
            self.0 += &format!(" @{word}({argument})");
        }
    }

    fn qualify(&mut self, precision: Precision, mut qualifiers: Qualifiers) {
        self.flag(spelling(words::PRECISIONS, &precision), precision != Precision::High);
        words::QUALIFIERS.iter().for_each(|(word, flag)| self.flag(word, *flag(&mut qualifiers)));
    }

    fn rename(&mut self, printed: &str, real: &str) {
        self.with("name", (printed != real).then(|| quoted(real)));
    }
}

fn texture(word: &str, ty: &TextureType) -> String {
    let flags = [("arrayed", ty.arrayed), ("multisampled", ty.multisampled), ("shadow", ty.shadow)];
    let flags = flags.into_iter().filter(|flag| flag.1).map(|flag| flag.0.to_owned());
    let head = [ty.scalar.to_string(), spelling(words::DIMS, &ty.dim).to_owned()];
    format!(
        "{word}<{}>",
        commas(head.into_iter().chain(flags).chain(ty.format.map(|it| it.to_string())))
    )
}

/// The next constants, in brackets for each array and struct of the type that they fill.
fn initial(ty: &DataType, values: &mut std::slice::Iter<Constant>) -> String {
    if let Some(ty) = ty.as_value() {
        return constant(values.next().unwrap_or(&Constant::zero(ty)));
    }
    let parts = (0..ty.length().unwrap_or(0)).filter_map(|index| ty.step(Some(index.into())));
    format!("[{}]", commas(parts.map(|part| initial(&part, values))))
}

/// Where several axes end in ones, those go without saying.
fn sizes(sizes: [String; 3]) -> String {
    let length = sizes.iter().rposition(|size| size != "1").map_or(1, |last| last + 1);
    commas(sizes.into_iter().take(length))
}

impl Printer<'_> {
    pub(super) fn whole(&mut self) {
        let kernel = self.kernel;
        let is_shown = |&memory: &Memory| {
            !is_private(&kernel[memory]) || self.inlining.used_memories.contains(memory)
        };
        let memories: Vec<_> = kernel.memories.keys().filter(is_shown).collect();
        let (private, public): (Vec<_>, Vec<_>) =
            memories.iter().partition(|&&memory| is_private(&kernel[memory]));
        for &memory in public.iter().chain(&private) {
            self.names.memories[memory] = self.names.pool.claim(&kernel[memory].name, is_reserved);
        }
        let mut struct_names = Pool::default();
        memories.iter().for_each(|&memory| self.structs(&kernel[memory].ty, &mut struct_names));
        let (params, declared) = self.params();
        let others: Vec<_> =
            memories.into_iter().filter(|&memory| !declared.contains(memory)).collect();
        self.head(&params);
        self.indent += 1;
        others.iter().for_each(|&memory| self.memory(memory));
        self.indent -= 1;
        if !others.is_empty() && !kernel[kernel.body].insts.is_empty() {
            self.line("");
        }
        self.choose_labels();
        self.region(kernel.body);
        self.line("}");
    }

    /// Declares the structs in a type that are new, inner ones first.
    fn structs(&mut self, ty: &DataType, pool: &mut Pool) {
        let DataType::Struct(fields) = ty.peel_arrays().0 else { return };
        if self.names.structs.contains_key(&**fields) {
            return;
        }
        fields.members.iter().for_each(|member| self.structs(&member.ty, pool));
        let (name, mut attributes) = (pool.claim(&fields.name, is_reserved), Attributes::default());
        attributes.rename(&name, &fields.name);
        self.line(&format!("struct {name}{} {{", attributes.0));
        let mut member_pool = Pool::default();
        let members: Vec<_> =
            fields.members.iter().map(|m| member_pool.claim(&m.name, is_keyword)).collect();
        for (member, name) in fields.members.iter().zip(&members) {
            self.line(&format!("    {},", self.member(member, name)));
        }
        self.line("}\n");
        self.names.structs.insert((**fields).clone(), (name, members));
    }

    fn member(&self, member: &Member, name: &str) -> String {
        let mut attributes = Attributes::default();
        attributes.with("offset", member.offset);
        attributes.with("align", member.align);
        attributes.flag("row_major", member.row_major);
        attributes.qualify(member.precision, member.qualifiers);
        attributes.rename(name, &member.name);
        format!("{name}: {}{}", self.ty(&member.ty), attributes.0)
    }

    fn ty(&self, mut ty: &DataType) -> String {
        let mut lengths = Vec::new();
        let base = loop {
            match ty {
                DataType::Array(element, length) => {
                    lengths.push(length.map_or("_".to_owned(), |length| length.to_string()));
                    ty = element;
                }
                DataType::Value(ty) => break ty.to_string(),
                DataType::Struct(fields) => break self.names.structs[&**fields].0.clone(),
                DataType::Image(image) => break texture("image", image),
                DataType::Sampler(sampler) => break texture("sampler", sampler),
            }
        };
        if lengths.is_empty() { base } else { format!("{base}[{}]", commas(lengths)) }
    }

    /// The parameters, and the memories that they declare. A kernel without ndarrays has none.
    fn params(&self) -> (Vec<String>, EntitySet<Memory>) {
        let kernel = self.kernel;
        let (mut params, mut declared) = (Vec::new(), EntitySet::new());
        let is_array = |data: &MemoryData| data.shape().is_some();
        if kernel.launch == Launch::Groups && !kernel.memories.values().any(is_array) {
            return (params, declared);
        }
        // The scalars since the last array. The next array may declare the last of them by itself.
        let (mut scalars, mut arrays) = (Vec::new(), 0);
        for (memory, data) in kernel.memories.iter() {
            if let Some(shape) = data.shape() {
                let mut implied = Vec::new();
                for uniform in shape.uniforms() {
                    if declared.insert(uniform) {
                        scalars.push(uniform);
                    }
                    if scalars.contains(&uniform) && !implied.contains(&uniform) {
                        implied.push(uniform);
                    }
                }
                // A formula gives its names no value.
                if shape.extents.iter().any(|extent| matches!(extent, Extent::Formula(_))) {
                    implied.clear();
                }
                while scalars
                    .pop_if(|last| Some(*last) == implied.pop() && self.is_bare(*last))
                    .is_some()
                {}
                params.extend(scalars.drain(..).map(|scalar| self.variable(scalar)));
                let earlier = kernel.memories.values().take(memory.as_u32() as usize);
                let units =
                    earlier.filter(|it| it.space == data.space).filter_map(|it| it.bindings());
                let binding = match data.texels {
                    Some(_) => units.map(|units| units.end).max().unwrap_or(0),
                    None => arrays,
                };
                params.push(self.array(memory, shape, binding));
                declared.insert(memory);
                arrays += u32::from(data.is_storage());
            } else if matches!(data.space, Space::Uniform)
                && data.ty.as_value().is_some()
                && declared.insert(memory)
            {
                scalars.push(memory);
            }
        }
        params.extend(scalars.into_iter().map(|scalar| self.variable(scalar)));
        (params, declared)
    }

    /// Whether a uniform is all that naming an extent would make it.
    fn is_bare(&self, memory: Memory) -> bool {
        let data = &self.kernel[memory];
        *data
            == MemoryData {
                span: data.span,
                ..MemoryData::uniform(&self.names.memories[memory], Type::I32)
            }
    }

    fn array(&self, memory: Memory, shape: &Ndarray, binding: u32) -> String {
        let (data, names) = (&self.kernel[memory], &self.names.memories);
        let Qualifiers { restrict, readonly, .. } = data.qualifiers;
        let mut attributes = Attributes::default();
        attributes.with("binding", data.binding.filter(|&stated| stated != binding));
        attributes.flag("fortran", shape.order == Order::Fortran);
        if let Order::Strided(strides) = &shape.order {
            attributes
                .with("strides", Some(commas(strides.iter().map(|&stride| names[stride].clone()))));
        }
        attributes.with("offset", shape.offset.map(|offset| &names[offset]));
        attributes.flag("flat", shape.flat);
        attributes.flag("temporary", shape.is_temporary);
        attributes.flag("overlaps", !restrict);
        let stated =
            Qualifiers { restrict: false, readonly: readonly && !restrict, ..data.qualifiers };
        attributes.qualify(data.precision, stated);
        attributes.rename(&names[memory], &data.name);
        let axes = commas(shape.geometry().extents.iter().map(|extent| self.count(extent).0));
        let (mutable, element) =
            (if readonly { "" } else { "mut " }, self.ty(data.ty.peel_arrays().0));
        format!("{}: {mutable}{element}[{axes}]{}", names[memory], attributes.0)
    }

    fn head(&mut self, params: &[String]) {
        let kernel = self.kernel;
        let name = Pool::default().claim(&kernel.name, is_keyword);
        let mut clauses = String::new();
        if kernel.launch != (Launch::Program { states_workgroup: false }) {
            clauses +=
                &format!(" workgroup({})", sizes(kernel.workgroup.map(|size| size.to_string())));
        }
        if let Launch::Forall { counts, tile, .. } = &kernel.launch {
            clauses += &format!(
                " launch({})",
                sizes(counts.each_ref().map(|count: &Count| self.count(count).0))
            );
            if *tile != kernel.workgroup {
                clauses += &format!(" tile({})", sizes(tile.map(|size| size.to_string())));
            }
        }
        if name != kernel.name {
            clauses += &format!(" name({})", quoted(&kernel.name));
        }
        let short = format!("kernel {name}({}){clauses} {{", params.join(", "));
        if short.len() <= MAX_HEAD_WIDTH || params.is_empty() {
            return self.line(&short);
        }
        self.line(&format!("kernel {name}("));
        params.iter().for_each(|param| self.line(&format!("    {param},")));
        self.line(&format!("){clauses} {{"));
    }

    fn memory(&mut self, memory: Memory) {
        let space = discriminant(&self.kernel[memory].space);
        let word = words::SPACES
            .iter()
            .find(|entry| discriminant(&entry.1) == space)
            .map_or("", |entry| entry.0);
        self.line(&format!("{word} {};", self.variable(memory)));
    }

    /// `name: type @attributes = initial`
    fn variable(&self, memory: Memory) -> String {
        let (data, name) = (&self.kernel[memory], &self.names.memories[memory]);
        let mut attributes = Attributes::default();
        attributes.with("set", Some(data.set).filter(|&set| set != 0));
        attributes.with("binding", data.binding);
        attributes.with("location", data.location);
        match data.space {
            Space::Buffer(block) | Space::UniformBlock(block) => {
                attributes.flag(spelling(words::PACKINGS, &block.packing), true);
                attributes.flag("anonymous", block.anonymous);
            }
            Space::PushConstant(block) | Space::Pointee { block, .. } => {
                attributes.flag(
                    spelling(words::PACKINGS, &block.packing),
                    block.packing != crate::Packing::Std430,
                );
                attributes.flag("anonymous", block.anonymous);
            }
            Space::Override { id } => attributes.with("id", id),
            Space::Counter { offset } => attributes.with("offset", Some(offset)),
            _ => {}
        }
        attributes.qualify(data.precision, data.qualifiers);
        if !is_private(data) {
            attributes.rename(name, &data.name);
        }
        let mut text = format!("{name}: {}{}", self.ty(&data.ty), attributes.0);
        if !data.initial.is_empty() || data.space == Space::Table {
            text += &format!(" = {}", initial(&data.ty, &mut data.initial.iter()));
        }
        text
    }
}
