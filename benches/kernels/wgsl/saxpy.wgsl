// y = a*x + y. Bound by memory: nothing to gain, so nothing may be lost.
//! size small n=1003
//! size cpu n=1<<20
//! size gpu n=1<<24
//! words 0 n 0.5
//! buffer 1 f32 n random
//! buffer 2 f32 n random
//! groups up(n,256) 1 1
struct Args { n: i32, a: f32 }
@group(0) @binding(0) var<storage> args: Args;
@group(0) @binding(1) var<storage> x: array<f32>;
@group(0) @binding(2) var<storage, read_write> y: array<f32>;

@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let i = i32(id.x);
    if i >= args.n { return; }
    y[i] = args.a * x[i] + y[i];
}
