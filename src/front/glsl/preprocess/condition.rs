//! Conditional groups, and the integer expressions that choose among them.

use kerneline_ir::{Diagnostic, Span};

use super::Preprocessor;
use crate::front::glsl::operator::Binary;
use crate::front::glsl::token::{Class, Token};
use crate::front::glsl::{Result, extensions, limits, literal};

/// An `#if` that waits for its `#endif`.
pub(super) struct Conditional {
    pub span: Span,
    state: State,
    seen_else: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    /// No group has been chosen yet.
    Seeking,
    /// The current group is the chosen one.
    Live,
    /// An earlier group was chosen, or the whole conditional is skipped.
    Done,
}

impl Conditional {
    pub(super) fn is_live(&self) -> bool {
        self.state == State::Live
    }
}

impl Preprocessor<'_> {
    pub(super) fn open_conditional(&mut self, directive: Token, operands: &[Token]) -> Result<()> {
        let state =
            if self.current.is_skipping() { State::Done } else { self.test(directive, operands)? };
        self.current.conditionals.push(Conditional {
            span: directive.span,
            state,
            seen_else: false,
        });
        Ok(())
    }

    pub(super) fn continue_conditional(
        &mut self,
        directive: Token,
        operands: &[Token],
    ) -> Result<()> {
        let name = self.names.shared(directive.symbol);
        let misplaced = |place| Diagnostic::error(directive.span, format!("`#{name}` {place}"));
        let open = self.current.conditionals.pop().ok_or_else(|| misplaced("without `#if`"))?;
        let state = match open.state {
            _ if &*name == "endif" => return Ok(()),
            _ if open.seen_else => return Err(misplaced("after `#else`")),
            State::Seeking => self.test(directive, operands)?,
            State::Live | State::Done => State::Done,
        };
        self.current.conditionals.push(Conditional { state, seen_else: &*name == "else", ..open });
        Ok(())
    }

    fn test(&mut self, directive: Token, operands: &[Token]) -> Result<State> {
        let holds = match self.text(directive) {
            "else" => true,
            "ifdef" => self.is_defined(self.macro_name(directive, operands)?),
            "ifndef" => !self.is_defined(self.macro_name(directive, operands)?),
            _ => {
                self.in_condition = true;
                let tokens = self.expand_list(operands, directive.span)?;
                self.in_condition = false;
                let mut rest = &tokens[..];
                let value = self.evaluate(&mut rest, directive.span)?;
                if !rest.is_empty() {
                    return Err(self.expected("an operator", rest, directive.span));
                }
                value != 0
            }
        };
        Ok(if holds { State::Live } else { State::Seeking })
    }

    /// A macro that only a driver knows counts as undefined, and as a guess unless `-U` says so too.
    pub(super) fn is_defined(&mut self, name: Token) -> bool {
        let text = self.text(name);
        if self.macros[name.symbol].is_some()
            || extensions::is_consumed(text)
            || (text == "GL_ARB_compute_shader" && !self.language.version.es)
        {
            return true;
        }
        if extensions::is_drivers_macro(text)
            && !self.options.undefines.iter().any(|name| name == text)
            && limits::EXTENSIONS.check(self.guesses.len(), name.span).is_ok()
            && self.guesses.iter().all(|guess| guess.symbol != name.symbol)
        {
            self.guesses.push(name);
        }
        false
    }

    /// The value of the expression that `rest` starts with. `line` is the place of a missing token.
    pub(super) fn evaluate(&mut self, rest: &mut &[Token], line: Span) -> Result<i64> {
        self.binary(rest, 0, line)?.ok_or_else(|| Diagnostic::error(line, "division by zero"))
    }

    /// `None` stands for a division by zero, which is harmless where `&&` or `||` skips it.
    fn binary(&mut self, rest: &mut &[Token], weakest: u8, line: Span) -> Result<Option<i64>> {
        let mut left = self.nested(line, |this| this.operand(rest, line))?;
        while let Some(operator) = rest.first().and_then(|&token| Binary::parse(self.text(token)))
            && operator.strength() >= weakest
        {
            *rest = &rest[1..];
            let right = self.binary(rest, operator.strength() + 1, line)?;
            left = left.and_then(|left| apply(operator, left, right));
        }
        Ok(left)
    }

    fn operand(&mut self, rest: &mut &[Token], line: Span) -> Result<Option<i64>> {
        let all = *rest;
        let token = rest.split_off_first().copied().unwrap_or(self.end);
        let unary: fn(i64) -> i64 = match (token.class, self.text(token)) {
            (Class::Word, _) => return Ok(Some(self.is_defined(token).into())),
            (Class::Number, text) => {
                let number = literal::number(text, token.span)?;
                return match number.as_int() {
                    Some(_) => Ok(Some(number.bits()[0] as i64)),
                    None => Err(self.expected("an integer", all, line)),
                };
            }
            (_, "(") => {
                let value = self.binary(rest, 0, line)?;
                if rest.first().is_none_or(|&close| self.text(close) != ")") {
                    return Err(self.expected("`)`", rest, line));
                }
                *rest = &rest[1..];
                return Ok(value);
            }
            (_, "+") => |x| x,
            (_, "-") => i64::wrapping_neg,
            (_, "~") => |x| !x,
            (_, "!") => |x| (x == 0).into(),
            _ => return Err(self.expected("an expression", all, line)),
        };
        Ok(self.binary(rest, u8::MAX, line)?.map(unary))
    }

    fn expected(&self, what: &str, rest: &[Token], line: Span) -> Diagnostic {
        match rest.first() {
            Some(found) => {
                let message = format!("expected {what}, found {}", found.describe(&self.names));
                Diagnostic::error(found.span, message)
            }
            None => Diagnostic::error(line, format!("expected {what}, found the end of the line")),
        }
    }
}

fn apply(operator: Binary, left: i64, right: Option<i64>) -> Option<i64> {
    Some(match operator {
        Binary::LogicalAnd => (left != 0 && right? != 0).into(),
        Binary::LogicalOr => (left != 0 || right? != 0).into(),
        Binary::LogicalXor => ((left != 0) != (right? != 0)).into(),
        Binary::Or => left | right?,
        Binary::Xor => left ^ right?,
        Binary::And => left & right?,
        Binary::Eq => (left == right?).into(),
        Binary::Ne => (left != right?).into(),
        Binary::Lt => (left < right?).into(),
        Binary::Le => (left <= right?).into(),
        Binary::Gt => (left > right?).into(),
        Binary::Ge => (left >= right?).into(),
        Binary::Shl => left.wrapping_shl(right? as u32),
        Binary::Shr => left.wrapping_shr(right? as u32),
        Binary::Add => left.wrapping_add(right?),
        Binary::Sub => left.wrapping_sub(right?),
        Binary::Mul => left.wrapping_mul(right?),
        Binary::Div => left.checked_div(right?)?,
        Binary::Mod => left.checked_rem(right?)?,
    })
}
