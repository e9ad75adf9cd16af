//! An input to the compiler: its bytes, its name and its language.

use std::io::Read;
use std::path::Path;

use kerneline_ir::{Diagnostic, Sources, Span};

use crate::Error;
use crate::input::decode;

/// A language that Kerneline reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Language {
    /// Kerneline's own kernel language, which is also the text form of its IR.
    Kir,
    /// A GLSL compute shader.
    Glsl,
    /// WGSL. It needs the feature `naga`.
    Wgsl,
    /// A SPIR-V binary.
    SpirV,
}

impl Language {
    /// The extensions that [`of_path`](Self::of_path) knows, for messages.
    #[doc(hidden)]
    pub const EXTENSIONS: &str = ".kir, .comp, .glsl, .cs, .wgsl and .spv";

    /// The language that a file's extension stands for, in upper or lower case.
    pub fn of_path(path: impl AsRef<Path>) -> Option<Self> {
        match path.as_ref().extension()?.to_str()?.to_ascii_lowercase().as_str() {
            "kir" => Some(Self::Kir),
            // The GLSL reader is the one to say that other stages are not handled.
            "comp" | "glsl" | "cs" | "vert" | "frag" | "geom" | "tesc" | "tese" => Some(Self::Glsl),
            "wgsl" => Some(Self::Wgsl),
            "spv" => Some(Self::SpirV),
            _ => None,
        }
    }
}

/// One shader or kernel file, as it was saved. Text is UTF-8, or UTF-16 with a byte-order mark.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Source {
    /// The name that messages show. `#include` takes it as a path.
    pub name: String,
    /// The language.
    pub language: Language,
    /// The contents.
    pub bytes: Vec<u8>,
}

impl Source {
    /// A source that is already in memory.
    pub fn new(name: impl Into<String>, language: Language, bytes: impl Into<Vec<u8>>) -> Self {
        Self { name: name.into(), language, bytes: bytes.into() }
    }

    /// The contents as the readers see them.
    pub fn text(&self) -> String {
        decode::text(&self.bytes)
    }

    /// Reads a file whose extension tells its language.
    ///
    /// # Errors
    /// The extension is unknown, or the file can't be read or is too large.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let language = Language::of_path(path).ok_or_else(|| {
            Error::new(format!(
                "`{}` has none of the extensions {}",
                path.display(),
                Language::EXTENSIONS
            ))
        })?;
        Self::open_as(path, language)
    }

    /// Reads a file in a given language.
    ///
    /// # Errors
    /// The file can't be read or is too large.
    pub fn open_as(path: impl AsRef<Path>, language: Language) -> Result<Self, Error> {
        let name = path.as_ref().display().to_string();
        let file = std::fs::File::open(path).map_err(|cause| unreadable(&name, &cause))?;
        Self::from_reader(name, language, file)
    }

    /// Reads a stream to its end.
    ///
    /// # Errors
    /// The stream fails or is too long.
    pub fn from_reader(
        name: impl Into<String>,
        language: Language,
        reader: impl Read,
    ) -> Result<Self, Error> {
        let name = name.into();
        let bytes = decode::read_limited(reader).map_err(|cause| unreadable(&name, &cause))?;
        Ok(Self { name, language, bytes })
    }
}

pub(crate) fn unreadable(name: &str, cause: &std::io::Error) -> Error {
    let mut sources = Sources::default();
    sources.add(name, String::new());
    let cause = Diagnostic::error(Span::NONE, format!("can't read `{name}`: {cause}"));
    Error::at(cause, sources.into())
}
