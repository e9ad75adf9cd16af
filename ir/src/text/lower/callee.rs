//! A kernel that another calls. Its `forall`s become steps of the caller.

use super::Lowerer;
use super::function::{Passed, in_call};
use super::place::{Target, plural};
use super::program::holds_step;
use super::scope::Meaning;
use crate::text::ast::{Call, Expr, ExprKind, KernelItem, Name, Parameter, StmtKind, any_stmt};
use crate::text::{Result, fail};
use crate::{Constant, Count, Diagnostic, Extent, Span, Type};

pub(super) fn misplaced_call(name: &Name) -> Diagnostic {
    Diagnostic::error(name.span, format!("the kernel `{name}` can't be called here"))
        .help("a kernel is called where a `forall` could stand; make it a `fn` to call it in one")
}

fn lacks_foralls(callee: &KernelItem, span: Span) -> Diagnostic {
    Diagnostic::error(span, format!("`{}` has no `forall`, so it can't be called", callee.name))
        .note(callee.name.span, "it is defined here")
}

impl<'a> Lowerer<'a> {
    /// Binds the callee's parameters, and lowers its body.
    pub(super) fn call_kernel(
        &mut self,
        callee: &'a KernelItem,
        call: &Call,
        span: Span,
    ) -> Result {
        let KernelItem { name, generics, params, .. } = callee;
        if !holds_step(self.items, &callee.body) {
            return Err(lacks_foralls(callee, span));
        } else if any_stmt(&callee.body, &|kind| matches!(kind, StmtKind::Return(_))) {
            return fail(
                span,
                format!("`{name}` has a `return` outside its steps, so it can't be called"),
            );
        }
        let least = params.iter().rposition(|param| param.default.is_none()).map_or(0, |at| at + 1);
        if !(least..=params.len()).contains(&call.args.len()) {
            let wanted =
                plural(call.args.len().clamp(least, params.len()), "argument", "arguments");
            let message = format!("`{name}` takes {wanted}, but is given {}", call.args.len());
            return Err(Diagnostic::error(span, message).note(name.span, "it is defined here"));
        }
        // A value that only the device has stays there. A zero of its type is passed in its place.
        let (mut call, mut kept) = (call.clone(), Vec::new());
        for (param, arg) in params.iter().zip(&mut call.args) {
            if param.ty.axes.is_none()
                && !param.is_const
                && let Some(place) = self.snapshot(&param.name, arg)?
                && let Some(ty) = self.b.kernel[place.memory].ty.as_value()
            {
                arg.kind = ExprKind::Constant(Constant::zero(ty));
                kept.push((&param.name, place));
            }
        }
        let passed = self.on_device(|this| this.arguments(params, &call))?;
        self.enter(name, span, |this| {
            this.infer_types(generics, params, &passed, span)?;
            let mut arrays = Vec::new();
            let mut passed = passed.into_iter();
            for param in params {
                match (passed.next(), &param.default) {
                    (Some(Passed::Array(target, span)), _) => arrays.push((param, target, span)),
                    (Some(Passed::Value(arg)), _) => this.pass_scalar(param, arg)?,
                    (None, default) => {
                        let default = default.as_ref().expect("the arguments are counted");
                        let arg = this.on_device(|this| this.arg(default))?;
                        this.pass_scalar(param, arg)?;
                    }
                }
            }
            kept.into_iter()
                .for_each(|(name, place)| this.scope.bind(name, Meaning::Place(place, false)));
            this.on_device(|this| this.pass_arrays(&arrays))?;
            let frame = std::mem::take(&mut this.frame);
            this.descend(span, |this| this.body(&callee.body))
                .map_err(|error| in_call(error, name, span))?;
            this.frame = frame;
            Ok(())
        })
    }

    fn pass_scalar(&mut self, param: &Parameter, arg: super::operand::Arg) -> Result {
        let ty = self.value_type(&param.ty)?;
        let mut value = self.coerce(arg, ty)?;
        if param.is_const {
            let Some(constant) = self.known(value).cloned() else {
                return fail(arg.1, format!("`{}` must be known when compiling", param.name));
            };
            value = self.b.constant(constant);
        }
        self.scope.bind(&param.name, Meaning::Value(value));
        Ok(())
    }

    /// Each new name takes the length of its first axis, and all other lengths must be as declared.
    fn pass_arrays(&mut self, arrays: &[(&Parameter, Target, Span)]) -> Result {
        let mut stated = Vec::new();
        for (param, target, span) in arrays {
            self.check_array(param, target, *span)?;
            let data = &self.b.kernel[target.place.memory];
            let extents = match data.shape() {
                Some(shape)
                    if target.is_whole_ndarray
                        || data.texels.is_some()
                        || self.is_lone_temporary(&target.place) =>
                {
                    shape.extents.clone()
                }
                _ => return fail(*span, "a kernel takes a whole array of its caller"),
            };
            for (axis, (length, extent)) in param.ty.axes.iter().flatten().zip(extents).enumerate()
            {
                match length {
                    Some(Expr { kind: ExprKind::Name(name), .. })
                        if self.scope.value(name).is_none() =>
                    {
                        let meaning = match extent {
                            Extent::Fixed(length) => Meaning::Value(self.b.constant(length as i32)),
                            Extent::Named(uniform) => Meaning::Place(uniform.into(), false),
                            Extent::Formula(formula) => Meaning::Value(self.b.formula(&formula)),
                        };
                        self.scope.bind(name, meaning);
                    }
                    Some(length) => stated.push((length, extent, axis, *span)),
                    None => {}
                }
            }
        }
        for (length, extent, axis, span) in stated {
            let wanted = self.aside(|this| this.value_of(length, Type::I32))?;
            let count = match self.known(wanted) {
                Some(known) => Some(Count::Fixed(known.int(0) as i32)),
                None => Count::of(self.b.kernel, wanted),
            };
            if count != Some(extent.into()) {
                let message = format!(
                    "axis {axis} of this array may not have the length that the kernel needs"
                );
                return Err(Diagnostic::error(span, message)
                    .note(length.span, "it needs this length")
                    .help("declare lengths that must agree with the same extent"));
            }
        }
        for (param, target, _) in arrays {
            self.scope.bind(&param.name, Meaning::Place(target.place.clone(), param.mutable));
        }
        Ok(())
    }
}
