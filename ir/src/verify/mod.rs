//! The verifier: checks every rule that passes and back ends rely on.

pub(crate) mod declarations;

use cranelift_entity::{EntitySet, SecondaryMap};

use crate::{
    DataType, DeviceAccess, DeviceOp, Diagnostic, Input, Inst, InstData, InstKind, Kernel, Memory,
    Region, Scalar, Space, Span, Terminator, TextureOp, TextureType, Type, Value, ValueDef,
};

/// Checks declarations, scopes, types, addresses, qualifiers and exits.
///
/// # Errors
/// The first rule that is broken, at the declaration or instruction that breaks it.
pub fn verify(kernel: &Kernel) -> Result<(), Diagnostic> {
    verify_code(kernel)?;
    kernel.check_host_code()
}

/// All of [`verify`] that holds before a host loop's counter is in SSA form.
pub(crate) fn verify_code(kernel: &Kernel) -> Result<(), Diagnostic> {
    if kernel.workgroup.contains(&0) {
        return Err(Diagnostic::error(Span::NONE, "the workgroup has no invocations"));
    }
    declarations::check(kernel)?;
    let mut verifier = Verifier {
        kernel,
        in_scope: SecondaryMap::new(),
        placed: EntitySet::new(),
        labels: Vec::new(),
        in_step: false,
    };
    verifier.in_scope.resize(kernel.values.len());
    verifier.region(kernel.body, &[], &[], Span::NONE)
}

struct Verifier<'k> {
    kernel: &'k Kernel,
    in_scope: SecondaryMap<Value, bool>,
    placed: EntitySet<Inst>,
    /// The blocks and loops around the current instruction.
    labels: Vec<Inst>,
    in_step: bool,
}

type Check<T = ()> = Result<T, String>;

fn require(holds: bool, message: &str) -> Check {
    if holds { Ok(()) } else { Err(message.to_owned()) }
}

impl Verifier<'_> {
    /// Checks a region whose parameters start as `inputs`, and that yields values like `outputs`.
    fn region(
        &mut self,
        region: Region,
        inputs: &[Value],
        outputs: &[Value],
        span: Span,
    ) -> Result<(), Diagnostic> {
        let kernel = self.kernel;
        let data = &kernel[region];
        let at = |span: Span| move |message: String| Diagnostic::error(span, message);
        self.alike(inputs, &data.params).map_err(at(span))?;
        self.define(&data.params, &ValueDef::Param(region)).map_err(at(span))?;
        for &inst in &data.insts {
            let InstData { kind, args, results, span } = &kernel[inst];
            self.inst(inst).map_err(at(*span))?;
            for inner in kind.regions() {
                let labelled = matches!(kind, InstKind::Block(_) | InstKind::Loop(_));
                self.labels.extend(labelled.then_some(inst));
                match kind {
                    InstKind::Loop(_) => self.region(inner, args, &kernel[inner].params, *span)?,
                    InstKind::Forall(_) => {
                        let is_step = kernel.is_program() && !self.in_step;
                        require(
                            is_step,
                            "a `forall` stands in a program, and in no other `forall`",
                        )
                        .map_err(at(*span))?;
                        // An iteration can't leave the host's loops.
                        let labels = std::mem::take(&mut self.labels);
                        self.in_step = true;
                        self.region(inner, args, &[], *span)?;
                        (self.labels, self.in_step) = (labels, false);
                    }
                    _ => self.region(inner, &[], results, *span)?,
                }
                self.labels.pop_if(|_| labelled);
            }
            self.define(results, &ValueDef::Result(inst)).map_err(at(*span))?;
        }
        self.terminator(&data.end, outputs).map_err(at(span))?;
        for &value in data.insts.iter().flat_map(|&inst| &kernel[inst].results).chain(&data.params)
        {
            self.in_scope[value] = false;
        }
        Ok(())
    }

    fn define(&mut self, values: &[Value], def: &ValueDef) -> Check {
        values.iter().try_for_each(|&value| {
            self.in_scope[value] = true;
            require(self.kernel[value].def == *def, "a value is listed away from its definition")?;
            require(self.kernel[value].ty.is_well_formed(), "a value has an impossible type")
        })
    }

    fn uses(&self, values: &[Value]) -> Check {
        match values
            .iter()
            .find(|&&value| !self.in_scope[value] && self.kernel.as_constant(value).is_none())
        {
            Some(&value) => match &self.kernel[value].name {
                Some(name) => Err(format!("`{name}` is used outside its scope")),
                None => Err(format!("{value} is used outside its scope")),
            },
            None => Ok(()),
        }
    }

    fn typed(&self, values: &[Value], expected: &[Type]) -> Check {
        if values.iter().map(|&value| &self.kernel[value].ty).eq(expected) {
            Ok(())
        } else {
            Err(format!("expected {expected:?}, found {:?}", self.kernel.types_of(values)))
        }
    }

    fn alike(&self, values: &[Value], models: &[Value]) -> Check {
        self.typed(values, &self.kernel.types_of(models))
    }

    fn terminator(&self, end: &Terminator, outputs: &[Value]) -> Check {
        self.uses(end.values())?;
        match end {
            Terminator::Yield(values) => self.alike(values, outputs),
            Terminator::Exit(label, values) => {
                require(
                    self.labels.contains(label),
                    "an exit is outside the block or loop that it leaves",
                )?;
                self.alike(values, &self.kernel[*label].results)
            }
            Terminator::Return | Terminator::Unreachable => Ok(()),
        }
    }

    fn inst(&mut self, inst: Inst) -> Check {
        let InstData { kind, args, results, .. } = &self.kernel[inst];
        require(self.placed.insert(inst), "an instruction stands in two places")?;
        self.uses(args)?;
        match kind {
            InstKind::Op { op, .. } => {
                let types = self.kernel.types_of(args);
                let ty = op
                    .result_type(&types)
                    .ok_or_else(|| format!("`{}` can't take {types:?}", op.name()))?;
                self.typed(results, &[ty])
            }
            InstKind::Input(input) => {
                if let Input::GlobalId(axis)
                | Input::LocalId(axis)
                | Input::GroupId(axis)
                | Input::GroupCount(axis) = input
                {
                    require(*axis < 3, "a dispatch has three axes")?;
                }
                self.typed(args, &[]).and(self.typed(results, &[Type::U32]))
            }
            InstKind::Load(memory)
            | InstKind::Store(memory)
            | InstKind::Atomic(memory, _)
            | InstKind::Size(memory)
            | InstKind::Device(DeviceOp::Access(memory, _))
            | InstKind::Sample(memory, _) => self.access(inst, *memory).map_err(|cause| {
                format!("in an access to `{}`: {cause}", self.kernel[*memory].name)
            }),
            InstKind::Barrier(_) => self.typed(args, &[]).and(self.typed(results, &[])),
            InstKind::Device(DeviceOp::Foreign(_)) => {
                require(results.len() <= 1, "a foreign call has at most one result")
            }
            InstKind::Device(DeviceOp::Matrix(op)) => {
                let types = self.kernel.types_of(args);
                let fits = matches!(self.kernel.types_of(results)[..], [ty] if op.takes(self.kernel, &types, ty));
                if fits { Ok(()) } else { Err(format!("`{op}` can't take {types:?}")) }
            }
            InstKind::Device(op) => {
                let types = self.kernel.types_of(args);
                let instance = op.instance(types.first().copied().unwrap_or(Type::U32));
                let fitting = instance.filter(|(operands, _)| **operands == *types);
                let (_, result) = fitting.ok_or_else(|| format!("`{op}` can't take {types:?}"))?;
                self.typed(results, result.as_slice())
            }
            InstKind::If { .. } => self.typed(args, &[Type::BOOL]),
            InstKind::Block(_) => self.typed(args, &[]),
            InstKind::Loop(_) => Ok(()),
            InstKind::Forall(_) => self.typed(results, &[]),
        }
    }

    fn access(&self, inst: Inst, memory: Memory) -> Check {
        let InstData { kind, args, results, .. } = &self.kernel[inst];
        let (data, address) = (&self.kernel[memory], self.kernel.address(inst));
        let operands = &args[address.len()..];
        let target = match (&data.space, address.split_first()) {
            (&Space::Pointee { id, .. }, Some((&pointer, rest))) => {
                self.typed(&[pointer], &[Scalar::Pointer(id).into()])?;
                self.follow(data.ty.peel_arrays().0, rest)?
            }
            _ => self.follow(&data.ty, address)?,
        };
        // An atomic with semantics has the types of the plain access.
        let kind = &match *kind {
            InstKind::Device(DeviceOp::Access(_, access)) => match access {
                DeviceAccess::AtomicLoad(_) => InstKind::Load(memory),
                DeviceAccess::AtomicStore(_) => InstKind::Store(memory),
                DeviceAccess::Atomic(op, _) => InstKind::Atomic(memory, op),
                DeviceAccess::MatrixLoad | DeviceAccess::MatrixStore => kind.clone(),
            },
            _ => kind.clone(),
        };
        let is_image = data.space == Space::Image;
        if kind.written().is_some() {
            let is_readonly = self.kernel.is_qualified(memory, address, |it| it.readonly);
            require(!data.is_constant() && !is_readonly, "it is read-only")?;
        }
        // glslang lets an atomic pass, and Vulkan shaders rely on it.
        if matches!(kind, InstKind::Load(_)) {
            let is_writeonly = self.kernel.is_qualified(memory, address, |it| it.writeonly);
            require(!is_writeonly, "it is write-only")?;
        }
        match (kind, &target) {
            (InstKind::Load(_) | InstKind::Store(_), DataType::Value(ty))
                if is_image && ty.is_scalar() =>
            {
                Err("texels are accessed whole".to_owned())
            }
            (InstKind::Load(_), &DataType::Value(ty)) => self.typed(results, &[ty]),
            (InstKind::Store(_), &DataType::Value(ty)) => {
                self.typed(operands, &[ty]).and(self.typed(results, &[]))
            }
            (InstKind::Atomic(_, op), &DataType::Value(ty)) => {
                let ty = if is_image { ty.scalar.into() } else { ty };
                require(data.space != Space::Local, "a local variable has no atomics")?;
                if let DataType::Image(TextureType { format: Some(format), .. }) =
                    data.ty.peel_arrays().0
                {
                    require(format.is_word(), "atomics need a format of one word")?;
                }
                require(
                    op.takes(ty) && (ty.is_scalar() || self.kernel.is_program()),
                    "no such atomic for this type",
                )?;
                self.typed(operands, &[ty; 2][..op.operands()]).and(self.typed(results, &[ty]))
            }
            (InstKind::Device(_), DataType::Value(_)) => {
                let outer =
                    address.split_last().and_then(|(_, outer)| self.kernel.data_at(memory, outer));
                let is_element = matches!(outer, Some((DataType::Array(..), _)));
                require(
                    is_element && !data.is_constant() && data.space != Space::Local,
                    "a matrix lies in an array, in a buffer or in shared memory",
                )?;
                match *self.kernel.types_of(&[results, operands].concat()) {
                    [matrix, Type::U32, Type::I32] if self.kernel.matrix(matrix).is_some() => {
                        Ok(())
                    }
                    _ => Err("it takes a matrix, a stride and a layout".to_owned()),
                }
            }
            (InstKind::Size(_), DataType::Array(_, None)) => self.typed(results, &[Type::I32]),
            (InstKind::Size(_), DataType::Image(image)) => self.typed(results, &[image.size()]),
            (InstKind::Sample(_, op), DataType::Sampler(ty))
            | (InstKind::Sample(_, op @ TextureOp::Samples), DataType::Image(ty)) => {
                self.typed(results, &[op.result_type(ty)])
            }
            _ => Err("the address leads to the wrong kind of data".to_owned()),
        }
    }

    fn follow(&self, ty: &DataType, address: &[Value]) -> Check<DataType> {
        let Some((&index, rest)) = address.split_first() else { return Ok(ty.clone()) };
        match ty {
            DataType::Image(image) => self.typed(&[index], &[image.coordinates()])?,
            _ => require(self.kernel[index].ty.is_index(), "an index must be one integer")?,
        }
        let inner = ty.part(self.kernel.as_int(index)).ok_or("an index leads nowhere")?;
        self.follow(&inner, rest)
    }
}
