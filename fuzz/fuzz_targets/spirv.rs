//! Any bytes as SPIR-V.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    kerneline_fuzz::check_source(kerneline::Language::SpirV, bytes);
});
