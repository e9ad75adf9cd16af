//! Where in its images and textures a workgroup works. That ties their sizes to each other and to
//! the group count. It only suggests those, so it takes clamps and small offsets to change nothing.

use std::collections::BTreeMap;

use kerneline::ir::{DataType, Input, Inst, InstKind, Kernel, Memory, Op, TextureOp, Value};
use rustc_hash::FxHashMap;

/// The longest chain of operations that is followed.
const MAX_DEPTH: u32 = 200;

/// How a number changes from one workgroup to the next.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Course {
    Constant(f64),
    /// It takes the same values in each.
    Invariant,
    /// It moves by a stride with each step along one axis of the dispatch.
    Along {
        axis: usize,
        stride: f64,
    },
    Unknown,
}

impl Course {
    /// That of a number which follows either.
    fn either(self, other: Self) -> Self {
        match (self, other) {
            _ if self == other => self,
            (Self::Constant(_), Self::Constant(_)) => Self::Invariant,
            (Self::Constant(_), it) | (it, Self::Constant(_)) => it,
            (Self::Invariant, it) | (it, Self::Invariant) => it,
            _ => Self::Unknown,
        }
    }

    fn plus(self, other: Self) -> Self {
        match (self, other) {
            (Self::Constant(a), Self::Constant(b)) => Self::Constant(a + b),
            (Self::Along { axis, stride }, Self::Along { axis: same, stride: more })
                if axis == same =>
            {
                Self::Along { axis, stride: stride + more }.times(1.0)
            }
            (Self::Along { .. }, Self::Along { .. }) => Self::Unknown,
            _ => self.either(other),
        }
    }

    fn times(self, factor: f64) -> Self {
        match self {
            Self::Constant(number) => Self::Constant(number * factor),
            Self::Along { axis, stride } if (stride * factor).is_normal() => {
                Self::Along { axis, stride: stride * factor }
            }
            Self::Along { .. } => Self::Invariant,
            other => other,
        }
    }

    /// That of any other function of it.
    fn scrambled(self) -> Self {
        match self {
            Self::Constant(_) | Self::Invariant => Self::Invariant,
            _ => Self::Unknown,
        }
    }
}

/// How the code uses one image or sampler.
#[derive(Clone, Debug, Default)]
pub struct Footprint {
    /// That of each coordinate, over its stores, or else over its loads and fetches. Strides are
    /// positive. Empty if it is only filtered.
    pub courses: Vec<Course>,
    pub is_written: bool,
    pub channels_read: [bool; 4],
}

/// The footprint of each image and sampler that the code uses, by its name.
pub fn all(kernel: &Kernel) -> BTreeMap<&str, Footprint> {
    let mut tracer = Tracer { kernel, inflows: FxHashMap::default(), known: FxHashMap::default() };
    kernel
        .joins()
        .into_iter()
        .for_each(|(to, from)| tracer.inflows.entry(to).or_default().push(from));
    let (lanes_read, mut found) = (lanes_read(kernel), BTreeMap::<&str, Footprint>::new());
    for inst in kernel.walk(kernel.body) {
        let data = &kernel[inst];
        let Some(memory) = data.kind.memory() else { continue };
        if !matches!(kernel[memory].ty.peel_arrays().0, DataType::Image(_) | DataType::Sampler(_)) {
            continue;
        }
        let footprint = found.entry(&kernel[memory].name).or_default();
        let read = match data.kind {
            InstKind::Load(_)
            | InstKind::Sample(_, TextureOp::Fetch { .. } | TextureOp::Filter { .. }) => {
                lanes_read(data.results[0])
            }
            InstKind::Atomic(..) | InstKind::Sample(_, TextureOp::Gather(_)) => [true; 4],
            _ => [false; 4],
        };
        footprint.channels_read.iter_mut().zip(read).for_each(|(any, is_read)| *any |= is_read);
        let writes = data.kind.written().is_some();
        if writes && !std::mem::replace(&mut footprint.is_written, true) {
            footprint.courses.clear();
        }
        let Some(at) = coordinates(kernel, inst, memory).filter(|_| writes == footprint.is_written)
        else {
            continue;
        };
        for lane in 0..kernel[at].ty.lanes() {
            let course = match tracer.course(at, lane, 0) {
                Course::Along { axis, stride } => Course::Along { axis, stride: stride.abs() },
                other => other,
            };
            match footprint.courses.get_mut(lane) {
                Some(earlier) => *earlier = earlier.either(course),
                None => footprint.courses.push(course),
            }
        }
    }
    found
}

fn coordinates(kernel: &Kernel, inst: Inst, memory: Memory) -> Option<Value> {
    match kernel[inst].kind {
        InstKind::Size(_) => None,
        InstKind::Sample(_, op) if !matches!(op, TextureOp::Fetch { .. }) => None,
        _ => kernel[inst].args.get(kernel[memory].binding_levels()).copied(),
    }
}

/// Tells which lanes of a vector are used: all, unless each use extracts one.
fn lanes_read(kernel: &Kernel) -> impl Fn(Value) -> [bool; 4] {
    let (mut other_uses, mut extracted) =
        (kernel.use_counts(), FxHashMap::<Value, [bool; 4]>::default());
    for data in kernel.walk(kernel.body).map(|inst| &kernel[inst]) {
        if let (InstKind::Op { op: Op::Extract, .. }, &[vector, lane]) =
            (&data.kind, &data.args[..])
            && let Some(lane @ 0..4) = kernel.as_int(lane)
        {
            other_uses[vector] -= 1;
            extracted.entry(vector).or_default()[lane as usize] = true;
        }
    }
    move |vector| match other_uses[vector] {
        0 => extracted.get(&vector).copied().unwrap_or_default(),
        _ => [true; 4],
    }
}

struct Tracer<'k> {
    kernel: &'k Kernel,
    /// What flows into each result of a branch, and into each variable of a loop.
    inflows: FxHashMap<Value, Vec<Value>>,
    known: FxHashMap<(Value, usize), Course>,
}

impl Tracer<'_> {
    fn course(&mut self, value: Value, lane: usize, depth: u32) -> Course {
        let lane = lane.min(self.kernel[value].ty.lanes() - 1);
        if let Some(&known) = self.known.get(&(value, lane)) {
            return known;
        }
        // A loop's variable moves with its first value, whatever the iterations add.
        self.known.insert((value, lane), Course::Invariant);
        let course =
            if depth < MAX_DEPTH { self.trace(value, lane, depth + 1) } else { Course::Unknown };
        self.known.insert((value, lane), course);
        course
    }

    fn trace(&mut self, value: Value, lane: usize, depth: u32) -> Course {
        let kernel = self.kernel;
        if let Some(constant) = kernel.as_constant(value) {
            return Course::Constant(constant.float(lane));
        }
        if let Some(inflows) = self.inflows.get(&value).cloned() {
            let courses = inflows.into_iter().map(|from| self.course(from, lane, depth));
            return courses.fold(Course::Invariant, Course::either);
        }
        let Some(data) = kernel.definition(value).map(|inst| &kernel[inst]) else {
            return Course::Unknown;
        };
        let (op, args) = match data.kind {
            InstKind::Input(Input::GlobalId(axis)) => {
                let axis = usize::from(axis);
                return Course::Along { axis, stride: kernel.workgroup[axis].into() };
            }
            InstKind::Input(Input::GroupId(axis)) => {
                return Course::Along { axis: axis.into(), stride: 1.0 };
            }
            InstKind::Op { op, .. } => (Some(op), &data.args),
            _ => (None, &data.args),
        };
        let mut of = |arg: usize, lane: usize| self.course(args[arg], lane, depth);
        match op {
            Some(
                Op::Convert(_) | Op::Bitcast(_) | Op::Splat(_) | Op::Abs | Op::Floor | Op::Clamp,
            ) => of(0, lane),
            Some(Op::Construct(ty)) if !ty.is_matrix() => of(lane, 0),
            Some(Op::Extract) if let Some(at @ 0..) = kernel.as_int(args[1]) => of(0, at as usize),
            Some(Op::Insert) if let Some(at) = kernel.as_int(args[1]) => {
                of(if at == lane as i64 { 2 } else { 0 }, lane)
            }
            Some(Op::Min | Op::Max) => of(0, lane).either(of(1, lane)),
            Some(Op::Select) => of(1, lane).either(of(2, lane)),
            Some(Op::Neg) => of(0, lane).times(-1.0),
            Some(Op::Add) => of(0, lane).plus(of(1, lane)),
            Some(Op::Sub) => of(0, lane).plus(of(1, lane).times(-1.0)),
            Some(op @ (Op::Mul | Op::Div | Op::Shl | Op::Shr)) => {
                match (op, of(0, lane), of(1, lane)) {
                    (Op::Mul, it, Course::Constant(by)) | (Op::Mul, Course::Constant(by), it) => {
                        it.times(by)
                    }
                    (Op::Div, it, Course::Constant(by)) => it.times(by.recip()),
                    (Op::Shl, it, Course::Constant(by)) => it.times(by.exp2()),
                    (Op::Shr, it, Course::Constant(by)) => it.times((-by).exp2()),
                    (_, a, b) => a.scrambled().either(b.scrambled()),
                }
            }
            _ => {
                let lanes =
                    |arg: usize| (0..kernel[args[arg]].ty.lanes()).map(move |lane| (arg, lane));
                let all =
                    (0..args.len()).flat_map(lanes).map(|(arg, lane)| of(arg, lane).scrambled());
                all.fold(Course::Invariant, Course::either)
            }
        }
    }
}
