//! Operations whose result depends on the device: on its subgroups, its clocks or its limits.

use std::fmt;
use std::sync::Arc;

use self::Slot::{Generic, Just};
use crate::text::words::{SCOPES, spelling};
use crate::{DeviceAccess, MatrixOp, Memory, Op, Ordering, Scalar, Scope, Type};

/// The type of an operand or a result of a [`DeviceOp`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Slot {
    /// The type of the first operand, which is a scalar or a vector.
    Generic,
    /// Always this type.
    Just(Type),
}

const BOOL: Slot = Just(Type::BOOL);
const U32: Slot = Just(Type::U32);
/// One bit for each invocation of a subgroup.
const MASK: Slot = Just(Type::vector(Scalar::U32, 4));
/// The low and the high half of a count.
const TICKS: Slot = Just(Type::vector(Scalar::U32, 2));
const AXES: Slot = Just(Type::vector(Scalar::I32, 3));

macro_rules! device_operations {
    ($($op:ident = $name:literal ($($operand:expr),*) $(-> $result:expr)?, $doc:literal;)*) => {
        /// An operation that depends on which invocations run together, or on the device itself.
        /// Only the active invocations of a subgroup take part, so it is never moved or merged.
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum DeviceOp {
            $(#[doc = $doc] $op,)*
            /// Combines the values of a subgroup's invocations by an associative operation.
            SubgroupCombine(Scan, Op),
            /// Something that only one target has, such as a function of a vendor's extension.
            Foreign(Arc<Foreign>),
            /// A barrier with stated scopes and semantics.
            Barrier {
                /// Whom it waits for, if anyone.
                execution: Option<Scope>,
                /// What it orders.
                ordering: Ordering,
            },
            /// An access with stated semantics, or by several invocations together.
            Access(Memory, DeviceAccess),
            /// Computes with cooperative matrices.
            Matrix(MatrixOp),
        }

        impl DeviceOp {
            const PLAIN: &[Self] = &[$(Self::$op),*];

            /// The types of its operands and of its result. `None` where they follow other rules.
            pub fn signature(&self) -> Option<(&'static [Slot], Option<Slot>)> {
                Some(match self {
                    $(Self::$op => (&[$($operand),*], None $(.or(Some($result)))?),)*
                    Self::SubgroupCombine(Scan::Clustered, _) => (&[Generic, U32], Some(Generic)),
                    Self::SubgroupCombine(..) => (&[Generic], Some(Generic)),
                    Self::Barrier { .. } => (&[], None),
                    Self::Foreign(_) | Self::Access(..) | Self::Matrix(_) => return None,
                })
            }
        }

        /// Its name in `.kir`.
        impl fmt::Display for DeviceOp {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                match self {
                    $(Self::$op => f.write_str($name),)*
                    Self::SubgroupCombine(scan, op) => write!(f, "subgroup_{}{}", scan.prefix(), op.name()),
                    Self::Foreign(foreign) => f.write_str(&foreign.name),
                    Self::Barrier { execution: None, ordering } => write!(f, "fence {ordering}"),
                    Self::Barrier { execution: Some(scope), ordering } => write!(f, "barrier {ordering} {}", spelling(SCOPES, scope)),
                    Self::Access(_, access) => access.fmt(f),
                    Self::Matrix(op) => op.fmt(f),
                }
            }
        }
    };
}

device_operations! {
    SubgroupSize = "subgroup_size"() -> U32, "The most invocations in a subgroup.";
    SubgroupCount = "subgroup_count"() -> U32, "The number of subgroups in the workgroup.";
    SubgroupId = "subgroup_id"() -> U32, "The subgroup's position in the workgroup.";
    SubgroupIndex = "subgroup_index"() -> U32, "The invocation's position in the subgroup.";
    SubgroupMaskEq = "subgroup_mask_eq"() -> MASK, "The invocation's own bit.";
    SubgroupMaskGe = "subgroup_mask_ge"() -> MASK, "Its own bit and all higher ones.";
    SubgroupMaskGt = "subgroup_mask_gt"() -> MASK, "All higher bits than its own.";
    SubgroupMaskLe = "subgroup_mask_le"() -> MASK, "Its own bit and all lower ones.";
    SubgroupMaskLt = "subgroup_mask_lt"() -> MASK, "All lower bits than its own.";

    SubgroupBarrier = "subgroup_barrier"(), "Waits for the subgroup, and orders accesses as it sees them.";
    SubgroupFence = "subgroup_fence"(), "Orders accesses of every kind, as the subgroup sees them.";
    SubgroupFenceBuffer = "subgroup_fence_buffer"(), "Does so for storage buffers.";
    SubgroupFenceShared = "subgroup_fence_shared"(), "Does so for shared memory.";
    SubgroupFenceImage = "subgroup_fence_image"(), "Does so for images.";

    SubgroupElect = "subgroup_elect"() -> BOOL, "Whether this is the first active invocation.";
    SubgroupAll = "subgroup_all"(BOOL) -> BOOL, "Whether the operand holds in all invocations.";
    SubgroupAny = "subgroup_any"(BOOL) -> BOOL, "Whether it holds in any.";
    SubgroupAllEqual = "subgroup_all_equal"(Generic) -> BOOL, "Whether it is the same in all.";
    SubgroupBallot = "subgroup_ballot"(BOOL) -> MASK, "The invocations in which the operand holds.";
    BallotOwnBit = "ballot_own_bit"(MASK) -> BOOL, "The invocation's own bit of a ballot.";
    BallotBit = "ballot_bit"(MASK, U32) -> BOOL, "One bit of a ballot.";
    BallotCount = "ballot_count"(MASK) -> U32, "The number of set bits in a ballot.";
    BallotInclusiveCount = "ballot_inclusive_count"(MASK) -> U32, "Of those up to the invocation's own.";
    BallotExclusiveCount = "ballot_exclusive_count"(MASK) -> U32, "Of those below the invocation's own.";
    BallotLowest = "ballot_lowest"(MASK) -> U32, "The position of the lowest set bit.";
    BallotHighest = "ballot_highest"(MASK) -> U32, "The position of the highest set bit.";

    SubgroupBroadcast = "subgroup_broadcast"(Generic, U32) -> Generic, "The value at a position that all agree on.";
    SubgroupBroadcastFirst = "subgroup_broadcast_first"(Generic) -> Generic, "The first active invocation's value.";
    SubgroupShuffle = "subgroup_shuffle"(Generic, U32) -> Generic, "The value at any position.";
    SubgroupShuffleXor = "subgroup_shuffle_xor"(Generic, U32) -> Generic, "The value at the own position, with some bits flipped.";
    SubgroupShuffleUp = "subgroup_shuffle_up"(Generic, U32) -> Generic, "The value at a position that is so much lower.";
    SubgroupShuffleDown = "subgroup_shuffle_down"(Generic, U32) -> Generic, "The value at a position that is so much higher.";
    SubgroupRotate = "subgroup_rotate"(Generic, U32) -> Generic, "The same, wrapping around the subgroup.";
    SubgroupClusteredRotate = "subgroup_clustered_rotate"(Generic, U32, U32) -> Generic, "The same, wrapping around a cluster of the given size.";
    QuadBroadcast = "quad_broadcast"(Generic, U32) -> Generic, "The value at a position in the own square of four.";
    QuadSwapX = "quad_swap_x"(Generic) -> Generic, "The horizontal neighbour's value.";
    QuadSwapY = "quad_swap_y"(Generic) -> Generic, "The vertical neighbour's value.";
    QuadSwapDiagonal = "quad_swap_diagonal"(Generic) -> Generic, "The diagonal neighbour's value.";

    VoteAll = "vote_all"(BOOL) -> BOOL, "Whether the operand holds in all invocations that run together, which need not be a subgroup.";
    VoteAny = "vote_any"(BOOL) -> BOOL, "Whether it holds in any of those.";
    VoteEqual = "vote_equal"(BOOL) -> BOOL, "Whether it is the same in all of those.";
    Clock = "clock"() -> TICKS, "A counter that only one invocation's readings can be compared on.";
    DeviceClock = "device_clock"() -> TICKS, "A counter that all invocations share.";
    MaxGroupCount = "max_group_count"() -> AXES, "The most workgroups that the device allows along each axis.";
    MaxGroupSize = "max_group_size"() -> AXES, "The largest workgroup that it allows along each axis.";
}

/// Which invocations' values a [`DeviceOp::SubgroupCombine`] takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Scan {
    /// All.
    Reduce,
    /// Those up to the invocation's own.
    Inclusive,
    /// Those below the invocation's own.
    Exclusive,
    /// Those of its cluster, whose size is a second operand.
    Clustered,
}

impl Scan {
    fn prefix(self) -> &'static str {
        match self {
            Self::Reduce => "",
            Self::Inclusive => "inclusive_",
            Self::Exclusive => "exclusive_",
            Self::Clustered => "clustered_",
        }
    }
}

/// A function or variable of the target language that is passed on by name. It has at most one result.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Foreign {
    /// The name to print.
    pub name: String,
    /// Whether it is called, and not just read.
    pub is_call: bool,
    /// Whether it counts as a barrier.
    pub orders_memory: bool,
}

impl DeviceOp {
    /// Every operation that has a name of its own and fixed types.
    pub fn all() -> impl Iterator<Item = Self> {
        let ops = [Op::Add, Op::Mul, Op::Min, Op::Max, Op::And, Op::Or, Op::Xor];
        let scans = [Scan::Reduce, Scan::Inclusive, Scan::Exclusive, Scan::Clustered];
        let combines = ops.map(|op| scans.map(|scan| Self::SubgroupCombine(scan, op)));
        Self::PLAIN.iter().cloned().chain(combines.into_iter().flatten())
    }

    /// A call of the target's function of this name, which orders no access.
    pub fn foreign(name: impl Into<String>) -> Self {
        Self::Foreign(Arc::new(Foreign { name: name.into(), is_call: true, orders_memory: false }))
    }

    /// Whether no access may cross it. That includes a clock, which is read to time accesses.
    pub fn orders_memory(&self) -> bool {
        match self {
            Self::Foreign(foreign) => foreign.orders_memory,
            Self::Clock | Self::DeviceClock | Self::Access(..) => true,
            _ => matches!(self.signature(), Some((_, None))),
        }
    }

    /// The types of its operands and of its result, if [`Slot::Generic`] can stand for `generic`.
    pub fn instance(&self, generic: Type) -> Option<(Vec<Type>, Option<Type>)> {
        let (operands, result) = self.signature()?;
        let fits = match self {
            Self::SubgroupCombine(_, op) => op.result_type(&[generic; 2]) == Some(generic),
            _ => true,
        };
        let fill = |slot| if let Just(ty) = slot { ty } else { generic };
        (fits && !generic.is_matrix() && !generic.scalar.is_opaque())
            .then(|| (operands.iter().copied().map(fill).collect(), result.map(fill)))
    }
}
