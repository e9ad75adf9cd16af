//! The Rust types that an array can hold, and how one lies in a buffer.

use bytemuck::Pod;
use kerneline_ir::{Layout, Packing, Type};

/// `f32`, `i32`, `u32` or `f64`; an array of 2 to 4 of one, which is a vector; or an array of 2 to 4
/// float vectors, which are the columns of a matrix.
pub trait Element: Pod + sealed::Sealed {
    /// The type that a kernel sees.
    const TYPE: Type;
}

mod sealed {
    pub trait Sealed {}
}

macro_rules! scalars {
    ($($rust:ty => $ty:ident),*) => {$(
        impl sealed::Sealed for $rust {}
        impl Element for $rust {
            const TYPE: Type = Type::$ty;
        }
    )*};
}
scalars!(f32 => F32, i32 => I32, u32 => U32, f64 => F64);

impl<T: Element, const N: usize> sealed::Sealed for [T; N] {}
impl<T: Element, const N: usize> Element for [T; N]
where
    Self: Pod,
{
    const TYPE: Type = {
        assert!(N >= 2 && N <= 4 && T::TYPE.columns == 1, "not a vector or a matrix");
        match T::TYPE.rows {
            1 => Type::vector(T::TYPE.scalar, N as u8),
            rows => Type::matrix(T::TYPE.scalar, N as u8, rows),
        }
    };
}

/// The 32-bit words that an element takes in a buffer, where a `vec3` is padded to a `vec4`.
pub(in crate::runtime) fn words_of(ty: Type) -> usize {
    Layout::new(Packing::Std430).array_stride(&ty.into()) as usize / 4
}

/// The word at which each lane starts, column by column.
fn lane_words(ty: Type) -> impl Iterator<Item = usize> {
    let (column_stride, lane_stride) = Layout::new(Packing::Std430).lane_strides(ty);
    (0..u64::from(ty.columns)).flat_map(move |column| {
        (0..u64::from(ty.rows))
            .map(move |row| ((column * column_stride + row * lane_stride) / 4) as usize)
    })
}

/// The words of an element in a buffer that are not padding.
pub(super) fn used_words(ty: Type) -> Vec<usize> {
    let width = ty.scalar.bytes() as usize / 4;
    lane_words(ty).flat_map(|word| word..word + width).collect()
}
