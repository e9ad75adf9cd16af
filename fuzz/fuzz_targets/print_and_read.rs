//! A generated kernel prints as `.kir` that reads back, before and after the passes.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    kerneline_fuzz::check_generated(bytes, kerneline_testgen::properties::print_and_read);
});
