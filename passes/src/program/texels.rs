//! Forwards what a step stores to an image to its own loads, with the rounding of the image's format.
//!
//! ```text
//! t[y, x] = c;  d = t[y, x];      =>      d = round_even(clamp(c, 0, 1) * 255) / 255;  t[y, x] = d;
//! ```
//!
//! The rounded value is also the one that is stored. Its format holds it exactly, so the host and
//! later steps see what this one has used, however the device rounds. The step then no longer reads
//! the image, which GLSL ES demands of most formats.

use std::collections::BTreeMap;

use kerneline_ir::{
    Builder, Constant, DataType, Encoding, ImageFormat, Inst, InstKind, Kernel, Memory, Op,
    Precision, Scalar, Type, Value, promote_locals,
};
use rustc_hash::FxHashMap;

use super::Notes;
use super::temporaries::keep_to_one_element;

/// The loads and the writes of one image in a step, in order.
pub(super) struct ImageUse {
    pub(super) image: Memory,
    pub(super) format: ImageFormat,
    pub(super) accesses: Vec<Inst>,
}

impl ImageUse {
    /// Those of the images that a step both reads and writes.
    pub(super) fn two_way(kernel: &Kernel, step: Inst) -> Vec<Self> {
        let mut images = BTreeMap::new();
        for inst in kernel.walk_insts(&[step]) {
            if let InstKind::Load(image) | InstKind::Store(image) | InstKind::Atomic(image, _) =
                kernel[inst].kind
                && let DataType::Image(ty) = &kernel[image].ty
                && let Some(format) = ty.format
            {
                let new = Self { image, format, accesses: Vec::new() };
                images.entry(image).or_insert(new).accesses.push(inst);
            }
        }
        let is_two_way = |it: &Self| {
            let is_load = |&access: &Inst| matches!(kernel[access].kind, InstKind::Load(_));
            it.accesses.iter().any(is_load) && !it.accesses.iter().all(is_load)
        };
        images.into_values().filter(is_two_way).collect()
    }

    /// Whether each load gets what its own iteration has stored.
    pub(super) fn can_forward(&self, kernel: &Kernel, step: Inst) -> bool {
        self.format.encoding != Encoding::Ufloat
            && !kernel[self.image].is_volatile()
            && !self.accesses.iter().any(|&it| matches!(kernel[it].kind, InstKind::Atomic(..)))
            && keep_to_one_element(kernel, step, &self.accesses)
    }
}

pub(super) fn forward_texels(program: &mut Kernel, notes: &mut Notes) {
    let mut variables = FxHashMap::default();
    for step in Vec::from_iter(program.foralls()) {
        for used in ImageUse::two_way(program, step) {
            if !used.can_forward(program, step) {
                continue;
            }
            let (name, format) = (program[used.image].name.clone(), used.format);
            let note = format!("this step keeps its texel of `{name}`, rounded to {format}");
            notes.push((program[step].span, note));
            let texel = Type::vector(format.scalar(), 4);
            let variable = Builder::new(program).local(&name, texel, Precision::High);
            variables.extend(used.accesses.into_iter().map(|it| (it, (variable.clone(), format))));
        }
    }
    if variables.is_empty() {
        return;
    }
    program.rewrite(|b, inst| match (variables.get(&inst), b.kernel[inst].kind.clone()) {
        (None, _) => b.append(inst),
        (Some((variable, format)), InstKind::Store(_)) => {
            let last = b.kernel[inst].args.len() - 1;
            let texel = rounded(b, *format, b.kernel[inst].args[last]);
            b.kernel[inst].args[last] = texel;
            b.store(variable, texel);
            b.append(inst);
        }
        (Some((variable, _)), _) => b.redefine(inst, InstKind::Load(variable.memory), &[]),
    });
    promote_locals(program);
}

/// Emits [`ImageFormat::round`] for a whole texel.
fn rounded(b: &mut Builder, format: ImageFormat, texel: Value) -> Value {
    let ty = b.ty(texel);
    if let Some(constant) = b.kernel.as_constant(texel) {
        let lanes = (0..4).map(|at| format.round(at, constant.bits()[at] as u32).into());
        let constant = Constant::from_bits(ty, lanes);
        return b.constant(constant);
    }
    // The largest integer in each channel, of which a sign takes one bit.
    let is_signed = matches!(format.encoding, Encoding::Snorm | Encoding::Sint);
    let largest = format.bits.map(|bits| (1_i64 << (bits.max(2) - u8::from(is_signed))) - 1);
    let held = match format.encoding {
        _ if format.bits[0] == 32 => texel,
        // `pack_unorm4x8` and its inverse would do, but GLSL ES gives them only `mediump`.
        Encoding::Unorm | Encoding::Snorm => {
            let [low, zero, one] =
                [-i64::from(is_signed), 0, 1].map(|number| b.constant(Constant::splat(ty, number)));
            let steps = b.constant(Constant::from_floats(ty, largest.map(|steps| steps as f64)));
            // Unlike `clamp`, this is defined for a NaN.
            let (is_above, capped) = (b.op(Op::Gt, &[texel, low]), b.op(Op::Min, &[texel, one]));
            let clamped = b.op(Op::Select, &[is_above, capped, low]);
            let scaled = b.op(Op::Mul, &[clamped, steps]);
            let mut step = b.op(Op::RoundEven, &[scaled]);
            if is_signed {
                // The format has no negative zero.
                step = b.op(Op::Add, &[step, zero]);
            }
            b.op(Op::Div, &[step, steps])
        }
        Encoding::Float => {
            let [red, green, blue, alpha] = lanes(b, texel);
            let pairs = [[red, green], [blue, alpha]].map(|pair| {
                let pair = b.op(Op::Construct(Type::vector(Scalar::F32, 2)), &pair);
                let halves = b.op(Op::PackHalf2x16, &[pair]);
                let pair = b.op(Op::UnpackHalf2x16, &[halves]);
                lanes::<2>(b, pair)
            });
            b.op(Op::Construct(ty), pairs.as_flattened())
        }
        Encoding::Sint | Encoding::Uint => {
            let least = largest.map(|most| if is_signed { -most - 1 } else { 0 });
            let [low, high] = [least, largest].map(|it| b.constant(Constant::from_ints(ty, it)));
            b.op(Op::Clamp, &[texel, low, high])
        }
        Encoding::Ufloat => unreachable!("this format is not forwarded"),
    };
    if !format.bits.contains(&0) {
        return held;
    }
    let mut channels = lanes::<4>(b, held);
    for missing in (0..4).filter(|&channel| format.bits[channel] == 0) {
        channels[missing] = b.constant(Constant::splat(ty.scalar.into(), (missing == 3).into()));
    }
    b.op(Op::Construct(ty), &channels)
}

fn lanes<const N: usize>(b: &mut Builder, vector: Value) -> [Value; N] {
    std::array::from_fn(|lane| {
        let lane = b.constant(lane as i32);
        b.op(Op::Extract, &[vector, lane])
    })
}
