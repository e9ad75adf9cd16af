//! What keeps a launch from a wrong result or a crash: the checks in its code, the sizes that its
//! buffers must have, and the kernels that a device can't take.

use std::collections::BTreeSet;

use kerneline_ir::{
    DataType, Diagnostic, Geometry, Interface, Kernel, Layout, Packing, Space, Span,
};
use kerneline_passes::Gpu;
use kerneline_passes::checks::{IndexCheck, MAX_NESTING, nesting};
use serde::{Deserialize, Serialize};

use super::{Artifact, Fields, Formula};
use crate::runtime::error::refuse;
use crate::runtime::gl::Slot;
use crate::runtime::{DeviceInfo, Error, Result};

/// llvmpipe keeps local arrays on a thread's stack, once for each lane of a vector.
const LLVMPIPE_LOCAL_BYTES: u64 = 128 << 10;

/// An [`IndexCheck`], as the disk keeps it.
#[derive(Debug, Serialize, Deserialize)]
pub(in crate::runtime) struct Check {
    array: Option<String>,
    axis: Option<usize>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_texel: bool,
    is_signed: bool,
    span: [u32; 3],
}

impl From<IndexCheck> for Check {
    fn from(IndexCheck { array, axis, is_texel, is_signed, span, .. }: IndexCheck) -> Self {
        Self { array, axis, is_texel, is_signed, span: [span.file, span.start, span.end] }
    }
}

impl Check {
    pub(in crate::runtime) fn failure(&self, index: u32, length: u32) -> Diagnostic {
        let index = if self.is_signed { i64::from(index as i32) } else { index.into() };
        let array =
            self.array.as_ref().map_or("a vector or a matrix".into(), |it| format!("`{it}`"));
        let bound = self.axis.map_or("its length is".into(), |it| format!("axis {it} has length"));
        let [file, start, end] = self.span;
        let span = Span { file, start, end };
        if let Some(axis) = self.axis.filter(|_| self.is_texel) {
            let (name, side) = [("x", "width"), ("y", "height"), ("z", "depth")][axis.min(2)];
            let cause = format!(
                "an access at {name} = {index} is outside {array}, whose {side} is {length}"
            );
            return Diagnostic::error(span, cause).help(
                "guard or clamp it, or take whatever the driver gives with --no-bounds-checks",
            );
        }
        Diagnostic::error(
            span,
            format!("index {index} of {array} is out of range: {bound} {length}"),
        )
    }
}

/// What a step takes for granted about a buffer's size, when it leaves an index unchecked.
#[derive(Debug, Serialize, Deserialize)]
pub(in crate::runtime) struct Need {
    pub slot: Slot,
    /// The source's binding.
    pub binding: u32,
    name: String,
    /// Those of a block without its runtime array, or of an ndarray's element.
    bytes: u64,
    #[serde(with = "GeometryFields")]
    geometry: Geometry<Formula>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Geometry<Formula>")]
struct GeometryFields {
    extents: Vec<Formula>,
    strides: Vec<Formula>,
    offset: Option<Formula>,
}

impl Artifact {
    /// What a step needs of the buffers that a launch supplies. Its temporaries are noted instead.
    pub(super) fn needs(
        &mut self,
        kernel: &Kernel,
        interface: &Interface,
        fields: &Fields,
    ) -> Vec<Need> {
        let mut needs = Vec::new();
        for resource in &interface.resources {
            let data = &kernel[resource.memory];
            let inner = data.ty.peel_arrays().0;
            let bytes = match &data.space {
                Space::Ndarray(_) => Layout::of(data).array_stride(inner),
                Space::Buffer(block) | Space::UniformBlock(block) => {
                    // Where the driver chooses, it can't pack more tightly than this.
                    let is_std140 = block.packing == Packing::Std140;
                    end_of(
                        Layout::new(if is_std140 { block.packing } else { Packing::Std430 }),
                        inner,
                    )
                }
                _ => continue,
            };
            let slot = if data.is_storage() { Slot::Storage } else { Slot::Uniform };
            for binding in data.bindings().into_iter().flatten() {
                let geometry = (resource.geometry.as_ref())
                    .map_or(Geometry::SCALAR, |it| it.map(|count| super::formula(count, fields)));
                let need = Need { slot, binding, name: data.name.clone(), bytes, geometry };
                if data.is_temporary() {
                    self.temporaries.insert(binding, need);
                } else if resource.is_read || resource.is_written {
                    needs.push(need);
                }
            }
        }
        needs
    }
}

impl Need {
    /// Fails unless a buffer of so many bytes will do for a launch with these words.
    pub(in crate::runtime) fn check(&self, words: &[u32], bytes: usize) -> Result<()> {
        let (name, needed) = (&self.name, self.bytes(words)?);
        if needed > bytes as i128 {
            refuse!("`{name}` needs {needed} bytes, but its buffer has {bytes}");
        }
        Ok(())
    }

    /// The least size of the buffer in a launch with these words.
    pub(in crate::runtime) fn bytes(&self, words: &[u32]) -> Result<i128> {
        let (name, value) = (&self.name, |formula: &Formula| formula.evaluate(words));
        if let Some(extent @ ..0) = self.geometry.extents.iter().map(value).min() {
            refuse!("`{name}` can't have the extent {extent}");
        }
        let span = self.geometry.span(value);
        if span.start < 0 {
            refuse!("the offset and the strides of `{name}` reach before its buffer");
        }
        // A kernel reaches only whole words.
        Ok(i128::from(span.end).saturating_mul(self.bytes.into()).saturating_add(3) & !3)
    }
}

/// The bytes up to the end of the last value of a known place, without the padding after that.
fn end_of(layout: Layout, ty: &DataType) -> u64 {
    match ty {
        DataType::Array(element, Some(length)) => {
            let last = layout.array_stride(element).saturating_mul(u64::from(length - 1));
            last.saturating_add(end_of(layout, element))
        }
        DataType::Struct(fields) => (fields.members.iter().zip(layout.offsets(fields)))
            .filter(|(member, _)| !matches!(member.ty, DataType::Array(_, None)))
            .max_by_key(|&(_, offset)| offset)
            .map_or(0, |(last, at)| at.saturating_add(end_of(layout.inside(last), &last.ty))),
        _ => layout.size(ty),
    }
}

/// Refuses what the driver would take, and then get wrong.
pub(super) fn check_limits(kernel: &Kernel, device: &DeviceInfo) -> Result<()> {
    let within = |what: &str, found: u64, most: u64| match found <= most {
        true => Ok(()),
        false => Err(Error::Limit(format!(
            "`{}` has {found} {what}, and the driver's limit is {most}",
            kernel.name
        ))),
    };
    let used =
        BTreeSet::from_iter(kernel.walk(kernel.body).filter_map(|it| kernel[it].kind.memory()));
    let bytes = |space: Space| {
        let memories = used.iter().map(|&it| &kernel[it]).filter(|data| data.space == space);
        memories.map(|data| end_of(Layout::of(data), &data.ty)).fold(0, u64::saturating_add)
    };
    // Mesa adds this up in 32 bits.
    within("bytes of shared memory", bytes(Space::Shared), device.limits.shared_bytes.into())?;
    if device.gpu == Gpu::Llvmpipe {
        within("bytes of local arrays", bytes(Space::Local), LLVMPIPE_LOCAL_BYTES)?;
        let levels = nesting(kernel, kernel.body) as u64;
        within("levels of nested branches", levels, MAX_NESTING as u64)?;
    }
    Ok(())
}
