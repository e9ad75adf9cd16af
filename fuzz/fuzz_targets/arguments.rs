//! Any bytes as what comes with a source: flags, a schedule, launch lines or a NumPy file.
//! Each is an error or is used, and never a panic.

#![no_main]

use kerneline::flags::CompileFlags;
use kerneline::ir::{Scalar, Type};
use kerneline::runtime::Npy;
use kerneline::{Language, Options, SavedSchedule, Source};

const KERNEL: &str = "kernel scale(x: f32[m, n], y: mut f32[m], by: f32) {
    forall i in 0..m { for j in 0..n { y[i] += x[i, j] * by; } }
}";

fn compile(options: &Options) {
    _ = kerneline::compile(&Source::new("scale.kir", Language::Kir, KERNEL), options);
}

/// Launch lines may ask for gigabytes in a few letters, so a length must be a short number here.
fn asks_for_little(line: &str) -> bool {
    let is_short = |word: &str| word.parse::<u8>().is_ok_and(|number| number < 40);
    let words = Vec::from_iter(line.trim().trim_start_matches("//!").split_whitespace());
    match &words[..] {
        ["buffer", _, kind, length, ..] => *kind == "same" || is_short(length),
        ["image" | "texture", _, _, rest @ ..] => {
            rest.iter().take_while(|it| !["zero", "random"].contains(it)).all(|it| is_short(it))
        }
        _ => words.iter().filter_map(|it| it.split_once(':')).all(|(index, _)| is_short(index)),
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = String::from_utf8_lossy(bytes);
    // That flag would open any file of this machine.
    if !text.contains("--schedule")
        && let Ok(options) = CompileFlags::parse(text.split(' ')).and_then(|it| it.options())
    {
        compile(&options);
    }
    if let Ok(schedule) = SavedSchedule::read("input", bytes) {
        let again = SavedSchedule::read("again", schedule.to_string().as_bytes());
        assert_eq!(again.unwrap(), schedule);
        let mut options = Options::default();
        schedule.apply(&mut options);
        compile(&options);
    }
    if text.lines().all(asks_for_little) {
        _ = kerneline::read_launch_lines(&text, "small");
    }
    if let Ok(npy) = Npy::read(bytes) {
        for element in [Type::F32, Type::I32, Type::vector(Scalar::U32, 2)] {
            _ = npy.to_array(element);
        }
    }
});
