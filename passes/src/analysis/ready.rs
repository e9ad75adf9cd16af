//! How early each value could be computed, and computing it there.

use cranelift_entity::SecondaryMap;
use kerneline_ir::{Builder, Inst, Kernel, Substitution, Value};

use super::effects::is_pure;
use super::pressure::Pressure;

/// A longer chain of operations is not computed again.
const MAX_HEIGHT: u8 = 48;

/// The most operations between a loop's parameters and what is asked of its first iteration.
const MAX_ENTRY_DEPTH: u8 = 8;

pub(crate) struct Readiness(SecondaryMap<Value, Ready>);

#[derive(Clone, Copy, Default)]
struct Ready {
    defined_at: u32,
    /// The position of the last value that it depends on and that is not pure.
    after: u32,
    /// The longest chain of operations since such a value.
    height: u8,
}

/// A place before an instruction, where values of later code are wanted.
pub(crate) struct Ahead {
    position: u32,
    /// What stands for each value that is computed here already.
    computed: Substitution,
}

impl Readiness {
    pub(crate) fn of(kernel: &Kernel, pressure: &Pressure) -> Self {
        let mut ready = SecondaryMap::<Value, Ready>::new();
        ready.resize(kernel.values.len());
        for inst in kernel.walk(kernel.body) {
            let params = kernel[inst].kind.regions().flat_map(|region| &kernel[region].params);
            for &value in kernel[inst].results.iter().chain(params) {
                let defined_at = pressure.defined_at(value);
                let operands = kernel[inst].args.iter().map(|&arg| ready[arg]);
                let (after, height) = operands.fold((0, 0), |(after, height), arg| {
                    (arg.after.max(after), arg.height.max(height))
                });
                ready[value] = match is_pure(kernel, inst) && height < MAX_HEIGHT {
                    true => Ready { defined_at, after, height: height + 1 },
                    false => Ready { defined_at, after: defined_at, height: 0 },
                };
            }
        }
        Self(ready)
    }

    /// Whether a value that is used at or after a position can be computed before it.
    pub(crate) fn is_ready(&self, value: Value, position: u32) -> bool {
        self.0[value].after < position
    }

    /// The same for what a value is in the first iteration of a loop.
    pub(crate) fn is_ready_on_entry(
        &self,
        kernel: &Kernel,
        value: Value,
        entered: Inst,
        position: u32,
    ) -> bool {
        self.is_ready_within(kernel, value, entered, position, MAX_ENTRY_DEPTH)
    }

    fn is_ready_within(
        &self,
        kernel: &Kernel,
        value: Value,
        entered: Inst,
        position: u32,
        depth: u8,
    ) -> bool {
        let has_ready_operands = |inst: Inst| {
            depth > 0
                && is_pure(kernel, inst)
                && kernel[inst]
                    .args
                    .iter()
                    .all(|&arg| self.is_ready_within(kernel, arg, entered, position, depth - 1))
        };
        self.is_ready(start_of(kernel, entered, value).unwrap_or(value), position)
            || kernel.definition(value).is_some_and(has_ready_operands)
    }

    /// Emits the computation of a value that [is ready](Self::is_ready).
    pub(crate) fn compute(&self, b: &mut Builder, ahead: &mut Ahead, value: Value) -> Value {
        if self.0[value].defined_at >= ahead.position && ahead.computed.get(value) == value {
            let inst = b.kernel.definition(value).expect("a value that is ready is pure");
            b.kernel[inst].args.clone().into_iter().for_each(|arg| _ = self.compute(b, ahead, arg));
            let copy = b.kernel.copy_inst(inst, &mut ahead.computed);
            b.append(copy);
        }
        ahead.computed.get(value)
    }

    /// Emits the computation of a value that [is ready on entry](Self::is_ready_on_entry).
    pub(crate) fn compute_on_entry(
        &self,
        b: &mut Builder,
        ahead: &mut Ahead,
        value: Value,
        entered: Inst,
    ) -> Value {
        let value = start_of(b.kernel, entered, value).unwrap_or(value);
        if self.is_ready(value, ahead.position) {
            return self.compute(b, ahead, value);
        }
        let inst = b.kernel.definition(value).expect("a value that is ready is pure");
        let mut operands = Substitution::default();
        for arg in b.kernel[inst].args.clone() {
            operands.insert(arg, self.compute_on_entry(b, ahead, arg, entered));
        }
        let copy = b.kernel.copy_inst(inst, &mut operands);
        b.append(copy);
        operands.get(value)
    }
}

impl Ahead {
    /// What it computes is in scope only as long as the builder's current region is open.
    pub(crate) fn of(position: u32) -> Self {
        Self { position, computed: Substitution::default() }
    }
}

/// What a value starts as, if it is a parameter of a loop.
fn start_of(kernel: &Kernel, entered: Inst, value: Value) -> Option<Value> {
    let body = kernel[entered].kind.regions().next()?;
    kernel[body].params.iter().position(|&param| param == value).map(|at| kernel[entered].args[at])
}
