//! Numbers of 64 bits in arrays and matrices that are not in a buffer.

use std::borrow::Cow;

use kerneline_ir::words::{joining, splitting};
use kerneline_ir::{
    Builder, Constant, DataType, InstKind, Kernel, Op, Place, Precision, Scalar, Space, Type,
    Value, Values,
};

use super::{find, replace};

const WORDS: Type = Type::vector(Scalar::U32, 2);

/// NVIDIA rounds a column of doubles to floats, unless its index is a constant. In a variable, the
/// matrix is then kept in words.
pub(super) fn index_columns_in_memory(kernel: &mut Cow<Kernel>) {
    let accesses = find(kernel, |inst| {
        let InstKind::Op { op: Op::Extract | Op::Insert, .. } = kernel[inst].kind else {
            return None;
        };
        let args = &kernel[inst].args;
        let ty = kernel[args[0]].ty;
        (ty.is_matrix() && ty.scalar == Scalar::F64 && kernel.as_constant(args[1]).is_none())
            .then(|| (args[0], args[1], args.get(2).copied()))
    });
    replace(kernel, accesses, |b, inst, (matrix, index, column)| {
        let copy = b.local("", b.ty(matrix), Precision::High);
        b.store(&copy, matrix);
        match column {
            Some(column) => {
                b.store(&copy.at(index), column);
                b.redefine(inst, InstKind::Load(copy.memory), &[]);
            }
            None => b.redefine(inst, InstKind::Load(copy.memory), &[index]),
        }
    });
}

/// How a memory holds the lanes of its wide values.
#[derive(Clone, Copy, PartialEq)]
enum Cells {
    /// Each as it is, which atomics need.
    Numbers,
    /// Each as two words.
    Words,
}

impl Cells {
    fn of(space: &Space) -> Option<Self> {
        match space {
            Space::Shared => Some(Self::Numbers),
            Space::Local | Space::Table => Some(Self::Words),
            _ => None,
        }
    }

    fn splits(self, ty: Type) -> bool {
        ty.scalar.bits() == 64 && (self == Self::Words || ty.rows > 2)
    }

    fn holding(self, ty: Type) -> DataType {
        match ty.parts() {
            Some((part, count)) => self.holding(part).array(Some(count.into())),
            None if self == Self::Words => WORDS.into(),
            None => ty.into(),
        }
    }

    fn load(self, b: &mut Builder, place: &Place, ty: Type) -> Value {
        if ty.is_scalar() && self == Self::Numbers {
            return b.load(place);
        }
        let (op, parts) = self.load_parts(b, place, ty);
        b.op(op, &parts)
    }

    /// The columns, lanes or words of a value, with the operation that puts them together.
    fn load_parts(self, b: &mut Builder, place: &Place, ty: Type) -> (Op, Values) {
        let Some((part, count)) = ty.parts() else {
            return (joining(ty.scalar), Values::from_slice(&[b.load(place)]));
        };
        let load = |at: u8| {
            let place = b.part(place, at.into());
            self.load(b, &place, part)
        };
        (Op::Construct(ty), (0..count).map(load).collect())
    }

    fn store(self, b: &mut Builder, place: &Place, value: Value) {
        let ty = b.ty(value);
        let Some((_, count)) = ty.parts() else {
            let cell =
                if self == Self::Words { b.op(splitting(ty.scalar), &[value]) } else { value };
            return b.store(place, cell);
        };
        for at in 0..count {
            let index = b.constant(i32::from(at));
            let part = b.op(Op::Extract, &[value, index]);
            self.store(b, &place.at(index), part);
        }
    }
}

/// ```text
/// shared dvec4 s[64];  x = s[i].w;    =>    shared double s[64][4];  x = s[i][3];
/// dvec2 t[8];          x = t[i].y;    =>    uvec2 t[8][2];  x = packDouble2x32(t[i][1]);
/// ```
///
/// In shared memory, NVIDIA keeps lanes 2 and 3 of such a vector in one register. Constant and local
/// arrays may keep only 32 bits of a number. None of these has a layout, and a lane keeps its address.
pub(super) fn split_elements(kernel: &mut Cow<Kernel>) {
    let accesses = find(kernel, |inst| {
        let (memory, value) = match kernel[inst].kind {
            InstKind::Load(memory) => (memory, kernel[inst].results[0]),
            InstKind::Store(memory) => (memory, *kernel[inst].args.last()?),
            _ => return None,
        };
        let cells = Cells::of(&kernel[memory].space).filter(|it| it.splits(kernel[value].ty))?;
        Some((cells, Place { memory, address: kernel.address(inst).into() }, value))
    });
    for memory in kernel.memories.keys() {
        let data = &kernel[memory];
        let Some(cells) = Cells::of(&data.space) else { continue };
        if !data.ty.holds(&|scalar| scalar.bits() == 64) {
            continue;
        }
        let data = &mut kernel.to_mut()[memory];
        data.ty =
            data.ty.map_values(&|ty| if cells.splits(ty) { cells.holding(ty) } else { ty.into() });
        // Only a table has values, and they are all of one type.
        let words = |bits: &u64| Constant::from_bits(WORDS, [bits & 0xffff_ffff, bits >> 32]);
        data.initial = data.initial.iter().flat_map(Constant::bits).map(words).collect();
    }
    replace(kernel, accesses, |b, inst, (cells, place, value)| match b.kernel[inst].kind {
        InstKind::Load(_) => {
            let (op, parts) = cells.load_parts(b, &place, b.ty(value));
            b.redefine(inst, InstKind::op(op), &parts);
        }
        _ => cells.store(b, &place, value),
    });
}
