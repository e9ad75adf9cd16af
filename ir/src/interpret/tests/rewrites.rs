//! `compare` catches each breach of the promises, and lets sound rewrites pass.

use super::{data, line, read, source};
use crate::interpret::FailureKind::{self, Accesses, Original, Results, Rewrite};
use crate::interpret::{Binding, Check, Comparison, Failure, Options, Scope, compare};

fn check(before: &str, after: &str, check: &Check) -> Result<Comparison, Failure> {
    compare(&read(&source(before)), &read(&source(after)), &data(), check)
}

#[track_caller]
fn assert_breach(before: &str, after: &str, kind: FailureKind, message: &str) {
    let failure = check(before, after, &Check::default()).unwrap_err();
    assert_eq!((failure.kind, &failure.diagnostic.message[..]), (kind, message));
    if after.contains("// here") {
        assert!(line(&source(after), failure.diagnostic.span).ends_with("// here"));
    }
}

/// Checks that a breach goes unseen by default, and is of a kind under a stricter check.
#[track_caller]
fn assert_needs(strict: &Check, before: &str, after: &str, kind: FailureKind) {
    check(before, after, &Check::default()).unwrap();
    check(before, before, strict).unwrap();
    assert_eq!(check(before, after, strict).unwrap_err().kind, kind);
}

#[test]
fn fewer_accesses_hold_and_are_counted() {
    let (before, after) = ("a[i] = 0; a[i] += b[i] + b[i];", "a[i] = 2 * b[i];");
    let seen = check(before, after, &Check::default()).unwrap();
    assert_eq!((seen.before.total().loads, seen.before.total().stores), (24, 16));
    assert_eq!((seen.after.of("b").loads, seen.after.of("a").loads), (8, 0));
    assert_eq!(seen.results.words(&Binding::Storage(0)).unwrap()[7], 214);
    assert_eq!(seen.scope, Scope::Invocation);
}

#[test]
fn a_stale_load_gives_other_results() {
    assert_breach(
        "let old = a[i]; a[i] = 50; b[i] = old + a[i];",
        "let old = a[i]; a[i] = 50;
         b[i] = old + old; // here",
        Results,
        "word 0 of storage binding 1 is 0, and should be 50",
    );
}

#[test]
fn a_dropped_store_gives_other_results() {
    assert_breach("a[i] = 0;", "", Results, "word 1 of storage binding 0 is 1, and should be 0");
}

#[test]
fn floats_must_keep_their_bits() {
    let store = |float: &str| format!("let x = f32(b[i]); a[i] = bitcast<i32>({float});");
    let (sum, reassociated) = (store("(x + 0.1) + 0.2"), store("x + (0.1 + 0.2)"));
    assert_eq!(check(&sum, &reassociated, &Check::default()).unwrap_err().kind, Results);
    let tolerant = Check { tolerance: 1e-6, ..Check::default() };
    check(&sum, &reassociated, &tolerant).unwrap();
    assert_eq!(check(&sum, &store("x + 0.31"), &tolerant).unwrap_err().kind, Results);
    assert_eq!(check(&store("x * -0.0"), &store("0.0"), &tolerant).unwrap_err().kind, Results);
}

#[test]
fn a_lower_precision_shows_on_a_narrow_device() {
    let options = Options { narrow_precision: true, ..Options::default() };
    let narrow = &Check { options, ..Check::default() };
    assert_needs(narrow, "a[i] = b[i] * 1000;", "a[i] = mediump(b[i] * 1000);", Results);
    let third = |mode: &str| format!("let x = f32(b[i]); a[i] = bitcast<i32>({mode}(x / 3.0));");
    assert_needs(narrow, &third("highp"), &third("mediump"), Results);
    let test = |mode: &str| format!("let x = b[i] << 16; a[i] = i32({mode}(x > 0));");
    assert_needs(narrow, &test("highp"), &test("mediump"), Results);
    let count = |mode: &str| format!("let x = u32(-i); a[i] = {mode}(bit_count(x));");
    check(&count("highp"), &count("lowp"), narrow).unwrap();
}

#[test]
fn reliance_on_an_open_result_shows_when_those_are_spoiled() {
    let options = Options { spoil_open_results: true, ..Options::default() };
    let spoiled = &Check { options, ..Check::default() };
    assert_needs(spoiled, "a[i] = (i - 3) % 4;", "a[i] = mod(i - 3, 4);", Results);
}

#[test]
fn writing_back_a_loaded_value_is_a_new_store() {
    assert_breach(
        "if i < 7 { a[i] = 0; }",
        "let old = a[i];
         a[i] = select(i < 7, 0, old); // here",
        Accesses,
        "invocation (7, 0, 0) stores to `a` at a new address, word 7 of storage binding 0, after 0 barriers",
    );
}

#[test]
fn an_atomic_that_changes_nothing_is_a_new_store() {
    let failure = check("b[i] = a[i];", "b[i] = atomic_add(a[i], 0);", &Check::default());
    assert_eq!(failure.unwrap_err().kind, Accesses);
}

#[test]
fn a_store_may_not_cross_a_barrier() {
    assert_breach(
        "a[i] = 1; barrier();",
        "barrier();
         a[i] = 1; // here",
        Accesses,
        "invocation (0, 0, 0) stores to `a` at a new address, word 0 of storage binding 0, after 1 barriers",
    );
    assert_breach("barrier();", "", Accesses, "the number of barriers passed changed from 1 to 0");
}

#[test]
fn a_store_stays_with_its_invocation_or_its_workgroup() {
    let within = |scope| Check { scope: Some(scope), ..Check::default() };
    let holds = |after, scope| check("a[i] = 1;", after, &within(scope)).is_ok();
    let scopes = [Scope::Invocation, Scope::Workgroup, Scope::Dispatch];
    assert_eq!(scopes.map(|scope| holds("a[i ^ 1] = 1;", scope)), [false, true, true]);
    assert_eq!(scopes.map(|scope| holds("a[i ^ 4] = 1;", scope)), [false, false, true]);
}

#[test]
fn a_smaller_workgroup_is_compared_as_a_whole() {
    let before = read(&source("a[i] += 1;"));
    let mut after = read(&source("a[2 * i] += 1; a[2 * i + 1] += 1;"));
    after.workgroup = [2, 1, 1];
    let scope = |scope| compare(&before, &after, &data(), &Check { scope, ..Check::default() });
    assert_eq!(scope(None).unwrap().scope, Scope::Workgroup);
    let message = scope(Some(Scope::Invocation)).unwrap_err().diagnostic.message;
    assert_eq!(message, "the workgroup size changed from [4, 1, 1] to [2, 1, 1]");
}

#[test]
fn new_shared_memory_needs_the_workgroup_scope() {
    let (before, after) = ("a[i] = b[i ^ 1];", "s[l] = b[i]; barrier(); a[i] = s[l ^ 1];");
    assert_eq!(check(before, after, &Check::default()).unwrap().scope, Scope::Workgroup);
    let strict = Check { scope: Some(Scope::Invocation), ..Check::default() };
    assert_eq!(check(before, "s[l] = 0; a[i] = b[i ^ 1];", &strict).unwrap_err().kind, Accesses);
}

#[test]
fn a_hoisted_load_must_be_in_bounds() {
    let guarded = |offset: i32| format!("if i < 4 {{ a[i] = b[i + {offset}]; }}");
    let hoisted =
        |offset: i32| format!("let x = b[i + {offset}]; // here\n if i < 4 {{ a[i] = x; }}");
    assert_breach(
        &guarded(12),
        &hoisted(12),
        Rewrite,
        "invocation (4, 0, 0) loads `b[16]`, out of bounds: axis 0 has length 16",
    );
    let strict = Check { no_new_loads: true, ..Check::default() };
    assert_needs(&strict, &guarded(8), &hoisted(8), Accesses);
}

#[test]
fn another_order_of_atomics_may_move_only_what_depends_on_it() {
    let any_order = Check { any_order: true, ..Check::default() };
    let append = |value: &str, step: u32| format!("b[atomic_add(a[0], {step})] = {value};");
    let (forwards, backwards) = (append("i", 1), append("i ^ 3", 1));
    assert_eq!(check(&forwards, &backwards, &Check::default()).unwrap_err().kind, Results);
    assert_eq!(check(&forwards, &backwards, &any_order).unwrap().open_words, 8);
    assert_eq!(check(&forwards, &append("i", 2), &any_order).unwrap_err().kind, Results);
}

#[test]
fn a_new_race_or_divergent_barrier_fails_the_rewrite() {
    let kind = |before, after| check(before, after, &Check::default()).unwrap_err().kind;
    assert_eq!(kind("a[i] = 1;", "let unused = a[0]; a[i] = 1;"), Rewrite);
    assert_eq!(kind("barrier();", "if a[l] == 0 { barrier(); }"), Rewrite);
    assert_eq!(kind("a[0] = i;", "a[0] = i;"), Original);
}
