//! Reads of images and textures, whose operands are vectors, as reads with scalar indices.

use kerneline_ir::{DataType, Dim, Inst, InstKind, Kernel, TextureOp, Value};

/// Each lane of each operand of a read. They are its indices, as far as a pattern is concerned.
pub(super) fn lanes(kernel: &Kernel, read: Inst) -> impl Iterator<Item = (Value, u8)> + '_ {
    let lanes_of = |&arg: &Value| (0..kernel[arg].ty.rows).map(move |lane| (arg, lane));
    kernel[read].args.iter().flat_map(lanes_of)
}

/// Why a tile could not be filled safely with reads like this one.
///
/// An image load and a filtered read are defined for all coordinates. A fetch is tested against the
/// texture's size, which must be that of a level that surely exists.
pub(super) fn obstacle(kernel: &Kernel, read: Inst) -> Option<&'static str> {
    let (bindings, args) = (kernel.address(read), &kernel[read].args);
    let memory = kernel[read].kind.memory()?;
    if args[..kernel[memory].binding_levels()].iter().any(|&it| kernel.as_constant(it).is_none()) {
        return Some("its texture is chosen at run time");
    }
    let InstKind::Sample(_, TextureOp::Fetch { offset }) = kernel[read].kind else { return None };
    let DataType::Sampler(texture) = kernel[memory].ty.peel_arrays().0 else { return None };
    let level = args.get(bindings.len() + 1).and_then(|&level| kernel.as_int(level));
    if texture.multisampled
        || texture.dim == Dim::Cube
        || (texture.has_levels() && level != Some(0))
    {
        return Some("only level 0 of a texture without samples can be staged");
    }
    offset.then_some("it fetches at an offset; add that to its coordinates")
}
