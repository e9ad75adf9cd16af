//! Reaches a block of small types as an array of words, with every value at its own bytes.
//!
//! ```text
//! y[2 * i] = a;  y[2 * i + 1] = b;    =>    words[i] = pack_half2x16(a, b);
//! y[i] = a;                           =>    atomic_and(words[i / 2], !mask);  atomic_or(words[i / 2], bits);
//! ```
//!
//! The rest of a word may be another invocation's, so a store of a part is made of atomics that leave
//! the rest alone. A plain load of the word is still right in the bytes that it is for: nobody else
//! writes those without a race. Within a *run* of code without branches or barriers, the loads of one
//! word become one, and so do the stores, as far as constant offsets show that it is the same word.

use kerneline_ir::{
    AtomicOp, Builder, DataType, InstKind, Kernel, Layout, LayoutWalk, Member, Memory, MemoryData,
    Op, Packing, Place, Precision, Scalar, Space, Struct, Type, Value, Values,
};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::bits::{self, Field, apply};

/// How far an index is taken apart, and the most words whose stores wait for more.
const MAX_DEPTH: u32 = 6;
const MAX_PENDING: usize = 16;

/// Gives a block its words. A uniform block has them in fours, since std140 would pad single ones.
pub(super) fn declare(memory: &mut MemoryData) {
    fn replace_element(ty: &DataType, element: DataType) -> DataType {
        match ty {
            DataType::Array(inner, length) => replace_element(inner, element).array(*length),
            _ => element,
        }
    }
    let (element, words) = (memory.ty.peel_arrays().0, DataType::from(Type::U32).array(None));
    let size = Layout::of(memory).size(element);
    let (packing, words) = match memory.space {
        Space::UniformBlock(_) => (
            Packing::Std140,
            DataType::from(Type::vector(Scalar::U32, 4))
                .array(u32::try_from(size.div_ceil(16)).ok()),
        ),
        _ => (Packing::Std430, words),
    };
    let is_volatile = memory.is_volatile();
    memory.ty = match (memory.space.block_mut(), element) {
        (Some(block), DataType::Struct(fields)) => {
            block.packing = packing;
            let members = vec![Member::new(&fields.members[0].name, words)];
            replace_element(
                &memory.ty,
                DataType::Struct(Struct { name: fields.name.clone(), members }.into()),
            )
        }
        _ => words,
    };
    memory.qualifiers.coherent |= is_volatile;
    (memory.qualifiers.writeonly, memory.precision) = (false, Precision::High);
}

/// A byte of a block: a sum of multiples of values, and a constant, modulo 2^32.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Position {
    memory: Memory,
    /// The indices that choose among bindings.
    binding: Values,
    terms: SmallVec<[(Value, u32); 2]>,
    constant: u32,
}

impl Position {
    /// Where an address of the block as it was declared leads, and what lies there.
    fn of(kernel: &Kernel, declared: &MemoryData, place: &Place) -> (Self, LayoutWalk) {
        let (binding, rest) = place.address.split_at(declared.binding_levels());
        let mut at = Self {
            memory: place.memory,
            binding: binding.into(),
            terms: SmallVec::new(),
            constant: 0,
        };
        let ty = if binding.is_empty() { &declared.ty } else { declared.ty.peel_arrays().0 };
        let mut walk = Layout::of(declared).walk(ty);
        for &index in rest {
            let (offset, stride) =
                walk.step(kernel.as_int(index)).expect("the verifier has followed this address");
            at = at.plus(offset as u32);
            at.add(kernel, index, stride as u32, MAX_DEPTH);
        }
        at.terms.sort_unstable();
        (at, walk)
    }

    /// Where each lane of the value at such an address lies.
    fn of_lanes(kernel: &Kernel, declared: &MemoryData, place: &Place, ty: Type) -> Vec<Self> {
        let (first, walk) = Self::of(kernel, declared, place);
        let ([column, lane], rows) =
            (walk.lane_strides().expect("it is a value"), u64::from(ty.rows));
        let distances = (0..ty.lanes() as u64).map(|it| it / rows * column + it % rows * lane);
        distances.map(|bytes| first.plus(bytes as u32)).collect()
    }

    fn add(&mut self, kernel: &Kernel, value: Value, scale: u32, depth: u32) {
        if let Some(number) = kernel.as_int(value) {
            return self.constant = self.constant.wrapping_add(scale.wrapping_mul(number as u32));
        }
        let number = |value| kernel.as_int(value).map(|number| number as u32);
        let parts: &[(Value, u32)] = match kernel.as_op(value).filter(|_| depth > 0) {
            Some((Op::Add, &[x, y])) => &[(x, 1), (y, 1)],
            Some((Op::Sub, &[x, y])) => &[(x, 1), (y, u32::MAX)],
            Some((Op::Mul, &[x, y])) if let Some(factor) = number(y) => &[(x, factor)],
            Some((Op::Mul, &[x, y])) if let Some(factor) = number(x) => &[(y, factor)],
            Some((Op::Shl, &[x, y])) if let Some(count @ ..32) = number(y) => &[(x, 1 << count)],
            Some((Op::Convert(_), &[x])) if kernel[x].ty.is_index() => &[(x, 1)],
            _ => return self.terms.push((value, scale)),
        };
        for &(part, factor) in parts {
            self.add(kernel, part, scale.wrapping_mul(factor), depth - 1);
        }
    }

    fn plus(&self, bytes: u32) -> Self {
        Self { constant: self.constant.wrapping_add(bytes), ..self.clone() }
    }

    /// Its word and the first of its bits there, if the terms move it by whole words.
    fn in_word(&self) -> Option<(Self, u32)> {
        let is_aligned = self.terms.iter().all(|term| term.1.is_multiple_of(4));
        is_aligned
            .then(|| (Self { constant: self.constant & !3, ..self.clone() }, self.constant % 4 * 8))
    }

    fn byte(&self, b: &mut Builder) -> Value {
        let mut sum = None;
        for &(value, scale) in &self.terms {
            let value = bits::convert(b, value, Scalar::U32);
            let term = if scale == 1 { value } else { apply(b, Op::Mul, value, scale) };
            sum = Some(sum.map_or(term, |sum| b.op(Op::Add, &[sum, term])));
        }
        match sum {
            Some(sum) => apply(b, Op::Add, sum, self.constant),
            None => b.constant(self.constant),
        }
    }

    fn words(&self, b: &mut Builder) -> Place {
        let block = Place { memory: self.memory, address: self.binding.clone() };
        if b.kernel[self.memory].space.block().is_some() { b.part(&block, 0) } else { block }
    }

    /// The word that holds a byte.
    fn place(&self, b: &mut Builder, byte: Value) -> Place {
        let words = self.words(b);
        if b.kernel[self.memory].is_storage() {
            return words.at(apply(b, Op::Shr, byte, 2));
        }
        let word = apply(b, Op::Shr, byte, 2);
        words.at(apply(b, Op::Shr, word, 2)).at(apply(b, Op::And, word, 3))
    }
}

/// The first bit of a byte in its word.
pub(super) fn shift_of(b: &mut Builder, byte: Value) -> Value {
    let within = apply(b, Op::And, byte, 3);
    apply(b, Op::Shl, within, 3)
}

/// What is known in the current run.
#[derive(Default)]
pub(super) struct Words {
    loaded: FxHashMap<Position, Value>,
    /// Stores that wait for the rest of their words. They differ only in their constants.
    pending: Vec<(Position, SmallVec<[Field; 4]>)>,
}

impl Words {
    /// Makes way for an instruction that accesses no packed block.
    pub fn before(&mut self, b: &mut Builder, kind: &InstKind) {
        match *kind {
            InstKind::Op { .. } | InstKind::Input(_) => {}
            InstKind::Load(memory) => self.before_load(b, memory),
            _ => self.end_run(b),
        }
    }

    fn before_load(&mut self, b: &mut Builder, memory: Memory) {
        let meets =
            |other: Memory| other == memory || b.kernel[other].may_overlap(&b.kernel[memory]);
        if b.kernel[memory].is_volatile()
            || self.pending.first().is_some_and(|(at, _)| meets(at.memory))
        {
            self.end_run(b);
        }
    }

    pub fn end_run(&mut self, b: &mut Builder) {
        self.flush(b);
        self.loaded.clear();
    }

    fn flush(&mut self, b: &mut Builder) {
        for (at, fields) in std::mem::take(&mut self.pending) {
            let (byte, word) = (at.byte(b), bits::assemble(b, &fields));
            let place = at.place(b, byte);
            match fields.iter().fold(0, |mask, field| mask | field.mask()) {
                u32::MAX => b.store(&place, word),
                mask => {
                    let others = b.constant(!mask);
                    store_part(b, &place, others, word);
                }
            }
            self.forget(b, at.memory);
        }
    }

    /// Forgets the loads that a write may have changed.
    fn forget(&mut self, b: &Builder, written: Memory) {
        self.loaded.retain(|at, _| {
            at.memory != written && !b.kernel[at.memory].may_overlap(&b.kernel[written])
        });
    }

    /// Loads a value, as a wide one.
    pub fn load(
        &mut self,
        b: &mut Builder,
        declared: &MemoryData,
        place: &Place,
        ty: Type,
    ) -> Value {
        self.before_load(b, place.memory);
        let lanes = Position::of_lanes(b.kernel, declared, place, ty);
        let mut read = |b: &mut Builder, at: Position, scalar: Scalar| {
            let (word, shift) = match at.in_word() {
                Some((word, shift)) => (word, Some(b.constant(shift as i32))),
                None => (at, None),
            };
            let byte = word.byte(b);
            let (place, shift) = (word.place(b, byte), shift.unwrap_or_else(|| shift_of(b, byte)));
            let word = *self.loaded.entry(word).or_insert_with(|| b.load(&place));
            bits::extract(b, word, shift, scalar)
        };
        let lane = |at: Position| match ty.scalar.bits() {
            64 => {
                let halves = [0, 4].map(|half| read(b, at.plus(half), Scalar::U32));
                bits::join(b, &halves, ty.scalar)
            }
            _ => read(b, at, ty.scalar),
        };
        let lanes = Vec::from_iter(lanes.into_iter().map(lane));
        bits::gather(b, ty, &lanes)
    }

    /// Stores a value of type `ty`, which may be a raw and wide one.
    pub fn store(
        &mut self,
        b: &mut Builder,
        declared: &MemoryData,
        place: &Place,
        ty: Type,
        value: Value,
    ) {
        let lanes = Position::of_lanes(b.kernel, declared, place, ty);
        for (lane, at) in bits::lanes(b, value).into_iter().zip(lanes) {
            if ty.scalar.bits() < 64 {
                self.store_lane(b, at, ty.scalar, lane);
                continue;
            }
            for (half, more) in bits::split(b, lane).into_iter().zip([0, 4]) {
                self.store_lane(b, at.plus(more), Scalar::U32, half);
            }
        }
        if declared.is_volatile() {
            self.end_run(b);
        }
    }

    fn store_lane(&mut self, b: &mut Builder, at: Position, scalar: Scalar, value: Value) {
        let Some((word, shift)) = at.in_word() else {
            self.flush(b);
            let (field, byte) = (Field { shift: 0, scalar, value }, at.byte(b));
            let (place, low) = (at.place(b, byte), bits::assemble(b, &[field]));
            if scalar.is_small() {
                let (shift, mask) = (shift_of(b, byte), b.constant(field.mask()));
                let [mask, word] = [mask, low].map(|bits| b.op(Op::Shl, &[bits, shift]));
                let others = b.op(Op::Not, &[mask]);
                store_part(b, &place, others, word);
            } else {
                b.store(&place, low);
            }
            return self.forget(b, at.memory);
        };
        let field = Field { shift, scalar, value };
        // Only stores that are known to be apart may change their order.
        let is_apart = |(other, fields): &(Position, SmallVec<[Field; 4]>)| {
            Position { constant: word.constant, ..other.clone() } == word
                && (*other != word || fields.iter().all(|it| it.mask() & field.mask() == 0))
        };
        if self.pending.len() == MAX_PENDING || !self.pending.iter().all(is_apart) {
            self.flush(b);
        }
        match self.pending.iter_mut().find(|(other, _)| *other == word) {
            Some((_, fields)) => fields.push(field),
            None => self.pending.push((word, [field][..].into())),
        }
    }

    /// Makes way for an atomic, and returns its byte and the word that holds that.
    pub fn locate(
        &mut self,
        b: &mut Builder,
        declared: &MemoryData,
        place: &Place,
    ) -> (Value, Place) {
        self.end_run(b);
        let at = Position::of(b.kernel, declared, place).0;
        let byte = at.byte(b);
        (byte, at.place(b, byte))
    }
}

/// Replaces the bits of a word that are not among `others`.
fn store_part(b: &mut Builder, place: &Place, others: Value, bits: Value) {
    b.atomic(AtomicOp::And, place, &[others]);
    b.atomic(AtomicOp::Or, place, &[bits]);
}

/// The length of the array that ends a block.
pub(super) fn length(b: &mut Builder, declared: &MemoryData, place: &Place) -> Value {
    let (at, mut walk) = Position::of(b.kernel, declared, place);
    let stride = walk.step(None).map_or(1, |(_, stride)| stride);
    let words = at.words(b);
    let count = b.size(&words);
    let count = bits::convert(b, count, Scalar::U32);
    let bytes = apply(b, Op::Shl, count, 2);
    let rest = apply(b, Op::Add, bytes, at.constant.wrapping_neg());
    let length = apply(b, Op::Div, rest, stride as u32);
    bits::convert(b, length, Scalar::I32)
}
