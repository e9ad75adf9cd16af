//! The top level of a kernel: its clauses, and its `forall`s or else the code of one invocation.

use super::params::Choices;
use super::scope::not_found;
use super::types::quoted_name;
use super::{Lowerer, restore_locals};
use crate::text::ast::{Attribute, Items, KernelItem, Range, Stmt, StmtKind};
use crate::text::definition::Source;
use crate::text::{Result, Specialization, fail};
use crate::{Count, Diagnostic, Inst, Kernel, Launch, Op, Span, Type, Value, Values};

/// The most `forall`s in one kernel.
const MAX_FORALLS: usize = 1000;

pub(in crate::text) fn lower_kernel(
    source: &Source,
    specialization: &Specialization,
) -> Result<Kernel> {
    let (choices, item) = (Choices::new(source, specialization)?, &source.kernel);
    let is_program = has_foralls(&source.items, item)?;
    let mut kernel = Kernel::new(item.name.shown());
    kernel.workgroup = specialization.workgroup.unwrap_or(kernel.workgroup);
    let mut lowerer = Lowerer::new(&mut kernel, &source.items)?;
    lowerer.in_forall = is_program;
    lowerer.declare_params(&choices)?;
    let states_workgroup = lowerer.clauses(&item.clauses)?;
    if is_program {
        lowerer.b.kernel.launch = Launch::Program { states_workgroup };
        lowerer.steps(&item.body)?;
    } else {
        item.body.iter().try_for_each(|stmt| lowerer.stmt(stmt))?;
    }
    let locals = lowerer.finish()?;
    restore_locals(&mut kernel, &locals);
    check_prefetches(item, &kernel)?;
    // Directives count only the `forall`s of their own text, and not those of a callee.
    let is_own = |&forall: &Inst| item.body.iter().any(|stmt| stmt.span == kernel[forall].span);
    let foralls =
        Vec::from_iter(kernel.foralls().filter(|_| !item.prefetches.is_empty()).filter(is_own));
    let holder = |step: Option<usize>| foralls.get(step?).copied();
    kernel.prefetches =
        item.prefetches.iter().map(|it| (it.clone(), holder(it.dispatch))).collect();
    Ok(kernel)
}

/// Whether the body is `forall`s, with nothing beside them but the declarations before one.
fn has_foralls(items: &Items, item: &KernelItem) -> Result<bool> {
    let is_forall = |stmt: &Stmt| {
        matches!(stmt.kind, StmtKind::Forall(..)) || items.callee(&stmt.kind).is_some()
    };
    let Some(last) = item.body.iter().rposition(is_forall) else { return Ok(false) };
    let is_stray = |stmt: &&Stmt| match &stmt.kind {
        StmtKind::Forall(..) | StmtKind::Let(_) | StmtKind::Const(_) | StmtKind::Memory(..) => {
            false
        }
        StmtKind::Nested(results, _) => results.is_empty(),
        other => items.callee(other).is_none(),
    };
    let stray = item.body.iter().find(is_stray).or(item.body.get(last + 1));
    stray.map_or(Ok(true), |stmt| Err(outside_forall(stmt.span)))
}

fn outside_forall(span: Span) -> Diagnostic {
    Diagnostic::error(span, "this must stand inside a `forall`")
        .help("`forall { ... }`, with no range, runs once")
}

fn check_prefetches(item: &KernelItem, kernel: &Kernel) -> Result {
    let arrays =
        || kernel.memories.values().filter(|data| data.is_storage()).map(|data| &*data.name);
    match item.prefetches.iter().find(|prefetch| arrays().all(|name| name != prefetch.array)) {
        Some(prefetch) => Err(not_found("array", &prefetch.array, prefetch.span, arrays())),
        None => Ok(()),
    }
}

impl Lowerer<'_> {
    fn steps(&mut self, body: &[Stmt]) -> Result {
        let mut declarations = 0;
        for stmt in body {
            if let StmtKind::Forall(ranges, body) = &stmt.kind {
                // Each dispatch may have to repeat all the declarations before it.
                self.repeated += declarations;
                self.forall(ranges, body, stmt.span)?;
                continue;
            }
            if let Some((callee, call)) = self.items.callee(&stmt.kind) {
                if !has_foralls(self.items, callee)? {
                    return Err(super::callee::lacks_foralls(callee, stmt.span));
                }
                self.call_kernel(callee, call, stmt.span, |this| this.steps(&callee.body))?;
                continue;
            }
            let first = self.b.kernel.insts.len();
            self.stmt(stmt)?;
            self.check_outside_forall(first, stmt.span)?;
            declarations += 1 + self.b.kernel.insts.len() - first;
        }
        Ok(())
    }

    /// Checks that the instructions from the `first` on touch no array.
    pub(super) fn check_outside_forall(&self, first: usize, span: Span) -> Result {
        let kernel = &*self.b.kernel;
        let mut touched =
            kernel.insts.values().as_slice()[first..].iter().filter_map(|inst| inst.kind.memory());
        if touched.any(|memory| kernel[memory].is_storage()) {
            Err(outside_forall(span))
        } else {
            Ok(())
        }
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

    fn forall(&mut self, ranges: &[Range], body: &[Stmt], span: Span) -> Result {
        let (mut starts, mut counts) = (Vec::new(), Values::new());
        for range in ranges {
            let start = self.value_of(&range.start, Type::I32)?;
            let mut count = self.value_of(&range.end, Type::I32)?;
            let mut stride = None;
            if let Some(step) = &range.step {
                let strided = self.strided(start, count, step)?;
                (count, stride) = (strided.0, Some(strided.1));
            } else {
                if self.known(start).is_none() {
                    // An end far below the start must not wrap to a positive count.
                    count = self.emit(Op::Max, &[count, start], range.end.span);
                }
                if self.b.kernel.as_int(start) != Some(0) {
                    count = self.emit(Op::Sub, &[count, start], range.end.span);
                }
            }
            count = self.known(count).cloned().map_or(count, |known| self.b.constant(known));
            self.launch_count(count, range.start.span.to(range.end.span))?;
            starts.push((start, stride));
            counts.push(count);
        }
        self.foralls += 1;
        if self.foralls > MAX_FORALLS {
            return fail(span, format!("a kernel has at most {MAX_FORALLS} `forall`s"));
        }
        let mark = self.scope.mark();
        let positions = self.at(span).begin_forall(&counts);
        for ((range, (start, stride)), mut index) in ranges.iter().zip(starts).zip(positions) {
            if let Some(stride) = stride {
                index = self.at(range.name.span).op(Op::Mul, &[index, stride]);
            }
            if self.b.kernel.as_int(start) != Some(0) {
                index = self.at(range.name.span).op(Op::Add, &[index, start]);
            }
            self.bind_value(&range.name, index);
        }
        self.body(body)?;
        self.b.end();
        self.scope.rewind(mark);
        Ok(())
    }

    /// A value as a formula that the host evaluates.
    fn launch_count(&self, value: Value, span: Span) -> Result<Count> {
        Count::of(self.b.kernel, value).ok_or_else(|| {
            Diagnostic::error(span, "the host can't work out this range before the launch").help(
                "use extents, `i32` parameters and constants, with arithmetic, `min` and `max`",
            )
        })
    }
}
