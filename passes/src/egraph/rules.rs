//! The rewrite rules. Integer `+`, `-`, `*` and `<<` need none: they have a normal form.
//!
//! A rule is a line of text, so the test below checks each one on edge values without being told
//! to. The first rule that matches wins, and its right side must be the better one.

use std::sync::LazyLock;

use egg::Id;
use kerneline_ir::{Op, Scalar, Type};
use rustc_hash::FxHashMap;

use super::graph::Graph;
use super::node::Mode;
use super::pattern::{Bindings, Pattern};

/// When a rule may be used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stage {
    /// It holds bit for bit, everywhere. Its conditions speak of constants only.
    Identity,
    /// It holds bit for bit where guards and ranges prove its conditions.
    Guarded,
    /// Likewise, and it narrows a clamp.
    Narrowing,
    /// It holds of real numbers.
    FastMath,
}

/// The types that all of a rule's variables must have.
type Domain = fn(Type) -> bool;
const ANY: Domain = |_| true;
const BITS: Domain = |ty| !ty.scalar.is_float();
const BOOLS: Domain = |ty| ty.scalar == Scalar::Bool;
const INTS: Domain = |ty| ty.scalar.is_int();
const INDICES: Domain = Type::is_index;
const FLOATS: Domain = |ty| ty.scalar.is_float();

#[rustfmt::skip]
const TABLE: &[(Stage, Domain, &[&str])] = &[
    (Stage::Identity, BITS, &[
        "(and x x) => x",
        "(and x 0) => 0",
        "(and x -1) => x",
        "(and x (not x)) => 0",
        "(and (and x A) B) => (and x (and A B))",
        "(or x x) => x",
        "(or x 0) => x",
        "(or x -1) => -1",
        "(or x (not x)) => -1",
        "(xor x x) => 0",
        "(xor x 0) => x",
        "(not (not x)) => x",
        "(eq x x) => -1",
        "(ne x x) => 0",
    ]),
    (Stage::Identity, BOOLS, &[
        "(select c x 0) => (and c x)",
        "(select c -1 x) => (or c x)",
        "(select c 0 x) => (and (not c) x)",
        "(select c x -1) => (or (not c) x)",
        // Code generators hold truth values in integers.
        "(and (neg (int c)) 1) => (int c)",
        "(and (int c) (int d)) => (int (and c d))",
        "(or (int c) (int d)) => (int (or c d))",
        "(ne (int c) 0) => c",
        "(eq (int c) 0) => (not c)",
        "(ne (uint c) 0) => c",
    ]),
    (Stage::Identity, INTS, &[
        "(not (lt x y)) => (ge x y)",
        "(not (le x y)) => (gt x y)",
        "(not (gt x y)) => (le x y)",
        "(not (ge x y)) => (lt x y)",
        "(not (eq x y)) => (ne x y)",
        "(not (ne x y)) => (eq x y)",
        "(ne (neg x) 0) => (ne x 0)",
        "(min x x) => x",
        "(max x x) => x",
        "(shr x 0) => x",
        "(div x 1) => x",
    ]),
    // Byte offsets become words, and words vectors, by one shift each.
    (Stage::Identity, INDICES, &[
        "(shr (shr x A) B) => (shr x (add A B)) if (ge A 0) if (lt A 32) if (ge B 0) if (lt B (sub 32 A))",
    ]),
    // With these, one division serves quotient and remainder.
    (Stage::Identity, INDICES, &[
        "(rem x n) => (sub x (mul n (div x n)))",
        "(mod x n) => (sub x (mul n (div x n)))",
    ]),
    (Stage::Identity, ANY, &[
        "(select -1 x y) => x",
        "(select 0 x y) => y",
        "(select c x x) => x",
        "(select (not c) x y) => (select c y x)",
        "(float_bits (int_bits x)) => (float_bits x)",
        "(float_bits (uint_bits x)) => (float_bits x)",
        "(int_bits (float_bits x)) => (int_bits x)",
        "(uint_bits (float_bits x)) => (uint_bits x)",
    ]),
    (Stage::Guarded, INDICES, &[
        "(abs x) => x if (ge x 0)",
        "(and x M) => x if (eq (and M (add M 1)) 0) if (ge x 0) if (le x M)",
        "(shr (shl x C) C) => x if (ge C 0) if (lt C 31) if (ge x 0) if (le x (shr 2147483647 C))",
        // These take apart the id that coarsening puts together.
        "(div (add (mul x N) y) N) => x if (gt N 0) if (ge x 0) if (lt x (div 2147483647 N)) if (ge y 0) if (lt y N)",
        "(mod (add (mul x N) y) N) => y if (gt N 0) if (ge x 0) if (lt x (div 2147483647 N)) if (ge y 0) if (lt y N)",
        "(div (mul x N) N) => x if (gt N 0) if (ge x 0) if (lt x (div 2147483647 N))",
        "(mod (mul x N) N) => 0 if (gt N 0) if (ge x 0) if (lt x (div 2147483647 N))",
        "(shr (mul x N) C) => x if (ge C 0) if (lt C 31) if (eq N (shl 1 C)) if (ge x 0) if (le x (shr 2147483647 C))",
        "(div x n) => 0 if (ge x 0) if (lt x n)",
        "(div x N) => (shr x (find_lsb N)) if (gt N 0) if (eq (bit_count N) 1) if (ge x 0)",
        "(div x n) => (int (div (uint x) (uint n))) if (ge x 0) if (ge n 0)",
        "(rem x n) => x if (ge x 0) if (lt x n)",
        "(mod x n) => x if (ge x 0) if (lt x n)",
        "(rem x N) => (and x (sub N 1)) if (gt N 0) if (eq (bit_count N) 1) if (ge x 0)",
        "(mod x N) => (and x (sub N 1)) if (gt N 0) if (eq (bit_count N) 1) if (ge x 0)",
        "(rem x n) => (int (mod (uint x) (uint n))) if (ge x 0) if (ge n 0)",
        "(mod x n) => (int (mod (uint x) (uint n))) if (ge x 0) if (ge n 0)",
    ]),
    (Stage::Narrowing, INDICES, &[
        "(min x y) => x if (le x y)",
        "(min x y) => y if (le y x)",
        "(max x y) => x if (ge x y)",
        "(max x y) => y if (ge y x)",
        "(clamp x l h) => x if (ge x l) if (le x h)",
        "(clamp x l h) => (min x h) if (ge x l)",
        "(clamp x l h) => (max x l) if (le x h) if (le l h)",
    ]),
    (Stage::FastMath, FLOATS, &[
        "(add x 0) => x",
        "(sub x 0) => x",
        "(sub x x) => 0",
        "(mul x 1) => x",
        "(mul x 0) => 0",
        "(neg (neg x)) => x",
        "(sub (add x y) y) => x",
        "(add (sub x y) y) => x",
        "(add (add x A) B) => (add x (add A B))",
        "(mul (mul x A) B) => (mul x (mul A B))",
        "(add (mul x y) (mul x z)) => (mul x (add y z))",
        "(sub (mul x y) (mul x z)) => (mul x (sub y z))",
        "(div x A) => (mul x (div 1 A))",
        "(div x (sqrt y)) => (mul x (inverse_sqrt y))",
        "(pow x 2) => (mul x x)",
    ]),
];

struct Rule {
    stage: Stage,
    domain: Domain,
    op: Op,
    operands: Vec<Pattern>,
    replacement: Pattern,
    /// Comparisons, each with its operands.
    conditions: Vec<(Op, Vec<Pattern>)>,
}

impl Rule {
    fn parse(stage: Stage, domain: Domain, text: &str) -> Self {
        let operation = |text: &str| match Pattern::parse(text) {
            Pattern::Op(op, operands) => (op, operands),
            other => panic!("{other:?} must be an operation"),
        };
        let (left, right) = text.split_once(" => ").expect("a rule has two sides");
        let mut parts = right.split(" if ");
        let ((op, operands), replacement) =
            (operation(left), Pattern::parse(parts.next().unwrap_or_default()));
        Self {
            stage,
            domain,
            op,
            operands,
            replacement,
            conditions: parts.map(operation).collect(),
        }
    }

    fn apply(
        &self,
        graph: &mut Graph,
        mode: Mode,
        operands: &[Id],
        proves: &impl Prover,
    ) -> Option<Id> {
        let mut bindings = Bindings::new();
        let matched =
            Pattern::match_operands(&self.operands, graph, self.op, operands, mode, &mut bindings);
        if !matched || !bindings.iter().all(|&(_, class)| (self.domain)(graph.ty(class))) {
            return None;
        }
        let ty = self
            .op
            .result_type(&operands.iter().map(|&operand| graph.ty(operand)).collect::<Vec<_>>())?;
        for (comparison, sides) in &self.conditions {
            let sides = Pattern::instantiate_operands(sides, graph, &bindings, mode, ty)?;
            (graph.ty(sides[0]) == graph.ty(sides[1])
                && proves(graph, *comparison, sides[0], sides[1]))
            .then_some(())?;
        }
        self.replacement
            .instantiate(graph, &bindings, mode, ty)
            .filter(|&class| graph.ty(class) == ty)
    }
}

/// Tells whether a comparison of two classes is known to hold.
pub(super) trait Prover: Fn(&Graph, Op, Id, Id) -> bool {}
impl<F: Fn(&Graph, Op, Id, Id) -> bool> Prover for F {}

pub(super) fn holds_of_constants(graph: &Graph, comparison: Op, a: Id, b: Id) -> bool {
    let constants = graph.facts(a).constant.as_deref().zip(graph.facts(b).constant.as_deref());
    constants.and_then(|(a, b)| comparison.fold(&[a, b])?.as_bool()) == Some(true)
}

fn all_rules() -> impl Iterator<Item = (Rule, &'static str)> {
    TABLE.iter().flat_map(|&(stage, domain, texts)| {
        texts.iter().map(move |&text| (Rule::parse(stage, domain, text), text))
    })
}

static RULES: LazyLock<FxHashMap<Op, Vec<Rule>>> = LazyLock::new(|| {
    let mut by_op = FxHashMap::<_, Vec<_>>::default();
    all_rules().for_each(|(rule, _)| by_op.entry(rule.op).or_default().push(rule));
    by_op
});

/// What the first matching rule of the admitted stages makes of an operation.
pub(super) fn apply(
    graph: &mut Graph,
    op: Op,
    mode: Mode,
    operands: &[Id],
    admits: impl Fn(Stage) -> bool,
    proves: impl Prover,
) -> Option<Id> {
    RULES
        .get(&op)?
        .iter()
        .filter(|rule| admits(rule.stage))
        .find_map(|rule| rule.apply(graph, mode, operands, &proves))
}

#[cfg(test)]
mod tests;
