//! The types of SSA values: scalars, vectors and matrices.
//!
//! Arrays and structs exist only in memory; see [`DataType`](crate::DataType).

use std::fmt;

/// The type of one lane of a value: a kind and a width.
///
/// Each kind lists the widths that it has, so that a `match` on the constants is exhaustive, and
/// stops compiling when a width is added.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Scalar {
    /// True or false. Takes 32 bits in a block.
    Bool,
    /// A signed integer that wraps.
    Sint(IntWidth),
    /// An unsigned integer that wraps.
    Uint(IntWidth),
    /// An IEEE 754 float.
    Float(FloatWidth),
    /// A buffer reference: the address of a block like the [memory](crate::Space::Pointee) of this number.
    Pointer(u8),
    /// A whole cooperative matrix, of the kernel's [matrix type](crate::Kernel::matrices) of this
    /// number. Only [`MatrixOp`](crate::MatrixOp)s compute with it, and its only constant is zero.
    Matrix(u8),
}

/// The width of an integer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum IntWidth {
    /// 8 bits.
    Bits8 = 8,
    /// 16 bits.
    Bits16 = 16,
    /// 32 bits.
    Bits32 = 32,
    /// 64 bits.
    Bits64 = 64,
}

/// The width of a float.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum FloatWidth {
    /// A half.
    Bits16 = 16,
    /// A single.
    Bits32 = 32,
    /// A double.
    Bits64 = 64,
}

impl Scalar {
    /// A signed integer of 32 bits.
    pub const I32: Self = Self::Sint(IntWidth::Bits32);
    /// An unsigned integer of 32 bits.
    pub const U32: Self = Self::Uint(IntWidth::Bits32);
    /// A single.
    pub const F32: Self = Self::Float(FloatWidth::Bits32);
    /// A double.
    pub const F64: Self = Self::Float(FloatWidth::Bits64);

    /// A signed byte.
    pub const I8: Self = Self::Sint(IntWidth::Bits8);
    /// An unsigned byte.
    pub const U8: Self = Self::Uint(IntWidth::Bits8);
    /// A signed integer of 16 bits.
    pub const I16: Self = Self::Sint(IntWidth::Bits16);
    /// An unsigned integer of 16 bits.
    pub const U16: Self = Self::Uint(IntWidth::Bits16);
    /// A signed integer of 64 bits.
    pub const I64: Self = Self::Sint(IntWidth::Bits64);
    /// An unsigned integer of 64 bits.
    pub const U64: Self = Self::Uint(IntWidth::Bits64);
    /// A half.
    pub const F16: Self = Self::Float(FloatWidth::Bits16);
    /// Every kind of number, from the narrowest.
    pub const NUMBERS: [Self; 11] = [
        Self::I8,
        Self::U8,
        Self::I16,
        Self::U16,
        Self::F16,
        Self::I32,
        Self::U32,
        Self::F32,
        Self::I64,
        Self::U64,
        Self::F64,
    ];

    /// The width, as it is stored in a block.
    pub const fn bits(self) -> u32 {
        match self {
            Self::Bool | Self::Matrix(_) => 32,
            Self::Pointer(_) => 64,
            Self::Sint(width) | Self::Uint(width) => width as u32,
            Self::Float(width) => width as u32,
        }
    }

    /// Whether it is a number of 32 bits.
    pub const fn is_word(self) -> bool {
        matches!(self, Self::I32 | Self::U32 | Self::F32)
    }

    /// Whether it is an integer of 64 bits.
    pub const fn is_long(self) -> bool {
        matches!(self, Self::I64 | Self::U64)
    }

    /// Whether it is a number of 8 or 16 bits.
    pub const fn is_small(self) -> bool {
        self.bits() < 32
    }

    /// Whether it is a pointer or a cooperative matrix, which no arithmetic takes.
    pub const fn is_opaque(self) -> bool {
        matches!(self, Self::Pointer(_) | Self::Matrix(_))
    }

    /// Whether it is a signed integer.
    pub const fn is_signed(self) -> bool {
        matches!(self, Self::Sint(_))
    }

    /// The number of the same kind that has 32 bits.
    pub const fn word(self) -> Self {
        match self {
            Self::Sint(_) => Self::I32,
            Self::Uint(_) => Self::U32,
            Self::Float(_) => Self::F32,
            other => other,
        }
    }

    /// Whether this is an integer, of any width.
    #[inline]
    pub fn is_int(self) -> bool {
        matches!(self, Self::Sint(_) | Self::Uint(_))
    }

    /// Whether this is a float.
    #[inline]
    pub fn is_float(self) -> bool {
        matches!(self, Self::Float(_))
    }

    /// The size in a block, in bytes.
    pub fn bytes(self) -> u32 {
        self.bits() / 8
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool => f.write_str("bool"),
            Self::Sint(_) => write!(f, "i{}", self.bits()),
            Self::Uint(_) => write!(f, "u{}", self.bits()),
            Self::Float(_) => write!(f, "f{}", self.bits()),
            Self::Pointer(number) => write!(f, "pointer{number}"),
            Self::Matrix(number) => write!(f, "matrix{number}"),
        }
    }
}

/// A scalar, a column vector or a matrix.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
// Aligned, it is copied and compared as one word.
#[repr(align(4))]
pub struct Type {
    /// The type of each lane.
    pub scalar: Scalar,
    /// From 1 to 4; 1 only for a scalar.
    pub rows: u8,
    /// From 1 to 4; more than 1 only for a matrix.
    pub columns: u8,
}

impl Type {
    /// One `bool`.
    pub const BOOL: Self = Self::vector(Scalar::Bool, 1);
    /// One `i32`.
    pub const I32: Self = Self::vector(Scalar::I32, 1);
    /// One `u32`.
    pub const U32: Self = Self::vector(Scalar::U32, 1);
    /// One `f32`.
    pub const F32: Self = Self::vector(Scalar::F32, 1);
    /// One `f64`.
    pub const F64: Self = Self::vector(Scalar::F64, 1);

    /// A vector, or a scalar if `rows` is 1.
    pub const fn vector(scalar: Scalar, rows: u8) -> Self {
        Self { scalar, rows, columns: 1 }
    }

    /// A matrix of `columns` column vectors.
    pub const fn matrix(scalar: Scalar, columns: u8, rows: u8) -> Self {
        Self { scalar, rows, columns }
    }

    /// The number of scalars in a value.
    #[inline]
    pub fn lanes(self) -> usize {
        usize::from(self.rows) * usize::from(self.columns)
    }

    /// Whether there is one lane.
    #[inline]
    pub fn is_scalar(self) -> bool {
        self.lanes() == 1
    }

    /// Whether there is one column of several lanes.
    #[inline]
    pub fn is_vector(self) -> bool {
        self.columns == 1 && self.rows > 1
    }

    /// Whether there are several columns.
    #[inline]
    pub fn is_matrix(self) -> bool {
        self.columns > 1
    }

    /// Whether this is one `i32` or one `u32`.
    #[inline]
    pub fn is_index(self) -> bool {
        self == Self::I32 || self == Self::U32
    }

    /// The same shape, with lanes of another type.
    pub fn with_scalar(self, scalar: Scalar) -> Self {
        Self { scalar, ..self }
    }

    /// What indexing gives, and how many there are: a vector's lanes, or a matrix's columns.
    pub fn parts(self) -> Option<(Self, u8)> {
        match (self.columns, self.rows) {
            (1, 1) => None,
            (1, rows) => Some((self.scalar.into(), rows)),
            (columns, rows) => Some((Self::vector(self.scalar, rows), columns)),
        }
    }

    pub(crate) fn is_well_formed(self) -> bool {
        (1..=4).contains(&self.rows)
            && (1..=4).contains(&self.columns)
            && (self.is_scalar() || !self.scalar.is_opaque())
            && (!self.is_matrix() || (self.rows > 1 && self.scalar.is_float()))
    }
}

impl From<Scalar> for Type {
    fn from(scalar: Scalar) -> Self {
        Self::vector(scalar, 1)
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.columns, self.rows) {
            (1, 1) => write!(f, "{}", self.scalar),
            (1, rows) => write!(f, "vec{rows}<{}>", self.scalar),
            (columns, rows) => write!(f, "mat{columns}x{rows}<{}>", self.scalar),
        }
    }
}

impl fmt::Debug for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// The least precision at which an operation may run or a value be held. More is always allowed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Precision {
    /// At least 9 bits.
    Low,
    /// At least 16 bits.
    Medium,
    /// The type's full width.
    #[default]
    High,
}
