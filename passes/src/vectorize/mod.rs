//! SLP vectorization: turns four accesses to adjacent, aligned elements of an ndarray into one.
//!
//! ```text
//! a[4 * i], a[4 * i + 1], a[4 * i + 2], a[4 * i + 3]    =>    v = vectors[i];  v.x, v.y, v.z, v.w
//! ```
//!
//! A vector touches just the elements that the four touched, so nothing new is stored or loaded.
//! It goes through a [second block](Kernel::add_vector_view) on the array's binding, and the scalar
//! block still serves tails, which may end where no whole vector fits.
//!
//! This is the last pass that looks at accesses: the others would take two blocks for overlapping.

mod paths;
mod quads;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;

use kerneline_ir::{
    Builder, Constant, Inst, InstKind, Kernel, Launch, Memory, Op, Place, Precision, Space, Span,
    Type, Value,
};
use rustc_hash::FxHashMap;

use crate::context::Context;
use crate::{Coarsening, Level};
use quads::Quad;

/// The least coarsening that gives each invocation whole vectors.
pub(crate) const COARSENING: Coarsening = Coarsening { factors: [4, 1, 1], strided: [false; 3] };

/// The arrays that may get a view. One that is `restrict` has no other, and overlaps nothing.
pub(crate) fn arrays(kernel: &Kernel, context: &Context) -> Vec<Memory> {
    if !context.profile.has_vectors
        || context.settings.single_views
        || kernel.launch == Launch::Groups
    {
        return Vec::new();
    }
    let aliases = context.aliases(kernel);
    let suits = |&array: &Memory| {
        let data = &kernel[array];
        let element = data.ty.peel_arrays().0.as_value();
        matches!(data.space, Space::Ndarray(_))
            && matches!(element, Some(Type::F32 | Type::I32 | Type::U32))
            && data.precision == Precision::High
            && (data.qualifiers.restrict && aliases.is_alone(array))
            && (data.binding.is_some() && !data.is_volatile())
    };
    kernel.memories.keys().filter(suits).collect()
}

/// Whether vectors make at least half of the accesses to ndarrays.
pub(crate) fn is_mostly_vectors(kernel: &Kernel) -> bool {
    let accessed = || kernel.walk(kernel.body).filter_map(|inst| kernel[inst].kind.memory());
    let count = |is: &dyn Fn(Memory) -> bool| accessed().filter(|&memory| is(memory)).count();
    count(&|memory| kernel.viewed_array(memory).is_some())
        >= count(&|memory| matches!(kernel[memory].space, Space::Ndarray(_))).max(1)
}

/// Gives views to the arrays of a coarsened `forall` that gain most, while storage blocks last.
pub(crate) fn vectorize(kernel: &mut Kernel, context: &mut Context) {
    let Launch::Forall { tile, .. } = kernel.launch else { return };
    let is_coarsened = tile != kernel.workgroup;
    let (arrays, limit) = (arrays(kernel, context), context.settings.limits.storage_blocks);
    let blocks = kernel.memories.values().filter(|data| data.is_storage()).count();
    let room = (limit as usize).saturating_sub(blocks);
    if room < arrays.len() && (is_coarsened || context.settings.level >= Level::O3) {
        context.journal.note(Span::NONE, || {
            format!(
                "the limit of {limit} storage blocks leaves room for vectors in {room} of {} arrays",
                arrays.len()
            )
        });
    }
    if !is_coarsened || room == 0 || arrays.is_empty() {
        return;
    }
    let mut found = Vec::from_iter(quads::find(kernel, &arrays));
    found.retain(|(array, quads)| {
        let is_safe = paths::keep_views_apart(kernel, *array, quads);
        if !is_safe {
            context.journal.note(kernel[*array].span, || {
                let name = &kernel[*array].name;
                format!("`{name}` gets no vectors: it is written, and some of its accesses would stay single")
            });
        }
        is_safe
    });
    found.sort_by_key(|(_, quads)| Reverse(quads.len()));
    let mut members = FxHashMap::default();
    for (array, quads) in found.iter().take(room) {
        let view = kernel.add_vector_view(*array).expect("the array holds scalars");
        context.journal.note(kernel[*array].span, || {
            let name = &kernel[*array].name;
            format!("`{name}` is accessed in vectors of four, through a second block on its binding, so it is not `restrict`")
        });
        for (quad, &inst) in quads.iter().flat_map(|quad| quad.iter().map(move |at| (quad, at))) {
            context.journal.removed(kernel, inst, "it is one lane of a vector", Span::NONE);
            members.insert(inst, (view, *quad));
        }
    }
    rewrite(kernel, &members);
}

/// A vector is loaded where its first lane was, and stored where its last lane was.
fn rewrite(kernel: &mut Kernel, members: &FxHashMap<Inst, (Memory, Quad)>) {
    for region in Vec::from_iter(kernel.walk_regions(kernel.body)) {
        // A value from another region might not dominate its use here.
        let mut writer = Writer::default();
        kernel.rewrite_region(region, |b, inst| match members.get(&inst) {
            Some(&(view, quad)) if b.kernel[inst].results.is_empty() => writer.store(b, view, quad),
            Some(&(view, quad)) => writer.load(b, view, quad, inst),
            None => b.append(inst),
        });
    }
}

/// What is known so far in one region.
#[derive(Default)]
struct Writer {
    /// The index of the vector that holds the element at a position.
    indices: FxHashMap<Value, Value>,
    loaded: FxHashMap<Quad, Value>,
    stored_lanes: FxHashMap<Quad, usize>,
}

impl Writer {
    fn load(&mut self, b: &mut Builder, view: Memory, quad: Quad, inst: Inst) {
        if !self.loaded.contains_key(&quad) {
            let place = self.place(b, view, inst);
            self.loaded.insert(quad, b.load(&place));
        }
        let lane = quad.iter().take_while(|&&other| other != inst).count();
        let args = [self.loaded[&quad], b.constant(lane as i32)];
        b.redefine(inst, InstKind::op(Op::Extract), &args);
    }

    fn store(&mut self, b: &mut Builder, view: Memory, quad: Quad) {
        let seen = self.stored_lanes.entry(quad).or_default();
        *seen += 1;
        if *seen == quad.len() {
            let lanes = quad.map(|store| b.kernel[store].args[1]);
            let vector = b.op(Op::Construct(Type::vector(b.ty(lanes[0]).scalar, 4)), &lanes);
            let place = self.place(b, view, quad[0]);
            b.store(&place, vector);
        }
    }

    /// The vector that a scalar access lies in.
    fn place(&mut self, b: &mut Builder, view: Memory, access: Inst) -> Place {
        let position = b.kernel[access].args[0];
        let index = *self.indices.entry(position).or_insert_with(|| {
            let two = b.constant(Constant::splat(b.ty(position), 2));
            b.op(Op::Shr, &[position, two])
        });
        b.part(&view.into(), 0).at(index)
    }
}
