//! Full unrolling of short loops with a constant trip count.
//!
//! ```text
//! for j in 0..2 { s += a[i + j]; }    =>    s += a[i + 0];  s += a[i + 1];
//! ```
//!
//! The copies run what the iterations ran, in the same order. Their indices become constants, so that
//! loads merge, tests go and local arrays become values.

use kerneline_ir::{Cursor, Hint, Inst, InstKind, Kernel, Region, Space, Substitution, Terminator};

use crate::analysis::loops::TestedLoop;
use crate::context::Context;

const MAX_ITERATIONS: usize = 32;

/// The most instructions that one loop may become.
const MAX_SIZE: usize = 1500;

/// Returns whether a loop was unrolled.
pub(crate) fn unroll_loops(kernel: &mut Kernel, context: &mut Context) -> bool {
    let body = kernel.body;
    let mut unroller = Unroller { kernel, context, unrolled_any: false };
    unroller.region(body);
    unroller.unrolled_any
}

struct Unroller<'a, 's> {
    kernel: &'a mut Kernel,
    context: &'a mut Context<'s>,
    unrolled_any: bool,
}

/// What a region holds, at any depth.
#[derive(Clone, Copy, Default)]
struct Contents {
    size: usize,
    has_loop: bool,
    has_local_array: bool,
}

impl Contents {
    fn and(self, other: Self) -> Self {
        Self {
            size: self.size + other.size,
            has_loop: self.has_loop || other.has_loop,
            has_local_array: self.has_local_array || other.has_local_array,
        }
    }
}

impl Unroller<'_, '_> {
    fn region(&mut self, region: Region) -> Contents {
        let insts = self.kernel[region].insts.clone();
        insts.into_iter().fold(Contents::default(), |all, inst| all.and(self.inst(inst)))
    }

    fn inst(&mut self, inst: Inst) -> Contents {
        let kind = self.kernel[inst].kind.clone();
        let has_local_array =
            kind.memory().is_some_and(|memory| self.kernel[memory].space == Space::Local);
        let own = Contents { size: 1, has_loop: false, has_local_array };
        let contents = kind.regions().fold(own, |all, region| all.and(self.region(region)));
        if !matches!(kind, InstKind::Loop(_)) {
            return contents;
        }
        let may_unroll = self.kernel.hint(inst) != Some(Hint::DontUnroll);
        let counted = TestedLoop::of(self.kernel, inst).filter(|_| may_unroll).and_then(|tested| {
            Some((tested, tested.counter(self.kernel)?.iterations(self.kernel, MAX_ITERATIONS)?))
        });
        // Copies of an inner loop share nothing, unless they index an array that could be values.
        let pays = |iterations: usize| {
            iterations <= 1
                || (iterations * contents.size <= MAX_SIZE
                    && (!contents.has_loop || contents.has_local_array))
        };
        let Some((tested, iterations)) = counted.filter(|&(_, iterations)| pays(iterations)) else {
            return Contents { has_loop: true, ..contents };
        };
        self.context.journal.note(self.kernel[inst].span, || {
            format!("this loop is unrolled: it makes {iterations} iterations")
        });
        unroll(self.kernel, &tested, iterations);
        self.unrolled_any = true;
        Contents { size: iterations * contents.size, ..contents }
    }
}

/// The loop becomes a block, so that its exits still lead out of it.
fn unroll(kernel: &mut Kernel, tested: &TestedLoop, iterations: usize) {
    let body = kernel[tested.body].clone();
    let (head, rest) = (&body.insts[..tested.test_at], &body.insts[tested.test_at + 1..]);
    let mut state = std::mem::take(&mut kernel[tested.inst].args);
    let (mut map, block) = (Substitution::default(), kernel.make_region());
    let mut cursor = Cursor::new(kernel, block);
    // The code before the test runs once more than the rest.
    for iteration in 0..=iterations {
        map.insert_all(&body.params, &state);
        for &inst in head.iter().chain(if iteration < iterations { rest } else { &[] }) {
            cursor.insert(kernel.copy_inst(inst, &mut map));
        }
        state = map.get_all(body.end.values());
    }
    let results = map.get_all(kernel[tested.leaving].end.values());
    cursor.terminate(kernel, Terminator::Yield(results));
    kernel[tested.inst].kind = InstKind::Block(block);
}
