//! Finds the stretches of a region in which only plain accesses touch an address.

use std::ops::Range;

use kerneline_ir::{Inst, InstKind, Kernel, Region, Space, Value};
use smallvec::SmallVec;

use crate::analysis::alias::{Aliases, Family};
use crate::analysis::effects::{is_barrier, is_pure};
use crate::egraph::{Address, Overlap};
use crate::overlaps::Overlaps;

/// The most cells that are followed at a time.
const MAX_OPEN: usize = 64;

/// An address over a stretch of a region.
pub(super) struct Cell {
    pub(super) address: Address,
    family: Family,
    /// An access to the whole of it, whose indices can be computed before the stretch.
    pub(super) model: Inst,
    /// The positions, among the region's own instructions, of those in the stretch.
    pub(super) stretch: Range<usize>,
    /// Its loads and stores at any depth, in order. Some may be of one lane.
    pub(super) accesses: Vec<Inst>,
    pub(super) is_stored: bool,
    /// Whether other loads may read what it stores, so that the stores must stay where they are.
    pub(super) is_observed: bool,
}

/// What one of the region's instructions, with all inside it, does to a cell.
#[derive(Default)]
struct Contact {
    accesses: SmallVec<[Inst; 4]>,
    stores: bool,
    observes: bool,
    conflicts: bool,
}

/// `is_free` tells whether an access may join a cell, and `is_ready` whether its address is known
/// before a given instruction.
pub(super) fn find(
    kernel: &Kernel,
    region: Region,
    overlaps: &mut Overlaps,
    is_free: impl Fn(Inst) -> bool,
    is_ready: impl Fn(Inst, Inst) -> bool,
) -> Vec<Cell> {
    let (mut open, mut closed) = (Vec::<Cell>::new(), Vec::new());
    for (at, &item) in kernel[region].insts.iter().enumerate() {
        let touches_memory = |&inst: &Inst| {
            (kernel[inst].kind.memory().is_some() && !is_pure(kernel, inst))
                || is_barrier(kernel, inst)
        };
        if matches!(kernel[item].kind, InstKind::Op { .. }) {
            continue;
        }
        let effects: SmallVec<[Inst; 8]> =
            kernel.walk_insts(&[item]).filter(touches_memory).collect();
        if effects.is_empty() {
            continue;
        }
        let may_join = |inst: Inst| is_plain(kernel, inst) && is_free(inst);
        let only_family = only_family(kernel, &effects, &overlaps.aliases);
        let mut taken = SmallVec::<[Address; 4]>::new();
        closed.extend(open.extract_if(.., |cell| {
            let apart =
                |&inst: &Inst| overlaps.relate(kernel, inst, &cell.address) == Overlap::None;
            if only_family.is_some_and(|it| it != cell.family) || effects.iter().all(apart) {
                return false;
            }
            let contact = Contact::of(kernel, &effects, &cell.address, overlaps, may_join);
            let ends = contact.conflicts || (contact.observes && cell.is_stored);
            if !ends && !contact.accesses.is_empty() {
                taken.push(cell.address.clone());
                cell.extend(contact, at);
            }
            ends
        }));
        let mut models: SmallVec<[Inst; 8]> = effects
            .iter()
            .copied()
            .filter(|&inst| may_join(inst) && is_ready(inst, item))
            .collect();
        // A whole vector takes in the accesses to its lanes.
        models.sort_by_key(|&inst| kernel.address(inst).len());
        for model in models {
            let address = overlaps.address(kernel, model);
            if taken.len() >= MAX_OPEN
                || taken
                    .iter()
                    .any(|other| overlaps.numbering.overlap(other, &address) == Overlap::Nested)
            {
                continue;
            }
            taken.push(address.clone());
            let contact = Contact::of(kernel, &effects, &address, overlaps, may_join);
            if !contact.conflicts {
                let mut cell = Cell {
                    family: overlaps.aliases.family(address.memory),
                    address,
                    model,
                    stretch: at..at,
                    accesses: Vec::new(),
                    is_stored: false,
                    is_observed: false,
                };
                cell.extend(contact, at);
                open.push(cell);
            }
        }
        if open.len() > MAX_OPEN {
            open.sort_by_key(|cell| cell.stretch.end);
            closed.extend(open.drain(..open.len() - MAX_OPEN * 3 / 4));
        }
    }
    closed.extend(open);
    closed.sort_by_key(|cell| cell.stretch.start);
    closed
}

/// The one family that some effects touch, if there is no other and no barrier.
fn only_family(kernel: &Kernel, effects: &[Inst], aliases: &Aliases) -> Option<Family> {
    let families = effects.iter().map(|&inst| Some(aliases.family(kernel[inst].kind.memory()?)));
    families.reduce(|a, b| a.filter(|_| a == b))?
}

/// Whether a local variable could stand for what an access reads or writes.
fn is_plain(kernel: &Kernel, inst: Inst) -> bool {
    match kernel[inst].kind {
        InstKind::Load(memory) => !kernel[memory].is_volatile(),
        // An image converts what it is given, and ignores a store outside it.
        InstKind::Store(memory) => {
            !kernel[memory].is_volatile() && kernel[memory].space != Space::Image
        }
        _ => false,
    }
}

impl Cell {
    fn extend(&mut self, contact: Contact, at: usize) {
        self.stretch.end = at + 1;
        self.accesses.extend(contact.accesses);
        self.is_stored |= contact.stores;
        self.is_observed |= contact.observes && contact.stores;
    }

    /// The indices by which an access leads into the cell.
    pub(super) fn lanes<'k>(&self, kernel: &'k Kernel, access: Inst) -> &'k [Value] {
        &kernel.address(access)[kernel.address(self.model).len()..]
    }
}

impl Contact {
    fn of(
        kernel: &Kernel,
        effects: &[Inst],
        address: &Address,
        overlaps: &mut Overlaps,
        may_join: impl Fn(Inst) -> bool,
    ) -> Self {
        let mut contact = Self::default();
        for &inst in effects {
            let overlap = overlaps.relate(kernel, inst, address);
            let reads = matches!(kernel[inst].kind, InstKind::Load(_) | InstKind::Sample(..));
            if overlap == Overlap::Nested
                && may_join(inst)
                && lies_in(kernel, inst, address, overlaps)
            {
                contact.accesses.push(inst);
                contact.stores |= !reads;
            } else if overlap != Overlap::None {
                contact.observes |= reads;
                contact.conflicts |= !reads;
            }
            if contact.conflicts {
                break;
            }
        }
        contact
    }
}

/// Whether an access is to a whole cell, or to a part of it that constants select.
fn lies_in(kernel: &Kernel, inst: Inst, cell: &Address, overlaps: &mut Overlaps) -> bool {
    let indices = kernel.address(inst);
    let lanes = overlaps.address(kernel, inst).depth().checked_sub(cell.depth());
    lanes.is_some_and(|lanes| {
        indices[indices.len() - lanes..].iter().all(|&lane| kernel.as_constant(lane).is_some())
    })
}
