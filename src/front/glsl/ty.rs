//! The types of GLSL, and their names.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::rc::Rc;

use kerneline_ir::{
    ConstExpr, DataType, ImageFormat, MAX_UNROLLED_COPY, Member, Struct, TextureType, Type,
};
use rustc_hash::FxHashMap;

use crate::dialect;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Ty {
    Void,
    Value(Type),
    /// The length is missing until an initializer gives it, or if only the launch does.
    Array(Rc<Ty>, Option<u32>),
    Struct(Rc<Record>),
    Image(Rc<TextureType>),
    Sampler(Rc<TextureType>),
    /// An array whose length specialization constants decide.
    Specialized(Rc<Ty>, Rc<ConstExpr>),
    /// The two halves of a sampler, which Vulkan may bind apart. The state may be one that compares.
    Texture(Rc<TextureType>),
    State {
        shadow: bool,
    },
    Counter,
}

/// A struct or a block. Each declaration makes a type of its own.
pub(super) struct Record {
    /// The names and qualifiers of the members, as the IR holds them.
    pub data: std::sync::Arc<Struct>,
    /// The type of each member.
    pub types: Vec<Ty>,
    pub metrics: Metrics,
    positions: FxHashMap<String, usize>,
}

/// Sums over the parts of a type, which a record keeps so that nobody need walk it.
#[derive(Clone, Copy)]
pub(super) struct Metrics {
    /// The scalars, vectors and matrices in it.
    pub values: usize,
    /// The same, with each array counted as one element.
    pub members: usize,
    /// About how many operations copy it.
    pub copy_steps: usize,
    pub depth: usize,
    /// Whether it ends in an array of unknown length.
    pub open: bool,
    /// Whether specialization constants decide a length in it.
    pub specialized: bool,
    /// Whether any member is `precise`.
    pub precise: bool,
}

impl PartialEq for Record {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Eq for Record {}

impl Hash for Record {
    fn hash<H: Hasher>(&self, state: &mut H) {
        std::ptr::hash(self, state);
    }
}

impl Record {
    pub(super) fn position(&self, member: &str) -> Option<usize> {
        self.positions.get(member).copied()
    }

    pub(super) fn new(name: &str, members: Vec<Member>, types: Vec<Ty>, precise: bool) -> Self {
        let empty = Metrics {
            values: 0,
            members: 0,
            copy_steps: 0,
            depth: 1,
            open: false,
            specialized: false,
            precise,
        };
        let metrics = types.iter().map(Ty::metrics).fold(empty, |sum, part| Metrics {
            values: sum.values.saturating_add(part.values),
            members: sum.members.saturating_add(part.members),
            copy_steps: sum.copy_steps.saturating_add(part.copy_steps),
            depth: sum.depth.max(part.depth + 1),
            open: sum.open || part.open,
            specialized: sum.specialized || part.specialized,
            precise: sum.precise || part.precise,
        });
        let positions = members.iter().map(|member| member.name.clone()).zip(0..).collect();
        Self { data: Struct { name: name.to_owned(), members }.into(), types, metrics, positions }
    }
}

impl Ty {
    pub(super) const BOOL: Self = Self::Value(Type::BOOL);

    pub(super) fn array(self, length: Option<u32>) -> Self {
        Self::Array(Rc::new(self), length)
    }

    pub(super) fn as_value(&self) -> Option<Type> {
        match *self {
            Self::Value(ty) => Some(ty),
            _ => None,
        }
    }

    pub(super) fn array_element(&self) -> Option<&Self> {
        match self {
            Self::Array(element, _) | Self::Specialized(element, _) => Some(element),
            _ => None,
        }
    }

    /// This type, with the lengths that it lacks taken from another.
    pub(super) fn completed_by(&self, model: &Self) -> Self {
        match (self, model) {
            (Self::Array(element, length), Self::Array(inner, other)) => {
                element.completed_by(inner).array(length.or(*other))
            }
            _ => self.clone(),
        }
    }

    /// The type inside all array levels.
    pub(super) fn element(&self) -> &Self {
        self.array_element().map_or(self, Self::element)
    }

    /// Whether it is a handle, or an array of them, which can be passed but not copied.
    pub(super) fn is_opaque(&self) -> bool {
        matches!(
            self.element(),
            Self::Image(_)
                | Self::Sampler(_)
                | Self::Texture(_)
                | Self::State { .. }
                | Self::Counter
        )
    }

    /// Whether it can be assigned and compared.
    pub(super) fn is_data(&self) -> bool {
        *self != Self::Void && !self.is_opaque() && !self.metrics().open
    }

    /// The number of elements, members, columns or lanes.
    pub(super) fn length(&self) -> Option<u32> {
        match self {
            Self::Value(ty) => ty.parts().map(|(_, count)| count.into()),
            Self::Array(_, length) => *length,
            Self::Struct(record) => Some(record.types.len() as u32),
            _ => None,
        }
    }

    /// The type of an element, member, column or lane.
    pub(super) fn part(&self, index: usize) -> Option<Self> {
        match self {
            Self::Value(ty) => ty.parts().map(|(part, _)| part.into()),
            Self::Array(element, _) | Self::Specialized(element, _) => Some((**element).clone()),
            Self::Struct(record) => record.types.get(index).cloned(),
            _ => None,
        }
    }

    pub(super) fn metrics(&self) -> Metrics {
        match self {
            Self::Struct(record) => record.metrics,
            Self::Specialized(element, _) => {
                let inner = element.metrics();
                Metrics { depth: inner.depth + 1, specialized: true, ..inner }
            }
            Self::Array(element, length) => {
                let inner = element.metrics();
                Metrics {
                    values: inner.values.saturating_mul(length.unwrap_or(1) as usize),
                    copy_steps: inner.copy_steps.saturating_mul(
                        length.filter(|&length| length <= MAX_UNROLLED_COPY).unwrap_or(8) as usize,
                    ),
                    depth: inner.depth + 1,
                    open: inner.open || length.is_none(),
                    ..inner
                }
            }
            _ => Metrics {
                values: 1,
                members: 1,
                copy_steps: 1,
                depth: 0,
                open: false,
                precise: false,
                specialized: false,
            },
        }
    }

    /// What a memory of this type holds. An image gets `format`.
    pub(super) fn data(&self, format: Option<ImageFormat>) -> DataType {
        match self {
            Self::Value(ty) => (*ty).into(),
            Self::Array(element, length) => element.data(format).array(*length),
            Self::Struct(record) => DataType::Struct(record.data.clone()),
            Self::Image(image) => DataType::Image(TextureType { format, ..(**image).clone() }),
            Self::Specialized(element, _) => element.data(format).array(None),
            Self::Sampler(sampler) | Self::Texture(sampler) => {
                DataType::Sampler((**sampler).clone())
            }
            &Self::State { shadow } => {
                dialect::texture_type(if shadow { "sampler2DShadow" } else { "sampler2D" })
                    .expect("GLSL has both")
            }
            Self::Counter | Self::Void => Type::U32.into(),
        }
    }

    /// For each outer array level, the length if specialization constants decide it. Empty if none does.
    pub(super) fn lengths(&self) -> Vec<Option<ConstExpr>> {
        let levels = std::iter::successors(Some(self), |ty| ty.array_element());
        let mut lengths = Vec::from_iter(levels.map(|ty| {
            if let Self::Specialized(_, length) = ty { Some((**length).clone()) } else { None }
        }));
        while lengths.pop_if(|last| last.is_none()).is_some() {}
        lengths
    }

    /// Vulkan's type for a texture without a sampler, or for a sampler without a texture.
    pub(super) fn separate(name: &str) -> Option<Self> {
        match name.split_once("texture") {
            _ if matches!(name, "sampler" | "samplerShadow") => {
                Some(Self::State { shadow: name != "sampler" })
            }
            Some((prefix @ ("" | "i" | "u"), shape)) => {
                match dialect::texture_type(&format!("{prefix}sampler{shape}"))? {
                    DataType::Sampler(texture) if !texture.shadow => {
                        Some(Self::Texture(texture.into()))
                    }
                    _ => None,
                }
            }
            _ => None,
        }
    }

    /// Whether a name is one that extensions give to numbers of other widths, such as `f16vec2`.
    pub(super) fn is_of_other_width(name: &str) -> bool {
        let (kind, rest) = name.split_at(name.find(|c: char| c.is_ascii_digit()).unwrap_or(0));
        let shape = ["8", "16", "32", "64"].iter().find_map(|width| rest.strip_prefix(width));
        shape.is_some_and(|shape| match kind {
            "float" | "int" | "uint" => shape == "_t",
            "f" | "i" | "u" => Self::named(shape).is_some(),
            _ => false,
        })
    }

    /// The built-in type of a name.
    pub(super) fn named(name: &str) -> Option<Self> {
        match name {
            "void" => Some(Self::Void),
            "atomic_uint" => Some(Self::Counter),
            _ if let Some(ty) = dialect::value_type(name) => Some(Self::Value(ty)),
            _ => match dialect::texture_type(name)? {
                DataType::Image(image) => Some(Self::Image(image.into())),
                DataType::Sampler(sampler) => Some(Self::Sampler(sampler.into())),
                _ => None,
            },
        }
    }
}

impl From<Type> for Ty {
    fn from(ty: Type) -> Self {
        Self::Value(ty)
    }
}

impl fmt::Display for Ty {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Void => f.write_str("void"),
            Self::Counter => f.write_str("atomic_uint"),
            Self::Struct(record) => f.write_str(&record.data.name),
            Self::Image(image) => f.write_str(&dialect::texture_name("image", image)),
            Self::Sampler(sampler) => f.write_str(&dialect::texture_name("sampler", sampler)),
            Self::Value(ty) => f.write_str(&dialect::type_name(*ty)),
            Self::Texture(texture) => f.write_str(&dialect::texture_name("texture", texture)),
            Self::State { shadow } => {
                f.write_str(if *shadow { "samplerShadow" } else { "sampler" })
            }
            Self::Array(..) | Self::Specialized(..) => {
                write!(f, "{}", self.element())?;
                let mut level = self;
                while let Some(element) = level.array_element() {
                    write!(
                        f,
                        "[{}]",
                        level.length().map(|length| length.to_string()).unwrap_or_default()
                    )?;
                    level = element;
                }
                Ok(())
            }
        }
    }
}
