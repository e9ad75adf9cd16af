//! Macros, conditionals, `#line` and `#include`.

use kerneline::{Options, Source};

use super::{header, read, read_text, results};

#[test]
fn macros_expand_as_in_cpp() {
    let rest = "#define TWICE(f, x) f(f(x))
        #define INC(x) ((x) + 1)
        #define JOIN(a, b) a ## b
        #define EXPANDED(a, b) JOIN(a, b)
        #define ONE 1
        #define LATER INC
        #define NOTHING()
        #define LONG 3 + \\\n 4
        void main() {
            int self = 5, INC = 8;
            #define self self * 2
            o[0] = TWICE(INC, 1);
            o[1] = EXPANDED(ONE, 2);
            o[2] = self;
            o[3] = LATER /* between */ (INC) NOTHING();
            JOIN(o, )[4] = LONG;
        }";
    assert_eq!(results(read("310 es", rest)), [3, 12, 10, 9, 7]);
}

#[test]
fn conditionals_skip_whatever_they_hold() {
    let rest = "#define A 2
        void main() {
        #if A == 1
            it's $ not GLSL
            #if 1 / 0
            #error
            #endif
        #elif defined(A) && !defined B && (UNKNOWN == 0 || 1 / 0)
            o[0] = 1;
        #else
            o[0] = 2;
        #endif
        #undef A
        #if defined(GL_ES) && !defined(A)
            o[1] = __VERSION__;
        #endif
        #line 100 7
            o[2] = __LINE__ + __FILE__;
        }";
    assert_eq!(results(read("310 es", rest)), [1, 310, 107]);
}

#[test]
fn a_drivers_extension_counts_as_missing_unless_it_is_required_or_defined() {
    let main = "void main() {\n#ifdef GL_NV_gpu_shader5\no[0] = 1;\n#endif\n}";
    let guessed = read("430", main);
    assert!(
        guessed.as_ref().unwrap().warnings[0]
            .diagnostic()
            .message
            .contains("depends on the driver")
    );
    assert_eq!(results(guessed), [0]);
    assert_eq!(
        results(read("430", &format!("#extension GL_NV_gpu_shader5 : require\n{main}"))),
        [1]
    );
    let mut options = Options::default();
    options.defines.push(("GL_NV_gpu_shader5".into(), "1".into()));
    assert_eq!(results(read_text(&(header("430") + main), &options)), [1]);
}

#[test]
fn files_are_found_beside_their_includer_and_then_on_the_path() {
    let root = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| {
        let path = root.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, text).unwrap();
        path
    };
    write(
        "library/first.h",
        "\u{feff}#pragma once\r\n#include \"second.h\"\r\nconst int FIRST = 1;",
    );
    write("library/second.h", "const int SECOND = 2;");
    write("shaders/second.h", "#error the wrong one");
    let rest =
        "#include <first.h>\n#include \"first.h\"\nvoid main() { o[0] = FIRST; o[1] = SECOND; }";
    let source = Source::open(write("shaders/main.comp", &(header("430") + rest))).unwrap();
    let mut options = Options::default();
    let missing = kerneline::read(&source, &options).unwrap_err().to_string();
    assert!(missing.contains("can't find the included file `first.h`"), "{missing}");
    options.include_dirs.push(root.path().join("library"));
    assert_eq!(kerneline::read(&source, &options).unwrap().includes.len(), 2);
    assert_eq!(results(kerneline::read(&source, &options)), [1, 2]);

    write("library/second.h", "\nconst int SECOND = third;");
    let inside = kerneline::read(&source, &options).unwrap_err().to_string();
    assert!(inside.contains("second.h:2:20"), "{inside}");
    write("library/second.h", "#include \"second.h\"");
    let endless = kerneline::read(&source, &options).unwrap_err().to_string();
    assert!(endless.contains("64 levels of `#include`"), "{endless}");
}
