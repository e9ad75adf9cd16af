//! Finds races: two invocations access a word, one of them writes, and nothing orders the two.
//!
//! The rules are GLSL's (4.60, sections 8.16 and 8.17). A barrier orders a workgroup's accesses to
//! shared memory. A write to anything else passes a barrier only if its invocation has run a memory
//! barrier for that kind of memory in between.
//!
//! Workgroups, their epochs and their invocations all run in order. So one earlier access of each
//! role is witness enough: the first that no barrier has put behind the current workgroup.

use cranelift_entity::EntityRef;

use crate::{Barrier, Inst, Kernel, Space};

/// What an access is to a race.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Load,
    Atomic,
    Store,
    /// A load whose value a compare-and-swap checks, so that a stale one does no harm. That swap
    /// is its witness.
    Seed,
}

impl Role {
    fn rivals(self) -> &'static [Self] {
        match self {
            Self::Load => &[Self::Store, Self::Atomic],
            Self::Seed => &[Self::Store],
            Self::Atomic => &[Self::Store, Self::Load],
            Self::Store => &[Self::Store, Self::Atomic, Self::Load],
        }
    }
}

/// Who is running.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Moment {
    pub(super) group: u32,
    /// The invocation's index in its workgroup.
    pub(super) local: u32,
}

/// Why nothing orders two accesses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Conflict {
    OtherGroup,
    NoBarrier,
    /// A barrier lies between, but no memory barrier before it.
    NoFence,
    /// Both lie between, but the memory is not `coherent`. A workgroup shares its cache on every
    /// GPU, so this is no error.
    NotCoherent,
}

/// The bits of a time that count the memory barriers of a stretch. Those above count stretches.
const TICK_BITS: u32 = 4;
const TICKS: u64 = (1 << TICK_BITS) - 1;
const INST_BITS: u32 = 22;

/// An access.
#[derive(Clone, Copy)]
pub(super) struct Witness {
    pub(super) role: Role,
    pub(super) inst: Inst,
    time: u64,
    is_coherent: bool,
}

impl Witness {
    fn stretch(self) -> u64 {
        self.time >> TICK_BITS
    }

    /// Never 0, since time starts later.
    fn pack(self) -> u64 {
        (self.time << 1 | u64::from(self.is_coherent)) << INST_BITS | self.inst.index() as u64
    }

    fn unpack(role: Role, bits: u64) -> Option<Self> {
        let (inst, rest) = (Inst::new((bits % (1 << INST_BITS)) as usize), bits >> INST_BITS);
        (bits != 0).then_some(Self { role, inst, time: rest >> 1, is_coherent: rest & 1 == 1 })
    }
}

/// Numbers the stretches of a dispatch: what one invocation does between two barriers. An epoch has
/// one for each invocation, so a number tells whose it is.
pub(super) struct Clock {
    size: u64,
    stretch: u64,
    tick: u64,
    group_start: u64,
    epoch_start: u64,
    /// The first stretch and the index of each workgroup that doesn't follow from the one before.
    groups: Vec<(u64, u32)>,
    /// When each invocation last ordered buffers, images and counters, and the same at the last barrier.
    fenced: Vec<[u64; 3]>,
    published: Vec<[u64; 3]>,
    /// Where the invocations of a subgroup take turns: its size, the tick of each invocation, and
    /// when each last passed a barrier of the subgroup.
    width: u64,
    ticks: Vec<u64>,
    synchronized: Vec<u64>,
}

impl Clock {
    /// For workgroups of `size` invocations, of which `states` are alive at once, in subgroups of `width`.
    pub(super) fn new(size: u32, states: usize, width: u32) -> Self {
        let (size, fenced) = (u64::from(size), vec![[0; 3]; states]);
        let (tick, group_start, epoch_start, groups) = Default::default();
        let published = fenced.clone();
        let (width, ticks, synchronized) = (width.into(), vec![0; states], vec![0; states]);
        Self {
            size,
            stretch: size,
            tick,
            group_start,
            epoch_start,
            groups,
            fenced,
            published,
            width,
            ticks,
            synchronized,
        }
    }

    /// Whether a witness has room for each instruction of a kernel.
    pub(super) fn can_name(kernel: &Kernel) -> bool {
        kernel.insts.len() <= 1 << INST_BITS
    }

    pub(super) fn start_group(&mut self, group: u32) {
        self.group_start = self.stretch;
        let follows = |&(start, first): &(u64, u32)| {
            u64::from(first) + (self.stretch - start) / self.size == u64::from(group)
        };
        // With barriers, a group's length can't be told from its number.
        if self.fenced.len() > 1 || !self.groups.last().is_some_and(follows) {
            self.groups.push((self.stretch, group));
        }
    }

    pub(super) fn start_epoch(&mut self) {
        self.epoch_start = self.stretch;
        self.published.copy_from_slice(&self.fenced);
    }

    pub(super) fn end_stretch(&mut self) {
        (self.stretch, self.tick) = (self.stretch + 1, 0);
    }

    /// Leaves out what remains of the epoch.
    pub(super) fn skip_epoch(&mut self) {
        self.end_subgroup(self.size as u32);
    }

    /// Goes on with the stretch of another invocation of the subgroup.
    pub(super) fn switch_to(&mut self, local: u32) {
        self.ticks[(self.stretch % self.size) as usize] = self.tick;
        (self.stretch, self.tick) =
            (self.epoch_start + u64::from(local), self.ticks[local as usize]);
    }

    /// Ends the stretches of the invocations before `next`.
    pub(super) fn end_subgroup(&mut self, next: u32) {
        self.ticks.fill(0);
        (self.stretch, self.tick) = (self.epoch_start + u64::from(next), 0);
    }

    /// Orders an invocation's accesses so far before those that its subgroup makes from now on.
    pub(super) fn synchronize(&mut self, local: u32) {
        self.switch_to(local);
        self.synchronized[local as usize] = self.advance();
    }

    /// A time after all accesses of the stretch so far. Once the ticks run out, it is after the rest too.
    fn advance(&mut self) -> u64 {
        let time = self.stretch << TICK_BITS | (self.tick + 1);
        self.tick = (self.tick + 1).min(TICKS - 1);
        time
    }

    pub(super) fn fence(&mut self, fence: Barrier) {
        let kinds = match fence {
            Barrier::Memory | Barrier::GroupMemory => 0..3,
            Barrier::Buffer => 0..1,
            Barrier::Image => 1..2,
            Barrier::Counter => 2..3,
            Barrier::Shared | Barrier::Workgroup => return,
        };
        let time = self.advance();
        let state = (self.stretch % self.fenced.len() as u64) as usize;
        self.fenced[state][kinds].fill(time);
    }

    /// An access that happens now.
    pub(super) fn access(&self, role: Role, inst: Inst, is_coherent: bool) -> Witness {
        Witness { role, inst, time: self.stretch << TICK_BITS | self.tick, is_coherent }
    }

    /// Who made an access.
    pub(super) fn moment(&self, witness: Witness) -> Moment {
        let stretch = witness.stretch();
        let (start, first) = self.groups[self.groups.partition_point(|at| at.0 <= stretch) - 1];
        let later = if self.fenced.len() > 1 { 0 } else { (stretch - start) / self.size };
        Moment { group: first + later as u32, local: (stretch % self.size) as u32 }
    }

    /// What is amiss between an earlier access and one that happens now, of rival roles.
    pub(super) fn conflict(
        &self,
        kernel: &Kernel,
        then: Witness,
        now: Witness,
        is_shared: bool,
    ) -> Option<Conflict> {
        // Whoever reads `coherent` memory expects writes at any time.
        let is_expected = then.is_coherent || now.is_coherent;
        if then.stretch() < self.group_start {
            return (!is_shared && !is_expected).then_some(Conflict::OtherGroup);
        }
        let local = then.stretch() % self.size;
        if local == self.stretch % self.size {
            return None;
        }
        if then.stretch() >= self.epoch_start {
            let is_ordered = local / self.width == self.stretch % self.size / self.width
                && then.time < self.synchronized[local as usize];
            return (!is_expected && !is_ordered).then_some(Conflict::NoBarrier);
        }
        // A load has its value before its invocation reaches the barrier.
        if is_shared || then.role == Role::Load {
            return None;
        }
        let kind = match kernel[then.inst].kind.memory().map(|memory| &kernel[memory].space) {
            Some(Space::Image) => 1,
            Some(Space::Counter { .. }) => 2,
            _ => 0,
        };
        if self.published[local as usize][kind] <= then.time {
            return Some(Conflict::NoFence);
        }
        (!is_expected).then_some(Conflict::NotCoherent)
    }
}

/// For each role and each word of a store, an earlier access. A role takes no room until it occurs.
#[derive(Default)]
pub(super) struct Witnesses([Vec<u64>; 3]);

impl Witnesses {
    /// Records an access to a word of a store of `length`, and returns those of rival roles before it.
    pub(super) fn record(
        &mut self,
        clock: &Clock,
        access: Witness,
        word: usize,
        length: usize,
        is_shared: bool,
    ) -> [Option<Witness>; 3] {
        let get = |role: Role| Witness::unpack(role, *self.0.get(role as usize)?.get(word)?);
        let rivals = std::array::from_fn(|at| get(*access.role.rivals().get(at)?));
        let stays = get(access.role).is_some_and(|then| match then.stretch() {
            stretch if stretch < clock.group_start => !is_shared && !then.is_coherent,
            // Its own last write is the one that a fence must follow.
            stretch => (clock.epoch_start..clock.stretch).contains(&stretch),
        });
        if !stays && let Some(own) = self.0.get_mut(access.role as usize) {
            if own.is_empty() {
                *own = vec![0; length];
            }
            own[word] = access.pack();
        }
        rivals
    }
}
