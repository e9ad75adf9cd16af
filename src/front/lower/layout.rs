//! Declares a block so that a packing rule puts every value where the source says that it is.
//!
//! For Vulkan each member states its offset. GLSL ES can't, and no GLSL can inside a struct, so there
//! gaps are filled with padding members. A layout that no rule's strides fit has no such declaration: that block is an array of words.

use std::rc::Rc;

use kerneline_ir::{DataType, Layout, Member, Packing, Scalar, Struct, Type};

use super::shape::{DataShape, Field, Kind, Matrices};

/// Where the members of the structs in a type went, among the padding.
#[derive(Default)]
pub(super) struct Slots {
    /// For each member, its index in the IR's struct and its own slots. Empty for a value.
    /// An array has those of its element.
    pub members: Vec<(u32, Rc<Slots>)>,
}

/// How the gaps between members are declared.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Gaps {
    Offsets,
    /// Offsets for the block's own members, and padding in its structs.
    OwnOffsets,
    Padding,
}

/// A block with the layout of `fields` and their stated offsets, by the `usual` rule if that fits.
pub(super) fn stated(
    name: &str,
    fields: &[Field],
    usual: Packing,
    gaps: Gaps,
) -> Option<(Packing, Struct, Slots)> {
    let packings = [usual, Packing::Std430, Packing::Std140, Packing::Scalar];
    packings.into_iter().find_map(|packing| block(name, fields, packing, gaps))
}

/// A block with the layout of `fields`, if `packing` and padding can give that.
pub(super) fn padded(
    name: &str,
    fields: &[Field],
    packing: Packing,
) -> Option<(Packing, Struct, Slots)> {
    block(name, fields, packing, Gaps::Padding)
}

fn block(
    name: &str,
    fields: &[Field],
    packing: Packing,
    gaps: Gaps,
) -> Option<(Packing, Struct, Slots)> {
    let (mut block, slots) = structure(name, fields, Layout::new(packing), gaps, None)?;
    for (field, &(slot, _)) in fields.iter().zip(&slots.members) {
        let member = &mut block.members[slot as usize];
        (member.row_major, member.qualifiers) = (has_rows(field), field.qualifiers);
    }
    Some((packing, block, slots))
}

/// Whether a member holds a matrix that is stored by rows. GLSL says so only of a block's members.
fn has_rows(field: &Field) -> bool {
    match &field.shape.innermost().kind {
        Kind::Value(ty) => ty.is_matrix() && field.matrices.row_major,
        Kind::Struct { fields, .. } => fields.iter().any(has_rows),
        _ => false,
    }
}

/// `nested` is absent for the block itself, and otherwise the size to pad to.
fn structure(
    name: &str,
    fields: &[Field],
    layout: Layout,
    gaps: Gaps,
    nested: Option<u64>,
) -> Option<(Struct, Slots)> {
    let (mut members, mut slots, mut end) = (Vec::new(), Slots::default(), 0);
    let gaps = if gaps == Gaps::OwnOffsets && nested.is_some() { Gaps::Padding } else { gaps };
    for field in fields {
        let row_major = if nested.is_some() { layout.row_major } else { has_rows(field) };
        let layout = Layout { row_major, ..layout };
        let (ty, inner) = place(&field.shape, field.matrices, layout, gaps, 0)?;
        let (offset, alignment) = (u64::from(field.offset), layout.alignment(&ty));
        if offset < end || offset % alignment != 0 {
            return None;
        }
        let has_gap = end.next_multiple_of(alignment) != offset;
        if has_gap && gaps == Gaps::Padding {
            pad(&mut members, fields, end, offset, layout.packing);
        }
        end = offset.checked_add(layout.size(&ty))?;
        slots.members.push((members.len() as u32, Rc::new(inner)));
        let offset = (has_gap && gaps != Gaps::Padding).then_some(field.offset);
        members.push(Member { offset, ..field.member(ty) });
    }
    let mut whole = Struct { name: name.into(), members };
    if let (Some(size), Gaps::Padding) = (nested, gaps)
        && layout.size(&DataType::Struct(whole.clone().into())) < size
    {
        pad(&mut whole.members, fields, end, size, layout.packing);
    }
    // Padding is made of words, which may not fit between smaller numbers.
    let offsets = layout.offsets(&whole);
    let lands = |(field, (slot, _)): (&Field, &(u32, _))| {
        offsets[*slot as usize] == u64::from(field.offset)
    };
    (nested.is_none() || fields.iter().zip(&slots.members).all(lands)).then_some((whole, slots))
}

/// `size` is the room that a struct must fill, as the element of an array.
fn place(
    shape: &DataShape,
    matrices: Matrices,
    layout: Layout,
    gaps: Gaps,
    size: u64,
) -> Option<(DataType, Slots)> {
    match &shape.kind {
        &Kind::Value(ty) if ty.is_matrix() => {
            let fits = matrices.row_major == layout.row_major
                && u64::from(matrices.stride_of(ty)) == layout.matrix_stride(ty);
            fits.then(|| (ty.into(), Slots::default()))
        }
        &Kind::Value(ty) | &Kind::Atomic(ty) => Some((ty.into(), Slots::default())),
        &Kind::Array { ref element, length, stride, .. } => {
            let (element, slots) = place(element, matrices, layout, gaps, stride.into())?;
            (layout.array_stride(&element) == u64::from(stride))
                .then(|| (element.array(length), slots))
        }
        Kind::Struct { name, fields } => {
            let (whole, slots) = structure(name, fields, layout, gaps, Some(size))?;
            Some((DataType::Struct(whole.into()), slots))
        }
        Kind::Texture | Kind::Combined | Kind::Sampler => None,
    }
}

/// Fills the bytes from `start` up to `end`.
fn pad(members: &mut Vec<Member>, fields: &[Field], mut start: u64, end: u64, packing: Packing) {
    // An array of scalars has gaps of its own in std140.
    let unit = Type::vector(Scalar::U32, if packing == Packing::Std140 { 4 } else { 1 });
    let unit_bytes = 4 * u64::from(unit.rows);
    start = start.next_multiple_of(4);
    while start + 4 <= end {
        let count = if start.is_multiple_of(unit_bytes) { (end - start) / unit_bytes } else { 0 };
        let (ty, bytes) = match count {
            0 => (Type::U32.into(), 4),
            1 => (unit.into(), unit_bytes),
            _ => (DataType::from(unit).array(Some(count as u32)), count * unit_bytes),
        };
        let mut name = format!("padding{start}");
        while fields.iter().any(|field| field.name == name) {
            name += "_1";
        }
        members.push(Member::new(name, ty));
        start += bytes;
    }
}

/// One past the last byte of a value, or `None` if it has an array of unknown length.
pub(super) fn extent(shape: &DataShape, matrices: Matrices) -> Option<u64> {
    match &shape.kind {
        &Kind::Value(ty) if ty.is_matrix() => {
            let (count, length) =
                if matrices.row_major { (ty.rows, ty.columns) } else { (ty.columns, ty.rows) };
            let last = u64::from(count - 1) * u64::from(matrices.stride_of(ty));
            Some(last + u64::from(length) * u64::from(ty.scalar.bytes()))
        }
        Kind::Value(ty) | Kind::Atomic(ty) => Some((u32::from(ty.rows) * ty.scalar.bytes()).into()),
        Kind::Array { element, length, stride, .. } => {
            let last = u64::from((*length)?.saturating_sub(1)) * u64::from(*stride);
            Some(last.saturating_add(extent(element, matrices)?))
        }
        Kind::Struct { fields, .. } => fields.iter().try_fold(0, |end: u64, field| {
            let own = extent(&field.shape, field.matrices)?;
            Some(end.max(own.saturating_add(field.offset.into())))
        }),
        Kind::Texture | Kind::Combined | Kind::Sampler => Some(0),
    }
}
