//! Pointers: indexing, the clamps that confine it, and accesses to blocks that are arrays of words.

use std::rc::Rc;

use kerneline_ir::words::WordOffset;
use kerneline_ir::{
    AtomicOp, Constant, DeviceOp, MatrixOp, Op, Place, Precision, Scalar, Space, Type, Value,
    Values,
};

use super::Lowering;
use super::layout::Slots;
use super::shape::{DataShape, Kind, Matrices};
use super::{Result, invalid, unsupported};

#[derive(Clone)]
pub(in crate::front) struct Pointer {
    pub place: Place,
    pub shape: Rc<DataShape>,
    pub(super) route: Route,
}

/// How the source's indices become the IR's.
#[derive(Clone)]
pub(super) enum Route {
    /// They are the same.
    Direct,
    /// Padding lies between the members.
    Padded(Rc<Slots>),
    /// The place is an array of words, and they add up to an offset in it.
    Words(Words),
    /// The place is a cooperative matrix, and this is the index of an element of the invocation's own.
    Element(Value),
}

#[derive(Clone, Copy)]
pub(super) struct Words {
    pub offset: WordOffset,
    pub matrices: Matrices,
    /// The bytes between lanes, in the column of a matrix that is stored by rows.
    pub lane_stride: Option<u32>,
}

impl Words {
    /// The bytes between the columns of a value here, and between its lanes.
    fn byte_strides(self, ty: Type) -> [u32; 2] {
        let (line, lane) = (self.matrices.stride_of(ty), ty.scalar.bytes());
        match ty.is_matrix() {
            true if self.matrices.row_major => [lane, line],
            true => [line, lane],
            false => [0, self.lane_stride.unwrap_or(lane)],
        }
    }

    fn strides(self, ty: Type) -> Result<[u32; 2]> {
        let [column, lane] = self.byte_strides(ty);
        Ok([in_words(column)?, in_words(lane)?])
    }
}

fn in_words(bytes: u32) -> Result<u32> {
    if !bytes.is_multiple_of(4) {
        return unsupported("an offset or a stride that is no multiple of 4");
    }
    Ok(bytes / 4)
}

impl Pointer {
    pub fn new(place: impl Into<Place>, shape: Rc<DataShape>) -> Self {
        Self { place: place.into(), shape, route: Route::Direct }
    }

    /// The block that a buffer reference leads to.
    pub fn at_address(&self, reference: Value) -> Self {
        Self { place: self.place.at(reference), ..self.clone() }
    }

    /// The place, for an access that has no other way than the IR's own indices.
    pub fn plain_place(&self) -> Result<&Place> {
        match self.route {
            Route::Direct | Route::Padded(_) => Ok(&self.place),
            Route::Words(_) | Route::Element(_) => unsupported("such an access to this layout"),
        }
    }
}

impl Lowering<'_> {
    /// A new variable.
    pub fn local(&mut self, name: &str, shape: Rc<DataShape>) -> Result<Pointer> {
        if shape.is_opaque() {
            return unsupported("a variable that holds a texture or a sampler");
        }
        self.spend(1)?;
        let place = self.emit.local(name, shape.data.clone(), Precision::High);
        self.emit.kernel[place.memory].lengths = shape.lengths();
        Ok(Pointer::new(place, shape))
    }

    /// The part at a constant index.
    pub fn member(&mut self, pointer: &Pointer, index: u32) -> Result<Pointer> {
        let index = self.emit.constant(index as i32);
        self.step(pointer, index)
    }

    /// The part at an index that the source gives.
    pub fn index(&mut self, pointer: &Pointer, index: Value) -> Result<Pointer> {
        let index = match pointer.shape.data.length() {
            Some(length) => self.confine(index, length),
            // A binding has room for one element at least.
            None if self.rules.confines_indices && self.emit.kernel.as_int(index) != Some(0) => {
                let length = self.array_length(pointer)?;
                let last = self.emit.with(Op::Sub, length, 1);
                let index = self.emit.convert(index, Scalar::U32);
                self.emit.op(Op::Min, &[index, last])
            }
            None => index,
        };
        self.step(pointer, index)
    }

    /// An index below `length`. A constant is always confined, since GLSL refuses one that isn't.
    pub fn confine(&mut self, index: Value, length: u32) -> Value {
        let last = length.saturating_sub(1);
        match self.emit.kernel.as_int(index) {
            Some(known) if (0..length.into()).contains(&known) => index,
            None if !self.rules.confines_indices => index,
            _ => {
                let index = self.emit.convert(index, Scalar::U32);
                self.emit.with(Op::Min, index, last.into())
            }
        }
    }

    /// The part at an index that is known to be in bounds.
    pub fn step(&mut self, pointer: &Pointer, index: Value) -> Result<Pointer> {
        self.spend(1)?;
        let known = self.emit.kernel.as_int(index).and_then(|index| u32::try_from(index).ok());
        if let Some(matrix) = pointer.shape.as_value().and_then(|ty| self.emit.kernel.matrix(ty)) {
            let shape = DataShape::value(matrix.element.into());
            return Ok(Pointer {
                place: pointer.place.clone(),
                shape,
                route: Route::Element(index),
            });
        }
        let shape = pointer.shape.part(known)?;
        let (place, route) = match (&pointer.route, &pointer.shape.kind, known) {
            (Route::Padded(slots), Kind::Struct { .. }, Some(member)) => {
                let (slot, inner) = &slots.members[member as usize];
                (self.emit.part(&pointer.place, *slot), Route::Padded(Rc::clone(inner)))
            }
            (&Route::Words(words), kind, _) => {
                (pointer.place.clone(), Route::Words(self.advance(words, kind, index, known)?))
            }
            (route, ..) => (pointer.place.at(index), route.clone()),
        };
        Ok(Pointer { place, shape, route })
    }

    fn advance(
        &mut self,
        from: Words,
        kind: &Kind,
        index: Value,
        known: Option<u32>,
    ) -> Result<Words> {
        let mut words = from;
        let (count, bytes) = match (kind, known) {
            (Kind::Struct { fields, .. }, Some(member)) => {
                words.matrices = fields[member as usize].matrices;
                (self.emit.constant(1_u32), fields[member as usize].offset)
            }
            (Kind::Array { stride, .. }, _) => (index, *stride),
            (&Kind::Value(ty), _) => {
                let [column, lane] = from.byte_strides(ty);
                words.lane_stride = Some(lane);
                (index, if ty.is_matrix() { column } else { lane })
            }
            _ => return invalid("an index leads nowhere"),
        };
        Ok(Words { offset: from.offset.step(&mut self.emit, count, in_words(bytes)?), ..words })
    }

    /// The `u32` length of an array that only the launch tells.
    pub fn array_length(&mut self, array: &Pointer) -> Result<Value> {
        let Kind::Array { stride: stride @ 1.., length: None, formula: None, .. } =
            array.shape.kind
        else {
            return invalid("an operand is no array of unknown length");
        };
        if let Route::Words(words) = array.route {
            return Ok(words.offset.remaining(&mut self.emit, &array.place, in_words(stride)?));
        }
        let length = self.emit.size(&array.place);
        Ok(self.emit.convert(length, Scalar::U32))
    }

    /// Reads a scalar, a vector or a matrix.
    pub fn load_value(&mut self, pointer: &Pointer, ty: Type) -> Result<Value> {
        let Route::Words(words) = pointer.route else {
            let whole = self.emit.load(&pointer.place);
            let Route::Element(index) = pointer.route else { return Ok(whole) };
            return Ok(self.emit.device(DeviceOp::Matrix(MatrixOp::Extract), &[whole, index], ty));
        };
        self.spend(ty.lanes() as u32)?;
        Ok(words.offset.load(&mut self.emit, &pointer.place, ty, words.strides(ty)?))
    }

    /// Writes a scalar, a vector or a matrix.
    pub fn store_value(&mut self, pointer: &Pointer, value: Value) -> Result {
        let ty = self.emit.ty(value);
        if pointer.shape.as_value() != Some(ty) {
            return invalid(format!("`{ty}` is stored where it doesn't fit"));
        }
        match pointer.route {
            Route::Words(words) => {
                self.spend(ty.lanes() as u32)?;
                words.offset.store(&mut self.emit, &pointer.place, value, words.strides(ty)?);
            }
            Route::Element(index) => {
                let old = self.emit.load(&pointer.place);
                let (insert, ty) = (DeviceOp::Matrix(MatrixOp::Insert), self.emit.ty(old));
                let new = self.emit.device(insert, &[old, index, value], ty);
                self.emit.store(&pointer.place, new);
            }
            Route::Direct | Route::Padded(_) => self.emit.store(&pointer.place, value),
        }
        Ok(())
    }

    /// Updates a scalar, and returns its old value as the type of the operands.
    /// That type decides between signed and unsigned, whichever the memory has.
    pub fn atomic(&mut self, op: AtomicOp, pointer: &Pointer, operands: &[Value]) -> Result<Value> {
        let (Some(declared), Some(&first)) = (pointer.shape.as_value(), operands.first()) else {
            return invalid("an atomic needs a scalar");
        };
        let (place, held) = match pointer.route {
            Route::Words(_) if !declared.scalar.is_word() => {
                return unsupported("an atomic of 64 bits in a block with this layout");
            }
            Route::Words(words) => (words.offset.place(&mut self.emit, &pointer.place), Type::U32),
            _ => (pointer.place.clone(), declared),
        };
        let ty = self.emit.ty(first);
        let old = match op {
            AtomicOp::Min if ty != held => self.update_by_swapping(Op::Min, &place, held, first),
            AtomicOp::Max if ty != held => self.update_by_swapping(Op::Max, &place, held, first),
            AtomicOp::Add if ty != held && ty.scalar.is_float() => {
                self.update_by_swapping(Op::Add, &place, held, first)
            }
            _ => {
                let operands: Values =
                    operands.iter().map(|&operand| self.emit.reinterpret(operand, held)).collect();
                self.emit.atomic(op, &place, &operands)
            }
        };
        Ok(self.emit.reinterpret(old, ty))
    }

    fn update_by_swapping(&mut self, op: Op, place: &Place, held: Type, operand: Value) -> Value {
        let emit = &mut self.emit;
        let (guess, ty) = (emit.local("old", held, Precision::High), emit.ty(operand));
        let zero = emit.constant(Constant::zero(held));
        emit.store(&guess, zero);
        let retry = emit.begin_loop();
        let expected = emit.load(&guess);
        let old = emit.reinterpret(expected, ty);
        let new = emit.op(op, &[old, operand]);
        let new = emit.reinterpret(new, held);
        let found = emit.atomic(AtomicOp::CompareExchange, place, &[expected, new]);
        emit.store(&guess, found);
        let missed = emit.op(Op::Ne, &[found, expected]);
        emit.exit_unless(missed, retry);
        emit.end();
        emit.load(&guess)
    }

    /// GLSL has no atomic load, so this is an update that changes nothing.
    pub fn atomic_load(&mut self, pointer: &Pointer, ty: Type) -> Result<Value> {
        let memory = &mut self.emit.kernel[pointer.place.memory];
        if memory.qualifiers.readonly || matches!(memory.space, Space::Counter { .. }) {
            memory.qualifiers.volatile |= memory.qualifiers.readonly;
            let value = self.load_value(pointer, ty)?;
            return Ok(self.emit.truncate(value, 1));
        }
        let (op, nothing) = match ty.scalar {
            Scalar::Float(_) => (AtomicOp::Add, Constant::from_floats(ty, [-0.0])),
            _ => (AtomicOp::Or, Constant::zero(ty)),
        };
        let nothing = self.emit.constant(nothing);
        self.atomic(op, pointer, &[nothing])
    }
}
