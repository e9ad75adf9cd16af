//! The safety net: a shader that may be valid, but that the IR can't model, goes out as it came in.

use std::sync::Arc;

use kerneline_ir::{Diagnostic, Severity};
use kerneline_passes::Report;

use crate::back::glsl::Names;
use crate::front::{self, glsl, glsl::Verbatim};
use crate::{Error, Language, Message, Options, Output, Shader, Source, Version};

/// The output for a shader whose reading or writing has ended in `error`, or that error after all.
pub(crate) fn pass_through(
    error: Error,
    source: &Source,
    options: &Options,
) -> Result<Output, Error> {
    let (cause, sources) = (error.message().diagnostic(), error.message().shared_sources());
    if cause.severity != Severity::Unsupported || options.strict || options.wgsl {
        return Err(error);
    }
    let (mut spirv, mut verbatim) = (Vec::new(), None);
    match (source.language, options.spirv) {
        (Language::Glsl, false) => verbatim = glsl::verbatim(&sources, options),
        (Language::SpirV, true) => spirv = front::spirv::words(&source.bytes).unwrap_or_default(),
        _ => {}
    }
    let binary = || Verbatim { text: String::new(), version: Version::GL450, includes: Vec::new() };
    let Some(Verbatim { text, version, includes }) = verbatim.or((!spirv.is_empty()).then(binary))
    else {
        return Err(error);
    };
    // Each Vulkan takes the SPIR-V of all before it.
    let is_too_new =
        |(major, minor)| spirv.get(1) > Some(&u32::from_be_bytes([0, major, minor, 0]));
    // A host that relies on `--set` would leave the uniform without a value.
    let obstacles = [
        ("--target", options.target.is_some_and(|target| target != version)),
        (
            "--target",
            options.vulkan.map(crate::dialect::spirv::version_for).is_some_and(is_too_new),
        ),
        ("--set", !options.set.is_empty()),
    ];
    if let Some((flag, _)) = obstacles.into_iter().find(|&(_, is_given)| is_given) {
        let advice = format!("without {flag}, the shader would be passed through unchanged");
        return Err(Error::at(cause.clone().help(advice), sources));
    }
    let (report, names) = (Report::default(), Names::default());
    Ok(Output {
        shaders: vec![Shader {
            glsl: text,
            spirv,
            wgsl: String::new(),
            version,
            kernel: None,
            report,
            names,
        }],
        warnings: vec![Message::new(as_warning(cause), Arc::clone(&sources))],
        includes,
        frozen: Vec::new(),
        sources,
        is_one_file: false,
    })
}

pub(super) fn as_warning(cause: &Diagnostic) -> Diagnostic {
    let mut warning = cause.clone().with_severity(Severity::Warning);
    warning.message = format!("passed through unchanged: {}", cause.message);
    warning
}
