//! `glsl-dump FILE...`, as a user or a build system calls it.

use std::fs::File;
use std::process::Stdio;

use kerneline::ir::text;
use pretty_assertions::assert_eq;
use serde_json::{Value, json};

use crate::desk::{Desk, Outcome};
use crate::pass_through::UNMODELLED;
use crate::support;

const RELOAD: &str = "#version 310 es
layout(local_size_x = 1) in;
layout(std430, binding = 0) buffer A { int a[]; };
layout(std430, binding = 1) buffer B { int b[]; };
void main() {
    b[0] = a[0] + a[0];
    b[1] = a[0];
}
";
const WRONG: &str =
    "#version 310 es\nlayout(local_size_x = 1) in;\nvoid main() {\n\tint é = 1;\n}\n";
const UNDECLARED: &str = "#version 310 es\nlayout(local_size_x = 1) in;\nvoid main() { x = 1; }\n";
const KERNELS: &str = "
kernel scale<T = f32>(x: mut T[n], const factor: T = 2) { forall i in 0..n { x[i] *= factor; } }
kernel twice(x: mut f32[n]) { forall i in 0..n { x[i] += 1.0; } forall i in 0..n { x[i] *= x[i]; } }
";

fn desk() -> Desk {
    Desk::with(&[("reload.comp", RELOAD), ("bad.comp", UNDECLARED), ("kernels.kir", KERNELS)])
}

#[test]
fn the_result_goes_to_standard_output_and_all_else_to_standard_error() {
    let desk = desk();
    let plain = desk.succeeds("reload.comp");
    let Outcome { out, err, .. } = desk.succeeds("reload.comp --stats --explain");
    assert_eq!((&plain.out, &*plain.err), (&out, ""));
    for expected in [
        "reload.comp:6:19: load removed",
        "reload.comp:7:12: load kept",
        "restrict",
        "loads: 3 -> 2",
        " ms\n",
    ] {
        assert!(err.contains(expected), "{expected}: {err}");
    }
}

#[test]
fn a_store_keeps_the_reason_of_its_own_removal() {
    let sums = "#version 310 es
        layout(local_size_x = 1) in;
        layout(binding = 0) buffer B { vec4 sum[]; };
        uniform int n;
        void main() {
            sum[0] = vec4(0.0);
            for (int j = 0; j < n; j++) { sum[0].xyz += 2.0; sum[0].w += 1.0; }
        }";
    let Outcome { err, .. } = Desk::with(&[("sums.comp", sums)]).succeeds("sums.comp --explain");
    assert!(err.contains("store removed") && !err.contains("holds that value already"), "{err}");
}

#[test]
fn flags_reach_the_compiler() {
    let desk = desk();
    desk.write("sub/size.glsl", "layout(local_size_x = SIZE) in;");
    desk.write("macro.glsl", "#version 310 es\n#include <size.glsl>\nvoid main() {}");
    let loads =
        |flags: &str| desk.succeeds(&format!("reload.comp {flags}")).out.matches("a[0]").count();
    assert_eq!([loads("-O0"), loads("-O1"), loads("--no-alias")], [3, 2, 1]);
    for (line, expected) in [
        ("reload.comp --target gl450", "#version 450"),
        ("reload.comp --emit kir", "kernel "),
        ("reload.comp --emit json", "\"workgroup\""),
        ("macro.glsl -I sub -DSIZE=24", "local_size_x = 24"),
        ("kernels.kir --entry scale --set T=i32 --set factor=77", "77"),
        ("kernels.kir --entry scale --set n=99", "99"),
        (
            "kernels.kir --entry scale --workgroup 256 --limit invocations=256 --limit workgroup-x=256",
            "x = 256",
        ),
        ("kernels.kir --entry scale --workgroup 16", "local_size_x = 16"),
    ] {
        let out = desk.succeeds(line).out;
        assert!(out.contains(expected), "{line}: {out}");
    }
}

#[test]
fn the_annotated_source_marks_each_load() {
    let desk = desk();
    support::assert_snapshot(
        "command",
        "annotated",
        &desk.succeeds("reload.comp --emit annotated").out,
    );
}

#[test]
fn an_error_shows_its_place_and_leaves_the_output_alone() {
    let desk = desk();
    desk.write("out.comp", "old");
    let Outcome { code, out, err } = desk.call("bad.comp -o out.comp");
    assert_eq!((code, &*out, &*desk.read("out.comp")), (1, "", "old"));
    for expected in ["bad.comp:3:15", "3 | void main() { x = 1; }", "`x`"] {
        assert!(err.contains(expected), "{err}");
    }
    desk.write("wrong.comp", WRONG);
    desk.fails("wrong.comp", "wrong.comp:4:6");
    desk.fails("kernels.kir", "give --entry one of `scale`, `twice`\n = in kernels.kir");
    desk.fails("kernels.kir --entry scale --workgroup 256", "to 128 invocations");
    desk.fails("missing.comp", "can't read `missing.comp`");
    desk.fails("notes.txt", "give --from");
    desk.fails("reload.comp --set n=1", "can't set `n`");
    desk.fails("kernels.kir --entry scale --set n=-4", "an extent is never negative");
    desk.write("struct.kir", "struct f32 { a: i32 } kernel k() workgroup(1) {}");
    desk.fails("struct.kir", "`f32` is a built-in type");
}

#[test]
fn bad_usage_exits_with_2() {
    let desk = desk();
    desk.write("sub/reload.comp", RELOAD);
    for line in [
        "reload.comp -O4",
        "reload.comp --limit speed=1",
        "reload.comp --bind 1=2",
        "-",
        "reload.comp --depfile x.d",
        "reload.comp -o ./",
        "reload.comp -o sub/../reload.comp",
        "reload.comp -o missing/../reload.comp",
        "reload.comp -o - --depfile x.d",
        "reload.comp --limit invocations=0",
        "check reload.comp --tolerance nan",
        "reload.comp sub/reload.comp -o out",
        "reload.comp bad.comp -o kernels.kir",
        "- - --from glsl",
    ] {
        assert_eq!(desk.call(line).code, 2, "{line}");
    }
}

#[test]
fn messages_come_as_json_on_request() {
    let desk = desk();
    let message: Value =
        serde_json::from_str(&desk.call("bad.comp --message-format json").err).unwrap();
    let place =
        json!({"file": "bad.comp", "line": 3, "column": 15, "end_line": 3, "end_column": 16});
    assert_eq!(
        (&message["format"], &message["severity"], &message["place"]),
        (&json!(1), &json!("error"), &place)
    );
    assert_eq!(message["rendered"], desk.call("bad.comp").err);
    let unread: Value =
        serde_json::from_str(&desk.call("missing.comp --message-format json").err).unwrap();
    assert_eq!(unread["input"], "missing.comp");
}

#[test]
fn colour_needs_a_terminal_or_a_request() {
    let desk = desk();
    assert!(!desk.call("bad.comp").err.contains('\x1b'));
    assert!(desk.call("bad.comp --color always").err.contains('\x1b'));
}

#[test]
fn strict_fails_where_the_default_passes_through() {
    let desk = Desk::with(&[("depth.comp", UNMODELLED)]);
    let Outcome { out, err, .. } = desk.succeeds("depth.comp");
    assert!(out == UNMODELLED && err.starts_with("warning"), "{err}");
    assert!(desk.succeeds("depth.comp --emit json").out.contains("\"passed_through\": true"));
    desk.fails("depth.comp --strict", "gl_DepthRange");
    desk.fails("depth.comp --emit kir", "need a shader that can be modelled");
}

#[test]
fn one_bad_file_does_not_stop_the_rest() {
    let desk = desk();
    desk.write("Other.GLSL", RELOAD);
    desk.fails("reload.comp bad.comp Other.GLSL -o out/deep", "bad.comp:3");
    let alone = desk.succeeds("reload.comp").out;
    assert_eq!(
        [&desk.read("out/deep/reload.comp"), &desk.read("out/deep/Other.comp")],
        [&alone; 2]
    );
    assert_eq!(desk.folder.path().join("out/deep").read_dir().unwrap().count(), 2);
}

#[test]
fn several_dispatches_get_numbered_files() {
    let desk = desk();
    desk.succeeds("kernels.kir --entry twice -o twice.comp --depfile twice.d");
    assert_eq!(desk.read("twice.d"), "twice.1.comp twice.2.comp: kernels.kir\n");
    assert_ne!(desk.read("twice.1.comp"), desk.read("twice.2.comp"));
}

#[test]
fn the_depfile_lists_includes_in_the_syntax_of_make() {
    let desk = Desk::with(&[
        ("main.comp", "#version 310 es\n#include \"a $#b.glsl\"\nvoid main() {}"),
        ("a $#b.glsl", "layout(local_size_x = 1) in;"),
    ]);
    desk.succeeds("main.comp -o out/ --depfile out/all.d");
    let include = "a\\ $$\\#b.glsl";
    assert_eq!(desk.read("out/all.d"), format!("out/main.comp: main.comp {include}\n{include}:\n"));
}

#[test]
fn standard_input_and_files_from_windows_give_the_same_output() {
    let desk = desk();
    let windows = format!("\u{feff}\r\n{}", RELOAD.replace('\n', "\r\n"));
    desk.write("SAVED.COMP", windows.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    let input = File::open(desk.folder.path().join("reload.comp")).unwrap();
    let piped = desk.command("- --from glsl").stdin(input).output().unwrap().stdout;
    let expected = desk.succeeds("reload.comp").out;
    assert_eq!(
        [String::from_utf8(piped).unwrap(), desk.succeeds("SAVED.COMP").out],
        [&*expected; 2]
    );
}

#[test]
fn a_closed_pipe_ends_the_command_quietly() {
    let desk = desk();
    for line in ["reload.comp", "--help", "completions bash"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = desk.command(line).stdout(writer).stderr(Stdio::piped()).output().unwrap();
        assert_eq!((output.status.code(), output.stderr), (Some(0), Vec::new()), "{line}");
    }
}

#[test]
fn the_manual_and_the_completions_know_every_flag() {
    let desk = desk();
    let (help, script) = (desk.succeeds("--help").out, desk.succeeds("completions bash").out);
    let words = help.split(|c: char| !c.is_alphanumeric() && c != '-');
    for flag in words.filter(|word| word.starts_with("--")) {
        assert!(
            include_str!("../../docs/command.md").contains(flag),
            "{flag} is not in the manual"
        );
        assert!(script.contains(flag), "{flag} has no completion");
    }
    assert!(
        help.contains("Examples:")
            && desk.succeeds("--version").out.contains(env!("CARGO_PKG_VERSION"))
    );
}

#[test]
fn numbered_files_never_replace_another_result() {
    let desk = desk();
    desk.write("kernels.1.comp", RELOAD);
    let line = "kernels.1.comp kernels.kir --entry twice -o out/";
    desk.fails(line, "two results would be written to `out/kernels.1.comp`");
    assert_eq!(desk.read("out/kernels.1.comp"), desk.succeeds("reload.comp").out);
}

#[test]
fn a_subcommand_after_a_flag_is_bad_usage() {
    let Outcome { code, err, .. } = desk().call("-O3 completions bash");
    assert!(code == 2 && err.contains("`completions` must come first"), "{code}: {err}");
}

#[test]
fn a_schedule_without_optimization_gives_a_warning() {
    let desk = desk();
    assert!(desk.succeeds("reload.comp -O0 --prefetch a").err.contains("-O0 ignores --prefetch"));
    assert_eq!(desk.succeeds("reload.comp -O0").err, "");
}

#[test]
fn limits_bind_the_default_workgroup_of_a_forall_but_no_stated_one() {
    let plane = "kernel plane(x: mut i32[h, w]) { forall i in 0..h, j in 0..w { x[i, j] = i; } }";
    let stated = plane.replace("w])", "w]) workgroup(32, 8)");
    let desk = Desk::with(&[("plane.kir", plane), ("stated.kir", &stated)]);
    for (line, expected) in [
        ("plane.kir --limit invocations=1024", [16, 8]),
        ("plane.kir --limit invocations=100", [8, 8]),
        ("plane.kir -O0 --limit invocations=32 --limit workgroup-y=3", [16, 2]),
        ("plane.kir --limit invocations=1", [1, 1]),
        ("stated.kir --limit invocations=64", [32, 8]),
    ] {
        let kernel = text::read(&desk.succeeds(&format!("{line} --emit kir")).out).unwrap();
        assert_eq!(kernel.workgroup[..2], expected, "{line}");
    }
}

#[test]
fn no_result_replaces_a_source_or_another_result() {
    let main = "#version 310 es\n#include \"size.glsl\"\nvoid main() {}";
    let size = "layout(local_size_x = 1) in;";
    let desk = Desk::with(&[("main.comp", main), ("size.glsl", size), ("kernels.kir", KERNELS)]);
    for line in [
        "main.comp -o size.glsl",
        "main.comp -o out.comp --depfile main.comp",
        "tune main.comp -o size.glsl",
        "run kernels.kir --entry twice --arg x=1,2 --out x=./kernels.kir",
    ] {
        desk.fails(line, "is an input, and would be overwritten");
    }
    desk.fails("main.comp -o new/x --depfile ./new/x", "two results would be written");
    assert_eq!(
        ["main.comp", "size.glsl", "kernels.kir"].map(|name| desk.read(name)),
        [main, size, KERNELS]
    );
    assert_eq!(desk.folder.path().read_dir().unwrap().count(), 3);
    assert!(
        desk.succeeds("main.comp -o out.comp --depfile -").out.starts_with("out.comp: main.comp")
    );
}

#[test]
fn a_member_whose_name_stands_twice_is_set_through_its_block() {
    let blocks = "layout(std140, binding = 0) uniform P { int n; } p;
        layout(std140, binding = 1) uniform Q { int n; int m; } q;
        void main() { a[0] = p.n; a[1] = q.n; a[2] = q.m; }";
    let text = RELOAD.split("void").next().unwrap().to_owned() + blocks;
    let desk = Desk::with(&[("two.comp", &text)]);
    desk.fails("two.comp --set n=3", "say `p.n` or `q.n`");
    let out = desk.succeeds("two.comp --set q.n=3 --set m=4").out;
    assert!(["a[0] = p.n;", "a[1] = 3;", "a[2] = 4;"].iter().all(|it| out.contains(it)), "{out}");
}
