//! Checks that the memories can be declared as they are, so that no driver refuses the output.

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Check, require};
use crate::{
    ConstExpr, Constant, DataType, Diagnostic, Dim, Kernel, Layout, MemoryData, Scalar, Space,
    Struct, TextureType, Type,
};

pub(super) fn check(kernel: &Kernel) -> Result<(), Diagnostic> {
    let mut types = Types::default();
    let (mut locations, mut bindings) = (Vec::new(), [const { Vec::new() }; 3]);
    for memory in kernel.memories.values() {
        let values = types.memory(memory).map_err(|cause| refusal(memory, &cause))?;
        qualifiers(memory).map_err(|cause| refusal(memory, &cause))?;
        let mut sizes = memory.lengths.iter().flatten();
        if !sizes.all(|size| size.ty(kernel).is_some_and(Type::is_index)) {
            return Err(refusal(memory, "a length must be one integer"));
        }
        if memory.location.is_some() && !memory.space.has_locations() {
            return Err(refusal(
                memory,
                "only a plain uniform, a sampler or an image has a location",
            ));
        }
        locations.extend(memory.location.map(|at| (at..at.saturating_add(values), memory)));
        // Blocks on one binding are views of one buffer, but all that has a shape has its own.
        if memory.shape().is_some() {
            let kind = match memory.space {
                Space::Image => 1,
                Space::Texture => 2,
                _ => 0,
            };
            bindings[kind].extend(memory.bindings().zip(Some(memory)));
        }
    }
    distinct("location", locations)?;
    bindings.into_iter().try_for_each(|claims| distinct("binding", claims))
}

/// Checks one memory's type, for a reader that must rely on it before the kernel is whole.
pub(crate) fn check_type(memory: &MemoryData) -> Result<(), Diagnostic> {
    Types::default().memory(memory).map(drop).map_err(|cause| refusal(memory, &cause))
}

/// Some drivers are more lenient than these rules, so GLSL that breaks one is passed through.
fn refusal(memory: &MemoryData, cause: &str) -> Diagnostic {
    Diagnostic::unsupported(
        memory.span,
        format!("in the declaration of `{}`: {cause}", memory.name),
    )
}

/// Fails if two memories claim one number.
fn distinct(what: &str, mut claims: Vec<(Range<u32>, &MemoryData)>) -> Result<(), Diagnostic> {
    claims.sort_by_key(|(numbers, _)| numbers.start);
    for ((earlier, other), (numbers, memory)) in claims.iter().zip(claims.iter().skip(1)) {
        if numbers.start < earlier.end {
            return Err(refusal(
                memory,
                &format!("`{}` has {what} {} too", other.name, numbers.start),
            ));
        }
    }
    Ok(())
}

/// How many values each struct holds. Without it, structs that nest twice over take exponential time.
#[derive(Default)]
struct Types(FxHashMap<*const Struct, u32>);

impl Types {
    /// Checks a memory's type, and counts the values in it, of which each takes a location.
    fn memory(&mut self, memory: &MemoryData) -> Check<u32> {
        match (&memory.space, memory.ty.peel_arrays().0) {
            (Space::Ndarray(_), element @ DataType::Struct(_)) => {
                self.data(element, &[]).map(|_| 1)
            }
            (Space::Ndarray(_), _) => Ok(1),
            (Space::Buffer(_), DataType::Struct(block)) => {
                self.members(block, true).and(bindings(&memory.ty))
            }
            (Space::Image, DataType::Image(ty)) | (Space::Texture, DataType::Sampler(ty)) => {
                texture(ty).and(bindings(&memory.ty))
            }
            (Space::Pointee { .. }, DataType::Struct(block)) if memory.ty.peel_arrays().1 == 1 => {
                self.members(block, true)
            }
            (Space::UniformBlock(_), block @ DataType::Struct(_)) => {
                self.data(block, &[]).and(bindings(&memory.ty))
            }
            (Space::Counter { .. }, DataType::Value(Type::U32))
            | (Space::Local | Space::Table | Space::Shared, _)
            | (Space::Uniform | Space::PushConstant(_), _) => {
                self.data(&memory.ty, &memory.lengths)
            }
            (Space::Override { .. }, _) => {
                let is_scalar = memory.ty.as_value().is_some_and(Type::is_scalar);
                require(is_scalar, "an override takes one scalar").map(|()| 1)
            }
            (Space::Buffer(_) | Space::UniformBlock(_) | Space::Pointee { .. }, _) => {
                Err("a block takes a struct".to_owned())
            }
            (Space::Image, _) => Err("it takes an image".to_owned()),
            (Space::Texture, _) => Err("it takes a sampler".to_owned()),
            (Space::Counter { .. }, _) => Err("a counter takes `u32`".to_owned()),
        }
    }

    fn data(&mut self, ty: &DataType, lengths: &[Option<ConstExpr>]) -> Check<u32> {
        let each = match ty.peel_arrays().0 {
            DataType::Value(ty) => {
                require(ty.is_well_formed(), "a value has an impossible type").map(|()| 1)?
            }
            DataType::Struct(fields) => match self.0.get(&Arc::as_ptr(fields)) {
                Some(&values) => values,
                None => {
                    let values = self.members(fields, false)?;
                    self.0.insert(Arc::as_ptr(fields), values);
                    values
                }
            },
            _ => return Err("an image or a sampler can't be a part of other data".to_owned()),
        };
        Ok(each.saturating_mul(elements(ty, lengths)?))
    }

    fn members(&mut self, fields: &Struct, may_end_open: bool) -> Check<u32> {
        require(!fields.members.is_empty(), "a struct has no members")?;
        let (mut names, mut values) = (FxHashSet::default(), 0_u32);
        for (member, count) in fields.members.iter().zip(1..) {
            if !names.insert(&member.name) {
                return Err(format!("two members are named `{}`", member.name));
            }
            let is_last = count == fields.members.len();
            values = values.saturating_add(match &member.ty {
                DataType::Array(element, None) if may_end_open && is_last => {
                    self.data(element, &[])?
                }
                ty => self.data(ty, &member.lengths)?,
            });
        }
        Ok(values)
    }
}

/// The product of the lengths of a type's outer array levels.
fn elements(ty: &DataType, lengths: &[Option<ConstExpr>]) -> Check<u32> {
    let (own, inner_lengths) = lengths.split_first().unwrap_or((&None, &[]));
    match ty {
        DataType::Array(inner, None) if own.is_some() => elements(inner, inner_lengths),
        DataType::Array(_, Some(0)) => Err("an array has no elements".to_owned()),
        DataType::Array(inner, Some(length)) => {
            Ok(elements(inner, inner_lengths)?.saturating_mul(*length))
        }
        DataType::Array(_, None) => {
            Err("only the last member of a storage block may leave its length open".to_owned())
        }
        _ => Ok(1),
    }
}

/// The same for an array of bindings, whose length Vulkan lets the host choose.
fn bindings(ty: &DataType) -> Check<u32> {
    match ty {
        DataType::Array(inner, None) => elements(inner, &[]),
        _ => elements(ty, &[]),
    }
}

fn texture(ty: &TextureType) -> Check {
    let has_layers = matches!(ty.dim, Dim::D1 | Dim::D2 | Dim::Cube);
    let has_depths = (has_layers || ty.dim == Dim::Rect) && ty.scalar == Scalar::F32;
    require(
        matches!(ty.scalar, Scalar::F32 | Scalar::I32 | Scalar::U32),
        "no texel has this type",
    )?;
    require(ty.format.is_none_or(|it| it.scalar() == ty.scalar), "its format holds another type")?;
    require(!ty.arrayed || has_layers, "this shape has no layers")?;
    require(!ty.multisampled || ty.dim == Dim::D2, "only a plane has several samples")?;
    require(!ty.shadow || (has_depths && !ty.multisampled), "this type compares no depths")
}

/// Checks all that a declaration states beside its type.
fn qualifiers(memory: &MemoryData) -> Check {
    let mut initial = memory.initial.iter();
    let fits = memory.initial.is_empty() || (fills(&memory.ty, &mut initial) && initial.len() == 0);
    require(fits, "its initial value is of another type")?;
    let rank = match &memory.ty {
        DataType::Image(ty) | DataType::Sampler(ty) => Some(ty.coordinates().lanes()),
        _ => None,
    };
    let has_rank = memory.texels.as_ref().is_none_or(|it| Some(it.extents.len()) == rank);
    require(has_rank, "its extents don't suit its type")?;
    let may_have_set = memory.binding.is_some() && memory.shape().is_none();
    require(memory.set == 0 || may_have_set, "a set needs a binding, and an ndarray has no set")?;
    match memory.space {
        Space::Local | Space::Table | Space::Shared | Space::Uniform | Space::Override { .. } => {
            require(memory.binding.is_none(), "only buffers, images and the like have a binding")
        }
        Space::Counter { offset } => {
            require(memory.binding.is_some(), "a counter needs a binding")?;
            require(offset.is_multiple_of(4), "its offset is no multiple of 4")
        }
        Space::PushConstant(_) | Space::Pointee { .. } if memory.binding.is_some() => {
            Err("only buffers, images and the like have a binding".to_owned())
        }
        Space::Buffer(_)
        | Space::UniformBlock(_)
        | Space::PushConstant(_)
        | Space::Pointee { .. } => match memory.ty.peel_arrays().0 {
            DataType::Struct(block) => placement(block, Layout::of(memory)),
            _ => Ok(()),
        },
        Space::Ndarray(_) | Space::Image | Space::Texture => Ok(()),
    }
}

/// Takes the constants that a type holds, and tells whether each is there and fits.
fn fills(ty: &DataType, values: &mut std::slice::Iter<Constant>) -> bool {
    if let Some(ty) = ty.as_value() {
        return values.next().is_some_and(|value| value.ty() == ty);
    }
    let mut parts = (0..ty.length().unwrap_or(0)).filter_map(|index| ty.step(Some(index.into())));
    parts.all(|part| fills(&part, values))
}

/// Checks the offsets and alignments that a block's members state.
fn placement(block: &Struct, layout: Layout) -> Check {
    let mut earlier = block.members.iter().rev().skip(1);
    require(
        earlier.all(|it| it.lengths.is_empty()),
        "the length of a member before the last is open",
    )?;
    if block.members.iter().all(|member| member.offset.is_none() && member.align.is_none()) {
        return Ok(());
    }
    require(!layout.is_open(), "offsets and alignments need std140 or std430")?;
    let mut next = 0;
    for (member, start) in block.members.iter().zip(layout.offsets(block)) {
        require(member.align.is_none_or(u32::is_power_of_two), "an alignment is no power of 2")?;
        let (own, stated) = (layout.inside(member), member.offset.map(u64::from));
        if stated.is_some_and(|at| at < next || !at.is_multiple_of(own.alignment(&member.ty))) {
            return Err(format!("`{}` is misaligned, or overlaps an earlier member", member.name));
        }
        next = start.saturating_add(own.size(&member.ty));
    }
    Ok(())
}
