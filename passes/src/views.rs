//! Reaches each buffer through one block, where several blocks state its binding.
//!
//! ```text
//! floats.at[i] = x;  y = uints.at[j];    =>    uints.at[i] = uint_bits(x);  y = uints.at[j];
//! ```
//!
//! llvmpipe and NVIDIA's driver reorder accesses through two such *views*, and the passes could
//! tell nothing of how their addresses relate. So all accesses go through a *home* view, with bit
//! casts. That is a view of the same shape as the others, or else an array of single words.
//! Each access reaches the same bytes as before, in the same order.

use std::collections::BTreeMap;

use kerneline_ir::words::{WordOffset, reinterpret};
use kerneline_ir::{
    AtomicOp, Builder, DataType, Inst, InstData, InstKind, Kernel, Layout, Memory, MemoryData,
    Packing, Place, Precision, Qualifiers, Scalar, Space, Substitution, Type, Value, Values,
};
use rustc_hash::FxHashMap;

/// Returns whether any access changed its view. With `keeps_qualifiers`, no home loses or gains one.
pub(crate) fn merge_views(kernel: &mut Kernel, keeps_qualifiers: bool) -> bool {
    let mut buffers: BTreeMap<(u32, u32), Vec<Inst>> = BTreeMap::new();
    for inst in kernel.walk(kernel.body) {
        if let Some(view) = view_of(kernel, inst)
            && let MemoryData { space: Space::Buffer(_), binding: Some(binding), .. } = kernel[view]
            && kernel[view].binding_levels() == 0
        {
            buffers.entry((kernel[view].set, binding)).or_default().push(inst);
        }
    }
    let mut moves = FxHashMap::default();
    for accesses in buffers.values() {
        let mut views: Vec<Memory> =
            accesses.iter().filter_map(|&at| view_of(kernel, at)).collect();
        views.sort_unstable();
        views.dedup();
        if let Some((home, routes)) = choose_home(kernel, &views, accesses)
            && (!keeps_qualifiers || kernel[home].qualifiers == common_qualifiers(kernel, &views))
        {
            kernel[home].qualifiers = common_qualifiers(kernel, &views);
            moves.extend(routes.into_iter().map(|(inst, route)| (inst, (home, route))));
        }
    }
    if !moves.is_empty() {
        redirect(kernel, &moves);
    }
    !moves.is_empty()
}

fn view_of(kernel: &Kernel, inst: Inst) -> Option<Memory> {
    match kernel[inst].kind {
        InstKind::Load(view) | InstKind::Store(view) | InstKind::Atomic(view, _) => Some(view),
        _ => None,
    }
}

/// How an access finds its place in the home view.
enum Route {
    /// At the same address.
    Alike,
    /// In an array of words, at `first` plus each index of the address times its stride.
    Words { first: u32, strides: Vec<u32> },
}

/// The first view that all accesses can go through, with the route of each that must move.
fn choose_home(
    kernel: &Kernel,
    views: &[Memory],
    accesses: &[Inst],
) -> Option<(Memory, Vec<(Inst, Route)>)> {
    let has_own_qualifiers = |&view: &Memory| match &kernel[view].ty {
        DataType::Struct(block) => {
            block.members.iter().any(|member| member.qualifiers != Qualifiers::default())
        }
        _ => true,
    };
    if views.len() < 2 || views.iter().any(has_own_qualifiers) {
        return None;
    }
    let is_written = accesses.iter().any(|&inst| !matches!(kernel[inst].kind, InstKind::Load(_)));
    // Taking vectors apart costs loads, which only the order of writes is worth.
    let attempts = [false].into_iter().chain(is_written.then_some(true));
    attempts.flat_map(|splits| views.iter().map(move |&home| (home, splits))).find_map(
        |(home, splits)| {
            let foreign = accesses.iter().filter(|&&inst| view_of(kernel, inst) != Some(home));
            let routes = foreign.map(|&inst| Some((inst, route(kernel, inst, home, splits)?)));
            Some((home, routes.collect::<Option<_>>()?))
        },
    )
}

fn route(kernel: &Kernel, inst: Inst, home: Memory, splits: bool) -> Option<Route> {
    let (view, address) = (view_of(kernel, inst)?, kernel.address(inst));
    let own = Position::of(kernel, view, address)?;
    let can_hold = |held: &Position| {
        // A float may lose the bits of an integer that reads as a NaN or a denormal.
        let keeps_bits = match kernel[inst].kind {
            _ if held.ty.scalar == own.ty.scalar => true,
            InstKind::Atomic(
                _,
                AtomicOp::Min | AtomicOp::Max | AtomicOp::Div | AtomicOp::Rem | AtomicOp::Shr,
            ) => false,
            InstKind::Atomic(..) => held.ty.scalar.is_int() && own.ty.scalar.is_int(),
            _ => held.ty.scalar.is_int(),
        };
        keeps_bits && held.precision >= own.precision
    };
    let alike = Position::of(kernel, home, address).filter(|held| {
        (held.first, &held.steps, held.ty.rows) == (own.first, &own.steps, own.ty.rows)
    });
    if alike.as_ref().is_some_and(can_hold) {
        return Some(Route::Alike);
    }
    let strides = own.steps.iter().map(|step| step.0).collect();
    let fits = (splits || own.ty.is_scalar()) && can_hold(&Position::of_words(&kernel[home])?);
    fits.then_some(Route::Words { first: own.first, strides })
}

/// Where a scalar or a vector of 32-bit numbers lies in a block. All figures are words.
struct Position {
    /// The sum of the members' offsets.
    first: u32,
    /// The stride and the length of each level. A member's stride is 0.
    steps: Vec<(u32, Option<u32>)>,
    ty: Type,
    precision: Precision,
}

impl Position {
    fn of(kernel: &Kernel, view: Memory, address: &[Value]) -> Option<Self> {
        Self::follow(&kernel[view], address.iter().map(|&index| kernel.as_int(index)))
    }

    /// That of an element, if the block starts with an array of words that has no end.
    fn of_words(view: &MemoryData) -> Option<Self> {
        let element = Self::follow(view, [Some(0), None].into_iter())?;
        let is_word = element.first == 0 && element.steps[1] == (1, None) && element.ty.is_scalar();
        is_word.then_some(element)
    }

    fn follow(view: &MemoryData, indices: impl Iterator<Item = Option<i64>>) -> Option<Self> {
        let is_fixed =
            |layout: &Layout| matches!(layout.packing, Packing::Std140 | Packing::Std430);
        let layout = Some(Layout::of(view)).filter(|it| is_fixed(it) && !view.has_open_length())?;
        let words = |bytes: u64| u32::try_from(bytes / 4).ok().filter(|_| bytes.is_multiple_of(4));
        let (mut walk, mut precision) = (layout.walk(&view.ty), view.precision);
        let (mut first, mut steps) = (0_u32, Vec::new());
        for index in indices {
            let length = match &walk.ty {
                DataType::Struct(fields) if fields.members.iter().all(|it| !it.row_major) => {
                    precision = fields.members.get(index? as usize)?.precision;
                    None
                }
                &DataType::Array(_, length) => length,
                DataType::Value(vector) if vector.is_vector() => walk.ty.length(),
                _ => return None,
            };
            let (offset, stride) = walk.step(index)?;
            first = first.checked_add(words(offset)?)?;
            steps.push((words(stride)?, length));
        }
        let is_plain = |ty: &Type| {
            !ty.is_matrix() && matches!(ty.scalar, Scalar::I32 | Scalar::U32 | Scalar::F32)
        };
        Some(Self { first, steps, ty: walk.ty.as_value().filter(is_plain)?, precision })
    }
}

/// What all views promise, and what any of them demands.
fn common_qualifiers(kernel: &Kernel, views: &[Memory]) -> Qualifiers {
    let each = views.iter().map(|&view| kernel[view].qualifiers);
    let common = each.reduce(|a, b| Qualifiers {
        restrict: a.restrict && b.restrict,
        readonly: a.readonly && b.readonly,
        writeonly: a.writeonly && b.writeonly,
        coherent: a.coherent || b.coherent,
        volatile: a.volatile || b.volatile,
        // No stated scope is the widest.
        scope: a.scope.filter(|_| a.scope == b.scope),
    });
    common.unwrap_or_default()
}

fn redirect(kernel: &mut Kernel, moves: &FxHashMap<Inst, (Memory, Route)>) {
    let mut results = Substitution::default();
    kernel.rewrite(|b, inst| {
        let Some((home, route)) = moves.get(&inst) else { return b.append(inst) };
        if let Some(new) = access_through(b, inst, *home, route) {
            let old = b.kernel[inst].results[0];
            b.kernel[new].name = b.kernel[old].name.clone();
            results.insert(old, new);
        }
    });
    kernel.substitute(kernel.body, &results);
}

/// Emits an access anew, and returns its result.
fn access_through(b: &mut Builder, inst: Inst, home: Memory, route: &Route) -> Option<Value> {
    let InstData { kind, args, results, .. } = b.kernel[inst].clone();
    let (address, operands) = args.split_at(b.kernel.address(inst).len());
    let ty = b.ty(*results.first().or(operands.last())?);
    let place = match route {
        Route::Alike => Place { memory: home, address: address.into() },
        Route::Words { first, strides } => {
            let (words, start) =
                (b.part(&home.into(), 0), WordOffset::zero(Scalar::I32).plus(*first));
            let at = address
                .iter()
                .zip(strides)
                .fold(start, |at, (&index, &stride)| at.step(b, index, stride));
            match kind {
                InstKind::Load(_) => return Some(at.load(b, &words, ty, [0, 1])),
                InstKind::Store(_) => {
                    at.store(b, &words, operands[0], [0, 1]);
                    return None;
                }
                _ => at.place(b, &words),
            }
        }
    };
    let held = b.data_at(&place).0.as_value()?.scalar;
    let operands: Values = operands.iter().map(|&operand| reinterpret(b, operand, held)).collect();
    let result = match kind {
        InstKind::Atomic(_, op) => b.atomic(op, &place, &operands),
        InstKind::Load(_) => b.load(&place),
        _ => {
            b.store(&place, operands[0]);
            return None;
        }
    };
    Some(reinterpret(b, result, ty.scalar))
}
