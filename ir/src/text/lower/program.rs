//! What stands beside a program's `forall`s: temporaries, single statements and the host's control flow.
//!
//! ```text
//! var r: f32[n];                 forall i in 0..n { r[i] = 0.0; }
//! let a = p[] / q[];             forall { a[] = p[] / q[]; }
//! while p[] > tol { ... }        loop { forall { test[] = i32(p[] > tol); }  unless test[] != 0 { break; } ... }
//! ```
//!
//! So all data stays on the device, and the host reads only the `i32`s that steer it.

use cranelift_entity::EntityRef;
use rustc_hash::FxHashSet;

use super::Lowerer;
use super::control::Frame;
use super::scope::Meaning;
use super::texture::is_texture;
use super::types::{stated_precision, stated_type};
use crate::text::ast::{
    Construct, Expr, ExprKind, Items, Name, Stmt, StmtKind, Variable, any_stmt,
};
use crate::text::{Result, fail};
use crate::verify::declarations;
use crate::{
    Count, DataType, Diagnostic, Extent, Inst, InstKind, MemoryData, Ndarray, Op, Place, Space,
    Span, Type, Value, Values,
};

/// The most steps in one kernel.
const MAX_STEPS: usize = 1000;

/// What is known of the code around the steps.
#[derive(Default)]
pub(super) struct Host {
    /// Whether the statement at hand stands beside the steps.
    pub is_current: bool,
    /// The host's loops and branches around it.
    depth: usize,
    /// The counters of its loops, and what those hand on.
    values: FxHashSet<Value>,
    /// The `forall`s that the text has written out.
    pub foralls: Vec<Inst>,
    steps: usize,
    /// The size of the declarations so far, which each dispatch may have to repeat.
    declarations: usize,
}

impl Host {
    /// Notes a value that the construct at hand defines.
    pub fn define(&mut self, value: Value) {
        self.values.extend(self.is_current.then_some(value));
    }
}

/// Whether a body has a `forall` or the call of a kernel, at any depth.
pub(super) fn holds_step(items: &Items, body: &[Stmt]) -> bool {
    any_stmt(body, &|kind| matches!(kind, StmtKind::Forall(..)) || items.callee(kind).is_some())
}

/// Whether a construct may leave a loop around it, or the program.
fn may_leave(stmt: &Stmt, construct: &Construct) -> bool {
    any_stmt(std::slice::from_ref(stmt), &|kind| match kind {
        StmtKind::Break(None, _) | StmtKind::Continue(None) => {
            !matches!(construct, Construct::Loop { .. })
        }
        StmtKind::Break(..) | StmtKind::Continue(_) | StmtKind::Return(_) => true,
        _ => false,
    })
}

impl Lowerer<'_> {
    /// Lowers a statement that stands beside the steps.
    pub(super) fn host_stmt(&mut self, stmt: &Stmt) -> Result {
        let span = stmt.span;
        let holds_step = || holds_step(self.items, std::slice::from_ref(stmt));
        match &stmt.kind {
            StmtKind::Forall(ranges, body) => self.forall(ranges, body, span),
            kind if let Some((callee, call)) = self.items.callee(kind) => {
                self.call_kernel(callee, call, span)
            }
            StmtKind::Var(variable) => self.declare_temporary(variable),
            StmtKind::Let(variable) => self.declare_beside_steps(stmt, &[&variable.name]),
            StmtKind::Const(_) | StmtKind::Memory(..) => self.on_device(|this| this.stmt(stmt)),
            StmtKind::Nested(results, _) if !results.is_empty() && !holds_step() => {
                self.declare_beside_steps(stmt, &Vec::from_iter(results.iter().map(|it| &it.name)))
            }
            StmtKind::Nested(_, construct) if holds_step() || may_leave(stmt, construct) => {
                self.host.depth += 1;
                self.plain_stmt(stmt)?;
                self.host.depth -= 1;
                Ok(())
            }
            StmtKind::Assign { .. } | StmtKind::Expr(_) | StmtKind::Nested(..) => {
                self.step(&[], span, |this, _| this.stmt(stmt))
            }
            _ => self.plain_stmt(stmt),
        }
    }

    /// Lowers code that an invocation runs, and that therefore can't leave the host's loops.
    pub(super) fn on_device<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let frame = std::mem::take::<Frame>(&mut self.frame);
        let was_current = std::mem::take(&mut self.host.is_current);
        let result = work(self);
        (self.frame, self.host.is_current) = (frame, was_current);
        result
    }

    /// Emits a `forall`. `work` gets its indices, and lowers its body.
    pub(super) fn step<T>(
        &mut self,
        counts: &[Value],
        span: Span,
        work: impl FnOnce(&mut Self, Values) -> Result<T>,
    ) -> Result<T> {
        self.host.steps += 1;
        if self.host.steps > MAX_STEPS {
            return fail(span, format!("a kernel has at most {MAX_STEPS} `forall`s"));
        }
        self.repeated += self.host.declarations;
        let (mark, indices) = (self.scope.mark(), self.at(span).begin_forall(counts));
        let result = self.on_device(|this| work(this, indices))?;
        self.b.end();
        self.scope.rewind(mark);
        Ok(result)
    }

    /// The instructions from a number on, but for those that are dropped.
    fn since(&self, first: usize) -> impl Iterator<Item = Inst> + use<'_> {
        (first..self.b.kernel.insts.len()).map(Inst::new).filter(|&it| !self.scratch.contains(it))
    }

    fn drop_since(&mut self, first: usize) {
        self.scratch.extend((first..self.b.kernel.insts.len()).map(Inst::new));
    }

    fn touches_buffer(&self, inst: Inst) -> bool {
        let kind = &self.b.kernel[inst].kind;
        kind.memory().map(|memory| &self.b.kernel[memory]).is_some_and(|data| {
            data.is_storage() || (data.space == Space::Image && !matches!(kind, InstKind::Size(_)))
        })
    }

    /// Whether an instruction has no effect, and no index that a launch might have to check.
    fn is_arithmetic(&self, inst: Inst) -> bool {
        let (kernel, data) = (&*self.b.kernel, &self.b.kernel[inst]);
        match data.kind {
            InstKind::Op { op: Op::Extract | Op::Insert, .. } => {
                kernel.as_int(data.args[1]).is_some()
            }
            InstKind::Op { .. } => true,
            InstKind::Load(memory) => data.args.is_empty() && kernel[memory].is_constant(),
            _ => false,
        }
    }

    /// Keeps the instructions from a number on if each step can repeat them, and says whether it has.
    fn keep_if_repeatable(&mut self, first: usize) -> bool {
        // A failed index check could not be handed through the host's loops to the step that reports it.
        let repeats = |inst| match self.host.depth {
            0 => !self.touches_buffer(inst),
            _ => self.is_arithmetic(inst),
        };
        let is_repeatable = self.since(first).all(repeats);
        match is_repeatable {
            true => self.host.declarations += 1 + self.b.kernel.insts.len() - first,
            false => self.drop_since(first),
        }
        is_repeatable
    }

    /// A temporary with the value that an expression has now, unless each step can compute that anew.
    pub(super) fn snapshot(&mut self, name: &Name, expr: &Expr) -> Result<Option<Place>> {
        let first = self.b.kernel.insts.len();
        self.on_device(|this| this.arg(expr))?;
        if self.keep_if_repeatable(first) {
            self.drop_since(first);
            return Ok(None);
        }
        self.step(&[], expr.span, |this, _| {
            let value = this.value(expr)?;
            this.keep(name.shown(), value, expr.span).map(Some)
        })
    }

    /// Declares values. Each step computes them anew, unless they depend on what a buffer holds now.
    fn declare_beside_steps(&mut self, stmt: &Stmt, names: &[&Name]) -> Result {
        let (first, mark) = (self.b.kernel.insts.len(), self.scope.mark());
        self.on_device(|this| this.stmt(stmt))?;
        if self.keep_if_repeatable(first) {
            return Ok(());
        }
        self.scope.rewind(mark);
        let places = self.step(&[], stmt.span, |this, _| {
            this.stmt(stmt)?;
            let keep = |&name: &&Name| {
                let value =
                    this.value(&Expr { kind: ExprKind::Name(name.clone()), span: name.span })?;
                this.keep(name.shown(), value, name.span)
            };
            names.iter().map(keep).collect::<Result<Vec<_>>>()
        })?;
        for (name, place) in names.iter().zip(places) {
            self.scope.bind(name, Meaning::Place(place, false));
        }
        Ok(())
    }

    /// An `i32` or a `bool` that steers the control flow at hand. What the host can't compute, a step does.
    pub(super) fn steering_value(&mut self, expr: &Expr, ty: Type) -> Result<Value> {
        if !self.host.is_current {
            return self.value_of(expr, ty);
        }
        let first = self.b.kernel.insts.len();
        let value = self.on_device(|this| this.value_of(expr, ty))?;
        let is_simple = |inst| self.is_arithmetic(inst) || self.b.kernel.is_readable_by_host(inst);
        let reads_plainly = self.since(first).all(is_simple)
            || !self.since(first).any(|inst| self.touches_buffer(inst));
        if reads_plainly && self.host_formula(value).is_some() {
            return Ok(value);
        }
        self.drop_since(first);
        let place = self.step(&[], expr.span, |this, _| {
            let value = this.value_of(expr, ty)?;
            if ty == Type::I32 {
                return this.keep("bound", value, expr.span);
            }
            let [yes, no] = [1, 0].map(|number| this.b.constant(number));
            let word = this.b.op(Op::Select, &[value, yes, no]);
            this.keep("test", word, expr.span)
        })?;
        let (word, zero) = (self.b.load(&place), self.b.constant(0));
        Ok(if ty == Type::I32 { word } else { self.b.op(Op::Ne, &[word, zero]) })
    }

    /// A value as a formula of what the host knows.
    pub(super) fn host_formula(&self, value: Value) -> Option<Count<()>> {
        let kernel = &*self.b.kernel;
        let is_known = |value| {
            kernel.parameter(value).is_some()
                || self.host.values.contains(&value)
                || kernel.definition(value).is_some_and(|inst| kernel.is_readable_by_host(inst))
        };
        Count::over(kernel, value, &mut |value| is_known(value).then_some(()))
    }

    /// Stores a value in a new temporary.
    fn keep(&mut self, name: &str, value: Value, span: Span) -> Result<Place> {
        let place = self.temporary(name, self.b.ty(value).into(), Vec::new(), span)?;
        self.at(span).store(&place, value);
        Ok(place)
    }

    fn temporary(
        &mut self,
        name: &str,
        element: DataType,
        extents: Vec<Extent>,
        span: Span,
    ) -> Result<Place> {
        let kernel = &mut *self.b.kernel;
        let shape = Ndarray { is_temporary: true, ..Ndarray::new(extents) };
        let name = kernel.unused_name(if name.is_empty() { "temporary" } else { name }, |_| false);
        let local = MemoryData::new(&name, element.clone(), Space::Local);
        declarations::check_type(&MemoryData { span, ..local })?;
        let mut data = MemoryData::new(name, shape.data_type(element), Space::Ndarray(shape));
        let storage = kernel.memories.values().filter(|data| data.is_storage());
        let binding = storage.filter_map(|data| Some(data.bindings()?.end)).max().unwrap_or(0);
        (data.span, data.binding, data.qualifiers.restrict) = (span, Some(binding), true);
        Ok(kernel.memories.push(data).into())
    }

    /// A `var` beside the steps. A step of its own gives it its first contents.
    fn declare_temporary(&mut self, variable: &Variable) -> Result {
        let (name, span) = (&variable.name, variable.name.span);
        let place = if let (None, Some(value)) = (&variable.ty, &variable.value) {
            self.step(&[], span, |this, _| {
                let value = this.value(value)?;
                this.keep(name.shown(), value, span)
            })?
        } else {
            let stated = stated_type(variable)?;
            let is_image = is_texture(stated, true)?;
            let extents = stated.axes.iter().flatten().map(|axis| match axis {
                Some(axis) => self.on_device(|this| this.extent(axis)),
                None => fail(stated.span, "each axis of a temporary needs a length"),
            });
            let extents: Vec<Extent> = extents.collect::<Result<_>>()?;
            // A list gives all elements at once, and any other value each of them.
            let is_list = matches!(variable.value, Some(Expr { kind: ExprKind::List(_), .. }));
            let axes = extents.iter().filter(|_| is_image || !is_list);
            let counts = Vec::from_iter(axes.map(|it| self.at(span).formula(&it.clone().into())));
            let place: Place = if is_image {
                let texels = Ndarray { is_temporary: true, ..Ndarray::new(extents) };
                let name = self.b.kernel.unused_name(name.shown(), |_| false);
                let data = self.texture_memory(&name, stated, texels, span)?;
                self.b.kernel.memories.push(data).into()
            } else {
                self.temporary(name.shown(), self.base_type(stated)?, extents, span)?
            };
            self.step(&counts, span, |this, mut address| {
                if is_image {
                    address = Values::from_iter([this.coordinates(&address, span)]);
                }
                let element = Place { address, ..place };
                match &variable.value {
                    Some(value) => this.fill(&element, value)?,
                    None => this.clear(&element),
                }
                Ok(place.memory.into())
            })?
        };
        self.b.kernel[place.memory].precision = stated_precision(variable)?.unwrap_or_default();
        self.scope.bind(name, Meaning::Place(place, true));
        Ok(())
    }

    /// The length of an axis, as a formula of the parameters.
    pub(super) fn extent(&mut self, length: &Expr) -> Result<Extent> {
        let value = self.aside(|this| this.value(length))?;
        if self.known(value).is_some() {
            return self.count(length, 0).map(Extent::Fixed);
        }
        match Count::of(self.b.kernel, value) {
            Some(Count::Uniform(name)) if self.b.kernel.is_extent(name) => Ok(Extent::Named(name)),
            Some(formula) => Ok(Extent::Formula(formula)),
            None => Err(Diagnostic::error(
                length.span,
                "the host can't work out this length before the launch",
            )
            .help("use extents, `i32` parameters and constants, with arithmetic, `min` and `max`")),
        }
    }
}
