//! The precision that each operation gets, and which operations are `precise`.

use kerneline::ir::Precision::{self, High, Low, Medium};
use kerneline::ir::{InstKind, Op};

use super::{memory, read};

const DECLARATIONS: &str =
    "uniform lowp float low; uniform mediump float medium; uniform highp float high;
    uniform mediump int count; uniform bool truth; uniform sampler2D colors;
    struct S { mediump float m; }; uniform S s;
    const highp float WIDE = 4096.5;
    mediump float narrow(float x) { return x; }";

/// Whether each use of an operation is `precise`, with its precision.
fn uses(version: &str, body: &str, wanted: Op) -> Vec<(Precision, bool)> {
    let module = read(version, &format!("{DECLARATIONS} void main() {{ {body} }}"));
    let kernel = &module.unwrap_or_else(|error| panic!("{error}")).kernel;
    let found = kernel.walk(kernel.body).filter_map(|inst| match kernel[inst].kind {
        InstKind::Op { op, precise } if op == wanted => {
            Some((kernel[kernel[inst].results[0]].precision, precise))
        }
        _ => None,
    });
    found.collect()
}

#[test]
fn an_operation_has_the_highest_precision_among_its_operands() {
    for (body, op, precision) in [
        ("high + low;", Op::Add, High),
        ("highp float x = medium + low;", Op::Add, Medium),
        ("low + 1.0;", Op::Add, Low),
        ("medium + WIDE;", Op::Add, High),
        ("medium + WIDE * 2.0;", Op::Add, High),
        ("s.m + 1.0;", Op::Add, Medium),
        ("narrow(high) + 1.0;", Op::Add, Medium),
        ("medium < 1.0;", Op::Lt, Medium),
        ("texture(colors, vec2(high)) + 1.0;", Op::Add, Low),
        ("textureSize(colors, 0) + 1;", Op::Add, High),
        ("floatBitsToInt(medium) + 1;", Op::Add, High),
        ("count << o[0];", Op::Shl, Medium),
        ("precision mediump float; float x = high; x + x;", Op::Add, Medium),
        ("{ precision mediump float; } float x = low; x + x;", Op::Add, High),
    ] {
        assert_eq!(uses("310 es", body, op), [(precision, false)], "{body}");
    }
}

#[test]
fn without_any_it_has_that_of_its_consumer() {
    for (body, op, precision) in [
        ("medium * (float(truth) + 1.0);", Op::Add, Medium),
        ("high * (float(truth) + 1.0);", Op::Add, High),
        (
            "struct T { float h; mediump float m; }; T t = T(float(truth) + 1e5, medium);",
            Op::Add,
            High,
        ),
        ("o[0] = 1 << count;", Op::Shl, High),
        ("o[0] |= 1 << findMSB(o[1]);", Op::Shl, High),
        ("low * vec2(low)[int(truth) + 0];", Op::Add, High),
    ] {
        assert_eq!(uses("310 es", body, op), [(precision, false)], "{body}");
    }
}

#[test]
fn a_sampler_is_as_precise_as_the_parameters_that_it_is_passed_to() {
    let rest = "uniform sampler2D raised; uniform mediump sampler2D kept;
        float wide(highp sampler2D s) { return texture(s, vec2(0)).x; }
        float narrow(lowp sampler2D s) { return texture(s, vec2(0)).x; }
        void main() { o[0] = int(wide(raised) + narrow(kept)); }";
    let kernel = &read("310 es", rest).unwrap().kernel;
    assert_eq!(["raised", "kept"].map(|name| memory(kernel, name).precision), [High, Medium]);
}

#[test]
fn the_desktop_ignores_precision() {
    assert_eq!(uses("430", "medium + low;", Op::Add), [(High, false)]);
}

#[test]
fn precise_reaches_back_through_variables_and_no_further() {
    let body = "float t = high * high, other = high * low;
        if (truth) t = t * medium;
        precise float sum = narrow(t) + high;
        o[0] = int(sum * other);";
    let precise: Vec<_> = uses("320 es", body, Op::Mul).iter().map(|it| it.1).collect();
    assert_eq!(precise, [true, false, true, false]);
    assert_eq!(uses("320 es", "float t; precise t; t = high + low;", Op::Add), [(High, true)]);
}
