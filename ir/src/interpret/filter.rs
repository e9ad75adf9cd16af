//! Filtered reads and gathers, as OpenGL ES 3.1 defines them in its section on texture minification.
//!
//! A texture has one level, and one filter for magnifying and minifying. So a level of detail, a
//! bias and gradients change nothing.

use smallvec::{SmallVec, smallvec};

use super::access::AccessSite;
use super::accuracy::{self, OPEN, SUBTEXEL};
use super::data::{Texture, View};
use super::machine::Machine;
use crate::op::{Register, Registers};
use crate::{Diagnostic, Dim, Filter, Level, Offsets, Scalar, TextureOp, TextureType};

/// The texels of a gather's four lanes, from the lowest corner of their square.
const GATHERED: [[i64; 3]; 4] = [[0, 1, 0], [1, 1, 0], [1, 0, 0], [0, 0, 0]];

/// A position that is less certain than so many texels may give anything.
const MAX_REACH: f64 = 4.0;

/// A read of a texture at coordinates that are floats.
pub(super) struct Lookup {
    coordinates: Register,
    /// The coordinates that are filtered. A layer may follow them.
    axes: usize,
    is_arrayed: bool,
    is_normalized: bool,
    is_projective: bool,
    /// None, one for all texels, or one for each lane of a gather.
    offsets: Registers,
    is_gather: bool,
    /// The channel that a gather takes, unless that is the first.
    channel: Option<Register>,
    scalar: Scalar,
}

/// A position in texels, where the centre of the first is at one half.
type Position = [f64; 3];

/// The number of each texel that a lookup reads, with its weight.
type Taps = SmallVec<[(usize, f64); 8]>;

fn lane(register: Register, lane: usize, registers: &[u64]) -> f64 {
    register.lanes().nth(lane).map_or(0.0, |at| register.ty.scalar.float(registers[at]))
}

impl Lookup {
    /// `None` for cubes and for comparisons of depths, which need more state than a sampler has here.
    pub(super) fn new(ty: &TextureType, op: TextureOp, operands: &[Register]) -> Option<Self> {
        let (first, count, is_projective) = match op {
            _ if ty.shadow || ty.dim == Dim::Cube => return None,
            TextureOp::Gather(Offsets::None) => (1, 0, false),
            TextureOp::Gather(Offsets::One) => (1, 1, false),
            TextureOp::Gather(Offsets::Four) => (1, 4, false),
            TextureOp::Filter { projective, level, offset } => match level {
                Level::Base => (1, usize::from(offset), projective),
                Level::Exact => (2, usize::from(offset), projective),
                Level::Gradients => (3, usize::from(offset), projective),
            },
            _ => return None,
        };
        let is_gather = matches!(op, TextureOp::Gather(_));
        Some(Self {
            coordinates: *operands.first()?,
            axes: ty.axes().into(),
            is_arrayed: ty.arrayed,
            is_normalized: ty.dim != Dim::Rect,
            is_projective,
            offsets: operands.get(first..first + count)?.into(),
            is_gather,
            channel: operands.get(first + count).copied().filter(|_| is_gather),
            scalar: ty.scalar,
        })
    }

    fn is_linear(&self, texture: &Texture) -> bool {
        !self.is_gather && self.scalar.is_float() && texture.sampler.filter == Filter::Linear
    }

    /// The texels that one unit of a coordinate spans.
    fn scale(&self, axis: usize, texture: &Texture, registers: &[u64]) -> f64 {
        let last = self.coordinates.ty.lanes() - 1;
        let size = if self.is_normalized { texture.size[axis].into() } else { 1.0 };
        size / if self.is_projective { lane(self.coordinates, last, registers) } else { 1.0 }
    }

    fn position(&self, texture: &Texture, registers: &[u64]) -> Position {
        std::array::from_fn(|axis| {
            let coordinate = lane(self.coordinates, axis, registers);
            match axis < self.axes {
                true => coordinate * self.scale(axis, texture, registers),
                false => coordinate,
            }
        })
    }

    fn taps(&self, position: Position, texture: &Texture, registers: &[u64]) -> Taps {
        let texel = |corner: [i64; 3], offset: Option<&Register>| {
            (0..3).rfold(0, |texel: usize, axis| {
                let length = texture.size[axis];
                let index = if axis < self.axes {
                    let offset = offset.map_or(0.0, |&offset| lane(offset, axis, registers));
                    texture.sampler.wrap.apply(corner[axis].saturating_add(offset as i64), length)
                } else if axis == self.axes && self.is_arrayed {
                    // A layer is neither filtered nor wrapped.
                    ((position[axis] + 0.5) as u32).min(length - 1)
                } else {
                    0
                };
                texel * length as usize + index as usize
            })
        };
        if !self.is_gather && !self.is_linear(texture) {
            return smallvec![(
                texel(position.map(|x| x.floor() as i64), self.offsets.first()),
                1.0
            )];
        }
        let lowest = position.map(|x| (x - 0.5).floor());
        let corner =
            |step: [i64; 3]| [0, 1, 2].map(|at| (lowest[at] as i64).saturating_add(step[at]));
        if self.is_gather {
            let tap = |lane: usize| match &self.offsets[..] {
                four @ [_, _, _, _] => texel(corner([0; 3]), four.get(lane)),
                offsets => texel(corner(GATHERED[lane]), offsets.first()),
            };
            return (0..4).map(|lane| (tap(lane), 1.0)).collect();
        }
        let taps = (0..1_i64 << self.axes).map(|bits| {
            let step = [0, 1, 2].map(|axis| (bits >> axis) & 1);
            let weights = (0..self.axes).map(|axis| {
                let beyond = position[axis] - 0.5 - lowest[axis];
                if step[axis] == 1 { beyond } else { 1.0 - beyond }
            });
            (texel(corner(step), self.offsets.first()), weights.product())
        });
        // A texel without weight adds nothing, even if it is infinite.
        taps.filter(|tap: &(usize, f64)| tap.1 != 0.0).collect()
    }

    /// The channel that a lane of the result comes from, and the taps that it adds up.
    fn source<'t>(
        &self,
        lane: usize,
        taps: &'t Taps,
        registers: &[u64],
    ) -> (usize, &'t [(usize, f64)]) {
        match self.is_gather {
            true => {
                (self.channel.map_or(0, |it| it.int(registers) as usize % 4), &taps[lane..=lane])
            }
            false => (lane, taps),
        }
    }

    fn value(&self, taps: &Taps, words: &[u32], registers: &[u64]) -> [f64; 4] {
        std::array::from_fn(|lane| {
            let (channel, taps) = self.source(lane, taps, registers);
            let number = |texel: usize| self.scalar.float(words[4 * texel + channel].into());
            taps.iter().map(|&(texel, weight)| weight * number(texel)).sum()
        })
    }

    /// The positions among which a device's result has its extremes, if they are few.
    ///
    /// Between the centres of texels a result is linear or constant along each axis. So the ends of
    /// each range will do, with the centres between them.
    fn extremes(
        &self,
        texture: &Texture,
        registers: &[u64],
        radii: &[f64],
    ) -> Option<Vec<Position>> {
        let position = self.position(texture, registers);
        let radius = |lane: usize| self.coordinates.lanes().nth(lane).map_or(0.0, |at| radii[at]);
        let last = self.coordinates.ty.lanes() - 1;
        let relative = match self.is_projective {
            true => radius(last) / lane(self.coordinates, last, registers).abs(),
            false => 0.0,
        };
        let mut all = vec![position];
        for (axis, &x) in position.iter().enumerate().take(self.axes + usize::from(self.is_arrayed))
        {
            let mut reach = radius(axis) + 4.0 * accuracy::ulp(Scalar::F32, x);
            if axis < self.axes {
                reach += radius(axis) * (self.scale(axis, texture, registers).abs() - 1.0).max(0.0);
                reach += relative * x.abs() + SUBTEXEL;
            }
            if reach.is_nan() || reach > MAX_REACH {
                return None;
            }
            let centres = (x - reach - 0.5).ceil() as i64..=(x + reach - 0.5).floor() as i64;
            let stops = centres.map(|texel| texel as f64 + 0.5).chain([x - reach, x + reach]);
            let moved = |stop| {
                all.iter().map(move |&(mut position): &Position| {
                    position[axis] = stop;
                    position
                })
            };
            all = stops.flat_map(moved).collect();
        }
        Some(all)
    }
}

impl Machine<'_> {
    pub(super) fn look_up(
        &mut self,
        site: &AccessSite,
        lookup: &Lookup,
        view: View,
        registers: &mut [u64],
    ) -> Result<(), Diagnostic> {
        let texture = &view.texture;
        let texels = texture.size.iter().fold(1_usize, |all, &n| all.saturating_mul(n as usize));
        let words = self.objects.stores[view.buffer].words.get().len().saturating_sub(view.start);
        if texels == 0 || texels > words / 4 {
            return Err(self.fault(site, registers, ", which is not bound to a whole texture"));
        }
        let taps = lookup.taps(lookup.position(texture, registers), texture, registers);
        for &(texel, _) in &taps {
            for channel in 0..4 {
                self.touch(site, registers, (view.buffer, view.start + 4 * texel + channel), None)?;
            }
        }
        let words = &self.objects.stores[view.buffer].words.get()[view.start..];
        let value = lookup.value(&taps, words, registers);
        site.value.lanes().zip(value).for_each(|(at, x)| registers[at] = lookup.scalar.encode(x));
        Ok(())
    }

    /// How far a device may stray from each lane of a lookup that has just run.
    pub(super) fn bound_lookup(
        &self,
        site: &AccessSite,
        lookup: &Lookup,
        view: View,
        registers: &[u64],
        radii: &[f64],
    ) -> [f64; 4] {
        let (texture, store) = (&view.texture, &self.objects.stores[view.buffer]);
        let is_doubted = |register: &Register| register.lanes().any(|at| radii[at] > 0.0);
        if lookup.offsets.iter().chain(&lookup.channel).chain(&site.address).any(is_doubted) {
            return [OPEN; 4];
        }
        let rounds = self.probe.allows_rounding || is_doubted(&lookup.coordinates);
        let positions = match rounds {
            true => lookup.extremes(texture, registers, radii),
            false => Some(vec![lookup.position(texture, registers)]),
        };
        let Some(positions) = positions else { return [OPEN; 4] };
        let (words, mut result) = (&store.words.get()[view.start..], [0.0_f64; 4]);
        let blends = if lookup.is_linear(texture) { lookup.axes } else { 0 };
        for position in positions {
            let taps = lookup.taps(position, texture, registers);
            for (lane, other) in lookup.value(&taps, words, registers).into_iter().enumerate() {
                let (channel, taps) = lookup.source(lane, &taps, registers);
                let errors = taps.iter().map(|tap| 4 * tap.0 + channel).map(|word| {
                    let own = accuracy::reading(texture.format, channel, words[word], blends);
                    let own = if rounds && lookup.scalar.is_float() { own } else { 0.0 };
                    own + store.shadow.radius(view.start + word)
                });
                let own = lookup.scalar.float(registers[site.value.at + lane]);
                let radius =
                    if rounds { (other - own).abs() } else { 0.0 } + errors.fold(0.0, f64::max);
                let is_open = radius.is_nan() || (radius > 0.0 && !lookup.scalar.is_float());
                result[lane] = if is_open { OPEN } else { result[lane].max(radius) };
            }
        }
        result
    }
}
