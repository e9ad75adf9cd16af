//! Lets naga validate functions that take pointers to buffers or to workgroup memory.
//!
//! naga 31 parses those, and its validator then refuses them. So it gets a copy of the module in which
//! each such parameter is a variable at module scope. Lowering inlines every call, and needs no help.

use std::borrow::Cow;

use naga::{
    AddressSpace, Block, Expression, Function, GlobalVariable, Module, ResourceBinding, Statement,
    TypeInner,
};

pub(super) fn without_parameters(module: &Module) -> Cow<'_, Module> {
    let referent = |argument: &naga::FunctionArgument| match module.types[argument.ty].inner {
        TypeInner::Pointer { space: AddressSpace::Function | AddressSpace::Private, .. } => None,
        TypeInner::Pointer { base, space } => Some((base, space)),
        _ => None,
    };
    let referents = |function: &Function| Vec::from_iter(function.arguments.iter().map(referent));
    let all = Vec::from_iter(module.functions.iter().map(|(_, function)| referents(function)));
    if all.iter().flatten().all(Option::is_none) {
        return Cow::Borrowed(module);
    }
    let kept =
        Vec::from_iter(all.iter().map(|own| Vec::from_iter(own.iter().map(Option::is_none))));
    let mut copy = module.clone();
    for ((handle, function), referents) in copy.functions.iter_mut().zip(&all) {
        let mut stand_ins = Vec::new();
        for (at, referent) in referents.iter().enumerate() {
            let position = kept[handle.index()][..at].iter().filter(|&&stays| stays).count();
            stand_ins.push(referent.map_or(
                Expression::FunctionArgument(position as u32),
                |(ty, space)| {
                    let binding = ResourceBinding {
                        group: u32::MAX,
                        binding: copy.global_variables.len() as u32,
                    };
                    let variable = GlobalVariable {
                        name: function.arguments[at].name.clone(),
                        space,
                        binding: (space != AddressSpace::WorkGroup).then_some(binding),
                        ty,
                        init: None,
                        memory_decorations: Default::default(),
                    };
                    let span = module.functions.get_span(handle);
                    Expression::GlobalVariable(copy.global_variables.append(variable, span))
                },
            ));
        }
        for (_, expression) in function.expressions.iter_mut() {
            if let Expression::FunctionArgument(at) = *expression {
                *expression = stand_ins[at as usize].clone();
            }
        }
        retain(&mut function.arguments, &kept[handle.index()]);
        shorten_calls(&mut function.body, &kept);
    }
    copy.entry_points.iter_mut().for_each(|entry| shorten_calls(&mut entry.function.body, &kept));
    Cow::Owned(copy)
}

fn retain<T>(arguments: &mut Vec<T>, kept: &[bool]) {
    let mut kept = kept.iter();
    arguments.retain(|_| kept.next() != Some(&false));
}

fn shorten_calls(block: &mut Block, kept: &[Vec<bool>]) {
    for statement in block.iter_mut() {
        match statement {
            Statement::Call { function, arguments, .. } => {
                retain(arguments, &kept[function.index()])
            }
            Statement::Block(inner) => shorten_calls(inner, kept),
            Statement::If { accept: first, reject: second, .. }
            | Statement::Loop { body: first, continuing: second, .. } => {
                shorten_calls(first, kept);
                shorten_calls(second, kept);
            }
            Statement::Switch { cases, .. } => {
                cases.iter_mut().for_each(|case| shorten_calls(&mut case.body, kept));
            }
            _ => {}
        }
    }
}
