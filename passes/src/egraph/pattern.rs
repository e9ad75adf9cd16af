//! The patterns that rules are written in.
//!
//! `(op a b)` is an operation by its name in the IR, with `int`, `uint`, `int_bits`, `uint_bits` and
//! `float_bits` for conversions and bit casts. A letter is any class, and a capital one a constant.
//! A number fills every lane of the type that its place demands, so `-1` is also `true`.

use egg::Id;
use kerneline_ir::{Op, Scalar, Type};
use smallvec::SmallVec;

use super::graph::{Graph, commuted};
use super::node::{Ids, Kind, Mode};

#[derive(Debug)]
pub(super) enum Pattern {
    Variable(char),
    Number(i64),
    Op(Op, Vec<Pattern>),
}

/// The class that each variable matched.
pub(super) type Bindings = SmallVec<[(char, Id); 4]>;

impl Pattern {
    /// Panics on a malformed pattern: they are all literals, and a test parses each.
    pub(super) fn parse(text: &str) -> Self {
        let spaced = text.replace('(', "( ").replace(')', " )");
        Self::parse_next(&mut spaced.split_whitespace()).expect("a pattern")
    }

    fn parse_next<'a>(words: &mut impl Iterator<Item = &'a str>) -> Option<Self> {
        Some(match words.next()? {
            ")" => return None,
            "(" => {
                let op = match words.next()? {
                    "int" => Op::Convert(Scalar::I32),
                    "uint" => Op::Convert(Scalar::U32),
                    "int_bits" => Op::Bitcast(Scalar::I32),
                    "uint_bits" => Op::Bitcast(Scalar::U32),
                    "float_bits" => Op::Bitcast(Scalar::F32),
                    name => {
                        *Op::PLAIN.iter().find(|op| op.name() == name).expect("an operation's name")
                    }
                };
                Self::Op(op, std::iter::from_fn(|| Self::parse_next(words)).collect())
            }
            word => word
                .parse()
                .map_or_else(|_| Self::Variable(word.parse().expect("one letter")), Self::Number),
        })
    }

    /// Matches the operands of an operation, in either order if that makes no difference.
    pub(super) fn match_operands(
        patterns: &[Self],
        graph: &Graph,
        op: Op,
        operands: &[Id],
        mode: Mode,
        bindings: &mut Bindings,
    ) -> bool {
        let mut attempt = |operands: &[Id]| {
            let bound = bindings.len();
            let matched = patterns
                .iter()
                .zip(operands)
                .all(|(pattern, &class)| pattern.matches(graph, class, mode, bindings));
            bindings.truncate(if matched { usize::MAX } else { bound });
            matched
        };
        attempt(operands)
            || (commuted(op, graph.ty(operands[0])) == Some(op)
                && attempt(&[operands[1], operands[0]]))
    }

    /// Inner operations must have the outermost one's mode, which the replacement gets.
    fn matches(&self, graph: &Graph, class: Id, mode: Mode, bindings: &mut Bindings) -> bool {
        let constant = graph.facts(class).constant.as_deref();
        match self {
            Self::Number(number) => {
                constant.is_some_and(|c| *c == kerneline_ir::Constant::splat(c.ty(), *number))
            }
            Self::Variable(name) if name.is_uppercase() && constant.is_none() => false,
            Self::Variable(name) => match bindings.iter().find(|(bound, _)| bound == name) {
                Some(&(_, earlier)) => graph.find(earlier) == graph.find(class),
                None => {
                    bindings.push((*name, class));
                    true
                }
            },
            Self::Op(op, patterns) => graph.nodes(class).any(|node| {
                node.kind == Kind::Op(*op, mode)
                    && Self::match_operands(patterns, graph, *op, &node.children, mode, bindings)
            }),
        }
    }

    /// Adds the pattern to the graph, unless it is ill typed. A number on its own gets the type `ty`.
    pub(super) fn instantiate(
        &self,
        graph: &mut Graph,
        bindings: &Bindings,
        mode: Mode,
        ty: Type,
    ) -> Option<Id> {
        match self {
            Self::Number(number) => Some(graph.number(ty, *number)),
            Self::Variable(name) => bindings
                .iter()
                .find(|(bound, _)| bound == name)
                .map(|&(_, class)| graph.find(class)),
            Self::Op(op, patterns) => {
                let operands = Self::instantiate_operands(patterns, graph, bindings, mode, ty)?;
                graph.op(*op, mode, &operands)
            }
        }
    }

    /// Numbers take the type of the last operand that is none.
    pub(super) fn instantiate_operands(
        patterns: &[Self],
        graph: &mut Graph,
        bindings: &Bindings,
        mode: Mode,
        ty: Type,
    ) -> Option<Ids> {
        let typed = patterns.iter().rfind(|pattern| !matches!(pattern, Self::Number(_)))?;
        let ty = typed.instantiate(graph, bindings, mode, ty).map(|class| graph.ty(class))?;
        patterns.iter().map(|pattern| pattern.instantiate(graph, bindings, mode, ty)).collect()
    }
}
