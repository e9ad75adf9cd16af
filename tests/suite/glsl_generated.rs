//! The GLSL of generated kernels: drivers must take it, and give the interpreter's results.
//!
//! `KERNELINE_SEEDS=FROM..TO` tries other seeds.

use std::ops::Range;

use kerneline::{Level, Module, Options, Shader, Version};
use kerneline_testgen::{Case, Finding, Flavor, check_seed};

use crate::support;

fn check_seeds(usual: Range<u64>, flavor: Flavor, property: impl Fn(&Case) -> Result<(), Finding>) {
    let seeds = std::env::var("KERNELINE_SEEDS").map_or(usual, |range| {
        let (from, to) = range.split_once("..").expect("KERNELINE_SEEDS is FROM..TO");
        from.parse().unwrap()..to.parse().unwrap()
    });
    seeds.for_each(|seed| check_seed(seed, flavor, &property).unwrap());
}

fn write(case: &Case, level: Level, version: Version) -> Result<Shader, Finding> {
    let mut options = Options::default();
    (options.level, options.target) = (level, Some(version));
    let output = Module::new(vec![case.kernel.clone()]).compile(&options);
    Ok(output.map_err(|error| Finding::new("it isn't written", error))?.shaders.remove(0))
}

#[cfg(feature = "runtime")]
#[test]
fn a_driver_agrees_with_the_interpreter() {
    use kerneline::ir::interpret;

    let Some(device) = support::device(kerneline::runtime::Api::Es) else { return };
    check_seeds(0..12, Flavor::Portable, |case| {
        let mut expected = case.data.clone();
        interpret::run(&case.kernel, &mut expected, &Default::default()).unwrap();
        for level in [Level::O0, Level::O2] {
            let shader = write(case, level, Version { number: 320, es: true })?;
            let fail = |kind, cause: String| Finding::new(kind, cause + "\n" + &shader.glsl);
            let found = support::run_shader(&device, &shader, &case.data)
                .map_err(|error| fail("the driver refuses it", error.to_string()))?;
            support::same_words(&expected, &found, 0.0)
                .map_err(|cause| fail("the driver's results differ", cause))?;
        }
        Ok(())
    });
}

#[test]
fn glslang_accepts_every_target() {
    check_seeds(0..4, Flavor::Any, |case| {
        for (level, number, es) in [(Level::O0, 310, true), (Level::O2, 430, false)] {
            support::assert_valid_glsl(&write(case, level, Version { number, es })?.glsl);
        }
        Ok(())
    });
}
