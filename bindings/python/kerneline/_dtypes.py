"""How the device holds each of NumPy's dtypes. A function's integers all have 32 bits there."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ._native import Dispatcher

DType: TypeAlias = np.dtype[Any]

BOOL, I32, U32, I64, F16, F32, F64 = map(np.dtype, ["?", "i4", "u4", "i8", "f2", "f4", "f8"])
MIN_INT, MAX_INT = -(2**31), 2**31 - 1
MAX_EXTENT = Dispatcher._MAX_EXTENT

KIR_NAMES: dict[DType, str] = {
    dtype: f"{dtype.kind}{8 * dtype.itemsize}" for dtype in map(np.dtype, "bBhHiIqQefd")
}
_STORED: dict[DType, DType] = {
    **{dtype: dtype for dtype in (I32, U32, F16, F32, F64)},
    **{np.dtype(name): I32 for name in ["?", "i1", "u1", "i2", "u2", "i8"]},
}


def supported(dtype: DType) -> DType:
    """The dtype in the machine's byte order."""
    dtype = dtype if dtype.isnative else dtype.newbyteorder("=")
    if dtype not in _STORED:
        raise TypeError(
            f"kernels can't hold {dtype}: convert it to a float of up to 64 bits, bool, "
            "a signed integer, or an unsigned one of up to 32 bits"
        )
    return dtype


def exact(dtype: DType, name: str) -> DType:
    """The same for a `.kir` file, whose arrays keep their width."""
    dtype = dtype if dtype.isnative else dtype.newbyteorder("=")
    if dtype not in KIR_NAMES:
        raise TypeError(f"{name} holds {dtype}, which `.kir` lacks: use `.astype`")
    return dtype


def stored(dtype: DType) -> DType:
    return _STORED[dtype]


def check_range(values: NDArray[Any], name: str) -> None:
    """Refuses `int64`s that the device can't hold."""
    if values.dtype.kind == "i" and values.dtype.itemsize == 8 and values.size:
        for extreme in values.min(), values.max():
            if not MIN_INT <= extreme <= MAX_INT:
                raise OverflowError(
                    f"{name} holds {extreme}, but the device keeps an int64 in 32 bits"
                )
