//! Writes a short branch that only yields a value as `?:`, `&&` or `||`.

use kerneline_ir::{Constant, Type};
use rustc_hash::FxHashSet;

use super::Lowering;
use crate::back::glsl::operator::Operator;
use crate::back::glsl::placement::own_width;
use crate::back::glsl::tree::{Form, Node, NodeData, Placement, Stmt};

/// The most characters in the arms of an `if` that prints as `?:`, `&&` or `||`.
const MAX_CHOICE_WIDTH: usize = 72;

impl Lowering<'_, '_> {
    /// An `if` as one expression, if each arm is a short one.
    pub(super) fn as_choice(
        &mut self,
        condition: Node,
        arms: &[Vec<Stmt>; 2],
        join: Node,
    ) -> Option<Node> {
        let (mut inside, mut width) = (Vec::new(), 0);
        let a = self.as_expression(&arms[0], &mut inside, &mut width)?;
        let b = self.as_expression(&arms[1], &mut inside, &mut width)?;
        let NodeData { ty, precision, ref name, .. } = self.graph[join];
        // `if (c) x = y;` reads better than `x = c ? y : x;`.
        let keeps =
            |arm: Node| name.is_some() && self.graph[arm].name == *name && !inside.contains(&arm);
        let updates =
            [a, b].into_iter().any(|arm| self.graph[arm].literal().is_none() && keeps(arm));
        if (updates && ty != Type::BOOL)
            || ty.scalar.is_opaque()
            || self.needs_pin(&[a, b], precision, true)
        {
            return None;
        }
        inside.iter().for_each(|&node| self.graph[node].placement = Placement::InPlace);
        let reads_memory = inside.iter().any(|&node| self.graph[node].reads_memory);
        let data = self.choice(condition, a, b).at(self.inferred(&[a, b]));
        let is_constant = self.are_constant(&data.operands);
        Some(self.push(NodeData { reads_memory, is_constant, ..data }))
    }

    /// What an arm yields, if all that it computes can be written in place.
    fn as_expression(
        &self,
        arm: &[Stmt],
        inside: &mut Vec<Node>,
        width: &mut usize,
    ) -> Option<Node> {
        let (Stmt::Copy(copies), before) = arm.split_last()? else { return None };
        let movable = |stmt: &Stmt| match *stmt {
            Stmt::Let(node) if !self.graph[node].precise => {
                self.graph[node].placement.is_open().then_some(node)
            }
            _ => None,
        };
        let local: FxHashSet<Node> = before.iter().map(movable).collect::<Option<_>>()?;
        let mut pending = vec![copies[0].1];
        while let Some(node) = pending.pop() {
            let data = &self.graph[node];
            let is_local = local.contains(&node);
            *width += if is_local || data.placement == Placement::InPlace {
                pending.extend(&data.operands);
                own_width(self.kernel, data)
            } else {
                4
            };
            let repeats_work =
                is_local && data.placement == Placement::Open && inside.contains(&node);
            if *width > MAX_CHOICE_WIDTH || repeats_work {
                return None;
            }
            inside.extend(is_local.then_some(node));
        }
        Some(copies[0].1)
    }

    /// `condition ? a : b`, or the logical operator that says the same.
    pub(super) fn choice(&mut self, condition: Node, a: Node, b: Node) -> NodeData {
        let logic = |operator, left, right| {
            NodeData::new(Form::Binary(operator), &[left, right], Type::BOOL)
        };
        let truths = [a, b].map(|arm| self.graph[arm].literal().and_then(Constant::as_bool));
        let mut opposite = || {
            let not = NodeData::new(Form::Prefix('!'), &[condition], Type::BOOL);
            self.graph.nodes.push(not.placed(Placement::InPlace))
        };
        match truths {
            [_, Some(false)] => logic(Operator::AND, condition, a),
            [Some(true), _] => logic(Operator::OR, condition, b),
            [Some(false), _] => logic(Operator::AND, opposite(), b),
            [_, Some(true)] => logic(Operator::OR, opposite(), a),
            _ if b == condition => logic(Operator::AND, condition, a),
            _ if a == condition => logic(Operator::OR, condition, b),
            _ => NodeData::new(Form::Choice, &[condition, a, b], self.graph[a].ty),
        }
    }
}
