//! Declares the variables at module scope, and gives them their first values.

use std::rc::Rc;

use kerneline_ir::{Backing, Barrier, Diagnostic, Space, Span};

use super::Lowerer;
use crate::front::lower::{Class, Result, located};
use crate::front::naga::{Global, Program};

/// A warning for each uniform buffer that a host of WebGPU would make too small for GL, whose std140
/// rounds a block up to 16 bytes.
pub(super) fn grown_blocks<'p>(program: &'p Program) -> impl Iterator<Item = Diagnostic> + 'p {
    let blocks = program.globals.iter().filter(|it| it.variable.class == Class::UniformBlock);
    blocks.filter_map(|Global { handle, variable, .. }| {
        let module = program.module;
        let own = module.types[module.global_variables[*handle].ty].inner.size(module.to_ctx());
        let (name, needed) = (&variable.name, own.checked_next_multiple_of(16)?);
        let cause =
            format!("the buffer of `{name}` needs {needed} bytes in GL, and has {own} in WebGPU");
        let advice = "make it that long: every value keeps its offset";
        (needed > own).then(|| Diagnostic::warning(variable.span, cause).help(advice))
    })
}

impl Lowerer<'_, '_> {
    pub(super) fn declare_variables(&mut self) -> Result {
        let globals = &self.program.globals;
        for global in globals {
            self.emit.span = global.variable.span;
            self.declare_global(global).map_err(located(global.variable.span))?;
        }
        let is_shared = |global: &Global| global.variable.class == Class::Workgroup;
        if !self.rules.stays_wgsl && globals.iter().any(is_shared) {
            self.emit.barrier(Barrier::Workgroup);
        }
        self.emit.span = Span::NONE;
        Ok(())
    }

    fn declare_global(&mut self, Global { handle, variable, initializer }: &Global) -> Result {
        let pointer = self.declare(variable)?;
        match variable.class {
            Class::Private => {
                let stated =
                    initializer.map(|it| self.constants[it.index()].clone()).transpose()?;
                let item = stated.unwrap_or_else(|| self.zero(Rc::clone(&variable.shape)));
                self.store(&pointer, &item)?;
            }
            Class::Workgroup if !self.rules.stays_wgsl => self.zero_together(&pointer)?,
            _ => {}
        }
        self.globals.insert(*handle, pointer);
        Ok(())
    }

    /// In GLSL, a barrier shows a write to other invocations only if the variable is `coherent`.
    pub(super) fn publish_ordered_writes(&mut self) {
        for memory in self.lowering.emit.kernel.memories.values_mut() {
            let is_ordered = match (&memory.space, memory.backing()) {
                (Space::Image, Some(Backing::Texture)) => self.ordered.images,
                (Space::Buffer(_) | Space::Image, _) => self.ordered.buffers,
                _ => false,
            };
            memory.qualifiers.coherent |= is_ordered && !memory.qualifiers.readonly;
        }
    }
}
