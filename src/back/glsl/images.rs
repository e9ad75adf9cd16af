//! Marks images as `readonly` or `writeonly`, which GLSL ES demands of all but three formats.

use std::borrow::Cow;

use cranelift_entity::EntitySet;
use kerneline_ir::{DataType, InstKind, Kernel, Memory, MemoryData};

use super::features::Target;

/// Whether it is an image that GLSL ES refuses for want of such a mark.
pub(super) fn lacks_direction(memory: &MemoryData) -> bool {
    let DataType::Image(image) = memory.ty.peel_arrays().0 else { return false };
    let is_one_word = image.format.is_some_and(|format| format.is_word());
    !(is_one_word || memory.qualifiers.readonly || memory.qualifiers.writeonly)
}

pub(super) fn mark_directions(kernel: &mut Cow<Kernel>, target: &Target) {
    let mut images: Vec<Memory> = kernel.memories.keys().collect();
    images.retain(|&memory| target.version.es && lacks_direction(&kernel[memory]));
    if images.is_empty() || target.is_native() {
        return;
    }
    let (mut read, mut written) = (EntitySet::new(), EntitySet::new());
    for kind in kernel.walk(kernel.body).map(|inst| &kernel[inst].kind) {
        read.extend(kind.memory().filter(|_| matches!(kind, InstKind::Load(_))));
        written.extend(kind.written());
    }
    for image in images {
        // A driver may move a `readonly` image's loads past the stores to another.
        let may_change =
            written.iter().any(|other| other == image || kernel[other].may_overlap(&kernel[image]));
        let qualifiers = &mut kernel.to_mut()[image].qualifiers;
        qualifiers.writeonly = !read.contains(image);
        qualifiers.readonly = read.contains(image) && !may_change;
    }
}
