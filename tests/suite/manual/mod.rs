//! The examples in the README and in `docs`. Those in Rust are doctests, pytest runs those in Python,
//! and `.ci/c` the one in C.

#[cfg(all(feature = "cli", feature = "runtime"))]
mod commands;

use std::path::{Path, PathBuf};

use kerneline::{Language, Options, Source};

fn pages() -> Vec<(String, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let docs = root.join("docs").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let is_page = |path: &PathBuf| path.is_file() && path.extension().is_some_and(|it| it == "md");
    let read = |path: PathBuf| {
        let name = path.strip_prefix(root).unwrap().to_str().unwrap().replace('\\', "/");
        (name, std::fs::read_to_string(path).unwrap())
    };
    docs.chain([root.join("README.md")]).filter(is_page).map(read).collect()
}

/// The language and the text of each fenced block.
fn blocks(page: &str) -> impl Iterator<Item = (&str, &str)> {
    page.split("\n```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap())
}

/// A block is a whole shader if it has what every one has. Others are excerpts.
#[test]
fn whole_shaders_compile() {
    let (mut options, mut count) = (Options::default(), 0);
    options.strict = true;
    for (name, page) in pages() {
        for (tag, text) in blocks(&page) {
            let language = match tag {
                "kir" if text.contains("kernel ") => Language::Kir,
                "glsl" if text.contains("#version") && text.contains("main(") => Language::Glsl,
                "wgsl" if text.contains("@compute") && cfg!(feature = "naga") => Language::Wgsl,
                _ => continue,
            };
            kerneline::compile(&Source::new(&name, language, text), &options).unwrap();
            count += 1;
        }
    }
    assert!(count > 0);
}

#[test]
fn every_page_with_rust_is_a_doctest() {
    for (name, page) in pages() {
        let has_rust = blocks(&page).any(|(tag, _)| tag.starts_with("rust"));
        let is_listed = include_str!("../../../src/manual.rs").contains(&format!("\"../{name}\""));
        assert!(is_listed || !has_rust, "add {name} to src/manual.rs");
    }
}

#[test]
fn only_the_pages_that_other_tests_read_have_python_or_c() {
    for (name, page) in pages() {
        for (language, home) in [("python", "docs/python.md"), ("c", "docs/engine.md")] {
            let has_it = blocks(&page).any(|(tag, _)| tag == language);
            assert_eq!(has_it, name == home, "{language} in {name}");
        }
    }
}

#[test]
fn links_between_pages_lead_somewhere() {
    for (name, page) in pages() {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(&name);
        let prose = page.split('`').step_by(2);
        for link in prose.flat_map(|text| text.split("](").skip(1)) {
            let target = link.split([')', '#']).next().unwrap();
            let exists = target.contains("://") || path.with_file_name(target).exists();
            assert!(exists, "{name} links to {target}");
        }
    }
}
