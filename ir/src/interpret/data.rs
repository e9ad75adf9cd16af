//! What a host gives a dispatch: buffers, textures, uniforms and the group count.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use crate::{
    Constant, DataType, Diagnostic, ImageFormat, Kernel, Launch, Layout, Memory, MemoryData,
    Packing, Sampler, Space,
};

/// A point where a host binds a buffer or a texture.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Binding {
    /// For storage blocks and ndarrays.
    Storage(u32),
    /// For uniform blocks.
    UniformBlock(u32),
    /// For atomic counters.
    Counters(u32),
    /// An image unit.
    Image(u32),
    /// A texture unit.
    Texture(u32),
    /// For a resource of any kind in a set other than 0.
    InSet {
        /// The descriptor set.
        set: u32,
        /// The binding within it.
        binding: u32,
    },
    /// For a memory that states no binding: a block's type name, or another memory's own name.
    /// The elements of an array of blocks or textures are `name`, `name[1]` and so on.
    Named(String),
}

impl Binding {
    /// The binding of a memory, if a host binds it. For an array, that of its first element.
    pub fn of(memory: &MemoryData) -> Option<Self> {
        Self::of_element(memory, 0)
    }

    /// The binding of one element of an array of blocks or textures.
    pub fn of_element(memory: &MemoryData, element: u32) -> Option<Self> {
        let numbered = match memory.space {
            Space::Buffer(_) | Space::Ndarray(_) => Self::Storage,
            Space::UniformBlock(_) => Self::UniformBlock,
            Space::Counter { .. } => Self::Counters,
            Space::Image => Self::Image,
            Space::Texture => Self::Texture,
            Space::Local | Space::Table | Space::Shared | Space::Pointee { .. } => return None,
            Space::Uniform | Space::PushConstant(_) | Space::Override { .. } => return None,
        };
        let name = match (&memory.space, memory.ty.peel_arrays().0) {
            (Space::Buffer(_) | Space::UniformBlock(_), DataType::Struct(block)) => &block.name,
            _ => &memory.name,
        };
        Some(match memory.binding {
            Some(first) if memory.set != 0 => {
                Self::InSet { set: memory.set, binding: first.saturating_add(element) }
            }
            Some(first) => numbered(first.saturating_add(element)),
            None if element == 0 => Self::Named(name.clone()),
            None => Self::Named(format!("{name}[{element}]")),
        })
    }
}

impl fmt::Display for Binding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Storage(number) => write!(f, "storage binding {number}"),
            Self::UniformBlock(number) => write!(f, "uniform binding {number}"),
            Self::Counters(number) => write!(f, "counter binding {number}"),
            Self::Image(number) => write!(f, "image unit {number}"),
            Self::Texture(number) => write!(f, "texture unit {number}"),
            Self::InSet { set, binding } => write!(f, "binding {binding} of set {set}"),
            Self::Named(name) => write!(f, "the binding of `{name}`"),
        }
    }
}

/// The part of a buffer that a binding sees: from a word to the end.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct View {
    pub(super) buffer: usize,
    pub(super) start: usize,
    /// Its size is zero for other buffers.
    pub(super) texture: Texture,
}

/// What a host states about an image or a texture, besides its texels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Texture {
    /// The texels along each of three coordinates, then the samples of a texel, with 1 for what
    /// doesn't apply. Layers and a cube's faces count along the last coordinate that the type has.
    pub size: [u32; 4],
    /// How a device stores the texels. Without one, it keeps their words as they are.
    pub format: Option<ImageFormat>,
    /// How it is filtered and wrapped. Only sampling and gathering ask.
    pub sampler: Sampler,
}

impl Texture {
    /// One of this [size](Self::size), with no format and the default sampler.
    pub fn new(size: [u32; 4]) -> Self {
        Self { size, ..Self::default() }
    }
}

impl From<[u32; 4]> for Texture {
    fn from(size: [u32; 4]) -> Self {
        Self::new(size)
    }
}

/// The inputs of a dispatch, and afterwards its outputs. Clones share each buffer until one changes it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Data {
    /// The workgroups along x, y and z, for a kernel that leaves them to the host. At first, one.
    pub groups: [u32; 3],
    /// The invocations in a subgroup: a power of two, at most 128. At first, 32. A workgroup is
    /// divided into subgroups in the order of its local indices.
    pub subgroup_size: u32,
    pub(super) buffers: Vec<Arc<Vec<u32>>>,
    pub(super) views: BTreeMap<Binding, View>,
    uniforms: BTreeMap<String, Vec<Constant>>,
    packings: BTreeMap<Binding, Packing>,
}

impl Default for Data {
    fn default() -> Self {
        let (buffers, views, uniforms, packings) = Default::default();
        Self { groups: [1; 3], subgroup_size: 32, buffers, views, uniforms, packings }
    }
}

impl Data {
    /// Binds a new buffer of 32-bit words.
    pub fn bind(&mut self, binding: Binding, words: impl IntoIterator<Item = u32>) -> &mut Self {
        self.bind_texture(binding, [0; 4], words)
    }

    /// Binds a new image or texture of one level, from a [`Texture`] or just its size.
    ///
    /// Each sample is four words, as a kernel loads them, whatever the format. If there is a format,
    /// they are [rounded](ImageFormat::round) to it, so that they are what a device would hold.
    pub fn bind_texture(
        &mut self,
        binding: Binding,
        texture: impl Into<Texture>,
        words: impl IntoIterator<Item = u32>,
    ) -> &mut Self {
        let (texture, mut words) = (texture.into(), Vec::from_iter(words));
        if let Some(format) = texture.format {
            words.iter_mut().enumerate().for_each(|(at, word)| *word = format.round(at % 4, *word));
        }
        self.views.insert(binding, View { buffer: self.buffers.len(), start: 0, texture });
        self.buffers.push(Arc::new(words));
        self
    }

    /// The size, format and sampler of what is bound, if that is an image or a texture.
    pub fn texture(&self, binding: &Binding) -> Option<Texture> {
        self.views.get(binding).map(|view| view.texture).filter(|it| it.size != [0; 4])
    }

    /// Names a word of what a binding sees, for a message: by its texel, if it has one.
    pub fn word_name(&self, binding: &Binding, word: usize) -> String {
        let Some(texture) = self.texture(binding) else { return format!("word {word}") };
        let [width, height, depth, samples] = texture.size.map(|length| length.max(1) as usize);
        let (texel, channel) = (word / 4 / samples, ["red", "green", "blue", "alpha"][word % 4]);
        let layer = if depth > 1 { format!(", {}", texel / width / height) } else { String::new() };
        format!("the {channel} of texel ({}, {}{layer})", texel % width, texel / width % height)
    }

    /// Changes how a bound texture is filtered and wrapped.
    pub fn set_sampler(&mut self, binding: &Binding, sampler: Sampler) -> &mut Self {
        self.views.get_mut(binding).into_iter().for_each(|view| view.texture.sampler = sampler);
        self
    }

    /// Binds what `other` sees once more, without its first `offset` words.
    ///
    /// # Panics
    /// If nothing is bound to `other`.
    pub fn alias(&mut self, binding: Binding, other: &Binding, offset: usize) -> &mut Self {
        let view = *self.views.get(other).unwrap_or_else(|| panic!("nothing is bound to {other}"));
        self.views.insert(binding, View { start: view.start.saturating_add(offset), ..view });
        self
    }

    /// Sets a uniform outside any block, such as an extent. Numbers convert to its scalar type.
    pub fn set(&mut self, name: &str, value: impl Into<Constant>) -> &mut Self {
        self.set_all(name, [value.into()])
    }

    /// Sets a uniform array or struct to values in declaration order. The rest are zero.
    pub fn set_all(&mut self, name: &str, values: impl IntoIterator<Item = Constant>) -> &mut Self {
        self.uniforms.insert(name.to_owned(), values.into_iter().collect());
        self
    }

    /// States the rule by which a driver has laid out a `shared` or `packed` block.
    pub fn set_packing(&mut self, block: &MemoryData, packing: Packing) -> &mut Self {
        self.packings.extend(Binding::of(block).map(|binding| (binding, packing)));
        self
    }

    /// Where a memory's data lies: by its own rule, or by the driver's where it leaves that open.
    pub fn layout(&self, memory: &MemoryData) -> Layout {
        let declared = Layout::of(memory);
        let chosen = || self.packings.get(&Binding::of(memory)?).copied();
        if declared.is_open() { chosen().map_or(declared, Layout::new) } else { declared }
    }

    /// The words that a binding sees.
    pub fn words(&self, binding: &Binding) -> Option<&[u32]> {
        let view = self.views.get(binding)?;
        Some(self.buffers[view.buffer].get(view.start..).unwrap_or_default())
    }

    /// The words that a binding sees, for changing.
    pub fn words_mut(&mut self, binding: &Binding) -> Option<&mut [u32]> {
        let view = self.views.get(binding)?;
        Some(
            Arc::make_mut(&mut self.buffers[view.buffer]).get_mut(view.start..).unwrap_or_default(),
        )
    }

    /// Each binding in order, with the number of its buffer and the word where its view starts.
    pub fn bindings(&self) -> impl Iterator<Item = (&Binding, usize, usize)> {
        self.views.iter().map(|(binding, view)| (binding, view.buffer, view.start))
    }

    /// The words of all buffers and textures.
    pub fn word_count(&self) -> usize {
        self.buffers.iter().map(|buffer| buffer.len()).sum()
    }

    /// The steps after which one workgroup may be taken not to end: enough for some work on each word.
    pub fn patience(&self) -> u64 {
        (1 << 28) + 256 * self.word_count() as u64
    }

    /// The values of a uniform, if it was set.
    pub fn uniform(&self, name: &str) -> Option<&[Constant]> {
        self.uniforms.get(name).map(Vec::as_slice)
    }

    /// Each uniform that was set, in the order of their names.
    pub fn uniforms(&self) -> impl Iterator<Item = (&str, &[Constant])> {
        self.uniforms.iter().map(|(name, values)| (&name[..], &values[..]))
    }

    /// The workgroups to dispatch: as many as a `forall` needs, and otherwise [`groups`](Self::groups).
    ///
    /// # Errors
    /// A uniform that the count depends on has no value, or no `i32` holds the count.
    pub fn group_count(&self, kernel: &Kernel) -> Result<[u32; 3], Diagnostic> {
        let Launch::Forall { counts, tile, .. } = &kernel.launch else { return Ok(self.groups) };
        let number = |uniform: Memory| self.number(&kernel[uniform]);
        let [x, y, z] = counts.each_ref().map(|count| {
            count.try_evaluate(&number)?;
            let iterations = count.iterations(&|uniform| number(uniform).unwrap_or(0));
            iterations.map_err(|cause| Diagnostic::error(crate::Span::NONE, cause))
        });
        Ok(Launch::groups([x?, y?, z?], *tile))
    }

    /// The values of a uniform or a table.
    pub(super) fn values<'a>(
        &'a self,
        memory: &'a MemoryData,
    ) -> Result<&'a [Constant], Diagnostic> {
        match self.uniforms.get(&memory.name) {
            Some(values) if memory.space != Space::Table => Ok(values),
            _ if !memory.initial.is_empty() => Ok(&memory.initial),
            _ => {
                Err(Diagnostic::error(memory.span, format!("`{}` was given no value", memory.name)))
            }
        }
    }

    /// The value of an `i32` uniform.
    pub(super) fn number(&self, memory: &MemoryData) -> Result<i32, Diagnostic> {
        Ok(self.values(memory)?.first().map_or(0, |value| value.float(0) as i32))
    }
}
