//! What is no polynomial, as an unknown with constraints of its own: choices, extrema and quotients.

use egg::Id;
use kerneline_ir::{InstKind, Op, Type, Value};

use super::{Constraints, MAX_CONSTANT, MAX_SCALE, MAX_STRIDE, Side, Term, is_modest};
use crate::analysis::omega::Formula;

impl Constraints<'_> {
    /// The condition and the two values of an `if` that gives a value.
    pub(super) fn choice(&mut self, result: Value) -> Option<(Id, [Id; 2])> {
        let kernel = self.kernel;
        let data = &kernel[kernel.definition(result)?];
        let InstKind::If { then, otherwise } = data.kind else { return None };
        let at = data.results.iter().position(|&other| other == result)?;
        let [yes, no] =
            [then, otherwise].map(|arm| kernel.yields(arm).then(|| kernel[arm].end.values()[at]));
        let [condition, yes, no] =
            [data.args[0], yes?, no?].map(|value| self.numbering.class(kernel, value));
        Some((condition, [yes, no]))
    }

    pub(super) fn select(
        &mut self,
        class: Id,
        condition: Id,
        arms: [Id; 2],
        side: Side,
    ) -> Option<Term> {
        let [yes, no] = arms.map(|arm| self.term(arm, side).filter(|it| is_modest(it, MAX_STRIDE)));
        let (yes, no) = (yes?, no?);
        let result = self.helper_for(class, &[yes.clone(), no.clone()], side);
        let arms = [(yes, true), (no, false)];
        let cases = arms.map(|(arm, truth)| {
            Formula::All(vec![self.is(condition, truth, side), Formula::equal(&result, &arm)])
        });
        self.formulas.push(Formula::Any(cases.into()));
        Some(result)
    }

    /// The unknown for a class that equals one of some operands.
    fn helper_for(&mut self, class: Id, operands: &[Term], side: Side) -> Term {
        let side = self.side(class, side);
        let helper = self.helper(side);
        if operands.iter().flat_map(Term::atoms).any(|atom| self.wild.contains_key(&atom)) {
            self.wild.insert(helper, self.numbering.ty(class));
        }
        helper.into()
    }

    pub(super) fn operation(
        &mut self,
        class: Id,
        op: Op,
        operands: &[Id],
        side: Side,
    ) -> Option<Term> {
        let constant = |this: &Self, at: usize| {
            this.numbering.range(operands[at]).only().filter(|&it| (1..=MAX_CONSTANT).contains(&it))
        };
        match (op, operands) {
            (Op::Select, &[condition, yes, no]) => self.select(class, condition, [yes, no], side),
            (Op::Min | Op::Max, &[a, b]) => {
                let (a, b) = (self.number(a, side, MAX_STRIDE)?, self.number(b, side, MAX_STRIDE)?);
                self.extreme(class, op, [a, b], side)
            }
            (Op::Clamp, &[x, low, high]) => {
                let [x, low, high] = [x, low, high].map(|it| self.number(it, side, MAX_STRIDE));
                let raised = self.extreme(class, Op::Max, [x?, low?], side)?;
                self.extreme(class, Op::Min, [raised, high?], side)
            }
            (Op::Div | Op::Rem | Op::Mod, &[x, _]) => {
                let divisor = constant(self, 1)?;
                Some(
                    self.divide(class, x, divisor, true, side)?[usize::from(op != Op::Div)].clone(),
                )
            }
            (Op::Shr, &[x, _]) => {
                let count = constant(self, 1).filter(|&count| count < 29)?;
                Some(self.divide(class, x, 1 << count, false, side)?[0].clone())
            }
            (Op::And, &[x, _]) => {
                let mask = constant(self, 1).filter(|mask| mask & (mask + 1) == 0)?;
                Some(self.divide(class, x, mask + 1, false, side)?[1].clone())
            }
            _ => None,
        }
    }

    fn extreme(&mut self, class: Id, op: Op, [a, b]: [Term; 2], side: Side) -> Option<Term> {
        let sign = if op == Op::Min { 1 } else { -1 };
        let result = self.helper_for(class, &[a.clone(), b.clone()], side);
        let gaps = [&a, &b].map(|bound| bound.minus(&result).scaled(sign));
        is_modest(&a.minus(&b), MAX_STRIDE).then(|| {
            self.formulas.extend(gaps.clone().map(Formula::NotNegative));
            self.formulas.push(Formula::Any(gaps.map(Formula::Zero).into()));
            result
        })
    }

    /// The quotient and the remainder, rounded toward zero or else down.
    fn divide(
        &mut self,
        class: Id,
        x: Id,
        divisor: i64,
        truncates: bool,
        side: Side,
    ) -> Option<[Term; 2]> {
        let (x, side) = (self.number(x, side, MAX_SCALE)?, self.side(class, side));
        let [quotient, rest] = [self.helper(side), self.helper(side)];
        let is_natural = self.is_natural(&x);
        self.divisors.insert(quotient, divisor);
        if x.atoms().any(|atom| self.wild.contains_key(&atom)) {
            self.wild.insert(quotient, Type::I32);
        }
        if is_natural {
            self.naturals.extend([quotient, rest]);
        }
        let [quotient, rest, bound] = [quotient.into(), rest.into(), Term::constant(divisor)];
        self.formulas.push(Formula::equal(&x, &rest.plus(divisor, &quotient)));
        self.formulas.push(match truncates && !is_natural {
            false => Formula::within(&rest, &bound),
            true => Formula::Any(Vec::from([1, -1].map(|sign| {
                Formula::All(vec![
                    Formula::NotNegative(x.scaled(sign)),
                    Formula::within(&rest.scaled(sign), &bound),
                ])
            }))),
        });
        Some([quotient, rest])
    }
}
