//! Names, indices, members and swizzles, and whether they may be assigned.

use kerneline_ir::{Constant, Diagnostic, MatrixOp, Op, Scalar, Span, Type};
use smallvec::{SmallVec, smallvec};

use super::scopes::Meaning;
use super::{Checker, Name};
use crate::front::glsl::tree::{Effect, Expr, ExprKind, Intrinsic, Variable};
use crate::front::glsl::ty::Ty;
use crate::front::glsl::{Result, stage};

type Lanes = SmallVec<[u8; 4]>;

impl Checker<'_> {
    pub fn identifier(&mut self, name: Name) -> Result<Expr> {
        match self.scopes.find(name.symbol).cloned() {
            Some(Meaning::Variable(variable)) => Ok(self.variable(variable, name.span)),
            Some(Meaning::Constant(variable, known)) => {
                let expr = self.variable(variable, name.span);
                self.program.exprs[expr].kind = ExprKind::Constant(known);
                Ok(expr)
            }
            Some(Meaning::Member(block, index)) => {
                let block = self.variable(block, name.span);
                Ok(self.constant_part(block, index, name.span))
            }
            _ => self.builtin_variable(name)?.ok_or_else(|| self.undeclared(name, "")),
        }
    }

    /// The error for a name without a meaning. `kind` is empty, or such as "the type ".
    pub(super) fn undeclared(&self, name: Name, kind: &str) -> Diagnostic {
        let Name { text, span, .. } = name;
        if self.is_keyword(text) {
            return Diagnostic::error(span, format!("the keyword `{text}` can't stand here"));
        }
        if stage::is_foreign_word(text) {
            return stage::of_another(text, span);
        }
        if Ty::is_of_other_width(text) {
            let message = format!(
                "types of other widths such as `{text}` are not modelled without their extension"
            );
            return Diagnostic::unsupported(span, message)
                .help("add `#extension GL_EXT_shader_explicit_arithmetic_types : require`");
        }
        let error = Diagnostic::error(span, format!("{kind}`{text}` is not declared"));
        let simplified = |word: &str| word.replace('_', "").to_ascii_lowercase();
        let wanted = simplified(text);
        let mut declared = self.names.all().filter(|&(symbol, _)| {
            self.scopes.find(symbol).is_some() || self.overloads.contains_key(&symbol)
        });
        match declared.find(|&(_, other)| other != text && simplified(other) == wanted) {
            Some((_, other)) => error.help(format!("did you mean `{other}`?")),
            None => error,
        }
    }

    fn variable(&mut self, variable: Variable, span: Span) -> Expr {
        self.add(ExprKind::Variable(variable), self.program.variables[variable].ty.clone(), span)
    }

    /// A part that is known to exist.
    fn constant_part(&mut self, whole: Expr, index: usize, span: Span) -> Expr {
        let ty = self.ty(whole).part(index).unwrap_or(Ty::Void);
        if let ExprKind::Axes(input) = self[whole].kind {
            return self.add(ExprKind::Input(input(index as u8)), ty, span);
        }
        let index = self.literal(index as i32, span);
        self.part(whole, index, ty, span)
    }

    fn part(&mut self, whole: Expr, index: Expr, ty: Ty, span: Span) -> Expr {
        let kind = match self[whole].is_place() {
            true => ExprKind::Part([whole, index]),
            false => ExprKind::Op(Op::Extract, smallvec![whole, index]),
        };
        self.add(kind, ty, span)
    }

    pub fn index(&mut self, whole: Expr, mut index: Expr, span: Span) -> Result<Expr> {
        if let Some(ty) = self.ty(index).as_value().filter(|ty| ty.scalar.is_int()) {
            index = self.cast(index, ty.scalar.word());
        }
        if let Some(element) = self.element_of(whole) {
            return self.matrix_op(
                MatrixOp::Extract,
                smallvec![whole, index],
                Ty::Value(element.into()),
                span,
            );
        }
        if self.nonuniform.contains(index) && matches!(self[whole].kind, ExprKind::Variable(_)) {
            self.diverge(whole);
        }
        let ty = self.ty(whole);
        let Some(part) = ty.part(0).filter(|_| !matches!(ty, Ty::Struct(_))) else {
            return self.fault(whole, format!("`{ty}` is not an array, a vector or a matrix"));
        };
        self.require_integer(index, "an index")?;
        let number = self[index].constant().and_then(Constant::as_int);
        let length = ty.length().map_or(i64::MAX, i64::from);
        if let Some(number) = number.filter(|number| !(0..length).contains(number)) {
            return self.fault(index, format!("the index {number} is out of range for `{ty}`"));
        }
        self.imply_length(whole, number)?;
        Ok(match (&self[whole].kind, number) {
            (ExprKind::Swizzle(..) | ExprKind::Axes(_), Some(lane)) => {
                self.swizzle(whole, smallvec![lane as u8], span)
            }
            (&ExprKind::Swizzle(vector, ref lanes), None) => {
                let ty = Type::vector(Scalar::I32, lanes.len() as u8);
                let lanes = Constant::from_ints(ty, lanes.iter().map(|&lane| lane.into()));
                let lanes = self.literal(lanes, span);
                let lane = self.part(lanes, index, Type::I32.into(), span);
                self.part(vector, lane, part, span)
            }
            _ => self.part(whole, index, part, span),
        })
    }

    /// `whole.name`.
    pub fn select(&mut self, whole: Expr, name: Name, span: Span) -> Result<Expr> {
        let whole = self.follow(whole)?;
        let ty = self.ty(whole);
        let missing = |noun: &str| {
            Diagnostic::error(name.span, format!("`{ty}` has no {noun} `{}`", name.text))
        };
        match ty {
            Ty::Struct(record) => {
                let index = record.position(name.text).ok_or_else(|| missing("member"))?;
                Ok(self.constant_part(whole, index, span))
            }
            Ty::Value(vector) if !vector.is_matrix() && !vector.scalar.is_opaque() => {
                let lanes = lanes(name.text, vector.rows).ok_or_else(|| missing("component"))?;
                Ok(self.swizzle(whole, lanes, span))
            }
            _ => Err(missing("member")),
        }
    }

    pub(super) fn swizzle(&mut self, mut vector: Expr, mut lanes: Lanes, span: Span) -> Expr {
        if let &ExprKind::Swizzle(inner, ref first) = &self[vector].kind {
            lanes.iter_mut().for_each(|lane| *lane = first[usize::from(*lane)]);
            vector = inner;
        }
        let Ty::Value(whole) = *self.ty(vector) else { return vector };
        let ty = Type::vector(whole.scalar, lanes.len() as u8);
        match lanes[..] {
            _ if whole.is_scalar() => self.broadcast(vector, ty),
            [lane] => self.constant_part(vector, lane.into(), span),
            _ => self.add(ExprKind::Swizzle(vector, lanes), ty, span),
        }
    }

    /// `whole.length()`.
    pub fn length(&mut self, whole: Expr, span: Span) -> Result<Expr> {
        let ty = self.ty(whole);
        match (ty, ty.length()) {
            (Ty::Specialized(_, length), _) => {
                self.require_no_effect(whole)?;
                let length = self.expand(&length.clone(), span);
                Ok(self.cast(length, Scalar::I32))
            }
            _ if self.element_of(whole).is_some() => {
                self.matrix_op(MatrixOp::Length, smallvec![whole], Type::I32.into(), span)
            }
            (Ty::Array(..), None) => Ok(self.add(
                ExprKind::Intrinsic(Intrinsic::Size, smallvec![whole]),
                Type::I32,
                span,
            )),
            (Ty::Array(..) | Ty::Value(_), Some(length)) => {
                let length = self.literal(length as i32, span);
                Ok(match self[whole].effect {
                    Effect::Writes => self.sequence(smallvec![whole, length], span),
                    _ => length,
                })
            }
            _ => self.fault(whole, format!("`{ty}` has no `length()`")),
        }
    }

    /// Checks that an expression may be assigned, and returns the variable that it is part of.
    pub(super) fn target(&mut self, target: Expr) -> Result<Variable> {
        let mut expr = target;
        let variable = loop {
            expr = match self[expr].kind {
                ExprKind::Variable(variable) => break variable,
                ExprKind::Part([whole, index]) => {
                    if let (Ty::Struct(record), Some(index)) =
                        (self.ty(whole), self[index].constant())
                        && let member = &record.data.members[index.int(0) as usize]
                        && member.qualifiers.readonly
                    {
                        return self.unassignable(target, &member.name, "is `readonly`");
                    }
                    whole
                }
                ExprKind::Swizzle(vector, ref lanes) => {
                    if (1..lanes.len()).any(|at| lanes[..at].contains(&lanes[at])) {
                        return self
                            .fault(expr, "a swizzle that repeats a component can't be assigned");
                    }
                    vector
                }
                ExprKind::Constant(_) => return self.fault(target, "a constant can't be assigned"),
                ExprKind::Input(_) | ExprKind::Axes(_) => {
                    return self.fault(target, "a built-in input can't be assigned");
                }
                _ => {
                    return self
                        .fault(target, "only a variable, or a part of one, can be assigned");
                }
            };
        };
        let data = &self.program.variables[variable];
        let reason = match data.memory.map(|memory| &self.kernel[memory]) {
            _ if data.read_only => "is `const`".to_owned(),
            _ if !self.ty(target).is_data() => format!("is of type `{}`", self.ty(target)),
            Some(memory) if memory.is_constant() => "is a uniform".to_owned(),
            Some(memory) if memory.qualifiers.readonly => "is `readonly`".to_owned(),
            _ => {
                self.program.variables[variable].assigned = true;
                return Ok(variable);
            }
        };
        self.unassignable(target, &data.name, &reason)
            .map_err(|error| error.note(data.span, "it is declared here"))
    }

    fn unassignable<T>(&self, target: Expr, name: &str, reason: &str) -> Result<T> {
        self.fault(target, format!("`{name}` {reason}, so this can't be assigned"))
    }
}

/// The lanes that a swizzle such as `xzy` names.
fn lanes(swizzle: &str, available: u8) -> Option<Lanes> {
    ["xyzw", "rgba", "stpq"].iter().filter(|_| swizzle.len() <= 4).find_map(|letters| {
        let letters = &letters[..available.into()];
        swizzle.chars().map(|letter| letters.find(letter).map(|lane| lane as u8)).collect()
    })
}
