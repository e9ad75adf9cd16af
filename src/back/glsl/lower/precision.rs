//! Keeps each operation at the precision that the IR asks for.
//!
//! GLSL ES runs an operation at the highest precision among its operands, and a literal has none.
//! Where that would be too low, one operand is *pinned*: copied to a variable of enough precision.
//! Where float arithmetic would become `highp`, which has half the rate on phones, they are *narrowed*.

use kerneline_ir::{Kernel, Precision, Scalar};

use super::Lowering;
use crate::back::glsl::features::Target;
use crate::back::glsl::tree::{Form, Node, NodeData, Placement};

/// The lowest precision that any value has on the target.
pub(super) fn lowest(kernel: &Kernel, target: &Target) -> Precision {
    let precisions = kernel.values.values().map(|value| value.precision);
    precisions.filter(|_| target.version.es).min().unwrap_or_default()
}

impl Lowering<'_, '_> {
    /// The precision that GLSL infers from operands.
    pub(super) fn inferred(&self, operands: &[Node]) -> Option<Precision> {
        operands.iter().filter_map(|&operand| self.graph[operand].precision).max()
    }

    pub(super) fn are_constant(&self, operands: &[Node]) -> bool {
        operands.iter().all(|&operand| self.graph[operand].is_constant)
    }

    /// Whether an operation would run below `least`. One that `only_moves` lanes computes nothing.
    pub(super) fn needs_pin(
        &self,
        operands: &[Node],
        least: Option<Precision>,
        only_moves: bool,
    ) -> bool {
        let Some(least) = least.filter(|_| self.target.version.es) else { return false };
        let is_bare = |&operand: &Node| {
            self.graph[operand].precision.is_none() && self.graph[operand].ty.scalar != Scalar::Bool
        };
        let has_bare = operands.iter().any(is_bare);
        match self.inferred(operands) {
            Some(inferred) => inferred < least && (has_bare || !only_moves),
            // It would take the precision of whatever uses it.
            None => has_bare && !only_moves && self.lowest < least,
        }
    }

    /// Makes GLSL infer at least `least` from the operands.
    pub(super) fn pin(&mut self, operands: &mut [Node], least: Precision, only_moves: bool) {
        if !self.needs_pin(operands, Some(least), only_moves) {
            return;
        }
        let numbers =
            operands.iter_mut().filter(|node| self.graph[**node].ty.scalar != Scalar::Bool);
        if let Some(operand) = numbers.min_by_key(|node| self.graph[**node].precision) {
            *operand = self.in_variable(*operand, least);
        }
    }

    /// A float operand that doesn't make its operation `highp`.
    pub(super) fn narrow(&mut self, node: Node) -> Node {
        let NodeData { ty, precision, is_constant, ref name, .. } = self.graph[node];
        // What has no precision is `highp` once it has a variable.
        let is_wide = precision.map_or(name.is_some(), |own| own == Precision::High);
        if !(self.target.version.es && is_wide && ty.scalar == Scalar::F32) || is_constant {
            return node;
        }
        if let Some(&copy) = self.narrowed.iter().find_map(|copies| copies.get(&node)) {
            return copy;
        }
        let name = name.clone();
        let copy = self.in_variable(node, Precision::Medium);
        self.graph[copy].name = name;
        self.narrowed.last_mut().expect("a list is open").insert(node, copy);
        copy
    }

    /// A copy in a variable, which no compiler takes for a constant expression.
    pub(super) fn in_variable(&mut self, node: Node, precision: Precision) -> Node {
        let copy = NodeData::new(Form::Same, &[node], self.graph[node].ty);
        self.push(copy.at(precision).placed(Placement::Variable))
    }

    /// Hides a constant from the compiler, unless each lane is `valid`.
    ///
    /// An index out of range is harmless in code that never runs, but as a constant it is an error.
    pub(super) fn hide_unless(&mut self, node: Node, valid: impl Fn(f64) -> bool) -> Node {
        let data = &self.graph[node];
        if !data.is_constant || data.literal().is_some_and(|known| known.floats().all(valid)) {
            return node;
        }
        self.in_variable(node, Precision::High)
    }

    /// An index into `length` parts, at full precision.
    pub(super) fn index(&mut self, node: Node, length: Option<u32>) -> Node {
        if self.graph[node].precision.is_some_and(|precision| precision < Precision::High) {
            return self.in_variable(node, Precision::High);
        }
        let end = length.map_or(f64::from(i32::MAX), f64::from);
        self.hide_unless(node, |index| (0.0..end).contains(&index))
    }
}
