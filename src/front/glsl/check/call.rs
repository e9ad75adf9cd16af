//! Calls: choosing among the overloads of a name, the shader's own and the built-in ones alike.

use kerneline_ir::{Diagnostic, Scalar, Span};
use smallvec::SmallVec;

use super::builtin::Builtin;
use super::{Checker, Name};
use crate::dialect::{MEMORY_SCOPES, is_sized};
use crate::front::glsl::Result;
use crate::front::glsl::tree::{Direction, Expr, ExprKind, Exprs, Function};
use crate::front::glsl::ty::Ty;

pub(super) struct Overload {
    pub parameters: SmallVec<[(Ty, Direction); 4]>,
    pub result: Ty,
    pub callee: Callee,
}

pub(super) enum Callee {
    Own(Function),
    Builtin(Builtin),
}

/// The conversion that each argument needs.
type Distances = SmallVec<[u8; 8]>;

impl Checker<'_> {
    pub fn call(&mut self, name: Name, mut arguments: Exprs, span: Span) -> Result<Expr> {
        if self.scopes.find(name.symbol).is_some() {
            return Err(Diagnostic::error(
                name.span,
                format!("`{}` is a variable here, not a function", name.text),
            ));
        }
        if self.is_vulkan()
            && let Some(call) = self.vulkan_call(name, &arguments, span)?
        {
            return Ok(call);
        }
        let types: SmallVec<[Ty; 4]> =
            arguments.iter().map(|&argument| self.ty(argument).clone()).collect();
        let own = self.overloads.get(&name.symbol).map_or(&[][..], Vec::as_slice);
        let as_long = own
            .iter()
            .filter(|&&function| self.program.functions[function].parameters.len() == types.len());
        let mut overloads: Vec<_> = as_long.map(|&function| self.own_overload(function)).collect();
        match self.builtin_overloads(name.text, &types) {
            Some(builtin) => overloads.extend(builtin),
            None if own.is_empty() => return Err(self.unknown_function(name)),
            None => {}
        }
        let chosen = self.choose(&overloads, &types).map_err(|verdict| {
            let types = list(types.iter());
            let error =
                Diagnostic::error(span, format!("{verdict} of `{}` takes ({types})", name.text));
            own.iter().take(4).fold(error, |error, &function| {
                let declared = self.program.variables[self.program.functions[function].result].span;
                let types = list(self.own_overload(function).parameters.iter().map(|(ty, _)| ty));
                error.note(declared, format!("this one takes ({types})"))
            })
        })?;
        let Overload { parameters, result, callee } = overloads.swap_remove(chosen);
        for (argument, (ty, direction)) in arguments.iter_mut().zip(&parameters) {
            match direction {
                Direction::In => *argument = self.coerce(*argument, ty)?,
                Direction::Out | Direction::InOut => _ = self.target(*argument)?,
            }
        }
        match callee {
            Callee::Own(function) => {
                Ok(self.add(ExprKind::Call(function, arguments), result, span))
            }
            Callee::Builtin(builtin) => self.call_builtin(builtin, name, arguments, result, span),
        }
    }

    /// A call of one of Vulkan's functions that no list of overloads describes, if it is one.
    fn vulkan_call(&mut self, name: Name, arguments: &[Expr], span: Span) -> Result<Option<Expr>> {
        let scalar = arguments.first().and_then(|&it| self.ty(it).as_value()).map(|ty| ty.scalar);
        // Widening changes the result of these, but for counting in an unsigned number.
        let has_own_width = |it: Scalar| {
            is_sized(it) && (!it.is_small() || it.is_signed() || name.text == "bitfieldReverse")
        };
        match (name.text, arguments) {
            _ if self.overloads.contains_key(&name.symbol) => Ok(None),
            ("nonuniformEXT", &[only]) => Ok(Some(self.mark_nonuniform(only))),
            ("bitCount" | "bitfieldReverse" | "findLSB" | "findMSB", _)
                if scalar.is_some_and(has_own_width) =>
            {
                Err(Diagnostic::unsupported(
                    span,
                    format!("`{}` is modelled only for 32 bits", name.text),
                ))
            }
            _ if name.text.starts_with("coopMat") => self.matrix_call(name.text, arguments, span),
            _ if self.language.offers(MEMORY_SCOPES) => self.scoped_call(name, arguments, span),
            _ => Ok(None),
        }
    }

    fn own_overload(&self, function: Function) -> Overload {
        let data = &self.program.functions[function];
        let ty = |variable| self.program.variables[variable].ty.clone();
        Overload {
            parameters: data
                .parameters
                .iter()
                .map(|&(variable, direction)| (ty(variable), direction))
                .collect(),
            result: ty(data.result),
            callee: Callee::Own(function),
        }
    }

    /// The first overload that fits each argument at least as well as every other does.
    fn choose(&self, overloads: &[Overload], arguments: &[Ty]) -> Result<usize, &'static str> {
        let fitting = overloads.iter().enumerate();
        let fitting: Vec<_> = fitting
            .filter_map(|(at, overload)| Some((at, self.distances(overload, arguments)?)))
            .collect();
        let total =
            |distances: &Distances| distances.iter().copied().map(usize::from).sum::<usize>();
        let (at, best) =
            fitting.iter().min_by_key(|(_, distances)| total(distances)).ok_or("no overload")?;
        let beats = |other: &Distances| best.iter().zip(other).all(|(own, other)| own <= other);
        fitting.iter().all(|(_, other)| beats(other)).then_some(*at).ok_or("more than one overload")
    }

    fn distances(&self, overload: &Overload, arguments: &[Ty]) -> Option<Distances> {
        let pairs = (overload.parameters.len() == arguments.len())
            .then(|| overload.parameters.iter().zip(arguments))?;
        pairs
            .map(|((parameter, direction), argument)| match direction {
                Direction::In => self.distance(argument, parameter),
                Direction::Out => self.distance(parameter, argument),
                Direction::InOut => (argument == parameter).then_some(0),
            })
            .collect()
    }
}

fn list<'t>(types: impl Iterator<Item = &'t Ty>) -> String {
    types.map(|ty| format!("`{ty}`")).collect::<Vec<_>>().join(", ")
}
