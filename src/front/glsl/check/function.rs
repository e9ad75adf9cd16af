//! Declarations and definitions of functions.

use kerneline_ir::{Diagnostic, Span};

use super::scopes::Meaning;
use super::{Checker, Declarator, Storage};
use crate::front::glsl::tree::{Body, Direction, Expr, Function, FunctionData, Variable};
use crate::front::glsl::ty::Ty;
use crate::front::glsl::{Result, limits};

impl Checker<'_> {
    /// A prototype, or the head of a definition.
    pub fn declare_function(
        &mut self,
        result: &Declarator,
        parameters: &[Declarator],
        defines: bool,
    ) -> Result<Function> {
        let name = result.name;
        let refuse = |cause: &str| Diagnostic::error(name.span, format!("`{}` {cause}", name.text));
        if defines && !self.scopes.is_global() {
            return Err(refuse("is defined inside another function"));
        }
        if result.ty != Ty::Void && !result.ty.is_data() {
            return Err(refuse(&format!("can't return `{}`", result.ty)));
        }
        if name.text == "main" && (result.ty != Ty::Void || !parameters.is_empty()) {
            return Err(refuse("must be declared as `void main()`"));
        }
        self.scopes.open();
        let parameters =
            parameters.iter().map(|parameter| self.parameter(parameter)).collect::<Result<_>>();
        let data =
            FunctionData { result: self.add_variable(result), parameters: parameters?, body: None };
        self.scopes.close();
        let mut overloads = self.overloads.get(&name.symbol).into_iter().flatten().copied();
        let same_types = |other: &Function| {
            self.parameter_types(&self.program.functions[*other]).eq(self.parameter_types(&data))
        };
        let Some(function) = overloads.find(same_types) else {
            let function = self.program.functions.push(data);
            if name.text == "main" {
                self.main = Some(function);
            }
            let overloads = self.overloads.entry(name.symbol).or_default();
            overloads.push(function);
            return limits::OVERLOADS.check(overloads.len(), name.span).map(|()| function);
        };
        let earlier = &self.program.functions[function];
        let earlier_result = &self.program.variables[earlier.result];
        let cause = if defines && earlier.body.is_some() {
            "is defined twice"
        } else if earlier_result.ty != result.ty {
            "is declared again with another return type"
        } else if earlier.parameters.iter().zip(&data.parameters).any(|(a, b)| a.1 != b.1) {
            "is declared again with other `in` and `out` qualifiers"
        } else {
            if defines {
                self.program.functions[function] = data;
            }
            return Ok(function);
        };
        Err(refuse(cause).note(earlier_result.span, "the first declaration is here"))
    }

    fn parameter_types<'s>(&'s self, function: &'s FunctionData) -> impl Iterator<Item = &'s Ty> {
        function.parameters.iter().map(|&(variable, _)| &self.program.variables[variable].ty)
    }

    fn parameter(&mut self, declarator: &Declarator) -> Result<(Variable, Direction)> {
        self.require_complete(declarator)?;
        let direction = match declarator.qualifiers.storage {
            Some(Storage::In) => Direction::In,
            Some(Storage::Out) if declarator.ty.is_data() => Direction::Out,
            Some(Storage::InOut) if declarator.ty.is_data() => Direction::InOut,
            _ => {
                let message = format!(
                    "a parameter of type `{}` can't have this storage qualifier",
                    declarator.ty
                );
                return Err(Diagnostic::error(declarator.name.span, message));
            }
        };
        Ok((self.add_variable(declarator), direction))
    }

    /// Starts a function's body, in the scope of its parameters.
    pub fn enter_function(&mut self, function: Function, parameters: &[Declarator]) -> Result<()> {
        self.function = Some(function);
        let all = parameters.iter().zip(&self.program.functions[function].parameters);
        all.filter(|(declarator, _)| !declarator.name.text.is_empty()).try_for_each(
            |(declarator, &(variable, _))| {
                self.scopes.declare(declarator.name, Meaning::Variable(variable))
            },
        )
    }

    pub fn define_function(&mut self, function: Function, body: Body) {
        self.program.functions[function].body = Some(body);
        self.function = None;
    }

    /// What a `return` gives, in the function's type.
    pub fn returned(&mut self, value: Option<Expr>, span: Span) -> Result<Option<Expr>> {
        let result = self.function.map(|function| self.program.functions[function].result);
        let ty = result.map_or(Ty::Void, |result| self.program.variables[result].ty.clone());
        match value {
            Some(value) => self.coerce(value, &ty).map(Some),
            None if ty == Ty::Void => Ok(None),
            None => Err(Diagnostic::error(span, format!("the function must return `{ty}`"))),
        }
    }
}
