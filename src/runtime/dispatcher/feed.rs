//! Carries a launch's arguments into uniforms and bindings, and checks that they agree.

use std::ops::Range;

use kerneline_ir::text::{ParamKind, Signature};
use kerneline_ir::{Extent, Kernel, Memory, Order, Space};
use rustc_hash::FxHashMap;

use super::arg::{Arg, Given};
use crate::runtime::error::refuse;
use crate::runtime::pipeline::Inputs;
use crate::runtime::plan::{Field, Plan};
use crate::runtime::{Buffer, Error, NdArray, Result};

/// Where each argument of one specialization goes. Arguments go by their position.
#[derive(Debug)]
pub(super) struct Feeds {
    scalars: Vec<(usize, Field)>,
    measures: Vec<(Measure, Rule)>,
    /// The array at each binding, in the order of the bindings.
    arrays: Vec<(u32, usize)>,
}

/// A number that an array argument has.
#[derive(Clone, Copy, Debug)]
struct Measure {
    arg: usize,
    of: Property,
}

#[derive(Clone, Copy, Debug)]
enum Property {
    Extent(usize),
    Stride(usize),
    Offset,
}

#[derive(Debug)]
enum Rule {
    /// It must be this number.
    Is(u32),
    /// It gives a word its value.
    Sets(usize),
    /// It must equal the word of this uniform, which a measure has set, or else a scalar.
    Equals(usize, String, Option<Measure>),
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
        plan: &Plan,
    ) -> Result<Self> {
        let fields: FxHashMap<&str, Field> = plan
            .inputs
            .iter()
            .filter_map(|input| Some((&*input.name, *input.fields.first()?)))
            .collect();
        // Parameters come first, so they win over locals of the same name.
        let memories: FxHashMap<&str, _> =
            kernel.memories.values().rev().map(|data| (&*data.name, data)).collect();
        let mut feeds = Self { scalars: Vec::new(), measures: Vec::new(), arrays: Vec::new() };
        let mut setters: FxHashMap<&str, Option<Measure>> = FxHashMap::default();
        for (arg, param) in signature.params.iter().enumerate() {
            if let ParamKind::Const { .. } = param.kind {
                continue;
            }
            let data = memories[&*param.name];
            if arg >= given && data.initial.is_empty() {
                refuse!("`{}` lacks an argument for `{}`", signature.name, param.name);
            }
            let Space::Ndarray(shape) = &data.space else {
                feeds.scalars.extend((arg < given).then(|| (arg, fields[&*data.name])));
                setters.insert(&data.name, None);
                continue;
            };
            feeds.arrays.extend(data.binding.map(|binding| (binding, arg)));
            let strides: &[Memory] =
                if let Order::Strided(strides) = &shape.order { strides } else { &[] };
            let extents = shape
                .extents
                .iter()
                .enumerate()
                .map(|(axis, &extent)| (Property::Extent(axis), extent));
            let strides = strides
                .iter()
                .enumerate()
                .map(|(axis, &stride)| (Property::Stride(axis), Extent::Named(stride)));
            let offset = shape.offset.map(|offset| (Property::Offset, Extent::Named(offset)));
            for (of, target) in extents.chain(strides).chain(offset) {
                let measure = Measure { arg, of };
                let rule = match target {
                    Extent::Fixed(length) => Rule::Is(length),
                    Extent::Named(uniform) => {
                        let name = &*kernel[uniform].name;
                        let (word, setter) = (fields[name].word, setters.get(name).copied());
                        setters.entry(name).or_insert(Some(measure));
                        setter.map_or(Rule::Sets(word), |setter| {
                            Rule::Equals(word, name.into(), setter)
                        })
                    }
                };
                feeds.measures.push((measure, rule));
            }
        }
        feeds.arrays.sort_unstable();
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
            Given::Value(_) => unreachable!("the key has told arrays from values"),
        }
    }

    #[inline]
    fn measure(&self, Measure { arg, of }: Measure) -> i32 {
        let array = self.array(arg);
        match of {
            Property::Extent(axis) => array.shape()[axis] as i32,
            Property::Stride(axis) => array.strides()[axis] as i32,
            Property::Offset => array.offset() as i32,
        }
    }

    fn describe(&self, measure: Measure) -> String {
        let (name, number) = (&self.signature.params[measure.arg].name, self.measure(measure));
        match measure.of {
            Property::Extent(axis) => format!(
                "{number} in `{name}` (axis {axis} of {:?})",
                self.array(measure.arg).shape()
            ),
            Property::Stride(axis) => format!("{number} in `{name}` (the stride of axis {axis})"),
            Property::Offset => format!("{number} in `{name}` (its offset)"),
        }
    }

    #[cold]
    fn disagreement(&self, measure: Measure, rule: &Rule, wanted: u32) -> Error {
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
    fn set_words(&self, _: &Plan, words: &mut [u32]) -> Result<()> {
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
                Rule::Is(wanted) => wanted,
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
    fn buffer(&self, _: bool, binding: u32) -> (&Buffer, Range<usize>) {
        let arrays = &self.feeds.arrays;
        let array = self.array(arrays[arrays.partition_point(|&(other, _)| other < binding)].1);
        (array.buffer(), array.words())
    }
}
