//! The GLSL front end: what shaders mean, what they declare, and what is refused.

mod encodings;
mod errors;
mod limits;
mod overlap;
mod precision;
mod preprocessor;

use kerneline::ir::interpret::{self, Binding, Data};
use kerneline::ir::{DataType, InstKind, Kernel, Layout, MemoryData, Packing, Space};
use kerneline::{Error, Language, Level, Module, Options, Source};

use crate::shader_file::{ShaderFile, check_with_tools, files_in, read_again};
use crate::support;

/// Three lines, after which `o` is an array of `int`.
fn header(version: &str) -> String {
    format!(
        "#version {version}\nlayout(local_size_x = 1) in;\nlayout(std430, binding = 0) buffer O {{ int o[]; }};\n"
    )
}

fn read_text(text: &str, options: &Options) -> Result<Module, Error> {
    kerneline::read(&Source::new("test.comp", Language::Glsl, text), options)
}

/// Reads what follows the [`header`].
fn read(version: &str, rest: &str) -> Result<Module, Error> {
    read_text(&(header(version) + rest), &Options::default())
}

/// The first elements of `o`, which starts as zeros, after a run.
#[track_caller]
fn results<const N: usize>(module: Result<Module, Error>) -> [i32; N] {
    let module = module.unwrap_or_else(|error| panic!("{error}"));
    let mut data = Data::default();
    data.bind(Binding::Storage(0), [0; N]);
    interpret::run(&module.kernel, &mut data, &interpret::Options::default()).unwrap();
    std::array::from_fn(|at| data.words(&Binding::Storage(0)).unwrap()[at] as i32)
}

fn declared(file: &str) -> Kernel {
    let path = format!("{}/tests/shaders/declared/{file}", env!("CARGO_MANIFEST_DIR"));
    read_again(&std::fs::read_to_string(path).unwrap()).unwrap()
}

fn memory<'k>(kernel: &'k Kernel, name: &str) -> &'k MemoryData {
    kernel.memories.values().find(|memory| memory.name == name).unwrap()
}

#[test]
fn shaders_compute_what_the_specification_says() {
    let files: Vec<_> =
        files_in("shaders/read").iter().map(|path| ShaderFile::open(path)).collect();
    files.iter().for_each(ShaderFile::check_expectations);
    let levels = files
        .iter()
        .flat_map(|file| [Level::O0, Level::O2].map(|level| (file, file.compile(level))));
    let shaders: Vec<_> = levels.collect();
    check_with_tools(&Vec::from_iter(shaders.iter().map(|(file, shader)| (*file, shader))));
}

#[test]
fn every_kind_of_declaration_gives_valid_output_that_reads_back() {
    let mut options = Options::default();
    options.strict = true;
    let compile = |path| {
        kerneline::compile(&Source::open(path).unwrap(), &options).unwrap().shaders.remove(0).glsl
    };
    let outputs: Vec<_> = files_in("shaders/declared").iter().map(compile).collect();
    support::assert_all_valid_glsl(outputs.iter().map(String::as_str));
    for output in &outputs {
        read_again(output).unwrap_or_else(|error| panic!("{error}"));
    }
}

#[test]
fn layouts_follow_defaults_and_stated_offsets() {
    let kernel = declared("blocks.comp");
    let fields = |name| match memory(&kernel, name).ty.peel_arrays().0 {
        DataType::Struct(fields) => fields.clone(),
        other => panic!("{other:?}"),
    };
    let (cameras, data) = (memory(&kernel, "cameras"), memory(&kernel, "Data"));
    assert_eq!((cameras.bindings(), Layout::of(cameras).packing), (Some(1..3), Packing::Std140));
    assert_eq!(Layout::of(cameras).offsets(&fields("cameras")), [0, 128]);
    assert_eq!(
        Vec::from_iter(fields("cameras").members.iter().map(|it| it.row_major)),
        [true, false]
    );
    assert_eq!(
        (Layout::of(data).packing, Layout::of(data).offsets(&fields("Data"))),
        (Packing::Std430, vec![0, 32])
    );
    assert_eq!(memory(&kernel, "counters").space, Space::Counter { offset: 8 });
    assert_eq!(memory(&kernel, "last").space, Space::Counter { offset: 16 });
    let light = memory(&kernel, "light");
    assert_eq!((light.location, &light.initial[1..]), (Some(4), &[2_f32.into(), 3_f32.into()][..]));
}

#[test]
fn an_image_keeps_its_location() {
    let text = header("430")
        + "layout(location = 3, r32i) uniform iimage1D line; void main() { o[0] = imageSize(line); }";
    let output =
        read_text(&text, &Options::default()).unwrap().compile(&Options::default()).unwrap();
    assert_eq!(memory(&read_again(&output.shaders[0].glsl).unwrap(), "line").location, Some(3));
}

#[test]
fn an_array_without_a_length_ends_after_its_highest_index() {
    let rest = "shared int s[][2]; uniform float unused[];
        void main() {
            int t[];
            t[5] = 7; t[1] = 2; s[2][1] = t[5]; s[0][0] = t[1];
            o[0] = s[2][o[0] + 1]; o[1] = s[0][0];
        }";
    let module = read("430", rest);
    let length = |name| memory(&module.as_ref().unwrap().kernel, name).ty.length();
    assert_eq!([length("s"), length("unused")], [Some(3), Some(1)]);
    assert_eq!(results(module), [7, 2]);
}

#[test]
fn only_subgroup_barriers_order_memory() {
    let kernel = declared("subgroups.comp");
    let ordering = kernel.walk(kernel.body).filter_map(|inst| match &kernel[inst].kind {
        InstKind::Device(op) if op.orders_memory() => Some(op.to_string()),
        _ => None,
    });
    assert_eq!(Vec::from_iter(ordering), ["subgroup_barrier"]);
}

#[test]
fn a_swizzle_stores_only_its_lanes() {
    let module = read("430", "shared ivec4 v; void main() { v.zx = ivec2(1, 2); }").unwrap();
    let kernel = &module.kernel;
    let lanes = kernel.walk(kernel.body).map(|inst| kernel.as_int(kernel.address(inst)[0]));
    assert_eq!(Vec::from_iter(lanes), [Some(2), Some(0)]);
}

#[test]
fn a_variable_is_loaded_again_wherever_it_may_have_changed() {
    let text = "void twice(inout int x) { x *= 2; }
        int plus_one(int x) { int sum = x + 1; return sum; }
        void main() {
            int fixed_one = o[0] + 1, doubled = 3, late = 0;
            uint carry = 7u;
            twice(doubled);
            uaddCarry(0xffffffffu, 1u, carry);
            for (int i = 0; i < 2; i++) { int next = late + fixed_one; o[3] += late + next; late = next; }
            switch (fixed_one) { case 0: int skipped = 5; o[5] = skipped; case 1: o[5] = skipped * 0 + 9; }
            o[0] = fixed_one; o[1] = doubled; o[2] = int(carry); o[4] = plus_one(1) + plus_one(10);
        }";
    assert_eq!(results(read("310 es", text)), [1, 6, 1, 4, 13, 9]);
}

#[test]
fn counters_give_the_old_value_except_when_decremented() {
    let rest = "layout(binding = 0) uniform atomic_uint c;
        void main() {
            uint start = atomicCounter(c);
            o[0] = int(atomicCounterIncrement(c) - start);
            o[1] = int(atomicCounterDecrement(c) - start);
            o[2] = int(atomicCounterDecrement(c) - start);
        }";
    let kernel = &read("310 es", rest).unwrap().kernel;
    let mut data = Data::sample(kernel, 0);
    interpret::run(kernel, &mut data, &interpret::Options::default()).unwrap();
    assert_eq!(data.words(&Binding::Storage(0)).unwrap()[..3], [0, 0, u32::MAX]);
}

#[test]
fn an_assignment_or_a_sequence_gives_a_copy_of_an_aggregate() {
    let text = "
        int p[2];
        int spoil() { p[0] = 77; return 0; }
        void main() {
            int q[2];
            p = int[2](1, 2);
            o[0] = (q = p)[spoil()];
            p[0] = 3;
            o[1] = (q[1] = 0, p)[spoil()];
            o[2] = (q[1]++, o)[spoil()];
        }";
    assert_eq!(results(read("310 es", text)), [1, 3, 1]);
}
