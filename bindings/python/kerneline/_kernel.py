"""What all kernels share: a call's way to the device and back, and the ways to look at its code."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from itertools import combinations
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from . import _device, _native
from ._array import Array, upload
from ._errors import KirPlace, origin_of

AnyArray: TypeAlias = Array | NDArray[Any]
Ranges: TypeAlias = tuple[Sequence[int], Sequence[int] | None] | None

# How hard NumPy may try to tell that interleaved views have no element in common.
_OVERLAP_EFFORT = 100_000


def is_same(one: AnyArray, other: AnyArray) -> bool:
    """Whether two arrays have the same element at each index."""
    if isinstance(one, Array) or isinstance(other, Array):
        return (
            isinstance(one, Array)
            and isinstance(other, Array)
            and one._buffer is other._buffer
            and is_same(one._layout, other._layout)
        )
    return one.shape == other.shape and one.__array_interface__ == other.__array_interface__


def is_widened(value: object) -> bool:
    return isinstance(value, Array) and value._stored != value.dtype


def _overlap(one: AnyArray, other: AnyArray) -> bool:
    if isinstance(one, Array) and isinstance(other, Array):
        return one._buffer is other._buffer and _overlap(one._layout, other._layout)
    if isinstance(one, Array) or isinstance(other, Array):
        return False
    try:
        return np.shares_memory(one, other, _OVERLAP_EFFORT)  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True


def _repeats_elements(array: NDArray[Any]) -> bool:
    """Whether two indices may have one element, as in a broadcast array or a sliding window."""
    reach = array.itemsize
    for stride, extent in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if extent > 1 and stride < reach:
            return array.size > 0
        reach += stride * (extent - 1)
    return False


@dataclass
class Launch:
    """A program with its arguments."""

    program: _native.Program
    values: list[Any]
    ranges: Ranges = None
    written: list[tuple[AnyArray, Array]] = field(default_factory=list)
    """The arrays that the program writes through a copy on the device, each with that copy."""
    has_uploads: bool = False
    is_exact: bool = False
    """Whether the program takes integers in their own width."""

    def upload(self) -> tuple[_native.Device, list[object], Ranges]:
        """The call as the native module takes it."""
        given = list(zip(self.program.parameters, self.values, strict=False))
        arrays = [(*param, it) for param, it in given if isinstance(it, Array | np.ndarray)]
        for (name, writes, _, one), (rival, also, _, other) in combinations(arrays, 2):
            if (writes or also) and _overlap(one, other):
                raise ValueError(
                    f"`{name}` and `{rival}` share elements, and `{name if writes else rival}` is "
                    "written, so the result would depend on the order of iterations: pass a copy"
                )
        arguments = []
        for (name, writes, lanes), value in given:
            if isinstance(value, np.ndarray):
                if writes and not value.flags.writeable:
                    raise ValueError(f"the kernel writes `{name}`, which is read-only")
                if writes and _repeats_elements(value):
                    raise ValueError(f"the kernel writes `{name}`, whose elements overlap")
                if isinstance(value, np.ma.MaskedArray):
                    raise TypeError(f"`{name}` is a masked array, and kernels know no masks")
            if isinstance(value, np.ndarray) or (self.is_exact and is_widened(value)):
                copy = upload(np.asarray(value), f"`{name}`", is_exact=self.is_exact)
                self.written += [(value, copy)] if writes else []
                value, self.has_uploads = copy, True
            is_of_vectors = isinstance(value, Array) and lanes and lanes > 1
            arguments.append(value._vectors(lanes) if is_of_vectors else value)
        return _device.current(), arguments, self.ranges

    def run(self) -> None:
        call = self.upload()
        self.program.launch(call, self.has_uploads)
        for host, copy in self.written:
            host[...] = copy.numpy()


class Kernel(_native.Dispatcher):
    """A kernel. Its methods take the arguments of a call, and change none of them."""

    __module__ = "kerneline"

    def _prepare(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], ranges: Ranges = None
    ) -> Launch:
        raise NotImplementedError

    def launch_over(
        self,
        size: Sequence[int],
        workgroup: Sequence[int] | None,
        /,
        *args: object,
        **kwargs: object,
    ) -> None:
        """Runs a kernel without `forall` once for each of `size` invocations along x, y and z."""
        self._prepare(args, kwargs, (size, workgroup)).run()

    def glsl(self, *args: object, **kwargs: object) -> str:
        """The shaders that the call would run, one after the other."""
        launch = self._prepare(args, kwargs)
        return "\n".join(launch.program.glsl(launch.upload()))

    def wgsl(self, *args: object, **kwargs: object) -> dict[str, Any]:
        """The call's shaders for WebGPU, with how to bind and launch them, as in `--emit json`."""
        launch = self._prepare(args, kwargs)
        return dict(json.loads(launch.program.wgsl(launch.upload())))

    def explain(self, *args: object, **kwargs: object) -> str:
        """What the optimizer does to the call's code, and what stops it from doing more."""
        launch, lines = self._prepare(args, kwargs), []
        for number, remarks in enumerate(launch.program.explain(launch.upload()), 1):
            lines.append(f"dispatch {number}:")
            for place, text, cause, advice in remarks:
                lines.append(f"  {_spell(place, ': ')}{text} {_spell(cause, '')}".rstrip())
                lines += [f"      help: {advice}"] if advice else []
        return "\n".join(lines)

    def check(self, *args: object, **kwargs: object) -> None:
        """Interprets the call, and raises at a race, a bad index or a result that the optimizer or
        the device gets wrong."""
        launch = self._prepare(args, kwargs)
        launch.program.check(launch.upload())

    def tune(self, *args: object, budget: float = 5.0, **kwargs: object) -> None:
        """Times schedules for about `budget` seconds. Later calls of this kind use the fastest."""
        launch = self._prepare(args, kwargs)
        launch.program.tune(launch.upload(), timedelta(seconds=budget))


def _spell(place: KirPlace, end: str) -> str:
    if origin := origin_of(place):
        return f"{origin.file}:{origin.line}{end}"
    return place[0] + end if place else ""
