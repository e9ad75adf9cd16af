//! Marks the arithmetic that contributes to `precise` variables.
//!
//! Every store to a memory counts as reaching every load from it, across calls too. That marks more
//! than GLSL demands, which is always allowed.

use cranelift_entity::{EntitySet, SecondaryMap};
use kerneline_ir::{Inst, InstKind, Kernel, Memory, Op};

pub(super) fn propagate(kernel: &mut Kernel, memories: Vec<Memory>) {
    if memories.is_empty() {
        return;
    }
    let mut stores: SecondaryMap<Memory, Vec<Inst>> = SecondaryMap::new();
    for (inst, data) in &kernel.insts {
        if let InstKind::Store(memory) = data.kind {
            stores[memory].push(inst);
        }
    }
    let mut pending: Vec<Inst> =
        memories.into_iter().flat_map(|memory| std::mem::take(&mut stores[memory])).collect();
    let mut seen = EntitySet::new();
    while let Some(inst) = pending.pop() {
        if !seen.insert(inst) {
            continue;
        }
        let gives_floats =
            kernel[inst].results.iter().any(|&result| kernel[result].ty.scalar.is_float());
        match &mut kernel[inst].kind {
            InstKind::Op { op, precise } => *precise = gives_floats && rounds(*op),
            InstKind::Load(memory) => pending.append(&mut stores[*memory]),
            _ => {}
        }
        let operands = &kernel[inst].args[kernel.address(inst).len()..];
        pending.extend(operands.iter().filter_map(|&operand| kernel.definition(operand)));
    }
}

fn rounds(op: Op) -> bool {
    !matches!(
        op,
        Op::Extract
            | Op::Insert
            | Op::Select
            | Op::Transpose
            | Op::Construct(_)
            | Op::Splat(_)
            | Op::Bitcast(_)
    )
}
