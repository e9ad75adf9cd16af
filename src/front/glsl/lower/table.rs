//! Constant arrays and structs. One becomes a memory only where an index into it is not constant.
//!
//! The IR's tables hold no structs, so an array of structs gives a table for each member that is read.

use std::rc::Rc;

use kerneline_ir::{
    Constant, DataType, Memory, MemoryData, Place, Precision, Space, Value, Values,
};
use rustc_hash::FxHashMap;

use super::Lowering;
use crate::front::glsl::Result;
use crate::front::glsl::tree::{ExprData, Known, KnownParts};
use crate::front::glsl::ty::Ty;

/// A part of a constant aggregate.
#[derive(Clone)]
pub(super) struct Table {
    whole: Rc<KnownParts>,
    ty: Ty,
    precision: Precision,
    pub address: Values,
}

/// The memory for each constant, choice of members and precision.
pub(super) type Tables = FxHashMap<(*const KnownParts, Vec<usize>, Precision), Memory>;

impl Table {
    pub(super) fn new(whole: &Rc<KnownParts>, ExprData { ty, precision, .. }: &ExprData) -> Self {
        Self {
            whole: whole.clone(),
            ty: ty.clone(),
            precision: precision.unwrap_or_default(),
            address: Values::new(),
        }
    }
}

impl Lowering<'_, '_> {
    pub(super) fn look_up(&mut self, table: &Table) -> Result<Value> {
        let whole = Known::Aggregate(table.whole.clone());
        let number = |index: Value| self.b.kernel.as_int(index).map(|number| number as usize);
        let known = table
            .address
            .iter()
            .try_fold(whole.clone(), |known, &index| known.part(number(index)?));
        if let Some(Known::Value(constant)) = known {
            return Ok(self.b.constant(constant));
        }
        let mut name = table.whole.name.get().map_or("table", |name| name).to_owned();
        let (mut ty, mut precision) = (table.ty.clone(), table.precision);
        let (mut members, mut address) = (Vec::new(), Values::new());
        for &index in &table.address {
            let at = number(index).unwrap_or(0);
            if let Ty::Struct(record) = &ty {
                let member = &record.data.members[at];
                (name, precision) = (format!("{name}_{}", member.name), member.precision);
                members.push(at);
            } else {
                address.push(index);
            }
            ty = ty.part(at).unwrap_or(Ty::Void);
        }
        let key = (Rc::as_ptr(&table.whole), members, precision);
        let memory = match self.tables.get(&key) {
            Some(&memory) => memory,
            None => {
                let mut initial = Vec::new();
                let ty = project(&whole, &table.ty, &key.1, &mut initial);
                self.grow(initial.len())?;
                let data = MemoryData {
                    precision,
                    initial,
                    span: self.b.span,
                    ..MemoryData::new(name, ty, Space::Table)
                };
                *self.tables.entry(key).or_insert(self.b.kernel.memories.push(data))
            }
        };
        Ok(self.b.load(&Place { memory, address }))
    }
}

/// Collects the values that remain when each struct is replaced by one of its `members`, and gives their type.
fn project(known: &Known, ty: &Ty, members: &[usize], values: &mut Vec<Constant>) -> DataType {
    match (known, ty) {
        (Known::Aggregate(whole), Ty::Struct(record)) => {
            project(&whole.parts[members[0]], &record.types[members[0]], &members[1..], values)
        }
        (Known::Aggregate(whole), Ty::Array(element, length)) => {
            let mut inner = element.data(None);
            for part in &whole.parts {
                inner = project(part, element, members, values);
            }
            inner.array(*length)
        }
        _ => {
            values.extend(known.as_value().cloned());
            ty.data(None)
        }
    }
}
