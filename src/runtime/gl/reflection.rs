//! Asks a linked program where the members of its blocks lie.

use std::ffi::CString;

use super::Current;

/// Where a variable of a block lies, in bytes. A stride that doesn't apply is 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::runtime) struct Placement {
    pub offset: u64,
    pub array_stride: u64,
    pub matrix_stride: u64,
    /// That of the storage block's own member that holds it, if that is an array of aggregates.
    pub top_level_stride: u64,
}

impl Current<'_> {
    /// A way to look up a storage or uniform block's variable, which finds nothing for one that
    /// is not active. `None` where the context is not EGL's.
    pub fn placements(
        self,
        program: glow::Program,
        is_storage: bool,
    ) -> Option<impl Fn(&str) -> Option<Placement>> {
        let entry_points = &self.context.entry_points;
        let (index_of, properties) =
            entry_points.resource_index.zip(entry_points.resource_properties)?;
        let (interface, count) =
            if is_storage { (glow::BUFFER_VARIABLE, 4) } else { (glow::UNIFORM, 3) };
        let wanted =
            [glow::OFFSET, glow::ARRAY_STRIDE, glow::MATRIX_STRIDE, glow::TOP_LEVEL_ARRAY_STRIDE];
        Some(move |name: &str| {
            let (name, program, mut values) = (CString::new(name).ok()?, program.0.get(), [0; 4]);
            // SAFETY: the name ends in a zero, and both lists have room for `count` numbers.
            unsafe {
                let index = Some(index_of(program, interface, name.as_ptr()))
                    .filter(|&index| index != glow::INVALID_INDEX)?;
                let (length, out) = (std::ptr::null_mut(), values.as_mut_ptr());
                properties(program, interface, index, count, wanted.as_ptr(), count, length, out);
            }
            let [offset, array_stride, matrix_stride, top_level_stride] =
                values.map(|value| value.max(0) as u64);
            Some(Placement { offset, array_stride, matrix_stride, top_level_stride })
        })
    }
}
