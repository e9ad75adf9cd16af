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

use cranelift_entity::{EntitySet, SecondaryMap};
use kerneline_ir::{
    Barrier, Builder, Inst, InstKind, Kernel, Op, Place, Region, Scalar, Span, Substitution, Value,
    promote_locals,
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::updates::Update;
use super::{invocations, spare_words};
use crate::analysis::alias::Aliases;
use crate::analysis::effects::{plain_read, yields};
use crate::analysis::range::Range;
use crate::analysis::uniformity::Uniformity;
use crate::context::Context;
use crate::control::enclose_returns;
use crate::egraph::Numbering;
use crate::program::{Accumulator, Arithmetic, MAX_REPLICAS, SharedCopy, slice, unless_idle};

/// The iterations that a loop is taken to make.
const ITERATIONS: u32 = 32;

/// Each update is compared with each access, so there must not be too many.
const MAX_UPDATES: usize = 256;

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

/// An access to a buffer, with the range of each of its indices.
struct Access {
    inst: Inst,
    footprint: Vec<Range>,
    /// Its place in the text, and that of the outermost loop around it, or else its own again.
    position: usize,
    earliest: usize,
}

struct Site {
    update: Update,
    access: Access,
    /// Whether a test of ids, such as `local_index == 0`, lets few invocations get here.
    is_elected: bool,
}

/// All that a kernel does with buffers.
struct Survey<'k> {
    kernel: &'k Kernel,
    aliases: Aliases,
    uniformity: Uniformity,
    sites: Vec<Site>,
    others: Vec<Access>,
    cooperates: bool,
}

struct Walk<'k> {
    survey: Survey<'k>,
    numbering: Numbering,
    uses: SecondaryMap<Value, u32>,
    position: usize,
}

impl<'k> Survey<'k> {
    fn of(kernel: &'k Kernel, context: &Context) -> Self {
        let survey = Self {
            kernel,
            aliases: context.aliases(kernel),
            uniformity: Uniformity::of(kernel),
            sites: Vec::new(),
            others: Vec::new(),
            cooperates: false,
        };
        let (numbering, uses) = (Numbering::new(kernel), kernel.use_counts());
        let mut walk = Walk { survey, numbering, uses, position: 0 };
        walk.region(kernel.body, None, false);
        let mut survey = walk.survey;
        let guesses = FxHashSet::from_iter(survey.sites.iter().filter_map(|it| it.update.guess));
        survey.others.retain(|access| !guesses.contains(&access.inst));
        survey
    }

    /// The updates, in sets that can share an accumulator or a copy.
    fn targets(&self) -> Vec<Vec<&Site>> {
        let mut targets = Vec::<Vec<&Site>>::new();
        let key = |site: &Site| {
            let Update { place, op, ty, .. } = &site.update;
            let element = self.is_uniform(&place.address).then(|| place.address.clone());
            (place.memory, *op, *ty, site.access.footprint.clone(), element)
        };
        for site in self.sites.iter().filter(|_| self.sites.len() <= MAX_UPDATES) {
            match targets.iter_mut().find(|sites| key(sites[0]) == key(site)) {
                Some(sites) => sites.push(site),
                None => targets.push(vec![site]),
            }
        }
        targets
    }

    fn is_uniform(&self, values: &[Value]) -> bool {
        values.iter().all(|&value| self.uniformity.value(value).is_empty())
    }

    /// Whether some values vary with what is loaded, and not only with ids and counters.
    fn vary_with_data(&self, values: &[Value]) -> bool {
        let (mut pending, mut seen) = (values.to_vec(), EntitySet::new());
        while let Some(value) = pending.pop() {
            let Some(inst) = self.kernel.definition(value) else { continue };
            match self.kernel[inst].kind {
                _ if self.is_uniform(&[value]) || !seen.insert(inst) => {}
                InstKind::Op { .. } | InstKind::Input(_) => pending.extend(&self.kernel[inst].args),
                _ => return true,
            }
        }
        false
    }

    /// Whether a condition has a value only where some id equals something.
    fn elects(&self, condition: Value, truth: bool, depth: u32) -> bool {
        let any = |parts: &[Value], truth| {
            depth > 0 && parts.iter().any(|&part| self.elects(part, truth, depth - 1))
        };
        match (self.kernel.as_op(condition), truth) {
            (Some((Op::Not, inner)), _) => any(inner, !truth),
            (Some((Op::And | Op::All, parts)), true) | (Some((Op::Or | Op::Any, parts)), false) => {
                any(parts, truth)
            }
            (Some((Op::Eq, sides)), true) | (Some((Op::Ne, sides)), false) => {
                !self.is_uniform(sides) && !self.vary_with_data(sides)
            }
            _ => false,
        }
    }

    /// Whether some updates need a fence before they are delayed, or else why they can't be.
    fn needs_fence(&self, sites: &[&Site]) -> Result<bool, String> {
        let (kernel, Site { update, access, .. }) = (self.kernel, sites[0]);
        let own = update.place.memory;
        if kernel[own].is_volatile() {
            return Err("it is coherent or volatile".into());
        }
        if self.cooperates {
            return Err("the kernel has barriers or subgroup operations of its own".into());
        }
        let rivals = self.sites.iter().filter(|site| {
            !site.update.commutes_with(update) || kernel[site.update.place.memory].is_volatile()
        });
        let rivals = rivals.map(|site| (&site.access, site.update.place.memory));
        let others = self.others.iter().filter_map(|it| Some((it, kernel[it.inst].kind.memory()?)));
        let mut needs_fence = false;
        for (other, memory) in rivals.chain(others) {
            let is_apart = |(a, b): (&Range, &Range)| a.high < b.low || b.high < a.low;
            if self.aliases.family(memory) != self.aliases.family(own)
                || (memory == own && access.footprint.iter().zip(&other.footprint).any(is_apart))
            {
                continue;
            }
            if memory == own || kernel[memory].shares_binding(&kernel[own]) {
                return Err("another access may touch the same elements".into());
            }
            let is_plain = plain_read(kernel, other.inst).is_some()
                || (kernel[other.inst].kind == InstKind::Store(memory)
                    && !kernel[memory].is_volatile());
            if !is_plain || sites.iter().any(|site| site.access.earliest <= other.position) {
                let name = &kernel[memory].name;
                return Err(format!(
                    "`{name}` may overlap it, which `restrict` or --no-alias would rule out"
                ));
            }
            needs_fence = true;
        }
        Ok(needs_fence)
    }
}

impl Walk<'_> {
    fn region(&mut self, region: Region, outermost: Option<usize>, mut is_elected: bool) {
        let kernel = self.survey.kernel;
        for &inst in &kernel[region].insts {
            self.position += 1;
            if let Some(update) = Update::of(kernel, inst, &self.uses) {
                let access = self.access(inst, &update.place, outermost);
                self.survey.sites.push(Site { update, access, is_elected });
                continue;
            }
            match kernel[inst].kind {
                InstKind::If { then, otherwise } => {
                    let elect =
                        [true, false].map(|it| self.survey.elects(kernel[inst].args[0], it, 4));
                    self.region(then, outermost, is_elected || elect[0]);
                    self.region(otherwise, outermost, is_elected || elect[1]);
                    is_elected |= (elect[0] && !yields(kernel, otherwise))
                        || (elect[1] && !yields(kernel, then));
                }
                InstKind::Block(body) => self.region(body, outermost, is_elected),
                InstKind::Loop(body) => {
                    self.region(body, outermost.or(Some(self.position)), is_elected)
                }
                InstKind::Barrier(_) | InstKind::Device(_) => self.survey.cooperates = true,
                InstKind::Load(memory)
                | InstKind::Store(memory)
                | InstKind::Atomic(memory, _)
                | InstKind::Sample(memory, _)
                    if self.survey.aliases.may_change(memory) =>
                {
                    let place = Place { memory, address: kernel.address(inst).into() };
                    let access = self.access(inst, &place, outermost);
                    self.survey.others.push(access);
                }
                _ => {}
            }
        }
    }

    fn access(&mut self, inst: Inst, place: &Place, outermost: Option<usize>) -> Access {
        let (kernel, position) = (self.survey.kernel, self.position);
        let levels = if kernel[place.memory].is_storage() { place.address.len() } else { 0 };
        let footprint = (0..levels).map(|level| {
            let length = length_at(kernel, place, level);
            let bounds =
                length.map_or(Range::NATURAL, |it| Range::new(0, i64::from(it.max(1)) - 1));
            let class = self.numbering.class(kernel, place.address[level]);
            bounds.meet(self.numbering.range(class))
        });
        Access {
            inst,
            footprint: footprint.collect(),
            position,
            earliest: outermost.unwrap_or(position),
        }
    }
}

/// The bound of one index of an address, if the memory's type has it.
fn length_at(kernel: &Kernel, place: &Place, level: usize) -> Option<u32> {
    kernel.data_at(place.memory, &place.address[..level])?.0.length()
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
            false if site.access.earliest < site.access.position => ITERATIONS,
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

/// A plan, with the variables that it needs.
struct Private {
    plan: Plan,
    accumulator: Option<Accumulator>,
    copy: Option<SharedCopy>,
    /// The elements that are copied, and how often.
    shape: [Value; 2],
}

fn rewrite(kernel: &mut Kernel, plans: Vec<Plan>) {
    let (body, needs_fence) = (kernel.body, plans.iter().any(|plan| plan.needs_fence));
    let has_copies = plans.iter().any(|plan| plan.words > 0);
    let mut b = Builder::new(kernel);
    let all = Vec::from_iter(plans.into_iter().map(|plan| Private::begin(&mut b, plan)));
    if has_copies {
        b.barrier(Barrier::Workgroup);
    }
    let prologue = b.detach();

    let mut b = Builder::new(kernel);
    all.iter().for_each(|private| private.hand_in(&mut b));
    b.span = Span::NONE;
    if has_copies {
        if needs_fence {
            b.barrier(Barrier::GroupMemory);
        }
        b.barrier(Barrier::Workgroup);
    }
    all.iter().for_each(|private| private.merge(&mut b));
    let epilogue = b.detach();

    let owners = FxHashMap::from_iter(all.iter().flat_map(|private| {
        private.plan.updates.iter().map(move |update| (update.inst, (private, update)))
    }));
    kernel.rewrite(|b, inst| match owners.get(&inst) {
        Some((private, update)) => private.update(b, update),
        None => b.append(inst),
    });
    enclose_returns(kernel, body);
    // Where every path has returned before, the end is now reached after all.
    kernel[body].end = Default::default();
    kernel[body].insts = [prologue, kernel[body].insts.clone(), epilogue].concat();
    promote_locals(kernel);
}

impl Private {
    fn begin(b: &mut Builder, plan: Plan) -> Self {
        let Update { inst, place, op, ty, .. } = &plan.updates[0];
        b.span = b.kernel[*inst].span;
        let name = name_of(b.kernel, place).trim_matches('_').to_owned();
        let fixed = |length: u32| [length, plan.words / length, plan.words];
        let [length, replicas, slots] = match &plan.form {
            Form::Total { .. } => fixed(1).map(|it| b.int(it)),
            Form::Array { footprint } => {
                fixed(footprint.iter().map(width).product()).map(|it| b.int(it))
            }
            Form::OpenArray { footprint, level, spread } => {
                let address = footprint[..*level].iter().map(|it| b.int(it.low as u32)).collect();
                let length = b.size(&Place { memory: place.memory, address });
                let [room, spread, none, one, most] =
                    [plan.words, *spread, 0, 1, MAX_REPLICAS].map(|it| b.int(it));
                let fits = b.op(Op::Le, &[length, room]);
                let length = b.op(Op::Select, &[fits, length, none]);
                let divisor = b.op(Op::Max, &[length, one]);
                let [replicas, _] = b.div_rem(spread, divisor);
                let replicas = b.op(Op::Clamp, &[replicas, one, most]);
                [length, replicas, b.op(Op::Mul, &[length, replicas])]
            }
        };
        let copy = (plan.words > 0).then(|| SharedCopy::new(b.kernel, &name, *op, *ty, plan.words));
        copy.iter().for_each(|copy| copy.clear(b, slots));
        let accumulator = matches!(plan.form, Form::Total { .. })
            .then(|| Accumulator::new(b.kernel, &format!("{name}_own"), *op, *ty));
        accumulator.iter().for_each(|accumulator| accumulator.reset(b));
        Self { plan, accumulator, copy, shape: [length, replicas] }
    }

    fn update(&self, b: &mut Builder, update: &Update) {
        let operand = update.operand(b);
        let (Form::Array { footprint } | Form::OpenArray { footprint, .. }, Some(copy)) =
            (&self.plan.form, &self.copy)
        else {
            return self.accumulator.iter().for_each(|it| it.add(b, update.op, operand));
        };
        // An index that is out of bounds stays the buffer's concern: a robust context forgives it there.
        let (mut position, mut is_copied) = (b.int(0), b.constant(true));
        for (level, (&index, range)) in update.place.address.iter().zip(footprint).enumerate() {
            let (index, low) = (b.op(Op::Convert(Scalar::I32), &[index]), b.int(range.low as u32));
            let (offset, bound) = (b.op(Op::Sub, &[index, low]), self.bound(b, level, range));
            let unsigned = [offset, bound].map(|it| b.op(Op::Convert(Scalar::U32), &[it]));
            let is_within = b.op(Op::Lt, &unsigned);
            is_copied = b.op(Op::And, &[is_copied, is_within]);
            let first = b.op(Op::Mul, &[position, bound]);
            position = b.op(Op::Add, &[first, offset]);
        }
        b.begin_if(is_copied);
        copy.update(b, position, self.shape[1], operand);
        b.begin_else();
        b.append(update.inst);
        b.end();
    }

    /// How many values of an index the copy has room for.
    fn bound(&self, b: &mut Builder, level: usize, range: &Range) -> Value {
        match self.plan.form {
            Form::OpenArray { level: open, .. } if open == level => self.shape[0],
            _ => b.int(width(range)),
        }
    }

    /// Passes an invocation's total on, to the copy if there is one.
    fn hand_in(&self, b: &mut Builder) {
        let Some(accumulator) = &self.accumulator else { return };
        b.span = b.kernel[self.plan.updates[0].inst].span;
        let (total, first) = (b.load(&accumulator.variable), b.int(0));
        unless_idle(b, accumulator.op, total, |b| match &self.copy {
            Some(copy) => copy.update(b, first, self.shape[1], total),
            None => self.apply(b, first, total),
        });
    }

    fn merge(&self, b: &mut Builder) {
        b.span = b.kernel[self.plan.updates[0].inst].span;
        if let Some(copy) = &self.copy {
            copy.merge(b, self.shape, |b, position, total| self.apply(b, position, total));
        }
    }

    /// Updates the buffer. Some invocation of the workgroup has come to that address, so it is in bounds.
    fn apply(&self, b: &mut Builder, mut position: Value, total: Value) {
        let update = &self.plan.updates[0];
        let mut place = update.place.clone();
        match &self.plan.form {
            Form::Total { recipe } => {
                let mut map = Substitution::default();
                b.repeat(recipe, &mut map);
                map.apply(&mut place.address);
            }
            Form::Array { footprint } | Form::OpenArray { footprint, .. } => {
                let outermost = footprint.iter().position(|range| width(range) > 1);
                for (level, range) in footprint.iter().enumerate().rev() {
                    place.address[level] = b.int(range.low as u32);
                    if width(range) > 1 {
                        let mut offset = position;
                        if Some(level) != outermost {
                            let bound = self.bound(b, level, range);
                            [position, offset] = b.div_rem(position, bound);
                        }
                        place.address[level] = b.op(Op::Add, &[place.address[level], offset]);
                    }
                }
            }
        }
        update.apply(b, &place, total);
    }
}
