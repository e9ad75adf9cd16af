//! Types with the offsets and strides that their source states, and the IR types that hold them.

use std::rc::Rc;

use kerneline_ir::{DataType, Member, Struct, Type};

use super::{Result, invalid};

/// The deepest nesting of arrays and structs.
const MAX_DEPTH: u32 = 64;
/// The most members of a type, counting those of the structs inside it.
const MAX_MEMBERS: u32 = 1 << 14;

/// A type of WGSL or SPIR-V.
pub(super) struct DataShape {
    pub kind: Kind,
    /// How the IR holds it.
    pub data: DataType,
    /// How many values it has, or `u32::MAX` if that is more or unknown.
    pub values: u32,
    /// The size of its tree, which is the cost of walking it.
    pub members: u32,
    depth: u32,
}

pub(super) enum Kind {
    Value(Type),
    /// WGSL's `atomic<T>`, whose loads and stores are atomic too.
    Atomic(Type),
    Array {
        element: Rc<DataShape>,
        length: Option<u32>,
        stride: u32,
    },
    Struct {
        name: String,
        fields: Vec<Field>,
    },
    /// An image or a texture, as [`DataShape::data`] tells.
    Texture,
    /// A sampler on its own. GL keeps that state with the texture's unit.
    Sampler,
}

/// A member of a struct.
#[derive(Clone)]
pub(super) struct Field {
    pub name: String,
    pub shape: Rc<DataShape>,
    /// In bytes.
    pub offset: u32,
    pub matrices: Matrices,
}

/// How the matrices in a member are stored.
#[derive(Clone, Copy, Default)]
pub(super) struct Matrices {
    pub row_major: bool,
    /// The bytes between columns, or between rows, if they are not as in std430.
    pub stride: Option<u32>,
}

impl Matrices {
    /// The bytes between the columns of a matrix, or between its rows if it is stored by rows.
    pub fn stride_of(self, matrix: Type) -> u32 {
        let length = if self.row_major { matrix.columns } else { matrix.rows };
        self.stride.unwrap_or(u32::from(length).next_power_of_two() * matrix.scalar.bytes())
    }
}

impl Field {
    pub fn new(name: impl Into<String>, shape: Rc<DataShape>, offset: u32) -> Self {
        Self { name: name.into(), shape, offset, matrices: Matrices::default() }
    }
}

impl DataShape {
    pub fn leaf(kind: Kind, data: impl Into<DataType>) -> Rc<Self> {
        Rc::new(Self { kind, data: data.into(), values: 1, members: 1, depth: 0 })
    }

    pub fn value(ty: Type) -> Rc<Self> {
        Self::leaf(Kind::Value(ty), ty)
    }

    pub fn sampler() -> Rc<Self> {
        Self::leaf(Kind::Sampler, Type::U32)
    }

    pub fn array(element: Rc<Self>, length: Option<u32>, stride: u32) -> Result<Rc<Self>> {
        Self {
            data: element.data.clone().array(length),
            values: element.values.saturating_mul(length.unwrap_or(u32::MAX)),
            members: element.members,
            depth: element.depth + 1,
            kind: Kind::Array { element, length, stride },
        }
        .within_limits()
    }

    pub fn structure(name: String, fields: Vec<Field>) -> Result<Rc<Self>> {
        let shapes = || fields.iter().map(|field| &field.shape);
        let members = fields.iter().map(|field| Member::new(&field.name, field.shape.data.clone()));
        Self {
            data: DataType::Struct(
                Struct { name: name.clone(), members: members.collect() }.into(),
            ),
            values: shapes().map(|shape| shape.values).fold(0, u32::saturating_add),
            members: shapes().map(|shape| shape.members).fold(1, u32::saturating_add),
            depth: shapes().map(|shape| shape.depth).max().unwrap_or(0) + 1,
            kind: Kind::Struct { name, fields },
        }
        .within_limits()
    }

    fn within_limits(self) -> Result<Rc<Self>> {
        if self.depth > MAX_DEPTH {
            return invalid(format!("a type is nested more than {MAX_DEPTH} levels deep"));
        }
        if self.members > MAX_MEMBERS {
            return invalid(format!("a type has more than {MAX_MEMBERS} members"));
        }
        Ok(Rc::new(self))
    }

    /// The type, if one load can read this.
    pub fn as_value(&self) -> Option<Type> {
        match self.kind {
            Kind::Value(ty) | Kind::Atomic(ty) => Some(ty),
            _ => None,
        }
    }

    /// The element, member, column or lane at an index. Only a struct needs to know the index.
    pub fn part(&self, index: Option<u32>) -> Result<Rc<Self>> {
        let part = match &self.kind {
            Kind::Value(ty) => ty.parts().map(|(part, _)| Self::value(part)),
            Kind::Array { element, .. } => Some(Rc::clone(element)),
            Kind::Struct { fields, .. } => {
                index.and_then(|index| fields.get(index as usize)).map(|it| Rc::clone(&it.shape))
            }
            Kind::Atomic(_) | Kind::Texture | Kind::Sampler => None,
        };
        part.map_or_else(|| invalid("an index leads nowhere"), Ok)
    }

    /// The number of parts, which must be known.
    pub fn length(&self) -> Result<u32> {
        self.data.length().map_or_else(|| invalid("only data of a known size can be copied"), Ok)
    }

    /// What lies inside all outer array levels.
    pub fn innermost(self: &Rc<Self>) -> &Rc<Self> {
        match &self.kind {
            Kind::Array { element, .. } => element.innermost(),
            _ => self,
        }
    }

    /// Whether it is a texture or a sampler, or an array of those.
    pub fn is_opaque(self: &Rc<Self>) -> bool {
        matches!(self.innermost().kind, Kind::Texture | Kind::Sampler)
    }

    /// The product of the lengths of all outer array levels.
    pub fn elements(&self) -> u32 {
        match &self.kind {
            Kind::Array { element, length, .. } => {
                element.elements().saturating_mul(length.unwrap_or(1))
            }
            _ => 1,
        }
    }
}
