//! Writes `main`.

use cranelift_entity::SecondaryMap;
use kerneline_ir::{Hint, Precision};
use rustc_hash::FxHashMap;

use super::Listing;
use super::expression::Expressions;

use super::text::Text;
use crate::back::glsl::names::Namespace;
use crate::back::glsl::operator::Operator;
use crate::back::glsl::scopes::Declarations;
use crate::back::glsl::spelling::swizzle;
use crate::back::glsl::tree::{Condition, For, Form, Node, NodeData, Stmt, Variable};
use crate::dialect::{HINTS, spelling};

pub(super) fn main(listing: &Listing, locals: &[String], has_precision: bool, text: &mut Text) {
    text.gap();
    text.line("void main() {");
    text.depth += 1;
    locals.iter().for_each(|local| text.line(local));
    text.depth -= 1;
    let mut writer = Writer {
        listing,
        text,
        expressions: Expressions { listing, variables: SecondaryMap::new() },
        declarations: &Declarations::of(listing.graph, listing.body),
        namespace: listing.names.namespace.clone(),
        has_precision,
    };
    writer.list(listing.body);
    text.line("}");
}

struct Writer<'a> {
    listing: &'a Listing<'a>,
    text: &'a mut Text,
    expressions: Expressions<'a>,
    declarations: &'a Declarations,
    namespace: Namespace,
    has_precision: bool,
}

impl Writer<'_> {
    fn list(&mut self, stmts: &[Stmt]) {
        let scope = self.namespace.enter();
        self.text.depth += 1;
        stmts.iter().for_each(|stmt| self.stmt(stmt));
        self.text.depth -= 1;
        self.namespace.leave(scope);
    }

    /// Names a variable, and returns its type and name.
    fn declare(&mut self, variable: Variable, hint: Option<String>) -> String {
        let data = &self.listing.graph.variables[variable];
        let name = match data.name.as_deref().or(hint.as_deref()) {
            Some(name) => self.namespace.make(name),
            None => self.namespace.temporary(),
        };
        let precision = if self.has_precision { data.precision } else { Precision::High };
        let precise = if data.precise { "precise " } else { "" };
        let declaration =
            format!("{precise}{} {name}", self.listing.qualified_type(data.ty, precision));
        self.expressions.variables[variable] = name;
        declaration
    }

    /// Declares what a statement needs. The declaration of what it writes is returned, to start it with.
    fn declare_for(&mut self, stmt: &Stmt) -> Option<String> {
        let (written, mut own) = (self.listing.graph.written(stmt), None);
        for &variable in self.declarations.at(stmt) {
            let hint = match *stmt {
                Stmt::Let(node) if Some(variable) == written => self.expressions.describe(node),
                _ => None,
            };
            let declaration = self.declare(variable, hint);
            if Some(variable) == written {
                own = Some(declaration);
            } else {
                self.text.line(&format!("{declaration};"));
            }
        }
        own
    }

    fn stmt(&mut self, stmt: &Stmt) {
        if let Some((condition, body, defaults)) = self.split_defaults(stmt) {
            return self.branch_from_defaults(stmt, condition, body, defaults);
        }
        let declaration = self.declare_for(stmt);
        match stmt {
            Stmt::If { .. } => self.branch(stmt),
            Stmt::For(repeat) => self.repeat(repeat),
            &Stmt::Let(node) if self.listing.graph[node].is_insert() => {
                self.insert(node, declaration)
            }
            _ => self.text.line(&format!("{};", self.simple(stmt, declaration))),
        }
    }

    /// A statement that has no others inside, without its semicolon.
    fn simple(&self, stmt: &Stmt, declaration: Option<String>) -> String {
        let expressions = &self.expressions;
        let (target, value, data) = match *stmt {
            Stmt::Let(node) if self.listing.graph[node].variable.is_none() => {
                return expressions.definition(node);
            }
            Stmt::Let(node) => {
                (node, expressions.definition(node), Some(&self.listing.graph[node]))
            }
            Stmt::Assign { target, value } => {
                (target, expressions.usage(value), expressions.in_place(value))
            }
            Stmt::Return => return "return".to_owned(),
            Stmt::Break => return "break".to_owned(),
            Stmt::Continue => return "continue".to_owned(),
            _ => {
                unreachable!("copies, blocks and exits are gone, and the rest have their own lines")
            }
        };
        match declaration {
            Some(declaration) => format!("{declaration} = {value}"),
            None => self.assignment(&expressions.usage(target), &value, data),
        }
    }

    /// `x = value`, or its short form if the value is `x op y`.
    fn assignment(&self, target: &str, value: &str, data: Option<&NodeData>) -> String {
        let is_target = |operand| self.expressions.usage(operand) == target;
        if let Some(data) = data
            && let Some((operator, _, other)) = self.listing.graph.updated(data, is_target)
        {
            let step = self.listing.graph[other].literal().and_then(|step| step.as_int());
            let symbol = operator.symbol;
            return match operator {
                Operator::ADD | Operator::SUB if step == Some(1) && data.ty.is_scalar() => {
                    format!("{target}{symbol}{symbol}")
                }
                _ => format!("{target} {symbol}= {}", self.expressions.usage(other)),
            };
        }
        format!("{target} = {value}")
    }

    fn insert(&mut self, node: Node, declaration: Option<String>) {
        let (expressions, operands) = (&self.expressions, &self.listing.graph[node].operands);
        let (name, whole) = (expressions.usage(node), expressions.usage(operands[0]));
        if name != whole {
            self.text.line(&format!("{} = {whole};", declaration.as_ref().unwrap_or(&name)));
        }
        let target = name
            + &match &self.listing.graph[node].form {
                Form::Insert(lanes) if !lanes.is_empty() => swizzle(lanes),
                _ => format!("[{}]", expressions.usage(operands[2])),
            };
        let line = self.assignment(
            &target,
            &expressions.usage(operands[1]),
            expressions.in_place(operands[1]),
        );
        self.text.line(&format!("{line};"));
    }

    /// An `if` as a condition, its body, and an `else` that can stand in the declarations before it.
    fn split_defaults<'s>(&self, stmt: &'s Stmt) -> Option<(Condition, &'s [Stmt], &'s [Stmt])> {
        let Stmt::If { condition, then, otherwise } = stmt else { return None };
        let (graph, declared) = (self.listing.graph, self.declarations.at(stmt));
        let is_new = |variable: Option<Variable>| {
            variable.is_some_and(|it| declared.binary_search(&it).is_ok())
        };
        let is_default = |stmt: &Stmt| match *stmt {
            Stmt::Assign { target, value } => {
                let is_plain = graph[value].literal().is_some() || graph[value].variable.is_some();
                is_new(graph[target].variable) && is_plain && !is_new(graph[value].variable)
            }
            _ => false,
        };
        let ways = [(*condition, &then[..], &otherwise[..]), (!*condition, otherwise, then)];
        ways.into_iter().find(|(_, body, defaults)| {
            !body.is_empty() && !defaults.is_empty() && defaults.iter().all(is_default)
        })
    }

    fn branch_from_defaults(
        &mut self,
        stmt: &Stmt,
        condition: Condition,
        body: &[Stmt],
        defaults: &[Stmt],
    ) {
        let defaults: FxHashMap<_, _> =
            defaults.iter().map(|it| (self.listing.graph.written(it), it)).collect();
        for &variable in self.declarations.at(stmt) {
            let mut line = self.declare(variable, None);
            if let Some(default) = defaults.get(&Some(variable)) {
                line = self.simple(default, Some(line));
            }
            self.text.line(&format!("{line};"));
        }
        self.text.line(&format!("if ({}) {{", self.expressions.condition(condition)));
        self.list(body);
        self.text.line("}");
    }

    fn branch(&mut self, mut stmt: &Stmt) {
        let mut start = "if";
        while let Stmt::If { condition, then, otherwise } = stmt {
            let hint =
                self.listing.graph.branch_hints.get(&condition.node).filter(|_| start == "if");
            let test = format!(
                "{}{start} ({})",
                attribute(hint.copied()),
                self.expressions.condition(*condition)
            );
            if let ("if", [jump @ (Stmt::Return | Stmt::Break | Stmt::Continue)], []) =
                (start, &then[..], &otherwise[..])
            {
                return self.text.line(&format!("{test} {};", self.simple(jump, None)));
            }
            self.text.line(&format!("{test} {{"));
            self.list(then);
            match &otherwise[..] {
                [] => break,
                [next @ Stmt::If { .. }] if self.declarations.at(next).is_empty() => {
                    (start, stmt) = ("} else if", next);
                }
                _ => {
                    self.text.line("} else {");
                    self.list(otherwise);
                    break;
                }
            }
        }
        self.text.line("}");
    }

    fn repeat(&mut self, For { hint, start, condition, steps, body }: &For) {
        let scope = self.namespace.enter();
        let start = start.as_ref().map(|start| {
            let declaration = self.declare_for(start);
            self.simple(start, declaration)
        });
        let condition = condition.map(|condition| self.expressions.condition(condition));
        let steps: Vec<String> = steps.iter().map(|step| self.simple(step, None)).collect();
        let head = if steps.is_empty() {
            format!("while ({}) {{", condition.as_deref().unwrap_or("true"))
        } else {
            let condition = condition.map(|condition| format!(" {condition}")).unwrap_or_default();
            format!("for ({};{condition}; {}) {{", start.unwrap_or_default(), steps.join(", "))
        };
        self.text.line(&(attribute(*hint) + &head));
        self.list(body);
        self.text.line("}");
        self.namespace.leave(scope);
    }
}

/// Such as `[[unroll]] `.
fn attribute(hint: Option<Hint>) -> String {
    hint.and_then(|hint| spelling(HINTS, hint))
        .map(|name| format!("[[{name}]] "))
        .unwrap_or_default()
}
