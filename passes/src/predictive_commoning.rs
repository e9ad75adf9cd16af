//! Predictive commoning: hands an element from one iteration to the next, which would load it again.
//!
//! ```text
//! for (j = 1; j < n; j++)              if (1 < n) x = a[0];
//!     a[j] = a[j - 1] + b[j];    =>    for (j = 1; j < n; j++) a[j] = x = x + b[j];
//! ```
//!
//! That is sound if the load's address in the next iteration is one that this iteration accesses, and
//! no write between the two may overlap it. The load before the loop is the first iteration's own.

use kerneline_ir::{
    Builder, Insertions, Inst, InstKind, Kernel, Op, Place, ProgramPoint, Space, Value, Values,
    promote_locals,
};
use rustc_hash::FxHashMap;

use crate::analysis::effects::is_texel_read;
use crate::analysis::loops::TestedLoop;
use crate::analysis::pressure::{Pressure, registers};
use crate::analysis::ready::{Ahead, Readiness};
use crate::context::Context;
use crate::egraph::Read;
use crate::overlaps::Overlaps;
use crate::scalar_replacement::name_for;

/// The most loads of one loop that are tried.
const MAX_CANDIDATES: usize = 64;

/// Returns whether a load is carried.
pub(crate) fn reuse_across_iterations(kernel: &mut Kernel, context: &mut Context) -> bool {
    let pressure = Pressure::of(kernel);
    let (overlaps, ready) = (Overlaps::new(kernel, context), Readiness::of(kernel, &pressure));
    let mut planner = Planner { kernel, context, overlaps, pressure, ready };
    let loops = kernel.walk(kernel.body).filter_map(|inst| TestedLoop::of(kernel, inst));
    let carried: Vec<CarriedLoads> = loops.filter_map(|tested| planner.plan(tested)).collect();
    let (ready, mut insertions) = (planner.ready, Insertions::default());
    carried.iter().for_each(|loads| loads.apply(kernel, &ready, &mut insertions));
    let has_changed = insertions.apply(kernel);
    if has_changed {
        promote_locals(kernel);
    }
    has_changed
}

struct Planner<'a, 's> {
    kernel: &'a Kernel,
    context: &'a mut Context<'s>,
    overlaps: Overlaps,
    pressure: Pressure,
    ready: Readiness,
}

struct CarriedLoads {
    tested: TestedLoop,
    position: u32,
    /// Each load, with the value that it will have in the next iteration.
    carried: Vec<(Inst, Value)>,
}

impl Planner<'_, '_> {
    fn plan(&mut self, tested: TestedLoop) -> Option<CarriedLoads> {
        let kernel = self.kernel;
        let counter = tested.counter(kernel)?;
        let (stride, place) = (counter.stride(kernel)?, self.pressure.place(tested.inst));
        let iteration = &kernel[tested.body].insts[tested.test_at + 1..];
        let mut last_access = FxHashMap::<Read, usize>::default();
        for (at, &inst) in
            iteration.iter().enumerate().filter(|&(_, &inst)| held_value(kernel, inst).is_some())
        {
            last_access.insert(self.overlaps.numbering.read(kernel, inst)?, at);
        }
        // The first iteration must be certain to make the load, which comes before the loop from now on.
        let certain = iteration.iter().take_while(|&&inst| !kernel.may_escape(inst)).enumerate();
        let loads = certain.filter(|&(_, &inst)| {
            kernel[inst].kind.written().is_none() && held_value(kernel, inst).is_some()
        });
        let mut carried = Vec::new();
        for (at, &load) in loads.take(MAX_CANDIDATES) {
            let mut needed = kernel[load].args.iter().chain([&tested.condition]);
            if !needed
                .all(|&value| self.ready.is_ready_on_entry(kernel, value, tested.inst, place.start))
                || !depends_only_on(
                    kernel,
                    &kernel[load].args,
                    counter.param,
                    &self.ready,
                    place.start,
                )
            {
                continue;
            }
            let next = self.overlaps.numbering.read_ahead(kernel, load, counter.param, stride)?;
            let now = self.overlaps.numbering.read(kernel, load)?;
            let Some(&source_at) = last_access.get(&next).filter(|_| next != now) else {
                continue;
            };
            // The value is held from its source to the end of this iteration, and on to the load.
            let (before, after) = (
                self.overlaps.writes(kernel, &iteration[..at]),
                self.overlaps.writes(kernel, &iteration[source_at + 1..]),
            );
            let value = held_value(kernel, iteration[source_at])?;
            if !self.overlaps.may_overwrite(kernel, &before, load)
                && !self.overlaps.may_overwrite(kernel, &after, iteration[source_at])
                && self.pressure.reserve(
                    place.clone(),
                    registers(kernel[value].ty),
                    self.context.profile.registers,
                )
            {
                let reason = "only the first iteration needs it: the others take what the iteration before had at";
                self.context.journal.moved(kernel, load, reason, kernel[iteration[source_at]].span);
                carried.push((load, value));
            }
        }
        (!carried.is_empty()).then_some(CarriedLoads { tested, position: place.start, carried })
    }
}

/// What memory holds after a plain load, texture read or store.
fn held_value(kernel: &Kernel, inst: Inst) -> Option<Value> {
    let data = &kernel[kernel[inst].kind.memory()?];
    match kernel[inst].kind {
        _ if data.is_volatile() || data.is_set_by_value() => None,
        InstKind::Load(_) => Some(kernel[inst].results[0]),
        InstKind::Sample(..) if is_texel_read(kernel, inst) => Some(kernel[inst].results[0]),
        InstKind::Store(_) if data.space != Space::Image => kernel[inst].args.last().copied(),
        _ => None,
    }
}

/// Whether the counter is all that changes some values between iterations. They are ready on entry.
fn depends_only_on(
    kernel: &Kernel,
    values: &[Value],
    counter: Value,
    ready: &Readiness,
    position: u32,
) -> bool {
    values.iter().all(|&value| {
        let by_operands =
            |inst: Inst| depends_only_on(kernel, &kernel[inst].args, counter, ready, position);
        value == counter
            || ready.is_ready(value, position)
            || kernel.definition(value).is_some_and(by_operands)
    })
}

impl CarriedLoads {
    fn apply(&self, kernel: &mut Kernel, ready: &Readiness, insertions: &mut Insertions) {
        let TestedLoop { inst, body, .. } = self.tested;
        let span = kernel[inst].span;
        let stores = insertions
            .build(kernel, ProgramPoint::Before(inst), span, |b| self.load_first(b, ready));
        stores.into_iter().for_each(|store| insertions.insert(ProgramPoint::End(body), store));
    }

    /// Loads the first iteration's elements into variables, which the loop then reads.
    /// Returns the stores that set those variables for the next iteration.
    fn load_first(&self, b: &mut Builder, ready: &Readiness) -> Vec<Inst> {
        let TestedLoop { inst, condition, stays_if, .. } = self.tested;
        let (mut ahead, mut stores) = (Ahead::of(self.position), Vec::new());
        let first_test = ready.compute_on_entry(b, &mut ahead, condition, inst);
        let enters = if stays_if { first_test } else { b.op(Op::Not, &[first_test]) };
        b.begin_if(enters);
        for &(load, next) in &self.carried {
            let data = b.kernel[load].clone();
            let (memory, loaded) = (
                data.kind.memory().expect("a load has a memory"),
                b.kernel[data.results[0]].clone(),
            );
            b.span = data.span;
            let address: Values = data
                .args
                .iter()
                .map(|&index| ready.compute_on_entry(b, &mut ahead, index, inst))
                .collect();
            let first = b.value(data.kind, &address, loaded.ty, loaded.precision);
            let name = match is_texel_read(b.kernel, load) {
                true => "texel".into(),
                false => name_for(b.kernel, &Place { memory, address }),
            };
            let variable =
                b.local(loaded.name.as_deref().unwrap_or(&name), loaded.ty, loaded.precision);
            b.store(&variable, first);
            b.kernel[load].kind = InstKind::Load(variable.memory);
            b.kernel[load].args.clear();
            stores.push(b.kernel.make_inst(InstKind::Store(variable.memory), &[next], data.span));
        }
        b.end();
        stores
    }
}
