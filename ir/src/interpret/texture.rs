//! Images and samplers: texel formats, loads, stores, atomics, sizes and unfiltered fetches.

use super::access::{AccessSite, Action};
use super::code::Lowering;
use super::data::View;
use super::filter::Lookup;
use super::machine::Machine;
use crate::op::Register;
use crate::{
    DataType, Diagnostic, Dim, ImageFormat, Inst, InstKind, Scalar, TextureOp, TextureType,
};

/// What an access to an image or a sampler needs beyond its [`AccessSite`].
pub(super) struct TextureAccess {
    pub(super) asks_size: bool,
    /// The format that an image states.
    format: Option<ImageFormat>,
    pub(super) lookup: Option<Lookup>,
    /// Whether it may miss the texture, as a shader may an image.
    may_miss: bool,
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
            Self::sampler(ty, op, &operands)
                .ok_or_else(|| refuse(format!("run `{op}` on such a texture")))?
        } else {
            let address = code.all_registers(&kernel.address(inst)[levels..]);
            let (coordinates, sample) = (address.first().copied(), address.get(1).copied());
            let may_miss = kernel[inst].kind.memory().is_some_and(|it| kernel[it].texels.is_none());
            Self { format: ty.format, may_miss, sample, ..Self::plain(ty, coordinates) }
        };
        Ok(Some(site))
    }

    fn plain(ty: &TextureType, coordinates: Option<Register>) -> Self {
        Self {
            asks_size: coordinates.is_none(),
            format: None,
            lookup: None,
            may_miss: false,
            is_cube: ty.dim == Dim::Cube,
            coordinates,
            offset: None,
            sample: None,
            level: None,
        }
    }

    fn sampler(ty: &TextureType, op: TextureOp, operands: &[Register]) -> Option<Self> {
        let (operands, offset) = match op {
            TextureOp::Size => {
                return Some(Self { level: operands.first().copied(), ..Self::plain(ty, None) });
            }
            TextureOp::Fetch { offset: false } => (operands, None),
            TextureOp::Fetch { offset: true } => {
                operands.split_last().map(|(&last, rest)| (rest, Some(last)))?
            }
            TextureOp::Levels | TextureOp::Samples => return None,
            TextureOp::Gather(_) | TextureOp::Filter { .. } => {
                let lookup = Some(Lookup::new(ty, op, operands)?);
                return Some(Self { lookup, ..Self::plain(ty, operands.first().copied()) });
            }
        };
        let second = operands.get(1).copied();
        let (sample, level) = if ty.multisampled { (second, None) } else { (None, second) };
        Some(Self { offset, sample, level, ..Self::plain(ty, Some(*operands.first()?)) })
    }

    /// The format that texels are converted to and from.
    pub(super) fn format(&self, view: &View) -> Option<ImageFormat> {
        self.format.or(view.texture.format)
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
        if let Some(lookup) = &texture.lookup {
            return self.look_up(site, lookup, view, registers);
        }
        if texture.level.is_some_and(|level| level.int(registers) != 0) {
            let message = "the interpreter's textures have only level 0";
            return Err(Diagnostic::unsupported(self.kernel[site.inst].span, message));
        }
        if texture.asks_size {
            let [width, height, depth, _] = view.texture.size;
            let size = [width, height, depth / if texture.is_cube { 6 } else { 1 }];
            site.value.lanes().zip(size).for_each(|(at, length)| registers[at] = length.into());
            return Ok(());
        }
        let texels =
            self.objects.stores[view.buffer].words.get().len().saturating_sub(view.start) / 4;
        let Some(texel) =
            texture.texel(view.texture.size, registers).filter(|&texel| texel < texels)
        else {
            if !texture.may_miss {
                return Err(self.fault(site, registers, ", out of bounds: there is no such texel"));
            }
            // GL defines this for images: a store does nothing, and a load or an atomic gives zero.
            if !matches!(site.action, Action::Store) {
                registers[site.value.lanes()].fill(0);
            }
            return Ok(());
        };
        let format = texture.format(&view);
        let round = |channel, word| format.map_or(word, |format| format.round(channel, word));
        for (channel, at) in site.value.lanes().enumerate().take(4) {
            let position = view.start + 4 * texel + channel;
            let stored =
                matches!(site.action, Action::Store).then(|| round(channel, registers[at] as u32));
            self.touch(site, registers, (view.buffer, position), stored)?;
            let words = &mut self.objects.stores[view.buffer].words;
            match (stored, site.action) {
                (Some(word), _) => words.get_mut()[position] = word,
                (_, Action::Atomic(op)) => {
                    site.update(op, registers, words.get_mut(), 4 * position)
                }
                _ => registers[at] = round(channel, words.get()[position]).into(),
            }
        }
        Ok(())
    }
}
