//! A generated kernel's GLSL, read again, keeps its results and its addresses.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    kerneline_fuzz::check_generated(bytes, kerneline_testgen::properties::glsl_read_again);
});
