//! Shaders for Vulkan keep their interface: as GLSL, as SPIR-V, and from either to the other.

use std::collections::BTreeSet;

use kerneline::ir::interpret::{self, Binding, Data};
use kerneline::{Language, Level, Options, Source, Version, Vulkan};
use rspirv::binary::Disassemble;
use rspirv::dr::{Module, Operand};
use rspirv::spirv::{Decoration, Op};

use super::{options, valid};
use crate::shader_file::files_in;
use crate::support::{self, made_by};

const GLSLANG: &str = "glslangValidator --target-env vulkan1.2";

/// Each decoration that a host relies on, with the name of what has it.
fn interface(module: &Module) -> BTreeSet<String> {
    use Decoration::{Binding, DescriptorSet, NonReadable, NonWritable, Offset, SpecId};
    let told = module.annotations.iter().filter_map(|it| {
        let (subject, rest) =
            it.operands.split_at(1 + usize::from(it.class.opcode == Op::MemberDecorate));
        let kinds = [Binding, DescriptorSet, NonReadable, NonWritable, Offset, SpecId];
        kinds.map(Operand::from).contains(&rest[0]).then_some(())?;
        // Compilers disagree on whether a buffer's variable repeats what its members say.
        (subject.len() > 1 || rest.len() > 1).then_some(())?;
        let named =
            module.debug_names.iter().find(|it| it.operands.split_last().unwrap().1 == subject);
        let name = named.map_or("", |it| it.operands[subject.len()].unwrap_literal_string());
        Some(format!("{} {rest:?}", if name.starts_with("gl_") { "" } else { name }))
    });
    told.collect()
}

fn capabilities(module: &Module) -> BTreeSet<String> {
    module.capabilities.iter().map(Disassemble::disassemble).collect()
}

fn glsl(source: &Source, change: impl Fn(&mut Options)) -> String {
    let mut options = Options::default();
    options.strict = true;
    change(&mut options);
    let output = kerneline::compile(source, &options);
    output.unwrap_or_else(|error| panic!("{error}")).shaders.remove(0).glsl
}

#[test]
fn every_way_through_keeps_the_interface_and_adds_no_capability() {
    for path in files_in("shaders/vulkan") {
        let text = Source::open(&path).unwrap();
        let Some(binary) = made_by(GLSLANG, &text.bytes) else { return };
        let before = rspirv::dr::load_bytes(&binary.bytes).unwrap();
        let mut options = options(Level::O2);
        options.vulkan = Some(Vulkan::V1_2);
        for source in [&text, &binary] {
            let written = glsl(source, |it| it.vulkan = options.vulkan);
            let compiled = made_by(GLSLANG, written.as_bytes()).unwrap().bytes;
            for bytes in [compiled, valid(source, &options).to_bytes()] {
                let (after, name) = (rspirv::dr::load_bytes(bytes).unwrap(), path.display());
                assert_eq!(interface(&after), interface(&before), "{name}\n{written}");
                let added = Vec::from_iter(&capabilities(&after) - &capabilities(&before));
                assert_eq!(added, [""; 0], "{name}\n{written}");
            }
        }
    }
}

fn shader(name: &str) -> Source {
    Source::open(format!("{}/tests/shaders/vulkan/{name}.comp", env!("CARGO_MANIFEST_DIR")))
        .unwrap()
}

#[test]
fn vulkan_glsl_stays_that_unless_gl_is_asked_for() {
    let source = shader("specialized");
    let own = glsl(&source, |_| ());
    let fixed = glsl(&source, |it| it.set = vec![("RELU".into(), "true".into())]);
    let for_gl = glsl(&source, |it| it.target = Some(Version::GL450));
    for part in ["push_constant", "set = 1", "local_size_x_id = 0", "constant_id = 3"] {
        assert!(own.contains(part) && fixed.contains(part) && !for_gl.contains(part), "{part}");
    }
    assert!(own.contains("RELU") && !fixed.contains("RELU"), "{fixed}");
    support::assert_valid_glsl(&for_gl);
}

#[test]
fn modules_become_valid_glsl_for_gl() {
    let names =
        ["compaction", "dynamic-broadcast", "small-storage", "two-samplers", "unknown-format"];
    for name in names {
        let Some(binary) = made_by(GLSLANG, &shader(name).bytes) else { return };
        let text = glsl(&binary, |it| it.target = Some(Version::GL450));
        // glslang has subgroups only on the way to SPIR-V 1.3.
        made_by("glslangValidator -G --aml --target-env spirv1.3", text.as_bytes());
    }
}

#[test]
fn a_writeonly_block_that_an_assignment_reads_loses_that_with_a_warning() {
    let text = "#version 450
        layout(local_size_x = 1) in;
        layout(set = 1, binding = 0) writeonly buffer O { float o[]; };
        void main() { o[0] *= 2.0; }";
    let source = Source::new("scale.comp", Language::Glsl, text);
    let output = kerneline::compile(&source, &Options::default()).unwrap();
    assert!(output.warnings[0].to_string().contains("loses its `writeonly`"));
    made_by(GLSLANG, output.shaders[0].glsl.as_bytes());
}

fn for_vulkan(source: &Source) -> String {
    let text = glsl(source, |it| it.vulkan = Some(Vulkan::V1_2));
    made_by(GLSLANG, text.as_bytes());
    text
}

#[cfg(feature = "naga")]
#[test]
fn a_struct_in_a_block_keeps_its_gaps_and_its_matrices_of_halves() {
    let from_wgsl = |members: &str, statement: &str| {
        let text = format!(
            "enable f16; struct A {{ {members} }}
            @group(0) @binding(0) var<storage, read_write> o: array<A>;
            @compute @workgroup_size(1) fn main() {{ {statement} }}"
        );
        for_vulkan(&Source::new("k.wgsl", Language::Wgsl, text))
    };
    for first in ["u32", "f16"] {
        let text = from_wgsl(&format!("a: {first}, @align(8) b: u32, c: u32"), "o[1].b = 7;");
        let kernel =
            kerneline::read(&Source::new("k.comp", Language::Glsl, text), &options(Level::O0));
        let mut data = Data::default();
        data.bind(Binding::Storage(0), [0; 8]);
        interpret::run(&kernel.unwrap().kernel, &mut data, &Default::default()).unwrap();
        assert_eq!(data.words(&Binding::Storage(0)), Some(&[0, 0, 0, 0, 0, 0, 7, 0][..]));
    }
    assert!(from_wgsl("m: mat2x2h", "o[0].m[1].y = 1;").contains("arithmetic_types_float16"));
}

#[test]
fn constants_without_a_literal_stay_valid_and_keep_their_bits() {
    let source = with_extensions(
        "EXT_shader_explicit_arithmetic_types",
        "layout(binding = 0) buffer O { float o[]; };
        layout(constant_id = 0) const float far = -1.0 / 0.0;
        layout(constant_id = 1) const float tiny = 1e-40;
        layout(constant_id = 2) const double farther = 1.0lf / 0.0lf;
        const float singles[2] = float[2](1.0 / 0.0, 1e-40);
        const double doubles[2] = double[2](-1.0lf / 0.0lf, 2.0lf);
        const float16_t halves[2] = float16_t[2](float16_t(1.0 / 0.0), 2.0hf);",
        "uint g = gl_GlobalInvocationID.x; o[0] = far; o[1] = tiny; o[2] = float(farther);
        o[3] = singles[g + 1u]; o[4] = float(doubles[g]); o[5] = float(halves[g]);",
    );
    let output = Source::new("k.comp", Language::Glsl, for_vulkan(&source));
    let (module, mut data) = (kerneline::read(&output, &options(Level::O0)), Data::default());
    data.bind(Binding::Storage(0), [0; 6]);
    interpret::run(&module.unwrap().kernel, &mut data, &Default::default()).unwrap();
    let (far, tiny) = (f32::INFINITY, 1e-40);
    let expected = [-far, tiny, far, tiny, -far, far].map(f32::to_bits);
    assert_eq!(data.words(&Binding::Storage(0)), Some(&expected[..]));
}

#[cfg(feature = "naga")]
#[test]
fn a_struct_of_halves_keeps_the_room_behind_its_last_member() {
    let text = "enable f16; struct Q { x: f16, @align(8) @size(16) y: u32 }
        @group(0) @binding(0) var<storage, read_write> o: array<Q>;
        @compute @workgroup_size(1) fn main() { o[1].y = 7; }";
    for (language, is_wgsl) in [(Language::SpirV, false), (Language::Wgsl, true)] {
        let mut options = options(Level::O2);
        (options.spirv, options.wgsl) = (!is_wgsl, is_wgsl);
        let output = kerneline::compile(&Source::new("k.wgsl", Language::Wgsl, text), &options);
        let written = Source::new("written", language, output.unwrap().shaders[0].to_bytes());
        let (module, mut data) = (kerneline::read(&written, &options), Data::default());
        data.bind(Binding::Storage(0), [0; 12]);
        interpret::run(&module.unwrap().kernel, &mut data, &Default::default()).unwrap();
        let words = data.words(&Binding::Storage(0)).unwrap();
        assert_eq!(words.iter().position(|&word| word == 7), Some(8));
    }
}

/// A shader with these extensions and declarations.
fn with_extensions(extensions: &str, declarations: &str, body: &str) -> Source {
    let lines = extensions.split(' ').map(|name| format!("#extension GL_{name} : require\n"));
    let text = format!(
        "#version 450\n{}layout(local_size_x = 1) in;\n{declarations}\nvoid main() {{ {body} }}",
        String::from_iter(lines)
    );
    Source::new("k.comp", Language::Glsl, text)
}

const SCOPED_FLOATS: [&str; 2] = [
    "EXT_shader_atomic_float KHR_memory_scope_semantics",
    "layout(binding = 0) buffer O { float a, b; };",
];

#[test]
fn what_a_module_only_stores_or_loads_gets_its_extension() {
    let [scopes, floats] = SCOPED_FLOATS;
    for (extensions, declarations, body, word) in [
        (
            "EXT_shader_16bit_storage",
            "layout(binding = 0) buffer O { f16vec2 o; };",
            "o = f16vec2(vec2(1, 2));",
            "f16vec2(vec2(1.0, 2.0))",
        ),
        (
            "EXT_shader_16bit_storage EXT_buffer_reference",
            "layout(buffer_reference) buffer N { float16_t h; float f; };
            layout(push_constant) uniform P { N p; };",
            "p.f = float(p.h);",
            "GL_EXT_shader_16bit_storage",
        ),
        (scopes, floats, "b = atomicLoad(a, gl_ScopeDevice, 0, 0);", "GL_EXT_shader_atomic_float"),
        (scopes, floats, "atomicStore(a, b, gl_ScopeDevice, 0, 0);", "GL_EXT_shader_atomic_float"),
    ] {
        let source = with_extensions(extensions, declarations, body);
        let Some(binary) = made_by(GLSLANG, &source.bytes) else { return };
        assert!(for_vulkan(&binary).contains(word), "{body}");
    }
}

#[test]
fn a_float_with_a_scope_is_refused_for_gl() {
    let [scopes, floats] = SCOPED_FLOATS;
    let body = "atomicAdd(a, 1.0); b = atomicLoad(a, gl_ScopeDevice, 0, 0);";
    let mut options = Options::default();
    (options.target, options.strict) = (Some(Version::ES310), true);
    let error = kerneline::compile(&with_extensions(scopes, floats, body), &options).unwrap_err();
    assert!(error.to_string().contains("GLSL ES 3.10 has no"), "{error}");
}
