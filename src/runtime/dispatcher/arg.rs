//! The arguments of a launch: arrays, textures and values, by reference.

use kerneline_ir::{Constant, Scalar, Type};

use crate::runtime::artifact::Field;
use crate::runtime::{Element, NdArray, Texture};

/// One argument of a launch. [`args!`](crate::args) makes a list of them.
#[derive(Clone, Copy, Debug)]
pub struct Arg<'a>(pub(super) Given<'a>);

#[derive(Clone, Copy, Debug)]
pub(super) enum Given<'a> {
    Array(&'a NdArray),
    Texture(&'a Texture),
    Value(Value<'a>),
}

/// A scalar, vector or matrix, without padding.
#[derive(Clone, Copy, Debug)]
pub(super) struct Value<'a> {
    pub ty: Type,
    pub bytes: &'a [u8],
}

/// What a launch takes: an [`NdArray`], a [`Texture`], an [`Element`] or a `bool`.
pub trait AsArg {
    /// Borrows it for a launch.
    fn as_arg(&self) -> Arg<'_>;
}

/// The arguments of a launch, in the order of the kernel's parameters. It allocates nothing.
#[macro_export]
macro_rules! args {
    ($($arg:expr),* $(,)?) => {
        &[$($crate::runtime::AsArg::as_arg(&$arg)),*]
    };
}

impl AsArg for NdArray {
    fn as_arg(&self) -> Arg<'_> {
        Arg(Given::Array(self))
    }
}

impl AsArg for &NdArray {
    fn as_arg(&self) -> Arg<'_> {
        Arg(Given::Array(self))
    }
}

impl AsArg for Texture {
    fn as_arg(&self) -> Arg<'_> {
        Arg(Given::Texture(self))
    }
}

impl AsArg for &Texture {
    fn as_arg(&self) -> Arg<'_> {
        Arg(Given::Texture(self))
    }
}

impl<T: Element> AsArg for T {
    fn as_arg(&self) -> Arg<'_> {
        Arg(Given::Value(Value { ty: T::TYPE, bytes: bytemuck::bytes_of(self) }))
    }
}

impl AsArg for bool {
    fn as_arg(&self) -> Arg<'_> {
        let bytes = bytemuck::bytes_of::<u32>(if *self { &1 } else { &0 });
        Arg(Given::Value(Value { ty: Type::BOOL, bytes }))
    }
}

impl Arg<'_> {
    /// The type, for messages.
    pub(super) fn describe(&self) -> String {
        match self.0 {
            Given::Array(array) => format!("the array {}{:?}", array.element(), array.shape()),
            Given::Texture(texture) => format!("a {} texture", texture.shape().kind),
            Given::Value(value) => format!("a value of type {}", value.ty),
        }
    }
}

impl Value<'_> {
    fn lanes(self) -> impl Iterator<Item = u64> {
        self.bytes.chunks(self.ty.scalar.bytes() as usize).map(|lane| match lane.len() {
            1 => lane[0].into(),
            2 => bytemuck::pod_read_unaligned::<u16>(lane).into(),
            4 => bytemuck::pod_read_unaligned::<u32>(lane).into(),
            _ => bytemuck::pod_read_unaligned(lane),
        })
    }

    pub(super) fn to_constant(self) -> Constant {
        Constant::from_bits(self.ty, self.lanes())
    }

    /// Stores it as the field's type, and says whether that holds it. Only floats may round.
    #[inline]
    pub(super) fn store(self, field: Field, words: &mut [u32]) -> bool {
        if self.ty == field.ty && !self.ty.scalar.is_small() {
            bytemuck::cast_slice_mut(&mut words[field.words()]).copy_from_slice(self.bytes);
            return true;
        }
        let (from, to) = (self.ty.scalar, field.ty.scalar);
        let is_alike = self.ty.with_scalar(to) == field.ty && ![from, to].contains(&Scalar::Bool);
        is_alike
            && self.lanes().enumerate().all(|(lane, bits)| {
                let old = Constant::from_bits(from.into(), [bits]);
                let lane = Field { ty: to.into(), word: field.word + lane * field.width() };
                old.fitted(to).map(|new| lane.set(words, &new)).is_some()
            })
    }
}
