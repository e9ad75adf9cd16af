//! Updates of an `f64` where iterations meet, by atomics on words.
//!
//! Many drivers have no 64-bit atomics, and a lock would hang or be cut short while its holder waits
//! for a processor. So the updates go to an accumulator of several words for each element:
//!
//! ```text
//! forall i { s[k[i]] += x[i]; }      forall e { words[e] = 0; }
//!                                    forall i { add x[i] to words[k[i]]; }
//!                                    forall e { s[e] += value of words[e]; }
//! ```
//!
//! That is sound if nothing else in the step sees the element, since updates have no order.

mod extremum;
mod sum;

use std::collections::BTreeMap;

use kerneline_ir::{
    AtomicOp, Builder, Constant, Count, DataType, Diagnostic, Extent, Inst, InstKind, Kernel,
    Memory, MemoryData, Ndarray, Op, Place, Scalar, Space, Substitution, Type, Value,
};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::checks::is_status;

/// The updates of one step that have no atomic form, by their array.
pub(super) struct Deferred(BTreeMap<Memory, Vec<Field>>);

/// The members and lanes that lead from an element to an `f64`, and the updates of that.
struct Field {
    path: Vec<i64>,
    op: Op,
    /// Each with the lane of its operand, if that is a vector.
    updates: Vec<(Inst, Option<i32>)>,
}

impl Field {
    fn words(&self) -> u32 {
        if self.op == Op::Add { sum::WORDS } else { extremum::WORDS }
    }
}

/// The words that stand for one `f64`.
struct Accumulator {
    row: Place,
    first: u32,
}

impl Accumulator {
    fn word(&self, b: &mut Builder, index: u32) -> Place {
        b.part(&self.row, self.first + index)
    }
}

fn with(b: &mut Builder, op: Op, value: Value, constant: impl Into<Constant>) -> Value {
    let constant = b.constant(constant);
    b.op(op, &[value, constant])
}

/// The low and the high word.
fn unpack(b: &mut Builder, double: Value) -> [Value; 2] {
    let words = b.op(Op::UnpackDouble2x32, &[double]);
    [0, 1].map(|lane| with(b, Op::Extract, words, lane))
}

fn pack(b: &mut Builder, words: [Value; 2]) -> Value {
    let words = b.op(Op::Construct(Type::vector(Scalar::U32, 2)), &words);
    b.op(Op::PackDouble2x32, &[words])
}

const SIGN: u32 = 1 << 31;

impl Deferred {
    /// # Errors
    /// An update that is not `private` has no atomic form, and can't be deferred.
    pub(super) fn of(step: &Kernel, private: &FxHashSet<Inst>) -> Result<Self, Diagnostic> {
        let is_stuck = |&inst: &Inst| {
            matches!(step[inst].kind, InstKind::Atomic(..))
                && !private.contains(&inst)
                && !step.has_atomic_form(inst)
        };
        let (mut deferred, stuck) =
            (Self(BTreeMap::new()), Vec::from_iter(step.walk(step.body).filter(is_stuck)));
        if stuck.is_empty() {
            return Ok(deferred);
        }
        let uses = Uses::of(step);
        for update in stuck {
            deferred.add(step, update, &uses).map_err(|reason| {
                let ty = step[step[update].results[0]].ty;
                let message = format!("other iterations may update this element too, and there is no atomic for `{ty}` {reason}");
                Diagnostic::error(step[update].span, message).help(
                    "if each has an element of its own, write `let old = a[k]; a[k] = old + x;`; otherwise use a `for` inside `forall { ... }`",
                )
            })?;
        }
        Ok(deferred)
    }

    fn add(&mut self, step: &Kernel, update: Inst, uses: &Uses) -> Result<(), &'static str> {
        let (memory, result) =
            (step[update].kind.memory().expect("it is an atomic"), step[update].results[0]);
        let ty = step[result].ty;
        if ty.scalar.is_int() {
            return Err("but sums, `&`, `|` and `^`");
        }
        let op = regrouped(step, update)
            .filter(|_| !ty.is_matrix())
            .ok_or("but sums, minima and maxima of scalars and vectors")?;
        let path = path_of(step, update)
            .ok_or("at a position that is computed inside an element, or in a `@flat` array")?;
        if uses.values.contains(&result) {
            return Err("that gives the old value");
        }
        let sees_it = |&other: &Inst| {
            let Some(accessed) = step[other].kind.memory() else { return false };
            let is_apart = |own: Vec<i64>| own.iter().zip(&path).any(|(a, b)| a != b);
            let commutes = regrouped(step, other) == Some(op)
                && !uses.values.contains(&step[other].results[0]);
            may_share(step, memory, accessed)
                && !commutes
                && !(accessed == memory && path_of(step, other).is_some_and(is_apart))
        };
        if uses.accesses.iter().any(sees_it) {
            return Err("beside other accesses to its array");
        } else if op != Op::Add && !uses.is_repeatable(step) {
            return Err("in a `forall` that reads what it has written");
        }
        let fields = self.0.entry(memory).or_default();
        for lane in (0..i32::from(ty.rows)).map(|lane| ty.is_vector().then_some(lane)) {
            let path = Vec::from_iter(path.iter().copied().chain(lane.map(i64::from)));
            match fields.iter_mut().find(|field| field.path == path) {
                Some(field) => field.updates.push((update, lane)),
                None => fields.push(Field { path, op, updates: vec![(update, lane)] }),
            }
        }
        Ok(())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The steps to run first, the step itself, and those to run after it. `declare` gives each
    /// accumulator its name and its binding.
    pub(super) fn split(
        self,
        mut step: Kernel,
        mut declare: impl FnMut(&str) -> (String, u32),
    ) -> (Vec<Kernel>, Kernel, Vec<Kernel>) {
        let forall = step.foralls().next().expect("the updates stand in one");
        let mut arrays = Vec::new();
        for (memory, fields) in self.0 {
            let Space::Ndarray(target) = &step[memory].space else { unreachable!("it has a path") };
            let (extents, words) = (target.extents.clone(), fields.iter().map(Field::words).sum());
            let mut shape = Ndarray::new([&extents[..], &[Extent::Fixed(words)]].concat());
            shape.is_temporary = true;
            let ty = shape.extents.iter().rfold(DataType::from(Type::U32), |inner, extent| {
                inner.array(if let Extent::Fixed(length) = *extent { Some(length) } else { None })
            });
            let (name, binding) = declare(&step[memory].name);
            let mut data = MemoryData::new(name, ty, Space::Ndarray(shape));
            (data.binding, data.qualifiers.restrict, data.span) =
                (Some(binding), true, step[memory].span);
            arrays.push(Array { memory, words: step.memories.push(data), extents, fields });
        }
        let has_extrema = arrays.iter().flat_map(|it| &it.fields).any(|field| field.op != Op::Add);
        let probe = has_extrema.then(|| step.copy_inst(forall, &mut Substitution::default()));
        let copies: FxHashMap<Inst, Inst> =
            step.walk_insts(probe.as_slice()).zip(step.walk_insts(&[forall])).collect();

        step.rewrite_region(step.body, |b, inst| {
            if inst != forall {
                return b.append(inst);
            }
            arrays.iter().for_each(|array| array.clear(b));
            probe.into_iter().chain([forall]).for_each(|inst| b.append(inst));
            arrays.iter().for_each(|array| array.merge(b));
        });
        let mut unused = Substitution::default();
        step.rewrite(|b, inst| {
            let (original, is_probe) = copies.get(&inst).map_or((inst, false), |&it| (it, true));
            let is_deferred = arrays.iter().any(|array| array.update(b, inst, original, is_probe));
            if !(is_deferred || is_probe && writes(b.kernel, inst)) {
                b.append(inst);
            } else if let Some(&old) = b.kernel[inst].results.first() {
                unused.insert(old, b.constant(Constant::zero(b.ty(old))));
            }
        });
        step.substitute(step.body, &unused);
        let mut before = step.steps();
        let after = before.split_off(before.len() - arrays.len());
        let own = before.pop().expect("the step is among them");
        (before, own, after)
    }
}

/// An array with deferred updates, and the temporary that has a row of words for each element.
struct Array {
    memory: Memory,
    words: Memory,
    extents: Vec<Extent>,
    fields: Vec<Field>,
}

impl Array {
    fn accumulators(&self, indices: &[Value]) -> impl Iterator<Item = (&Field, Accumulator)> {
        let row = Place { memory: self.words, address: indices.into() };
        self.fields.iter().scan(0, move |next, field| {
            let first = std::mem::replace(next, *next + field.words());
            Some((field, Accumulator { row: row.clone(), first }))
        })
    }

    /// Emits a step that visits each accumulator, with the place that it stands for.
    fn for_each(
        &self,
        b: &mut Builder,
        visit: impl Fn(&mut Builder, &Field, &Accumulator, &Place),
    ) {
        let counts = Vec::from_iter(
            self.extents.iter().map(|extent| b.formula(&Count::from(extent.clone()))),
        );
        let indices = b.begin_forall(&counts);
        for (field, accumulator) in self.accumulators(&indices) {
            let element = Place { memory: self.memory, address: indices.clone() };
            let target =
                field.path.iter().fold(element, |place, &part| b.part(&place, part as u32));
            visit(b, field, &accumulator, &target);
        }
        b.end();
    }

    fn clear(&self, b: &mut Builder) {
        self.for_each(b, |b, field, accumulator, _| {
            for index in 0..field.words() {
                let (word, zero) = (accumulator.word(b, index), b.constant(0_u32));
                b.store(&word, zero);
            }
        });
    }

    fn merge(&self, b: &mut Builder) {
        self.for_each(b, |b, field, accumulator, target| {
            let (is_touched, value) = match field.op {
                Op::Add => sum::value(b, accumulator),
                op => extremum::value(b, op, accumulator),
            };
            b.when(is_touched, |b| {
                let old = b.load(target);
                let new = b.op(field.op, &[old, value]);
                b.store(target, new);
            });
        });
    }

    /// Replaces `inst`, which is `original` or its copy in the probe, if that is an update of this array.
    fn update(&self, b: &mut Builder, inst: Inst, original: Inst, is_probe: bool) -> bool {
        let InstKind::Atomic(memory, atomic) = b.kernel[inst].kind else { return false };
        if memory != self.memory {
            return false;
        }
        let (args, mut is_deferred) = (b.kernel[inst].args.clone(), false);
        for (field, accumulator) in self.accumulators(&args[..self.extents.len()]) {
            for &(_, lane) in field.updates.iter().filter(|update| update.0 == original) {
                let whole = args[args.len() - 1];
                let mut operand = lane.map_or(whole, |lane| with(b, Op::Extract, whole, lane));
                if atomic == AtomicOp::Sub {
                    operand = b.op(Op::Neg, &[operand]);
                }
                match (field.op, is_probe) {
                    (Op::Add, true) => {}
                    (Op::Add, false) => sum::add(b, &accumulator, operand),
                    (op, _) => extremum::offer(b, op, &accumulator, operand, is_probe),
                }
                is_deferred = true;
            }
        }
        is_deferred
    }
}

/// The operation by which an atomic's operands can be combined first.
fn regrouped(step: &Kernel, inst: Inst) -> Option<Op> {
    match step[inst].kind {
        InstKind::Atomic(_, AtomicOp::Add | AtomicOp::Sub) => Some(Op::Add),
        InstKind::Atomic(_, op @ (AtomicOp::Min | AtomicOp::Max)) => op.op(),
        _ => None,
    }
}

/// The part of an access's address that lies inside an element, if that is constant.
fn path_of(step: &Kernel, access: Inst) -> Option<Vec<i64>> {
    let Space::Ndarray(shape) = &step[step[access].kind.memory()?].space else { return None };
    let inside = step.address(access).get(shape.extents.len()..).filter(|_| !shape.flat)?;
    inside.iter().map(|&index| step.as_int(index)).collect()
}

fn may_share(step: &Kernel, a: Memory, b: Memory) -> bool {
    let is_apart = step[a].qualifiers.restrict || step[b].qualifiers.restrict;
    a == b || (!is_apart && step[a].backing() == step[b].backing())
}

fn writes(step: &Kernel, inst: Inst) -> bool {
    matches!(step[inst].kind, InstKind::Store(memory) | InstKind::Atomic(memory, _) if is_data(step, memory))
}

/// Whether it is a buffer or an image of the source. A failed check may be reported twice.
fn is_data(step: &Kernel, memory: Memory) -> bool {
    (step[memory].is_storage() || step[memory].space == Space::Image) && !is_status(&step[memory])
}

/// What a step does with values and buffers.
struct Uses {
    values: FxHashSet<Value>,
    /// In the order of the text.
    accesses: Vec<Inst>,
}

impl Uses {
    fn of(step: &Kernel) -> Self {
        // An inlined function hands on a result that its caller may drop.
        let mut sources = FxHashMap::<Value, Vec<Value>>::default();
        step.joins().into_iter().for_each(|(to, from)| sources.entry(to).or_default().push(from));
        let mut pending =
            Vec::from_iter(step.walk(step.body).flat_map(|inst| step[inst].args.iter().copied()));
        let mut values = FxHashSet::default();
        while let Some(value) = pending.pop() {
            values.insert(value);
            pending.extend(sources.remove(&value).into_iter().flatten());
        }
        let is_access = |&inst: &Inst| {
            writes(step, inst)
                || matches!(step[inst].kind, InstKind::Load(memory) if is_data(step, memory))
        };
        Self { values, accesses: step.walk(step.body).filter(is_access).collect() }
    }

    /// Whether the step computes the same values without its writes: no iteration reads its own.
    fn is_repeatable(&self, step: &Kernel) -> bool {
        let loops = Vec::from_iter(
            step.walk(step.body).filter(|&it| matches!(step[it].kind, InstKind::Loop(_))),
        );
        let repeated = FxHashSet::from_iter(step.walk_insts(&loops));
        let memory = |inst: Inst| step[inst].kind.memory().expect("it is an access");
        self.accesses.iter().enumerate().filter(|&(_, &it)| writes(step, it)).all(|(at, &write)| {
            let from = if repeated.contains(&write) { 0 } else { at };
            let sees =
                |&read: &Inst| !writes(step, read) && may_share(step, memory(read), memory(write));
            !self.accesses[from..].iter().any(sees)
                && !step[write].results.iter().any(|it| self.values.contains(it))
        })
    }
}
