//! What a run must report, at which line, and what looks alike and is fine.

use super::{data, line, read, source};
use crate::interpret::{Binding, Data, Options, run};
use crate::{Diagnostic, Severity};

/// Checks a fault's message, that it is at the line marked `here`, and its note at `there`.
#[track_caller]
fn assert_fault_in(source: &str, mut data: Data, message: &str) -> Diagnostic {
    let options = Options { steps: 10_000, ..Options::default() };
    let fault = run(&read(source), &mut data, &options).unwrap_err();
    assert_eq!(fault.message, message);
    assert!(line(source, fault.span).ends_with("// here"), "at {}", line(source, fault.span));
    if source.contains("// there") {
        assert!(line(source, fault.notes[0].0).ends_with("// there"), "{:?}", fault.notes);
    }
    fault
}

#[track_caller]
fn assert_fault(body: &str, message: &str) -> Diagnostic {
    assert_fault_in(&source(body), data(), message)
}

#[track_caller]
fn assert_runs(body: &str) {
    run(&read(&source(body)), &mut data(), &Options::default()).unwrap();
}

#[test]
fn an_index_past_either_end() {
    assert_runs("a[i + 8] = 0;");
    assert_fault(
        "b[i] = 0;
         a[i + 9] = 0; // here",
        "invocation (7, 0, 0) stores to `a[16]`, out of bounds: axis 0 has length 16",
    );
    assert_fault(
        "b[i] = a[i - 1]; // here",
        "invocation (0, 0, 0) loads `a[-1]`, out of bounds: axis 0 has length 16",
    );
    assert_fault(
        "s[i] = 0; // here",
        "invocation (4, 0, 0) stores to `s[4]`, out of bounds: index 4 for a length of 4",
    );
}

#[test]
fn an_index_past_its_axis_but_inside_the_buffer() {
    assert_fault_in(
        "kernel test(a: mut i32[4, 4]) workgroup(1) {
            a[0, i32(global_id.x) + 4] = 1; // here
        }",
        data(),
        "invocation (0, 0, 0) stores to `a[0, 4]`, out of bounds: axis 1 has length 4",
    );
}

#[test]
fn an_open_array_ends_with_its_buffer() {
    assert_fault_in(
        "struct Block { first: i32, at: vec2<i32>[_] }
        kernel test() workgroup(4) {
            buffer a: Block @binding(0);
            a.at[global_id.x] = vec2(1, 2); // here
        }",
        data(),
        "invocation (7, 0, 0) stores to `a.at[7]`, out of bounds: its buffer has 64 bytes",
    );
}

#[test]
fn races_of_each_order() {
    let race = |what: &str, other: &str| {
        format!(
            "race: invocation (1, 0, 0) {what}, which invocation (0, 0, 0) {other} with no barrier between"
        )
    };
    assert_fault("a[0] = i; // here", &race("stores to `a[0]`", "stores to"));
    assert_fault(
        "b[i] = a[i]; // here
         a[i + 1] = 0; // there",
        &race("loads `a[1]`", "stores to"),
    );
    assert_fault(
        "b[i] = a[i + 1]; // there
         a[i] = 0; // here",
        &race("stores to `a[1]`", "loads"),
    );
    assert_fault(
        "if i == 0 { atomic_add(a[0], 1); } // there
         b[i] = a[0]; // here",
        &race("loads `a[0]`", "updates"),
    );
}

#[test]
fn a_barrier_orders_a_workgroup_and_no_more() {
    let exchange = |partner: &str| {
        format!(
            "a[i] = 1; // here
             fence(); barrier();
             b[i] = a[{partner}]; // there"
        )
    };
    assert_runs(&exchange("i ^ 1"));
    assert_fault(
        &exchange("i ^ 4"),
        "race: invocation (4, 0, 0) stores to `a[4]`, which invocation (0, 0, 0) loads in another workgroup",
    );
}

#[test]
fn a_write_to_a_buffer_passes_a_barrier_only_after_its_own_fence() {
    let exchange = |between: &str| {
        format!(
            "if l == 0 {{ a[i] = 1; }} // there
             {between}
             if l == 1 {{ b[i] = a[i - 1]; }} // here"
        )
    };
    for between in [
        "barrier();",
        "barrier(); fence();",
        "fence_shared(); fence_image(); barrier();",
        "if l == 1 { fence(); } barrier();",
    ] {
        assert_fault(
            &exchange(between),
            "race: invocation (1, 0, 0) loads `a[0]`, which invocation (0, 0, 0) stores to before a barrier that orders only shared memory",
        );
    }
    for between in [
        "fence_buffer(); barrier();",
        "if l == 0 { fence_group(); } barrier();",
        "barrier(); fence(); barrier();",
    ] {
        let run = run(&read(&source(&exchange(between))), &mut data(), &Options::default());
        assert!(run.unwrap().warnings[0].message.ends_with("but not as `coherent` memory"));
    }
    assert_fault(
        "fence(); atomic_add(a[i / 4], 1); // there
         barrier();
         if l == 1 { b[i] = a[i / 4]; } // here",
        "race: invocation (1, 0, 0) loads `a[0]`, which invocation (0, 0, 0) updates before a barrier that orders only shared memory",
    );
    assert_runs("for k in 0..20 { a[i] = k; fence(); } barrier(); b[i] = a[i ^ 1];");
    assert_runs("s[l] = a[i ^ 1]; barrier(); a[i] = s[l];");
}

#[test]
fn many_may_store_one_value() {
    assert_runs("a[0] = 7; s[0] = 7; barrier(); b[i] = s[0];");
    assert_fault(
        "a[0] = i / 4; // here",
        "race: invocation (4, 0, 0) stores to `a[0]`, which invocation (0, 0, 0) stores to in another workgroup",
    );
    assert_fault(
        "if i == 0 { b[0] = a[0]; } // there
         a[0] = 7; // here",
        "race: invocation (1, 0, 0) stores to `a[0]`, which invocation (0, 0, 0) loads with no barrier between",
    );
}

#[test]
fn a_fence_is_no_barrier() {
    assert_fault(
        "s[l] = i; // there
         fence_shared();
         a[i] = s[0]; // here",
        "race: invocation (1, 0, 0) loads `s[0]`, which invocation (0, 0, 0) stores to with no barrier between",
    );
}

#[test]
fn a_load_after_the_barrier_races_with_the_next_store() {
    assert_fault(
        "s[l] = i;
         barrier();
         a[i] = s[(l + 1) % 4]; // there
         s[l] = 0; // here",
        "race: invocation (1, 0, 0) stores to `s[1]`, which invocation (0, 0, 0) loads with no barrier between",
    );
}

#[test]
fn a_race_through_overlapping_bindings() {
    let body = "let x = b[i]; // there
                a[i] = x; // here";
    assert_runs(body);
    let mut overlapping = data();
    overlapping.alias(Binding::Storage(1), &Binding::Storage(0), 1);
    assert_fault_in(
        &source(body),
        overlapping,
        "race: invocation (1, 0, 0) stores to `a[1]`, which invocation (0, 0, 0) loads with no barrier between",
    );
}

#[test]
fn atomics_and_shared_loads_do_not_race() {
    assert_runs("atomic_add(a[0], b[0]); atomic_max(a[0], i);");
    assert_runs(
        "loop { let old = a[0]; if atomic_compare_exchange(a[0], old, old + i) == old { break; } }",
    );
}

#[test]
fn each_workgroup_starts_with_unwritten_shared_memory() {
    assert_fault(
        "if i < 4 { s[l] = 1; }
         a[i] = s[l]; // here",
        "invocation (4, 0, 0) loads `s[0]`, shared memory that is not yet written",
    );
}

#[test]
fn divergent_barriers() {
    let divergent = |waiting: u32, absent: u32, how: &str| {
        format!(
            "divergent barrier: invocation ({waiting}, 0, 0) waits here, but invocation ({absent}, 0, 0) {how}"
        )
    };
    assert_runs("if a[i / 4] == 1 { barrier(); }");
    assert_fault(
        "if a[i] == 6 { return; }
         barrier(); // here",
        &divergent(4, 6, "has ended"),
    );
    assert_fault("if a[l] == 3 { barrier(); } // here", &divergent(3, 0, "has ended"));
    assert_fault(
        "if a[l] < 2 { barrier(); } // here
         else { barrier(); } // there",
        &divergent(0, 2, "waits at another"),
    );
    assert_fault(
        "for iteration in 0..4 {
            if iteration == a[l] { barrier(); } // here
         }",
        &divergent(0, 1, "does so in another iteration of a loop"),
    );
}

#[test]
fn a_loop_that_never_ends_runs_out_of_steps() {
    let fault = assert_fault(
        "while a[0] == 0 { b[i] += 1; } // here",
        "the dispatch is not done after 10000 steps, in invocation (0, 0, 0)",
    );
    assert_eq!(fault.severity, Severity::Unsupported);
}

#[test]
fn what_cannot_run_matters_only_where_it_is_reached() {
    let elect = |limit: i32| format!("if i > {limit} {{ foreign(\"subgroupBarrier\"); }} // here");
    assert_runs(&elect(7));
    let fault = assert_fault(&elect(6), "the interpreter can't run `subgroupBarrier`");
    assert_eq!(fault.severity, Severity::Unsupported);
}
