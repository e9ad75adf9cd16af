//! Shaders for Vulkan keep their interface: as GLSL, as SPIR-V, and from either to the other.

use std::collections::BTreeSet;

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
