//! The top level of a kernel: its clauses, and its `forall`s or else the code of one invocation.

use super::params::Choices;
use super::program::holds_step;
use super::scope::not_found;
use super::types::quoted_name;
use super::{Lowerer, restore_locals};
use crate::text::ast::{Attribute, KernelItem, Range, Stmt};
use crate::text::definition::Source;
use crate::text::{Result, Specialization, fail};
use crate::{Count, Diagnostic, Kernel, Launch, Op, Span, Type, Value, Values};

pub(in crate::text) fn lower_kernel(
    source: &Source,
    specialization: &Specialization,
) -> Result<Kernel> {
    let (choices, item) = (Choices::new(source, specialization)?, &source.kernel);
    let is_program = holds_step(&source.items, &item.body);
    let mut kernel = Kernel::new(item.name.shown());
    kernel.workgroup = specialization.workgroup.unwrap_or(kernel.workgroup);
    let mut lowerer = Lowerer::new(&mut kernel, &source.items)?;
    lowerer.in_forall = is_program;
    lowerer.declare_params(&choices)?;
    let states_workgroup = lowerer.clauses(&item.clauses)?;
    if is_program {
        lowerer.b.kernel.launch = Launch::Program { states_workgroup };
        lowerer.host.is_current = true;
    }
    item.body.iter().try_for_each(|stmt| lowerer.stmt(stmt))?;
    let foralls = std::mem::take(&mut lowerer.host.foralls);
    let locals = lowerer.finish()?;
    kernel.check_host_code()?;
    restore_locals(&mut kernel, &locals);
    check_prefetches(item, &kernel)?;
    let holder = |step: Option<usize>| foralls.get(step?).copied();
    kernel.prefetches =
        item.prefetches.iter().map(|it| (it.clone(), holder(it.dispatch))).collect();
    Ok(kernel)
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

    pub(super) fn forall(&mut self, ranges: &[Range], body: &[Stmt], span: Span) -> Result {
        let (mut starts, mut counts) = (Vec::new(), Values::new());
        for range in ranges {
            let start = self.steering_value(&range.start, Type::I32)?;
            let mut count = self.steering_value(&range.end, Type::I32)?;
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
            if let Some(known) = self.known(count).cloned() {
                let exact = self.host_formula(count).map(|formula| formula.iterations(&|()| 0));
                exact
                    .transpose()
                    .or_else(|cause| fail(range.start.span.to(range.end.span), cause))?;
                count = self.b.constant(known);
            }
            starts.push((start, stride));
            counts.push(count);
        }
        // Directives count only the `forall`s of their own text, and not those of a callee.
        self.host.foralls.extend(self.callers.is_empty().then(|| self.b.kernel.insts.next_key()));
        self.step(&counts, span, |this, positions| {
            for ((range, (start, stride)), mut index) in ranges.iter().zip(starts).zip(positions) {
                if let Some(stride) = stride {
                    index = this.at(range.name.span).op(Op::Mul, &[index, stride]);
                }
                if this.b.kernel.as_int(start) != Some(0) {
                    index = this.at(range.name.span).op(Op::Add, &[index, start]);
                }
                this.bind_value(&range.name, index);
            }
            this.body(body)
        })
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
