//! Declares as arrays of words the memories that WGSL has no type for.
//!
//! ```text
//! layout(std140) uniform U { float w[4]; };  x = w[i];    =>    x = float_bits(words[i][0]);
//! ```
//!
//! Those are blocks with other offsets or strides than WGSL's own, or with a `bool`; several views of
//! one binding; and vectors whose lanes are updated atomically. A `coherent` buffer goes the same
//! way, so that the writer can make every access to it atomic. Each access reaches the same bytes.

use std::collections::BTreeMap;

use kerneline_ir::words::{WordOffset, reinterpret};
use kerneline_ir::{
    AtomicOp, Block, Builder, DataType, Diagnostic, Inst, InstData, InstKind, Kernel, Layout,
    Member, Memory, MemoryData, Packing, Place, Scalar, Space, Struct, Substitution, Type, Value,
    Values,
};

use super::{atomics::field, ends_in_lane};

/// The most members of a type, with those of nested structs.
const MAX_MEMBERS: usize = 1 << 14;

/// Leaves one memory in use on each binding, and none that [fits](fits) no type of WGSL.
///
/// # Errors
/// Such a memory holds numbers that are no words.
pub(crate) fn to_words(kernel: &mut Kernel) -> Result<(), Diagnostic> {
    let mut views = BTreeMap::<_, BTreeMap<Memory, bool>>::new();
    for inst in kernel.walk(kernel.body) {
        let Some(memory) = kernel[inst].kind.memory() else { continue };
        let data = &kernel[memory];
        if has_layout(data) || data.space == Space::Shared {
            let place = data.binding.map(|binding| (data.set, binding)).ok_or(memory);
            *views.entry(place).or_default().entry(memory).or_default() |=
                updates_lane(kernel, inst);
        }
    }
    let original = kernel.clone();
    let mut homes = BTreeMap::new();
    for views in views.values() {
        let is_unfit = |(&view, &has_lanes): (&Memory, &bool)| has_lanes || !fits(&kernel[view]);
        let Some(&home) =
            views.keys().next().filter(|_| views.len() > 1 || views.iter().any(is_unfit))
        else {
            continue;
        };
        let all = Vec::from_iter(views.keys().map(|&view| &original[view]));
        kernel[home] = declare(&all)?;
        homes.extend(views.keys().map(|&view| (view, home)));
    }
    let mut results = Substitution::default();
    kernel.rewrite(|b, inst| {
        match original[inst].kind.memory().and_then(|view| Some((view, *homes.get(&view)?))) {
            Some((view, home)) => {
                let new = access(b, &original, inst, &original[view], home);
                results.insert_all(&original[inst].results, new.as_slice());
            }
            None => b.append(inst),
        }
    });
    kernel.substitute(kernel.body, &results);
    Ok(())
}

fn has_layout(data: &MemoryData) -> bool {
    (data.is_storage() || matches!(data.space, Space::UniformBlock(_)))
        && data.binding_levels() == 0
}

fn updates_lane(kernel: &Kernel, inst: Inst) -> bool {
    matches!(kernel[inst].kind, InstKind::Atomic(memory, _) if ends_in_lane(kernel, memory, kernel.address(inst)))
        && field(kernel, inst).is_some()
}

/// Whether a type of WGSL with the same members has the same layout, and suits all accesses.
pub(crate) fn fits(data: &MemoryData) -> bool {
    if !has_layout(data) {
        return true;
    }
    let has_words = !data.ty.holds(&|scalar| scalar.bits() != 32);
    if data.ty.holds(&|scalar| scalar == Scalar::Bool) || (data.is_volatile() && has_words) {
        return false;
    }
    let list = |ty: &DataType, layout| {
        let mut distances = Vec::new();
        measure(ty, layout, &mut distances).map(|()| distances)
    };
    let Some(own) = list(&data.ty, Layout::of(data)) else { return false };
    // Without an optional feature, a uniform buffer must keep to std140 too.
    let rules =
        [Packing::Std430].into_iter().chain((!data.is_storage()).then_some(Packing::Std140));
    let plain = without_attributes(&data.ty);
    rules.map(Layout::new).all(|layout| list(&plain, layout).as_ref() == Some(&own))
}

/// Lists every offset and stride in a type, unless it has too many.
fn measure(ty: &DataType, layout: Layout, distances: &mut Vec<u64>) -> Option<()> {
    match ty {
        &DataType::Value(ty) if ty.is_matrix() => {
            distances.extend(<[u64; 2]>::from(layout.lane_strides(ty)))
        }
        DataType::Array(element, _) => {
            distances.push(layout.array_stride(element));
            measure(element, layout, distances)?;
        }
        DataType::Struct(fields) => {
            distances.extend(layout.offsets(fields));
            (distances.len() <= MAX_MEMBERS).then_some(())?;
            fields
                .members
                .iter()
                .try_for_each(|it| measure(&it.ty, layout.inside(it), distances))?;
        }
        _ => {}
    }
    Some(())
}

fn without_attributes(ty: &DataType) -> DataType {
    match ty {
        DataType::Array(element, length) => without_attributes(element).array(*length),
        DataType::Struct(fields) => {
            let members =
                fields.members.iter().map(|it| Member::new("", without_attributes(&it.ty)));
            DataType::Struct(Struct { name: String::new(), members: members.collect() }.into())
        }
        _ => ty.clone(),
    }
}

/// A memory of one member, which is the array.
fn declare(views: &[&MemoryData]) -> Result<MemoryData, Diagnostic> {
    let first = views[0];
    let lacks = |data: &MemoryData, what: &str| {
        let cause = format!(
            "`{}` can't be written as WGSL: it has a layout that WGSL lacks, and {what}",
            data.name
        );
        Err(Diagnostic::unsupported(data.span, cause))
    };
    if let Some(view) = views.iter().find(|it| it.ty.holds(&|scalar| scalar.bits() != 32)) {
        return lacks(view, "numbers that don't have 32 bits");
    }
    if !first.lengths.is_empty() || (!first.is_storage() && first.has_open_length()) {
        return lacks(first, "a length that a specialization constant decides");
    }
    let bytes = views.iter().map(|it| Layout::of(it).size(&it.ty)).max().unwrap_or(0);
    let array = |lanes: u8| {
        let length = u32::try_from(bytes.div_ceil(4 * u64::from(lanes))).unwrap_or(u32::MAX);
        DataType::from(Type::vector(Scalar::U32, lanes)).array(Some(length))
    };
    let block = Block { packing: Packing::Std430, anonymous: true };
    let (space, words) = match first.space {
        Space::Shared => (Space::Shared, array(1)),
        Space::UniformBlock(_) => (Space::UniformBlock(block), array(4)),
        _ => (Space::Buffer(block), DataType::from(Type::U32).array(None)),
    };
    let name = format!("{}_words", first.name);
    let ty = DataType::Struct(
        Struct { name: name.clone(), members: vec![Member::new(name, words)] }.into(),
    );
    let mut home = MemoryData { ty, space, ..first.clone() };
    home.qualifiers.readonly = views.iter().all(|it| it.qualifiers.readonly);
    home.qualifiers.writeonly = false;
    home.qualifiers.volatile = views.iter().any(|it| it.is_volatile());
    Ok(home)
}

/// Emits an access anew, and returns its result.
fn access(
    b: &mut Builder,
    original: &Kernel,
    inst: Inst,
    view: &MemoryData,
    home: Memory,
) -> Option<Value> {
    let InstData { kind, args, .. } = &original[inst];
    let (address, operands) = args.split_at(original.address(inst).len());
    let words = |bytes: u64| (bytes / 4) as u32;
    let (mut at, mut walk) = (WordOffset::zero(Scalar::U32), Layout::of(view).walk(&view.ty));
    // An earlier access may have given an index anew, but that is substituted afterwards.
    for &index in address {
        let (offset, stride) =
            walk.step(original.as_int(index)).expect("the verifier has followed this address");
        at = at.plus(words(offset)).step(b, index, words(stride));
    }
    let array = b.part(&home.into(), 0);
    let Some((value, strides)) = walk.ty.as_value().zip(walk.lane_strides()) else {
        let (_, stride) = walk.step(None).expect("only values and lengths are accessed");
        let length = at.remaining(b, &array, words(stride));
        return Some(reinterpret(b, length, Scalar::I32));
    };
    let strides = strides.map(words);
    match *kind {
        InstKind::Store(_) => {
            at.store(b, &array, operands[0], strides);
            None
        }
        InstKind::Atomic(_, op) => {
            let place = at.place(b, &array);
            Some(update(b, op, &place, operands))
        }
        _ => Some(at.load(b, &array, value, strides)),
    }
}

fn update(b: &mut Builder, atomic: AtomicOp, word: &Place, operands: &[Value]) -> Value {
    let scalar = b.ty(operands[0]).scalar;
    let old = match (atomic, atomic.op()) {
        (AtomicOp::Min | AtomicOp::Max, Some(op)) if scalar != Scalar::U32 => {
            b.update_by_swapping(word, op, operands[0])
        }
        _ => {
            let bits: Values = operands.iter().map(|&it| reinterpret(b, it, Scalar::U32)).collect();
            b.atomic(atomic, word, &bits)
        }
    };
    reinterpret(b, old, scalar)
}
