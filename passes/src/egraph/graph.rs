//! Adding to the e-graph. Each new node is folded, normalized and rewritten at once.

use std::sync::Arc;

use egg::{EGraph, Id};
use kerneline_ir::{Constant, Input, Kernel, Op, Type};
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::facts::{Algebra, Facts, has_range};
use super::form::{Form, Forms, Sum};
use super::node::{Ids, Kind, Mode, Node};
use super::rules::{self, Stage};
use crate::analysis::loops::mirrored;
use crate::analysis::range::Range;

/// Rewrites add nodes that are rewritten in turn, down to this depth.
const MAX_REWRITE_DEPTH: u32 = 6;

/// Of a class with many spellings, only the first few are looked at.
const MAX_SPELLINGS: usize = 6;

pub(super) struct Graph {
    pub(super) egraph: EGraph<Node, Algebra>,
    by_form: FxHashMap<(Form, Type), Id>,
    /// The first class with each variable part, from which the others are one addition away.
    by_variable: FxHashMap<(Sum, Type), Id>,
    fast_math: bool,
    depth: u32,
    /// Whether a class was merged after nodes had been built on it.
    is_stale: bool,
}

impl Graph {
    pub(super) fn new(kernel: &Kernel, fast_math: bool) -> Self {
        Self {
            egraph: EGraph::new(Algebra::new(kernel.largest_workgroup())),
            by_form: FxHashMap::default(),
            by_variable: FxHashMap::default(),
            fast_math,
            depth: 0,
            is_stale: false,
        }
    }

    pub(super) fn find(&self, class: Id) -> Id {
        self.egraph.find(class)
    }

    pub(super) fn facts(&self, class: Id) -> &Facts {
        &self.egraph.analysis[self.find(class)]
    }

    /// No union changes a type, so this needs no search for the class.
    pub(super) fn ty(&self, class: Id) -> Type {
        self.egraph.analysis[class].ty
    }

    pub(super) fn forms(&self) -> &Forms {
        &self.egraph.analysis.forms
    }

    /// The nodes of a class, oldest first. Their children may have been merged into other classes since.
    pub(super) fn nodes(&self, class: Id) -> impl Iterator<Item = &Node> {
        let class = self.find(class);
        // Most classes have one node, which saves egg's search for the class.
        let nodes = match self.egraph.analysis.is_merged[usize::from(class)] {
            true => &self.egraph[class].nodes,
            false => std::slice::from_ref(self.egraph.id_to_node(class)),
        };
        nodes.iter().take(MAX_SPELLINGS)
    }

    /// The operations in a class, with their operands.
    pub(super) fn ops(&self, class: Id) -> impl Iterator<Item = (Op, &[Id])> {
        self.nodes(class).filter_map(Node::as_op)
    }

    /// The class that is `class` without its constant offset, if the graph has one.
    pub(super) fn without_offset(&self, class: Id) -> Option<(Id, i64)> {
        let form = self.facts(class).form?;
        let base = self.by_form.get(&(Form { offset: 0, ..form }, self.ty(class)))?;
        Some((self.find(*base), (form.offset as i32).into()))
    }

    pub(super) fn constant(&mut self, constant: impl Into<Arc<Constant>>) -> Id {
        self.egraph.add(Node::leaf(Kind::Constant(constant.into())))
    }

    pub(super) fn number(&mut self, ty: Type, number: i64) -> Id {
        self.constant(Constant::splat(ty, number))
    }

    pub(super) fn input(&mut self, input: Input) -> Id {
        self.add(Node::leaf(Kind::Input(input)))
    }

    /// Adds a node that is no operation, and whose value lies in `range`.
    pub(super) fn add_within(&mut self, node: Node, range: Range) -> Id {
        let class = self.add(node);
        let known = &mut self.egraph.analysis[class].range;
        *known = known.meet(range);
        class
    }

    /// An operation at full precision, which the caller knows to be well typed.
    pub(super) fn exact(&mut self, op: Op, operands: &[Id]) -> Id {
        self.op(op, Mode::default(), operands).expect("the operands fit the operation")
    }

    /// The class of an operation, unless it can't take such operands.
    pub(super) fn op(&mut self, op: Op, mode: Mode, operands: &[Id]) -> Option<Id> {
        let (mut types, mut constants) = (SmallVec::<[Type; 4]>::new(), SmallVec::<[_; 4]>::new());
        for facts in operands.iter().map(|&operand| self.facts(operand)) {
            types.push(facts.ty);
            if let Some(constant) = &facts.constant {
                constants.push(&**constant);
            }
        }
        let ty = op.result_type(&types)?;
        if matches!(op, Op::Convert(_) | Op::Bitcast(_) | Op::Reinterpret(_)) && types[0] == ty {
            return Some(self.find(operands[0]));
        }
        let folded = (constants.len() == operands.len()).then(|| op.fold(&constants));
        drop(constants);
        if let Some(folded) = folded.flatten() {
            return Some(self.constant(folded));
        }
        // Integers always run at full precision, so that their algebra needs no side conditions.
        let has_floats = ty.scalar.is_float() || types.iter().any(|ty| ty.scalar.is_float());
        let mode = if has_floats { mode } else { Mode::default() };
        let mut node = Node { kind: Kind::Op(op, mode), children: Ids::from_slice(operands) };
        // Most integers are indices, and most of those have been seen.
        let known = if has_floats { None } else { self.egraph.lookup(&mut node) };
        let swapped = || match (commuted(op, ty), operands) {
            (Some(op), &[a, b]) => {
                self.egraph.lookup(Node { kind: Kind::Op(op, mode), children: smallvec![b, a] })
            }
            _ => None,
        };
        Some(known.or_else(swapped).unwrap_or_else(|| self.add(node)))
    }

    pub(super) fn add(&mut self, node: Node) -> Id {
        let nodes_before = self.egraph.nodes().len();
        let class = self.egraph.add(node);
        if self.egraph.nodes().len() > nodes_before {
            self.depth += 1;
            self.rewrite(class);
            self.depth -= 1;
        }
        self.find(class)
    }

    /// Records that a new class equals another, whose facts then take precedence.
    pub(super) fn equate(&mut self, new: Id, older: Id) {
        self.is_stale |= self.egraph[new].parents().len() > 0 && self.find(new) != self.find(older);
        self.egraph.union(older, new);
    }

    /// Restores congruence, and hands better facts on to parents. Most unions join a class that has no
    /// parents yet and so can't break congruence, and a rebuild visits the whole graph.
    pub(super) fn close(&mut self) {
        if self.is_stale {
            self.egraph.rebuild();
        }
    }

    fn rewrite(&mut self, class: Id) {
        let Facts { ty, range, form, .. } = *self.facts(class);
        let known = range
            .only()
            .filter(|_| has_range(ty))
            .or(form.and_then(Form::as_constant).map(i64::from));
        if let Some(number) = known.filter(|_| !ty.scalar.is_opaque()) {
            let constant = self.number(ty, number);
            return self.equate(class, constant);
        }
        if let Some(form) = form {
            let first = *self.by_form.entry((form, ty)).or_insert(class);
            if first != class {
                return self.equate(class, first);
            }
        }
        let Node { kind: Kind::Op(op, mode), ref children } = *self.egraph.id_to_node(class) else {
            return;
        };
        let operands = &Ids::from_slice(children);
        if self.depth > MAX_REWRITE_DEPTH {
            return;
        }
        if let Some(form) = form {
            self.respell(class, form, operands);
        }
        let fast_math = self.fast_math && !mode.precise;
        let applies = |stage| stage == Stage::Identity || (stage == Stage::FastMath && fast_math);
        let by_rule = |graph: &mut Self| {
            rules::apply(graph, op, mode, operands, applies, rules::holds_of_constants)
        };
        let equal = self
            .rewrite_lanes(op, mode, operands)
            .or_else(|| self.without_lost_bits(op, operands))
            .or_else(|| by_rule(self));
        if let Some(equal) = equal {
            self.equate(class, equal);
        }
    }

    /// `(2 * i + 1) >> 1` as `(2 * i) >> 1`, so that neighbours share a texel of a smaller plane.
    /// The constant's low bits carry into nothing if those of the rest are zero.
    fn without_lost_bits(&mut self, op: Op, operands: &[Id]) -> Option<Id> {
        let (Op::Shr, &[shifted, count]) = (op, operands) else { return None };
        let (form, bits) = (self.facts(shifted).form?, self.facts(count).form?.as_constant()?);
        let lost = form.offset % 1_u32.checked_shl(bits)?;
        (lost != 0 && bits <= self.forms().trailing_zeros(Form { offset: 0, ..form })).then(|| {
            let aligned = self.add_offset(shifted, lost.wrapping_neg());
            self.exact(Op::Shr, &[aligned, count])
        })
    }

    /// Adds the spellings of a new polynomial that may be cheaper. They join its class by their form.
    fn respell(&mut self, class: Id, form: Form, operands: &[Id]) {
        let ty = self.ty(class);
        let relative = *self.by_variable.entry((form.variable, ty)).or_insert(class);
        let relative = self
            .without_offset(class)
            .map(|(base, _)| base)
            .filter(|&base| base != class)
            .unwrap_or(relative);
        if let Some(other) = self
            .facts(relative)
            .form
            .filter(|other| other.variable == form.variable && *other != form)
        {
            self.add_offset(relative, form.offset.wrapping_sub(other.offset));
        }
        let terms_of =
            |form: Option<Form>| form.map_or(0, |form| self.forms().variable(form).terms().len());
        let terms_before: usize =
            operands.iter().map(|&operand| terms_of(self.facts(operand).form)).sum();
        let variable = self.forms().variable(form);
        let (count, is_atom) = (variable.terms().len(), variable.atoms().any(|atom| atom == class));
        // Written out term by term, it is shorter only if terms cancelled or just one is left.
        if self.depth == 1 && !is_atom && (count < terms_before || count == 1) {
            let terms = Vec::from_iter(variable.scaled_terms(1));
            let sum =
                terms.iter().fold(None, |sum, (atoms, c)| Some(self.add_term(sum, atoms, *c, ty)));
            sum.map(|sum| self.add_offset(sum, form.offset));
        }
    }

    fn add_term(&mut self, sum: Option<Id>, atoms: &[Id], coefficient: i32, ty: Type) -> Id {
        let subtracts = sum.is_some() && coefficient < 0;
        let coefficient = if subtracts { coefficient.unsigned_abs() } else { coefficient as u32 };
        let mut factors: Ids =
            atoms.iter().map(|&atom| self.exact(Op::Convert(ty.scalar), &[atom])).collect();
        if coefficient != 1 {
            factors.push(self.number(ty, coefficient.into()));
        }
        let product = factors[1..]
            .iter()
            .fold(factors[0], |product, &factor| self.exact(Op::Mul, &[product, factor]));
        sum.map_or(product, |sum| {
            self.exact(if subtracts { Op::Sub } else { Op::Add }, &[sum, product])
        })
    }

    pub(super) fn add_offset(&mut self, base: Id, offset: u32) -> Id {
        if offset == 0 {
            return base;
        }
        let amount = self.number(self.ty(base), (offset as i32).unsigned_abs().into());
        self.exact(if (offset as i32) < 0 { Op::Sub } else { Op::Add }, &[base, amount])
    }
}

/// The operation that gives the same bits for swapped operands.
pub(super) fn commuted(op: Op, ty: Type) -> Option<Op> {
    match op {
        Op::Add | Op::Mul | Op::And | Op::Or | Op::Xor => Some(op),
        // Of two zeros with different signs, floats keep the first.
        Op::Min | Op::Max if ty.scalar.is_int() => Some(op),
        _ => mirrored(op),
    }
}
