//! Writes pure operations.

use kerneline_ir::{Constant, Inst, Op as Ir, Precision, Scalar, Type, Value};
use rspirv::dr::Operand;
use rspirv::spirv::{Capability, Decoration, GlslStd450Op as Std, Op, PackedVectorFormat, Word};

use super::section::ids;
use super::{Result, Writer};
use crate::dialect::spirv::{FUNCTIONS, OPCODES, Operands, spelling};

impl Writer<'_> {
    pub(super) fn operation(&mut self, inst: Inst, op: Ir, precise: bool) -> Result<Word> {
        let kernel = self.kernel;
        let (args, result) = (&kernel[inst].args[..], kernel[inst].results[0]);
        // Texel offsets and the sizes of clusters must be constants, also without the passes.
        let known: Option<Vec<_>> = args.iter().map(|&arg| self.known(arg)).collect();
        if let Some(constant) = known.and_then(|known| op.fold(&known)) {
            let id = self.constant(&constant);
            self.folded.insert(result, constant);
            return Ok(id);
        }
        let fresh = self.globals.last_id;
        let id = self.spell(op, args, kernel[result].ty)?;
        let is_arithmetic = !matches!(op, Ir::Extract | Ir::Insert | Ir::Select)
            && !matches!(op, Ir::Construct(_) | Ir::Splat(_) | Ir::Convert(_) | Ir::Bitcast(_));
        if id > fresh && precise && is_arithmetic && kernel[result].ty.scalar.is_float() {
            self.globals.decorate(id, Decoration::NoContraction, None);
        }
        // The decoration would narrow the operands too, which is wrong for the bits of an integer.
        if id > fresh && args.iter().all(|&arg| !kernel[arg].ty.scalar.is_int()) {
            self.relax(id, result);
        }
        Ok(id)
    }

    fn spell(&mut self, op: Ir, args: &[Value], ty: Type) -> Result<Word> {
        let types = Vec::from_iter(args.iter().map(|&arg| self.kernel[arg].ty));
        let (first, x) = (types[0], self.all(args));
        if !matches!(op, Ir::Convert(_)) {
            self.globals.computes_with(first.scalar);
        }
        Ok(match op {
            Ir::Convert(_) => self.convert(x[0], first, ty),
            Ir::Bitcast(_) | Ir::Reinterpret(_) => match (first.scalar, ty.scalar) {
                _ if first == ty => x[0],
                (Scalar::Pointer(_), Scalar::U64 | Scalar::I64) => {
                    self.compute(Op::ConvertPtrToU, ty, &x)
                }
                (Scalar::U64 | Scalar::I64, Scalar::Pointer(_)) => {
                    self.compute(Op::ConvertUToPtr, ty, &x)
                }
                _ => self.compute(Op::Bitcast, ty, &x),
            },
            Ir::IntDot | Ir::IntDotSat | Ir::PackedDot | Ir::PackedDotSat => {
                self.integer_dot(&types, x, ty)
            }
            Ir::Splat(_) => self.splat(x[0], ty),
            Ir::Construct(_) => self.compute(Op::CompositeConstruct, ty, &x),
            Ir::Select if first.is_scalar() && ty.is_vector() && self.version < (1, 4) => {
                let condition = self.splat(x[0], ty.with_scalar(Scalar::Bool));
                self.compute(Op::Select, ty, &[condition, x[1], x[2]])
            }
            Ir::Select => self.compute(Op::Select, ty, &x),
            Ir::Extract => match self.known_part(first, args[1]) {
                Some(index) => self.extract(x[0], index, ty),
                None => self.compute(Op::VectorExtractDynamic, ty, &x),
            },
            Ir::Insert => match self.known_part(first, args[1]) {
                Some(index) => {
                    let operands = [ids(&[x[2], x[0]]), vec![index.into()]].concat();
                    self.compute_with(Op::CompositeInsert, ty, operands)
                }
                // NVIDIA's driver fails on a relaxed number that goes into a full vector.
                None if self.kernel[args[2]].precision < Precision::High => {
                    let (index, lanes) = (types[1], ty.with_scalar(types[1].scalar));
                    let numbers = (0..ty.rows).map(|lane| Constant::splat(index, lane.into()));
                    let numbers = Vec::from_iter(numbers.map(|it| self.globals.constant(&it)));
                    let both = [
                        self.compute(Op::CompositeConstruct, lanes, &numbers),
                        self.splat(x[1], lanes),
                    ];
                    let is_meant = self.compute(Op::IEqual, ty.with_scalar(Scalar::Bool), &both);
                    let new = self.splat(x[2], ty);
                    self.compute(Op::Select, ty, &[is_meant, new, x[0]])
                }
                None => self.compute(Op::VectorInsertDynamic, ty, &[x[0], x[2], x[1]]),
            },
            Ir::Dot if first.is_scalar() => self.compute(Op::FMul, ty, &x),
            Ir::MatMul if first.is_vector() => self.compute(Op::VectorTimesMatrix, ty, &x),
            Ir::MatMul if types[1].is_vector() => self.compute(Op::MatrixTimesVector, ty, &x),
            Ir::MatMul => self.compute(Op::MatrixTimesMatrix, ty, &x),
            Ir::MulHigh => {
                let is_signed = matches!(ty.scalar, Scalar::Sint(_));
                let op = if is_signed { Op::SMulExtended } else { Op::UMulExtended };
                self.half_of_pair(op, ids(&x), [ty; 2], 1)
            }
            Ir::ModfFraction => {
                let call = self.call(Std::ModfStruct, &x);
                self.half_of_pair(Op::ExtInst, call, [first; 2], 0)
            }
            Ir::FrexpSignificand | Ir::FrexpExponent => {
                let (call, half) = (self.call(Std::FrexpStruct, &x), op == Ir::FrexpExponent);
                self.half_of_pair(
                    Op::ExtInst,
                    call,
                    [first, first.with_scalar(Scalar::I32)],
                    half.into(),
                )
            }
            _ if let Some(opcode) = spelling(OPCODES, op, first.scalar) => {
                self.compute(opcode, ty, &x)
            }
            _ if let Some(function) = spelling(FUNCTIONS, op, first.scalar) => {
                let call = self.call(function, &x);
                self.compute_with(Op::ExtInst, ty, call)
            }
            _ => return self.lacks(format!("`{}` of `{first}`", op.name())),
        })
    }

    /// The operands of a call of a function of `GLSL.std.450`.
    fn call(&mut self, function: Std, args: &[Word]) -> Vec<Operand> {
        let function = Operand::LiteralExtInstInteger(function as Word);
        [vec![Operand::IdRef(self.globals.std450()), function], ids(args)].concat()
    }

    /// One member of the struct that an instruction gives.
    fn half_of_pair(
        &mut self,
        op: Op,
        operands: Vec<Operand>,
        types: [Type; 2],
        half: u32,
    ) -> Word {
        let members = types.map(|ty| self.computed_type(ty));
        let pair = self.globals.intern(Op::TypeStruct, None, ids(&members));
        let both = self.emit(op, pair, operands);
        self.extract(both, half, types[half as usize])
    }

    /// A constant index as a literal. One that is out of bounds may give any part.
    fn known_part(&self, whole: Type, index: Value) -> Option<u32> {
        let last = whole.parts()?.1 - 1;
        Some(self.known(index)?.int(0).clamp(0, last.into()) as u32)
    }

    pub(super) fn extract(&mut self, whole: Word, index: u32, part: Type) -> Word {
        self.compute_with(Op::CompositeExtract, part, vec![Operand::IdRef(whole), index.into()])
    }

    fn splat(&mut self, scalar: Word, ty: Type) -> Word {
        self.compute(Op::CompositeConstruct, ty, &[scalar; 4][..ty.rows.into()])
    }

    /// A dot product of integers, with or without a sum that it saturates.
    fn integer_dot(&mut self, types: &[Type], mut x: Vec<Word>, ty: Type) -> Word {
        let signs = [types[0], types[1]].map(|ty| matches!(ty.scalar, Scalar::Sint(_)));
        let opcodes = match signs {
            [true, true] => [Op::SDot, Op::SDotAccSat],
            [false, false] => [Op::UDot, Op::UDotAccSat],
            _ => [Op::SUDot, Op::SUDotAccSat],
        };
        if signs == [false, true] {
            x.swap(0, 1);
        }
        let mut operands = ids(&x);
        self.globals.require(Capability::DotProduct);
        self.globals.require(match (types[0].rows, types[0].scalar.bits()) {
            (1, _) => {
                operands.push(PackedVectorFormat::PackedVectorFormat4x8Bit.into());
                Capability::DotProductInput4x8BitPacked
            }
            (4, 8) if !self.input.capabilities.contains(&Capability::DotProductInputAll) => {
                Capability::DotProductInput4x8Bit
            }
            _ => Capability::DotProductInputAll,
        });
        self.compute_with(opcodes[x.len() - 2], ty, operands)
    }

    /// Converts as a GLSL constructor does.
    pub(super) fn convert(&mut self, x: Word, from: Type, to: Type) -> Word {
        let mut all = |ty, number| self.globals.constant(&Constant::splat(ty, number));
        match (from.scalar, to.scalar, conversion(from.scalar, to.scalar)) {
            _ if from == to => x,
            (.., Some(op)) => {
                if !matches!(op, Op::FConvert | Op::SConvert | Op::UConvert) {
                    [from, to].into_iter().for_each(|ty| self.globals.computes_with(ty.scalar));
                }
                let ty = self.globals.value_type(to);
                self.emit(op, ty, ids(&[x]))
            }
            (Scalar::Bool, ..) => {
                let operands = [x, all(to, 1), all(to, 0)];
                self.compute(Op::Select, to, &operands)
            }
            (_, Scalar::Bool, _) => {
                let op = if from.scalar.is_float() { Op::FUnordNotEqual } else { Op::INotEqual };
                let operands = [x, all(from, 0)];
                self.compute(op, to, &operands)
            }
            _ => {
                let unsigned = to.with_scalar(Operands::Unsigned.view(to.scalar));
                let wide = self.convert(x, from, unsigned);
                self.convert(wide, unsigned, to)
            }
        }
    }
}

/// The instruction that converts one type of number to another, if one does it alone.
pub(super) fn conversion(from: Scalar, to: Scalar) -> Option<Op> {
    use Scalar::{Float, Sint, Uint};
    Some(match (from, to) {
        (Float(_), Float(_)) => Op::FConvert,
        (Float(_), Sint(_)) => Op::ConvertFToS,
        (Float(_), Uint(_)) => Op::ConvertFToU,
        (Sint(_), Float(_)) => Op::ConvertSToF,
        (Uint(_), Float(_)) => Op::ConvertUToF,
        _ if !(from.is_int() && to.is_int()) => return None,
        _ if from.bits() == to.bits() => Op::Bitcast,
        (Uint(_), Uint(_)) => Op::UConvert,
        // `OpUConvert` gives only unsigned types. Cutting bits off needs no sign.
        (Uint(_), _) if from.bits() < to.bits() => return None,
        _ => Op::SConvert,
    })
}
