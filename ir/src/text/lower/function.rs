//! Functions, which are inlined at each call. Values are copied in, and arrays are referred to.

use super::Lowerer;
use super::builtin::check_arity;
use super::control::{Frame, diverges};
use super::operand::{Arg, Operand};
use super::place::{Target, describe, plural};
use super::scope::Meaning;
use super::types::misplaced;
use crate::text::ast::{
    BaseType, Call, Expr, ExprKind, Function, Name, Parameter, Stmt, StmtKind, Variable, any_stmt,
};
use crate::text::{Result, fail};
use crate::{
    Constant, Diagnostic, Extent, Inst, Place, Precision, Space, Span, Terminator, Type, Value,
    Values,
};

/// How `return` leaves an inlined function.
pub(super) struct Return {
    /// The block around the body. There is none if only the last statement returns.
    block: Option<Inst>,
    result: Option<(Place, Type)>,
}

pub(super) enum Passed {
    Value(Arg),
    Array(Target, Span),
}

/// Errors deep in a chain of calls name this many of them.
const MAX_CALL_NOTES: usize = 4;

pub(super) fn in_call(error: Diagnostic, name: &Name, span: Span) -> Diagnostic {
    match error.notes.len() {
        ..MAX_CALL_NOTES => error.note(span, format!("in this call of `{name}`")),
        _ => error,
    }
}

fn returns_early(body: &[Stmt]) -> bool {
    let is_return = |kind: &StmtKind| matches!(kind, StmtKind::Return(_));
    let ends_with_return = body.last().is_some_and(|last| is_return(&last.kind));
    any_stmt(&body[..body.len() - usize::from(ends_with_return)], &is_return)
}

impl<'a> Lowerer<'a> {
    pub(super) fn inline(
        &mut self,
        function: &'a Function,
        call: &Call,
        span: Span,
    ) -> Result<Option<Value>> {
        let name = &function.name;
        check_arity(call, function.params.len(), span)
            .map_err(|e| e.note(name.span, "it is defined here"))?;
        let passed = self.arguments(&function.params, call)?;
        self.enter(name, span, |this| {
            this.infer_types(&function.generics, &function.params, &passed, span)?;
            let mut extents = Vec::new();
            for (param, passed) in function.params.iter().zip(passed) {
                this.pass(param, passed, &mut extents)?;
            }
            this.function_body(function, span).map_err(|error| in_call(error, name, span))
        })
    }

    pub(super) fn arguments(&mut self, params: &[Parameter], call: &Call) -> Result<Vec<Passed>> {
        let passed = params.iter().zip(&call.args).map(|(param, arg)| {
            match (&param.ty.axes, &param.ty.base) {
                (Some(_), _) | (_, BaseType::Image(_) | BaseType::Sampler(_)) => {
                    Ok(Passed::Array(self.target(arg)?, arg.span))
                }
                _ => self.arg(arg).map(Passed::Value),
            }
        });
        passed.collect()
    }

    /// Runs `work` in the scope of a callee, which sees none of its caller's names.
    pub(super) fn enter<T>(
        &mut self,
        name: &'a Name,
        span: Span,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        // A kernel and a function may have the same name.
        if self.callers.iter().any(|&caller| std::ptr::eq(caller, name)) {
            let error = Diagnostic::error(span, format!("`{name}` is called from within itself"));
            return Err(error.help("calls are inlined, so they can't be recursive"));
        }
        let mark = self.scope.mark();
        let floor = std::mem::replace(&mut self.scope.floor, mark);
        self.callers.push(name);
        let result = work(self);
        self.callers.pop();
        self.scope.rewind(mark);
        self.scope.floor = floor;
        result
    }

    /// Gives each type parameter the type of the first argument that shows it. Numbers come last.
    pub(super) fn infer_types(
        &mut self,
        generics: &[Variable],
        params: &[Parameter],
        passed: &[Passed],
        span: Span,
    ) -> Result {
        for generic in generics {
            let mut shown = Vec::new();
            for (param, passed) in params.iter().zip(passed) {
                let (is_number, ty) = match passed {
                    Passed::Value(arg) => {
                        (matches!(arg.0, Operand::Number(_)), Some(self.type_of(arg.0)))
                    }
                    Passed::Array(target, _) => {
                        (false, self.b.data_at(&target.place).0.peel_arrays().0.as_value())
                    }
                };
                let ty = match &param.ty.base {
                    BaseType::Named(name) if name.text == generic.name.text => ty,
                    BaseType::Shaped { scalar, .. } if scalar.text == generic.name.text => {
                        ty.map(|ty| ty.scalar.into())
                    }
                    _ => None,
                };
                shown.extend(ty.map(|ty| (is_number, ty)));
            }
            let of_value = shown.iter().find(|shown| !shown.0);
            let ty = match (of_value.or(shown.iter().max()), &generic.ty) {
                (Some(&(_, ty)), _) => ty,
                (None, Some(default)) => self.value_type(default)?,
                (None, None) => {
                    return fail(span, format!("no argument shows what `{}` is", generic.name));
                }
            };
            self.scope.bind(&generic.name, Meaning::Type(ty.into()));
        }
        Ok(())
    }

    /// Binds a parameter. `extents` lists the lengths that earlier parameters have named.
    fn pass<'p>(
        &mut self,
        param: &'p Parameter,
        passed: Passed,
        extents: &mut Vec<&'p Name>,
    ) -> Result {
        param.attributes.iter().try_for_each(misplaced)?;
        if param.is_const || param.default.is_some() {
            return fail(param.name.span, "only a kernel has `const` parameters and defaults");
        }
        match passed {
            Passed::Value(_) if param.mutable => {
                return fail(param.name.span, "only an array can be `mut`");
            }
            Passed::Value(arg) => {
                let ty = self.value_type(&param.ty)?;
                let value = self.coerce(arg, ty)?;
                self.scope.bind(&param.name, Meaning::Value(value));
            }
            Passed::Array(target, span) => {
                self.check_array(param, &target, span)?;
                let axes = param.ty.axes.as_deref().unwrap_or_default();
                for (level, axis) in axes.iter().enumerate() {
                    axis.iter().try_for_each(|axis| {
                        self.pass_length(axis, &target.place, level, extents, span)
                    })?;
                }
                self.scope.bind(&param.name, Meaning::Place(target.place, param.mutable));
            }
        }
        Ok(())
    }

    /// Checks all of an array argument but its lengths.
    pub(super) fn check_array(&mut self, param: &Parameter, target: &Target, span: Span) -> Result {
        if param.mutable {
            target.check_writable(span)?;
        }
        let (given, element) = (self.b.data_at(&target.place).0, self.base_type(&param.ty)?);
        let axes = param.ty.axes.as_deref().unwrap_or_default();
        if let Some(texels) = &self.b.kernel[target.place.memory].texels {
            // A function may leave out the extents.
            let has_rank = param.ty.axes.is_none() || axes.len() == texels.extents.len();
            if given != element || !has_rank {
                let error =
                    Diagnostic::error(span, format!("`{}` is of another type", target.root));
                return Err(error.note(param.ty.span, "this type is expected"));
            }
        } else if given.peel_arrays() != (&element, axes.len()) {
            let rank = plural(axes.len(), "axis", "axes");
            return fail(span, format!("expected an array of {} with {rank}", describe(&element)));
        }
        Ok(())
    }

    /// Gives a new name the length of an axis, or checks a constant length.
    fn pass_length<'p>(
        &mut self,
        axis: &'p Expr,
        array: &Place,
        level: usize,
        extents: &mut Vec<&'p Name>,
        span: Span,
    ) -> Result {
        let mut inner = array.clone();
        let texels =
            self.b.kernel[array.memory].texels.as_ref().map(|it| it.extents[level].clone());
        let fixed = match texels {
            Some(Extent::Fixed(length)) => Some(length),
            Some(_) => None,
            None => {
                (0..level).for_each(|_| inner = self.b.part(&inner, 0));
                self.b.data_at(&inner).0.length()
            }
        };
        match &axis.kind {
            ExprKind::Name(name) if extents.iter().any(|other| other.text == name.text) => {
                let error =
                    Diagnostic::error(name.span, format!("the length `{name}` is named twice"));
                Err(error
                    .help("a call can't check that two lengths agree: write `_`, or another name"))
            }
            ExprKind::Name(name) if self.scope.value(name).is_none() => {
                let meaning = match (fixed, &self.b.kernel[array.memory].space) {
                    (Some(length), _) => Meaning::Value(self.b.constant(length as i32)),
                    (_, Space::Ndarray(shape))
                        if !shape.flat
                            && let Extent::Named(uniform) = shape.extents[inner.address.len()] =>
                    {
                        Meaning::Place(uniform.into(), false)
                    }
                    _ => Meaning::Value(match texels {
                        Some(extent) => self.at(span).formula(&extent.into()),
                        None => self.at(span).size(&inner),
                    }),
                };
                extents.push(name);
                self.scope.bind(name, meaning);
                Ok(())
            }
            _ => match self.count(axis, 0)? {
                wanted if fixed == Some(wanted) => Ok(()),
                wanted => {
                    fail(span, format!("expected an axis whose length is known to be {wanted}"))
                }
            },
        }
    }

    fn function_body(&mut self, function: &Function, span: Span) -> Result<Option<Value>> {
        let Function { name, result, body, .. } = function;
        let ty = result.as_ref().map(|ty| self.value_type(ty)).transpose()?;
        if ty.is_some() && !diverges(body) {
            return fail(name.span, format!("`{name}` can end without a `return`"));
        }
        let result = ty.map(|ty| {
            // A first store here tells SSA construction that no earlier iteration's result is read.
            let (place, zero) =
                (self.at(span).local("", ty, Precision::High), self.b.constant(Constant::zero(ty)));
            self.b.store(&place, zero);
            (place, ty)
        });
        let block = returns_early(body).then(|| self.open(span, |b| b.begin_block()));
        let frame = Frame::of_function(Return { block, result: result.clone() });
        let caller = std::mem::replace(&mut self.frame, frame);
        self.body(body)?;
        self.frame = caller;
        if block.is_some() {
            self.b.end();
        }
        Ok(result.map(|(place, _)| self.at(span).load(&place)))
    }

    pub(super) fn return_value(&mut self, value: Option<&Expr>, span: Span) -> Result {
        let (end, result) = match &self.frame.returns {
            Some(Return { block, result }) => {
                (block.map(|block| Terminator::Exit(block, Values::new())), result.clone())
            }
            None => (Some(Terminator::Return), None),
        };
        match (result, value) {
            (Some((place, ty)), Some(value)) => {
                let value = self.value_of(value, ty)?;
                self.at(span).store(&place, value);
            }
            (Some((_, ty)), None) => return fail(span, format!("this must return `{ty}`")),
            (None, Some(value)) => return fail(value.span, "no value is returned here"),
            (None, None) => {}
        }
        end.into_iter().for_each(|end| self.b.terminate(end));
        Ok(())
    }
}
