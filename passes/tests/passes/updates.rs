//! Updates in a `forall`: which stay atomic, which become plain, and which writes are refused.

use kerneline_ir::interpret::{self, Binding, Data};
use kerneline_ir::{InstKind, Kernel, Op, text};
use kerneline_passes::Level;

use crate::support::{Case, Outcome};

fn program(body: &str) -> Case {
    Case::of(&format!(
        "kernel test(
            a: i32[len], u: mut i32[len], grid: mut i32[side, side], s: mut i32[], v: mut vec2<i32>[len],
            d: mut f64[len], p: mut i32[8] @overlaps, q: mut i32[8] @overlaps, n: i32, k: i32
        ) {{ {body} }}"
    ))
}

/// The interpreter finds the race if an atomic goes that must stay.
#[track_caller]
fn has_atomics(count: usize, body: &str) -> Outcome {
    let outcome = program(body).holds();
    program(body).at(Level::O0).insts(|kind| matches!(kind, InstKind::Atomic(..)), count);
    outcome
}

#[test]
fn an_update_of_the_iterations_own_element_is_plain() {
    for body in [
        "forall i in 0..n { u[i] += a[i]; }",
        "forall i in 1..n { u[n - i] *= 3; u[n - i] -= 1; }",
        "forall { for j in 0..n { s[] += a[j]; } }",
        "forall i in 0..n { u[2 * i] += 1; u[2 * i + 1] += 2; }",
        "forall i in 0..n { u[i + k] += 1; }",
        "forall i in 0..n { u[i] += 1; u[i + n] += 1; }",
        "forall i in 0..n { for j in 0..k { grid[i, j] += a[j]; } }",
        "forall i in 0..n { grid[i, a[i] % 6] += 1; }",
        "forall i in 0..n, j in 0..k { u[i * k + j] += 1; }",
        "forall i in 1..n, j in 1..k + 1 { u[i * (k + 2) + j] += 1; }",
        "forall h in 0..2, i in 0..n, j in 0..k { u[(h * n + i) * k + j] += 1; }",
        "forall g in 0..2, h in 0..2, i in 0..n, j in 0..k { u[((g * 2 + h) * n + i) * k + j] += 1; }",
        "forall i in 0..n { for j in i * k..min((i + 1) * k, 12) { u[j] += 1; } }",
        "forall i in 0..side { for j in i..30 step side { u[j] += 1; } }",
        "forall t in 0..n * side { grid[t / side, t % side] += 1; }",
        "forall i in 0..n { for j in 0..4 { u[4 * i + j] ^= 5; } }",
        "forall i in 0..n { if i == k { s[] += 1; } }",
        "forall i in 0..n { if i > 0 { return; } s[] += 1; }",
        "forall i in 0..n { if i % 2 == 0 { u[i / 2] += 1; } }",
        "forall i in 0..n { u[i + a[0]] += 1; }",
        "forall i in k + 1..n, j in k + 1..n { grid[i, j] -= grid[i, k] * grid[k, j]; }",
        "forall i in 0..n { d[i] += 1.0; v[i] += vec2(1, 2); v[i].yx <<= 1u; }",
        "forall i in 0..n { p[i] += 1; }",
        "forall i in 0..n { grid[0, i] = atomic_max(u[i], 3); }",
    ] {
        has_atomics(0, body);
    }
}

#[test]
fn an_update_that_iterations_may_share_is_atomic() {
    for (count, body) in [
        (1, "forall i in 0..n { s[] += a[i]; }"),
        (1, "forall i in 0..n { u[a[i]] -= 1; }"),
        (1, "forall i in 0..n { s[] *= a[i] + 1; }"),
        (1, "forall i in 0..n { u[i / 2] |= i; }"),
        (1, "forall i in 0..n { u[i % 3] += 1; }"),
        (1, "forall i in 0..n { u[i * k] += 1; }"),
        (1, "forall i in 0..n { u[min(i, 2)] += 1; }"),
        (1, "forall i in 0..n, j in 0..k { u[i] += a[j]; }"),
        (1, "forall i in 0..n, j in 0..k { u[i + j] += 1; }"),
        (1, "forall i in 0..n, j in 0..k + 1 { u[i * k + j] += 1; }"),
        (2, "forall i in 0..n { u[i] += 1; u[i + 1] += 1; }"),
        (1, "forall i in 0..n { for j in 0..5 { u[4 * i + j] += 1; } }"),
        (1, "forall i in 0..n { for j in i..9 { u[j] += 1; } }"),
        (1, "forall i in 0..n { var j = i; while j < 20 { u[j] += 1; j += a[j] + 1; } }"),
        (1, "forall i in 0..n { if a[i] == a[0] { s[] += 1; } }"),
        (2, "forall i in 0..n { v[a[i]] += vec2(i, 1); }"),
        (2, "forall i in 0..n { p[i] += 1; q[i] += 1; }"),
        // Arithmetic that wraps on purpose.
        (
            1,
            "forall i in 0..n { var h = u32(i) * 2654435761u; h ^= h >> 15; if i32(h) < 0 { s[] += 1; } }",
        ),
        (1, "forall i in 0..n { if bitcast<i32>(bitcast<u32>(f32(a[i] - 9))) < 0 { s[] += 1; } }"),
        (
            1,
            "forall i in 0..n { if (u32(a[i]) | 0xffffffffu >> u32(k / 9)) + 1u == 0u { s[] += 1; } }",
        ),
        (
            1,
            "forall i in 0..n { let lo = 0xffffffffu ^ u32(k / 9); if u32(i) + lo < lo { s[] += 1; } }",
        ),
        (1, "forall i in 0..n { let x = max(a[i] << 28, 0); if x * 8 < 0 { s[] += 1; } }"),
        (1, "forall i in 0..n { u[u32(i) * 0x80000001u >> 31u] += 1; }"),
        (1, "forall i in 0..n { u[u32(i) * 1664525u >> 30u] += 1; }"),
        (1, "forall i in 0..n { u[i * -2147483648 * 2 + (i & 1)] += 1; }"),
        (1, "forall i in 0..n { if u32(i - 4) > 0u { s[] += 1; } }"),
    ] {
        has_atomics(count, body);
    }
}

#[test]
fn a_write_that_meets_another_iteration_is_refused_with_an_example() {
    for (body, words) in [
        ("forall i in 1..n { u[i] = u[i - 1]; }", "writes `u[1]` here while another reads it"),
        ("forall i in 1000..n { u[i] = u[i - 1000]; }", "writes `u[1000]`"),
        ("forall i in 1..n { u[i] += u[i - 1]; }", "updates `u[1]` here while another reads it"),
        ("forall i in 0..n { s[] = s[] + a[i]; }", "writes `s[]`"),
        ("forall i in 0..n { s[] = a[i]; }", "while another writes it"),
        ("forall i in 0..n { s[] += a[i]; u[i] = s[]; }", "updates `s[]`"),
        ("forall i in 0..n { u[i] = u[i] / u[0]; }", "writes `u[0]`"),
        ("forall i in 0..n { u[i] = u[n - 1 - i]; }", "n = 2"),
        ("forall i in 0..n { u[i] = u[i + k]; }", "k = "),
        ("forall i in 0..n { if a[i] > s[] { s[] = a[i]; } }", "writes `s[]`"),
        ("forall i in 0..n { if a[i] > 0 { s[] = i; } }", "writes `s[]`"),
        ("forall i in 0..n, j in 0..n { grid[i, j] = grid[j, i]; }", "writes `grid["),
        ("forall i in 0..n, j in 0..k { u[i] = a[j]; }", "while another writes it"),
        ("forall i in 0..n, j in 1..k { u[i * k + j] = u[i * k + j - 1]; }", "reads it"),
        ("forall i in 0..n { for j in 0..i { u[i] += u[j]; } }", "reads it"),
        ("forall i in 0..n { u[i] = 0; u[i + 1] = 1; }", "while another writes it"),
        ("forall i in 0..n { if f32(k) > 0.5 { s[] = s[] + a[i]; } }", "writes `s[]`"),
        ("forall i in 1..n { if f32(a[i]) > f32(a[i - 1]) { s[] = s[] + 1; } }", "writes `s[]`"),
        ("forall i in 1..n { if a[0] > 0 { u[i] = u[i - 1]; } }", "writes `u[1]`"),
        ("forall i in 1..n { if i % 1000 != 0 { u[i] = u[i - 1]; } }", "writes `u[1]`"),
        ("forall i in 0..n { d[a[i]] *= 3.0; }", "there is no atomic for `f64`"),
    ] {
        let error = program(body).optimized(Level::O0).map(drop).expect_err(body);
        assert!(error.contains(words), "{body}: {error}");
    }
}

#[test]
fn writes_that_stay_apart_are_accepted() {
    for body in [
        "forall i in 0..n { u[i] = u[i] + 1; }",
        "forall i in 0..n / 2 { let t = u[i]; u[i] = u[n - 1 - i]; u[n - 1 - i] = t; }",
        "forall i in 0..n { u[i + n] = u[i]; }",
        "forall i in 0..n { u[2 * i] = u[2 * i + 1]; }",
        "forall i in 0..n { grid[k + 1, i] = grid[k, i] + grid[k, i + 1]; }",
        "forall i in 0..n, j in 0..n { if j < i { grid[i, j] = grid[j, i]; } }",
        "forall i in 1..n, j in 1..n { if (i + j) % 2 == k { grid[i, j] += grid[i - 1, j] + grid[i, j - 1]; } }",
        "forall i in 0..n { if i & 1 == 0 && a[i] > 0 { u[i] = u[i + 1]; } }",
        "forall i in 0..n { if i % (2 * k + 2) == 0 { u[i] += u[i + k + 1]; } }",
        "forall i in 0..n { if k > 1 { u[i] = 1; } else { u[i + 1] = 2; } }",
        "forall i in 0..n { if a[0] == 1 { u[i] = 1; } if a[0] == 2 { u[i + 1] = 2; } }",
        "forall i in 1..n { if a[i] > 3 { if a[i - 1] <= 3 { u[i] = u[i - 1]; } } }",
        "forall i in 0..n, j in 0..n { if a[i] > 3 { grid[i, j] = 1; } else { grid[i, j + 1] = 2; } }",
        "forall i in 0..n { if i == n - 1 { s[] = a[i]; } }",
        "forall i in 0..n { if a[i] > 2 { s[] = 1; } }",
        "forall i in 0..n, j in 0..k { u[i] = a[i] * 2; }",
        "forall i in 0..n { u[i / 2] = a[i / 2] + 1; }",
        "forall i in 0..n, j in 0..k { var t = 0; for c in 0..n { t += a[i + c]; } u[i] = t; }",
        "forall i in 0..n { u[i * (k + 1)] = a[i]; }",
        "forall i in 2000000000 + k..-2000000000 { s[] = i; }",
    ] {
        program(body).holds();
    }
}

#[test]
fn a_counter_stops_at_the_end_of_its_type() {
    for (range, iterations) in [
        ("0..2147483647 - n step 1000000000", 3),
        ("0..2147483647 step 1000000000", 3),
        ("0..2147483647 - n step 1000000000 + k", 3),
        ("0..-2147483647 + n step -1000000000", 3),
        ("0u..4294967295u - u32(n) step 2000000000u", 3),
        ("2147483640..2147483647 step 2", 4),
        ("10..0 step k - 6", 4),
        ("0..10 step k - 6", 0),
    ] {
        let outcome =
            program(&format!("forall {{ s[] = 0; for j in {range} {{ s[] += 1; }} }}")).holds();
        let total = outcome.run.results.words(&Binding::Storage(3));
        assert_eq!(total, Some(&[iterations][..]), "{range}");
    }
    has_atomics(0, "forall { for j in 0..len - 1 step 16 { s[] += 1; } }").ops(&[Op::Min], 0);
}

/// An index or a condition's operand, from `i`, `j`, a loop's `c` and the uniforms.
fn expression(rng: &mut fastrand::Rng, depth: u32) -> String {
    let leaves = ["i", "i", "j", "j", "c", "k", "n", "1", "2", "a[i]"];
    if depth == 0 {
        return rng.choice(leaves).unwrap().into();
    }
    let (x, y, small) = (expression(rng, depth - 1), expression(rng, depth - 1), rng.u8(2..5));
    match rng.u8(..12) {
        0..3 => format!("({x} + {y})"),
        3 => format!("({x} - {y})"),
        4 => format!("({x} * {small} + {y})"),
        5 => format!("({x} * k + {y})"),
        6 => format!("({x} / {small})"),
        7 => format!("({x} % {small})"),
        8 => format!("({x} & 3)"),
        9 => format!("min({x}, {y})"),
        _ => x,
    }
}

#[test]
fn generated_updates_race_neither_more_nor_less_than_is_found() {
    let (mut rng, mut seen) = (fastrand::Rng::with_seed(1), [0; 3]);
    for _ in 0..500 {
        let mut statement = || {
            let [index, other, x, y] = [2, 2, 1, 1].map(|depth| expression(&mut rng, depth));
            let access = match rng.u8(..5) {
                0 => format!("u[{index} + 100] = u[{other} + 100] + 1;"),
                _ => format!("u[{index} + 100] += i + 1;"),
            };
            match rng.choice(["<", "==", "!=", "", ""]).unwrap() {
                "" => access,
                test => format!("if {x} {test} {y} {{ {access} }}"),
            }
        };
        let body = [statement(), statement()][..rng.usize(1..=2)].join(" ");
        let columns = rng.choice(["1", "k"]).unwrap();
        let source = format!(
            "kernel test(a: i32[8], u: mut i32[400], n: i32, k: i32) {{
                forall i in 0..n, j in 0..{columns} {{ for c in 0..2 {{ {body} }} }}
            }}"
        );
        let program = text::read(&source).unwrap();
        let races = |kernel: &Kernel| {
            [[2, 0], [4, 1], [3, 3], [5, 2]].into_iter().any(|[n, k]| {
                let mut data = Data::default();
                data.set("n", n).set("k", k).fill(&program, 0);
                interpret::run(kernel, &mut data, &Default::default()).is_err()
            })
        };
        match kerneline_passes::dispatches(&program, &Default::default()) {
            Ok(mapped) => {
                assert_eq!(races(&mapped[0]), races(&program), "{source}");
                let is_atomic = |inst| matches!(mapped[0].insts[inst].kind, InstKind::Atomic(..));
                seen[usize::from(mapped[0].walk(mapped[0].body).any(is_atomic))] += 1;
            }
            Err(error) => {
                // The example must be a race for the interpreter too.
                let mut data = Data::default();
                for name in ["n", "k"] {
                    let value = error.message.split(&format!("{name} = ")).nth(1).unwrap_or("0");
                    data.set(name, value.split(',').next().unwrap().parse::<i32>().unwrap());
                }
                let outcome = interpret::run(&program, data.fill(&program, 0), &Default::default());
                let depends_on_data =
                    source.contains("a[i]") || error.message.contains("another writes");
                assert!(outcome.is_err() || depends_on_data, "{error}: {source}");
                seen[2] += 1;
            }
        }
    }
    assert!(seen.iter().all(|&count| count > 15), "{seen:?}");
}

#[test]
fn an_unsigned_index_that_may_wrap_keeps_its_atomic() {
    let update =
        |index: &str| format!("forall i in 0..n {{ if i % 256 == 0 {{ u[{index}] += 1; }} }}");
    has_atomics(1, &update("u32(i) * 16777216u"));
    has_atomics(1, &update("i32(u32(i) << 24u)"));
    has_atomics(1, &update("i32(u32(i) << 24u) + 1"));
    has_atomics(0, &update("u32(i) * 3u"));
    has_atomics(0, &update("u32(i) * 2u"));
}
