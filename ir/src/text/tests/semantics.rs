//! What programs compute, by the interpreter.

use super::{data, instantiate, run};
use crate::text::{ArrayOrder, Layout, Specialization, parse};
use crate::{Launch, Type};

/// Checks what a body, which runs once, leaves in `out`.
#[track_caller]
fn check_with(items: &str, body: &str, expected: &[i32]) {
    let text = format!("{items} kernel test(out: mut i32[n]) {{ forall {{ {body} }} }}");
    let data = data(&[&vec![0; expected.len()]], &[("n", expected.len() as i32)]);
    let words = run(&instantiate(&text).unwrap(), &data, 0);
    assert_eq!(words.iter().map(|&word| word as i32).collect::<Vec<_>>(), expected, "{body}");
}

#[track_caller]
fn check(body: &str, expected: &[i32]) {
    check_with("", body, expected);
}

#[test]
fn expressions() {
    for (expression, value) in [
        ("1 + 2 * 3 - 4", 3),
        ("20 - 5 - 3", 12),
        ("20 - (5 - 3)", 18),
        ("1 << 2 + 1", 8),
        ("6 & 3 | 8 ^ 1", 11),
        ("-7 / 2", -3),
        ("-7 % 3", -1),
        ("-8 >> 1", -4),
        ("i32(0xffff_fff8u >> 28)", 15),
        ("2147483647 + n", i32::MIN),
        ("-2147483648", i32::MIN),
        ("- -n", 1),
        ("!0", -1),
        ("i32(1 < 2 && !(2 <= 1) || false)", 1),
        ("i32(f32(7) / 2 * 2)", 7),
        ("i32(-2.9)", -2),
        ("i32(1.5e1)", 15),
        ("bitcast<i32>(1.0)", 0x3f80_0000),
        ("clamp(9, 0, n) + max(n, 3) + abs(-4)", 8),
        ("select(n == 1, 5, 6)", 5),
        ("i32(dot(vec3(1.0, 2.0, 3.0), vec3(2.0)))", 12),
        ("(vec4(vec2(1, 2), 3, n) * 2).wzyx[1]", 6),
        ("i32(mat_mul(mat2x2(vec2(1.0, 2.0), vec2(3.0, 4.0)), vec2(1.0, 1.0)).y)", 6),
        ("size(out)", 1),
    ] {
        check(&format!("out[0] = {expression};"), &[value]);
    }
}

#[test]
fn the_right_of_a_short_circuit_may_be_out_of_bounds() {
    check("if n < 1 && out[5] == 0 { out[0] = 1; } else { out[0] = 2; }", &[2]);
    check("if n == 1 || out[5] == 0 { out[0] = 1; }", &[1]);
}

#[test]
fn a_let_keeps_the_value_that_it_loaded() {
    check("out[0] = 3; let old = out[0]; out[0] = 4; out[1] = old;", &[4, 3]);
}

#[test]
fn an_inner_name_hides_an_outer_one_until_its_body_ends() {
    check("let x = 1; { let x = x + 1; out[0] = x; } out[1] = x;", &[2, 1]);
}

#[test]
fn variables_start_as_zero_in_every_iteration() {
    check("for i in 0..2 { var a: i32[2]; a[i] += 5; out[i] = a[0] + a[1]; }", &[5, 5]);
    check("var v = vec2(1, 2); v.yx = v; v.x *= 10; out[0] = v.x; out[1] = v.y;", &[20, 1]);
    check("var a: i32[3] = [4, 5, 6]; out[0] = a[n];", &[5]);
}

#[test]
fn loops() {
    check("for i in 1..6 step 2 { out[0] = out[0] * 10 + i; }", &[135]);
    check("for i in 3..0 step -1 { out[0] = out[0] * 10 + i; }", &[321]);
    check("for i in 3..3 { out[0] = 1; }", &[0]);
    check("out[0] = 3; for i in 0..out[0] { out[0] += 1; }", &[6]);
    check(
        "var x = 27; while x != 1 { x = select(x % 2 == 0, x / 2, 3 * x + 1); out[0] += 1; }",
        &[111],
    );
    check("for i in 0..9 { if i == 1 { continue; } if i == 4 { break; } out[0] += i; }", &[5]);
    check(
        "'rows: for i in 0..3 { for j in 0..3 { if j > i { continue 'rows; } out[0] += 1; } }",
        &[6],
    );
    check("'all: loop { loop { out[0] += 1; break 'all; } }", &[1]);
    check("out[0] = 1; if n == 1 { return; } out[0] = 2;", &[1]);
}

#[test]
fn constructs_give_results() {
    check("let x: i32 = if n > 0 { yield 4; } else { yield 5; } out[0] = x;", &[4]);
    let sum =
        "let total: i32 = loop (i = 0, sum = 0) { if i == 4 { break sum; } yield i + 1, sum + i; }";
    check(&format!("{sum} out[0] = total;"), &[6]);
}

#[test]
fn functions_copy_values_and_refer_to_arrays() {
    let items = "
        const STEP = 2;
        fn twice<T>(x: T) -> T { return x + x; }
        fn find(a: i32[length], x: i32) -> i32 {
            for i in 0..length { if a[i] == x { return i; } }
            return -1;
        }
        fn bump(a: mut i32[_], i: i32) { a[i] += STEP; }";
    let body = "bump(out, 1); out[0] = find(out, 2) + i32(twice(1.5)); out[2] = find(out, 9);";
    check_with(items, body, &[4, 2, -1]);
}

#[test]
fn structs_and_tables() {
    let items = "struct Pair { low: i32, high: i32[2] }";
    check_with(items, "var p: Pair = [1, [2, 3]]; out[0] = p.low + p.high[n];", &[4]);
    check("table squares: i32[3] = [0, 1, 4]; out[0] = squares[n + 1];", &[4]);
}

#[test]
fn a_forall_of_any_rank_makes_each_iteration_once() {
    let text = "kernel count(out: mut i32[a, b, c, d]) {
        forall i in 0..a, j in 1..b, k in 0..c, l in 0..d { out[i, j, k, l] += 1 + i; }
    }";
    let data = data(&[&[0; 2 * 3 * 5 * 17]], &[("a", 2), ("b", 3), ("c", 5), ("d", 17)]);
    let expected: Vec<u32> = [0, 1, 1, 0, 2, 2].iter().flat_map(|&x| [x; 5 * 17]).collect();
    assert_eq!(run(&instantiate(text).unwrap(), &data, 0), expected);
}

#[test]
fn two_reversed_ranges_make_no_iterations() {
    let text = "kernel none(out: mut i32[n]) {
        forall i in 3..n, j in 3..n, k in 0..1, l in 0..1 { atomic_add(out[0], 1); }
    }";
    assert_eq!(run(&instantiate(text).unwrap(), &data(&[&[0]], &[("n", 1)]), 0), [0]);
}

#[test]
fn each_forall_sees_what_the_one_before_it_wrote() {
    let text = "kernel twice(a: mut i32[n], b: mut i32[n]) {
        let last = n - 1;
        forall i in 0..n { a[i] = i; }
        forall i in 0..n { b[i] = a[last - i]; }
    }";
    let kernels = instantiate(text).unwrap();
    assert_eq!([&kernels[0].name, &kernels[1].name], ["twice_0", "twice_1"]);
    assert_eq!(run(&kernels, &data(&[&[0; 3], &[0; 3]], &[("n", 3)]), 1), [2, 1, 0]);
}

#[test]
fn the_contiguous_axis_runs_along_x() {
    let text = "kernel place(out: mut i32[h, w]) { forall i in 0..h, j in 0..w { out[i, j] = 10 * i + j; } }";
    let definition = &parse(text, 0).unwrap()[0];
    let data = data(&[&[0; 6]], &[("h", 2), ("w", 3)]);
    for (order, along_x, expected) in
        [(ArrayOrder::C, 3, [0, 1, 2, 10, 11, 12]), (ArrayOrder::Fortran, 2, [0, 10, 1, 11, 2, 12])]
    {
        let mut choices = Specialization::default();
        choices.layouts.insert("out".into(), Layout { order, ..Layout::default() });
        let kernels = definition.instantiate(&choices).unwrap();
        assert_eq!(run(&kernels, &data, 0), expected);
        let kernels = kernels[0].dispatches();
        let Launch::Forall { counts, .. } = &kernels[0].launch else { panic!("not a forall") };
        assert_eq!(counts[0].evaluate(&|m| if kernels[0][m].name == "h" { 2 } else { 3 }), along_x);
    }
}

#[test]
fn types_and_constants_specialize() {
    let text = "kernel fill<T = i32>(out: mut T[N], const N: i32 = 1, const X: T = 7) {
        forall i in 0..N { out[i] = X / 2; }
    }";
    let definition = &parse(text, 0).unwrap()[0];
    let (data, mut choices) = (data(&[&[0; 2]], &[]), Specialization::default());
    assert_eq!(run(&definition.instantiate(&choices).unwrap(), &data, 0), [3, 0]);
    choices.types.insert("T".into(), Type::F32);
    assert_eq!(choices.set(definition.signature(), "N", "2"), Ok(true));
    assert_eq!(choices.set(definition.signature(), "out", "2"), Ok(false));
    assert_eq!(run(&definition.instantiate(&choices).unwrap(), &data, 0), [3.5_f32.to_bits(); 2]);
}

#[test]
fn a_workgroup_shares_memory_across_a_barrier() {
    let text = "kernel mirror(out: mut i32[n]) workgroup(4) launch(n) {
        shared ids: u32[4];
        ids[local_index] = global_id.x;
        barrier;
        out[global_id.x] = i32(ids[group_size.x - 1 - local_id.x]);
    }";
    let words = run(&instantiate(text).unwrap(), &data(&[&[0; 8]], &[("n", 8)]), 0);
    assert_eq!(words, [3, 2, 1, 0, 7, 6, 5, 4]);
}

#[test]
fn atomics_take_floats() {
    let text = "kernel add(total: mut f32[]) { forall i in 0..5 { atomic_add(total[], f32(i)); } }";
    assert_eq!(run(&instantiate(text).unwrap(), &data(&[&[0]], &[]), 0), [10_f32.to_bits()]);
}

#[test]
fn a_directive_belongs_to_the_forall_around_it() {
    let text = "kernel two(a: f32[n], b: f32[n]) {
        prefetch a;
        forall i in 0..n {}
        forall i in 0..n { prefetch b over p tile 8; }
    }";
    let definitions = parse(text, 0).unwrap();
    let directives = definitions[0].prefetches().iter();
    let found: Vec<_> =
        directives.map(|p| (&*p.array, p.over.as_deref(), p.tile, p.dispatch)).collect();
    assert_eq!(found, [("a", None, None, None), ("b", Some("p"), Some(8), Some(1))]);
}
