//! Inlining. Arguments are copied in and out, but for aggregates where nothing could tell.

use kerneline_ir::{Diagnostic, Place, Span};

use super::place::Reference;
use super::{Frame, Lowering, Progress};
use crate::front::glsl::Result;
use crate::front::glsl::tree::{Direction, Effect, Expr, Function, Stmt, Variable};
use crate::front::glsl::ty::Ty;

/// Longer lists of arguments are copied, since comparing them would take quadratic time.
const MAX_COMPARED: usize = 64;

impl Lowering<'_, '_> {
    /// Inlines a call, and returns the memory that holds its result.
    pub(super) fn call(
        &mut self,
        function: Function,
        arguments: &[Expr],
        span: Span,
    ) -> Result<Place> {
        let data = &self.program.functions[function];
        let (mut references, mut outputs) = (Vec::new(), Vec::new());
        for (&(parameter, direction), &argument) in data.parameters.iter().zip(arguments) {
            let ty = &self.program.variables[parameter].ty;
            if self.passes_by_reference((parameter, direction), argument, arguments) {
                let reference = self.reference(argument)?;
                self.add_demands(parameter, &reference);
                references.push(reference);
                continue;
            }
            let local = self.local(parameter);
            if direction == Direction::In {
                self.initialize(&local, argument)?;
            } else {
                let target = self.target(argument)?;
                self.b.span = self.program.exprs[argument].span;
                match (direction, ty) {
                    (Direction::Out, _) => self.clear(&local, ty),
                    (_, Ty::Value(_)) => {
                        self.read_target(&target).map(|value| self.b.store(&local, value))?
                    }
                    _ => self.copy(&local, &Reference::Memory(target.place.clone()), ty)?,
                }
                outputs.push((local.clone(), target, self.b.span));
            }
            references.push(Reference::Memory(local));
        }
        for (&(parameter, _), reference) in data.parameters.iter().zip(references) {
            self.references[parameter] = Some(reference);
        }
        self.b.span = span;
        let result = self.run(function)?;
        for (local, target, span) in outputs {
            self.b.span = span;
            if let Ty::Value(_) = target.ty {
                let value = self.b.load(&local);
                self.write(&target, value);
            } else {
                self.copy(&target.place, &Reference::Memory(local), target.ty)?;
            }
        }
        Ok(result)
    }

    /// Whether a parameter may stand for the argument itself.
    fn passes_by_reference(
        &self,
        (parameter, direction): (Variable, Direction),
        argument: Expr,
        all: &[Expr],
    ) -> bool {
        let (variables, exprs) = (&self.program.variables, &self.program.exprs);
        let data = &variables[parameter];
        if data.ty.is_opaque() {
            return true;
        }
        if data.ty.as_value().is_some()
            || data.precise
            || (direction == Direction::In && data.assigned)
        {
            return false;
        }
        let Some(root) = self.program.root(argument) else {
            return exprs[argument].known().is_some();
        };
        let same_precision = exprs[argument].precision == Some(data.precision);
        match variables[root].memory {
            Some(memory) => self.b.kernel[memory].is_constant(),
            // The callee can't reach a caller's variable but through another argument.
            None => {
                let is_apart = |&other: &Expr| {
                    other == argument
                        || (exprs[other].effect < Effect::Writes
                            && self.program.root(other) != Some(root))
                };
                same_precision
                    && !variables[root].is_global
                    && all.len() <= MAX_COMPARED
                    && all.iter().all(is_apart)
            }
        }
    }

    /// An image or a sampler is as careful and as precise as any parameter that it is passed to.
    fn add_demands(&mut self, parameter: Variable, reference: &Reference) {
        let demanded = &self.program.variables[parameter];
        if let Reference::Memory(Place { memory, .. }) = *reference
            && demanded.ty.is_opaque()
        {
            let own = &mut self.b.kernel[memory];
            own.qualifiers.coherent |= demanded.qualifiers.coherent;
            own.qualifiers.volatile |= demanded.qualifiers.volatile;
            own.precision = own.precision.max(demanded.precision);
        }
    }

    /// Inlines a function whose parameters are bound.
    fn run(&mut self, function: Function) -> Result<Place> {
        let data = &self.program.functions[function];
        let declared = &self.program.variables[data.result];
        let Some(body) = &data.body else {
            let refusal =
                if self.program.is_linkable { Diagnostic::unsupported } else { Diagnostic::error };
            return Err(refusal(
                self.b.span,
                format!("`{}` is not defined in this file", declared.name),
            )
            .note(declared.span, "it is declared here"));
        };
        if self.functions[function] == Progress::Running {
            return Err(Diagnostic::error(
                self.b.span,
                format!("`{}` is called recursively, which GLSL forbids", declared.name),
            ));
        }
        let result = self.local(data.result);
        if let Ty::Value(_) = declared.ty {
            // The variable that the caller assigns gives the better name.
            self.b.kernel[result.memory].name.clear();
        }
        self.clear(&result, &declared.ty);
        let end = body.returns_early.then(|| self.b.begin_block());
        self.body(function, Frame { result: Some(result.clone()), end, ..Frame::default() })?;
        end.inspect(|_| self.b.end());
        Ok(result)
    }

    pub(super) fn body(&mut self, function: Function, frame: Frame) -> Result<()> {
        let statements =
            self.program.functions[function].body.as_ref().map_or(&[][..], |body| &body.statements);
        let progress = std::mem::replace(&mut self.functions[function], Progress::Running);
        let repeats = std::mem::replace(&mut self.repeats, progress == Progress::Inlined);
        let caller = std::mem::replace(&mut self.frame, frame);
        if let [rest @ .., Stmt::Return(value)] = statements {
            self.statements(rest)?;
            self.give(*value)?;
        } else {
            self.statements(statements)?;
        }
        (self.frame, self.repeats, self.functions[function]) = (caller, repeats, Progress::Inlined);
        Ok(())
    }

    /// Evaluates what a `return` gives.
    pub(super) fn give(&mut self, value: Option<Expr>) -> Result<()> {
        match (value, self.frame.result.clone()) {
            (Some(value), Some(result)) => self.initialize(&result, value),
            (Some(value), None) => self.evaluate(value),
            (None, _) => Ok(()),
        }
    }
}
