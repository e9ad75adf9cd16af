//! Loads, stores and atomics: from an address to words, within bounds.

use std::ops::Range;

use super::AccessKind;
use super::address::{AxisStrides, Index, Path, read_lane, write_lane};
use super::code::Lowering;
use super::data::View;
use super::machine::Machine;
use super::objects::Home;
use super::race::Role;
use super::texture::TextureAccess;
use super::watch::BLAME;
use crate::op::{Register, Registers};
use crate::{
    AtomicOp, Constant, DataType, DeviceAccess, DeviceOp, Diagnostic, Inst, InstKind, Memory, Space,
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
pub(super) struct AccessSite {
    pub(super) inst: Inst,
    pub(super) action: Action,
    /// The operands after the address.
    pub(super) operands: Registers,
    /// The result, or the value to store.
    pub(super) value: Register,
    pub(super) address: Registers,
    pub(super) memory: Memory,
    pub(super) home: Home,
    pub(super) path: Path,
    pub(super) role: Role,
    /// Whether it may start from a word that the host has not set.
    pub(super) adds: bool,
    pub(super) texture: Option<TextureAccess>,
    /// For the size of an ndarray's axis: its extent.
    extent: Option<u32>,
}

impl AccessSite {
    pub(super) fn new(code: &mut Lowering, inst: Inst, memory: Memory) -> Result<Self, Diagnostic> {
        let (kernel, data) = (code.kernel, code.data);
        let (address, args) = (kernel.address(inst), &kernel[inst].args);
        let home = code.objects.home(kernel, data, memory)?;
        let path = Path::new(kernel, data, memory, address, &mut |value| code.register(value))?;
        let (action, role) = match kernel[inst].kind {
            InstKind::Store(_) => (Action::Store, Role::Store),
            InstKind::Atomic(_, op) => (Action::Atomic(op), Role::Atomic),
            InstKind::Size(_) => (Action::Size, Role::Load),
            InstKind::Device(DeviceOp::Access(_, access)) => match access {
                DeviceAccess::Atomic(op, _) => (Action::Atomic(op), Role::Atomic),
                _ if access.writes() => (Action::Store, Role::Atomic),
                _ => (Action::Load, Role::Seed),
            },
            _ if code.seeds.contains(inst) => (Action::Load, Role::Seed),
            _ => (Action::Load, Role::Load),
        };
        if let (Home::Stores(views), Role::Store | Role::Atomic) = (&home, role) {
            let step = code.position();
            for view in views {
                code.objects.stores[view.buffer].add_write(path.reach(view.start), step);
            }
        }
        let parts =
            path.target.as_value().map_or(1, |ty| 4_usize.div_ceil(ty.scalar.bytes() as usize));
        code.objects.parts = code.objects.parts.max(parts);
        let extent = match action {
            Action::Size => AxisStrides::of(kernel, &kernel[memory], data)?
                .axes
                .get(address.len())
                .map(|axis| axis.0),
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
            texture: TextureAccess::new(code, inst, &path.target)?,
            extent,
            path,
        })
    }

    pub(super) fn kind(&self) -> AccessKind {
        match self.action {
            Action::Load | Action::Size => AccessKind::Load,
            Action::Store => AccessKind::Store,
            Action::Atomic(_) => AccessKind::Atomic,
        }
    }

    /// Each word that the value at a byte takes, in the order of its lanes, with its bytes in that word.
    fn pieces(&self, first: usize) -> impl Iterator<Item = (usize, Range<usize>)> + '_ {
        let bytes = self.value.ty.scalar.bytes() as usize;
        self.path.lanes.iter().flat_map(move |lane| {
            let start = first + lane;
            (0..bytes.div_ceil(4))
                .map(move |half| (start / 4 + half, start % 4..start % 4 + bytes.min(4)))
        })
    }

    /// The bits of the `at`th piece of the value to store.
    fn stored(&self, registers: &[u64], at: usize) -> u32 {
        match self.value.ty.scalar.bits() {
            64 => (registers[self.value.at + at / 2] >> (at % 2 * 32)) as u32,
            _ => registers[self.value.at + at] as u32,
        }
    }

    /// Stores the value to the bytes from `first` on, or updates that one.
    fn write(&self, registers: &mut [u64], words: &mut [u32], first: usize) {
        if let Action::Atomic(op) = self.action {
            return self.update(op, registers, words, first);
        }
        for (at, position) in self.value.lanes().zip(&self.path.lanes) {
            write_lane(words, first + position, self.value.ty.scalar, registers[at]);
        }
    }

    /// Loads the value from the bytes from `first` on.
    fn read(&self, registers: &mut [u64], words: &[u32], first: usize) {
        for (at, position) in self.value.lanes().zip(&self.path.lanes) {
            registers[at] = read_lane(words, first + position, self.value.ty.scalar);
        }
    }

    /// Applies an atomic to the scalar at a byte of some words.
    pub(super) fn update(
        &self,
        op: AtomicOp,
        registers: &mut [u64],
        words: &mut [u32],
        byte: usize,
    ) {
        let bits = read_lane(words, byte, self.value.ty.scalar);
        let old = Constant::from_bits(self.value.ty, [bits]);
        let operand = self.operands[0].get(registers);
        let new = match op.op() {
            Some(op) => op.evaluate(&[&old, &operand]),
            None if op == AtomicOp::Exchange => Some(operand),
            None => (old == operand).then(|| self.operands[1].get(registers)),
        };
        let bits = new.map_or(bits, |new| new.bits()[0]);
        write_lane(words, byte, self.value.ty.scalar, bits);
        self.value.set(registers, &old);
    }
}

impl Machine<'_> {
    pub(super) fn access(
        &mut self,
        site: &AccessSite,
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
                let first = 4 * start + offset as usize;
                match site.kind() {
                    AccessKind::Load => site.read(registers, locals, first),
                    _ => site.write(registers, locals, first),
                }
                if let Some(touched) = &mut self.touched {
                    touched.extend(site.pieces(first).map(|(word, _)| (None, word)));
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

    fn index(
        &self,
        site: &AccessSite,
        index: &Index,
        registers: &[u64],
    ) -> Result<i64, Diagnostic> {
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

    pub(super) fn view(
        &self,
        site: &AccessSite,
        views: &[View],
        registers: &[u64],
    ) -> Result<View, Diagnostic> {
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
        site: &AccessSite,
        view: View,
        offset: i64,
        registers: &mut [u64],
    ) -> Result<(), Diagnostic> {
        let length = self.objects.stores[view.buffer].words.get().len().saturating_sub(view.start)
            as i64
            * 4;
        if let DataType::Array(element, _) = &site.path.target {
            let stride = site.path.layout.array_stride(element).max(1);
            let fitting = length.saturating_sub(offset).max(0) as u64 / stride;
            registers[site.value.at] = site.extent.map_or(fitting, u64::from);
            return Ok(());
        }
        if offset < 0 || offset > length - site.path.bytes() as i64 {
            let cause = format!(", out of bounds: its buffer has {length} bytes");
            let fault = self.fault(site, registers, &cause);
            return Err(match self.kernel[site.memory].space {
                // Its extents have given its buffer's length.
                Space::Ndarray(_) => self.blame(fault, self.kernel.address(site.inst)),
                _ => fault.help(format!("{BLAME}: the buffer is too short for the dispatch")),
            });
        }
        let first = 4 * view.start + offset as usize;
        for (at, (word, bytes)) in site.pieces(first).enumerate() {
            let value = (site.role == Role::Store).then(|| site.stored(registers, at));
            self.touch_bytes(site, registers, (view.buffer, word), bytes, value)?;
        }
        let words = &mut self.objects.stores[view.buffer].words;
        match site.kind() {
            AccessKind::Load => site.read(registers, words.get(), first),
            _ => site.write(registers, words.get_mut(), first),
        }
        Ok(())
    }
}
