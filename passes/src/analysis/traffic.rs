//! Counts the accesses that one invocation makes, where the code alone tells.

use kerneline_ir::{Constant, Inst, InstKind, Kernel, Region, Terminator, TextureOp, Value};
use rustc_hash::FxHashMap;

use super::effects::is_texel_access;
use super::loops::TestedLoop;
use crate::report::{PerOutput, is_traffic};

/// A longer loop counts as one of unknown length.
const MAX_ITERATIONS: usize = 4096;

/// How deep a constant expression is folded.
const MAX_DEPTH: u32 = 6;

/// The way through a kernel's branches that is counted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Path {
    /// That with the most accesses.
    Longest,
    /// The longest to the first return after a store, which ends the path that coarsening made for the usual case.
    Fast,
}

/// `None` if a loop with accesses makes an unknown number of iterations.
pub(crate) fn traffic(kernel: &Kernel, path: Path) -> Option<PerOutput> {
    let mut walk = Walk { kernel, path, exits: FxHashMap::default(), returned: None };
    let at_end = walk.region(kernel.body, PerOutput::default()).ok()?;
    most(walk.returned, at_end.filter(|_| !walk.is_done()))
}

struct UnknownLoop;

/// The accesses up to a point, or `None` if control doesn't get there.
type Reached = Result<Option<PerOutput>, UnknownLoop>;

struct Walk<'k> {
    kernel: &'k Kernel,
    path: Path,
    /// The most accesses before an exit from each open block and loop.
    exits: FxHashMap<Inst, PerOutput>,
    returned: Option<PerOutput>,
}

fn most(a: Option<PerOutput>, b: Option<PerOutput>) -> Option<PerOutput> {
    a.into_iter().chain(b).reduce(|a, b| a.zip(b, f64::max))
}

impl Walk<'_> {
    fn is_done(&self) -> bool {
        self.path == Path::Fast && self.returned.is_some_and(|counts| counts.stores > 0.0)
    }

    fn region(&mut self, region: Region, before: PerOutput) -> Reached {
        let Some(at_end) = self.insts(&self.kernel[region].insts, before)? else { return Ok(None) };
        match self.kernel[region].end {
            Terminator::Yield(_) => return Ok(Some(at_end)),
            Terminator::Exit(label, _) => {
                let known = self.exits.entry(label).or_default();
                *known = known.zip(at_end, f64::max);
            }
            Terminator::Return if !self.is_done() => {
                self.returned = most(self.returned, Some(at_end))
            }
            Terminator::Return | Terminator::Unreachable => {}
        }
        Ok(None)
    }

    fn insts(&mut self, insts: &[Inst], mut so_far: PerOutput) -> Reached {
        for &inst in insts {
            match if self.is_done() { None } else { self.inst(inst, so_far)? } {
                Some(after) => so_far = after,
                None => return Ok(None),
            }
        }
        Ok(Some(so_far))
    }

    fn inst(&mut self, inst: Inst, mut so_far: PerOutput) -> Reached {
        let kernel = self.kernel;
        match kernel[inst].kind {
            InstKind::If { then, otherwise } => {
                return Ok(most(self.region(then, so_far)?, self.region(otherwise, so_far)?));
            }
            InstKind::Block(body) => {
                return Ok(most(self.region(body, so_far)?, self.exits.remove(&inst)));
            }
            InstKind::Loop(body) => return self.repeated(inst, body, so_far),
            InstKind::Sample(_, TextureOp::Size | TextureOp::Levels | TextureOp::Samples) => {}
            InstKind::Load(memory) | InstKind::Sample(memory, _)
                if is_traffic(&kernel[memory].space) =>
            {
                so_far.loads += 1.0;
                so_far.texels += f64::from(u8::from(is_texel_access(kernel, inst)));
            }
            InstKind::Store(memory) if is_traffic(&kernel[memory].space) => so_far.stores += 1.0,
            _ => {}
        }
        Ok(Some(so_far))
    }

    fn repeated(&mut self, inst: Inst, body: Region, before: PerOutput) -> Reached {
        let kernel = self.kernel;
        let (after_one, left) = (self.region(body, before)?, self.exits.remove(&inst));
        let Some(after_one) = after_one.filter(|&after| after != before) else { return Ok(left) };
        let tested = TestedLoop::of(kernel, inst).filter(|_| !kernel.may_escape(inst));
        let tested = tested.ok_or(UnknownLoop)?;
        let constant = |value| folded(kernel, value, MAX_DEPTH);
        let iterations =
            tested.counter(kernel).and_then(|it| it.iterations_by(constant, MAX_ITERATIONS));
        let iterations = iterations.ok_or(UnknownLoop)? as f64;
        let each = after_one.zip(before, |after, before| after - before);
        let plus =
            |count: f64| move |start: PerOutput| start.zip(each, |sum, each| sum + count * each);
        // It ends at its test, or by a `break` in its last iteration.
        let at_test = self.insts(&kernel[body].insts[..tested.test_at], before)?;
        Ok(most(at_test.map(plus(iterations)), left.map(plus(iterations - 1.0))))
    }
}

/// No pass has folded the bounds of the source yet.
fn folded(kernel: &Kernel, value: Value, depth: u32) -> Option<Constant> {
    let Some((op, args)) = kernel.as_op(value) else { return kernel.as_constant(value).cloned() };
    let operands = args.iter().map(|&arg| folded(kernel, arg, depth.checked_sub(1)?));
    op.fold(&Vec::from_iter(&operands.collect::<Option<Vec<_>>>()?))
}
