//! Whole programs: temporaries, extents that are formulas, and the host's loops and branches.

use std::f64::consts::PI;

use kerneline::ir::text;
use kerneline::runtime::{Api, Device, Npy, Order};
use kerneline::{Language, Options, Source, args};

use crate::desk::Desk;
use crate::support;

const POISSON: &str = include_str!("../../examples/poisson.kir");

/// Each way to run a program must print the same, and `check` must pass.
#[track_caller]
fn prints(text: &str, arguments: &str, expected: &str) {
    let desk = Desk::with(&[("k.kir", text)]);
    for way in ["--interpret", "-O2", "-O3"] {
        let out = desk.succeeds(&format!("run {way} k.kir {arguments}")).out;
        assert_eq!(out.trim_end(), expected, "{way}");
    }
    desk.succeeds(&format!("check -O3 k.kir {arguments}"));
}

#[test]
fn conjugate_gradients_solve_a_poisson_problem() {
    // Each product of sines is an eigenvector of the five-point stencil, so a sum of some is solved exactly.
    let (h, w) = (15, 20);
    let (mut f, mut solution) = (vec![0.0; h * w], vec![0.0; h * w]);
    for (a, b, weight) in [(1, 1, 1.0), (2, 3, 0.5), (5, 2, -0.25), (4, 7, 0.125), (9, 1, 0.1)] {
        let angle = |waves: usize, points: usize| PI * waves as f64 / (points + 1) as f64;
        let eigenvalue = |waves, points: usize| {
            (2.0 * (points + 1) as f64 * (angle(waves, points) / 2.0).sin()).powi(2)
        };
        for at in 0..h * w {
            let mode = weight * angle(a * (at / w + 1), h).sin() * angle(b * (at % w + 1), w).sin();
            solution[at] += mode;
            f[at] += mode * (eigenvalue(a, h) + eigenvalue(b, w));
        }
    }
    let desk = Desk::with(&[("poisson.kir", POISSON)]);
    desk.save("f.npy", &[h, w], Order::C, &f);
    for way in ["--interpret", "-O2", "-O3 --fast-math"] {
        desk.succeeds(&format!("run {way} poisson.kir --arg f=f.npy --out u=u.npy"));
        let file = std::fs::File::open(desk.folder.path().join("u.npy")).unwrap();
        let u = Vec::from_iter(Npy::read(file).unwrap().numbers(0));
        let errors = u.iter().zip(&solution).map(|(&u, &exact)| (u - exact).abs());
        assert!(u.len() == h * w && errors.clone().all(|it| it < 1e-3), "{way}: {errors:?}");
    }
}

#[test]
fn a_program_with_a_loop_is_timed_and_tuned() {
    let text = "kernel k(x: f32[n], s: mut f32[]) {
        s[] = 0.0;
        while s[] < 10.0 { forall i in 0..n { s[] += x[i]; } }
    }";
    let desk = Desk::with(&[("k.kir", text)]);
    if support::device(Api::Es).is_some() {
        desk.succeeds("bench -O3 k.kir --arg x=1,2 --budget 0.01");
        desk.succeeds("tune k.kir --arg x=1,2 --budget 0.01 --lanes 8 -o k.schedule");
        assert!(desk.read("k.schedule").contains("kerneline-schedule 2\n"));
        assert_eq!(desk.succeeds("run k.kir --arg x=1,2 --schedule k.schedule").out, "s[] = 12\n");
    }
}

#[test]
fn a_value_between_steps_is_that_of_its_moment() {
    let text = "kernel k(x: mut i32[n]) {
        var sum: i32;
        forall i in 0..n { sum += x[i]; }
        let before = sum;
        let is_large = sum > 5;
        sum = 100;
        var weights: i32[2] = [10, 1];
        var ones: i32[n] = 1;
        forall i in 0..n { if is_large { x[i] = weights[i % 2] * before + sum + ones[i]; } }
    }";
    prints(text, "--arg x=1,2,3", "x[3] = 161 107 161");
}

#[test]
fn counters_reach_steps_and_their_ranges() {
    let text = "kernel k(x: mut i32[n], last: i32 = 3) {
        for k in 0..n {
            if k == 1 { continue; }
            let weight = 10 * k;
            for down in 2..0 step -1 {
                var carry: i32[n - 1];
                forall i in k..n - 1 { carry[i] += weight + down; }
                forall i in k + 1..n { x[i] += carry[i - 1]; }
            }
            if k == last { return; } else { x[0] += 1; }
        }
        x[0] = -1;
    }";
    prints(text, "--arg x=0,0,0,0,0,0", "x[6] = 2 3 3 46 109 109");
    prints(text, "--arg x=0,0,0 --arg last=7", "x[3] = -1 3 3");
}

#[test]
fn data_steers_the_host() {
    let text = "kernel k(x: mut f32[n], halvings: mut i32[]) {
        halvings[] = 0;
        loop {
            var large = 0;
            forall i in 0..n { if x[i] > 1.0 { large += 1; } }
            if large == 0 { break; }
            forall i in 0..large { x[i] /= 2.0; }
            halvings[] += 1;
        }
        while x[0] < 3.0 { forall i in 0..n { x[i] += 1.0; } }
    }";
    prints(text, "--arg x=16,2,0.5", "x[3] = 3 3 2.5\nhalvings[] = 4");
}

#[test]
fn a_loop_calls_kernels_with_values_of_the_device() {
    let text = "
        kernel sum(x: i32[m], total: mut i32[]) { total[] = 0; forall i in 0..m { total[] += x[i]; } }
        kernel add(x: mut i32[m], amount: i32, from: i32) { forall i in from..m { x[i] += amount; } }
        kernel k(x: mut i32[n]) {
            var total: i32;
            for k in 0..2 { sum(x, total); add(x, total + x[1], k); }
        }";
    prints(text, "--entry k --arg x=1,2", "x[2] = 6 27");
}

#[test]
fn an_index_is_checked_inside_a_loop() {
    let text = "kernel k(x: mut i32[n]) { var k = 0; loop { forall { x[k] = k; } k += 1; if k < 0 { break; } } }";
    Desk::with(&[("k.kir", text)]).fails("run k.kir --arg x=1,2,3", "k.kir:1:54");
}

#[test]
fn a_conditional_step_may_leave_an_output_unset() {
    let text = "kernel k(x: i32[n], y: mut i32[n], set: i32) {
        if set > 0 { forall i in 0..n { y[i] = x[i]; } }
        forall i in 0..n { y[i] *= 2; }
    }";
    prints(text, "--arg x=1,2 --arg set=1", "y[2] = 2 4");
    Desk::with(&[("k.kir", text)])
        .fails("run k.kir --arg x=1,2 --arg set=0", "is read and not given");
}

const DIFFERENCES: &str = "kernel k(edges: i32[h, w + 1], cells: mut i32[h, w]) {
    forall i in 0..h, j in 0..w { cells[i, j] = edges[i, j + 1] - edges[i, j]; }
}";

#[test]
fn a_launch_checks_an_extent_that_is_a_formula() {
    let desk = Desk::with(&[("k.kir", DIFFERENCES)]);
    desk.succeeds("check -O3 k.kir");
    desk.fails("run k.kir --arg edges=zeros:2x2 --arg cells=zeros:2x2", "must be 3, but is 2");
    let Some(device) = support::device(Api::Es) else { return };
    let kernel = device.kernel(DIFFERENCES).unwrap();
    let edges = device.array(&[2, 3], &[1, 2, 4, 8, 16, 32]).unwrap();
    let cells = |shape: &[usize]| Device::zeros::<i32>(&device, shape).unwrap();
    let (right, wrong) = (cells(&[2, 2]), cells(&[2, 3]));
    kernel.launch(args![edges, right]).unwrap();
    assert_eq!(right.to_vec::<i32>().unwrap(), [1, 2, 8, 16]);
    let error = kernel.launch(args![edges, wrong]).unwrap_err();
    assert!(error.to_string().contains("must be 4, but is 3"), "{error}");
}

#[test]
fn the_cache_keeps_the_script() {
    let text = "kernel k(x: mut i32[n], times: i32) { for k in 0..times { forall i in 0..n { x[i] += k; } } }";
    let (folder, mut options) = (tempfile::tempdir().unwrap(), support::device_options(Api::Es));
    options.cache_dir = Some(folder.path().into());
    for from_disk in [0, 1] {
        let Some(device) = support::open(&options) else { return };
        let (kernel, x) = (device.kernel(text).unwrap(), device.array(&[2], &[0, 1]).unwrap());
        [4, 0, 2].into_iter().for_each(|times| kernel.launch(args![x, times]).unwrap());
        assert_eq!(x.to_vec::<i32>().unwrap(), [7, 8]);
        assert_eq!(device.counters().glsl_from_disk, from_disk);
    }
}

#[test]
fn each_printed_dispatch_reads_back() {
    for source in [POISSON, DIFFERENCES] {
        let source = Source::new("k.kir", Language::Kir, source);
        for shader in kerneline::compile(&source, &Options::default()).unwrap().shaders {
            let printed = text::print(&shader.kernel.unwrap());
            assert_eq!(text::print(&text::read(&printed).expect(&printed)), printed);
        }
    }
}

#[test]
fn what_a_host_cannot_do_is_refused() {
    let refuses = |body: &str, cause: &str| {
        let text = format!("kernel k(x: mut i32[n], from: i32 = -2000000000) {{ {body} }}");
        let desk = Desk::with(&[("k.kir", &text)]);
        desk.fails("run -O3 k.kir --arg x=1,2", cause);
        desk.fails("run --interpret k.kir --arg x=1,2", cause);
    };
    refuses("for k in 0..2 { forall { break; } }", "outside any loop");
    refuses("for k in 0..2 { var t: i32[k]; forall {} }", "can't work out this length");
    refuses("var t: i32[n - 3]; forall i in 0..n - 3 { x[i] = t[n - 4 - i]; }", "the extent -1");
    refuses("forall i in -2000000000..2000000000 { x[0] = 1; }", "4000000000 iterations");
    refuses("forall i in from..2000000000 { x[0] = 1; }", "4000000000 iterations");
    refuses("forall i in from..2000000000 step 9 { x[0] += 1; }", "4000000000 iterations");
}

#[test]
fn a_number_fills_an_array_without_axes() {
    let text = "kernel k(x: f32[n], s: mut f32[]) { forall i in 0..n { s[] += x[i]; } }";
    let desk = Desk::with(&[("k.kir", text)]);
    assert_eq!(desk.succeeds("run k.kir --arg x=1,2 --arg s=4").out, "s[] = 7\n");
    assert!(desk.succeeds("check k.kir --arg x=1,2").out.contains("atomics 2 -> 2"));
}
