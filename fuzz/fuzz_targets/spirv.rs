//! Any bytes as SPIR-V, to GLSL and to SPIR-V.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    kerneline_fuzz::check_source(kerneline::Language::SpirV, bytes);
    kerneline_fuzz::check_drop_in(kerneline::Language::SpirV, bytes);
});
