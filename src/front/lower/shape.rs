//! Types with the offsets and strides that their source states, and the IR types that hold them.

use std::rc::Rc;

use kerneline_ir::{
    ConstExpr, DataType, Dim, Member, Precision, Qualifiers, Scalar, Struct, TextureType, Type,
};

use super::{Result, excessive, invalid};

/// The deepest nesting of arrays and structs.
const MAX_DEPTH: u32 = 64;
/// The most members of a type, counting those of the structs inside it.
const MAX_MEMBERS: u32 = 1 << 14;

/// A type of WGSL or SPIR-V.
pub(in crate::front) struct DataShape {
    pub kind: Kind,
    /// How the IR holds it.
    pub data: DataType,
    /// How many values it has, or `u32::MAX` if that is more or unknown.
    pub values: u32,
    /// Whether its size is known once the host has made its pipeline, and is not enormous.
    pub is_sized: bool,
    /// The size of its tree, which is the cost of walking it.
    pub members: u32,
    depth: u32,
}

pub(in crate::front) enum Kind {
    Value(Type),
    /// WGSL's `atomic<T>`, whose loads and stores are atomic too.
    #[cfg_attr(not(feature = "naga"), expect(dead_code, reason = "only WGSL has such types"))]
    Atomic(Type),
    Array {
        element: Rc<DataShape>,
        length: Option<u32>,
        /// The length, if specialization constants decide it.
        formula: Option<ConstExpr>,
        stride: u32,
    },
    Struct {
        name: String,
        fields: Vec<Field>,
    },
    /// An image or a texture, as [`DataShape::data`] tells.
    Texture,
    /// A texture with its sampler.
    Combined,
    /// A sampler on its own.
    Sampler,
}

/// A member of a struct.
#[derive(Clone)]
pub(in crate::front) struct Field {
    pub name: String,
    pub shape: Rc<DataShape>,
    /// In bytes.
    pub offset: u32,
    pub matrices: Matrices,
    pub qualifiers: Qualifiers,
    pub precision: Precision,
}

/// How the matrices in a member are stored.
#[derive(Clone, Copy, Default)]
pub(in crate::front) struct Matrices {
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
        let (matrices, qualifiers, precision) = Default::default();
        Self { name: name.into(), shape, offset, matrices, qualifiers, precision }
    }

    /// The IR's member for it, which has the type `ty`.
    pub fn member(&self, ty: DataType) -> Member {
        Member {
            precision: self.precision,
            lengths: self.shape.lengths(),
            ..Member::new(&self.name, ty)
        }
    }
}

impl DataShape {
    pub fn leaf(kind: Kind, data: impl Into<DataType>) -> Rc<Self> {
        Rc::new(Self { kind, data: data.into(), values: 1, is_sized: true, members: 1, depth: 0 })
    }

    pub fn value(ty: Type) -> Rc<Self> {
        Self::leaf(Kind::Value(ty), ty)
    }

    pub fn sampler() -> Rc<Self> {
        let (arrayed, multisampled, shadow, format) = Default::default();
        let ty = TextureType {
            dim: Dim::D2,
            scalar: Scalar::F32,
            arrayed,
            multisampled,
            shadow,
            format,
        };
        Self::leaf(Kind::Sampler, DataType::Sampler(ty))
    }

    pub fn array(element: Rc<Self>, length: Option<u32>, stride: u32) -> Result<Rc<Self>> {
        Self::any_array(element, length, None, stride)
    }

    /// An array whose length specialization constants decide.
    pub fn open_array(element: Rc<Self>, length: ConstExpr, stride: u32) -> Result<Rc<Self>> {
        Self::any_array(element, None, Some(length), stride)
    }

    fn any_array(
        element: Rc<Self>,
        length: Option<u32>,
        formula: Option<ConstExpr>,
        stride: u32,
    ) -> Result<Rc<Self>> {
        let values = element.values.saturating_mul(length.unwrap_or(u32::MAX));
        let is_open = formula.is_some() || (length.is_some() && element.values == u32::MAX);
        Self {
            data: element.data.clone().array(length),
            values,
            is_sized: element.is_sized && (values < u32::MAX || is_open),
            members: element.members,
            depth: element.depth + 1,
            kind: Kind::Array { element, length, formula, stride },
        }
        .within_limits()
    }

    pub fn structure(name: String, fields: Vec<Field>) -> Result<Rc<Self>> {
        let shapes = || fields.iter().map(|field| &field.shape);
        let members = fields.iter().map(|field| field.member(field.shape.data.clone()));
        Self {
            data: DataType::Struct(
                Struct { name: name.clone(), members: members.collect() }.into(),
            ),
            values: shapes().map(|shape| shape.values).fold(0, u32::saturating_add),
            is_sized: shapes().all(|shape| shape.is_sized),
            members: shapes().map(|shape| shape.members).fold(1, u32::saturating_add),
            depth: shapes().map(|shape| shape.depth).max().unwrap_or(0) + 1,
            kind: Kind::Struct { name, fields },
        }
        .within_limits()
    }

    fn within_limits(self) -> Result<Rc<Self>> {
        if self.depth > MAX_DEPTH {
            return excessive(format!("a type is nested more than {MAX_DEPTH} levels deep"));
        }
        if self.members > MAX_MEMBERS {
            return excessive(format!("a type has more than {MAX_MEMBERS} members"));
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
            Kind::Atomic(_) | Kind::Texture | Kind::Combined | Kind::Sampler => None,
        };
        part.map_or_else(|| invalid("an index leads nowhere"), Ok)
    }

    /// The number of parts, which must be known.
    pub fn length(&self) -> Result<u32> {
        self.data.length().map_or_else(|| invalid("only data of a known size can be copied"), Ok)
    }

    /// The formula of each outer array level, as the IR lists them.
    pub fn lengths(&self) -> Vec<Option<ConstExpr>> {
        let (mut lengths, mut shape) = (Vec::new(), self);
        while let Kind::Array { element, formula, .. } = &shape.kind {
            lengths.push(formula.clone());
            shape = element;
        }
        if lengths.iter().all(Option::is_none) { Vec::new() } else { lengths }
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
        matches!(self.innermost().kind, Kind::Texture | Kind::Combined | Kind::Sampler)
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
