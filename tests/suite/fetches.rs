//! Image filters whose neighbouring outputs share their texels, by coarsening or by a prefetch.

use kerneline::ir::interpret::{self, Binding, Check, Data};
use kerneline::ir::{InstKind, Op};
use kerneline::{Gpu, Language, Level, Options, Shader, Source, Verdict};

use crate::support::assert_all_valid_glsl;

const OUTSIDE: &str = "if (any(greaterThanEqual(p, size))) return;";
const CLAMPED: &str = "texelFetch(src, clamp(q, ivec2(0), size - 1), 0)";

/// Sums `tap`, an expression of the texel `q`, over the 3 by 3 texels around `p`.
fn filter(guard: &str, tap: &str) -> String {
    format!(
        "#version 310 es
        layout(local_size_x = 4, local_size_y = 4) in;
        layout(binding = 0) uniform highp sampler2D src;
        layout(rgba32f, binding = 1) readonly uniform highp image2D picture;
        layout(rgba32f, binding = 0) writeonly uniform highp image2D dst;
        uniform ivec2 extent;
        int mirror(int at, int end) {{ if (at < 0) return -at - 1; return at >= end ? 2 * end - 1 - at : at; }}
        void main() {{
            ivec2 p = ivec2(gl_GlobalInvocationID.xy), size = textureSize(src, 0);
            {guard}
            vec4 sum = vec4(0.0);
            for (int j = -1; j <= 1; j++) for (int i = -1; i <= 1; i++) {{
                ivec2 q = p + ivec2(i, j);
                sum = 0.5 * sum + ({tap});
            }}
            imageStore(dst, p, sum);
        }}"
    )
}

fn compile(text: &str, options: &Options) -> Result<Shader, kerneline::Error> {
    let source = Source::new("filter.comp", Language::Glsl, text);
    Ok(kerneline::compile(&source, options)?.shaders.remove(0))
}

fn options(change: impl FnOnce(&mut Options)) -> Options {
    let mut options = Options::default();
    (options.strict, options.explain) = (true, true);
    change(&mut options);
    options
}

fn coarsened() -> Options {
    options(|options| options.schedule.coarsening = Some("2x2".parse().unwrap()))
}

fn staged(name: &str) -> Options {
    options(|options| options.schedule.prefetches = vec![name.parse().unwrap()])
}

/// Checks a filter on some ragged pictures. Returns it, with the texels that it reads of 8 by 8.
#[track_caller]
fn holds(text: &str, chosen: &Options) -> (Shader, u64) {
    let before =
        compile(text, &options(|options| options.level = Level::O0)).unwrap().kernel.unwrap();
    let shader = compile(text, chosen).unwrap();
    let [.., texels] = [[1_u32, 1], [7, 5], [8, 8]].map(|[width, height]| {
        let mut data = Data::default();
        for binding in [Binding::Texture(0), Binding::Image(0), Binding::Image(1)] {
            let words = (0..4 * width * height).map(|at| ((at * at % 251) as f32).to_bits());
            data.bind_texture(binding, [width, height, 1, 1], words);
        }
        let extent = kerneline::ir::Type::vector(kerneline::ir::Scalar::I32, 2);
        data.set(
            "extent",
            kerneline::ir::Constant::from_ints(extent, [width, height].map(i64::from)),
        );
        data.groups =
            [width.div_ceil(before.workgroup[0]), height.div_ceil(before.workgroup[1]), 1];
        let run =
            interpret::compare(&before, shader.kernel.as_ref().unwrap(), &data, &Check::default());
        let run =
            run.unwrap_or_else(|failure| panic!("{failure}, at {width}\n{text}\n{}", shader.glsl));
        run.after.of("src").loads + run.after.of("picture").loads
    });
    (shader, texels)
}

/// The texels for each output, by the report.
fn texels(shader: &Shader) -> [f64; 2] {
    shader.report.per_output.unwrap().map(|counts| counts.texels)
}

/// Four outputs need 16 texels, also at the edges.
const IDEAL: u64 = 8 * 8 * 16 / 4;

#[test]
fn every_spelling_of_a_guard_shares_alike() {
    for guard in [
        OUTSIDE,
        "if (p.x >= size.x || p.y >= size.y) return;",
        "if (!all(lessThan(p, imageSize(dst)))) return;",
        "if (any(greaterThan(gl_GlobalInvocationID.xy, uvec2(extent) - 1u))) return;",
        "if (any(greaterThanEqual(vec2(p), vec2(size)))) return;",
    ] {
        let (shader, texels) = holds(&filter(guard, CLAMPED), &coarsened());
        assert_eq!(texels, IDEAL, "{guard}\n{}", shader.glsl);
    }
}

#[test]
fn every_spelling_of_a_clamp_shares_alike() {
    let shaders = [
        "texelFetch(src, ivec2(clamp(q.x, 0, size.x - 1), clamp(q.y, 0, size.y - 1)), 0)",
        "texelFetch(src, max(min(q, extent - 1), 0), 0)",
        "texelFetch(src, ivec2(min(uvec2(max(q, 0)), uvec2(size) - 1u)), 0)",
        "texelFetch(src, ivec2(mirror(q.x, size.x), mirror(q.y, size.y)), 0)",
        "texelFetch(src, ivec2(q.x < 0 ? 0 : q.x >= size.x ? size.x - 1 : q.x, clamp(q.y, 0, size.y - 1)), 0)",
        "texelFetch(src, (q + size) % size, 0)",
        "imageLoad(picture, ivec2(gl_GlobalInvocationID.x + uint(i), q.y))",
    ]
    .map(|tap| {
        let (shader, count) = holds(&filter(OUTSIDE, tap), &coarsened());
        assert!(count <= IDEAL && texels(&shader) == [9.0, 4.0], "{count}, {tap}\n{}", shader.glsl);
        shader.glsl
    });
    assert_all_valid_glsl(shaders.iter().map(String::as_str));
}

#[test]
fn an_offset_is_part_of_the_coordinates() {
    let inner = "if (p.x < 1 || p.y < 1 || p.x >= size.x - 2 || p.y >= size.y - 1) return;";
    let text = filter(inner, "texelFetch(src, q, 0) - texelFetchOffset(src, q, 0, ivec2(1, 0))");
    assert_eq!(texels(&holds(&text, &coarsened()).0), [18.0, 5.0]);
}

#[test]
fn the_interior_has_no_clamps_and_no_tests() {
    let padded = "all(lessThan(uvec2(q), uvec2(size))) ? texelFetch(src, q, 0) : vec4(0.0)";
    for tap in [CLAMPED, padded] {
        let (shader, _) = holds(&filter(OUTSIDE, tap), &coarsened());
        let kernel = shader.kernel.as_ref().unwrap();
        let interior = kernel.walk(kernel.body).find_map(|inst| kernel[inst].kind.regions().next());
        let kinds = Vec::from_iter(kernel.walk(interior.unwrap()).map(|inst| &kernel[inst].kind));
        let count =
            |is_meant: fn(&InstKind) -> bool| kinds.iter().filter(|it| is_meant(it)).count();
        let fetches = count(|kind| matches!(kind, InstKind::Sample(..)));
        let edges = count(|kind| {
            matches!(
                kind,
                InstKind::If { .. } | InstKind::Op { op: Op::Clamp | Op::Min | Op::Max, .. }
            )
        });
        assert_eq!((fetches, edges), (16, 0), "{}", shader.glsl);
    }
}

#[test]
fn a_window_of_unknown_length_hands_its_texels_on() {
    let mut roomy = coarsened();
    roomy.gpu = Some(Gpu::Nvidia);
    let along = |offset| {
        let text =
            filter(OUTSIDE, CLAMPED).replace("i <= 1", "i < extent.x").replace("(i, j)", offset);
        holds(&text.replace("j <= 1", "j < 0"), &roomy).1
    };
    // Two outputs of a row have 9 taps each, and 10 texels together.
    assert_eq!([along("(i, 0)"), along("(2 * i, 0)")], [32 * 10, 64 * 9]);
}

#[test]
fn a_smaller_plane_is_read_once_for_the_outputs_that_share_its_texel() {
    let text = filter(OUTSIDE, "texelFetch(src, p / 2, 0)");
    assert_eq!(holds(&text, &coarsened()).1, 16);
    // Here the two outputs of a row lie in different texels.
    let text = filter(OUTSIDE, "texelFetch(src, (p + ivec2(1, 0)) / 2, 0)");
    assert_eq!(holds(&text, &coarsened()).1, 32);
}

#[test]
fn samples_are_shared_only_if_their_coordinates_round_alike() {
    let counted = |uv: &str, options: &Options| {
        let text = filter(OUTSIDE, &format!("textureLod(src, {uv}, 0.0)"));
        texels(&compile(&text, options).unwrap())[1]
    };
    let exact = "(vec2(q) + 0.5) / vec2(size)";
    assert_eq!([counted(exact, &coarsened()), counted(exact, &staged("src"))], [4.0, 3.0]);
    let rounded = "(vec2(p) + 0.5) / vec2(size) + vec2(i, j) / vec2(size)";
    assert_eq!(counted(rounded, &coarsened()), 9.0);
}

#[test]
fn a_write_that_may_overlap_ends_the_sharing() {
    let guard = "if (any(greaterThanEqual(p, size))) return;
        imageStore(dst, p, 2.0 * imageLoad(picture, p));";
    let text = filter(guard, "imageLoad(picture, p)");
    assert_eq!(texels(&holds(&text, &coarsened()).0), [10.0, 2.0]);
    let error = compile(&text, &staged("picture")).unwrap_err().to_string();
    assert!(error.contains("this write to `dst` may change it"), "{error}");
}

#[test]
fn each_profile_tiles_a_window_and_leaves_a_copy_alone() {
    for gpu in [Gpu::Generic, Gpu::Mali, Gpu::Adreno, Gpu::Nvidia] {
        let at_o3 = |tap| {
            let text = filter(OUTSIDE, tap).replace("= 4", "= 16");
            compile(
                &text,
                &options(|options| (options.level, options.gpu) = (Level::O3, Some(gpu))),
            )
            .unwrap()
        };
        let [before, after] = texels(&at_o3("texelFetch(src, max(q, 0), 0).xxxx"));
        assert!(after <= 0.6 * before, "{after} on {gpu:?}");
        assert_eq!(at_o3("texelFetch(src, p, 0)").kernel.unwrap().workgroup, [16, 16, 1]);
    }
}

#[test]
fn textures_and_images_are_staged_with_their_halo() {
    let shaders = [
        ("src", CLAMPED),
        ("src", "all(lessThan(uvec2(q), uvec2(size))) ? texelFetch(src, q, 0) : vec4(0.0)"),
        ("picture", "imageLoad(picture, q)"),
    ]
    .map(|(name, tap)| {
        let (shader, count) = holds(&filter(OUTSIDE, tap), &staged(name));
        assert!(shader.report.warnings.is_empty() && count <= 4 * 36, "{count}\n{}", shader.glsl);
        assert!(shader.glsl.contains(&format!("shared vec4 {name}_tile[36]")), "{}", shader.glsl);
        shader.glsl
    });
    assert_all_valid_glsl(shaders.iter().map(String::as_str));
}

#[test]
fn a_level_that_may_not_exist_is_not_staged() {
    let error = compile(&filter(OUTSIDE, "texelFetch(src, q, extent.x)"), &staged("src"));
    assert!(error.unwrap_err().to_string().contains("only level 0"));
}

#[test]
fn reports_count_what_runs_for_each_output() {
    let shader = compile(&filter(OUTSIDE, CLAMPED), &coarsened()).unwrap();
    let shared = shader.report.remarks.iter().find(|it| it.verdict == Verdict::LoadShared);
    assert!(shared.unwrap().reason.contains("16 of 36 loads remain"), "{shared:?}");
    let counted = |from: &str, to: &str| {
        let text = filter(OUTSIDE, CLAMPED).replace(from, to);
        let counts = compile(&text, &Options::default()).unwrap().report.per_output;
        counts.map(|both| both.map(|it| [it.loads, it.stores]))
    };
    assert_eq!(counted("j <= 1", "j < 99"), Some([[300.0, 1.0]; 2]));
    assert_eq!(counted("j <= 1", "j < extent.y"), None);
    // An early return is not the path that coarsening made.
    let text = filter(&format!("if (extent.x < 0) return; {OUTSIDE}"), CLAMPED);
    let [_, after] = compile(&text, &coarsened()).unwrap().report.per_output.unwrap();
    assert_eq!([after.texels, after.stores], [4.0, 1.0]);
}
