//! The e-class analysis: what is known of a class wherever it is computed.

use std::ops::{Index, IndexMut};
use std::sync::Arc;

use egg::{Analysis, DidMerge, EGraph, Id};
use kerneline_ir::{Constant, Input, Op, Scalar, Type};
use smallvec::SmallVec;

use super::form::{Form, Forms};
use super::node::{Kind, Node};
use crate::analysis::range::Range;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Facts {
    pub(super) ty: Type,
    pub(super) constant: Option<Arc<Constant>>,
    /// Every `i32` and `u32` has one. So has a pointer, which is an atom of its own.
    pub(super) form: Option<Form>,
    /// Meaningful for scalar integers and `bool`s.
    pub(super) range: Range,
    /// Whether it is an id that lies below 2^31 if the kernel reads it as signed.
    is_id: bool,
}

/// The state that the analysis shares between classes.
#[derive(Default)]
pub(super) struct Algebra {
    /// By the id of each class. egg would look them up in a hash table, and they are asked for all the time.
    facts: Vec<Facts>,
    /// Whether each class has been merged with another. Until then its one node has its id.
    pub(super) is_merged: Vec<bool>,
    pub(super) forms: Forms,
    workgroup: [u32; 3],
}

/// What egg holds of a class's facts.
#[derive(Debug)]
pub(super) enum Held {
    /// Where they are in the [`Algebra`].
    At(Id),
    /// What a rebuild has found for an old node, on the way to its class.
    Again(Box<Facts>),
}

impl Index<Id> for Algebra {
    type Output = Facts;

    fn index(&self, class: Id) -> &Facts {
        &self.facts[usize::from(class)]
    }
}

impl IndexMut<Id> for Algebra {
    fn index_mut(&mut self, class: Id) -> &mut Facts {
        &mut self.facts[usize::from(class)]
    }
}

impl Algebra {
    pub(super) fn new(workgroup: [u32; 3]) -> Self {
        Self { workgroup, ..Self::default() }
    }
}

/// Whether a type's values have a [`Range`].
pub(super) fn has_range(ty: Type) -> bool {
    ty.is_scalar() && (ty.scalar == Scalar::Bool || (ty.scalar.is_int() && ty.scalar.bits() <= 32))
}

impl Facts {
    fn unknown(ty: Type) -> Self {
        Self { ty, constant: None, form: None, range: Range::all(ty), is_id: false }
    }

    fn of_constant(constant: &Arc<Constant>) -> Self {
        let ty = constant.ty();
        let range = if has_range(ty) { Range::exactly(constant.int(0)) } else { Range::all(ty) };
        let form = constant.as_int().map(|number| Form::constant(number as u32));
        Self { constant: Some(constant.clone()), form, range, ..Self::unknown(ty) }
    }

    fn of_input(input: Input, workgroup: [u32; 3]) -> Self {
        let below = |count: u32| Range::new(0, i64::from(count) - 1);
        let range = match input {
            Input::LocalId(axis) => below(workgroup[usize::from(axis)]),
            Input::LocalIndex => {
                below(workgroup.iter().fold(1, |count, &size| size.saturating_mul(count)))
            }
            Input::GroupCount(_) => Range::new(1, u32::MAX.into()),
            Input::GlobalId(_) | Input::GroupId(_) => Range::all(Type::U32),
        };
        Self { range, is_id: true, ..Self::unknown(Type::U32) }
    }

    fn of_op(egraph: &mut EGraph<Node, Algebra>, op: Op, children: &[Id]) -> Self {
        let (mut types, mut ranges) = (SmallVec::<[Type; 4]>::new(), SmallVec::<[Range; 4]>::new());
        let (mut forms, mut is_id) = (SmallVec::<[Form; 4]>::new(), false);
        for operand in children.iter().map(|&child| &egraph.analysis[egraph.find(child)]) {
            types.push(operand.ty);
            ranges.push(operand.range);
            operand.form.into_iter().for_each(|form| forms.push(form));
            is_id = operand.is_id;
        }
        let mut facts =
            Self::unknown(op.result_type(&types).expect("only well-typed nodes are added"));
        if !has_range(facts.ty) || !types.iter().copied().all(has_range) {
            return facts;
        }
        facts.range = Range::of(op, &ranges, facts.ty);
        if op == Op::Convert(Scalar::I32) && is_id {
            facts.range = Range::NATURAL.meet(ranges[0]);
        }
        if forms.len() == children.len() {
            facts.form = form_of(&mut egraph.analysis.forms, op, &forms);
        }
        facts
    }
}

fn form_of(forms: &mut Forms, op: Op, operands: &[Form]) -> Option<Form> {
    const MINUS_ONE: u32 = u32::MAX;
    match (op, operands) {
        (Op::Add, &[a, b]) => forms.add_multiple(a, 1, b),
        (Op::Sub, &[a, b]) => forms.add_multiple(a, MINUS_ONE, b),
        (Op::Mul, &[a, b]) => forms.multiply(a, b),
        (Op::Neg, &[a]) => forms.add_multiple(Form::constant(0), MINUS_ONE, a),
        // In two's complement, `!a` is `-1 - a`.
        (Op::Not, &[a]) => forms.add_multiple(Form::constant(MINUS_ONE), MINUS_ONE, a),
        (Op::Shl, &[a, count]) => {
            forms.add_multiple(Form::constant(0), 1_u32.checked_shl(count.as_constant()?)?, a)
        }
        (Op::Convert(to) | Op::Bitcast(to), &[a]) if Type::from(to).is_index() => Some(a),
        // The mask keeps only bits that the variable part leaves zero, as in `(4 * i + 1) & 3`.
        (Op::And, &[a, mask])
            if mask.as_constant()?.checked_shr(forms.trailing_zeros(Form { offset: 0, ..a }))
                == Some(0) =>
        {
            Some(Form::constant(a.offset & mask.offset))
        }
        // The constant only fills bits that are zero, so nothing carries: `(2 * i) | 1` is a sum.
        (Op::Or | Op::Xor, &[a, b])
            if b.as_constant()?.checked_shr(forms.trailing_zeros(a)) == Some(0) =>
        {
            forms.add_multiple(a, 1, b)
        }
        _ => None,
    }
}

impl Analysis<Node> for Algebra {
    type Data = Held;

    fn make(egraph: &mut EGraph<Node, Self>, node: &Node, id: Id) -> Held {
        let mut facts = match &node.kind {
            Kind::Constant(constant) => Facts::of_constant(constant),
            Kind::Input(input) => Facts::of_input(*input, egraph.analysis.workgroup),
            Kind::Op(op, _) => Facts::of_op(egraph, *op, &node.children),
            Kind::Read(.., ty) | Kind::Opaque(_, ty) | Kind::OtherIteration(.., ty) => {
                Facts::unknown(*ty)
            }
        };
        if (facts.ty.is_index() || matches!(facts.ty.scalar, Scalar::Pointer(_)))
            && facts.form.is_none()
        {
            facts.form = egraph.analysis.forms.atom(id);
        }
        if usize::from(id) < egraph.analysis.facts.len() {
            return Held::Again(facts.into());
        }
        egraph.analysis.facts.push(facts);
        egraph.analysis.is_merged.push(false);
        Held::At(id)
    }

    /// All facts about either class hold of both. egg analyses the parents of each class whose facts
    /// this reports as changed again, at the next rebuild.
    fn merge(&mut self, kept: &mut Held, other: Held) -> DidMerge {
        let other = match other {
            Held::At(class) => self[class].clone(),
            Held::Again(facts) => *facts,
        };
        let &mut Held::At(class) = kept else { unreachable!("a class keeps its place") };
        self.is_merged[usize::from(class)] = true;
        let kept = &mut self[class];
        // Both forms are true, so the older one stays, and with it the addresses made from it.
        let merged = if kept.constant.is_none() && other.constant.is_some() {
            other.clone()
        } else {
            Facts { range: kept.range.meet(other.range), ..kept.clone() }
        };
        let changed = DidMerge(merged != *kept, merged != other);
        *kept = merged;
        changed
    }
}
