//! The shaders in `tests/cases`: results and traces at every level, and the counts that they state.

use kerneline::Level;

use crate::shader_file::{ShaderFile, check_with_tools, files_in};

fn check_folder(folder: &str) {
    let files: Vec<_> = files_in(folder).iter().map(|path| ShaderFile::open(path)).collect();
    let optimize = |file: &ShaderFile| {
        file.check_expectations();
        let [_, _, shader, _] =
            [Level::O0, Level::O1, Level::O2, Level::O3].map(|level| file.compile(level));
        file.check_counts(&shader);
        shader
    };
    let shaders: Vec<_> = files.iter().map(optimize).collect();
    check_with_tools(&Vec::from_iter(files.iter().zip(&shaders)));
}

#[test]
fn straight_code() {
    check_folder("cases/straight");
}

#[test]
fn straight_code_needs_only_the_e_graph() {
    for file in files_in("cases/straight").iter().map(|path| ShaderFile::open(path)) {
        file.check_counts(&file.compile(Level::O1));
    }
}

#[test]
fn loops() {
    check_folder("cases/loops");
}

#[test]
fn language() {
    check_folder("cases/language");
}

#[cfg(feature = "naga")]
#[test]
fn wgsl() {
    check_folder("cases/wgsl");
}
