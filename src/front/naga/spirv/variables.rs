//! The variables at module scope.

use kerneline_ir::{Qualifiers, Span};
use naga::ResourceBinding;
use rustc_hash::FxHashMap;
use spirv::{BuiltIn, MemoryAccess, Op, StorageClass, Word};

use super::binary::Instruction;
use super::declarations::{Data, Declarations};
use super::notes::Note;
use super::{id_in, malformed};
use crate::front::naga::{Class, Resource, Result, Variable, resource_at, unsupported};

pub(super) struct Global {
    id: Word,
    class: Option<StorageClass>,
    data: Data,
}

impl Declarations<'_> {
    pub(super) fn variable(&mut self, instruction: &Instruction) -> Result {
        let ([ty, id, class], initializer) = instruction.split()?;
        self.define(id)?;
        let Some(&pointee) = self.pointers.get(&ty) else {
            return malformed(format!("the variable %{id} is no pointer"));
        };
        let data = self.data(pointee)?.clone();
        self.variables.push(Global { id, class: StorageClass::from_u32(class), data });
        if self.mentioned.contains(&id) {
            self.name_by_id(id);
            self.types_of.insert(id, ty);
            self.section.push(
                Op::Variable,
                &[&[ty, id, StorageClass::Private as Word], initializer].concat(),
            );
        }
        Ok(())
    }

    pub(super) fn resources(&self) -> Vec<Resource> {
        let resource = |global: &Global| {
            Some(resource_at(binding(self.notes.of(global.id))?, global.data.shape.elements()))
        };
        self.variables.iter().filter_map(resource).collect()
    }

    /// Those that the code uses. If some access makes a demand, all buffers and images are volatile.
    /// Shared memory is coherent anyway, so only a volatile access makes it so.
    pub(super) fn variables(
        &self,
        module: &naga::Module,
        demands: MemoryAccess,
    ) -> Result<Vec<Variable>> {
        let globals: FxHashMap<_, _> =
            self.variables.iter().map(|global| (global.id, global)).collect();
        let variables = module.global_variables.iter().map(|(handle, parsed)| {
            let global = globals[&id_in(&parsed.name)];
            let note = self.notes.of(global.id);
            let class = class(global, note)?;
            let (own, inner) = (note.qualifiers, global.data.qualifiers);
            let is_demanded = match class {
                Class::Workgroup => demands.contains(MemoryAccess::VOLATILE),
                _ => !demands.is_empty(),
            };
            let is_block = matches!(class, Class::Storage | Class::UniformBlock);
            let name = note.name.clone().filter(|name| is_block || !name.is_empty());
            Ok(Variable {
                handle,
                name: name.unwrap_or_else(|| unnamed(global)),
                shape: global.data.shape.clone(),
                class,
                binding: binding(note),
                location: note.location,
                qualifiers: Qualifiers {
                    scope: None,
                    restrict: own.restrict || inner.restrict,
                    readonly: own.readonly || inner.readonly,
                    writeonly: own.writeonly || inner.writeonly,
                    coherent: own.coherent || inner.coherent,
                    volatile: own.volatile || inner.volatile || is_demanded,
                },
                initializer: parsed.init,
                span: Span::NONE,
            })
        });
        let variables: Vec<_> = variables.collect::<Result<_>>()?;
        let shared = variables.iter().filter(|variable| variable.class == Class::Workgroup);
        if self.notes.has_workgroup_blocks && shared.count() > 1 {
            return unsupported("workgroup blocks, which overlap each other,");
        }
        Ok(variables)
    }
}

fn unnamed(global: &Global) -> String {
    match global.class {
        Some(StorageClass::PushConstant) => "push_constants".into(),
        _ => format!("variable{}", global.id),
    }
}

fn binding(note: &Note) -> Option<ResourceBinding> {
    Some(ResourceBinding { group: note.set.unwrap_or(0), binding: note.binding? })
}

fn class(global: &Global, note: &Note) -> Result<Class> {
    Ok(match global.class {
        Some(StorageClass::Private) => Class::Private,
        Some(StorageClass::Workgroup) => Class::Workgroup,
        Some(StorageClass::StorageBuffer) => Class::Storage,
        Some(StorageClass::Uniform) if global.data.is_buffer_block => Class::Storage,
        Some(StorageClass::Uniform) => Class::UniformBlock,
        Some(StorageClass::UniformConstant) => Class::Uniform,
        Some(StorageClass::PushConstant) => Class::PushConstant,
        Some(StorageClass::AtomicCounter) => Class::Counter { offset: note.offset.unwrap_or(0) },
        Some(StorageClass::Input) => Class::BuiltIn(builtin(note.builtin)?),
        Some(other) => return unsupported(format!("the storage class `{other:?}`")),
        None => return malformed(format!("the variable %{} has no storage class", global.id)),
    })
}

fn builtin(builtin: Option<BuiltIn>) -> Result<naga::BuiltIn> {
    Ok(match builtin {
        Some(BuiltIn::GlobalInvocationId) => naga::BuiltIn::GlobalInvocationId,
        Some(BuiltIn::LocalInvocationId) => naga::BuiltIn::LocalInvocationId,
        Some(BuiltIn::LocalInvocationIndex) => naga::BuiltIn::LocalInvocationIndex,
        Some(BuiltIn::WorkgroupId) => naga::BuiltIn::WorkGroupId,
        Some(BuiltIn::WorkgroupSize) => naga::BuiltIn::WorkGroupSize,
        Some(BuiltIn::NumWorkgroups) => naga::BuiltIn::NumWorkGroups,
        Some(BuiltIn::NumSubgroups) => naga::BuiltIn::NumSubgroups,
        Some(BuiltIn::SubgroupId) => naga::BuiltIn::SubgroupId,
        Some(BuiltIn::SubgroupSize) => naga::BuiltIn::SubgroupSize,
        Some(BuiltIn::SubgroupLocalInvocationId) => naga::BuiltIn::SubgroupInvocationId,
        Some(other) => return unsupported(format!("the built-in value `{other:?}`")),
        None => return unsupported("an input that is not built in"),
    })
}
