//! Index checks: which are proved away, and what the others report.

use kerneline_ir::interpret::{self, Binding, Data};
use kerneline_ir::text;
use kerneline_passes::checks::{CLEAR_STATUS, check_indices};
use kerneline_passes::{Gpu, Level, Settings, optimize, optimize_program};

fn kernel(body: &str) -> kerneline_ir::Kernel {
    let params = "x: i32[n], grid: i32[m, n], y: mut i32[n], k: i32";
    text::read(&format!("kernel test({params}) {{ forall i in 0..n {{ {body} }} }}")).unwrap()
}

#[test]
fn guards_loops_and_clamps_prove_indices() {
    for body in [
        "y[i] = x[i];",
        "for p in 0..m { y[i] += grid[p, i]; }",
        "if k >= 0 && k < n { y[i] = x[k]; }",
        "if i > 0 { y[i] = x[i - 1]; }",
        "y[i] = x[max(i - 1, 0)] + x[min(i + 1, n - 1)] + x[clamp(k, 0, n - 1)];",
        "let v = vec4<i32>(i); y[i] = v[k & 3];",
    ] {
        let mut checked = kernel(body);
        assert_eq!(check_indices(&mut checked, &mut Vec::new()), None, "{body}");
        assert_eq!(text::print(&checked), text::print(&kernel(body)));
    }
}

#[test]
fn the_first_index_out_of_range_is_reported_and_not_used() {
    for (body, array, axis, index, length) in [
        ("y[i] = x[i + 1];", "x", None, 4, 4),
        ("y[i] = x[max(i - 1, k)];", "x", None, 9, 4),
        ("if k >= 0 { y[i] = x[k] + x[k + 1]; }", "x", None, 9, 4),
        ("if i < 3 { y[i] = grid[i, 0]; }", "grid", Some(0), 2, 2),
        ("if i == 0 { return; } y[i] = x[i + 1];", "x", None, 4, 4),
        ("y[i - 1] = 1;", "y", None, -1, 4),
        ("var j = 0; while x[j] != 1234 { j += 1; } y[i] = j;", "x", None, 4, 4),
    ] {
        let (mut checked, mut checks, mut data) = (kernel(body), Vec::new(), Data::default());
        data.set("n", 4).set("m", 2).set("k", 9).fill(&checked, 0);
        let status = check_indices(&mut checked, &mut checks).unwrap();
        let status = Binding::of(&checked[status]).unwrap();
        optimize(&mut checked, &Settings::default()).unwrap();
        data.bind(status.clone(), CLEAR_STATUS);
        // The interpreter would stop at an access out of bounds.
        interpret::run(&checked, &mut data, &Default::default()).unwrap();
        let report = data.words(&status).unwrap();
        let check = &checks[report[0] as usize - 1];
        let found = (check.array.as_deref(), check.axis, report[1] as i32, report[2]);
        assert_eq!(found, (Some(array), axis, index, length), "{body}");
    }
}

#[test]
fn checked_steps_still_cooperate_and_report() {
    let row =
        "var top = grid[i, k]; for j in 0..n { top = max(top, grid[i, j]); } y[i % n] += top;";
    let gather =
        "var sum = 0; for j in 0..n { sum += grid[i, j] * x[j + k - 1]; } y[i % n] += sum;";
    // Only one lane sees the bad index, and all would then fail at `y[-1]`.
    let spoiled = "var sum = 0; for j in 0..n { sum += min(grid[i, j], 0) + min(x[select(j == 7, k, 0)], 0); \
        sum += i32(j == 7 && k >= n); } y[i - 100 * sum] += 1;".to_owned();
    for (body, words) in [
        (row, "invocations share each long row"),
        (gather, "invocations share each long row"),
        (&spoiled, "invocations share each long row"),
        ("y[grid[i, 0] % 2 + k] += 1;", "a copy of `y` in shared memory"),
        ("y[0] += grid[i, k];", "summed up in registers"),
    ] {
        let params = "x: i32[n], grid: i32[m, n], y: mut i32[n], k: i32";
        let source = format!("kernel test({params}) {{ forall i in 0..m {{ {body} }} }}");
        let mut checked = text::parse(&source, 0).unwrap()[0].lower(&Default::default()).unwrap();
        let written = checked.dispatches().into_owned();
        let status = check_indices(&mut checked, &mut Vec::new()).unwrap();
        let status = Binding::of(&checked[status]).unwrap();
        let mut settings = Settings::default();
        (settings.level, settings.gpu, settings.explain) = (Level::O3, Gpu::Nvidia, true);
        settings.limits.storage_blocks = 8;
        let (kernels, reports): (Vec<_>, Vec<_>) =
            optimize_program(checked.clone(), &settings).unwrap().into_iter().unzip();
        let remarks = Vec::from_iter(reports.iter().flat_map(|it| &it.remarks));
        assert!(remarks.iter().any(|it| it.reason.contains(words)), "{body}: {remarks:#?}");

        let run = |kernels: &[kerneline_ir::Kernel], k: i32| {
            let mut data = Data::default();
            data.set("n", 40).set("m", 3).set("k", k).fill(&checked, 0);
            data.bind(status.clone(), CLEAR_STATUS);
            for kernel in kernels {
                interpret::run(kernel, &mut data, &Default::default()).unwrap();
            }
            [&Binding::Storage(2), &status].map(|it| data.words(it).unwrap().to_vec())
        };
        assert_eq!(run(&kernels, 1), run(&written, 1), "{body}");
        let [_, report] = run(&kernels, 40);
        assert!(report[0] != 0 && report[1] >= 40 && report[2] == 40, "{body}: {report:?}");
    }
}
