//! The settings that a generated kernel is optimized with.

use kerneline_ir::interpret::Data;
use kerneline_ir::{InstKind, Kernel, Launch};
use kerneline_passes::{Coarsening, Gpu, Level, Limits, Prefetch, Settings};

use crate::Case;
use crate::choices::Choices;
use crate::generate::SHAPE;

/// The most choices that [`choose`] makes.
pub(crate) const BYTES: usize = 20;

const GPUS: [Gpu; 5] = [Gpu::Generic, Gpu::Adreno, Gpu::Mali, Gpu::Nvidia, Gpu::Llvmpipe];

pub(crate) fn choose(choices: &mut Choices, kernel: &Kernel, data: &Data) -> Settings {
    let mut settings = Settings::default();
    settings.level =
        choices.weighted(&[(1, Level::O0), (9, Level::O1), (16, Level::O2), (6, Level::O3)]);
    settings.gpu = choices.pick(&GPUS);
    settings.no_alias = choices.percent(40) && has_distinct_bindings(data);
    settings.explain = choices.percent(10);
    settings.limits = choices.pick(&[Limits::ES, Limits::DESKTOP]);
    let known = choices.pick(&[0, 0, 0, 0, 0, 0, u8::MAX, 0b0101_0101, 0b1010_1010]);
    let uniforms = data.uniforms().enumerate().filter(|(at, _)| known >> (at % 8) & 1 == 1);
    settings.known = uniforms.map(|(_, (name, values))| (name.into(), values[0].clone())).collect();

    let coarsens = choices.percent(if settings.level == Level::O3 { 85 } else { 2 });
    let coarsening = Coarsening {
        factors: kernel.workgroup.map(|size| choices.pick(&factors(kernel, size))),
        strided: [(); 3].map(|()| choices.percent(40)),
    };
    settings.schedule.coarsening = coarsens.then_some(coarsening);
    let (staged, tile) =
        (choices.pick(&[0, 0, 0, 0, 1, 1, 2]), choices.pick(&[None, Some(2), Some(3), Some(4)]));
    let sweep = choices.percent(10).then(|| "i".to_owned());
    let arrays = inputs(kernel).into_iter().rev().take(staged);
    settings.schedule.prefetches = arrays.map(Prefetch::new).collect();
    for request in &mut settings.schedule.prefetches {
        (request.over, request.tile) = (sweep.clone(), tile);
    }
    // An array that any store may change can't be staged.
    settings.no_alias |= !settings.schedule.prefetches.is_empty() && has_distinct_bindings(data);
    let (resizes, width) = (choices.percent(15), choices.pick(&[1, 2, 3, 4]));
    settings.schedule.workgroup = resizes.then_some([width, kernel.workgroup[1], 1]);
    // Vector accesses need all of this at once, which chance would hardly give.
    if choices.percent(20) && kernel.launch != Launch::Groups {
        (settings.level, settings.gpu, settings.limits) = (Level::O3, Gpu::Nvidia, Limits::DESKTOP);
        settings.schedule.coarsening = Some(Coarsening { factors: [4, 1, 1], strided: [false; 3] });
    }
    settings
}

/// A case with its own settings, and then at every level with every profile, with each kind of
/// coarsening, and with a prefetch of each input.
pub fn every_setting(case: &Case) -> Vec<Case> {
    let mut plain = case.settings.clone();
    plain.schedule = Default::default();
    let mut all = vec![case.clone()];
    let mut add = |change: &dyn Fn(&mut Settings)| {
        let mut settings = plain.clone();
        change(&mut settings);
        all.push(Case { settings, ..case.clone() });
    };
    add(&|settings| settings.level = Level::O0);
    for level in [Level::O1, Level::O2, Level::O3] {
        for gpu in GPUS {
            add(&|settings| (settings.level, settings.gpu) = (level, gpu));
        }
    }
    let largest = case.kernel.workgroup.map(|size| factors(&case.kernel, size).into_iter().max());
    let [x, y, z] = largest.map(|factor| factor.unwrap_or(1));
    for factors in [[x, 1, 1], [1, y, 1], [x, y, z]].into_iter().filter(|&all| all != [1; 3]) {
        for strided in [[false; 3], [true; 3]] {
            let coarsening = Some(Coarsening { factors, strided });
            add(&|settings| {
                (settings.level, settings.schedule.coarsening) = (Level::O3, coarsening)
            });
        }
    }
    for array in inputs(&case.kernel) {
        add(&|settings| {
            settings.level = Level::O2;
            settings.schedule.prefetches = vec![Prefetch::new(&array)];
        });
    }
    all
}

/// The coarsening factors for an axis of the workgroup. A `forall` takes any.
fn factors(kernel: &Kernel, size: u32) -> Vec<u32> {
    let is_free = kernel.launch != Launch::Groups && size > 1;
    [1, 2, 2, 1, 2, 3, 4]
        .into_iter()
        .filter(|&factor| is_free || size.is_multiple_of(factor))
        .collect()
}

/// The names of the arrays that are loaded and never written.
fn inputs(kernel: &Kernel) -> Vec<String> {
    let mut accesses = vec![(false, false); kernel.memories.len()];
    for inst in kernel.walk(kernel.body) {
        if let Some(memory) = kernel[inst].kind.memory() {
            let (loaded, written) = &mut accesses[memory.as_u32() as usize];
            *if matches!(kernel[inst].kind, InstKind::Load(_)) { loaded } else { written } = true;
        }
    }
    let memories = kernel.memories.values().zip(accesses);
    let inputs = memories.filter(|&(memory, accesses)| {
        memory.is_storage() && memory.name != SHAPE && accesses == (true, false)
    });
    inputs.map(|(memory, _)| memory.name.clone()).collect()
}

fn has_distinct_bindings(data: &Data) -> bool {
    let buffers: Vec<_> = data.bindings().map(|(_, buffer, _)| buffer).collect();
    buffers.iter().enumerate().all(|(at, buffer)| !buffers[..at].contains(buffer))
}

/// The settings on one line, without those that are at their defaults.
pub(crate) fn describe(settings: &Settings) -> String {
    let Settings { level, gpu, known, schedule, .. } = settings;
    let mut words = vec![format!("-{level:?} --gpu {}", format!("{gpu:?}").to_lowercase())];
    words.extend(settings.no_alias.then(|| "--no-alias".into()));
    words.extend(settings.explain.then(|| "--explain".into()));
    words.extend(known.iter().map(|(name, value)| format!("--set {name}={}", value.int(0))));
    words.extend((settings.limits != Limits::ES).then(|| "--target gl430".into()));
    words.extend(schedule.coarsening.map(|coarsening| format!("{coarsening:?}")));
    words.extend(schedule.workgroup.map(|size| format!("Workgroup {size:?}")));
    words.extend(schedule.prefetches.iter().map(|prefetch| format!("{prefetch:?}")));
    words.join(" ")
}
