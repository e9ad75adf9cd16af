//! Divides what stands around a program's steps between the host and the steps.
//!
//! The host runs the control flow that holds a step or leaves a host loop, and the loads of
//! temporaries that steer it. Those become its [`Script`], and their values uniforms of the steps.
//! All other code there touches no buffer, so each step repeats what it needs of it.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Command, Script};
use crate::text::with_stack;
use crate::{
    Count, Diagnostic, Inst, InstKind, Kernel, MemoryData, Region, Space, Span, Terminator, Type,
    Value,
};

type Result<T = ()> = std::result::Result<T, Diagnostic>;

const ALWAYS: Count<usize> = Count::Fixed(0);

/// A program, taken apart.
pub(super) struct Host<'k> {
    kernel: &'k Kernel,
    pub(super) script: Script,
    /// The position in the script of each value that only the host knows.
    pub(super) variables: FxHashMap<Value, usize>,
    /// The steps and the instructions that they may repeat, in the order of the text.
    pub(super) code: Vec<Inst>,
    /// For each step, the positions in `code` that it needs whatever its operands are. Its own is the last.
    pub(super) roots: Vec<Vec<usize>>,
    /// Those of the instructions in scope with an effect, such as a store to a local array.
    effects: Vec<usize>,
    /// The jumps out of each open block or loop, and under `None` out of the program.
    exits: FxHashMap<Option<Inst>, Vec<usize>>,
    /// The values that something uses. Only a program with a script needs them.
    used: Option<FxHashSet<Value>>,
}

impl<'k> Host<'k> {
    pub(super) fn of(kernel: &'k Kernel) -> Result<Self> {
        let (script, variables, code, roots, effects, exits, used) = Default::default();
        let mut host = Self { kernel, script, variables, code, roots, effects, exits, used };
        host.region(kernel.body, &[], Span::NONE)?;
        host.land(None);
        Ok(host)
    }

    /// Whether the host does more than run each step once.
    pub(super) fn has_script(&self) -> bool {
        self.script.commands.len() > self.roots.len()
    }

    /// Translates a region that yields to the values `heirs`.
    fn region(&mut self, region: Region, heirs: &[Value], span: Span) -> Result {
        let (kernel, in_scope) = (self.kernel, self.effects.len());
        kernel[region].insts.iter().try_for_each(|&inst| with_stack(|| self.inst(inst)))?;
        self.effects.truncate(in_scope);
        match &kernel[region].end {
            Terminator::Yield(values) => self.assign(heirs, values, span)?,
            Terminator::Exit(label, values) => {
                self.assign(&kernel[*label].results, values, span)?;
                self.leave(Some(*label), ALWAYS);
            }
            // What follows the body's own return is the end anyway.
            Terminator::Return if region != kernel.body => self.leave(None, ALWAYS),
            Terminator::Return | Terminator::Unreachable => {}
        }
        Ok(())
    }

    fn inst(&mut self, inst: Inst) -> Result {
        let kernel = self.kernel;
        let (data, position) = (&kernel[inst], self.code.len());
        if let InstKind::Forall(_) = data.kind {
            data.args.iter().try_for_each(|&count| self.check_range(count, data.span))?;
            self.script.commands.push(Command::Dispatch(self.roots.len()));
            self.roots.push(self.effects.iter().copied().chain([position]).collect());
            self.code.push(inst);
            return Ok(());
        }
        if !needs_host(kernel, inst) {
            let is_pure = matches!(data.kind, InstKind::Op { .. } | InstKind::Load(_));
            self.effects.extend((!is_pure).then_some(position));
            self.code.push(inst);
            return Ok(());
        }
        let params = data.kind.regions().flat_map(|region| &kernel[region].params);
        params.chain(&data.results).try_for_each(|&value| self.declare(value, data.span))?;
        match data.kind {
            InstKind::If { then, otherwise } => self.branch(inst, then, otherwise)?,
            InstKind::Block(body) => self.region(body, &data.results, data.span)?,
            InstKind::Loop(body) => {
                self.assign(&kernel[body].params, &data.args, data.span)?;
                let top = self.script.commands.len();
                self.region(body, &kernel[body].params, data.span)?;
                self.script.commands.push(Command::JumpUnless(ALWAYS, top));
            }
            InstKind::Load(memory)
                if kernel.is_readable_by_host(inst)
                    && let Some(binding) = kernel[memory].binding =>
            {
                let variable = self.variables.get(&data.results[0]);
                self.script.commands.extend(variable.map(|&it| Command::Read(it, binding)));
            }
            _ => return Err(Diagnostic::error(data.span, "this must stand inside a `forall`")),
        }
        self.land(Some(inst));
        Ok(())
    }

    fn branch(&mut self, inst: Inst, then: Region, otherwise: Region) -> Result {
        let (kernel, data) = (self.kernel, &self.kernel[inst]);
        let test = self.formula(data.args[0], data.span)?;
        let is_idle =
            |arm: Region| kernel[arm].insts.is_empty() && kernel[arm].end == Terminator::default();
        // The test of a loop is a single jump.
        if let Terminator::Exit(label, _) = kernel[otherwise].end
            && is_idle(then)
            && kernel[otherwise].insts.is_empty()
            && kernel[label].results.iter().all(|result| !self.variables.contains_key(result))
        {
            self.leave(Some(label), test);
            return Ok(());
        }
        let skip = self.script.commands.len();
        self.script.commands.push(Command::JumpUnless(test, 0));
        self.region(then, &data.results, data.span)?;
        if !is_idle(otherwise) {
            self.leave(Some(inst), ALWAYS);
        }
        self.aim(skip);
        self.region(otherwise, &data.results, data.span)
    }

    /// Emits a jump to the end of an instruction, which [`land`](Self::land) completes.
    fn leave(&mut self, label: Option<Inst>, unless: Count<usize>) {
        self.exits.entry(label).or_default().push(self.script.commands.len());
        self.script.commands.push(Command::JumpUnless(unless, 0));
    }

    fn land(&mut self, label: Option<Inst>) {
        self.exits.remove(&label).into_iter().flatten().for_each(|jump| self.aim(jump));
    }

    /// Makes an earlier jump lead to the next command.
    fn aim(&mut self, jump: usize) {
        let next = self.script.commands.len();
        if let Command::JumpUnless(_, target) = &mut self.script.commands[jump] {
            *target = next;
        }
    }

    fn assign(&mut self, heirs: &[Value], values: &[Value], span: Span) -> Result {
        let mut sets = Vec::new();
        for (heir, &value) in heirs.iter().zip(values) {
            if let Some(&variable) = self.variables.get(heir) {
                sets.push((variable, self.formula(value, span)?));
            }
        }
        // All get their values at once, so a later formula must not see an earlier one's result.
        for (_, formula) in sets.iter_mut().skip(1) {
            let copy = self.fresh("next");
            let value = std::mem::replace(formula, Count::Uniform(copy));
            self.script.commands.push(Command::Set(copy, value));
        }
        self.script.commands.extend(sets.into_iter().map(|(to, value)| Command::Set(to, value)));
        Ok(())
    }

    /// Gives a value of the host's a variable, if anything uses it.
    fn declare(&mut self, value: Value, span: Span) -> Result {
        let kernel = self.kernel;
        let used = self.used.get_or_insert_with(|| {
            let ends = kernel.walk_regions(kernel.body).flat_map(|it| kernel[it].end.values());
            kernel.walk(kernel.body).flat_map(|it| &kernel[it].args).chain(ends).copied().collect()
        });
        if !used.contains(&value) {
            return Ok(());
        }
        if kernel[value].ty != Type::I32 {
            let error =
                Diagnostic::error(span, "around a `forall`, only an `i32` can be handed on");
            return Err(error.help("a `var` beside the `forall`s holds any type"));
        }
        let variable = self.fresh(kernel[value].name.as_deref().unwrap_or("word"));
        self.variables.insert(value, variable);
        Ok(())
    }

    /// A new variable, whose name no memory has.
    fn fresh(&mut self, stem: &str) -> usize {
        let variables = &mut self.script.variables;
        let name = self.kernel.unused_name(stem, |name| variables.iter().any(|it| it.name == name));
        variables.push(MemoryData::uniform(name, Type::I32));
        variables.len() - 1
    }

    fn check_range(&self, count: Value, span: Span) -> Result {
        let is_known =
            |value| self.kernel.parameter(value).is_some() || self.variables.contains_key(&value);
        let formula = Count::over(self.kernel, count, &mut |value| is_known(value).then_some(()));
        let formula = formula.filter(|_| self.kernel[count].ty == Type::I32);
        formula
            .map(drop)
            .ok_or_else(|| Diagnostic::error(span, "the host can't work out this range"))
    }

    fn formula(&mut self, value: Value, span: Span) -> Result<Count<usize>> {
        let (kernel, all) = (self.kernel, &mut self.script.variables);
        let mut variable = |value| {
            let Some(parameter) = kernel.parameter(value).map(|memory| &kernel[memory]) else {
                return self.variables.get(&value).copied();
            };
            all.iter().position(|known| known == parameter).or_else(|| {
                all.push(parameter.clone());
                Some(all.len() - 1)
            })
        };
        Count::over(kernel, value, &mut variable)
            .ok_or_else(|| Diagnostic::error(span, "the host can't work out this value"))
    }
}

/// Whether an instruction holds a step, touches a buffer, or leaves something around itself.
fn needs_host(kernel: &Kernel, inst: Inst) -> bool {
    let (insts, mut labels) = ([inst], Vec::new());
    kernel.walk_insts(&insts).any(|inner| {
        let kind = &kernel[inner].kind;
        labels.extend(matches!(kind, InstKind::Block(_) | InstKind::Loop(_)).then_some(inner));
        let leaves = kind.regions().any(|region| match kernel[region].end {
            Terminator::Exit(label, _) => !labels.contains(&label),
            Terminator::Return => true,
            Terminator::Yield(_) | Terminator::Unreachable => false,
        });
        leaves
            || match kind {
                InstKind::Forall(_) => true,
                InstKind::Size(_) => false,
                _ => kind.memory().is_some_and(|memory| kernel[memory].is_storage()),
            }
    })
}

impl Kernel {
    /// Whether an instruction loads a temporary of one `i32`, which is all that a host reads back.
    pub(crate) fn is_readable_by_host(&self, inst: Inst) -> bool {
        matches!(self[inst].kind, InstKind::Load(memory)
            if self[memory].is_temporary() && self[memory].ty == Type::I32.into())
    }

    /// The `i32` uniform that a value is the load of.
    pub(crate) fn parameter(&self, value: Value) -> Option<crate::Memory> {
        let InstKind::Load(memory) = self[self.definition(value)?].kind else { return None };
        (self[memory].space == Space::Uniform && self[memory].ty == Type::I32.into())
            .then_some(memory)
    }

    /// `stem`, with a number if a memory has that name or it `is_taken`.
    pub(crate) fn unused_name(&self, stem: &str, is_taken: impl Fn(&str) -> bool) -> String {
        let names = self.memories.values().filter(|data| data.space != Space::Local);
        let names = FxHashSet::from_iter(names.map(|data| &*data.name));
        let mut candidates =
            std::iter::once(stem.into()).chain((2..).map(|n| format!("{stem}{n}")));
        candidates
            .find(|name: &String| !names.contains(&**name) && !is_taken(name))
            .unwrap_or_default()
    }
}
