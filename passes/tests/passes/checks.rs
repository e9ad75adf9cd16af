//! Index checks: which are proved away, and what the others report.

use kerneline_ir::interpret::{self, Binding, Data};
use kerneline_ir::text;
use kerneline_passes::checks::{CLEAR_STATUS, check_indices};
use kerneline_passes::{Settings, optimize};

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
