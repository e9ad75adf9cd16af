"""Kernels from `.kir` files, and shaders as text."""

import os
import warnings
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np

from . import _device, _dtypes, _native
from ._array import Array
from ._kernel import Kernel, Launch, Ranges
from ._options import Options


class FileKernel(Kernel):
    """A kernel of a `.kir` file."""

    def __init__(self, program: _native.Program) -> None:
        self._program = program
        self._names = [name for name, _, _ in program.parameters]

    def _prepare(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], ranges: Ranges = None
    ) -> Launch:
        values, title = list(args), f"`{self._program.name}`"
        if len(args) > len(self._names):
            raise TypeError(f"{title} takes {len(self._names)} arguments, not {len(args)}")
        for name in kwargs.keys() - self._names[len(args) :]:
            raise TypeError(f"{title} has no parameter `{name}` that still needs an argument")
        for name in self._names[len(args) : len(args) + len(kwargs)]:
            if name not in kwargs:
                raise TypeError(f"{title} needs `{name}`: only the last arguments may be left out")
            values.append(kwargs[name])
        for name, value in zip(self._names, values, strict=False):
            if not isinstance(value, Array | np.ndarray | np.number | np.bool_ | int | float):
                raise TypeError(
                    f"`{name}` must be an array or a number, not {type(value).__name__}"
                )
            if isinstance(value, Array | np.ndarray):
                _dtypes.exact(value.dtype, f"`{name}`")
        values = [it.item() if isinstance(it, np.generic) else it for it in values]
        return Launch(self._program, values, ranges, is_exact=True)

    def _call(self, /, *args: object, **kwargs: object) -> None:
        launch = self._prepare(args, kwargs)
        launch.run()
        is_plain = all(lanes in (None, 1) for _, _, lanes in self._program.parameters)
        if is_plain and not kwargs and not launch.has_uploads:
            self._remember(args, (), _device.current(), self._program, range(len(args)), [], False)

    def __repr__(self) -> str:
        return f"<kernel {self._program.name}({', '.join(self._names)})>"


class Module:
    """The kernels of a `.kir` file, as attributes or by name."""

    __module__ = "kerneline"

    def __init__(self, kernels: Mapping[str, FileKernel]) -> None:
        vars(self).update(kernels)

    def __getattr__(self, name: str) -> FileKernel:
        raise AttributeError(f"the file has no kernel `{name}`, but: {', '.join(vars(self))}")

    def __getitem__(self, name: str) -> FileKernel:
        kernel: FileKernel = vars(self)[name]
        return kernel

    def __repr__(self) -> str:
        return f"<kernels {', '.join(vars(self))}>"


def load(
    path: str | os.PathLike[str], *, level: int = 3, fast_math: bool = False, checks: bool = True
) -> Module:
    """Reads the kernels of a `.kir` file. The options are those of `kernel`."""
    with open(path, "rb") as file:
        text = file.read()
    programs = _native.read(os.path.abspath(path), text, Options(level, fast_math, checks))
    return Module({program.name: FileKernel(program) for program in programs})


def optimize(
    shader: str | bytes,
    *,
    language: Literal["glsl", "wgsl", "spv", "kir"] = "glsl",
    level: int = 2,
    no_alias: bool = False,
    fast_math: bool = False,
    target: Literal["es310", "es320", "gl430", "gl450", "wgsl"] | None = None,
    gpu: str | None = None,
    entry: str | None = None,
    constants: Mapping[str, object] | None = None,
    defines: Mapping[str, object] | None = None,
) -> str:
    """Optimizes a compute shader into GLSL or WGSL, as `glsl-dump` does with the same flags."""
    if language not in ("glsl", "wgsl", "spv", "kir"):
        raise ValueError(f"`language` is one of glsl, wgsl, spv, kir, not {language}")
    options = Options(
        level, fast_math, True, no_alias, target, gpu, entry, _pairs(constants), _pairs(defines)
    )
    source = shader.encode() if isinstance(shader, str) else shader
    shaders, notes = _native.optimize(f"shader.{language}", source, options)
    for note in notes:
        warnings.warn(note.removeprefix("warning: "), stacklevel=2)
    if len(shaders) != 1:
        raise ValueError(f"this gives {len(shaders)} shaders: use `load`, or `glsl-dump`")
    return shaders[0]


def _pairs(values: Mapping[str, object] | None) -> list[tuple[str, str]]:
    return [
        (name, str(value).lower() if isinstance(value, bool) else str(value))
        for name, value in (values or {}).items()
    ]
