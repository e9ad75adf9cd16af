//! A generated kernel keeps its results and its addresses through the passes.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    kerneline_fuzz::check_generated(bytes, kerneline_testgen::properties::differential);
});
