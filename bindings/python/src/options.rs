//! The compiler's options, as the package states them.

use kerneline::{Gpu, Level, Options, Version};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

/// Each with its version of GLSL.
const TARGETS: &[(&str, Option<Version>)] = &[
    ("es310", Some(Version::ES310)),
    ("es320", Some(Version::ES320)),
    ("gl430", Some(Version::GL430)),
    ("gl450", Some(Version::GL450)),
    ("wgsl", None),
];

const LEVELS: &[(&str, Level)] =
    &[("0", Level::O0), ("1", Level::O1), ("2", Level::O2), ("3", Level::O3)];

/// The attributes of `kerneline._options.Options`.
#[derive(FromPyObject)]
pub struct Choices {
    level: i64,
    fast_math: bool,
    checks: bool,
    no_alias: bool,
    target: Option<String>,
    gpu: Option<String>,
    entry: Option<String>,
    constants: Vec<(String, String)>,
    defines: Vec<(String, String)>,
}

impl Choices {
    pub fn options(self) -> PyResult<Options> {
        let mut options = Options::default();
        options.level = choose("level", LEVELS, &self.level.to_string())?;
        let target = self.target.map(|word| choose("target", TARGETS, &word)).transpose()?;
        (options.target, options.wgsl) = (target.flatten(), target == Some(None));
        options.gpu = self.gpu.map(|word| choose("gpu", Gpu::NAMED, &word)).transpose()?;
        (options.fast_math, options.no_alias) = (self.fast_math, self.no_alias);
        (options.no_bounds_checks, options.entry) = (!self.checks, self.entry);
        (options.set, options.defines) = (self.constants, self.defines);
        Ok(options)
    }
}

fn choose<T: Copy>(option: &str, named: &[(&str, T)], word: &str) -> PyResult<T> {
    let found = named.iter().find(|&&(name, _)| name == word).map(|&(_, value)| value);
    found.ok_or_else(|| {
        let names = Vec::from_iter(named.iter().map(|&(name, _)| name)).join(", ");
        PyValueError::new_err(format!("`{option}` is one of {names}, not {word}"))
    })
}
