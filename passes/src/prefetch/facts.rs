//! What is learned of the whole kernel, once, so that each request looks at its own reads alone.

use cranelift_entity::SecondaryMap;
use kerneline_ir::{DataType, Inst, InstKind, Kernel, Memory, Op, Region, Space, Value};
use rustc_hash::FxHashMap;

use crate::analysis::alias::{Aliases, Family};
use crate::analysis::effects::{is_pure, is_texel_read};
use crate::analysis::loops::{Counter, TestedLoop};
use crate::analysis::range::Range;
use crate::analysis::uniformity::Uniformity;

/// A longer chain of operations is not computed again.
const MAX_HEIGHT: u8 = 48;

/// Where an instruction stands. Positions count from 1, each construct before what it holds.
#[derive(Clone, Copy, Default)]
pub(super) struct Position {
    pub(super) start: u32,
    /// That of the last instruction inside it, or its own.
    pub(super) end: u32,
    /// That of the last instruction in its region.
    pub(super) region_end: u32,
    pub(super) parent: Option<Inst>,
}

/// A value is *common* if it is the same in the whole workgroup, and even invocations that the
/// source leaves idle can compute it.
#[derive(Clone, Copy, Default)]
struct Common {
    /// It can be computed anywhere after this position.
    after: u32,
    height: u8,
}

/// A loop whose counter moves by a constant, from a common start towards a common bound.
#[derive(Clone, Copy)]
pub(super) struct Counted {
    pub(super) tested: TestedLoop,
    pub(super) counter: Counter,
    pub(super) stride: i64,
    /// The iterations that it makes unless it is left early, if that is a constant.
    pub(super) iterations: Option<u32>,
}

impl Counted {
    /// Whether it stops short of its bound.
    pub(super) fn is_strict(&self) -> bool {
        !matches!(self.counter.comparison, Op::Le | Op::Ge)
    }

    fn constant_iterations(&self, kernel: &Kernel) -> Option<u32> {
        let (start, bound) =
            (kernel.as_int(self.counter.start)?, kernel.as_int(self.counter.bound)?);
        let distance = (bound - start) * self.stride.signum() - i64::from(self.is_strict());
        let iterations = (distance.div_euclid(self.stride.abs()) + 1).max(0);
        let last = start + iterations * self.stride;
        let stops = self.counter.comparison != Op::Ne || last == bound;
        let wraps = !Range::all(kernel[self.counter.param].ty).contains(Range::exactly(last));
        u32::try_from(iterations).ok().filter(|_| stops && !wraps)
    }
}

/// A memory, and the member of it that is meant if it is a block.
pub(super) type Array = (Memory, Option<i64>);

pub(super) fn array_of(kernel: &Kernel, access: Inst) -> Option<Array> {
    let memory = kernel[access].kind.memory()?;
    let is_block = matches!(kernel[memory].ty.peel_arrays().0, DataType::Struct(_));
    let member = kernel.address(access).get(kernel[memory].binding_levels()).filter(|_| is_block);
    Some((memory, member.and_then(|&member| kernel.as_int(member))))
}

pub(super) struct KernelFacts {
    pub(super) uniformity: Uniformity,
    pub(super) positions: SecondaryMap<Inst, Position>,
    /// No use of a value has a greater position.
    pub(super) last_uses: SecondaryMap<Value, u32>,
    pub(super) owners: SecondaryMap<Region, Option<Inst>>,
    pub(super) counted: FxHashMap<Inst, Counted>,
    /// The reads of each buffer, image and texture, in order.
    pub(super) reads: FxHashMap<Array, Vec<Inst>>,
    aliases: Aliases,
    /// The first write to each array of a family.
    writes: FxHashMap<Family, Vec<(Array, Inst)>>,
    common: SecondaryMap<Value, Option<Common>>,
    position: u32,
}

impl KernelFacts {
    pub(super) fn of(kernel: &Kernel, no_alias: bool) -> Self {
        let (positions, last_uses, owners, counted, reads, writes, common) = Default::default();
        let (uniformity, aliases) = (Uniformity::of(kernel), Aliases::of(kernel, no_alias));
        let mut facts = Self {
            uniformity,
            positions,
            last_uses,
            owners,
            counted,
            reads,
            aliases,
            writes,
            common,
            position: 0,
        };
        for (value, _) in
            kernel.values.iter().filter(|&(value, _)| kernel.as_constant(value).is_some())
        {
            facts.common[value] = Some(Common::default());
        }
        let mut seen = rustc_hash::FxHashSet::default();
        for inst in kernel.walk(kernel.body).filter(|&inst| kernel[inst].kind.written().is_some()) {
            if let Some(array) = array_of(kernel, inst).filter(|&array| seen.insert(array)) {
                facts.writes.entry(facts.aliases.family(array.0)).or_default().push((array, inst));
            }
        }
        facts.region(kernel, kernel.body, None);
        facts
    }

    /// The position after which a value can be computed, if it is common.
    pub(super) fn common_after(&self, value: Value) -> Option<u32> {
        self.common[value].map(|common| common.after)
    }

    /// Whether a value is common, and can be computed before an instruction.
    pub(super) fn is_ready(&self, value: Value, inst: Inst) -> bool {
        self.common_after(value).is_some_and(|after| after < self.positions[inst].start)
    }

    /// Whether an instruction's results are in scope at a position.
    pub(super) fn is_in_scope(&self, inst: Inst, position: u32) -> bool {
        let Position { end, region_end, .. } = self.positions[inst];
        end < position && position <= region_end
    }

    /// Whether all invocations or none run an instruction, each of its iterations, and get to its end.
    pub(super) fn is_in_step(&self, inst: Inst) -> bool {
        (self.uniformity.control(inst) | self.uniformity.branching(inst)).is_empty()
    }

    /// The constructs around an instruction, from the inside out.
    pub(super) fn ancestors(&self, inst: Inst) -> impl Iterator<Item = Inst> + '_ {
        std::iter::successors(self.positions[inst].parent, |&outer| self.positions[outer].parent)
    }

    /// A write that may change an array.
    pub(super) fn write_to(&self, array: Array) -> Option<Inst> {
        self.writes_to(array).next()
    }

    /// The first write to each array that may overlap one.
    pub(super) fn writes_to(&self, array: Array) -> impl Iterator<Item = Inst> + '_ {
        let writes = self.writes.get(&self.aliases.family(array.0)).into_iter().flatten();
        let overlaps = move |other: Array| other.0 != array.0 || other.1 == array.1;
        writes.filter(move |write| overlaps(write.0)).map(|write| write.1)
    }

    /// Whether an invocation is done with all reads of an array before it comes to an instruction.
    pub(super) fn is_read_before(&self, kernel: &Kernel, array: Array, inst: Inst) -> bool {
        self.reads.get(&array).and_then(|reads| reads.last()).is_none_or(|&last| {
            let loops =
                self.ancestors(last).filter(|&it| matches!(kernel[it].kind, InstKind::Loop(_)));
            self.positions[loops.last().unwrap_or(last)].end < self.positions[inst].start
        })
    }

    /// Whether a load gives the same wherever it stands, from a binding that is surely there.
    pub(super) fn is_steady_load(&self, kernel: &Kernel, inst: Inst) -> bool {
        let InstKind::Load(memory) = kernel[inst].kind else { return false };
        let data = &kernel[memory];
        let bindings = &kernel[inst].args[..data.binding_levels()];
        (data.is_constant() || data.is_storage() && !data.is_volatile())
            && bindings.iter().all(|&index| kernel.as_constant(index).is_some())
            && array_of(kernel, inst).is_some_and(|array| self.write_to(array).is_none())
    }

    fn region(&mut self, kernel: &Kernel, region: Region, owner: Option<Inst>) {
        self.owners[region] = owner;
        for &inst in &kernel[region].insts {
            self.position += 1;
            self.positions[inst] =
                Position { start: self.position, parent: owner, ..Position::default() };
            kernel[inst].args.iter().for_each(|&arg| self.last_uses[arg] = self.position);
            match kernel[inst].kind {
                InstKind::Loop(body) => self.enter_loop(kernel, inst, body),
                InstKind::Load(memory) | InstKind::Sample(memory, _)
                    if kernel[memory].is_storage()
                        || matches!(kernel[memory].space, Space::UniformBlock(_))
                        || is_texel_read(kernel, inst) =>
                {
                    array_of(kernel, inst)
                        .into_iter()
                        .for_each(|array| self.reads.entry(array).or_default().push(inst));
                }
                _ => {}
            }
            kernel[inst].kind.regions().for_each(|inner| self.region(kernel, inner, Some(inst)));
            self.positions[inst].end = self.position;
            self.classify(kernel, inst);
        }
        kernel[region]
            .end
            .values()
            .iter()
            .for_each(|&value| self.last_uses[value] = self.position + 1);
        kernel[region]
            .insts
            .iter()
            .for_each(|&inst| self.positions[inst].region_end = self.position);
    }

    fn enter_loop(&mut self, kernel: &Kernel, inst: Inst, body: Region) {
        let (inside, is_in_step) =
            (Common { after: self.position, height: 0 }, self.is_in_step(inst));
        for &param in &kernel[body].params {
            self.common[param] =
                (is_in_step && self.uniformity.value(param).is_empty()).then_some(inside);
        }
        if let Some(counted) = self.count(kernel, inst) {
            self.common[counted.counter.param] = Some(inside);
            self.counted.insert(inst, counted);
        }
    }

    fn count(&mut self, kernel: &Kernel, inst: Inst) -> Option<Counted> {
        let tested = TestedLoop::of(kernel, inst)?;
        let counter = tested.counter(kernel)?;
        let stride = counter.stride(kernel)?;
        let approaches = match counter.comparison {
            Op::Lt | Op::Le => stride > 0,
            Op::Gt | Op::Ge => stride < 0,
            comparison => comparison == Op::Ne && stride.abs() == 1,
        };
        // The bound may be computed in the test itself.
        kernel[tested.body].insts[..tested.test_at]
            .iter()
            .for_each(|&inst| self.classify(kernel, inst));
        let counted = Counted { tested, counter, stride, iterations: None };
        (approaches && self.is_ready(counter.start, inst) && self.is_ready(counter.bound, inst))
            .then(|| Counted { iterations: counted.constant_iterations(kernel), ..counted })
    }

    fn classify(&mut self, kernel: &Kernel, inst: Inst) {
        for (at, &result) in kernel[inst].results.iter().enumerate() {
            let is_uniform = self.uniformity.value(result).is_empty();
            let is_local_id = !is_uniform && matches!(kernel[inst].kind, InstKind::Input(_));
            let as_it_stands = (is_uniform && self.is_in_step(inst))
                .then_some(Common { after: self.position, height: 0 });
            self.common[result] =
                self.recomputed(kernel, inst, at).filter(|_| !is_local_id).or(as_it_stands);
        }
    }

    /// How one result of an instruction is common if it is computed again from its operands.
    fn recomputed(&self, kernel: &Kernel, inst: Inst, at: usize) -> Option<Common> {
        let mut operands = kernel[inst].args.clone();
        if let InstKind::If { then, otherwise } = kernel[inst].kind {
            for arm in [then, otherwise] {
                let value = kernel.yields(arm).then(|| kernel[arm].end.values()[at]);
                operands.push(value.filter(|&value| self.is_ready(value, inst))?);
            }
        } else if !is_pure(kernel, inst) && !self.is_steady_load(kernel, inst) {
            return None;
        }
        operands.iter().try_fold(Common::default(), |so_far, &operand| {
            let Common { after, height } =
                self.common[operand].filter(|common| common.height < MAX_HEIGHT)?;
            Some(Common { after: so_far.after.max(after), height: so_far.height.max(height + 1) })
        })
    }
}
