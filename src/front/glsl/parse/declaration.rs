//! Declarations: types, variables, blocks and functions.

use kerneline_ir::Diagnostic;

use super::Parser;
use crate::dialect::{PRECISIONS, meaning};
use crate::front::glsl::check::{Declarator, Name, Qualifiers, Storage};
use crate::front::glsl::operator::Binary;
use crate::front::glsl::token::Class;
use crate::front::glsl::tree::{Body, Expr, Exprs, Stmt};
use crate::front::glsl::ty::Ty;
use crate::front::glsl::{Result, limits};

impl<'a> Parser<'a> {
    /// Any declaration. The variables that it declares are added to `out`.
    pub(super) fn declaration(&mut self, out: &mut Vec<Stmt>) -> Result<()> {
        if self.eat("precision") {
            return self.default_precision();
        }
        let qualifiers = self.qualifiers()?;
        if qualifiers.any {
            if self.eat(";") {
                return self.checker.declare_defaults(&qualifiers, self.previous());
            }
            match self.text_ahead(1) {
                "{" if self.text() != "struct" => return self.block(&qualifiers),
                ";" if qualifiers.layout.reference => {
                    let name = self.name()?;
                    self.checker.declare_pointer(name)?;
                    return self.expect(";");
                }
                "," | ";" if !self.at_type() => return self.requalification(&qualifiers),
                _ => {}
            }
        }
        let ty = self.type_specifier()?;
        if self.eat(";") {
            return self.checker.declare_nothing(&qualifiers, &ty, self.previous());
        }
        if self.text_ahead(1) == "(" {
            return self.function(&qualifiers, ty);
        }
        self.list(";", |this| {
            let mut declarator = this.declarator(&qualifiers, &ty)?;
            let initializer =
                this.eat("=").then(|| this.initializer(&declarator.ty)).transpose()?;
            if let Some(initializer) = initializer {
                declarator.ty = this.checker.ty(initializer).clone();
            }
            out.extend(this.checker.declare_variable(&declarator, initializer)?);
            Ok(())
        })
    }

    /// Whether a declaration starts here, and not an expression.
    pub(super) fn at_declaration(&self) -> bool {
        if self.peek().class != Class::Word {
            return false;
        }
        if self.at_type() {
            return self.text_ahead(self.skip_brackets(1)) != "(";
        }
        self.ahead(1).class == Class::Word || matches!(self.text(), "struct" | "layout")
    }

    pub(super) fn at_type(&self) -> bool {
        self.checker.named_type(self.peek().symbol).is_some() || self.at_matrix_type()
    }

    fn at_matrix_type(&self) -> bool {
        self.text() == "coopmat" && self.text_ahead(1) == "<" && self.checker.has_matrices()
    }

    /// `coopmat<element, scope, rows, columns, use>`
    fn matrix_type(&mut self) -> Result<Ty> {
        let start = self.advance().span;
        self.advance();
        let (element, mut numbers) = (self.nested(Self::type_specifier)?, Exprs::new());
        while numbers.len() < 4 {
            self.expect(",")?;
            numbers.push(self.nested(|this| this.binary(Binary::Shl.strength()))?);
        }
        self.expect(">")?;
        self.checker.matrix_type(&element, &numbers, self.since(start))
    }

    fn default_precision(&mut self) -> Result<()> {
        let precision = meaning(PRECISIONS, self.text())
            .ok_or_else(|| self.expected("`lowp`, `mediump` or `highp`"))?;
        self.advance();
        let ty = self.type_specifier()?;
        self.checker.declare_precision(ty, precision, self.previous())?;
        self.expect(";")
    }

    /// `precise a, b;`
    fn requalification(&mut self, qualifiers: &Qualifiers) -> Result<()> {
        self.list(";", |this| {
            let name = this.name()?;
            this.checker.requalify(name, qualifiers)
        })
    }

    pub(super) fn type_specifier(&mut self) -> Result<Ty> {
        let ty = if self.eat("struct") {
            let name = (self.text() != "{").then(|| self.name()).transpose()?;
            let members = self.members()?;
            self.checker.declare_struct(name, &members, self.previous())?
        } else if self.at_matrix_type() {
            self.matrix_type()?
        } else if self.peek().class == Class::Word {
            let name = self.advance();
            self.checker.resolve_type(name)?
        } else {
            return Err(self.expected("a type"));
        };
        self.array_levels(ty)
    }

    /// Wraps a type in the array levels that follow. The first is the outermost.
    fn array_levels(&mut self, element: Ty) -> Result<Ty> {
        let mut lengths = Vec::new();
        while self.eat("[") {
            limits::TYPE_DEPTH.check(element.metrics().depth + lengths.len(), self.previous())?;
            if element == Ty::Void {
                return Err(Diagnostic::error(self.previous(), "there are no arrays of `void`"));
            }
            let length = (self.text() != "]").then(|| self.assignment()).transpose()?;
            lengths.push(length);
            self.expect("]")?;
        }
        lengths
            .into_iter()
            .try_rfold(element, |element, length| self.checker.array_of(element, length))
    }

    pub(super) fn declarator(
        &mut self,
        qualifiers: &Qualifiers,
        ty: &Ty,
    ) -> Result<Declarator<'a>> {
        let name = self.name()?;
        Ok(Declarator { name, ty: self.array_levels(ty.clone())?, qualifiers: qualifiers.clone() })
    }

    /// An expression or a list in braces, of type `ty` with any missing lengths filled in.
    pub(super) fn initializer(&mut self, ty: &Ty) -> Result<Expr> {
        let start = self.peek().span;
        if !self.eat("{") {
            let value = self.assignment()?;
            return self.checker.initial_value(value, ty);
        }
        if self.text() == "}" {
            return Err(self.expected("a value"));
        }
        let mut parts = Exprs::new();
        loop {
            let fits = ty.length().is_none_or(|length| parts.len() < length as usize);
            let part = ty.part(parts.len()).filter(|_| fits).ok_or_else(|| {
                Diagnostic::error(
                    self.peek().span,
                    format!("too many values in the braces for `{ty}`"),
                )
            })?;
            parts.push(self.nested(|this| this.initializer(&part))?);
            if !self.eat(",") || self.text() == "}" {
                self.expect("}")?;
                return self.checker.construct_from_parts(ty.clone(), parts, self.since(start));
            }
        }
    }

    fn members(&mut self) -> Result<Vec<Declarator<'a>>> {
        let mut members = Vec::new();
        self.expect("{")?;
        while members.is_empty() || !self.eat("}") {
            let qualifiers = self.qualifiers()?;
            let ty = self.nested(Self::type_specifier)?;
            self.list(";", |this| {
                this.declarator(&qualifiers, &ty).map(|member| members.push(member))
            })?;
            while self.eat(";") {}
        }
        Ok(members)
    }

    fn block(&mut self, qualifiers: &Qualifiers) -> Result<()> {
        let name = self.name()?;
        self.checker.check_storage(qualifiers, name.span)?;
        // The block may hold pointers to its own kind.
        let pointer =
            qualifiers.layout.reference.then(|| self.checker.declare_pointer(name)).transpose()?;
        let members = self.members()?;
        let ty = self.checker.block_type(name, qualifiers, &members)?;
        if let Some(pointer) = pointer {
            self.checker.declare_pointee(
                pointer,
                &Declarator { name, ty, qualifiers: qualifiers.clone() },
            )?;
            return self.expect(";");
        }
        if self.eat(";") {
            let block = Declarator { name, ty, qualifiers: qualifiers.clone() };
            return self.checker.declare_block(&block, Some(&members));
        }
        let instance = self.declarator(qualifiers, &ty)?;
        self.checker.declare_block(&instance, None)?;
        self.expect(";")
    }

    fn function(&mut self, qualifiers: &Qualifiers, ty: Ty) -> Result<()> {
        let result = Declarator { name: self.name()?, ty, qualifiers: qualifiers.clone() };
        let mut parameters = Vec::new();
        self.expect("(")?;
        if !self.empty_list() {
            self.list(")", |this| this.parameter().map(|parameter| parameters.push(parameter)))?;
        }
        self.attributes()?;
        if self.eat(";") {
            return self.checker.declare_function(&result, &parameters, false).map(drop);
        }
        if self.text() != "{" {
            return Err(self.expected("`{` or `;`"));
        }
        let function = self.checker.declare_function(&result, &parameters, true)?;
        let mut statements = Vec::new();
        self.returns = 0;
        self.scoped(|this| {
            this.checker.enter_function(function, &parameters)?;
            this.scoped(|this| this.braces(&mut statements))
        })?;
        if self.returns == 0 && result.ty != Ty::Void {
            let message =
                format!("`{}` must return `{}`, but has no `return`", result.name.text, result.ty);
            return Err(Diagnostic::error(result.name.span, message));
        }
        let returns_early =
            self.returns > usize::from(matches!(statements.last(), Some(Stmt::Return(_))));
        self.checker.define_function(function, Body { statements, returns_early });
        Ok(())
    }

    /// A parameter without a name gets an empty one.
    fn parameter(&mut self) -> Result<Declarator<'a>> {
        let mut qualifiers = self.qualifiers()?;
        qualifiers.storage.get_or_insert(Storage::In);
        let ty = self.type_specifier()?;
        if matches!(self.text(), "," | ")") {
            let name = Name { symbol: self.peek().symbol, text: "", span: self.previous() };
            return Ok(Declarator { name, ty, qualifiers });
        }
        self.declarator(&qualifiers, &ty)
    }
}
