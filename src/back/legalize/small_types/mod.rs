//! Holds numbers of 8 and 16 bits in 32, where the target can't compute with them or can't store them.
//!
//! ```text
//! y[i] = x[i] * x[i];    =>    w = f32(x[i]);  y[i] = f16(w * w);
//! ```
//!
//! A wide value is always exactly the small one: each operation that may leave the small type's
//! values is followed by a rounding or a wrap. That gives the same bits for `+`, `-`, `*`, `/` and roots of
//! halves too, since a single has more than twice their digits. A store rounds by itself, so it takes
//! the *raw* value from before that step.
//!
//! Variables, tables, shared arrays and plain uniforms are declared wide. A block that the target can't
//! declare becomes an array of words: see [`packed`].

pub(super) mod bits;
mod packed;
mod updates;

use std::borrow::Cow;
use std::collections::BTreeSet;

use cranelift_entity::SecondaryMap;
use kerneline_ir::{
    Builder, Constant, Cursor, DeviceOp, Diagnostic, Inst, InstData, InstKind, Kernel, Memory,
    MemoryData, Op, Place, Region, Scalar, Space, Substitution, Type, Value, Values,
};
use rustc_hash::FxHashMap;

use crate::dialect::Widths;

/// What a target can do with the small types.
#[derive(Clone, Copy)]
pub(crate) struct Support {
    /// Those that values may have.
    pub computes: Widths,
    /// Those that blocks may hold. A value of one that is only stored goes straight from a load to a
    /// conversion or a store, or from a conversion to a store.
    pub stores: Widths,
}

/// The small types with which a kernel does more than move values between blocks and convert them.
pub(crate) fn computed_in(kernel: &Kernel) -> Widths {
    let mut computed = Vec::from_iter(kernel.matrices.iter().map(|matrix| matrix.element));
    let mut made = cranelift_entity::EntitySet::new();
    for data in kernel.walk(kernel.body).map(|inst| &kernel[inst]) {
        let moves = match data.kind {
            InstKind::Load(memory) | InstKind::Store(memory) => is_block(&kernel[memory]),
            // A value that is narrowed and then widened is rounded on purpose.
            InstKind::Op { op: Op::Convert(_), .. } if made.contains(data.args[0]) => false,
            InstKind::Op { op, .. } => {
                matches!(op, Op::Convert(_) | Op::Extract | Op::Construct(_) | Op::Splat(_))
            }
            _ => false,
        };
        let is_small = |&value: &Value| kernel[value].ty.scalar.is_small();
        if matches!(data.kind, InstKind::Op { op: Op::Convert(_), .. })
            || data.args.iter().any(|&arg| made.contains(arg))
        {
            made.extend(data.results.iter().copied().filter(is_small));
        }
        for value in data.args.iter().chain(&data.results).filter(|it| !moves && is_small(it)) {
            computed.extend(Some(kernel[*value].ty.scalar).filter(|it| !computed.contains(it)));
        }
    }
    let is_held = |scalar: Scalar| {
        kernel.memories.values().any(|data| {
            let is_own = matches!(data.space, Space::Shared | Space::Override { .. });
            // The extensions for storage have no matrices.
            data.ty.holds_value(&|ty| ty.scalar == scalar && (is_own || ty.is_matrix()))
        })
    };
    Widths::matching(|scalar| computed.contains(&scalar) || is_held(scalar))
}

/// Whether a host knows the bytes of a memory.
fn is_block(memory: &MemoryData) -> bool {
    memory.space.block().is_some() || memory.is_storage()
}

/// Leaves a verified kernel, whose ndarrays are flat, with only the small types that a target has.
///
/// # Errors
/// An atomic or a cooperative matrix needs a type that the target lacks.
pub(crate) fn small_types(kernel: &mut Cow<Kernel>, support: Support) -> Result<(), Diagnostic> {
    let lacks = |scalar: Scalar| !support.computes.has(scalar);
    if !kernel.values.values().any(|value| lacks(value.ty.scalar))
        && !kernel.memories.values().any(|data| data.ty.holds(&lacks))
    {
        return Ok(());
    }
    let packed = holding(kernel, |scalar| !support.stores.has(scalar));
    rewrite(kernel.to_mut(), support.computes, &|memory| packed.contains(&memory))
}

/// The memories that hold a scalar which passes a test.
pub(super) fn holding(kernel: &Kernel, test: impl Fn(Scalar) -> bool) -> BTreeSet<Memory> {
    kernel.memories.keys().filter(|&memory| kernel[memory].ty.holds(&test)).collect()
}

/// Makes an array of words of each block for which `packs` is true.
///
/// # Errors
/// Such a block has an atomic that words can't stand in for, or a cooperative matrix.
pub(super) fn pack(kernel: &mut Kernel, packs: &dyn Fn(Memory) -> bool) -> Result<(), Diagnostic> {
    rewrite(kernel, Widths::ALL, packs)
}

fn rewrite(
    kernel: &mut Kernel,
    computes: Widths,
    packs: &dyn Fn(Memory) -> bool,
) -> Result<(), Diagnostic> {
    let (original, lacks) = (kernel.clone(), |scalar: Scalar| !computes.has(scalar));
    let (raw, loaded, results, words) = Default::default();
    let mut widener = Widener {
        original: &original,
        computes,
        packs,
        uses: original.use_counts(),
        raw,
        loaded,
        results,
        words,
    };
    for (memory, data) in &original.memories {
        if widener.is_packed(memory) && !data.is_storage() && data.has_open_length() {
            let cause =
                "the target has no such block whose length a specialization constant decides";
            return Err(Diagnostic::unsupported(data.span, cause)
                .help("`--set NAME=VALUE` compiles the constant in"));
        } else if widener.is_packed(memory) {
            packed::declare(&mut kernel[memory]);
        } else if !is_block(data) && data.ty.holds(&lacks) {
            kernel[memory].ty = data.ty.map_values(&|ty| widener.wide(ty).into());
            kernel[memory].initial =
                data.initial.iter().map(|it| widener.wide_constant(it)).collect();
        }
    }
    for (value, data) in original.values.iter().filter(|(_, data)| lacks(data.ty.scalar)) {
        match original.as_constant(value) {
            Some(constant) => {
                let wide = kernel.constant(widener.wide_constant(constant));
                widener.results.insert(value, wide);
            }
            None => kernel[value].ty = widener.wide(data.ty),
        }
    }
    widener.region(kernel, original.body)?;
    kernel.substitute(kernel.body, &widener.results);
    // These are the roundings that only stores would have used.
    super::remove_unused(kernel);
    Ok(())
}

struct Widener<'k> {
    original: &'k Kernel,
    computes: Widths,
    packs: &'k dyn Fn(Memory) -> bool,
    uses: SecondaryMap<Value, u32>,
    /// What a value was before it was rounded or wrapped.
    raw: FxHashMap<Value, Value>,
    /// The small values that were loaded in this region since its last effect, by the wide ones.
    loaded: FxHashMap<Value, Value>,
    results: Substitution,
    words: packed::Words,
}

impl Widener<'_> {
    fn lacks(&self, ty: Type) -> bool {
        !self.computes.has(ty.scalar)
    }

    fn wide(&self, ty: Type) -> Type {
        if self.lacks(ty) { ty.with_scalar(ty.scalar.word()) } else { ty }
    }

    fn wide_constant(&self, constant: &Constant) -> Constant {
        Op::Convert(self.wide(constant.ty()).scalar)
            .evaluate(&[constant])
            .unwrap_or_else(|| constant.clone())
    }

    fn is_packed(&self, memory: Memory) -> bool {
        is_block(&self.original[memory]) && (self.packs)(memory)
    }

    fn region(&mut self, kernel: &mut Kernel, region: Region) -> Result<(), Diagnostic> {
        let mut cursor = Cursor::new(kernel, region);
        while let Some(inst) = cursor.take_next() {
            let data = &self.original[inst];
            cursor.build(kernel, data.span, |b| self.inst(b, inst))?;
            data.kind.regions().try_for_each(|inner| self.region(kernel, inner))?;
        }
        cursor.build(kernel, kerneline_ir::Span::NONE, |b| self.words.end_run(b));
        self.loaded.clear();
        cursor.finish(kernel);
        Ok(())
    }

    fn inst(&mut self, b: &mut Builder, inst: Inst) -> Result<(), Diagnostic> {
        let original = self.original;
        let InstData { kind, args, results, span } = &original[inst];
        let (old_args, args) = (args, self.results.get_all(args));
        let is_packed = kind.memory().is_some_and(|memory| self.is_packed(memory));
        let is_small = old_args.iter().chain(results).any(|&value| self.lacks(original[value].ty));
        let stored = old_args
            .last()
            .map(|last| self.raw.get(last).copied().unwrap_or(self.results.get(*last)));
        let copied = old_args
            .last()
            .and_then(|last| self.loaded.get(last).copied().filter(|_| self.uses[*last] == 1));
        if !matches!(kind, InstKind::Op { .. } | InstKind::Input(_) | InstKind::Load(_)) {
            self.loaded.clear();
        }
        if !is_packed {
            self.words.before(b, kind);
        }
        let place = |memory| Place { memory, address: args[..original.address(inst).len()].into() };
        let new = match *kind {
            InstKind::Atomic(memory, op) if is_packed => {
                let (ty, operands) = (original[results[0]].ty, &args[args.len() - op.operands()..]);
                let has_form = original.has_atomic_form(inst);
                if ty.scalar.bits() == 64 && (!has_form || self.uses[results[0]] > 0) {
                    return Err(Diagnostic::unsupported(
                        *span,
                        "the target has no such atomic of 64 bits",
                    ));
                }
                let (byte, word) = self.words.locate(b, &original[memory], &place(memory));
                let old = updates::update(b, &word, byte, op, ty.scalar, operands);
                bits::convert(b, old, self.wide(ty).scalar)
            }
            InstKind::Atomic(..) | InstKind::Device(DeviceOp::Access(..) | DeviceOp::Matrix(_))
                if is_small || (is_packed && matches!(kind, InstKind::Device(_))) =>
            {
                return Err(Diagnostic::unsupported(
                    *span,
                    "the target has no such operation on numbers of 8 or 16 bits",
                ));
            }
            InstKind::Store(memory) if is_packed => {
                let (ty, value) = (
                    original[old_args[old_args.len() - 1]].ty,
                    stored.expect("a store has an operand"),
                );
                self.words.store(b, &original[memory], &place(memory), ty, value);
                return Ok(());
            }
            InstKind::Load(memory) if is_packed => {
                let ty = original[results[0]].ty;
                let value = self.words.load(b, &original[memory], &place(memory), ty);
                bits::convert(b, value, self.wide(ty).scalar)
            }
            InstKind::Size(memory) if is_packed => {
                packed::length(b, &original[memory], &place(memory))
            }
            InstKind::Store(memory) if is_small && is_block(&original[memory]) => {
                let scalar = original[old_args[old_args.len() - 1]].ty.scalar;
                let value = copied.unwrap_or_else(|| b.op(Op::Convert(scalar), stored.as_slice()));
                b.store(&place(memory), value);
                return Ok(());
            }
            InstKind::Load(memory) if is_small && is_block(&original[memory]) => {
                let small = b.load(&place(memory));
                self.loaded
                    .extend((!original[memory].is_volatile()).then_some((results[0], small)));
                b.op(Op::Convert(b.ty(small).scalar.word()), &[small])
            }
            InstKind::Op { op, precise } if is_small => self.operation(b, inst, op, precise, &args),
            InstKind::Device(DeviceOp::SubgroupCombine(_, op)) if is_small => {
                let ty = original[results[0]].ty;
                let mut raw = b.value(kind.clone(), &args, self.wide(ty), <_>::default());
                // An exclusive scan starts from the wide type's extreme, which must not wrap.
                if ty.scalar.is_int() && ty.scalar.is_signed() && matches!(op, Op::Min | Op::Max) {
                    let half = 1_i64 << (ty.scalar.bits() - 1);
                    let [low, high] =
                        [-half, half - 1].map(|it| b.constant(Constant::splat(self.wide(ty), it)));
                    raw = b.op(Op::Clamp, &[raw, low, high]);
                }
                bits::normalize(b, raw, ty.scalar)
            }
            _ => {
                // A packed access follows its index, and must not find the steps that lack their wraps.
                b.kernel[inst].args = args;
                b.append(inst);
                return Ok(());
            }
        };
        if b.kernel.as_constant(new).is_none() && b.kernel[new].name.is_none() {
            b.kernel[new].name = original[results[0]].name.clone();
        }
        self.results.insert(results[0], new);
        Ok(())
    }

    fn operation(
        &mut self,
        b: &mut Builder,
        inst: Inst,
        op: Op,
        precise: bool,
        args: &[Value],
    ) -> Value {
        let InstData { args: old_args, results, .. } = &self.original[inst];
        let (from, ty) = (self.original[old_args[0]].ty, self.original[results[0]].ty);
        let wide = self.wide(ty);
        let op = match op {
            Op::Bitcast(_) if from.scalar.is_int() && ty.scalar.is_int() => {
                Op::Convert(wide.scalar)
            }
            Op::Bitcast(_) | Op::Reinterpret(_) => {
                let value = bits::reinterpret(b, args[0], from, ty);
                return bits::convert(b, value, wide.scalar);
            }
            Op::Convert(_) => Op::Convert(wide.scalar),
            Op::Splat(_) => Op::Splat(wide),
            Op::Construct(_) => Op::Construct(wide),
            op => op,
        };
        let value =
            b.value(InstKind::Op { op, precise }, args, wide, self.original[results[0]].precision);
        if !self.lacks(ty) {
            return value;
        }
        if !keeps_range(op, ty) {
            self.raw.insert(results[0], value);
            return bits::normalize(b, value, ty.scalar);
        }
        if matches!(op, Op::Construct(_) | Op::Splat(_) | Op::Extract)
            && old_args.iter().any(|arg| self.raw.contains_key(arg))
        {
            let raws: Values = old_args
                .iter()
                .zip(args)
                .map(|(old, &new)| self.raw.get(old).copied().unwrap_or(new))
                .collect();
            self.raw.insert(results[0], b.op(op, &raws));
        }
        value
    }
}

/// Whether the wide result is a value of the small type whenever the operands are.
fn keeps_range(op: Op, ty: Type) -> bool {
    use Op::*;
    match op {
        Select | Extract | Insert | Construct(_) | Splat(_) | Transpose | Min | Max | Clamp
        | Sign => true,
        And | Or | Xor | Shr | Floor | Ceil | Trunc | Round | RoundEven | Step => true,
        Neg | Abs => ty.scalar.is_float(),
        Rem | Mod => ty.scalar.is_int(),
        _ => false,
    }
}
