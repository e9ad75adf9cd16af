//! Makes up inputs for a kernel: the same for the same seed, on every machine.

use std::collections::BTreeSet;
use std::sync::Arc;

use fastrand::Rng;

use super::address::{for_each_value, write_lane};
use super::objects::{self, MAX_WORDS};
use super::{Binding, Data, Texture};
use crate::{
    Constant, DataType, Diagnostic, Dim, Encoding, Extent, ImageFormat, Kernel, Layout, Memory,
    MemoryData, Ndarray, Order, Scalar, Space, TextureType, Type,
};

/// The least length of an array that only its buffer bounds.
const OPEN_LENGTH: u32 = 256;

/// The texels along each axis of a texture that has no extents.
const TEXTURE_SIZE: u32 = 16;

/// Seeded with a name too, so that one memory's values don't depend on the others.
struct Numbers(Rng);

impl Numbers {
    fn new(seed: u64, name: &str) -> Self {
        let absorb = |mut rng: Rng, byte| Rng::with_seed(rng.u64(..) ^ u64::from(byte));
        Self(name.bytes().fold(Rng::with_seed(seed), absorb))
    }

    fn below(&mut self, bound: i32) -> i32 {
        self.0.i32(0..bound)
    }

    /// Integers from `least` on can serve as indices and counts. Sums of the floats stay exact.
    fn value(&mut self, ty: Type, least: i32) -> Constant {
        let lanes = std::iter::repeat_with(|| match ty.scalar {
            Scalar::Bool => self.below(2).into(),
            Scalar::Sint(_) | Scalar::Uint(_) => (least + self.below(8)).into(),
            Scalar::Pointer(_) | Scalar::Matrix(_) => 0.0,
            Scalar::Float(_) => f64::from(self.below(65) - 32) / 8.0,
        });
        Constant::from_floats(ty, lanes)
    }
}

impl Data {
    /// Made-up inputs for one workgroup of a kernel, or for a whole `forall`. See [`fill`](Self::fill).
    pub fn sample(kernel: &Kernel, seed: u64) -> Self {
        let mut data = Self::default();
        data.fill(kernel, seed);
        data
    }

    /// Makes up every input of a kernel that is not yet given.
    ///
    /// Extents are from 5 to 12, integer uniforms from 1 to 8, integers in buffers from 0 to 7, and
    /// floats are eighths from -4 to 4, or in texels 64ths from 0 to 1. An array of unknown length gets four elements for each
    /// invocation of [`groups`](Self::groups), and 256 more. No two bindings overlap.
    pub fn fill(&mut self, kernel: &Kernel, seed: u64) -> &mut Self {
        for memory in kernel.memories.values() {
            if let Some(ndarray) = memory.shape() {
                self.fill_shape(kernel, ndarray, seed);
            }
        }
        for memory in kernel.memories.values() {
            if memory.is_set_by_value() && self.values(memory).is_err() {
                self.fill_uniform(memory, seed);
            }
        }
        // Of several views of one binding, the first gives the values and the longest the length.
        let given: BTreeSet<Binding> = (kernel.memories.values().flat_map(objects::bindings))
            .filter(|binding| self.views.contains_key(binding))
            .collect();
        for memory in kernel.memories.values().filter(|memory| !memory.is_temporary()) {
            for binding in objects::bindings(memory).filter(|binding| !given.contains(binding)) {
                let numbers = &mut Numbers::new(seed, &binding.to_string());
                match memory.ty.peel_arrays().0 {
                    DataType::Image(ty) | DataType::Sampler(ty) => {
                        let size = memory.texels.as_ref().map(|it| self.size_of(kernel, it));
                        self.fill_texture(binding, ty, size, numbers);
                    }
                    _ => self.extend(binding, self.contents(kernel, memory, numbers)),
                }
            }
        }
        self
    }

    /// Binds the kernel's temporaries, unless an earlier dispatch has. They start with words that no
    /// right result comes from: a NaN, or an integer far out of any range.
    pub(super) fn allocate_temporaries(&mut self, kernel: &Kernel) -> Result<(), Diagnostic> {
        for memory in kernel.memories.values().filter(|memory| memory.is_temporary()) {
            let Some(ndarray) = memory.shape() else { continue };
            for extent in ndarray.geometry().extents {
                if let extent @ ..0 = extent.try_evaluate(&|it| self.number(&kernel[it]))? {
                    let cause = format!("`{}` can't have the extent {extent}", memory.name);
                    return Err(Diagnostic::error(memory.span, cause));
                }
            }
            let (element, texture) = match memory.ty.peel_arrays().0 {
                DataType::Image(ty) => (ty.texel().into(), self.size_of(kernel, ndarray)),
                element => (element.clone(), [0; 4]),
            };
            let ty = DataType::array(element, Some(self.span(kernel, ndarray)));
            let length = objects::size(&MemoryData { ty, ..memory.clone() })?;
            for binding in objects::bindings(memory) {
                if self.words(&binding).is_none_or(|words| words.len() < length) {
                    self.bind_texture(binding, texture, vec![0x7ffa_dead; length]);
                }
            }
        }
        Ok(())
    }

    /// The value of an `i32` uniform, which becomes `default` if it has none.
    fn number_or(&mut self, uniform: &MemoryData, default: i32) -> i32 {
        self.number(uniform).unwrap_or_else(|_| {
            self.set(&uniform.name, default);
            default
        })
    }

    fn fill_shape(&mut self, kernel: &Kernel, ndarray: &Ndarray, seed: u64) {
        let any = |uniform: Memory| Numbers::new(seed, &kernel[uniform].name).below(8);
        // Strides leave gaps, so that a kernel that ignores them goes wrong.
        let mut stride = 2;
        for (axis, extent) in ndarray.extents.iter().enumerate().rev() {
            let length = match *extent {
                Extent::Fixed(length) => length as i32,
                Extent::Named(uniform) => self.number_or(&kernel[uniform], 5 + any(uniform)),
                Extent::Formula(ref formula) => {
                    let mut formula = formula.clone();
                    formula
                        .for_each_uniform(&mut |it| _ = self.number_or(&kernel[*it], 5 + any(*it)));
                    formula.evaluate(&|uniform| self.number(&kernel[uniform]).unwrap_or(0))
                }
            };
            if let Order::Strided(strides) = &ndarray.order {
                let own = self.number_or(&kernel[strides[axis]], stride);
                stride = own.saturating_mul(length).saturating_add(1);
            }
        }
        if let Some(offset) = ndarray.offset {
            self.number_or(&kernel[offset], 1 + any(offset));
        }
    }

    fn fill_uniform(&mut self, memory: &MemoryData, seed: u64) {
        let (mut numbers, mut values) = (Numbers::new(seed, &memory.name), Vec::new());
        if objects::size(memory).is_ok() {
            for_each_value(&memory.ty, Layout::of(memory), 0, &mut |ty, _| {
                values.push(numbers.value(ty, 1));
            });
        }
        self.set_all(&memory.name, values);
    }

    /// The size of a texture with these extents.
    fn size_of(&self, kernel: &Kernel, texels: &Ndarray) -> [u32; 4] {
        let (mut size, number) = ([1; 4], |it: Memory| self.number(&kernel[it]).unwrap_or(0));
        for (length, extent) in size.iter_mut().zip(texels.geometry().extents.iter().rev()) {
            *length = extent.evaluate(&number).max(0) as u32;
        }
        size
    }

    /// The texels are left out if there would be too many.
    fn fill_texture(
        &mut self,
        binding: Binding,
        ty: &TextureType,
        stated: Option<[u32; 4]>,
        numbers: &mut Numbers,
    ) {
        let mut size = [1, 1, 1, if ty.multisampled { 4 } else { 1 }];
        size[..ty.coordinates().lanes()].fill(TEXTURE_SIZE);
        if ty.dim == Dim::Cube {
            size[2] = if ty.arrayed { 12 } else { 6 };
        }
        let size = stated.unwrap_or(size);
        let length = size.iter().fold(4_usize, |words, &n| words.saturating_mul(n as usize));
        let words = (0..if length <= MAX_WORDS { length } else { 0 }).map(|_| match ty.scalar {
            Scalar::F32 => (numbers.below(65) as f32 / 64.0).to_bits(),
            _ => numbers.below(8) as u32,
        });
        // Halves hold the made-up floats exactly, and every device can filter them.
        let halves = ty.scalar.is_float().then(|| ImageFormat::new(4, 16, Encoding::Float));
        let texture = Texture { format: ty.format.or(halves), ..Texture::new(size) };
        self.bind_texture(binding, texture, words);
    }

    /// The words of one binding of a memory. Empty if there would be too many.
    fn contents(&self, kernel: &Kernel, memory: &MemoryData, numbers: &mut Numbers) -> Vec<u32> {
        let (element, layout) = (memory.ty.peel_arrays().0, self.layout(memory));
        let sizes = self.groups.iter().chain(&kernel.workgroup);
        let invocations = sizes.fold(4, |product: u32, &size| product.saturating_mul(size));
        let open_length = invocations.saturating_add(OPEN_LENGTH);
        let (ty, first) = match &memory.space {
            Space::Ndarray(ndarray) => (element.clone().array(Some(self.span(kernel, ndarray))), 0),
            Space::Counter { offset } => (memory.ty.clone(), *offset as usize),
            _ => (element.closed(open_length), 0),
        };
        let length = layout.size(&ty).saturating_add(first as u64).div_ceil(4);
        if length > MAX_WORDS as u64 {
            return Vec::new();
        }
        let mut words = vec![0; length as usize];
        for_each_value(&ty, layout, first, &mut |ty, positions| {
            for (&bits, at) in numbers.value(ty, 0).bits().iter().zip(positions) {
                write_lane(&mut words, at, ty.scalar, bits);
            }
        });
        words
    }

    /// The elements that a buffer needs to hold an ndarray.
    fn span(&self, kernel: &Kernel, ndarray: &Ndarray) -> u32 {
        let number = |uniform: Memory| self.number(&kernel[uniform]).unwrap_or(0);
        ndarray.geometry().span(|count| count.evaluate(&number)).end.clamp(0, u32::MAX.into())
            as u32
    }

    /// Binds `words`, or adds those that lie beyond the end of what is bound.
    fn extend(&mut self, binding: Binding, words: Vec<u32>) {
        match self.views.get(&binding) {
            Some(view) => {
                let buffer = Arc::make_mut(&mut self.buffers[view.buffer]);
                buffer.extend(words.get(buffer.len()..).unwrap_or_default());
            }
            None => _ = self.bind(binding, words),
        }
    }
}
