//! Spells what only Vulkan GLSL has: expressions of specialization constants, scopes and semantics, and
//! the types that a shader's own declarations name.

use kerneline_ir::{ConstExpr, Kernel, Op, Ordering, Scalar, Scope, Space, Type};

use super::names::Names;
use super::spelling::literal;
use crate::dialect::{MATRIX_ROLES, SCOPES, SEMANTICS, STORAGE_SEMANTICS, spelling, type_name};

impl Names {
    /// The name of any type of value.
    pub(super) fn type_name(&self, kernel: &Kernel, ty: Type) -> String {
        match (ty.scalar, kernel.matrix(ty)) {
            (Scalar::Pointer(number), _) if let Some(memory) = kernel.pointee(number) => {
                self.block(memory).to_owned()
            }
            (_, Some(matrix)) => {
                let [rows, columns] = [&matrix.rows, &matrix.columns].map(|size| {
                    match self.sizes.iter().find(|named| named.0 == *size) {
                        Some((_, name)) => name.clone(),
                        None => self.size(kernel, size),
                    }
                });
                let role = spelling(MATRIX_ROLES, matrix.role.into()).unwrap_or_default();
                format!(
                    "coopmat<{}, {}, {rows}, {columns}, {role}>",
                    type_name(matrix.element.into()),
                    scope(matrix.scope)
                )
            }
            _ => type_name(ty),
        }
    }

    /// A size, as it stands alone in brackets.
    pub(super) fn size(&self, kernel: &Kernel, size: &ConstExpr) -> String {
        let text = size
            .as_count()
            .map_or_else(|| self.const_expr(kernel, size), |number| number.to_string());
        let is_bare =
            matches!(size, ConstExpr::Op(op, _) if !matches!(op, Op::Convert(_) | Op::Bitcast(_)));
        if is_bare { text[1..text.len() - 1].to_owned() } else { text }
    }

    /// An expression that binds as tightly as a name does. A function is no constant here, so it has only operators.
    pub(super) fn const_expr(&self, kernel: &Kernel, expr: &ConstExpr) -> String {
        let (op, operands) = match expr {
            ConstExpr::Constant(constant) if constant.float(0) < 0.0 => {
                return format!("({})", literal(constant));
            }
            ConstExpr::Constant(constant) => return literal(constant),
            &ConstExpr::Override(memory) => {
                return self.variable(memory).unwrap_or_default().to_owned();
            }
            ConstExpr::Op(op, operands) => (*op, operands),
        };
        let is_logic = operands[0].ty(kernel) == Some(Type::BOOL);
        let symbol = match op {
            Op::Add => "+",
            Op::Sub | Op::Neg => "-",
            Op::Mul => "*",
            Op::Div => "/",
            Op::Mod => "%",
            Op::Shl => "<<",
            Op::Shr => ">>",
            Op::And if is_logic => "&&",
            Op::Or if is_logic => "||",
            Op::Xor if is_logic => "^^",
            Op::Not if is_logic => "!",
            Op::And => "&",
            Op::Or => "|",
            Op::Xor => "^",
            Op::Not => "~",
            Op::Eq => "==",
            Op::Ne => "!=",
            Op::Lt | Op::Min => "<",
            Op::Le => "<=",
            Op::Gt | Op::Max => ">",
            Op::Ge => ">=",
            _ => "",
        };
        match (op, &Vec::from_iter(operands.iter().map(|it| self.const_expr(kernel, it)))[..]) {
            (Op::Convert(to) | Op::Bitcast(to), [x]) => format!("{}({x})", type_name(to.into())),
            (Op::Min | Op::Max, [x, y]) => format!("({x} {symbol} {y} ? {x} : {y})"),
            (Op::Rem, [x, y]) => format!("({x} - {y} * ({x} / {y}))"),
            (_, [x]) => format!("({symbol}{x})"),
            (_, [x, y]) => format!("({x} {symbol} {y})"),
            (_, all) => format!("({} ? {} : {})", all[0], all[1], all[2]),
        }
    }
}

/// The id by which a host chooses the size of an axis, if the size is just one specialization constant.
pub(super) fn axis_id(kernel: &Kernel, size: &ConstExpr) -> Option<u32> {
    match size {
        &ConstExpr::Override(memory) if let Space::Override { id } = kernel[memory].space => id,
        ConstExpr::Op(Op::Convert(Scalar::U32) | Op::Bitcast(Scalar::U32), operands) => {
            axis_id(kernel, &operands[0])
        }
        _ => None,
    }
}

pub(super) fn scope(scope: Scope) -> &'static str {
    spelling(SCOPES, scope as u32).expect("the table has every scope")
}

/// The arguments for the kinds of memory that an ordering covers, and for what it does to them.
pub(super) fn semantics(ordering: Ordering) -> [String; 2] {
    [STORAGE_SEMANTICS, SEMANTICS].map(|table| {
        let set = table.iter().filter(|entry| entry.1 & u32::from(ordering.semantics) != 0);
        let names = Vec::from_iter(set.map(|entry| entry.0));
        if names.is_empty() { table[0].0.to_owned() } else { names.join(" | ") }
    })
}
