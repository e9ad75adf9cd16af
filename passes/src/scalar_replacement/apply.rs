//! Rewrites the accesses of promoted cells as those of local variables.

use kerneline_ir::{
    Builder, Constant, DataType, Insertions, InstKind, Kernel, Op, Place, Precision, ProgramPoint,
    Type, Value,
};

use super::plan::{Part, Promotion, Replacements};
use super::predicate::{NEVER, Predicate};
use crate::analysis::ready::Ahead;

pub(super) fn apply(kernel: &mut Kernel, replacements: &Replacements) {
    let mut insertions = Insertions::default();
    let rewrites: Vec<_> = replacements
        .promotions
        .iter()
        .map(|promotion| Rewrite::begin(kernel, replacements, promotion, &mut insertions))
        .collect();
    // What belongs to an access comes closer to it than what belongs to a stretch that ends there.
    rewrites.iter().for_each(|rewrite| rewrite.redirect_accesses(kernel, &mut insertions));
    rewrites.iter().for_each(|rewrite| rewrite.flush(kernel, &mut insertions));
    insertions.apply(kernel);
}

struct Rewrite<'p> {
    replacements: &'p Replacements,
    promotion: &'p Promotion,
    /// The cell's place in memory, and the variable that stands for it.
    element: Place,
    variable: Place,
    /// Whether the variable holds the element yet, if it is loaded lazily.
    is_loaded: Place,
    /// For each part, whether it has been stored.
    is_dirty: Vec<Place>,
}

impl<'p> Rewrite<'p> {
    /// Declares the variables, and loads the element.
    fn begin(
        kernel: &mut Kernel,
        replacements: &'p Replacements,
        promotion: &'p Promotion,
        insertions: &mut Insertions,
    ) -> Self {
        let cell = &promotion.cell;
        let first_load = cell
            .accesses
            .iter()
            .copied()
            .find(|&inst| matches!(kernel[inst].kind, InstKind::Load(_)));
        let span = kernel[first_load.unwrap_or(cell.model)].span;
        insertions.build(kernel, ProgramPoint::Before(promotion.first), span, |b| {
            let mut ahead = Ahead::of(promotion.position);
            let indices = b.kernel.address(cell.model).to_vec();
            let address = indices
                .into_iter()
                .map(|index| replacements.ready.compute(b, &mut ahead, index))
                .collect();
            let element = Place { memory: cell.address.memory, address };
            let (name, (ty, precision)) = (name_for(b.kernel, &element), b.data_at(&element));
            let zero = b.constant(Constant::zero(ty.as_value().expect("a cell holds a value")));
            let variable = b.local(&name, ty, precision);
            b.store(&variable, zero);
            let is_loaded = flag(b, &format!("{name}_loaded"));
            let is_dirty =
                promotion.parts.iter().map(|_| flag(b, &format!("{name}_changed"))).collect();
            let rewrite = Self { replacements, promotion, element, variable, is_loaded, is_dirty };
            if let Some(predicate) = promotion.load_if.filter(|&predicate| predicate != NEVER) {
                let condition =
                    replacements.predicates.emit(b, &replacements.ready, &mut ahead, predicate);
                b.when(condition, |b| b.copy(&rewrite.variable, &rewrite.element));
            }
            rewrite
        })
    }

    fn redirect_accesses(&self, kernel: &mut Kernel, insertions: &mut Insertions) {
        let Promotion { cell, load_if, parts, .. } = self.promotion;
        for (part, is_dirty) in parts.iter().zip(&self.is_dirty) {
            for &store in &part.stores {
                let span = kernel[store].span;
                insertions.build(kernel, ProgramPoint::After(store), span, |b| raise(b, is_dirty));
            }
        }
        for &access in &cell.accesses {
            let span = kernel[access].span;
            let is_load = matches!(kernel[access].kind, InstKind::Load(_));
            let keeps_store = cell.is_observed && !is_load;
            if load_if.is_none() || keeps_store {
                insertions.build(kernel, ProgramPoint::Before(access), span, |b| {
                    if load_if.is_none() && is_load {
                        let is_loaded = b.load(&self.is_loaded);
                        let is_missing = b.op(Op::Not, &[is_loaded]);
                        b.when(is_missing, |b| b.copy(&self.variable, &self.element));
                    }
                    if load_if.is_none() {
                        raise(b, &self.is_loaded);
                    }
                    // Another load may read this element, so memory must stay up to date.
                    if keeps_store {
                        let store = b.kernel[access].clone();
                        b.effect(store.kind, &store.args);
                    }
                });
            }
            kernel[access].args.drain(..self.element.address.len());
            kernel[access]
                .kind
                .memory_mut()
                .into_iter()
                .for_each(|memory| *memory = self.variable.memory);
        }
    }

    /// Stores the element on every way out.
    fn flush(&self, kernel: &mut Kernel, insertions: &mut Insertions) {
        for (part, is_dirty) in self.promotion.parts.iter().zip(&self.is_dirty) {
            let span = kernel[part.stores[part.stores.len() - 1]].span;
            for &region in &self.promotion.ways_out {
                insertions.build(kernel, ProgramPoint::End(region), span, |b| {
                    self.store(b, part, is_dirty, None)
                });
            }
            insertions.build(kernel, ProgramPoint::After(self.promotion.last), span, |b| {
                self.store(b, part, is_dirty, part.store_if)
            });
        }
    }

    fn store(&self, b: &mut Builder, part: &Part, is_dirty: &Place, predicate: Option<Predicate>) {
        let condition = match predicate {
            Some(predicate) => self.replacements.predicates.emit(
                b,
                &self.replacements.ready,
                &mut Ahead::of(self.promotion.position),
                predicate,
            ),
            None => b.load(is_dirty),
        };
        let lane_of = |whole: &Place| {
            part.lanes.iter().fold(whole.clone(), |place, &lane: &Value| place.at(lane))
        };
        b.when(condition, |b| b.copy(&lane_of(&self.element), &lane_of(&self.variable)));
    }
}

fn flag(b: &mut Builder, name: &str) -> Place {
    let (flag, no) = (b.local(name, Type::BOOL, Precision::High), b.constant(false));
    b.store(&flag, no);
    flag
}

fn raise(b: &mut Builder, flag: &Place) {
    let yes = b.constant(true);
    b.store(flag, yes);
}

/// A name for a variable that holds an element: after the innermost member, or else the memory.
pub(crate) fn name_for(kernel: &Kernel, element: &Place) -> String {
    let member = (0..element.address.len()).rev().find_map(|depth| {
        let DataType::Struct(fields) = kernel.data_at(element.memory, &element.address[..depth])?.0
        else {
            return None;
        };
        Some(fields.members[kernel.as_int(element.address[depth])? as usize].name.clone())
    });
    format!("{}_value", member.as_ref().unwrap_or(&kernel[element.memory].name).trim_matches('_'))
}
