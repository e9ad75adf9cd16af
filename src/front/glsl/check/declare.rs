//! Declarations of types and variables.

use std::rc::Rc;

use kerneline_ir::{Diagnostic, Member, Span};
use rustc_hash::FxHashMap;

use super::scopes::Meaning;
use super::{Checker, Declarator, Layout, Name, Qualifiers, Storage};
use crate::front::glsl::token::Symbol;
use crate::front::glsl::tree::{Expr, Known, Stmt, Variable, VariableData};
use crate::front::glsl::ty::{Record, Ty};
use crate::front::glsl::{ONLY_COMPUTE, Result, limits};

impl Checker<'_> {
    /// Whether a word can't be a name. Those that only some versions or stages reserve can.
    pub fn is_keyword(&self, word: &str) -> bool {
        matches!(
            word,
            "break"
                | "case"
                | "const"
                | "continue"
                | "default"
                | "discard"
                | "do"
                | "else"
                | "false"
                | "for"
                | "highp"
                | "if"
                | "in"
                | "inout"
                | "layout"
                | "lowp"
                | "mediump"
                | "out"
                | "precision"
                | "return"
                | "struct"
                | "switch"
                | "true"
                | "uniform"
                | "while"
        ) || self.built_in_type(word).is_some()
    }

    fn built_in_type(&self, word: &str) -> Option<Ty> {
        let ty = Ty::named(word)
            .filter(|_| !Ty::is_of_other_width(word) || self.language.has_sized_types());
        ty.or_else(|| self.is_vulkan().then(|| Ty::separate(word))?)
    }

    pub fn named_type(&self, symbol: Symbol) -> Option<Ty> {
        match self.scopes.find(symbol) {
            Some(Meaning::Type(ty)) => Some(ty.clone()),
            Some(_) => None,
            None => self.built_in_type(&self.names[symbol]),
        }
    }

    pub fn resolve_type(&self, name: Name) -> Result<Ty> {
        self.named_type(name.symbol).ok_or_else(|| match self.scopes.find(name.symbol) {
            Some(_) => Diagnostic::error(name.span, format!("`{}` is not a type", name.text)),
            None => self.undeclared(name, "the type "),
        })
    }

    pub fn declare_struct(
        &mut self,
        name: Option<Name>,
        members: &[Declarator],
        span: Span,
    ) -> Result<Ty> {
        for member in members {
            self.require_complete(member)?;
            let Qualifiers { constant, storage, memory, ref layout, .. } = member.qualifiers;
            if constant
                || storage.is_some()
                || memory != <_>::default()
                || *layout != Layout::default()
            {
                return Err(Diagnostic::error(
                    member.name.span,
                    "a struct's member can have only a precision as its qualifier",
                ));
            }
            if member.ty.is_opaque() {
                return Err(Diagnostic::unsupported(
                    member.name.span,
                    "structs that hold samplers or images are not modelled",
                ));
            }
        }
        let text = name.map_or("Anonymous", |name| name.text);
        let ty = self.record(text, members, name.map_or(span, |name| name.span), |_, _| {})?;
        name.map(|name| self.scopes.declare(name, Meaning::Type(ty.clone()))).transpose()?;
        Ok(ty)
    }

    /// The type of a struct or a block. `refine` adds to each member what its qualifiers say.
    pub(super) fn record(
        &self,
        name: &str,
        members: &[Declarator],
        span: Span,
        refine: impl Fn(&mut Member, &Declarator),
    ) -> Result<Ty> {
        let mut seen = FxHashMap::default();
        let mut all = Vec::new();
        for declarator in members {
            let Name { symbol, text, span } = declarator.name;
            if let Some(earlier) = seen.insert(symbol, span) {
                return Err(Diagnostic::error(
                    span,
                    format!("`{name}` has two members named `{text}`"),
                )
                .note(earlier, "the first is here"));
            }
            let mut member = Member::new(text, declarator.ty.data(None));
            member.precision = self.declared_precision(declarator);
            member.lengths = declarator.ty.lengths();
            refine(&mut member, declarator);
            all.push(member);
        }
        let types = members.iter().map(|member| member.ty.clone()).collect();
        let record =
            Record::new(name, all, types, members.iter().any(|member| member.qualifiers.precise));
        limits::TYPE_DEPTH.check(record.metrics.depth, span)?;
        limits::MEMBERS.check(record.metrics.members, span)?;
        Ok(Ty::Struct(Rc::new(record)))
    }

    /// Refuses `void`, and arrays without a length.
    pub(super) fn require_complete(
        &self,
        Declarator { name, ty, qualifiers }: &Declarator,
    ) -> Result<()> {
        let is_pointer = ty.element().as_value().is_some_and(|ty| ty.scalar.is_opaque());
        match ty {
            _ if is_pointer && (qualifiers.memory.coherent || qualifiers.memory.volatile) => {
                Err(Diagnostic::unsupported(
                    name.span,
                    "a buffer reference that is `coherent` or `volatile` by itself is not modelled",
                ))
            }
            Ty::Void => {
                Err(Diagnostic::error(name.span, format!("`{}` can't be `void`", name.text)))
            }
            _ if !ty.metrics().open => Ok(()),
            _ if self.language.version.es => Err(Diagnostic::error(
                name.span,
                format!("the array `{}` needs a length", name.text),
            )),
            _ => Err(Diagnostic::unsupported(
                name.span,
                "this array's length follows from its use, which is not modelled",
            )),
        }
    }

    /// Whether it is an array of bindings whose length the host chooses.
    pub(super) fn is_bindless(&self, ty: &Ty) -> bool {
        matches!(ty, Ty::Array(element, None) if element.is_opaque() || matches!(**element, Ty::Struct(_)))
            && self.language.offers(crate::dialect::NONUNIFORM)
    }

    /// Refuses a storage qualifier that can't stand here.
    pub fn check_storage(&self, qualifiers: &Qualifiers, span: Span) -> Result<()> {
        let cause = match qualifiers.storage {
            None => return Ok(()),
            Some(_) if !self.scopes.is_global() => {
                "a local variable has no storage qualifier".to_owned()
            }
            Some(Storage::In | Storage::Out | Storage::InOut) => {
                format!("`in` and `out` variables belong to other stages: {ONLY_COMPUTE}")
            }
            Some(_) if qualifiers.constant => {
                "`const` can't go with a storage qualifier".to_owned()
            }
            Some(_) => return Ok(()),
        };
        Err(Diagnostic::error(span, cause))
    }

    pub(super) fn add_variable(&mut self, declarator: &Declarator) -> Variable {
        let Declarator { name, ty, qualifiers } = declarator;
        let variable = self.program.variables.push(VariableData {
            name: self.names.shared(name.symbol),
            ty: ty.clone(),
            precision: self.declared_precision(declarator),
            precise: qualifiers.precise || ty.metrics().precise,
            read_only: qualifiers.constant,
            assigned: false,
            is_global: self.scopes.is_global(),
            qualifiers: qualifiers.memory,
            memory: None,
            span: name.span,
        });
        self.nonuniform_variables.extend(qualifiers.nonuniform.then_some(variable));
        variable
    }

    /// Declares a variable, and returns the statement that makes it if it belongs to the invocation.
    pub fn declare_variable(
        &mut self,
        declarator: &Declarator,
        initializer: Option<Expr>,
    ) -> Result<Option<Stmt>> {
        let Declarator { name, ty, qualifiers } = declarator;
        self.check_storage(qualifiers, name.span)?;
        let is_bindless = self.is_bindless(ty) && qualifiers.storage == Some(Storage::Uniform);
        let implies_length = !is_bindless && self.implies_length(declarator)?;
        if !implies_length && !is_bindless {
            self.require_complete(declarator)?;
        }
        let variable = self.add_variable(declarator);
        self.implied_lengths.extend(implies_length.then_some((variable, 1)));
        let refuse =
            |cause: &str| Err(Diagnostic::error(name.span, format!("`{}` {cause}", name.text)));
        let known = match initializer {
            _ if qualifiers.layout.constant_id.is_some() => {
                self.specialize(variable, declarator, initializer)?;
                return self.scopes.declare(*name, Meaning::Variable(variable)).map(|()| None);
            }
            _ if qualifiers.storage.is_some() => {
                let memory = self.declare_memory(declarator, initializer)?;
                self.program.variables[variable].memory = Some(memory);
                return self.scopes.declare(*name, Meaning::Variable(variable)).map(|()| None);
            }
            _ if ty.is_opaque() => {
                return refuse(&format!(
                    "is of type `{ty}`, so it must be a uniform or a parameter"
                ));
            }
            _ if !qualifiers.constant => None,
            None => return refuse("is `const`, so it needs an initializer"),
            // Only the desktop lets a `const` variable hold what is computed at run time.
            Some(value)
                if !self.language.version.es
                    || self.is_vulkan()
                    || self.driver_constant.is_some() =>
            {
                self.initializers.insert(variable, value);
                self[value].known().cloned()
            }
            Some(value) => {
                Some(self.require_known(value, "the initializer of a `const` variable")?)
            }
        };
        if let Some(Known::Aggregate(aggregate)) = initializer.and_then(|value| self[value].known())
        {
            aggregate.name.get_or_init(|| self.names.shared(name.symbol));
        }
        let statement = known.is_none().then_some(Stmt::Declare(variable, initializer));
        let meaning =
            known.map_or(Meaning::Variable(variable), |known| Meaning::Constant(variable, known));
        self.scopes.declare(*name, meaning).map(|()| statement)
    }

    /// `precise name;` or `invariant name;`
    pub fn requalify(&mut self, name: Name, qualifiers: &Qualifiers) -> Result<()> {
        match self.scopes.find(name.symbol) {
            Some(
                &(Meaning::Variable(variable)
                | Meaning::Constant(variable, _)
                | Meaning::Member(variable, _)),
            ) => {
                self.program.variables[variable].precise |= qualifiers.precise;
                Ok(())
            }
            _ => Err(self.undeclared(name, "")),
        }
    }
}
