"""Arrays that stay on the device."""

import operator
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from . import _device, _dtypes, _native
from ._dtypes import DType


def _address(array: NDArray[Any]) -> int:
    address: int = array.__array_interface__["data"][0]
    return address


class Array(_native.View):
    """An array on the device, made by `to_device` or `zeros`. Slices of it share its elements."""

    __module__ = "kerneline"
    __slots__ = ("__weakref__", "_buffer", "_dtype", "_layout", "_offset", "_stored")
    _buffer: _native.Buffer
    _dtype: DType
    _layout: NDArray[np.uint8]
    """A byte for each element, so that NumPy works out views and overlaps. No page is touched."""
    _offset: int
    _stored: DType

    def __new__(
        cls, buffer: _native.Buffer, dtype: DType, stored: DType, layout: NDArray[np.uint8]
    ) -> Self:
        offset = (
            _address(layout) - _address(layout.base)
            if layout.size and layout.base is not None
            else 0
        )
        element = _dtypes.KIR_NAMES[stored], 1
        self = super().__new__(
            cls, buffer, element, dtype.num, layout.shape, layout.strides, offset
        )
        self._buffer, self._dtype, self._layout, self._offset = buffer, dtype, layout, offset
        self._stored = stored
        return self

    @property
    def dtype(self) -> DType:
        return self._dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return self._layout.shape

    @property
    def ndim(self) -> int:
        return self._layout.ndim

    @property
    def size(self) -> int:
        return self._layout.size

    @property
    def T(self) -> "Array":
        """A view with the axes in reverse."""
        return self._view(self._layout.T)

    def _view(self, layout: NDArray[np.uint8]) -> "Array":
        return Array(self._buffer, self._dtype, self._stored, layout)

    def reshape(self, *shape: int | Sequence[int]) -> "Array":
        """A view of an array in C order under another shape."""
        if not self._layout.flags.c_contiguous:
            raise ValueError("only an array in C order without gaps can be reshaped")
        return self._view(self._layout.reshape(*shape))  # type: ignore[arg-type]

    def __getitem__(self, key: object) -> "Array":
        """A view. One of a single element has no axes, and `float` or `int` downloads it."""
        parts: list[Any] = list(key) if isinstance(key, tuple) else [key]
        for at, part in enumerate(parts):
            if isinstance(part, int | np.integer) and not isinstance(part, bool):
                parts[at] = operator.index(part)
            elif not (part is None or part is ... or isinstance(part, slice)):
                raise TypeError("an array on the device takes only integers and slices as indices")
        # With `...`, NumPy gives a view where it would read an element.
        view = self._layout[tuple(parts) if ... in parts else (*parts, ...)]
        return self._view(view)

    def __setitem__(self, key: object, values: ArrayLike) -> None:
        """Uploads `values`, which are converted and broadcast as NumPy does."""
        view = self[key]
        new = np.empty(view.shape, view.dtype)
        new[...] = values
        _dtypes.check_range(new, "the value")
        start, span, elements = view._staging()
        if span.size > view.size:
            view._buffer.read(start, span.view(np.uint8))
        elements[...] = new
        view._buffer.write(start, span.view(np.uint8))

    def numpy(self) -> NDArray[Any]:
        """Waits for all launches, and copies the elements to a new NumPy array."""
        start, span, elements = self._staging()
        self._buffer.read(start, span.view(np.uint8))
        return elements.astype(self._dtype, copy=span.size > self.size)

    def _staging(self) -> tuple[int, NDArray[Any], NDArray[Any]]:
        """The lowest element's byte, room from there to the highest, and the elements in it."""
        stored, layout = self._stored, self._layout
        if not layout.size:
            return 0, np.empty(0, stored), np.empty(layout.shape, stored)
        reaches = [(n - 1) * stride for n, stride in zip(layout.shape, layout.strides, strict=True)]
        back, size = -sum(reach for reach in reaches if reach < 0), stored.itemsize
        span = np.empty(sum(map(abs, reaches)) + 1, stored)
        strides = [stride * size for stride in layout.strides]
        elements = np.ndarray(layout.shape, stored, span, back * size, strides)
        return (self._offset - back) * size, span, elements

    def _vectors(self, lanes: int) -> _native.View:
        """The same elements, with the last axis as the lanes of vectors."""
        *strides, last = self._layout.strides or (0,)
        is_packed = last == 1 and not any(step % lanes for step in [*strides, self._offset])
        if lanes == 3 or self.shape[-1:] != (lanes,) or not is_packed:
            raise ValueError(
                f"an array of vec{lanes} needs a contiguous last axis of {lanes}, "
                "and one of vec3 can't be passed, since the device pads it"
            )
        element = _dtypes.KIR_NAMES[self._dtype], lanes
        strides = [stride // lanes for stride in strides]
        return _native.View(
            self._buffer, element, self._dtype.num, self.shape[:-1], strides, self._offset // lanes
        )

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("an array on the device reaches NumPy only as a copy")
        return np.asarray(self.numpy(), dtype)

    def __len__(self) -> int:
        return len(self._layout)

    def __iter__(self) -> Iterator["Array"]:
        return (self[index] for index in range(len(self)))

    def __bool__(self) -> bool:
        return bool(self.numpy())

    def __float__(self) -> float:
        return float(self.numpy())

    def __int__(self) -> int:
        return int(self.numpy())

    def __reduce__(self) -> tuple[object, ...]:
        return to_device, (self.numpy(),)

    def __repr__(self) -> str:
        return f"kerneline.Array(shape={self.shape}, dtype={self._dtype})"


def upload(values: NDArray[Any], name: str, *, is_exact: bool = False) -> Array:
    """With `is_exact`, integers keep their width."""
    device = _device.current()
    if is_exact:
        dtype = stored = _dtypes.exact(values.dtype, name)
    else:
        stored = _dtypes.stored(dtype := _dtypes.supported(values.dtype))
        _dtypes.check_range(values, name)
    if dtype == _dtypes.F64 and not device.has_float64:
        raise TypeError(
            f"{name} holds float64, which {device.renderer} lacks: use `.astype(np.float32)`"
        )
    is_fortran = values.flags.f_contiguous and not values.flags.c_contiguous
    dense = np.require(values.T if is_fortran else values, stored, ["C", "A", "E"])
    buffer = _native.Buffer(device, dense.reshape(-1).view(np.uint8))
    layout = np.empty(dense.shape, np.uint8)
    return Array(buffer, dtype, stored, layout.T if is_fortran else layout)


def to_device(values: ArrayLike, dtype: DTypeLike | None = None) -> Array:
    """Copies an array to the device. It keeps its dtype unless one is given, and Fortran order."""
    return upload(np.asarray(values, dtype), "the array")


def zeros(shape: int | Sequence[int], dtype: DTypeLike = np.float64) -> Array:
    """An array of zeros on the device."""
    return to_device(np.zeros(shape, dtype))
