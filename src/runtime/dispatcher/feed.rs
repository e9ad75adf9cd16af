//! Carries a launch's arguments into uniforms and bindings, and checks that they agree.

use std::ops::Range;

use kerneline_ir::interpret::Binding;
use kerneline_ir::text::{ParamKind, Signature};
use kerneline_ir::{Count, Kernel, Measure};
use rustc_hash::FxHashMap;

use super::arg::{Arg, Given};
use crate::runtime::artifact::{Artifact, Field, Formula, Unit};
use crate::runtime::error::refuse;
use crate::runtime::gl::Slot;
use crate::runtime::pipeline::Inputs;
use crate::runtime::{Buffer, Error, NdArray, Result, Texture, TextureKind};

/// Where each argument of one specialization goes. Arguments go by their position.
#[derive(Debug, Default)]
pub(super) struct Feeds {
    scalars: Vec<(usize, Field)>,
    measures: Vec<(Measured, Rule)>,
    /// The array at each binding, in the order of the bindings.
    arrays: Vec<(u32, usize)>,
    /// The texture on each unit.
    textures: Vec<(Binding, usize)>,
}

/// A number that an array or a texture has.
#[derive(Clone, Copy, Debug)]
struct Measured {
    arg: usize,
    of: Measure,
}

#[derive(Debug)]
enum Rule {
    /// It must equal a formula, once all words are set.
    Is(Formula),
    /// It gives a word its value.
    Sets(usize),
    /// It must equal the word of this uniform, which a measure has set, or else a scalar.
    Equals(usize, String, Option<Measured>),
}

/// The arguments of one launch, on their way.
pub(super) struct Feeding<'a> {
    pub feeds: &'a Feeds,
    pub signature: &'a Signature,
    pub args: &'a [Arg<'a>],
}

impl Feeds {
    /// For launches with the first `given` arguments. `kernel` declares the parameters.
    pub(super) fn new(
        signature: &Signature,
        given: usize,
        kernel: &Kernel,
        artifact: &Artifact,
    ) -> Result<Self> {
        let fields: FxHashMap<&str, Field> = artifact
            .inputs
            .iter()
            .filter_map(|input| Some((&*input.name, *input.fields.first()?)))
            .collect();
        // Parameters come first, so they win over locals of the same name.
        let memories: FxHashMap<&str, _> =
            kernel.memories.values().rev().map(|data| (&*data.name, data)).collect();
        let mut feeds = Self::default();
        let mut setters: FxHashMap<&str, Option<Measured>> = FxHashMap::default();
        for (arg, param) in signature.params.iter().enumerate() {
            if let ParamKind::Const { .. } = param.kind {
                continue;
            }
            let data = memories[&*param.name];
            if data.is_temporary() {
                refuse!("`{}` is no parameter: declare a temporary with `var`", param.name);
            }
            if arg >= given && data.initial.is_empty() {
                refuse!("`{}` lacks an argument for `{}`", signature.name, param.name);
            }
            let Some(shape) = data.shape() else {
                feeds.scalars.extend((arg < given).then(|| (arg, fields[&*data.name])));
                setters.insert(&data.name, None);
                continue;
            };
            match data.is_storage() {
                true => feeds.arrays.extend(data.binding.map(|binding| (binding, arg))),
                false => feeds.textures.extend(Binding::of(data).map(|binding| (binding, arg))),
            }
            for (of, count) in shape.geometry().measures() {
                let measure = Measured { arg, of };
                let rule = match *count {
                    Count::Uniform(uniform) => {
                        let name = &*kernel[uniform].name;
                        let (word, setter) = (fields[name].word, setters.get(name).copied());
                        setters.entry(name).or_insert(Some(measure));
                        setter.map_or(Rule::Sets(word), |setter| {
                            Rule::Equals(word, name.into(), setter)
                        })
                    }
                    _ => {
                        Rule::Is(Formula(count.map(&|uniform| fields[&*kernel[uniform].name].word)))
                    }
                };
                feeds.measures.push((measure, rule));
            }
        }
        feeds.arrays.sort_unstable();
        // A formula may read a word that a later argument sets.
        feeds.measures.sort_by_key(|(_, rule)| matches!(rule, Rule::Is(_)));
        Ok(feeds)
    }

    /// The binding of each array, with the array's position.
    pub(super) fn bindings(&self) -> &[(u32, usize)] {
        &self.arrays
    }
}

impl Feeding<'_> {
    #[inline]
    pub(super) fn array(&self, arg: usize) -> &NdArray {
        match self.args[arg].0 {
            Given::Array(array) => array,
            _ => unreachable!("the key has told arrays from the rest"),
        }
    }

    /// Each texture, with its unit.
    #[inline]
    pub(super) fn textures(&self) -> impl Iterator<Item = (&Binding, &Texture)> {
        self.feeds.textures.iter().filter_map(|(binding, arg)| match self.args[*arg].0 {
            Given::Texture(texture) => Some((binding, texture)),
            _ => None,
        })
    }

    #[inline]
    fn measure(&self, Measured { arg, of }: Measured) -> i32 {
        if let (Given::Texture(texture), Measure::Extent(axis)) = (self.args[arg].0, of) {
            let last = if texture.shape().kind == TextureKind::D2 { 1 } else { 2 };
            return texture.shape().size[last - axis] as i32;
        }
        let array = self.array(arg);
        match of {
            Measure::Extent(axis) => array.shape()[axis] as i32,
            Measure::Stride(axis) => array.strides()[axis] as i32,
            Measure::Offset => array.offset() as i32,
        }
    }

    fn describe(&self, measure: Measured) -> String {
        let (name, number) = (&self.signature.params[measure.arg].name, self.measure(measure));
        match measure.of {
            _ if let Given::Texture(texture) = self.args[measure.arg].0 => {
                format!("{number} in `{name}` ({})", texture.shape())
            }
            Measure::Extent(axis) => format!(
                "{number} in `{name}` (axis {axis} of {:?})",
                self.array(measure.arg).shape()
            ),
            Measure::Stride(axis) => format!("{number} in `{name}` (the stride of axis {axis})"),
            Measure::Offset => format!("{number} in `{name}` (its offset)"),
        }
    }

    #[cold]
    fn disagreement(&self, measure: Measured, rule: &Rule, wanted: u32) -> Error {
        let (found, wanted) = (self.describe(measure), wanted as i32);
        Error::Argument(match rule {
            Rule::Equals(_, name, Some(setter)) => {
                format!("`{name}` is {}, but {found}", self.describe(*setter))
            }
            Rule::Equals(_, name, None) => format!("`{name}` is given as {wanted}, but is {found}"),
            _ => format!("an extent must be {wanted}, but is {found}"),
        })
    }
}

impl Inputs for Feeding<'_> {
    #[inline]
    fn set_words(&self, _: &Artifact, words: &mut [u32]) -> Result<()> {
        for &(arg, field) in &self.feeds.scalars {
            if let Given::Value(value) = self.args[arg].0
                && !value.store(field, words)
            {
                let (name, given) = (
                    &self.signature.params[arg].name,
                    Vec::from_iter(value.to_constant().floats()),
                );
                refuse!(
                    "`{name}` is of type {}, which can't hold the {} {given:?}",
                    field.ty,
                    value.ty
                );
            }
        }
        for (measure, rule) in &self.feeds.measures {
            let number = self.measure(*measure) as u32;
            let wanted = match *rule {
                Rule::Is(ref formula) => formula.evaluate(words) as u32,
                Rule::Equals(word, ..) => words[word],
                Rule::Sets(word) => {
                    words[word] = number;
                    continue;
                }
            };
            if number != wanted {
                return Err(self.disagreement(*measure, rule, wanted));
            }
        }
        Ok(())
    }

    #[inline]
    fn buffer(&self, _: Slot, binding: u32) -> (&Buffer, Range<usize>) {
        let arrays = &self.feeds.arrays;
        let array = self.array(arrays[arrays.partition_point(|&(other, _)| other < binding)].1);
        (array.buffer(), array.words())
    }

    fn texture(&self, unit: &Unit) -> Result<Texture> {
        match self.textures().find(|&(binding, _)| *binding == unit.binding()) {
            Some((_, texture)) => Ok(texture.clone()),
            None => refuse!(
                "`{}` is no parameter: use `Device::compile`, and bind a texture",
                unit.name
            ),
        }
    }
}
