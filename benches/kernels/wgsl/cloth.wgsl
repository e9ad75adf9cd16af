// Spring forces from eight neighbours, added to an [n, n, 3] array of velocities.
//! size small n=37
//! size cpu n=256
//! size gpu n=2048
//! words 0 n 0.001
//! buffer 1 f32 3*n*n random
//! buffer 2 f32 3*n*n random
//! groups up(n,16) up(n,16) 1
struct Args { n: i32, dt: f32 }
@group(0) @binding(0) var<storage> args: Args;
@group(0) @binding(1) var<storage> pos: array<f32>;
@group(0) @binding(2) var<storage, read_write> vel: array<f32>;

fn position(i: i32, j: i32) -> vec3f {
    let n = args.n;
    return vec3(pos[(i * n + j) * 3], pos[(i * n + j) * 3 + 1], pos[(i * n + j) * 3 + 2]);
}

@compute @workgroup_size(16, 16)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let j = i32(id.x);
    let i = i32(id.y);
    if i >= args.n || j >= args.n { return; }
    for (var di = -1; di <= 1; di++) {
        for (var dj = -1; dj <= 1; dj++) {
            if (di == 0 && dj == 0) || i + di < 0 || i + di >= args.n || j + dj < 0 || j + dj >= args.n { continue; }
            let d = position(i + di, j + dj) - position(i, j);
            let pull = normalize(d) * (length(d) - 0.1 * length(vec2(f32(di), f32(dj))));
            for (var k = 0; k < 3; k++) { vel[(i * args.n + j) * 3 + k] += args.dt * pull[k]; }
        }
    }
}
