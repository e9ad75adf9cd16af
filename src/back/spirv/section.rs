//! The module as it grows: ids, capabilities, and the types and constants that are declared once.

use std::collections::BTreeSet;

use kerneline_ir::{Constant, Scalar, Type};
use rspirv::binary::Assemble;
use rspirv::dr::{self, Instruction, Operand};
use rspirv::spirv::{Capability, Decoration, Op, StorageClass, Word};
use rustc_hash::FxHashMap;

use super::capabilities;

/// An instruction has at most 65,535 words, and a name is only a hint.
const MAX_NAME_BYTES: usize = 1 << 12;

pub(super) fn ids(ids: &[Word]) -> Vec<Operand> {
    ids.iter().copied().map(Operand::IdRef).collect()
}

/// All that stands outside the function. rspirv's builder would search its list for each type.
#[derive(Default)]
pub(super) struct Globals {
    pub module: dr::Module,
    pub capabilities: BTreeSet<Capability>,
    pub extensions: BTreeSet<&'static str>,
    pub last_id: Word,
    unique: FxHashMap<(Op, Option<Word>, Vec<Operand>), Word>,
    pub value_types: FxHashMap<Type, Word>,
    std450: Option<Word>,
}

impl Globals {
    pub fn id(&mut self) -> Word {
        self.last_id += 1;
        self.last_id
    }

    pub fn require(&mut self, capability: Capability) {
        self.capabilities.insert(capability);
    }

    /// A type, a constant or a variable that is like no other.
    pub fn declare(&mut self, op: Op, ty: Option<Word>, operands: Vec<Operand>) -> Word {
        let id = self.id();
        self.module.types_global_values.push(Instruction::new(op, ty, Some(id), operands));
        id
    }

    /// A type or a constant that has no decorations, and so is declared once.
    pub fn intern(&mut self, op: Op, ty: Option<Word>, operands: Vec<Operand>) -> Word {
        let key = (op, ty, operands);
        self.unique.get(&key).copied().unwrap_or_else(|| {
            let id = self.declare(op, ty, key.2.clone());
            self.unique.insert(key, id);
            id
        })
    }

    pub fn value_type(&mut self, ty: Type) -> Word {
        if let Some(&id) = self.value_types.get(&ty) {
            return id;
        }
        let bits = Operand::from(ty.scalar.bits());
        let (op, operands) = match (ty.parts(), ty.scalar) {
            (Some((part, count)), _) => {
                let op = if ty.is_matrix() { Op::TypeMatrix } else { Op::TypeVector };
                (op, vec![Operand::IdRef(self.value_type(part)), u32::from(count).into()])
            }
            (None, Scalar::Bool) => (Op::TypeBool, vec![]),
            (None, Scalar::Sint(_)) => (Op::TypeInt, vec![bits, 1_u32.into()]),
            (None, Scalar::Uint(_)) => (Op::TypeInt, vec![bits, 0_u32.into()]),
            (None, Scalar::Float(_)) => (Op::TypeFloat, vec![bits]),
            (None, Scalar::Pointer(_) | Scalar::Matrix(_)) => {
                unreachable!("those are declared first")
            }
        };
        if ty.scalar.bits() == 64 {
            self.computes_with(ty.scalar);
        }
        let id = self.declare(op, None, operands);
        self.value_types.insert(ty, id);
        id
    }

    /// Gives the type of a buffer reference its id, since the block behind it may hold such references.
    pub fn forward_pointer(&mut self, scalar: Scalar) {
        self.require(Capability::PhysicalStorageBufferAddresses);
        let id = self.id();
        let operands = vec![Operand::IdRef(id), StorageClass::PhysicalStorageBuffer.into()];
        self.module.types_global_values.push(Instruction::new(
            Op::TypeForwardPointer,
            None,
            None,
            operands,
        ));
        self.value_types.insert(scalar.into(), id);
    }

    /// Says that values of a type are more than loaded, stored and converted.
    pub fn computes_with(&mut self, scalar: Scalar) {
        self.capabilities.extend(capabilities::of_arithmetic(scalar));
    }

    pub fn pointer_type(&mut self, class: StorageClass, pointee: Word) -> Word {
        self.intern(Op::TypePointer, None, vec![class.into(), Operand::IdRef(pointee)])
    }

    pub fn constant(&mut self, constant: &Constant) -> Word {
        let ty = self.value_type(constant.ty());
        self.computes_with(constant.ty().scalar);
        let (op, operands) = match constant.as_bool() {
            Some(true) => (Op::ConstantTrue, vec![]),
            Some(false) => (Op::ConstantFalse, vec![]),
            None if matches!(constant.ty().scalar, Scalar::Matrix(_)) => (Op::ConstantNull, vec![]),
            None if constant.ty().is_scalar() => (Op::Constant, vec![literal(constant)]),
            None => {
                let parts = (0..).map_while(|index| constant.part(index));
                let parts = parts.map(|part| Operand::IdRef(self.constant(&part)));
                (Op::ConstantComposite, parts.collect())
            }
        };
        self.intern(op, Some(ty), operands)
    }

    pub fn number(&mut self, number: u32) -> Word {
        self.constant(&number.into())
    }

    /// The import of `GLSL.std.450`.
    pub fn std450(&mut self) -> Word {
        self.std450.unwrap_or_else(|| {
            let id = self.id();
            let import =
                Instruction::new(Op::ExtInstImport, None, Some(id), vec!["GLSL.std.450".into()]);
            self.module.ext_inst_imports.push(import);
            *self.std450.insert(id)
        })
    }

    /// Names an id, or a member of a struct.
    pub fn name(&mut self, id: Word, member: Option<u32>, name: &str) {
        let name = name[..name.floor_char_boundary(MAX_NAME_BYTES)].replace('\0', "_");
        let (op, mut operands) = subject(id, member, [Op::Name, Op::MemberName]);
        operands.push(name.into());
        self.module.debug_names.push(Instruction::new(op, None, None, operands));
    }

    pub fn decorate(&mut self, id: Word, decoration: Decoration, value: Option<Operand>) {
        self.decorate_part(id, None, decoration, value);
    }

    /// Decorates an id, or a member of a struct.
    pub fn decorate_part(
        &mut self,
        id: Word,
        member: Option<u32>,
        decoration: Decoration,
        value: Option<Operand>,
    ) {
        let (op, mut operands) = subject(id, member, [Op::Decorate, Op::MemberDecorate]);
        operands.extend(std::iter::once(decoration.into()).chain(value));
        self.module.annotations.push(Instruction::new(op, None, None, operands));
    }

    /// A small type that is only converted still needs a capability: one for storage that the `input`
    /// has, or else that for arithmetic.
    pub fn allow_small_types(&mut self, input: &BTreeSet<Capability>) {
        use rspirv::spirv::StorageClass::{PushConstant, StorageBuffer, Uniform};
        for scalar in
            Vec::from_iter(self.value_types.keys().map(|ty| ty.scalar).filter(|it| it.is_small()))
        {
            let stores = [StorageBuffer, Uniform, PushConstant]
                .map(|class| capabilities::of_storage(scalar, class, false));
            let mut all = stores.into_iter().flatten();
            let computes = capabilities::of_arithmetic(scalar);
            if !all.clone().chain(computes).any(|it| self.capabilities.contains(&it)) {
                self.capabilities.extend(all.find(|it| input.contains(it)).or(computes));
            }
        }
    }

    pub fn assemble(mut self, version: (u8, u8)) -> Vec<Word> {
        let mut header = dr::ModuleHeader::new(self.last_id + 1);
        header.set_version(version.0, version.1);
        self.module.header = Some(header);
        let line = |op, operand: Operand| Instruction::new(op, None, None, vec![operand]);
        for &capability in &self.capabilities {
            self.module.capabilities.push(line(Op::Capability, capability.into()));
            self.extensions.extend(capabilities::extension(capability, version));
        }
        self.module
            .extensions
            .extend(self.extensions.iter().map(|&it| line(Op::Extension, it.into())));
        self.module.assemble()
    }
}

fn subject(id: Word, member: Option<u32>, [whole, part]: [Op; 2]) -> (Op, Vec<Operand>) {
    match member {
        Some(member) => (part, vec![Operand::IdRef(id), member.into()]),
        None => (whole, vec![Operand::IdRef(id)]),
    }
}

/// A number's bits. A signed one that is narrower than a word fills that with its sign.
pub(super) fn literal(number: &Constant) -> Operand {
    match number.ty().scalar.bits() {
        64 => number.bits()[0].into(),
        _ => (number.int(0) as u32).into(),
    }
}
