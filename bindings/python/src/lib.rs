//! The module `kerneline._native`: what the Python package needs of the compiler and the runtime.
//!
//! The package turns functions into `.kir` and NumPy arrays into words. This crate knows neither.

mod array;
mod device;
mod dispatcher;
mod error;
mod interpret;
mod options;
mod program;

use pyo3::prelude::*;

#[pymodule(name = "_native")]
mod native {
    use std::ffi::OsString;
    use std::process::ExitCode;

    use kerneline::{Language, Source};
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::array::{Buffer, View};
    #[pymodule_export]
    use crate::device::Device;
    #[pymodule_export]
    use crate::dispatcher::Dispatcher;
    use crate::error::raise;
    use crate::options::Choices;
    #[pymodule_export]
    use crate::program::{Program, read};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    /// The shaders and the warnings for a source, whose name tells its language.
    #[pyfunction]
    fn optimize(
        py: Python,
        name: &str,
        bytes: &[u8],
        choices: Choices,
    ) -> PyResult<(Vec<String>, Vec<String>)> {
        let language = Language::of_path(name).unwrap_or(Language::Glsl);
        let (source, options) = (Source::new(name, language, bytes), choices.options()?);
        let output = py.detach(|| kerneline::compile(&source, &options)).map_err(raise)?;
        let warnings = output.warnings.iter().map(ToString::to_string).collect();
        Ok((output.files().iter().map(|shader| shader.text().into()).collect(), warnings))
    }

    /// Runs `glsl-dump`, and returns its exit code.
    #[pyfunction]
    fn command(py: Python, arguments: Vec<OsString>) -> u8 {
        let code = py.detach(|| kerneline_command::run(arguments));
        (0..=u8::MAX).find(|&number| ExitCode::from(number) == code).unwrap_or(1)
    }
}
