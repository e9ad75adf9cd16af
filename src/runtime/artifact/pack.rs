//! Reaches several ndarrays through one storage block.
//!
//! Arrays that overlap need that, because drivers reorder accesses through two blocks. They lie in
//! one buffer already. Arrays beyond the device's blocks need it too, and a launch copies those into
//! one buffer and back. Arrays of one scalar type share a block, so atomics stay as they are. Only
//! an overlap joins those of different types, with bit casts. An array of structs keeps its own.

use std::collections::BTreeMap;
use std::ops::Range;

use kerneline_ir::words::WordOffset;
use kerneline_ir::{
    Block, Builder, DataType, Inst, InstKind, Interface, Kernel, Layout, Member, Memory,
    MemoryData, Op, Packing, Qualifiers, Scalar, Space, Struct, Substitution, Type, Value,
};
use serde::{Deserialize, Serialize};

use super::rewrite::{add_uniform, unused_name};
use super::{Artifact, Field, Fields};
use crate::runtime::array::bytes_of;
use crate::runtime::error::refuse;
use crate::runtime::gl::Slot;
use crate::runtime::{Error, Result};

/// Sets of two or more bindings whose arrays may share elements of one buffer.
pub(in crate::runtime) type Overlaps = Vec<Vec<u32>>;

/// One binding in GL, and the source's bindings that it serves.
#[derive(Debug, Serialize, Deserialize)]
pub(in crate::runtime) struct Attachment {
    #[serde(rename = "is_uniform_block")]
    pub slot: Slot,
    pub binding: u32,
    /// Several are copied into one buffer.
    pub parts: Vec<Part>,
}

/// What comes from one buffer.
#[derive(Debug, Serialize, Deserialize)]
pub(in crate::runtime) struct Part {
    /// The source's bindings.
    pub sources: Vec<u32>,
    pub written: bool,
    /// For a part that is copied: the word that holds by how many 32-bit words it moves.
    pub shift: Option<usize>,
}

/// How many storage blocks and bindings a step may use.
#[derive(Clone, Copy)]
pub(super) struct Room {
    /// The blocks that the options allow.
    pub stated: u32,
    /// The device's own limits.
    pub blocks: u32,
    pub bindings: u32,
}

impl Room {
    pub(super) const ANY: Self = Self { stated: u32::MAX, blocks: u32::MAX, bindings: u32::MAX };
}

impl Artifact {
    /// Decides which of a step's bindings share a block, and returns its attachments.
    pub(super) fn attach(
        &mut self,
        kernel: &Kernel,
        interface: &Interface,
        has_status: bool,
        overlaps: &Overlaps,
        room: Room,
    ) -> Result<Range<usize>> {
        let (first, mut storage) = (self.attachments.len(), Vec::new());
        for ((slot, binding), (contents, written)) in bindings(kernel, interface)? {
            let parts = vec![Part { sources: vec![binding], written, shift: None }];
            let attachment = Attachment { slot, binding, parts };
            if slot == Slot::Uniform {
                self.attachments.push(attachment)
            } else {
                storage.push((contents, attachment))
            }
        }
        let (unpacked, reserved) = (storage.len(), usize::from(has_status));
        let mut renumber = false;
        if storage.iter().all(|(contents, _)| *contents != Contents::Block) {
            overlaps.iter().try_for_each(|overlap| join_overlap(kernel, &mut storage, overlap))?;
            let blocks = room.stated.min(room.blocks) as usize;
            while storage.len() + reserved > blocks && join_cheapest(&mut storage).is_some() {}
            if storage.len() > blocks {
                return Err(Error::Limit(format!(
                    "the arrays need more than {blocks} storage blocks: one for each scalar type, and one for each array of structs"
                )));
            }
            renumber = storage.len() < unpacked
                || storage.iter().any(|(_, attachment)| attachment.binding >= room.bindings);
        }
        if has_status && storage.len() >= room.blocks as usize {
            return Err(Error::Limit(format!(
                "`{}` leaves none of the device's {} storage blocks for the runtime's checks",
                kernel.name, room.blocks
            )));
        }
        for (number, (_, mut attachment)) in storage.into_iter().enumerate() {
            attachment.binding = if renumber { number as u32 } else { attachment.binding };
            if attachment.parts.len() > 1 {
                attachment
                    .parts
                    .iter_mut()
                    .for_each(|part| part.shift = Some(self.allocate(Type::I32).word));
            }
            self.attachments.push(attachment);
        }
        Ok(first..self.attachments.len())
    }
}

/// What a binding holds.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Contents {
    /// A block that the source declares, on the binding that it states.
    Block,
    /// An ndarray of structs.
    Structs,
    /// An ndarray whose elements are made of this scalar.
    Scalars(Scalar),
}

type Storage = Vec<(Contents, Attachment)>;

/// For a kind of buffer and a binding: what it holds, and whether anything writes there.
type Bindings = BTreeMap<(Slot, u32), (Contents, bool)>;

fn bindings(kernel: &Kernel, interface: &Interface) -> Result<Bindings> {
    let mut found = Bindings::new();
    for resource in &interface.resources {
        let data = &kernel[resource.memory];
        let (slot, contents) = match data.space {
            Space::Buffer(_) => (Slot::Storage, Contents::Block),
            Space::Ndarray(_) => {
                let element = data.ty.peel_arrays().0.as_value();
                (
                    Slot::Storage,
                    element.map_or(Contents::Structs, |it| Contents::Scalars(it.scalar)),
                )
            }
            Space::UniformBlock(_) => (Slot::Uniform, Contents::Block),
            Space::Counter { .. } => {
                refuse!("`{}` is an atomic counter, which the runtime can't bind", data.name)
            }
            _ => continue,
        };
        for binding in stated_bindings(data)? {
            let entry = found.entry((slot, binding)).or_insert((contents, false));
            entry.1 |= resource.is_written;
        }
    }
    Ok(found)
}

pub(super) fn stated_bindings(data: &MemoryData) -> Result<Range<u32>> {
    match data.bindings().filter(|bindings| bindings.len() <= 1 << 10) {
        Some(bindings) => Ok(bindings),
        None => refuse!("`{}` must state its binding", data.name),
    }
}

/// The type of an element of an ndarray, or of its vector view.
fn element(array: &MemoryData) -> Type {
    let elements = match &array.ty {
        DataType::Struct(view) => &view.members[0].ty,
        elements => elements,
    };
    elements.peel_arrays().0.as_value().expect("arrays of structs are never packed")
}

fn join_overlap(kernel: &Kernel, storage: &mut Storage, overlap: &[u32]) -> Result<()> {
    let members = || storage.iter().filter(|(_, one)| overlap.contains(&one.binding));
    let Some(&(first, Attachment { slot, binding, .. })) = members().next() else { return Ok(()) };
    let written = members().any(|(_, one)| one.parts[0].written);
    let is_word = |it: &(Contents, _)| matches!(it.0, Contents::Scalars(it) if it.is_word());
    let is_updated = |inst: Inst| {
        matches!(kernel[inst].kind, InstKind::Atomic(array, _)
            if kernel[array].binding.is_some_and(|it| overlap.contains(&it)))
    };
    let contents = if first != Contents::Structs && members().all(|it| it.0 == first) {
        first
    } else if members().all(is_word) && !kernel.walk(kernel.body).any(is_updated) {
        Contents::Scalars(Scalar::U32)
    } else if written && members().count() > 1 {
        refuse!(
            "arrays that overlap must have one scalar type, or types of 32 bits and no atomics, since \
             drivers reorder their accesses otherwise"
        )
    } else {
        return Ok(());
    };
    let sources = members().map(|(_, one)| one.binding).collect();
    storage.retain(|(_, one)| !overlap.contains(&one.binding));
    let parts = vec![Part { sources, written, shift: None }];
    storage.push((contents, Attachment { slot, binding, parts }));
    Ok(())
}

/// Joins the two attachments of one scalar type that add the fewest copies to a launch.
fn join_cheapest(storage: &mut Storage) -> Option<()> {
    let copies = |at: usize| match &storage[at].1.parts[..] {
        [alone] => 1 + usize::from(alone.written),
        _ => 0,
    };
    let mut order =
        Vec::from_iter((0..storage.len()).filter(|&at| storage[at].0 != Contents::Structs));
    order.sort_by_key(|&at| (storage[at].0, copies(at)));
    let alike = order.chunk_by(|&a, &b| storage[a].0 == storage[b].0);
    let pairs = alike.filter_map(|all| all.first_chunk().map(|&[a, b]| (a.min(b), a.max(b))));
    let (earlier, later) = pairs.min_by_key(|&(earlier, later)| copies(earlier) + copies(later))?;
    let (_, joined) = storage.remove(later);
    storage[earlier].1.parts.extend(joined.parts);
    Some(())
}

/// Where the accesses to an ndarray go.
#[derive(Clone, Copy)]
struct Target {
    block: Memory,
    shift: Option<Memory>,
}

/// Rewrites a kernel, whose ndarrays are flat, to use the attachments' blocks.
pub(super) fn apply(kernel: &mut Kernel, attachments: &[Attachment], fields: &mut Fields) {
    let ndarrays = kernel.memories.iter().filter(|&(memory, data)| {
        matches!(data.space, Space::Ndarray(_)) || kernel.viewed_array(memory).is_some()
    });
    let ndarrays: Vec<(Memory, Option<u32>)> =
        ndarrays.map(|(memory, data)| (memory, data.binding)).collect();
    let served = |part: &Part| -> Vec<Memory> {
        let own = ndarrays
            .iter()
            .filter(|(_, binding)| binding.is_some_and(|b| part.sources.contains(&b)));
        own.map(|&(memory, _)| memory).collect()
    };
    let mut targets = BTreeMap::new();
    for attachment in attachments.iter().filter(|attachment| attachment.slot == Slot::Storage) {
        let members: Vec<Memory> = attachment.parts.iter().flat_map(served).collect();
        if members.is_empty() || matches!(&attachment.parts[..], [part] if part.sources.len() == 1)
        {
            members.iter().for_each(|&memory| kernel[memory].binding = Some(attachment.binding));
            continue;
        }
        let block = declare_block(kernel, attachment, &members);
        for part in &attachment.parts {
            let shift = part.shift.map(|word| {
                add_uniform(kernel, fields, &format!("shift{word}"), Field { ty: Type::I32, word })
            });
            targets
                .extend(served(part).into_iter().map(|memory| (memory, Target { block, shift })));
        }
    }
    let mut results = Substitution::default();
    kernel.rewrite(|b, inst| {
        match b.kernel[inst].kind.memory().and_then(|memory| Some((memory, *targets.get(&memory)?)))
        {
            Some((memory, target)) => redirect(b, inst, memory, target, &mut results),
            None => b.append(inst),
        }
    });
    kernel.substitute(kernel.body, &results);
    // A memory can't be deleted, but a local one that nothing uses is ignored.
    for &memory in targets.keys() {
        kernel[memory] = MemoryData::new(&kernel[memory].name, Type::I32, Space::Local);
    }
}

fn declare_block(kernel: &mut Kernel, attachment: &Attachment, members: &[Memory]) -> Memory {
    let any =
        |has: fn(Qualifiers) -> bool| members.iter().any(|&member| has(kernel[member].qualifiers));
    let qualifiers = Qualifiers {
        scope: None,
        restrict: true,
        readonly: !attachment.parts.iter().any(|part| part.written),
        writeonly: false,
        coherent: any(|qualifiers| qualifiers.coherent),
        volatile: any(|qualifiers| qualifiers.volatile),
    };
    let scalars = members.iter().map(|&member| element(&kernel[member]).scalar);
    let scalar = scalars.reduce(|all, own| if all == own { all } else { Scalar::U32 });
    let scalars = DataType::from(Type::from(scalar.expect("a block has arrays"))).array(None);
    let block = Struct {
        name: format!("Packed{}", attachment.binding),
        members: vec![Member::new("at", scalars)],
    };
    let name = unused_name(kernel, &format!("packed{}", attachment.binding));
    let space = Space::Buffer(Block { packing: Packing::Std430, anonymous: false });
    let data = MemoryData::new(name, DataType::Struct(block.into()), space);
    kernel.memories.push(MemoryData { binding: Some(attachment.binding), qualifiers, ..data })
}

fn redirect(
    b: &mut Builder,
    inst: Inst,
    memory: Memory,
    target: Target,
    results: &mut Substitution,
) {
    let (data, scalars) = (b.kernel[inst].clone(), b.part(&target.block.into(), 0));
    let (address, operands) = data.args.split_at(b.kernel.address(inst).len());
    // An address in a vector view starts with the block's one member.
    let is_view = matches!(b.kernel[memory].space, Space::Buffer(_));
    let (at, ty) = position(b, memory, &address[usize::from(is_view)..], target);
    let result = match data.kind {
        // A flat array reaches to the end of its block, as it does to the end of its own buffer.
        InstKind::Size(_) => at.remaining(b, &scalars, element_stride(ty)),
        InstKind::Store(_) => return at.store(b, &scalars, operands[0], strides(ty)),
        InstKind::Atomic(_, op) => {
            let place = at.place(b, &scalars);
            b.atomic(op, &place, operands)
        }
        _ => at.load(b, &scalars, ty, strides(ty)),
    };
    b.kernel[result].name = b.kernel[data.results[0]].name.clone();
    results.insert(data.results[0], result);
}

/// The position of an access's first scalar in the block, and the type that it moves.
fn position(
    b: &mut Builder,
    memory: Memory,
    address: &[Value],
    target: Target,
) -> (WordOffset, Type) {
    let (mut at, mut ty) = (WordOffset::zero(Scalar::I32), element(&b.kernel[memory]));
    if let Some((&index, inner)) = address.split_first() {
        at = at.step(b, index, element_stride(ty));
        for &index in inner {
            at = at.step(b, index, strides(ty)[usize::from(!ty.is_matrix())]);
            ty = ty.parts().map_or(ty, |(part, _)| part);
        }
    }
    if let Some(shift) = target.shift {
        let mut shift = b.load(&shift.into());
        // The shift counts 32-bit words.
        if ty.scalar.bytes() == 8 {
            let one = b.constant(1);
            shift = b.op(Op::Shr, &[shift, one]);
        }
        at = at.step(b, shift, (4 / ty.scalar.bytes()).max(1));
    }
    (at, ty)
}

/// The scalars from one element of an array to the next.
fn element_stride(ty: Type) -> u32 {
    bytes_of(ty) as u32 / ty.scalar.bytes()
}

/// The scalars from one of a value's columns to the next, and from one of its lanes to the next.
fn strides(ty: Type) -> [u32; 2] {
    let (column, lane) = Layout::new(Packing::Std430).lane_strides(ty);
    [(column / lane) as u32, 1]
}
