//! Where data lies in a block: sizes, offsets and strides by the std140, std430 and scalar rules.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::{DataType, Member, MemoryData, Packing, Struct, Type};

/// The rules that place data at one point inside a block. All figures are bytes, and saturate.
///
/// [`Packing::Shared`] and [`Packing::Packed`] are laid out as std140, though a driver need not.
///
/// ```
/// use kerneline_ir::{DataType, Layout, Packing, Type};
///
/// let floats = DataType::from(Type::F32).array(Some(3));
/// assert_eq!(Layout::new(Packing::Std430).size(&floats), 12);
/// assert_eq!(Layout::new(Packing::Std140).size(&floats), 48);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Layout {
    /// The block's rule.
    pub packing: Packing,
    /// Whether matrices are stored by rows.
    pub row_major: bool,
}

#[derive(Clone, Copy)]
struct Measure {
    size: u64,
    alignment: u64,
}

impl Measure {
    fn stride(self) -> u64 {
        round_up(self.size, self.alignment)
    }

    fn times(self, count: u32) -> Self {
        Self { size: self.stride().saturating_mul(count.into()), ..self }
    }
}

/// The structs measured so far. Without it, structs that nest twice over take exponential time.
type Measured = FxHashMap<(*const Struct, bool), Measure>;

fn round_up(bytes: u64, alignment: u64) -> u64 {
    bytes.checked_next_multiple_of(alignment).unwrap_or(u64::MAX)
}

impl Layout {
    /// The rules at the top of a block, where matrices are stored by columns.
    pub const fn new(packing: Packing) -> Self {
        Self { packing, row_major: false }
    }

    /// The rules of a memory: a block's own, and std430 for every other kind.
    pub fn of(memory: &MemoryData) -> Self {
        Self::new(memory.space.block().map_or(Packing::Std430, |block| block.packing))
    }

    /// Whether a driver chooses the offsets.
    pub fn is_open(self) -> bool {
        matches!(self.packing, Packing::Shared | Packing::Packed)
    }

    /// The rules inside a member.
    pub fn inside(self, member: &Member) -> Self {
        Self { row_major: self.row_major || member.row_major, ..self }
    }

    /// The size, with the padding that ends a struct or an array.
    /// An array of unknown length, an image and a sampler take no room.
    pub fn size(self, ty: &DataType) -> u64 {
        self.measure(ty, &mut Measured::default()).size
    }

    /// The number that the offset must be a multiple of.
    pub fn alignment(self, ty: &DataType) -> u64 {
        self.measure(ty, &mut Measured::default()).alignment
    }

    /// The distance between the elements of an array of `element`.
    pub fn array_stride(self, element: &DataType) -> u64 {
        self.padded(self.measure(element, &mut Measured::default())).stride()
    }

    /// The distance between a matrix's columns, or between its rows if it is stored by rows.
    pub fn matrix_stride(self, matrix: Type) -> u64 {
        self.padded(self.vector(matrix, self.lines(matrix).1)).stride()
    }

    /// The distance between a value's columns, and that between the lanes of one column.
    pub fn lane_strides(self, ty: Type) -> (u64, u64) {
        let (line, lane) = (self.matrix_stride(ty), ty.scalar.bytes().into());
        if self.row_major && ty.is_matrix() { (lane, line) } else { (line, lane) }
    }

    /// The offset of each member from the start of the struct.
    pub fn offsets(self, fields: &Struct) -> Vec<u64> {
        self.place(fields, &mut Measured::default()).0
    }

    /// Starts to follow an address into data of a type.
    pub fn walk(self, ty: &DataType) -> LayoutWalk {
        LayoutWalk { ty: ty.clone(), layout: self, lane: None }
    }

    /// How many vectors a matrix is stored as, and their length.
    fn lines(self, matrix: Type) -> (u8, u8) {
        if self.row_major { (matrix.rows, matrix.columns) } else { (matrix.columns, matrix.rows) }
    }

    /// With the alignment that an array or a struct of it has.
    fn padded(self, inner: Measure) -> Measure {
        let least = if matches!(self.packing, Packing::Std430 | Packing::Scalar) { 1 } else { 16 };
        Measure { alignment: inner.alignment.max(least), ..inner }
    }

    fn measure(self, ty: &DataType, measured: &mut Measured) -> Measure {
        match ty {
            &DataType::Value(ty) if ty.is_matrix() => {
                let (count, length) = self.lines(ty);
                self.padded(self.vector(ty, length)).times(count.into())
            }
            &DataType::Value(ty) => self.vector(ty, ty.rows),
            DataType::Array(element, length) => {
                self.repeated(self.measure(element, measured), length.unwrap_or(0))
            }
            DataType::Struct(fields) => {
                let key = (Arc::as_ptr(fields), self.row_major);
                measured.get(&key).copied().unwrap_or_else(|| {
                    let (_, whole) = self.place(fields, measured);
                    measured.insert(key, whole);
                    whole
                })
            }
            DataType::Image(_) | DataType::Sampler(_) => Measure { size: 0, alignment: 4 },
        }
    }

    fn place(self, fields: &Struct, measured: &mut Measured) -> (Vec<u64>, Measure) {
        let mut whole = Measure { size: 0, alignment: 1 };
        let mut next = 0;
        let offsets = fields.members.iter().map(|member| {
            let own = self.inside(member).measure(&member.ty, measured);
            let alignment = own.alignment.max(member.align.unwrap_or(1).into());
            let offset = round_up(member.offset.map_or(next, u64::from), alignment);
            next = offset.saturating_add(own.size);
            whole =
                Measure { size: whole.size.max(next), alignment: whole.alignment.max(alignment) };
            offset
        });
        (offsets.collect(), self.repeated(whole, 1))
    }

    /// So many in a row. By the scalar rule, no padding follows the last.
    fn repeated(self, one: Measure, count: u32) -> Measure {
        let all = self.padded(one).times(count);
        let padding = if self.packing == Packing::Scalar { one.stride() - one.size } else { 0 };
        Measure { size: all.size.saturating_sub(padding), ..all }
    }

    /// A vector of `length` of the scalars of `ty`. Three align as four do, but by the scalar rule.
    fn vector(self, ty: Type, length: u8) -> Measure {
        let (scalar, length) = (u64::from(ty.scalar.bytes()), u64::from(length));
        let lanes = if self.packing == Packing::Scalar { 1 } else { length.next_power_of_two() };
        Measure { size: scalar * length, alignment: scalar * lanes }
    }
}

/// An address that is followed through a [`Layout`], index by index.
#[derive(Clone, Debug)]
pub struct LayoutWalk {
    /// What the indices so far lead to.
    pub ty: DataType,
    layout: Layout,
    /// Inside a matrix that is stored by rows, a column's lanes are not adjacent.
    lane: Option<u64>,
}

impl LayoutWalk {
    /// Takes an index as [`DataType::step`] does, and so moves by `offset + index * stride` bytes.
    /// Returns the offset and the stride. A member has only the first, and any other part the second.
    pub fn step(&mut self, index: Option<i64>) -> Option<(u64, u64)> {
        let inner = self.ty.step(index)?;
        let distance = match &self.ty {
            DataType::Struct(fields) => {
                let member = index? as usize;
                let offset = self.layout.offsets(fields)[member];
                self.layout = self.layout.inside(&fields.members[member]);
                (offset, 0)
            }
            DataType::Array(..) => (0, self.layout.array_stride(&inner)),
            DataType::Value(ty) => {
                let [column, lane] = self.lane_strides()?;
                self.lane = Some(lane);
                (0, if ty.is_matrix() { column } else { lane })
            }
            DataType::Image(_) | DataType::Sampler(_) => return None,
        };
        self.ty = inner;
        Some(distance)
    }

    /// The distance between the columns of the value here, and that between the lanes of one column.
    pub fn lane_strides(&self) -> Option<[u64; 2]> {
        let (column, lane) = self.layout.lane_strides(self.ty.as_value()?);
        Some([column, self.lane.unwrap_or(lane)])
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Scalar;

    const STD140: Layout = Layout::new(Packing::Std140);
    const STD430: Layout = Layout::new(Packing::Std430);

    fn fields(types: impl IntoIterator<Item = DataType>) -> Struct {
        Struct {
            name: "S".into(),
            members: types.into_iter().map(|ty| Member::new("m", ty)).collect(),
        }
    }

    fn nested(types: impl IntoIterator<Item = DataType>) -> DataType {
        DataType::Struct(fields(types).into())
    }

    #[test]
    fn arrays_and_structs_align_to_16_bytes_only_in_std140() {
        let block = fields([
            Type::F32.into(),
            Type::vector(Scalar::F32, 2).into(),
            Type::vector(Scalar::U32, 3).into(),
            Type::BOOL.into(),
            nested([Type::I32.into(), Type::vector(Scalar::Bool, 2).into()]),
            Type::F32.into(),
            DataType::from(Type::F32).array(Some(2)),
            Type::matrix(Scalar::F32, 2, 2).into(),
            DataType::from(Type::U32).array(None),
        ]);
        assert_eq!(STD140.offsets(&block), [0, 8, 16, 28, 32, 48, 64, 96, 128]);
        assert_eq!(STD430.offsets(&block), [0, 8, 16, 28, 32, 48, 52, 64, 80]);
        assert_eq!(Layout::new(Packing::Shared).offsets(&block), STD140.offsets(&block));
    }

    #[test]
    fn doubles_take_twice_the_room() {
        let dvec3 = DataType::from(Type::vector(Scalar::F64, 3));
        assert_eq!((STD140.size(&dvec3), STD140.array_stride(&dvec3)), (24, 32));
        assert_eq!(
            STD430.offsets(&fields([Type::F32.into(), Type::F64.into(), dvec3])),
            [0, 8, 32]
        );
    }

    #[test]
    fn row_major_reaches_matrices_at_any_depth() {
        let matrix = Type::matrix(Scalar::F32, 2, 3);
        let mut block = fields([nested([matrix.into()]), Type::F32.into()]);
        assert_eq!((STD430.offsets(&block)[1], STD430.lane_strides(matrix)), (32, (16, 4)));
        block.members[0].row_major = true;
        assert_eq!((STD430.offsets(&block)[1], STD140.offsets(&block)[1]), (24, 48));
        assert_eq!(STD430.inside(&block.members[0]).lane_strides(matrix), (4, 8));
    }

    #[test]
    fn a_walk_keeps_the_lanes_of_a_row_major_column_apart() {
        let matrices = DataType::from(Type::matrix(Scalar::F32, 2, 3)).array(None);
        let mut block = fields([Type::F32.into(), matrices]);
        block.members[1].row_major = true;
        let mut walk = STD430.walk(&DataType::Struct(block.into()));
        let steps = [Some(1), None, None, None, None].map(|index| walk.step(index));
        assert_eq!(steps, [Some((8, 0)), Some((0, 24)), Some((0, 4)), Some((0, 8)), None]);
    }

    #[test]
    fn a_stated_offset_comes_first_and_is_then_aligned() {
        let mut block = fields(vec![Type::F32.into(); 4]);
        block.members[1].offset = Some(20);
        (block.members[2].offset, block.members[2].align) = (Some(44), Some(32));
        assert_eq!(STD430.offsets(&block), [0, 20, 64, 68]);
    }

    #[test]
    fn huge_types_saturate_in_linear_time() {
        let ty = (0..100).fold(DataType::from(Type::F32), |ty, _| nested([ty.clone(), ty]));
        assert_eq!(STD430.size(&ty), u64::MAX);
    }
}
