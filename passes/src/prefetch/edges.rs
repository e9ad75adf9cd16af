//! Stencils whose neighbours each treat the edge in their own way.
//!
//! `a[max(x - 1, 0)]`, `a[x]` and `a[min(x + 1, n - 1)]` have three patterns, and would take three
//! tiles. So each index is *guessed* to be what it is away from the edges: `x - 1`, `x` and `x + 1`.
//! Those share a tile. A read checks its guess, and goes to the array where that is wrong.

use kerneline_ir::{Inst, Kernel, Op};

use super::atom::{Atom, Monomial, Polynomial};
use super::facts::KernelFacts;
use super::footprint::TYPICAL_ITERATIONS;
use super::index::{Call, Indices, may_move};
use super::request::{Outcome, Planner};
use super::texels::lanes;

/// What some indices of a read, by their positions among its [`lanes`], must be for it to have its cell.
pub(super) type Guess = Vec<(usize, Polynomial)>;

/// What a call most likely gives away from the edges.
pub(super) fn away_from_edges(call: &Call) -> Option<Polynomial> {
    let offset = |x: &Polynomial| x.coefficient(&Monomial::new()).abs();
    Some(match (call.op, &call.operands[..]) {
        (Op::Abs | Op::Clamp, [(_, x), ..]) => x.clone(),
        (Op::Min | Op::Max, [(_, x), (_, y)]) => if may_move(x) { x } else { y }.clone(),
        // Of `x > 0 ? x - 1 : x`, the neighbour.
        (Op::Select, [_, (_, x), (_, y)]) => {
            std::cmp::max_by_key(y, x, |x| (may_move(x), offset(x))).clone()
        }
        // `(x + n - 1) % n` adds a period to stay positive.
        (Op::Mod | Op::Rem, [(_, x), (_, period)]) if !may_move(period) => {
            let (monomial, size) = period.leading()?;
            x.plus(-(x.coefficient(monomial) + size / 2).div_euclid(size), period)
        }
        _ => return None,
    })
    .filter(may_move)
}

/// The tiles for some reads: guessed ones if those are much smaller, and else exact ones.
pub(super) fn plan(
    exact: &mut Planner,
    guessed: &mut Indices,
    reads: &[(Inst, Option<Inst>)],
    covered_iterations: u64,
) -> Outcome {
    let outcome = exact.plan(reads, covered_iterations);
    if outcome.tiles.len() < 2
        || !outcome.tiles.iter().any(|tile| tile.footprint.kind.pattern.has_calls())
    {
        return outcome;
    }
    let Planner { kernel, facts, request, .. } = *exact;
    let mut other =
        Planner { kernel, facts, request, indices: guessed }.plan(reads, covered_iterations);
    for tile in &mut other.tiles {
        let guesses = tile
            .footprint
            .reads
            .iter()
            .map(|read| guess(kernel, facts, exact.indices, guessed, read.0));
        let Some(guesses) = guesses.collect() else { return outcome };
        tile.guesses = guesses;
    }
    let cells = |outcome: &Outcome| {
        outcome
            .tiles
            .iter()
            .map(|tile| u128::from(tile.footprint.cells(TYPICAL_ITERATIONS)))
            .sum::<u128>()
    };
    let is_better =
        other.refusals.len() == outcome.refusals.len() && 3 * cells(&other) <= 2 * cells(&outcome);
    if is_better { other } else { outcome }
}

/// What must be checked of a read. `None` if a guess is not a plain sum.
fn guess(
    kernel: &Kernel,
    facts: &KernelFacts,
    exact: &mut Indices,
    guessed: &mut Indices,
    load: Inst,
) -> Option<Guess> {
    let has_call = |sum: &Polynomial| sum.atoms().any(|atom| matches!(atom, Atom::Call(_)));
    let mut checks = Vec::new();
    for (level, index) in lanes(kernel, load).enumerate() {
        if kernel.as_constant(index.0).is_some() {
            continue;
        }
        let sum = guessed.read(kernel, facts, index).ok().filter(|sum| !has_call(sum));
        let sum = sum.filter(|_| kernel[index.0].ty.scalar.is_int())?;
        if exact.read(kernel, facts, index).ok().is_none_or(|exact| exact != sum) {
            checks.push((level, sum));
        }
    }
    Some(checks)
}
