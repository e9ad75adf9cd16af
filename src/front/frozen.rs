//! Specialization constants and overrides that were compiled in at their defaults.

use kerneline_ir::{Constant, Diagnostic, Scalar, Span};

/// A constant that the source leaves to the host, and that [`Options::set`](crate::Options::set)
/// gave no value. The output has its default, and the host can no longer change it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Frozen {
    /// Its name, unless a SPIR-V module has none for it.
    pub name: Option<String>,
    /// Its `SpecId` or `@id`.
    pub id: Option<u32>,
    /// The default.
    pub value: Constant,
}

impl Frozen {
    /// One warning for all of a module's.
    pub(crate) fn warning(all: &[Self]) -> Option<Diagnostic> {
        let list = Vec::from_iter(all.iter().map(Self::describe)).join(", ");
        let cause = format!("frozen at the default, so that no host can change it: {list}");
        let advice = "`--set NAME=VALUE` compiles a value in, and takes an id for the name";
        (!all.is_empty()).then(|| Diagnostic::warning(Span::NONE, cause).help(advice))
    }

    pub(crate) fn lacks_value(name: &str, span: Span) -> Diagnostic {
        Diagnostic::error(span, format!("the override `{name}` has no value"))
            .help(format!("give it one with --set {name}=VALUE"))
    }

    fn describe(&self) -> String {
        let value = match self.value.ty().scalar {
            Scalar::Bool => (self.value.int(0) != 0).to_string(),
            Scalar::Sint(_) | Scalar::Uint(_) | Scalar::Pointer(_) | Scalar::Matrix(_) => {
                self.value.wide(0).to_string()
            }
            Scalar::F16 | Scalar::F32 => format!("{:?}", self.value.float(0) as f32),
            Scalar::F64 => format!("{:?}", self.value.float(0)),
        };
        match &self.name {
            Some(name) => format!("`{}` = {value}", name.escape_debug()),
            None => format!("id {} = {value}", self.id.unwrap_or_default()),
        }
    }
}
