//! Takes small numbers out of words and puts them in, with operations on 32 bits alone.

use kerneline_ir::{Builder, Constant, Op, Scalar, Type, Value, Values, words};

/// A number that has some of the bits of a word. Its value need not be rounded or wrapped.
#[derive(Clone, Copy)]
pub struct Field {
    /// Its lowest bit.
    pub shift: u32,
    pub scalar: Scalar,
    pub value: Value,
}

impl Field {
    pub fn mask(self) -> u32 {
        u32::MAX >> (32 - self.scalar.bits()) << self.shift
    }
}

pub fn convert(b: &mut Builder, value: Value, to: Scalar) -> Value {
    if b.ty(value).scalar == to { value } else { b.op(Op::Convert(to), &[value]) }
}

/// An operation with a number in every lane as its second operand.
pub fn apply(b: &mut Builder, op: Op, value: Value, number: u32) -> Value {
    if number == 0 && matches!(op, Op::Add | Op::Shl | Op::Shr) {
        return value;
    }
    let number = Constant::splat(b.ty(value), number.into());
    if let Some(folded) = b.kernel.as_constant(value).and_then(|known| op.fold(&[known, &number])) {
        return b.constant(folded);
    }
    let number = b.constant(number);
    b.op(op, &[value, number])
}

/// The lanes of a value, column by column.
pub fn lanes(b: &mut Builder, value: Value) -> Vec<Value> {
    let Some((_, count)) = b.ty(value).parts() else { return vec![value] };
    let part = |at: u8| {
        let index = b.constant(i32::from(at));
        let part = match b.kernel.as_op(value) {
            Some((Op::Construct(_), parts)) => parts[usize::from(at)],
            _ => b.op(Op::Extract, &[value, index]),
        };
        lanes(b, part)
    };
    (0..count).flat_map(part).collect()
}

/// The value that has the shape of `ty`, and these lanes.
pub fn gather(b: &mut Builder, ty: Type, lanes: &[Value]) -> Value {
    let Some((part, _)) = ty.parts() else { return lanes[0] };
    let parts: Values = lanes.chunks(part.lanes()).map(|lanes| gather(b, part, lanes)).collect();
    b.op(Op::Construct(ty.with_scalar(b.ty(lanes[0]).scalar)), &parts)
}

/// Rounds or wraps each lane of a wide value to a small type.
pub fn normalize(b: &mut Builder, value: Value, small: Scalar) -> Value {
    let unused = 32 - small.bits();
    match small {
        Scalar::Uint(_) => apply(b, Op::And, value, u32::MAX >> unused),
        Scalar::Sint(_) => {
            let raised = apply(b, Op::Shl, value, unused);
            apply(b, Op::Shr, raised, unused)
        }
        _ => {
            let mut rounded = Vec::new();
            for pair in lanes(b, value).chunks(2) {
                let word = pack_halves(b, pair[0], pair.get(1).copied());
                let both = b.op(Op::UnpackHalf2x16, &[word]);
                rounded.extend(lanes(b, both).into_iter().take(pair.len()));
            }
            gather(b, b.ty(value), &rounded)
        }
    }
}

fn pack_halves(b: &mut Builder, low: Value, high: Option<Value>) -> Value {
    let high = high.unwrap_or_else(|| b.constant(0.0_f32));
    let pair = gather(b, Type::vector(Scalar::F32, 2), &[low, high]);
    b.op(Op::PackHalf2x16, &[pair])
}

/// The number of at most 32 bits that starts at a bit of a word, as a wide value.
pub fn extract(b: &mut Builder, word: Value, shift: Value, scalar: Scalar) -> Value {
    match (scalar, b.kernel.as_int(shift)) {
        _ if !scalar.is_small() => words::reinterpret(b, word, scalar),
        (Scalar::F16, known) => {
            let word = if known.is_some() { word } else { b.op(Op::Shr, &[word, shift]) };
            let (both, half) =
                (b.op(Op::UnpackHalf2x16, &[word]), b.constant(i32::from(known == Some(16))));
            b.op(Op::Extract, &[both, half])
        }
        _ => {
            let (word, shift) = (convert(b, word, scalar.word()), convert(b, shift, Scalar::I32));
            let width = b.constant(scalar.bits() as i32);
            b.op(Op::ExtractBits, &[word, shift, width])
        }
    }
}

/// The word that has these fields, which don't overlap, and zeros elsewhere.
pub fn assemble(b: &mut Builder, fields: &[Field]) -> Value {
    if let &[
        first @ Field { scalar: Scalar::F16, .. },
        second @ Field { scalar: Scalar::F16, .. },
    ] = fields
    {
        let [low, high] = if first.shift == 0 { [first, second] } else { [second, first] }
            .map(|it| convert(b, it.value, Scalar::F32));
        return pack_halves(b, low, Some(high));
    }
    let place = |&Field { shift, scalar, value }: &Field| {
        let value = convert(b, value, scalar.word());
        let bits = match scalar {
            Scalar::F16 => pack_halves(b, value, None),
            _ => words::reinterpret(b, value, Scalar::U32),
        };
        let has_higher_bits = scalar.is_int() && shift + scalar.bits() < 32;
        let bits = if has_higher_bits {
            apply(b, Op::And, bits, u32::MAX >> (32 - scalar.bits()))
        } else {
            bits
        };
        apply(b, Op::Shl, bits, shift)
    };
    let placed = Vec::from_iter(fields.iter().map(place));
    placed.into_iter().reduce(|all, bits| b.op(Op::Or, &[all, bits])).expect("a word has a field")
}

/// The two words of a number of 64 bits, the lower first.
pub fn split(b: &mut Builder, value: Value) -> Vec<Value> {
    let pair = b.op(words::splitting(b.ty(value).scalar), &[value]);
    lanes(b, pair)
}

/// The number of 64 bits that has these words.
pub fn join(b: &mut Builder, halves: &[Value], scalar: Scalar) -> Value {
    let pair = gather(b, Type::vector(Scalar::U32, 2), halves);
    b.op(words::joining(scalar), &[pair])
}

/// The bits of a value that stands for one of type `from`, as a wide value that stands for one of type `to`.
pub fn reinterpret(b: &mut Builder, value: Value, from: Type, to: Type) -> Value {
    let words = words_of(b, value, from);
    from_words(b, &words, to)
}

/// The bits of a value that stands for one of type `from`, the lowest first.
pub fn words_of(b: &mut Builder, value: Value, from: Type) -> Vec<Value> {
    let (lanes, scalar, mut all) = (lanes(b, value), from.scalar, Vec::new());
    for neighbours in lanes.chunks((32 / scalar.bits()).max(1) as usize) {
        if scalar.bits() == 64 {
            all.extend(split(b, neighbours[0]));
            continue;
        }
        let fields = neighbours.iter().zip(0..).map(|(&value, at)| Field {
            shift: at * scalar.bits(),
            scalar,
            value,
        });
        all.push(assemble(b, &Vec::from_iter(fields)));
    }
    all
}

/// The wide value that stands for one of type `to` with these bits.
pub fn from_words(b: &mut Builder, all: &[Value], to: Type) -> Value {
    let lane = |at: u32| {
        let first = at * to.scalar.bits();
        let (words, shift) = (&all[first as usize / 32..], b.constant((first % 32) as i32));
        if to.scalar.bits() == 64 {
            join(b, &words[..2], to.scalar)
        } else {
            extract(b, words[0], shift, to.scalar)
        }
    };
    let lanes = Vec::from_iter((0..to.rows.into()).map(lane));
    gather(b, to, &lanes)
}
