//! Holds each integer of 64 bits in two words, for a target that has none.
//!
//! ```text
//! z = x + y    =>    z0 = x0 + y0;  z1 = x1 + y1 + u32(z0 < x0)
//! ```
//!
//! A vector becomes a vector of the lower words and one of the higher. A block becomes
//! [an array of words](super::small_types::pack), and any other memory has two elements for each value.

mod arithmetic;

use std::borrow::Cow;

use kerneline_ir::{
    Builder, Constant, Cursor, DataType, Diagnostic, Inst, InstData, InstKind, Kernel, Memory, Op,
    Place, Precision, Region, Scalar, Substitution, Type, Value, Values, promote_locals,
};
use rustc_hash::FxHashMap;

use self::arithmetic::{Arithmetic, Pair};
use super::small_types::{bits, holding, pack};

/// Leaves a verified kernel, whose ndarrays are flat, without integers of 64 bits.
///
/// # Errors
/// An atomic, a dot product or a subgroup operation takes one.
pub(crate) fn long_integers(kernel: &mut Cow<Kernel>) -> Result<(), Diagnostic> {
    if !kernel.values.values().any(|value| value.ty.scalar.is_long())
        && !kernel.memories.values().any(|data| data.ty.holds(&Scalar::is_long))
    {
        return Ok(());
    }
    let kernel = kernel.to_mut();
    let packed = holding(kernel, Scalar::is_long);
    pack(kernel, &|memory| packed.contains(&memory))?;
    let original = kernel.clone();
    for data in kernel.memories.values_mut().filter(|data| data.ty.holds(&Scalar::is_long)) {
        data.ty = data.ty.map_values(&|ty| match ty.scalar.is_long() {
            true => DataType::from(half_of(ty)).array(Some(2)),
            false => ty.into(),
        });
        let parts = |it: &Constant| match it.ty().scalar.is_long() {
            true => halves(it).to_vec(),
            false => vec![it.clone()],
        };
        data.initial = data.initial.iter().flat_map(parts).collect();
    }
    let (pairs, results) = Default::default();
    let mut splitter = Splitter { original: &original, pairs, results };
    splitter.region(kernel, original.body)?;
    kernel.substitute(kernel.body, &splitter.results);
    promote_locals(kernel);
    Ok(())
}

fn half_of(ty: Type) -> Type {
    ty.with_scalar(Scalar::U32)
}

fn halves(constant: &Constant) -> [Constant; 2] {
    let half = |shift: u32| constant.bits().iter().map(move |bits| bits >> shift);
    [0, 32].map(|shift| Constant::from_bits(half_of(constant.ty()), half(shift)))
}

struct Splitter<'k> {
    original: &'k Kernel,
    pairs: FxHashMap<Value, Pair>,
    /// What stands for the other results of operations on long integers.
    results: Substitution,
}

impl Splitter<'_> {
    fn is_long(&self, value: Value) -> bool {
        self.original[value].ty.scalar.is_long()
    }

    /// Any other value stands for both of its halves, as a condition or an index does.
    fn pair(&self, kernel: &mut Kernel, value: Value) -> Pair {
        match self.original.as_constant(value) {
            _ if !self.is_long(value) => [self.results.get(value); 2],
            Some(constant) => halves(constant).map(|half| kernel.constant(half)),
            None => self.pairs[&value],
        }
    }

    /// A list of values that a region takes or gives. Its higher words follow all the rest.
    fn handed_on(&self, kernel: &mut Kernel, values: &[Value]) -> Values {
        let all = values.iter().map(|&value| (value, 0));
        let higher = values.iter().filter(|&&value| self.is_long(value)).map(|&value| (value, 1));
        all.chain(higher).map(|(value, half)| self.pair(kernel, value)[half]).collect()
    }

    /// Makes each long one of the values its own lower word, and has `add` make the higher.
    fn receive(
        &mut self,
        kernel: &mut Kernel,
        values: &[Value],
        add: impl Fn(&mut Kernel, Type) -> Value,
    ) {
        for &value in values.iter().filter(|&&it| self.original[it].ty.scalar.is_long()) {
            kernel[value].ty = half_of(kernel[value].ty);
            let ty = kernel[value].ty;
            self.pairs.insert(value, [value, add(kernel, ty)]);
        }
    }

    fn region(&mut self, kernel: &mut Kernel, region: Region) -> Result<(), Diagnostic> {
        let (original, high) = (self.original, Precision::High);
        self.receive(kernel, &original[region].params, |it, ty| it.add_param(region, ty, high));
        let mut cursor = Cursor::new(kernel, region);
        while let Some(inst) = cursor.take_next() {
            let InstData { kind, args, results, span } = &original[inst];
            if kind.regions().next().is_some() {
                kernel[inst].args = self.handed_on(kernel, args);
                self.receive(kernel, results, |it, ty| it.add_result(inst, ty, high));
                kind.regions().try_for_each(|inner| self.region(kernel, inner))?;
                cursor.insert(inst);
            } else if args.iter().chain(results).any(|&value| self.is_long(value)) {
                cursor.build(kernel, *span, |b| self.inst(b, inst)).ok_or_else(|| {
                    let cause = "the target has no such operation on integers of 64 bits";
                    Diagnostic::unsupported(*span, cause)
                })?;
            } else {
                cursor.insert(inst);
            }
        }
        cursor.finish(kernel);
        let values = self.handed_on(kernel, original[region].end.values());
        kernel[region].end.values_mut().into_iter().for_each(|own| own.clone_from(&values));
        Ok(())
    }

    /// Where the halves of the value at an address lie.
    fn places(&self, b: &mut Builder, memory: Memory, address: &[Value]) -> [Place; 2] {
        let is_lane = super::ends_in_lane(self.original, memory, address);
        [0, 1].map(|half| {
            let mut address: Values = self.results.get_all(address);
            address.insert(address.len() - usize::from(is_lane), b.constant(half));
            Place { memory, address }
        })
    }

    fn inst(&mut self, b: &mut Builder, inst: Inst) -> Option<()> {
        let InstData { kind, args, results, .. } = &self.original[inst];
        let x = Vec::from_iter(args.iter().map(|&arg| self.pair(b.kernel, arg)));
        let result = match *kind {
            InstKind::Load(memory) => self.places(b, memory, args).map(|place| b.load(&place)),
            InstKind::Store(memory) => {
                let places = self.places(b, memory, self.original.address(inst));
                places.iter().zip(*x.last()?).for_each(|(place, half)| b.store(place, half));
                return Some(());
            }
            InstKind::Op { op, .. } => {
                let types = [args[0], results[0]].map(|value| self.original[value].ty);
                operation(b, op, &x, types)?
            }
            _ => return None,
        };
        if self.is_long(results[0]) {
            self.pairs.insert(results[0], result);
        } else {
            self.results.insert(results[0], result[0]);
        }
        Some(())
    }
}

/// `from` is the type of the first operand, and `to` that of the result.
fn operation(b: &mut Builder, op: Op, x: &[Pair], [from, to]: [Type; 2]) -> Option<Pair> {
    let mut by_halves =
        |op: Op| [0, 1].map(|half| b.op(op, &Values::from_iter(x.iter().map(|it| it[half]))));
    Some(match op {
        Op::And | Op::Or | Op::Xor | Op::Not | Op::Select | Op::Extract | Op::Insert => {
            by_halves(op)
        }
        Op::Splat(_) => by_halves(Op::Splat(half_of(to))),
        Op::Construct(_) => by_halves(Op::Construct(half_of(to))),
        Op::Bitcast(_) | Op::Reinterpret(_) => reinterpret(b, x[0], from, to),
        // Only the count is long.
        Op::Shl | Op::Shr if !from.scalar.is_long() => [b.op(op, &[x[0][0], x[1][0]]); 2],
        _ => {
            let mut long = Arithmetic { b, ty: half_of(from), is_signed: from.scalar.is_signed() };
            match (op, from.scalar.is_long(), to.scalar.is_long()) {
                (Op::Convert(_), true, true) => x[0],
                (Op::Convert(_), true, false) => [long.narrowed(x[0], to.scalar); 2],
                (Op::Convert(_), ..) => long.widened(x[0][0]),
                _ => long.apply(op, x)?,
            }
        }
    })
}

/// Goes through the list of all words, of which the first is the lowest.
fn reinterpret(b: &mut Builder, x: Pair, from: Type, to: Type) -> Pair {
    let words = if from.scalar.is_long() {
        let [low, high] = x.map(|half| bits::lanes(b, half));
        Vec::from_iter(low.into_iter().zip(high).flat_map(<[_; 2]>::from))
    } else {
        bits::words_of(b, x[0], from)
    };
    if !to.scalar.is_long() {
        let wide = bits::from_words(b, &words, to);
        return [bits::convert(b, wide, to.scalar); 2];
    }
    [0, 1]
        .map(|half| bits::gather(b, to, &Vec::from_iter(words[half..].iter().copied().step_by(2))))
}
