//! The Vulkan memory model's scopes and semantics, and the accesses that no pass looks into.

use std::fmt;

use crate::AtomicOp;
use crate::text::words::{ATOMICS, SCOPES, spelling};

/// A set of invocations. The numbers are SPIR-V's and GLSL's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Scope {
    /// All on the device.
    Device = 1,
    /// Those of a workgroup.
    Workgroup = 2,
    /// Those of a subgroup.
    Subgroup = 3,
    /// One.
    Invocation = 4,
    /// All on the queues of one family.
    QueueFamily = 5,
}

impl Scope {
    /// The scope that has this number.
    pub fn numbered(number: u32) -> Option<Self> {
        SCOPES.iter().map(|entry| entry.1).find(|&scope| scope as u32 == number)
    }
}

/// What a barrier or an atomic orders, and for whom.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Ordering {
    /// Who sees the order.
    pub scope: Scope,
    /// SPIR-V's mask of memory semantics: acquire and release, and the kinds of memory.
    pub semantics: u16,
}

impl Ordering {
    /// The bit for buffers.
    pub const BUFFER: u16 = 0x40;
    /// The bit for shared memory.
    pub const SHARED: u16 = 0x100;
    /// The bit for images.
    pub const IMAGE: u16 = 0x800;
    /// The bits for all kinds of memory.
    pub const STORAGE: u16 = 0x1fc0;

    /// For a compare-and-swap that fails: the same without its release, since it writes nothing.
    pub fn without_release(self) -> Self {
        const ACQUIRE: u16 = 0x2;
        const RELEASE: u16 = 0x4;
        const BOTH: u16 = 0x8;
        const MAKE_AVAILABLE: u16 = 0x2000;
        let semantics = match self.semantics & (ACQUIRE | BOTH) {
            0 => self.semantics & !(RELEASE | MAKE_AVAILABLE | Self::STORAGE),
            _ => self.semantics & !(RELEASE | MAKE_AVAILABLE | BOTH) | ACQUIRE,
        };
        Self { semantics, ..self }
    }
}

impl fmt::Display for Ordering {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", spelling(SCOPES, &self.scope), self.semantics)
    }
}

/// An access that counts as a barrier, so that no other crosses it. Its operands follow its address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum DeviceAccess {
    /// Reads a scalar atomically.
    AtomicLoad(Ordering),
    /// Writes its operand atomically.
    AtomicStore(Ordering),
    /// As [`InstKind::Atomic`](crate::InstKind::Atomic).
    Atomic(AtomicOp, Ordering),
    /// Reads a cooperative matrix from an array, starting at the addressed element. Takes the `u32`
    /// stride in elements, and the `i32` layout: 0 by rows and 1 by columns.
    MatrixLoad,
    /// Writes one. Takes the matrix, the stride and the layout.
    MatrixStore,
}

impl DeviceAccess {
    /// The number of operands after the address.
    pub fn operands(self) -> usize {
        match self {
            Self::AtomicLoad(_) => 0,
            Self::AtomicStore(_) => 1,
            Self::Atomic(op, _) => op.operands(),
            Self::MatrixLoad => 2,
            Self::MatrixStore => 3,
        }
    }

    /// Whether it may change memory.
    pub fn writes(self) -> bool {
        !matches!(self, Self::AtomicLoad(_) | Self::MatrixLoad)
    }

    /// Whether it gives a value from memory.
    pub fn reads(self) -> bool {
        !matches!(self, Self::AtomicStore(_) | Self::MatrixStore)
    }
}

impl fmt::Display for DeviceAccess {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::AtomicLoad(ordering) => write!(f, "atomic_load {ordering}"),
            Self::AtomicStore(ordering) => write!(f, "atomic_store {ordering}"),
            Self::Atomic(op, ordering) => write!(f, "{} {ordering}", spelling(ATOMICS, op)),
            Self::MatrixLoad => f.write_str("matrix_load"),
            Self::MatrixStore => f.write_str("matrix_store"),
        }
    }
}
