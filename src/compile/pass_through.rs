//! The safety net: GLSL that may be valid, but that the IR can't model, goes out as it came in.

use std::sync::Arc;

use kerneline_ir::Severity;
use kerneline_passes::Report;

use crate::back::glsl::Names;
use crate::front::glsl::{self, Verbatim};
use crate::{Error, Message, Options, Output, Shader};

/// The output for a GLSL shader whose reading has ended in `error`, or that error after all.
pub(crate) fn pass_through(error: Error, options: &Options) -> Result<Output, Error> {
    let (cause, sources) = (error.message().diagnostic(), error.message().shared_sources());
    if cause.severity != Severity::Unsupported || options.strict {
        return Err(error);
    }
    let Some(Verbatim { text, version, includes }) = glsl::verbatim(&sources, options) else {
        return Err(error);
    };
    // A host that relies on `--set` would leave the uniform without a value.
    let obstacles = [
        ("--target", options.target.is_some_and(|target| target != version)),
        ("--set", !options.set.is_empty()),
    ];
    if let Some((flag, _)) = obstacles.into_iter().find(|&(_, is_given)| is_given) {
        let advice = format!("without {flag}, the shader would be passed through unchanged");
        return Err(Error::at(cause.clone().help(advice), sources));
    }
    let mut warning = cause.clone().with_severity(Severity::Warning);
    warning.message = format!("passed through unchanged: {}", cause.message);
    let (report, names) = (Report::default(), Names::default());
    Ok(Output {
        shaders: vec![Shader { glsl: text, version, kernel: None, report, names }],
        warnings: vec![Message::new(warning, Arc::clone(&sources))],
        includes,
        frozen: Vec::new(),
        sources,
    })
}
