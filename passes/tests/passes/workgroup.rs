//! A shader's workgroup gathers its atomic updates, and does its uniform work once.

use kerneline_ir::interpret::Binding;
use kerneline_ir::{Barrier, InstKind};
use kerneline_passes::{Coarsening, Gpu, Level};

use crate::support::{Case, Outcome};

/// A workgroup of 64, of which the first `12 * n` invocations pass the guard. `p` and `q` are one buffer.
fn group(body: &str) -> Case {
    let source = format!(
        "struct Stats {{ total: i32, top: i32, bins: i32[8], grid: i32[2, 4], long: i32[512] }}
        struct Words {{ at: i32[_] }}
        kernel test(
            a: i32[len], out: mut i32[len], counts: mut i32[len], p: mut i32[64] @overlaps,
            q: mut i32[64] @overlaps, n: i32, k: i32
        ) workgroup(16, 4) {{
            buffer s: Stats @binding(5) @std430 @restrict;
            buffer flag: Words @binding(6) @std430 @restrict @coherent;
            let t = i32(local_index);
            if t >= 12 * n {{ return; }}
            {body}
        }}"
    );
    Case::of(&source).with(|case| {
        (case.settings.level, case.settings.gpu) = (Level::O3, Gpu::Nvidia);
        case.settings.schedule.coarsening = by([1, 1, 1]);
        (case.check.no_new_loads, case.inputs) = (true, vec![[0, 0], [1, 1], [5, 3]]);
    })
}

fn by(factors: [u32; 3]) -> Option<Coarsening> {
    Some(Coarsening { factors, strided: [false; 3] })
}

fn on(gpu: Gpu, body: &str) -> Outcome {
    group(body).with(|case| case.settings.gpu = gpu).at(Level::O3)
}

fn nvidia(body: &str) -> Outcome {
    on(Gpu::Nvidia, body)
}

fn is_barrier(kind: &InstKind) -> bool {
    *kind == InstKind::Barrier(Barrier::Workgroup)
}

#[track_caller]
fn makes_at_most(outcome: &Outcome, name: &str, atomics: u64) {
    let [before, after] = [&outcome.run.before, &outcome.run.after].map(|it| it.of(name).atomics);
    assert!(after <= atomics && after < before, "{after} of {before} atomics on {name} are left");
}

#[test]
fn a_workgroup_updates_each_element_once() {
    for (body, name, atomics) in [
        ("atomic_add(s.total, a[t]);", "s", 1),
        ("atomic_sub(s.total, a[t]); atomic_max(s.top, -a[t]);", "s", 2),
        ("atomic_add(s.bins[a[t]], 1); atomic_add(s.total, t); out[t] = s.top;", "s", 9),
        ("atomic_add(s.bins[a[t]], 1); atomic_add(s.bins[0], 2);", "s", 9),
        ("atomic_min(s.grid[t & 1, a[t] & 1], -t);", "s", 4),
        ("atomic_xor(s.long[100 + (a[t] & 3)], t); atomic_add(s.long[7], 1);", "s", 5),
        ("for j in 0..k { if a[t] == j { return; } atomic_add(s.total, j + 1); }", "s", 1),
        ("for j in 0..k { atomic_add(counts[a[t] + j], 1); }", "counts", 10),
        ("atomic_or(counts[i32(group_id.x) + k], t);", "counts", 1),
    ] {
        makes_at_most(nvidia(body).insts(is_barrier, 2), name, atomics);
    }
}

#[test]
fn coarsened_copies_share_their_accumulator() {
    let case = group("atomic_add(s.bins[a[t]], 1); atomic_add(s.total, t);");
    let case = case.with(|case| case.settings.schedule.coarsening = by([2, 2, 1]));
    makes_at_most(case.at(Level::O3).workgroup([8, 2, 1]), "s", 9);
}

#[test]
fn an_array_that_proves_too_long_is_updated_as_before() {
    let case = group("atomic_add(counts[a[t]], 1);");
    let case = case.with(|case| case.settings.limits.shared_bytes = 256);
    case.at(Level::O3).says("a copy of `counts`").keeps("counts");
}

/// Adds `x` to the float in `s.total`, with what the loop does about a failure.
fn swapping(x: &str, new: &str, test: &str) -> String {
    format!(
        "let x = f32({x});
        loop {{
            let old = s.total;
            let found = atomic_compare_exchange(s.total, old, bitcast<i32>({new}));
            if {test} {{ break; }}
        }}"
    )
}

#[test]
fn a_loop_of_compare_and_swap_is_an_update() {
    let reusing = "var old = s.total; let x = f32(t + 1);
        loop {
            let found = atomic_compare_exchange(s.total, old, bitcast<i32>(bitcast<f32>(old) - x));
            if found == old { break; }
            old = found;
        }";
    for body in [&swapping("t + 1", "x + bitcast<f32>(old)", "found == old"), reusing] {
        makes_at_most(&nvidia(body), "s", 1);
    }
}

#[test]
fn other_loops_of_compare_and_swap_stay() {
    for (new, test) in [
        ("x - bitcast<f32>(old)", "found == old"),
        ("x + bitcast<f32>(old) * 0.5", "found == old"),
        ("x + bitcast<f32>(old)", "found >= old"),
    ] {
        nvidia(&swapping("t", new, test)).insts(is_barrier, 0).keeps("s");
    }
}

#[test]
fn updates_that_could_be_seen_late_or_would_not_gain_stay() {
    for (body, reason) in [
        ("atomic_add(s.total, 1); atomic_max(s.total, 0);", "the same elements"),
        ("atomic_add(s.bins[a[t]], 1); out[t] = atomic_add(s.bins[k], 0);", "the same elements"),
        ("atomic_add(flag.at[0], 1);", "coherent"),
        ("atomic_add(s.total, 1); fence; atomic_add(s.top, 1);", "barriers"),
        ("if t == 0 { atomic_add(s.total, a[t]); }", "few invocations"),
        ("if local_id.x != 0u { return; } atomic_add(s.total, a[t]);", "few invocations"),
        ("atomic_add(counts[t], 1);", "nothing shows"),
        ("var w = 1; if t != 3 { w = a[0] & 1; } atomic_add(counts[t * w], 1);", "nothing shows"),
        ("atomic_add(s.long[a[t]], 1);", "too few"),
        ("atomic_add(p[0], 1); out[t] = q[t];", "`q` may overlap"),
        ("for j in 0..k { atomic_add(p[0], q[j]); }", "`q` may overlap"),
        ("atomic_add(p[0], 1); atomic_max(q[0], t);", "may overlap"),
    ] {
        nvidia(body).says(reason).insts(is_barrier, 0);
    }
    nvidia("out[t] = atomic_add(s.total, 1);").keeps("s");
    group("atomic_add(s.total, 1);").at(Level::O2).keeps("s");
    let cramped = group("for j in 0..k { atomic_add(s.long[a[t]], 1); }");
    cramped.with(|case| case.settings.limits.shared_bytes = 1024).at(Level::O3).says("doesn't fit");
}

#[test]
fn a_buffer_that_may_overlap_can_be_accessed_before_the_updates() {
    // Only one invocation loads the word that it updates, and another applies that update.
    let case = group("let x = q[t]; if t > 58 { atomic_add(p[59], x + 1); }");
    case.binding(Binding::Storage(4), Binding::Storage(3), 0).at(Level::O3).says("summed up");
    let late = group("for j in 0..k { atomic_add(p[0], q[j]); }");
    makes_at_most(&late.no_alias().at(Level::O3), "p", 1);
}

#[test]
fn without_fast_shared_memory_only_registers_gather_updates() {
    let outcome = on(Gpu::Mali, "for j in 0..k { atomic_add(s.total, a[j] + t); }");
    makes_at_most(outcome.insts(is_barrier, 0), "s", 60);
    on(Gpu::Mali, "atomic_add(s.total, t); atomic_add(s.bins[a[t]], 1);")
        .says("no faster")
        .keeps("s");
}

const SUM: &str = "var sum = 0; for j in 0..64 { sum += a[j] / (j + 1); }";

#[test]
fn uniform_work_is_done_once() {
    for gpu in [Gpu::Nvidia, Gpu::Mali] {
        on(gpu, &format!("{SUM} out[t] = sum + t;")).loads("a", 64).says("one invocation does it");
    }
    nvidia(&format!("if t < 50 {{ {SUM} out[t] = sum; }} else {{ out[t] = 1; }}")).loads("a", 64);
    nvidia(&format!("if t > 50 {{ out[t] = 1; return; }} {SUM} out[t] = sum;")).loads("a", 64);
    let twice =
        format!("{SUM} if t > sum + 9 {{ return; }} for j in 0..64 {{ sum += a[j] / (j + 2); }}");
    nvidia(&format!("{twice} out[t] = sum;")).loads("a", 3 * 64);
}

#[test]
fn the_others_do_the_work_where_a_guard_stops_the_first_invocation() {
    let outcome = nvidia(&format!("if t < 58 {{ return; }} {SUM} out[t] = sum;"));
    outcome.says("one invocation does it").keeps("a");
}

#[test]
fn work_that_varies_or_is_cheap_or_reads_what_may_change_stays() {
    for body in [
        "var sum = t; for j in 0..64 { sum += a[j] / (j + 1); } out[t] = sum;",
        "var sum = 0; for j in 0..t { sum += a[j] / (j + 1); } out[t] = sum;",
        "var sum = 0; for j in 0..64 { sum += q[j] / (j + 1); } p[t] = sum;",
        "var sum = 0; for j in 0..64 { sum += flag.at[0] / (j + 1); } out[t] = sum;",
        "out[t] = a[0] / (k + 1) + a[1];",
        &format!("out[t] += 1; if out[t] > 3 {{ return; }} {SUM} counts[t] = sum;"),
    ] {
        nvidia(body).insts(is_barrier, 0);
    }
}
