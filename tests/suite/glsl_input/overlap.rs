//! Declarations that are the same memory without saying so.

use kerneline::ir::interpret::{self, Binding, Data};
use kerneline::{Language, Options, Output, Source};

use super::{header, results};

fn compile(version: &str, rest: &str) -> Output {
    let mut options = Options::default();
    options.no_alias = true;
    let source = Source::new("test.comp", Language::Glsl, header(version) + rest);
    kerneline::compile(&source, &options).unwrap()
}

const BLOCK: &str = "layout(std430) restrict buffer A { int a[]; };
    void main() { int x = a[0]; o[0] = 2; o[1] = x + a[0]; }";

#[test]
fn on_es_a_block_without_a_binding_is_on_binding_0() {
    let glsl = &compile("310 es", BLOCK).shaders[0].glsl;
    assert_eq!(results(super::read_text(glsl, &Options::default())), [2, 2], "{glsl}");
}

#[test]
fn on_the_desktop_the_host_binds_it() {
    let shader = &compile("430", BLOCK).shaders[0];
    assert_eq!((shader.glsl.matches("binding").count(), shader.report.after().loads), (1, 1));
}

#[test]
fn on_es_images_without_a_binding_are_one_image() {
    let rest = "layout(r32i) uniform highp iimage2D a; layout(r32i) uniform highp iimage2D b;
        void main() {
            int x = imageLoad(a, ivec2(0)).x;
            imageStore(b, ivec2(0), ivec4(2));
            o[0] = x + imageLoad(a, ivec2(0)).x;
        }";
    let shader = compile("310 es", rest).shaders.remove(0);
    let mut data = Data::default();
    data.bind(Binding::Storage(0), [0]).bind_texture(Binding::Image(0), [1; 4], [5, 0, 0, 1]);
    interpret::run(&shader.kernel.unwrap(), &mut data, &interpret::Options::default()).unwrap();
    assert_eq!(data.words(&Binding::Storage(0)).unwrap(), [7], "{}", shader.glsl);
    assert!(!shader.glsl.contains("restrict highp") && !shader.glsl.contains("readonly"));
}

#[test]
fn what_overlaps_in_other_ways_is_passed_through() {
    for (version, rest) in [
        ("310 es", "layout(std430) buffer A { int x; } a[2]; void main() { o[0] = a[1].x; }"),
        (
            "450",
            "#extension GL_EXT_shared_memory_block : require
            shared A { int a; }; shared B { int b; }; void main() { a = 1; b = 2; o[0] = a; }",
        ),
    ] {
        assert_eq!(compile(version, rest).shaders[0].glsl, header(version) + rest + "\n");
    }
}
