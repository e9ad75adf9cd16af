//! Several iterations of a grid-stride loop load together.

use kerneline_ir::interpret::Binding;
use kerneline_passes::{Gpu, Level};

use crate::support::Case;

/// Two invocations share `12 * n + k` iterations. `p` and `q` overlap, and `q[0]` is `p[2]`.
fn strided(body: &str) -> Case {
    let source = format!(
        "kernel test(
            a: i32[len], b: mut i32[len], out: mut i32[len], p: mut i32[64] @overlaps,
            q: mut i32[62] @overlaps, n: i32, k: i32
        ) workgroup(2) {{
            let end = 12 * n + k;
            let step = i32(2u * group_count.x);
            let t = i32(global_id.x);
            var i = t;
            var sum = 0;
            while i < end {{ {body} i += step; }}
            b[62 + t] = sum;
        }}"
    );
    Case::of(&source).binding(Binding::Storage(4), Binding::Storage(3), 2).with(|case| {
        (case.settings.level, case.settings.gpu) = (Level::O3, Gpu::Nvidia);
        (case.check.no_new_loads, case.inputs) = (true, vec![[0, 0], [0, 7], [1, 1], [4, 3]]);
    })
}

#[test]
fn iterations_load_together_and_write_in_order() {
    for body in [
        "out[i % end] = a[i] + 1;",
        "out[i] += a[a[i]];",
        "sum = sum * 3 + a[i]; out[i] = sum;",
        "if i % 23 != 5 { out[i] = a[i] + a[i + 1]; }",
        "if a[i] > 0 { out[t] = out[t] * 3 + a[i + 1]; }",
        // Iterations meet in these, so the test of their addresses must fail.
        "let at = i / 8 * 2 + t; out[at] = out[at] * 3 + a[i];",
        "out[i + 2] = out[i] * 3 + 1;",
        // The second load stays behind the store.
        "out[i] = a[i]; b[i] = out[i / 4 * 4 + t];",
    ] {
        strided(body).at(Level::O3).says("iterations load together").loops(2);
    }
}

#[test]
fn other_loops_stay() {
    for body in [
        "q[i] = p[i] + 1;",
        "out[i] = i;",
        "if a[i] == 7 { break; } out[i] = a[i];",
        "if a[i] == 7 { return; } out[i] = a[i];",
        "sum = a[sum];",
    ] {
        strided(body).at(Level::O3).loops(1);
    }
    let on_a_phone = strided("out[i] = a[i];").with(|case| case.settings.gpu = Gpu::Mali);
    on_a_phone.at(Level::O3).loops(1);
}
