//! SSA construction (mem2reg) for local memories that hold one scalar, vector or matrix.
//!
//! ```text
//! x = 0;  if c { x = 1 }  use(x)    =>    x1 = if c { 1 } else { 0 };  use(x1)
//! ```
//!
//! Structured control flow needs no dominance frontiers: one forward walk knows each variable's current
//! value. A variable that an `if`, block or loop assigns becomes one of its results, and a loop's
//! parameter. That is sound because no other invocation, and no other memory, can reach a local one.

use std::sync::Arc;

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;
use smallvec::smallvec;

use crate::{
    Constant, Cursor, Inst, InstKind, Kernel, Memory, Op, Region, Space, Span, Substitution,
    Terminator, Type, Value, Values,
};

pub(super) fn construct(kernel: &mut Kernel, most: usize) -> bool {
    let mut assignments = Assignments { most, ..Assignments::default() };
    assignments.scopes(kernel, kernel.body);
    if !assignments.found_any {
        return true;
    }
    assignments.collect(kernel, kernel.body);
    if assignments.handed_on > most {
        return false;
    }
    let body = kernel.body;
    let (current, names, renamed) = Default::default();
    Renamer { kernel, assigned: assignments.assigned, current, names, renamed }.region(body, &[]);
    true
}

fn variable_type(kernel: &Kernel, memory: Memory) -> Option<Type> {
    kernel[memory].ty.as_value().filter(|_| matches!(kernel[memory].space, Space::Local))
}

/// The variable that an instruction loads or stores.
fn variable(kernel: &Kernel, inst: Inst) -> Option<Memory> {
    kernel[inst].kind.memory().filter(|&memory| variable_type(kernel, memory).is_some())
}

/// What must be known before the walk.
#[derive(Default)]
struct Assignments {
    found_any: bool,
    open: SecondaryMap<Region, bool>,
    /// A region that overwrites the variable before any other access, and contains them all.
    /// The variable is dead outside it, which spares most temporaries from becoming results.
    home: SecondaryMap<Memory, Option<Region>>,
    /// The variables that each `if`, block or loop assigns and that outlive it.
    assigned: FxHashMap<Inst, Vec<Memory>>,
    /// The number of exits from each block and loop.
    exits: SecondaryMap<Inst, usize>,
    /// The values that joins and exits need so far, and the number at which to give up.
    handed_on: usize,
    most: usize,
}

impl Assignments {
    fn scopes(&mut self, kernel: &Kernel, region: Region) {
        self.open[region] = true;
        for &inst in &kernel[region].insts {
            if let Some(memory) = variable(kernel, inst) {
                self.found_any = true;
                let overwrites = matches!(kernel[inst].kind, InstKind::Store(_))
                    && kernel.address(inst).is_empty();
                self.home[memory] = Some(match self.home[memory] {
                    None if overwrites => region,
                    Some(home) if self.open[home] => home,
                    // It may be read before it is written, or outside the region that wrote it first.
                    _ => kernel.body,
                });
            }
            kernel[inst].kind.regions().for_each(|inner| self.scopes(kernel, inner));
        }
        if let Terminator::Exit(label, _) = kernel[region].end {
            self.exits[label] += 1;
        }
        self.open[region] = false;
    }

    fn collect(&mut self, kernel: &Kernel, region: Region) -> Vec<Memory> {
        let mut all = Vec::new();
        for &inst in &kernel[region].insts {
            if let InstKind::Store(_) = kernel[inst].kind {
                all.extend(variable(kernel, inst));
            }
            let mut inside = Vec::new();
            kernel[inst].kind.regions().for_each(|it| inside.append(&mut self.collect(kernel, it)));
            if !inside.is_empty() && self.handed_on <= self.most {
                inside.sort_unstable();
                inside.dedup();
                // Each exit hands on every variable too, which is where the count can grow quadratically.
                self.handed_on += inside.len() * (1 + self.exits[inst]);
                // What a `forall` assigns ends with each iteration.
                if !matches!(kernel[inst].kind, InstKind::Forall(_)) {
                    all.extend(&inside);
                }
                self.assigned.insert(inst, inside);
            }
        }
        all.retain(|&memory| self.home[memory] != Some(region));
        all
    }
}

struct Renamer<'k> {
    kernel: &'k mut Kernel,
    assigned: FxHashMap<Inst, Vec<Memory>>,
    current: SecondaryMap<Memory, Option<Value>>,
    /// Each variable's name, for its values to share.
    names: SecondaryMap<Memory, Option<Arc<str>>>,
    /// The value that stands for each removed load.
    renamed: Substitution,
}

impl Renamer<'_> {
    /// Rewrites a region, and makes it yield the variables in `yielded` too.
    fn region(&mut self, region: Region, yielded: &[Memory]) {
        let mut cursor = Cursor::new(self.kernel, region);
        while let Some(inst) = cursor.take_next() {
            self.renamed.apply(&mut self.kernel[inst].args);
            match variable(self.kernel, inst) {
                Some(memory) => self.access(inst, memory, &mut cursor),
                None => {
                    self.construct(inst);
                    cursor.insert(inst);
                }
            }
        }
        let mut end = self.renamed.terminator(&self.kernel[region].end);
        let handed_on = match &end {
            Terminator::Yield(_) => self.read_all(yielded),
            Terminator::Exit(label, _) => {
                self.read_all(&self.assigned.get(label).cloned().unwrap_or_default())
            }
            Terminator::Return | Terminator::Unreachable => Values::new(),
        };
        if let Some(values) = end.values_mut() {
            values.extend(handed_on);
        }
        cursor.terminate(self.kernel, end);
    }

    fn construct(&mut self, inst: Inst) {
        if self.kernel[inst].kind.regions().next().is_none() {
            return;
        }
        let kind = self.kernel[inst].kind.clone();
        let variables = self.assigned.get(&inst).cloned().unwrap_or_default();
        let mut on_entry = self.read_all(&variables);
        if let InstKind::Forall(body) = kind {
            // Each iteration has variables of its own, so what it assigns ends with it.
            self.region(body, &[]);
            return self.write_all(&variables, &on_entry);
        }
        if let InstKind::Loop(body) = kind {
            // The loop's parameters are the header's phis: they start as the values before the loop.
            self.kernel[inst].args.extend(on_entry);
            on_entry = self
                .join(&variables, |kernel, ty, precision| kernel.add_param(body, ty, precision));
        }
        for region in kind.regions() {
            // Each arm starts from the values on entry, whatever the other arm assigned.
            self.write_all(&variables, &on_entry);
            self.region(region, &variables);
        }
        let results =
            self.join(&variables, |kernel, ty, precision| kernel.add_result(inst, ty, precision));
        self.write_all(&variables, &results);
    }

    /// Makes a new value for each variable, with its name.
    fn join(
        &mut self,
        variables: &[Memory],
        make: impl Fn(&mut Kernel, Type, crate::Precision) -> Value,
    ) -> Values {
        let mut joined = Values::new();
        for &memory in variables {
            let (ty, precision) = (self.ty(memory), self.kernel[memory].precision);
            let value = make(self.kernel, ty, precision);
            self.name(value, memory);
            joined.push(value);
        }
        joined
    }

    fn access(&mut self, inst: Inst, memory: Memory, cursor: &mut Cursor) {
        let (address, span) =
            (Values::from_slice(self.kernel.address(inst)), self.kernel[inst].span);
        let mut emit =
            |this: &mut Self, op: Op, args: &[Value]| this.emit(op, args, memory, span, cursor);
        let stored = self.kernel[inst].args.get(address.len()).copied();
        // The variable's value, then its column and its lane, as far as the access needs them.
        let mut levels: Values = smallvec![self.read(memory)];
        for &index in &address[..address.len().saturating_sub(stored.iter().len())] {
            let part = emit(self, Op::Extract, &[levels[levels.len() - 1], index]);
            levels.push(part);
        }
        match stored {
            Some(stored) => {
                // Values are immutable, so a store to a part rebuilds each level around it.
                let steps = levels.iter().zip(&address).rev();
                let value = steps.fold(stored, |part, (&whole, &index)| {
                    emit(self, Op::Insert, &[whole, index, part])
                });
                self.name(value, memory);
                self.current[memory] = Some(value);
            }
            None => self.renamed.insert(self.kernel[inst].results[0], levels[levels.len() - 1]),
        }
    }

    fn emit(
        &mut self,
        op: Op,
        args: &[Value],
        memory: Memory,
        span: Span,
        cursor: &mut Cursor,
    ) -> Value {
        let types: Vec<_> = args.iter().map(|&arg| self.kernel[arg].ty).collect();
        let ty = op.result_type(&types).expect("the verifier has followed this address");
        let inst = self.kernel.make_inst(InstKind::op(op), args, span);
        cursor.insert(inst);
        self.kernel.add_result(inst, ty, self.kernel[memory].precision)
    }

    fn name(&mut self, value: Value, memory: Memory) {
        let name = &self.kernel[memory].name;
        if !name.is_empty()
            && self.kernel[value].name.is_none()
            && self.kernel.as_constant(value).is_none()
        {
            let shared = self.names[memory].get_or_insert_with(|| name.as_str().into());
            self.kernel[value].name = Some(shared.clone());
        }
    }

    fn ty(&self, memory: Memory) -> Type {
        variable_type(self.kernel, memory).expect("only variables are renamed")
    }

    /// A variable that was never written may hold anything, so it holds zero.
    fn read(&mut self, memory: Memory) -> Value {
        self.current[memory]
            .unwrap_or_else(|| self.kernel.constant(Constant::zero(self.ty(memory))))
    }

    fn read_all(&mut self, variables: &[Memory]) -> Values {
        variables.iter().map(|&memory| self.read(memory)).collect()
    }

    fn write_all(&mut self, variables: &[Memory], values: &[Value]) {
        for (&memory, &value) in variables.iter().zip(values) {
            self.current[memory] = Some(value);
        }
    }
}
