//! The words behind each memory while a kernel runs.

use cranelift_entity::SecondaryMap;
use smallvec::{SmallVec, smallvec};

use super::address::for_each_value;
use super::data::View;
use super::race::Witnesses;
use super::{Binding, Data, Object};
use crate::{Constant, DataType, Diagnostic, Kernel, Layout, Memory, MemoryData, Op, Space};

/// The most words in a memory that the interpreter allocates.
pub(super) const MAX_WORDS: usize = 1 << 26;

/// The most bindings in one array of blocks or textures.
const MAX_BINDINGS: u32 = 1 << 10;

/// A host's buffer, a shared memory, a uniform or a table.
#[derive(Default)]
pub(super) struct Store {
    pub(super) words: Vec<u32>,
    /// Its number in the trace. `None` for uniforms and tables, which are not traffic.
    pub(super) traced: Option<u32>,
    /// Whether the kernel has an instruction that writes it.
    pub(super) is_written: bool,
    /// For shared memory, whether this workgroup has written each word.
    pub(super) initialized: Option<Vec<bool>>,
    /// For each word, once a race is possible.
    pub(super) witnesses: Vec<Witnesses>,
    /// For each word and kind of access, the last stretch that the trace has it in, from 1.
    pub(super) last_traced: Vec<[u32; 3]>,
}

/// Where a memory lies.
#[derive(Clone)]
pub(super) enum Home {
    /// In each invocation's own words, from this one on.
    Local(usize),
    /// In a store for each of its bindings. A view's `buffer` is the number of the store.
    Stores(SmallVec<[View; 1]>),
}

/// Every store. Those for the host's buffers come first, in the same order.
pub(super) struct Objects {
    pub(super) stores: Vec<Store>,
    /// What the traced stores are.
    pub(super) traced: Vec<Object>,
    /// The words that each invocation's local memories take.
    pub(super) local_words: usize,
    homes: SecondaryMap<Memory, Option<Home>>,
}

impl Objects {
    pub(super) fn new(data: &Data) -> Self {
        let buffers = 0..data.buffers.len();
        let store = |buffer: usize| Store { traced: Some(buffer as u32), ..Store::default() };
        Self {
            stores: buffers.clone().map(store).collect(),
            traced: buffers.map(Object::Buffer).collect(),
            local_words: 0,
            homes: SecondaryMap::new(),
        }
    }

    /// Borrows the host's buffers, or gives them back.
    pub(super) fn exchange_buffers(&mut self, data: &mut Data) {
        for (store, buffer) in self.stores.iter_mut().zip(&mut data.buffers) {
            std::mem::swap(&mut store.words, buffer);
        }
    }

    /// Forgets what the last workgroup left in shared memory.
    pub(super) fn start_group(&mut self) {
        for store in &mut self.stores {
            if let Some(initialized) = &mut store.initialized {
                initialized.fill(false);
                store.witnesses.clear();
            }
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
                let (words, initialized) = (vec![0; length], Some(vec![false; length]));
                self.add(Store { words, initialized, traced, ..Store::default() })
            }
            Space::Table | Space::Uniform => {
                let words = pack(declared, data.values(declared)?)?;
                self.add(Store { words, ..Store::default() })
            }
            _ => Home::Stores(views(declared, data)?),
        };
        Ok(self.homes[memory].insert(home).clone())
    }

    fn add(&mut self, store: Store) -> Home {
        self.stores.push(store);
        Home::Stores(smallvec![View { buffer: self.stores.len() - 1, start: 0, size: [0; 4] }])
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
    let words = usize::try_from(Layout::of(memory).size(&memory.ty) / 4).ok();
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
        for (word, position) in value.iter().flat_map(split).zip(positions) {
            words[position] = word;
        }
    });
    Ok(words)
}

/// The words of a value, without padding.
pub(super) fn split(value: &Constant) -> impl Iterator<Item = u32> {
    let halves = value.ty().scalar.bytes() as usize / 4;
    value
        .bits()
        .iter()
        .flat_map(move |&bits| [bits as u32, (bits >> 32) as u32].into_iter().take(halves))
}
