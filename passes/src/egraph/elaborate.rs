//! Elaboration: turns classes back into instructions.
//!
//! The walk follows the skeleton and knows which classes have a value in scope, which is one that
//! dominates the current instruction. An instruction
//! whose class has one disappears. Otherwise it becomes the node of its class that adds least to
//! what is in scope, and if no node can be computed here it stays as written, which is always right.
//!
//! Values are computed where the source computed them, so that none lives longer without a reason.
//! Only the inner steps of an expression wait, so that a cheaper spelling can do without them.

use std::sync::Arc;

use cranelift_entity::{EntitySet, SecondaryMap};
use egg::Id;
use kerneline_ir::{
    Cursor, Inst, InstKind, Kernel, Op, Precision, Region, Span, Substitution, Type, Value, Values,
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::build::Classes;
use super::node::{Kind, Node};
use crate::analysis::effects::plain_read;
use crate::analysis::pressure::Pressure;
use crate::context::Context;
use crate::cost::{Cost, INSTRUCTION, op_cost};
use crate::scoped::ScopedMap;

/// The deepest expression that waits for its user, and that is searched for a cheaper spelling.
const MAX_DEPTH: u8 = 8;

pub(super) fn elaborate(kernel: &mut Kernel, context: &mut Context, classes: &Classes) {
    let mut elaborator = Elaborator {
        pressure: Pressure::of(kernel),
        waiting: inner_steps(kernel, context.settings.fast_math),
        names: FxHashMap::default(),
        divisions: FxHashSet::default(),
        in_scope: ScopedMap::default(),
        renamed: Substitution::default(),
        choices: FxHashMap::default(),
        kernel,
        context,
        classes,
    };
    elaborator.scan();
    elaborator.region(elaborator.kernel.body);
}

/// The operations whose only use is in a later operation of the same region.
fn inner_steps(kernel: &Kernel, with_floats: bool) -> EntitySet<Inst> {
    let uses = kernel.use_counts();
    let is_op = |inst: Inst| matches!(kernel[inst].kind, InstKind::Op { .. });
    let (mut steps, mut places) =
        (EntitySet::new(), SecondaryMap::<Inst, Option<(Region, u8)>>::new());
    places.resize(kernel.insts.len());
    for region in kernel.walk_regions(kernel.body) {
        for &inst in kernel[region].insts.iter().filter(|&&inst| is_op(inst)) {
            let mut height = 1;
            for &arg in kernel[inst].args.iter().filter(|&&arg| {
                uses[arg] == 1 && (with_floats || !kernel[arg].ty.scalar.is_float())
            }) {
                if let Some(step) = kernel.definition(arg)
                    && let Some((_, below)) =
                        places[step].filter(|&(home, below)| home == region && below < MAX_DEPTH)
                {
                    steps.insert(step);
                    height = height.max(below + 1);
                }
            }
            places[inst] = Some((region, height));
        }
    }
    steps
}

struct Elaborator<'a, 's> {
    kernel: &'a mut Kernel,
    context: &'a mut Context<'s>,
    classes: &'a Classes,
    pressure: Pressure,
    /// The inner steps that no user has asked for yet.
    waiting: EntitySet<Inst>,
    /// A source name for each class that had one.
    names: FxHashMap<Id, Arc<str>>,
    /// The quotients that the source computes anyway, so that a remainder can have them for free.
    divisions: FxHashSet<Id>,
    in_scope: ScopedMap<Id, Value>,
    /// The value that stands for each one that disappeared.
    renamed: Substitution,
    /// The best node of each class, for the instruction at hand. `None` if there is none.
    choices: FxHashMap<Id, Option<(Cost, &'a Node)>>,
}

impl<'a> Elaborator<'a, '_> {
    fn class(&self, value: Value) -> Id {
        self.classes.graph.find(self.classes.of[value].expect("the walk gave every value a class"))
    }

    fn scan(&mut self) {
        for inst in self.kernel.walk(self.kernel.body) {
            let InstKind::Op { op, .. } = self.kernel[inst].kind else { continue };
            let result = self.kernel[inst].results[0];
            if let Some(name) = &self.kernel[result].name {
                self.names.entry(self.class(result)).or_insert_with(|| name.clone());
            }
            if op == Op::Div {
                let class = self.class(result);
                let converted =
                    self.classes.graph.ops(class).filter(|(op, _)| matches!(op, Op::Convert(_)));
                self.divisions.extend(
                    converted
                        .map(|(_, operands)| self.classes.graph.find(operands[0]))
                        .chain([class]),
                );
            }
        }
    }

    fn region(&mut self, region: Region) {
        let mut cursor = Cursor::new(self.kernel, region);
        self.in_scope.enter();
        self.kernel[region].params.clone().into_iter().for_each(|param| self.define(param));
        while let Some(inst) = cursor.take_next() {
            match self.kernel[inst].kind {
                InstKind::Op { .. } if self.waiting.contains(inst) => {}
                InstKind::Op { .. } | InstKind::Input(_) => self.pure(&mut cursor, inst),
                _ if plain_read(self.kernel, inst).is_some() => self.read(&mut cursor, inst),
                _ => self.keep(&mut cursor, inst),
            }
        }
        self.in_scope.leave();
        self.kernel[region].end = self.renamed.terminator(&self.kernel[region].end);
        cursor.finish(self.kernel);
    }

    /// Emits an instruction as written.
    fn keep(&mut self, cursor: &mut Cursor, inst: Inst) {
        for at in 0..self.kernel[inst].args.len() {
            let arg = self.kernel[inst].args[at];
            if let Some(step) =
                self.kernel.definition(arg).filter(|&step| self.waiting.remove(step))
            {
                self.pure(cursor, step);
            }
            self.kernel[inst].args[at] = self.renamed.get(arg);
        }
        self.kernel[inst].kind.regions().for_each(|region| self.region(region));
        cursor.insert(inst);
        let joins = self.kernel[inst].kind.regions().next().is_some();
        for at in 0..self.kernel[inst].results.len() {
            let result = self.kernel[inst].results[at];
            match joins.then(|| self.value_of(self.class(result))).flatten() {
                Some(equal) => self.renamed.insert(result, equal),
                // A narrow element may have lost bits of the value that was stored in it.
                _ if self.kernel[result].precision < Precision::High
                    && self.classes.forwarded.contains_key(&inst) => {}
                _ => self.define(result),
            }
        }
    }

    fn define(&mut self, value: Value) {
        self.in_scope.insert(self.class(value), value);
    }

    fn value_of(&mut self, class: Id) -> Option<Value> {
        match &self.classes.graph.facts(class).constant {
            Some(constant) => Some(self.kernel.constant((**constant).clone())),
            None => self.in_scope.get(class),
        }
    }

    fn pure(&mut self, cursor: &mut Cursor, inst: Inst) {
        let result = self.kernel[inst].results[0];
        let class = self.class(result);
        self.choices.clear();
        match self.cost(class, MAX_DEPTH) {
            Some(cost) if self.value_of(class).is_some() || cost < self.cost_as_written(inst) => {
                self.replace(cursor, inst)
            }
            _ => {
                let is_float = |value: &Value| self.kernel[*value].ty.scalar.is_float();
                // The graph took integers to be at full precision.
                if !is_float(&result) && !self.kernel[inst].args.iter().any(is_float) {
                    self.kernel[result].precision = Precision::High;
                }
                self.keep(cursor, inst);
            }
        }
    }

    fn read(&mut self, cursor: &mut Cursor, inst: Inst) {
        let (class, span) = (self.class(self.kernel[inst].results[0]), self.kernel[inst].span);
        self.choices.clear();
        if self.cost(class, MAX_DEPTH).is_none() {
            return self.keep(cursor, inst);
        }
        let holder = self.value_of(class);
        if holder.is_some_and(|holder| {
            !self.pressure.reuse(self.kernel, holder, inst, self.context.profile.registers)
        }) {
            self.context.journal.over_budget(self.kernel, inst, Span::NONE);
            return self.keep(cursor, inst);
        }
        let earlier = holder
            .and_then(|holder| self.kernel.definition(holder))
            .map(|earlier| self.kernel[earlier].span);
        let (reason, cause) = match (self.classes.forwarded.get(&inst), earlier) {
            (Some(&store), _) => ("it takes the value stored at", store),
            (None, Some(load)) if load == span => {
                ("it shares its value with another of its own copies", Span::NONE)
            }
            (None, Some(load)) => ("it reuses the value loaded at", load),
            (None, None) => ("its value is known already", Span::NONE),
        };
        self.context.journal.removed(self.kernel, inst, reason, cause);
        self.replace(cursor, inst);
    }

    /// Computes an instruction's result from the chosen nodes, and drops the instruction.
    fn replace(&mut self, cursor: &mut Cursor, inst: Inst) {
        let result = self.kernel[inst].results[0];
        let value = self.emit(cursor, self.class(result), self.kernel[inst].span);
        self.renamed.insert(result, value);
    }

    fn emit(&mut self, cursor: &mut Cursor, class: Id, span: Span) -> Value {
        let class = self.classes.graph.find(class);
        if let Some(value) = self.value_of(class) {
            return value;
        }
        let (_, node) = self.choices[&class].expect("only classes with a cost are chosen");
        let operands: Values =
            node.children.iter().map(|&child| self.emit(cursor, child, span)).collect();
        let (kind, precision) = match node.kind {
            Kind::Op(op, mode) => (InstKind::Op { op, precise: mode.precise }, mode.precision),
            Kind::Input(input) => (InstKind::Input(input), Precision::High),
            _ => unreachable!("other nodes have no cost"),
        };
        let inst = self.kernel.make_inst(kind, &operands, span);
        let value = self.kernel.add_result(inst, self.classes.graph.ty(class), precision);
        self.kernel[value].name = self.names.get(&class).cloned();
        cursor.insert(inst);
        self.in_scope.insert(class, value);
        value
    }

    /// The least work that gives a class a value here, if any does.
    fn cost(&mut self, class: Id, depth: u8) -> Option<Cost> {
        let graph = &self.classes.graph;
        let class = graph.find(class);
        if self.in_scope.get(class).is_some() || graph.facts(class).constant.is_some() {
            return Some(0);
        }
        if let Some(choice) = self.choices.get(&class) {
            return choice.map(|(cost, _)| cost);
        }
        let depth = depth.checked_sub(1)?;
        // A class has no cost while it is being searched, so no choice leads back to it.
        self.choices.insert(class, None);
        let priced = graph.nodes(class).filter_map(|node| {
            let own = match node.kind {
                Kind::Op(op, _) => self.op_cost(op, class),
                Kind::Input(_) => 0,
                _ => return None,
            };
            Some((
                node.children
                    .iter()
                    .try_fold(own, |sum, &child| Some(sum + self.cost(child, depth)?))?,
                node,
            ))
        });
        let best = priced.min_by_key(|&(cost, _)| cost);
        self.choices.insert(class, best);
        best.map(|(cost, _)| cost)
    }

    fn cost_as_written(&self, inst: Inst) -> Cost {
        let InstKind::Op { op, .. } = self.kernel[inst].kind else { return 0 };
        let steps = self.kernel[inst]
            .args
            .iter()
            .filter(|&&arg| self.in_scope.get(self.class(arg)).is_none());
        let steps = steps
            .filter_map(|&arg| self.kernel.definition(arg))
            .filter(|&step| self.waiting.contains(step));
        price(op, self.kernel[self.kernel[inst].results[0]].ty)
            + steps.map(|step| self.cost_as_written(step)).sum::<Cost>()
    }

    fn op_cost(&self, op: Op, class: Id) -> Cost {
        let ty = self.classes.graph.ty(class);
        if op == Op::Div && ty.is_index() && self.divisions.contains(&class) {
            price(op, ty) / 2
        } else {
            price(op, ty)
        }
    }
}

/// An operation's cost, raised where its result would tell later passes less than another spelling.
fn price(op: Op, ty: Type) -> Cost {
    match op {
        // Scalar arithmetic and tests show which ids they depend on, and a vector's don't.
        Op::Extract if ty.scalar.is_int() => 8 * INSTRUCTION,
        Op::Extract if !ty.scalar.is_float() => INSTRUCTION,
        // Guards can read `&&` and `||`, but no select.
        Op::Select => 2 * INSTRUCTION,
        _ => op_cost(op, ty),
    }
}
