//! Kerneline's kernel IR: typed SSA in nested regions.
//!
//! A [`Kernel`] is one dispatch. It declares [memories](MemoryData) and has a body of
//! [instructions](InstKind). [`text`] reads one, [`dsl`] builds one from Rust, [`Builder`] makes one
//! instruction by instruction, and [`verify`] checks it.
//!
//! # Stability
//!
//! [`text`], [`dsl`], [`Builder`], [`interpret`] and [`Diagnostic`] keep working from release to
//! release, and so does naming an [`Op`] or a [`Type`], or reading a field of a [`Kernel`].
//!
//! The types that make up a kernel, such as [`Op`], [`InstKind`], [`Space`] and [`MemoryData`], gain
//! cases and fields in any release. They are exhaustive all the same: a pass or a back end that
//! overlooked a new case would be silently wrong, so it must fail to compile. Other code should
//! match them with a `_` arm, and make them through their constructors.
//!
//! Items that this documentation hides serve Kerneline's own crates, and may change or go.

mod builder;
mod compact;
mod constant;
mod cooperative;
mod data_type;
mod device;
mod diagnostic;
pub mod dsl;
mod edit;
mod inst;
mod interface;
pub mod interpret;
mod kernel;
mod launch;
mod layout;
mod locals;
mod memory;
mod op;
mod program;
mod sampler;
mod scoped;
mod specialization;
pub mod text;
mod texture;
mod types;
mod vector_view;
mod verify;
#[doc(hidden)]
pub mod words;

pub use builder::{Builder, Label, MAX_NESTING, MAX_UNROLLED_COPY, Place};
pub use constant::Constant;
pub use cooperative::{MatrixOp, MatrixType};
pub use data_type::{DataType, Member, Struct};
pub use device::{DeviceOp, Foreign, Scan, Slot};
pub use diagnostic::{Diagnostic, Location, Severity, SourceFile, Sources, Span};
#[doc(hidden)]
pub use edit::{Cursor, Insertions, ProgramPoint, Substitution};
pub use inst::{
    AtomicOp, Barrier, Hint, Input, InstData, InstKind, RegionData, Terminator, Values,
};
pub use interface::{Geometry, Interface, Measure, Resource};
pub use kernel::{Inst, Kernel, Memory, Region, Value, ValueData, ValueDef};
pub use launch::{Count, Launch};
pub use layout::{Layout, LayoutWalk};
#[doc(hidden)]
pub use locals::promote_locals;
pub use memory::{
    Backing, Block, Extent, MemoryData, Ndarray, Order, Packing, Qualifiers, Sampling, Space,
};
pub use op::Op;
pub use program::{Command, Cue, Script, usual_workgroup};
pub use sampler::{Filter, Sampler, Wrap};
pub use scoped::{DeviceAccess, Ordering, Scope};
pub use specialization::ConstExpr;
pub use texture::{Dim, Encoding, ImageFormat, Level, Offsets, TextureOp, TextureType};
pub use types::{FloatWidth, IntWidth, Precision, Scalar, Type};
pub use verify::verify;
