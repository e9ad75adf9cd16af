//! An array in a kernel's memory, on its way back to the user.

use kerneline::ir::interpret::read_lane;
use kerneline::ir::{Constant, Ndarray, Order, Scalar, Space};
use kerneline::runtime::Npy;

use super::Result;
use super::slot::Slot;

/// The most numbers of one array that are printed.
const MAX_SHOWN: usize = 64;

pub struct Results<'a> {
    slot: &'a Slot<'a>,
    words: &'a [u32],
    /// The elements of its open array.
    length: usize,
    shape: Vec<usize>,
    /// The leading axes that lie in memory in reverse.
    reversed: usize,
}

impl<'a> Results<'a> {
    /// What a slot holds in a buffer, in the `wanted` shape if that has as many numbers.
    pub fn new(slot: &'a Slot, words: &'a [u32], wanted: Option<Vec<usize>>) -> Self {
        let count = |shape: &[usize]| shape.iter().product::<usize>();
        // Small elements need not fill the last word.
        let most = slot.length_in(words.len());
        let stated = wanted.as_ref().and_then(|wanted| slot.length_for(count(wanted)).ok());
        let length = stated.filter(|&length| slot.end(length) == slot.end(most)).unwrap_or(most);
        let own = slot.shape(length);
        let wanted = wanted.filter(|wanted| count(wanted) == count(&own));
        let reversed = match &slot.memory.space {
            Space::Ndarray(Ndarray { order: Order::Fortran, extents, .. }) if wanted.is_some() => {
                extents.len()
            }
            _ => 0,
        };
        Self { slot, words, length, shape: wanted.unwrap_or(own), reversed }
    }

    /// Visits each number, with its position in C order.
    fn for_each(&self, mut visit: impl FnMut(usize, Constant)) {
        let (outer, lanes) = self.shape.split_at(self.reversed);
        let (width, mut next) = (lanes.iter().product::<usize>(), 0);
        self.slot.for_each_lane(self.length, |scalar, byte| {
            let is_there = byte + scalar.bytes() as usize <= 4 * self.words.len();
            let bits = if is_there { read_lane(self.words, byte, scalar) } else { 0 };
            let step = |(position, rest): (usize, usize), &extent: &usize| {
                (position * extent + rest % extent, rest / extent)
            };
            let position = outer.iter().fold((0, next / width), step).0 * width + next % width;
            visit(position, Constant::from_bits(scalar.into(), [bits]));
            next += 1;
        });
    }

    /// The contents of a `.npy` file. Numbers of several types become `float64`.
    pub fn to_npy(&self) -> Result<Vec<u8>> {
        let (common, mut bytes) = (self.slot.scalar(), Vec::new());
        let scalar = common.unwrap_or(Scalar::F64);
        Npy::write_header(scalar, &self.shape, &mut bytes)?;
        let (start, width) = (bytes.len(), scalar.bytes() as usize);
        bytes.resize(start + width * self.shape.iter().product::<usize>(), 0);
        self.for_each(|position, number| {
            let bits = if common.is_some() { number.bits()[0] } else { number.float(0).to_bits() };
            let place = &mut bytes[start + position * width..][..width];
            match width {
                1 => place[0] = bits as u8,
                2 => place.copy_from_slice(&(bits as u16).to_ne_bytes()),
                4 => place.copy_from_slice(&(bits as u32).to_ne_bytes()),
                _ => place.copy_from_slice(&bits.to_ne_bytes()),
            }
        });
        Ok(bytes)
    }

    /// The shape and the first numbers, on one line.
    pub fn summary(&self) -> String {
        let count = self.shape.iter().product::<usize>();
        let mut shown = vec![String::new(); count.min(MAX_SHOWN)];
        self.for_each(|position, number| {
            if let Some(text) = shown.get_mut(position) {
                *text = match number.ty().scalar {
                    Scalar::F16 | Scalar::F32 => (number.float(0) as f32).to_string(),
                    Scalar::F64 => number.float(0).to_string(),
                    _ => number.wide(0).to_string(),
                };
            }
        });
        let more = if count > MAX_SHOWN { " ..." } else { "" };
        format!("{:?} = {}{more}", self.shape, shown.join(" "))
    }
}
