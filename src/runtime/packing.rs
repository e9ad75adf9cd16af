//! Finds the rule by which a driver has laid out the blocks that leave it the choice: those that
//! are `shared`, which is the default, or `packed` (GLSL 4.60, section 4.4.5).

use kerneline_ir::interpret::Data;
use kerneline_ir::{DataType, Kernel, Layout, MemoryData, Packing, Space};

use super::gl::Placement;
use super::{Pipeline, Result};

/// The most variables of one block that are looked up.
const MAX_VARIABLES: usize = 1 << 12;

impl Pipeline {
    /// Tells `data` how the driver has laid out the `shared` and `packed` blocks of `kernel`, of
    /// which this is a form. Returns whether each follows std140 or std430.
    ///
    /// # Errors
    /// If the device is lost or dropped.
    pub fn lay_out(&self, kernel: &Kernel, data: &mut Data) -> Result<bool> {
        let gl = self.device.context.enter()?;
        for block in kernel.memories.values().filter(|it| Layout::of(it).is_open()) {
            // A program that lacks the block has nothing against either rule.
            let fits = |&packing: &Packing| {
                self.programs().all(|program| {
                    gl.placements(program.raw(), block.is_storage()).is_some_and(|look_up| {
                        Probe { look_up: &look_up, left: MAX_VARIABLES, top_level_stride: None }
                            .block(block, Layout::new(packing))
                    })
                })
            };
            match [Packing::Std140, Packing::Std430].into_iter().find(fits) {
                Some(packing) => _ = data.set_packing(block, packing),
                None => return Ok(false),
            }
        }
        Ok(true)
    }
}

/// Holds the variables of a block against one rule.
struct Probe<'a> {
    look_up: &'a dyn Fn(&str) -> Option<Placement>,
    left: usize,
    top_level_stride: Option<u64>,
}

impl Probe<'_> {
    fn block(&mut self, memory: &MemoryData, layout: Layout) -> bool {
        let (Space::Buffer(declared) | Space::UniformBlock(declared), DataType::Struct(block)) =
            (&memory.space, memory.ty.peel_arrays().0)
        else {
            return true;
        };
        // GL names a member after the block, and not after its instance.
        let prefix = if declared.anonymous { String::new() } else { format!("{}.", block.name) };
        block.members.iter().zip(layout.offsets(block)).all(|(member, offset)| {
            let layout = layout.inside(member);
            self.top_level_stride = match &member.ty {
                DataType::Array(element, _)
                    if memory.is_storage() && element.as_value().is_none() =>
                {
                    Some(layout.array_stride(element))
                }
                _ => None,
            };
            self.part(&format!("{prefix}{}", member.name), &member.ty, layout, offset, 0)
        })
    }

    /// `stride` is that of the array of values that holds it, or 0.
    fn part(
        &mut self,
        name: &str,
        ty: &DataType,
        layout: Layout,
        offset: u64,
        stride: u64,
    ) -> bool {
        match ty {
            _ if self.left == 0 => true,
            &DataType::Value(ty) => {
                self.left -= 1;
                (self.look_up)(name).is_none_or(|found| {
                    (found.offset, found.array_stride) == (offset, stride)
                        && (!ty.is_matrix() || found.matrix_stride == layout.matrix_stride(ty))
                        && self.top_level_stride.is_none_or(|it| it == found.top_level_stride)
                })
            }
            DataType::Array(element, length) => {
                let own = layout.array_stride(element);
                // An array of values is one variable. Of any other, two elements show the stride.
                let (count, stride) = match element.as_value() {
                    Some(_) => (1, own),
                    None => (length.unwrap_or(1).min(2).into(), 0),
                };
                (0..count).all(|index: u64| {
                    let offset = offset.saturating_add(index * own);
                    self.part(&format!("{name}[{index}]"), element, layout, offset, stride)
                })
            }
            DataType::Struct(fields) => {
                fields.members.iter().zip(layout.offsets(fields)).all(|(member, inner)| {
                    let (name, offset) =
                        (format!("{name}.{}", member.name), offset.saturating_add(inner));
                    self.part(&name, &member.ty, layout.inside(member), offset, 0)
                })
            }
            DataType::Image(_) | DataType::Sampler(_) => true,
        }
    }
}
