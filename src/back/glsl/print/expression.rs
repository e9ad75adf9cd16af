//! Writes expressions, with the parentheses that a reader needs.

use std::fmt::Write;

use cranelift_entity::SecondaryMap;
use kerneline_ir::{DataType, Memory};

use super::Plan;
use crate::back::glsl::operator::{Binding, Operator};
use crate::back::glsl::spelling::{lane_name, literal};
use crate::back::glsl::tree::{Condition, Form, Node, NodeData, Step, Variable};

pub(super) struct Expressions<'a> {
    pub plan: &'a Plan<'a>,
    /// The name of each variable that has been declared.
    pub variables: SecondaryMap<Variable, String>,
}

impl Expressions<'_> {
    /// A use of an expression: its variable, or else its definition.
    pub fn usage(&self, node: Node) -> String {
        let mut out = String::new();
        self.operand(&mut out, node, Binding::Choice);
        out
    }

    pub fn definition(&self, node: Node) -> String {
        let mut out = String::new();
        self.expand(&mut out, &self.plan.graph[node]);
        out
    }

    pub fn condition(&self, Condition { node, negated }: Condition) -> String {
        if !negated {
            return self.usage(node);
        }
        let mut out = String::new();
        self.opposite(&mut out, node);
        out
    }

    /// The part of `whole` at an index, as it follows the whole's name.
    pub fn part(&self, whole: Node, index: Node) -> String {
        let lane = self.plan.graph[index].literal().and_then(|index| index.as_int());
        match lane.filter(|_| self.plan.graph[whole].ty.is_vector()) {
            Some(lane) => format!(".{}", lane_name(lane as u8)),
            None => format!("[{}]", self.usage(index)),
        }
    }

    /// The expression, if it is written in place.
    pub fn in_place(&self, node: Node) -> Option<&NodeData> {
        Some(&self.plan.graph[node]).filter(|data| data.variable.is_none())
    }

    /// The comparison that says that a `bool` is false, if it is one that has an opposite.
    fn opposite_comparison(&self, node: Node) -> Option<(Operator, &[Node])> {
        let NodeData { form: Form::Binary(operator), operands, .. } = self.in_place(node)? else {
            return None;
        };
        Some((operator.opposite(self.plan.graph[operands[0]].ty.scalar.is_float())?, operands))
    }

    fn opposite(&self, out: &mut String, node: Node) {
        match (self.in_place(node), self.opposite_comparison(node)) {
            (_, Some((operator, operands))) => self.binary(out, operator, operands),
            (Some(NodeData { form: Form::Prefix('!'), operands, .. }), _) => {
                self.operand(out, operands[0], Binding::Prefix);
            }
            _ => {
                out.push('!');
                self.operand(out, node, Binding::Prefix);
            }
        }
    }

    fn binding(&self, node: Node) -> Binding {
        let Some(data) = self.in_place(node) else { return Binding::Atom };
        match &data.form {
            Form::Literal(constant)
                if data.ty.is_scalar() && constant.float(0).is_sign_negative() =>
            {
                Binding::Prefix
            }
            Form::Prefix('!') if self.opposite_comparison(data.operands[0]).is_some() => {
                Binding::Comparison
            }
            Form::Prefix(_) => Binding::Prefix,
            Form::Binary(operator) => operator.binding,
            Form::Choice => Binding::Choice,
            _ => Binding::Atom,
        }
    }

    /// Writes a use, in parentheses if it binds less tightly than `least`.
    fn operand(&self, out: &mut String, node: Node, least: Binding) {
        let data = &self.plan.graph[node];
        match data.variable {
            Some(variable) => out.push_str(&self.variables[variable]),
            None if self.binding(node) >= least => self.expand(out, data),
            None => {
                out.push('(');
                self.expand(out, data);
                out.push(')');
            }
        }
    }

    fn expand(&self, out: &mut String, data: &NodeData) {
        let operands = &data.operands[..];
        match &data.form {
            Form::Literal(constant) => out.push_str(&literal(constant)),
            Form::Builtin(name) => out.push_str(name),
            Form::Path(memory, steps) => self.path(out, *memory, steps, operands),
            Form::Prefix('!') => self.opposite(out, operands[0]),
            Form::Prefix(symbol) => {
                out.push(*symbol);
                self.operand(out, operands[0], Binding::Atom);
            }
            Form::Binary(operator) => self.binary(out, *operator, operands),
            Form::Choice => {
                for (&operand, separator) in operands.iter().zip([" ? ", " : ", ""]) {
                    self.operand(out, operand, Binding::Logic);
                    out.push_str(separator);
                }
            }
            Form::Call(name) => {
                out.extend([name, "("]);
                for (at, &operand) in operands.iter().enumerate() {
                    out.push_str(if at > 0 { ", " } else { "" });
                    self.operand(out, operand, Binding::Choice);
                }
                out.push(')');
            }
            Form::Swizzle(lanes) => {
                self.operand(out, operands[0], Binding::Atom);
                out.extend(std::iter::once('.').chain(lanes.iter().map(|&lane| lane_name(lane))));
            }
            Form::Index => {
                self.operand(out, operands[0], Binding::Atom);
                out.push_str(&self.part(operands[0], operands[1]));
            }
            Form::Same | Form::Insert => self.operand(out, operands[0], Binding::Choice),
            Form::Join | Form::Scratch => unreachable!("these always have a variable"),
        }
    }

    fn binary(&self, out: &mut String, operator: Operator, operands: &[Node]) {
        let continues = matches!(self.in_place(operands[0]),
            Some(&NodeData { form: Form::Binary(left), .. }) if operator.continues(left));
        self.operand(
            out,
            operands[0],
            if continues { operator.binding } else { operator.clear_operand() },
        );
        out.extend([" ", operator.symbol, " "]);
        self.operand(out, operands[1], operator.clear_operand());
    }

    fn path(&self, out: &mut String, memory: Memory, steps: &[Step], indices: &[Node]) {
        let (names, mut indices) = (self.plan.names, indices.iter());
        let mut ty = &self.plan.kernel[memory].ty;
        let variable = names.variable(memory);
        out.push_str(variable.unwrap_or_default());
        for (level, step) in steps.iter().enumerate() {
            match (*step, ty) {
                (Step::Member(index), DataType::Struct(fields)) => {
                    let is_global = level == 0 && variable.is_none();
                    out.push_str(if is_global { "" } else { "." });
                    out.push_str(&names.member(is_global.then_some(memory), fields, index));
                    ty = &fields.members[index].ty;
                }
                (Step::Lane(lane), _) => out.extend(['.', lane_name(lane)]),
                (Step::Length, _) => out.push_str(".length()"),
                _ => {
                    let index = indices.next().expect("each index has an operand");
                    let _ = write!(out, "[{}]", self.usage(*index));
                    if let DataType::Array(element, _) = ty {
                        ty = element;
                    }
                }
            }
        }
    }
}
