//! Loads, stores and atomics, with the checks and the records that go with each.

use std::fmt::Write as _;

use cranelift_entity::EntitySet;

use super::address::{Index, Path, Shape};
use super::code::Lowering;
use super::data::View;
use super::machine::Machine;
use super::objects::Home;
use super::race::{Conflict, Role, Witness};
use super::shadow::Mark;
use super::texture::TextureSite;
use super::{Access, AccessKind, Binding};
use crate::op::{Register, Registers};
use crate::{
    AtomicOp, Constant, DataType, Diagnostic, Inst, InstKind, Memory, Op, Scalar, Severity, Space,
    Value,
};

/// What an instruction does at the end of its path.
#[derive(Clone, Copy)]
pub(super) enum Action {
    Load,
    Store,
    Atomic(AtomicOp),
    Size,
}

/// An instruction that addresses a memory, ready to run.
pub(super) struct Site {
    pub(super) inst: Inst,
    pub(super) action: Action,
    /// The operands after the address.
    pub(super) operands: Registers,
    /// The result, or the value to store.
    pub(super) value: Register,
    pub(super) address: Registers,
    pub(super) memory: Memory,
    home: Home,
    pub(super) path: Path,
    role: Role,
    /// Whether it may start from a word that the host has not set.
    adds: bool,
    texture: Option<TextureSite>,
    /// For the size of an ndarray's axis: its extent.
    extent: Option<u32>,
}

impl Site {
    pub(super) fn new(code: &mut Lowering, inst: Inst, memory: Memory) -> Result<Self, Diagnostic> {
        let (kernel, data) = (code.kernel, code.data);
        let (address, args) = (kernel.address(inst), &kernel[inst].args);
        let home = code.objects.home(kernel, data, memory)?;
        let path = Path::new(kernel, data, memory, address, &mut |value| code.register(value))?;
        let (action, role) = match kernel[inst].kind {
            InstKind::Store(_) => (Action::Store, Role::Store),
            InstKind::Atomic(_, op) => (Action::Atomic(op), Role::Atomic),
            InstKind::Size(_) => (Action::Size, Role::Load),
            _ if code.seeds.contains(inst) => (Action::Load, Role::Seed),
            _ => (Action::Load, Role::Load),
        };
        if let (Home::Stores(views), Role::Store | Role::Atomic) = (&home, role) {
            let step = Some(code.position());
            views.iter().for_each(|view| code.objects.stores[view.buffer].last_write = step);
        }
        let extent = match action {
            Action::Size => {
                Shape::of(kernel, &kernel[memory], data)?.axes.get(address.len()).map(|axis| axis.0)
            }
            _ => None,
        };
        let value = kernel[inst].results.first().or(args.last());
        Ok(Self {
            inst,
            action,
            operands: code.all_registers(&args[address.len()..]),
            value: code.register(*value.expect("an access has a result or stores an operand")),
            address: code.all_registers(address),
            memory,
            home,
            role,
            adds: code.probe.additions.contains(inst),
            texture: TextureSite::new(code, inst, &path.target)?,
            extent,
            path,
        })
    }

    fn kind(&self) -> AccessKind {
        match self.action {
            Action::Load | Action::Size => AccessKind::Load,
            Action::Store => AccessKind::Store,
            Action::Atomic(_) => AccessKind::Atomic,
        }
    }

    /// The `at`th word of the value to store.
    fn stored(&self, registers: &[u64], at: usize) -> u32 {
        match self.value.ty.scalar {
            Scalar::F64 => (registers[self.value.at + at / 2] >> (at % 2 * 32)) as u32,
            _ => registers[self.value.at + at] as u32,
        }
    }

    /// Stores the value to the words from `first` on, or updates that one.
    fn write(&self, registers: &mut [u64], words: &mut [u32], first: usize) {
        if let Action::Atomic(op) = self.action {
            return self.update(op, registers, &mut words[first]);
        }
        for (at, position) in self.path.words.iter().enumerate() {
            words[first + position] = self.stored(registers, at);
        }
    }

    /// Loads the value from the words from `first` on.
    fn read(&self, registers: &mut [u64], words: &[u32], first: usize) {
        let (Register { at, ty }, positions) = (self.value, &self.path.words[..]);
        if ty.scalar == Scalar::F64 {
            for (lane, halves) in positions.chunks(2).enumerate() {
                let [low, high] = [0, 1].map(|half| u64::from(words[first + halves[half]]));
                registers[at + lane] = high << 32 | low;
            }
        } else {
            for (lane, position) in positions.iter().enumerate() {
                registers[at + lane] = ty.scalar.fit(words[first + position] as u64);
            }
        }
    }

    /// Applies an atomic to a word.
    pub(super) fn update(&self, op: AtomicOp, registers: &mut [u64], word: &mut u32) {
        let old = Constant::from_bits(self.value.ty, [u64::from(*word)]);
        let operand = self.operands[0].get(registers);
        let new = match op {
            AtomicOp::Add => Op::Add.evaluate(&[&old, &operand]),
            AtomicOp::Min => Op::Min.evaluate(&[&old, &operand]),
            AtomicOp::Max => Op::Max.evaluate(&[&old, &operand]),
            AtomicOp::And => Op::And.evaluate(&[&old, &operand]),
            AtomicOp::Or => Op::Or.evaluate(&[&old, &operand]),
            AtomicOp::Xor => Op::Xor.evaluate(&[&old, &operand]),
            AtomicOp::Exchange => Some(operand),
            AtomicOp::CompareExchange => (old == operand).then(|| self.operands[1].get(registers)),
        };
        *word = new.map_or(*word, |new| new.bits()[0] as u32);
        self.value.set(registers, &old);
    }
}

impl Machine<'_> {
    pub(super) fn access(
        &mut self,
        site: &Site,
        registers: &mut [u64],
        locals: &mut [u32],
    ) -> Result<(), Diagnostic> {
        self.touched.iter_mut().for_each(Vec::clear);
        let tally = &mut self.tallies[site.memory];
        match site.action {
            Action::Load if site.texture.as_ref().is_some_and(|site| site.asks_size) => {}
            Action::Load => tally.loads += 1,
            Action::Store => tally.stores += 1,
            Action::Atomic(_) => tally.atomics += 1,
            Action::Size => {}
        }
        let mut offset = site.path.base;
        for index in &site.path.indices {
            let distance = self.index(site, index, registers)?.saturating_mul(index.stride);
            offset = offset.saturating_add(distance);
        }
        let view = match &site.home {
            Home::Local(start) => {
                let first = start + offset as usize;
                match site.kind() {
                    AccessKind::Load => site.read(registers, locals, first),
                    _ => site.write(registers, locals, first),
                }
                if let Some(touched) = &mut self.touched {
                    touched.extend(site.path.words.iter().map(|at| (None, first + at)));
                }
                return Ok(());
            }
            Home::Stores(views) => self.view(site, views, registers)?,
        };
        match &site.texture {
            Some(texture) => self.access_texture(site, texture, view, registers),
            None => self.access_words(site, view, offset, registers),
        }
    }

    fn index(&self, site: &Site, index: &Index, registers: &[u64]) -> Result<i64, Diagnostic> {
        let number = index.register.int(registers);
        let cause = match index.length {
            Some(length) if number < 0 || number >= length as i64 => {
                match self.kernel[site.memory].space {
                    Space::Ndarray(ref shape)
                        if !shape.flat && index.level < shape.extents.len() =>
                    {
                        format!("axis {} has length {length}", index.level)
                    }
                    _ => format!("index {number} for a length of {length}"),
                }
            }
            None if number < 0 => "the index is negative".to_owned(),
            _ => return Ok(number),
        };
        let fault = self.fault(site, registers, &format!(", out of bounds: {cause}"));
        Err(self.blame(fault, &self.kernel.address(site.inst)[index.level..=index.level]))
    }

    fn view(&self, site: &Site, views: &[View], registers: &[u64]) -> Result<View, Diagnostic> {
        let mut element = 0_usize;
        for index in &site.path.bindings {
            let outer = element.saturating_mul(index.length.unwrap_or(1) as usize);
            element = outer.saturating_add(self.index(site, index, registers)? as usize);
        }
        views
            .get(element)
            .copied()
            .ok_or_else(|| self.fault(site, registers, ", which is not bound"))
    }

    fn access_words(
        &mut self,
        site: &Site,
        view: View,
        offset: i64,
        registers: &mut [u64],
    ) -> Result<(), Diagnostic> {
        let length =
            self.objects.stores[view.buffer].words.get().len().saturating_sub(view.start) as i64;
        if let DataType::Array(element, _) = &site.path.target {
            let stride = (site.path.layout.array_stride(element) / 4).max(1);
            let fitting = length.saturating_sub(offset).max(0) as u64 / stride;
            registers[site.value.at] = site.extent.map_or(fitting, u64::from);
            return Ok(());
        }
        let last = site.path.words[site.path.words.len() - 1] as i64;
        if offset < 0 || offset >= length - last {
            let cause = format!(", out of bounds: its buffer has {} bytes", length * 4);
            let fault = self.fault(site, registers, &cause);
            return Err(match self.kernel[site.memory].space {
                // Its extents have given its buffer's length.
                Space::Ndarray(_) => self.blame(fault, self.kernel.address(site.inst)),
                _ => fault.help("the data decides this: the buffer is too short for the dispatch"),
            });
        }
        let first = view.start + offset as usize;
        for (at, position) in site.path.words.iter().enumerate() {
            let value = (site.role == Role::Store).then(|| site.stored(registers, at));
            self.touch(site, registers, (view.buffer, first + position), value)?;
        }
        let words = &mut self.objects.stores[view.buffer].words;
        match site.kind() {
            AccessKind::Load => site.read(registers, words.get(), first),
            _ => site.write(registers, words.get_mut(), first),
        }
        Ok(())
    }

    /// Checks and records an access to one word of a store. `value` is what a plain store puts there.
    pub(super) fn touch(
        &mut self,
        site: &Site,
        registers: &[u64],
        (number, word): (usize, usize),
        value: Option<u32>,
    ) -> Result<(), Diagnostic> {
        if let Some(touched) = &mut self.touched {
            touched.push((Some(number), word));
        }
        let (store, kind) = (&mut self.objects.stores[number], site.kind());
        let Some(object) = store.traced else { return Ok(()) };
        let length = store.words.get().len();
        if self.is_tracing && (kind != AccessKind::Load || !self.probe.traces_only_writes) {
            let last_traced = &mut store.last_traced[kind as usize];
            if last_traced.is_empty() {
                *last_traced = vec![0; length];
            }
            let stretch = self.trace.stretches.len() as u32 + 1;
            if std::mem::replace(&mut last_traced[word], stretch) != stretch {
                let (word, inst) = (word as u32, site.inst);
                self.trace.accesses.push(Access { object, word, kind, inst });
                self.is_tracing = self.trace.accesses.len() < self.probe.trace_limit;
            }
        }
        if let Some(is_set) = &mut store.shadow.is_set {
            is_set[word] |=
                matches!(site.action, Action::Store | Action::Atomic(AtomicOp::Exchange))
                    || (site.adds && store.buffer.is_some());
            if !is_set[word] {
                self.probe.unset_read = store.buffer.map(|buffer| (buffer, word));
                let cause = match store.buffer {
                    Some(_) => " before anything has written it",
                    None => ", shared memory that is not yet written",
                };
                return Err(self.fault(site, registers, cause));
            }
        }
        if kind != AccessKind::Load {
            store.shadow.marks[word].record(Mark::written(kind, site.value.ty.scalar));
        }
        if store.last_write.is_none() || !self.options.find_races {
            return Ok(());
        }
        let access = self.clock.access(site.role, site.inst, site.path.volatile);
        let is_repeat = value == Some(store.words.get()[word]);
        let is_shared = store.buffer.is_none();
        let witnesses = &mut store.witnesses;
        let rivals = witnesses.record(&self.clock, access, word, length, is_shared);
        for rival in rivals.into_iter().flatten() {
            match self.clock.conflict(self.kernel, rival, access, is_shared) {
                None => {}
                // Whichever store lands last, the word is the same.
                Some(_) if is_repeat && rival.role == Role::Store => {}
                Some(Conflict::NotCoherent) if !self.warnings.is_empty() => {}
                Some(Conflict::NotCoherent) => {
                    let race = self.race(site, registers, rival, Conflict::NotCoherent);
                    self.warnings.push(race.with_severity(Severity::Warning));
                }
                Some(conflict) => return Err(self.race(site, registers, rival, conflict)),
            }
        }
        Ok(())
    }

    fn race(&self, site: &Site, registers: &[u64], rival: Witness, why: Conflict) -> Diagnostic {
        let other = &self.kernel[rival.inst];
        let verb = match rival.role {
            Role::Store => AccessKind::Store,
            Role::Atomic => AccessKind::Atomic,
            Role::Load | Role::Seed => AccessKind::Load,
        }
        .verb();
        let apart = match why {
            Conflict::OtherGroup => "in another workgroup",
            Conflict::NoBarrier => "with no barrier between",
            Conflict::NoFence => "before a barrier that orders only shared memory",
            Conflict::NotCoherent => "before a barrier, but not as `coherent` memory",
        };
        let cause = format!(", which {} {verb} {apart}", self.grid.name(self.clock.moment(rival)));
        let mut fault = self.fault(site, registers, &cause);
        let through = other.kind.memory().map_or("", |memory| &self.kernel[memory].name);
        fault = fault.note(other.span, format!("the other access, through `{through}`"));
        if why == Conflict::NotCoherent {
            return fault.help("GLSL promises that the write is seen only if it is `coherent`");
        }
        fault.message.insert_str(0, "race: ");
        if why == Conflict::NoFence {
            return fault.help(
                "make the memory `coherent`, and put `memoryBarrier()` (in .kir, `fence`) before the barrier",
            );
        }
        self.blame(
            fault,
            &[self.kernel.address(site.inst), self.kernel.address(rival.inst)].concat(),
        )
    }

    /// Adds that other data might not show a fault, if the host's values decide one of the indices.
    fn blame(&self, fault: Diagnostic, indices: &[Value]) -> Diagnostic {
        let kernel = self.kernel;
        let (mut pending, mut seen) = (indices.to_vec(), EntitySet::new());
        while let Some(value) = pending.pop() {
            let Some(inst) = kernel.definition(value).filter(|&inst| seen.insert(inst)) else {
                continue;
            };
            match kernel[inst].kind.memory().map(|memory| (memory, &kernel[memory])) {
                Some((memory, _)) if kernel.is_extent(memory) => {}
                Some((_, data)) if Binding::of(data).is_some() || data.space == Space::Uniform => {
                    let name = &data.name;
                    return fault
                        .help(format!("the data decides this: the index depends on `{name}`"));
                }
                _ => pending.extend(&kernel[inst].args),
            }
        }
        fault
    }

    /// An error that says who accesses what, followed by `cause`.
    pub(super) fn fault(&self, site: &Site, registers: &[u64], cause: &str) -> Diagnostic {
        let (who, verb) = (self.grid.name(self.now), site.kind().verb());
        let message = format!("{who} {verb} `{}`{cause}", self.place(site, registers));
        Diagnostic::error(self.kernel[site.inst].span, message)
    }

    /// The place that an access addresses, as the source would spell it.
    fn place(&self, site: &Site, registers: &[u64]) -> String {
        let memory = &self.kernel[site.memory];
        let (mut text, mut ty, mut axes) = (memory.name.clone(), Some(memory.ty.clone()), 0);
        match &memory.space {
            Space::Buffer(block) | Space::UniformBlock(block) if block.anonymous => text.clear(),
            Space::Ndarray(shape) if !shape.flat => axes = shape.extents.len(),
            _ => {}
        }
        for (level, register) in site.address.iter().enumerate() {
            let index = register.get(registers);
            let lanes: Vec<_> =
                (0..register.ty.lanes()).map(|at| index.int(at).to_string()).collect();
            if let Some(DataType::Struct(fields)) = &ty {
                text.extend((!text.is_empty()).then_some('.'));
                text += &fields.members[index.int(0) as usize].name;
            } else if (1..axes).contains(&level) {
                text.insert_str(text.len() - 1, &format!(", {}", lanes[0]));
            } else {
                _ = write!(text, "[{}]", lanes.join(", "));
            }
            ty = ty.and_then(|ty| ty.step(index.as_int()));
        }
        text
    }
}
