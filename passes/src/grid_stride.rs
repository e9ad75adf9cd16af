//! Unrolls a grid-stride loop, and starts the loads of several iterations together.
//!
//! ```text
//!                                          while i < n && i + step < n {
//!                                              x0 = x[i];  x1 = x[i + step];
//!                                              y[i] = f(x0);  y[i + step] = f(x1);  i += 2 * step;
//!                                          }
//! while i < n {                            while i < n {
//!     y[i] = f(x[i]);  i += step;    =>        y[i] = f(x[i]);  i += step;
//! }                                        }
//! ```
//!
//! Such a loop is launched with few invocations, so the GPU has no others to run while one waits for a load.
//!
//! The new loop runs only iterations that the old one would have made, and all writes keep their order.
//! A load passes the writes of earlier iterations only if they are to other memory, or if a test at run time
//! finds them at other addresses. When any test fails, the old loop does the rest. The new one also
//! tests that its counters are not negative, which lets the e-graph remove divisions such as `i % n`.

use kerneline_ir::{
    Builder, Input, Insertions, Inst, InstKind, Kernel, Op, Precision, ProgramPoint, Scalar,
    Substitution, Terminator, Type, Value, ValueDef, Values,
};
use rustc_hash::FxHashSet;

use crate::analysis::alias::Aliases;
use crate::analysis::effects::{is_pure, plain_read};
use crate::analysis::loops::{Counter, TestedLoop, defined_in};
use crate::analysis::pressure::weight;
use crate::context::Context;
use crate::program::Arithmetic;

/// More would take registers from a launch that has an invocation for each element.
const MAX_COPIES: u32 = 4;

/// The most instructions that all copies of an iteration may have together.
const MAX_SIZE: usize = 1200;

/// The most pairs of a load and a write that are told apart at run time.
const MAX_TESTS: usize = 4;

/// Returns whether a loop was unrolled.
pub(crate) fn unroll_grid_strides(kernel: &mut Kernel, context: &mut Context) -> bool {
    let (profile, mut insertions) = (context.profile, Insertions::default());
    let loops = kernel.walk(kernel.body).filter_map(|inst| grid_stride(kernel, inst));
    let loops = Vec::from_iter(loops.filter(|_| profile.stride_registers > 0));
    if loops.is_empty() {
        return false;
    }
    let aliases = context.aliases(kernel);
    for (tested, counter) in loops {
        let span = kernel[tested.inst].span;
        let plan = Planner::plan(kernel, &aliases, &tested, counter.param);
        let size = kernel.walk(tested.body).count();
        let copies = (profile.stride_registers / plan.registers.max(1))
            .min(MAX_COPIES)
            .min((MAX_SIZE / size) as u32);
        context.journal.note(span, || match (plan.registers, copies) {
            (0, _) => "this grid-stride loop is not unrolled: no load can pass the writes of an earlier iteration".into(),
            (_, ..2) => "this grid-stride loop is not unrolled: one iteration has enough to do".into(),
            _ => format!("this grid-stride loop is unrolled: {copies} iterations load together"),
        });
        if plan.registers > 0 && copies > 1 {
            insertions.build(kernel, ProgramPoint::Before(tested.inst), span, |b| {
                unroll(b, &tested, &counter, &plan, copies)
            });
        }
    }
    insertions.apply(kernel)
}

/// An innermost loop that counts up to a fixed bound, in steps that follow from the number of workgroups.
fn grid_stride(kernel: &Kernel, inst: Inst) -> Option<(TestedLoop, Counter)> {
    let tested = TestedLoop::of(kernel, inst)?;
    let (counter, body) = (tested.counter(kernel)?, tested.body);
    let is_counted = (counter.comparison, counter.update, counter.saturates, tested.test_at)
        == (Op::Lt, Op::Add, false, 1)
        && kernel[counter.param].precision == Precision::High
        && has_group_count(kernel, counter.step, 6);
    let varying = defined_in(kernel, body);
    let is_simple = |inst: Inst| match kernel[inst].kind {
        InstKind::Loop(_) | InstKind::Barrier(_) | InstKind::Device(_) => false,
        ref kind => kind.memory().is_none_or(|memory| !kernel[memory].is_volatile()),
    };
    (is_counted
        && !varying.contains(&counter.bound)
        && !varying.contains(&counter.step)
        && kernel.definition(tested.condition) == Some(kernel[body].insts[0])
        && kernel.walk(body).all(is_simple)
        && !kernel[body].insts[2..].iter().any(|&inst| kernel.may_escape(inst)))
    .then_some((tested, counter))
}

fn has_group_count(kernel: &Kernel, value: Value, depth: u32) -> bool {
    kernel.definition(value).is_some_and(|inst| match kernel[inst].kind {
        InstKind::Input(input) => matches!(input, Input::GroupCount(_)),
        InstKind::Op { .. } if depth > 0 => {
            kernel[inst].args.iter().any(|&arg| has_group_count(kernel, arg, depth - 1))
        }
        _ => false,
    })
}

/// The instructions of an iteration, in the order in which they will run.
#[derive(Default)]
struct Plan {
    /// Arithmetic on the counter. It runs for all copies first.
    indices: Vec<Inst>,
    /// Loads, each with a write whose address must then differ in the iterations before.
    tests: Vec<[Inst; 2]>,
    /// Loads and arithmetic that run for all copies next.
    early: Vec<Inst>,
    /// The rest, which runs copy after copy.
    late: Vec<Inst>,
    /// If the rest is one `if`: its condition, and the plan for when all copies take it.
    guarded: Option<(Value, Box<Plan>)>,
    /// The registers that the early loads of one copy fill.
    registers: u32,
}

struct Planner<'a> {
    kernel: &'a Kernel,
    aliases: &'a Aliases,
    writes: Vec<Inst>,
    /// The values that wait for the iteration before.
    late: FxHashSet<Value>,
}

impl<'a> Planner<'a> {
    fn plan(kernel: &'a Kernel, aliases: &'a Aliases, tested: &TestedLoop, counter: Value) -> Plan {
        let (params, insts) = (&kernel[tested.body].params, &kernel[tested.body].insts);
        let writes = kernel.walk(tested.body).filter(|&it| kernel[it].kind.written().is_some());
        let late = FxHashSet::from_iter(params.iter().copied().filter(|&it| it != counter));
        let mut planner = Self { kernel, aliases, writes: writes.collect(), late };
        let mut plan = planner.sort(&[&insts[..1], &insts[2..]].concat(), true);
        if let ([_], &[only]) = (&params[..], &plan.late[..])
            && let InstKind::If { then, otherwise } = kernel[only].kind
            && kernel[only].results.is_empty()
            && kernel[otherwise].insts.is_empty()
        {
            let inner = planner.sort(&kernel[then].insts, false);
            plan.registers += inner.registers;
            plan.guarded = (inner.registers > 0).then(|| (kernel[only].args[0], inner.into()));
        }
        plan
    }

    fn sort(&mut self, insts: &[Inst], may_test: bool) -> Plan {
        let (kernel, mut plan, mut rest) = (self.kernel, Plan::default(), Vec::new());
        let mut unknown = self.late.clone();
        for &inst in insts {
            if is_pure(kernel, inst) && !kernel[inst].args.iter().any(|it| unknown.contains(it)) {
                plan.indices.push(inst);
            } else {
                unknown
                    .extend(kernel.walk_insts(&[inst]).flat_map(|it| kernel[it].results.clone()));
                rest.push(inst);
            }
        }
        let is_known = |access: Inst| !kernel.address(access).iter().any(|it| unknown.contains(it));
        for (at, &inst) in rest.iter().enumerate() {
            let is_ready = !kernel[inst].args.iter().any(|it| self.late.contains(it));
            let tests = plain_read(kernel, inst).filter(|_| is_ready).and_then(|memory| {
                let is_rival = |&write: &Inst| {
                    kernel[write].kind.written().map(|it| self.aliases.family(it))
                        == Some(self.aliases.family(memory))
                };
                // A write that comes first in the same iteration is not passed, whatever its address.
                let can_test = |write: Inst| {
                    may_test
                        && kernel[inst].kind == InstKind::Load(memory)
                        && kernel[memory].is_storage()
                        && kernel[memory].binding_levels() == 0
                        && kernel[write].kind.written() == Some(memory)
                        && kernel.walk_insts(&rest[at..]).any(|later| later == write)
                        && is_known(inst)
                        && is_known(write)
                };
                let rivals = self.writes.iter().copied().filter(is_rival);
                let tests = rivals.map(|write| can_test(write).then_some([inst, write]));
                tests
                    .collect::<Option<Vec<_>>>()
                    .filter(|it| plan.tests.len() + it.len() <= MAX_TESTS)
            });
            if let Some(tests) = tests {
                plan.tests.extend(tests);
                plan.early.push(inst);
                let varies = kernel[inst].args.iter().any(|&it| kernel.as_constant(it).is_none());
                plan.registers += u32::from(varies) * weight(kernel, kernel[inst].results[0]);
            } else if is_ready && is_pure(kernel, inst) {
                plan.early.push(inst);
            } else {
                self.late.extend(kernel[inst].results.iter().copied());
                plan.late.push(inst);
            }
        }
        plan
    }
}

/// Emits the new loop, and has the old one start where that ends.
fn unroll(b: &mut Builder, tested: &TestedLoop, counter: &Counter, plan: &Plan, copies: u32) {
    let (old, body) = (b.kernel[tested.body].clone(), b.kernel.make_region());
    let starts = b.kernel[tested.inst].args.clone();
    let repeat = b.effect(InstKind::Loop(body), &starts);
    let like = |kernel: &mut Kernel, def: ValueDef| -> Values {
        old.params.iter().map(|&param| kernel.make_value_like(param, def.clone())).collect()
    };
    let (params, results) =
        (like(b.kernel, ValueDef::Param(body)), like(b.kernel, ValueDef::Result(repeat)));
    b.kernel[body].params = params.clone();
    (b.kernel[repeat].results, b.kernel[tested.inst].args) = (results.clone(), results);

    let (span, kernel) = (b.span, &mut *b.kernel);
    let mut b = Builder::new(kernel);
    b.span = span;
    let require = |b: &mut Builder, conditions: Vec<Value>| {
        let holds = all(b, conditions);
        b.begin_if(holds);
        b.begin_else();
        b.terminate(Terminator::Exit(repeat, params.clone()));
        b.end();
    };
    let mut first = Substitution::default();
    first.insert_all(&old.params, &params);
    let (mut index, mut maps, mut conditions) = (first.get(counter.param), Vec::new(), Vec::new());
    for _ in 0..copies {
        let mut map = first.clone();
        map.insert(counter.param, index);
        maps.push(map);
        conditions.push(b.op(Op::Lt, &[index, counter.bound]));
        if b.ty(index) == Type::I32 {
            let zero = b.int(0);
            conditions.push(b.op(Op::Ge, &[index, zero]));
        }
        index = b.op(Op::Add, &[index, counter.step]);
    }
    require(&mut b, conditions);
    interleave(&mut b, &plan.indices, &mut maps);
    let mut conditions = Vec::new();
    for (at, map) in maps.iter().enumerate() {
        for (earlier, &[load, write]) in
            maps[..at].iter().flat_map(|it| plan.tests.iter().map(move |test| (it, test)))
        {
            let addresses =
                [map.get_all(b.kernel.address(load)), earlier.get_all(b.kernel.address(write))];
            conditions.push(are_apart(&mut b, addresses));
        }
    }
    require(&mut b, conditions);
    interleave(&mut b, &plan.early, &mut maps);
    if let Some((condition, inner)) = &plan.guarded {
        let is_taken = all(&mut b, maps.iter().map(|map| map.get(*condition)).collect());
        let mut maps = maps.clone();
        b.begin_if(is_taken);
        interleave(&mut b, &[&inner.indices[..], &inner.early].concat(), &mut maps);
        maps.iter_mut().for_each(|map| b.repeat(&inner.late, map));
        b.begin_else();
    }
    let mut state = params.clone();
    for map in &mut maps {
        map.insert_all(&old.params, &state);
        b.repeat(&plan.late, map);
        state = map.get_all(old.end.values());
    }
    plan.guarded.iter().for_each(|_| b.end());
    let insts = b.detach();
    (kernel[body].insts, kernel[body].end) = (insts, Terminator::Yield(state));
}

fn interleave(b: &mut Builder, insts: &[Inst], maps: &mut [Substitution]) {
    for &inst in insts {
        maps.iter_mut().for_each(|map| b.repeat(&[inst], map));
    }
}

fn all(b: &mut Builder, conditions: Vec<Value>) -> Value {
    let always = b.constant(true);
    conditions.into_iter().fold(always, |all, condition| b.op(Op::And, &[all, condition]))
}

/// Every index is in bounds at its own level, so two addresses are apart if they differ at one.
fn are_apart(b: &mut Builder, [one, other]: [Values; 2]) -> Value {
    let never = b.constant(false);
    one.into_iter().zip(other).fold(never, |any, (one, other)| {
        let sides = [one, other].map(|index| b.op(Op::Convert(Scalar::I32), &[index]));
        let differs = b.op(Op::Ne, &sides);
        b.op(Op::Or, &[any, differs])
    })
}
