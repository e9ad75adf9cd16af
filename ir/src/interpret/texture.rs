//! Images and samplers: texel formats, loads, stores, atomics, sizes and unfiltered fetches.

use half::f16;

use super::access::{AccessSite, Action};
use super::code::Lowering;
use super::data::View;
use super::machine::Machine;
use crate::op::Register;
use crate::{
    DataType, Diagnostic, Dim, Encoding, ImageFormat, Inst, InstKind, Scalar, TextureOp,
    TextureType,
};

/// The format that keeps all four words as they are.
const WHOLE: ImageFormat = ImageFormat { bits: [32; 4], encoding: Encoding::Uint };

/// What a load gives after `word` was stored to a channel.
fn quantize(format: ImageFormat, channel: usize, word: u32) -> u32 {
    let (bits, x) = (u32::from(format.bits[channel]), f32::from_bits(word));
    let steps = |low: f32, bits: u32| {
        let largest = ((1_u64 << bits) - 1) as f32;
        (libm::rintf(x.clamp(low, 1.0) * largest) as i32 as f32 / largest).to_bits()
    };
    match (bits, format.encoding) {
        // A missing colour reads as 0, and a missing alpha as 1.
        (0, _) if channel < 3 => 0,
        (0, Encoding::Sint | Encoding::Uint) => 1,
        (0, _) => 1_f32.to_bits(),
        (32, _) => word,
        (_, Encoding::Float) => f16::from_f32_const(x).to_f32_const().to_bits(),
        (_, Encoding::Ufloat) => unreachable!("an access to this format is refused"),
        (_, Encoding::Unorm) => steps(0.0, bits),
        (_, Encoding::Snorm) => steps(-1.0, bits - 1),
        (_, Encoding::Sint) => (word as i32).clamp(-1 << (bits - 1), (1 << (bits - 1)) - 1) as u32,
        (_, Encoding::Uint) => word.min((1 << bits) - 1),
    }
}

/// What an access to an image or a sampler needs beyond its [`AccessSite`].
pub(super) struct TextureAccess {
    pub(super) asks_size: bool,
    format: ImageFormat,
    is_image: bool,
    /// Whether a size counts six faces as one layer.
    is_cube: bool,
    coordinates: Option<Register>,
    offset: Option<Register>,
    sample: Option<Register>,
    level: Option<Register>,
}

impl TextureAccess {
    /// `None` if `target` is not a texture.
    pub(super) fn new(
        code: &mut Lowering,
        inst: Inst,
        target: &DataType,
    ) -> Result<Option<Self>, Diagnostic> {
        let (DataType::Image(ty) | DataType::Sampler(ty)) = target else { return Ok(None) };
        let kernel = code.kernel;
        let refuse = |what: String| {
            Diagnostic::unsupported(kernel[inst].span, format!("the interpreter can't {what}"))
        };
        let levels = kernel[inst].kind.memory().map_or(0, |memory| kernel[memory].binding_levels());
        let site = if let InstKind::Sample(_, op) = kernel[inst].kind {
            let operands = code.all_registers(&kernel[inst].args[levels..]);
            Self::sampler(ty, op, &operands).ok_or_else(|| refuse(format!("run `{op}`")))?
        } else {
            let address = code.all_registers(&kernel.address(inst)[levels..]);
            let format = ty.format.unwrap_or(WHOLE);
            if format.encoding == Encoding::Ufloat {
                return Err(refuse(format!("access images of format `{format}`")));
            }
            let (coordinates, sample) = (address.first().copied(), address.get(1).copied());
            Self { format, is_image: true, sample, ..Self::plain(ty, coordinates) }
        };
        Ok(Some(site))
    }

    fn plain(ty: &TextureType, coordinates: Option<Register>) -> Self {
        Self {
            asks_size: coordinates.is_none(),
            format: WHOLE,
            is_image: false,
            is_cube: ty.dim == Dim::Cube,
            coordinates,
            offset: None,
            sample: None,
            level: None,
        }
    }

    /// Only operations that don't depend on a sampler's state, which the host sets.
    fn sampler(ty: &TextureType, op: TextureOp, operands: &[Register]) -> Option<Self> {
        let (operands, offset) = match op {
            TextureOp::Size => {
                return Some(Self { level: operands.first().copied(), ..Self::plain(ty, None) });
            }
            TextureOp::Fetch { offset: false } => (operands, None),
            TextureOp::Fetch { offset: true } => {
                operands.split_last().map(|(&last, rest)| (rest, Some(last)))?
            }
            _ => return None,
        };
        let second = operands.get(1).copied();
        let (sample, level) = if ty.multisampled { (second, None) } else { (None, second) };
        Some(Self { offset, sample, level, ..Self::plain(ty, Some(*operands.first()?)) })
    }

    /// The number of the texel or sample that is addressed, if it exists.
    fn texel(&self, size: [u32; 4], registers: &[u64]) -> Option<usize> {
        let lane = |register: Option<Register>, lane: usize| {
            let at = register.and_then(|register| register.lanes().nth(lane));
            at.map_or(0, |at| Scalar::I32.int(registers[at]))
        };
        [2, 1, 0, 3].into_iter().try_fold(0_usize, |texel, axis| {
            let index = match axis {
                3 => lane(self.sample, 0),
                _ => lane(self.coordinates, axis) + lane(self.offset, axis),
            };
            let index = u32::try_from(index).ok().filter(|&index| index < size[axis])?;
            texel.checked_mul(size[axis] as usize)?.checked_add(index as usize)
        })
    }
}

impl Machine<'_> {
    pub(super) fn access_texture(
        &mut self,
        site: &AccessSite,
        texture: &TextureAccess,
        view: View,
        registers: &mut [u64],
    ) -> Result<(), Diagnostic> {
        if texture.level.is_some_and(|level| level.int(registers) != 0) {
            let message = "the interpreter's textures have only level 0";
            return Err(Diagnostic::unsupported(self.kernel[site.inst].span, message));
        }
        if texture.asks_size {
            let size =
                [view.size[0], view.size[1], view.size[2] / if texture.is_cube { 6 } else { 1 }];
            site.value.lanes().zip(size).for_each(|(at, length)| registers[at] = length.into());
            return Ok(());
        }
        let texels =
            self.objects.stores[view.buffer].words.get().len().saturating_sub(view.start) / 4;
        let Some(texel) = texture.texel(view.size, registers).filter(|&texel| texel < texels)
        else {
            if !texture.is_image {
                return Err(self.fault(site, registers, ", out of bounds: there is no such texel"));
            }
            // GL defines this for images: a store does nothing, and a load or an atomic gives zero.
            if !matches!(site.action, Action::Store) {
                registers[site.value.lanes()].fill(0);
            }
            return Ok(());
        };
        for (channel, at) in site.value.lanes().enumerate().take(4) {
            let position = view.start + 4 * texel + channel;
            let stored = matches!(site.action, Action::Store)
                .then(|| quantize(texture.format, channel, registers[at] as u32));
            self.touch(site, registers, (view.buffer, position), stored)?;
            let words = &mut self.objects.stores[view.buffer].words;
            match (stored, site.action) {
                (Some(word), _) => words.get_mut()[position] = word,
                (_, Action::Atomic(op)) => {
                    site.update(op, registers, &mut words.get_mut()[position..=position])
                }
                _ => {
                    registers[at] = quantize(texture.format, channel, words.get()[position]).into()
                }
            }
        }
        Ok(())
    }
}
