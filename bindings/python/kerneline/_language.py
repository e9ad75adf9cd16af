"""What a kernel can say beyond Python. All but workgroups also work in plain Python."""

import itertools
import math
from collections.abc import Iterator
from typing import Any, NoReturn, SupportsIndex, TypeAlias, TypeVar, overload

import numpy as np
from numpy.typing import DTypeLike, NDArray

_Range: TypeAlias = SupportsIndex | range
_Index: TypeAlias = int | tuple[int, ...]
_Number: TypeAlias = float | np.number[Any]
_T = TypeVar("_T", bound=np.generic)


@overload
def forall(only: _Range, /) -> Iterator[int]: ...
@overload
def forall(*ranges: _Range | tuple[int, ...]) -> Iterator[Any]: ...
def forall(*ranges: Any) -> Iterator[Any]:
    """Iterations that may run all at once, over extents or `range`s, or over a shape."""
    if len(ranges) == 1 and isinstance(ranges[0], tuple):
        ranges = ranges[0]
    axes = [axis if isinstance(axis, range) else range(axis) for axis in ranges]
    return iter(axes[0]) if len(axes) == 1 else itertools.product(*axes)


def prefetch(array: NDArray[Any], tile: int | None = None) -> None:
    """Asks for an array to be staged in shared memory, `tile` iterations of a loop at a time."""


def _needs_workgroups() -> NoReturn:
    raise RuntimeError("this works only in a kernel that `launch_over` runs")


def global_id(axis: int = 0) -> int:
    """The invocation's position among all, along x, y or z."""
    _needs_workgroups()


def local_id(axis: int = 0) -> int:
    """The invocation's position in its workgroup."""
    _needs_workgroups()


def group_id(axis: int = 0) -> int:
    """The workgroup's position."""
    _needs_workgroups()


def group_size(axis: int = 0) -> int:
    """The invocations of a workgroup."""
    _needs_workgroups()


def group_count(axis: int = 0) -> int:
    """The number of workgroups."""
    _needs_workgroups()


def shared(shape: int | tuple[int, ...], dtype: DTypeLike | None = None) -> NDArray[Any]:
    """An array of a constant shape that a workgroup shares. It starts with any contents."""
    _needs_workgroups()


def barrier() -> None:
    """Waits for the rest of the workgroup, and for what it has written."""
    _needs_workgroups()


def atomic_exchange(array: NDArray[_T], index: _Index, value: _Number) -> _T:
    """Stores a value, and gives the old one."""
    old: _T = array[index]
    array[index] = value
    return old


def atomic_add(array: NDArray[_T], index: _Index, value: _Number) -> _T:
    """As `array[index] += value`, and gives the old value."""
    return atomic_exchange(array, index, np.add(array[index], value))


def atomic_min(array: NDArray[_T], index: _Index, value: _Number) -> _T:
    """Stores a value if it is less, and gives the old one."""
    return atomic_exchange(array, index, np.minimum(array[index], value))


def atomic_max(array: NDArray[_T], index: _Index, value: _Number) -> _T:
    """Stores a value if it is greater, and gives the old one."""
    return atomic_exchange(array, index, np.maximum(array[index], value))


def atomic_compare_exchange(array: NDArray[_T], index: _Index, expected: int, value: int) -> _T:
    """Stores an integer if the element is as expected, and gives the old one."""
    old: Any = array[index]
    return atomic_exchange(array, index, value if old == expected else old)


def _philox(*words: SupportsIndex) -> tuple[int, int]:
    """Philox-2x32-10, as `.kir` computes it."""
    key, left, right = (int(word) % 2**32 for word in words)
    for _ in range(10):
        high, low = divmod(left * 0xD256D193, 2**32)
        key, left, right = (key + 0x9E3779B9) % 2**32, high ^ key ^ right, low
    return left, right


def random_u32(seed: SupportsIndex, i: SupportsIndex, j: SupportsIndex = 0) -> np.uint32:
    """32 random bits. The same integers give the same bits on every device."""
    return np.uint32(_philox(seed, i, j)[0])


def random(seed: SupportsIndex, i: SupportsIndex, j: SupportsIndex = 0) -> float:
    """A random multiple of 2**-24, from 0 up to but not including 1."""
    return (_philox(seed, i, j)[0] >> 8) / 2**24


def random_normal(seed: SupportsIndex, i: SupportsIndex, j: SupportsIndex = 0) -> float:
    """A standard normal number, with the precision of a float32."""
    first, second = ((word >> 8) / 2**24 for word in _philox(seed, i, j))
    return math.sqrt(-2 * math.log(1 - first)) * math.cos((second - 0.5) * math.tau)
