//! The `//!` lines that say how a shader is launched, and what it must leave.

use kerneline::ir::interpret::{Binding, Data};
use kerneline::ir::{Constant, Type};
use kerneline::read_launch_lines;
use kerneline::runtime::Api;

use crate::support;

/// Checks the lines `//! expect BINDING NUMBER...`, which give a buffer's first elements after a run.
#[track_caller]
pub fn assert_expected(text: &str, after: &Data) {
    for line in text.lines().filter_map(|line| line.strip_prefix("//! expect ")) {
        let mut words = line.split_whitespace();
        let binding = words.next().unwrap();
        let buffer = after.words(&Binding::Storage(binding.parse().unwrap())).unwrap();
        let declared = |ty: &Type| text.contains(&format!("//! buffer {binding} {ty} "));
        let ty = [Type::F32, Type::U32].into_iter().find(declared).unwrap_or(Type::I32);
        let (wanted, got): (Vec<f64>, Vec<f64>) = (words.enumerate())
            .map(|(index, number)| {
                let wanted = Constant::from_floats(ty, [number.parse().unwrap()]);
                (wanted.float(0), Constant::from_bits(ty, [buffer[index].into()]).float(0))
            })
            .unzip();
        assert_eq!(got, wanted, "//! expect {line}");
    }
}

const SHADER: &str = "#version 310 es
//! size small n=3
//! size large n=1<<10
//! buffer 0 f32 n each i*i+0.5
//! buffer 1 same 0
//! words 2 n 2:0.25
//! block 0 10
//! uniform scale 2.0
//! groups up(n,2) 1 1
//! expect 0 11.25 13.25 19.25
layout(local_size_x = 2) in;
layout(std430, binding = 0) buffer In { float x[]; };
layout(std430, binding = 1) buffer Out { float y[]; };
layout(std430, binding = 2) buffer Shape { uint n; int unused; float fraction; };
layout(std140, binding = 0) uniform Bias { int bias; };
uniform float scale;
void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i < n) y[i] = x[i] * scale + float(bias) + fraction;
}
";

#[test]
fn every_kind_of_line_reaches_the_driver() {
    let mut data = read_launch_lines(SHADER, "small").unwrap();
    let Some(device) = support::device(Api::Es) else { return };
    support::run_glsl(&device, SHADER, &mut data).unwrap();
    assert_expected(SHADER, &data);
}

#[test]
fn mistakes_name_their_line() {
    assert_eq!(read_launch_lines(SHADER, "large").unwrap().groups, [512, 1, 1]);
    let mistake =
        |text, size| read_launch_lines(text, size).unwrap_err().message().diagnostic().to_string();
    assert_eq!(mistake(SHADER, "huge"), "there is no size `huge`, only: small, large");
    assert_eq!(mistake("\n//! groups 1 -1 1", ""), "line 2: `-1` is -1, not a count");
    assert_eq!(
        mistake("//! buffer 0 f16 1 zero", ""),
        "line 1: expected f32, i32 or u32, not `f16`"
    );
}
