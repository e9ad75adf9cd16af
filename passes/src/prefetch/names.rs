//! Finds the arrays and the loops that a request names.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use kerneline_ir::{DataType, Diagnostic, Inst, InstKind, Kernel, Space, Span};

use super::facts::{Array, KernelFacts};
use super::request::refusal;
use crate::Prefetch;
use crate::analysis::loops::TestedLoop;

/// An error lists this many of the names that exist.
const MAX_LISTED: usize = 12;

fn list<'a>(what: &str, names: impl Iterator<Item = &'a str>) -> String {
    let mut names: Vec<_> = names.take(MAX_LISTED + 1).map(|name| format!("`{name}`")).collect();
    names.iter_mut().skip(MAX_LISTED).for_each(|name| *name = "...".to_owned());
    if names.is_empty() {
        format!("the kernel has no {what}")
    } else {
        format!("the {what} are {}", names.join(", "))
    }
}

/// What each name stands for: an ndarray, an image, a texture, a member of a block, or all members of one.
pub(super) struct Arrays(BTreeMap<String, Vec<Array>>);

impl Arrays {
    pub(super) fn of(kernel: &Kernel) -> Self {
        let mut names = BTreeMap::<String, Vec<Array>>::new();
        for (memory, data) in kernel.memories.iter() {
            match (&data.space, data.ty.peel_arrays().0) {
                (Space::Ndarray(_) | Space::Image | Space::Texture, _) => {
                    names.entry(data.name.clone()).or_default().push((memory, None))
                }
                (
                    Space::Buffer(declared) | Space::UniformBlock(declared),
                    DataType::Struct(block),
                ) => {
                    let arrays = (0..)
                        .zip(&block.members)
                        .filter(|(_, member)| member.ty.as_value().is_none());
                    for (index, member) in arrays {
                        let qualified =
                            (!declared.anonymous).then(|| format!("{}.{}", data.name, member.name));
                        let mut all: Vec<_> = [&member.name, &data.name, &block.name]
                            .into_iter()
                            .cloned()
                            .chain(qualified)
                            .collect();
                        all.sort();
                        all.dedup();
                        all.into_iter().for_each(|name| {
                            names.entry(name).or_default().push((memory, Some(index)))
                        });
                    }
                }
                _ => {}
            }
        }
        Self(names)
    }

    /// At least one array.
    pub(super) fn named(
        &self,
        kernel: &Kernel,
        facts: &KernelFacts,
        request: &Prefetch,
    ) -> Result<Vec<Array>, Diagnostic> {
        let Some(named) = self.0.get(&request.array) else {
            let known = list("arrays, images and textures", self.0.keys().map(String::as_str));
            return Err(refusal(
                request,
                Span::NONE,
                "no array in a buffer, image or texture has that name",
            )
            .help(known));
        };
        let mut arrays = named.clone();
        if !arrays.iter().any(|array| facts.reads.contains_key(array)) {
            // Its reads may have been merged into another view of its binding.
            let is_view = |other: &&Array| {
                named
                    .iter()
                    .any(|own| own.0 != other.0 && kernel[own.0].shares_binding(&kernel[other.0]))
            };
            arrays.extend(facts.reads.keys().filter(is_view));
        }
        Ok(arrays)
    }
}

/// The names of loop counters.
pub(crate) type Counters = BTreeSet<Arc<str>>;

pub(crate) fn counters(kernel: &Kernel) -> Counters {
    Loops::of(kernel).0.into_keys().collect()
}

/// The loops that each counter's name stands for.
#[derive(Default)]
pub(super) struct Loops(BTreeMap<Arc<str>, Vec<Inst>>);

impl Loops {
    pub(super) fn of(kernel: &Kernel) -> Self {
        let mut loops = Self::default();
        for inst in kernel.walk(kernel.body) {
            let InstKind::Loop(body) = kernel[inst].kind else { continue };
            let counter = TestedLoop::of(kernel, inst).and_then(|tested| tested.counter(kernel));
            let params = kernel[body]
                .params
                .iter()
                .filter(|&&param| counter.is_none_or(|counter| counter.param == param));
            for name in params.filter_map(|&param| kernel[param].name.clone()) {
                loops.0.entry(name).or_default().push(inst);
            }
        }
        loops
    }

    pub(super) fn named(&self, name: &str) -> &[Inst] {
        self.0.get(name).map_or(&[], Vec::as_slice)
    }

    /// The reads that a request is about, in order, each with the innermost loop around it that it names.
    pub(super) fn reads(
        &self,
        facts: &KernelFacts,
        arrays: &[Array],
        request: &Prefetch,
    ) -> Result<Vec<(Inst, Option<Inst>)>, Diagnostic> {
        let lists = arrays.iter().filter_map(|array| facts.reads.get(array));
        let start = |inst: Inst| facts.positions[inst].start;
        let Some(name) = &request.over else {
            return Ok(lists.flatten().map(|&load| (load, None)).collect());
        };
        if self.named(name).is_empty() {
            let known = list("loops", self.0.keys().map(|name| &**name));
            return Err(refusal(request, Span::NONE, &format!("no loop has the counter `{name}`"))
                .help(known));
        }
        let mut reads = BTreeMap::new();
        for (list, &inst) in
            lists.flat_map(|list| self.named(name).iter().map(move |inst| (list, inst)))
        {
            let inside = list[list.partition_point(|&load| start(load) < start(inst))..].iter();
            let inside = inside.take_while(|&&load| start(load) <= facts.positions[inst].end);
            reads.extend(inside.map(|&load| (start(load), (load, Some(inst)))));
        }
        Ok(reads.into_values().collect())
    }
}
