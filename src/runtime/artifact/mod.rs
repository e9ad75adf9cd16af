//! A compiled kernel in the form that the disk keeps: GLSL, and all that a launch must know.
//!
//! A launch supplies one list of 32-bit *words*, and each uniform of each step reads some of them.

mod pack;
mod rewrite;
mod safety;
mod units;
mod words;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use kerneline_ir::{
    Count, DataType, Interface, Kernel, Launch, Memory, MemoryData, Script, Sources, Space, Type,
};
use kerneline_passes::{Gpu, checks};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use self::safety::{Check, Need};
use super::compile::Request;
use super::error::refuse;
use super::gl::Slot;
use super::{DeviceInfo, Error, Result};
use crate::Output;
use crate::back::glsl::{self, Glsl};
use pack::Room;
pub(super) use pack::{Attachment, Overlaps, Part};
pub(super) use units::Unit;
pub(super) use words::{Field, Formula, Instruction};

/// Far more than the uniforms of any device hold.
const MAX_WORDS: usize = 1 << 16;

/// The words that tell a piece of a split dispatch where it starts.
pub(super) const FIRST_GROUP: usize = 0;
/// The words that tell it how many groups all pieces have.
pub(super) const GROUP_COUNT: usize = 3;

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Artifact {
    pub steps: Vec<Step>,
    /// The order of the steps, unless each runs once.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub script: Vec<Instruction>,
    /// Those of all steps.
    pub attachments: Vec<Attachment>,
    /// The uniforms that a launch gives values to.
    pub inputs: Vec<Input>,
    /// The words before it does.
    pub defaults: Vec<u32>,
    /// The arrays that no launch supplies, by their bindings.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub temporaries: BTreeMap<u32, Need>,
    /// What the codes in the status block stand for, from 1.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub checks: Vec<Check>,
    /// The text that the checks speak of.
    #[serde(skip)]
    pub sources: Arc<Sources>,
    /// While it is made: the position of each input.
    #[serde(skip)]
    positions: FxHashMap<String, usize>,
}

/// The index checks of a module.
#[derive(Default)]
pub(super) struct Checks {
    pub all: Vec<checks::IndexCheck>,
    /// The binding of the status block.
    pub status: Option<u32>,
}

/// One dispatch.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Step {
    pub whole: Code,
    /// The form for a piece of a dispatch that has more groups than the device takes at once.
    pub piece: Option<Code>,
    /// The iterations along each axis, and those of one group.
    pub forall: Option<([Formula; 3], [u32; 3])>,
    /// Its own among the artifact's. `None` stands for all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    attachments: Option<Range<usize>>,
    /// Its images and samplers.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub units: Vec<Unit>,
    /// The binding of the status block.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub status: Option<u32>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub needs: Vec<Need>,
    /// The source's invocations in one group.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    group_size: Option<[u32; 3]>,
}

impl Step {
    /// The optimizer takes every id to fit in an `i32`.
    #[inline]
    pub(super) fn check_groups(&self, groups: [u32; 3]) -> Result<()> {
        let mut axes = groups.into_iter().zip(self.group_size.unwrap_or([1; 3]));
        match axes.find(|&(count, size)| u64::from(count) * u64::from(size) > 1 << 31) {
            None => Ok(()),
            Some((count, size)) => Err(Error::Limit(format!(
                "{count} groups of {size} are more than 2^31 invocations along an axis"
            ))),
        }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Code {
    pub glsl: String,
    /// Each with its name in GL.
    pub uniforms: Vec<(String, Field)>,
}

/// A uniform of the source. An array or a struct has several fields.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Input {
    pub name: String,
    pub fields: Vec<Field>,
}

impl Artifact {
    /// The artifact for the output of a request, whose kernels had `checks` added.
    pub(super) fn new(
        request: &Request,
        output: Output,
        checks: Checks,
        device: &DeviceInfo,
    ) -> Result<Self> {
        let mut artifact = Self { sources: output.sources.clone(), ..Self::empty() };
        artifact.checks = checks.all.into_iter().map(Check::from).collect();
        let module = request.module;
        artifact.declare_inputs(&module.kernel)?;
        output.script().into_iter().try_for_each(|script| artifact.add_script(script))?;
        for shader in output.shaders {
            let Some(kernel) = shader.kernel else {
                refuse!("a shader that was passed through has no known interface");
            };
            let is_status = |data: &MemoryData| {
                data.is_storage() && checks.status.is_some_and(|at| data.binding == Some(at))
            };
            let status = kernel.memories.keys().find(|&memory| is_status(&kernel[memory]));
            artifact.add_step(kernel, status, request, device, |kernel| {
                glsl::write(kernel, &module.dialect, shader.version, None)
                    .map_err(|cause| crate::Error::at(cause, output.sources.clone()))
            })?;
        }
        Ok(artifact)
    }

    /// A variable shares its word with the uniforms of its name, which is how the steps see it.
    fn add_script(&mut self, script: &Script) -> Result<()> {
        let mut variables = Kernel::new("");
        variables.memories.extend(script.variables.iter().cloned());
        let fields = self.declare_inputs(&variables)?;
        let word = |variable: usize| fields[variable].1[0].word;
        self.script = script.commands.iter().map(|it| Instruction(it.map(&word))).collect();
        Ok(())
    }

    /// The images and samplers of all steps that a launch supplies.
    pub(super) fn supplied_units(&self) -> impl Iterator<Item = &Unit> {
        self.steps.iter().flat_map(|step| &step.units).filter(|unit| !unit.is_temporary)
    }

    /// The buffers that a step binds.
    #[inline]
    pub(super) fn attachments_of(&self, step: &Step) -> &[Attachment] {
        step.attachments.clone().map_or(&self.attachments, |own| &self.attachments[own])
    }

    /// The artifact for GLSL that has the bindings, uniforms and launch of `kernel`.
    pub(super) fn of_glsl(glsl: &str, kernel: &Kernel) -> Result<Self> {
        let (mut artifact, interface) = (Self::empty(), kernel.interface());
        artifact.attach(kernel, &interface, false, &Overlaps::new(), Room::ANY)?;
        let fields = artifact.declare_inputs(kernel)?;
        let uniforms = gl_uniforms(kernel, &fields, |memory| kernel[memory].name.clone());
        if let Some((name, _)) = uniforms.iter().find(|(_, field)| field.width() > 1) {
            refuse!("uniform `{name}` has 64 bits, which only a compiled kernel can be given");
        }
        let whole = Code { glsl: glsl.into(), uniforms };
        let step = Step {
            whole,
            piece: None,
            forall: forall(&interface, &fields),
            attachments: None,
            units: units::of(kernel, &interface, &fields)?,
            status: None,
            needs: artifact.needs(kernel, &interface, &fields),
            group_size: Some(group_size(kernel, kernel)),
        };
        artifact.steps.push(step);
        Ok(artifact)
    }

    /// An artifact without steps, which only has words for a kernel's uniforms.
    pub(super) fn of_inputs(kernel: &Kernel) -> Result<Self> {
        let mut artifact = Self::empty();
        artifact.declare_inputs(kernel).map(|_| artifact)
    }

    fn empty() -> Self {
        Self { defaults: vec![0; GROUP_COUNT + 3], ..Self::default() }
    }

    fn allocate(&mut self, ty: Type) -> Field {
        let field = Field { ty, word: self.defaults.len() };
        self.defaults.resize(field.words().end, 0);
        field
    }

    fn add_step(
        &mut self,
        mut kernel: Kernel,
        mut status: Option<Memory>,
        request: &Request,
        device: &DeviceInfo,
        write: impl Fn(&Kernel) -> Result<Glsl, crate::Error>,
    ) -> Result<()> {
        if device.gpu == Gpu::Llvmpipe {
            if request.options.no_bounds_checks {
                checks::clamp_indices(&mut kernel);
            }
            status = checks::detect_loop_limit(&mut kernel, status);
        }
        safety::check_limits(&kernel, device)?;
        let mut fields = self.declare_inputs(&kernel)?;
        // The status block is the pipeline's own, and gets its binding last.
        let mut interface = kernel.interface();
        interface.resources.retain(|resource| Some(resource.memory) != status);
        let (forall, group_size) =
            (forall(&interface, &fields), Some(group_size(&kernel, &request.module.kernel)));
        let stated = request.options.limits_for(device.glsl).storage_blocks;
        let room = Room {
            stated,
            blocks: device.limits.storage_blocks,
            bindings: device.storage_bindings,
        };
        let own = self.attach(&kernel, &interface, status.is_some(), request.overlaps, room)?;
        let needs = self.needs(&kernel, &interface, &fields);
        let units = units::of(&kernel, &interface, &fields)?;
        pack::apply(&mut kernel, &self.attachments[own.clone()], &mut fields);
        // From the top, where an application is least likely to keep a buffer of its own.
        let taken = self.attachments[own.clone()].iter().filter(|it| it.slot == Slot::Storage);
        let free = (0..room.bindings).rfind(|&at| taken.clone().all(|it| it.binding != at));
        let status = status.and_then(|status| {
            kernel[status].binding = free;
            free
        });
        rewrite::widen_measured_arrays(&mut kernel);
        rewrite::pass_as_pairs(&mut kernel, &mut fields)?;
        let code = |kernel: &Kernel, fields: &Fields| -> Result<Code> {
            let written = write(kernel)?;
            let uniforms = gl_uniforms(kernel, fields, |memory| {
                written.names.variable(memory).unwrap_or(&kernel[memory].name).to_owned()
            });
            Ok(Code { glsl: written.text, uniforms })
        };
        let whole = code(&kernel, &fields)?;
        // Adding offsets to the ids costs time, so only a dispatch that must be split uses this form.
        rewrite::offset_groups(&mut kernel, &mut fields);
        let (piece, attachments) = (Some(code(&kernel, &fields)?), Some(own));
        self.steps.push(Step {
            whole,
            piece,
            forall,
            attachments,
            units,
            status,
            needs,
            group_size,
        });
        Ok(())
    }

    /// Finds words for a kernel's uniforms. Steps share those of one name.
    fn declare_inputs(&mut self, kernel: &Kernel) -> Result<Fields> {
        let mut declared = Fields::new();
        for (memory, data) in kernel.memories.iter() {
            let Space::Uniform = data.space else { continue };
            let known = self.positions.get(&data.name).copied();
            if known.is_none() {
                let types = leaves("", &data.ty).take(MAX_WORDS);
                let fields: Vec<Field> = types.map(|(_, ty)| self.allocate(ty)).collect();
                if self.defaults.len() > MAX_WORDS {
                    return Err(Error::Limit(format!("uniform `{}` is too large", data.name)));
                }
                for (field, value) in fields.iter().zip(&data.initial) {
                    field.set(&mut self.defaults, value);
                }
                self.positions.insert(data.name.clone(), self.inputs.len());
                self.inputs.push(Input { name: data.name.clone(), fields });
            }
            let input = &self.inputs[known.unwrap_or(self.inputs.len() - 1)];
            declared.push((memory, input.fields.clone()));
        }
        Ok(declared)
    }
}

/// The uniforms of one kernel, each with its fields.
type Fields = Vec<(Memory, Vec<Field>)>;

fn gl_uniforms(
    kernel: &Kernel,
    fields: &Fields,
    name_of: impl Fn(Memory) -> String,
) -> Vec<(String, Field)> {
    let named = fields.iter().flat_map(|(memory, fields)| {
        let names = leaves(&name_of(*memory), &kernel[*memory].ty).map(|(name, _)| name);
        names.zip(fields.iter().copied())
    });
    named.collect()
}

/// The values in a uniform, in declaration order, each with its path.
fn leaves<'a>(path: &str, ty: &'a DataType) -> Box<dyn Iterator<Item = (String, Type)> + 'a> {
    let path = path.to_owned();
    match ty {
        DataType::Value(ty) => Box::new(std::iter::once((path, *ty))),
        DataType::Array(element, length) => Box::new(
            (0..length.unwrap_or(0).min(MAX_WORDS as u32))
                .flat_map(move |index| leaves(&format!("{path}[{index}]"), element)),
        ),
        DataType::Struct(fields) => Box::new(
            (fields.members.iter())
                .flat_map(move |member| leaves(&format!("{path}.{}", member.name), &member.ty)),
        ),
        DataType::Image(_) | DataType::Sampler(_) => Box::new(std::iter::empty()),
    }
}

fn forall(interface: &Interface, fields: &Fields) -> Option<([Formula; 3], [u32; 3])> {
    let Launch::Forall { counts, tile, .. } = &interface.launch else { return None };
    Some((counts.each_ref().map(|count| formula(count, fields)), *tile))
}

fn group_size(optimized: &Kernel, source: &Kernel) -> [u32; 3] {
    match optimized.launch {
        Launch::Forall { tile, is_guarded: true, .. } => tile,
        _ if source.is_program() => optimized.workgroup,
        _ => source.workgroup,
    }
}

fn formula(count: &Count, fields: &Fields) -> Formula {
    Formula(count.map(&|uniform| {
        let declared = fields.iter().find(|&&(memory, _)| memory == uniform);
        declared.expect("a count reads uniforms").1[0].word
    }))
}
