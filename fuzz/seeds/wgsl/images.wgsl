@group(0) @binding(0) var source: texture_2d<f32>;
@group(0) @binding(1) var picture: texture_storage_2d<rgba8unorm, write>;
const weights = array(0.25, 0.5, 0.25);

@compute @workgroup_size(4, 4)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if any(id.xy >= textureDimensions(picture)) { return; }
    var sum = vec4f();
    for (var i = 0; i < 3; i++) { sum += weights[i] * textureLoad(source, vec2i(id.xy) + vec2(i, 0), 0); }
    textureStore(picture, id.xy, select(sum, unpack4x8unorm(firstLeadingBit(id.x)), sum > vec4(1)));
}
