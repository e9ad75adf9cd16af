//! How the command is asked for SPIR-V, and where that goes.

use crate::desk::Desk;

const ONE: &str = "kernel k(x: mut f32[n]) { forall i in 0..n { x[i] += 1.0; } }";
const TWO: &str = "kernel k(x: mut f32[n], y: mut f32[n]) {
    forall i in 0..n { x[i] += 1.0; }
    forall i in 1..n { y[i] = x[i - 1]; }
}";

/// The minor version of the module in a file, if there is one.
fn version(desk: &Desk, name: &str) -> Option<u8> {
    let module =
        rspirv::dr::load_bytes(std::fs::read(desk.folder.path().join(name)).ok()?).unwrap();
    Some(module.header.unwrap().version().1)
}

#[test]
fn a_name_or_a_flag_asks_for_it_and_the_target_chooses_its_version() {
    let desk = Desk::with(&[("k.kir", ONE)]);
    desk.succeeds("k.kir -o a.spv");
    desk.succeeds("k.kir --emit spv --target vulkan1.3 -o out/");
    desk.succeeds("out/k.spv -o again.spv");
    assert_eq!(
        ["a.spv", "out/k.spv", "again.spv"].map(|it| version(&desk, it)),
        [3, 6, 6].map(Some)
    );
    let piped = desk.command("k.kir --emit spv").output().unwrap().stdout;
    assert_eq!(piped, std::fs::read(desk.folder.path().join("a.spv")).unwrap());
    assert!(desk.succeeds("a.spv").out.starts_with("#version 310 es"));
    desk.fails("k.kir --target es310 -o b.spv", "for Vulkan, and not for GL");
}

#[test]
fn each_dispatch_gets_a_file_and_none_is_left_over() {
    let desk = Desk::with(&[("k.kir", TWO)]);
    desk.fails("k.kir --emit spv", "a file each");
    desk.succeeds("k.kir -o k.spv");
    let files = || ["k.spv", "k.1.spv", "k.2.spv"].map(|it| version(&desk, it).is_some());
    assert_eq!(files(), [false, true, true]);
    desk.write("k.kir", ONE);
    desk.succeeds("k.kir -o k.spv");
    assert_eq!(files(), [true, false, false]);
}

#[test]
fn a_mistyped_constant_gets_the_names_that_can_be_set() {
    let shader = "#version 450\nlayout(local_size_x = 1) in;
        layout(constant_id = 0) const int TAPS = 5;
        layout(push_constant) uniform Push { int n; };
        layout(binding = 0) buffer O { int o; };
        void main() { o = n * TAPS; }";
    let desk = Desk::with(&[("k.comp", shader)]);
    desk.succeeds("k.comp -o k.spv");
    for input in ["k.comp", "k.spv"] {
        for help in ["the uniforms are `n`", "the constants are `TAPS`"] {
            desk.fails(&format!("{input} --set TAP=3 -o out.spv"), help);
        }
    }
}
