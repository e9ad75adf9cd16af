//! Calls, imports, steps, structs, reductions and random numbers in `.kir`, from the command line.

use crate::desk::Desk;
use crate::support;

/// Runs `k.kir` on a driver at each level, and has the interpreter check it.
#[track_caller]
fn gives(desk: &Desk, args: &str, expected: &str) {
    for level in ["-O0", "-O2", "-O3"] {
        assert_eq!(
            desk.succeeds(format!("run {level} k.kir {args}").trim_end()).out,
            expected,
            "{level}"
        );
    }
    desk.succeeds(format!("check k.kir {args}").trim_end());
}

fn desk(source: &str) -> Desk {
    Desk::with(&[("k.kir", source)])
}

const LIBRARY: &str = "
    kernel dot<T>(a: T[n], b: T[n], s: mut T[]) {
        forall { s[] = 0; }
        forall i in 0..n { s[] += a[i] * b[i]; }
    }
    kernel scale(x: mut f32[n], by: f32 = 2.0) { forall i in 0..n { x[i] *= by; } }
    kernel one(x: mut f32[4]) workgroup(1) { x[0] = 1.0; }";

#[test]
fn a_kernel_calls_kernels_and_is_the_entry() {
    let main =
        "kernel main(v: mut f32[m], s: mut f32[]) { scale(v); scale(v, 0.25); dot(v, v, s); }";
    let desk = Desk::with(&[("k.kir", &format!("{}{main}", LIBRARY.rsplit_once('\n').unwrap().0))]);
    gives(&desk, "--arg v=2,4,6", "v[3] = 1 2 3\ns[] = 14\n");
    assert_eq!(desk.succeeds("run k.kir --entry scale --arg x=1").out, "x[1] = 2\n");
}

#[test]
fn a_wrong_call_of_a_kernel_is_refused() {
    for (body, cause) in [
        ("dot(u, v, s);", "may not have the length"),
        ("dot(u, u);", "takes 3 arguments"),
        ("scale(u);", "`u` is read-only"),
        ("scale(s);", "with 1 axis"),
        ("main(u, v, s);", "called from within itself"),
        ("one(v);", "has no `forall`"),
        ("forall { scale(v); }", "can't be called here"),
    ] {
        let source =
            format!("{LIBRARY} kernel main(u: f32[m], v: mut f32[n], s: mut f32[]) {{ {body} }}");
        desk(&source).fails("k.kir --entry main", cause);
    }
}

#[test]
fn each_import_is_read_once_and_listed() {
    let desk = Desk::with(&[
        (
            "k.kir",
            r#"import "a.kir"; import "b.kir"; kernel main(v: mut f32[m]) { scale(v, twice(G)); }"#,
        ),
        ("a.kir", &format!(r#"import "b.kir"; import "k.kir"; {LIBRARY}"#)),
        ("b.kir", "const G = 1.5; fn twice(import: f32) -> f32 { return 2.0 * import; }"),
    ]);
    gives(&desk, "--arg v=1,2", "v[2] = 3 6\n");
    desk.succeeds("k.kir -o k.comp --depfile k.d");
    assert!(desk.read("k.d").contains("k.kir a.kir b.kir"), "{}", desk.read("k.d"));
    desk.write("b.kir", "const G = 2.5; fn twice(x: f32) -> f32 { return 2.0 * x; }");
    gives(&desk, "--arg v=1,2", "v[2] = 5 10\n");
    desk.write("b.kir", "const G = 1.5;\nfn twice(x: f32) -> f32 { return y; }");
    desk.fails("k.kir", "b.kir:2:34");
    desk.write("b.kir", r#"import "c.kir";"#);
    desk.fails("k.kir", "can't find the imported file `c.kir`");
}

#[test]
fn a_forall_with_a_step_visits_what_a_for_does() {
    let source = |step: &str| {
        format!(
            "kernel k(x: mut i32[8], a: i32, b: i32, s: i32) {{
            forall i in 0..8 {{ x[i] = 0; }}
            forall i in a..b step {step} {{ x[i] = 1; }}
        }}"
        )
    };
    for (a, b, s, marks) in [
        (1, 7, 3, "0 1 0 0 1 0 0 0"),
        (1, 8, 3, "0 1 0 0 1 0 0 1"),
        (7, 2, -2, "0 0 0 1 0 1 0 1"),
        (7, 2, 2, "0 0 0 0 0 0 0 0"),
        (2, 7, -1, "0 0 0 0 0 0 0 0"),
        (2, i32::MAX, i32::MAX, "0 0 1 0 0 0 0 0"),
    ] {
        for step in ["s".to_owned(), s.to_string()] {
            gives(
                &desk(&source(&step)),
                &format!("--arg a={a} --arg b={b} --arg s={s}"),
                &format!("x[8] = {marks}\n"),
            );
        }
    }
    desk(&source("0")).fails("k.kir", "a step can't be 0");
    let red = "kernel k(u: mut f32[n]) { forall i in 1..n step 2 { u[i] = u[i - 1]; } }";
    gives(&desk(red), "--arg u=1,2,3,4,5", "u[5] = 1 1 3 3 5\n");
}

#[test]
fn arrays_hold_structs() {
    let desk = desk(
        "struct Particle { mass: f32, v: vec3<f32>, hits: i32[2] }
        kernel k(p: mut Particle[n], sum: mut Particle[]) {
            forall i in 0..n { p[i].v += p[i].mass; p[i].hits[1] = i; }
            forall { sum[].mass = 0.0; sum[].v = vec3(0.0); sum[].hits[0] = 0; sum[].hits[1] = 0; }
            forall i in 0..n { sum[].mass += p[i].mass; sum[].v += p[i].v; sum[].hits[0] += 1; }
        }",
    );
    gives(
        &desk,
        "--arg p=1,2,3,4,5,6,10,20,30,40,50,60",
        "p[2, 6] = 1 3 4 5 5 0 10 30 40 50 50 1\nsum[6] = 11 33 44 55 2 0\n",
    );
    assert!(desk.succeeds("k.kir --emit json").out.contains(r#""hits""#));
    let glsl = desk.succeeds("k.kir").out;
    support::assert_valid_glsl(glsl.split("// ====").last().unwrap().split_once('\n').unwrap().1);
}

#[test]
fn min_and_max_reduce_in_plain_form() {
    let desk = desk(
        "fn bin(x: f32) -> i32 { return i32(x < 0.0); }
        kernel k(x: f32[n], top: mut f32[], lo: mut f32[2]) {
            forall i in 0..n {
                top[] = max(x[i], top[]);
                lo[bin(x[i])] = min(min(lo[bin(x[i])], x[i]), 50);
            }
        }",
    );
    gives(&desk, "--arg x=3,-1,7,-4,2 --arg top=-9 --arg lo=99,99", "top[] = 7\nlo[2] = 2 -4\n");
    desk.fails("run k.kir --arg x=-3,-1 --arg lo=9,9", "`top`");
    let shifted = "kernel k(u: mut f32[n]) { forall i in 1..n { u[i] = max(u[i - 1], 0.0); } }";
    self::desk(shifted).fails("k.kir", "while another reads it");
}

#[test]
fn pi_takes_the_type_of_its_use() {
    let source = "const TAU = 2 * PI;
        kernel k(a: mut f32[], b: mut f64[], c: mut i32[]) { forall { a[] = PI; b[] = TAU; let PI = 3; c[] = PI; } }";
    gives(&desk(source), "", "a[] = 3.1415927\nb[] = 6.283185307179586\nc[] = 3\n");
}

#[test]
fn random_bits_are_those_of_philox() {
    let source = "kernel k(x: mut u32[3], seed: i32) { forall {
        x[0] = random_u32(seed, 0);
        x[1] = random_u32(seed - 1, -1, -1);
        x[2] = random_u32(seed + 0x13198a2e, 0x243f6a88, 0x85a308d3);
    } }";
    // The known answers of Random123.
    let [a, b, c] = [0xff1d_ae59_u32, 0x2c3f_628b, 0xdd7c_e038];
    gives(&desk(source), "--arg seed=0", &format!("x[3] = {a} {b} {c}\n"));
    desk("kernel k(x: mut f32[]) { forall { x[] = random(1.5, 0); } }")
        .fails("k.kir", "a seed or a counter");
}

#[test]
fn random_numbers_have_their_distributions_moments() {
    let desk = desk(
        "kernel k(m: mut f32[6], seed: i32) { forall i in 0..2000 { for j in 0..10 {
            let u = random(seed, i, j);
            let z = random_normal(seed + 1, i, j);
            m[0] += u;
            m[1] += u * u;
            m[2] += u * random(seed, i + 1, j);
            m[3] += z;
            m[4] += z * z;
            m[5] += f32(abs(z) < 1.0);
        } } }",
    );
    let out = desk.succeeds("run k.kir --arg seed=7").out;
    let means = Vec::from_iter(
        out.split_whitespace().skip(2).map(|sum| sum.parse::<f64>().unwrap() / 20_000.0),
    );
    // Each mean, and the standard deviation of one draw.
    let moments =
        [(0.5, 0.29), (1.0 / 3.0, 0.3), (0.25, 0.3), (0.0, 1.0), (1.0, 1.42), (0.6827, 0.47)];
    for (at, (mean, deviation)) in moments.into_iter().enumerate() {
        assert!((means[at] - mean).abs() < 4.0 * deviation / 20_000_f64.sqrt(), "{out}");
    }
}

#[test]
fn doubles_are_updated_whichever_iterations_meet() {
    let desk = desk(
        "kernel k(x: f64[n], k: i32[n], s: mut f64[], h: mut vec2<f64>[2], top: mut f64[], lo: mut f64[2]) {
            forall { top[] = -9.0; lo[0] = 9.0; lo[1] = 9.0; }
            forall i in 0..n {
                s[] += x[i];
                h[k[i]] -= vec2(x[i], 1.0);
                top[] = max(top[], x[i]);
                lo[k[i]] = min(x[i], lo[k[i]]);
            }
        }",
    );
    gives(
        &desk,
        "--arg x=1.5,-4294967296.25,0,8589934592.5,-4294967296.5,8589934592.75 --arg k=0,1,0,0,1,1",
        "s[] = 8589934594\nh[2, 2] = -8589934594 -3 0 -3\ntop[] = 8589934592.75\nlo[2] = 0 -4294967296.5\n",
    );
}

#[test]
fn a_double_that_two_rows_or_two_updates_share_loses_nothing() {
    let product = desk(
        "kernel k(u: f64[n], r: i32[m], c: mut f64[m, m]) {
            forall i in 0..m, j in 0..m, p in 0..n - m + 1 { c[r[i], j] += u[i + p] * u[j + p]; }
        }",
    );
    gives(&product, "--arg u=1,2,3 --arg r=0,0", "c[2, 2] = 13 21 0 0\n");
    let cross = desk(
        "kernel k(x: f64[n], s: mut f64[n, n]) {
            forall i in 0..3, j in 0..n { s[1, j] += x[j]; s[j, 0] += x[j]; }
        }",
    );
    gives(&cross, "--arg x=1,10", "s[2, 2] = 3 0 33 30\n");
}

#[test]
fn a_sum_of_doubles_keeps_their_range_and_precision() {
    let desk = desk("kernel k(x: f64[n], s: mut f64[]) { forall i in 0..n { s[] += x[i]; } }");
    let sum = |args: &str| -> f64 {
        let out = desk.succeeds(&format!("run k.kir {args}")).out;
        out.trim().rsplit(' ').next().unwrap().parse().unwrap()
    };
    for (terms, expected) in [
        ("1e308,-2.5e307,1e-300", 1e308 - 2.5e307),
        ("1e-300,3e-300", 1e-300 + 3e-300),
        ("1e20,0.1,-1e20", 0.1),
        ("1,-inf", f64::NEG_INFINITY),
    ] {
        let found = sum(&format!("--arg x={terms}"));
        assert!(found == expected || (found / expected - 1.0).abs() < 1e-12, "{terms}: {found}");
    }
    assert!(sum("--arg x=inf,1,-inf").is_nan());
    desk.write(
        "k.kir",
        "kernel k(s: mut f64[], n: i32) { forall i in 0..n { s[] += f64(i) * 0.1; } }",
    );
    for level in ["-O0", "-O2", "-O3"] {
        let found = sum(&format!("{level} --arg n=1000001"));
        assert!((found / 50_000_050_000.0 - 1.0).abs() < 1e-13, "{level}: {found}");
    }
}

#[test]
fn an_update_of_a_double_that_cannot_be_deferred_is_refused() {
    for (body, cause) in [
        ("d[k[i]] *= 2.0;", "but sums, minima and maxima"),
        ("y[i] = atomic_add(d[k[i]], 1.0);", "that gives the old value"),
        ("d[k[i]] += d[k[i] + 1];", "beside other accesses"),
        ("y[i] = 1.0; d[k[i]] = max(d[k[i]], y[i]);", "reads what it has written"),
    ] {
        let source = format!(
            "kernel k(k: i32[n], y: mut f64[n], d: mut f64[m]) {{ forall i in 0..n {{ {body} }} }}"
        );
        desk(&source).fails("k.kir", cause);
    }
}

#[test]
fn a_function_may_return_an_old_double_that_its_caller_drops() {
    let source = "
        fn add(d: mut f64[], x: f64) -> f64 { if x > 0.0 { return atomic_add(d[], x); } return x; }
        kernel k(x: f64[n], d: mut f64[]) { forall i in 0..n { let old = add(d, x[i]); } }";
    let kernel = kerneline::ir::text::read(source).unwrap();
    let is_old =
        |value| kernel.definition(value).is_some_and(|inst| kernel[inst].kind.written().is_some());
    assert!(kernel.joins().into_iter().any(|(_, from)| is_old(from)));
    assert_eq!(desk(source).succeeds("run k.kir --interpret --arg x=1,-2,4").out, "d[] = 5\n");
}

#[test]
fn an_imported_kernel_sums_doubles_in_a_host_loop() {
    let desk = desk(
        r#"import "blas.kir";
        kernel halve(x: mut f64[n], count: mut i32[]) {
            var square: f64;
            dot(x, x, square);
            while square > 1.0 {
                forall i in 0..n { x[i] *= 0.5; }
                dot(x, x, square);
                count[] += 1;
            }
        }"#,
    );
    let library = tempfile::tempdir().unwrap();
    std::fs::write(library.path().join("blas.kir"), LIBRARY).unwrap();
    let args = format!("-I {} --arg x=3,4 --arg count=0", library.path().display());
    gives(&desk, &args, "x[2] = 0.375 0.5\ncount[] = 3\n");
}
