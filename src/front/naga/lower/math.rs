//! The built-in functions on numbers.

use kerneline_ir::{Constant, Op, Scalar, Type, Value, Values};
use naga::MathFunction as Math;

use super::{Item, Lowerer};
use crate::dialect::wgsl::FUNCTIONS;
use crate::front::lower::Emitter;
use crate::front::lower::{DataShape, Field};
use crate::front::naga::{Result, invalid};

impl Lowerer<'_, '_> {
    pub(super) fn math(&mut self, function: Math, args: &[Value]) -> Result<Item> {
        let value = match function {
            Math::Modf => return self.pair([Op::ModfFraction, Op::Trunc], args),
            Math::Frexp => return self.pair([Op::FrexpSignificand, Op::FrexpExponent], args),
            Math::Outer => self.emit.op(Op::OuterProduct, args),
            // A device may have one instruction for these.
            Math::Fma if self.rules.stays_wgsl => self.emit.op(Op::Fma, args),
            Math::Dot4I8Packed | Math::Dot4U8Packed if self.rules.stays_wgsl => {
                let scalar = if function == Math::Dot4I8Packed { Scalar::I32 } else { Scalar::U32 };
                let words: Values =
                    args.iter().map(|&word| self.emit.convert(word, scalar)).collect();
                self.emit.op(Op::PackedDot, &words)
            }
            _ => match FUNCTIONS.iter().find(|row| row.0 == function) {
                Some(&(_, op)) => self.emit.op(op, args),
                None => spelled_out(&mut self.emit, function, args)?,
            },
        };
        Ok(Item::Value(value))
    }

    fn pair(&mut self, ops: [Op; 2], args: &[Value]) -> Result<Item> {
        let values = ops.map(|op| self.emit.op(op, args));
        let fields = ["fract", "rest"].into_iter().zip(values);
        let fields =
            fields.map(|(name, it)| Field::new(name, DataShape::value(self.emit.ty(it)), 0));
        let shape = DataShape::structure("Pair".into(), fields.collect())?;
        self.compose(shape, values.map(Item::Value).into())
    }
}

fn spelled_out(emit: &mut Emitter, function: Math, args: &[Value]) -> Result<Value> {
    let scalar = args.first().map_or(Scalar::I32, |&first| emit.ty(first).scalar);
    Ok(match (function, args) {
        (Math::Abs, &[x]) if scalar == Scalar::U32 => x,
        (Math::Abs, _) => emit.op(Op::Abs, args),
        (Math::Clamp, &[x, low, high]) => emit.clamp(x, low, high),
        (Math::Saturate, &[x]) => clamp_to(emit, x, 0, 1),
        (Math::Mix, _) => emit.broadcast(Op::Mix, args),
        (Math::Ldexp, &[x, exponent]) => {
            let exponent = emit.convert(exponent, Scalar::I32);
            emit.op(Op::Ldexp, &[x, exponent])
        }
        (Math::Fma, _) if emit.precise => emit.op(Op::Fma, args),
        // Both languages allow two roundings, and ES 3.10 has no `fma`.
        (Math::Fma, &[a, b, c]) => {
            let product = emit.op(Op::Mul, &[a, b]);
            emit.op(Op::Add, &[product, c])
        }
        (Math::SmoothStep, &[low, high, _]) if emit.is_ordered(low, high, Op::Lt) => {
            emit.op(Op::Smoothstep, args)
        }
        (Math::SmoothStep, &[from, to, x]) => smoothstep(emit, from, to, x),
        (Math::Dot, _) if scalar.is_float() => emit.op(Op::Dot, args),
        (Math::Dot, _) => integer_dot(emit, args),
        (Math::QuantizeToF16, &[x]) => {
            let lanes = emit.lanes(x).into_iter().map(|lane| {
                let pair = emit.vector(&[lane, lane]);
                let halves = emit.op(Op::PackHalf2x16, &[pair]);
                let pair = emit.op(Op::UnpackHalf2x16, &[halves]);
                emit.extract(pair, 0)
            });
            let lanes: Values = lanes.collect();
            emit.vector(&lanes)
        }
        _ => {
            let result = on_bits(emit, function, args)?;
            match function {
                Math::CountOneBits
                | Math::CountLeadingZeros
                | Math::CountTrailingZeros
                | Math::FirstLeadingBit
                | Math::FirstTrailingBit => emit.convert(result, scalar),
                _ => result,
            }
        }
    })
}

fn on_bits(emit: &mut Emitter, function: Math, args: &[Value]) -> Result<Value> {
    Ok(match (function, args) {
        (Math::CountOneBits, _) => emit.op(Op::BitCount, args),
        (Math::FirstLeadingBit, _) => emit.op(Op::FindMsb, args),
        (Math::FirstTrailingBit, _) => emit.op(Op::FindLsb, args),
        (Math::CountLeadingZeros, &[x]) => {
            let bits = emit.convert(x, Scalar::U32);
            let highest = emit.op(Op::FindMsb, &[bits]);
            let top = emit.like(highest, 31);
            emit.op(Op::Sub, &[top, highest])
        }
        (Math::CountTrailingZeros, _) => {
            let lowest = emit.op(Op::FindLsb, args);
            let lowest = emit.convert(lowest, Scalar::U32);
            emit.with(Op::Min, lowest, 32)
        }
        (Math::ExtractBits, &[x, offset, count]) => {
            let [offset, count] = field(emit, offset, count);
            emit.op(Op::ExtractBits, &[x, offset, count])
        }
        (Math::InsertBits, &[x, bits, offset, count]) => {
            let [offset, count] = field(emit, offset, count);
            emit.op(Op::InsertBits, &[x, bits, offset, count])
        }
        (Math::Pack4xI8 | Math::Pack4xU8, &[x]) => pack_bytes(emit, x),
        (Math::Pack4xI8Clamp | Math::Pack4xU8Clamp, &[x]) => {
            let (low, high) = if function == Math::Pack4xI8Clamp { (-128, 127) } else { (0, 255) };
            let clamped = clamp_to(emit, x, low, high);
            pack_bytes(emit, clamped)
        }
        (Math::Unpack4xI8, &[x]) => unpack_bytes(emit, x, Scalar::I32),
        (Math::Unpack4xU8, &[x]) => unpack_bytes(emit, x, Scalar::U32),
        (Math::Dot4I8Packed | Math::Dot4U8Packed, &[a, b]) => {
            let scalar = if function == Math::Dot4I8Packed { Scalar::I32 } else { Scalar::U32 };
            let vectors = [a, b].map(|word| unpack_bytes(emit, word, scalar));
            integer_dot(emit, &vectors)
        }
        _ => return invalid(format!("`{function:?}` has the wrong number of arguments")),
    })
}

fn clamp_to(emit: &mut Emitter, x: Value, low: i64, high: i64) -> Value {
    let [low, high] = [low, high].map(|bound| emit.like(x, bound));
    emit.op(Op::Clamp, &[x, low, high])
}

/// WGSL also defines a step that falls.
fn smoothstep(emit: &mut Emitter, from: Value, to: Value, x: Value) -> Value {
    let (done, width) = (emit.op(Op::Sub, &[x, from]), emit.op(Op::Sub, &[to, from]));
    let share = emit.op(Op::Div, &[done, width]);
    let [zero, one] = [0, 1].map(|edge| emit.like(x, edge));
    emit.op(Op::Smoothstep, &[zero, one, share])
}

fn integer_dot(emit: &mut Emitter, vectors: &[Value]) -> Value {
    let products = emit.op(Op::Mul, vectors);
    emit.reduce(Op::Add, products)
}

/// An offset and a width that lie within 32 bits.
fn field(emit: &mut Emitter, offset: Value, count: Value) -> [Value; 2] {
    let offset = emit.with(Op::Min, offset, 32);
    let all = emit.like(offset, 32);
    let room = emit.op(Op::Sub, &[all, offset]);
    let count = emit.op(Op::Min, &[count, room]);
    [offset, count].map(|bits| emit.convert(bits, Scalar::I32))
}

fn byte_shifts(emit: &mut Emitter, shifts: [i64; 4]) -> Value {
    emit.constant(Constant::from_ints(Type::vector(Scalar::U32, 4), shifts))
}

fn pack_bytes(emit: &mut Emitter, vector: Value) -> Value {
    let (words, shifts) = (emit.convert(vector, Scalar::U32), byte_shifts(emit, [0, 8, 16, 24]));
    let bytes = emit.with(Op::And, words, 0xff);
    let placed = emit.op(Op::Shl, &[bytes, shifts]);
    emit.reduce(Op::Or, placed)
}

fn unpack_bytes(emit: &mut Emitter, word: Value, scalar: Scalar) -> Value {
    let (word, shifts) = (emit.convert(word, scalar), byte_shifts(emit, [24, 16, 8, 0]));
    let topmost = emit.broadcast(Op::Shl, &[word, shifts]);
    emit.with(Op::Shr, topmost, 24)
}
