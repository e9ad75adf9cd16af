//! Which values a driver may turn into constants, by folding and by unrolling loops.

use cranelift_entity::SecondaryMap;
use kerneline_ir::{Constant, Inst, InstKind, Kernel, Op, Region, Space, Value};
use kerneline_passes::may_run_once;

/// The most operations that are folded for one value.
const MAX_STEPS: u32 = 128;

/// The value of a constant expression, which at `-O0` no pass has folded.
pub(super) fn folded(kernel: &Kernel, value: Value) -> Option<Constant> {
    folded_with(kernel, value, &[])
}

/// The same in a copy of a loop's body, where some counters are constants.
pub(super) fn folded_with(
    kernel: &Kernel,
    value: Value,
    counters: &[(Value, Constant)],
) -> Option<Constant> {
    let mut steps = MAX_STEPS;
    fold(kernel, value, counters, &mut steps)
}

/// Whether a value is a constant expression with that number in each lane.
pub(super) fn folds_to(kernel: &Kernel, value: Value, number: f64) -> bool {
    folded(kernel, value).is_some_and(|it| it.floats().all(|x| x == number))
}

fn fold(
    kernel: &Kernel,
    value: Value,
    counters: &[(Value, Constant)],
    steps: &mut u32,
) -> Option<Constant> {
    let Some((op, args)) = kernel.as_op(value) else {
        let counter = counters.iter().find(|it| it.0 == value).map(|it| &it.1);
        return counter.or(kernel.as_constant(value)).cloned();
    };
    *steps = steps.checked_sub(1)?;
    let mut operand = |value| fold(kernel, value, counters, steps);
    if op == Op::Select && kernel[args[0]].ty.is_scalar() {
        let holds = operand(args[0])?.bits()[0] != 0;
        return operand(args[if holds { 1 } else { 2 }]);
    }
    let args: Vec<_> = args.iter().map(|&it| operand(it)).collect::<Option<_>>()?;
    op.fold(&Vec::from_iter(&args))
}

/// When a compiler can know a value. Of several operands, the last in this order counts.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Known {
    #[default]
    Constant,
    /// Once it has seen that some loops may have a single iteration.
    Peeled,
    /// Once it has unrolled some loops.
    Unrolled,
    Varying,
}

pub(super) fn when_known(kernel: &Kernel) -> SecondaryMap<Value, Known> {
    let mut walk = Walk { kernel, known: SecondaryMap::new() };
    walk.known.resize(kernel.values.len());
    walk.region(kernel.body);
    walk.known
}

struct Walk<'k> {
    kernel: &'k Kernel,
    known: SecondaryMap<Value, Known>,
}

impl Walk<'_> {
    fn region(&mut self, region: Region) {
        let kernel = self.kernel;
        for &inst in &kernel[region].insts {
            if let InstKind::Loop(body) = kernel[inst].kind {
                self.enter(inst, body);
            }
            kernel[inst].kind.regions().for_each(|inner| self.region(inner));
            self.define(inst);
        }
    }

    fn define(&mut self, inst: Inst) {
        let data = &self.kernel[inst];
        let folds = match data.kind {
            // What a loop hands out is mostly its last parameters.
            InstKind::Loop(body) => {
                let params = self.kernel[body].params.iter().map(|&param| self.known[param]);
                let known = params.min().unwrap_or(Known::Varying);
                return data.results.iter().for_each(|&result| self.known[result] = known);
            }
            InstKind::Op { .. } | InstKind::If { .. } => true,
            InstKind::Load(memory) => self.kernel[memory].space == Space::Table,
            _ => false,
        };
        let yielded = data.kind.regions().flat_map(|arm| self.kernel[arm].end.values());
        let operands = data.args.iter().chain(yielded).map(|&value| self.known[value]);
        let known = if folds { operands.max().unwrap_or_default() } else { Known::Varying };
        data.results.iter().for_each(|&result| self.known[result] = known);
    }

    /// A loop can be unrolled if what starts as a constant decides one of its exits.
    fn enter(&mut self, inst: Inst, body: Region) {
        let kernel = self.kernel;
        let counted = if may_run_once(kernel, inst) { Known::Peeled } else { Known::Unrolled };
        for (&param, &start) in kernel[body].params.iter().zip(&kernel[inst].args) {
            self.known[param] = counted.max(self.known[start]);
        }
        let mut is_counted = false;
        for &inner in &kernel[body].insts {
            is_counted |= matches!(kernel[inner].kind, InstKind::If { .. })
                && self.known[kernel[inner].args[0]] != Known::Varying
                && kernel.may_escape(inner);
            self.define(inner);
        }
        let params = kernel[body].params.iter().filter(|_| !is_counted);
        params.for_each(|&param| self.known[param] = Known::Varying);
    }
}
