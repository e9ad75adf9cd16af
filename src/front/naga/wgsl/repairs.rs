//! Rewrites valid WGSL that naga 31 has refused. The text is changed only after such a refusal.

use std::collections::BTreeMap;

use kerneline_ir::{Constant, Diagnostic, Op, Scalar, Type};
use naga::{Expression, Handle, Module};
use rustc_hash::FxHashSet;

use super::declarations::Declaration;
use super::interface::value_type;
use super::nesting::{Token, closing, tokens};
use super::overrides::literal;
use super::patch::Edit;
use super::scopes::{Named, resolve};
use crate::front::naga::{guarded, lower};

/// The edits that may get naga past `error`. Empty if there are none.
pub(super) fn edits(text: &str, error: &Diagnostic) -> Vec<Edit> {
    let tokens = Vec::from_iter(tokens(text));
    let (names, _) = resolve(&tokens, None);
    if is_bitcast(error) {
        return Bitcasts::new(text, &tokens, &names).edits();
    }
    if error.message.contains("The `return` expression None") {
        return final_returns(text, &tokens);
    }
    constant_lets(&tokens, &names)
}

/// naga adds a `return` without a value after a function's last loop, though that may never end.
fn final_returns(text: &str, tokens: &[Token]) -> Vec<Edit> {
    let edit = |function: Declaration| {
        let (head, body) = function.0.split_at(function.body()?);
        let (_, ty) =
            text[head.first()?.0..body[0].0].rsplit_once("->").filter(|it| !it.1.contains('@'))?;
        let Declaration(last) = Declaration::all(body.get(1..body.len() - 1)?).pop()?;
        let is_endless = last[0].1 == "loop" && last.iter().all(|token| token.1 != "break");
        is_endless
            .then(|| (function.last()..function.last() + 1, format!("return {}(); }}", ty.trim())))
    };
    Declaration::all(tokens).into_iter().filter_map(edit).collect()
}

pub(super) fn is_bitcast(error: &Diagnostic) -> bool {
    error.message.contains("bitcast built-in")
}

/// naga takes a `let` of a constant for a constant, so that `let z = 0;` makes `x / z` an error. With
/// `var z_let = 0; let z = z_let;` it can't.
fn constant_lets(tokens: &[Token], names: &[Named]) -> Vec<Edit> {
    let words = FxHashSet::from_iter(tokens.iter().map(|token| token.1));
    let mut edits = Vec::new();
    for at in (1..tokens.len()).filter(|&at| tokens[at].1 == "let" && tokens[at - 1].1 != "(") {
        let Some(length @ 4..) = tokens[at..].iter().position(|token| token.1 == ";") else {
            continue;
        };
        let ((start, _), (offset, name), (end, _)) =
            (tokens[at], tokens[at + 1], tokens[at + length]);
        if names[at + 2..at + length].iter().all(|it| !matches!(it, Named::Variable(_))) {
            let mut held = format!("{name}_let");
            while words.contains(held.as_str()) {
                held += "_";
            }
            edits.push((start..offset + name.len(), format!("var {held}")));
            edits.push((end..end + 1, format!("; let {name} = {held};")));
        }
    }
    edits
}

/// Works out each `bitcast` of constants, for which naga has no way. It gives the operand's value,
/// from a *probe*: a module with only the declarations that the operand needs.
struct Bitcasts<'t> {
    text: &'t str,
    tokens: &'t [Token<'t>],
    names: &'t [Named],
    /// The tokens that declare each constant and type, by the offset of its name.
    declarations: BTreeMap<usize, std::ops::Range<usize>>,
}

impl<'t> Bitcasts<'t> {
    fn new(text: &'t str, tokens: &'t [Token<'t>], names: &'t [Named]) -> Self {
        let declaration = |at: usize| {
            let end = match tokens[at].1 {
                "const" | "alias" => ";",
                "struct" => "}",
                _ => return None,
            };
            let length = tokens[at..].iter().position(|token| token.1 == end)?;
            Some((Declaration(&tokens[at..=at + length]).name()?.0.0, at..at + length + 1))
        };
        Self {
            text,
            tokens,
            names,
            declarations: (0..tokens.len()).filter_map(declaration).collect(),
        }
    }

    /// One that needs another's result fails here, and has its turn after the next refusal.
    fn edits(&self) -> Vec<Edit> {
        let is_call =
            |&at: &usize| self.tokens[at].1 == "bitcast" && self.names[at] == Named::Nothing;
        (0..self.tokens.len()).filter(is_call).filter_map(|at| self.fold(at)).collect()
    }

    fn spelled(&self, first: usize, last: usize) -> &'t str {
        &self.text[self.tokens[first].0..self.tokens[last].0 + self.tokens[last].1.len()]
    }

    fn fold(&self, at: usize) -> Option<Edit> {
        let open = at + self.tokens[at..].iter().position(|token| token.1 == "(")?;
        let close = open + closing(&self.tokens[open..])?;
        (open >= at + 4 && close > open + 1).then_some(())?;
        let (mut probe, mut seen) = (String::new(), FxHashSet::default());
        let mut pending = self.names[at..close].to_vec();
        while let Some(named) = pending.pop() {
            let Some(offset) = named.declaration().filter(|&it| seen.insert(it)) else { continue };
            let range = self.declarations.get(&offset)?.clone();
            probe += self.spelled(range.start, range.end - 1);
            pending.extend(&self.names[range]);
        }
        let (ty, operand) = (self.spelled(at + 2, open - 2), self.spelled(open + 1, close - 1));
        let operand = operand.trim_end_matches(',');
        let module = ["{}", "u32({})", "vec2u({})", "vec3u({})", "vec4u({})"].iter().find_map(|form| {
            // An abstract integer may be beyond `i32`, which a variable would make of it.
            let operand = form.replace("{}", operand);
            let text = format!("enable f16; {probe} var<private> probed_type: {ty}; var<private> probed = {operand};");
            guarded(|| Ok(naga::front::wgsl::parse_str(&text).ok())).ok()?
        })?;
        let variable =
            |name| module.global_variables.iter().find(|it| it.1.name.as_deref() == Some(name));
        let (to, from) = (variable("probed_type")?.1, variable("probed")?.1);
        let [to_type, from_type] = [to, from].map(|it| value_type(&module.types[it.ty].inner).ok());
        let operand = Constant::from_bits(from_type?, lanes(&module, from.init?)?);
        let text = spell(&reinterpret(&operand, to_type?)?)?;
        Some((self.tokens[at].0..self.tokens[close].0 + 1, text))
    }
}

fn reinterpret(operand: &Constant, to: Type) -> Option<Constant> {
    let is_alike = operand.ty().scalar.bits() == to.scalar.bits();
    let op = if is_alike { Op::Bitcast(to.scalar) } else { Op::Reinterpret(to) };
    op.evaluate(&[operand]).filter(|result| result.ty() == to)
}

fn lanes(module: &Module, expression: Handle<Expression>) -> Option<Vec<u64>> {
    Some(match module.global_expressions[expression] {
        Expression::Literal(literal) => lower::constant(literal).ok()?.bits().into(),
        Expression::Constant(constant) => lanes(module, module.constants[constant].init)?,
        Expression::ZeroValue(ty) => vec![0; value_type(&module.types[ty].inner).ok()?.lanes()],
        Expression::Splat { size, value } => lanes(module, value)?.repeat(size as usize),
        Expression::Compose { ref components, .. } => {
            components.iter().map(|&it| lanes(module, it)).collect::<Option<Vec<_>>>()?.concat()
        }
        _ => return None,
    })
}

/// `None` for NaN and infinity, which are errors in a constant.
fn spell(value: &Constant) -> Option<String> {
    let ty = value.ty();
    let lanes = value.bits().iter().map(|&bits| {
        let lane = Constant::from_bits(ty.scalar.into(), [bits]);
        let suffix = if ty.scalar == Scalar::F16 { "h" } else { "" };
        lane.float(0).is_finite().then(|| literal(&lane) + suffix)
    });
    Some(format!("{ty}({})", lanes.collect::<Option<Vec<_>>>()?.join(", ")))
}
