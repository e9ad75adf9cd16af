//! Explicit global and local ranges, and their checks.

use crate::runtime::error::refuse;
use crate::runtime::{DeviceInfo, Error, Result};

const AXES: [char; 3] = ['x', 'y', 'z'];

/// The invocations of a dispatch and of one workgroup, along x, y and z.
#[derive(Clone, Copy, Debug)]
pub(super) struct Ranges {
    global: [u32; 3],
    pub local: Option<[u32; 3]>,
}

impl Ranges {
    #[inline]
    pub(super) fn new(
        global: &[usize],
        local: Option<&[usize]>,
        device: &DeviceInfo,
    ) -> Result<Self> {
        if !(1..=3).contains(&global.len()) {
            refuse!("a range has from 1 to 3 axes, and {global:?} has {}", global.len());
        }
        if let Some(local) = local {
            check_local(global, local, device)?;
        }
        if global.iter().any(|&size| size > i32::MAX as usize) {
            return Err(Error::Limit(format!(
                "the global range {global:?} reaches 2^31 along an axis"
            )));
        }
        let padded =
            |sizes: &[usize]| [0, 1, 2].map(|axis| sizes.get(axis).map_or(1, |&size| size as u32));
        Ok(Self { global: padded(global), local: local.map(padded) })
    }

    /// The workgroups along each axis, for a kernel of this workgroup size.
    #[inline]
    pub(super) fn groups(&self, workgroup: [u32; 3]) -> Result<[u32; 3]> {
        if let Some(local) = self.local.filter(|&local| local != workgroup) {
            refuse!("the local range is {local:?}, but the kernel's workgroup is {workgroup:?}");
        }
        if let Some(axis) = (0..3).find(|&axis| !self.global[axis].is_multiple_of(workgroup[axis]))
        {
            let (global, local, axis) = (self.global[axis], workgroup[axis], AXES[axis]);
            refuse!(
                "along {axis}, the global range {global} is no multiple of the local range {local}"
            );
        }
        Ok([0, 1, 2].map(|axis| self.global[axis] / workgroup[axis]))
    }
}

fn check_local(global: &[usize], local: &[usize], device: &DeviceInfo) -> Result<()> {
    if local.len() != global.len() {
        refuse!("the global range {global:?} and the local range {local:?} differ in rank");
    }
    if local.contains(&0) {
        refuse!("the local range {local:?} is empty");
    }
    let (sizes, invocations) = (device.limits.workgroup, device.limits.invocations);
    if local.iter().zip(sizes).any(|(&size, most)| size > most as usize) {
        return Err(Error::Limit(format!(
            "the local range {local:?} is over the device's {sizes:?}"
        )));
    }
    if local.iter().product::<usize>() > invocations as usize {
        return Err(Error::Limit(format!(
            "the local range {local:?} is over the device's {invocations} invocations"
        )));
    }
    Ok(())
}
