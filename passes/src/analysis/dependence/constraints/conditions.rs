//! What the value of a condition, or the way that control took, says of the integers.

use egg::Id;
use kerneline_ir::{Inst, InstKind, Op, Value};

use super::{Claim, Constraints, MAX_SCALE, MAX_STRIDE, Side, Term, Variable};
use crate::analysis::loops::negated;
use crate::analysis::omega::Formula;
use crate::analysis::polynomial::Monomial;
use crate::egraph::Definition;

impl Constraints<'_> {
    pub(super) fn value_is(&mut self, condition: Value, truth: bool, side: Side) -> Claim {
        let class = self.numbering.class(self.kernel, condition);
        self.is(class, truth, side)
    }

    /// What follows from the value of a `bool`.
    pub(super) fn is(&mut self, class: Id, truth: bool, side: Side) -> Claim {
        let claim = self.step().then(|| self.explain_truth(class, truth, side)).flatten();
        claim.unwrap_or_else(|| {
            let flag = match self.numbering.definition(class) {
                Definition::Read(..) => self.variable(class, side),
                _ => self.unknown(class, side),
            };
            Formula::equal(&flag, &Term::constant(truth.into()))
        })
    }

    fn explain_truth(&mut self, class: Id, truth: bool, side: Side) -> Option<Claim> {
        let (condition, arms) = match self.numbering.definition(class) {
            Definition::Constant(constant) => {
                return Some(Formula::truth(constant.as_bool()? == truth));
            }
            Definition::Opaque(value) => self.choice(value)?,
            Definition::Op(op, operands) => match (op, &operands[..]) {
                (Op::Not, &[inner]) => return Some(self.is(inner, !truth, side)),
                (Op::And | Op::Or, _) => {
                    let parts = operands.iter().map(|&part| self.is(part, truth, side)).collect();
                    return Some(if truth == (op == Op::And) {
                        Formula::All(parts)
                    } else {
                        Formula::Any(parts)
                    });
                }
                (Op::Select, &[condition, yes, no]) => (condition, [yes, no]),
                (_, &[a, b]) => {
                    return self.compare(if truth { op } else { negated(op)? }, a, b, side);
                }
                _ => return None,
            },
            _ => return None,
        };
        let case = |(arm, taken)| {
            Formula::All(vec![self.is(condition, taken, side), self.is(arm, truth, side)])
        };
        Some(Formula::Any(arms.into_iter().zip([true, false]).map(case).collect()))
    }

    fn compare(&mut self, op: Op, a: Id, b: Id, side: Side) -> Option<Claim> {
        let (a, b) = (self.number(a, side, MAX_STRIDE)?, self.number(b, side, MAX_STRIDE)?);
        // A counter doesn't wrap, whatever its step, and nor does a quotient times its divisor.
        let room = |atom: &Variable| match atom {
            Variable::Iteration(..) => MAX_STRIDE,
            _ => self.divisors.get(atom).copied().unwrap_or(1),
        };
        let is_small = |(atoms, c): (&Monomial<Variable>, i32)| {
            atoms.iter().map(room).max().is_none_or(|room| i64::from(c).abs() <= room * MAX_SCALE)
        };
        Some(match op {
            _ if !a.minus(&b).terms().all(is_small) => return None,
            Op::Eq => Formula::equal(&a, &b),
            Op::Ne => Formula::different(&a, &b),
            Op::Lt => Formula::less(&a, &b),
            Op::Le => Formula::at_most(&a, &b),
            Op::Gt => Formula::less(&b, &a),
            Op::Ge => Formula::at_most(&b, &a),
            _ => return None,
        })
    }

    /// What follows from control coming out at the end of a construct.
    pub(super) fn completes(&mut self, inst: Inst, side: Side) -> Claim {
        let kernel = self.kernel;
        let (InstKind::If { then, otherwise }, true) = (&kernel[inst].kind, self.step()) else {
            self.is_vague = true;
            return Formula::truth(true);
        };
        let arms =
            [(*then, true), (*otherwise, false)].into_iter().filter(|&(arm, _)| kernel.yields(arm));
        let paths = self.paths;
        let cases = arms.map(|(arm, truth)| {
            let mut all = vec![self.value_is(kernel[inst].args[0], truth, side)];
            let escaping =
                kernel[arm].insts.iter().filter(|&&inner| paths.escaping.contains(inner));
            all.extend(escaping.map(|&inner| self.completes(inner, side)));
            Formula::All(all)
        });
        let mut cases: Vec<Claim> = cases.collect();
        if cases.len() == 1 { cases.remove(0) } else { Formula::Any(cases) }
    }
}
