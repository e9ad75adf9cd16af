//! Puts values into the e-graph on demand, for those who only need to compare addresses.

use std::sync::Arc;

use egg::Id;
use kerneline_ir::{
    Constant, Input, Inst, InstKind, Kernel, Memory, Op, TextureOp, Type, Value, ValueDef,
};
use rustc_hash::FxHashMap;

use super::address::{Address, Overlap};
use super::graph::Graph;
use super::node::{Ids, Kind, Mode, Node, Version};
use crate::analysis::effects::is_pure;
use crate::analysis::polynomial::Polynomial;
use crate::analysis::range::Range;

/// Deeper expressions count as unknown values.
const MAX_DEPTH: u32 = 48;

/// The classes of some values, and a way to find those of others.
#[derive(Default)]
pub(super) struct Import {
    pub(super) classes: FxHashMap<Value, Id>,
}

/// Gives the class of a value that is known by other means.
pub(super) type Known<'a> = &'a dyn Fn(Value) -> Option<Id>;

/// Gives the leaf for a value that is not pure.
pub(super) type Leaf<'a> = &'a dyn Fn(Value) -> Kind;

impl Import {
    pub(super) fn address(
        &mut self,
        graph: &mut Graph,
        kernel: &Kernel,
        inst: Inst,
        known: Known,
        leaf: Leaf,
    ) -> Option<Address> {
        let memory = kernel[inst].kind.memory()?;
        let indices: Ids = kernel
            .address(inst)
            .iter()
            .map(|&index| self.class(graph, kernel, index, known, leaf, MAX_DEPTH))
            .collect();
        Some(graph.address(kernel, memory, &indices))
    }

    fn read(&mut self, graph: &mut Graph, kernel: &Kernel, inst: Inst) -> Option<Read> {
        let leaf = |value| Kind::Opaque(value, kernel[value].ty);
        let address = self.address(graph, kernel, inst, &|_| None, &leaf)?;
        let InstKind::Sample(_, op) = kernel[inst].kind else {
            return Some(Read { address, op: None, operands: Ids::new() });
        };
        let others = kernel[inst].args[kernel.address(inst).len()..].iter();
        let operands: Ids = others
            .map(|&value| self.class(graph, kernel, value, &|_| None, &leaf, MAX_DEPTH))
            .collect();
        Some(Read { address, op: Some(op), operands: graph.scalarized(&operands) })
    }

    fn class(
        &mut self,
        graph: &mut Graph,
        kernel: &Kernel,
        value: Value,
        known: Known,
        leaf: Leaf,
        depth: u32,
    ) -> Id {
        if let Some(class) = self.classes.get(&value).copied().or_else(|| known(value)) {
            return class;
        }
        let class = match &kernel[value].def {
            ValueDef::Constant(constant) => graph.constant(constant.clone()),
            &ValueDef::Result(inst) if depth > 0 && is_pure(kernel, inst) => {
                let operands: Ids = kernel[inst]
                    .args
                    .iter()
                    .map(|&arg| self.class(graph, kernel, arg, known, leaf, depth - 1))
                    .collect();
                graph.pure(kernel, inst, &operands)
            }
            _ => graph.add(Node::leaf(leaf(value))),
        };
        self.classes.insert(value, class);
        class
    }
}

impl Graph {
    /// The class of an instruction that depends on its operands alone.
    pub(super) fn pure(&mut self, kernel: &Kernel, inst: Inst, operands: &[Id]) -> Id {
        let result = &kernel[kernel[inst].results[0]];
        match kernel[inst].kind {
            InstKind::Op { op, precise } => self
                .op(op, Mode { precision: result.precision, precise }, operands)
                .expect("the kernel is verified"),
            InstKind::Input(input) => self.input(input),
            _ => self.add(Node {
                kind: Kind::Read(kernel[inst].kind.clone(), Version::default(), result.ty),
                children: operands.into(),
            }),
        }
    }
}

/// Compares the addresses of a kernel's accesses.
///
/// It takes each value to be the same wherever it is used, which holds within one iteration of a loop.
/// An address that is the same in every iteration can also be compared with those of other iterations.
pub(crate) struct Numbering {
    graph: Graph,
    import: Import,
    /// The classes that [`Self::expansion`] uses.
    expandable: FxHashMap<Value, Id>,
}

/// The values as another invocation or iteration has them.
pub(crate) struct Viewpoint(Import);

/// The leaf for a value from another viewpoint, given which values are the same there.
fn leaf_from(kernel: &Kernel, is_same: &dyn Fn(Value) -> bool, value: Value) -> Kind {
    let ty = kernel[value].ty;
    if is_same(value) { Kind::Opaque(value, ty) } else { Kind::OtherIteration(value, 0, ty) }
}

/// What an access is about. Equal reads give the same, unless a write comes between.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Read {
    pub(crate) address: Address,
    /// For a read of a texture: how, and with which operands after the address.
    op: Option<TextureOp>,
    operands: Ids,
}

/// A value, and one of its lanes.
pub(crate) type Lane = (Value, u8);

/// What an atom of a polynomial, or any other class, stands for.
pub(crate) enum Definition {
    Constant(Arc<Constant>),
    Input(Input),
    Op(Op, Ids),
    /// A read that is the same wherever it stands, such as that of a uniform.
    Read(InstKind, Ids),
    /// A value that the e-graph doesn't look into.
    Opaque(Value),
}

impl Numbering {
    pub(crate) fn new(kernel: &Kernel) -> Self {
        Self {
            graph: Graph::new(kernel, false),
            import: Import::default(),
            expandable: FxHashMap::default(),
        }
    }

    /// The address of an access.
    pub(crate) fn address(&mut self, kernel: &Kernel, inst: Inst) -> Option<Address> {
        self.import.address(&mut self.graph, kernel, inst, &|_| None, &|value| {
            Kind::Opaque(value, kernel[value].ty)
        })
    }

    /// What an access reads, or what a load of the place that it writes would.
    pub(crate) fn read(&mut self, kernel: &Kernel, inst: Inst) -> Option<Read> {
        self.import.read(&mut self.graph, kernel, inst)
    }

    /// The class of the values that are known to equal one.
    pub(crate) fn class(&mut self, kernel: &Kernel, value: Value) -> Id {
        let leaf = |value| Kind::Opaque(value, kernel[value].ty);
        let class = self.import.class(&mut self.graph, kernel, value, &|_| None, &leaf, MAX_DEPTH);
        self.graph.find(class)
    }

    /// The class of each index of an access. A texel has one for each coordinate, with x last.
    pub(crate) fn indices(&mut self, kernel: &Kernel, access: Inst) -> Vec<Id> {
        let mut indices = Vec::new();
        for &index in kernel.address(access) {
            let class = self.class(kernel, index);
            match kernel[index].ty.rows {
                1 => indices.push(class),
                rows => indices.extend((0..rows).rev().map(|lane| {
                    let part = self.graph.part(class, lane.into());
                    self.graph.find(part)
                })),
            }
        }
        indices
    }

    /// The class of an `i32` uniform.
    pub(crate) fn uniform(&mut self, memory: Memory) -> Id {
        self.graph.add(Node::leaf(Kind::Read(
            InstKind::Load(memory),
            Version::default(),
            Type::I32,
        )))
    }

    pub(crate) fn ty(&self, class: Id) -> Type {
        self.graph.ty(class)
    }

    pub(crate) fn range(&self, class: Id) -> Range {
        self.graph.facts(class).range
    }

    /// The normal form of a scalar integer.
    pub(crate) fn polynomial(&self, class: Id) -> Option<Polynomial<Id>> {
        let form = self.graph.facts(class).form?;
        Some(self.graph.forms().variable(form).offset(form.offset.into()))
    }

    /// One lane of a value, as a polynomial in lanes of the values that it is computed from. Where it
    /// is no such polynomial, it is its own atom. A scalar has the lane 0.
    ///
    /// Unlike a class, each atom is a value that dominates this one, so a pass can use it in new code.
    pub(crate) fn expansion(
        &mut self,
        kernel: &Kernel,
        value: Value,
        lane: u8,
    ) -> Polynomial<Lane> {
        let class = self.expandable(kernel, value, MAX_DEPTH);
        self.expand(class, lane).unwrap_or_else(|| (value, lane).into())
    }

    /// A value's class if all its lanes have expansions, and else a leaf that hides how it is computed.
    fn expandable(&mut self, kernel: &Kernel, value: Value, depth: u32) -> Id {
        if let Some(&class) = self.expandable.get(&value) {
            return class;
        }
        let ty = kernel[value].ty;
        let computed = match kernel[value].def {
            ValueDef::Constant(ref constant) => Some(self.graph.constant(constant.clone())),
            ValueDef::Result(inst) if depth > 0 && kernel.as_op(value).is_some() => {
                let args = kernel[inst].args.iter();
                let operands: Ids =
                    args.map(|&arg| self.expandable(kernel, arg, depth - 1)).collect();
                Some(self.graph.pure(kernel, inst, &operands))
            }
            _ => None,
        };
        let class = computed
            .filter(|&class| {
                !ty.is_matrix() && (0..ty.rows).all(|lane| self.expand(class, lane).is_some())
            })
            .unwrap_or_else(|| self.graph.add(Node::leaf(Kind::Opaque(value, ty))));
        self.expandable.insert(value, class);
        class
    }

    fn expand(&mut self, class: Id, lane: u8) -> Option<Polynomial<Lane>> {
        let is_scalar = self.ty(class).is_scalar();
        let class =
            if is_scalar { self.graph.find(class) } else { self.graph.part(class, lane.into()) };
        let sum = self.polynomial(class).unwrap_or_else(|| class.into());
        let terms = sum.terms().map(|(atoms, coefficient)| {
            Some((
                atoms.iter().map(|&atom| self.as_lane(atom)).collect::<Option<_>>()?,
                coefficient,
            ))
        });
        terms.collect::<Option<Vec<_>>>().map(Polynomial::sum)
    }

    /// The scalar leaf, or the lane of a leaf, that a class is.
    fn as_lane(&self, class: Id) -> Option<Lane> {
        let (whole, lane) = match self.definition(class) {
            Definition::Op(Op::Extract, operands) => (operands[0], self.range(operands[1]).only()?),
            _ => (class, 0),
        };
        let Definition::Opaque(value) = self.definition(whole) else { return None };
        let ty = self.ty(whole);
        (!ty.is_matrix() && (0..ty.rows.into()).contains(&lane)).then_some((value, lane as u8))
    }

    /// The node that a class began with. Its operands are older, so following them comes to an end.
    pub(crate) fn definition(&self, class: Id) -> Definition {
        if let Some(constant) = &self.graph.facts(class).constant {
            return Definition::Constant(constant.clone());
        }
        let Node { kind, children } = self.graph.egraph.id_to_node(class);
        match kind {
            Kind::Constant(constant) => Definition::Constant(constant.clone()),
            Kind::Input(input) => Definition::Input(*input),
            Kind::Op(op, _) => Definition::Op(*op, children.clone()),
            Kind::Read(kind, ..) => Definition::Read(kind.clone(), children.clone()),
            Kind::Opaque(value, _) | Kind::OtherIteration(value, ..) => Definition::Opaque(*value),
        }
    }

    /// The address of an access to a flat array, as a multiple of a power of two plus a constant.
    pub(crate) fn aligned_address(
        &mut self,
        kernel: &Kernel,
        inst: Inst,
        alignment: u32,
    ) -> Option<(Address, u32)> {
        let address = self.address(kernel, inst)?;
        self.graph.aligned(address, alignment)
    }

    /// What an access would read if `counter` were greater by `stride`.
    pub(crate) fn read_ahead(
        &mut self,
        kernel: &Kernel,
        inst: Inst,
        counter: Value,
        stride: i64,
    ) -> Option<Read> {
        let now = self.graph.add(Node::leaf(Kind::Opaque(counter, kernel[counter].ty)));
        let mut ahead = Import::default();
        ahead.classes.insert(counter, self.graph.add_offset(now, stride as u32));
        ahead.read(&mut self.graph, kernel, inst)
    }

    /// A viewpoint from which each first value is what the second is from here, plus a number.
    /// What is seen from it may be compared only with what is seen from here.
    pub(crate) fn viewpoint(
        &mut self,
        kernel: &Kernel,
        changes: impl IntoIterator<Item = (Value, Value, i32)>,
    ) -> Viewpoint {
        let changed = |(value, base, plus): (Value, Value, i32)| {
            let base = self.class(kernel, base);
            (value, self.graph.add_offset(base, plus as u32))
        };
        Viewpoint(Import { classes: changes.into_iter().map(changed).collect() })
    }

    /// As [`Self::address`]. `is_same` tells which values that aren't pure are the same from there.
    pub(crate) fn address_from(
        &mut self,
        kernel: &Kernel,
        inst: Inst,
        from: &mut Viewpoint,
        is_same: &dyn Fn(Value) -> bool,
    ) -> Option<Address> {
        from.0
            .address(&mut self.graph, kernel, inst, &|_| None, &|it| leaf_from(kernel, is_same, it))
    }

    /// Likewise for [`Self::class`].
    pub(crate) fn class_from(
        &mut self,
        kernel: &Kernel,
        value: Value,
        from: &mut Viewpoint,
        is_same: &dyn Fn(Value) -> bool,
    ) -> Id {
        let leaf = |value| leaf_from(kernel, is_same, value);
        let class = from.0.class(&mut self.graph, kernel, value, &|_| None, &leaf, MAX_DEPTH);
        self.graph.find(class)
    }

    /// How two addresses of one family relate.
    pub(crate) fn overlap(&self, a: &Address, b: &Address) -> Overlap {
        self.graph.overlap(a, b)
    }
}
