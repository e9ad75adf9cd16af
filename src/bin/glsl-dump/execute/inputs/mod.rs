//! Turns `--arg` flags into the data of a launch, and the data back into arrays.

mod sizes;
mod textures;

use std::collections::{BTreeMap, HashMap, HashSet};

use kerneline::Error;
use kerneline::ir::interpret::{Binding, Data, Unset};
use kerneline::ir::{Count, Kernel, Launch, Measure, Ndarray, Order, Scalar, Space};

pub use self::textures::TextureFlags;
use super::Result;
use super::argument::{Argument, refusal};
use super::footprint::{self, Footprint};
use super::numbers::Numbers;
use super::results::Results;
use super::slot::{self, Slot};

/// The data of a launch, as it is put together.
pub struct Inputs<'k> {
    pub data: Data,
    /// Whether a flag, a launch line or the textures have given the group count.
    has_groups: bool,
    kernel: &'k Kernel,
    flags: &'k TextureFlags,
    footprints: BTreeMap<&'k str, Footprint>,
    slots: Vec<Slot<'k>>,
    /// What launch lines have bound.
    preset: HashSet<Binding>,
    /// The shape that each slot was given in, by its position.
    shapes: HashMap<usize, Vec<usize>>,
    /// The size of each texture that follows from the others, by its position.
    inferred: HashMap<usize, [u32; 4]>,
    /// The file that each slot was given in, by its position.
    files: HashMap<usize, String>,
    /// What gave each uniform its value.
    origins: HashMap<String, String>,
    /// The conversions that the user should know of.
    pub notes: Vec<String>,
}

impl<'k> Inputs<'k> {
    pub fn new(kernel: &'k Kernel, flags: &'k TextureFlags, data: Data, has_groups: bool) -> Self {
        let preset = data.bindings().map(|(binding, ..)| binding.clone()).collect();
        Self {
            slots: slot::all(kernel, &data),
            data,
            has_groups: has_groups || kernel.launch != Launch::Groups,
            kernel,
            flags,
            footprints: footprint::all(kernel),
            notes: Vec::new(),
            preset,
            shapes: HashMap::new(),
            inferred: HashMap::new(),
            files: HashMap::new(),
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

    /// Takes the uniforms whose launch lines name no size, and so hold for any picture.
    pub fn take_settings(&mut self, source: &str, arguments: &[Argument]) {
        let lines = source.lines().filter(|line| line.trim_start().starts_with("//! uniform "));
        for line in lines.filter_map(|line| kerneline::read_launch_lines(line, "").ok()) {
            for (name, values) in line.uniforms() {
                if self.find(name).is_ok() && arguments.iter().all(|it| it.name != name) {
                    self.data.set_all(name, values.to_vec());
                    self.notes.push(format!("`{name}` has the value in its launch line"));
                }
            }
        }
    }

    /// Applies `--set` and `--arg`, and makes up the rest if there is a seed.
    pub fn give(
        &mut self,
        set: &[(String, String)],
        arguments: &[Argument],
        made_up: Option<u64>,
    ) -> Result {
        self.check_texture_flags()?;
        // The original must see what the optimized form has compiled in.
        let known = set.iter().filter(|(name, _)| self.find(name).is_ok());
        let known = known.map(Argument::read).collect::<Result<Vec<_>>>()?;
        for given in arguments {
            let set = known.iter().rfind(|set| set.name == given.name);
            if let Some(set) = set.filter(|set| !set.numbers.values(0).eq(given.numbers.values(0)))
            {
                return Err(refusal(&given.name, format!("--set has fixed it at {}", set.text)));
            }
        }
        let all = arguments
            .iter()
            .chain(&known)
            .map(|argument| Ok((self.find(&argument.name)?, argument)));
        let mut all = all.collect::<Result<Vec<_>>>()?;
        // Extents come before arrays, and both decide what is made up. That in turn fills the members that no argument gives.
        let given = HashSet::<usize>::from_iter(all.iter().map(|&(at, _)| at));
        let others = self.slots.iter().zip(0..).filter(|(_, at)| !given.contains(at));
        let unfinished =
            HashSet::<Option<Binding>>::from_iter(others.map(|(slot, _)| slot.binding.clone()));
        let stage = |slot: &Slot| match slot.memory.space {
            Space::Uniform => 0,
            Space::Ndarray(_) => 1,
            _ if !unfinished.contains(&slot.binding) => 1,
            _ => 2,
        };
        all.sort_by_key(|&(at, _)| stage(&self.slots[at]));
        let (early, late) =
            all.split_at(all.partition_point(|&(at, _)| stage(&self.slots[at]) < 2));
        early.iter().try_for_each(|&(at, argument)| self.take(at, argument))?;
        self.infer_sizes(made_up)?;
        let has_picture = arguments.iter().any(|it| it.numbers.picture().is_some());
        if !self.has_groups {
            self.infer_groups(has_picture)?;
        }
        if !self.has_groups {
            self.notes.push("running a single workgroup: --groups gives more".into());
        }
        if let Some(seed) = made_up {
            self.note_made_up_integers(&given);
            self.data.fill(self.kernel, seed);
        }
        self.set_samplers()?;
        // A formula may read an extent that only a later array has given.
        for &(at, argument) in early {
            if let Some(ndarray) = self.slots[at].memory.shape() {
                let shape = self.shapes[&at].clone();
                self.fit(at, ndarray, &shape).map_err(|cause| self.refusal(at, argument, cause))?;
            }
        }
        self.slots.iter().try_for_each(|slot| self.check_extents(slot))?;
        late.iter().try_for_each(|&(at, argument)| self.take(at, argument))
    }

    /// A filter that takes its size from one of these would treat only a corner of a large picture.
    fn note_made_up_integers(&mut self, given: &HashSet<usize>) {
        if !given.iter().any(|&at| self.texture(at).is_some()) {
            return;
        }
        let made_up = self.slots.iter().zip(0..).filter(|&(slot, at)| {
            let is_set = match &slot.binding {
                Some(binding) => self.preset.contains(binding),
                None => {
                    self.data.uniform(&slot.memory.name).is_some()
                        || self.kernel.launch != Launch::Groups
                }
            };
            let is_integer = slot.scalar().is_some_and(Scalar::is_int);
            slot.memory.is_constant()
                && slot.is_read
                && is_integer
                && !is_set
                && !given.contains(&at)
        });
        self.notes.extend(made_up.map(|(slot, _)| {
            format!("`{0}` is made up, and small: if it is a size, give --arg {0}=...", slot.name())
        }));
    }

    /// A device would run past the end of an ndarray whose buffer is shorter than its extents say.
    fn check_extents(&self, slot: &Slot) -> Result {
        let Some(ndarray) = slot.memory.shape() else { return Ok(()) };
        for extent in ndarray.geometry().extents {
            if let (Count::Uniform(uniform), Some(..0)) = (&extent, self.value(&extent)) {
                return Err(refusal(
                    &self.kernel[*uniform].name,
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

    /// The value of a formula, if its uniforms have been given. Their defaults yield to a shape.
    fn value(&self, count: &Count) -> Option<i32> {
        let given = |uniform| self.data.uniform(&self.kernel.memories[uniform].name)?.first();
        count.try_evaluate(&|uniform| given(uniform).map(|it| it.float(0) as i32).ok_or(())).ok()
    }

    /// Names the file too where that holds texels, since a filter often takes several alike.
    fn refusal(
        &self,
        at: usize,
        Argument { name, text, numbers }: &Argument,
        cause: String,
    ) -> Error {
        let has_texels = numbers.picture().is_some()
            || numbers.file().and(self.slots[at].texture_type()).is_some();
        refusal(name, if has_texels { format!("`{text}`: {cause}") } else { cause })
    }

    fn take(&mut self, at: usize, argument: &Argument) -> Result {
        let (slot, Argument { name, text, numbers }) = (&self.slots[at], argument);
        let remarks = numbers.picture().map_or(&[][..], |picture| &picture.notes);
        self.notes.extend(remarks.iter().map(|note| format!("`{text}` {note}")));
        self.files.extend(numbers.file().map(|_| (at, text.clone())));
        if let Some(file) =
            numbers.file().filter(|file| !slot.scalar().is_some_and(|it| file.holds(it)))
        {
            let (from, to) = (file.dtype(), slot.scalar());
            self.notes.extend(match to {
                _ if slot.texture_type().is_some() => None,
                Some(to) => Some(format!("`{name}` is converted from {from} to {to}")),
                None => {
                    Some(format!("`{name}` is converted from {from} to the types of its members"))
                }
            });
            file.check_integers(to.unwrap_or(Scalar::F64))
                .map_err(|cause| self.refusal(at, argument, cause.to_string()))?;
        }
        self.put(at, numbers).map_err(|cause| self.refusal(at, argument, cause))
    }

    fn put(&mut self, at: usize, numbers: &Numbers) -> Result<(), String> {
        let (memory, binding) = (self.slots[at].memory, self.slots[at].binding.clone());
        self.shapes.insert(at, numbers.shape.clone());
        let Some(binding) = binding else {
            self.slots[at].length_for(numbers.count())?;
            self.data.set_all(
                &memory.name,
                self.slots[at].constants(&Vec::from_iter(numbers.constants(0)))?,
            );
            self.origins.insert(memory.name.clone(), "as given".into());
            return Ok(());
        };
        let mut reversed = 0;
        if let Space::Ndarray(ndarray) = &memory.space {
            let shape = numbers.shape_for(ndarray.extents.len(), &self.slots[at].shape(0)[1..]);
            self.fit(at, ndarray, &shape)?;
            self.shapes.insert(at, shape);
            reversed = if ndarray.order == Order::Fortran { ndarray.extents.len() } else { 0 };
        }
        if let Some(import) = self.import(at) {
            if let Some(texels) = &memory.texels {
                self.fit(at, texels, &[import.split(numbers)?.0, &[4]].concat())?;
            }
            return self.put_texels(at, &import, numbers);
        }
        let slot = &self.slots[at];
        // An open array ends its buffer. Other members leave what follows them.
        let length = slot.length_for(numbers.count())?;
        let bound = self.data.words(&binding);
        let size = slot.end(length)?.max(bound.filter(|_| !slot.is_open()).map_or(0, <[u32]>::len));
        // Where the size stays, so does the buffer, and its other bindings see the numbers too.
        if bound.is_none_or(|bound| bound.len() != size) {
            let mut words = vec![0; size];
            words.iter_mut().zip(bound.unwrap_or_default()).for_each(|(new, &old)| *new = old);
            self.data.bind(binding.clone(), words);
        }
        slot.store(
            length,
            numbers.constants(reversed),
            self.data.words_mut(&binding).unwrap_or_default(),
        )
    }

    /// Checks a shape against an ndarray, and sets the uniforms that describe it.
    fn fit(&mut self, at: usize, ndarray: &Ndarray, shape: &[usize]) -> Result<(), String> {
        let (kernel, name) = (self.kernel, &self.slots[at].memory.name);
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
        for (measure, count) in ndarray.geometry().measures() {
            // The numbers are stored without gaps, from the start of the buffer.
            let number = match measure {
                Measure::Extent(axis) => extents[axis],
                Measure::Stride(axis) => extents[axis + 1..].iter().product(),
                Measure::Offset => 0,
            };
            let number = i32::try_from(number).map_err(|_| "it is too large")?;
            let uniform =
                if let Count::Uniform(it) = *count { Some(&kernel[it].name) } else { None };
            if let Measure::Extent(axis) = measure {
                let here = format!("in `{name}` (axis {axis} of {shape:?})");
                match (uniform, self.value(count).filter(|&wanted| wanted != number)) {
                    (None, None) => {}
                    (Some(uniform), None) => {
                        _ = self.origins.entry(uniform.clone()).or_insert(here)
                    }
                    (None, Some(wanted)) => {
                        return Err(format!("an extent must be {wanted}, but is {number} {here}"));
                    }
                    (Some(uniform), Some(wanted)) => {
                        let origin =
                            self.origins.get(uniform).map_or("in the launch lines", String::as_str);
                        return Err(format!(
                            "`{uniform}` is {wanted} {origin}, but {number} {here}"
                        ));
                    }
                }
            }
            uniform.into_iter().for_each(|uniform| _ = self.data.set(uniform, number));
        }
        Ok(())
    }

    /// The shape of a slot, where its type and the extents tell it.
    fn known_shape(&self, slot: &Slot) -> Option<Vec<usize>> {
        let Some(ndarray) = slot.memory.shape() else {
            return (!slot.is_open()).then(|| slot.shape(0));
        };
        let extents =
            ndarray.geometry().extents.into_iter().map(|it| Some(self.value(&it)?.max(0) as usize));
        extents.chain(slot.shape(0)[1..].iter().copied().map(Some)).collect()
    }

    /// Fills with zeros what the kernel writes or never reads, and demands all else. Returns
    /// the name and the words of each array that it writes, and may read.
    pub fn allocate_outputs(&mut self) -> Result<(Vec<String>, Vec<Unset>)> {
        let (uniforms, buffers): (Vec<usize>, Vec<usize>) =
            (0..self.slots.len()).partition(|&at| self.slots[at].binding.is_none());
        let (mut given, mut outputs) = (HashMap::<_, Vec<usize>>::new(), Vec::new());
        for &at in self.shapes.keys() {
            given.entry(self.slots[at].binding.clone()).or_default().push(at);
        }
        for at in buffers.into_iter().chain(uniforms) {
            let slot = &self.slots[at];
            let has_value =
                match &slot.binding {
                    None => {
                        !slot.memory.initial.is_empty()
                            || self.data.uniform(&slot.memory.name).is_some()
                    }
                    Some(binding) => {
                        self.preset.contains(binding)
                            || given.get(&slot.binding).into_iter().flatten().any(|&other| {
                                other == at || self.slots[other].memory != slot.memory
                            })
                    }
                };
            let name = slot.name().to_owned();
            let shape = match self.texel_shape(at).or_else(|| self.known_shape(slot)) {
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
                        "the size of `{name}` is unknown: give {}, or a file",
                        self.size_flag(at)
                    )));
                }
            };
            let zeros = Numbers::zeros(shape).map_err(|cause| refusal(&name, cause))?;
            self.put(at, &zeros).map_err(|cause| refusal(&name, cause))?;
            // Asking for an image's size reads none of its texels.
            let is_loaded = self.footprint(at).is_none_or(|it| it.channels_read.contains(&true));
            outputs.extend((self.slots[at].is_written && is_loaded).then_some(at));
        }
        let unset = outputs.into_iter().filter_map(|at| {
            let (slot, binding) = (&self.slots[at], self.slots[at].binding.clone()?);
            let words = slot.words_in(self.data.words(&binding)?.len());
            Some((slot.name().to_owned(), Unset { binding, words }))
        });
        Ok(unset.unzip())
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
    pub fn get(&self, at: usize) -> Result<Results<'_>> {
        let slot = &self.slots[at];
        let words = slot.binding.as_ref().and_then(|binding| self.data.words(binding));
        let words = words.ok_or_else(|| Error::new(format!("`{}` is no output", slot.name())))?;
        let shape = self.shapes.get(&at).cloned().or_else(|| self.texel_shape(at));
        Ok(Results::new(slot, words, shape.or_else(|| self.known_shape(slot))))
    }

    /// Whether some of the data comes neither from an argument nor from a launch line.
    pub fn has_made_up(&self) -> bool {
        let is_made_up = |(slot, at): (&Slot, usize)| {
            !self.shapes.contains_key(&at)
                && match &slot.binding {
                    Some(binding) => !self.preset.contains(binding),
                    None => !self.origins.contains_key(&slot.memory.name),
                }
        };
        self.slots.iter().zip(0..).any(is_made_up)
    }
}
