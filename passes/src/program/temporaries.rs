//! Removes the temporaries that fusion has made needless: array contraction.
//!
//! ```text
//! forall i { t[i] = a[i] + b[i]; y[i] = t[i] * t[i]; }      forall i { let t = a[i] + b[i]; y[i] = t * t; }
//! ```
//!
//! If one step alone touches a temporary, at one address, and stores there before anything else, no
//! value gets from one iteration to another. Stores to a temporary that nothing loads just go.

use std::collections::BTreeMap;

use kerneline_ir::{Builder, Inst, InstKind, Kernel, Memory, Precision, promote_locals};
use rustc_hash::FxHashMap;

use super::Notes;
use crate::analysis::alias::Aliases;
use crate::analysis::dependence::{Dependences, Instances};
use crate::analysis::variance::Variance;
use crate::egraph::Numbering;

/// Whether all these accesses of a step are to one element that is the iteration's own, and the first
/// is a store that every iteration makes.
pub(super) fn keep_to_one_element(program: &Kernel, step: Inst, accesses: &[Inst]) -> bool {
    let first = accesses[0];
    let is_store_first = matches!(program[first].kind, InstKind::Store(_))
        && program[step].kind.regions().any(|body| program[body].insts.contains(&first));
    if !is_store_first {
        return false;
    }
    let variance = Variance::of(program, step, &Aliases::of(program, false));
    let mut numbering = Numbering::new(program);
    let address = numbering.address(program, first);
    program.address(first).iter().all(|&index| !variance.value(index).iterates())
        && Dependences::new(program, Instances::Iterations(step)).owner(first).is_some()
        && accesses.iter().all(|&access| numbering.address(program, access) == address)
}

pub(super) fn contract_temporaries(program: &mut Kernel, notes: &mut Notes) {
    let steps = Vec::from_iter(
        program
            .walk(program.body)
            .filter(|&inst| matches!(program[inst].kind, InstKind::Forall(_))),
    );
    let owners =
        FxHashMap::from_iter(steps.iter().flat_map(|step| {
            program.walk_insts(std::slice::from_ref(step)).map(|inst| (inst, *step))
        }));
    let mut temporaries = BTreeMap::<Memory, Vec<Inst>>::new();
    for inst in
        program.walk(program.body).filter(|&inst| !matches!(program[inst].kind, InstKind::Size(_)))
    {
        let temporary =
            program[inst].kind.memory().filter(|&memory| program[memory].is_temporary());
        temporary.into_iter().for_each(|memory| temporaries.entry(memory).or_default().push(inst));
    }
    let mut replaced = FxHashMap::default();
    for (array, accesses) in temporaries {
        let first = accesses[0];
        let is_unread =
            accesses.iter().all(|&access| matches!(program[access].kind, InstKind::Store(_)));
        let (element, rank) = program[array].ty.peel_arrays();
        let is_exchange = |&access: &Inst| matches!(program[access].kind, InstKind::Atomic(_, op) if op.op().is_none());
        // An image would round what it is given, which `forward_texels` sees to.
        let is_private = owners.get(&first).is_some_and(|&step| {
            program[array].is_storage()
                && program.address(first).len() == rank
                && accesses.iter().all(|access| owners.get(access) == Some(&step))
                && !accesses.iter().any(is_exchange)
                && keep_to_one_element(program, step, &accesses)
        });
        if is_unread || is_private {
            let (name, element) = (program[array].name.clone(), element.clone());
            notes.push((program[array].span, format!("`{name}` needs no memory")));
            let variable =
                is_private.then(|| Builder::new(program).local(&name, element, Precision::High));
            replaced.extend(accesses.into_iter().map(|access| (access, variable.clone())));
        }
    }
    if replaced.is_empty() {
        return;
    }
    program.rewrite(|b, inst| {
        match (
            replaced.get(&inst),
            b.kernel[inst].kind.clone(),
            b.kernel[inst].args.last().copied(),
        ) {
            (None, ..) => b.append(inst),
            (Some(Some(variable)), InstKind::Store(_), Some(value)) => b.store(variable, value),
            (Some(Some(variable)), kind, operand) => {
                b.redefine(inst, InstKind::Load(variable.memory), &[]);
                if let (InstKind::Atomic(_, atomic), Some(operand)) = (kind, operand) {
                    let new = b.op(
                        atomic.op().expect("exchanges were ruled out"),
                        &[b.kernel[inst].results[0], operand],
                    );
                    b.store(variable, new);
                }
            }
            (Some(None), ..) => {}
        }
    });
    promote_locals(program);
}
