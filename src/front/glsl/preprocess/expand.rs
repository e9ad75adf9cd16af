//! Macros: their definition and their expansion, by the rules of C++.
//!
//! An expansion is pushed in front of the input, above a marker. The macro counts as being
//! expanded until the marker has been read.

use std::rc::Rc;

use kerneline_ir::{Diagnostic, Span};
use rustc_hash::FxHashMap;

use super::Preprocessor;
use crate::front::glsl::token::{Class, Symbol, Token};
use crate::front::glsl::{Result, lexer, limits};

pub(super) enum Macro {
    Line,
    File,
    Text(Definition),
}

pub(super) struct Definition {
    /// The number of parameters, if it is used like a function.
    parameters: Option<usize>,
    body: Vec<Piece>,
    span: Span,
}

/// A token of a macro's body.
struct Piece {
    token: Token,
    /// The parameter that it names.
    parameter: Option<usize>,
    /// Whether `##` joins it to the piece before.
    pasted: bool,
}

impl Macro {
    pub(super) fn constant(token: Token) -> Self {
        let body = vec![Piece { token, parameter: None, pasted: false }];
        Self::Text(Definition { parameters: None, body, span: Span::NONE })
    }
}

impl Definition {
    fn means_the_same(&self, other: &Self) -> bool {
        let meaning = |piece: &Piece| (piece.parameter.ok_or(piece.token.symbol), piece.pasted);
        self.parameters == other.parameters
            && self.body.iter().map(meaning).eq(other.body.iter().map(meaning))
    }
}

impl Preprocessor<'_> {
    /// Defines a macro by the tokens after its name.
    pub(super) fn define(&mut self, name: Token, rest: &[Token]) -> Result<()> {
        let (parameters, body) = match rest.split_first() {
            Some((&open, rest)) if !open.spaced && self.text(open) == "(" => {
                let (parameters, body) = self.parameters(open, rest)?;
                (Some(parameters), body)
            }
            _ => (None, rest),
        };
        let definition = Definition {
            parameters: parameters.as_ref().map(FxHashMap::len),
            body: self.body(body, &parameters.unwrap_or_default())?,
            span: name.span,
        };
        let earlier = match self.macros[name.symbol].as_deref() {
            Some(Macro::Text(old)) => (!old.means_the_same(&definition)).then_some(old.span),
            Some(_) => Some(Span::NONE),
            None => None,
        };
        if let Some(earlier) = earlier {
            let message = format!("the macro `{}` is defined again, differently", self.text(name));
            let note = if earlier == Span::NONE { "it is built in" } else { "it was defined here" };
            return Err(Diagnostic::error(name.span, message).note(earlier, note));
        }
        self.macros[name.symbol] = Some(Rc::new(Macro::Text(definition)));
        Ok(())
    }

    /// The position of each parameter, and the tokens after the list.
    fn parameters<'t>(
        &self,
        open: Token,
        mut rest: &'t [Token],
    ) -> Result<(FxHashMap<Symbol, usize>, &'t [Token])> {
        let mut positions = FxHashMap::default();
        loop {
            match *rest {
                [close, ..] if positions.is_empty() && self.text(close) == ")" => {
                    return Ok((positions, &rest[1..]));
                }
                [name, after, ..]
                    if name.class == Class::Word
                        && matches!(self.text(after), "," | ")")
                        && !positions.contains_key(&name.symbol) =>
                {
                    positions.insert(name.symbol, positions.len());
                    rest = &rest[2..];
                    if self.text(after) == ")" {
                        return Ok((positions, rest));
                    }
                }
                _ => {
                    let span = rest.first().unwrap_or(&open).span;
                    let message = "expected a new parameter's name, and then `,` or `)`";
                    return Err(Diagnostic::error(span, message));
                }
            }
        }
    }

    fn body(&self, tokens: &[Token], parameters: &FxHashMap<Symbol, usize>) -> Result<Vec<Piece>> {
        let (mut pieces, mut pasted) = (Vec::new(), false);
        for (at, &token) in tokens.iter().enumerate() {
            if self.text(token) != "##" {
                let parameter = parameters.get(&token.symbol).copied();
                pieces.push(Piece { token, parameter, pasted: std::mem::take(&mut pasted) });
            } else if at == 0 || at + 1 == tokens.len() {
                return Err(Diagnostic::error(token.span, "`##` needs a token on each side"));
            } else {
                pasted = true;
            }
        }
        Ok(pieces)
    }

    /// The next token as it stands.
    fn next_unexpanded(&mut self) -> Result<Token> {
        loop {
            match self.pending.pop() {
                Some(marker) if marker.class == Class::MacroEnd => {
                    self.expanding[marker.symbol] = false;
                }
                Some(token) => {
                    return Ok(Token {
                        inert: token.inert || self.expanding[token.symbol],
                        ..token
                    });
                }
                None => return self.next_in_files(),
            }
        }
    }

    /// Expands the input up to the next [`Class::End`].
    pub(super) fn expand_into(&mut self, out: &mut Vec<Token>) -> Result<()> {
        loop {
            let token = self.next_unexpanded()?;
            if token.class == Class::End {
                return Ok(());
            }
            match self.macros[token.symbol].clone().as_deref().filter(|_| !token.inert) {
                Some(Macro::Text(definition)) => {
                    if !self.invoke(token, definition)? {
                        out.push(token);
                    }
                }
                Some(Macro::Line) => {
                    let line = self.physical_line(token.span.start);
                    out.push(self.number(line.wrapping_add(self.current.line_shift), token.span));
                }
                Some(Macro::File) => out.push(self.number(self.current.number, token.span)),
                None if self.in_condition && self.text(token) == "defined" => {
                    out.push(self.defined(token)?);
                }
                None => out.push(token),
            }
        }
    }

    /// Expands some tokens on their own.
    pub(super) fn expand_list(&mut self, tokens: &[Token], span: Span) -> Result<Vec<Token>> {
        self.spend(tokens.len(), span)?;
        self.pending.push(self.end);
        self.pending.extend(tokens.iter().rev());
        let mut out = Vec::with_capacity(tokens.len());
        self.nested(span, |this| this.expand_into(&mut out))?;
        Ok(out)
    }

    fn number(&mut self, number: i64, span: Span) -> Token {
        self.make(Class::Number, &(number as u32).to_string(), span)
    }

    fn defined(&mut self, operator: Token) -> Result<Token> {
        let first = self.next_unexpanded()?;
        let bracketed = self.text(first) == "(";
        let name = if bracketed { self.next_unexpanded()? } else { first };
        let well_formed = name.class == Class::Word
            && (!bracketed || self.next_unexpanded().map(|close| self.text(close) == ")")?);
        if !well_formed {
            return Err(Diagnostic::error(
                operator.span,
                "expected `defined NAME` or `defined(NAME)`",
            ));
        }
        let truth = self.is_defined(name);
        Ok(self.number(truth.into(), operator.span))
    }

    /// Puts a macro's expansion in front of the input, unless it needs arguments and has none.
    fn invoke(&mut self, name: Token, definition: &Definition) -> Result<bool> {
        let (mut arguments, mut span) = (Vec::new(), name.span);
        if let Some(expected) = definition.parameters {
            let next = self.next_unexpanded()?;
            if self.text(next) != "(" {
                self.pending.push(next);
                return Ok(false);
            }
            (arguments, span) = self.arguments(name)?;
            arguments.pop_if(|only| expected == 0 && only.is_empty());
            if arguments.len() != expected {
                let (name, given) = (self.text(name), arguments.len());
                let noun = if expected == 1 { "argument" } else { "arguments" };
                let message = format!("the macro `{name}` takes {expected} {noun}, not {given}");
                return Err(
                    Diagnostic::error(span, message).note(definition.span, "it is defined here")
                );
            }
        }
        let expansion = self.substitute(&definition.body, &arguments, span)?;
        self.expanding[name.symbol] = true;
        self.pending.push(Token { class: Class::MacroEnd, ..name });
        self.pending.extend(expansion.iter().rev());
        Ok(true)
    }

    /// The arguments after an opening parenthesis, and the span of the whole call.
    fn arguments(&mut self, name: Token) -> Result<(Vec<Vec<Token>>, Span)> {
        let (mut arguments, mut argument, mut depth) = (Vec::new(), Vec::new(), 0_usize);
        loop {
            let token = self.next_unexpanded()?;
            match self.text(token) {
                _ if token.class == Class::End => {
                    let message =
                        format!("the arguments of the macro `{}` never end", self.text(name));
                    return Err(Diagnostic::error(name.span, message));
                }
                separator @ ("," | ")") if depth == 0 => {
                    arguments.push(std::mem::take(&mut argument));
                    if separator == ")" {
                        return Ok((arguments, name.span.to(token.span)));
                    }
                    continue;
                }
                "(" => depth += 1,
                ")" => depth -= 1,
                _ => {}
            }
            argument.push(token);
        }
    }

    fn substitute(
        &mut self,
        body: &[Piece],
        arguments: &[Vec<Token>],
        span: Span,
    ) -> Result<Vec<Token>> {
        let mut expanded: Vec<Option<Vec<Token>>> = vec![None; arguments.len()];
        let mut out = Vec::with_capacity(body.len());
        // Where the output of the current run of pasted pieces starts. Empty arguments add nothing.
        let mut run_start = 0;
        for (at, piece) in body.iter().enumerate() {
            let verbatim = piece.pasted || body.get(at + 1).is_some_and(|next| next.pasted);
            let own = [Token { span, ..piece.token }];
            let tokens = match piece.parameter {
                None => &own[..],
                Some(index) if verbatim => &arguments[index],
                Some(index) => match &mut expanded[index] {
                    Some(tokens) => tokens,
                    empty => empty.insert(self.expand_list(&arguments[index], span)?),
                },
            };
            self.spend(tokens.len().max(1), span)?;
            if !piece.pasted {
                run_start = out.len();
            }
            match (out[run_start..].last_mut(), tokens) {
                (Some(left), [right, rest @ ..]) => {
                    *left = self.paste(*left, *right, span)?;
                    out.extend(rest);
                }
                _ => out.extend(tokens),
            }
        }
        Ok(out)
    }

    fn paste(&mut self, left: Token, right: Token, span: Span) -> Result<Token> {
        let joined = [self.text(left), self.text(right)].concat();
        limits::TOKEN_BYTES.check(joined.len(), span)?;
        self.spend(joined.len() / 8, span)?;
        match lexer::measure(&joined) {
            (class, length) if length == joined.len() => Ok(self.make(class, &joined, span)),
            _ => Err(Diagnostic::error(
                span,
                format!("`##` makes `{joined}`, which is not one token"),
            )),
        }
    }
}
