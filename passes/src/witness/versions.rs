//! Joins the guard, the fast version of a kernel and the general one.
//!
//! The fast version goes through the passes alone, so that they and their cost models see no other.
//! If they coarsen it, an invocation takes it only where the guard holds for all its copies, and
//! otherwise runs the general version for one copy after another. That is one of the orders that a GPU
//! could have chosen, since the kernel has no barrier.

use kerneline_ir::{
    Builder, Inst, InstKind, Kernel, MAX_NESTING, Region, Space, Substitution, promote_locals,
};

use super::guard::Guard;
use crate::Coarsening;
use crate::analysis::effects::is_pure;
use crate::coarsen::Ids;
use crate::control::enclose_returns;
use crate::profile::Profile;

/// The most instructions that may come to stand twice.
const MAX_SIZE: usize = 2000;

/// The iterations that a loop is taken to make.
const ITERATIONS: u64 = 16;

/// With its guard, the fast version must leave at most so many hundredths of the work.
const WORTHWHILE: u64 = 88;

/// A kernel before its loops are unrolled. It seldom runs, so its size matters more than its speed.
pub(crate) struct General(Kernel);

/// What must be put around a fast version.
pub(crate) struct Fallback {
    guard: Guard,
    general: Kernel,
}

impl General {
    pub(crate) fn of(kernel: &Kernel) -> Option<Self> {
        let has_regions = |&inst: &Inst| kernel[inst].kind.regions().next().is_some();
        let fits = kernel.walk(kernel.body).nth(MAX_SIZE).is_none()
            && kernel.walk(kernel.body).filter(has_regions).count() < MAX_NESTING / 2;
        fits.then(|| Self(kernel.clone()))
    }

    /// `None` if the guard has nothing to test.
    pub(crate) fn behind(self, guard: Guard) -> Option<Fallback> {
        (!guard.is_empty()).then_some(Fallback { guard, general: self.0 })
    }
}

impl Fallback {
    /// Whether a fast version gains enough over the kernel that needs no guard.
    pub(crate) fn pays(&self, fast: &Kernel, plain: &Kernel, profile: &Profile) -> bool {
        let work = |kernel: &Kernel| work(kernel, kernel.body, profile).min(1 << 48);
        (work(fast) + work(&self.guard.code(&self.ids(None)))) * 100 <= work(plain) * WORTHWHILE
    }

    fn ids(&self, coarsening: Option<Coarsening>) -> Ids {
        let whole = Coarsening { factors: [1; 3], strided: [false; 3] };
        Ids::new(self.general.workgroup, coarsening.unwrap_or(whole))
    }

    /// Takes the fast version, and how that is coarsened.
    pub(crate) fn attach(mut self, kernel: &mut Kernel, coarsening: Option<Coarsening>) {
        let (fast, flag, ids) = (kernel.body, self.guard.flag.into(), self.ids(coarsening));
        let guard = kernel.adopt(self.guard.code(&ids));
        let mut b = Builder::new(kernel);
        b.effect(InstKind::Block(guard), &[]);
        let holds = b.load(&flag);
        b.begin_if(holds);
        b.effect(InstKind::Block(fast), &[]);
        b.begin_else();
        if coarsening.is_some() {
            let body = self.general.body;
            enclose_returns(&mut self.general, body);
            ids.for_each_copy(&mut b, |b, one| inline(b, self.general, one));
        } else {
            inline(&mut b, self.general, &ids);
        }
        b.end();
        let insts = b.detach();
        kernel.body = kernel.make_region();
        kernel.regions[kernel.body].insts = insts;
        promote_locals(kernel);
    }
}

/// Emits the code of a kernel with the same memories, with the ids of one copy.
fn inline(b: &mut Builder, code: Kernel, ids: &Ids) {
    let (body, mut inputs) = (b.kernel.adopt(code), Substitution::default());
    for region in Vec::from_iter(b.kernel.walk_regions(body)) {
        b.kernel.rewrite_region(region, |b, inst| match b.kernel[inst].kind {
            InstKind::Input(input) => {
                let id = ids.input(b, input, [0; 3]);
                inputs.insert(b.kernel[inst].results[0], id);
            }
            _ => b.append(inst),
        });
    }
    b.kernel.substitute(body, &inputs);
    b.effect(InstKind::Block(body), &[]);
}

/// A rough count of the instructions that an invocation runs.
fn work(kernel: &Kernel, region: Region, profile: &Profile) -> u64 {
    let each = kernel[region].insts.iter().map(|&inst| {
        let kind = &kernel[inst].kind;
        let inside = kind.regions().map(|inner| work(kernel, inner, profile));
        let inside = inside.fold(0, u64::saturating_add);
        match kind.memory() {
            Some(memory) if is_pure(kernel, inst) || kernel[memory].space == Space::Local => 0,
            Some(_) => profile.access_cost,
            None if matches!(kind, InstKind::Loop(_)) => inside.saturating_mul(ITERATIONS),
            None => inside.saturating_add(1),
        }
    });
    each.fold(0, u64::saturating_add)
}
