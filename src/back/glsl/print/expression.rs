//! Writes expressions, with the parentheses that a reader needs.

use cranelift_entity::SecondaryMap;
use kerneline_ir::{DataType, Memory};

use super::Listing;
use crate::back::glsl::operator::{Binding, Operator};
use crate::back::glsl::reserved::tidy;
use crate::back::glsl::spelling::{lane_name, literal, swizzle};
use crate::back::glsl::tree::{Condition, Form, Node, NodeData, Step, Variable};

/// Built-in vectors, and the names for their lanes.
const IDS: [(&str, &str); 4] = [
    ("gl_GlobalInvocationID", "global"),
    ("gl_LocalInvocationID", "local"),
    ("gl_WorkGroupID", "group"),
    ("gl_NumWorkGroups", "groups"),
];

pub(super) struct Expressions<'a> {
    pub listing: &'a Listing<'a>,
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
        self.expand(&mut out, &self.listing.graph[node]);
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

    /// A name for a value that the source gave none, if it is a load or an id.
    pub fn describe(&self, node: Node) -> Option<String> {
        let data = &self.listing.graph[node];
        let inner = data.operands.first().and_then(|&operand| self.in_place(operand));
        match (&data.form, inner.map(|inner| &inner.form)) {
            (Form::Path(..), _) => Some(self.describe_load(data)),
            (Form::Call(name), Some(Form::Swizzle(_))) if name == "int" => {
                self.describe(data.operands[0])
            }
            (Form::Swizzle(lanes), Some(Form::Builtin(name))) if lanes.len() == 1 => {
                let id = IDS.iter().find(|id| id.0 == name)?.1;
                Some(format!("{id}_{}", lane_name(lanes[0])))
            }
            _ => None,
        }
    }

    /// Such as `shape1` for `shape[1]`, `rate` for `params.rate`, or `mass_value` for `bodies[i].mass`.
    fn describe_load(&self, load: &NodeData) -> String {
        let mut path = String::new();
        self.expand(&mut path, load);
        let mut depth = 0;
        path.retain(|c| {
            depth += i32::from(c == '[') - i32::from(c == ']');
            depth == 0 && c != ']'
        });
        let stem = tidy(path.rsplit('.').find(|word| word.len() > 1).unwrap_or(&path));
        let index =
            load.operands.last().and_then(|&index| self.listing.graph[index].literal()?.as_int());
        match index.filter(|_| load.operands.len() == 1) {
            Some(index) if !stem.ends_with(|last: char| last.is_ascii_digit()) => {
                format!("{stem}{index}")
            }
            None if load.operands.is_empty() && path.contains('.') && !path.starts_with(&stem) => {
                stem
            }
            _ => format!("{stem}_value"),
        }
    }

    /// The expression, if it is written in place.
    pub fn in_place(&self, node: Node) -> Option<&NodeData> {
        Some(&self.listing.graph[node]).filter(|data| data.variable.is_none())
    }

    /// The comparison that says that a `bool` is false, if it is one that has an opposite.
    fn opposite_comparison(&self, node: Node) -> Option<(Operator, &[Node])> {
        let NodeData { form: Form::Binary(operator), operands, .. } = self.in_place(node)? else {
            return None;
        };
        Some((operator.opposite(self.listing.graph[operands[0]].ty.scalar.is_float())?, operands))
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
        let data = &self.listing.graph[node];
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
            Form::Literal(constant) if data.ty.scalar.is_opaque() => {
                out.extend([&self.listing.type_name(data.ty), "(", &literal(constant), ")"])
            }
            Form::Literal(constant) => out.push_str(&(self.listing.literal)(constant)),
            Form::Specialized(expr) => {
                out.push_str(&self.listing.names.const_expr(self.listing.kernel, expr))
            }
            Form::Opaque => {
                out.extend([&self.listing.type_name(data.ty), "(", &self.usage(operands[0]), ")"])
            }
            Form::Length => {
                self.operand(out, operands[0], Binding::Atom);
                out.push_str(".length()");
            }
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
                out.push_str(&swizzle(lanes));
            }
            Form::Index => {
                self.operand(out, operands[0], Binding::Atom);
                out.extend(["[", &self.usage(operands[1]), "]"]);
            }
            Form::Same | Form::Insert(_) => self.operand(out, operands[0], Binding::Choice),
            Form::Join | Form::Scratch => unreachable!("these always have a variable"),
        }
    }

    fn binary(&self, out: &mut String, operator: Operator, operands: &[Node]) {
        let least = |operand, may_chain| match self.in_place(operand) {
            Some(&NodeData { form: Form::Binary(inner), .. })
                if may_chain && operator.continues(inner) =>
            {
                operator.binding
            }
            _ => operator.clear_operand(),
        };
        self.operand(out, operands[0], least(operands[0], true));
        out.extend([" ", operator.symbol, " "]);
        // Only `&&` and `||` mean the same in either grouping, whatever the precisions.
        self.operand(out, operands[1], least(operands[1], operator.binding == Binding::Logic));
    }

    fn path(&self, out: &mut String, memory: Memory, steps: &[Step], indices: &[Node]) {
        let (names, mut indices) = (self.listing.names, indices.iter());
        let mut ty = &self.listing.kernel[memory].ty;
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
                (Step::Index, DataType::Array(block, _)) if level == 0 && variable.is_none() => {
                    self.operand(
                        out,
                        *indices.next().expect("a pointer is an operand"),
                        Binding::Atom,
                    );
                    ty = block;
                }
                (Step::Lane(lane), _) => out.extend(['.', lane_name(lane)]),
                (Step::Length, _) => out.push_str(".length()"),
                _ => {
                    let index = indices.next().expect("each index has an operand");
                    out.extend(["[", &self.usage(*index), "]"]);
                    if let DataType::Array(element, _) = ty {
                        ty = element;
                    }
                }
            }
        }
    }
}
