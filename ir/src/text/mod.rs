//! The `.kir` language: what people write, and what [`print()`] gives for any kernel.
//!
//! ```
//! use kerneline_ir::text::{self, Specialization};
//!
//! let source = "
//!     kernel scale<T = f32>(x: mut T[n], factor: T) {
//!         forall i in 0..n { x[i] *= factor; }
//!     }";
//! let scale = &text::parse(source, 0)?[0];
//! let mut integers = Specialization::default();
//! integers.set(scale.signature(), "T", "i32")?;
//! let printed = text::print(&scale.instantiate(&integers)?[0]);
//! assert!(printed.contains("x: mut i32[n]"));
//! assert_eq!(text::print(&text::read(&printed)?), printed);
//! # Ok::<(), kerneline_ir::Diagnostic>(())
//! ```

pub(crate) mod ast;
mod definition;
mod lexer;
mod lower;
mod parser;
mod printer;
mod signature;
#[cfg(test)]
pub(crate) mod tests;
pub(crate) mod words;

pub use definition::{Definition, Prefetch, Specialization};
pub use printer::print;
pub use signature::{
    ArrayOrder, ArrayParam, Axis, Element, Layout, Param, ParamKind, Signature, TypeParam,
};

use crate::{Diagnostic, ImageFormat, Kernel, Span, TextureOp};

type Result<T = ()> = std::result::Result<T, Diagnostic>;

/// Reads the kernels of a file, of which there is at least one. `file` goes into the spans.
///
/// # Errors
/// The first mistake in the syntax or in a signature. Bodies are checked by
/// [`Definition::instantiate`], since their types depend on the specialization.
pub fn parse(text: &str, file: u32) -> Result<Vec<Definition>> {
    parse_with(text, file, Glossary::default())
}

/// What the names of a target language mean. A text may quote those in place of its own words.
#[derive(Clone, Copy, Debug)]
pub struct Glossary {
    /// For `image<f32, d2, "NAME">`.
    pub format: fn(&str) -> Option<ImageFormat>,
    /// For `sample_with<T>("NAME", sampler, ...)`.
    pub texture_op: fn(&str) -> Option<TextureOp>,
}

impl Default for Glossary {
    fn default() -> Self {
        Self { format: |_| None, texture_op: |_| None }
    }
}

/// Like [`parse`], for a text that may quote a target's names.
///
/// # Errors
/// As for [`parse`].
pub fn parse_with(text: &str, file: u32, glossary: Glossary) -> Result<Vec<Definition>> {
    let mut refuse = |_: &str, span| fail(span, "a text that stands in no file can't import one");
    parse_importing(text, file, glossary, &mut refuse)
}

/// Gives the number and the text of the file that an `import` at some place names, or `None` if that
/// file has been read before.
pub type Importer<'a> = dyn FnMut(&str, Span) -> Result<Option<(u32, String)>> + 'a;

/// Like [`parse_with`], for a text that may import others. Their kernels can only be called.
///
/// # Errors
/// As for [`parse`], and those of the importer.
pub fn parse_importing(
    text: &str,
    file: u32,
    glossary: Glossary,
    importer: &mut Importer,
) -> Result<Vec<Definition>> {
    let (items, kernels) = parser::parse_file(text, file, glossary, importer)?;
    let items = std::sync::Arc::new(items);
    kernels.into_iter().map(|kernel| Definition::new(items.clone(), kernel)).collect()
}

/// Reads a text of one kernel with one dispatch, such as [`print()`] gives, as file 0.
///
/// # Errors
/// The first mistake, or that the text has several dispatches.
pub fn read(text: &str) -> Result<Kernel> {
    let mut kernels = Vec::new();
    for definition in parse(text, 0)? {
        kernels.extend(definition.instantiate(&Specialization::default())?);
    }
    match <[Kernel; 1]>::try_from(kernels) {
        Ok([kernel]) => Ok(kernel),
        Err(all) => fail(Span::NONE, format!("expected one dispatch, found {}", all.len())),
    }
}

fn fail<T>(span: Span, message: impl Into<String>) -> Result<T> {
    Err(Diagnostic::error(span, message))
}

/// Runs one level of a recursion, on more stack if the caller's thread has little left.
pub(crate) fn with_stack<T>(work: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(256 << 10, 4 << 20, work)
}
