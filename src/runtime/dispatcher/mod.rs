//! The dispatcher: specializes a `.kir` kernel on its arguments, once for each kind of them.

mod arg;
mod feed;
mod key;
mod range;
mod specialized;

use std::cell::RefCell;
use std::fmt;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use hashlink::LruCache;
use kerneline_ir::interpret::{self, Binding, Data};
use kerneline_ir::text::{Definition, Signature, Specialization};
use kerneline_ir::{Launch, Sources};

pub use self::arg::{Arg, AsArg};
use self::feed::{Feeding, Feeds};
use self::key::Key;
use self::range::Ranges;
pub use self::specialized::Specialized;
use self::specialized::{Variant, groups};
use super::artifact::{Artifact, Overlaps};
use super::compile::Request;
use super::device::Shared;
use super::error::refuse;
use super::pipeline::Inputs;
use super::{Device, Result, tune};
use crate::front::kir;
use crate::input::decode;
use crate::{Language, Module, Options, Source};

/// The most specializations that one kernel object keeps.
const MAX_VARIANTS: usize = 256;

/// A `.kir` kernel on a device. Each launch finds the code that suits its arguments.
///
/// That code depends on element types, memory order, `const` arguments and which arrays overlap.
/// The device keeps it, so a kernel object that is made again compiles nothing again.
pub struct Kernel {
    device: Rc<Shared>,
    definition: Definition,
    sources: Arc<Sources>,
    options: Options,
    /// What the options set.
    given: Specialization,
    tuning_budget: Option<Duration>,
    variants: RefCell<LruCache<Key, Specialized>>,
    /// The variant of the last launch, which the next one mostly wants too.
    latest: RefCell<Option<Specialized>>,
    /// The key of the launch at hand, kept here so that a launch allocates nothing.
    scratch: RefCell<Key>,
}

impl Device {
    /// Reads the text of one `.kir` kernel, with the default options.
    ///
    /// # Errors
    /// As for [`Kernel::new`].
    pub fn kernel(&self, text: &str) -> Result<Kernel> {
        Kernel::new(self, &Source::new("<kernel>", Language::Kir, text), &Options::default())
    }
}

impl Kernel {
    /// Reads a `.kir` source. The device fills in the options, as for [`Device::compile`].
    ///
    /// # Errors
    /// A mistake in the syntax or the signature; those in the body show at the first launch. Also if
    /// the options set anything but type and `const` parameters.
    pub fn new(device: &Device, source: &Source, options: &Options) -> Result<Self> {
        if source.language != Language::Kir {
            refuse!("`{}` is no .kir kernel: use `Device::compile`", source.name);
        }
        decode::check_size(&source.bytes)?;
        let (definition, sources) = kir::definition(source, options)?;
        Ok(Self { sources, ..Self::from_definition(device, definition, options)? })
    }

    /// Takes a kernel that [`ir::dsl`](crate::ir::dsl) has built.
    ///
    /// # Errors
    /// If the options set anything but type and `const` parameters.
    pub fn from_definition(
        device: &Device,
        definition: Definition,
        options: &Options,
    ) -> Result<Self> {
        let (given, taken) = kir::specialize(&definition, options)
            .map_err(|cause| crate::Error::at(cause, Arc::default()))?;
        if let Some((name, _)) = options.set.iter().find(|(name, _)| !taken.contains(name)) {
            refuse!("`{name}` is neither a type parameter nor a `const` parameter");
        }
        Ok(Self {
            device: device.shared.clone(),
            definition,
            sources: Arc::default(),
            // A launch sees which arrays overlap, so it needs no promise.
            options: Options { set: Vec::new(), no_alias: false, ..options.clone() },
            given,
            tuning_budget: None,
            variants: RefCell::new(LruCache::new(MAX_VARIANTS)),
            latest: RefCell::default(),
            scratch: RefCell::default(),
        })
    }

    /// Makes each specialization's first launch [search](Device::tune) for the best schedule, on a
    /// copy of its arguments. The device and its disk cache remember the winner.
    #[must_use]
    pub fn tune_on_first_use(self, budget: Duration) -> Self {
        Self { tuning_budget: Some(budget), ..self }
    }

    /// The name and the parameters.
    pub fn signature(&self) -> &Signature {
        self.definition.signature()
    }

    /// Starts a kernel that has a `forall`. What follows on the device sees its results.
    /// Parameters at the end that have defaults may be left out.
    ///
    /// # Errors
    /// If the arguments don't suit the parameters or each other, or the kernel doesn't compile.
    #[inline]
    pub fn launch(&self, args: &[Arg]) -> Result<()> {
        self.find(None, args)?.0.launch(None, args)
    }

    /// Starts a kernel that has no `forall`, with `global` invocations along x, y and z, in
    /// workgroups of `local`. `None` takes the kernel's own workgroup size.
    ///
    /// # Errors
    /// As for [`launch`](Self::launch), and if the ranges differ in rank, don't divide, or are over
    /// the device's limits.
    pub fn launch_over(
        &self,
        global: &[usize],
        local: Option<&[usize]>,
        args: &[Arg],
    ) -> Result<()> {
        let ranges = Some(Ranges::new(global, local, &self.device.info)?);
        self.find(ranges, args)?.0.launch(ranges, args)
    }

    /// The code that [`launch`](Self::launch) would run.
    ///
    /// # Errors
    /// As for that.
    pub fn specialize(&self, args: &[Arg]) -> Result<Specialized> {
        self.find(None, args)
    }

    /// The code that [`launch_over`](Self::launch_over) would run.
    ///
    /// # Errors
    /// As for that.
    pub fn specialize_over(
        &self,
        global: &[usize],
        local: Option<&[usize]>,
        args: &[Arg],
    ) -> Result<Specialized> {
        self.find(Some(Ranges::new(global, local, &self.device.info)?), args)
    }

    #[inline]
    fn find(&self, ranges: Option<Ranges>, args: &[Arg]) -> Result<Specialized> {
        let (key, mut variants) = (&mut *self.scratch.borrow_mut(), self.variants.borrow_mut());
        key.describe(self.signature(), args, ranges.and_then(|ranges| ranges.local))?;
        let latest = &mut *self.latest.borrow_mut();
        if let Some(same) = latest.as_ref().filter(|latest| latest.0.key == *key) {
            return Ok(same.clone());
        }
        let found = match variants.get(key) {
            Some(known) => known.clone(),
            None => {
                let made = Specialized(Rc::new(self.make(key, ranges, args)?));
                variants.insert(key.clone(), made.clone());
                made
            }
        };
        Ok(latest.insert(found).clone())
    }

    #[cold]
    fn make(&self, key: &Key, ranges: Option<Ranges>, args: &[Arg]) -> Result<Variant> {
        self.device.count(|counters| &mut counters.specializations);
        let signature = self.signature();
        let choices = key.specialize(signature, args, self.given.clone())?;
        let kernel = (self.definition.lower(&choices))
            .map_err(|cause| crate::Error::at(cause, self.sources.clone()))?;
        let mut module = Module { sources: self.sources.clone(), ..Module::new(kernel) };
        // What overlaps a written array can't be staged, and the launch must work all the same.
        let mut options = self.options.clone();
        let is_apart = |array: &str| choices.layouts.get(array).is_none_or(|it| !it.overlaps);
        module.kernel.prefetches.retain(|(wanted, _)| is_apart(&wanted.array));
        options.schedule.prefetches.retain(|wanted| is_apart(&wanted.array));
        let kernel = &module.kernel;
        let workgroup = (kernel.launch == Launch::Groups).then_some(kernel.workgroup);
        let groups = groups(&signature.name, workgroup, ranges)?;

        // The overlaps decide what is compiled, so the arguments are matched to bindings first,
        // and once more below to the words of the compiled artifact.
        let declared = Artifact::of_inputs(kernel)?;
        let feeds = Feeds::new(signature, args.len(), kernel, &declared)?;
        let overlaps = overlaps(key, &feeds);
        let request = Request::new(&self.device, &module, &options, &overlaps);
        let pipeline = match self.tuning_budget {
            None => request.pipeline(&self.device)?,
            Some(budget) => tune::remembered(&self.device, &request, budget, || {
                copy_of(&Feeding { feeds: &feeds, signature, args }, &declared, groups)
            })?,
        };
        Ok(Variant {
            definition: self.definition.clone(),
            key: key.clone(),
            feeds: Feeds::new(signature, args.len(), kernel, &pipeline.artifact)?,
            pipeline,
            workgroup,
            scratch: RefCell::new(key.clone()),
        })
    }
}

/// The sets of bindings whose arrays overlap.
fn overlaps(key: &Key, feeds: &Feeds) -> Overlaps {
    let led_by = |first: usize| {
        let members = feeds.bindings().iter().filter(|&&(_, arg)| key.overlap(arg) == Some(first));
        members.map(|&(binding, _)| binding).collect()
    };
    (0..key.forms.len()).filter(|&arg| key.overlap(arg) == Some(arg)).map(led_by).collect()
}

/// Downloads the arguments of a launch.
fn copy_of(feeding: &Feeding, artifact: &Artifact, groups: [u32; 3]) -> Result<Data> {
    let (mut data, mut words) = (Data::default(), artifact.defaults.clone());
    data.groups = groups;
    feeding.set_words(artifact, &mut words)?;
    for input in &artifact.inputs {
        data.set_all(&input.name, input.fields.iter().map(|field| field.get(&words)));
    }
    let bindings = feeding.feeds.bindings();
    for (at, &(binding, arg)) in bindings.iter().enumerate() {
        let buffer = feeding.array(arg).buffer();
        match bindings[..at].iter().find(|&&(_, other)| feeding.array(other).buffer().is(buffer)) {
            Some(&(first, _)) => data.alias(Binding::Storage(binding), &Binding::Storage(first), 0),
            None => data.bind(Binding::Storage(binding), buffer.read()?),
        };
    }
    for (binding, texture) in feeding.textures() {
        let [width, height, depth] = texture.shape().size;
        let mut stated = interpret::Texture::new([width, height, depth, 1]);
        (stated.format, stated.sampler) = (Some(texture.format()), texture.sampler());
        data.bind_texture(binding.clone(), stated, texture.words()?);
    }
    Ok(data)
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Kernel").field(&self.signature().name).finish()
    }
}
