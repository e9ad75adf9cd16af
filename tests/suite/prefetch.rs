//! Prefetches through the whole compiler, from each input language, and on a driver.

use std::path::Path;

use kerneline::ir::interpret::{self, Check, Data};
use kerneline::{Language, Options, Output, Source};

use crate::shader_file::{ShaderFile, files_in};
use crate::support;

fn staging(arrays: &[&str]) -> Options {
    let mut options = Options::default();
    options.schedule.prefetches = arrays.iter().map(|array| array.parse().unwrap()).collect();
    options
}

/// The arrays must be staged without a warning, and a third of the loads from buffers must go.
fn check_staged(file: &ShaderFile, options: &Options) {
    let shader = file.compile_with(options);
    assert_eq!(shader.report.warnings, []);
    let mut plain = options.clone();
    plain.schedule = Default::default();
    let plain = file.compile_with(&plain);
    let [before, after] = [&plain, &shader].map(|shader| file.buffer_loads(shader));
    assert!(
        shader.glsl.contains("\nshared ") && 3 * after <= 2 * before,
        "{before} loads, then {after}\n{}",
        shader.glsl
    );
    support::assert_valid_glsl(&shader.glsl);
    #[cfg(feature = "runtime")]
    if let Some(device) = support::device(kerneline::runtime::Api::Es) {
        file.check_alike_on(&device, [&plain, &shader]);
    }
}

#[test]
fn the_benchmark_kernels_at_ragged_sizes() {
    let folder = tempfile::tempdir().unwrap();
    for (name, arrays, coarsening, size) in [
        ("matmul", &["a", "b"][..], Some("2sx4"), "m=17 n=15 k=19"),
        ("blur5", &["src", "weight"], None, "h=17 w=15"),
        ("nbody", &["pos::8"], None, "n=27"),
        ("einsum", &["u", "diff"], None, "e=15 p=17"),
    ] {
        let file = format!("{name}.comp");
        let kernels = Path::new(env!("CARGO_MANIFEST_DIR")).join("benches/kernels");
        let text = std::fs::read_to_string(kernels.join(&file)).unwrap();
        let resized =
            text.replace("//! size small", &format!("//! size small {size}\n//! size unused"));
        std::fs::write(folder.path().join(&file), resized).unwrap();
        let mut options = staging(arrays);
        options.no_alias = true;
        options.schedule.coarsening = coarsening.map(|text| text.parse().unwrap());
        check_staged(&ShaderFile::open(&folder.path().join(file)), &options);
    }
}

#[test]
fn shaders_in_other_styles() {
    let is_readable =
        |path: &&std::path::PathBuf| cfg!(feature = "naga") || path.extension().unwrap() == "comp";
    for file in
        files_in("shaders/prefetched").iter().filter(is_readable).map(|path| ShaderFile::open(path))
    {
        let arrays = file.lines().find(|words| words[0] == "prefetch").unwrap();
        check_staged(&file, &staging(&arrays[1..]));
    }
}

fn compile(language: Language, text: &str, options: &Options) -> Result<Output, kerneline::Error> {
    kerneline::compile(&Source::new("input", language, text), options)
}

#[test]
fn blocks_that_may_overlap_need_a_promise() {
    let matmul = include_str!("../../benches/kernels/matmul.comp");
    let error = compile(Language::Glsl, matmul, &staging(&["a"])).unwrap_err().to_string();
    assert!(error.contains("can't prefetch `a`") && error.contains("--no-alias"), "{error}");
}

#[test]
fn a_request_applies_to_the_dispatches_that_read_the_array() {
    let text = "kernel twice(x: f32[n], t: mut f32[n], y: mut f32[n]) {
        prefetch x;
        forall i in 1..n { t[i] = x[i] - x[i - 1]; }
        forall i in 2..n { y[i] = t[i] - t[i - 1]; }
    }";
    let output = compile(Language::Kir, text, &staging(&["t"])).unwrap();
    assert!(output.warnings.is_empty());
    assert!(
        output.shaders[0].glsl.contains("x_tile[129]")
            && output.shaders[1].glsl.contains("t_tile[129]")
    );
}

#[test]
fn a_loop_that_is_unrolled_can_still_be_named() {
    let text = "kernel window(x: f32[n], y: mut f32[n]) {
        forall i in 3..n { for d in 0..4 { y[i] += x[i - d]; } }
    }";
    assert!(
        compile(Language::Kir, text, &staging(&["x:d"])).unwrap().shaders[0]
            .glsl
            .contains("x_tile[131]")
    );
    assert!(compile(Language::Kir, text, &staging(&["x:e"])).is_err());
}

#[test]
fn a_barrier_after_an_early_return_gets_a_warning() {
    let text = "#version 310 es
layout(local_size_x = 64) in;
uniform uint n;
void main() {
    if (gl_GlobalInvocationID.x >= n) return;
    barrier();
}";
    let warnings =
        |text: &str| compile(Language::Glsl, text, &Options::default()).unwrap().warnings;
    let warning = warnings(text)[0].to_string();
    assert!(warning.contains("only some invocations") && warning.contains("input:6:"), "{warning}");
    assert!(warnings(&text.replace("GlobalInvocationID", "WorkGroupID")).is_empty());
}

#[test]
fn the_examples_hold_as_they_are_and_with_their_input_staged() {
    for (text, array) in [
        (include_str!("../../examples/matmul.kir"), "a"),
        (include_str!("../../examples/heat.kir"), "u"),
        (include_str!("../../examples/sum.kir"), "x"),
    ] {
        let original = kerneline::ir::text::read(text).unwrap();
        for options in [Options::default(), staging(&[array])] {
            let optimized =
                compile(Language::Kir, text, &options).unwrap().shaders.remove(0).kernel.unwrap();
            interpret::compare(
                &original,
                &optimized,
                &Data::sample(&original, 1),
                &Check::default(),
            )
            .unwrap();
        }
    }
}

#[test]
fn a_lane_that_is_read_ahead_of_its_guard_stays_in_the_tile() {
    let text = "#version 310 es
        layout(local_size_x = 8) in;
        uniform int n;
        layout(std430, binding = 0) restrict readonly buffer A { ivec2 a[]; };
        layout(std430, binding = 1) restrict buffer O { int o[]; };
        void main() {
            int x = int(gl_GlobalInvocationID.x);
            if (x < 2) for (int i = 0; i < n; i++) { ivec2 pair = a[0]; o[x] += pair[x]; }
        }";
    let source = Source::new("k.comp", Language::Glsl, text);
    let glsl = kerneline::compile(&source, &staging(&["a"])).unwrap().shaders.remove(0).glsl;
    assert!(glsl.contains("\nshared "), "{glsl}");
    let [original, rewrite] =
        [text, glsl.as_str()].map(|it| crate::shader_file::read_again(it).unwrap());
    let mut data = Data::default();
    data.set("n", 3).fill(&original, 0);
    let mut check = Check::default();
    check.scope = Some(interpret::Scope::Workgroup);
    interpret::compare(&original, &rewrite, &data, &check).unwrap();
}
