//! Mistakes are reported with their place, and what can't be modelled is told apart from them.

use kerneline::ir::Severity;
use kerneline::{Error, Module, Options};

use super::{read, read_text};

/// Checks the severity, a part of the message, and the text that it points at.
#[track_caller]
fn check(result: Result<Module, Error>, severity: Severity, place: &str, cause: &str) {
    let Err(error) = result else { panic!("`{cause}` was not reported") };
    let (message, diagnostic) = (error.message(), error.message().diagnostic());
    assert!(diagnostic.message.contains(cause), "{error}");
    assert_eq!(
        (diagnostic.severity, message.sources().text(diagnostic.span)),
        (severity, Some(place)),
        "{error}"
    );
}

#[test]
fn in_statements() {
    let declarations = "uniform float u; struct S { int m; }; void set(out int x) { x = 1; }
        layout(std430, binding = 1) readonly buffer R { int r; };
        layout(std430, binding = 2) writeonly buffer W { int w; };
        layout(rgba8) readonly uniform highp image2D picture;";
    for (body, place, cause) in [
        ("o[0] = missing;", "missing", "`missing` is not declared"),
        ("float x = 1;", "1", "expected `float`, found `int`"),
        ("o[0] = o[1] + 1u;", "o[1] + 1u", "`+` can't take `int` and `uint`"),
        ("vec2 v = vec2(0) * mat3(1);", "vec2(0) * mat3(1)", "`*` can't take `vec2` and `mat3`"),
        ("float x = u % 2.0;", "u % 2.0", "`%` can't take"),
        ("float x = u; x *= vec2(1);", "x *= vec2(1)", "`*=` can't take"),
        ("bool b = vec2(0) < vec2(1);", "vec2(0) < vec2(1)", "`<` can't take"),
        ("if (o[0]) {}", "o[0]", "must be a `bool`"),
        ("o[u] = 1;", "u", "an index must be"),
        ("int a[2]; a[2] = 1;", "2", "out of range for `int[2]`"),
        ("int a[o[0]];", "o[0]", "must be a constant expression"),
        ("vec2 v; v.z = u;", "z", "`vec2` has no component `z`"),
        ("vec2 v; v.xx = v;", "v.xx", "repeats a component"),
        ("S s; s.n = 1;", "n", "`S` has no member `n`"),
        ("S s = S(1, 2);", "S(1, 2)", "is made of 1 values, not 2"),
        ("vec3 v = vec3(u, u);", "vec3(u, u)", "needs 3 components, not 2"),
        ("vec2 v = vec2(1, 2, 3);", "3", "too many arguments"),
        ("u = 1.0;", "u", "`u` is a uniform"),
        ("r++;", "r", "is `readonly`"),
        ("o[0] = w;", "w", "`w` is `writeonly`"),
        (
            "imageStore(picture, ivec2(0), vec4(0));",
            "imageStore(picture, ivec2(0), vec4(0))",
            "`readonly`",
        ),
        ("const int c = 1; c = 2;", "c", "a constant can't be assigned"),
        ("const int c = o[0];", "o[0]", "must be a constant expression"),
        ("set(1 + o[0]);", "1 + o[0]", "only a variable"),
        ("set(u);", "set(u)", "no overload of `set` takes (`float`)"),
        ("max(u, 1);", "max(u, 1)", "no overload of `max` takes (`float`, `int`)"),
        ("int x; atomicAdd(x, 1);", "x", "needs a `buffer` or `shared` variable"),
        ("subgroupElect();", "subgroupElect", "needs the extension `GL_KHR_shader_subgroup_basic`"),
        ("int x; int x;", "x", "declared twice"),
        ("switch (o[0]) { case 1: case 1: break; }", "case 1", "has this label twice"),
        ("break;", "break", "outside any loop"),
        ("return 1;", "1", "expected `void`, found `int`"),
        ("o[0] = 4294967296;", "4294967296", "doesn't fit in 32 bits"),
        ("o[0] = (1;", ";", "expected `)`"),
        ("float d = dFdx(u);", "dFdx", "only compute shaders are handled"),
    ] {
        check(
            read("310 es", &format!("{declarations} void main() {{ {body} }}")),
            Severity::Error,
            place,
            cause,
        );
    }
}

#[test]
fn in_declarations() {
    for (rest, place, cause) in [
        ("int f(); int f() { return f(); } void main() { f(); }", "f()", "recursively"),
        ("int f(); void main() { f(); }", "f()", "is not defined"),
        ("int f() {} void main() {}", "f", "has no `return`"),
        ("void f() {} void f() {}", "f", "defined twice"),
        ("void f() {}", "", "doesn't define `main`"),
        ("shared int s = 1;", "s", "can't have an initializer"),
        ("buffer B { int a[]; int b; };", "a", "needs a length"),
        ("sampler2D s;", "s", "must be a uniform"),
        ("layout(local_size_x = 2) in;", ";", "declared again, differently"),
        ("layout(fast) buffer;", "fast", "unknown layout qualifier"),
        ("Missing m;", "Missing", "the type `Missing` is not declared"),
    ] {
        check(read("310 es", rest), Severity::Error, place, cause);
    }
    let ambiguous = "void f(int a, float b) {} void f(float a, int b) {} void main() { f(1, 1); }";
    check(read("430", ambiguous), Severity::Error, "f(1, 1)", "more than one overload");
}

#[test]
fn other_stages() {
    for (text, place) in [
        ("#version 310 es\nlayout(location = 0) out mediump vec4 color; void main() {}", "out"),
        (
            "#version 450\n#extension GL_EXT_multiview : require\nvoid main() { gl_Position = vec4(0); }",
            "gl_Position",
        ),
        ("#version 330\nvoid main() {}", ""),
    ] {
        check(
            read_text(text, &Options::default()),
            Severity::Error,
            place,
            "only compute shaders are handled",
        );
    }
}

#[test]
fn what_is_not_modelled_is_no_mistake() {
    for (rest, place, cause) in [
        ("void main() { float16_t h; }", "float16_t", "without their extension"),
        ("void main() { o[0] = int(u64vec2(0).x); }", "u64vec2", "without their extension"),
        ("struct Material { sampler2D color; };", "color", "samplers"),
        ("uniform U { float weights[]; };", "weights", "follows from its use"),
        ("shared int s[]; void main() { s[o[0]] = 1; }", "s", "without a constant index"),
        ("shared int s[]; void main() { s.length(); }", "s", "without a constant index"),
        ("shared int s[]; shared int s[4];", "s", "declared again"),
        ("shared int s[gl_MaxImageUnits];", "gl_MaxImageUnits", "without the driver"),
        (
            "int elsewhere(); void main() { elsewhere(); }",
            "elsewhere()",
            "not defined in this file",
        ),
        (
            "#extension GL_XYZ_tight_layout : require\nlayout(tight) buffer;",
            "tight",
            "unknown layout",
        ),
    ] {
        check(read("450", rest), Severity::Unsupported, place, cause);
    }
}

#[test]
fn what_only_the_reference_compiler_accepts_gets_a_warning() {
    let warning = |module: Module| module.warnings[0].diagnostic().message.clone();
    let no_size = read_text("#version 310 es\nvoid main() {}", &Options::default()).unwrap();
    assert_eq!(no_size.kernel.workgroup, [1; 3]);
    assert!(warning(no_size).contains("no workgroup size"));
    let reads = "layout(binding = 1) writeonly buffer W { int w; }; void main() { o[0] = abs(w); }";
    assert!(warning(read("310 es", reads).unwrap()).contains("loses its `writeonly`"));
}

#[test]
fn an_atomic_takes_writeonly_from_its_block_alone() {
    let text = "layout(binding = 1) writeonly buffer W { int w; };
        layout(binding = 2) buffer M { writeonly int m; };
        layout(binding = 3) writeonly buffer Kept { int kept; };
        void main() { kept = atomicAdd(w, 1) + atomicAdd(m, 1); }";
    let output = read("310 es", text).unwrap().compile(&Options::default()).unwrap();
    let glsl = &output.shaders[0].glsl;
    assert!(glsl.contains("writeonly buffer Kept"), "{glsl}");
    assert_eq!(glsl.matches("writeonly").count(), 1, "{glsl}");
}

#[test]
fn declarations_that_break_a_rule_are_left_to_the_driver() {
    let text = "layout(location = 0) uniform int one[2]; layout(location = 1) uniform int two;
        void main() { o[0] = one[1] + two; }";
    check(read("310 es", text), Severity::Unsupported, "two", "`one` has location 1 too");
    for declaration in [
        "layout(std430, location = 0) buffer B { int n; } placed;",
        "layout(std140, location = 0) uniform U { int n; } placed;",
        "layout(binding = 0, location = 0) uniform atomic_uint placed;",
        "layout(location = 0) shared int placed;",
    ] {
        let text = format!("{declaration} void main() {{}}");
        check(read("310 es", &text), Severity::Unsupported, "placed", "has a location");
    }
}
