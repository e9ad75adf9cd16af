//! Checks the indices that aren't proved in range.
//!
//! An access whose check fails is skipped, and gives zeros. The invocation goes on, so that it
//! still meets its barriers, and reports its first failure when it ends. A fetch outside a texture
//! only gives an undefined value, so it is reported and not skipped, and can still be merged.
//!
//! This comes before the optimizer, which takes every index to be in range, and which forgets the
//! source's axes and lines.

use kerneline_ir::words::reinterpret;
use kerneline_ir::{
    Barrier, Builder, Constant, DataType, DeviceOp, Extent, Insertions, Inst, InstKind, Kernel,
    Memory, Op, Place, Precision, ProgramPoint, Region, Scalar, Space, Span, Terminator, TextureOp,
    Type, Value, Values, promote_locals,
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{at_end, declare_status, is_status, report};
use crate::Settings;
use crate::analysis::effects::is_removable;
use crate::analysis::loops::TestedLoop;
use crate::context::Context;
use crate::control::simplify_control;
use crate::dead_code::live_values;
use crate::egraph::{self, Clamps};
use crate::journal::Journal;

/// An index that is checked as the kernel runs.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct IndexCheck {
    /// The array, as the source names it. A vector or a matrix may have no name.
    pub array: Option<String>,
    /// The axis, if the array has several.
    pub axis: Option<usize>,
    /// Whether it is a coordinate of a texel, with x as axis 0.
    pub is_texel: bool,
    /// Whether the index is an `i32`.
    pub is_signed: bool,
    /// The access.
    pub span: Span,
}

/// An operand that is an index.
#[derive(Clone)]
struct CheckedIndex {
    inst: Inst,
    operand: usize,
    length: Length,
    check: IndexCheck,
}

#[derive(Clone)]
enum Length {
    Known(Extent),
    /// That of the buffer's runtime array.
    Open(Memory),
    /// That of a texture along one coordinate, which is the index.
    Texture(Memory, usize),
}

/// Adds the checks to a verified kernel or program, and to the end of `checks`. Returns the status
/// block. A kernel whose indices are all proved stays as it is, and has none.
pub fn check_indices(kernel: &mut Kernel, checks: &mut Vec<IndexCheck>) -> Option<Memory> {
    let sites = kernel.walk(kernel.body).flat_map(|inst| sites_of(kernel, inst));
    let sites = unproved(kernel, sites.collect());
    if sites.is_empty() {
        return None;
    }
    let bodies = reporting_bodies(kernel, &sites);
    let failure = instrument(kernel, &sites, checks.len(), |_, _, _| ());
    checks.extend(sites.into_iter().map(|site| site.check));
    let status = declare_status(kernel);
    for body in bodies {
        at_end(kernel, body, |b| failure.report(b));
    }
    promote_locals(kernel);
    Some(status)
}

/// The kernel's body, or those of a program's steps that have a check or follow one outside any step.
fn reporting_bodies(kernel: &Kernel, sites: &[CheckedIndex]) -> Vec<Region> {
    if !kernel.is_program() {
        return vec![kernel.body];
    }
    let checked = FxHashSet::from_iter(sites.iter().map(|site| site.inst));
    let (mut bodies, mut follows_check) = (Vec::new(), false);
    for &inst in &kernel[kernel.body].insts {
        let has_check = |inst| kernel.walk_insts(&[inst]).any(|inner| checked.contains(&inner));
        let (insts, mut has_step) = ([inst], false);
        for step in kernel.walk_insts(&insts) {
            if let InstKind::Forall(body) = kernel[step].kind {
                bodies.extend((follows_check || has_check(step)).then_some(body));
                has_step = true;
            }
        }
        follows_check |= !has_step && has_check(inst);
    }
    bodies
}

/// The indices of an instruction, but for constants within a fixed length.
fn sites_of(kernel: &Kernel, inst: Inst) -> Vec<CheckedIndex> {
    let (data, mut sites) = (&kernel[inst], Vec::new());
    let mut add = |operand: usize, length: Length, array: Option<&str>, axis| {
        let index = data.args[operand];
        if let (Some(index), &Length::Known(Extent::Fixed(length))) =
            (kernel.as_int(index), &length)
            && (0..length.into()).contains(&index)
        {
            return;
        }
        let is_signed = kernel[index].ty == Type::I32;
        let check = IndexCheck {
            array: array.map(Into::into),
            axis,
            is_texel: false,
            is_signed,
            span: data.span,
        };
        sites.push(CheckedIndex { inst, operand, length, check });
    };
    if let InstKind::Op { op: Op::Extract | Op::Insert, .. } = data.kind {
        let whole = &kernel[data.args[0]];
        let parts = whole.ty.parts().map_or(1, |(_, count)| count.into());
        add(1, Length::Known(Extent::Fixed(parts)), whole.name.as_deref(), None);
    }
    let Some(memory) = data.kind.memory() else { return sites };
    let (declared, address) = (&kernel[memory], kernel.address(inst));
    let extents = match &declared.space {
        // GL defines an access outside an image, but extents rule one out.
        Space::Image if declared.texels.is_none() => return sites,
        Space::Image | Space::Texture => return texel_sites(kernel, inst, memory),
        Space::Ndarray(_) if matches!(data.kind, InstKind::Size(_)) => return sites,
        Space::Ndarray(shape) if !shape.flat => &shape.extents[..],
        _ => &[],
    };
    let (mut ty, mut name, mut axis) = (declared.ty.clone(), declared.name.clone(), 0);
    for (operand, &index) in address.iter().enumerate() {
        let known = kernel.as_int(index);
        if let (DataType::Struct(fields), Some(at)) = (&ty, known) {
            let member = &fields.members[at as usize];
            let is_top = operand == declared.binding_levels();
            name =
                if is_top { declared.path_to(member) } else { format!("{name}.{}", member.name) };
            axis = 0;
        } else {
            let extent = extents.get(operand).cloned().or(ty.length().map(Extent::Fixed));
            let has_several = axis > 0 || ty.peel_arrays().1 > 1;
            let length = extent.map_or(Length::Open(memory), Length::Known);
            add(operand, length, Some(&name), has_several.then_some(axis));
            axis += 1;
        }
        ty = ty.step(known).expect("the kernel is verified");
    }
    sites
}

/// The coordinates of a texel. Filtering wraps them, and so needs no check.
fn texel_sites(kernel: &Kernel, inst: Inst, memory: Memory) -> Vec<CheckedIndex> {
    let (data, operand) = (&kernel[inst], kernel[memory].binding_levels());
    match data.kind {
        InstKind::Sample(_, TextureOp::Fetch { .. }) => {}
        InstKind::Sample(..) | InstKind::Size(_) => return Vec::new(),
        _ => {}
    }
    let site = |axis| {
        let (array, span) = (Some(kernel[memory].name.clone()), data.span);
        let check = IndexCheck { array, axis: Some(axis), is_texel: true, is_signed: true, span };
        CheckedIndex { inst, operand, length: Length::Texture(memory, axis), check }
    };
    (0..kernel[data.args[operand]].ty.lanes()).map(site).collect()
}

/// Has the e-graph simplify a copy with every check, and keeps those that don't become true.
///
/// The proofs hold even after another check has failed, since the copy skips that access too.
fn unproved(kernel: &Kernel, sites: Vec<CheckedIndex>) -> Vec<CheckedIndex> {
    if sites.is_empty() {
        return sites;
    }
    // A foreign call is never removed, so it shows what became of its operands.
    let (probe, mut copy) = (InstKind::Device(DeviceOp::foreign("in range")), kernel.clone());
    instrument(&mut copy, &sites, 0, |b, code, holds| _ = b.effect(probe.clone(), &[code, holds]));
    let settings = Settings::default();
    let mut may_fail = vec![false; sites.len()];
    // Mapping turns a `forall`'s ranges into guards, from which the e-graph learns them.
    for mut copy in copy.dispatches().into_owned() {
        simplify_control(&mut copy);
        egraph::rewrite(
            &mut copy,
            &mut Context::new(&settings, Journal::default()),
            Clamps::Narrow,
        );
        for inst in copy.walk(copy.body).filter(|&inst| copy[inst].kind == probe) {
            let [code, holds] = [0, 1].map(|at| copy.as_constant(copy[inst].args[at]));
            let site = code.expect("a constant stays one").int(0) as usize - 1;
            may_fail[site] |= holds.and_then(Constant::as_bool) != Some(true);
        }
    }
    sites.into_iter().zip(may_fail).filter_map(|(site, may)| may.then_some(site)).collect()
}

const FAILURE_NAMES: [&str; 3] = ["failed_check", "failed_index", "failed_length"];

/// The positions at which a loop's body carries a [`Failure`], if that decides nothing but a report.
pub(crate) fn carried_failure(kernel: &Kernel, body: Region) -> Option<[usize; 3]> {
    // The names tell it from a dead variable of the source, which may be a checked index.
    let params = &kernel[body].params;
    let position = |name| params.iter().position(|&it| kernel[it].name.as_deref() == Some(name));
    let [code, index, length] = FAILURE_NAMES.map(position);
    let found = [code?, index?, length?];
    let live = live_values(kernel, |kernel, inst| {
        !is_removable(kernel, inst)
            && kernel[inst].kind.memory().is_none_or(|it| !is_status(&kernel[it]))
    });
    found.iter().all(|&at| !live.contains(params[at])).then_some(found)
}

/// Variables for the code, the index and the length of an invocation's first failure.
pub(crate) struct Failure(pub(crate) [Place; 3]);

impl Failure {
    /// Emits a report, if there is a failure.
    pub(crate) fn report(&self, b: &mut Builder) {
        let status = b.kernel.memories.keys().find(|&it| is_status(&b.kernel[it]));
        let [code, index, length] = self.0.each_ref().map(|place| b.load(place));
        let has_failed = self.has_happened(b);
        status
            .into_iter()
            .for_each(|status| b.when(has_failed, |b| report(b, status, code, &[index, length])));
    }

    fn has_happened(&self, b: &mut Builder) -> Value {
        let (code, zero) = (b.load(&self.0[0]), b.constant(0_u32));
        b.op(Op::Ne, &[code, zero])
    }

    /// Uses no branch, and so no store stands in the optimizer's way.
    fn record_unless(&self, b: &mut Builder, holds: Value, details: [Value; 3]) {
        let is_later = self.has_happened(b);
        let stays = b.op(Op::Or, &[holds, is_later]);
        for (place, detail) in self.0.iter().zip(details) {
            let (old, new) = (b.load(place), reinterpret(b, detail, Scalar::U32));
            let chosen = b.op(Op::Select, &[stays, old, new]);
            b.store(place, chosen);
        }
    }
}

/// Checks `sites`, whose codes follow `codes_used`. `observe` gets each code and condition.
fn instrument(
    kernel: &mut Kernel,
    sites: &[CheckedIndex],
    codes_used: usize,
    observe: impl Fn(&mut Builder, Value, Value),
) -> Failure {
    let mut by_inst: FxHashMap<Inst, Vec<(u32, &CheckedIndex)>> = FxHashMap::default();
    for (code, site) in (codes_used as u32 + 1..).zip(sites) {
        by_inst.entry(site.inst).or_default().push((code, site));
    }
    let endless: Vec<(Region, Inst)> =
        kernel.walk(kernel.body).filter_map(|at| Some((uncounted_body(kernel, at)?, at))).collect();
    let uses = kernel.use_counts();
    let mut b = Builder::new(kernel);
    let failure = Failure(FAILURE_NAMES.map(|name| b.local(name, Type::U32, Precision::High)));
    let mut insertions = Insertions::default();
    insertions.build(kernel, ProgramPoint::Start(kernel.body), Span::NONE, |b| {
        let zero = b.constant(0_u32);
        failure.0.iter().for_each(|place| b.store(place, zero));
    });
    // The zeros of a skipped load could keep such a loop going for ever.
    for (body, repeat) in endless {
        insertions.build(kernel, ProgramPoint::End(body), kernel[repeat].span, |b| {
            let (has_failed, results) = (failure.has_happened(b), zeros(b, repeat));
            b.when(has_failed, |b| b.terminate(Terminator::Exit(repeat, results)));
        });
    }
    kernel.rewrite(|b, inst| {
        let mut all = None;
        for &(code, site) in by_inst.get(&inst).into_iter().flatten() {
            let (code, index) = (b.constant(code), index_at(b, site));
            let length = length_at(b, site, all);
            let holds = is_below(b, index, length);
            observe(b, code, holds);
            failure.record_unless(b, holds, [code, index, length]);
            all = Some(all.map_or(holds, |earlier| b.op(Op::And, &[earlier, holds])));
        }
        match all.filter(|_| !matches!(b.kernel[inst].kind, InstKind::Sample(..))) {
            // An update whose result is handed on could no longer be regrouped.
            Some(holds)
                if b.kernel[inst].results.iter().all(|&it| uses[it] == 0)
                    && b.kernel[inst].kind.written().is_some() =>
            {
                b.when(holds, |b| b.append(inst))
            }
            Some(holds) => perform_if(b, inst, holds),
            None => b.append(inst),
        }
    });
    insertions.apply(kernel);
    failure
}

/// The body of a loop that no counter ends, if one invocation may leave it without the others.
fn uncounted_body(kernel: &Kernel, inst: Inst) -> Option<Region> {
    let InstKind::Loop(body) = kernel[inst].kind else { return None };
    let stride = TestedLoop::of(kernel, inst).and_then(|it| it.counter(kernel)?.stride(kernel));
    let waits = |inst: Inst| {
        matches!(kernel[inst].kind, InstKind::Barrier(Barrier::Workgroup) | InstKind::Forall(_))
    };
    (stride.is_none() && !kernel.walk(body).any(waits)).then_some(body)
}

fn index_at(b: &mut Builder, site: &CheckedIndex) -> Value {
    let data = b.kernel[site.inst].clone();
    let Length::Texture(_, axis) = site.length else { return data.args[site.operand] };
    let coordinate = lane(b, data.args[site.operand], axis);
    match (data.kind, data.args.last()) {
        // Layers take no offset.
        (InstKind::Sample(_, TextureOp::Fetch { offset: true }), Some(&offset))
            if axis < b.ty(offset).lanes() =>
        {
            let offset = lane(b, offset, axis);
            b.op(Op::Add, &[coordinate, offset])
        }
        _ => coordinate,
    }
}

fn lane(b: &mut Builder, value: Value, lane: usize) -> Value {
    if b.ty(value).is_scalar() {
        return value;
    }
    let lane = b.constant(lane as i32);
    b.op(Op::Extract, &[value, lane])
}

/// `is_valid` tells whether the checks of the indices before this one hold, if there are any.
fn length_at(b: &mut Builder, site: &CheckedIndex, is_valid: Option<Value>) -> Value {
    match site.length {
        Length::Known(Extent::Fixed(length)) => b.constant(length.min(i32::MAX as u32) as i32),
        Length::Known(ref extent) => b.formula(&extent.clone().into()),
        Length::Open(memory) => {
            let mut address = Values::from(&b.kernel[site.inst].args[..site.operand]);
            for block in &mut address[..b.kernel[memory].binding_levels()] {
                *block = is_valid.map_or(*block, |holds| or_zero(b, holds, *block));
            }
            b.size(&Place { memory, address })
        }
        // The ranges of a `forall` are in terms of the extents, which hold for level 0.
        Length::Texture(memory, axis)
            if let Some(texels) = b.kernel[memory].texels.clone()
                && (b.kernel[memory].space == Space::Image
                    || b.kernel[site.inst]
                        .args
                        .get(1)
                        .is_none_or(|&it| b.kernel.as_int(it) == Some(0))) =>
        {
            b.formula(&texels.extents[texels.extents.len() - 1 - axis].clone().into())
        }
        Length::Texture(memory, axis) => {
            let DataType::Sampler(ty) = b.kernel[memory].ty.peel_arrays().0.clone() else {
                unreachable!("the kernel is verified")
            };
            // The sampler's address, and the fetch's own level.
            let args = &b.kernel[site.inst].args;
            let level = ty.has_levels().then(|| args[site.operand + 1]);
            let args = Values::from_iter(args[..site.operand].iter().copied().chain(level));
            let size = InstKind::Sample(memory, TextureOp::Size);
            let size = b.value(size, &args, ty.size(), Precision::High);
            lane(b, size, axis)
        }
    }
}

/// Compares in the index's own type, as the guards in the source do.
fn is_below(b: &mut Builder, index: Value, length: Value) -> Value {
    if b.ty(index) == Type::U32 {
        let length = reinterpret(b, length, Scalar::U32);
        return b.op(Op::Lt, &[index, length]);
    }
    let zero = b.constant(0);
    let bounds = [b.op(Op::Ge, &[index, zero]), b.op(Op::Lt, &[index, length])];
    b.op(Op::And, &bounds)
}

fn perform_if(b: &mut Builder, inst: Inst, holds: Value) {
    // An operation would be free to move out of an `if`.
    if let InstKind::Op { .. } = b.kernel[inst].kind {
        b.kernel[inst].args[1] = or_zero(b, holds, b.kernel[inst].args[1]);
        return b.append(inst);
    }
    let (then, otherwise) = (b.kernel.make_region(), b.kernel.make_region());
    let branch = b.effect(InstKind::If { then, otherwise }, &[holds]);
    b.kernel[branch].results = b.kernel.renew_results(inst, branch);
    b.kernel[then].insts.push(inst);
    b.kernel[then].end = Terminator::Yield(b.kernel[inst].results.clone());
    b.kernel[otherwise].end = Terminator::Yield(zeros(b, inst));
}

fn zeros(b: &mut Builder, inst: Inst) -> Values {
    let results = b.kernel[inst].results.clone();
    results.into_iter().map(|result| b.constant(Constant::splat(b.ty(result), 0))).collect()
}

fn or_zero(b: &mut Builder, holds: Value, index: Value) -> Value {
    let zero = b.constant(Constant::splat(b.ty(index), 0));
    b.op(Op::Select, &[holds, index, zero])
}
