"""Array kernels in Python, optimized and run as compute shaders."""

from ._array import Array, to_device, zeros
from ._device import device, finish
from ._errors import CompileError, InterpreterWarning
from ._files import Module, load, optimize
from ._function import FunctionKernel, kernel
from ._kernel import Kernel
from ._language import (
    atomic_add,
    atomic_compare_exchange,
    atomic_exchange,
    atomic_max,
    atomic_min,
    barrier,
    forall,
    global_id,
    group_count,
    group_id,
    group_size,
    local_id,
    prefetch,
    random,
    random_normal,
    random_u32,
    shared,
)
from ._native import VERSION

__version__ = VERSION

__all__ = [
    "Array",
    "CompileError",
    "FunctionKernel",
    "InterpreterWarning",
    "Kernel",
    "Module",
    "atomic_add",
    "atomic_compare_exchange",
    "atomic_exchange",
    "atomic_max",
    "atomic_min",
    "barrier",
    "device",
    "finish",
    "forall",
    "global_id",
    "group_count",
    "group_id",
    "group_size",
    "kernel",
    "load",
    "local_id",
    "optimize",
    "prefetch",
    "random",
    "random_normal",
    "random_u32",
    "shared",
    "to_device",
    "zeros",
]
