//! Lowering: turns the checked program into IR. Variables become local memories, and calls are inlined.

mod call;
mod expression;
mod intrinsic;
mod place;
mod precise;
mod statement;
mod table;

use cranelift_entity::SecondaryMap;
use kerneline_ir::{Builder, Kernel, Label, Memory, Place, Value};

use super::check::Checked;
use super::tree::{Function, Program, Variable};
use super::{Result, limits};
use place::Reference;

pub(super) fn kernel(Checked { program, mut kernel, main, .. }: Checked) -> Result<Kernel> {
    kernel.insts.reserve(program.exprs.len() / 2);
    kernel.values.reserve(program.exprs.len() / 2);
    let mut lowering = Lowering {
        program: &program,
        b: Builder::new(&mut kernel),
        references: SecondaryMap::new(),
        unchanging: SecondaryMap::new(),
        functions: SecondaryMap::new(),
        tables: table::Tables::default(),
        frame: Frame::default(),
        precise: Vec::new(),
        repeats: false,
        steps: 0,
        depth: 0,
    };
    for (variable, data) in &program.variables {
        lowering.references[variable] = data.memory.map(|memory| Reference::Memory(memory.into()));
        lowering.precise.extend(data.memory.filter(|_| data.precise));
    }
    lowering.statements(&program.prologue)?;
    lowering.body(main, Frame::default())?;
    let (mut b, precise) = (lowering.b, lowering.precise);
    drop(program);
    precise::propagate(b.kernel, precise);
    b.allow_reads();
    b.finish()?;
    Ok(kernel)
}

struct Lowering<'a, 'k> {
    program: &'a Program,
    b: Builder<'k>,
    /// Where each variable is, in the call that is being inlined.
    references: SecondaryMap<Variable, Option<Reference>>,
    /// The one load of each variable that is never assigned, as far as its declaration dominates.
    /// Most uses are of such variables, and a load for each would be a quarter of all instructions.
    unchanging: SecondaryMap<Variable, Option<Value>>,
    functions: SecondaryMap<Function, Progress>,
    tables: table::Tables,
    frame: Frame,
    /// The memories of `precise` variables.
    precise: Vec<Memory>,
    /// Whether the current function has been inlined before, so that its code counts as growth.
    repeats: bool,
    /// The growth so far.
    steps: usize,
    depth: usize,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Progress {
    #[default]
    Uncalled,
    Running,
    Inlined,
}

/// Where jumps go in the current call.
#[derive(Default)]
struct Frame {
    result: Option<Place>,
    /// What `return` leaves. `main` has none.
    end: Option<Label>,
    breaks: Option<Label>,
    continues: Option<Label>,
}

impl Lowering<'_, '_> {
    /// Counts operations that the size of the source doesn't bound.
    fn grow(&mut self, steps: usize) -> Result<()> {
        self.steps = self.steps.saturating_add(steps);
        limits::INLINED_STEPS.check(self.steps, self.b.span)
    }

    /// Runs one level of the recursion through statements and expressions.
    fn nested<T>(&mut self, inner: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.grow(self.repeats.into())?;
        limits::INLINED_DEPTH.check(self.depth, self.b.span)?;
        self.depth += 1;
        let result = inner(self);
        self.depth -= 1;
        result
    }
}
