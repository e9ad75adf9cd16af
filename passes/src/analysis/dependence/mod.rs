//! Dependence analysis: whether two instances of some code can touch the same element.
//!
//! An *instance* is an iteration of a `forall`, or an invocation of a workgroup. The indices of two
//! accesses and the conditions on the way to them become [linear constraints](constraints) on two
//! instances, and the [Omega test](super::omega) looks for a solution.
//!
//! ```text
//! forall i in 0..n { if i % 2 == 0 { u[i] = u[i + 1]; } }
//!
//! i = j + 1,  i != j,  i = 2p,  j = 2q        impossible: the store never meets the load
//! ```
//!
//! What can't be expressed is left out, which only adds solutions. So "never" always holds, and a
//! solution counts only if nothing was left out but conditions on the instances' own data.

mod constraints;
mod paths;

use std::collections::BTreeMap;

use egg::Id;
use kerneline_ir::{Inst, InstKind, Kernel, Region, Value};

use self::constraints::{Constraints, Side, Term, Variable};
use self::paths::Paths;
use super::omega::{self, Formula, Outcome};
use crate::egraph::{Definition, Numbering};

/// The systems of constraints that one question may try, and that all about one region may.
const QUESTION_FUEL: u32 = 200;
const REGION_FUEL: u32 = 20_000;

/// What tells instances apart.
#[derive(Clone, Copy)]
pub(crate) enum Instances {
    /// The iterations of this `forall`.
    Iterations(Inst),
    /// The invocations of one workgroup.
    Invocations,
}

pub(crate) enum Meeting {
    Never,
    /// They do, unless a condition on the data keeps one of them away.
    At(Witness),
    Unknown,
}

/// An example of a meeting.
pub(crate) struct Witness {
    pub(crate) indices: Vec<i64>,
    /// The uniforms that it depends on, with their values.
    pub(crate) uniforms: BTreeMap<String, i64>,
}

/// Two accesses to one memory, each made by another instance.
pub(crate) struct Question<'a> {
    pub(crate) accesses: [Inst; 2],
    /// The axis along which the instances differ.
    pub(crate) axis: usize,
    /// Whether a value that the e-graph doesn't look into is the same in both.
    pub(crate) agree: &'a dyn Fn(Value) -> bool,
    /// Whether a load may give the two unrelated values.
    pub(crate) is_own_data: &'a dyn Fn(Inst) -> bool,
}

pub(crate) struct Dependences<'k> {
    kernel: &'k Kernel,
    instances: Instances,
    numbering: Numbering,
    paths: Paths,
    fuel: u32,
}

impl<'k> Dependences<'k> {
    pub(crate) fn new(kernel: &'k Kernel, instances: Instances) -> Self {
        let paths = Paths::of(kernel, body(kernel, instances));
        Self { kernel, instances, numbering: Numbering::new(kernel), paths, fuel: REGION_FUEL }
    }

    /// The axes along which there may be more than one instance.
    pub(crate) fn axes(&self) -> Vec<usize> {
        let kernel = self.kernel;
        match self.instances {
            Instances::Iterations(forall) => {
                let counts = &kernel[forall].args;
                (0..counts.len())
                    .filter(|&axis| kernel.as_int(counts[axis]).is_none_or(|count| count > 1))
                    .collect()
            }
            Instances::Invocations => {
                (0..3).filter(|&axis| kernel.largest_workgroup()[axis] > 1).collect()
            }
        }
    }

    /// Whether further questions get no answer but `Unknown`.
    pub(crate) fn is_exhausted(&self) -> bool {
        self.fuel == 0
    }

    pub(crate) fn class(&mut self, value: Value) -> Id {
        self.numbering.class(self.kernel, value)
    }

    pub(crate) fn indices(&mut self, access: Inst) -> Vec<Id> {
        self.numbering.indices(self.kernel, access)
    }

    /// For each axis, the levels of the address from which its index follows. Accesses with the same
    /// such levels never meet, which is the commonest case by far.
    ///
    /// A level tells an index if it is a small multiple of it, plus what uniforms and other levels
    /// tell. That covers `a[t / w, t % w]`, whose second level is `t - t / w * w`.
    pub(crate) fn owner(&mut self, access: Inst) -> Option<Vec<(usize, Id)>> {
        let Instances::Iterations(_) = self.instances else { return None };
        let indices = &self.kernel[body(self.kernel, self.instances)].params;
        let address = self.indices(access);
        let axes = self.axes();
        let levels_for = |axis: usize| {
            let index = self.class(indices[axis]);
            address.iter().enumerate().find_map(|(level, &class)| {
                let polynomial = self.numbering.polynomial(class)?;
                let factor = Some(polynomial.coefficient(&[index]))
                    .filter(|it| (1..=constraints::MAX_STRIDE).contains(&it.abs()))?;
                (!constraints::may_wrap(&self.numbering, class)).then_some(())?;
                let mut levels = vec![(level, class)];
                for atom in polynomial.plus(-factor, &index.into()).atoms() {
                    if !matches!(self.numbering.definition(atom), Definition::Read(..)) {
                        levels.push((
                            address.iter().position(|&other| other == atom && other != class)?,
                            atom,
                        ));
                    }
                }
                Some(levels)
            })
        };
        Some(axes.into_iter().map(levels_for).collect::<Option<Vec<_>>>()?.concat())
    }

    pub(crate) fn meeting(&mut self, question: &Question) -> Meeting {
        let mut fuel = self.fuel.min(QUESTION_FUEL);
        self.fuel -= fuel;
        let meeting = self.answer(question, &mut fuel);
        self.fuel += fuel;
        meeting
    }

    fn answer(&mut self, question: &Question, fuel: &mut u32) -> Meeting {
        let Self { kernel, instances, ref mut numbering, ref paths, .. } = *self;
        let mut constraints = Constraints::new(kernel, numbering, paths, instances, question);
        let [first, second] =
            [0, 1].map(|at| constraints.address(question.accesses[at], Side::BOTH[at]));
        constraints.differ_along(question.axis);
        for (&access, side) in question.accesses.iter().zip(Side::BOTH) {
            constraints.reach(access, side);
        }
        let known = Formula::All(std::mem::take(&mut constraints.formulas));
        let mut equations = Vec::new();
        for (a, b) in first.iter().zip(&second) {
            delinearize(a.minus(b), &known, fuel, &mut equations);
        }
        // With a product left, as in `y[i * stride]`, they meet only for parameters that nobody means.
        let is_affine = equations.iter().all(constraints::is_linear);
        let equations = Formula::All(equations.into_iter().map(Formula::Zero).collect());
        match omega::solve(&[&known, &equations], fuel) {
            Outcome::Impossible => Meeting::Never,
            Outcome::Solved(values) if is_affine && constraints.is_exact() => {
                let value = |variable| values.get(&variable).copied().unwrap_or(0);
                let uniforms = values.iter().filter_map(|(variable, &value)| match variable {
                    &Variable::Class(class, _) => match numbering.definition(class) {
                        Definition::Read(InstKind::Load(memory), _) => {
                            Some((kernel[memory].name.clone(), value))
                        }
                        _ => None,
                    },
                    _ => None,
                });
                let indices = first.iter().map(|index| index.evaluate(value)).collect();
                Meeting::At(Witness { indices, uniforms: uniforms.collect() })
            }
            _ => Meeting::Unknown,
        }
    }
}

fn body(kernel: &Kernel, instances: Instances) -> Region {
    match instances {
        Instances::Iterations(forall) => {
            kernel[forall].kind.regions().next().expect("a `forall` has a body")
        }
        Instances::Invocations => kernel.body,
    }
}

/// States that `difference` is zero, in linear equations where that can be done.
///
/// `stride * rows + rest` is zero only if both `rows` and `rest` are, given that `rest` lies
/// strictly between `-stride` and `stride`. That undoes an index such as `i * width + j`.
fn delinearize(
    difference: Term,
    known: &Formula<Variable>,
    fuel: &mut u32,
    equations: &mut Vec<Term>,
) {
    let split = |moving: Variable| {
        let mut stride = difference.factor_of(moving);
        stride = stride.scaled(stride.leading()?.1.signum());
        let (factors, scale) = stride.leading().filter(|(factors, _)| !factors.is_empty())?;
        let multiples =
            factors.iter().fold(difference.clone(), |rest, &factor| rest.factor_of(factor));
        let rows =
            Term::sum(multiples.terms().map(|(monomial, c)| (monomial.clone(), c / scale as i32)));
        let rest = difference.minus(&stride.times(&rows));
        let reaches = Formula::Any(vec![
            Formula::at_most(&stride, &rest),
            Formula::at_most(&stride, &rest.scaled(-1)),
        ]);
        let is_simpler =
            rest.factor_of(moving) == Term::default() && stride.atoms().all(Variable::is_common);
        (is_simpler && omega::solve(&[known, &reaches], fuel) == Outcome::Impossible)
            .then_some([rows, rest])
    };
    let parts = difference.atoms().filter(|variable| !variable.is_common()).find_map(split);
    match parts {
        Some(parts) => parts.into_iter().for_each(|part| delinearize(part, known, fuel, equations)),
        None => equations.push(difference),
    }
}
