//! Tells compute shaders from those of other stages, before parsing stumbles over their variables.

use std::path::Path;

use kerneline_ir::{Diagnostic, Span};

use super::Result;
use super::extensions::Language;
use super::token::{Class, Names, Token};
use super::ty::Ty;
use crate::dialect::is_vulkan_extension;

pub(super) const ONLY_COMPUTE: &str = "only compute shaders are handled";

/// The error for a word that compute shaders don't have.
pub(super) fn of_another(word: &str, span: Span) -> Diagnostic {
    Diagnostic::error(span, format!("`{word}` belongs to another stage: {ONLY_COMPUTE}"))
}

/// Whether a word is a built-in name of other stages alone.
pub(super) fn is_foreign_word(word: &str) -> bool {
    const VARIABLES: [&str; 8] =
        ["Position", "Point", "Vertex", "Instance", "Frag", "Front", "Tess", "Primitive"];
    const FUNCTIONS: [&str; 5] =
        ["dFd", "fwidth", "interpolateAt", "textureQueryLod", "EmitVertex"];
    match word.strip_prefix("gl_") {
        Some(rest) => VARIABLES.iter().any(|start| rest.starts_with(start)),
        None => FUNCTIONS.iter().any(|start| word.starts_with(start)),
    }
}

/// Whether a shader has a word or an extension that only Vulkan GLSL has. GL has `set = 0` too.
pub(super) fn is_for_vulkan(tokens: &[Token], names: &Names, language: &Language) -> bool {
    let text = |at: usize| tokens.get(at).map_or("", |token| &names[token.symbol]);
    let is_marker = |at: usize| match text(at) {
        "layout" => {
            let mut inside = (at + 1..).take_while(|&at| !matches!(text(at), ")" | "" | "layout"));
            inside.any(|at| match text(at) {
                "set" => {
                    text(at + 1) == "="
                        && (text(at + 2) != "0" || !matches!(text(at + 3), "," | ")"))
                }
                word => {
                    matches!(text(at - 1), "(" | ",")
                        && matches!(
                            word,
                            "push_constant"
                                | "constant_id"
                                | "local_size_x_id"
                                | "local_size_y_id"
                                | "local_size_z_id"
                        )
                }
            })
        }
        "uniform" => (at + 1..at + 3).any(|at| {
            tokens.get(at + 1).is_some_and(|next| next.class == Class::Word)
                && Ty::separate(text(at)).is_some()
        }),
        _ => false,
    };
    language.extensions.iter().any(|own| is_vulkan_extension(&own.name))
        || (0..tokens.len()).any(is_marker)
}

/// Refuses other stages. A compute shader that declares no workgroup size gets a warning.
pub(super) fn require_compute(
    tokens: &[Token],
    names: &Names,
    language: &Language,
    path: &str,
) -> Result<Option<Diagnostic>> {
    let start = Span { file: 0, start: 0, end: 0 };
    let is_size = |token: &Token| names[token.symbol].starts_with("local_size_");
    let has_size = tokens.iter().any(is_size);
    if !has_size {
        let mut depth = 0_usize;
        for token in tokens {
            match &names[token.symbol] {
                "(" | "{" => depth += 1,
                ")" | "}" => depth = depth.saturating_sub(1),
                word @ ("in" | "out" | "attribute" | "varying") if depth == 0 => {
                    return Err(of_another(word, token.span));
                }
                word if word.starts_with("gl_") && is_foreign_word(word) => {
                    return Err(of_another(word, token.span));
                }
                _ => {}
            }
        }
        let suffix = Path::new(path).extension().unwrap_or_default().to_ascii_lowercase();
        if let Some(suffix) =
            ["vert", "frag", "geom", "tesc", "tese"].iter().find(|&&stage| suffix == stage)
        {
            return Err(of_another(&format!(".{suffix}"), start));
        }
    }
    if !language.has_compute() {
        return Err(Diagnostic::error(
            start,
            format!("{ONLY_COMPUTE}, and this version of GLSL has none"),
        )
        .help("they need `#version 310 es`, `#version 430` or `GL_ARB_compute_shader`"));
    }
    Ok((!has_size).then(|| {
        Diagnostic::warning(start, "the shader declares no workgroup size, so it gets a size of 1")
            .help("a driver demands a line such as `layout(local_size_x = 64) in;`")
    }))
}
