//! The properties of generated kernels, each on a few seeds.
//!
//! `KERNELINE_SEEDS=START..END` replaces the seeds, for a longer search.

use kerneline::ir::{Input, InstKind, Kernel, Launch};
use kerneline::{Coarsening, Gpu, Level, Shader};
use kerneline_testgen::properties::{self, Outcome, ROUTES};
use kerneline_testgen::{Case, Finding, Flavor, Program, bytes_of_seed, check_seed, every_setting};

use crate::shader_file::{ShaderFile, files_in};
use crate::support;

fn check<T>(
    usual: std::ops::Range<u64>,
    flavor: Flavor,
    property: impl Fn(&Case) -> Result<T, Finding>,
) -> Vec<T> {
    support::seeds(usual).map(|seed| check_seed(seed, flavor, &property).unwrap()).collect()
}

#[test]
fn the_passes_keep_their_promises_and_remove_loads() {
    let (mut before, mut after) = (0, 0);
    for outcome in check(0..150, Flavor::Any, properties::differential) {
        if let Outcome::Optimized { comparison, .. } = outcome {
            before += comparison.before.total().loads;
            after += comparison.after.total().loads;
        }
    }
    assert!(after * 4 < before * 3, "{after} of {before} loads are left");
}

#[test]
fn the_passes_keep_their_promises_under_every_setting() {
    check(200..204, Flavor::Any, |case| {
        every_setting(case)
            .iter()
            .try_for_each(|variant| properties::differential(variant).map(drop))
    });
}

/// Chance seldom gives a pass for shaders the level, the profile and the kernel that it needs. So this
/// checks kernels that `suit` it until it has fired twice, or all of them in a longer search.
fn check_until_it_says(words: &str, gpu: Gpu, suit: impl Fn(&Kernel) -> bool) {
    const USUAL: std::ops::Range<u64> = 0..20_000;
    let seeds = support::seeds(USUAL);
    let enough = if seeds == USUAL { 2 } else { usize::MAX };
    let fires = |&seed: &u64| {
        let outcome = check_seed(seed, Flavor::Any, |case| {
            let mut case = case.clone();
            let settings = &mut case.settings;
            (settings.level, settings.gpu, settings.explain) = (Level::O3, gpu, true);
            settings.schedule = Default::default();
            settings.schedule.coarsening =
                Some(Coarsening { factors: [1; 3], strided: [false; 3] });
            properties::differential(&case)
        });
        matches!(outcome.unwrap(), Outcome::Optimized { report, .. }
            if report.remarks.iter().any(|remark| remark.reason.contains(words)))
    };
    let suited = seeds.filter(|&seed| {
        let kernel = Case::new(&bytes_of_seed(seed), Flavor::Any).kernel;
        kernel.launch == Launch::Groups && suit(&kernel)
    });
    assert!(suited.filter(fires).take(enough).count() > 0, "no kernel has `{words}`");
}

fn has(kernel: &Kernel, is_meant: fn(&InstKind) -> bool) -> bool {
    kernel.walk(kernel.body).any(|inst| is_meant(&kernel[inst].kind))
}

#[test]
fn the_passes_for_shaders_fire_and_keep_the_promises() {
    for words in ["summed up", "a copy of"] {
        check_until_it_says(words, Gpu::Nvidia, |kernel| {
            has(kernel, |kind| matches!(kind, InstKind::Atomic(..)))
        });
    }
    check_until_it_says("load together", Gpu::Nvidia, |kernel| {
        has(kernel, |kind| matches!(kind, InstKind::Input(Input::GroupCount(_))))
    });
    check_until_it_says("one invocation does it", Gpu::Llvmpipe, |kernel| {
        kernel.workgroup.iter().product::<u32>() > 8
            && kernel.memories.values().any(|data| data.name == "sum")
    });
}

#[test]
fn buffers_may_lie_over_each_other_wherever_that_makes_no_race() {
    let mut seen = kerneline_testgen::Overlapping::default();
    support::seeds(0..16).for_each(|seed| seen.check(seed).unwrap());
    assert!(
        seen.versioned * 5 > seen.kernels && seen.versioned_launches > seen.kernels,
        "{seen:?}"
    );
}

#[test]
fn kernels_come_back_through_each_writer_and_reader() {
    for (route, start) in ROUTES.iter().zip((300..).step_by(20)) {
        check(start..start + 16, route.flavor, route.check);
    }
}

#[test]
fn mutants_of_real_shaders_keep_their_results() {
    let files = ["cases/straight", "cases/loops", "cases/language"].into_iter().flat_map(files_in);
    let mut checked = 0;
    for (path, start) in files.zip((0..).step_by(2)) {
        let ShaderFile { original, data, .. } = ShaderFile::open(&path);
        for seed in support::seeds(start..start + 2) {
            let mutant = Case::mutant(&original, &data, &bytes_of_seed(seed)).unwrap();
            let Some(case) = mutant else { continue };
            checked += 1;
            if let Err(finding) = properties::differential(&case) {
                panic!("{}, seed {seed}: {finding}\n{case}", path.display());
            }
        }
    }
    assert!(checked > 50, "only {checked} mutants were checked");
}

/// Checks a case's shader, and the one at `-O0`, which has all that the passes would remove.
fn check_shaders(
    case: &Case,
    holds: impl Fn(&Shader) -> Result<(), Finding>,
) -> Result<(), Finding> {
    let mut plain = case.clone();
    plain.settings.level = Level::O0;
    for shader in [properties::emit(&plain)?, properties::emit(case)?].into_iter().flatten() {
        holds(&shader).map_err(|it| Finding::new(it.kind, it.details + "\n" + &shader.glsl))?;
    }
    Ok(())
}

#[test]
fn glslang_accepts_the_emitted_glsl() {
    check(500..506, Flavor::Any, |case| {
        check_shaders(case, |shader| {
            support::assert_valid_glsl(&shader.glsl);
            Ok(())
        })
    });
}

#[cfg(feature = "runtime")]
#[test]
fn a_driver_agrees_with_the_interpreter() {
    use kerneline::runtime::Api;

    let [Some(es), Some(desktop)] = [Api::Es, Api::Desktop].map(support::device) else { return };
    let agrees = |case: &Case| {
        check_shaders(case, |shader| {
            let device = if shader.version.es { &es } else { &desktop };
            if shader.glsl.matches(" buffer ").count()
                > device.info().limits.storage_blocks as usize
            {
                return Ok(());
            }
            let found = support::run_shader(device, shader, &case.data)
                .map_err(|error| Finding::new("the driver refuses it", error))?;
            kerneline_testgen::host::judge_driver(&case.kernel, &case.data, &found)
                .map_err(|cause| Finding::new("the driver's results differ", cause))
        })
    };
    check(600..616, Flavor::Portable, agrees);
    check(620..628, Flavor::Sized, agrees);
}

#[test]
fn programs_leave_the_same_after_fusion_and_reduction() {
    let reports = support::seeds(0..80).flat_map(|seed| {
        Program::new(&bytes_of_seed(seed)).check().unwrap_or_else(|failure| panic!("{failure}"))
    });
    let reasons =
        String::from_iter(reports.flat_map(|report| report.remarks).map(|remark| remark.reason));
    for words in ["is fused", "not fused", "summed up", "a copy of", "share each long row"] {
        assert!(reasons.contains(words), "no program has `{words}`");
    }
}

#[test]
fn chains_of_filters_leave_the_same_after_fusion() {
    let reports = support::seeds(0..16).flat_map(|seed| {
        Program::of_filters(&bytes_of_seed(seed))
            .check()
            .unwrap_or_else(|failure| panic!("{failure}"))
    });
    let reasons =
        String::from_iter(reports.flat_map(|report| report.remarks).map(|remark| remark.reason));
    for words in ["keeps its texel", "needs no memory", "may touch this element"] {
        assert!(reasons.contains(words), "no chain has `{words}`");
    }
}

#[cfg(feature = "runtime")]
#[test]
fn a_driver_runs_programs_as_the_interpreter_does() {
    use kerneline::runtime::{Api, Workload};
    use kerneline::{Language, Options, Source};

    let Some(device) = support::device(Api::Es) else { return };
    for seed in support::seeds(100..112) {
        let (case, mut options) = (Program::new(&bytes_of_seed(seed)), Options::default());
        (options.level, options.gpu, options.fast_math) =
            (Level::O3, Some(case.settings.gpu), true);
        options.schedule = case.settings.schedule.clone();
        let (program, data) = case.lower();
        let mut expected = data.clone();
        kerneline::ir::interpret::run(&program, &mut expected, &Default::default()).unwrap();
        let module =
            kerneline::read(&Source::new("program.kir", Language::Kir, &*case.text), &options)
                .unwrap();
        let workload = Workload::new(&device, &data).unwrap();
        workload.run(&device.compile(&module, &options).unwrap()).unwrap();
        let found = workload.download().unwrap();
        assert_eq!(case.difference(&program, &expected, &found), None, "{case}");
    }
}
