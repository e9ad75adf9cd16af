//! The qualifiers of a declaration, as they are written.

use kerneline_ir::{ImageFormat, Packing, Precision};

#[derive(Clone, Default)]
pub(in crate::front::glsl) struct Qualifiers {
    /// Whether there is any at all.
    pub any: bool,
    pub constant: bool,
    pub precise: bool,
    pub nonuniform: bool,
    pub storage: Option<Storage>,
    pub precision: Option<Precision>,
    pub memory: kerneline_ir::Qualifiers,
    pub layout: Layout,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::front::glsl) enum Storage {
    In,
    Out,
    InOut,
    Uniform,
    Buffer,
    Shared,
}

/// What `layout(...)` says.
#[derive(Clone, Default, PartialEq)]
pub(in crate::front::glsl) struct Layout {
    pub set: Option<u32>,
    pub binding: Option<u32>,
    pub constant_id: Option<u32>,
    pub local_size_id: [Option<u32>; 3],
    pub push_constant: bool,
    /// Whether the block is what a buffer reference points to.
    pub reference: bool,
    pub reference_align: Option<u32>,
    pub location: Option<u32>,
    pub offset: Option<u32>,
    pub align: Option<u32>,
    pub local_size: [Option<u32>; 3],
    pub packing: Option<Packing>,
    pub row_major: Option<bool>,
    pub format: Option<ImageFormat>,
}
