//! The forward walk that puts a kernel into the e-graph.
//!
//! It gives every value a class. On the way it drops the arms that never run and the stores that
//! change nothing, since both would hide what memory holds.

mod control;
mod memory;

use cranelift_entity::{EntitySet, SecondaryMap};
use egg::Id;
use kerneline_ir::{
    Constant, Inst, InstKind, Kernel, Op, Scalar, Span, Substitution, Value, ValueDef,
};
use rustc_hash::FxHashMap;

use super::form::Form;
use super::graph::Graph;
use super::guards::Guards;
use super::node::{Ids, Kind, Mode, Node};
use super::rules::{self, Stage};
use super::versions::{Versions, Write};
use super::{Address, Clamps};
use crate::analysis::alias::Aliases;
use crate::analysis::effects::{is_barrier, plain_read, reads_texels};
use crate::analysis::loops::negated;
use crate::context::Context;

/// A kernel's values in an e-graph.
pub(super) struct Classes {
    pub(super) graph: Graph,
    /// The class that a value equals where it is defined. Constants have none until they are used.
    pub(super) of: SecondaryMap<Value, Option<Id>>,
    /// The store whose value each forwarded load takes.
    pub(super) forwarded: FxHashMap<Inst, Span>,
}

pub(super) fn build(kernel: &mut Kernel, context: &mut Context, clamps: Clamps) -> Classes {
    let graph = Graph::new(kernel, context.settings.fast_math);
    let mut walk = Walk {
        classes: Classes { graph, of: SecondaryMap::new(), forwarded: FxHashMap::default() },
        aliases: context.aliases(kernel),
        as_written: match clamps == Clamps::Keep && reads_texels(kernel) {
            true => choices_of_integers(kernel),
            false => EntitySet::new(),
        },
        kernel,
        context,
        clamps,
        guards: Guards::default(),
        versions: Versions::default(),
        renamed: Substitution::default(),
        escaping: Vec::new(),
        index_classes: FxHashMap::default(),
        last_access: FxHashMap::default(),
        loops_seen: 0,
    };
    walk.classes.of.resize(walk.kernel.values.len());
    let body = walk.kernel.body;
    walk.region(body);
    walk.classes.graph.close();
    walk.classes
}

/// The selects of integers, and the tests that decide them. A filter may spell its clamps with those.
fn choices_of_integers(kernel: &Kernel) -> EntitySet<Inst> {
    let mut found = EntitySet::new();
    for inst in Vec::from_iter(kernel.walk(kernel.body)).into_iter().rev() {
        let InstKind::Op { op, .. } = kernel[inst].kind else { continue };
        if op == Op::Select && kernel[kernel[inst].results[0]].ty.scalar.is_int() {
            found.insert(inst);
        }
        if found.contains(inst) {
            let tests =
                kernel[inst].args.iter().filter(|&&arg| kernel[arg].ty.scalar == Scalar::Bool);
            found.extend(tests.filter_map(|&test| kernel.definition(test)));
        }
    }
    found
}

struct Walk<'a, 's> {
    kernel: &'a mut Kernel,
    context: &'a mut Context<'s>,
    clamps: Clamps,
    /// The operations that guards may not simplify yet, besides [`Clamps`] themselves.
    as_written: EntitySet<Inst>,
    aliases: Aliases,
    classes: Classes,
    guards: Guards,
    versions: Versions,
    /// What stands for the results of each `if` whose one arm took its place.
    renamed: Substitution,
    /// Writes in arms that exit. They count once the block or loop around them ends.
    escaping: Vec<Write>,
    /// One class for each polynomial that is used as an index, whether as `i32` or as `u32`.
    index_classes: FxHashMap<Form, Id>,
    /// For explanations: the last access to each address, on any path.
    last_access: FxHashMap<Address, Inst>,
    loops_seen: u32,
}

impl Walk<'_, '_> {
    fn class(&mut self, value: Value) -> Id {
        let Classes { graph, of, .. } = &mut self.classes;
        let class = *of[value].get_or_insert_with(|| match &self.kernel[value].def {
            ValueDef::Constant(constant) => graph.constant(constant.clone()),
            _ => unreachable!("a definition comes before its uses"),
        });
        graph.find(class)
    }

    fn operands(&mut self, inst: Inst) -> Ids {
        let mut classes = Ids::new();
        for at in 0..self.kernel[inst].args.len() {
            classes.push(self.class(self.kernel[inst].args[at]));
        }
        classes
    }

    fn define_opaque(&mut self, value: Value) {
        self.classes.of[value] =
            Some(self.classes.graph.add(Node::leaf(Kind::Opaque(value, self.kernel[value].ty))));
    }

    /// Visits an instruction without regions, and tells whether it stays.
    fn simple(&mut self, inst: Inst) -> bool {
        let mut operands = self.operands(inst);
        let class = match self.kernel[inst].kind {
            InstKind::Op { op, .. } if !self.as_written.contains(inst) => {
                self.guards.settle(&mut self.classes.graph, &mut operands);
                self.guarded(op, &operands)
                    .unwrap_or_else(|| self.classes.graph.pure(self.kernel, inst, &operands))
            }
            InstKind::Op { .. } | InstKind::Input(_) => {
                self.classes.graph.pure(self.kernel, inst, &operands)
            }
            _ => match plain_read(self.kernel, inst) {
                Some(memory) => self.read(inst, memory, &operands),
                None => return self.effect(inst, &operands),
            },
        };
        self.classes.of[self.kernel[inst].results[0]] = Some(class);
        true
    }

    /// What an operation on integers is here, given the guards around it.
    fn guarded(&mut self, op: Op, operands: &[Id]) -> Option<Id> {
        let (graph, guards) = (&mut self.classes.graph, &self.guards);
        if !graph.ty(operands[0]).is_index() {
            return None;
        }
        if let (Some(opposite), &[a, b]) = (negated(op), operands) {
            let truth = [(op, true), (opposite, false)]
                .into_iter()
                .find(|&(op, _)| guards.proves(graph, op, a, b))?
                .1;
            return Some(graph.constant(Constant::from(truth)));
        }
        let admits = |stage| {
            stage == Stage::Guarded || (stage == Stage::Narrowing && self.clamps == Clamps::Narrow)
        };
        rules::apply(graph, op, Mode::default(), operands, admits, |graph: &Graph, op, a, b| {
            guards.proves(graph, op, a, b)
        })
    }

    fn effect(&mut self, inst: Inst, operands: &[Id]) -> bool {
        self.kernel[inst].results.clone().into_iter().for_each(|result| self.define_opaque(result));
        if is_barrier(self.kernel, inst) {
            self.versions.record(Write { inst, family: None, address: None, stored: None });
        } else if let InstKind::Load(_) = self.kernel[inst].kind {
            self.context.journal.kept(
                self.kernel,
                inst,
                "it is volatile or coherent",
                Span::NONE,
                None,
            );
        }
        self.kernel[inst].kind.written().is_none_or(|memory| self.write(inst, memory, operands))
    }
}
