//! One invocation that does the work of several.

use kerneline_passes::{Coarsening, Gpu, Level};

use crate::support::{Case, Outcome};

/// A kernel with the ids `x` and `y`, whose workgroups of 4 by 4 cover `out[k, n]`.
fn grid(body: &str) -> Case {
    let source = format!(
        "struct Flag {{ is_set: i32 }}
        kernel test(a: i32[len], img: i32[k, n], sums: mut i32[len], out: mut i32[k, n])
            workgroup(4, 4) launch(n, k) {{
            let x = i32(global_id.x);
            let y = i32(global_id.y);
            {body}
        }}"
    );
    let sizes = [[0, 0], [1, 1], [3, 5], [5, 3], [4, 4]];
    Case::of(&source).with(|case| case.inputs = sizes.into())
}

fn by(case: Case, factors: [u32; 3], strided: bool) -> Case {
    let coarsening = Coarsening { factors, strided: [strided; 3] };
    case.with(|case| {
        (case.settings.schedule.coarsening, case.check.no_new_loads) = (Some(coarsening), true)
    })
}

/// Checks several ways to coarsen, and returns the outcome of 2 by 2 adjacent copies.
#[track_caller]
fn coarsened(body: &str) -> Outcome {
    by(grid(body), [4, 1, 1], false).at(Level::O2).workgroup([1, 4, 1]);
    by(grid(body), [1, 2, 1], true).at(Level::O1).workgroup([4, 2, 1]);
    by(grid(body), [2, 2, 1], true).at(Level::O2).workgroup([2, 2, 1]);
    let outcome = by(grid(body), [2, 2, 1], false).at(Level::O2);
    outcome.workgroup([2, 2, 1]).says("does the work of 2 by 2 by 1");
    outcome
}

#[track_caller]
fn refused(body: &str, reason: &str) {
    let (before, after, remarks) = by(grid(body), [2, 2, 1], false).optimized(Level::O3).unwrap();
    assert_eq!(after.workgroup, before.workgroup);
    assert!(remarks.iter().any(|remark| remark.reason.contains(reason)), "{remarks:#?}");
}

#[test]
fn an_exit_that_all_take_leaves_no_copy_behind_in_a_block_that_they_run_apart() {
    coarsened(
        "if x < n && y < k {
            for i in 0..len {
                'step: {
                    if i >= 2 { out[y, x] += 100; break; }
                    for j in 0..len { if img[y, x] > j + 2 { break 'step; } if a[j] > 3 { break; } }
                    out[y, x] += 1;
                }
            }
        }",
    );
}

#[test]
fn copies_along_each_axis_share_their_loads() {
    for (axis, next) in [(0, 1), (1, 2), (2, 0)] {
        for strided in [false, true] {
            let source = format!("kernel test(a: i32[len], out: mut i32[4, 4, 4]) workgroup(2, 2, 2) launch(4, 4, 4) {{
                    let id = global_id;
                    out[id.z, id.y, id.x] = a[id[{next}]] + i32(local_index);
                }}");
            let factors = [0, 1, 2].map(|other| if other == axis { 2 } else { 1 });
            by(Case::of(&source), factors, strided)
                .holds()
                .loads("a", 32)
                .workgroup(factors.map(|factor| 2 / factor));
        }
    }
}

#[test]
fn ids_are_those_of_the_original_invocations() {
    coarsened(
        "if x < n && y < k { out[y, x] = i32(local_index + 16 * local_id.x + 64 * local_id.y);
        out[y, x] += i32(1000 * group_id.x + group_size.y * group_count.y); }",
    )
    .stores("out", 16);
}

#[test]
fn guards_and_early_returns_keep_sharing() {
    coarsened("if x >= n || y >= k { return; } out[y, x] = a[x] * a[y + 32];").loads("a", 16);
    coarsened("if y < k { if x < n { out[y, x] = a[x] * a[y + 32]; } }").loads("a", 16);
    coarsened("if x >= n || y >= k { return; } if img[y, x] > 3 { return; } out[y, x] = a[x];")
        .keeps("out");
    coarsened("if x > 0 && x < n - 1 && y < k { out[y, x] = img[y, x - 1] + img[y, x + 1]; }")
        .keeps("out");
}

#[test]
fn neighbours_share_their_windows() {
    coarsened("if x < n && y < k { out[y, x] = a[x] + a[x + 1] + a[x + 2]; }").loads("a", 16);
    let clamped = coarsened(
        "if x >= n || y >= k { return; }
        for d in -1..2 { out[y, x] += img[y, clamp(x + d, 0, n - 1)]; }",
    );
    clamped.loads("img", 32);
}

#[test]
fn loops_with_shared_bounds_are_interleaved() {
    coarsened("if x < n && y < k { for j in 0..n { out[y, x] += a[j]; } }").loads("a", 16);
    coarsened("if x < n && y < k { for j in 0..x { out[y, x] += a[j]; } }").loads("a", 12);
    coarsened(
        "if x < n && y < k { for j in 0..n { if a[j] == img[y, x] { break; } out[y, x] += 1;
        } }",
    )
    .stores("sums", 0);
}

#[test]
fn each_copy_keeps_its_atomics_and_local_arrays() {
    coarsened("atomic_add(sums[0], 1); if x < n { atomic_max(sums[x + 1], a[y]); }").keeps("sums");
    coarsened(
        "if x < n && y < k { var t: i32[4]; t[x & 3] = y; t[n & 3] += 1;
        out[y, x] = t[a[x] & 3]; }",
    )
    .keeps("out");
}

const EXCHANGE: &str = "shared s: i32[16]; s[local_index] = a[x] + y; barrier;
    let other = s[15 - local_index];";
const SEARCH: &str = "for j in 0..n { if other == j { return; } }
    if x < n && y < k { out[y, x] = other; }";

#[test]
fn barriers_stay_between_all_copies() {
    coarsened(&format!("{EXCHANGE} if x < n && y < k {{ out[y, x] = other; }}")).keeps("s");
    coarsened(&format!("{EXCHANGE} {SEARCH}")).keeps("s");
    coarsened(
        "shared s: i32[16]; var t = x; for j in 0..n { s[local_index] = t + y; barrier;
        t += s[15 - local_index]; barrier; } if x < n && y < k { out[y, x] = t; }",
    )
    .keeps("s");
}

#[test]
fn what_copies_would_not_keep_right_is_refused_with_its_reason() {
    refused("if x < n { barrier; }", "only some invocations may reach this barrier");
    refused(
        &format!("if n == 0 {{ return; }} {EXCHANGE} {SEARCH}"),
        "may leave early after a barrier",
    );
    refused("sums[x] = subgroup_add(x);", "which invocations run together");
    refused("buffer d: Flag @binding(9) @coherent; sums[x] = d.is_set;", "wait for each other");
}

#[test]
fn a_stated_launch_starts_no_further_invocations() {
    let source = "kernel test(out: mut i32[len], n: i32) workgroup(4) launch(4 * n) {
        out[global_id.x] = 9;
    }";
    by(Case::of(source), [2, 1, 1], false).holds().workgroup([2, 1, 1]);
}

#[test]
fn factors_must_divide_the_workgroup() {
    let error = by(grid("sums[0] = 1;"), [3, 1, 1], false).optimized(Level::O3).unwrap_err();
    assert!(error.contains("doesn't divide the workgroup's 4"), "{error}");
}

const PRODUCT: &str = "kernel test(a: i32[n, k], b: i32[k, n], c: mut i32[n, n]) {
    forall i in 0..n, j in 0..n { for p in 0..k { c[i, j] += a[i, p] * b[p, j]; } }
}";

#[test]
fn a_forall_has_a_free_tile_with_ragged_edges() {
    for strided in [false, true] {
        let tiled = by(Case::of(PRODUCT), [3, 2, 1], strided).with(|case| {
            case.settings.schedule.workgroup = Some([2, 3, 1]);
            case.inputs = vec![[0, 2], [1, 0], [1, 1], [5, 2], [7, 2], [6, 2]];
        });
        tiled.holds().workgroup([2, 3, 1]).loads("a", 24).loads("b", 36);
    }
}

/// Neighbours share no load, and no four elements lie side by side.
const UNSHARED: &str = "kernel test(a: f32[n, n], b: mut f32[n, n]) {
    forall i in 0..n { b[i, 0] = sqrt(abs(a[i, 0])); }
}";

#[test]
fn the_cost_model_coarsens_only_where_that_saves_loads() {
    let on = |source, gpu| {
        let case = Case::of(source)
            .with(|case| (case.settings.gpu, case.inputs) = (gpu, vec![[3, 2], [32, 1]]));
        case.at(Level::O3)
    };
    for gpu in [Gpu::Generic, Gpu::Nvidia] {
        let product = on(PRODUCT, gpu);
        product.says("each invocation does the work of");
        assert!(product.run.after.of("a").loads + product.run.after.of("b").loads < 2 * 32 * 32);
        on(UNSHARED, gpu).says("not coarsened");
    }
}

#[test]
fn the_cost_model_leaves_a_walk_along_rows_alone() {
    let product = |element: &str| {
        let source = format!(
            "kernel test(a: i32[len], img: i32[k, n], out: mut i32[k]) workgroup(64) launch(k) {{
                let x = i32(global_id.x);
                if x >= min(k, n) {{ return; }}
                var sum = 0;
                for j in 0..min(min(k, n), len) {{ sum += img[{element}] * a[j] + a[len - 1 - j]; }}
                out[x] = sum;
            }}"
        );
        Case::of(&source).with(|case| case.settings.gpu = Gpu::Nvidia).at(Level::O3)
    };
    product("x, j").says("not coarsened");
    product("j, x").says("each invocation does the work of");
}

#[test]
fn a_gpu_does_not_coarsen_a_loop_whose_sums_stay_in_memory() {
    let sums = |gpu, qualifier: &str| {
        let source = format!(
            "kernel test(a: i32[len], img: i32[k, n], one: mut i32[k, n] {qualifier}, two: mut i32[k, n] {qualifier})
                workgroup(16, 16) launch(n, k) {{
                let x = i32(global_id.x);
                let y = i32(global_id.y);
                if x >= n || y >= k {{ return; }}
                for j in 0..min(k, n) {{
                    one[y, x] += a[4 * x + j] * img[y, j];
                    two[y, x] += a[5 * x + j] * img[y, j];
                }}
            }}"
        );
        let case = Case::of(&source);
        case.with(|case| (case.settings.gpu, case.inputs) = (gpu, vec![[3, 5]])).at(Level::O3)
    };
    sums(Gpu::Nvidia, "@overlaps").says("not coarsened");
    sums(Gpu::Nvidia, "").says("each invocation does the work of");
    sums(Gpu::Llvmpipe, "@overlaps").says("each invocation does the work of");
}

#[test]
fn on_llvmpipe_a_row_of_the_workgroup_keeps_its_lanes_busy() {
    let source = "kernel test(img: i32[k, n], out: mut i32[k, n]) workgroup(16, 16) launch(n, k) {
        let x = i32(global_id.x);
        let y = i32(global_id.y);
        if x >= n || y >= k { return; }
        for j in 0..min(k, n) { out[y, x] += img[y, j] * img[j, x]; }
    }";
    let case = Case::of(source)
        .with(|case| (case.settings.gpu, case.inputs) = (Gpu::Llvmpipe, vec![[3, 5]]));
    case.at(Level::O3).says("in a workgroup of 8 by");
}

#[test]
fn a_matrix_product_is_staged_unasked_where_that_pays() {
    let is_staged = |term: &str, gpu| {
        let source = format!(
            "kernel test(a: i32[k, n], b: i32[n, k], out: mut i32[k, k])
                workgroup(16, 16) launch(k, k) {{
                let x = i32(global_id.x);
                let y = i32(global_id.y);
                if x >= k || y >= k {{ return; }}
                for p in 0..n {{ out[y, x] += {term}; }}
            }}"
        );
        let case = Case::of(&source).with(|case| {
            (case.inputs, case.settings.gpu) = (vec![[0, 2], [1, 1], [19, 17], [17, 3]], gpu)
        });
        case.at(Level::O3);
        let (.., remarks) = case.optimized(Level::O3).unwrap();
        remarks.iter().any(|remark| remark.reason.contains("is prefetched"))
    };
    assert!(is_staged("a[y, p] * b[p, x]", Gpu::Nvidia));
    assert!(!is_staged("a[y, p] * b[p, x]", Gpu::Mali));
    assert!(!is_staged("a[y, p] * b[p, y]", Gpu::Nvidia));
    assert!(!is_staged("a[y, p] * b[p, x] + a[x, p]", Gpu::Nvidia));
}

#[test]
fn an_all_pairs_loop_is_staged_unasked() {
    let is_staged = |term: &str| {
        let source = format!(
            "kernel test(a: i32[n], b: i32[n], out: mut i32[n]) workgroup(64) launch(n) {{
                let x = i32(global_id.x);
                if x >= n {{ return; }}
                for p in 0..n {{ out[x] += {term}; }}
            }}"
        );
        let case = Case::of(&source).with(|case| {
            (case.inputs, case.settings.gpu) = (vec![[0, 2], [1, 1], [70, 70]], Gpu::Nvidia)
        });
        case.at(Level::O3);
        let (.., remarks) = case.optimized(Level::O3).unwrap();
        remarks.iter().any(|remark| remark.reason.contains("is prefetched"))
    };
    assert!(is_staged("(a[p] - a[x]) * b[p]"));
    // Nothing says that `b` is long.
    assert!(!is_staged("a[x] * b[p]"));
    assert!(!is_staged("a[p] * a[(p + x) % n]"));
}
