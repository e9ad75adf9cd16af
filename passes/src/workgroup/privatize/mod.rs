//! Privatization: gathers a shader's contended atomic updates, and applies them once for each workgroup.
//!
//! ```text
//!                                  clear the copies;  barrier;
//! if outside { return; }           if !outside {
//! atomic_add(bins[k], 1);    =>        atomic_add(bins_copy[k], 1);  own += x;
//! atomic_add(total, x);            }
//!                                  atomic_add(total_copy, own);  barrier;
//!                                  add each copy to its buffer, unless it is still zero
//! ```
//!
//! That delays the updates to the end of the workgroup, which nothing may be able to tell:
//!
//! - The kernel has no barrier or fence, so nothing orders an update before another invocation's access.
//! - All atomics that may touch the same words commute with it, and no such access is `coherent`.
//! - A plain access to those words by another invocation would be a race. One by the same invocation
//!   must come before the update. It still does, by a fence, where another invocation applies that.

mod rewrite;
mod survey;
mod updates;

use kerneline_ir::{Inst, InstKind, Kernel, Place};

use self::rewrite::rewrite;
use self::survey::{Site, Survey, length_at};
use self::updates::Update;
use super::{invocations, spare_words};
use crate::analysis::range::Range;
use crate::context::Context;
use crate::program::MAX_REPLICAS;
use crate::slices::slice;

/// The iterations that a loop is taken to make.
const ITERATIONS: u32 = 32;

/// The most words in the copy of an array whose length only the launch tells.
const MAX_OPEN_WORDS: u32 = 2048;

/// The most updates of such an array. Each gains a branch, which is wasted if the array is long.
const MAX_OPEN_UPDATES: usize = 8;

/// Returns whether any update is now private.
pub(crate) fn privatize_updates(kernel: &mut Kernel, context: &mut Context) -> bool {
    let is_atomic = |inst: Inst| matches!(kernel[inst].kind, InstKind::Atomic(..));
    let Some(invocations) = invocations(kernel) else { return false };
    if invocations == 1 || !kernel.walk(kernel.body).any(is_atomic) {
        return false;
    }
    let survey = Survey::of(kernel, context);
    let mut planner = Planner {
        survey: &survey,
        invocations,
        has_copies: context.profile.mapping.privatizes,
        room: spare_words(kernel, context),
    };
    let mut plans = Vec::new();
    for sites in survey.targets() {
        let (first, plan) = (&sites[0].update, planner.plan(&sites));
        let name = name_of(kernel, &first.place);
        context.journal.note(kernel[first.inst].span, || match &plan {
            Ok(Plan { words: 0, .. }) => {
                format!("each invocation sums its updates of `{name}` in a register")
            }
            Ok(Plan { form: Form::Total { .. }, .. }) => format!(
                "the updates of `{name}` are summed up in registers, and then in the workgroup"
            ),
            Ok(_) => format!("each workgroup updates a copy of `{name}` in shared memory"),
            Err(reason) => format!("the updates of `{name}` are not privatized: {reason}"),
        });
        plans.extend(plan);
    }
    let is_worthwhile = !plans.is_empty();
    if is_worthwhile {
        rewrite(kernel, plans);
    }
    is_worthwhile
}

fn name_of(kernel: &Kernel, place: &Place) -> String {
    let member = kernel.member_at(place.memory, &place.address);
    member.map_or(&kernel[place.memory].name, |member| &member.name).clone()
}

/// How a set of updates becomes private.
struct Plan {
    updates: Vec<Update>,
    form: Form,
    /// The size of the copy in shared memory. A total may do without.
    words: u32,
    needs_fence: bool,
}

enum Form {
    /// One element for the whole workgroup, with the instructions that compute its address.
    Total { recipe: Vec<Inst> },
    /// All the elements whose indices lie in these ranges.
    Array { footprint: Vec<Range> },
    /// The same, but the index at one level runs to the array's length. It is copied only if it fits,
    /// and its replicas fill up to `spread` words.
    OpenArray { footprint: Vec<Range>, level: usize, spread: u32 },
}

struct Planner<'a> {
    survey: &'a Survey<'a>,
    invocations: u32,
    has_copies: bool,
    /// The words of shared memory that are left.
    room: u32,
}

impl Planner<'_> {
    fn plan(&mut self, sites: &[&Site]) -> Result<Plan, String> {
        let (survey, kernel) = (self.survey, self.survey.kernel);
        let needs_fence = survey.needs_fence(sites)?;
        let count = |site: &&Site| match site.is_elected {
            true => 0,
            false if site.access.is_in_loop() => ITERATIONS,
            false => 1,
        };
        let each: u32 = sites.iter().map(count).sum();
        if each == 0 {
            return Err("few invocations make them".into());
        }
        let (all, address) =
            (each.saturating_mul(self.invocations), &sites[0].update.place.address);
        let recipe = survey.is_uniform(address).then(|| slice(kernel, kernel.body, &[], address));
        let (form, words) = match recipe.flatten() {
            Some(recipe) if self.has_copies && self.room > 0 => {
                let words = (self.invocations / 16).clamp(1, MAX_REPLICAS).min(self.room);
                (Form::Total { recipe }, words)
            }
            Some(recipe) if each > 1 => (Form::Total { recipe }, 0),
            _ if !self.has_copies => return Err("shared memory is no faster on this GPU".into()),
            _ => self.array(sites, all)?,
        };
        self.room -= words;
        let updates = sites.iter().map(|site| site.update.clone()).collect();
        Ok(Plan { updates, form, words, needs_fence })
    }

    /// Clearing and merging a copy takes work for each word, which `updates` in a workgroup must repay.
    fn array(&self, sites: &[&Site], updates: u32) -> Result<(Form, u32), String> {
        let (survey, place) = (self.survey, &sites[0].update.place);
        let footprint = sites[0].access.footprint.clone();
        let length = footprint.iter().map(width).fold(1, u32::saturating_mul);
        let may_collide = |site: &&Site| {
            let address = &site.update.place.address;
            survey.is_uniform(address) || survey.vary_with_data(address)
        };
        if length > self.invocations / 2 && !sites.iter().all(may_collide) {
            return Err("nothing shows that invocations contend for an element".into());
        }
        let capacity = updates.min(self.room);
        let spread = (updates / 4).min(capacity);
        if length <= capacity {
            let words = length * (spread / length).clamp(1, MAX_REPLICAS);
            return Ok((Form::Array { footprint }, words));
        }
        match Vec::from_iter((0..footprint.len()).filter(|&at| width(&footprint[at]) > 1))[..] {
            [level]
                if length_at(survey.kernel, place, level).is_none()
                    && footprint[level].low == 0
                    && sites.len() <= MAX_OPEN_UPDATES
                    && capacity > 0 =>
            {
                let words = capacity.min(MAX_OPEN_WORDS);
                Ok((Form::OpenArray { footprint, level, spread: spread.min(words) }, words))
            }
            _ if length <= updates => Err("a copy doesn't fit in shared memory".into()),
            _ => Err("a workgroup makes too few of them for an array so long".into()),
        }
    }
}

fn width(range: &Range) -> u32 {
    (range.high - range.low + 1) as u32
}
