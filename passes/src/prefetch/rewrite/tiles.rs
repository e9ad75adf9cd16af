//! Fills tiles cooperatively, and reads them.

use kerneline_ir::{
    Barrier, Input, Inst, InstKind, Kernel, Op, Place, Precision, Scalar, TextureOp, Value, Values,
};

use super::common::FillPoint;
use super::{Emitter, Read};
use crate::Coarsening;
use crate::analysis::effects::is_texel_read;
use crate::prefetch::atom::{Atom, Polynomial};
use crate::prefetch::footprint::Footprint;
use crate::prefetch::pattern::{Node, Step};
use crate::prefetch::storage::{Stage, Stored};
use crate::prefetch::texels::lanes;

/// The most cells of a stage that one invocation holds in registers. Further tiles are filled by loops.
const MAX_HELD_CELLS: u32 = 24;

/// The invocations that fill tiles: all, or the first of each set that coarsening will make one.
#[derive(Clone, Copy)]
pub(in crate::prefetch) struct Loaders {
    /// How many, along each axis.
    sizes: [u32; 3],
    coarsening: Coarsening,
}

impl Loaders {
    pub(in crate::prefetch) fn of(kernel: &Kernel, coarsening: Option<Coarsening>) -> Self {
        let divides = |given: &Coarsening| {
            (0..3).all(|axis| kernel.workgroup[axis].is_multiple_of(given.factors[axis]))
        };
        let coarsening = coarsening
            .filter(divides)
            .unwrap_or(Coarsening { factors: [1; 3], strided: [false; 3] });
        Self {
            sizes: std::array::from_fn(|axis| kernel.workgroup[axis] / coarsening.factors[axis]),
            coarsening,
        }
    }

    pub(in crate::prefetch) fn count(&self) -> u32 {
        self.sizes.into_iter().fold(1, u32::saturating_mul)
    }
}

/// An element on its way into a tile.
struct Fetched {
    /// Whether this invocation has such a cell, unless all do.
    exists: Option<Value>,
    cell: Place,
    element: Value,
}

impl Emitter<'_, '_> {
    fn unsigned(&mut self, op: Op, value: Value, number: u32) -> Value {
        let number = self.b.constant(number);
        self.b.op(op, &[value, number])
    }

    /// Whether this invocation is a loader, unless all are, and its number among them.
    fn loader(&mut self) -> (Option<Value>, Value) {
        let Loaders { sizes, coarsening: Coarsening { factors, strided } } = self.loaders;
        if factors == [1; 3] {
            return (None, self.b.input(Input::LocalIndex));
        }
        let (mut is_loader, mut rank) = (None, self.b.constant(0_u32));
        for axis in (0..3).rev().filter(|&axis| sizes[axis] * factors[axis] > 1) {
            let mut id = self.b.input(Input::LocalId(axis as u8));
            let is_first = if strided[axis] {
                self.unsigned(Op::Lt, id, sizes[axis])
            } else {
                let copy = self.unsigned(Op::Mod, id, factors[axis]);
                id = self.unsigned(Op::Div, id, factors[axis]);
                self.unsigned(Op::Eq, copy, 0)
            };
            is_loader = Some(self.both(is_loader, is_first));
            let rows = self.unsigned(Op::Mul, rank, sizes[axis]);
            rank = self.b.op(Op::Add, &[rows, id]);
        }
        (is_loader, rank)
    }

    /// Computes the common values that a stage needs, so that they are in scope for all of it.
    pub(super) fn prepare(&mut self, stage: &Stage, point: &mut FillPoint) {
        for Footprint { kind, origin, axes, .. } in
            stage.tiles.iter().map(|stored| &stored.tile.footprint)
        {
            let steps = axes.iter().flat_map(|axis| axis.step.atoms());
            for atom in origin.atoms().chain(steps).chain(kind.pattern.commons()) {
                if let Atom::Common(value, _) = atom {
                    self.common(value, point);
                }
            }
        }
    }

    /// The loads stand before the first barrier, so that waiting for them and for it is one wait.
    pub(super) fn fill(&mut self, stage: &Stage, point: &mut FillPoint) {
        self.b.span = self.b.kernel[stage.at].span;
        self.prepare(stage, point);
        let ((is_loader, rank), loaders) = (self.loader(), self.loaders.count());
        let (mut held, mut looped) = (Vec::new(), Vec::new());
        for stored in &stage.tiles {
            let cells = stored.tile.footprint.cells(stage.iterations) as u32;
            if held.len() as u32 + cells.div_ceil(loaders) > MAX_HELD_CELLS {
                looped.push((stored, cells));
                continue;
            }
            for first in (0..cells).step_by(loaders as usize) {
                let has_cell =
                    (cells - first < loaders).then(|| self.unsigned(Op::Lt, rank, cells - first));
                let exists = has_cell.map(|has_cell| self.both(is_loader, has_cell)).or(is_loader);
                held.push(self.fetch(stored, stage.iterations, exists, (rank, first), point));
            }
        }
        if std::mem::replace(&mut self.is_storage_in_use, true) {
            self.b.barrier(Barrier::Workgroup);
        }
        held.into_iter().for_each(|fetched| self.put(fetched));
        for (stored, cells) in looped {
            let count = self.b.constant(cells.div_ceil(loaders) as i32);
            is_loader.into_iter().for_each(|condition| self.b.begin_if(condition));
            self.count_up("part", count, |this, part| {
                let first = this.times(part, loaders.into());
                let first = this.convert(first, Scalar::U32);
                let number = this.b.op(Op::Add, &[rank, first]);
                let exists = (cells % loaders != 0).then(|| this.unsigned(Op::Lt, number, cells));
                let fetched = this.fetch(stored, stage.iterations, exists, (number, 0), point);
                this.put(fetched);
            });
            is_loader.into_iter().for_each(|_| self.b.end());
        }
        self.b.barrier(Barrier::Workgroup);
    }

    fn put(&mut self, Fetched { exists, cell, element }: Fetched) {
        match exists {
            Some(exists) => self.b.when(exists, |b| b.store(&cell, element)),
            None => self.b.store(&cell, element),
        }
    }

    /// Loads the element for one cell. Cells are numbered in memory order, so that loads coalesce.
    /// The number is a value plus a constant, which is kept apart for as long as it can be.
    fn fetch(
        &mut self,
        stored: &Stored,
        iterations: u32,
        exists: Option<Value>,
        (mut number, mut extra): (Value, u32),
        point: &mut FillPoint,
    ) -> Fetched {
        let footprint = &stored.tile.footprint;
        self.b.span = self.b.kernel[footprint.reads[0].0].span;
        let mut order = footprint.memory_order();
        order.retain(|&axis| footprint.axes[axis].length(iterations) > 1);
        let mut moves = Vec::new();
        let mut cell: Values = [self.b.constant(stored.base as i32)].into_iter().collect();
        for (at, &axis) in order.iter().enumerate() {
            let (length, is_last) =
                (footprint.axes[axis].length(iterations) as u32, at + 1 == order.len());
            if extra != 0 && (is_last || extra % length != 0) {
                number = self.unsigned(Op::Add, number, std::mem::take(&mut extra));
            }
            let mut coordinate = number;
            if !is_last {
                [coordinate, number] =
                    [Op::Mod, Op::Div].map(|op| self.unsigned(op, number, length));
                extra /= length;
            }
            let coordinate = self.convert(coordinate, Scalar::I32);
            cell.push(self.times(coordinate, stored.strides[axis] as i64));
            moves.push((coordinate, &footprint.axes[axis].step));
        }
        let corner = footprint.axes.iter().fold(footprint.origin.clone(), |sum, axis| {
            sum.plus(axis.first(iterations), &axis.step)
        });
        let indices = self.indices(footprint, &corner, &moves, point);
        let cell = Place::from(self.pools[&stored.element]).at(self.sum(cell));
        let (model, kernel) = (footprint.reads[0].0, &*self.b.kernel);
        let element = match kernel[model].kind {
            InstKind::Load(memory) if !is_texel_read(kernel, model) => {
                self.load_if(exists, &Place { memory, address: indices })
            }
            _ => self.read_texel_if(exists, model, &indices),
        };
        Fetched { exists, cell, element }
    }

    /// What a read like `model` gives for other [lanes], if it is defined and `condition` holds, and else zero.
    fn read_texel_if(
        &mut self,
        mut condition: Option<Value>,
        model: Inst,
        mut lanes: &[Value],
    ) -> Value {
        let (data, mut args) = (self.b.kernel[model].clone(), Values::new());
        for &arg in &data.args {
            let ty = self.b.ty(arg);
            let own;
            (own, lanes) = lanes.split_at(ty.rows.into());
            // A constant operand stands whole in each of its lanes.
            args.push(if self.b.ty(own[0]) == ty {
                own[0]
            } else {
                self.b.op(Op::Construct(ty), own)
            });
        }
        if let InstKind::Sample(memory, TextureOp::Fetch { .. }) = data.kind {
            // Without its coordinates, a fetch has the operands of a query for the size.
            let mut operands = args.clone();
            let at = operands.remove(self.b.kernel.address(model).len());
            let query = InstKind::Sample(memory, TextureOp::Size);
            let size = self.b.value(query, &operands, self.b.ty(at), Precision::High);
            let unsigned = [at, size].map(|value| self.convert(value, Scalar::U32));
            let mut is_inside = self.b.op(Op::Lt, &unsigned);
            if self.b.ty(at).is_vector() {
                is_inside = self.b.op(Op::All, &[is_inside]);
            }
            condition = Some(self.both(condition, is_inside));
        }
        let (result, zero) =
            (self.b.kernel[data.results[0]].clone(), self.zero_like(data.results[0]));
        let (held, always) = (self.variable(data.results[0], zero), self.b.constant(true));
        self.b.when(condition.unwrap_or(always), |b| {
            let texel = b.value(data.kind, &args, result.ty, result.precision);
            b.store(&held, texel);
        });
        self.b.load(&held)
    }

    /// The pattern's indices for the slots `corner + Σ coordinate * step`.
    fn indices(
        &mut self,
        footprint: &Footprint,
        corner: &Polynomial,
        moves: &[(Value, &Polynomial)],
        point: &mut FillPoint,
    ) -> Values {
        let (pattern, mut values) = (&footprint.kind.pattern, Vec::<Value>::new());
        for node in &pattern.nodes {
            values.push(match node {
                Node::Sum { slot, scalar, calls } => {
                    let of_slot = |all: &Polynomial| all.factor_of(Atom::Slot(*slot));
                    let moved = moves.iter().map(|&(coordinate, step)| (of_slot(step), coordinate));
                    let called = calls.iter().map(|(factor, node)| (factor.clone(), values[*node]));
                    let mut terms: Values =
                        [self.evaluate(&of_slot(corner), point)].into_iter().collect();
                    for (factor, value) in
                        called.chain(moved).filter(|term| term.0.leading().is_some())
                    {
                        let operands =
                            [self.convert(value, Scalar::I32), self.evaluate(&factor, point)];
                        let is_unit = factor == Polynomial::constant(1);
                        terms.push(if is_unit {
                            operands[0]
                        } else {
                            self.b.op(Op::Mul, &operands)
                        });
                    }
                    let sum = self.sum(terms);
                    self.convert(sum, *scalar)
                }
                Node::Call { op, precision, operands } => {
                    let operands: Values = operands.iter().map(|&node| values[node]).collect();
                    self.b.op_at(*precision, *op, &operands)
                }
                &Node::Common(value, lane) => self.atom(Atom::Common(value, lane), point),
            });
        }
        let index = |step: &Step| match *step {
            Step::Fixed(number) => self.b.constant(number),
            Step::Constant(value) => value,
            Step::Node(node) => values[node],
        };
        pattern.address.iter().map(index).collect()
    }

    pub(super) fn read_tile(&mut self, load: Inst, read: Read) {
        let (old, cell) = (self.b.kernel[load].results[0], self.cell(load, read));
        let mut point = self.point(load).for_active();
        let mut is_right = None;
        for (level, guess) in read.guess.into_iter().flatten() {
            let (operand, lane) =
                lanes(self.b.kernel, load).nth(*level).expect("a lane of the read");
            let index = self.lane(self.map.get(operand), lane);
            let both = [self.convert(index, Scalar::I32), self.evaluate(guess, &mut point)];
            let is_equal = self.b.op(Op::Eq, &both);
            is_right = Some(self.both(is_right, is_equal));
        }
        let mut new = self.b.load(&cell);
        if let Some(is_right) = is_right {
            let element = self.variable(old, new);
            self.b.begin_if(is_right);
            self.b.begin_else();
            let copy = self.b.kernel.copy_inst(load, &mut self.map);
            self.b.append(copy);
            self.b.store(&element, self.map.get(old));
            self.b.end();
            new = self.b.load(&element);
        }
        self.b.kernel[new].name = self.b.kernel[old].name.clone();
        self.map.insert(old, new);
    }

    /// A read's cell. It lies in the tile for idle invocations too, since it depends on no data.
    fn cell(&mut self, load: Inst, Read { stored, iterations, offsets, .. }: Read) -> Place {
        let (mut terms, mut constant) = (Values::new(), stored.base as i64);
        let axes = stored.tile.footprint.axes.iter().zip(&stored.strides).enumerate();
        for (at, (axis, &stride)) in axes.filter(|&(_, (_, &stride))| stride > 0) {
            constant += (offsets.get(at).unwrap_or(&0) - axis.first(iterations)) * stride as i64;
            for term in &axis.terms {
                let value = match term.atom {
                    Atom::Counter(inst) if term.count.is_none() => self.iterations[&inst],
                    Atom::Counter(inst) => self.iterations_made(inst),
                    atom => self.atom(atom, &mut self.point(load)),
                };
                terms.push(self.times(value, term.coefficient * stride as i64));
            }
        }
        terms.push(self.b.constant(constant as i32));
        Place::from(self.pools[&stored.element]).at(self.sum(terms))
    }

    /// The iterations that a loop with a constant start has made before the current one.
    fn iterations_made(&mut self, inst: Inst) -> Value {
        let counted = self.facts.counted[&inst];
        let ends = [self.map.get(counted.counter.param), counted.counter.start];
        let distance =
            self.b.op(Op::Sub, &if counted.stride > 0 { ends } else { [ends[1], ends[0]] });
        if counted.stride.abs() == 1 {
            return distance;
        }
        let distance = self.convert(distance, Scalar::U32);
        self.unsigned(Op::Div, distance, counted.stride.unsigned_abs() as u32)
    }
}
