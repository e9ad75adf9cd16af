//! Writes the text of a shader.

mod expression;
mod header;
mod interface;
mod statement;
mod text;

use kerneline_ir::{Constant, Diagnostic, Kernel, Memory, Precision, Type};

use super::features::Target;
use super::names::Names;
use super::tree::{Graph, Stmt};
use crate::Dialect;
use crate::dialect::precision_name;
#[cfg(feature = "naga")]
pub(crate) use header::launch_notes;
use text::Text;

/// All that has been decided about a shader.
pub(super) struct Listing<'a> {
    pub kernel: &'a Kernel,
    /// The memories to declare.
    pub declared: &'a [Memory],
    pub names: &'a Names,
    pub graph: &'a Graph,
    pub body: &'a [Stmt],
    /// How the code spells a constant.
    pub literal: fn(&Constant) -> String,
}

impl Listing<'_> {
    fn type_name(&self, ty: Type) -> String {
        self.names.type_name(self.kernel, ty)
    }

    /// A value's type, with its precision unless that goes without saying.
    fn qualified_type(&self, ty: Type, precision: Precision) -> String {
        match precision {
            Precision::Low | Precision::Medium if ty.scalar.is_word() => {
                format!("{} {}", precision_name(precision), self.type_name(ty))
            }
            _ => self.type_name(ty),
        }
    }
}

pub(super) fn print(
    listing: &Listing,
    dialect: &Dialect,
    target: &mut Target,
) -> Result<String, Diagnostic> {
    // The declarations come first, since they may need extensions too.
    let mut code = Text::default();
    let locals = interface::declare(listing, target, &mut code);
    statement::main(listing, &locals, target.version.es, &mut code);
    let header = header::header(listing, dialect, target)?;
    Ok(header + &code.finish())
}
