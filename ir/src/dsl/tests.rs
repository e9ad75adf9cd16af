//! Kernels built from Rust, checked by the interpreter.

use super::{Writer, kernel};
use crate::text::Specialization;
use crate::text::tests::{data, run};
use crate::{AtomicOp, Kernel, Op, Scalar, Type};

fn dispatches(build: impl FnOnce(Writer)) -> Vec<Kernel> {
    kernel("test", build).unwrap().instantiate(&Specialization::default()).unwrap()
}

#[test]
fn a_matrix_product() {
    let kernels = dispatches(|k| {
        let [n] = k.extents(["n"]);
        let (a, c) = (k.input("a", Type::I32, [n, n]), k.output("c", Type::I32, [n, n]));
        k.forall([("i", n), ("j", n)], |[i, j]| {
            let mut element = c.at([i, j]);
            k.for_range("p", 0, n, |p| element += a.at([i, p]) * a.at([p, j]));
        });
    });
    assert_eq!(run(&kernels, &data(&[&[1, 2, 3, 4], &[0; 4]], &[("n", 2)]), 1), [7, 10, 15, 22]);
}

#[test]
fn branches_loops_and_atomics_in_two_dispatches() {
    let kernels = dispatches(|k| {
        let (start, three) = (k.scalar("start", Type::I32), k.value(3));
        let (steps, most) =
            (k.output("steps", Type::I32, [three]), k.output("most", Type::I32, []));
        k.forall([("i", three)], |[i]| {
            let (x, mut count) = (k.var("x", start + i), steps.at([i]));
            k.repeat(|| {
                k.when(x.get().eq(1), || k.break_loop());
                k.branch((x % 2).eq(0), || x.set(x >> 1), || x.set(3 * x + 1));
                count += 1;
            });
        });
        k.forall([("i", three)], |[i]| {
            _ = most.at([]).atomic(AtomicOp::Max, [steps.at([i]).get()])
        });
    });
    let data = data(&[&[0; 3], &[0]], &[("start", 5)]);
    assert_eq!((run(&kernels, &data, 0), run(&kernels, &data, 1)), (vec![5, 8, 16], vec![16]));
}

#[test]
fn a_value_is_loaded_once_and_equal_names_stay_apart() {
    let kernels = dispatches(|k| {
        let out = k.output("out", Type::I32, [k.value(1)]);
        k.forall([("i", k.value(1))], |[i]| {
            let old = out.at([i]).get().named("i");
            out.at([i]).set(100);
            let pair = k.op(Op::Construct(Type::vector(Scalar::I32, 2)), &[i, old]);
            let half = (0.5 * -pair.lane(1).to(Scalar::F32)).abs();
            out.at([i]).set(out.at([i]) + half.to(Scalar::I32));
        });
    });
    assert_eq!(run(&kernels, &data(&[&[8]], &[]), 0), [104]);
}

#[test]
fn a_directive_belongs_to_its_dispatch() {
    let definition = kernel("test", |k| {
        let a = k.input("a", Type::F32, k.extents(["n"]));
        k.forall([], |[]| {});
        k.forall([], |[]| k.prefetch(a, Some("p"), None));
    });
    let directive = definition.unwrap().prefetches()[0].clone();
    assert_eq!((&*directive.array, directive.dispatch), ("a", Some(1)));
}

#[test]
fn a_mistake_names_its_line_of_rust() {
    let mut line = 0;
    let error = kernel("test", |k| {
        let (x, n) = (k.scalar("x", Type::F32), k.scalar("n", Type::I32));
        k.forall([], |[]| (line, _) = (line!(), x * n));
    });
    let error = error.unwrap_err();
    assert_eq!(error.message, "`*` can't take `f32` and `i32`");
    let note = &error.notes.last().unwrap().1;
    assert!(note.contains(&format!("{}:{line}:", file!())), "{note}");
}

#[test]
fn a_value_cannot_leave_its_body() {
    let error = kernel("test", |k| {
        let mut leaked = k.value(0);
        k.forall([], |[]| {
            k.for_range("i", 0, 2, |i| leaked = i);
            k.var("x", leaked);
        });
    });
    assert_eq!(error.unwrap_err().message, "a value is used outside the body that made it");
}
