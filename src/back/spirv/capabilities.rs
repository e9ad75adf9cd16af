//! The capabilities that types and operations need, and the extensions that those come from.

use kerneline_ir::{AtomicOp, Scalar};
use rspirv::spirv::{Capability as C, StorageClass};

/// Those that stay if the input declares them, since compilers disagree on when they are needed.
pub(super) const KEPT: [C; 4] = [
    C::UniformBufferArrayDynamicIndexing,
    C::SampledImageArrayDynamicIndexing,
    C::StorageBufferArrayDynamicIndexing,
    C::StorageImageArrayDynamicIndexing,
];

/// What it takes to compute with a type, or to hold it outside a block.
pub(super) fn of_arithmetic(scalar: Scalar) -> Option<C> {
    Some(match (scalar.is_float(), scalar.bits()) {
        (false, _) if !scalar.is_int() => return None,
        (true, 16) => C::Float16,
        (true, 64) => C::Float64,
        (false, 8) => C::Int8,
        (false, 16) => C::Int16,
        (false, 64) => C::Int64,
        _ => return None,
    })
}

/// What it takes to hold a type in a block.
pub(super) fn of_storage(scalar: Scalar, class: StorageClass, is_storage: bool) -> Option<C> {
    use StorageClass::{PushConstant, Uniform};
    Some(match (scalar.bits(), class) {
        (8, PushConstant) => C::StoragePushConstant8,
        (8, Uniform) => C::UniformAndStorageBuffer8BitAccess,
        (8, _) => C::StorageBuffer8BitAccess,
        (16, PushConstant) => C::StoragePushConstant16,
        (16, Uniform) if !is_storage => C::UniformAndStorageBuffer16BitAccess,
        (16, _) => C::StorageBuffer16BitAccess,
        _ => return None,
    })
}

pub(super) fn of_atomic(op: AtomicOp, scalar: Scalar) -> Option<C> {
    Some(match (op, scalar.is_float(), scalar.bits()) {
        (AtomicOp::Add, true, 16) => C::AtomicFloat16AddEXT,
        (AtomicOp::Add, true, 32) => C::AtomicFloat32AddEXT,
        (AtomicOp::Add, true, 64) => C::AtomicFloat64AddEXT,
        (AtomicOp::Min | AtomicOp::Max, true, 16) => C::AtomicFloat16MinMaxEXT,
        (AtomicOp::Min | AtomicOp::Max, true, 32) => C::AtomicFloat32MinMaxEXT,
        (AtomicOp::Min | AtomicOp::Max, true, 64) => C::AtomicFloat64MinMaxEXT,
        (_, false, 64) => C::Int64Atomics,
        _ => return None,
    })
}

/// The extension that a module of this version must declare for a capability.
pub(super) fn extension(capability: C, version: (u8, u8)) -> Option<&'static str> {
    const NEVER: u8 = u8::MAX;
    let (name, core_minor) = match capability {
        C::StorageBuffer16BitAccess
        | C::UniformAndStorageBuffer16BitAccess
        | C::StoragePushConstant16 => ("SPV_KHR_16bit_storage", 3),
        C::DenormPreserve | C::SignedZeroInfNanPreserve | C::RoundingModeRTE => {
            ("SPV_KHR_float_controls", 4)
        }
        C::StorageBuffer8BitAccess
        | C::UniformAndStorageBuffer8BitAccess
        | C::StoragePushConstant8 => ("SPV_KHR_8bit_storage", 5),
        C::VulkanMemoryModel | C::VulkanMemoryModelDeviceScope => {
            ("SPV_KHR_vulkan_memory_model", 5)
        }
        C::PhysicalStorageBufferAddresses => ("SPV_KHR_physical_storage_buffer", 5),
        C::ShaderNonUniform | C::RuntimeDescriptorArray => ("SPV_EXT_descriptor_indexing", 5),
        C::DotProduct => ("SPV_KHR_integer_dot_product", 6),
        C::AtomicFloat32AddEXT | C::AtomicFloat64AddEXT => {
            ("SPV_EXT_shader_atomic_float_add", NEVER)
        }
        C::AtomicFloat16AddEXT => ("SPV_EXT_shader_atomic_float16_add", NEVER),
        C::AtomicFloat16MinMaxEXT | C::AtomicFloat32MinMaxEXT | C::AtomicFloat64MinMaxEXT => {
            ("SPV_EXT_shader_atomic_float_min_max", NEVER)
        }
        C::GroupNonUniformRotateKHR => ("SPV_KHR_subgroup_rotate", NEVER),
        C::ShaderClockKHR => ("SPV_KHR_shader_clock", NEVER),
        C::CooperativeMatrixKHR => ("SPV_KHR_cooperative_matrix", NEVER),
        _ => return None,
    };
    (version < (1, core_minor)).then_some(name)
}
