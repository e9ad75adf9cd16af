//! Every operation of the IR, on every kind of operand, written for every target and read again.

use kerneline::ir::interpret::{self, Check, Data};
use kerneline::ir::{
    Block, Builder, Constant, DataType, Kernel, Member, MemoryData, Op, Packing, Place, Precision,
    Scalar, Space, Struct, Type, Value,
};
use kerneline::{Level, Module, Options, Version};

use crate::shader_file::read_again;
use crate::support::assert_all_valid_glsl;

fn types(has_doubles: bool) -> Vec<Type> {
    let scalars = [Scalar::Bool, Scalar::I32, Scalar::U32, Scalar::F32];
    let mut types =
        Vec::from_iter(scalars.into_iter().flat_map(|it| [1, 2].map(|n| Type::vector(it, n))));
    types.extend([3, 4].map(|rows| Type::vector(Scalar::F32, rows)));
    types.extend([2, 3].map(|columns| Type::matrix(Scalar::F32, columns, 2)));
    types.extend(
        [1, 2].map(|rows| Type::vector(Scalar::F64, rows)).into_iter().filter(|_| has_doubles),
    );
    types
}

/// All but those that only Vulkan has.
fn operations() -> impl Iterator<Item = Op> {
    Op::PLAIN.iter().copied().filter(|op| !matches!(op, Op::IntDotSat | Op::PackedDotSat))
}

/// Each operation with each list of operands that it takes, of those with two types at most.
fn signatures(types: &[Type]) -> Vec<(Op, Vec<Type>)> {
    let mut lists = Vec::new();
    for (&a, &b) in types.iter().flat_map(|a| types.iter().map(move |b| (a, b))) {
        for (length, mask) in
            (1..=4).flat_map(|length| (0..1 << length).map(move |mask| (length, mask)))
        {
            lists.push(Vec::from_iter(
                (0..length).map(|at| if mask >> at & 1 == 0 { a } else { b }),
            ));
        }
    }
    lists.sort();
    lists.dedup();
    let typed = types.iter().flat_map(|&ty| {
        let casts = ty.is_scalar().then_some([Op::Convert(ty.scalar), Op::Bitcast(ty.scalar)]);
        [Op::Splat(ty), Op::Construct(ty)].into_iter().chain(casts.into_iter().flatten())
    });
    let all = operations().chain(typed).flat_map(|op| {
        let fitting = lists.iter().filter(move |list| {
            op.result_type(list).is_some_and(|it| types.contains(&it.scalar.into()))
        });
        fitting.map(move |list| (op, list.clone()))
    });
    all.collect()
}

fn buffer(b: &mut Builder, name: &str, members: Vec<Member>) -> Place {
    let ty = DataType::Struct(Struct { name: name.to_uppercase(), members }.into());
    let space = Space::Buffer(Block { packing: Packing::Std430, anonymous: false });
    let binding = Some(b.kernel.memories.len() as u32);
    b.kernel.memories.push(MemoryData { binding, ..MemoryData::new(name, ty, space) }).into()
}

/// A kernel that stores the result of each signature, from operands of the given precision.
fn kernel(signatures: &[(Op, Vec<Type>)], types: &[Type], precision: Precision) -> Kernel {
    let mut kernel = Kernel::new("operations");
    let mut b = Builder::new(&mut kernel);
    let inputs = types.iter().enumerate().map(|(at, &ty)| Member {
        precision,
        ..Member::new(format!("x{at}"), DataType::from(ty).array(Some(4)))
    });
    let results = signatures.iter().enumerate().map(|(at, (op, operands))| {
        Member::new(format!("{}_{at}", op.name()), op.result_type(operands).unwrap())
    });
    let inputs = buffer(&mut b, "inputs", inputs.collect());
    let results = buffer(&mut b, "results", results.collect());
    for (at, (op, operands)) in (0..).zip(signatures) {
        let load = |(position, ty): (u32, &Type)| {
            let array = b.part(&inputs, types.iter().position(|it| it == ty).unwrap() as u32);
            let element = b.part(&array, position);
            b.load(&element)
        };
        let mut operands: Vec<Value> = (0..).zip(operands).map(load).collect();
        if let Op::Extract | Op::Insert = op {
            let one = b.constant(Constant::splat(b.ty(operands[1]), 1));
            operands[1] = b.op(Op::And, &[operands[1], one]);
        }
        let (value, place) = (b.op(*op, &operands), b.part(&results, at));
        b.store(&place, value);
    }
    b.finish().unwrap();
    kernel
}

#[test]
fn each_operation_keeps_its_meaning_and_its_precision() {
    let targets = [
        (310, true, Precision::High),
        (320, true, Precision::Medium),
        (430, false, Precision::High),
        (450, false, Precision::High),
    ];
    let shaders = targets.map(|(number, es, precision)| {
        let types = types(!es);
        let signatures = signatures(&types);
        for op in operations().filter(|_| !es) {
            assert!(signatures.iter().any(|it| it.0 == op), "nothing tries `{}`", op.name());
        }
        let original = kernel(&signatures, &types, precision);
        let mut options = Options::default();
        (options.level, options.target) = (Level::O0, Some(Version { number, es }));
        let glsl = Module::new(original.clone()).compile(&options).unwrap().shaders.remove(0).glsl;
        let written = read_again(&glsl).unwrap_or_else(|error| panic!("{error}"));
        let mut check = Check::default();
        check.options.narrow_precision = true;
        for seed in 0..3 {
            let data = Data::sample(&original, seed);
            if let Err(failure) = interpret::compare(&original, &written, &data, &check) {
                let span = failure.diagnostic.span;
                let line = glsl.get(span.start as usize..span.end as usize);
                panic!("version {number}, seed {seed}: {failure}, at {line:?}");
            }
        }
        glsl
    });
    assert_all_valid_glsl(shaders.iter().map(String::as_str));
}
