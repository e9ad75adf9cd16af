//! The arithmetic of launch lines. It is Python's: `/` gives a float, and `//` and `%` round down.

use super::Result;

/// Bounds the recursion, too.
const MAX_LENGTH: usize = 400;

/// The binary operators, from the loosest to the tightest. Of two that start alike, the longer is first.
const LEVELS: [&[&str]; 3] = [&["<<", ">>"], &["+", "-"], &["*", "//", "/", "%"]];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Number {
    pub value: f64,
    pub is_float: bool,
}

impl Number {
    pub(super) fn int(value: f64) -> Self {
        Self { value, is_float: false }
    }
}

pub(super) enum Expression {
    Number(Number),
    /// A position among the names that `parse` was given.
    Name(usize),
    Binary(&'static str, Box<[Expression; 2]>),
}

impl Expression {
    pub(super) fn parse(text: &str, names: &[&str]) -> Result<Self> {
        if text.len() > MAX_LENGTH {
            return Err(format!("an expression is longer than {MAX_LENGTH} characters"));
        }
        let mut parser = Parser { rest: text, names };
        let expression = parser.binary(0)?;
        if !parser.rest.is_empty() {
            return Err(format!("expected an operator at `{}`", parser.rest));
        }
        Ok(expression)
    }

    pub(super) fn evaluate(&self, values: &[Number]) -> Number {
        let (operator, [a, b]) = match self {
            Self::Number(number) => return *number,
            Self::Name(index) => return values[*index],
            Self::Binary(operator, operands) => {
                (*operator, operands.each_ref().map(|operand| operand.evaluate(values)))
            }
        };
        let (x, y) = (a.value, b.value);
        let value = match operator {
            "<<" => x * y.exp2(),
            ">>" => (x / y.exp2()).floor(),
            "+" => x + y,
            "-" => x - y,
            "*" => x * y,
            "/" => x / y,
            "//" => (x / y).floor(),
            "%" => x - y * (x / y).floor(),
            _ => (x / y).ceil(),
        };
        Number { value, is_float: a.is_float || b.is_float || operator == "/" }
    }
}

struct Parser<'a> {
    rest: &'a str,
    names: &'a [&'a str],
}

impl Parser<'_> {
    fn eat(&mut self, token: &str) -> bool {
        self.rest.strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    /// An expression, and then `end`.
    fn until(&mut self, end: &str) -> Result<Expression> {
        let inner = self.binary(0)?;
        if !self.eat(end) {
            return Err(format!("expected `{end}` at `{}`", self.rest));
        }
        Ok(inner)
    }

    fn binary(&mut self, level: usize) -> Result<Expression> {
        let Some(operators) = LEVELS.get(level) else { return self.operand() };
        let mut left = self.binary(level + 1)?;
        while let Some(operator) = operators.iter().find(|operator| self.eat(operator)) {
            left = Expression::Binary(operator, Box::new([left, self.binary(level + 1)?]));
        }
        Ok(left)
    }

    fn operand(&mut self) -> Result<Expression> {
        if self.eat("-") {
            let minus_one = Expression::Number(Number::int(-1.0));
            return Ok(Expression::Binary("*", Box::new([minus_one, self.operand()?])));
        }
        if self.eat("(") {
            return self.until(")");
        }
        if self.eat("up(") {
            return Ok(Expression::Binary("up", Box::new([self.until(",")?, self.until(")")?])));
        }
        let is_numeral = self.rest.starts_with(|c: char| c.is_ascii_digit() || c == '.');
        let ends_word = |&(at, c): &(usize, char)| {
            let is_exponent_sign = is_numeral && "+-".contains(c) && self.rest[..at].ends_with('e');
            !(c.is_ascii_alphanumeric() || "_.".contains(c) || is_exponent_sign)
        };
        let end = self.rest.char_indices().find(ends_word).map_or(self.rest.len(), |(at, _)| at);
        let word;
        (word, self.rest) = self.rest.split_at(end);
        match (self.names.iter().rposition(|name| *name == word), word.parse()) {
            (Some(index), _) => Ok(Expression::Name(index)),
            (_, Ok(value)) if is_numeral => {
                Ok(Expression::Number(Number { value, is_float: word.contains(['.', 'e']) }))
            }
            _ => Err(format!("expected a number or the name of a size at `{word}{}`", self.rest)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arithmetic_is_pythons() {
        let of = |text| Expression::parse(text, &["n"]).unwrap().evaluate(&[Number::int(37.0)]);
        assert_eq!(of("up(n,16)*2+1"), Number::int(7.0));
        assert_eq!(of("1<<2+1"), Number::int(8.0));
        assert_eq!(of("-n//2"), Number::int(-19.0));
        assert_eq!(of("-n%5"), Number::int(3.0));
        assert_eq!(of("(n-1)/8"), Number { value: 4.5, is_float: true });
        assert_eq!(of("5e-1-1"), Number { value: -0.5, is_float: true });
        for bad in ["", "m", "1+", "(1", "up(1)", "1)", "é"] {
            assert!(Expression::parse(bad, &["n"]).is_err(), "{bad}");
        }
    }
}
