//! What an optimized kernel needs so that llvmpipe is neither silently wrong nor crashes.

use kerneline_ir::{
    Builder, Input, InstKind, Kernel, Memory, Op, Precision, Qualifiers, Region, Scalar, Space,
    Type, promote_locals,
};

use super::{CLEAR_STATUS, LOOP_LIMIT, at_end, declare_status, report, status_word};

/// Mesa's `LP_MAX_TGSI_NESTING`. Beyond it, llvmpipe runs both arms of each `if`.
pub const MAX_NESTING: usize = 80;

/// The invocations along x that llvmpipe runs together.
const LANES: u32 = 8;

/// The most branches and loops around any instruction of a region.
pub fn nesting(kernel: &Kernel, region: Region) -> usize {
    let depths = kernel[region].insts.iter().flat_map(|&inst| {
        let own = usize::from(!matches!(kernel[inst].kind, InstKind::Block(_)));
        kernel[inst].kind.regions().map(move |inner| own + nesting(kernel, inner))
    });
    depths.max().unwrap_or(0)
}

/// Reports [`LOOP_LIMIT`] if the driver has ended a loop early. Returns the status block, which is
/// `status` if the kernel has one already.
///
/// llvmpipe has one counter for all loops of the invocations that it runs together in a vector. It
/// starts at 65,535, and the end of every iteration takes 1 from it. Once it is spent, each loop
/// ends after one iteration (`lp_exec_endloop` in Mesa's `lp_bld_ir_common.c`). So a last loop that
/// must make two tells whether any was cut short, however the driver or the back end changed them.
/// It costs the other loops nothing, and raises no alarm in a release without that limit.
pub fn detect_loop_limit(kernel: &mut Kernel, status: Option<Memory>) -> Option<Memory> {
    let repeats = |inst| match kernel.insts[inst].kind {
        InstKind::Loop(_) => true,
        // The back end may write it as a compare-and-swap loop.
        InstKind::Atomic(..) => kernel[kernel.insts[inst].results[0]].ty.scalar.is_float(),
        _ => false,
    };
    // Mesa nests what follows a `return` one level deeper. With code at the end, each is a `break`.
    let leaves = |&region: &Region| !kernel.yields(region);
    let exits = kernel.walk_regions(kernel.body).filter(leaves).count();
    let may_nest_too_deep = exits + nesting(kernel, kernel.body) > MAX_NESTING;
    if !may_nest_too_deep && !kernel.walk(kernel.body).any(repeats) {
        return status;
    }
    let status = status.unwrap_or_else(|| declare_status(kernel));
    kernel[status].qualifiers = Qualifiers { restrict: true, ..Qualifiers::default() };
    at_end(kernel, kernel.body, |b| {
        // The driver can't know this zero, so it can't unroll the loop.
        let spare = status_word(b, status, 3);
        let (zero, one) = (b.load(&spare), b.constant(1_u32));
        let count = b.local("iterations", Type::U32, Precision::High);
        b.store(&count, zero);
        let label = b.begin_loop();
        let before = b.load(&count);
        let after = b.op(Op::Add, &[before, one]);
        b.store(&count, after);
        let is_first = b.op(Op::Eq, &[before, zero]);
        b.exit_unless(is_first, label);
        b.end();
        let (made, code) = (b.load(&count), b.constant(LOOP_LIMIT));
        let is_cut = b.op(Op::Le, &[made, one]);
        b.when(is_cut, |b| report(b, status, code, &[]));
    });
    if !kernel.workgroup[0].is_multiple_of(LANES) {
        skip_spare_lanes(kernel, status);
    }
    promote_locals(kernel);
    Some(status)
}

/// Keeps the lanes that fill up a workgroup's last vector out of the kernel.
///
/// They store nothing and load zeros, so they may never leave a loop, and spend the counter for all.
/// They do see a buffer's length, which tells them from invocations whose host has bound no block.
fn skip_spare_lanes(kernel: &mut Kernel, status: Memory) {
    let body = kernel.body;
    let mut b = Builder::new(kernel);
    let words = b.part(&status.into(), 0);
    let lengths = [b.size(&words), b.constant(CLEAR_STATUS.len() as i32)];
    let is_unbound = b.op(Op::Ne, &lengths);
    // From an address that it knows to be the same for all, the driver would load for all.
    let spare = b.part(&words, 3);
    let factors = [b.input(Input::LocalIndex), b.load(&spare)];
    let terms = [b.op(Op::And, &factors), b.constant(4_u32)];
    let one = words.at(b.op(Op::Add, &terms));
    let operands = [b.load(&one), b.constant(0_u32)];
    let reasons = [b.op(Op::Ne, &operands), is_unbound];
    let (condition, otherwise) = (b.op(Op::Or, &reasons), b.kernel.make_region());
    b.effect(InstKind::If { then: body, otherwise }, &[condition]);
    let insts = b.detach();
    kernel.body = kernel.make_region();
    kernel.regions[kernel.body].insts = insts;
}

/// Keeps the indices of shared and local arrays in range, for a kernel that doesn't check them.
///
/// llvmpipe tests the addresses in buffers, but these arrays lie unguarded in the host's memory.
pub fn clamp_indices(kernel: &mut Kernel) {
    kernel.rewrite(|b, inst| {
        let is_unguarded =
            |&at: &Memory| matches!(b.kernel[at].space, Space::Shared | Space::Local);
        let mut ty =
            b.kernel[inst].kind.memory().filter(is_unguarded).map(|at| b.kernel[at].ty.clone());
        for operand in 0..b.kernel.address(inst).len() {
            let Some(whole) = ty else { break };
            let index = b.kernel[inst].args[operand];
            let known = b.kernel.as_int(index);
            if let (None, Some(length)) = (known, whole.length()) {
                let bounds = [b.op(Op::Convert(Scalar::U32), &[index]), b.constant(length - 1)];
                b.kernel[inst].args[operand] = b.op(Op::Min, &bounds);
            }
            ty = whole.step(known);
        }
        b.append(inst);
    });
}
