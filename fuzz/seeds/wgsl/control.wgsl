struct Pair { v: vec3f, @size(16) n: array<i32, 2> }
struct Pairs { count: atomic<u32>, at: array<Pair> }
override width: u32 = 4;
@group(0) @binding(0) var<storage, read_write> pairs: Pairs;
@group(1) @binding(0) var<uniform> turn: mat3x3f;
var<workgroup> tile: array<i32, 8>;
var<private> rest = 0.5;

fn advance(p: ptr<function, Pair>) -> bool {
    (*p).v = turn * (*p).v;
    rest = modf((*p).v.x).fract;
    return (*p).n[0] % 3 > -1;
}

@compute @workgroup_size(width)
fn main(@builtin(local_invocation_index) l: u32) {
    tile[l] = i32(arrayLength(&pairs.at));
    workgroupBarrier();
    var p = pairs.at[l];
    loop {
        switch tile[7 - l] {
            case 0, 1: { continue; }
            default: { p.n[1] /= p.n[0] << l; }
        }
        continuing { break if !advance(&p); }
    }
    pairs.at[l] = p;
    _ = atomicCompareExchangeWeak(&pairs.count, 0u, bitcast<u32>(rest)).exchanged;
}
