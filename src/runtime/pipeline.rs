//! A compiled kernel, linked for one device, and the GL calls that launch it.

use std::cell::{OnceCell, RefCell};
use std::ops::Range;
use std::rc::Rc;

use glow::UniformLocation;
use kerneline_ir::Launch;

use super::artifact::{
    Artifact, Attachment, Code, FIRST_GROUP, Field, GROUP_COUNT, Instruction, Part, Step, Unit,
};
use super::buffer::zeroed;
use super::device::Shared;
use super::error::refuse;
use super::gl::{Current, Slot};
use super::program::Origin;
use super::status::Status;
use super::temporaries::Temporaries;
use super::{Buffer, Device, Error, Program, Result, Texture};

/// The programs of all of a kernel's dispatches. [`run`](Self::run) launches them.
pub struct Pipeline {
    pub(super) device: Rc<Shared>,
    pub(super) artifact: Rc<Artifact>,
    /// For each step, the whole form and the form for pieces, which is linked when first needed.
    programs: Vec<(Linked, OnceCell<Linked>)>,
    /// The words of the launch at hand, kept here so that a launch allocates nothing.
    words: RefCell<Vec<u32>>,
    /// For each position among a step's attachments, the buffer that parts were last copied into.
    scratch: RefCell<Vec<Option<Buffer>>>,
    temporaries: RefCell<Temporaries>,
    status: Option<Rc<Status>>,
}

struct Linked {
    program: Program,
    /// Those that the driver has kept.
    uniforms: Vec<(UniformLocation, Field)>,
}

/// What a launch supplies.
pub(super) trait Inputs {
    /// Gives the artifact's inputs their values.
    fn set_words(&self, artifact: &Artifact, words: &mut [u32]) -> Result<()>;

    /// The buffer for one of the source's bindings, and the words of it that are in use.
    fn buffer(&self, slot: Slot, binding: u32) -> (&Buffer, Range<usize>);

    /// The texture for one of the source's images or samplers.
    fn texture(&self, unit: &Unit) -> Result<Texture>;
}

/// What a launch supplies, and the temporaries beside it.
struct Resources<'a, I> {
    inputs: &'a I,
    temporaries: &'a Temporaries,
}

impl<I: Inputs> Resources<'_, I> {
    #[inline]
    fn buffer(&self, slot: Slot, binding: u32) -> (&Buffer, Range<usize>) {
        match self.temporaries.buffers.get(&binding).filter(|_| slot == Slot::Storage) {
            Some(buffer) => (buffer, 0..buffer.bytes() / 4),
            None => self.inputs.buffer(slot, binding),
        }
    }

    #[inline]
    fn texture(&self, unit: &Unit) -> Result<Texture> {
        match unit.is_temporary {
            true => Ok(self.temporaries.images[&unit.number].clone()),
            false => self.inputs.texture(unit),
        }
    }
}

impl Pipeline {
    /// Links GLSL as it is, such as a shader's own source. It must have the bindings, the
    /// uniforms and the launch of `interface`. It gets none of the checks that [`Device::compile`] adds.
    ///
    /// # Errors
    /// If the driver refuses it, or it uses `double` uniforms or what the runtime can't bind.
    pub fn from_glsl(
        device: &Device,
        glsl: &str,
        interface: &kerneline_ir::Kernel,
    ) -> Result<Self> {
        Self::link(&device.shared, Rc::new(Artifact::of_glsl(glsl, interface)?))
    }

    pub(super) fn link(device: &Rc<Shared>, artifact: Rc<Artifact>) -> Result<Self> {
        let status = Status::new(device, &artifact)?;
        let link = |(at, step): (usize, &Step)| {
            let mut whole = Linked::new(device, &step.whole)?;
            whole.program.origin =
                Some(Origin { artifact: artifact.clone(), step: at, status: status.clone() });
            Ok((whole, OnceCell::new()))
        };
        let widest = artifact.steps.iter().map(|step| artifact.attachments_of(step).len()).max();
        Ok(Self {
            programs: artifact.steps.iter().enumerate().map(link).collect::<Result<_>>()?,
            words: RefCell::new(artifact.defaults.clone()),
            scratch: RefCell::new(vec![None; widest.unwrap_or(0)]),
            temporaries: RefCell::default(),
            status,
            device: device.clone(),
            artifact,
        })
    }

    /// The GLSL of each dispatch, as the driver got it.
    pub fn glsl(&self) -> impl Iterator<Item = &str> {
        self.artifact.steps.iter().map(|step| step.whole.glsl.as_str())
    }

    /// Whether some index is checked as it runs, because it was not proved in range.
    pub fn checks_indices(&self) -> bool {
        !self.artifact.checks.is_empty()
    }

    /// The program of each dispatch, for a [`Dispatch`](super::Dispatch) or the application's own calls.
    /// Only the former hears of a failed check.
    pub fn programs(&self) -> impl Iterator<Item = &Program> {
        self.programs.iter().map(|(whole, _)| &whole.program)
    }

    /// Dispatches each step, or as the script says. Those that are no `forall` get `groups`.
    #[inline]
    pub(super) fn launch(&self, inputs: &impl Inputs, groups: [u32; 3]) -> Result<()> {
        let entered = self.device.context.enter()?;
        let gl = *entered;
        let words = &mut **self.words.borrow_mut();
        words.copy_from_slice(&self.artifact.defaults);
        inputs.set_words(&self.artifact, words)?;
        let temporaries = &mut *self.temporaries.borrow_mut();
        let mut units = self.artifact.supplied_units();
        units.try_for_each(|unit| unit.check(&inputs.texture(unit)?, words))?;
        temporaries.allocate(&self.device, &self.artifact, words)?;
        let resources = Resources { inputs, temporaries };
        if self.artifact.script.is_empty() {
            let mut steps = 0..self.programs.len();
            return steps
                .try_for_each(|step| self.launch_step(gl, step, &resources, words, groups));
        }
        let read = |binding| {
            let Some(temporary) = resources.temporaries.buffers.get(&binding) else {
                refuse!("the host reads what no step has written")
            };
            let mut word = 0_u32;
            temporary.read_into(0, bytemuck::bytes_of_mut(&mut word)).map(|()| word)
        };
        let mut position = 0;
        while let Some(Instruction(command)) = self.artifact.script.get(position) {
            if let Some(step) = command.execute(&mut position, words, read)? {
                self.launch_step(gl, step, &resources, words, groups)?;
            }
        }
        Ok(())
    }

    /// Binds all that a step uses, so that steps may run in any order and any number of times.
    #[inline]
    fn launch_step(
        &self,
        gl: Current,
        step: usize,
        inputs: &Resources<impl Inputs>,
        words: &mut [u32],
        groups: [u32; 3],
    ) -> Result<()> {
        let (step, (whole, piece)) = (&self.artifact.steps[step], &self.programs[step]);
        let groups = match &step.forall {
            None => groups,
            Some((counts, tile)) => {
                let iterations = |axis: usize| {
                    counts[axis].0.iterations(&|word| words[word] as i32).map_err(Error::Limit)
                };
                Launch::groups([iterations(0)?, iterations(1)?, iterations(2)?], *tile)
            }
        };
        if groups.contains(&0) {
            return Ok(());
        }
        step.check_groups(groups)?;
        let attachments = self.artifact.attachments_of(step);
        for (index, attachment) in attachments.iter().enumerate() {
            let Attachment { slot, binding, ref parts } = *attachment;
            match &parts[..] {
                [part] => inputs.buffer(slot, part.sources[0]).0.bind(gl, slot, binding),
                _ => gl.bind(slot, binding, self.copy_in(gl, index, parts, inputs, words)?),
            }
        }
        for unit in &step.units {
            inputs.texture(unit)?.bind(gl, unit.is_image, unit.number)?;
        }
        if let Some((status, binding)) = self.status.as_ref().zip(step.status) {
            status.bind(gl, binding);
        }
        if groups.iter().zip(&self.device.info.max_groups).all(|(count, most)| count <= most) {
            whole.dispatch(gl, words, groups);
        } else {
            self.dispatch_in_pieces(gl, step, piece, words, groups)?;
        }
        // The next step, the copy back and the application may all read what this step wrote:
        // in a buffer, as an image or through a sampler.
        gl.barrier();
        // It would override the state of the application's own textures.
        step.units.iter().filter(|it| !it.is_image).for_each(|it| gl.unbind_sampler(it.number));
        self.copy_out(gl, attachments, inputs, words);
        Ok(())
    }

    #[cold]
    fn dispatch_in_pieces(
        &self,
        gl: Current,
        step: &Step,
        piece: &OnceCell<Linked>,
        words: &mut [u32],
        groups: [u32; 3],
    ) -> Result<()> {
        let most = self.device.info.max_groups;
        let piece = match (piece.get(), &step.piece) {
            (Some(linked), _) => linked,
            (None, Some(code)) => {
                let linked = Linked::new(&self.device, code)?;
                piece.get_or_init(|| linked)
            }
            (None, None) => {
                return Err(Error::Limit(format!(
                    "{groups:?} groups are over the device's {most:?}"
                )));
            }
        };
        words[GROUP_COUNT..][..3].copy_from_slice(&groups);
        let starts = |axis: usize| (0..groups[axis]).step_by(most[axis] as usize);
        for first in
            starts(2).flat_map(|z| starts(1).flat_map(move |y| starts(0).map(move |x| [x, y, z])))
        {
            words[FIRST_GROUP..][..3].copy_from_slice(&first);
            piece.dispatch(
                gl,
                words,
                [0, 1, 2].map(|axis| most[axis].min(groups[axis] - first[axis])),
            );
        }
        Ok(())
    }

    /// Copies an attachment's parts into one buffer, and notes how far each has moved.
    fn copy_in(
        &self,
        gl: Current,
        index: usize,
        parts: &[Part],
        inputs: &Resources<impl Inputs>,
        words: &mut [u32],
    ) -> Result<glow::Buffer> {
        let needed: usize = parts.iter().map(|part| span(part, inputs).1.len()).sum();
        let scratch = &mut self.scratch.borrow_mut()[index];
        let packed = match scratch.as_ref().filter(|buffer| buffer.bytes() >= 4 * needed) {
            Some(buffer) => buffer.raw(),
            None => scratch.insert(Buffer::new(&self.device, &zeroed(4 * needed)?)?).raw(),
        };
        let mut next = 0_u32;
        for part in parts {
            let (buffer, span) = span(part, inputs);
            gl.copy_words((buffer.raw(), span.start as u32), (packed, next), span.len() as u32);
            // A part may move towards the start. The shader reads the wrapped difference as an `i32`.
            part.shift
                .into_iter()
                .for_each(|word| words[word] = next.wrapping_sub(span.start as u32));
            next += span.len() as u32;
        }
        Ok(packed)
    }

    #[inline]
    fn copy_out(
        &self,
        gl: Current,
        attachments: &[Attachment],
        inputs: &Resources<impl Inputs>,
        words: &[u32],
    ) {
        for (Attachment { parts, .. }, packed) in attachments.iter().zip(&*self.scratch.borrow()) {
            for part in parts.iter().filter(|part| part.written) {
                let (Some(packed), Some(shift)) = (packed, part.shift) else { continue };
                let (buffer, span) = span(part, inputs);
                let start = span.start as u32;
                gl.copy_words(
                    (packed.raw(), start.wrapping_add(words[shift])),
                    (buffer.raw(), start),
                    span.len() as u32,
                );
            }
        }
    }
}

/// A part's buffer, and the words from the first that one of its arrays uses to the last.
fn span<'a>(part: &Part, inputs: &'a Resources<impl Inputs>) -> (&'a Buffer, Range<usize>) {
    let (buffer, first) = inputs.buffer(Slot::Storage, part.sources[0]);
    let others = part.sources[1..].iter().map(|&binding| inputs.buffer(Slot::Storage, binding).1);
    (buffer, others.fold(first, |all, one| all.start.min(one.start)..all.end.max(one.end)))
}

impl Linked {
    fn new(device: &Shared, code: &Code) -> Result<Self> {
        let program = Program::cached(device, &code.glsl)?;
        let gl = device.context.enter()?;
        let located = code
            .uniforms
            .iter()
            .filter_map(|(name, field)| Some((gl.uniform_location(program.raw(), name)?, *field)));
        Ok(Self { uniforms: located.collect(), program })
    }

    #[inline]
    fn dispatch(&self, gl: Current, words: &[u32], groups: [u32; 3]) {
        gl.use_program(self.program.raw());
        for (location, field) in &self.uniforms {
            gl.set_uniform(location, field.held(), &words[field.words()]);
        }
        gl.dispatch(groups);
    }
}

impl std::fmt::Debug for Pipeline {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Pipeline({} dispatches)", self.programs.len())
    }
}
