//! Kernels of every language, written as SPIR-V, do on a driver what they do in the interpreter.

use kerneline::ir::interpret::{self, Binding, Data};
use kerneline::ir::{Kernel, Op, Scalar, Type};
use kerneline::{Language, Level, Module, Shader, Source, Vulkan};
use kerneline_testgen::host::judge_driver;
use kerneline_testgen::{Finding, Flavor, check_seed};

use super::{listing, options, run, valid, validate};
use crate::shader_file::{ShaderFile, files_in};
use crate::support;

/// Checks a shader, or with `twice` the one that comes of reading it again.
fn check(
    shader: &Shader,
    twice: bool,
    original: &Kernel,
    data: &Data,
    tolerance: f32,
) -> Result<(), String> {
    let source = Source::new("first.spv", Language::SpirV, shader.to_bytes());
    let again = twice.then(|| kerneline::compile(&source, &options(Level::O1))).transpose();
    let again = again.map_err(|error| error.to_string())?;
    let last = again.as_ref().map_or(shader, |output| &output.shaders[0]);
    let outcome = validate(last).and_then(|()| {
        let Some(found) = run(&last.spirv, shader, original, data) else { return Ok(()) };
        if tolerance == 0.0 {
            return judge_driver(original, data, &found);
        }
        let mut expected = data.clone();
        interpret::run(original, &mut expected, &Default::default()).unwrap();
        support::same_words(&expected, &found, tolerance)
    });
    outcome.map_err(|cause| format!("{cause}\n{}", listing(last)))
}

#[test]
fn the_cases_agree_with_the_interpreter() {
    let folders = ["cases/straight", "cases/loops", "cases/language", "cases/wgsl"];
    let folders = &folders[..3 + usize::from(cfg!(feature = "naga"))];
    for (at, path) in folders.iter().flat_map(|folder| files_in(folder)).enumerate() {
        let (file, mut options) =
            (ShaderFile::open(&path), options([Level::O2, Level::O0][at % 2]));
        options.no_alias = file.lines().any(|words| words == ["no-alias"]);
        let output = kerneline::compile(&Source::open(&path).unwrap(), &options);
        let shader = output.unwrap_or_else(|error| panic!("{error}")).shaders.remove(0);
        check(&shader, at % 3 == 0, &file.original, &file.data, 1e-5)
            .unwrap_or_else(|cause| panic!("{}: {cause}", path.display()));
    }
}

#[test]
fn generated_kernels_agree_with_the_interpreter() {
    for seed in support::seeds(700..718) {
        let outcome =
            check_seed(seed, [Flavor::Portable, Flavor::Sized][seed as usize / 6 % 2], |case| {
                let (settings, mut options) = (&case.settings, options(case.settings.level));
                (options.gpu, options.no_alias) = (Some(settings.gpu), settings.no_alias);
                options.vulkan =
                    Some([Vulkan::V1_1, Vulkan::V1_2, Vulkan::V1_3][seed as usize % 3]);
                let output = Module::new(case.kernel.clone()).compile(&options);
                let output =
                    output.map_err(|error| Finding::new("the compiler refuses it", error))?;
                check(&output.shaders[0], seed % 2 == 0, &case.kernel, &case.data, 0.0)
                    .map_err(|cause| Finding::new("the module is wrong", cause))
            });
        outcome.unwrap();
    }
}

/// A kernel with the given statements, which read `a` and write `o`.
#[track_caller]
fn assert_agrees(types: [&str; 2], body: &str, input: &[u32]) -> String {
    let [a, o] = types;
    let text = format!("kernel k(a: {a}[4], o: mut {o}[16]) workgroup(1) {{ {body} }}");
    let source = Source::new("k.kir", Language::Kir, text);
    let original =
        kerneline::read(&source, &Default::default()).unwrap_or_else(|it| panic!("{it}")).kernel;
    let mut data = Data::default();
    data.bind(Binding::Storage(0), input.iter().copied()).bind(Binding::Storage(1), [0; 32]);
    let shaders = [Level::O0, Level::O2].map(|level| valid(&source, &options(level)));
    for (shader, twice) in shaders.iter().zip([false, true]) {
        check(shader, twice, &original, &data, 0.0).unwrap_or_else(|cause| panic!("{cause}"));
    }
    listing(&shaders[1])
}

#[test]
fn a_remainder_of_negative_numbers_is_exact_in_every_vulkan() {
    let input = [-7, 3, 7, -3].map(|it: i32| it as u32);
    let text = assert_agrees(
        ["i32"; 2],
        "o[0] = a[0] % a[1]; o[1] = a[2] % a[3]; o[2] = a[0] % a[3];",
        &input,
    );
    assert!(!text.contains("OpSRem") && !text.contains("OpSMod"), "{text}");
}

#[test]
fn a_widened_integer_is_compared_with_a_constant() {
    let body = "for i in 0..4 { o[i] = i32(i64(a[i]) > 0); }";
    assert_agrees(["i32"; 2], body, &[-7, 0, 1, 7].map(|it: i32| it as u32));
}

#[test]
fn views_of_a_buffer_that_is_written_are_aliased() {
    let decorations = |body: &str| {
        let text = format!(
            "struct A {{ header: i32[1], at: i32[_] }} struct B {{ header: f32[3], at: vec3<f32>[_] }}
            kernel k(o: mut i32[1]) workgroup(1) {{ buffer a: A @binding(1) @readonly; buffer b: B @binding(1); {body} }}"
        );
        let shader = valid(&Source::new("k.kir", Language::Kir, text), &options(Level::O0));
        ["Aliased", "NonWritable"].map(|word| listing(&shader).matches(word).count())
    };
    assert_eq!(decorations("b.at[0].x = 1.0; o[0] = a.at[4];"), [2, 0]);
    assert_eq!(decorations("o[0] = a.at[4] + i32(b.at[0].x);"), [0, 2]);
}

#[test]
fn a_relaxed_number_is_selected_into_its_lane() {
    let input = [2.0_f32, 3.0, 5.0, 7.0].map(f32::to_bits);
    for (number, is_inserted) in [("mediump(a[1] + a[2])", false), ("a[1] + a[2]", true)] {
        let body = format!(
            "let v = insert(vec3(a[1], a[2], a[3]), i32(a[0]), {number}); o[0] = v.x; o[1] = v.z;"
        );
        let text = assert_agrees(["f32"; 2], &body, &input);
        assert_eq!(text.contains("OpVectorInsertDynamic"), is_inserted, "{text}");
    }
}

#[test]
fn a_loop_hands_on_no_outer_value_of_another_precision() {
    let input = [2.0_f32, 3.0, 5.0, 7.0].map(f32::to_bits);
    let selects = |product: &str, next: &str| {
        let body = format!(
            "let m = {product}; var s = a[3]; for j in 0..i32(a[0]) {{ o[j] = s; s = {next}; }}"
        );
        assert_agrees(["f32"; 2], &body, &input).matches("OpSelect ").count()
    };
    assert_eq!(selects("mediump(a[1] * a[2])", "m"), 1);
    assert_eq!(selects("mediump(a[1] * a[2])", "s + m"), 0);
    assert_eq!(selects("a[1] * a[2]", "m"), 0);
}

#[test]
fn an_outer_matrix_of_another_precision_is_selected_by_columns() {
    let text = "#version 310 es\nlayout(local_size_x = 1) in;
        layout(std430, binding = 0) buffer B { int n; float x; mat2 o[]; };
        void main() {
            mediump mat2 m = mat2(x); m *= m; highp mat2 s = o[0];
            for (int i = 0; i < n; i++) { o[i] = s; s = m; }
        }";
    let (source, mut options) = (Source::new("k.comp", Language::Glsl, text), options(Level::O2));
    options.vulkan = Some(Vulkan::V1_1);
    let original = kerneline::read(&source, &Default::default()).unwrap().kernel;
    let mut data = Data::default();
    data.bind(Binding::Storage(0), [2].into_iter().chain([3.0_f32.to_bits(); 9]));
    let shader = valid(&source, &options);
    assert_eq!(listing(&shader).matches("OpSelect ").count(), 2);
    check(&shader, false, &original, &data, 0.0).unwrap_or_else(|cause| panic!("{cause}"));
}

#[test]
fn a_counter_that_may_wrap_is_hidden_from_a_test_for_equality() {
    let selects = |start: i32| {
        let body =
            format!("var i = {start}; while i != {start} + a[0] {{ o[i & 7] = i; i += 1; }}");
        assert_agrees(["i32"; 2], &body, &[4, 0, 0, 0]).matches("OpSelect ").count()
    };
    assert_eq!([selects(i32::MAX - 1), selects(7)], [1, 0]);
}

#[test]
fn a_float_atomic_asks_for_no_capability() {
    let body = "atomic_add(o[0], a[0]); atomic_max(o[1], a[1]); o[2] = o[0];";
    let text = assert_agrees(["f32"; 2], body, &[1.5_f32, 2.5, 0.0, 0.0].map(f32::to_bits));
    assert_eq!(text.matches("OpCapability").count(), 1, "{text}");
}

#[test]
fn small_types_compute_and_convert() {
    let body =
        "o[0] = a[0] + a[1]; o[1] = a[2] * a[3]; o[2] = max(a[0], a[3]) / a[1]; o[3] = -a[2];";
    for ty in ["i8", "u8", "i16", "u16", "i64", "u64"] {
        assert_agrees([ty; 2], body, &[0x83f0_7f05, 0x0207_fffe, 3, 0, 9, 1 << 31, 5, 7]);
    }
    assert_agrees(["f16"; 2], body, &[0x4000_3e00, 0xc400_3800]);
    for [from, to] in [["u8", "i64"], ["i8", "u16"], ["u16", "f16"], ["i64", "u8"], ["u8", "i32"]] {
        let body = format!("o[0] = {to}(a[0]); o[1] = {to}(a[1]);");
        assert_agrees([from, to], &body, &[0x0081_00f0, 0, 0x1ff, 1, 0, 0, 0, 0]);
    }
}

#[test]
fn a_type_that_is_only_stored_needs_no_arithmetic() {
    let body =
        "var x = f32(a[0]); for i in 0..i32(f32(a[1])) { o[0] = f16(x); x = f32(o[0]) * 1.1; }";
    let text = assert_agrees(["f16"; 2], body, &[0x4200_3e00, 0]);
    assert!(text.contains("StorageBuffer16BitAccess") && !text.contains("Float16"), "{text}");
    let text = assert_agrees(["f16"; 2], "o[0] = a[0]; o[1] = 0.5;", &[0x4200_3e00, 0]);
    assert!(!text.contains("Float16"), "{text}");
}

/// Each operation on the first types that it takes, with operands that no pass knows.
#[test]
fn every_operation_is_valid_and_reads_back() {
    use kerneline::ir::{Builder, DataType, MemoryData, Place, Space};

    let shapes = |scalar| {
        [
            Type::vector(scalar, 1),
            Type::vector(scalar, 2),
            Type::vector(scalar, 3),
            Type::vector(scalar, 4),
        ]
    };
    let scalars = [Scalar::F32, Scalar::I32, Scalar::U32, Scalar::Bool, Scalar::F64];
    let types = Vec::from_iter(scalars.into_iter().flat_map(shapes).chain([Type::matrix(
        Scalar::F32,
        3,
        3,
    )]));
    let mut kernel = Kernel::new("all");
    let mut variable = |ty: &Type| {
        let data = MemoryData::new("cell", DataType::from(*ty), Space::Shared);
        let volatile = kerneline::ir::Qualifiers { volatile: true, ..Default::default() };
        (*ty, Place::from(kernel.memories.push(MemoryData { qualifiers: volatile, ..data })))
    };
    let cells = std::collections::BTreeMap::from_iter(types.iter().map(&mut variable));
    let (mut b, mut count) = (Builder::new(&mut kernel), 0);
    for (&op, &ty) in Op::PLAIN.iter().flat_map(|op| types.iter().map(move |ty| (op, ty))) {
        let (lane, int) = (Type::from(ty.scalar), Type::I32);
        let part = ty.parts().map_or(lane, |(part, _)| part);
        let forms: [&[Type]; 10] = [
            &[ty],
            &[ty, ty],
            &[ty, ty, ty],
            &[ty, int],
            &[ty, int, part],
            &[ty, int, int],
            &[ty, ty, int, int],
            &[Type::BOOL, ty, ty],
            &[ty, ty, lane],
            &[ty, ty.with_scalar(Scalar::I32)],
        ];
        let fits = |form: &&[Type]| op.result_type(form).is_some_and(|ty| cells.contains_key(&ty));
        let Some(form) =
            forms.into_iter().find(fits).filter(|_| ty.rows != 2 || ty.scalar.is_word())
        else {
            continue;
        };
        let operands = Vec::from_iter(form.iter().map(|ty| b.load(&cells[ty])));
        let result = b.op(op, &operands);
        b.store(&cells[&b.ty(result)], result);
        count += 1;
    }
    b.finish().unwrap();
    assert!(count > 5 * Op::PLAIN.len(), "{count}");
    let shader = Module::new(kernel).compile(&options(Level::O0)).unwrap().shaders.remove(0);
    assert_eq!(validate(&shader), Ok(()));
    valid(&Source::new("all.spv", Language::SpirV, shader.to_bytes()), &options(Level::O0));
}

#[test]
fn every_way_to_read_a_texture_is_valid_and_reads_back() {
    let text = "#version 450
        layout(local_size_x = 1) in;
        layout(binding = 0) buffer O { vec4 o[]; };
        layout(binding = 1) uniform sampler2D plane[2];
        layout(binding = 2) uniform sampler2DShadow shadow;
        layout(binding = 3) uniform samplerCubeArrayShadow sky;
        layout(binding = 4) uniform isampler2DMSArray samples;
        layout(binding = 5) uniform usamplerBuffer words;
        layout(binding = 6) uniform sampler1DShadow line;
        layout(binding = 7, r32ui) uniform uimage2D counts;
        layout(binding = 8, rg16f) coherent uniform image3D volume;
        layout(binding = 9) writeonly uniform image2DArray layers;
        void main() {
            vec4 p = o[0]; ivec4 i = ivec4(p);
            o[1] = texture(plane[1], p.xy) + textureLodOffset(plane[i.x], p.xy, p.z, ivec2(1, -1))
                + textureProj(plane[0], p) + textureProjGrad(plane[0], p.xyz, p.xy, p.zw)
                + textureGather(plane[0], p.xy, 2) + textureGatherOffset(plane[0], p.xy, i.xy)
                + textureGatherOffsets(shadow, p.xy, p.z, ivec2[](ivec2(0), ivec2(1), ivec2(2), ivec2(3)))
                + textureProj(shadow, p) + texture(sky, p, p.x) + textureLod(line, p.xyz, 1.0)
                + texelFetchOffset(plane[0], i.xy, 1, ivec2(1)) + texelFetch(samples, i.xyz, i.w) + texelFetch(words, i.x)
                + textureSize(sky, 1).z + textureSize(words) + textureQueryLevels(shadow) + textureSamples(samples)
                + imageAtomicMax(counts, i.xy, 3u) + imageLoad(volume, imageSize(volume) - 1);
            imageStore(layers, i.xyz, p);
        }";
    let shader = valid(&Source::new("textures.comp", Language::Glsl, text), &options(Level::O0));
    valid(&Source::new("textures.spv", Language::SpirV, shader.to_bytes()), &options(Level::O2));
}
