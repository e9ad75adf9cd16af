//! Decides whether linear constraints have a solution in the integers, after Pugh's Omega test.
//!
//! Equalities are solved exactly, and inequalities by Fourier-Motzkin elimination. Both definite
//! answers can be trusted: an empty real shadow has no integer point, and a solution is checked
//! against the constraints. Anything else is `Unknown`.

use std::collections::BTreeMap;

use num_integer::{Integer, gcd};

use super::polynomial::{Monomial, Polynomial};

/// The most inequalities that one elimination may leave.
const MAX_ROWS: usize = 200;

/// Coefficients stay below this, so that their products fit.
const MAX_COEFFICIENT: i128 = 1 << 60;

/// A statement about integer variables. A product of variables counts as a variable of its own.
#[derive(Clone, Debug)]
pub(crate) enum Formula<V> {
    Zero(Polynomial<V>),
    NotNegative(Polynomial<V>),
    All(Vec<Formula<V>>),
    Any(Vec<Formula<V>>),
}

impl<V: Copy + Ord> Formula<V> {
    pub(crate) fn truth(holds: bool) -> Self {
        if holds { Self::All(Vec::new()) } else { Self::Any(Vec::new()) }
    }

    pub(crate) fn equal(a: &Polynomial<V>, b: &Polynomial<V>) -> Self {
        Self::Zero(a.minus(b))
    }

    pub(crate) fn at_most(a: &Polynomial<V>, b: &Polynomial<V>) -> Self {
        Self::NotNegative(b.minus(a))
    }

    pub(crate) fn less(a: &Polynomial<V>, b: &Polynomial<V>) -> Self {
        Self::at_most(&a.offset(1), b)
    }

    pub(crate) fn different(a: &Polynomial<V>, b: &Polynomial<V>) -> Self {
        Self::Any(vec![Self::less(a, b), Self::less(b, a)])
    }

    /// `0 <= index < length`.
    pub(crate) fn within(index: &Polynomial<V>, length: &Polynomial<V>) -> Self {
        Self::All(vec![Self::NotNegative(index.clone()), Self::less(index, length)])
    }
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Outcome<Solution> {
    Impossible,
    Solved(Solution),
    Unknown,
}

/// Looks for values that make all formulas true. Each system that it tries costs one of `fuel`.
pub(crate) fn solve<V: Copy + Ord>(
    formulas: &[&Formula<V>],
    fuel: &mut u32,
) -> Outcome<BTreeMap<V, i64>> {
    search(Vec::new(), formulas.to_vec(), fuel)
}

/// A polynomial, and whether it must be zero and not just not negative.
type Constraint<'f, V> = (&'f Polynomial<V>, bool);

fn search<'f, V: Copy + Ord>(
    mut constraints: Vec<Constraint<'f, V>>,
    mut pending: Vec<&'f Formula<V>>,
    fuel: &mut u32,
) -> Outcome<BTreeMap<V, i64>> {
    let mut choices = Vec::new();
    while let Some(formula) = pending.pop() {
        match formula {
            Formula::Zero(polynomial) => constraints.push((polynomial, true)),
            Formula::NotNegative(polynomial) => constraints.push((polynomial, false)),
            Formula::All(parts) => pending.extend(parts),
            Formula::Any(_) => choices.push(formula),
        }
    }
    let Some(left) = fuel.checked_sub(1) else { return Outcome::Unknown };
    *fuel = left;
    let relaxed = solve_conjunction(&constraints);
    let (Some(Formula::Any(cases)), false) = (choices.pop(), relaxed == Outcome::Impossible) else {
        return relaxed;
    };
    let mut outcome = Outcome::Impossible;
    for case in cases {
        match search(constraints.clone(), [&choices[..], &[case]].concat(), fuel) {
            Outcome::Impossible => {}
            Outcome::Unknown => outcome = Outcome::Unknown,
            solved => return solved,
        }
    }
    outcome
}

fn solve_conjunction<V: Copy + Ord>(constraints: &[Constraint<V>]) -> Outcome<BTreeMap<V, i64>> {
    let mut columns = BTreeMap::from([(Monomial::new(), 0)]);
    for (monomial, _) in constraints.iter().flat_map(|(polynomial, _)| polynomial.terms()) {
        let next = columns.len();
        columns.entry(monomial.clone()).or_insert(next);
    }
    let rows = constraints.iter().map(|&(polynomial, is_equality)| {
        let mut terms = vec![0; columns.len()];
        polynomial.terms().for_each(|(monomial, factor)| terms[columns[monomial]] = factor.into());
        Row { terms, is_equality }
    });
    let point = match eliminate(rows.collect(), columns.len()) {
        Outcome::Solved(point) => point,
        Outcome::Impossible => return Outcome::Impossible,
        Outcome::Unknown => return Outcome::Unknown,
    };
    let variables = columns.iter().filter(|(monomial, _)| monomial.len() == 1);
    let values: BTreeMap<V, i64> =
        variables.map(|(monomial, &at)| (monomial[0], point[at] as i64)).collect();
    // The products were free, and may not be what their factors make them.
    let holds = |&(polynomial, is_equality): &Constraint<V>| {
        let value = polynomial.evaluate(|variable| values.get(&variable).copied().unwrap_or(0));
        value == 0 || (value > 0 && !is_equality)
    };
    if constraints.iter().all(holds) { Outcome::Solved(values) } else { Outcome::Unknown }
}

/// `terms · point` is zero, or not negative. A point's first coordinate is 1.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Row {
    terms: Vec<i128>,
    is_equality: bool,
}

fn dot(terms: &[i128], point: &[i128]) -> i128 {
    terms.iter().zip(point).fold(0, |sum, (a, x)| sum.saturating_add(a.saturating_mul(*x)))
}

/// Divides each row by its common factor, which rounds an inequality to the integers, and keeps the
/// tightest of parallel ones. `None` if a row can't hold.
fn normalize(rows: Vec<Row>) -> Option<Vec<Row>> {
    let mut kept = Vec::new();
    for mut row in rows {
        let (constant, factor) = (row.terms[0], row.terms[1..].iter().copied().fold(0, gcd));
        if (row.is_equality && !constant.is_multiple_of(&factor)) || (factor == 0 && constant < 0) {
            return None;
        } else if factor != 0 {
            row.terms.iter_mut().for_each(|term| *term = term.div_euclid(factor));
            kept.push(row);
        }
    }
    kept.sort_by(|a, b| {
        (a.is_equality, &a.terms[1..], a.terms[0]).cmp(&(b.is_equality, &b.terms[1..], b.terms[0]))
    });
    kept.dedup_by(|looser, row| !looser.is_equality && looser.terms[1..] == row.terms[1..]);
    Some(kept)
}

fn eliminate(rows: Vec<Row>, width: usize) -> Outcome<Vec<i128>> {
    let Some(rows) = normalize(rows) else { return Outcome::Impossible };
    if rows.len() > MAX_ROWS
        || rows.iter().flat_map(|row| &row.terms).any(|term| term.abs() > MAX_COEFFICIENT)
    {
        return Outcome::Unknown;
    }
    // Each step on the equality with the smallest coefficient makes that smaller, so this ends.
    let smallest =
        |row: &&Row| row.terms[1..].iter().filter(|&&term| term != 0).map(|term| term.abs()).min();
    match rows.iter().filter(|row| row.is_equality).min_by_key(smallest) {
        Some(equality) => change_variable(&equality.terms.clone(), rows),
        None if rows.is_empty() => Outcome::Solved((0..width).map(|at| (at == 0).into()).collect()),
        None => project(rows, width),
    }
}

/// One step of Euclid's algorithm on an equality: its smallest coefficient reduces the others.
/// That maps integer points to integer points, one to one. A coefficient of 1 solves the equality.
fn change_variable(equality: &[i128], mut rows: Vec<Row>) -> Outcome<Vec<i128>> {
    let used = (1..equality.len()).filter(|&at| equality[at] != 0);
    let pivot = used.min_by_key(|&at| equality[at].abs()).expect("constant rows are gone");
    // The old variable, in terms of the others and of a new one in its column.
    let mut old: Vec<i128> =
        equality.iter().map(|term| -Integer::div_floor(term, &equality[pivot])).collect();
    old[pivot] = (equality[pivot].abs() != 1).into();
    for row in &mut rows {
        let factor = std::mem::take(&mut row.terms[pivot]);
        row.terms.iter_mut().zip(&old).for_each(|(term, part)| *term += factor * part);
    }
    match eliminate(rows, equality.len()) {
        Outcome::Solved(mut point) => {
            point[pivot] = dot(&old, &point);
            Outcome::Solved(point)
        }
        other => other,
    }
}

/// Eliminates one variable, by requiring each of its lower bounds to lie below each upper one.
fn project(rows: Vec<Row>, width: usize) -> Outcome<Vec<i128>> {
    let cost = |at: usize| {
        let side = |sign| rows.iter().map(move |row| row.terms[at] * sign).filter(|&term| term > 0);
        // Where one side has only coefficients of 1, the shadow gains no integer point.
        let is_lossy = [1, -1].iter().all(|&sign| side(sign).any(|term| term > 1));
        (is_lossy, side(1).count() * side(-1).count())
    };
    let used = (1..width).filter(|&at| rows.iter().any(|row| row.terms[at] != 0));
    let at = used.min_by_key(|&at| cost(at)).expect("constant rows are gone");
    let (bounds, mut shadow): (Vec<Row>, Vec<Row>) =
        rows.into_iter().partition(|row| row.terms[at] != 0);
    let (lower, upper): (Vec<Row>, Vec<Row>) =
        bounds.into_iter().partition(|row| row.terms[at] > 0);
    for (low, high) in lower.iter().flat_map(|low| upper.iter().map(move |high| (low, high))) {
        let pairs = low.terms.iter().zip(&high.terms);
        let terms = pairs.map(|(a, b)| a * -high.terms[at] + b * low.terms[at]).collect();
        shadow.push(Row { terms, is_equality: false });
    }
    let mut point = match eliminate(shadow, width) {
        Outcome::Solved(point) => point,
        other => return other,
    };
    let room = |row: &Row| dot(&row.terms, &point).div_euclid(row.terms[at].abs());
    let least = lower.iter().map(|row| -room(row)).max().unwrap_or(i128::MIN);
    let most = upper.iter().map(room).min().unwrap_or(i128::MAX);
    if least > most {
        return Outcome::Unknown;
    }
    point[at] = 0.clamp(least, most);
    Outcome::Solved(point)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_definite_answers_agree_with_enumeration() {
        let mut rng = fastrand::Rng::with_seed(0);
        let mut answers = [0; 3];
        for _ in 0..3000 {
            let mut linear = || {
                let term = |sum: Polynomial<u8>, variable| {
                    sum.plus(rng.i64(-3..=3), &Polynomial::from(variable))
                };
                (0..3).fold(Polynomial::default(), term).offset(rng.i64(-9..=9))
            };
            let [a, b, c, d] = [(); 4].map(|()| linear());
            let holds = |point: [i64; 3]| {
                let [a, b, c, d] =
                    [&a, &b, &c, &d].map(|it| it.evaluate(|variable| point[usize::from(variable)]));
                a == 0 && b >= 0 && (c >= 0 || d == 0) && point.iter().all(|x| (0..6).contains(x))
            };
            let exists = (0..216).any(|at| holds([at % 6, at / 6 % 6, at / 36]));
            let either =
                Formula::Any(vec![Formula::NotNegative(c.clone()), Formula::Zero(d.clone())]);
            let mut all = vec![Formula::Zero(a.clone()), Formula::NotNegative(b.clone()), either];
            all.extend(
                (0..3).map(|variable| Formula::within(&variable.into(), &Polynomial::constant(6))),
            );
            match solve(&[&Formula::All(all)], &mut 100) {
                Outcome::Impossible => {
                    assert!(!exists, "{a:?}, {b:?}, {c:?}, {d:?}");
                    answers[0] += 1;
                }
                Outcome::Solved(values) => {
                    assert!(holds([0, 1, 2].map(|variable| values[&variable])));
                    answers[1] += 1;
                }
                Outcome::Unknown => answers[2] += 1,
            }
        }
        assert!(answers[0] > 500 && answers[1] > 500 && answers[2] < 60, "{answers:?}");
    }

    #[test]
    fn a_product_must_agree_with_its_factors() {
        let [x, y] = [0_u8, 1].map(Polynomial::from);
        let all = [Formula::Zero(x.times(&y).offset(-1)), Formula::Zero(x.clone())];
        assert_eq!(solve(&Vec::from_iter(&all), &mut 10), Outcome::Unknown);
    }
}
