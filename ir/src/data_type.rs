//! The types of what memory holds: values, arrays, structs, images and samplers.

use std::borrow::Cow;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::{ConstExpr, Precision, Qualifiers, TextureType, Type};

/// The type of a memory, or of a part of one.
///
/// An address is a list of indices, each of which steps into one level: an array's element, a
/// struct's member (by a constant), a matrix's column, a vector's lane, or an image's texel.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum DataType {
    /// What one load or store moves.
    Value(Type),
    /// An element type and a length, which is `None` if only the launch tells it, or a
    /// [specialization constant](crate::MemoryData::lengths) does.
    Array(Arc<DataType>, Option<u32>),
    /// Named members. A block is a struct too.
    Struct(Arc<Struct>),
    /// Indexed by its coordinates, as one value, and then by the sample if it has several.
    Image(TextureType),
    /// Read by [`InstKind::Sample`](crate::InstKind::Sample).
    Sampler(TextureType),
}

impl DataType {
    /// An array of this type.
    pub fn array(self, length: Option<u32>) -> Self {
        Self::Array(Arc::new(self), length)
    }

    /// With `length` for the length that it, or its last member, leaves open.
    pub fn closed(&self, length: u32) -> Self {
        match self {
            Self::Array(element, None) => Self::Array(element.clone(), Some(length)),
            Self::Struct(fields) => {
                let mut fields = (**fields).clone();
                if let Some(last) = fields.members.last_mut() {
                    last.ty = last.ty.closed(length);
                }
                Self::Struct(fields.into())
            }
            _ => self.clone(),
        }
    }

    /// The value type, if one load can read this.
    pub fn as_value(&self) -> Option<Type> {
        match self {
            Self::Value(ty) => Some(*ty),
            _ => None,
        }
    }

    /// The type inside all outer array levels, and the number of those.
    pub fn peel_arrays(&self) -> (&Self, usize) {
        let (mut ty, mut levels) = (self, 0);
        while let Self::Array(element, _) = ty {
            (ty, levels) = (element, levels + 1);
        }
        (ty, levels)
    }

    /// Whether a value in it, at any depth, has a scalar that passes a test.
    pub fn holds(&self, test: &impl Fn(crate::Scalar) -> bool) -> bool {
        self.holds_value(&|ty| test(ty.scalar))
    }

    /// Whether the type of a value in it, at any depth, passes a test.
    pub fn holds_value(&self, test: &impl Fn(Type) -> bool) -> bool {
        let (mut pending, mut seen) = (vec![self], FxHashSet::default());
        while let Some(ty) = pending.pop() {
            match ty.peel_arrays().0 {
                &Self::Value(ty) if test(ty) => return true,
                Self::Struct(fields) if seen.insert(Arc::as_ptr(fields)) => {
                    pending.extend(fields.members.iter().map(|member| &member.ty))
                }
                _ => {}
            }
        }
        false
    }

    /// With what `replace` gives in place of each value, at any depth.
    pub fn map_values(&self, replace: &impl Fn(Type) -> Self) -> Self {
        self.map_once(replace, &mut FxHashMap::default())
    }

    /// `done` has each struct so far, since there may be very many paths to one.
    fn map_once(
        &self,
        replace: &impl Fn(Type) -> Self,
        done: &mut FxHashMap<*const Struct, Self>,
    ) -> Self {
        match self {
            &Self::Value(ty) => replace(ty),
            Self::Array(element, length) => element.map_once(replace, done).array(*length),
            Self::Struct(fields) => {
                if !done.contains_key(&Arc::as_ptr(fields)) {
                    let mut new = (**fields).clone();
                    new.members.iter_mut().for_each(|it| it.ty = it.ty.map_once(replace, done));
                    done.insert(Arc::as_ptr(fields), Self::Struct(new.into()));
                }
                done[&Arc::as_ptr(fields)].clone()
            }
            Self::Image(_) | Self::Sampler(_) => self.clone(),
        }
    }

    /// How many indices are valid at this level, if the type says.
    pub fn length(&self) -> Option<u32> {
        match self {
            Self::Value(ty) => ty.parts().map(|(_, count)| count.into()),
            Self::Array(_, length) => *length,
            Self::Struct(fields) => u32::try_from(fields.members.len()).ok(),
            Self::Image(_) | Self::Sampler(_) => None,
        }
    }

    /// The type that one index leads to. `index` is its value if that is known, as a struct requires.
    pub fn step(&self, index: Option<i64>) -> Option<Self> {
        self.part(index).map(Cow::into_owned)
    }

    /// As [`step`](Self::step), without counting a reference.
    pub(crate) fn part(&self, index: Option<i64>) -> Option<Cow<'_, Self>> {
        Some(match self {
            Self::Value(ty) => Cow::Owned(ty.parts()?.0.into()),
            Self::Array(element, _) => Cow::Borrowed(element),
            Self::Struct(fields) => {
                Cow::Borrowed(&fields.members.get(usize::try_from(index?).ok()?)?.ty)
            }
            Self::Image(image) if image.multisampled => {
                Cow::Owned(Self::from(image.texel()).array(None))
            }
            Self::Image(image) => Cow::Owned(image.texel().into()),
            Self::Sampler(_) => return None,
        })
    }
}

impl From<Type> for DataType {
    fn from(ty: Type) -> Self {
        Self::Value(ty)
    }
}

/// A struct, or the members of a block.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Struct {
    /// The type's name, or the block's.
    pub name: String,
    /// In declaration order.
    pub members: Vec<Member>,
}

/// A member of a [`Struct`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Member {
    /// The name, which a host may look up.
    pub name: String,
    /// The type.
    pub ty: DataType,
    /// The declared precision.
    pub precision: Precision,
    /// Qualifiers beyond those of the whole block.
    pub qualifiers: Qualifiers,
    /// Whether matrices in this member, at any depth, are stored by rows.
    pub row_major: bool,
    /// A stated offset in bytes.
    pub offset: Option<u32>,
    /// A stated alignment in bytes.
    pub align: Option<u32>,
    /// As [`MemoryData::lengths`](crate::MemoryData::lengths).
    pub lengths: Vec<Option<ConstExpr>>,
}

impl Member {
    /// A member of full precision with no qualifiers.
    pub fn new(name: impl Into<String>, ty: impl Into<DataType>) -> Self {
        Self {
            name: name.into(),
            ty: ty.into(),
            precision: Precision::High,
            qualifiers: Qualifiers::default(),
            row_major: false,
            offset: None,
            align: None,
            lengths: Vec::new(),
        }
    }
}
