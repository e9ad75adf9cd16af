//! The body of `main` as GLSL statements over a graph of GLSL expressions.
//!
//! It starts in SSA form, like the IR. Each later stage removes some of what GLSL can't say.

use std::borrow::Cow;
use std::ops::{Index, IndexMut};
use std::sync::Arc;

use cranelift_entity::{PrimaryMap, entity_impl};
use kerneline_ir::{ConstExpr, Constant, Hint, Inst, Memory, Precision, Type};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::operator::Operator;

/// A handle to an expression.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Node(u32);
entity_impl!(Node, "node");

/// A handle to a variable of `main`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Variable(u32);
entity_impl!(Variable, "variable");

pub(super) type Nodes = SmallVec<[Node; 4]>;
pub(super) type Lanes = SmallVec<[u8; 4]>;

/// How an expression is written.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Form {
    Literal(Constant),
    /// A variable that GLSL declares.
    Builtin(Cow<'static, str>),
    /// An expression of specialization constants, where GLSL demands a constant.
    Specialized(ConstExpr),
    /// The constructor of a pointer or a cooperative matrix, which only declarations have a name for.
    Opaque,
    /// A part of a memory. There is an operand for each [`Step::Index`].
    Path(Memory, SmallVec<[Step; 4]>),
    Prefix(char),
    Binary(Operator),
    /// `a ? b : c`.
    Choice,
    /// A function or a constructor.
    Call(Cow<'static, str>),
    Swizzle(Lanes),
    /// `a[b]`.
    Index,
    /// `a.length()`.
    Length,
    /// The operand as it is.
    Same,
    /// The first operand with the second in these lanes, or without any, at the index that is the
    /// third. It takes two statements.
    Insert(Lanes),
    /// A value that [`Stmt::Copy`] gives: a loop's parameter, or a construct's result.
    Join,
    /// A variable that no other value shares: a flag, or a function's `out` argument.
    Scratch,
}

/// One level of a [`Form::Path`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Step {
    Member(usize),
    Index,
    Lane(u8),
    /// `.length()`.
    Length,
}

/// Where an expression is evaluated. In the end, only `InPlace`, `Variable` and `Effect` remain.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Placement {
    /// Not decided yet.
    Open,
    /// Not decided yet, but it costs nothing to repeat.
    Free,
    /// Wherever it is used.
    InPlace,
    /// At its [`Stmt::Let`], into a variable.
    Variable,
    /// At its [`Stmt::Let`], even if it is unused. No load moves past it.
    Effect,
}

impl Placement {
    pub fn is_open(self) -> bool {
        matches!(self, Self::Open | Self::Free)
    }
}

#[derive(Clone, Debug)]
pub(super) struct NodeData {
    pub form: Form,
    pub operands: Nodes,
    pub ty: Type,
    /// The least precision that GLSL gives it. Literals and `bool`s have none.
    pub precision: Option<Precision>,
    pub name: Option<Arc<str>>,
    pub placement: Placement,
    pub precise: bool,
    /// Whether a write could change its value.
    pub reads_memory: bool,
    /// Whether it is the call that reads a texel.
    pub is_texel: bool,
    /// Whether a GLSL compiler may work out its value, and then object to it.
    pub is_constant: bool,
    /// Whether it is the parameter that counts a loop's iterations.
    pub is_counter: bool,
    /// What holds it, once variables are assigned.
    pub variable: Option<Variable>,
}

impl NodeData {
    pub fn new(form: Form, operands: &[Node], ty: Type) -> Self {
        Self {
            form,
            operands: Nodes::from_slice(operands),
            ty,
            precision: None,
            name: None,
            placement: Placement::Open,
            precise: false,
            reads_memory: false,
            is_texel: false,
            is_constant: false,
            is_counter: false,
            variable: None,
        }
    }

    pub fn at(self, precision: impl Into<Option<Precision>>) -> Self {
        Self { precision: precision.into(), ..self }
    }

    pub fn placed(self, placement: Placement) -> Self {
        Self { placement, ..self }
    }

    pub fn literal(&self) -> Option<&Constant> {
        match &self.form {
            Form::Literal(constant) => Some(constant),
            _ => None,
        }
    }

    pub fn is_insert(&self) -> bool {
        matches!(self.form, Form::Insert(_))
    }

    /// A variable that could hold it.
    pub fn fitting_variable(&self) -> VariableData {
        let precision = self.precision.unwrap_or_default();
        VariableData { ty: self.ty, precision, precise: self.precise, name: self.name.clone() }
    }
}

#[derive(Clone, Debug)]
pub(super) struct VariableData {
    pub ty: Type,
    pub precision: Precision,
    pub precise: bool,
    pub name: Option<Arc<str>>,
}

/// A `bool` expression, or its opposite.
#[derive(Clone, Copy, Debug)]
pub(super) struct Condition {
    pub node: Node,
    pub negated: bool,
}

impl From<Node> for Condition {
    fn from(node: Node) -> Self {
        Self { node, negated: false }
    }
}

impl std::ops::Not for Condition {
    type Output = Self;

    fn not(self) -> Self {
        Self { negated: !self.negated, ..self }
    }
}

#[derive(Debug)]
pub(super) enum Stmt {
    /// Evaluates an expression, into its variable if it has one.
    Let(Node),
    /// Writes to a path or to a variable.
    Assign {
        target: Node,
        value: Node,
    },
    If {
        condition: Condition,
        then: Vec<Stmt>,
        otherwise: Vec<Stmt>,
    },
    Return,

    // Until variables are assigned:
    /// Gives each join its value, all at once.
    Copy(Vec<(Node, Node)>),
    /// Where joins come into scope.
    Joins(Nodes),

    // Until control flow is structured:
    Block(Inst, Vec<Stmt>),
    Loop(Inst, Vec<Stmt>),
    Exit(Inst),

    // From then on:
    For(Box<For>),
    Break,
    Continue,
}

/// A `for` loop, which prints as `while` if it has no steps.
#[derive(Debug)]
pub(super) struct For {
    pub hint: Option<Hint>,
    pub start: Option<Stmt>,
    pub condition: Option<Condition>,
    pub steps: Vec<Stmt>,
    pub body: Vec<Stmt>,
}

impl Stmt {
    /// The statement lists directly inside it, before control flow is structured.
    pub fn lists(&self) -> impl DoubleEndedIterator<Item = &Vec<Self>> {
        let lists = match self {
            Self::If { then, otherwise, .. } => [Some(then), Some(otherwise)],
            Self::Block(_, body) | Self::Loop(_, body) => [Some(body), None],
            _ => [None, None],
        };
        lists.into_iter().flatten()
    }

    /// The same lists, for changing.
    pub fn lists_mut(&mut self) -> impl DoubleEndedIterator<Item = &mut Vec<Self>> {
        let lists = match self {
            Self::If { then, otherwise, .. } => [Some(then), Some(otherwise)],
            Self::Block(_, body) | Self::Loop(_, body) => [Some(body), None],
            _ => [None, None],
        };
        lists.into_iter().flatten()
    }
}

/// The expressions and variables that statements refer to.
#[derive(Debug, Default)]
pub(super) struct Graph {
    /// Each comes after its operands.
    pub nodes: PrimaryMap<Node, NodeData>,
    pub variables: PrimaryMap<Variable, VariableData>,
    /// The hints of loops by their labels, and of branches by their conditions.
    pub loop_hints: FxHashMap<Inst, Hint>,
    pub branch_hints: FxHashMap<Node, Hint>,
}

impl Graph {
    pub fn literal(&mut self, constant: Constant) -> Node {
        let ty = constant.ty();
        let data = NodeData::new(Form::Literal(constant), &[], ty).placed(Placement::InPlace);
        self.nodes.push(NodeData { is_constant: true, ..data })
    }

    /// Adds an expression that is held in a new variable.
    pub fn held(&mut self, data: NodeData) -> Node {
        let variable = Some(self.variables.push(data.fitting_variable()));
        self.nodes.push(NodeData { variable, ..data.placed(Placement::Variable) })
    }

    /// The expressions that a statement itself uses, apart from those in the lists inside it.
    pub fn inputs(&self, stmt: &Stmt) -> Nodes {
        match stmt {
            Stmt::Let(node) => self[*node].operands.clone(),
            Stmt::Assign { target, value } => [*target, *value].into_iter().collect(),
            Stmt::If { condition, .. } => [condition.node].into_iter().collect(),
            Stmt::Copy(copies) => copies.iter().map(|&(_, source)| source).collect(),
            _ => Nodes::new(),
        }
    }

    /// Visits each value that evaluating `node` takes from a variable.
    pub fn for_each_read(&self, node: Node, visit: &mut impl FnMut(Node)) {
        if self[node].placement == Placement::InPlace {
            self[node].operands.iter().for_each(|&operand| self.for_each_read(operand, visit));
        } else {
            visit(node);
        }
    }

    /// The operator, the `x` and the `y` of a value that can be written `x op= y`.
    pub fn updated(
        &self,
        value: &NodeData,
        is_x: impl Fn(Node) -> bool,
    ) -> Option<(Operator, Node, Node)> {
        let (&Form::Binary(operator), &[a, b]) = (&value.form, &value.operands[..]) else {
            return None;
        };
        let commutes = operator.commutes() && !self[a].ty.is_matrix() && !self[b].ty.is_matrix();
        let mut orders = [(operator, a, b)].into_iter().chain(commutes.then_some((operator, b, a)));
        orders.find(|&(_, x, _)| operator.has_assignment() && is_x(x))
    }

    /// The variable that a statement writes whole.
    pub fn written(&self, stmt: &Stmt) -> Option<Variable> {
        match *stmt {
            Stmt::Let(node) | Stmt::Assign { target: node, .. } => self[node].variable,
            _ => None,
        }
    }
}

impl Index<Node> for Graph {
    type Output = NodeData;

    fn index(&self, node: Node) -> &NodeData {
        &self.nodes[node]
    }
}

impl IndexMut<Node> for Graph {
    fn index_mut(&mut self, node: Node) -> &mut NodeData {
        &mut self.nodes[node]
    }
}
