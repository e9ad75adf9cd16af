//! Finds the accesses that together cover an aligned vector, and that can move to one place.

use std::collections::BTreeMap;

use kerneline_ir::{Inst, InstKind, Kernel, Memory};
use rustc_hash::FxHashMap;

use crate::analysis::effects::is_barrier;
use crate::egraph::{Address, Numbering};

/// Four loads or four stores in one region, by their lanes.
pub(super) type Quad = [Inst; 4];

/// The quads of one array that still lack a lane, by their first element.
#[derive(Default)]
struct Open {
    /// The part of the latest address that is no constant.
    base: Option<Address>,
    quads: FxHashMap<(Address, u32), [Option<Inst>; 4]>,
}

/// The quads of each of some flat ndarrays that has any. Nothing else may overlap these.
pub(super) fn find(kernel: &Kernel, arrays: &[Memory]) -> BTreeMap<Memory, Vec<Quad>> {
    let (mut numbering, mut found) = (Numbering::new(kernel), BTreeMap::<_, Vec<_>>::new());
    let changed: Vec<Memory> = (arrays.iter().copied())
        .filter(|&array| {
            kernel.walk(kernel.body).any(|inst| kernel[inst].kind.written() == Some(array))
        })
        .collect();
    for region in kernel.walk_regions(kernel.body) {
        let mut open = FxHashMap::<Memory, Open>::default();
        for &inst in &kernel[region].insts {
            let kind = &kernel[inst].kind;
            if kind.regions().next().is_some() || is_barrier(kernel, inst) {
                open = FxHashMap::default();
            }
            let Some(array) = kind.memory().filter(|array| arrays.contains(array)) else {
                continue;
            };
            let is_plain = matches!(kind, InstKind::Load(_) | InstKind::Store(_));
            let split = is_plain.then(|| numbering.aligned_address(kernel, inst, 4)).flatten();
            let (open, base) = (open.entry(array).or_default(), split.clone().map(|split| split.0));
            // Only constant offsets tell that an access may pass a write.
            if changed.contains(&array) && open.base != base {
                *open = Open { base, ..Open::default() };
            }
            if let Some(quad) = split.and_then(|(base, at)| open.add(kernel, inst, base, at)) {
                found.entry(array).or_default().push(quad);
            }
        }
    }
    found
}

impl Open {
    /// Returns the quad that an access completes.
    fn add(&mut self, kernel: &Kernel, inst: Inst, base: Address, offset: u32) -> Option<Quad> {
        let (lanes, lane) =
            (self.quads.entry((base, offset / 4)).or_default(), offset as usize % 4);
        let is_unlike = |&other: &Inst| kernel[other].kind != kernel[inst].kind;
        if lanes[lane].is_some() || lanes.iter().flatten().any(is_unlike) {
            *lanes = [None; 4];
        }
        lanes[lane] = Some(inst);
        let quad = [lanes[0]?, lanes[1]?, lanes[2]?, lanes[3]?];
        *lanes = [None; 4];
        Some(quad)
    }
}
