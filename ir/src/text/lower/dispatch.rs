//! Splits a kernel into dispatches, and maps the iterations of a `forall` to invocations.

use super::params::Choices;
use super::scope::not_found;
use super::types::quoted_name;
use super::{Lowerer, restore_locals};
use crate::text::ast::{Attribute, KernelItem, Range, Stmt, StmtKind};
use crate::text::definition::Source;
use crate::text::{Result, Specialization, fail};
use crate::{
    Constant, Count, Diagnostic, Input, InstKind, Kernel, Launch, Op, Scalar, Space, Span, Type,
    Value,
};

/// By the number of axes. OpenGL ES guarantees 128 invocations.
const DEFAULT_WORKGROUPS: [[u32; 3]; 4] = [[1, 1, 1], [128, 1, 1], [16, 8, 1], [16, 4, 2]];

/// The most operations in a launch count.
const MAX_COUNT_TERMS: usize = 1000;

/// One range of a `forall`.
struct Sweep<'r> {
    range: &'r Range,
    start: Value,
    length: Value,
}

pub(in crate::text) fn instantiate(
    source: &Source,
    specialization: &Specialization,
) -> Result<Vec<Kernel>> {
    let (choices, item) = (Choices::new(source, specialization)?, &source.kernel);
    let mut parts = dispatches(item)?;
    let (several, has_forall) = (parts.len() > 1, !parts.is_empty());
    if !has_forall {
        parts.push(item.body.iter().collect());
    }
    let (mut kernels, mut repeated) = (Vec::new(), 0);
    for (index, stmts) in parts.into_iter().enumerate() {
        let mut kernel = Kernel::new(item.name.shown());
        kernel.workgroup = specialization.workgroup.unwrap_or(kernel.workgroup);
        let mut lowerer = Lowerer::new(&mut kernel, &source.items)?;
        (lowerer.in_forall, lowerer.repeated) = (has_forall, repeated);
        lowerer.declare_params(&choices)?;
        lowerer.dispatch(&stmts, &choices)?;
        repeated = lowerer.repeated + lowerer.b.kernel.memories.len();
        let locals = lowerer.finish()?;
        restore_locals(&mut kernel, &locals);
        check_prefetches(item, index, &kernel)?;
        if several {
            kernel.name = format!("{}_{index}", kernel.name);
        }
        kernels.push(kernel);
    }
    Ok(kernels)
}

/// The most `forall`s in one kernel.
const MAX_DISPATCHES: usize = 1000;

/// For each `forall`: the declarations before it, and itself.
fn dispatches(item: &KernelItem) -> Result<Vec<Vec<&Stmt>>> {
    let (mut shared, mut all, mut stray) = (Vec::new(), Vec::new(), None);
    for stmt in &item.body {
        match stmt.kind {
            StmtKind::Forall(..) if all.len() == MAX_DISPATCHES => {
                return fail(stmt.span, format!("a kernel has at most {MAX_DISPATCHES} `forall`s"));
            }
            StmtKind::Forall(..) => all.push([&shared[..], &[stmt]].concat()),
            StmtKind::Let(_) | StmtKind::Const(_) | StmtKind::Memory(..) => shared.push(stmt),
            _ => stray = stray.or(Some(stmt)),
        }
    }
    let trailing = all.last().and_then(|last| shared.get(last.len() - 1).copied());
    match stray.or(trailing) {
        Some(stmt) if !all.is_empty() => Err(outside_forall(stmt.span)),
        _ => Ok(all),
    }
}

fn outside_forall(span: Span) -> Diagnostic {
    Diagnostic::error(span, "this must stand inside a `forall`")
        .help("`forall { ... }`, with no range, runs once")
}

fn check_prefetches(item: &KernelItem, dispatch: usize, kernel: &Kernel) -> Result {
    for prefetch in
        item.prefetches.iter().filter(|p| p.dispatch.is_none_or(|only| only == dispatch))
    {
        let arrays = kernel.memories.values().filter(|data| data.is_storage());
        let mut names = arrays.map(|data| &*data.name);
        let known = names.clone();
        if !names.any(|name| name == prefetch.array) {
            return Err(not_found("array", &prefetch.array, prefetch.span, known));
        }
    }
    Ok(())
}

/// The workgroup of a `forall` that states none. Its longest side is halved until it is within the limits.
fn default_workgroup(ranges: usize, specialization: &Specialization) -> [u32; 3] {
    let usual = DEFAULT_WORKGROUPS[ranges.min(3)];
    let Some((sides, invocations)) = specialization.workgroup_limits else { return usual };
    let mut sizes = [0, 1, 2].map(|axis| 1 << usual[axis].min(sides[axis]).max(1).ilog2());
    while sizes.iter().product::<u32>() > invocations.max(1) {
        sizes.iter_mut().max().into_iter().for_each(|longest| *longest /= 2);
    }
    sizes
}

impl Lowerer<'_> {
    fn dispatch(&mut self, stmts: &[&Stmt], choices: &Choices) -> Result {
        let stated_workgroup = self.clauses(&choices.source.kernel.clauses)?;
        for stmt in stmts {
            if let StmtKind::Forall(ranges, body) = &stmt.kind {
                if !stated_workgroup {
                    self.b.kernel.workgroup =
                        default_workgroup(ranges.len(), choices.specialization);
                }
                return self.forall(ranges, body, choices.first_axis_is_fastest(), stmt.span);
            }
            let first = self.b.kernel.insts.len();
            self.stmt(stmt)?;
            if self.in_forall {
                // Each invocation of each later dispatch repeats it, so it must not touch an array.
                let kernel = &*self.b.kernel;
                let touched = kernel.insts.values().as_slice()[first..]
                    .iter()
                    .filter_map(|inst| inst.kind.memory());
                if touched.into_iter().any(|memory| kernel[memory].is_storage()) {
                    return Err(outside_forall(stmt.span));
                }
                self.repeated += 1 + kernel.insts.len() - first;
            }
        }
        Ok(())
    }

    /// Applies what stands between the parameters and the body, and says whether a workgroup does.
    fn clauses(&mut self, clauses: &[Attribute]) -> Result<bool> {
        let (mut workgroup, mut tile, mut counts) = (None, None, None);
        for clause in clauses {
            match &*clause.name.text {
                "workgroup" => {
                    workgroup = Some(self.per_axis(clause, 1, |this, size| this.count(size, 1))?)
                }
                "launch" | "tile" if self.in_forall => {
                    return fail(clause.name.span, "`forall` works out the launch by itself");
                }
                "tile" => {
                    tile = Some((
                        self.per_axis(clause, 1, |this, size| this.count(size, 1))?,
                        clause.name.span,
                    ))
                }
                "launch" => {
                    counts = Some(self.per_axis(clause, Count::Fixed(1), |this, count| {
                        let value = this.aside(|this| this.value_of(count, Type::I32))?;
                        this.launch_count(value, count.span)
                    })?);
                }
                "name" => self.b.kernel.name = quoted_name(clause)?,
                word => {
                    return Err(not_found(
                        "clause",
                        word,
                        clause.name.span,
                        ["workgroup", "launch", "tile"],
                    ));
                }
            }
        }
        let kernel = &mut *self.b.kernel;
        kernel.workgroup = workgroup.unwrap_or(kernel.workgroup);
        match (counts, tile) {
            (Some(counts), _) => {
                let tile = tile.map_or(kernel.workgroup, |tile| tile.0);
                kernel.launch = Launch::Forall { counts, tile, is_guarded: false };
            }
            (None, Some((_, span))) => return fail(span, "`tile` needs a `launch`"),
            (None, None) => {}
        }
        Ok(workgroup.is_some())
    }

    fn per_axis<T: Clone>(
        &mut self,
        clause: &Attribute,
        one: T,
        read: impl Fn(&mut Self, &crate::text::ast::Expr) -> Result<T>,
    ) -> Result<[T; 3]> {
        if !(1..=3).contains(&clause.args.len()) {
            return fail(clause.name.span, format!("`{}` takes from 1 to 3 sizes", clause.name));
        }
        let mut sizes = [one.clone(), one.clone(), one];
        for (size, arg) in sizes.iter_mut().zip(&clause.args) {
            *size = read(self, arg)?;
        }
        Ok(sizes)
    }

    fn forall(
        &mut self,
        ranges: &[Range],
        body: &[Stmt],
        first_is_fastest: bool,
        span: Span,
    ) -> Result {
        let mut sweeps =
            ranges.iter().map(|range| self.sweep(range)).collect::<Result<Vec<_>>>()?;
        if !first_is_fastest {
            sweeps.reverse();
        }
        // The sweeps of x, y and z. Axes without one make a single iteration.
        let (near, far) = sweeps.split_at(sweeps.len().min(2));
        let axes = [&near[..near.len().min(1)], &near[near.len().min(1)..], far];
        let mut counts = [const { Count::Fixed(1) }; 3];
        let (mut positions, mut inside) = (Vec::new(), None);
        for (axis, sweeps) in axes.into_iter().enumerate() {
            let is_single = axis > 0 && self.b.kernel.workgroup[axis] == 1;
            if sweeps.is_empty() && is_single {
                continue;
            }
            let length = self.folded_length(sweeps, span);
            let blame = sweeps
                .first()
                .map_or(span, |sweep| sweep.range.start.span.to(sweep.range.end.span));
            counts[axis] = self.launch_count(length, blame)?;
            let id = self.at(span).input(Input::GlobalId(axis as u8));
            let position = self.b.op(Op::Convert(Scalar::I32), &[id]);
            let within = self.b.op(Op::Lt, &[position, length]);
            inside = Some(inside.map_or(within, |so_far| self.b.op(Op::And, &[so_far, within])));
            positions.push((sweeps, position));
        }
        self.b.kernel.launch =
            Launch::Forall { counts, tile: self.b.kernel.workgroup, is_guarded: true };
        let inside = inside.unwrap_or_else(|| self.b.constant(true));
        self.at(span).begin_if(inside);
        for (sweeps, position) in positions {
            self.bind_indices(sweeps, position);
        }
        self.body(body)?;
        self.b.end();
        Ok(())
    }

    fn sweep<'r>(&mut self, range: &'r Range) -> Result<Sweep<'r>> {
        let (start, end) =
            (self.value_of(&range.start, Type::I32)?, self.value_of(&range.end, Type::I32)?);
        let length = match self.b.kernel.as_int(start) {
            Some(0) => end,
            _ => self.emit(Op::Sub, &[end, start], range.end.span),
        };
        Ok(Sweep { range, start, length })
    }

    /// The iterations of the sweeps that share an axis. Two empty ranges must not multiply to some.
    fn folded_length(&mut self, sweeps: &[Sweep], span: Span) -> Value {
        if let [only] = sweeps {
            return only.length;
        }
        let (zero, mut product) = (self.b.constant(0), None);
        for sweep in sweeps {
            let length = self.emit(Op::Max, &[sweep.length, zero], span);
            product =
                Some(product.map_or(length, |so_far| self.emit(Op::Mul, &[so_far, length], span)));
        }
        product.unwrap_or_else(|| self.b.constant(1))
    }

    /// Recovers the index of each sweep of an axis, fastest first, from the position along it.
    fn bind_indices(&mut self, sweeps: &[Sweep], mut position: Value) {
        for (at, Sweep { range, start, length }) in sweeps.iter().enumerate() {
            let b = self.at(range.name.span);
            let mut index = position;
            if at + 1 < sweeps.len() {
                // Neither is negative, and unsigned division is much cheaper on phones.
                let operands =
                    [position, *length].map(|value| b.op(Op::Convert(Scalar::U32), &[value]));
                [index, position] = [Op::Mod, Op::Div].map(|op| {
                    let unsigned = b.op(op, &operands);
                    b.op(Op::Convert(Scalar::I32), &[unsigned])
                });
            }
            if b.kernel.as_int(*start) != Some(0) {
                index = b.op(Op::Add, &[index, *start]);
            }
            self.bind_value(&range.name, index);
        }
    }

    /// A value as a formula that the host evaluates.
    fn launch_count(&self, value: Value, span: Span) -> Result<Count> {
        self.as_count(value, &mut { MAX_COUNT_TERMS }).ok_or_else(|| {
            Diagnostic::error(span, "the host can't work out this range before the launch").help(
                "use extents, `i32` parameters and constants, with arithmetic, `min` and `max`",
            )
        })
    }

    fn as_count(&self, value: Value, budget: &mut usize) -> Option<Count> {
        let kernel = &*self.b.kernel;
        *budget = budget.checked_sub(1).filter(|_| kernel[value].ty == Type::I32)?;
        let inst = kernel.definition(value).map(|inst| &kernel[inst]);
        let mut part = |value| crate::text::with_stack(|| self.as_count(value, budget));
        let formula = inst.and_then(|inst| match (&inst.kind, &inst.args[..]) {
            (&InstKind::Load(memory), []) if matches!(kernel[memory].space, Space::Uniform) => {
                Some(Count::Uniform(memory))
            }
            (InstKind::Op { op: Op::Neg, .. }, &[a]) => {
                Some(Count::Binary(Op::Sub, Box::new([Count::Fixed(0), part(a)?])))
            }
            (InstKind::Op { op, .. }, &[a, b]) => {
                Some(Count::Binary(*op, Box::new([part(a)?, part(b)?])))
            }
            _ => None,
        });
        formula.or_else(|| {
            self.known(value).and_then(Constant::as_int).map(|number| Count::Fixed(number as i32))
        })
    }
}
