//! Makes the IR's scopes hold. SPIR-V lets a value be used wherever its definition dominates, as
//! behind the loop that made it, and in the IR a value ends with its region.
//!
//! ```text
//! loop { x = f(); if c { break } }  use(x)    =>    loop { x = f(); v = x; if c { break } }  use(v)
//! ```
//!
//! The variable holds what the definition gave last, which is what the value means.

use cranelift_entity::SecondaryMap;
use kerneline_ir::{Cursor, Inst, InstKind, Kernel, Place, Region, Terminator, Value};
use rustc_hash::FxHashMap;

/// Repairs the code in a region, in which no terminator hands on a value yet.
pub(super) fn repair(kernel: &mut Kernel, root: Region) {
    let mut exits = SecondaryMap::new();
    for region in kernel.walk_regions(root) {
        if let Terminator::Exit(label, _) = kernel[region].end {
            exits[label] += 1;
        }
    }
    dissolve_idle_blocks(kernel, root, &exits);
    let mut scopes = Scopes::default();
    scopes.region(kernel, root);
    if scopes.variables.is_empty() {
        return;
    }
    for region in Vec::from_iter(kernel.walk_regions(root)) {
        kernel.rewrite_region(region, |b, inst| {
            b.append(inst);
            for value in b.kernel[inst].results.clone() {
                scopes
                    .variables
                    .get(&value)
                    .into_iter()
                    .for_each(|variable| b.store(variable, value));
            }
        });
    }
}

/// Most calls never return early, and most loops never continue, so their blocks only hide values.
fn dissolve_idle_blocks(kernel: &mut Kernel, region: Region, exits: &SecondaryMap<Inst, u32>) {
    let mut cursor = Cursor::new(kernel, region);
    while let Some(inst) = cursor.take_next() {
        kernel[inst].kind.regions().for_each(|inner| dissolve_idle_blocks(kernel, inner, exits));
        let InstKind::Block(body) = kernel[inst].kind else {
            cursor.insert(inst);
            continue;
        };
        let ends_in_exit = matches!(kernel[body].end, Terminator::Exit(label, _) if label == inst);
        if ends_in_exit {
            kernel[body].end = Terminator::default();
        }
        if exits[inst] > u32::from(ends_in_exit) {
            cursor.insert(inst);
            continue;
        }
        cursor.inline(kernel, body);
        if kernel[body].end != Terminator::default() {
            let end = kernel[body].end.clone();
            return cursor.terminate(kernel, end);
        }
    }
    cursor.finish(kernel);
}

#[derive(Default)]
struct Scopes {
    is_visible: SecondaryMap<Value, bool>,
    /// The variable of each value that is used outside its region.
    variables: FxHashMap<Value, Place>,
}

impl Scopes {
    fn region(&mut self, kernel: &mut Kernel, region: Region) {
        let mut cursor = Cursor::new(kernel, region);
        while let Some(inst) = cursor.take_next() {
            for at in 0..kernel[inst].args.len() {
                let (value, span) = (kernel[inst].args[at], kernel[inst].span);
                if self.is_visible[value] || kernel.as_constant(value).is_some() {
                    continue;
                }
                kernel[inst].args[at] = cursor.build(kernel, span, |b| {
                    let variable = self.variables.entry(value).or_insert_with(|| {
                        let data = b.kernel[value].clone();
                        b.local(data.name.as_deref().unwrap_or("value"), data.ty, data.precision)
                    });
                    b.load(variable)
                });
            }
            kernel[inst].kind.regions().for_each(|inner| self.region(kernel, inner));
            kernel[inst].results.iter().for_each(|&value| self.is_visible[value] = true);
            cursor.insert(inst);
        }
        let defined = cursor.before.iter().flat_map(|&inst| &kernel[inst].results);
        defined.for_each(|&value| self.is_visible[value] = false);
        cursor.finish(kernel);
    }
}
