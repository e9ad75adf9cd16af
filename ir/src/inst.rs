//! Instructions, and the regions that nest them.

use smallvec::SmallVec;

use crate::{DeviceOp, Inst, Memory, Op, Region, Span, TextureOp, Type, Value};

/// A short list of values.
pub type Values = SmallVec<[Value; 4]>;

/// An instruction.
#[derive(Debug)]
pub struct InstData {
    /// What it does.
    pub kind: InstKind,
    /// Its operands. An access lists its address first.
    pub args: Values,
    /// The values that it defines, for the rest of its region.
    pub results: Values,
    /// The source text that it came from.
    pub span: Span,
}

// Passes clone whole kernels, and the derived clone copies the values one by one.
impl Clone for InstData {
    fn clone(&self) -> Self {
        let [args, results] = [&self.args, &self.results].map(|list| Values::from_slice(list));
        Self { kind: self.kind.clone(), args, results, span: self.span }
    }
}

/// What an instruction does.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum InstKind {
    /// A pure operation, at the precision of its result.
    Op {
        /// Which one.
        op: Op,
        /// Whether a driver is forbidden to fuse or reorder it.
        precise: bool,
    },
    /// A `u32` that tells the invocation where it is.
    Input(Input),
    /// Reads the value at an address.
    Load(Memory),
    /// Writes its last operand to an address.
    Store(Memory),
    /// Updates the value at an address (a texel's first lane), and gives the old one. Each lane is
    /// an atomic update of its own.
    Atomic(Memory, AtomicOp),
    /// The `i32` length of the array, or the size of the image, at an address.
    Size(Memory),
    /// Reads the sampler at an address. The operation's own operands follow the address.
    Sample(Memory, TextureOp),
    /// Orders memory accesses, and perhaps waits for the workgroup.
    Barrier(Barrier),
    /// Asks the subgroup or the device. Never moved or merged.
    Device(DeviceOp),
    /// Runs one of two regions, by its `bool` operand. The results are what that region yields.
    If {
        /// The region for true.
        then: Region,
        /// The region for false.
        otherwise: Region,
    },
    /// Runs a region that an exit can leave early. The results are what is yielded or exited with.
    Block(Region),
    /// Repeats a region until an exit leaves it. The region's parameters start as the operands,
    /// and then are what the iteration before yielded. The results are what is exited with.
    ///
    /// `continue` is an exit from a block inside the loop, and the step follows that block.
    Loop(Region),
    /// A step of a [program](crate::Launch::Program): runs a region once for each point of a box, in
    /// any order or all at once. Each `i32` parameter goes from 0 to below its operand, which the
    /// host can [work out](crate::Count::of). A return ends one iteration.
    Forall(Region),
}

impl InstKind {
    /// An operation that is not `precise`.
    pub const fn op(op: Op) -> Self {
        Self::Op { op, precise: false }
    }

    /// The memory that it addresses.
    #[inline]
    pub fn memory(&self) -> Option<Memory> {
        match *self {
            Self::Load(m)
            | Self::Store(m)
            | Self::Atomic(m, _)
            | Self::Size(m)
            | Self::Device(DeviceOp::Access(m, _))
            | Self::Sample(m, _) => Some(m),
            _ => None,
        }
    }

    /// The memory of a store or an atomic.
    #[inline]
    pub fn written(&self) -> Option<Memory> {
        match *self {
            Self::Store(memory) | Self::Atomic(memory, _) => Some(memory),
            Self::Device(DeviceOp::Access(memory, access)) if access.writes() => Some(memory),
            _ => None,
        }
    }

    /// The memory that it addresses, for changing.
    pub fn memory_mut(&mut self) -> Option<&mut Memory> {
        match self {
            Self::Load(m)
            | Self::Store(m)
            | Self::Atomic(m, _)
            | Self::Size(m)
            | Self::Device(DeviceOp::Access(m, _))
            | Self::Sample(m, _) => Some(m),
            _ => None,
        }
    }

    /// The regions directly inside it.
    #[inline]
    pub fn regions(&self) -> impl DoubleEndedIterator<Item = Region> + Clone + use<> {
        // Every walk asks this of every instruction, and a range is cheaper than flattened options.
        let (regions, count) = match *self {
            Self::If { then, otherwise } => ([then, otherwise], 2),
            Self::Block(body) | Self::Loop(body) | Self::Forall(body) => ([body; 2], 1),
            _ => ([Region::from_u32(0); 2], 0),
        };
        (0..count).map(move |at| regions[at])
    }

    /// The regions directly inside it, for changing.
    pub fn regions_mut(&mut self) -> impl Iterator<Item = &mut Region> {
        let regions = match self {
            Self::If { then, otherwise } => [Some(then), Some(otherwise)],
            Self::Block(body) | Self::Loop(body) | Self::Forall(body) => [Some(body), None],
            _ => [None, None],
        };
        regions.into_iter().flatten()
    }
}

/// An invocation's position. An axis is 0, 1 or 2.
///
/// A dispatch has fewer than 2^31 invocations along each axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Input {
    /// The position in the dispatch.
    GlobalId(u8),
    /// The position in the workgroup.
    LocalId(u8),
    /// The position in the workgroup as one number, with x varying fastest.
    LocalIndex,
    /// The workgroup's position in the dispatch.
    GroupId(u8),
    /// The number of workgroups.
    GroupCount(u8),
}

/// What an atomic does. It takes the types that its [operation](Self::op) does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum AtomicOp {
    /// Adds the operand.
    Add,
    /// Subtracts the operand.
    Sub,
    /// Multiplies by the operand.
    Mul,
    /// Divides by the operand.
    Div,
    /// Keeps the remainder.
    Rem,
    /// Shifts left.
    Shl,
    /// Shifts right.
    Shr,
    /// Keeps the smaller.
    Min,
    /// Keeps the larger.
    Max,
    /// Bitwise and.
    And,
    /// Bitwise or.
    Or,
    /// Bitwise exclusive or.
    Xor,
    /// Stores the operand.
    Exchange,
    /// Stores the second operand if the old value equals the first.
    CompareExchange,
}

impl AtomicOp {
    const OPERATIONS: &[(Self, Op)] = &[
        (Self::Add, Op::Add),
        (Self::Sub, Op::Sub),
        (Self::Mul, Op::Mul),
        (Self::Div, Op::Div),
        (Self::Rem, Op::Rem),
        (Self::Shl, Op::Shl),
        (Self::Shr, Op::Shr),
        (Self::Min, Op::Min),
        (Self::Max, Op::Max),
        (Self::And, Op::And),
        (Self::Or, Op::Or),
        (Self::Xor, Op::Xor),
    ];

    /// The atomic that stores `op` of the old value and its operand.
    pub fn applying(op: Op) -> Option<Self> {
        Self::OPERATIONS.iter().find(|pair| pair.1 == op).map(|pair| pair.0)
    }

    /// What makes the new value of the old one and the operand. The exchanges have none.
    pub fn op(self) -> Option<Op> {
        Self::OPERATIONS.iter().find(|pair| pair.0 == self).map(|pair| pair.1)
    }

    /// Whether it can update a value of this type, with operands of the same.
    pub fn takes(self, ty: Type) -> bool {
        match self.op() {
            Some(op) => op.result_type(&[ty, ty]) == Some(ty),
            None => {
                ty.is_scalar()
                    && (ty.scalar.is_int() || (self == Self::Exchange && ty.scalar.is_float()))
            }
        }
    }

    /// The number of operands after the address.
    pub fn operands(self) -> usize {
        if self == Self::CompareExchange { 2 } else { 1 }
    }
}

/// A barrier. All but the first only order the invocation's own accesses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Barrier {
    /// Waits for the whole workgroup, and makes its writes to shared memory visible.
    Workgroup,
    /// Orders accesses of every kind.
    Memory,
    /// Orders accesses of every kind, as the workgroup sees them.
    GroupMemory,
    /// Orders accesses to shared memory.
    Shared,
    /// Orders accesses to storage buffers.
    Buffer,
    /// Orders accesses to images.
    Image,
    /// Orders accesses to atomic counters.
    Counter,
}

/// A list of instructions that is entered at the top.
#[derive(Clone, Debug, Default)]
pub struct RegionData {
    /// The values that change from one iteration of a loop or a `forall` to the next.
    pub params: Values,
    /// The instructions, in order.
    pub insts: Vec<Inst>,
    /// What happens after the last one.
    pub end: Terminator,
    /// What the source advises for the loop or the `if` that it belongs to.
    pub hint: Option<Hint>,
}

/// Advice to a driver, which changes no result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hint {
    /// Unroll this loop.
    Unroll,
    /// Keep this loop.
    DontUnroll,
    /// Run both arms of this `if`, and choose.
    Flatten,
    /// Keep this branch.
    DontFlatten,
}

/// How a region ends.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Terminator {
    /// Hands values to the region's own instruction: its results, or a loop's next parameters.
    Yield(Values),
    /// Leaves an enclosing block or loop, at any depth, with its results.
    Exit(Inst, Values),
    /// Ends the invocation.
    Return,
    /// Never reached, because an instruction before it never completes.
    Unreachable,
}

impl Default for Terminator {
    fn default() -> Self {
        Self::Yield(Values::new())
    }
}

impl Terminator {
    /// The values that it hands on.
    #[inline]
    pub fn values(&self) -> &[Value] {
        match self {
            Self::Yield(values) | Self::Exit(_, values) => values,
            Self::Return | Self::Unreachable => &[],
        }
    }

    /// The values that it hands on, for changing.
    pub fn values_mut(&mut self) -> Option<&mut Values> {
        match self {
            Self::Yield(values) | Self::Exit(_, values) => Some(values),
            Self::Return | Self::Unreachable => None,
        }
    }
}
