//! What a kernel does with its buffers: its updates, and the other accesses that could see them.

use cranelift_entity::{EntitySet, SecondaryMap};
use kerneline_ir::{Inst, InstKind, Kernel, Op, Place, Region, Value};
use rustc_hash::FxHashSet;

use super::updates::Update;
use crate::analysis::alias::Aliases;
use crate::analysis::effects::plain_read;
use crate::analysis::range::Range;
use crate::analysis::uniformity::Uniformity;
use crate::context::Context;
use crate::egraph::Numbering;

/// Each update is compared with each access, so there must not be too many.
const MAX_UPDATES: usize = 256;

/// An access to a buffer, with the range of each of its indices.
pub(super) struct Access {
    inst: Inst,
    pub(super) footprint: Vec<Range>,
    /// Its place in the text, and that of the outermost loop around it, or else its own again.
    position: usize,
    earliest: usize,
}

impl Access {
    pub(super) fn is_in_loop(&self) -> bool {
        self.earliest < self.position
    }
}

pub(super) struct Site {
    pub(super) update: Update,
    pub(super) access: Access,
    /// Whether a test of ids, such as `local_index == 0`, lets few invocations get here.
    pub(super) is_elected: bool,
}

/// All that a kernel does with buffers.
pub(super) struct Survey<'k> {
    pub(super) kernel: &'k Kernel,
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
    pub(super) fn of(kernel: &'k Kernel, context: &Context) -> Self {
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
    pub(super) fn targets(&self) -> Vec<Vec<&Site>> {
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

    pub(super) fn is_uniform(&self, values: &[Value]) -> bool {
        values.iter().all(|&value| self.uniformity.value(value).is_empty())
    }

    /// Whether some values vary with what is loaded, and not only with ids and counters.
    pub(super) fn vary_with_data(&self, values: &[Value]) -> bool {
        let (mut pending, mut seen) = (values.to_vec(), EntitySet::new());
        while let Some(value) = pending.pop() {
            let Some(inst) = self.kernel.definition(value) else { continue };
            match self.kernel[inst].kind {
                _ if self.is_uniform(&[value]) || !seen.insert(inst) => {}
                InstKind::Op { .. } | InstKind::Input(_) => pending.extend(&self.kernel[inst].args),
                InstKind::If { then, otherwise } => {
                    let arms = [then, otherwise].map(|arm| self.kernel[arm].end.values());
                    pending.extend(arms.into_iter().flatten().chain(&self.kernel[inst].args));
                }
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
    pub(super) fn needs_fence(&self, sites: &[&Site]) -> Result<bool, String> {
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
                    is_elected |= (elect[0] && !kernel.yields(otherwise))
                        || (elect[1] && !kernel.yields(then));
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
pub(super) fn length_at(kernel: &Kernel, place: &Place, level: usize) -> Option<u32> {
    kernel.data_at(place.memory, &place.address[..level])?.0.length()
}
