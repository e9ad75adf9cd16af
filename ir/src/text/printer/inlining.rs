//! Decides which instructions are printed inside the expression that uses them.
//!
//! An instruction is, if its one result has no name and one use, and it comes just where the reader
//! of that expression would evaluate it. So reading the text back gives the same order.

use cranelift_entity::{EntitySet, SecondaryMap};

use crate::{Inst, InstKind, Kernel, Memory, Op, Precision, Region, Value};

/// The most instructions in one expression.
const MAX_TERMS: u32 = 24;

#[derive(Default)]
pub(super) struct Inlining {
    pub inlined: EntitySet<Inst>,
    pub uses: SecondaryMap<Value, u32>,
    pub used_memories: EntitySet<Memory>,
    /// The number of instructions in each one's expression.
    terms: SecondaryMap<Inst, u32>,
    /// Whether each one's expression has an operation that is not `precise`.
    is_lax: SecondaryMap<Inst, bool>,
}

/// The precision that the result of an instruction has unless its `let` states another.
pub(super) fn implied_precision(kernel: &Kernel, inst: Inst) -> Precision {
    match kernel[inst].kind {
        InstKind::Op { .. } => kernel[kernel[inst].results[0]].precision,
        InstKind::Load(memory) => {
            kernel.data_at(memory, &kernel[inst].args).map_or(Precision::High, |data| data.1)
        }
        _ => Precision::High,
    }
}

impl Inlining {
    pub fn new(kernel: &Kernel) -> Self {
        let mut inlining = Self::default();
        for region in kernel.walk_regions(kernel.body) {
            let insts = kernel[region].insts.iter().map(|&inst| &kernel[inst]);
            inlining.used_memories.extend(insts.clone().filter_map(|inst| inst.kind.memory()));
            for &value in insts.flat_map(|inst| &inst.args).chain(kernel[region].end.values()) {
                inlining.uses[value] += 1;
            }
        }
        kernel.walk_regions(kernel.body).for_each(|region| inlining.region(kernel, region));
        inlining
    }

    fn region(&mut self, kernel: &Kernel, region: Region) {
        let mut lines = Vec::new();
        for &inst in &kernel[region].insts {
            let precise = match kernel[inst].kind {
                InstKind::Op { precise, .. } => Some(precise),
                _ => None,
            };
            // In a `forall`, `a[k] = max(a[k], x)` would read back as an atomic.
            let is_extremum =
                matches!(kernel[inst].kind, InstKind::Op { op: Op::Min | Op::Max, .. });
            let is_element = |&arg: &Value| {
                let memory = kernel.definition(arg).and_then(|load| kernel[load].kind.memory());
                memory.is_some_and(|it| kernel[it].is_storage() && !kernel[it].qualifiers.readonly)
            };
            if is_extremum && kernel.is_program() && kernel[inst].args.iter().any(is_element) {
                lines.clear();
            }
            let (terms, is_lax) =
                self.absorb(kernel, &mut lines, &kernel[inst].args, precise == Some(true));
            (self.terms[inst], self.is_lax[inst]) = (terms + 1, is_lax || precise == Some(false));
            lines.push(inst);
        }
        self.absorb(kernel, &mut lines, kernel[region].end.values(), false);
    }

    /// Takes the last lines into the operands that they define. Returns their size and laxness.
    fn absorb(
        &mut self,
        kernel: &Kernel,
        lines: &mut Vec<Inst>,
        operands: &[Value],
        precise: bool,
    ) -> (u32, bool) {
        let (mut terms, mut is_lax) = (0, false);
        for &operand in operands.iter().rev() {
            let fits = |line: &mut Inst| {
                kernel[*line].results[..] == [operand]
                    && kernel[*line].kind.regions().next().is_none()
                    && self.uses[operand] == 1
                    && kernel[operand].name.is_none()
                    && kernel[operand].precision == implied_precision(kernel, *line)
                    && terms + self.terms[*line] < MAX_TERMS
                    && !(precise && self.is_lax[*line])
            };
            if let Some(line) = lines.pop_if(fits) {
                self.inlined.insert(line);
                (terms, is_lax) = (terms + self.terms[line], is_lax || self.is_lax[line]);
            }
        }
        (terms, is_lax)
    }
}
