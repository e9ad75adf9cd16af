//! A generated kernel keeps its results and its addresses through the passes.

#![no_main]

use kerneline_testgen::{Flavor, properties::differential, shrink};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    kerneline_fuzz::check_generated(bytes, differential);
    if let Some(finding) = shrink(bytes, Flavor::Sized, differential) {
        panic!("{finding}");
    }
});
