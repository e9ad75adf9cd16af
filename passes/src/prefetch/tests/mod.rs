//! Prefetched kernels against their originals, in the interpreter, which also finds races, reads of
//! cells that were never filled, and divergent barriers.

mod control;
mod footprints;
mod generated;
mod refusals;
mod storage;

use kerneline_ir::interpret::{self, Check, Comparison, Data, Scope};
use kerneline_ir::{Barrier, Diagnostic, Inst, InstKind, Kernel, Space, text};

use super::Prefetcher;
use crate::analysis::uniformity::divergent_barriers;
use crate::{Level, Prefetch, Settings, optimize};

const MATMUL: &str = "kernel matmul(a: f32[m, k], b: f32[k, n], c: mut f32[m, n]) workgroup(4, 2) {
    forall i in 0..m, j in 0..n {
        var sum = 0.0;
        for p in 0..k { sum += a[i, p] * b[p, j]; }
        c[i, j] = sum;
    }
}";

/// A kernel whose body has the ids `x` and `y`, in workgroups of 4 by 2 that cover `out` and more.
fn with_body(body: &str) -> String {
    format!(
        "kernel test(a: i32[128], grid: i32[24, 24], keys: i32[128], out: mut i32[h, w], k: i32)
            workgroup(4, 2) launch(w + 4, h + 2) {{
            let x = i32(global_id.x);
            let y = i32(global_id.y);
            {body}
        }}"
    )
}

/// The same for the invocations inside `out`, with a variable `s` that is stored there.
fn summing(body: &str) -> String {
    with_body(&format!("if x < w && y < h {{ var s = 0; {body} out[y, x] = s; }}"))
}

/// Requests as the command takes them, between spaces.
fn requests(text: &str) -> Vec<Prefetch> {
    text.split(' ').map(|request| request.parse().unwrap()).collect()
}

fn stage(
    kernel: &mut Kernel,
    asked: &str,
    settings: &Settings,
) -> Result<Vec<Diagnostic>, Diagnostic> {
    let mut prefetcher = Prefetcher::new(kernel, settings);
    requests(asked).iter().try_for_each(|request| prefetcher.add_prefetch(request))?;
    prefetcher.apply()
}

/// What the pass alone makes of a kernel.
struct Staged {
    kernel: Kernel,
    warnings: Vec<Diagnostic>,
    /// The run at the largest size.
    run: Comparison,
}

impl Staged {
    fn cells(&self) -> u32 {
        let shared = self.kernel.memories.values().filter(|data| data.space == Space::Shared);
        shared.filter_map(|data| data.ty.length()).sum()
    }

    fn barriers(&self) -> usize {
        let is_barrier =
            |&inst: &Inst| self.kernel[inst].kind == InstKind::Barrier(Barrier::Workgroup);
        self.kernel.walk(self.kernel.body).filter(is_barrier).count()
    }
}

#[track_caller]
fn compare(before: &Kernel, after: &Kernel) -> Comparison {
    let mut check = Check::default();
    check.scope = Some(Scope::Workgroup);
    (check.options.spoil_open_results, check.options.steps) = (true, 1 << 24);
    let run = |[rows, columns, inner]: [i32; 3]| {
        let mut data = Data::default();
        data.set("h", rows).set("m", rows).set("w", columns).set("n", columns).set("k", inner);
        interpret::compare(before, after, data.fill(before, 1), &check).unwrap_or_else(|failure| {
            panic!(
                "{failure}, at {rows}, {columns}, {inner}\n{}",
                [before, after].map(text::print).concat()
            )
        })
    };
    let [.., largest] = [[0, 0, 0], [1, 1, 1], [2, 4, 0], [2, 3, 16], [5, 9, 17]].map(run);
    largest
}

/// Checks the pass alone, and in the pipeline at each level.
#[track_caller]
fn holds_with(source: &str, asked: &str, settings: &Settings) -> Staged {
    let original = text::read(source).unwrap();
    for level in [Level::O1, Level::O2] {
        let (mut kernel, mut settings) = (original.clone(), Settings { level, ..settings.clone() });
        settings.schedule.prefetches = requests(asked);
        optimize(&mut kernel, &settings).unwrap_or_else(|error| panic!("{error}, at {level:?}"));
        assert!(compare(&original, &kernel).after.total().loads > 0);
    }
    let mut kernel = original.clone();
    let warnings = stage(&mut kernel, asked, settings).unwrap();
    assert_eq!(divergent_barriers(&kernel), [], "{}", text::print(&kernel));
    Staged { run: compare(&original, &kernel), kernel, warnings }
}

#[track_caller]
fn holds(source: &str, asked: &str) -> Staged {
    let staged = holds_with(source, asked, &Settings::default());
    assert!(staged.cells() > 0 && staged.warnings.is_empty(), "{:?}", staged.warnings);
    staged
}
