//! Shared memory that invocations may race on keeps its accesses, and all other is optimized.

use kerneline_ir::{InstKind, Space};
use kerneline_passes::Level;

use crate::support::Case;

fn group(body: &str) -> Case {
    Case::of(&format!(
        "kernel test(a: i32[len], out: mut i32[len], n: i32, k: i32) workgroup(8) {{
            shared s: i32[32];
            let t = i32(local_id.x);
            for j in 0..4 {{ s[4 * t + j] = a[t]; }}
            barrier;
            {body}
        }}"
    ))
}

#[test]
fn loads_that_another_invocation_may_overwrite_all_stay() {
    for body in [
        "s[t] += s[t + 4]; s[t] += s[t + 2]; s[t] += s[t + 1]; out[t] = s[t];",
        "let x = s[t + 1]; s[t] = 1; out[t] = x + s[t + 1];",
        "s[0] = t; out[t] = s[0];",
        "if t == 0 { s[0] = -1; } else { while s[0] >= 0 { out[t] += 1; } }",
        "let x = s[0]; atomic_add(s[a[t]], 1); out[t] = x + s[0];",
        "for j in 0..n { out[t] += s[t + j] + s[t + j]; barrier; s[t + j] = j; }",
        "for j in 0..n { out[t] += s[t + j] + s[t + j]; s[t + j] = j; }",
    ] {
        for level in [Level::O1, Level::O2, Level::O3] {
            let (before, after, _) = group(body).optimized(level).unwrap();
            let [old, new] = [&before, &after].map(|kernel| {
                let is_load = |&inst: &_| matches!(kernel.insts[inst].kind, InstKind::Load(memory) if kernel[memory].space == Space::Shared);
                kernel.walk(kernel.body).filter(is_load).count()
            });
            assert_eq!(old, new, "{body}");
        }
    }
}

#[test]
fn loads_that_barriers_or_indices_protect_are_merged() {
    for (body, loads) in [
        ("out[t] = s[t + 1] + s[t + 1];", 8),
        ("s[t] += 1; s[t] *= 2; out[t] = s[t];", 8),
        ("if t < 4 { s[t] += s[t + 4] + s[t + 4]; } barrier; out[t] = s[0];", 16),
        ("let x = s[t + 1] + s[t + 1]; barrier; s[t] = x; barrier; out[t] = s[0];", 16),
        (
            "var h = k; while h > 0 { if t < h { s[t] += s[t + h] + s[t + h]; } barrier; h /= 2; } out[t] = s[0];",
            16,
        ),
    ] {
        group(body).holds().loads("s", loads);
    }
}
