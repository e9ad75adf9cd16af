//! Files that are not UTF-8.

use kerneline::{Error, Language, Module, Options, Source};

use super::{header, results};

fn read(language: Language, bytes: Vec<u8>) -> Result<Module, Error> {
    kerneline::read(&Source::new("test", language, bytes), &Options::default())
}

fn latin1(text: &str) -> Vec<u8> {
    text.chars().map(|c| c as u8).collect()
}

#[test]
fn comments_may_hold_any_bytes() {
    let text = header("430") + "void main() { /* é */ o[0] = 1; // café\n o[1] = 2; }";
    assert_eq!(results(read(Language::Glsl, latin1(&text))), [1, 2]);
    let licensed = read(Language::Glsl, latin1(&format!("// © 2020 René\n{text}"))).unwrap();
    assert!(licensed.warnings[0].to_string().contains("licence comment has bytes that are not"));
}

#[test]
fn code_in_another_encoding_is_an_error_at_its_place() {
    let glsl = header("430") + "void main() { int café = 1; }";
    let unmarked = glsl.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (language, bytes, place) in [
        (Language::Glsl, latin1(&glsl), "test:4:22"),
        (Language::Glsl, unmarked, "test:1:1"),
        (Language::Kir, latin1("kernel café() workgroup(1) {}"), "test:1:11"),
        #[cfg(feature = "naga")]
        (Language::Wgsl, latin1("const café = 1;"), "test:1:10"),
    ] {
        let error = read(language, bytes).unwrap_err().to_string();
        assert!(error.contains(place) && error.contains("save the file as UTF-8"), "{error}");
    }
}
