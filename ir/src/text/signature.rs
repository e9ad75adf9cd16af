//! What a kernel takes: plain data that a host checks its arguments against.

use crate::{Constant, DataType, Span, Type};

/// The name and the parameters of a [`Definition`](super::Definition).
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Signature {
    /// The kernel's name.
    pub name: String,
    /// The element-type parameters.
    pub types: Vec<TypeParam>,
    /// The other parameters, in order.
    pub params: Vec<Param>,
}

impl Signature {
    /// The parameter of a name.
    pub fn param(&self, name: &str) -> Option<&Param> {
        self.params.iter().find(|param| param.name == name)
    }
}

/// An element-type parameter.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct TypeParam {
    /// The name.
    pub name: String,
    /// The type that it has unless a specialization gives another.
    pub default: Option<Type>,
}

/// An array, a texture, a scalar or a constant that a kernel takes.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Param {
    /// The name, which is also that of its memory.
    pub name: String,
    /// The declaration.
    pub span: Span,
    /// What it is.
    pub kind: ParamKind,
}

/// What a [`Param`] is.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum ParamKind {
    /// An ndarray.
    Array(ArrayParam),
    /// An image or a sampler.
    #[non_exhaustive]
    Texture {
        /// Which of the two, and of what shape and format.
        ty: DataType,
        /// The length of each axis, with the width last.
        axes: Vec<Axis>,
        /// Whether the kernel may write it.
        mutable: bool,
    },
    /// A value that is given at the launch, as a uniform.
    Scalar(Element),
    /// A value that is given by the specialization.
    #[non_exhaustive]
    Const {
        /// The type.
        ty: Element,
        /// The value unless a specialization gives another. Converted if the type is generic.
        default: Option<Constant>,
    },
}

/// An ndarray parameter.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ArrayParam {
    /// The type of its elements.
    pub element: Element,
    /// The length of each axis.
    pub axes: Vec<Axis>,
    /// Whether the kernel may write it.
    pub mutable: bool,
    /// The layout that it has unless a specialization gives another.
    pub layout: Layout,
}

/// A type in a signature.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Element {
    /// The same in every specialization.
    Fixed(Type),
    /// A type parameter, or a vector of one.
    Generic {
        /// The index in [`Signature::types`].
        param: usize,
        /// 1 for the parameter itself.
        lanes: u8,
    },
    /// A struct, which only an array holds. The lowered kernel has its members.
    Struct,
}

/// The length of an axis of an [`ArrayParam`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Axis {
    /// A number.
    Fixed(u32),
    /// The `i32` uniform of this name. It may be an earlier scalar parameter too.
    Extent(String),
    /// The `const` parameter of this name.
    Const(String),
    /// A formula of such names, which a launch checks.
    Formula,
}

/// How an array lies in its buffer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub struct Layout {
    /// How indices map to a position.
    pub order: ArrayOrder,
    /// Whether a uniform gives the position of the first element.
    pub offset: bool,
    /// Whether it may overlap the other arrays that have this set.
    pub overlaps: bool,
}

/// The kind of an [`Order`](crate::Order).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum ArrayOrder {
    /// The last axis is contiguous.
    #[default]
    C,
    /// The first axis is contiguous.
    Fortran,
    /// A uniform gives the stride of each axis.
    Strided,
}
