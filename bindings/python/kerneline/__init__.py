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
    forall,
    prefetch,
    random,
    random_normal,
    random_u32,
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
    "device",
    "finish",
    "forall",
    "kernel",
    "load",
    "optimize",
    "prefetch",
    "random",
    "random_normal",
    "random_u32",
    "to_device",
    "zeros",
]
