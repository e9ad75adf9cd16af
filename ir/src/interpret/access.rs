//! Loads, stores and atomics, with the checks and the records that go with each.

use std::fmt::Write as _;

use super::address::{Index, Path, Shape};
use super::code::Lowering;
use super::data::View;
use super::machine::Machine;
use super::objects::Home;
use super::race::{Moment, Role};
use super::texture::TextureSite;
use super::{Access, AccessKind};
use crate::op::{Register, Registers};
use crate::{AtomicOp, Constant, DataType, Diagnostic, Inst, InstKind, Memory, Op, Scalar, Space};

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
    memory: Memory,
    home: Home,
    path: Path,
    role: Option<Role>,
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
            views.iter().for_each(|view| code.objects.stores[view.buffer].is_written = true);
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
            role: (!path.volatile).then_some(role),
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

    /// Moves the value between its registers and the words from `first` on.
    fn transfer(&self, registers: &mut [u64], words: &mut [u32], first: usize) {
        let (Register { at, ty }, positions) = (self.value, &self.path.words[..]);
        match (self.action, ty.scalar) {
            (Action::Atomic(op), _) => self.update(op, registers, &mut words[first]),
            (Action::Store, Scalar::F64) => {
                for (half, position) in positions.iter().enumerate() {
                    words[first + position] = (registers[at + half / 2] >> (half % 2 * 32)) as u32;
                }
            }
            (Action::Store, _) => {
                for (lane, position) in positions.iter().enumerate() {
                    words[first + position] = registers[at + lane] as u32;
                }
            }
            (_, Scalar::F64) => {
                for (lane, halves) in positions.chunks(2).enumerate() {
                    let [low, high] = [0, 1].map(|half| u64::from(words[first + halves[half]]));
                    registers[at + lane] = high << 32 | low;
                }
            }
            (_, scalar) => {
                for (lane, position) in positions.iter().enumerate() {
                    registers[at + lane] = scalar.fit(words[first + position] as u64);
                }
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
                site.transfer(registers, locals, start + offset as usize);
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
        Err(self.fault(site, registers, &format!(", out of bounds: {cause}")))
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
        let length = self.objects.stores[view.buffer].words.len().saturating_sub(view.start) as i64;
        if let DataType::Array(element, _) = &site.path.target {
            let stride = (site.path.layout.array_stride(element) / 4).max(1);
            let fitting = length.saturating_sub(offset).max(0) as u64 / stride;
            registers[site.value.at] = site.extent.map_or(fitting, u64::from);
            return Ok(());
        }
        let last = site.path.words[site.path.words.len() - 1] as i64;
        if offset < 0 || offset >= length - last {
            let cause = format!(", out of bounds: its buffer has {} bytes", length * 4);
            return Err(self.fault(site, registers, &cause));
        }
        let first = view.start + offset as usize;
        for position in &site.path.words {
            self.touch(site, registers, view.buffer, first + position)?;
        }
        site.transfer(registers, &mut self.objects.stores[view.buffer].words, first);
        Ok(())
    }

    /// Checks and records an access to one word that is in bounds.
    pub(super) fn touch(
        &mut self,
        site: &Site,
        registers: &[u64],
        store: usize,
        word: usize,
    ) -> Result<(), Diagnostic> {
        let store = &mut self.objects.stores[store];
        let Some(object) = store.traced else { return Ok(()) };
        if self.options.trace {
            if store.last_traced.is_empty() {
                store.last_traced = vec![[0; 3]; store.words.len()];
            }
            let (kind, stretch) = (site.kind(), self.trace.stretches.len() as u32 + 1);
            if std::mem::replace(&mut store.last_traced[word][kind as usize], stretch) != stretch {
                self.trace.accesses.push(Access {
                    object,
                    word: word as u32,
                    kind,
                    inst: site.inst,
                });
            }
        }
        if let Some(initialized) = &mut store.initialized {
            initialized[word] |=
                matches!(site.action, Action::Store | Action::Atomic(AtomicOp::Exchange));
            if !initialized[word] {
                return Err(self.fault(site, registers, ", shared memory that is not yet written"));
            }
        }
        if let Some(role) = site.role
            && store.is_written
            && self.options.find_races
        {
            if store.witnesses.len() <= word {
                store.witnesses.resize(word + 1, Default::default());
            }
            if let Some(rival) = store.witnesses[word].record(role, self.now, site.inst) {
                return Err(self.race(site, registers, rival));
            }
        }
        Ok(())
    }

    fn race(&self, site: &Site, registers: &[u64], (then, inst): (Moment, Inst)) -> Diagnostic {
        let other = &self.kernel[inst];
        let verb = match other.kind {
            InstKind::Store(_) => AccessKind::Store,
            InstKind::Atomic(..) => AccessKind::Atomic,
            _ => AccessKind::Load,
        }
        .verb();
        let apart = if then.group == self.now.group {
            "with no barrier between"
        } else {
            "in another workgroup"
        };
        let cause = format!(", which {} {verb} {apart}", self.grid.name(then));
        let mut fault = self.fault(site, registers, &cause);
        fault.message.insert_str(0, "race: ");
        let through = other.kind.memory().map_or("", |memory| &self.kernel[memory].name);
        fault.note(other.span, format!("the other access, through `{through}`"))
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
