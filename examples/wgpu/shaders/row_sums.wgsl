// As written, each iteration loads and stores the sum. Kerneline keeps it in a register.

override width: u32;

@group(0) @binding(0) var<storage> matrix: array<f32>;
@group(0) @binding(1) var<storage, read_write> sums: array<f32>;

@compute @workgroup_size(64)
fn row_sums(@builtin(global_invocation_id) id: vec3u) {
    let row = id.x;
    if row >= arrayLength(&sums) { return; }
    sums[row] = 0.0;
    for (var column = 0u; column < width; column++) {
        sums[row] += matrix[row * width + column];
    }
}
