//! The builder that front ends and passes emit instructions through.

use crate::locals::promote_within;
use crate::{
    AtomicOp, Barrier, Constant, DataType, Diagnostic, Input, Inst, InstKind, Kernel, Memory,
    MemoryData, Op, Precision, Region, Space, Span, Terminator, Type, Value, Values, verify,
};

/// The deepest nesting of regions, after inlining.
pub const MAX_NESTING: usize = 1000;

/// The most that variables may cost: each counts once for every branch and exit that must hand it on.
const MAX_HANDED_ON: usize = 1 << 23;

/// Copies of longer arrays become loops.
#[doc(hidden)]
pub const MAX_UNROLLED_COPY: u32 = 64;

/// An open block or loop, for [`Builder::exit`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Label(Inst);

impl Label {
    /// The end of a region that leaves it.
    pub fn exit(self) -> Terminator {
        Terminator::Exit(self.0, Values::new())
    }
}

/// A memory, or a part of one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    /// The memory.
    pub memory: Memory,
    /// The indices that lead to the part.
    pub address: Values,
}

impl Place {
    /// One level further in.
    pub fn at(&self, index: Value) -> Self {
        let mut inner = self.clone();
        inner.address.push(index);
        inner
    }
}

impl From<Memory> for Place {
    fn from(memory: Memory) -> Self {
        Self { memory, address: Values::new() }
    }
}

/// A region that is being filled.
struct Open {
    region: Region,
    /// What `begin_else` goes on with.
    otherwise: Option<Region>,
    /// Whether an exit has ended the region, so that further code is dropped.
    ended: bool,
}

/// Emits instructions in order.
///
/// Variables are [local memories](Self::local), which [`finish`](Self::finish) turns into SSA form.
/// No method fails: the first mistake is kept, and `finish` reports it.
///
/// ```
/// use kerneline_ir::{Builder, Input, Kernel, MemoryData, Op, Place, Space, Type, DataType};
///
/// let mut kernel = Kernel::new("squares");
/// let out = kernel.memories.push(MemoryData::new("out", DataType::from(Type::U32).array(Some(8)), Space::Shared));
/// let mut b = Builder::new(&mut kernel);
/// let i = b.input(Input::LocalIndex);
/// let square = b.op(Op::Mul, &[i, i]);
/// b.store(&Place::from(out).at(i), square);
/// b.finish()?;
/// assert_eq!(kernel[kernel.body].insts.len(), 3);
/// # Ok::<(), kerneline_ir::Diagnostic>(())
/// ```
pub struct Builder<'k> {
    /// The kernel that owns what is built.
    pub kernel: &'k mut Kernel,
    /// The span that new instructions get.
    pub span: Span,
    root: Open,
    nested: Vec<Open>,
    mistake: Option<Diagnostic>,
}

impl<'k> Builder<'k> {
    /// Starts an empty list of instructions.
    pub fn new(kernel: &'k mut Kernel) -> Self {
        let root = Open { region: kernel.make_region(), otherwise: None, ended: false };
        Self { kernel, span: Span::NONE, root, nested: Vec::new(), mistake: None }
    }

    /// Takes `writeonly` from the memories that are read all the same, which glslang lets pass.
    #[doc(hidden)]
    pub fn allow_reads(&mut self) {
        for inst in self.kernel.insts.keys() {
            if let InstKind::Load(memory)
            | InstKind::Device(crate::DeviceOp::Access(
                memory,
                crate::DeviceAccess::AtomicLoad(_),
            )) = self.kernel[inst].kind
                && self.kernel.is_qualified(memory, self.kernel.address(inst), |it| it.writeonly)
            {
                self.kernel[memory].allow_reads();
            }
        }
    }

    /// Makes the instructions the kernel's body, and puts it in SSA form.
    ///
    /// # Errors
    /// The first mistake in what was built.
    pub fn finish(mut self) -> Result<(), Diagnostic> {
        if !self.nested.is_empty() {
            self.fail("a region was never ended");
        }
        self.mistake.map_or(Ok(()), Err)?;
        self.kernel.body = self.root.region;
        verify::verify_code(self.kernel)?;
        if !promote_within(self.kernel, MAX_HANDED_ON) {
            let message = format!(
                "the limit of {MAX_HANDED_ON} values that branches and exits hand on is exceeded"
            );
            return Err(Diagnostic::error(Span::NONE, message));
        }
        debug_assert_eq!(verify::verify_code(self.kernel), Ok(()));
        Ok(())
    }

    /// Returns the instructions as they are, for a pass to place.
    #[doc(hidden)]
    pub fn detach(self) -> Vec<Inst> {
        debug_assert_eq!(self.mistake, None);
        std::mem::take(&mut self.kernel[self.root.region].insts)
    }

    /// Records a mistake at the current span, unless there is an earlier one.
    pub fn fail(&mut self, message: impl Into<String>) {
        self.mistake.get_or_insert_with(|| Diagnostic::error(self.span, message));
    }

    /// The first mistake so far.
    #[doc(hidden)]
    pub fn mistake(&self) -> Option<&Diagnostic> {
        self.mistake.as_ref()
    }

    /// The region that becomes the body.
    #[doc(hidden)]
    pub fn root(&self) -> Region {
        self.root.region
    }

    fn current(&mut self) -> &mut Open {
        self.nested.last_mut().unwrap_or(&mut self.root)
    }

    /// Appends an instruction that is in no region.
    pub fn append(&mut self, inst: Inst) {
        let &mut Open { region, ended, .. } = self.current();
        if !ended {
            self.kernel[region].insts.push(inst);
        }
    }

    /// Appends an instruction that is in no region, as another that gives the same results.
    pub fn redefine(&mut self, inst: Inst, kind: InstKind, args: &[Value]) {
        (self.kernel[inst].kind, self.kernel[inst].args) = (kind, args.into());
        self.append(inst);
    }

    /// Emits an instruction without a result.
    pub fn effect(&mut self, kind: InstKind, args: &[Value]) -> Inst {
        let inst = self.kernel.make_inst(kind, args, self.span);
        self.append(inst);
        inst
    }

    /// Emits an instruction with one result.
    pub fn value(
        &mut self,
        kind: InstKind,
        args: &[Value],
        ty: Type,
        precision: Precision,
    ) -> Value {
        let inst = self.effect(kind, args);
        self.kernel.add_result(inst, ty, precision)
    }

    /// The type of a value.
    pub fn ty(&self, value: Value) -> Type {
        self.kernel[value].ty
    }

    /// A constant.
    pub fn constant(&mut self, constant: impl Into<Constant>) -> Value {
        self.kernel.constant(constant)
    }

    /// The value of a formula.
    pub fn formula(&mut self, formula: &crate::Count) -> Value {
        match formula {
            crate::Count::Fixed(number) => self.constant(*number),
            crate::Count::Uniform(uniform) => self.load(&(*uniform).into()),
            crate::Count::Binary(op, operands) => {
                let operands = operands.each_ref().map(|operand| self.formula(operand));
                self.op(*op, &operands)
            }
        }
    }

    /// The invocation's position.
    pub fn input(&mut self, input: Input) -> Value {
        self.value(InstKind::Input(input), &[], Type::U32, Precision::High)
    }

    /// A pure operation at full precision.
    pub fn op(&mut self, op: Op, args: &[Value]) -> Value {
        self.op_at(Precision::High, op, args)
    }

    /// A pure operation at a given precision. Nothing is folded.
    pub fn op_at(&mut self, precision: Precision, op: Op, args: &[Value]) -> Value {
        let types = self.kernel.types_of(args);
        let ty = op.result_type(&types).unwrap_or_else(|| {
            self.fail(format!("`{}` can't take {types:?}", op.name()));
            types.first().copied().unwrap_or(Type::I32)
        });
        self.value(InstKind::op(op), args, ty, precision)
    }

    /// Declares a variable, of any type with a known size.
    pub fn local(&mut self, name: &str, ty: impl Into<DataType>, precision: Precision) -> Place {
        let data =
            MemoryData { precision, span: self.span, ..MemoryData::new(name, ty, Space::Local) };
        self.kernel.memories.push(data).into()
    }

    /// The element, member, column or lane of a place at a constant index.
    pub fn part(&mut self, place: &Place, index: u32) -> Place {
        place.at(self.constant(index as i32))
    }

    /// The type and the declared precision of a place.
    pub fn data_at(&mut self, place: &Place) -> (DataType, Precision) {
        self.kernel.data_at(place.memory, &place.address).unwrap_or_else(|| {
            self.fail(format!("`{}` has no such part", self.kernel[place.memory].name));
            (Type::I32.into(), Precision::High)
        })
    }

    /// Reads a scalar, a vector, a matrix or a texel.
    pub fn load(&mut self, place: &Place) -> Value {
        let (ty, precision) = self.data_at(place);
        self.value(
            InstKind::Load(place.memory),
            &place.address,
            ty.as_value().unwrap_or(Type::I32),
            precision,
        )
    }

    /// Writes a scalar, a vector, a matrix or a texel.
    pub fn store(&mut self, place: &Place, value: Value) {
        let store = self.effect(InstKind::Store(place.memory), &place.address);
        self.kernel[store].args.push(value);
    }

    /// Copies data of any type with a known size, value by value.
    pub fn copy(&mut self, to: &Place, from: &Place) {
        let (ty, _) = self.data_at(from);
        match (&ty, ty.length()) {
            (DataType::Value(_), _) => {
                let value = self.load(from);
                self.store(to, value);
            }
            (DataType::Array(..), Some(length)) if length > MAX_UNROLLED_COPY => {
                let bounds = [0, length as i32].map(|bound| self.constant(bound));
                self.for_range("i", bounds[0], bounds[1], |b, i| b.copy(&to.at(i), &from.at(i)));
            }
            (_, Some(length)) => {
                for index in 0..length {
                    let (to, from) = (self.part(to, index), self.part(from, index));
                    self.copy(&to, &from);
                }
            }
            (_, None) => self.fail("only data of a known size can be copied"),
        }
    }

    /// Updates a scalar atomically, and returns its old value.
    pub fn atomic(&mut self, op: AtomicOp, place: &Place, operands: &[Value]) -> Value {
        let ty = operands.first().map_or(Type::I32, |&operand| self.ty(operand));
        let args = [&place.address[..], operands].concat();
        self.value(InstKind::Atomic(place.memory, op), &args, ty, Precision::High)
    }

    /// The length of an array, or the size of an image.
    pub fn size(&mut self, place: &Place) -> Value {
        let ty = match self.data_at(place).0 {
            DataType::Image(image) => image.size(),
            _ => Type::I32,
        };
        self.value(InstKind::Size(place.memory), &place.address, ty, Precision::High)
    }

    /// A barrier.
    pub fn barrier(&mut self, barrier: Barrier) {
        self.effect(InstKind::Barrier(barrier), &[]);
    }

    fn open(&mut self, region: Region, otherwise: Option<Region>) {
        if self.nested.len() >= MAX_NESTING {
            self.fail(format!("control flow is nested more than {MAX_NESTING} levels deep"));
        }
        self.nested.push(Open { region, otherwise, ended: false });
    }

    /// Starts the code that runs if `condition` holds.
    pub fn begin_if(&mut self, condition: Value) {
        let (then, otherwise) = (self.kernel.make_region(), self.kernel.make_region());
        self.effect(InstKind::If { then, otherwise }, &[condition]);
        self.open(then, Some(otherwise));
    }

    /// Switches to the other arm of the innermost `if`.
    pub fn begin_else(&mut self) {
        match self.current().otherwise {
            Some(region) => *self.current() = Open { region, otherwise: None, ended: false },
            None => self.fail("`else` without `if`"),
        }
    }

    /// Starts code that an exit can skip the rest of.
    pub fn begin_block(&mut self) -> Label {
        self.begin(InstKind::Block)
    }

    /// Starts code that repeats until an exit leaves it.
    pub fn begin_loop(&mut self) -> Label {
        self.begin(InstKind::Loop)
    }

    /// Starts a step of a program, and returns its indices, each from 0 to below its count.
    pub fn begin_forall(&mut self, counts: &[Value]) -> Values {
        let body = self.kernel.make_region();
        self.effect(InstKind::Forall(body), counts);
        self.open(body, None);
        counts.iter().map(|_| self.kernel.add_param(body, Type::I32, Precision::High)).collect()
    }

    fn begin(&mut self, kind: fn(Region) -> InstKind) -> Label {
        let body = self.kernel.make_region();
        let inst = self.effect(kind(body), &[]);
        self.open(body, None);
        Label(inst)
    }

    /// Gives the innermost `if` or loop a hint.
    pub fn hint(&mut self, hint: crate::Hint) {
        let region = self.current().region;
        self.kernel[region].hint = Some(hint);
    }

    /// Ends the innermost `if`, block, loop or `forall`.
    pub fn end(&mut self) {
        if self.nested.pop().is_none() {
            self.fail("there is no region to end");
        }
    }

    /// Ends the current region in a given way. What follows in it is dropped.
    pub fn terminate(&mut self, end: Terminator) {
        let open = self.current();
        if !std::mem::replace(&mut open.ended, true) {
            let region = open.region;
            self.kernel[region].end = end;
        }
    }

    /// Leaves a block or a loop.
    pub fn exit(&mut self, label: Label) {
        self.terminate(label.exit());
    }

    /// Leaves a block or a loop if `condition` is false: the test of a `while`.
    pub fn exit_unless(&mut self, condition: Value, label: Label) {
        self.begin_if(condition);
        self.begin_else();
        self.exit(label);
        self.end();
    }

    /// Emits what `then` builds, to run if `condition` holds.
    pub fn when(&mut self, condition: Value, then: impl FnOnce(&mut Self)) {
        self.begin_if(condition);
        then(self);
        self.end();
    }

    /// Emits what `body` builds, to run for each integer from `start` up to but excluding `end`.
    pub fn for_range(
        &mut self,
        name: &str,
        start: Value,
        end: Value,
        body: impl FnOnce(&mut Self, Value),
    ) {
        let one = self.constant(Constant::splat(self.ty(start), 1));
        self.strided(name, [start, end, one], body);
    }

    /// The same for integers that are a step apart. Adding the step must not overflow.
    pub fn strided(
        &mut self,
        name: &str,
        [start, end, step]: [Value; 3],
        body: impl FnOnce(&mut Self, Value),
    ) {
        let counter = self.local(name, self.ty(start), Precision::High);
        self.store(&counter, start);
        let label = self.begin_loop();
        let index = self.load(&counter);
        let more = self.op(Op::Lt, &[index, end]);
        self.exit_unless(more, label);
        body(self, index);
        let next = self.op(Op::Add, &[index, step]);
        self.store(&counter, next);
        self.end();
    }
}
