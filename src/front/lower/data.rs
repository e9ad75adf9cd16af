//! Arrays and structs as values, which the IR has only in memory.

use std::rc::Rc;

use kerneline_ir::{Constant, MemoryData, Op, Precision, Scalar, Space, Value, Values};

use super::shape::{DataShape, Kind};
use super::{Item, Lowering, Pointer};
use super::{Result, invalid};

/// Arrays of more values than this are copied by a loop.
const MAX_UNROLLED: u32 = 64;

impl Lowering<'_> {
    pub fn zero(&mut self, shape: Rc<DataShape>) -> Item {
        match shape.as_value() {
            Some(ty) => Item::Value(self.emit.constant(Constant::zero(ty))),
            None => Item::Zero(shape),
        }
    }

    pub fn compose(&mut self, shape: Rc<DataShape>, parts: Vec<Item>) -> Result<Item> {
        self.spend(parts.len() as u32)?;
        let Some(ty) = shape.as_value() else {
            if shape.length()? as usize != parts.len() {
                return invalid("a composite has the wrong number of parts");
            }
            return Ok(Item::Parts(shape, parts.into()));
        };
        let parts: Values = parts.iter().map(Item::value).collect::<Result<_>>()?;
        Ok(Item::Value(if ty.is_matrix() {
            self.emit.op(Op::Construct(ty), &parts)
        } else {
            self.emit.join(&parts)
        }))
    }

    /// The type of an item, unless it is a pointer.
    pub fn shape_of(&self, item: &Item) -> Option<Rc<DataShape>> {
        match item {
            &Item::Value(value) => Some(DataShape::value(self.emit.ty(value))),
            Item::Parts(shape, _) | Item::Zero(shape) | Item::Stored(Pointer { shape, .. }) => {
                Some(Rc::clone(shape))
            }
            Item::Pointer(_) => None,
        }
    }

    /// The part at a constant index. That of a pointer is a pointer.
    pub fn part(&mut self, whole: &Item, index: u32) -> Result<Item> {
        let index = self.emit.constant(index.min(i32::MAX as u32) as i32);
        self.element(whole, index)
    }

    /// The part at an index that the source gives.
    pub fn element(&mut self, whole: &Item, index: Value) -> Result<Item> {
        match whole {
            &Item::Value(value) => {
                let count = self.emit.ty(value).parts().map_or(1, |(_, count)| count);
                let index = self.confine(index, count.into());
                Ok(Item::Value(match self.emit.kernel.as_int(index) {
                    Some(known) => self.emit.extract(value, known as u32),
                    None => self.emit.op(Op::Extract, &[value, index]),
                }))
            }
            Item::Pointer(pointer) => self.index(pointer, index).map(Item::Pointer),
            Item::Stored(pointer) => {
                let pointer = self.index(pointer, index)?;
                self.view(pointer)
            }
            Item::Zero(shape) => {
                let known = self.emit.kernel.as_int(index).map(|index| index as u32);
                Ok(self.zero(shape.part(known)?))
            }
            Item::Parts(shape, parts) => {
                let known = self.emit.kernel.as_int(index);
                if let Some(part) = known.and_then(|index| parts.get(index as usize)) {
                    return Ok(part.clone());
                }
                let stored = Item::Stored(self.put_in_memory(shape, parts)?);
                self.element(&stored, index)
            }
        }
    }

    /// A copy of an item with one part replaced, at the end of a path of constant indices.
    pub fn replace(&mut self, whole: &Item, path: &[u32], part: Item) -> Result<Item> {
        let Some((&index, rest)) = path.split_first() else { return Ok(part) };
        let old = self.part(whole, index)?;
        let new = self.replace(&old, rest, part)?;
        let shape = match whole {
            &Item::Value(value) => {
                let index = self.emit.constant(index as i32);
                return Ok(Item::Value(self.emit.op(Op::Insert, &[value, index, new.value()?])));
            }
            Item::Parts(shape, _) | Item::Zero(shape) | Item::Stored(Pointer { shape, .. }) => {
                shape
            }
            Item::Pointer(_) => return invalid("a pointer is no composite"),
        };
        self.spend(shape.length()?)?;
        let parts = (0..shape.length()?)
            .map(|at| if at == index { Ok(new.clone()) } else { self.part(whole, at) });
        Ok(Item::Parts(Rc::clone(shape), parts.collect::<Result<_>>()?))
    }

    /// A table if the parts are constants, and otherwise a new variable.
    fn put_in_memory(&mut self, shape: &Rc<DataShape>, parts: &Rc<[Item]>) -> Result<Pointer> {
        let whole = Item::Parts(Rc::clone(shape), Rc::clone(parts));
        if let Some(table) = self.table(&whole)? {
            return Ok(table);
        }
        let copy = self.local("items", Rc::clone(shape))?;
        self.store(&copy, &whole)?;
        Ok(copy)
    }

    /// The table that holds an item, if that is an array of constants.
    pub fn table(&mut self, item: &Item) -> Result<Option<Pointer>> {
        let Item::Parts(shape, parts) = item else { return Ok(None) };
        if let Some((_, table)) = self.tables.get(&parts.as_ptr()) {
            return Ok(Some(table.clone()));
        }
        let is_plain = shape.innermost().as_value().is_some_and(|ty| !ty.scalar.is_opaque());
        let mut initial = Vec::new();
        if !is_plain || !self.list_constants(item, &mut initial)? {
            return Ok(None);
        }
        let table = MemoryData::new("table", shape.data.clone(), Space::Table);
        let table = self.emit.kernel.memories.push(MemoryData { initial, ..table });
        let table = Pointer::new(table, Rc::clone(shape));
        self.tables.insert(parts.as_ptr(), (Rc::clone(parts), table.clone()));
        Ok(Some(table))
    }

    /// Appends the values of an item in declaration order, and tells whether all are constants.
    pub fn list_constants(&mut self, item: &Item, list: &mut Vec<Constant>) -> Result<bool> {
        self.spend(1)?;
        match item {
            &Item::Value(value) => {
                let constant = self.emit.kernel.as_constant(value);
                list.extend(constant.cloned());
                Ok(constant.is_some())
            }
            Item::Parts(shape, _) | Item::Zero(shape) => {
                for index in 0..shape.length()? {
                    let part = self.part(item, index)?;
                    if !self.list_constants(&part, list)? {
                        return Ok(false);
                    }
                }
                Ok(true)
            }
            Item::Pointer(_) | Item::Stored(_) => Ok(false),
        }
    }

    /// What a pointer leads to, without copying an array or a struct.
    fn view(&mut self, pointer: Pointer) -> Result<Item> {
        match pointer.shape.as_value() {
            Some(ty) => self.load_value(&pointer, ty).map(Item::Value),
            None => Ok(Item::Stored(pointer)),
        }
    }

    /// What a pointer leads to now.
    pub fn load(&mut self, pointer: &Pointer) -> Result<Item> {
        let shape = &pointer.shape;
        if shape.is_opaque() {
            return Ok(Item::Pointer(pointer.clone()));
        }
        if let Kind::Atomic(ty) = shape.kind {
            return self.atomic_load(pointer, ty).map(Item::Value);
        }
        let view = self.view(pointer.clone())?;
        if shape.as_value().is_some() || self.emit.kernel[pointer.place.memory].is_constant() {
            return Ok(view);
        }
        let name = self.emit.kernel[pointer.place.memory].name.clone();
        let copy = self.local(&name, Rc::clone(shape))?;
        self.store(&copy, &view)?;
        Ok(Item::Stored(copy))
    }

    /// Writes an item, with plain stores.
    pub fn store(&mut self, pointer: &Pointer, item: &Item) -> Result {
        if pointer.shape.as_value().is_some() {
            return self.store_value(pointer, item.value()?);
        }
        let end = match &pointer.shape.kind {
            Kind::Array { formula: Some(formula), .. } => {
                let length = self.emit.const_expr(formula);
                Some(self.emit.convert(length, Scalar::U32))
            }
            &Kind::Array { length: Some(length @ 2..), .. }
                if pointer.shape.values > MAX_UNROLLED =>
            {
                (!matches!(item, Item::Parts(..))).then(|| self.emit.constant(length))
            }
            _ => None,
        };
        if let Some(end) = end {
            let first = self.emit.constant(0_u32);
            return self.for_each(first, end, 1, |this, index| {
                let part = match item {
                    Item::Stored(from) => this.step(from, index).and_then(|from| this.view(from)),
                    _ => this.element(item, index),
                }?;
                let to = this.step(pointer, index)?;
                this.store(&to, &part)
            });
        }
        (0..pointer.shape.length()?).try_for_each(|index| {
            let (to, part) = (self.member(pointer, index)?, self.part(item, index)?);
            self.store(&to, &part)
        })
    }

    /// Emits `body` in a loop over every `step`th `u32` from `first` up to but excluding `end`.
    pub fn for_each(
        &mut self,
        first: Value,
        end: Value,
        step: u32,
        body: impl FnOnce(&mut Self, Value) -> Result,
    ) -> Result {
        let counter = self.emit.local("i", kerneline_ir::Type::U32, Precision::High);
        self.emit.store(&counter, first);
        let label = self.emit.begin_loop();
        let index = self.emit.load(&counter);
        let more = self.emit.op(Op::Lt, &[index, end]);
        self.emit.exit_unless(more, label);
        body(self, index)?;
        let next = self.emit.with(Op::Add, index, step.into());
        self.emit.store(&counter, next);
        self.emit.end();
        Ok(())
    }
}
