//! The IR and the GLSL of the shaders in `tests/shaders`, before and after, kept in `snapshots`.
//!
//! A snapshot is compared only once its IR and its text have given the original's results.
//! `cargo insta review` or `INSTA_UPDATE=always` accepts a change.

use kerneline::ir::text;
use kerneline::{Level, Shader};

use crate::shader_file::{ShaderFile, check_with_tools, files_in};
use crate::support::assert_snapshot;

/// `show` gives the snapshot, from the file and its shaders at `-O0` and `-O2`.
fn check_folder(folder: &str, show: impl Fn(&ShaderFile, &[Shader; 2]) -> String) {
    let paths = files_in(&format!("shaders/{folder}"));
    let files: Vec<_> = paths.iter().map(|path| ShaderFile::open(path)).collect();
    let compile = |file: &ShaderFile| [Level::O0, Level::O2].map(|level| file.compile(level));
    let shaders: Vec<_> = files.iter().map(compile).collect();
    let all =
        files.iter().zip(&shaders).flat_map(|(file, both)| both.iter().map(move |it| (file, it)));
    check_with_tools(&Vec::from_iter(all));
    for ((path, file), both) in paths.iter().zip(&files).zip(&shaders) {
        file.check_expectations();
        assert_snapshot(folder, &path.file_name().unwrap().to_string_lossy(), &show(file, both));
    }
}

fn before_and_after(file: &ShaderFile, [before, after]: &[Shader; 2]) -> String {
    assert_ne!(file.check_counts(after), 0, "a count must say which loads go or stay");
    let parts = [
        ("IR before", &text::print(&file.original)),
        ("IR after", &text::print(after.kernel.as_ref().unwrap())),
        ("GLSL before", &before.glsl),
        ("GLSL after", &after.glsl),
    ];
    parts.map(|(title, text)| format!("==== {title} ====\n{text}")).join("\n")
}

#[test]
fn loads_that_must_go() {
    check_folder("removed", before_and_after);
}

#[test]
fn loads_that_must_stay() {
    check_folder("kept", before_and_after);
}

#[test]
fn how_glsl_is_written() {
    check_folder("written", |_, [unoptimized, _]| unoptimized.glsl.clone());
}
