//! Vectorized kernels against their originals, in the interpreter, whose buffers end with their arrays.

use kerneline_ir::interpret::{self, Check, Data, Traffic};
use kerneline_ir::{Kernel, text};

use super::COARSENING;
use crate::{Gpu, Level, Limits, Settings, optimize};

const SAXPY: &str = "y[i] += 3.0 * x[i];";

fn over_n(body: &str) -> String {
    format!(
        "kernel test(x: f32[n], y: mut f32[n]) workgroup(4) {{ forall i in 0..n {{ {body} }} }}"
    )
}

fn by_hand() -> Settings {
    let mut settings = Settings { limits: Limits::DESKTOP, ..by_cost(Gpu::Nvidia) };
    settings.schedule.coarsening = Some(COARSENING);
    settings
}

fn by_cost(gpu: Gpu) -> Settings {
    Settings { level: Level::O3, gpu, explain: true, ..Settings::default() }
}

struct Outcome {
    /// The names of the arrays that have a view, between spaces.
    viewed: String,
    notes: String,
    /// The accesses where `n` is 32.
    traffic: Traffic,
}

/// Checks a kernel at each small size, and around its tile.
#[track_caller]
fn holds(source: &str, settings: &Settings) -> Outcome {
    let original = text::read(source).unwrap();
    let mut kernel = original.clone();
    let report = optimize(&mut kernel, settings).unwrap();
    let printed = text::print(&kernel);
    let mut check = Check::default();
    check.no_new_loads = true;
    let run = |kernel: &Kernel, n: u32| {
        let mut data = Data::default();
        data.set("m", 3).set("n", n as i32).fill(&original, n.into());
        interpret::compare(&original, kernel, &data, &check)
            .unwrap_or_else(|failure| panic!("{failure}, at {n}\n{printed}"))
    };
    let tile = kernel.workgroup[0] * 4;
    (0..=9).chain(tile - 2..=tile + 5).for_each(|n| _ = run(&kernel, n));
    let traffic = run(&kernel, 32).after;
    assert_eq!(run(&text::read(&printed).unwrap(), 32).after, traffic);
    let viewed = kernel.memories.keys().filter_map(|view| {
        let array = &kernel[kernel.viewed_array(view)?];
        assert!(!array.qualifiers.restrict && !kernel[view].qualifiers.restrict);
        Some(&array.name[..])
    });
    let mut viewed = Vec::from_iter(viewed);
    viewed.sort_unstable();
    let notes = report.remarks.into_iter().map(|remark| remark.reason + "\n").collect();
    Outcome { viewed: viewed.join(" "), notes, traffic }
}

#[track_caller]
fn viewed(source: &str) -> String {
    holds(source, &by_hand()).viewed
}

#[test]
fn saxpy_makes_a_quarter_of_its_accesses() {
    for gpu in [Gpu::Generic, Gpu::Mali, Gpu::Adreno, Gpu::Nvidia] {
        let saxpy = holds(&over_n(SAXPY).replace("workgroup(4)", ""), &by_cost(gpu));
        assert_eq!((saxpy.traffic.total().loads, saxpy.traffic.total().stores), (16, 8), "{gpu:?}");
        assert!(saxpy.notes.contains("`y` is accessed in vectors of four"), "{}", saxpy.notes);
    }
}

#[test]
fn integers_are_vectors_too_but_doubles_are_not() {
    for (element, expected) in [("i32", "x y"), ("u32", "x y"), ("f64", ""), ("vec2<f32>", "")] {
        assert_eq!(viewed(&over_n("y[i] += x[i];").replace("f32", element)), expected);
    }
}

#[test]
fn a_stencil_reads_its_ends_alone() {
    let source = over_n("y[i] = x[i - 1] + x[i] + x[i + 1];").replace("0..n", "4..n - 4");
    let stencil = holds(&source, &by_hand());
    assert_eq!((&stencil.viewed[..], stencil.traffic.total().loads), ("x y", 3 * 6));
}

#[test]
fn lanes_may_come_in_any_order() {
    let reversed = "kernel test(x: i32[16], y: mut i32[16], z: mut i32[32]) workgroup(4) {
        forall i in 0..16 { y[15 - i] = x[i]; z[2 * i] = x[15 - i]; z[2 * i + 1] = i; }
    }";
    assert_eq!(viewed(reversed), "x y z");
}

#[test]
fn rows_need_a_length_that_four_divides() {
    let rows = "kernel test(x: f32[m, n], bias: f32[n], y: mut f32[m, n]) workgroup(2, 2) {
        forall i in 0..m, j in 0..n { y[i, j] = x[i, j] + bias[j]; }
    }";
    let of_length =
        |n: &str| rows.replace("n]", &format!("{n}]")).replace("..n", &format!("..{n}"));
    assert_eq!(viewed(&of_length("12")), "bias x y");
    assert_eq!(viewed(&of_length("14")), "bias");
    assert_eq!(viewed(rows), "bias");
}

#[test]
fn unaligned_and_scattered_elements_stay_single() {
    assert_eq!(viewed(&over_n(SAXPY).replace("0..n", "1..n")), "");
    assert_eq!(viewed(&over_n("y[2 * i] = x[2 * i];").replace("0..n", "0..n / 2")), "");
    assert_eq!(viewed(&over_n(SAXPY).replace("x: f32[n]", "x: f32[n] @offset(first)")), "y");
    assert_eq!(viewed(&over_n(SAXPY).replace("x: f32[n]", "x: f32[n] @strides(step)")), "y");
}

#[test]
fn a_store_that_may_not_happen_stays_single() {
    assert!(!viewed(&over_n("if x[i] > 0.5 { y[i] = 1.0; }")).contains('y'));
}

#[test]
fn a_written_array_is_never_reached_through_both_blocks() {
    // The passes can't tell that `same` is `i`.
    let bodies = [
        "y[i] = x[i]; y[same] += 1.0;",
        "y[same] = 1.0; y[i] += x[i];",
        "y[i] = x[i]; for iteration in 0..n { y[same] += y[i]; }",
        "y[i] = x[i]; atomic_add(y[same], 1.0);",
    ];
    for body in bodies {
        let mixed = holds(&over_n(&format!("let same = i + i32(x[0] * 0.0); {body}")), &by_hand());
        assert_eq!(mixed.viewed, "x", "{body}");
        assert!(mixed.notes.contains("`y` gets no vectors"), "{body}\n{}", mixed.notes);
    }
}

#[test]
fn arrays_that_may_overlap_get_no_view() {
    assert_eq!(viewed(&over_n(SAXPY).replace("f32[n]", "f32[n] @overlaps")), "");
}

#[test]
fn the_last_storage_block_goes_to_the_busiest_array() {
    let mut settings = by_hand();
    settings.limits.storage_blocks = 3;
    let tight = holds(&over_n(SAXPY), &settings);
    assert_eq!(tight.viewed, "y");
    assert!(tight.notes.contains("leaves room for vectors in 1 of 2 arrays"), "{}", tight.notes);
    settings.limits.storage_blocks = 2;
    assert_eq!(holds(&over_n(SAXPY), &settings).viewed, "");
}

#[test]
fn the_cost_model_takes_adjacent_copies_only_for_vectors() {
    let unaligned = over_n(SAXPY).replace("workgroup(4)", "").replace("0..n", "1..n");
    assert!(!holds(&unaligned, &by_cost(Gpu::Mali)).notes.contains("the work of 4 by 1"));
}

#[test]
fn sharing_more_loads_beats_vectors() {
    let matmul = "kernel test(a: f32[m, n], b: f32[n, 8], c: mut f32[m, 8]) {
        forall i in 0..m, j in 0..8 { for p in 0..n { c[i, j] += a[i, p] * b[p, j]; } }
    }";
    let settings = Settings { limits: Limits::DESKTOP, ..by_cost(Gpu::Nvidia) };
    assert_eq!(holds(matmul, &settings).viewed, "");
    assert_eq!(viewed(matmul), "b c");
}
