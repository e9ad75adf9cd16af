//! The simplification of branches and blocks, and the removal of dead code.

use kerneline_ir::{InstKind, Op};

use crate::support::{case, holds};

#[test]
fn small_pure_branches_become_selects() {
    holds("var x = 1; if k > n { x = k + 2; } out[0] = x;").ifs(0).ops(&[Op::Select], 1);
    holds("var x = 1; if k > n { x = a[k]; } out[0] = x;").ifs(1);
}

#[test]
fn branches_on_one_condition_join() {
    holds("if k < n { b[0] = 1; } if k < n { c[0] = 1; }").ifs(1);
    holds("if k > n { return; } if k > 3 { return; } c[0] = 1;").ifs(1);
    holds("if b[0] < n { b[0] = 9; } if b[0] < n { c[0] = 1; }").stores("c", 0);
}

#[test]
fn an_arm_that_yields_its_condition_knows_it() {
    let either = |last: &str| {
        let test = format!("let far = k > n; var any = {last}; if !far {{ any = k < 2; }}");
        holds(&format!("{test} if any {{ out[0] = 1; }}"))
    };
    either("far").ops(&[Op::Select], 0);
    either("n > 4").ops(&[Op::Select], 1);
}

#[test]
fn continue_leaves_no_block() {
    holds("for j in 0..n { if a[j] > 3 { continue; } c[j] = 1; }")
        .insts(|kind| matches!(kind, InstKind::Block(_)), 0);
}

#[test]
fn dead_code_goes() {
    holds("var x = 0; for j in 0..n { x += a[j]; }").loops(0).says("never needed");
    holds("for j in 0..n { if a[j] > 3 { return; } } c[0] = 1;").loops(1);
    holds("let unused = atomic_add(b[0], 1);").keeps("b");
}

#[test]
fn arguments_are_loaded_ahead_of_guards_only_where_they_are_in_bounds() {
    let early = case("buffer d: Pairs @binding(9); if n > 9 { out[0] = d.count; }");
    early.with(|case| case.check.no_new_loads = false).holds().loads("d", 1);
    holds("buffer d: Pairs @binding(9); if n > 9 { out[0] = d.all[1].x; }").loads("d", 0);
    holds("buffer d: Pairs @binding(9); if n > 9 { d.all[0].x = d.count; }").loads("d", 0);
}
