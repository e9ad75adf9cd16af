//! Evaluation of the vector and matrix operations, by the formulas of the GLSL specification.

use crate::{Constant, Type};

pub(super) fn dot(a: &Constant, b: &Constant) -> f64 {
    a.floats().zip(b.floats()).map(|(a, b)| a * b).sum()
}

pub(super) fn length(x: &Constant) -> f64 {
    libm::sqrt(dot(x, x))
}

/// `a * x + b * y`.
fn combine(a: f64, x: &Constant, b: f64, y: &Constant) -> Constant {
    Constant::from_floats(x.ty(), x.floats().zip(y.floats()).map(|(x, y)| a * x + b * y))
}

pub(super) fn distance(x: &[&Constant], ty: Type) -> Constant {
    Constant::from_floats(ty, [length(&combine(1.0, x[0], -1.0, x[1]))])
}

pub(super) fn normalize(x: &[&Constant], ty: Type) -> Constant {
    let length = length(x[0]);
    Constant::from_floats(ty, x[0].floats().map(|lane| lane / length))
}

pub(super) fn cross(x: &[&Constant], ty: Type) -> Constant {
    let term = |i: usize, j: usize| x[0].float(i % 3) * x[1].float(j % 3);
    Constant::from_floats(ty, (0..3).map(|i| term(i + 1, i + 2) - term(i + 2, i + 1)))
}

pub(super) fn face_forward(x: &[&Constant], ty: Type) -> Constant {
    let sign = if dot(x[2], x[1]) < 0.0 { 1.0 } else { -1.0 };
    Constant::from_floats(ty, x[0].floats().map(|lane| sign * lane))
}

pub(super) fn reflect(x: &[&Constant], _: Type) -> Constant {
    combine(1.0, x[0], -2.0 * dot(x[1], x[0]), x[1])
}

pub(super) fn refract(x: &[&Constant], ty: Type) -> Constant {
    let (cosine, ratio) = (dot(x[1], x[0]), x[2].float(0));
    let k = 1.0 - ratio * ratio * (1.0 - cosine * cosine);
    if k < 0.0 {
        Constant::zero(ty)
    } else {
        combine(ratio, x[0], -(ratio * cosine + libm::sqrt(k)), x[1])
    }
}

fn entry(matrix: &Constant, column: usize, row: usize) -> f64 {
    matrix.float(column * usize::from(matrix.ty().rows) + row)
}

fn tabulate(ty: Type, entry: impl Fn(usize, usize) -> f64) -> Constant {
    let rows = usize::from(ty.rows);
    Constant::from_floats(ty, (0..ty.lanes()).map(|at| entry(at / rows, at % rows)))
}

pub(super) fn product(x: &[&Constant], ty: Type) -> Constant {
    let inner = 0..usize::from(x[1].ty().rows);
    if x[0].ty().is_matrix() {
        tabulate(ty, |column, row| {
            inner.clone().map(|k| entry(x[0], k, row) * entry(x[1], column, k)).sum()
        })
    } else {
        tabulate(ty, |_, column| {
            inner.clone().map(|k| x[0].float(k) * entry(x[1], column, k)).sum()
        })
    }
}

pub(super) fn outer_product(x: &[&Constant], ty: Type) -> Constant {
    tabulate(ty, |column, row| x[0].float(row) * x[1].float(column))
}

pub(super) fn transpose(x: &[&Constant], ty: Type) -> Constant {
    let (rows, columns) = (usize::from(ty.rows), usize::from(ty.columns));
    Constant::from_bits(ty, (0..ty.lanes()).map(|at| x[0].bits()[at % rows * columns + at / rows]))
}

/// The determinant of a square matrix without the columns and rows whose bits are set.
fn minor(matrix: &Constant, columns_out: u8, rows_out: u8) -> f64 {
    let kept = |out: u8| (0..usize::from(matrix.ty().rows)).filter(move |at| out >> at & 1 == 0);
    let Some(column) = kept(columns_out).next() else { return 1.0 };
    let term = |row: usize| {
        entry(matrix, column, row) * minor(matrix, columns_out | 1 << column, rows_out | 1 << row)
    };
    kept(rows_out).enumerate().map(|(nth, row)| alternate(nth) * term(row)).sum()
}

fn alternate(nth: usize) -> f64 {
    if nth.is_multiple_of(2) { 1.0 } else { -1.0 }
}

pub(super) fn determinant(x: &[&Constant], ty: Type) -> Constant {
    Constant::from_floats(ty, [minor(x[0], 0, 0)])
}

pub(super) fn inverse(x: &[&Constant], ty: Type) -> Constant {
    let determinant = minor(x[0], 0, 0);
    tabulate(ty, |column, row| {
        alternate(column + row) * minor(x[0], 1 << row, 1 << column) / determinant
    })
}
