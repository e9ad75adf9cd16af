//! What the cost models know of each family of GPUs.

use crate::Gpu;

/// The numbers that steer the passes for one family of GPUs.
pub(crate) struct Profile {
    /// The registers that held values may fill. Beyond them a driver would spill.
    pub(crate) registers: u32,
    /// The registers that hoisted arithmetic may fill. It saves less than a load, so it gets fewer.
    pub(crate) arithmetic_registers: u32,
}

impl Profile {
    pub(crate) fn of(gpu: Gpu) -> &'static Self {
        match gpu {
            Gpu::Generic | Gpu::Mali => &Self { registers: 56, arithmetic_registers: 24 },
            Gpu::Adreno => &Self { registers: 96, arithmetic_registers: 32 },
            Gpu::Nvidia => &Self { registers: 160, arithmetic_registers: 48 },
            Gpu::Llvmpipe => &Self { registers: 256, arithmetic_registers: 64 },
        }
    }
}
