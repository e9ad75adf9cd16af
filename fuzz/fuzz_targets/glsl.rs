//! Any bytes as GLSL, for the preprocessor and the parser.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // A made-up `#include` could open any file of this machine.
    if !kerneline_fuzz::mentions(bytes, &["include"]) {
        kerneline_fuzz::check_source(kerneline::Language::Glsl, bytes);
    }
});
