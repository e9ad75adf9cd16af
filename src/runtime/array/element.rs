//! The Rust types that an array can hold, and how one lies in a buffer.

use bytemuck::Pod;
use kerneline_ir::{Layout, Packing, Scalar, Type};

/// An integer of 8 to 64 bits, an [`f16`](half::f16), an `f32` or an `f64`; an array of 2 to 4 of one,
/// which is a vector; or an array of 2 to 4 float vectors, which are the columns of a matrix.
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
            const TYPE: Type = Type::vector(Scalar::$ty, 1);
        }
    )*};
}
scalars!(i8 => I8, i16 => I16, i32 => I32, i64 => I64, u8 => U8, u16 => U16, u32 => U32, u64 => U64);
scalars!(half::f16 => F16, f32 => F32, f64 => F64);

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

/// The bytes that an element takes in a buffer, where a `vec3` is padded to a `vec4`.
pub(in crate::runtime) fn bytes_of(ty: Type) -> usize {
    Layout::new(Packing::Std430).array_stride(&ty.into()) as usize
}

/// The bytes of each of an element's columns: without its padding, and with it.
pub(super) fn column_bytes(ty: Type) -> (usize, usize) {
    (usize::from(ty.rows) * ty.scalar.bytes() as usize, bytes_of(ty) / usize::from(ty.columns))
}
