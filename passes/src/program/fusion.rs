//! Fuses steps over the same ranges, so that later ones find in registers what earlier ones stored.
//!
//! ```text
//! forall i in 0..n { t[i] = a[i] + b[i]; }        forall i in 0..n {
//! forall i in 0..n { y[i] = t[i] * t[i]; }            t[i] = a[i] + b[i];  y[i] = t[i] * t[i];
//!                                                 }
//! ```
//!
//! Fusion lets an iteration of the second step run before *other* iterations of the first. So it is
//! sound if no two different iterations touch one element, one of them writing. A step may first move
//! up past others that have nothing to do with it. The kernel passes then forward the stores,
//! and [`texels`](super::texels) those to images.

use std::collections::BTreeSet;

use kerneline_ir::{Builder, Inst, InstKind, Kernel, Memory, Region, Space, Span, Substitution};

use super::Notes;
use super::emit::Arithmetic;
use super::texels::ImageUse;
use crate::analysis::alias::Aliases;
use crate::analysis::dependence::{Dependences, Instances, Meeting, Question};
use crate::analysis::loops::may_be_long;
use crate::analysis::variance::Variance;
use crate::checks::is_status;
use crate::control::enclose_returns;
use crate::egraph::Numbering;

/// How many steps a step may move up past.
const MAX_DISTANCE: usize = 8;
/// The most instructions in a fused step, and the most pairs of accesses that are compared for it.
const MAX_SIZE: usize = 2000;
const MAX_PAIRS: usize = 4096;

/// The images and the samplers that OpenGL ES 3.1 guarantees a shader.
pub(super) const MAX_IMAGES: usize = 4;
const MAX_SAMPLERS: usize = 16;

/// What a fused step may bind.
#[derive(Clone, Copy)]
pub(super) struct Room {
    pub(super) storage_blocks: u32,
    /// Whether to count on it that the temporary images which a step writes will need no memory.
    pub(super) expects_contraction: bool,
}

pub(super) fn fuse_steps(program: &mut Kernel, room: Room, notes: &mut Notes) {
    let aliases = Aliases::of(program, false);
    let hosts = program.walk_regions(program.body).filter(|&region| {
        program[region].insts.iter().any(|&inst| body_of(program, inst).is_some())
    });
    for region in Vec::from_iter(hosts) {
        let insts = program[region].insts.clone();
        let mut fuser =
            Fuser { numbering: Numbering::new(program), program, aliases: &aliases, room, notes };
        let (mut placed, mut steps) = (Vec::new(), Vec::new());
        for inst in insts {
            if body_of(fuser.program, inst).is_some() {
                fuser.place(inst, &mut steps);
                continue;
            }
            // The host's own accesses and control flow wait for the steps before them. Other code may go first.
            let waits = |inner: Inst| {
                body_of(fuser.program, inner).is_some()
                    || fuser.program[inner]
                        .kind
                        .memory()
                        .is_some_and(|memory| fuser.program[memory].is_storage())
            };
            let leaves = fuser.program.may_escape(inst);
            if leaves || fuser.program.walk_insts(&[inst]).any(waits) {
                placed.append(&mut steps);
            }
            placed.push(inst);
        }
        placed.append(&mut steps);
        program[region].insts = placed;
    }
}

fn body_of(kernel: &Kernel, inst: Inst) -> Option<Region> {
    if let InstKind::Forall(body) = kernel[inst].kind { Some(body) } else { None }
}

struct Fuser<'a> {
    program: &'a mut Kernel,
    aliases: &'a Aliases,
    numbering: Numbering,
    room: Room,
    notes: &'a mut Notes,
}

/// What decides whether a step suits another.
struct Summary {
    accesses: Vec<(Inst, Memory)>,
    size: usize,
    has_long_loop: bool,
    /// The axes that the address of its first contended update depends on.
    reduces_to: Option<Vec<usize>>,
}

impl Fuser<'_> {
    /// Fuses a step into one of the latest, or else appends it.
    fn place(&mut self, step: Inst, steps: &mut Vec<Inst>) {
        let (span, mut obstacle) = (self.program[step].span, None);
        for &earlier in steps.iter().rev().take(MAX_DISTANCE) {
            let depends =
                self.conflicts(&self.accesses(earlier), &self.accesses(step)).next().is_some();
            match self.fuse(earlier, step) {
                Ok(()) => {
                    return self
                        .notes
                        .push((span, "this step is fused with an earlier one".into()));
                }
                Err(cause) => obstacle = obstacle.filter(|_| !depends).or(Some(cause)),
            }
            if depends {
                break;
            }
        }
        self.notes.extend(obstacle.map(|(place, cause)| {
            (
                if place == Span::NONE { span } else { place },
                format!("a step is not fused with the one before it: {cause}"),
            )
        }));
        steps.push(step);
    }

    fn accesses(&self, step: Inst) -> Vec<(Inst, Memory)> {
        let (kernel, steps) = (&*self.program, [step]);
        let all = kernel
            .walk_insts(&steps)
            .filter(|&inst| !matches!(kernel[inst].kind, InstKind::Size(_)));
        all.filter_map(|inst| Some((inst, kernel[inst].kind.memory()?)))
            .filter(|&(_, memory)| kernel[memory].backing().is_some())
            .collect()
    }

    /// The pairs of accesses whose order may matter.
    fn conflicts<'b>(
        &'b self,
        first: &'b [(Inst, Memory)],
        second: &'b [(Inst, Memory)],
    ) -> impl Iterator<Item = [(Inst, Memory); 2]> + 'b {
        let pairs = first.iter().flat_map(move |&a| second.iter().map(move |&b| [a, b]));
        pairs.filter(|[a, b]| {
            self.aliases.family(a.1) == self.aliases.family(b.1)
                && !is_status(&self.program[a.1])
                && [a, b].iter().any(|access| self.program[access.0].kind.written().is_some())
        })
    }

    fn summary(&self, step: Inst) -> Summary {
        let (kernel, steps, accesses) = (&*self.program, [step], self.accesses(step));
        let mut dependences = Dependences::new(kernel, Instances::Iterations(step));
        let contended =
            accesses.iter().filter(|access| !is_status(&kernel[access.1])).find(|&&(inst, _)| {
                matches!(kernel[inst].kind, InstKind::Atomic(..))
                    && dependences.owner(inst).is_none()
            });
        let reduces_to = contended.map(|&(update, _)| {
            let variance = Variance::of(kernel, step, self.aliases);
            let axes = (0..kernel[step].args.len()).filter(|&axis| {
                kernel.address(update).iter().any(|&index| variance.value(index).contains(axis))
            });
            // An address that all axes decide is a histogram's, which goes with a sum of everything.
            Some(Vec::from_iter(axes))
                .filter(|axes| axes.len() < kernel[step].args.len())
                .unwrap_or_default()
        });
        Summary {
            size: kernel.walk_insts(&steps).count(),
            has_long_loop: kernel.walk_insts(&steps).any(|inst| may_be_long(kernel, inst)),
            reduces_to,
            accesses,
        }
    }

    /// For each range of `second`, the one of `first` with the same count: in order, or else swapped.
    fn matchings(&mut self, first: Inst, second: Inst) -> Vec<Vec<usize>> {
        let [ours, theirs] = [first, second].map(|step| {
            Vec::from_iter(
                self.program[step]
                    .args
                    .iter()
                    .map(|&count| self.numbering.class(self.program, count)),
            )
        });
        let mut orders = vec![Vec::from_iter(0..ours.len())];
        orders.extend((ours.len() == 2).then(|| vec![1, 0]));
        orders.retain(|order| order.iter().map(|&axis| &ours[axis]).eq(&theirs));
        orders
    }

    fn fuse(&mut self, first: Inst, second: Inst) -> Result<(), (Span, String)> {
        let refuse = |cause: &str| Err((Span::NONE, cause.to_owned()));
        let matchings = self.matchings(first, second);
        if matchings.is_empty() {
            return refuse("their ranges differ");
        }
        let [ours, theirs] = [first, second].map(|step| self.summary(step));
        let (kernel, both) = (&*self.program, ours.accesses.iter().chain(&theirs.accesses));
        let written =
            BTreeSet::from_iter(both.clone().filter_map(|it| kernel[it.0].kind.written()));
        let memories = BTreeSet::from_iter(both.map(|access| access.1));
        let in_space = |space: Space| memories.iter().filter(move |&&it| kernel[it].space == space);
        let arrays = memories.iter().filter(|&&memory| kernel[memory].is_storage()).count();
        let may_go = |image: &Memory| {
            self.room.expects_contraction
                && kernel[*image].is_temporary()
                && written.contains(image)
        };
        let images = in_space(Space::Image).filter(|image| !may_go(image)).count();
        let samplers = in_space(Space::Texture).count();
        let writes_image = in_space(Space::Image).any(|image| written.contains(image));
        let reduces = ours.reduces_to.is_some() || theirs.reduces_to.is_some();
        let loops = usize::from(ours.has_long_loop) + usize::from(theirs.has_long_loop);
        let is_staged = |step: Inst| {
            self.program.prefetches.iter().any(|(_, only)| only.is_none_or(|only| only == step))
        };
        // A reduction needs one more block for its partial results.
        if arrays + usize::from(reduces) > self.room.storage_blocks as usize {
            return refuse("together they would need too many storage blocks");
        } else if images > MAX_IMAGES || samplers > MAX_SAMPLERS {
            return refuse("together they would need too many images or samplers");
        } else if reduces && writes_image {
            return refuse("one reduces, and the other writes an image");
        } else if ours.size + theirs.size > MAX_SIZE
            || ours.accesses.len() * theirs.accesses.len() > MAX_PAIRS
        {
            return refuse("together they would be too long");
        } else if is_staged(first) || is_staged(second) {
            return refuse("one of them has a `prefetch`");
        } else if ours.reduces_to.is_some()
            && theirs.reduces_to.is_some()
            && ours.reduces_to != theirs.reduces_to
        {
            return refuse("they reduce along different ranges");
        } else if self.program[first].args.len() != 1
            && loops + usize::from(reduces) > 1
            && loops > 0
        {
            return refuse("each is better off with a mapping of its own");
        }
        let [body, other] =
            [first, second].map(|step| body_of(self.program, step).expect("it is a step"));
        [body, other].into_iter().for_each(|region| enclose_returns(self.program, region));
        let (length, mut outcome) = (self.program[body].insts.len(), Ok(()));
        for order in matchings {
            let mut map = Substitution::default();
            for (&index, axis) in self.program[other].params.iter().zip(order) {
                map.insert(index, self.program[body].params[axis]);
            }
            let iteration = self.program[other].insts.clone();
            let mut b = Builder::new(self.program);
            b.repeat(&iteration, &mut map);
            let copies = b.detach();
            self.program[body].insts.extend(copies);
            outcome = self.check(first, &ours.accesses);
            if outcome.is_ok() {
                break;
            }
            self.program[body].insts.truncate(length);
        }
        outcome
    }

    /// Fails if another iteration can come between one of the `earlier` accesses and one of the rest.
    fn check(&self, fused: Inst, earlier: &[(Inst, Memory)]) -> Result<(), (Span, String)> {
        let (kernel, all) = (&*self.program, self.accesses(fused));
        let (mut dependences, variance) = (
            Dependences::new(kernel, Instances::Iterations(fused)),
            Variance::of(kernel, fused, self.aliases),
        );
        for [(a, array), (b, other)] in self.conflicts(earlier, &all[earlier.len()..]) {
            let (owner, agree) = (dependences.owner(a), |value| variance.value(value).is_empty());
            let is_comparable = array == other
                && (kernel[array].is_storage() || kernel[array].texels.is_some())
                && !kernel[array].is_volatile();
            let is_apart = dependences.axes().is_empty()
                || (is_comparable && owner.is_some() && owner == dependences.owner(b))
                || (is_comparable
                    && dependences.axes().into_iter().all(|axis| {
                        matches!(
                            dependences.meeting(&Question {
                                accesses: [a, b],
                                axis,
                                agree: &agree,
                                is_own_data: &|_| false
                            }),
                            Meeting::Never
                        )
                    }));
            if !is_apart {
                return Err((
                    kernel[b].span,
                    format!(
                        "another iteration of that may touch this element of `{}`",
                        kernel[other].name
                    ),
                ));
            }
        }
        // GLSL ES lets a shader both read and write only images of one word.
        let mut images = ImageUse::two_way(kernel, fused).into_iter();
        match images.find(|it| !it.format.is_word() && !it.can_forward(kernel, fused)) {
            Some(it) => Err((
                Span::NONE,
                format!("one shader would both read and write `{}`", kernel[it.image].name),
            )),
            None => Ok(()),
        }
    }
}
