//! A compiled kernel in the form that the disk keeps: GLSL, and all that a launch must know.
//!
//! A launch supplies one list of 32-bit *words*, and each uniform of each step reads some of them.

mod pack;
mod rewrite;

use kerneline_ir::{
    Constant, Count, DataType, InstKind, Kernel, Launch, Memory, Op, Scalar, Space, Type,
};
use serde::{Deserialize, Serialize};

use super::error::refuse;
use super::{Error, Result};
use crate::back::glsl::{self, Glsl};
use crate::{Module, Output};
pub(super) use pack::{Attachment, Overlaps, Part};

/// Far more than the uniforms of any device hold.
const MAX_WORDS: usize = 1 << 16;

/// The words that tell a piece of a split dispatch where it starts.
pub(super) const FIRST_GROUP: usize = 0;
/// The words that tell it how many groups all pieces have.
pub(super) const GROUP_COUNT: usize = 3;

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Plan {
    pub steps: Vec<Step>,
    pub attachments: Vec<Attachment>,
    /// The uniforms that a launch gives values to.
    pub inputs: Vec<Input>,
    /// The words before it does.
    pub defaults: Vec<u32>,
}

/// One dispatch.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Step {
    pub whole: Code,
    /// The form for a piece of a dispatch that has more groups than the device takes at once.
    pub piece: Option<Code>,
    /// The iterations along each axis, and those of one group.
    pub forall: Option<([Formula; 3], [u32; 3])>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Code {
    pub glsl: String,
    /// Each with its name in GL.
    pub uniforms: Vec<(String, Field)>,
}

/// A value among the words.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Field {
    #[serde(with = "TypeFields")]
    pub ty: Type,
    pub word: usize,
}

/// A uniform of the source. An array or a struct has several fields.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Input {
    pub name: String,
    pub fields: Vec<Field>,
}

/// A [`Count`] that reads words.
#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Formula {
    Fixed(i32),
    Word(usize),
    /// The operation is a position in [`Op::PLAIN`].
    Binary(usize, Box<[Formula; 2]>),
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Type")]
struct TypeFields {
    #[serde(with = "ScalarNames")]
    scalar: Scalar,
    rows: u8,
    columns: u8,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Scalar")]
enum ScalarNames {
    Bool,
    I32,
    U32,
    F32,
    F64,
}

impl Field {
    #[inline]
    pub(super) fn words(self) -> std::ops::Range<usize> {
        self.word..self.word + self.ty.lanes() * self.ty.scalar.bytes() as usize / 4
    }

    pub(super) fn get(self, words: &[u32]) -> Constant {
        let lanes = words[self.words()].chunks(self.ty.scalar.bytes() as usize / 4);
        Constant::from_bits(self.ty, lanes.map(join_words))
    }

    /// Stores a value, converted to the field's scalar type.
    pub(super) fn set(self, words: &mut [u32], value: &Constant) {
        let converted = match value.ty().scalar == self.ty.scalar {
            true => Constant::from_bits(self.ty, value.bits().iter().copied()),
            false => Constant::from_floats(self.ty, value.floats()),
        };
        let width = self.ty.scalar.bytes() as usize / 4;
        let halves = converted
            .bits()
            .iter()
            .flat_map(|&bits| [bits as u32, (bits >> 32) as u32].into_iter().take(width));
        words[self.words()].iter_mut().zip(halves).for_each(|(word, half)| *word = half);
    }
}

/// The bits of a lane that takes one word or two.
pub(super) fn join_words(lane: &[u32]) -> u64 {
    lane.iter().rfold(0, |bits, &word| bits << 32 | u64::from(word))
}

impl Formula {
    #[inline]
    pub(super) fn evaluate(&self, words: &[u32]) -> i32 {
        match self {
            Self::Fixed(number) => *number,
            Self::Word(word) => words[*word] as i32,
            Self::Binary(op, operands) => {
                let [a, b] =
                    operands.each_ref().map(|operand| Constant::from(operand.evaluate(words)));
                Op::PLAIN[*op].evaluate(&[&a, &b]).map_or(0, |result| result.int(0) as i32)
            }
        }
    }
}

impl Plan {
    /// The plan for a module's output, on a device with so many storage blocks.
    pub(super) fn new(
        module: &Module,
        output: &Output,
        overlaps: &Overlaps,
        storage_blocks: u32,
    ) -> Result<Self> {
        let kernels: Option<Vec<&Kernel>> =
            output.shaders.iter().map(|shader| shader.kernel.as_ref()).collect();
        let kernels = kernels.ok_or_else(|| {
            Error::Argument("a shader that was passed through has no known interface".into())
        })?;
        let mut plan = Self::empty();
        module.kernels.iter().try_for_each(|kernel| plan.declare_inputs(kernel).map(drop))?;
        plan.attach(&kernels, overlaps, storage_blocks)?;
        for (shader, kernel) in output.shaders.iter().zip(kernels) {
            plan.add_step(kernel.clone(), |kernel| {
                glsl::write(kernel, &module.dialect, shader.version)
                    .map_err(|cause| crate::Error::at(cause, output.sources.clone()))
            })?;
        }
        Ok(plan)
    }

    /// The plan for GLSL that has the bindings, uniforms and launch of `interface`.
    pub(super) fn of_glsl(glsl: &str, interface: &Kernel) -> Result<Self> {
        let mut plan = Self::empty();
        plan.attach(&[interface], &Overlaps::new(), u32::MAX)?;
        let fields = plan.declare_inputs(interface)?;
        let uniforms = gl_uniforms(interface, &fields, |memory| interface[memory].name.clone());
        if let Some((name, _)) = uniforms.iter().find(|(_, field)| field.ty.scalar == Scalar::F64) {
            refuse!("uniform `{name}` is a double, which only a compiled kernel can be given");
        }
        let whole = Code { glsl: glsl.into(), uniforms };
        plan.steps.push(Step { whole, piece: None, forall: forall(interface, &fields) });
        Ok(plan)
    }

    /// A plan without steps, which only has words for a kernel's uniforms.
    pub(super) fn of_inputs(kernel: &Kernel) -> Result<Self> {
        let mut plan = Self::empty();
        plan.declare_inputs(kernel).map(|_| plan)
    }

    fn empty() -> Self {
        let (steps, attachments, inputs) = Default::default();
        Self { steps, attachments, inputs, defaults: vec![0; GROUP_COUNT + 3] }
    }

    fn allocate(&mut self, ty: Type) -> Field {
        let field = Field { ty, word: self.defaults.len() };
        self.defaults.resize(field.words().end, 0);
        field
    }

    fn add_step(
        &mut self,
        mut kernel: Kernel,
        write: impl Fn(&Kernel) -> Result<Glsl, crate::Error>,
    ) -> Result<()> {
        let mut fields = self.declare_inputs(&kernel)?;
        let forall = forall(&kernel, &fields);
        pack::apply(&mut kernel, &self.attachments, &mut fields);
        rewrite::pass_doubles_as_pairs(&mut kernel, &mut fields)?;
        let code = |kernel: &Kernel, fields: &Fields| -> Result<Code> {
            let written = write(kernel)?;
            let uniforms = gl_uniforms(kernel, fields, |memory| {
                written.names.variable(memory).unwrap_or(&kernel[memory].name).to_owned()
            });
            Ok(Code { glsl: written.text, uniforms })
        };
        let whole = code(&kernel, &fields)?;
        rewrite::offset_groups(&mut kernel, &mut fields);
        self.steps.push(Step { whole, piece: Some(code(&kernel, &fields)?), forall });
        Ok(())
    }

    /// Finds words for a kernel's uniforms. Steps share those of one name.
    fn declare_inputs(&mut self, kernel: &Kernel) -> Result<Fields> {
        let mut declared = Fields::new();
        for (memory, data) in kernel.memories.iter() {
            let Space::Uniform = data.space else { continue };
            let known = self.inputs.iter().position(|input| input.name == data.name);
            if known.is_none() {
                let types = leaves("", &data.ty).take(MAX_WORDS);
                let fields: Vec<Field> = types.map(|(_, ty)| self.allocate(ty)).collect();
                if self.defaults.len() > MAX_WORDS {
                    return Err(Error::Limit(format!("uniform `{}` is too large", data.name)));
                }
                for (field, value) in fields.iter().zip(&data.initial) {
                    field.set(&mut self.defaults, value);
                }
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

fn forall(kernel: &Kernel, fields: &Fields) -> Option<([Formula; 3], [u32; 3])> {
    let Launch::Forall { counts, tile, .. } = &kernel.launch else { return None };
    Some((counts.each_ref().map(|count| formula(count, fields)), *tile))
}

fn formula(count: &Count, fields: &Fields) -> Formula {
    match count {
        Count::Fixed(number) => Formula::Fixed(*number),
        Count::Uniform(memory) => {
            let declared = fields.iter().find(|(other, _)| other == memory);
            Formula::Word(declared.expect("a count reads uniforms").1[0].word)
        }
        Count::Binary(op, operands) => Formula::Binary(
            Op::PLAIN.iter().position(|plain| plain == op).expect("binary operations are plain"),
            Box::new(operands.each_ref().map(|operand| formula(operand, fields))),
        ),
    }
}

/// The memories that a kernel stores to or updates.
pub(super) fn written_memories(kernel: &Kernel) -> impl Iterator<Item = Memory> + '_ {
    kernel.walk(kernel.body).filter_map(|inst| match kernel[inst].kind {
        InstKind::Store(memory) | InstKind::Atomic(memory, _) => Some(memory),
        _ => None,
    })
}
