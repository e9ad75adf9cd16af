//! Builds the operations that a target lacks from those that it has.
//!
//! ```text
//! x rem y      =>    x - y * (x / y)
//! m + n        =>    mat2(m[0] + n[0], m[1] + n[1])
//! log10(x)     =>    log2(x) * 0.30103
//! ```
//!
//! Each is how the table of operations defines it, so the bits are the same.

use kerneline_ir::{Builder, Constant, Inst, InstKind, Kernel, Op, Scalar, Type, Value, Values};

pub(super) fn expand(kernel: &mut Kernel) {
    kernel.rewrite(|b, inst| {
        let InstKind::Op { op, precise } = b.kernel[inst].kind else { return b.append(inst) };
        let (args, result) = (b.kernel[inst].args.clone(), b.kernel[inst].results[0]);
        let (ty, first) = (b.ty(result), b.ty(args[0]));
        let mut expansion = Expansion { b, inst, precise };
        match (op, &args[..]) {
            (Op::Rem, &[x, y]) if matches!(ty.scalar, Scalar::Sint(_)) => {
                let quotient = expansion.op(Op::Div, &[x, y]);
                let multiple = expansion.op(Op::Mul, &[y, quotient]);
                expansion.end(Op::Sub, &[x, multiple]);
            }
            (Op::Log10, _) => {
                let factor = std::iter::repeat(std::f32::consts::LOG10_2.into());
                let factor = expansion.b.constant(Constant::from_floats(ty, factor));
                let binary = expansion.op(Op::Log2, &args);
                expansion.end(Op::Mul, &[binary, factor]);
            }
            (Op::Extract, &[matrix, index])
                if first.is_matrix() && expansion.b.kernel.as_constant(index).is_none() =>
            {
                expansion.extract(matrix, index);
            }
            (Op::Insert, &[matrix, index, column]) if ty.is_matrix() => {
                expansion.by_columns(ty, |expansion, at| {
                    let (is_it, old) = (expansion.is(index, at), expansion.column(matrix, at));
                    expansion.op(Op::Select, &[is_it, column, old])
                });
            }
            (Op::Splat(_), _) if ty.is_matrix() => {
                let column = expansion.op(Op::Splat(Type::vector(ty.scalar, ty.rows)), &args);
                expansion.by_columns(ty, |_, _| column);
            }
            _ if ty.is_matrix() && op.is_lanewise() => expansion.by_columns(ty, |expansion, at| {
                let columns: Values = args.iter().map(|&arg| expansion.column(arg, at)).collect();
                expansion.op(op, &columns)
            }),
            _ => expansion.b.append(inst),
        }
    });
}

/// The operations that stand for one. They have its precision.
struct Expansion<'b, 'k> {
    b: &'b mut Builder<'k>,
    inst: Inst,
    precise: bool,
}

impl Expansion<'_, '_> {
    fn op(&mut self, op: Op, args: &[Value]) -> Value {
        let precision = self.b.kernel[self.b.kernel[self.inst].results[0]].precision;
        let value = self.b.op_at(precision, op, args);
        let inst = self.b.kernel.definition(value).expect("the builder folds nothing");
        self.b.kernel[inst].kind = InstKind::Op { op, precise: self.precise };
        value
    }

    /// The last operation, which gives the result.
    fn end(&mut self, op: Op, args: &[Value]) {
        self.b.redefine(self.inst, InstKind::Op { op, precise: self.precise }, args);
    }

    fn by_columns(&mut self, ty: Type, mut column: impl FnMut(&mut Self, u8) -> Value) {
        let columns: Values = (0..ty.columns).map(|at| column(self, at)).collect();
        self.end(Op::Construct(ty), &columns);
    }

    /// A matrix's column. The condition of a select is the same for all.
    fn column(&mut self, whole: Value, at: u8) -> Value {
        let index = self.b.constant(i32::from(at));
        if self.b.ty(whole).is_matrix() { self.op(Op::Extract, &[whole, index]) } else { whole }
    }

    fn is(&mut self, index: Value, number: u8) -> Value {
        let number = self.b.constant(Constant::splat(self.b.ty(index), number.into()));
        self.b.op(Op::Eq, &[index, number])
    }

    fn extract(&mut self, matrix: Value, index: Value) {
        let mut chosen = self.column(matrix, 0);
        let last = self.b.ty(matrix).columns - 1;
        for at in 1..last {
            let choice = [self.is(index, at), self.column(matrix, at), chosen];
            chosen = self.op(Op::Select, &choice);
        }
        let choice = [self.is(index, last), self.column(matrix, last), chosen];
        self.end(Op::Select, &choice);
    }
}
