//! Specialization: compiles in the values that the user gives for uniforms and extents.
//!
//! ```text
//! for j in 0..n { ... }    =>    for j in 0..4 { ... }        with --set n=4
//! ```
//!
//! The user promises those values. The declarations stay, so that a host which still sets them keeps working.

use kerneline_ir::{
    Constant, Count, DataType, Extent, Inst, InstKind, Kernel, Launch, Memory, Op, Space,
    Substitution, Value,
};

type Known = [(String, Constant)];

pub(crate) fn specialize(kernel: &mut Kernel, known: &Known) {
    let mut renamed = Substitution::default();
    kernel.rewrite(|b, inst| {
        let Some((constant, lanes)) = loaded_constant(b.kernel, inst, known) else {
            return b.append(inst);
        };
        let whole = b.constant(constant);
        let value = lanes.iter().fold(whole, |whole, &at| b.op(Op::Extract, &[whole, at]));
        renamed.insert(b.kernel[inst].results[0], value);
    });
    kernel.substitute(kernel.body, &renamed);
    fix_extents(kernel, known);
}

fn lookup(known: &Known, name: &str, ty: &DataType) -> Option<Constant> {
    let fits =
        |(given, value): &&(String, Constant)| given == name && ty.as_value() == Some(value.ty());
    known.iter().find(fits).map(|(_, value)| value.clone())
}

/// The known value that a load reads, and the indices that lead into it.
fn loaded_constant(kernel: &Kernel, inst: Inst, known: &Known) -> Option<(Constant, Vec<Value>)> {
    let InstKind::Load(memory) = kernel[inst].kind else { return None };
    let (data, address) = (&kernel[memory], kernel.address(inst));
    match (&data.space, &data.ty) {
        (Space::Uniform, ty) => Some((lookup(known, &data.name, ty)?, address.to_vec())),
        (Space::UniformBlock(_) | Space::PushConstant(_), DataType::Struct(block)) => {
            let member = &block.members[kernel.as_int(address[0])? as usize];
            Some((lookup(known, &data.path_to(member), &member.ty)?, address[1..].to_vec()))
        }
        (Space::PushConstant(_), ty) => Some((lookup(known, &data.name, ty)?, address.to_vec())),
        _ => None,
    }
}

fn fix_extents(kernel: &mut Kernel, known: &Known) {
    let memories = kernel.memories.clone();
    let value_of =
        |uniform: Memory| lookup(known, &memories[uniform].name, &memories[uniform].ty)?.as_int();
    for data in kernel.memories.values_mut() {
        let Some(ndarray) = data.shape_mut() else { continue };
        for extent in &mut ndarray.extents {
            if let Extent::Formula(formula) = extent {
                fix_count(formula, &value_of);
            }
            if let Extent::Named(uniform) = *extent
                && let Some(length) = value_of(uniform).and_then(|length| length.try_into().ok())
            {
                *extent = Extent::Fixed(length);
            }
        }
    }
    if let Launch::Forall { counts, .. } = &mut kernel.launch {
        counts.iter_mut().for_each(|count| fix_count(count, &value_of));
    }
}

fn fix_count(count: &mut Count, value_of: &impl Fn(Memory) -> Option<i64>) {
    match count {
        Count::Fixed(_) => {}
        Count::Uniform(uniform) => {
            if let Some(number) = value_of(*uniform) {
                *count = Count::Fixed(number as i32);
            }
        }
        Count::Binary(_, operands) => {
            operands.iter_mut().for_each(|operand| fix_count(operand, value_of))
        }
    }
}
