//! Turns `--arg` flags into the data of a launch, and the data back into arrays.

use std::collections::HashMap;

use kerneline::ir::interpret::{Binding, Data};
use kerneline::ir::text::{self, Element, ParamKind};
use kerneline::ir::{DataType, Extent, Kernel, Memory, Ndarray, Order, Space};
use kerneline::runtime::Npy;
use kerneline::{Error, Options, Source};

use super::Result;
use super::numbers::Numbers;
use super::slot::{self, Slot};
use crate::console::Console;

/// One `--arg`.
pub struct Argument {
    name: String,
    text: String,
    numbers: Numbers,
    file: Option<Npy>,
}

impl Argument {
    pub fn read((name, text): &(String, String)) -> Result<Self> {
        let (numbers, file) = Numbers::read(text).map_err(|cause| refusal(name, cause))?;
        Ok(Self { name: name.clone(), text: text.clone(), numbers, file })
    }
}

fn refusal(name: &str, cause: String) -> Error {
    Error::new(format!("can't give `{name}`: {cause}"))
}

/// Moves a `.kir` kernel's `const` arguments into the options, and lets files choose its open types.
pub fn specialize(source: &Source, arguments: &mut Vec<Argument>, options: &mut Options) {
    // The reader reports what is wrong with the text.
    let definitions = text::parse(&source.text(), 0).unwrap_or_default();
    let mut signatures = definitions.iter().map(|definition| definition.signature());
    let Some(signature) = signatures
        .find(|signature| options.entry.as_ref().is_none_or(|entry| *entry == signature.name))
    else {
        return;
    };
    arguments.retain(|argument| match signature.param(&argument.name).map(|param| &param.kind) {
        Some(ParamKind::Const { .. }) => {
            options.set.push((argument.name.clone(), argument.text.clone()));
            false
        }
        Some(ParamKind::Array(array)) => {
            if let (Element::Generic { param, .. }, Some(scalar)) =
                (array.element, argument.numbers.scalar)
            {
                let name = &signature.types[param].name;
                if options.set.iter().all(|(set, _)| set != name) {
                    options.set.push((name.clone(), scalar.to_string()));
                }
            }
            true
        }
        _ => true,
    });
}

/// The data of a launch, as it is put together.
pub struct Inputs<'k> {
    pub data: Data,
    kernels: &'k [Kernel],
    slots: Vec<Slot<'k>>,
    /// What launch lines have bound.
    preset: Vec<Binding>,
    /// The shape that each slot was given in, by its position.
    shapes: HashMap<usize, Vec<usize>>,
    /// What gave each uniform its value.
    origins: HashMap<String, String>,
}

impl<'k> Inputs<'k> {
    pub fn new(kernels: &'k [Kernel], data: Data) -> Self {
        let preset = data.bindings().map(|(binding, ..)| binding.clone()).collect();
        Self {
            data,
            kernels,
            slots: slot::all(kernels),
            preset,
            shapes: HashMap::new(),
            origins: HashMap::new(),
        }
    }

    /// The position of the slot of a name.
    pub fn find(&self, name: &str) -> Result<usize> {
        let named = |is_named: &dyn Fn(&Slot) -> bool| {
            Vec::from_iter((0..self.slots.len()).filter(|&at| is_named(&self.slots[at])))
        };
        let mut found = named(&|slot| slot.name() == name);
        if found.is_empty() {
            found = named(&|slot| slot.names.iter().any(|other| other == name));
        }
        let list = |slots: &[usize]| {
            Vec::from_iter(slots.iter().map(|&at| format!("`{}`", self.slots[at].name())))
                .join(", ")
        };
        match found[..] {
            [only] => Ok(only),
            [] => Err(Error::new(format!(
                "the kernel has no `{name}`, only: {}",
                list(&named(&|_| true))
            ))),
            _ => Err(Error::new(format!("`{name}` could be any of {}", list(&found)))),
        }
    }

    /// Applies `--set` and `--arg`, and makes up the rest if there is a seed.
    pub fn give(
        &mut self,
        set: &[(String, String)],
        arguments: &[Argument],
        made_up: Option<u64>,
        console: &Console,
    ) -> Result {
        // The original must see what the optimized form has compiled in.
        let known = set.iter().filter(|(name, _)| self.find(name).is_ok());
        let known = known.map(Argument::read).collect::<Result<Vec<_>>>()?;
        for given in arguments {
            let set = known.iter().rfind(|set| set.name == given.name);
            if let Some(set) = set.filter(|set| set.numbers.values != given.numbers.values) {
                return Err(refusal(&given.name, format!("--set has fixed it at {}", set.text)));
            }
        }
        let all = arguments
            .iter()
            .chain(&known)
            .map(|argument| Ok((self.find(&argument.name)?, argument)));
        let mut all = all.collect::<Result<Vec<_>>>()?;
        // Extents come before arrays, and both decide what is made up. That in turn fills the members that no argument gives.
        let stage = |slot: &Slot| match slot.memory.space {
            Space::Uniform => 0,
            Space::Ndarray(_) => 1,
            _ => 2,
        };
        all.sort_by_key(|&(at, _)| stage(&self.slots[at]));
        let (early, late) =
            all.split_at(all.partition_point(|&(at, _)| stage(&self.slots[at]) < 2));
        early.iter().try_for_each(|&(at, argument)| self.take(at, argument, console))?;
        if let Some(seed) = made_up {
            self.kernels.iter().for_each(|kernel| _ = self.data.fill(kernel, seed));
        }
        self.slots.iter().try_for_each(|slot| self.check_extents(slot))?;
        late.iter().try_for_each(|&(at, argument)| self.take(at, argument, console))
    }

    /// A device would run past the end of an ndarray whose buffer is shorter than its extents say.
    fn check_extents(&self, slot: &Slot) -> Result {
        let Space::Ndarray(ndarray) = &slot.memory.space else { return Ok(()) };
        for &extent in &ndarray.extents {
            if let Extent::Named(uniform) = extent
                && self.number(&slot.kernel[uniform].name).is_some_and(|n| n < 0.0)
            {
                return Err(refusal(
                    &slot.kernel[uniform].name,
                    "an extent can't be negative".into(),
                ));
            }
        }
        let words = slot.binding.as_ref().and_then(|binding| self.data.words(binding));
        let Some((words, shape)) = words.zip(self.known_shape(slot)) else { return Ok(()) };
        let elements = shape[..ndarray.extents.len()]
            .iter()
            .fold(1, |count: usize, &n| count.saturating_mul(n));
        if slot.end(elements).is_ok_and(|end| end <= words.len()) {
            return Ok(());
        }
        let cause = if words.is_empty() {
            "is too large to make up"
        } else {
            "has a buffer that is too short"
        };
        Err(Error::new(format!("`{}`, of shape {shape:?}, {cause}", slot.name())))
    }

    fn number(&self, uniform: &str) -> Option<f64> {
        Some(self.data.uniforms().find(|&(name, _)| name == uniform)?.1.first()?.float(0))
    }

    fn take(&mut self, at: usize, argument: &Argument, console: &Console) -> Result {
        let Argument { name, numbers, file, .. } = argument;
        if let (Some(file), Some(scalar)) = (file, self.slots[at].scalar())
            && !file.holds(scalar)
        {
            console.note(&format!("`{name}` is converted from {} to {scalar}", file.dtype()));
        }
        self.put(at, numbers).map_err(|cause| refusal(name, cause))
    }

    fn put(&mut self, at: usize, numbers: &Numbers) -> Result<(), String> {
        let (memory, binding) = (self.slots[at].memory, self.slots[at].binding.clone());
        self.shapes.insert(at, numbers.shape.clone());
        let Some(binding) = binding else {
            self.data.set_all(&memory.name, self.slots[at].constants(&numbers.values)?);
            self.origins.insert(memory.name.clone(), "as given".into());
            return Ok(());
        };
        let mut words = self.data.words(&binding).unwrap_or_default().to_vec();
        match (&memory.space, memory.ty.peel_arrays().0) {
            (Space::Ndarray(ndarray), _) => {
                self.fit(at, ndarray, &numbers.shape)?;
                let reordered = (ndarray.order == Order::Fortran)
                    .then(|| numbers.transposed(numbers.shape.len() - ndarray.extents.len()));
                self.slots[at].store(&reordered.as_ref().unwrap_or(numbers).values, &mut words)?;
            }
            (_, DataType::Image(texture) | DataType::Sampler(texture)) => {
                let (size, texels) = texels(numbers, texture.coordinates().lanes())?;
                self.slots[at].store(&texels, &mut words)?;
                self.shapes.entry(at).and_modify(|shape| {
                    *shape = [&shape[..texture.coordinates().lanes()], &[4]].concat()
                });
                self.data.bind_texture(binding, size, words);
                return Ok(());
            }
            _ => self.slots[at].store(&numbers.values, &mut words)?,
        }
        match self.data.words_mut(&binding) {
            // In place, so that other bindings of the buffer see it too.
            Some(bound) if bound.len() == words.len() => bound.copy_from_slice(&words),
            _ => _ = self.data.bind(binding, words),
        }
        Ok(())
    }

    /// Checks a shape against an ndarray, and sets the uniforms that describe it.
    fn fit(&mut self, at: usize, ndarray: &Ndarray, shape: &[usize]) -> Result<(), String> {
        let (kernel, name) = (self.slots[at].kernel, &self.slots[at].memory.name);
        let lanes = self.slots[at].shape(0).split_off(1);
        let extents =
            shape.strip_suffix(&lanes[..]).filter(|extents| extents.len() == ndarray.extents.len());
        let extents = extents.ok_or_else(|| {
            let lanes = if lanes.is_empty() {
                String::new()
            } else {
                format!(", then {lanes:?} for the lanes")
            };
            let axes = match ndarray.extents.len() {
                1 => "1 axis".to_owned(),
                count => format!("{count} axes"),
            };
            format!("its shape is {shape:?}, but must have {axes}{lanes}: a .npy file or `zeros:` can have any shape")
        })?;
        for (axis, (&extent, &length)) in ndarray.extents.iter().zip(extents).enumerate() {
            let here = format!("in `{name}` (axis {axis} of {shape:?})");
            match (extent, self.extent(kernel, extent).filter(|&wanted| wanted != length)) {
                (Extent::Fixed(_), Some(wanted)) => {
                    return Err(format!("an extent must be {wanted}, but is {length} {here}"));
                }
                (Extent::Fixed(_), None) => {}
                (Extent::Named(uniform), wanted) => {
                    let uniform = &kernel[uniform].name;
                    if let Some(wanted) = wanted {
                        let origin =
                            self.origins.get(uniform).map_or("in the launch lines", String::as_str);
                        return Err(format!(
                            "`{uniform}` is {wanted} {origin}, but {length} {here}"
                        ));
                    }
                    self.origins.entry(uniform.clone()).or_insert(here);
                    self.data.set(uniform, i32::try_from(length).map_err(|_| "it is too large")?);
                }
            }
        }
        let mut set = |uniform: Memory, number: usize| {
            _ = self.data.set(&kernel[uniform].name, number as i32)
        };
        if let Order::Strided(strides) = &ndarray.order {
            strides
                .iter()
                .enumerate()
                .for_each(|(axis, &stride)| set(stride, extents[axis + 1..].iter().product()));
        }
        ndarray.offset.into_iter().for_each(|offset| set(offset, 0));
        Ok(())
    }

    fn extent(&self, kernel: &Kernel, extent: Extent) -> Option<usize> {
        match extent {
            Extent::Fixed(length) => Some(length as usize),
            Extent::Named(uniform) => self.number(&kernel[uniform].name).map(|n| n as usize),
        }
    }

    /// The shape of a slot, where its type and the extents tell it.
    fn known_shape(&self, slot: &Slot) -> Option<Vec<usize>> {
        let Space::Ndarray(ndarray) = &slot.memory.space else {
            return (!slot.is_open()).then(|| slot.shape(0));
        };
        let extents = ndarray.extents.iter().map(|&extent| self.extent(slot.kernel, extent));
        extents.chain(slot.shape(0)[1..].iter().copied().map(Some)).collect()
    }

    /// Fills with zeros what the kernel writes or never reads, and demands all else.
    pub fn allocate_outputs(&mut self) -> Result {
        let (uniforms, buffers): (Vec<usize>, Vec<usize>) =
            (0..self.slots.len()).partition(|&at| self.slots[at].binding.is_none());
        let given: Vec<usize> = self.shapes.keys().copied().collect();
        for at in buffers.into_iter().chain(uniforms) {
            let slot = &self.slots[at];
            let is_other_view =
                |other: &Slot| other.binding == slot.binding && other.memory != slot.memory;
            let has_value = match &slot.binding {
                None => {
                    !slot.memory.initial.is_empty()
                        || self.data.uniforms().any(|(name, _)| name == slot.memory.name)
                }
                Some(binding) => {
                    self.preset.contains(binding)
                        || given
                            .iter()
                            .any(|&other| other == at || is_other_view(&self.slots[other]))
                }
            };
            let name = slot.name().to_owned();
            let shape = match self.known_shape(slot) {
                _ if has_value => continue,
                _ if slot.is_read && !slot.is_written => {
                    return Err(Error::new(format!(
                        "`{name}` needs a value: give --arg {name}=..."
                    )));
                }
                Some(shape) => shape,
                None if !slot.is_written
                    && !matches!(
                        slot.memory.space,
                        Space::Ndarray(_) | Space::Image | Space::Texture
                    ) =>
                {
                    slot.shape(0)
                }
                None => {
                    return Err(Error::new(format!(
                        "the size of `{name}` is unknown: give --arg {name}=zeros:SHAPE, or a file"
                    )));
                }
            };
            let zeros = Numbers::zeros(shape).map_err(|cause| refusal(&name, cause))?;
            self.put(at, &zeros).map_err(|cause| refusal(&name, cause))?;
        }
        Ok(())
    }

    /// The name and the position of each slot that the kernel writes.
    pub fn written(&self) -> impl Iterator<Item = (&str, usize)> {
        self.slots
            .iter()
            .enumerate()
            .filter(|(_, slot)| slot.is_written)
            .map(|(at, slot)| (slot.name(), at))
    }

    /// What a slot holds now, in the shape that it was given in.
    pub fn get(&self, at: usize) -> Result<Numbers> {
        let slot = &self.slots[at];
        let words = slot.binding.as_ref().and_then(|binding| self.data.words(binding));
        let mut numbers =
            slot.load(words.ok_or_else(|| Error::new(format!("`{}` is no output", slot.name())))?);
        let shape = self.shapes.get(&at).cloned().or_else(|| self.known_shape(slot));
        let Some(mut shape) =
            shape.filter(|shape| shape.iter().product::<usize>() == numbers.values.len())
        else {
            return Ok(numbers);
        };
        if let Space::Ndarray(Ndarray { order: Order::Fortran, extents, .. }) = &slot.memory.space {
            shape[..extents.len()].reverse();
            return Ok(
                Numbers { shape: shape.clone(), ..numbers }.transposed(shape.len() - extents.len())
            );
        }
        numbers.shape = shape;
        Ok(numbers)
    }
}

/// The size and the four-channel texels of an image of shape `[.., height, width]`, with or without channels.
fn texels(numbers: &Numbers, axes: usize) -> Result<([u32; 4], Vec<f64>), String> {
    let (extents, channels) = match numbers.shape.split_at_checked(axes) {
        Some((extents, [])) => (extents, 1),
        Some((extents, &[channels @ 1..=4])) => (extents, channels),
        _ => {
            return Err(format!(
                "its shape is {:?}, but must have {axes} axes, then up to 4 channels",
                numbers.shape
            ));
        }
    };
    let mut size = [1; 4];
    size.iter_mut().zip(extents.iter().rev()).for_each(|(size, &extent)| *size = extent as u32);
    let padded = numbers
        .values
        .chunks(channels)
        .flat_map(|texel| texel.iter().chain(&[0.0, 0.0, 0.0, 1.0][channels..]));
    Ok((size, padded.copied().collect()))
}
