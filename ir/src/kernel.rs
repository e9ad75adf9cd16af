//! The kernel: the arenas that own all entities, and the questions that can be asked of them.

use std::ops::{Index, IndexMut};
use std::sync::Arc;

use cranelift_entity::{PrimaryMap, SecondaryMap, entity_impl};
use rustc_hash::FxHashMap;

use crate::{
    ConstExpr, Constant, DataType, DeviceOp, Extent, Hint, InstData, InstKind, Launch, MatrixType,
    Member, MemoryData, Op, Precision, Qualifiers, RegionData, Sampling, Space, Terminator,
    TextureType, Type,
};

/// A handle to an SSA value.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Value(u32);
entity_impl!(Value, "v");

/// A handle to an instruction. That of a block or a loop is also its label.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Inst(u32);
entity_impl!(Inst, "inst");

/// A handle to a region.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Region(u32);
entity_impl!(Region, "region");

/// A handle to a memory.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Memory(u32);
entity_impl!(Memory, "memory");

/// An SSA value.
#[derive(Clone, Debug)]
pub struct ValueData {
    /// The type.
    pub ty: Type,
    /// Where it comes from.
    pub def: ValueDef,
    /// The precision at which it is computed and held. A comparison's is that of the comparing.
    pub precision: Precision,
    /// A name from the source, which need not be unique.
    pub name: Option<Arc<str>>,
}

/// Where a value comes from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ValueDef {
    /// A constant. It is in scope everywhere, and equal constants are one value.
    Constant(Arc<Constant>),
    /// A result of an instruction.
    Result(Inst),
    /// A parameter of the region of a loop or a `forall`.
    Param(Region),
}

/// The code and the interface of one dispatch, or of a [program](Launch::Program) of several.
///
/// Entities that the body doesn't reach are ignored until [`Kernel::compact`] frees them. Local
/// memories, tables and shared memories that it doesn't use are ignored too. Index a kernel by any handle.
#[derive(Clone, Debug)]
pub struct Kernel {
    /// The name of the kernel or the entry point.
    pub name: String,
    /// The invocations of one workgroup along x, y and z.
    pub workgroup: [u32; 3],
    /// The axes whose size specialization constants decide. For those, `workgroup` has only the default.
    pub open_workgroup: [Option<ConstExpr>; 3],
    /// Whether an index may be out of bounds, and the device then takes some other element, as in WebGPU.
    pub strays: bool,
    /// The types of cooperative matrices, by their [number](crate::Scalar::Matrix).
    pub matrices: Vec<MatrixType>,
    /// Who chooses the number of workgroups.
    pub launch: Launch,
    /// The region that each invocation runs.
    pub body: Region,
    /// The source's `prefetch` directives, each with the `forall` that holds it. One without is for
    /// every step. A pass that replaces a `forall` hands its directives on.
    pub prefetches: Vec<(crate::text::Prefetch, Option<Inst>)>,
    /// For a step or a dispatch of a program with loops or branches: when the host runs it.
    pub cue: Option<crate::Cue>,
    /// The memories, in declaration order.
    pub memories: PrimaryMap<Memory, MemoryData>,
    /// The regions.
    pub regions: PrimaryMap<Region, RegionData>,
    /// The instructions.
    pub insts: PrimaryMap<Inst, InstData>,
    /// The values.
    pub values: PrimaryMap<Value, ValueData>,
    constants: FxHashMap<Constant, Value>,
}

impl Kernel {
    /// A kernel of one invocation a group that does nothing.
    pub fn new(name: impl Into<String>) -> Self {
        let mut regions = PrimaryMap::new();
        Self {
            name: name.into(),
            workgroup: [1; 3],
            open_workgroup: [None, None, None],
            strays: false,
            matrices: Vec::new(),
            launch: Launch::Groups,
            body: regions.push(RegionData::default()),
            prefetches: Vec::new(),
            cue: None,
            memories: PrimaryMap::new(),
            regions,
            insts: PrimaryMap::new(),
            values: PrimaryMap::new(),
            constants: FxHashMap::default(),
        }
    }

    /// The value of a constant.
    pub fn constant(&mut self, constant: impl Into<Constant>) -> Value {
        *self.constants.entry(constant.into()).or_insert_with_key(|constant| {
            let def = ValueDef::Constant(Arc::new(constant.clone()));
            self.values.push(ValueData {
                ty: constant.ty(),
                def,
                precision: Precision::High,
                name: None,
            })
        })
    }

    /// The constant that a value is, if any.
    #[inline]
    pub fn as_constant(&self, value: Value) -> Option<&Constant> {
        match &self[value].def {
            ValueDef::Constant(constant) => Some(&**constant),
            _ => None,
        }
    }

    /// The number that a value is, if it is a constant `i32` or `u32`.
    #[inline]
    pub fn as_int(&self, value: Value) -> Option<i64> {
        self.as_constant(value)?.as_int()
    }

    /// The type of each of some values.
    #[inline]
    pub(crate) fn types_of(&self, values: &[Value]) -> smallvec::SmallVec<[Type; 4]> {
        // For so few, this is much faster than `collect`.
        let mut types = smallvec::SmallVec::new();
        values.iter().for_each(|&value| types.push(self[value].ty));
        types
    }

    /// The instruction that defines a value, if one does.
    #[inline]
    pub fn definition(&self, value: Value) -> Option<Inst> {
        match self[value].def {
            ValueDef::Result(inst) => Some(inst),
            _ => None,
        }
    }

    /// The pure operation that defines a value, with its operands.
    #[inline]
    pub fn as_op(&self, value: Value) -> Option<(Op, &[Value])> {
        let inst = &self[self.definition(value)?];
        match inst.kind {
            InstKind::Op { op, .. } => Some((op, &inst.args)),
            _ => None,
        }
    }

    /// The operands of an access that are its address. Empty for other instructions.
    #[inline]
    pub fn address(&self, inst: Inst) -> &[Value] {
        let InstData { kind, args, .. } = &self[inst];
        let length = match *kind {
            InstKind::Load(_) | InstKind::Size(_) => args.len(),
            InstKind::Store(_) => args.len().saturating_sub(1),
            InstKind::Atomic(_, op) => args.len().saturating_sub(op.operands()),
            InstKind::Device(DeviceOp::Access(_, access)) => {
                args.len().saturating_sub(access.operands())
            }
            InstKind::Sample(memory, _) => self[memory].binding_levels().min(args.len()),
            _ => 0,
        };
        &args[..length]
    }

    /// The member of a storage block that an address leads into.
    #[doc(hidden)]
    pub fn member_at(&self, memory: Memory, address: &[Value]) -> Option<&Member> {
        match self[memory].ty.peel_arrays() {
            (DataType::Struct(block), levels) if self[memory].backing().is_some() => {
                block.members.get(usize::try_from(self.as_int(*address.get(levels)?)?).ok()?)
            }
            _ => None,
        }
    }

    /// Whether `holds` for the qualifiers of a memory, or of the member that an address leads into.
    pub(crate) fn is_qualified(
        &self,
        memory: Memory,
        address: &[Value],
        holds: fn(&Qualifiers) -> bool,
    ) -> bool {
        holds(&self[memory].qualifiers)
            || self.member_at(memory, address).is_some_and(|member| holds(&member.qualifiers))
    }

    /// The type and the declared precision of what an address leads to, if it leads anywhere.
    pub fn data_at(&self, memory: Memory, address: &[Value]) -> Option<(DataType, Precision)> {
        let MemoryData { ty, precision, .. } = &self[memory];
        self.data_in(ty, *precision, address)
    }

    fn data_in(
        &self,
        ty: &DataType,
        mut precision: Precision,
        address: &[Value],
    ) -> Option<(DataType, Precision)> {
        let Some((&index, rest)) = address.split_first() else {
            return Some((ty.clone(), precision));
        };
        let index = self.as_int(index);
        let inner = ty.part(index)?;
        if let DataType::Struct(fields) = ty {
            precision = fields.members[index? as usize].precision;
        }
        self.data_in(&inner, precision, rest)
    }

    /// The hint of a loop or an `if`.
    pub fn hint(&self, inst: Inst) -> Option<Hint> {
        self[inst].kind.regions().find_map(|region| self[region].hint)
    }

    /// The memory that the [pointers](crate::Scalar::Pointer) of a number point to.
    pub fn pointee(&self, number: u8) -> Option<Memory> {
        self.memories
            .keys()
            .find(|&it| matches!(self[it].space, Space::Pointee { id, .. } if id == number))
    }

    /// The memory through which a separate texture is read with a separate sampler.
    pub fn pair(&mut self, texture: Memory, sampler: Memory, shadow: bool) -> Memory {
        fn with_element(ty: &DataType, element: DataType) -> DataType {
            match ty {
                DataType::Array(inner, length) => with_element(inner, element).array(*length),
                _ => element,
            }
        }
        let (texels, state) = (&self[texture], &self[sampler]);
        let element = match texels.ty.peel_arrays().0 {
            DataType::Sampler(ty) => DataType::Sampler(TextureType { shadow, ..ty.clone() }),
            other => other.clone(),
        };
        let ty = with_element(&texels.ty, with_element(&state.ty, element));
        let sampling = Sampling::Pair { texture, sampler };
        let known =
            self.memories.keys().find(|&it| self[it].sampling == sampling && self[it].ty == ty);
        let name = format!("{}_{}", texels.name, state.name);
        let data = MemoryData { name, ty, sampling, ..texels.clone() };
        known.unwrap_or_else(|| self.memories.push(data))
    }

    /// The groups of memories that a chain of [shared bindings](MemoryData::shares_binding) joins.
    /// One that shares no binding is in none.
    #[doc(hidden)]
    pub fn views_among(&self, memories: impl IntoIterator<Item = Memory>) -> Vec<Vec<Memory>> {
        let bound = memories.into_iter().filter_map(|it| Some((it, self[it].bindings()?)));
        let mut bound = Vec::from_iter(bound);
        bound.sort_by_key(|(memory, bindings)| {
            let data = &self[*memory];
            (data.is_storage(), data.space == Space::Image, data.set, bindings.start)
        });
        // In that order, a memory shares a binding with an earlier one if it does with the one that ends last.
        let (mut groups, mut furthest) = (Vec::<Vec<Memory>>::new(), None::<(Memory, u32)>);
        for (memory, bindings) in bound {
            furthest = furthest.filter(|&(other, _)| self[other].shares_binding(&self[memory]));
            match groups.last_mut().filter(|_| furthest.is_some()) {
                Some(group) => group.push(memory),
                None => groups.push(vec![memory]),
            }
            furthest = furthest.filter(|it| it.1 > bindings.end).or(Some((memory, bindings.end)));
        }
        groups.retain(|group| group.len() > 1);
        groups
    }

    /// Whether a memory is a uniform that holds the length of an ndarray's axis.
    pub fn is_extent(&self, memory: Memory) -> bool {
        let names_it = |data: &MemoryData| {
            data.shape().is_some_and(|shape| shape.extents.contains(&Extent::Named(memory)))
        };
        // The parameters of a kernel with ndarrays come before its local variables.
        self[memory].space == Space::Uniform
            && self.memories.values().take_while(|data| data.space != Space::Local).any(names_it)
    }

    /// Every instruction in a region, at any depth, each before those inside it.
    pub fn walk(&self, region: Region) -> impl Iterator<Item = Inst> + '_ {
        self.walk_insts(&self[region].insts)
    }

    /// The given instructions and all inside them, each before those inside it.
    pub fn walk_insts<'a>(&'a self, insts: &'a [Inst]) -> impl Iterator<Item = Inst> + 'a {
        Walk { kernel: self, current: insts.iter(), waiting: Vec::new() }
    }

    /// Each parameter of a loop and each result of a region's instruction, with each value that it may take.
    #[doc(hidden)]
    pub fn joins(&self) -> Vec<(Value, Value)> {
        let mut joins = Vec::new();
        let mut flow = |to: &[Value], from: &[Value]| {
            joins.extend(to.iter().copied().zip(from.iter().copied()));
        };
        for data in self.walk(self.body).map(|inst| &self[inst]) {
            let mut yielded_to = &data.results;
            if let InstKind::Loop(body) = data.kind {
                yielded_to = &self[body].params;
                flow(yielded_to, &data.args);
            }
            for region in data.kind.regions() {
                match &self[region].end {
                    Terminator::Yield(values) => flow(yielded_to, values),
                    Terminator::Exit(label, values) => flow(&self[*label].results, values),
                    Terminator::Return | Terminator::Unreachable => {}
                }
            }
        }
        joins
    }

    /// How often each value is an operand, or is handed on by a terminator.
    #[doc(hidden)]
    pub fn use_counts(&self) -> SecondaryMap<Value, u32> {
        let mut uses = SecondaryMap::new();
        uses.resize(self.values.len());
        let mut count = |values: &[Value]| values.iter().for_each(|&value| uses[value] += 1);
        count(self[self.body].end.values());
        for inst in self.walk(self.body) {
            count(&self[inst].args);
            self[inst].kind.regions().for_each(|region| count(self[region].end.values()));
        }
        uses
    }

    /// Whether a region hands control back to its own instruction.
    #[inline]
    pub fn yields(&self, region: Region) -> bool {
        matches!(self[region].end, Terminator::Yield(_))
    }

    /// Whether control may leave an instruction without reaching the next one.
    pub fn may_escape(&self, inst: Inst) -> bool {
        !self.escapes(inst).is_empty()
    }

    /// The regions inside an instruction that leave it by a return or by an exit to an outer label.
    #[doc(hidden)]
    pub fn escapes(&self, inst: Inst) -> Vec<Region> {
        fn collect(kernel: &Kernel, inst: Inst, labels: &mut Vec<Inst>, found: &mut Vec<Region>) {
            for region in kernel[inst].kind.regions() {
                labels.push(inst);
                kernel[region]
                    .insts
                    .iter()
                    .for_each(|&inner| collect(kernel, inner, labels, found));
                match &kernel[region].end {
                    Terminator::Return => found.push(region),
                    Terminator::Exit(label, _) if !labels.contains(label) => found.push(region),
                    _ => {}
                }
                labels.pop();
            }
        }
        let mut found = Vec::new();
        collect(self, inst, &mut Vec::new(), &mut found);
        found
    }

    /// A region and all regions inside it, each before those inside it.
    pub fn walk_regions(&self, region: Region) -> impl Iterator<Item = Region> + '_ {
        std::iter::once(region).chain(self.walk(region).flat_map(|inst| self[inst].kind.regions()))
    }
}

struct Walk<'k> {
    kernel: &'k Kernel,
    current: std::slice::Iter<'k, Inst>,
    /// The lists that go on once the current one has ended, the next one last.
    waiting: Vec<std::slice::Iter<'k, Inst>>,
}

impl Walk<'_> {
    fn enter(&mut self, inst: Inst) {
        for region in self.kernel[inst].kind.regions().rev() {
            let inner = self.kernel[region].insts.iter();
            self.waiting.push(std::mem::replace(&mut self.current, inner));
        }
    }
}

impl Iterator for Walk<'_> {
    type Item = Inst;

    // Most passes spend a good part of their time here, so the usual step stays in their loops.
    #[inline(always)]
    fn next(&mut self) -> Option<Inst> {
        while self.current.len() == 0 {
            self.current = self.waiting.pop()?;
        }
        let inst = *self.current.next()?;
        if self.kernel[inst].kind.regions().next().is_some() {
            self.enter(inst);
        }
        Some(inst)
    }
}

macro_rules! index_by {
    ($($handle:ty => $field:ident: $data:ty),*) => {$(
        impl Index<$handle> for Kernel {
            type Output = $data;

            #[inline]
            fn index(&self, handle: $handle) -> &$data {
                &self.$field[handle]
            }
        }

        impl IndexMut<$handle> for Kernel {
            #[inline]
            fn index_mut(&mut self, handle: $handle) -> &mut $data {
                &mut self.$field[handle]
            }
        }
    )*};
}

index_by!(Value => values: ValueData, Inst => insts: InstData, Region => regions: RegionData, Memory => memories: MemoryData);
