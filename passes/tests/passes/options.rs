//! `--set`, `--fast-math`, and the register budget of `--gpu`.

use kerneline_ir::Op;
use kerneline_passes::Gpu;

use crate::support::{Case, case, holds};

#[test]
fn a_known_uniform_is_compiled_in() {
    let known = |body| {
        case(body)
            .with(|case| {
                case.settings.known = vec![("n".into(), 5.into()), ("len".into(), 64.into())];
                case.inputs = vec![[5, 0], [5, 3]];
            })
            .holds()
    };
    known("for j in 0..n { grid[j, k] = size(a); }").loops(0).loads("n", 0).loads("len", 0);
    known("for j in 0..k { c[j] = n; }").loops(1);
}

#[test]
fn floats_are_reassociated_only_with_fast_math_and_never_if_precise() {
    let fast = |body| case(body).with(|case| case.settings.fast_math = true).holds();
    let factored = "f[0] = f[1] * f[2] + f[1] * f[3];";
    holds(factored).ops(&[Op::Mul], 2);
    fast(factored).ops(&[Op::Mul], 1);
    fast("f[0] = precise(f[1] * f[2] + f[1] * f[3]);").ops(&[Op::Mul], 2);
    fast("f[0] = f[1] / 4.0;").ops(&[Op::Div], 0);
    holds("f[0] = f[1] * 0.0 + 0.0;").ops(&[Op::Mul, Op::Add], 2);
}

#[test]
fn reuse_answers_to_the_register_budget() {
    let each =
        |line: &str| -> String { (0..30).map(|i| line.replace('#', &i.to_string())).collect() };
    let copy = each("w[#] = x[#];");
    let bodies = [
        format!("{copy} barrier; {copy}"),
        format!("for j in 0..n {{ {copy} barrier; }}"),
        format!("for j in 0..n {{ {} }}", each("w[#] += j;")),
    ];
    for body in bodies {
        let source = format!(
            "kernel test(x: vec4<i32>[len], w: mut vec4<i32>[len], n: i32) workgroup(1) {{ {body} }}"
        );
        let on = |gpu| Case::of(&source).with(|case| case.settings.gpu = gpu).holds();
        assert_eq!(on(Gpu::Nvidia).run.after.total().loads, 30, "{body}");
        assert!(on(Gpu::Mali).says("register budget").run.after.total().loads > 30, "{body}");
    }
}
