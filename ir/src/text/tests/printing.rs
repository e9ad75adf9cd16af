//! The printed form keeps all that a kernel says.

use pretty_assertions::assert_eq;

use super::{instantiate, read_back};
use crate::text::print;
use crate::{Builder, Constant, InstKind, Kernel, MemoryData, Op, Scalar, Space, Span, Type};

fn declarations(kernel: &Kernel) -> Vec<MemoryData> {
    let kept = kernel.memories.values().filter(|data| data.space != Space::Local);
    kept.map(|data| MemoryData { span: Span::NONE, ..data.clone() }).collect()
}

fn kinds(kernel: &Kernel) -> Vec<String> {
    let describe = |inst: crate::Inst| {
        let results = kernel[inst].results.iter().map(|&v| (kernel[v].ty, kernel[v].precision));
        let kind = match &kernel[inst].kind {
            kind if kind.regions().next().is_some() => {
                format!("{:?}", std::mem::discriminant(kind))
            }
            kind => format!("{kind:?}"),
        };
        format!("{kind} {:?}", results.collect::<Vec<_>>())
    };
    kernel.walk(kernel.body).map(describe).collect()
}

/// A `forall` that updates such elements gives dispatches like these.
#[test]
fn atomics_of_every_width() {
    for ty in ["u8", "i16", "f16", "i64"] {
        let text = format!("kernel k(a: mut {ty}[2]) workgroup(4) {{ atomic_add(a[0], 1); }}");
        let kernel = crate::text::read(&text).unwrap();
        assert!(print(&kernel).contains("atomic_add(a[0]"), "{ty}");
        assert_eq!(kinds(&read_back(&kernel)), kinds(&kernel));
    }
}

#[test]
fn every_kind_of_memory_and_access() {
    let text = r#"
        struct Light { at: vec3<f32> @mediump, turn: mat2x2<f32> @row_major @offset(16) }
        struct Lights { count: u32 @coherent, all: Light[_] }
        struct Camera { zoom: f32 }
        kernel all(a: f32[n, 3] @strides @offset @overlaps, gain: f32 @location(2) = 0.5) workgroup(2, 3) {
            buffer lights: Lights @set(1) @binding(3) @restrict;
            push_constant view: Camera;
            override passes: u32 @id(7) = 2;
            uniform_block camera: Camera @anonymous;
            image picture: image<f32, d2, rgba8unorm> @binding(0) @writeonly;
            texture photo: sampler<f32, d2, arrayed> @lowp;
            counter hits: u32 @binding(1) @offset(4);
            shared seen: u32[2];
            table weights: f32[2] = [0.25, 0.75];
            let texel = texture_sample(photo, lights.all[size(lights.all) - 1].at);
            picture[vec2<i32>(global_id.xy)] = precise(texel * camera.zoom) + mediump(a[0, 1] * gain);
            fence_image;
            seen[0] = foreign<u32>("mid3", subgroup_shuffle(subgroup_add(atomic_add(hits, 1)), 2));
            atomic_compare_exchange(lights.count, 0, u32(weights[local_id.x]));
        }"#;
    let kernel = &instantiate(text).unwrap()[0];
    let again = read_back(kernel);
    assert_eq!(declarations(&again), declarations(kernel));
    assert_eq!(kinds(&again), kinds(kernel));
    assert_eq!(again.workgroup, [2, 3, 1]);
}

/// A kernel that stores what `build` gives.
fn storing(build: impl FnOnce(&mut Builder) -> crate::Value) -> Kernel {
    let mut kernel = Kernel::new("store");
    let mut b = Builder::new(&mut kernel);
    let value = build(&mut b);
    let data = MemoryData::new("out", b.ty(value), Space::Shared);
    let out = b.kernel.memories.push(data);
    b.store(&out.into(), value);
    b.finish().unwrap();
    kernel
}

#[test]
fn every_operation() {
    let scalars = [Scalar::Bool, Scalar::I32, Scalar::U32, Scalar::F32, Scalar::F64];
    let shapes = scalars.iter().flat_map(|&s| (1..=4).map(move |rows| Type::vector(s, rows)));
    let types: Vec<Type> = shapes.chain([Type::matrix(Scalar::F32, 2, 2)]).collect();
    let typed = scalars.into_iter().flat_map(|scalar| [Op::Convert(scalar), Op::Bitcast(scalar)]);
    let built = types.iter().flat_map(|&ty| [Op::Splat(ty), Op::Construct(ty)]);
    for op in Op::PLAIN.iter().copied().chain(typed).chain(built) {
        for (&ty, count) in types.iter().flat_map(|ty| (1..=4).map(move |count| (ty, count))) {
            if op.result_type(&vec![ty; count]).is_some() {
                let kernel = storing(|b| {
                    let one = b.constant(Constant::splat(ty, 1));
                    b.op(op, &vec![one; count])
                });
                assert_eq!(kinds(&read_back(&kernel)), kinds(&kernel), "{}", print(&kernel));
            }
        }
    }
}

#[test]
fn every_bit_of_a_constant() {
    let singles = [-0.0, 1e-45, f32::MAX, f32::NEG_INFINITY, f32::from_bits(0xffc0_1234), 0.1];
    let others = [i32::MIN.into(), u32::MAX.into(), 0.1_f64.into(), f64::NAN.into(), true.into()];
    for constant in singles.map(Constant::from).into_iter().chain(others) {
        let again = read_back(&storing(|b| b.constant(constant.clone())));
        let store = &again[again[again.body].insts[0]];
        assert!(matches!(store.kind, InstKind::Store(_)));
        assert_eq!(again.as_constant(store.args[0]), Some(&constant));
    }
}

#[test]
fn names_that_are_not_words_of_the_language() {
    for name in ["forall", "global_id", "a b", "\"\\\n", "1st", "", "f32", "größe"] {
        let mut kernel = storing(|b| {
            let id = b.input(crate::Input::GlobalId(0));
            b.kernel[id].name = Some(name.into());
            b.op(Op::Mul, &[id, id])
        });
        kernel.name = name.into();
        let uniform = kernel.memories.push(MemoryData::uniform(name, Type::I32));
        let again = read_back(&kernel);
        assert_eq!(again.name, name);
        assert!(declarations(&again).contains(&kernel[uniform]), "{}", print(&again));
    }
}

#[test]
fn a_member_is_reached_by_its_word_whatever_its_name() {
    let text = r#"
        struct Inner { a: i32 @name("b"), b: i32 @name("a") }
        struct Outer { taps: i32 @name("kernel"), inner: Inner @name("!") }
        kernel k() workgroup(1) {
            buffer data: Outer @binding(0);
            data.taps = data.inner.b;
        }"#;
    let kernel = &instantiate(text).unwrap()[0];
    let printed = print(kernel);
    assert!(printed.contains("data.kernel_1 = data.__1.a;"), "{printed}");
    assert_eq!(print(&read_back(kernel)), printed);
}

#[test]
fn arrays_of_structs() {
    let text = "struct P { v: vec2<f32>, m: f32 }
        kernel k(p: mut P[n], all: mut P[]) { forall i in 0..n { p[i].v += p[i].m; all[].m += 1.0; } }";
    let kernel = &instantiate(text).unwrap()[0];
    assert_eq!(declarations(&read_back(kernel)), declarations(kernel));
}

#[test]
fn a_plain_maximum_does_not_read_back_as_an_atomic() {
    let text =
        "kernel k(a: mut i32[n]) { forall i in 0..n { let old = a[i]; a[i] = max(old, 0); } }";
    let mut kernel = instantiate(text).unwrap().remove(0);
    kernel
        .values
        .values_mut()
        .filter(|it| it.name.as_deref() == Some("old"))
        .for_each(|it| it.name = None);
    assert_eq!(kinds(&read_back(&kernel)), kinds(&kernel));
}
