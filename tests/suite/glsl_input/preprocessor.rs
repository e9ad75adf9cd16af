//! Macros, conditionals, `#line` and `#include`.

use kerneline::{Language, Options, Source};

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
fn the_drivers_choice_is_kept_unless_an_option_or_a_requirement_settles_it() {
    for (version, name) in [
        ("430", "GL_ARB_shader_group_vote"),
        ("460", "GL_ARB_shader_group_vote"),
        ("320 es", "GL_OES_gpu_shader5"),
        ("450", "GL_compatibility_profile"),
    ] {
        let main =
            format!("void main() {{\n#ifdef {name}\no[0] = 1;\n#else\no[0] = 2;\n#endif\n}}\n");
        let text = header(version) + &main;
        let [mut strict, mut with, mut without] = <[Options; 3]>::default();
        let source = Source::new("test.comp", Language::Glsl, &*text);
        assert_eq!(kerneline::compile(&source, &strict).unwrap().shaders[0].glsl, text);
        strict.strict = true;
        let error = kerneline::compile(&source, &strict).unwrap_err().to_string();
        assert!(
            error.contains(&format!("-U {name}")) && error.contains("test.comp:5:8"),
            "{error}"
        );
        with.defines.push((name.into(), "1".into()));
        without.undefines.push(name.into());
        assert_eq!([with, without].map(|options| results(read_text(&text, &options))), [[1], [2]]);
        assert_eq!(results(read(version, &format!("#extension {name} : require\n{main}"))), [1]);
    }
    let both = "void main() {\n#if defined(GL_NV_a) && defined(GL_NV_b)\no[0] = 1;\n#endif\n}";
    assert!(read("430", both).unwrap_err().to_string().contains("depends on whether the driver"));
}

#[test]
fn a_test_that_leaves_the_code_alone_is_no_obstacle() {
    let rest = "#if defined(GL_ARB_shader_group_vote)
        #extension GL_ARB_shader_group_vote : require
        #elif GL_NV_gpu_shader5
        #define UNUSED
        #endif
        void main() { o[0] = 3 + int(anyInvocationARB(o[1] > 0)); }";
    let source = Source::new("test.comp", Language::Glsl, header("430") + rest);
    let output = kerneline::compile(&source, &Options::default()).unwrap();
    let shader = &output.shaders[0];
    assert!(shader.kernel.is_some() && output.warnings.is_empty(), "{:?}", output.warnings);
    assert!(shader.glsl.contains("#extension GL_ARB_shader_group_vote : enable\n"));
}

#[test]
fn the_compatibility_profile_has_the_core_one_too() {
    let main = "void main() { o[0] = GL_core_profile; o[1] = GL_compatibility_profile; }";
    assert_eq!(results(read("450 compatibility", main)), [1, 1]);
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

#[test]
fn files_in_memory_are_included_as_if_on_the_disk() {
    let root = tempfile::tempdir().unwrap();
    std::fs::write(root.path().join("first.h"), "#error hidden").unwrap();
    std::fs::write(root.path().join("third.h"), "const int THIRD = 3;").unwrap();
    let mut options = Options::default();
    options.include_dirs.push(root.path().into());
    let first = "#pragma once\n#include \"none/second.h\"\nconst int FIRST = 1;";
    options.memory_files.insert(root.path().join("first.h"), first.as_bytes());
    let second = "#include \"../first.h\"\nconst int SECOND = 2;";
    options.memory_files.insert(root.path().join("./none/second.h"), second.as_bytes());
    let rest = "#include <first.h>\n#include <third.h>
        void main() { o[0] = FIRST; o[1] = SECOND; o[2] = THIRD; }";
    let source = Source::new("main.comp", kerneline::Language::Glsl, header("430") + rest);
    assert_eq!(results(kerneline::read(&source, &options)), [1, 2, 3]);

    options.memory_files.insert(root.path().join("none/second.h"), "\nint a = b;".as_bytes());
    let inside = kerneline::read(&source, &options).unwrap_err().to_string();
    assert!(inside.contains("second.h:2:9"), "{inside}");
}
