//! Subgroup operations, for subgroups of [consecutive invocations](super::Data::subgroup_size).
//!
//! Each invocation runs up to its next such operation. Those that wait at the earliest one in the
//! program's order, and in the same iteration of each loop, are the active ones, and go on. So
//! invocations that a branch has parted meet again right after it, as on a GPU.

use std::iter::repeat;

use super::Stretch;
use super::accuracy::{self, OPEN};
use super::code::Step;
use super::machine::{Invocation, Machine};
use crate::op::{Register, Registers};
use crate::{Constant, DeviceOp, Diagnostic, Op, Scan, Type};

/// A subgroup operation, ready to run.
pub(super) struct Collective {
    pub(super) op: DeviceOp,
    pub(super) operands: Registers,
    pub(super) result: Option<Register>,
    /// The first step and the iteration counter of each loop around it, from the outermost.
    pub(super) loops: Vec<(usize, usize)>,
}

/// Whether an operation depends on nothing but the subgroup.
pub(super) fn is_collective(op: &DeviceOp) -> bool {
    use DeviceOp::*;
    !matches!(
        op,
        Clock
            | DeviceClock
            | MaxGroupCount
            | MaxGroupSize
            | Foreign(_)
            | Barrier { .. }
            | Access(..)
            | Matrix(_)
    )
}

/// The invocations that run one operation together.
struct Meeting<'a> {
    site: &'a Collective,
    members: &'a [Invocation],
    /// The positions of the active ones, in order.
    active: &'a [usize],
    width: usize,
    /// The subgroup's position in its workgroup, and their number.
    id: u32,
    count: u32,
}

/// The bits below a position.
fn below(position: usize) -> u128 {
    1_u128.checked_shl(position as u32).map_or(u128::MAX, |bit| bit - 1)
}

fn identity(op: Op, ty: Type) -> Constant {
    match op {
        Op::Mul => Constant::splat(ty, 1),
        Op::And => Constant::splat(ty, -1),
        Op::Min => Constant::from_floats(ty, repeat(f64::INFINITY)),
        Op::Max => Constant::from_floats(ty, repeat(f64::NEG_INFINITY)),
        _ => Constant::zero(ty),
    }
}

impl Meeting<'_> {
    fn operand(&self, member: usize, position: usize) -> Constant {
        self.site.operands[position].get(&self.members[member].registers)
    }

    /// The first operand of an active invocation.
    fn value_of(&self, member: usize) -> Option<Constant> {
        self.active.contains(&member).then(|| self.operand(member, 0))
    }

    /// What one invocation gets, unless the result is undefined.
    fn result(&self, own: usize, ty: Type) -> Option<Constant> {
        use DeviceOp::*;
        let number = |position| self.operand(own, position).int(0) as usize;
        let holds = |member: &usize| self.operand(*member, 0).bits()[0] != 0;
        let ballot = || {
            let words = self.operand(own, 0);
            words.bits().iter().rfold(0, |all: u128, &word| all << 32 | u128::from(word))
                & below(self.width)
        };
        let mask = |bits: u128| {
            let bits = bits & below(self.width);
            Constant::from_bits(ty, (0..4).map(|word| u64::from((bits >> (32 * word)) as u32)))
        };
        let count = |count: u32| Constant::splat(ty, count.into());
        let truth = |holds: bool| count(holds.into());
        let rotated = |cluster: usize| {
            let first = own - own.checked_rem(cluster)?;
            self.value_of(first + (own + number(1) % cluster) % cluster)
        };
        Some(match self.site.op {
            SubgroupSize => count(self.width as u32),
            SubgroupCount => count(self.count),
            SubgroupId => count(self.id),
            SubgroupIndex => count(own as u32),
            SubgroupMaskEq => mask(1 << own),
            SubgroupMaskGe => mask(!below(own)),
            SubgroupMaskGt => mask(!below(own + 1)),
            SubgroupMaskLe => mask(below(own + 1)),
            SubgroupMaskLt => mask(below(own)),
            SubgroupElect => truth(own == self.active[0]),
            SubgroupAll | VoteAll => truth(self.active.iter().all(holds)),
            SubgroupAny | VoteAny => truth(self.active.iter().any(holds)),
            SubgroupAllEqual | VoteEqual => {
                let first = self.operand(own, 0);
                let equals = |it| Op::Eq.evaluate(&[&self.operand(it, 0), &first]);
                truth(
                    self.active
                        .iter()
                        .all(|&it| equals(it).is_some_and(|it| !it.bits().contains(&0))),
                )
            }
            SubgroupBallot => {
                mask(self.active.iter().filter(|it| holds(it)).map(|it| 1 << it).sum())
            }
            BallotOwnBit => truth((ballot() >> own) & 1 == 1),
            BallotBit => {
                truth((ballot() >> Some(number(1)).filter(|&it| it < self.width)?) & 1 == 1)
            }
            BallotCount => count(ballot().count_ones()),
            BallotInclusiveCount => count((ballot() & below(own + 1)).count_ones()),
            BallotExclusiveCount => count((ballot() & below(own)).count_ones()),
            BallotLowest => count(Some(ballot()).filter(|&bits| bits != 0)?.trailing_zeros()),
            BallotHighest => count(ballot().checked_ilog2()?),
            SubgroupBroadcast | SubgroupShuffle => self.value_of(number(1))?,
            SubgroupBroadcastFirst => self.value_of(self.active[0])?,
            SubgroupShuffleXor => self.value_of(own ^ number(1))?,
            SubgroupShuffleUp => self.value_of(own.checked_sub(number(1))?)?,
            SubgroupShuffleDown => self.value_of(own.checked_add(number(1))?)?,
            SubgroupRotate => rotated(self.width)?,
            SubgroupClusteredRotate => rotated(number(2))?,
            QuadBroadcast => self.value_of((own & !3) + Some(number(1)).filter(|&it| it < 4)?)?,
            QuadSwapX => self.value_of(own ^ 1)?,
            QuadSwapY => self.value_of(own ^ 2)?,
            QuadSwapDiagonal => self.value_of(own ^ 3)?,
            SubgroupCombine(scan, op) => {
                let taken = match scan {
                    Scan::Reduce => 0..self.width,
                    Scan::Inclusive => 0..own + 1,
                    Scan::Exclusive => 0..own,
                    Scan::Clustered => {
                        let size = Some(number(1)).filter(|it| (1..=self.width).contains(it))?;
                        own / size * size..(own / size + 1) * size
                    }
                };
                let values = taken.filter_map(|member| self.value_of(member));
                let all = values.reduce(|a, b| op.evaluate(&[&a, &b]).expect("it is verified"));
                all.unwrap_or_else(|| identity(op, ty))
            }
            _ => return None,
        })
    }

    /// How far a device may stray from a result that is defined.
    fn radius(&self, result: &Constant, allows_rounding: bool) -> f64 {
        let (op, scalar) = (&self.site.op, result.ty().scalar);
        let active = || self.active.iter().map(|&member| &self.members[member]);
        let lanes = || self.site.operands.iter().flat_map(|operand| operand.lanes());
        let radii = active().flat_map(|member| lanes().map(|at| member.doubts.registers[at]));
        let (inherited, count) = (radii.fold(0.0, f64::max), self.active.len() as f64);
        let asks_others = !self.site.operands.is_empty() || *op == DeviceOp::SubgroupElect;
        let rounds = allows_rounding || inherited > 0.0;
        match op {
            // On a device, other invocations may be active.
            _ if asks_others && self.members.iter().any(|member| member.doubts.is_astray) => OPEN,
            DeviceOp::VoteAll | DeviceOp::VoteAny | DeviceOp::VoteEqual if allows_rounding => OPEN,
            DeviceOp::SubgroupCombine(_, Op::Add) if scalar.is_float() && rounds => {
                let sizes = active().flat_map(|member| {
                    self.site.operands[0].lanes().map(|at| scalar.float(member.registers[at]).abs())
                });
                count * (inherited + accuracy::ulp(scalar, sizes.sum()))
            }
            DeviceOp::SubgroupCombine(_, Op::Mul) if inherited > 0.0 => OPEN,
            DeviceOp::SubgroupCombine(_, Op::Mul) if scalar.is_float() && rounds => {
                count * accuracy::ulp(scalar, result.floats().map(f64::abs).fold(0.0, f64::max))
            }
            _ if inherited > 0.0 && !scalar.is_float() => OPEN,
            _ => inherited,
        }
    }
}

impl<'a> Machine<'a> {
    /// Runs the subgroup that starts at invocation `first` up to the workgroup's next barrier.
    pub(super) fn subgroup(
        &mut self,
        first: u32,
        epoch: u32,
        members: &mut [Invocation],
    ) -> Result<(), Diagnostic> {
        let (start, was_tracing) = (self.trace.accesses.len(), self.is_tracing);
        // The trace keeps each invocation's accesses together.
        let mut traced = vec![Vec::new(); members.len()];
        let mut active = Vec::from_iter(0..members.len());
        loop {
            for &member in &active {
                (self.now.local, self.member) = (first + member as u32, member as u32);
                self.clock.switch_to(self.now.local);
                self.resume(&mut members[member])?;
                traced[member].extend(self.trace.accesses.drain(start..));
            }
            let stops = Vec::from_iter(members.iter().map(|member| self.stop(member)));
            let Some((earliest, site)) = stops.iter().flatten().min_by_key(|stop| &stop.0) else {
                break;
            };
            let is_there =
                |&member: &usize| stops[member].as_ref().is_some_and(|it| it.0 == *earliest);
            active = (0..members.len()).filter(is_there).collect();
            self.meet(site, first, &active, members);
        }
        self.clock.end_subgroup(first + members.len() as u32);
        for (accesses, local) in traced.into_iter().zip(first..).filter(|_| was_tracing) {
            let start = self.trace.accesses.len();
            self.trace.accesses.extend(accesses);
            let (group, accesses) = (self.now.group, start..self.trace.accesses.len());
            self.record(Stretch { group, epoch, local, accesses });
        }
        Ok(())
    }

    /// The operation where an invocation waits, after a key that orders such stops in time.
    fn stop(&self, member: &Invocation) -> Option<(Vec<u64>, &'a Collective)> {
        let (step, code) = (member.waits_at?, self.code);
        let Step::Collective(site) = &code.steps[step] else { return None };
        let loops = site.loops.iter().flat_map(|&(head, at)| [head as u64, member.registers[at]]);
        Some((loops.chain([step as u64]).collect(), site))
    }

    fn meet(
        &mut self,
        site: &Collective,
        first: u32,
        active: &[usize],
        members: &mut [Invocation],
    ) {
        if site.op == DeviceOp::SubgroupBarrier {
            active.iter().for_each(|&member| self.clock.synchronize(first + member as u32));
        }
        let Some(result) = site.result else { return };
        let width = self.code.subgroup_size.expect("the code has a subgroup operation");
        let (id, count) =
            (first / width, self.kernel.workgroup.iter().product::<u32>().div_ceil(width));
        let meeting = Meeting { site, members, active, width: width as usize, id, count };
        let results = Vec::from_iter(active.iter().map(|&member| {
            match (meeting.result(member, result.ty), self.probe.finds_bounds) {
                (None, _) => (OPEN, Constant::zero(result.ty)),
                (Some(value), true) => (meeting.radius(&value, self.probe.allows_rounding), value),
                (Some(value), false) => (0.0, value),
            }
        }));
        for (&member, (radius, value)) in active.iter().zip(results) {
            result.set(&mut members[member].registers, &value);
            if let Some(radii) = members[member].doubts.registers.get_mut(result.lanes()) {
                radii.fill(if radius.is_nan() { OPEN } else { radius });
            }
        }
    }
}
