//! Finds where the iterations of a `forall` meet.
//!
//! | One iteration | Another, at the same element | Outcome |
//! |---|---|---|
//! | Updates | Never | The update needs no atomic |
//! | Updates | Updates, or may | Both stay atomic |
//! | Stores a value | Stores the same value | Allowed |
//! | Writes otherwise | Reads or writes | An error, if the analysis has an example |

use std::collections::BTreeMap;

use kerneline_ir::{Diagnostic, Inst, InstKind, Kernel, Memory, Value};
use rustc_hash::FxHashSet;

use crate::analysis::alias::Aliases;
use crate::analysis::dependence::{Dependences, Instances, Meeting, Question, Witness};
use crate::analysis::variance::Variance;

/// How deep a stored value is searched for what it depends on.
const MAX_DEPTH: u32 = 8;

/// The atomics whose element no other iteration updates.
///
/// # Errors
/// The first write that races with another iteration's access.
pub(super) fn private_updates(
    kernel: &Kernel,
    forall: Inst,
) -> Result<FxHashSet<Inst>, Diagnostic> {
    let aliases = Aliases::of(kernel, false);
    let mut accesses = BTreeMap::<Memory, Vec<Inst>>::new();
    for inst in kernel.walk_insts(&[forall]) {
        if let InstKind::Load(memory) | InstKind::Store(memory) | InstKind::Atomic(memory, _) =
            kernel[inst].kind
            && (kernel[memory].is_storage() || kernel[memory].texels.is_some())
            && aliases.may_change(memory)
            && !kernel[memory].is_volatile()
        {
            accesses.entry(memory).or_default().push(inst);
        }
    }
    let mut finder = Finder {
        kernel,
        dependences: Dependences::new(kernel, Instances::Iterations(forall)),
        variance: Variance::of(kernel, forall, &aliases),
    };
    let updated = Vec::from_iter(
        accesses
            .iter()
            .filter(|(_, all)| all.iter().any(|&inst| finder.is_atomic(inst)))
            .map(|(&memory, _)| memory),
    );
    let mut private = FxHashSet::default();
    for (memory, accesses) in accesses {
        let contended = finder.contended(&accesses)?;
        // A plain store would write a whole texel, where an atomic updates one channel.
        if !kernel[memory].is_storage() {
            continue;
        }
        // Nothing is known of how the elements of two arrays that overlap line up.
        let overlaps =
            |&other: &Memory| other != memory && aliases.family(other) == aliases.family(memory);
        if finder.dependences.axes().is_empty()
            || (!updated.iter().any(overlaps) && kernel[memory].binding_levels() == 0)
        {
            private.extend(
                accesses
                    .into_iter()
                    .filter(|&inst| finder.is_atomic(inst) && !contended.contains(&inst)),
            );
        }
    }
    Ok(private)
}

struct Finder<'k> {
    kernel: &'k Kernel,
    dependences: Dependences<'k>,
    variance: Variance,
}

impl Finder<'_> {
    fn is_atomic(&self, inst: Inst) -> bool {
        matches!(self.kernel[inst].kind, InstKind::Atomic(..))
    }

    /// Those of the atomics on one memory that may meet another iteration's.
    fn contended(&mut self, accesses: &[Inst]) -> Result<FxHashSet<Inst>, Diagnostic> {
        let owners = Vec::from_iter(accesses.iter().map(|&access| self.dependences.owner(access)));
        let mut contended = FxHashSet::default();
        if owners.iter().all(|owner| owner.is_some() && *owner == owners[0]) {
            return Ok(contended);
        }
        let is_load = |at: usize| matches!(self.kernel[accesses[at]].kind, InstKind::Load(_));
        for first in (0..accesses.len()).filter(|&at| !is_load(at)) {
            if self.dependences.is_exhausted() {
                contended.extend(&accesses[first..]);
                break;
            }
            let others = (0..accesses.len()).filter(|&at| at >= first || is_load(at));
            for second in others.filter(|&at| owners[at].is_none() || owners[at] != owners[first]) {
                let pair = [accesses[first], accesses[second]];
                if !pair.iter().all(|&inst| self.is_atomic(inst)) {
                    self.refuse_race(pair)?;
                } else if !pair.iter().all(|inst| contended.contains(inst)) && self.may_meet(pair) {
                    contended.extend(pair);
                }
            }
        }
        Ok(contended)
    }

    fn may_meet(&mut self, pair: [Inst; 2]) -> bool {
        self.dependences
            .axes()
            .into_iter()
            .any(|axis| !matches!(self.meeting(pair, axis), Meeting::Never))
    }

    fn meeting(&mut self, accesses: [Inst; 2], axis: usize) -> Meeting {
        let (kernel, variance) = (self.kernel, &self.variance);
        self.dependences.meeting(&Question {
            accesses,
            axis,
            agree: &|value| variance.value(value).is_empty(),
            is_own_data: &|load| variance.value(kernel[load].results[0]).contains(axis),
        })
    }

    /// Whether two iterations that differ along an axis may have different values at one element.
    fn varies(&mut self, value: Value, axis: usize, pair: [Inst; 2], depth: u32) -> bool {
        let (kernel, indices) = (self.kernel, self.variance.value(value));
        let [ours, theirs] = pair.map(|access| self.dependences.indices(access));
        let class = self.dependences.class(value);
        let is_index = ours.iter().zip(&theirs).any(|(&a, &b)| [a, b] == [class; 2]);
        if is_index || !(indices.contains(axis) || indices.iterates()) {
            return false;
        }
        let is_function = |&inst: &Inst| match kernel[inst].kind {
            InstKind::Load(memory) | InstKind::Sample(memory, _) => {
                kernel[memory].qualifiers.readonly
            }
            ref kind => matches!(kind, InstKind::Op { .. }),
        };
        let inst = kernel.definition(value).filter(is_function).filter(|_| depth > 0);
        inst.is_none_or(|inst| {
            kernel[inst].args.iter().any(|&arg| self.varies(arg, axis, pair, depth - 1))
        })
    }

    fn refuse_race(&mut self, pair: [Inst; 2]) -> Result<(), Diagnostic> {
        let kernel = self.kernel;
        let stored = pair.map(|inst| {
            kernel[inst]
                .args
                .last()
                .copied()
                .filter(|_| matches!(kernel[inst].kind, InstKind::Store(_)))
        });
        let same_value = match stored {
            [Some(a), Some(b)] if self.dependences.class(a) == self.dependences.class(b) => Some(a),
            _ => None,
        };
        for axis in self.dependences.axes() {
            if same_value.is_none_or(|value| self.varies(value, axis, pair, MAX_DEPTH))
                && let Meeting::At(witness) = self.meeting(pair, axis)
            {
                return Err(race(kernel, pair, &witness));
            }
        }
        Ok(())
    }
}

fn race(kernel: &Kernel, [write, other]: [Inst; 2], witness: &Witness) -> Diagnostic {
    let data = &kernel[kernel[write].kind.memory().expect("an access has a memory")];
    let verb = |inst: Inst| match kernel[inst].kind {
        InstKind::Load(_) => "reads",
        InstKind::Store(_) => "writes",
        _ => "updates",
    };
    let rank = data.texels.as_ref().map_or(data.ty.peel_arrays().1, |it| it.extents.len());
    let indices = witness.indices.iter().take(rank).map(i64::to_string);
    let element = format!("{}[{}]", data.name, Vec::from_iter(indices).join(", "));
    let values =
        Vec::from_iter(witness.uniforms.iter().map(|(name, value)| format!("{name} = {value}")));
    let example = if values.is_empty() {
        String::new()
    } else {
        format!(", for example if {}", values.join(", "))
    };
    let message = format!(
        "one iteration {} `{element}` here while another {} it{example}",
        verb(write),
        verb(other)
    );
    let error = Diagnostic::error(kernel[write].span, message)
        .note(kernel[other].span, format!("the other iteration {} it here", verb(other)));
    let depends_on_parameter = witness.uniforms.keys().any(|name| {
        kernel.memories.iter().any(|(memory, data)| data.name == *name && !kernel.is_extent(memory))
    });
    let error = if depends_on_parameter {
        error.help("if the parameters never have such values, rule them out with an `if`")
    } else {
        error
    };
    error.help(match (&kernel[write].kind, &kernel[other].kind) {
        (InstKind::Store(_), InstKind::Store(_)) => {
            "iterations run in no order: combine their values with `+=` or an atomic such as `atomic_max`, or use a `for` inside `forall { ... }`"
        }
        _ => "iterations run in no order: write to a second array or in a later `forall`, combine values with `+=`, or use a `for` inside `forall { ... }`",
    })
}
