//! The tuner and its schedule files. Which schedule wins is up to the clock, so no test asks.

use std::time::Duration;

use kerneline::ir::interpret::Data;
use kerneline::runtime::{Api, Order, Reference};
use kerneline::{Gpu, Language, Level, Limit, Module, Options, SavedSchedule, Source, args};

use crate::caches::cached_in;
use crate::dispatcher::{MATMUL, counting, product};
use crate::support;

const SAMPLE: &str = include_str!("../formats/v1.schedule");

fn module(text: &str) -> Module {
    kerneline::read(&Source::new("test.kir", Language::Kir, text), &Options::default()).unwrap()
}

#[test]
fn the_first_version_of_the_file_still_reads() {
    let saved = SavedSchedule::read("v1", SAMPLE.replace('\n', "\r\n").as_bytes()).unwrap();
    assert_eq!(saved.to_string(), SAMPLE.split_once('\n').unwrap().1);
    let mut options = Options::default();
    options.limits.push((Limit::SharedBytes, 20_000));
    options.schedule.prefetches.push("b::8".parse().unwrap());
    saved.apply(&mut options);
    assert_eq!((options.level, options.gpu), (Level::O3, Some(Gpu::Nvidia)));
    assert_eq!(options.limits.last(), Some(&(Limit::SharedBytes, 20_000)));
    let choices = Vec::from_iter(options.schedule.choices().into_iter().map(|(_, value)| value));
    assert_eq!(choices, ["4sx4", "16x16", "b::8", "a:p:16"]);
}

#[test]
fn the_second_version_has_the_choices_for_programs() {
    let sample = include_str!("../formats/v2.schedule");
    let saved = SavedSchedule::read("v2", sample.as_bytes()).unwrap();
    assert_eq!(saved.to_string(), sample);
    let mut options = Options::default();
    options.schedule.lanes = Some(8);
    saved.apply(&mut options);
    let choices = Vec::from_iter(options.schedule.choices().into_iter().map(|(_, value)| value));
    assert_eq!(choices, ["off", "8", "512"]);
}

#[test]
fn a_wrong_schedule_is_refused_at_its_line() {
    let wrong = [
        ("schedule 1", "schedule 3", "s:2:1", "versions 1 and 2, not 3"),
        ("kerneline-schedule 1\n", "", "s:2:1", "starts with"),
        ("4sx4", "4sx0", "s:10:1", "`0` is no whole number"),
        ("nvidia", "abacus", "s:4:1", "none of generic"),
        ("level 3", "lanes 0", "s:3:1", "above 0"),
        ("level 3", "level", "s:3:1", "expected `level`"),
    ];
    for (old, new, place, cause) in wrong {
        let error =
            SavedSchedule::read("s", SAMPLE.replace(old, new).as_bytes()).unwrap_err().to_string();
        assert!(error.contains(place) && error.contains(cause), "{error}");
    }
}

#[test]
fn the_winner_is_no_slower_than_the_default_and_its_file_repeats_it() {
    let Some(device) = support::device(Api::Es) else { return };
    let matmul = module(MATMUL);
    let mut data = Data::default();
    data.set("m", 37).set("k", 19).set("n", 41).fill(&matmul.kernel, 0);
    let mut heard = 0;
    let tuning = device
        .tune(&matmul, &Options::default(), &data, Duration::from_secs(1), |_| heard += 1)
        .unwrap();
    assert!(tuning.time <= tuning.untuned);
    assert_eq!(heard, tuning.trials.len());
    assert!(tuning.trials.iter().all(|trial| trial.outcome.is_ok()), "{:?}", tuning.trials);

    let mut later = Options::default();
    later.target = Some(device.info().glsl);
    SavedSchedule::read("saved", tuning.best.to_string().as_bytes()).unwrap().apply(&mut later);
    assert!(tuning.pipeline.glsl().eq(device.compile(&matmul, &later).unwrap().glsl()));
}

#[test]
fn the_check_of_candidates_tells_rounding_from_a_fault() {
    let Some(device) = support::device(Api::Es) else { return };
    let text = |factor: &str, step: &str| {
        format!(
            "kernel k(x: mut f32[n], y: mut i32[n]) {{ forall i in 0..n {{ x[i] *= {factor}; y[i] += {step}; }} }}"
        )
    };
    let pipeline =
        |factor, step| device.compile(&module(&text(factor, step)), &Options::default()).unwrap();
    let original = module(&text("3.0", "2000000000"));
    let data = Data::sample(&original.kernel, 1);
    let reference = Reference::new(&original, &pipeline("3.0", "2000000000"), &data).unwrap();
    let difference = |factor, step| reference.difference(&pipeline(factor, step)).unwrap();
    assert!(difference("3.01", "2000000000").unwrap().contains("of `x`"));
    assert!(difference("3.0", "2000000001").unwrap().contains("of `y`"));
    assert_eq!(difference("3.000001", "2000000000"), None);
}

#[test]
fn beyond_the_interpreter_s_sample_the_original_form_is_the_reference() {
    let Some(device) = support::device(Api::Es) else { return };
    let fill = |value: &str| {
        module(&format!("kernel k(y: mut i32[n]) {{ forall i in 0..n {{ y[i] = {value}; }} }}"))
    };
    let form = |value| device.compile(&fill(value), &Options::default()).unwrap();
    let (original, mut data) = (fill("i"), Data::default());
    data.set("n", 1_500_000).fill(&original.kernel, 0);
    let reference = |value| Reference::within(&original, &form(value), &data, Duration::ZERO);
    let wrong = reference("min(i, n - 2)").unwrap_err().to_string();
    assert!(wrong.contains("interpreter: word 1499999 of `y` is 1499998"), "{wrong}");
    let right = reference("i").unwrap();
    assert!(!right.is_interpreted());
    assert_eq!(right.difference(&form("i")).unwrap(), None);
    let once_a_group = form("i + i32(i % 128 == 5 && i > 1000 && i < 9000)");
    assert!(right.difference(&once_a_group).unwrap().is_some());
}

#[test]
fn a_kernel_whose_atomics_pick_addresses_can_be_tuned() {
    let Some(device) = support::device(Api::Es) else { return };
    let compaction = module(
        "kernel k(x: f32[n], y: mut f32[n], count: mut i32[]) {
            forall { count[] = 0; }
            forall i in 0..n { if x[i] > 0.0 { y[atomic_add(count[], 1)] = x[i]; } }
        }",
    );
    let mut data = Data::default();
    data.set("n", 3000);
    data.fill(&compaction.kernel, 0);
    let mut options = Options::default();
    options.schedule.coarsening = Some("4".parse().unwrap());
    let tuning = device.tune(&compaction, &options, &data, Duration::ZERO, |_| ()).unwrap();
    assert!(tuning.is_interpreted && tuning.trials.iter().all(|trial| trial.outcome.is_ok()));
}

#[test]
fn tuning_on_first_use_runs_once_and_leaves_the_arguments_alone() {
    let folder = tempfile::tempdir().unwrap();
    let accumulate = MATMUL.replace("c[i, j] = 0.0;", "");
    for tunings in [1, 0] {
        let Some(device) = support::open(&cached_in(folder.path())) else { return };
        let (a, b) =
            (counting(&device, &[9, 5], Order::C), counting(&device, &[5, 7], Order::Fortran));
        for _ in 0..2 {
            let kernel =
                device.kernel(&accumulate).unwrap().tune_on_first_use(Duration::from_millis(200));
            let c = device.zeros::<f32>(&[9, 7]).unwrap();
            kernel.launch(args![a, b, c]).unwrap();
            assert_eq!(c.to_vec::<f32>().unwrap(), product(&a, &b));
        }
        assert_eq!(device.counters().tunings, tunings);
        assert_eq!(device.counters().compilations > 0, tunings > 0);
    }
}
