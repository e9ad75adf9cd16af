//! Makes the code that tests a proof's demands, before an invocation does anything else.
//!
//! It loads only constant elements that the workgroup's first invocation loads too, so it can neither
//! race nor leave a buffer. Before a load it tests that this invocation gets there, and that the
//! demands so far are met.

use kerneline_ir::{
    Builder, Constant, Input, Inst, InstKind, Kernel, Memory, Op, Precision, Substitution, Type,
    Value,
};
use rustc_hash::FxHashMap;

use super::paths::{Condition, Step};
use super::proof::{Basis, Demand, Proof, Who};
use crate::coarsen::Ids;

pub(crate) struct Guard {
    /// The kernel that the proof speaks of.
    source: Kernel,
    proof: Proof,
    /// A variable of the guarded kernel.
    pub(super) flag: Memory,
}

impl Guard {
    pub(super) fn new(kernel: &mut Kernel, proof: Proof) -> Self {
        let flag = Builder::new(kernel).local("witnessed", Type::BOOL, Precision::High).memory;
        Self { source: kernel.clone(), proof, flag }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.proof.demands.is_empty()
    }

    /// Code that tells the flag whether the demands are met for all copies.
    pub(super) fn code(&self, ids: &Ids) -> Kernel {
        let mut code = self.source.clone();
        let mut b = Builder::new(&mut code);
        let (no, flag) = (b.constant(false), self.flag.into());
        b.store(&flag, no);
        let (proof, (copy, values, so_far, passed, open)) = (&self.proof, Default::default());
        let mut emitter = Emitter { b, proof, ids, copy, values, so_far, passed, open };
        for demand in &proof.demands {
            let (axes, copies) = (proof.axes(demand), ids.copies());
            let [nx, ny, nz] = [0, 1, 2].map(|it| if axes.contains(it) { copies[it] } else { 1 });
            for n in 0..nx * ny * nz {
                emitter.copy = [n % nx, n / nx % ny, n / (nx * ny)];
                emitter.demand(demand);
            }
        }
        let Emitter { mut b, so_far, open, .. } = emitter;
        let holds = so_far.unwrap_or_else(|| b.constant(true));
        b.store(&flag, holds);
        (0..open).for_each(|_| b.end());
        let insts = b.detach();
        code.body = code.make_region();
        code.regions[code.body].insts = insts;
        code
    }
}

struct Emitter<'k, 'p> {
    b: Builder<'k>,
    proof: &'p Proof,
    ids: &'p Ids,
    /// The copy that [`Who::This`] is.
    copy: [u32; 3],
    values: FxHashMap<(Value, Who, [u32; 3]), Value>,
    /// Whether all holds that was tested since the innermost `if`.
    so_far: Option<Value>,
    /// The entry tests that the first invocation is known to pass.
    passed: usize,
    /// The `if`s around the code so far. All end with the guard, so each value stays in scope.
    open: usize,
}

impl Emitter<'_, '_> {
    fn demand(&mut self, demand: &Demand) {
        let holds = match *demand {
            // Before the first id, the difference wraps to beyond every dispatch.
            Demand::Exists(axis, by) => {
                let id = self.input(Input::GlobalId(axis), Who::Neighbour(axis, by));
                let end = self.in_invocations(Input::GroupCount(axis), axis);
                self.b.op(Op::Lt, &[id, end])
            }
            Demand::Passes { who, condition, ref premises } => {
                premises.iter().fold(self.condition(condition, who), |holds, premise| {
                    let fails = Condition { truth: !premise.truth, ..*premise };
                    let fails = self.condition(fails, Who::This);
                    self.b.op(Op::Or, &[fails, holds])
                })
            }
            Demand::Counts { start, comparison, bound, value, plus } => {
                let [start, bound, value] =
                    [start, bound, value].map(|it| self.value(it, Who::This));
                let plus = self.b.constant(Constant::splat(self.b.ty(value), plus.into()));
                let value = self.b.op(Op::Add, &[value, plus]);
                let ends =
                    [self.b.op(Op::Le, &[start, value]), self.b.op(comparison, &[value, bound])];
                self.b.op(Op::And, &ends)
            }
        };
        self.require(holds);
    }

    fn require(&mut self, holds: Value) {
        let all = self.so_far.map_or(holds, |so_far| self.b.op(Op::And, &[so_far, holds]));
        self.so_far = Some(all);
    }

    fn condition(&mut self, Condition { value, truth }: Condition, who: Who) -> Value {
        let value = self.value(value, who);
        if truth { value } else { self.b.op(Op::Not, &[value]) }
    }

    fn value(&mut self, value: Value, who: Who) -> Value {
        let Some(inst) = self.b.kernel.definition(value) else { return value };
        let data = self.b.kernel[inst].clone();
        // All witnesses have one address for a load, and the element is constant.
        let who = if data.kind.memory().is_some() { Who::First } else { who };
        let key = (value, who, if who == Who::First { [0; 3] } else { self.copy });
        if let Some(&known) = self.values.get(&key) {
            return known;
        }
        let new = if let InstKind::Input(input) = data.kind {
            self.input(input, who)
        } else {
            let mut map = Substitution::default();
            data.args.iter().for_each(|&arg| map.insert(arg, self.value(arg, who)));
            if matches!(data.kind, InstKind::Load(it) if !self.b.kernel[it].is_constant()) {
                self.foresee(inst);
            }
            let copy = self.b.kernel.copy_inst(inst, &mut map);
            self.b.append(copy);
            if who != Who::This && data.kind.memory().is_none() {
                self.b.kernel[map.get(value)].name = None;
            }
            map.get(value)
        };
        self.values.insert(key, new);
        new
    }

    /// Goes on only if the first invocation makes a load, and its element is constant.
    fn foresee(&mut self, load: Inst) {
        let steps = self.proof.paths.to(load).expect("a computable load has a short way");
        let mut must_wait = self.proof.bases[load] != Basis::Nothing;
        for (at, step) in steps.into_iter().enumerate() {
            let Step::Entry(test) = step else { break };
            must_wait = true;
            if at >= self.passed {
                let passes = self.condition(test, Who::First);
                self.require(passes);
                self.passed = at + 1;
            }
        }
        if let Some(so_far) = self.so_far.take_if(|_| must_wait) {
            self.b.begin_if(so_far);
            self.open += 1;
        }
    }

    fn input(&mut self, input: Input, who: Who) -> Value {
        let local_id = |axis| match who {
            Who::First => Some(0),
            Who::Member(along, id) if along == axis => Some(id),
            _ => None,
        };
        let known = match input {
            Input::GlobalId(axis) | Input::LocalId(axis) => local_id(axis),
            _ => None,
        };
        match (input, known, who) {
            (Input::GlobalId(axis), Some(id), _) => {
                let terms = [self.in_invocations(Input::GroupId(axis), axis), self.b.constant(id)];
                self.b.op(Op::Add, &terms)
            }
            (_, Some(id), _) => self.b.constant(id),
            (Input::GlobalId(axis), _, Who::Neighbour(along, by)) if axis == along => {
                let terms = [self.input(input, Who::This), self.b.constant(by.unsigned_abs())];
                self.b.op(if by < 0 { Op::Sub } else { Op::Add }, &terms)
            }
            (Input::LocalIndex, ..) => (0..3).rfold(self.b.constant(0_u32), |outer, axis| {
                let terms = [self.times_size(outer, axis), self.input(Input::LocalId(axis), who)];
                self.b.op(Op::Add, &terms)
            }),
            _ => self.ids.input(&mut self.b, input, self.copy),
        }
    }

    /// A number of workgroups along an axis, times their size.
    fn in_invocations(&mut self, groups: Input, axis: u8) -> Value {
        let groups = self.b.input(groups);
        self.times_size(groups, axis)
    }

    fn times_size(&mut self, value: Value, axis: u8) -> Value {
        let size = self.b.constant(self.b.kernel.workgroup[usize::from(axis)]);
        self.b.op(Op::Mul, &[value, size])
    }
}
