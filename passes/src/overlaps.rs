//! Tells the passes that move accesses which other accesses stand in their way.

use cranelift_entity::SecondaryMap;
use kerneline_ir::{Inst, InstKind, Kernel, Memory, Space};
use rustc_hash::FxHashMap;

use crate::analysis::alias::{Aliases, Family};
use crate::analysis::effects::is_barrier;
use crate::context::Context;
use crate::egraph::{Address, Numbering, Overlap};

/// More writes to a family count as writing all of it.
const MAX_WRITES: usize = 64;

pub(crate) struct Overlaps {
    pub(crate) aliases: Aliases,
    pub(crate) numbering: Numbering,
    addresses: SecondaryMap<Inst, Option<Address>>,
}

/// What some instructions write.
#[derive(Default)]
pub(crate) struct Writes {
    by_family: FxHashMap<Family, Vec<Inst>>,
    barrier: Option<Inst>,
}

impl Overlaps {
    pub(crate) fn new(kernel: &Kernel, context: &Context) -> Self {
        let mut addresses = SecondaryMap::new();
        addresses.resize(kernel.insts.len());
        Self { aliases: context.aliases(kernel), numbering: Numbering::new(kernel), addresses }
    }

    /// The address of a load, a store or an atomic.
    pub(crate) fn address(&mut self, kernel: &Kernel, inst: Inst) -> Address {
        let compute =
            || self.numbering.address(kernel, inst).expect("only accesses have addresses");
        self.addresses[inst].get_or_insert_with(compute).clone()
    }

    /// Whether a barrier lets other invocations see or change a memory.
    pub(crate) fn is_synchronized(&self, kernel: &Kernel, memory: Memory) -> bool {
        kernel[memory].space != Space::Local && self.aliases.may_change(memory)
    }

    /// How what an instruction touches relates to an address. A barrier touches all that is shared.
    pub(crate) fn relate(&mut self, kernel: &Kernel, inst: Inst, address: &Address) -> Overlap {
        let family = self.aliases.family(address.memory);
        match kernel[inst].kind {
            InstKind::Load(memory) | InstKind::Store(memory) | InstKind::Atomic(memory, _)
                if self.aliases.family(memory) == family =>
            {
                match &self.addresses[inst] {
                    Some(own) => self.numbering.overlap(own, address),
                    None => {
                        let own = self.address(kernel, inst);
                        self.numbering.overlap(&own, address)
                    }
                }
            }
            InstKind::Sample(memory, _) if self.aliases.family(memory) == family => {
                Overlap::Unknown
            }
            _ if is_barrier(kernel, inst) && self.is_synchronized(kernel, address.memory) => {
                Overlap::Unknown
            }
            _ => Overlap::None,
        }
    }

    /// The writes among some instructions, at any depth.
    pub(crate) fn writes(&self, kernel: &Kernel, insts: &[Inst]) -> Writes {
        let mut writes = Writes::default();
        for inst in kernel.walk_insts(insts) {
            if let Some(memory) = kernel[inst].kind.written() {
                writes.by_family.entry(self.aliases.family(memory)).or_default().push(inst);
            } else if is_barrier(kernel, inst) {
                writes.barrier = Some(inst);
            }
        }
        writes
    }

    /// Whether any of `writes` may change what `access` reads or wrote.
    pub(crate) fn may_overwrite(&mut self, kernel: &Kernel, writes: &Writes, access: Inst) -> bool {
        let (kind, Some(memory)) = (&kernel[access].kind, kernel[access].kind.memory()) else {
            return false;
        };
        if matches!(kind, InstKind::Size(_)) {
            return false;
        }
        if writes.barrier.is_some() && self.is_synchronized(kernel, memory) {
            return true;
        }
        let Some(writes) = writes.by_family.get(&self.aliases.family(memory)) else { return false };
        if writes.len() > MAX_WRITES || matches!(kind, InstKind::Sample(..)) {
            return true;
        }
        let address = self.address(kernel, access);
        writes.iter().any(|&write| self.relate(kernel, write, &address) != Overlap::None)
    }
}
