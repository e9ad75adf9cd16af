//! Intervals of integers, and how operations map them.

use kerneline_ir::{Op, Scalar, Type};

/// The values that an integer or a `bool` may have, read with its own signedness. Both ends count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Range {
    pub(crate) low: i64,
    pub(crate) high: i64,
}

impl Range {
    pub(crate) const NATURAL: Self = Self::new(0, i32::MAX as i64);

    pub(crate) const fn new(low: i64, high: i64) -> Self {
        Self { low, high }
    }

    pub(crate) const fn exactly(number: i64) -> Self {
        Self::new(number, number)
    }

    /// Every value of a type. For a float or an integer of 64 bits, this says nothing.
    pub(crate) fn all(ty: Type) -> Self {
        match ty.scalar {
            Scalar::Bool => Self::new(0, 1),
            Scalar::Uint(_) if ty.scalar.bits() <= 32 => Self::new(0, (1 << ty.scalar.bits()) - 1),
            Scalar::I8 | Scalar::I16 => {
                Self::new(-1 << (ty.scalar.bits() - 1), (1 << (ty.scalar.bits() - 1)) - 1)
            }
            _ => Self::new(i32::MIN.into(), i32::MAX.into()),
        }
    }

    pub(crate) fn only(self) -> Option<i64> {
        (self.low == self.high).then_some(self.low)
    }

    pub(crate) fn contains(self, other: Self) -> bool {
        self.low <= other.low && other.high <= self.high
    }

    /// What lies in both. They contradict each other only in code that never runs, where any answer serves.
    pub(crate) fn meet(self, other: Self) -> Self {
        let both = Self::new(self.low.max(other.low), self.high.min(other.high));
        if both.low <= both.high { both } else { self }
    }

    pub(crate) fn hull(self, other: Self) -> Self {
        Self::new(self.low.min(other.low), self.high.max(other.high))
    }

    pub(crate) fn shifted(self, by: i64) -> Self {
        Self::new(self.low + by, self.high + by)
    }

    /// The range of a function that is monotonic in each operand. It must not overflow.
    pub(crate) fn corners(self, other: Self, f: impl Fn(i64, i64) -> i64) -> Self {
        let over = |x: i64| Self::exactly(f(x, other.low)).hull(Self::exactly(f(x, other.high)));
        over(self.low).hull(over(self.high))
    }

    /// The range of an operation on scalar integers or `bool`s. Where a result is open, so is its range.
    pub(crate) fn of(op: Op, operands: &[Self], ty: Type) -> Self {
        let all = Self::all(ty);
        Self::unwrapped(op, operands, ty).filter(|&range| all.contains(range)).unwrap_or(all)
    }

    fn unwrapped(op: Op, operands: &[Self], ty: Type) -> Option<Self> {
        let shifts = Self::new(0, i64::from(ty.scalar.bits().min(32)) - 1);
        let ones_covering =
            |x: Self, y: Self| (x.high.max(y.high) as u64 + 1).next_power_of_two() as i64 - 1;
        Some(match (op, operands) {
            (Op::Add, &[x, y]) => x.corners(y, |x, y| x + y),
            (Op::Sub, &[x, y]) => x.corners(y, |x, y| x - y),
            (Op::Mul, &[x, y]) => x.corners(y, i64::saturating_mul),
            (Op::Div, &[x, y]) if y.low > 0 => x.corners(y, |x, y| x / y),
            (Op::Rem | Op::Mod, &[x, y]) if y.low > 0 && x.low >= 0 => {
                Self::new(0, x.high.min(y.high - 1))
            }
            (Op::Rem, &[_, y]) if y.low > 0 => Self::new(1 - y.high, y.high - 1),
            (Op::Neg, &[x]) => Self::new(-x.high, -x.low),
            (Op::Abs, &[x]) => Self::new(0, x.high.max(-x.low)),
            (Op::Sign, _) => Self::new(-1, 1),
            (Op::Min, &[x, y]) => x.corners(y, i64::min),
            (Op::Max, &[x, y]) => x.corners(y, i64::max),
            (Op::Clamp, &[x, low, high]) if low.high <= high.low => {
                x.corners(low, i64::max).corners(high, i64::min)
            }
            (Op::And, &[x, y]) if ty == Type::BOOL => x.corners(y, i64::min),
            (Op::And, &[x, y]) => {
                Self::new(0, [x, y].iter().filter(|x| x.low >= 0).map(|x| x.high).min()?)
            }
            (Op::Or, &[x, y]) if x.low >= 0 && y.low >= 0 => {
                Self::new(x.low.max(y.low), ones_covering(x, y))
            }
            (Op::Xor, &[x, y]) if x.low >= 0 && y.low >= 0 => Self::new(0, ones_covering(x, y)),
            (Op::Not, &[x]) if ty == Type::BOOL => Self::new(1 - x.high, 1 - x.low),
            (Op::Shl, &[x, count]) if shifts.contains(count) => {
                x.corners(count, |x, count| x << count)
            }
            (Op::Shr, &[x, count]) if shifts.contains(count) => {
                x.corners(count, |x, count| x >> count)
            }
            (Op::BitCount, _) => Self::new(0, 32),
            (Op::FindLsb | Op::FindMsb, _) => Self::new(-1, 31),
            (Op::Select, &[_, x, y]) => x.hull(y),
            (Op::Convert(_), &[x]) => x,
            _ => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use kerneline_ir::Constant;

    use super::*;
    use crate::egraph::tests::number;

    /// Every range between two edge values, with the edge values inside it.
    fn ranges(ty: Type, edges: &[i64]) -> Vec<(Range, Vec<Constant>)> {
        let edges: Vec<i64> =
            edges.iter().copied().filter(|&n| Range::all(ty).contains(Range::exactly(n))).collect();
        let between = |first: usize, last: usize| {
            (
                Range::new(edges[first], edges[last]),
                edges[first..=last].iter().map(|&n| Constant::splat(ty, n)).collect(),
            )
        };
        (0..edges.len())
            .flat_map(|first| (first..edges.len()).map(move |last| (first, last)))
            .map(|(a, b)| between(a, b))
            .collect()
    }

    fn check(op: Op, types: &[Type], edges: &[i64], chosen: &mut Vec<(Range, Vec<Constant>)>) {
        if let Some(&next) = types.get(chosen.len()) {
            for range in ranges(next, edges) {
                chosen.push(range);
                check(op, types, edges, chosen);
                chosen.pop();
            }
            return;
        }
        let inputs: Vec<Range> = chosen.iter().map(|(range, _)| *range).collect();
        let ty = op.result_type(types).unwrap();
        let claimed = Range::of(op, &inputs, ty);
        let combinations = if claimed == Range::all(ty) {
            0
        } else {
            chosen.iter().map(|(_, values)| values.len()).product()
        };
        for mut combination in 0..combinations {
            let mut operands = Vec::new();
            for (_, values) in chosen.iter() {
                operands.push(&values[combination % values.len()]);
                combination /= values.len();
            }
            let result = op.evaluate(&operands).unwrap().int(0);
            assert!(
                claimed.contains(Range::exactly(result)),
                "{op:?} of {operands:?} is {result}, outside {claimed:?}"
            );
        }
    }

    #[test]
    fn every_operation_stays_in_the_range_claimed_for_it() {
        let (min, max) = (i64::from(i32::MIN), i64::from(i32::MAX));
        let many = [min, -7, -1, 0, 1, 2, 5, 31, 32, max, max + 1, u32::MAX.into()];
        let few = [min, -1, 0, 1, 5, max];
        let mut rng = fastrand::Rng::with_seed(0);
        let conversions = [Scalar::Bool, Scalar::I32, Scalar::U32].map(Op::Convert);
        for &op in Op::PLAIN.iter().chain(&conversions) {
            for ty in [Type::BOOL, Type::I32, Type::U32] {
                for types in [&[ty][..], &[ty; 2], &[ty; 3], &[Type::BOOL, ty, ty]] {
                    if op
                        .result_type(types)
                        .is_some_and(|ty| ty.is_scalar() && !ty.scalar.is_float())
                    {
                        let edges = if types.len() < 3 { &many[..] } else { &few };
                        check(op, types, edges, &mut Vec::new());
                        for _ in 0..8 {
                            let mut random =
                                [(); 3].map(|()| Constant::splat(ty, number(&mut rng)).int(0));
                            random.sort_unstable();
                            check(op, types, &random, &mut Vec::new());
                        }
                    }
                }
            }
        }
    }
}
