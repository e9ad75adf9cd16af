//! The things that `--arg` and `--out` can name, and where their numbers lie.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use kerneline::ir::interpret::{Binding, Data, for_each_value, write_lane};
use kerneline::ir::{
    Constant, DataType, InstKind, Kernel, Layout, MemoryData, Scalar, Space, TextureType, Type,
};

/// The most elements of an array of blocks or images that get names.
const MAX_ELEMENTS: u32 = 64;
const MAX_WORDS: u64 = 1 << 29;

/// An ndarray, a member of a block, a uniform, a counter or an image.
pub struct Slot<'k> {
    /// The plainest first.
    pub names: Vec<String>,
    pub memory: &'k MemoryData,
    /// `None` for a uniform.
    pub binding: Option<Binding>,
    /// An ndarray's elements and an image's texels count as one array of open length.
    pub ty: DataType,
    layout: Layout,
    /// Its first byte in the buffer.
    first: usize,
    pub is_read: bool,
    pub is_written: bool,
}

/// The slots of one source, with blocks as `data` lays them out.
pub fn all<'k>(kernel: &'k Kernel, data: &Data) -> Vec<Slot<'k>> {
    let mut uses: HashMap<(&str, Option<i64>), [bool; 2]> = HashMap::new();
    for inst in kernel.walk(kernel.body) {
        let Some(memory) = kernel[inst].kind.memory().map(|memory| &kernel[memory]) else {
            continue;
        };
        let is_block = matches!(memory.space, Space::Buffer(_) | Space::UniformBlock(_));
        let member = kernel.address(inst).get(memory.binding_levels()).filter(|_| is_block);
        let writes = matches!(kernel[inst].kind, InstKind::Store(_) | InstKind::Atomic(..));
        let key = (&*memory.name, member.and_then(|&member| kernel.as_int(member)));
        uses.entry(key).or_default()[usize::from(writes)] = true;
    }
    let (mut slots, mut seen) = (Vec::new(), HashSet::new());
    for memory in kernel.memories.values().filter(|memory| !memory.is_temporary()) {
        let is_given = Binding::of(memory).is_some() || memory.space == Space::Uniform;
        if !is_given || !seen.insert(&memory.name) {
            continue;
        }
        let elements = memory.bindings().map_or(1, |all| all.len() as u32).min(MAX_ELEMENTS);
        for element in 0..elements {
            for (member, mut slot) in of_memory(memory, data.layout(memory), element) {
                [slot.is_read, slot.is_written] =
                    uses.get(&(&*memory.name, member)).copied().unwrap_or_default();
                slots.push(slot);
            }
        }
    }
    slots
}

/// Each with the number of its member, if it is one.
fn of_memory<'k>(
    memory: &'k MemoryData,
    layout: Layout,
    element: u32,
) -> Vec<(Option<i64>, Slot<'k>)> {
    let inner = memory.ty.peel_arrays().0;
    let index = if memory.binding_levels() > 0 { format!("[{element}]") } else { String::new() };
    let name = format!("{}{index}", memory.name);
    let slot = |names, ty, layout, first: u64| {
        let binding = Binding::of_element(memory, element);
        Slot {
            names,
            memory,
            binding,
            ty,
            layout,
            first: first as usize,
            is_read: false,
            is_written: false,
        }
    };
    let whole = |ty, first| vec![(None, slot(vec![name.clone()], ty, layout, first))];
    match (&memory.space, inner) {
        (Space::Uniform, _) => whole(memory.ty.clone(), 0),
        (&Space::Counter { offset }, _) => whole(memory.ty.clone(), offset.into()),
        (Space::Ndarray(_), _) => whole(inner.clone().array(None), 0),
        (_, DataType::Image(texture) | DataType::Sampler(texture)) => {
            whole(DataType::from(texture.texel()).array(None), 0)
        }
        (Space::Buffer(declared) | Space::UniformBlock(declared), DataType::Struct(block)) => {
            let owners = [name.clone(), format!("{}{index}", block.name)];
            let members = block.members.iter().zip(layout.offsets(block)).zip(0..);
            let members = members.map(|((member, offset), number)| {
                let mut names = vec![member.name.clone()];
                names.extend(owners.iter().map(|owner| format!("{owner}.{}", member.name)));
                names.extend(owners.iter().filter(|_| block.members.len() == 1).cloned());
                if !declared.anonymous {
                    names.swap(0, if block.members.len() == 1 { 3 } else { 1 });
                }
                (Some(number), slot(names, member.ty.clone(), layout.inside(member), offset))
            });
            members.collect()
        }
        _ => Vec::new(),
    }
}

impl<'k> Slot<'k> {
    pub fn name(&self) -> &str {
        &self.names[0]
    }

    /// Its type, if it is an image or a sampler.
    pub fn texture_type(&self) -> Option<&'k TextureType> {
        match self.memory.ty.peel_arrays().0 {
            DataType::Image(ty) | DataType::Sampler(ty) => Some(ty),
            _ => None,
        }
    }

    /// Whether the data decides its length.
    pub fn is_open(&self) -> bool {
        self.ty.closed(0) != self.ty
    }

    /// The type of all of its numbers, if they have one.
    pub fn scalar(&self) -> Option<Scalar> {
        fn common(ty: &DataType) -> Option<Scalar> {
            match ty.peel_arrays().0 {
                DataType::Struct(fields) => fields
                    .members
                    .iter()
                    .map(|member| common(&member.ty))
                    .reduce(|a, b| a.filter(|_| a == b))?,
                other => Some(other.as_value()?.scalar),
            }
        }
        common(&self.ty)
    }

    /// The axes of its numbers, where its open array has `length` elements.
    pub fn shape(&self, length: usize) -> Vec<usize> {
        let (mut shape, mut ty) = (Vec::new(), &self.ty.closed(length as u32));
        while let DataType::Array(element, length) = ty {
            shape.push(length.unwrap_or(0) as usize);
            ty = element;
        }
        match *ty {
            DataType::Value(Type { columns, rows, .. }) => {
                shape.extend([columns, rows].map(usize::from).into_iter().filter(|&n| n > 1))
            }
            _ => shape.push(count(ty)),
        }
        shape
    }

    /// The length of its open array that gives it so many numbers.
    pub fn length_for(&self, numbers: usize) -> Result<usize, String> {
        let [head, with_one] = [0, 1].map(|length| count(&self.ty.closed(length)));
        match (numbers.checked_sub(head), with_one - head) {
            (Some(0), _) => Ok(0),
            (Some(rest), each @ 1..) if rest.is_multiple_of(each) => Ok(rest / each),
            (_, 0) => Err(format!("it takes {head} numbers, not {numbers}")),
            (_, each) if head == 0 => Err(format!(
                "it takes {each} numbers for each element, and {numbers} is no multiple"
            )),
            (_, each) => {
                Err(format!("it takes {head} numbers and {each} for each element, not {numbers}"))
            }
        }
    }

    /// The word after its last, where its open array has `length` elements.
    pub fn end(&self, length: usize) -> Result<usize, String> {
        let bytes = self.layout.size(&self.ty.closed(u32::try_from(length).unwrap_or(u32::MAX)));
        let end = bytes.saturating_add(self.first as u64).div_ceil(4);
        (end <= MAX_WORDS).then_some(end as usize).ok_or_else(|| "it is too large".into())
    }

    /// Its words in a buffer of so many.
    pub fn words_in(&self, words: usize) -> Range<usize> {
        (self.first / 4).min(words)
            ..self.end(self.length_in(words)).map_or(words, |end| end.min(words))
    }

    /// Puts numbers into a buffer that has room for `length` elements of its open array.
    pub fn store(
        &self,
        length: usize,
        values: impl Iterator<Item = Constant>,
        words: &mut [u32],
    ) -> Result<(), String> {
        let (mut values, mut misfit) = (values.enumerate(), None);
        self.for_each_lane(length, |scalar, byte| {
            let Some((at, value)) = values.next() else { return };
            match value.fitted(scalar).map(|number| number.bits()[0]) {
                Some(bits) => write_lane(words, byte, scalar, bits),
                None => {
                    _ = misfit.get_or_insert_with(|| {
                        format!("{:?}, at position {at}, doesn't fit in {scalar}", value.float(0))
                    })
                }
            }
        });
        misfit.map_or(Ok(()), Err)
    }

    /// The length of its open array in a buffer of so many words.
    pub fn length_in(&self, words: usize) -> usize {
        let fits = |length: usize| self.end(length).is_ok_and(|end| end <= words);
        // The longest that fits, bit by bit.
        let longer = |length: usize, bit: u32| {
            if fits(length | 1 << bit) { length | 1 << bit } else { length }
        };
        if self.is_open() { (0..30).rev().fold(0, longer) } else { 0 }
    }

    /// The values of a uniform.
    pub fn constants(&self, values: &[Constant]) -> Result<Vec<Constant>, String> {
        let length = self.length_for(values.len())?;
        self.store(length, values.iter().cloned(), &mut vec![0; self.end(length)?])?;
        let (mut values, mut constants) = (values.iter(), Vec::new());
        for_each_value(&self.ty, self.layout, 0, &mut |ty, _| {
            let lanes = values.by_ref().take(ty.lanes()).filter_map(|it| it.fitted(ty.scalar));
            constants.push(Constant::from_bits(ty, lanes.map(|it| it.bits()[0])));
        });
        Ok(constants)
    }

    /// Visits the type and the first byte of each number, where its open array has `length` elements.
    pub fn for_each_lane(&self, length: usize, mut visit: impl FnMut(Scalar, usize)) {
        for_each_value(
            &self.ty.closed(length as u32),
            self.layout,
            self.first,
            &mut |ty, bytes| bytes.for_each(|byte| visit(ty.scalar, byte)),
        );
    }
}

/// The numbers in a type.
fn count(ty: &DataType) -> usize {
    match ty {
        DataType::Value(ty) => ty.lanes(),
        DataType::Array(element, length) => {
            count(element).saturating_mul(length.unwrap_or(0) as usize)
        }
        DataType::Struct(fields) => {
            fields.members.iter().map(|member| count(&member.ty)).fold(0, usize::saturating_add)
        }
        DataType::Image(_) | DataType::Sampler(_) => 0,
    }
}
