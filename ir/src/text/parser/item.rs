//! The grammar of a file: kernels, functions, structs and constants.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Parser;
use crate::text::ast::{
    Attribute, Function, Items, KernelItem, Name, Parameter, StructItem, Variable,
};
use crate::text::lexer::Kind;
use crate::text::{Importer, Result, with_stack};
use crate::{Diagnostic, Span};

/// What a file and its imports have defined so far.
#[derive(Default)]
pub(super) struct Unit {
    pub items: Items,
    /// The place of each name, by its keyword.
    pub seen: BTreeMap<(String, String), Span>,
}

impl Parser<'_> {
    /// Adds the items to `unit`, and returns the kernels that stand in this file.
    pub(super) fn file(
        &mut self,
        unit: &mut Unit,
        importer: &mut Importer,
    ) -> Result<Vec<Arc<KernelItem>>> {
        self.glossary = unit.items.glossary;
        let mut kernels = Vec::new();
        while self.token.kind != Kind::End {
            let kind = self.token.text;
            if self.eat("import")? {
                self.import(unit, importer)?;
                continue;
            } else if !matches!(kind, "kernel" | "fn" | "struct" | "const") {
                return self.expected("`kernel`, `fn`, `struct` or `const`");
            }
            self.advance()?;
            let (name, span, items) = (self.token.text, self.token.span, &mut unit.items);
            if let Some(first) = unit.seen.insert((kind.into(), name.into()), span) {
                let error = Diagnostic::error(span, format!("`{name}` is defined twice"));
                return Err(error.note(first, "the first definition is here"));
            }
            match kind {
                "kernel" => {
                    let kernel = Arc::new(self.kernel()?);
                    items.kernels.insert(name.into(), kernel.clone());
                    kernels.push(kernel);
                }
                "fn" => drop(items.functions.insert(name.into(), self.function()?)),
                "struct" => items.structs.push(self.structure()?),
                _ => items.consts.push(self.declaration()?),
            }
        }
        Ok(kernels)
    }

    /// What follows `import`.
    fn import(&mut self, unit: &mut Unit, importer: &mut Importer) -> Result {
        if self.token.kind != Kind::Text {
            return self.expected("a file's name in quotes");
        }
        let (span, name) = (self.token.span, self.string()?);
        self.expect(";")?;
        let Some((file, text)) = importer(&name, span)? else { return Ok(()) };
        with_stack(|| Parser::whole(&text, file, |parser| parser.file(unit, importer).map(drop)))
    }

    fn head(&mut self) -> Result<(Name, Vec<Variable>, Vec<Parameter>)> {
        let name = self.name()?;
        let generics = self.after("<", |parser| parser.list(">", Self::generic))?;
        self.expect("(")?;
        Ok((name, generics.unwrap_or_default(), self.list(")", Self::parameter)?))
    }

    fn kernel(&mut self) -> Result<KernelItem> {
        let (name, generics, params) = self.head()?;
        let mut clauses = Vec::new();
        while self.token.kind == Kind::Word {
            clauses.push(self.attribute()?);
        }
        (self.prefetches, self.foralls) = (Some(Vec::new()), 0);
        let body = self.block()?;
        let prefetches = self.prefetches.take().unwrap_or_default();
        Ok(KernelItem { name, generics, params, clauses, body, prefetches })
    }

    fn function(&mut self) -> Result<Function> {
        let (name, generics, params) = self.head()?;
        let result = self.after("->", Self::ty)?;
        Ok(Function { name, generics, params, result, body: self.block()? })
    }

    fn structure(&mut self) -> Result<StructItem> {
        let (name, attributes) = (self.name()?, self.attributes()?);
        self.expect("{")?;
        Ok(StructItem { name, attributes, members: self.list("}", Self::typed_name)? })
    }

    fn generic(&mut self) -> Result<Variable> {
        let (name, ty) = (self.name()?, self.after("=", Self::ty)?);
        Ok(Variable { name, ty, attributes: Vec::new(), value: None })
    }

    fn parameter(&mut self) -> Result<Parameter> {
        let (is_const, name) = (self.eat("const")?, self.name()?);
        self.expect(":")?;
        let (mutable, ty, attributes) = (self.eat("mut")?, self.ty()?, self.attributes()?);
        Ok(Parameter {
            name,
            is_const,
            mutable,
            ty,
            attributes,
            default: self.after("=", Self::expr)?,
        })
    }

    /// `name: type @attributes`
    pub(super) fn typed_name(&mut self) -> Result<Variable> {
        let (name, ty) = (self.name()?, self.after(":", Self::ty)?);
        Ok(Variable { name, ty, attributes: self.attributes()?, value: None })
    }

    /// `name: type @attributes = value`
    pub(super) fn variable(&mut self) -> Result<Variable> {
        let variable = self.typed_name()?;
        Ok(Variable { value: self.after("=", Self::expr)?, ..variable })
    }

    /// A variable and a semicolon.
    pub(super) fn declaration(&mut self) -> Result<Variable> {
        let variable = self.variable()?;
        self.expect(";").map(|()| variable)
    }

    fn attributes(&mut self) -> Result<Vec<Attribute>> {
        std::iter::from_fn(|| self.after("@", Self::attribute).transpose()).collect()
    }

    fn attribute(&mut self) -> Result<Attribute> {
        let name = self.name()?;
        let args = self.after("(", |parser| parser.list(")", Self::expr))?;
        Ok(Attribute { name, args: args.unwrap_or_default() })
    }
}
