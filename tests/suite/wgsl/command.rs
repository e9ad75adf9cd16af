//! How the command is asked for WGSL, and where that goes.

use crate::desk::Desk;

const MODULE: &str = "@group(0) @binding(0) var<storage, read_write> x: array<f32>;
@compute @workgroup_size(1) fn first() { x[0] = 1; x[0] = 2; }
@compute @workgroup_size(1) fn second() { x[1] = x[0] + x[0]; }";
const STEPS: &str = "kernel k(x: mut f32[n], y: mut f32[n]) {
    forall i in 0..n { x[i] += 1.0; }
    forall i in 1..n { y[i] = x[i - 1]; }
}";

#[test]
fn a_name_a_target_or_a_format_asks_for_it() {
    let desk = Desk::with(&[("m.wgsl", MODULE)]);
    desk.succeeds("m.wgsl -o fast.wgsl");
    desk.succeeds("m.wgsl --target wgsl -o out/");
    let printed = desk.succeeds("m.wgsl --emit wgsl").out;
    assert_eq!([desk.read("fast.wgsl"), desk.read("out/m.wgsl")], [&*printed; 2]);
    assert_eq!((printed.matches("@compute").count(), printed.matches("x[0]").count()), (2, 2));
    desk.fails("m.wgsl --target es310 -o b.wgsl", "for WebGPU, and not for GL");
    desk.fails("m.wgsl --target wgsl -o b.spv", "for WebGPU, and not for GL");
    for refused in
        ["m.wgsl -o m.wgsl", "m.wgsl --target wgsl -o m.comp", "m.wgsl --target wgsl --emit glsl"]
    {
        assert_eq!(desk.call(refused).code, 2, "{refused}");
    }
    assert_eq!(desk.read("m.wgsl"), MODULE);
}

#[test]
fn each_dispatch_gets_a_file_and_the_json_tells_its_bindings() {
    let desk = Desk::with(&[("k.kir", STEPS)]);
    desk.succeeds("k.kir -o k.wgsl");
    assert!(desk.read("k.2.wgsl").contains("// Dispatch ("));
    let json: serde_json::Value =
        serde_json::from_str(&desk.succeeds("k.kir --target wgsl --emit json").out).unwrap();
    let second = &json["shaders"][1];
    assert!(desk.read("k.2.wgsl").starts_with(second["wgsl"].as_str().unwrap()));
    let uniforms = &second["uniform_buffers"][0];
    assert_eq!(
        (uniforms["binding"].as_u64(), uniforms["members"][0]["name"].as_str()),
        (Some(2), Some("n"))
    );
}
