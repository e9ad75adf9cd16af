//! Any bytes as WGSL.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    kerneline_fuzz::check_source(kerneline::Language::Wgsl, bytes);
    kerneline_fuzz::check_drop_in(kerneline::Language::Wgsl, bytes);
});
