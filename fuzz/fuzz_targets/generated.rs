//! A generated kernel or program keeps its results. The first byte chooses its way through the compiler.

#![no_main]

use kerneline_testgen::properties::ROUTES;
use kerneline_testgen::{Program, shrink};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((&first, bytes)) = bytes.split_first() else { return };
    let way = usize::from(first) % (ROUTES.len() + 2);
    let failure = match ROUTES.get(way) {
        Some(route) => shrink(bytes, route.flavor, route.check).map(|it| it.to_string()),
        None if way == ROUTES.len() => Program::new(bytes).check().err(),
        None => Program::of_filters(bytes).check().err(),
    };
    failure.inspect(|failure| panic!("{failure}"));
});
