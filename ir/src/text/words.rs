//! The language's vocabulary, in tables that the parser, the lowering and the printer all read.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;

use crate::{
    AtomicOp, Barrier, DeviceOp, Dim, Input, Op, Packing, Precision, Qualifiers, Scalar, Scope,
    Space, TextureOp, Type,
};

/// Words, each with its meaning.
pub(crate) type Table<T> = &'static [(&'static str, T)];

pub(crate) fn meaning<T: Clone>(table: Table<T>, word: &str) -> Option<T> {
    table.iter().find(|entry| entry.0 == word).map(|entry| entry.1.clone())
}

pub(crate) fn spelling<T: PartialEq>(table: Table<T>, meaning: &T) -> &'static str {
    table.iter().find(|entry| entry.1 == *meaning).map_or("", |entry| entry.0)
}

#[rustfmt::skip]
pub(crate) const KEYWORDS: &[&str] = &[
    "_", "break", "const", "continue", "else", "false", "fn", "for", "forall", "if", "in", "kernel",
    "let", "loop", "mut", "return", "struct", "true", "unless", "unreachable", "var", "while", "yield",
];

pub(crate) const SCALARS: Table<Scalar> = &[
    ("bool", Scalar::Bool),
    ("i32", Scalar::I32),
    ("u32", Scalar::U32),
    ("f32", Scalar::F32),
    ("f64", Scalar::F64),
    ("f16", Scalar::F16),
    ("i8", Scalar::I8),
    ("u8", Scalar::U8),
    ("i16", Scalar::I16),
    ("u16", Scalar::U16),
    ("i64", Scalar::I64),
    ("u64", Scalar::U64),
];

pub(crate) const SCOPES: Table<Scope> = &[
    ("device", Scope::Device),
    ("workgroup", Scope::Workgroup),
    ("subgroup", Scope::Subgroup),
    ("invocation", Scope::Invocation),
    ("queue_family", Scope::QueueFamily),
];

pub(crate) const PRECISIONS: Table<Precision> =
    &[("lowp", Precision::Low), ("mediump", Precision::Medium), ("highp", Precision::High)];

pub(crate) const PACKINGS: Table<Packing> = &[
    ("std140", Packing::Std140),
    ("std430", Packing::Std430),
    ("scalar", Packing::Scalar),
    ("shared", Packing::Shared),
    ("packed", Packing::Packed),
];

pub(crate) const QUALIFIERS: Table<fn(&mut Qualifiers) -> &mut bool> = &[
    ("restrict", |q| &mut q.restrict),
    ("readonly", |q| &mut q.readonly),
    ("writeonly", |q| &mut q.writeonly),
    ("coherent", |q| &mut q.coherent),
    ("volatile", |q| &mut q.volatile),
];

pub(crate) const DIMS: Table<Dim> = &[
    ("d1", Dim::D1),
    ("d2", Dim::D2),
    ("d3", Dim::D3),
    ("cube", Dim::Cube),
    ("rect", Dim::Rect),
    ("buffer", Dim::Buffer),
    ("external", Dim::External),
];

const fn block(packing: Packing) -> crate::Block {
    crate::Block { packing, anonymous: false }
}

/// The word that declares a memory, and its space before any attribute.
pub(crate) const SPACES: Table<Space> = &[
    ("local", Space::Local),
    ("table", Space::Table),
    ("shared", Space::Shared),
    ("buffer", Space::Buffer(block(Packing::Std430))),
    ("uniform_block", Space::UniformBlock(block(Packing::Std140))),
    ("uniform", Space::Uniform),
    ("push_constant", Space::PushConstant(block(Packing::Std430))),
    ("pointee", Space::Pointee { id: 0, block: block(Packing::Std430), align: None }),
    ("override", Space::Override { id: None }),
    ("image", Space::Image),
    ("texture", Space::Texture),
    ("counter", Space::Counter { offset: 0 }),
];

pub(crate) const ATOMICS: Table<AtomicOp> = &[
    ("atomic_add", AtomicOp::Add),
    ("atomic_sub", AtomicOp::Sub),
    ("atomic_mul", AtomicOp::Mul),
    ("atomic_div", AtomicOp::Div),
    ("atomic_rem", AtomicOp::Rem),
    ("atomic_shl", AtomicOp::Shl),
    ("atomic_shr", AtomicOp::Shr),
    ("atomic_min", AtomicOp::Min),
    ("atomic_max", AtomicOp::Max),
    ("atomic_and", AtomicOp::And),
    ("atomic_or", AtomicOp::Or),
    ("atomic_xor", AtomicOp::Xor),
    ("atomic_exchange", AtomicOp::Exchange),
    ("atomic_compare_exchange", AtomicOp::CompareExchange),
];

pub(crate) const BARRIERS: Table<Barrier> = &[
    ("barrier", Barrier::Workgroup),
    ("fence", Barrier::Memory),
    ("fence_group", Barrier::GroupMemory),
    ("fence_shared", Barrier::Shared),
    ("fence_buffer", Barrier::Buffer),
    ("fence_image", Barrier::Image),
    ("fence_counter", Barrier::Counter),
];

/// The texture and device operations, which print their own names.
pub(crate) static TEXTURE_OPS: LazyLock<FxHashMap<String, TextureOp>> =
    LazyLock::new(|| TextureOp::all().map(|op| (op.to_string(), op)).collect());
pub(crate) static DEVICE_OPS: LazyLock<FxHashMap<String, DeviceOp>> =
    LazyLock::new(|| DeviceOp::all().map(|op| (op.to_string(), op)).collect());

/// Whether a foreign name is called, and whether it orders memory.
pub(crate) const FOREIGN: Table<(bool, bool)> = &[
    ("foreign", (true, false)),
    ("foreign_fence", (true, true)),
    ("foreign_read", (false, false)),
    ("foreign_read_fence", (false, true)),
];

/// Whether a built-in function does more than compute from its arguments.
pub(crate) fn has_effect(word: &str) -> bool {
    meaning(ATOMICS, word).is_some()
        || meaning(BARRIERS, word).is_some()
        || meaning(FOREIGN, word).is_some()
        || DEVICE_OPS.contains_key(word)
}

/// What random numbers are drawn from.
#[derive(Clone, Copy)]
pub(crate) enum Distribution {
    Bits,
    Uniform,
    Normal,
}

pub(crate) const RANDOM: Table<Distribution> = &[
    ("random_u32", Distribution::Bits),
    ("random", Distribution::Uniform),
    ("random_normal", Distribution::Normal),
];

/// The positions that have an x, a y and a z.
pub(crate) const IDS: Table<fn(u8) -> Input> = &[
    ("global_id", Input::GlobalId),
    ("local_id", Input::LocalId),
    ("group_id", Input::GroupId),
    ("group_count", Input::GroupCount),
];
pub(crate) const LOCAL_INDEX: &str = "local_index";
pub(crate) const GROUP_SIZE: &str = "group_size";
pub(crate) const LANES: [&str; 4] = ["x", "y", "z", "w"];

/// An operator between two operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Infix {
    pub op: Op,
    /// Operators of a higher level bind tighter.
    pub level: u8,
}

impl Infix {
    pub const LAZY_OR: Self = Self { op: Op::Or, level: 1 };
    pub const LAZY_AND: Self = Self { op: Op::And, level: 2 };
    pub const COMPARISON: u8 = 3;
    pub const TIGHTEST: u8 = 9;

    /// Whether the left operand can spare the evaluation of the right.
    pub fn is_lazy(self) -> bool {
        self.level < Self::COMPARISON
    }

    /// The operator that always evaluates both operands.
    pub fn eager(op: Op) -> Option<Self> {
        OPERATORS.iter().map(|entry| entry.1).find(|infix| infix.op == op && !infix.is_lazy())
    }
}

const fn infix(op: Op, level: u8) -> Infix {
    Infix { op, level }
}

pub(crate) const OPERATORS: Table<Infix> = &[
    ("+", infix(Op::Add, 8)),
    ("-", infix(Op::Sub, 8)),
    ("*", infix(Op::Mul, Infix::TIGHTEST)),
    ("/", infix(Op::Div, Infix::TIGHTEST)),
    ("%", infix(Op::Rem, Infix::TIGHTEST)),
    ("<<", infix(Op::Shl, 7)),
    (">>", infix(Op::Shr, 7)),
    ("&", infix(Op::And, 6)),
    ("^", infix(Op::Xor, 5)),
    ("|", infix(Op::Or, 4)),
    ("==", infix(Op::Eq, Infix::COMPARISON)),
    ("!=", infix(Op::Ne, Infix::COMPARISON)),
    ("<", infix(Op::Lt, Infix::COMPARISON)),
    ("<=", infix(Op::Le, Infix::COMPARISON)),
    (">", infix(Op::Gt, Infix::COMPARISON)),
    (">=", infix(Op::Ge, Infix::COMPARISON)),
    ("&&", Infix::LAZY_AND),
    ("||", Infix::LAZY_OR),
];

/// The operations that are called as `name<type>(...)`.
pub(crate) const TYPED_OPS: Table<fn(Type) -> Op> = &[
    ("convert", |ty| Op::Convert(ty.scalar)),
    ("bitcast", |ty| Op::Bitcast(ty.scalar)),
    ("reinterpret", Op::Reinterpret),
    ("splat", Op::Splat),
    ("construct", Op::Construct),
];

/// The columns and rows of `vecN` and `matCxR`.
pub(crate) fn shape(word: &str) -> Option<(u8, u8)> {
    match *word.as_bytes() {
        [b'v', b'e', b'c', rows @ b'2'..=b'4'] => Some((1, rows - b'0')),
        [b'm', b'a', b't', columns @ b'2'..=b'4', b'x', rows @ b'2'..=b'4'] => {
            Some((columns - b'0', rows - b'0'))
        }
        _ => None,
    }
}

/// Whether a `<` after this word opens a type argument.
pub(crate) fn takes_type(word: &str) -> bool {
    matches!(word, "from_bits" | "sample_with")
        || shape(word).is_some()
        || meaning(TYPED_OPS, word).is_some()
        || meaning(FOREIGN, word).is_some()
}

/// The candidate that a misspelt word most likely stands for.
pub(crate) fn closest<'a>(
    word: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    let tolerance = if word.len() <= 64 { word.len() / 3 } else { return None };
    let similar = candidates.into_iter().filter(|other| other.len().abs_diff(word.len()) <= 3);
    let (distance, best) = similar.map(|other| (strsim::osa_distance(word, other), other)).min()?;
    (distance <= tolerance).then_some(best)
}
