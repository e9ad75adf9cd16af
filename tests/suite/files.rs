//! The files that the command writes: their names, their sets, and the depfile.

use std::fs::{self, File};
use std::process::Command;
use std::time::{Duration, SystemTime};

use pretty_assertions::assert_eq;

use crate::desk::Desk;
use crate::support;

const SHADER: &str = "#version 310 es\nlayout(local_size_x = 1) in;\nvoid main() {}\n";

/// A kernel of some dispatches, each of which adds `step`.
fn kernel(dispatches: usize, step: u32) -> String {
    let body = format!("forall i in 0..n {{ x[i] += i + {step}; }}");
    format!("kernel k(x: mut i32[n]) {{ {} }}", body.repeat(dispatches))
}

fn listing(desk: &Desk, folder: &str) -> String {
    let entries = desk.folder.path().join(folder).read_dir().unwrap();
    let mut names =
        Vec::from_iter(entries.map(|it| it.unwrap().file_name().into_string().unwrap()));
    names.sort();
    names.join(" ")
}

#[test]
fn a_name_that_promises_another_format_is_refused() {
    let desk = Desk::with(&[("a.comp", SHADER)]);
    for flags in [
        "-o x.wgsl --emit glsl",
        "-o x.SPV --emit glsl",
        "-o x.comp --emit spv",
        "-o x.spvasm",
        "-o x.json",
        "-o x.kir",
        "-o x.png",
        "-o x.npy",
        "-o x.comp.h",
        "-o x.comp --emit json",
        "-o x.glsl --emit annotated",
        "-o x.comp --depfile x.json",
    ] {
        let outcome = desk.call(&format!("a.comp {flags}"));
        assert!(outcome.code != 0 && outcome.err.contains("promises"), "{flags}: {outcome:?}");
    }
    assert_eq!(listing(&desk, ""), "a.comp");
    for flags in
        ["-o x", "-o x.glsl", "-o x.txt", "-o x.es310", "-o x.json --emit json", "-o y.spv/"]
    {
        desk.succeeds(&format!("a.comp {flags}"));
    }
}

#[cfg(unix)]
#[test]
fn no_path_to_an_input_is_written() {
    let main = "#version 310 es\n#include \"out/a.comp\"\n";
    let wrong = format!("{main}wrong");
    let part = SHADER.split_once('\n').unwrap().1;
    let files = [("a.comp", SHADER), ("b.comp", main), ("c.comp", &wrong), ("out/a.comp", part)];
    let desk = Desk::with(&files);
    let root = desk.folder.path();
    std::os::unix::fs::symlink("out", root.join("folder")).unwrap();
    std::os::unix::fs::symlink("out/a.comp", root.join("link")).unwrap();
    for line in [
        "b.comp -o link",
        "b.comp -o folder/a.comp",
        "b.comp -o x.comp --depfile link",
        "a.comp b.comp -o folder",
        "a.comp c.comp -o out",
    ] {
        desk.fails(line, "is an input, and would be overwritten");
    }
    let input = File::open(root.join("a.comp")).unwrap();
    let piped = desk.command("- --from glsl -o a.comp").stdin(input).output().unwrap();
    assert_eq!(piped.status.code(), Some(2));
    assert_eq!([desk.read("a.comp"), desk.read("out/a.comp")], [SHADER, part]);
}

#[test]
fn a_set_follows_the_number_of_dispatches() {
    let desk = Desk::with(&[]);
    for (dispatches, expected) in [
        (1, "k.comp"),
        (4, "k.1.comp k.2.comp k.3.comp k.4.comp"),
        (2, "k.1.comp k.2.comp"),
        (1, "k.comp"),
    ] {
        desk.write("k.kir", kernel(dispatches, 1));
        assert_eq!(desk.succeeds("k.kir -o out/").err, "");
        assert_eq!(listing(&desk, "out"), expected);
        support::assert_valid_glsl(
            &desk.read(&format!("out/{}", expected.split(' ').next().unwrap())),
        );
        fs::remove_file(desk.folder.path().join("out/k.3.comp")).ok();
    }
}

#[test]
fn only_our_own_leftovers_are_removed() {
    let desk = Desk::with(&[("k.kir", &kernel(2, 1)), ("k.5.kir", &kernel(1, 1))]);
    desk.write("out/k.comp", SHADER);
    desk.write("out/k.3.comp", SHADER);
    let err = desk.succeeds("k.kir -o out/").err;
    assert!(err.contains("`out/k.comp` is no part") && err.contains("`out/k.3.comp`"), "{err}");
    // A copy, and the result of another source.
    desk.write("out/k.4.comp", desk.read("out/k.2.comp"));
    desk.succeeds("k.5.kir -o out/");
    desk.write("k.kir", kernel(1, 1));
    desk.succeeds("k.kir -o out/");
    assert_eq!(listing(&desk, "out"), "k.3.comp k.4.comp k.5.comp k.comp");
}

#[test]
fn a_file_that_cannot_be_written_leaves_the_old_set() {
    let desk = Desk::with(&[("k.kir", &kernel(2, 1))]);
    desk.succeeds("k.kir -o out/");
    let old = desk.read("out/k.1.comp");
    desk.write("k.kir", kernel(3, 77));
    desk.write("out/k.3.comp/inside", "");
    desk.fails("k.kir -o out/", "can't write `out/k.3.comp`");
    desk.write("k.kir", kernel(2, 77));
    desk.fails("k.kir -o out/ --depfile out", "can't write `out`");
    assert_eq!(desk.read("out/k.1.comp"), old);
    assert_eq!(listing(&desk, "out"), "k.1.comp k.2.comp k.3.comp");
}

/// Runs itself again as Cargo would run a build script, since only a new process can get `OUT_DIR`.
#[test]
fn a_build_script_keeps_the_same_rules() {
    const INSIDE: &str = "KERNELINE_TEST_BUILD_SCRIPT";
    if std::env::var_os(INSIDE).is_some() {
        let build = |path, name| kerneline::build::shader_named(path, name, &Default::default());
        assert!(build("k.kir", "k.json").unwrap_err().to_string().contains("promises JSON"));
        #[cfg(feature = "naga")]
        {
            let output = build("k.kir", "../webgpu/k.wgsl").unwrap();
            let path = output.paths("webgpu/k.wgsl".as_ref()).remove(0);
            assert!(std::fs::read_to_string(path).unwrap().contains("@compute"));
        }
        assert!(build("out/a.comp", "a.comp").unwrap_err().to_string().contains("is an input"));
        build("k.kir", "k.comp").unwrap();
        return;
    }
    let desk = Desk::with(&[("k.kir", &kernel(3, 1)), ("out/a.comp", SHADER)]);
    desk.succeeds("k.kir -o out/");
    desk.write("k.kir", kernel(2, 1));
    let mut script = Command::new(std::env::current_exe().unwrap());
    script.arg("a_build_script_keeps").current_dir(&desk.folder);
    let output = script.envs([(INSIDE, "1"), ("OUT_DIR", "out")]).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
    assert_eq!(listing(&desk, "out"), "a.comp k.1.comp k.2.comp");
}

#[cfg(unix)]
#[test]
fn make_and_ninja_read_every_depfile_that_is_not_refused() {
    let tools = [("make", "-q"), ("ninja", "-n")];
    if tools.iter().any(|(tool, _)| Command::new(tool).arg("--version").output().is_err()) {
        return support::skip("make or ninja is not installed");
    }
    let marks = (' '..='~').filter(|c| !c.is_alphanumeric() && *c != '/').chain(['é', '\t']);
    let parts =
        marks.map(String::from).chain(["[b]", "(b)", "\\ ", "\\#", "\\$"].map(String::from));
    let mut accepted = String::new();
    for part in parts {
        for name in [format!("a{part}b"), format!("{part}b"), format!("a{part}")] {
            let desk = Desk::with(&[(&name, SHADER)]);
            let input = File::open(desk.folder.path().join(&name)).unwrap();
            input.set_modified(SystemTime::now() - Duration::from_secs(60)).unwrap();
            let mut command = desk.command("--from glsl -o o --depfile rules --");
            let output = command.arg(&name).output().unwrap();
            if !output.status.success() {
                assert!(String::from_utf8_lossy(&output.stderr).contains("no way to spell"));
                assert_eq!(listing(&desk, ""), name);
                continue;
            }
            accepted.extend((name == format!("a{part}b")).then_some(&*part));
            desk.write("Makefile", "o:\n\ttouch o\ninclude rules\n");
            desk.write("build.ninja", "rule r\n command = touch o\n depfile = rules\nbuild o: r\n");
            let run = |tool: &str, flag: &str| {
                Command::new(tool).arg(flag).current_dir(&desk.folder).output().unwrap()
            };
            let states = || {
                let [make, ninja] = tools.map(|(tool, flag)| run(tool, flag));
                (make.status.code(), String::from_utf8_lossy(&ninja.stdout).contains("no work"))
            };
            run("ninja", "o");
            assert_eq!(states(), (Some(0), true), "{name}");
            input.set_modified(SystemTime::now() + Duration::from_secs(60)).unwrap();
            assert_eq!(states(), (Some(1), false), "{name}");
        }
    }
    assert_eq!(accepted, " !#$()+,-.:@[\\]_{}~é(b)");
}
