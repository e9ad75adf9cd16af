//! Kerneline's kernel IR: typed SSA in nested regions.
//!
//! A [`Kernel`] is one dispatch. It declares [memories](MemoryData) and has a body of
//! [instructions](InstKind). [`text`] reads one, [`dsl`] builds one from Rust, [`Builder`] makes one
//! instruction by instruction, and [`verify`] checks it.
//!
//! # Stability
//!
//! The types that make up a kernel, such as [`Op`], [`InstKind`], [`Space`] and [`MemoryData`], are
//! exhaustive on purpose: a pass or a back end that overlooked a new case would be silently wrong, so
//! it must fail to compile. A new case is therefore a breaking release. Code that keeps to [`text`],
//! [`dsl`], [`Builder`] and [`interpret`], and matches on none of those types, goes on working.

mod builder;
mod compact;
mod constant;
mod data_type;
mod diagnostic;
pub mod dsl;
mod edit;
mod inst;
pub mod interpret;
mod kernel;
mod launch;
mod layout;
mod locals;
mod memory;
mod op;
pub mod text;
mod types;
mod vector_view;
mod verify;

pub use builder::{Builder, Label, MAX_NESTING, MAX_UNROLLED_COPY, Place};
pub use constant::Constant;
pub use data_type::{DataType, Dim, Member, Struct, TextureType};
pub use diagnostic::{Diagnostic, Location, Severity, SourceFile, Sources, Span};
pub use edit::Substitution;
pub use inst::{
    AtomicOp, Barrier, Foreign, Input, InstData, InstKind, RegionData, Terminator, Values,
};
pub use kernel::{Inst, Kernel, Memory, Region, Value, ValueData, ValueDef};
pub use launch::{Count, Launch};
pub use layout::Layout;
pub use locals::promote_locals;
pub use memory::{Backing, Block, Extent, MemoryData, Ndarray, Order, Packing, Qualifiers, Space};
pub use op::Op;
pub use types::{Precision, Scalar, Type};
pub use verify::verify;
