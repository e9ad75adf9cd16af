//! Kernels of every language, written as WGSL, do what they did.

use kerneline::ir::interpret::{self, Binding, Data};
use kerneline::ir::{Builder, DataType, Kernel, MemoryData, Op, Place, Scalar, Space, Type};
use kerneline::{Language, Level, Module, Source};
use kerneline_testgen::host::{launch, same_words};
use kerneline_testgen::properties::interpret_written;

use super::{assert_agrees, assert_agrees_at, assert_refused, glsl, options, valid};
use crate::shader_file::{ShaderFile, files_in};

#[test]
fn the_cases_agree_with_the_interpreter() {
    let folders = ["cases/straight", "cases/loops", "cases/language", "cases/wgsl"];
    for (at, path) in folders.into_iter().flat_map(files_in).enumerate() {
        // WebGPU forbids what this one does.
        if !path.ends_with("bound-twice.comp") {
            let (source, level) = (Source::open(&path).unwrap(), [Level::O2, Level::O0][at % 2]);
            assert_agrees_at(level, &source, &ShaderFile::open(&path).data);
        }
    }
}

/// Each operation on the first types that it takes, with operands that no pass knows.
#[test]
fn every_operation_gives_its_result() {
    let shapes = |scalar| [1, 2, 3, 4].map(|rows| Type::vector(scalar, rows));
    let types = [Scalar::F32, Scalar::I32, Scalar::U32].into_iter().flat_map(shapes);
    let types = Vec::from_iter(types.chain([Type::matrix(Scalar::F32, 3, 3)]));
    // WGSL lacks these.
    let lacking = [Op::IntDotSat, Op::PackedDotSat, Op::PackDouble2x32];
    let mut kernel = Kernel::new("all");
    let block = kerneline::ir::Block { packing: kerneline::ir::Packing::Std430, anonymous: true };
    let [output, input] = [0, 1].map(|binding| {
        let members = vec![kerneline::ir::Member::new(
            ["o", "a"][binding],
            DataType::from(Type::U32).array(None),
        )];
        let ty = DataType::Struct(kerneline::ir::Struct { name: "Words".into(), members }.into());
        let data = MemoryData::new(["o", "a"][binding], ty, Space::Buffer(block));
        Place::from(kernel.memories.push(MemoryData { binding: Some(binding as u32), ..data }))
    });
    let (mut b, mut words, mut count) = (Builder::new(&mut kernel), Vec::new(), 0);
    let [output, input] = [output, input].map(|place| b.part(&place, 0));
    let at = |words: usize| kerneline::ir::words::WordOffset::zero(Scalar::U32).plus(words as u32);
    for (&op, &ty) in Op::PLAIN.iter().flat_map(|op| types.iter().map(move |ty| (op, ty))) {
        let (lane, int) = (Type::from(ty.scalar), Type::I32);
        let forms: [&[Type]; 9] = [
            &[ty],
            &[ty, ty],
            &[ty, ty, ty],
            &[ty, int],
            &[ty, int, ty.parts().map_or(lane, |(part, _)| part)],
            &[ty, int, int],
            &[ty, ty, int, int],
            &[ty, ty, lane],
            &[ty, ty.with_scalar(Scalar::I32)],
        ];
        let fitting = forms.into_iter().find(|form| op.result_type(form).is_some());
        let Some(form) = fitting
            .filter(|_| !lacking.contains(&op) && (ty.rows % 2 == 1 || op.name().contains("pack")))
        else {
            continue;
        };
        let is_wide =
            matches!(op, Op::MulHigh | Op::IntDot | Op::PackedDot | Op::FindMsb | Op::Neg);
        let operand = |(position, &ty): (usize, &Type)| {
            let value = at(words.len()).load(&mut b, &input, ty, [ty.rows.into(), 1]);
            words.extend((0..ty.lanes() as u32).map(|lane| {
                match ty.scalar {
                    Scalar::F32 => {
                        (0.3 + 0.2 * position as f32 + 0.011 * (lane * lane * lane % 7) as f32)
                            .to_bits()
                    }
                    _ if is_wide => 0x9e37_79b9_u32.wrapping_mul(1 + lane + 3 * position as u32),
                    _ if position == 0 => 1001 + lane,
                    _ => position as u32,
                }
            }));
            value
        };
        let operands = Vec::from_iter(form.iter().enumerate().map(operand));
        let result = b.op(op, &operands);
        let ty = b.ty(result);
        if ty.scalar.bits() == 32 {
            at(count).store(&mut b, &output, result, [ty.rows.into(), 1]);
            count += ty.lanes();
        }
    }
    b.finish().unwrap();
    assert!(count > 4 * Op::PLAIN.len(), "{count}");
    let mut data = Data::default();
    data.bind(Binding::Storage(0), vec![0; count]).bind(Binding::Storage(1), words);
    let mut expected = data.clone();
    interpret::run(&kernel, &mut expected, &Default::default()).unwrap();
    let shaders = Module::new(kernel.clone()).compile(&options(Level::O0)).unwrap().shaders;
    assert_eq!(
        launch(&shaders, &kernel, &data, interpret_written)
            .and_then(|found| same_words(&expected, &found, 1e-3)),
        Ok(())
    );
}

#[test]
fn a_layout_that_wgsl_lacks_becomes_words_and_others_keep_their_types() {
    let is_words = |layout: &str, members: &str, body: &str| {
        let text = format!(
            "layout(local_size_x = 1) in; layout(std430, binding = 1) buffer A {{ int a[]; }};
            struct S {{ int x; }}; layout({layout}, binding = 0) buffer O {{ {members} }} o;
            void main() {{ int i = a[0]; {body} }}"
        );
        assert_agrees(&glsl(&text), &[1]).contains("o_words")
    };
    assert!(!is_words(
        "std430",
        "int k; vec3 v; mat2 m; S s[];",
        "o.s[i].x = o.k + o.s.length(); o.m[i] = o.v.xy;"
    ));
    assert!(!is_words("std140", "int k; ivec4 v[3];", "o.v[i][i] = o.k;"));
    assert!(is_words("std140", "int k; S s; int w[];", "o.w[i] = o.k + o.s.x + o.w.length();"));
    assert!(is_words(
        "std430, row_major",
        "mat2x3 m; vec3 v;",
        "o.v = o.m[i]; o.m[0][i] = o.m[i][2]; o.m = -o.m;"
    ));
    assert!(is_words(
        "std430",
        "bool b; layout(offset = 24) int k;",
        "o.k += int(o.b); o.b = i > 4;"
    ));
    assert!(is_words("std430", "ivec2 v;", "atomicMin(o.v[i], -4); atomicAdd(o.v.x, i);"));
    assert!(is_words("std430", "coherent float x; float y;", "o.x = o.y;"));
}

#[test]
fn views_of_one_binding_become_one_variable() {
    let text = "layout(local_size_x = 1) in;
        layout(std430, binding = 0) buffer O { int o[]; };
        layout(std430, binding = 1) readonly buffer Singles { int a[]; };
        layout(std430, binding = 1) readonly buffer Pairs { ivec2 b[]; };
        void main() { o[0] = a[1] + b[a[0]].y; }";
    assert_eq!(assert_agrees(&glsl(text), &[1, 2, 3, 4]).matches("@binding(1)").count(), 1);
}

#[test]
fn halves_stay_and_small_integers_are_packed() {
    let written = |ty| {
        let text = format!(
            "kernel k(o: mut {ty}[8], a: {ty}[4]) workgroup(1) {{ o[1] = a[0] * a[3] + a[1]; }}"
        );
        assert_agrees(&Source::new("k.kir", Language::Kir, text), &[0x4000_3e05, 0x4400_3803])
    };
    assert!(written("f16").contains("enable f16;"));
    assert!(["u8", "i16"].map(written).iter().all(|text| !text.contains("enable")));
}

#[test]
fn specialization_constants_become_overrides_and_names_valid() {
    let text = "layout(local_size_x_id = 0) in;
        layout(constant_id = 3) const int size1 = 4;
        layout(set = 2, binding = 1) buffer B { int fn; int let[]; } var;
        layout(push_constant) uniform P { int select; };
        shared int w[size1 * 2];
        void main() { w[var.fn] = select / size1; barrier(); var.let[0] = w[5]; }";
    let text = valid(&glsl(text), &options(Level::O2));
    for part in [
        "@id(3) override size1: i32 = 4i;",
        "array<i32, (size1 * i32(2))>",
        "@group(2) @binding(1)",
        "var<uniform>",
    ] {
        assert!(text.contains(part), "{part}: {text}");
    }
}

#[test]
fn filters_agree_and_a_sampler_gets_a_binding_of_its_own() {
    let text = "layout(local_size_x = 4, local_size_y = 4) in;
        //! texture 0 rgba8 4 4 random linear
        //! texture 1 rgba8 5 5 random
        //! image 0 rgba8 4 4 zero
        layout(binding = 0) uniform sampler2D filtered;
        layout(binding = 1) uniform sampler2D fetched;
        layout(binding = 0, rgba8) uniform image2D result;
        void main() {
            ivec2 at = ivec2(gl_GlobalInvocationID.xy);
            vec4 sum = textureProjOffset(filtered, vec3(at, 3), ivec2(1, 0)) + textureGather(filtered, vec2(at) / 3.0, 1)
                + texelFetchOffset(fetched, at, 0, ivec2(1));
            imageStore(result, at, sum / float(imageSize(result).x + textureSize(fetched, 0).y));
        }";
    let data = kerneline::read_launch_lines(text, "").unwrap();
    let [text, _] = [Level::O0, Level::O2].map(|level| assert_agrees_at(level, &glsl(text), &data));
    assert_eq!(text.matches(": sampler;").count(), 1, "{text}");
    assert!(text.contains("texture_storage_2d<rgba8unorm,write>"), "{text}");
}

#[test]
fn what_wgsl_lacks_is_refused_with_its_name_and_line() {
    for (declarations, statement, cause) in [
        ("", "o[0] = float(double(o[1]) / 3.0lf);", "`f64`"),
        ("", "precise float x = o[1] * o[2] + o[3]; o[0] = x;", "`precise`"),
        (
            "layout(r32ui, binding = 1) uniform uimage2D i;",
            "imageAtomicAdd(i, ivec2(0), 1u);",
            "an atomic on a texel",
        ),
        (
            "layout(binding = 1) uniform sampler2D s;",
            "o[0] = textureGatherOffset(s, vec2(0), ivec2(o[1])).x;",
            "a texel offset",
        ),
        (
            "",
            "layout(binding = 1) uniform sampler2DRect s; void f() { o[0] = texelFetch(s, ivec2(0)).x; }",
            "a texture of this shape",
        ),
        (
            "",
            "layout(binding = 1) uniform sampler2D s[2]; void f() { o[0] = texture(s[1], vec2(0)).x; }",
            "an array of bindings",
        ),
        (
            "",
            "layout(binding = 1) uniform atomic_uint c; void f() { atomicCounterIncrement(c); }",
            "no atomic counters",
        ),
    ] {
        let code = if statement.starts_with("layout") {
            statement.into()
        } else {
            format!("void f() {{ {statement} }}")
        };
        let head =
            "layout(local_size_x = 1) in; layout(std430, binding = 0) buffer O { float o[]; };";
        assert_refused(
            &glsl(&format!("{head} {declarations}\n{code}\nvoid main() {{ f(); }}")),
            cause,
            3,
        );
    }
}

#[test]
fn a_write_only_array_with_an_atomic_is_flat_too() {
    let text = "kernel k(o: mut i32[8, 8] @writeonly, a: i32[1]) workgroup(2) { atomic_add(o[1, 2], a[0]); }";
    assert_agrees(&Source::new("k.kir", Language::Kir, text), &[3]);
}

#[test]
fn a_packed_block_of_open_length_is_refused() {
    let text = "#extension GL_EXT_shader_8bit_storage : require
        layout(constant_id = 0) const int N = 4;
        layout(binding = 0) uniform U { uint8_t k; uint a[N]; };
        layout(binding = 1) buffer O { uint o[]; };
        layout(local_size_x = 1) in; void main() { o[0] = a[o[1]] + uint(k); }";
    assert_refused(&glsl(text), "a specialization constant decides", 4);
}

#[test]
fn an_array_that_the_interface_lists_is_declared() {
    let text = "kernel k(o: mut i32[8], a: i32[1]) workgroup(1) { let unused = a[0]; o[0] = 1; }";
    let text = valid(&Source::new("k.kir", Language::Kir, text), &options(Level::O0));
    assert!(text.contains("@binding(1)"), "{text}");
}

#[test]
fn a_write_only_buffer_takes_an_atomic_that_needs_a_loop() {
    let text = "struct A { at: i32[_] } kernel k() workgroup(1) {
        buffer a: A @binding(0) @writeonly;
        atomic_mul(a.at[0], 3);
    }";
    let mut data = Data::default();
    data.bind(Binding::Storage(0), [5]);
    assert_agrees_at(Level::O0, &Source::new("k.kir", Language::Kir, text), &data);
}
