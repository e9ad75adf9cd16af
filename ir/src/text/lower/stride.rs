//! A `forall`'s range with a step, as a count of iterations that the host can work out.

use super::Lowerer;
use crate::text::ast::Expr;
use crate::text::{Result, fail};
use crate::{Op, Type, Value};

impl Lowerer<'_> {
    /// The number of steps that stay before `end`, and the step.
    pub(super) fn strided(
        &mut self,
        start: Value,
        end: Value,
        step: &Expr,
    ) -> Result<(Value, Value)> {
        let (span, step) = (step.span, self.steering_value(step, Type::I32)?);
        let known = self.known(step).map(|step| step.int(0));
        let [zero, one] = [0, 1].map(|number| self.b.constant(number));
        let mut op = |op, a, b| self.emit(op, &[a, b], span);
        let mut distance = |from, to| {
            let further = op(Op::Max, to, from);
            op(Op::Sub, further, from)
        };
        let (distance, stride) = match known {
            Some(0) => return fail(span, "a step can't be 0"),
            Some(1..) => (distance(start, end), step),
            Some(_) => (distance(end, start), op(Op::Sub, zero, step)),
            None => {
                let ways = [distance(start, end), distance(end, start)];
                let back = op(Op::Sub, zero, step);
                // The way that the step doesn't go is multiplied by 0.
                let [up, down] = [(ways[0], step), (ways[1], back)].map(|(way, step)| {
                    let positive = op(Op::Max, step, zero);
                    let is_taken = op(Op::Min, positive, one);
                    op(Op::Mul, way, is_taken)
                });
                let size = op(Op::Max, step, back);
                (op(Op::Add, up, down), op(Op::Max, size, one))
            }
        };
        // Rounds up without adding the stride first, which could wrap.
        let first = op(Op::Min, distance, one);
        let rest = op(Op::Sub, distance, first);
        let others = op(Op::Div, rest, stride);
        Ok((op(Op::Add, first, others), step))
    }
}
