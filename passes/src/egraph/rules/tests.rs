//! Checks every rule by evaluating both of its sides.

use fastrand::Rng;
use kerneline_ir::Constant;

use super::*;
use crate::egraph::tests::number;

const TYPES: [Type; 4] = [Type::BOOL, Type::I32, Type::U32, Type::F32];

fn samples(ty: Type, stage: Stage) -> Vec<Constant> {
    let ints = [
        0,
        1,
        -1,
        2,
        3,
        4,
        7,
        -7,
        30,
        31,
        32,
        1 << 29,
        0x1234_5679,
        i32::MAX.into(),
        i32::MIN.into(),
    ];
    let special = [0x8000_0000, 1, 0x7f80_0000, 0xff80_0000, 0x7fc0_0000, 0xffa0_0001];
    let reals = [0.25, 1.0, -1.0, 4.0, 16.0].map(|x| Constant::from_floats(ty, [x]));
    match ty.scalar {
        Scalar::Bool => vec![false.into(), true.into()],
        Scalar::I32 | Scalar::U32 => ints.map(|n| Constant::splat(ty, n)).into(),
        // These are exact in every rule, so that only the algebra is on trial.
        _ if stage == Stage::FastMath => reals.into(),
        _ => reals.into_iter().chain(special.map(|bits| Constant::from_bits(ty, [bits]))).collect(),
    }
}

/// Reassociation is exact only for the reals of [`samples`].
fn random_samples(rng: &mut Rng, ty: Type, stage: Stage) -> Vec<Constant> {
    if stage == Stage::FastMath || ty == Type::BOOL {
        return samples(ty, stage);
    }
    (0..8).map(|_| Constant::from_bits(ty, [u64::from(number(rng) as u32)])).collect()
}

fn variables(patterns: &[Pattern], found: &mut Vec<char>) {
    for pattern in patterns {
        match pattern {
            Pattern::Variable(name) if !found.contains(name) => found.push(*name),
            Pattern::Op(_, operands) => variables(operands, found),
            _ => {}
        }
    }
}

fn evaluate(pattern: &Pattern, values: &[(char, Constant)], ty: Type) -> Option<Constant> {
    match pattern {
        Pattern::Number(number) => Some(Constant::splat(ty, *number)),
        Pattern::Variable(name) => {
            values.iter().find(|(bound, _)| bound == name).map(|(_, value)| value.clone())
        }
        Pattern::Op(op, operands) => evaluate_op(*op, operands, values),
    }
}

/// Numbers take the first type that fits.
fn evaluate_op(op: Op, operands: &[Pattern], values: &[(char, Constant)]) -> Option<Constant> {
    let beside = operands.iter().rev().find_map(|operand| match operand {
        Pattern::Number(_) => None,
        _ => evaluate(operand, values, Type::BOOL),
    });
    [beside?.ty(), Type::BOOL].into_iter().find_map(|ty| {
        let operands: Option<Vec<_>> =
            operands.iter().map(|operand| evaluate(operand, values, ty)).collect();
        op.evaluate(&operands?.iter().collect::<Vec<_>>())
    })
}

/// Returns on how many choices of values the rule fired.
fn check(
    rule: &Rule,
    text: &str,
    unbound: &[char],
    values: &mut Vec<(char, Constant)>,
    choose: &mut dyn FnMut(Type, Stage) -> Vec<Constant>,
) -> usize {
    if let Some((&name, rest)) = unbound.split_first() {
        let types = TYPES.into_iter().filter(|&ty| (rule.domain)(ty));
        let choices: Vec<_> = types.flat_map(|ty| choose(ty, rule.stage)).collect();
        let with = |value| {
            values.push((name, value));
            let fired = check(rule, text, rest, values, choose);
            values.pop();
            fired
        };
        return choices.into_iter().map(with).sum();
    }
    let Some(left) = evaluate_op(rule.op, &rule.operands, values) else { return 0 };
    let holds = rule
        .conditions
        .iter()
        .all(|(op, sides)| evaluate_op(*op, sides, values) == Some(true.into()));
    let Some(right) = evaluate(&rule.replacement, values, left.ty())
        .filter(|right| holds && right.ty() == left.ty())
    else {
        return 0;
    };
    let equal_as_reals = rule.stage == Stage::FastMath && left.float(0) == right.float(0);
    assert!(
        left == right || equal_as_reals,
        "`{text}` gives {right:?} and not {left:?} for {values:?}"
    );
    1
}

#[test]
fn every_rule_holds_on_edge_and_random_values() {
    let mut rng = Rng::with_seed(0);
    for (rule, text) in all_rules() {
        let mut names = Vec::new();
        variables(&rule.operands, &mut names);
        assert!(
            check(&rule, text, &names, &mut Vec::new(), &mut samples) > 0,
            "`{text}` was never put to the test"
        );
        let mut random = |ty, stage| random_samples(&mut rng, ty, stage);
        check(&rule, text, &names, &mut Vec::new(), &mut random);
    }
}
