//! What the fuzz targets share.

use kerneline::{Language, Level, Options, Source, Version};
use kerneline_testgen::properties;

/// Compiles any bytes. An error is fine; a shader must print as `.kir` and as GLSL that read again.
///
/// # Panics
/// If the compiler does, or writes what it can't read.
pub fn check_source(language: Language, bytes: &[u8]) {
    // The length chooses the options, so that a finding's file is also an input for `glsl-dump`.
    let mut options = Options::default();
    options.level = [Level::O2, Level::O0, Level::O3][bytes.len() % 3];
    options.target = [None, Some(Version::GL450)][bytes.len() % 2];
    options.fast_math = bytes.len().is_multiple_of(7);
    options.explain = bytes.len().is_multiple_of(5);
    let output = match kerneline::compile(&Source::new("input", language, bytes), &options) {
        Ok(output) => output,
        Err(error) => return assert!(!error.to_string().is_empty()),
    };
    assert!(output.warnings.iter().all(|warning| !warning.to_string().is_empty()));
    assert!(!output.to_json().is_empty());
    for shader in output.shaders {
        let Some(kernel) = shader.kernel else { continue };
        properties::read_back(&kernel).unwrap();
        // Only in `.kir` can a foreign name, or a texture's operands, be what GLSL doesn't have.
        if language == Language::Kir && mentions(bytes, &["foreign", "sample_with", "texture_"]) {
            continue;
        }
        let again = Source::new("emitted.comp", Language::Glsl, shader.glsl.clone());
        if let Err(mistake) = kerneline::read(&again, &Options::default()) {
            panic!("the emitted GLSL doesn't read: {mistake}\n{}", shader.glsl);
        }
    }
}

/// Compiles any bytes from SPIR-V to SPIR-V, or from WGSL to WGSL. An error is fine; a module that we
/// write must read again.
///
/// # Panics
/// If the compiler does, or writes what it can't read.
pub fn check_drop_in(language: Language, bytes: &[u8]) {
    let mut options = Options::default();
    options.level = [Level::O2, Level::O0, Level::O3][bytes.len() % 3];
    (options.spirv, options.wgsl) = (language == Language::SpirV, language == Language::Wgsl);
    options.explain = bytes.len().is_multiple_of(5);
    let output = match kerneline::compile(&Source::new("input", language, bytes), &options) {
        Ok(output) => output,
        Err(error) => return assert!(!error.to_string().is_empty()),
    };
    for shader in output.shaders.iter().filter(|shader| shader.kernel.is_some()) {
        let again = Source::new("emitted", language, shader.to_bytes());
        options.entry = shader.kernel.as_ref().map(|kernel| kernel.name.clone());
        if let Err(mistake) = kerneline::read(&again, &options) {
            panic!("the emitted module doesn't read: {mistake}");
        }
    }
}

/// Whether a text has one of some words, also in UTF-16 or across continued lines.
pub fn mentions(bytes: &[u8], words: &[&str]) -> bool {
    let kept: Vec<u8> = bytes.iter().copied().filter(|byte| !b"\0\\\r\n".contains(byte)).collect();
    words.iter().any(|word| kept.windows(word.len()).any(|window| window == word.as_bytes()))
}
