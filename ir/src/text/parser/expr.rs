//! The grammar of expressions and types.

use super::Parser;
use crate::text::ast::{BaseType, Call, Expr, ExprKind, Number, TypeExpr};
use crate::text::lexer::Kind;
use crate::text::words::{self, Infix, meaning};
use crate::text::{Result, fail};
use crate::{Diagnostic, Encoding, ImageFormat, Op, Scalar, TextureType};

impl Parser<'_> {
    pub(super) fn expr(&mut self) -> Result<Expr> {
        self.chain(0)
    }

    /// Operands and the operators between them, of which all are above `level`.
    fn chain(&mut self, level: u8) -> Result<Expr> {
        let start = self.token.span;
        let first = self.unary()?;
        let mut rest: Vec<(Infix, Expr)> = Vec::new();
        while self.token.kind == Kind::Sign
            && let Some(infix) = meaning(words::OPERATORS, self.token.text)
            && infix.level > level
        {
            let compares = |infix: Infix| infix.level == Infix::COMPARISON;
            if compares(infix) && rest.last().is_some_and(|last| compares(last.0)) {
                let error = Diagnostic::error(self.token.span, "comparisons can't be chained");
                return Err(error.help("join two comparisons with `&&`"));
            }
            self.advance()?;
            rest.push((infix, self.nested(|parser| parser.chain(infix.level))?));
        }
        if rest.is_empty() {
            return Ok(first);
        }
        Ok(Expr { kind: ExprKind::Chain(Box::new(first), rest), span: self.since(start) })
    }

    fn unary(&mut self) -> Result<Expr> {
        let start = self.token.span;
        let op = match self.token.text {
            "-" => Op::Neg,
            "!" => Op::Not,
            _ => return self.nested(Self::postfix),
        };
        self.advance()?;
        let kind = if op == Op::Neg && self.token.kind == Kind::Number {
            self.number(true)?
        } else {
            ExprKind::Unary(op, Box::new(self.nested(Self::unary)?))
        };
        Ok(Expr { kind, span: self.since(start) })
    }

    fn postfix(&mut self) -> Result<Expr> {
        let start = self.token.span;
        let mut expr = Expr { kind: self.primary()?, span: self.since(start) };
        loop {
            let kind = if self.eat("[")? {
                ExprKind::Index(Box::new(expr), self.list("]", Self::expr)?)
            } else if self.eat(".")? {
                ExprKind::Member(Box::new(expr), self.name()?)
            } else {
                return Ok(expr);
            };
            self.deepen()?;
            expr = Expr { kind, span: self.since(start) };
        }
    }

    fn primary(&mut self) -> Result<ExprKind> {
        match (self.token.kind, self.token.text) {
            (Kind::Number, _) => self.number(false),
            (Kind::Text, _) => self.string().map(ExprKind::Text),
            (_, "true" | "false") => {
                Ok(ExprKind::Constant((self.advance()?.text == "true").into()))
            }
            (_, "(") => {
                self.advance()?;
                let inner = self.expr()?;
                self.expect(")").map(|()| inner.kind)
            }
            (_, "[") => self.advance().and_then(|_| self.list("]", Self::expr)).map(ExprKind::List),
            (Kind::Word, _) if !self.at_keyword() => self.name_or_call(),
            _ => self.expected("a value"),
        }
    }

    fn name_or_call(&mut self) -> Result<ExprKind> {
        let name = self.name()?;
        let mut ty = None;
        if self.at("<") && words::takes_type(&name.text) {
            ty = self.after("<", Self::ty)?;
            self.expect(">")?;
        } else if !self.at("(") {
            return Ok(ExprKind::Name(name));
        }
        self.expect("(")?;
        Ok(ExprKind::Call(Box::new(Call { name, ty, args: self.list(")", Self::expr)? })))
    }

    fn number(&mut self, negative: bool) -> Result<ExprKind> {
        let token = self.advance()?;
        let Some((number, suffix)) = read_number(&token.text.replace('_', "")) else {
            return fail(token.span, format!("`{}` is not a number", token.text));
        };
        let number = if negative { number.negated() } else { number };
        match suffix {
            Some(scalar) => number.typed(scalar, token.span).map(ExprKind::Constant),
            None => Ok(ExprKind::Number(number)),
        }
    }

    /// A backslash stands for the character after it.
    pub(super) fn string(&mut self) -> Result<String> {
        let text = self.advance()?.text;
        let mut chars = text[1..text.len() - 1].chars();
        let next = || chars.next().and_then(|c| if c == '\\' { chars.next() } else { Some(c) });
        Ok(std::iter::from_fn(next).collect())
    }

    pub(super) fn ty(&mut self) -> Result<TypeExpr> {
        let start = self.token.span;
        if self.token.kind != Kind::Word {
            return self.expected("a type");
        }
        let name = self.name()?;
        let base = match (&*name.text, words::shape(&name.text)) {
            (_, Some((columns, rows))) => {
                self.expect("<")?;
                let scalar = self.name()?;
                self.expect(">")?;
                BaseType::Shaped { columns, rows, scalar }
            }
            ("image", _) if self.at("<") => BaseType::Image(self.texture()?),
            ("sampler", _) if self.at("<") => BaseType::Sampler(self.texture()?),
            _ => BaseType::Named(name),
        };
        let axes = self.after("[", |parser| parser.list("]", Self::axis))?;
        if axes.as_ref().is_some_and(|axes| axes.len() > MAX_RANK) {
            return fail(self.since(start), format!("an array has at most {MAX_RANK} axes"));
        }
        Ok(TypeExpr { base, axes, span: self.since(start) })
    }

    fn axis(&mut self) -> Result<Option<Expr>> {
        if self.eat("_")? { Ok(None) } else { self.expr().map(Some) }
    }

    fn one_of<T: Clone>(&mut self, table: words::Table<T>, wanted: &str) -> Result<T> {
        let Some(found) = meaning(table, self.token.text) else { return self.expected(wanted) };
        self.advance().map(|_| found)
    }

    /// `<scalar, shape, options...>`
    fn texture(&mut self) -> Result<TextureType> {
        self.expect("<")?;
        let scalar = self.one_of(words::SCALARS, "a scalar type")?;
        self.expect(",")?;
        let dim = self.one_of(words::DIMS, "a shape such as `d2`")?;
        let (arrayed, multisampled, shadow, format) = Default::default();
        let mut texture = TextureType { dim, scalar, arrayed, multisampled, shadow, format };
        while self.eat(",")? {
            match self.token.text {
                "arrayed" => texture.arrayed = true,
                "multisampled" => texture.multisampled = true,
                "shadow" => texture.shadow = true,
                word => {
                    texture.format = match self.token.kind {
                        Kind::Text => (self.glossary.format)(word.trim_matches('"')),
                        _ => ImageFormat::named(word),
                    };
                    if texture.format.is_none() {
                        let example = ImageFormat::new(4, 8, Encoding::Unorm);
                        return self.expected(&format!(
                            "`arrayed`, `multisampled`, `shadow` or an image format such as `{example}`"
                        ));
                    }
                }
            }
            self.advance()?;
        }
        self.expect(">").map(|()| texture)
    }
}

const MAX_RANK: usize = 64;

fn read_number(text: &str) -> Option<(Number, Option<Scalar>)> {
    let is_hex = text.starts_with("0x");
    let numeric = words::SCALARS.iter().filter(|(_, ty)| *ty != Scalar::Bool);
    let mut suffixes = numeric.chain(&[("u", Scalar::U32)]);
    // `f32` and `f64` are hexadecimal digits too.
    let suffix = suffixes.find(|(word, ty)| text.ends_with(word) && !(is_hex && ty.is_float()));
    let digits = &text[..text.len() - suffix.map_or(0, |suffix| suffix.0.len())];
    let number = if is_hex {
        Number::Int(i128::from_str_radix(&digits[2..], 16).ok()?)
    } else if digits.contains(['.', 'e', 'E']) {
        Number::Float(digits.parse().ok()?, digits.parse().ok()?)
    } else {
        Number::Int(digits.parse().ok()?)
    };
    Some((number, suffix.map(|suffix| suffix.1)))
}
