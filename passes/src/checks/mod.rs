//! Code that makes a kernel report what goes wrong as it runs, for a host that reads the report.
//!
//! A report goes to the *status block*, a storage block that starts as [`CLEAR_STATUS`].
//! The first invocation to report wins. No pass of [`optimize`](crate::optimize) adds any of this.

mod indices;
mod llvmpipe;

pub(crate) use indices::{Failure, carried_failure};
pub use indices::{IndexCheck, check_indices};
use kerneline_ir::{
    AtomicOp, Block, Builder, Cursor, DataType, Kernel, Member, Memory, MemoryData, Op, Packing,
    Place, Region, Space, Span, Struct, Type, Value,
};
pub use llvmpipe::{MAX_NESTING, clamp_indices, detect_loop_limit, nesting};

use crate::control::enclose_returns;

/// The status block holds a code, an index, a length, and a 0 and a 1 that never change.
///
/// The code is 0 if all went well, [`LOOP_LIMIT`], or the number of an [`IndexCheck`], from 1.
pub const CLEAR_STATUS: [u32; 5] = [0, 0, 0, 0, 1];
/// The code for loops that the driver has ended early.
pub const LOOP_LIMIT: u32 = u32::MAX;

const STATUS_BLOCK: &str = "KernelineStatus";

/// Whether a memory is the status block. Any report may be the first, so its accesses have no order.
pub(crate) fn is_status(data: &MemoryData) -> bool {
    matches!(&data.ty, DataType::Struct(block) if block.name == STATUS_BLOCK)
}

/// Declares the block on a binding after all others.
fn declare_status(kernel: &mut Kernel) -> Memory {
    let words = DataType::from(Type::U32).array(None);
    let block = Struct { name: STATUS_BLOCK.into(), members: vec![Member::new("at", words)] };
    let space = Space::Buffer(Block { packing: Packing::Std430, anonymous: false });
    let mut data = MemoryData::new("kerneline_status", DataType::Struct(block.into()), space);
    let storage = kernel.memories.values().filter(|data| data.is_storage());
    data.binding = storage.filter_map(|data| Some(data.bindings()?.end)).max().or(Some(0));
    data.qualifiers.restrict = true;
    kernel.memories.push(data)
}

fn status_word(b: &mut Builder, status: Memory, word: u32) -> Place {
    let words = b.part(&status.into(), 0);
    b.part(&words, word)
}

/// Emits a report, which counts unless there is an earlier one.
fn report(b: &mut Builder, status: Memory, code: Value, details: &[Value]) {
    let (first, zero) = (status_word(b, status, 0), b.constant(0_u32));
    // Only the invocation that sets the code goes on, so the details belong to that code.
    let earlier = b.atomic(AtomicOp::CompareExchange, &first, &[zero, code]);
    let is_first = b.op(Op::Eq, &[earlier, zero]);
    b.when(is_first, |b| {
        for (word, &detail) in (1..).zip(details) {
            let place = status_word(b, status, word);
            // As an atomic, it is no race between the iterations of a `forall`.
            b.atomic(AtomicOp::Exchange, &place, &[detail]);
        }
    });
}

/// Emits code that each invocation runs last in `body`, which is the kernel's or a `forall`'s.
fn at_end(kernel: &mut Kernel, body: Region, emit: impl FnOnce(&mut Builder)) {
    enclose_returns(kernel, body);
    let mut cursor = Cursor::at_end(kernel, body);
    cursor.build(kernel, Span::NONE, emit);
    cursor.finish(kernel);
}
