//! The words behind each memory while a kernel runs.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::address::{for_each_value, write_lane};
use super::data::View;
use super::race::Witnesses;
use super::shadow::{Shadow, Shadows};
use super::{Binding, Data, Object};
use crate::{Constant, DataType, Diagnostic, Kernel, Layout, Memory, MemoryData, Op, Space};

/// The most words in a memory that the interpreter allocates.
pub(super) const MAX_WORDS: usize = 1 << 26;

/// The most bindings in one array of blocks or textures.
const MAX_BINDINGS: u32 = 1 << 10;

/// A host's buffer, a shared memory, a uniform or a table.
#[derive(Default)]
pub(super) struct Store {
    pub(super) words: Words,
    /// For a host's buffer, its number in the data.
    pub(super) buffer: Option<usize>,
    /// Its number in the trace. `None` for uniforms and tables, which are not traffic.
    pub(super) traced: Option<u32>,
    /// The last step that writes it, if any does.
    pub(super) last_write: Option<usize>,
    pub(super) shadow: Shadow,
    pub(super) witnesses: Witnesses,
    /// For each kind of access and each word, the last stretch that the trace has it in, from 1.
    pub(super) last_traced: [Vec<u32>; 3],
    /// The words that each write can reach, with the last step that reaches just those.
    pub(super) writes: Vec<(Range<usize>, usize)>,
    /// Where a device might write other words than this run does.
    pub(super) strays: Vec<Range<usize>>,
}

impl Store {
    pub(super) fn add_write(&mut self, words: Range<usize>, step: usize) {
        self.last_write = Some(step);
        self.writes.retain(|write| write.0 != words);
        self.writes.push((words, step));
    }

    pub(super) fn has_strays_at(&self, word: usize) -> bool {
        self.strays.iter().any(|words| words.contains(&word))
    }
}

/// The words of a store. A buffer that the kernel only reads is not copied.
pub(super) enum Words {
    Lent(Arc<Vec<u32>>),
    Own(Vec<u32>),
}

impl Default for Words {
    fn default() -> Self {
        Self::Own(Vec::new())
    }
}

impl Words {
    pub(super) fn get(&self) -> &[u32] {
        match self {
            Self::Lent(words) => words,
            Self::Own(words) => words,
        }
    }

    pub(super) fn get_mut(&mut self) -> &mut [u32] {
        match self {
            Self::Lent(words) => Arc::make_mut(words).as_mut_slice(),
            Self::Own(words) => words,
        }
    }
}

/// Where a memory lies.
#[derive(Clone)]
pub(super) enum Home {
    /// In each invocation's own words, from this one on.
    Local(usize),
    /// In a store for each of its bindings. A view's `buffer` is the number of the store.
    Stores(SmallVec<[View; 1]>),
}

/// The stores that a kernel uses.
#[derive(Default)]
pub(super) struct Objects {
    pub(super) stores: Vec<Store>,
    /// What the traced stores are.
    pub(super) traced: Vec<Object>,
    /// The words that each invocation's local memories take.
    pub(super) local_words: usize,
    /// The most parts into which the kernel's accesses divide a word.
    pub(super) parts: usize,
    homes: SecondaryMap<Memory, Option<Home>>,
    /// The store of each of the host's buffers.
    of_buffer: FxHashMap<usize, usize>,
}

impl Objects {
    /// Takes the host's buffers, with what earlier dispatches have noted of their words.
    pub(super) fn borrow(&mut self, data: &mut Data, shadows: &mut Shadows) {
        for store in &mut self.stores {
            let Some(buffer) = store.buffer else { continue };
            let words = std::mem::take(&mut data.buffers[buffer]);
            store.shadow = shadows.remove(&buffer).unwrap_or_default();
            store.words = if store.last_write.is_some() {
                store.shadow.start_dispatch(words.len());
                Words::Own(Arc::unwrap_or_clone(words))
            } else {
                Words::Lent(words)
            };
        }
    }

    /// Returns the buffers after a dispatch, of which perhaps only a part has run.
    pub(super) fn give_back(self, data: &mut Data, shadows: &mut Shadows, is_partial: bool) {
        for mut store in self.stores {
            let Some(buffer) = store.buffer else { continue };
            store.strays.into_iter().for_each(|words| store.shadow.doubt_strays(words));
            if is_partial && store.last_write.is_some() {
                store.shadow.forget_the_rest();
            }
            shadows.insert(buffer, store.shadow);
            data.buffers[buffer] = match store.words {
                Words::Lent(words) => words,
                Words::Own(words) => Arc::new(words),
            };
        }
    }

    /// Forgets what the last workgroup left in shared memory.
    pub(super) fn start_group(&mut self) {
        for store in self.stores.iter_mut().filter(|store| store.buffer.is_none()) {
            store.shadow.is_set.iter_mut().for_each(|is_set| is_set.fill(false));
            store.shadow.updates.fill(0);
            store.strays.clear();
        }
    }

    /// Where a memory lies. It gets its room when it is first asked for.
    pub(super) fn home(
        &mut self,
        kernel: &Kernel,
        data: &Data,
        memory: Memory,
    ) -> Result<Home, Diagnostic> {
        if let Some(home) = &self.homes[memory] {
            return Ok(home.clone());
        }
        let declared = &kernel[memory];
        let home = match declared.space {
            Space::Pointee { .. } => {
                return Err(Diagnostic::unsupported(
                    declared.span,
                    "the interpreter can't follow buffer references",
                ));
            }
            Space::Local => {
                let start = self.local_words;
                self.local_words += size(declared)?;
                Home::Local(start)
            }
            Space::Shared => {
                let length = size(declared)?;
                let earlier = kernel.memories.values().take(memory.as_u32() as usize);
                let namesakes = earlier
                    .filter(|other| other.space == Space::Shared && other.name == declared.name);
                let traced = Some(self.traced.len() as u32);
                self.traced.push(Object::Shared(declared.name.clone(), namesakes.count()));
                let mut shadow = Shadow { is_set: Some(vec![false; length]), ..Shadow::default() };
                shadow.start_dispatch(length);
                let words = Words::Own(vec![0; length]);
                self.add(Store { words, shadow, traced, ..Store::default() })
            }
            Space::Table | Space::Uniform | Space::PushConstant(_) | Space::Override { .. } => {
                let words = Words::Own(pack(declared, data.values(declared)?)?);
                self.add(Store { words, ..Store::default() })
            }
            _ => Home::Stores(
                views(declared, data)?.into_iter().map(|view| self.adopt(view)).collect(),
            ),
        };
        Ok(self.homes[memory].insert(home).clone())
    }

    /// Turns a view of a host's buffer into one of its store.
    fn adopt(&mut self, view: View) -> View {
        let store = self.of_buffer.entry(view.buffer).or_insert_with(|| {
            let (buffer, traced) = (Some(view.buffer), Some(self.traced.len() as u32));
            self.traced.push(Object::Buffer(view.buffer));
            self.stores.push(Store { buffer, traced, ..Store::default() });
            self.stores.len() - 1
        });
        View { buffer: *store, ..view }
    }

    fn add(&mut self, store: Store) -> Home {
        self.stores.push(store);
        Home::Stores(smallvec![View { buffer: self.stores.len() - 1, ..View::default() }])
    }
}

/// The binding of each element of a memory, which has several if it is an array of blocks or textures.
pub(super) fn bindings(memory: &MemoryData) -> impl Iterator<Item = Binding> {
    let (mut ty, mut count) = (&memory.ty, 1_u32);
    for _ in 0..memory.binding_levels() {
        if let DataType::Array(element, length) = ty {
            (ty, count) = (element, count.saturating_mul(length.unwrap_or(1)));
        }
    }
    (0..count.min(MAX_BINDINGS)).filter_map(|element| Binding::of_element(memory, element))
}

/// The numbers of the buffers that a kernel has an instruction to write.
pub(super) fn written_buffers(kernel: &Kernel, data: &Data) -> BTreeSet<usize> {
    kernel
        .interface()
        .written()
        .map(|memory| &kernel[memory])
        .flat_map(bindings)
        .filter_map(|binding| Some(data.views.get(&binding)?.buffer))
        .collect()
}

fn views(memory: &MemoryData, data: &Data) -> Result<SmallVec<[View; 1]>, Diagnostic> {
    let view = |binding: Binding| {
        data.views.get(&binding).copied().ok_or_else(|| {
            let message = format!("nothing is bound to {binding}, which `{}` uses", memory.name);
            Diagnostic::error(memory.span, message)
        })
    };
    bindings(memory).map(view).collect()
}

/// The words that a memory takes.
pub(super) fn size(memory: &MemoryData) -> Result<usize, Diagnostic> {
    let words = usize::try_from(Layout::of(memory).size(&memory.ty).div_ceil(4)).ok();
    words.filter(|&words| words <= MAX_WORDS).ok_or_else(|| {
        let message = format!("`{}` is too large for the interpreter", memory.name);
        Diagnostic::unsupported(memory.span, message)
    })
}

/// The words of a uniform or a table that holds `values`.
fn pack(memory: &MemoryData, values: &[Constant]) -> Result<Vec<u32>, Diagnostic> {
    let (mut words, mut values) = (vec![0; size(memory)?], values.iter());
    for_each_value(&memory.ty, Layout::of(memory), 0, &mut |ty, positions| {
        let value = values.next().and_then(|value| Op::Convert(ty.scalar).evaluate(&[value]));
        for (&bits, position) in value.iter().flat_map(Constant::bits).zip(positions) {
            write_lane(&mut words, position, ty.scalar, bits);
        }
    });
    Ok(words)
}
