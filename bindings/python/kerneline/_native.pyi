from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ._options import Options

VERSION: str

_Place: TypeAlias = tuple[str, str] | None
_Ranges: TypeAlias = tuple[Sequence[int], Sequence[int] | None] | None
_Call: TypeAlias = tuple[Device, Sequence[object], _Ranges]

class Device:
    renderer: str | None
    missing: str | None
    has_float64: bool
    def __new__(cls, wanted: str | None) -> Self: ...
    def finish(self) -> None: ...
    def close(self) -> None: ...
    def abandon(self) -> None: ...

class Buffer:
    def __new__(cls, device: Device, data: NDArray[np.uint8]) -> Self: ...
    def read(self, start: int, into: NDArray[np.uint8]) -> None: ...
    def write(self, start: int, data: NDArray[np.uint8]) -> None: ...

class View:
    def __new__(
        cls,
        buffer: Buffer,
        element: tuple[str, int],
        dtype: int,
        shape: Sequence[int],
        strides: Sequence[int],
        offset: int,
    ) -> Self: ...

class Program:
    name: str
    parameters: list[tuple[str, bool, int | None]]
    def check_races(self) -> None: ...
    def launch(self, call: _Call, waits: bool) -> None: ...
    def glsl(self, call: _Call) -> list[str]: ...
    def wgsl(self, call: _Call) -> str: ...
    def explain(self, call: _Call) -> list[list[tuple[_Place, str, _Place, str | None]]]: ...
    def check(self, call: _Call) -> None: ...
    def tune(self, call: _Call, budget: timedelta) -> None: ...

class Dispatcher:
    _MAX_EXTENT: ClassVar[int]
    def __call__(self, *args: object, **kwargs: object) -> Any: ...  # noqa: ANN401
    def _remember(
        self,
        args: tuple[object, ...],
        rest: tuple[object, ...],
        device: Device,
        program: Program,
        order: Sequence[int],
        guards: Sequence[tuple[Callable[[], object], object]],
        has_assumptions: bool,
    ) -> None: ...

def read(name: str, bytes: bytes, choices: Options) -> list[Program]: ...
def optimize(name: str, bytes: bytes, choices: Options) -> tuple[list[str], list[str]]: ...
def command(arguments: Sequence[str]) -> int: ...
