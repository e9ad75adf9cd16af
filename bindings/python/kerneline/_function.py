"""The decorator: kernels that are Python functions, translated once for each kind of call."""

import functools
import inspect
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from types import FunctionType, MethodType
from typing import Any, TypedDict, Unpack, overload

import numpy as np
from numpy.typing import DTypeLike

from . import _device, _dtypes, _native
from ._array import Array
from ._dtypes import F16, F32, F64, DType
from ._errors import GENERATED, CompileError, without_origins
from ._kernel import Kernel, Launch, Ranges, is_same
from ._options import Options
from ._translate import Translation, parameters, source_of, translate

# The most translations that are kept for one kind of call, as the enclosing scope changes.
_MAX_TRANSLATIONS = 8
_MAX_KINDS = 256


@dataclass
class _Variant:
    translation: Translation
    programs: dict[tuple[bool, ...], _native.Program] = field(default_factory=dict)
    """By which of the extents that the code relates are equal."""


@dataclass
class _FunctionLaunch(Launch):
    variant: _Variant = field(kw_only=True)
    leaves: list[Any] = field(kw_only=True)
    """The arrays and numbers among the arguments, then those of the enclosing scope."""
    equalities: tuple[bool, ...] = field(kw_only=True)


class FunctionKernel(Kernel):
    """A Python function as a kernel. `py_func` is the function itself."""

    __module__ = "kerneline"

    def __init__(
        self,
        function: Callable[..., object],
        *,
        level: int = 3,
        fast_math: bool = False,
        checks: bool = True,
        float_type: DTypeLike | None = None,
        constants: Collection[str] = (),
    ) -> None:
        if not isinstance(function, FunctionType):
            raise TypeError(f"`kernel` takes a Python function, not {type(function).__name__}")
        functools.update_wrapper(self, function)
        self.py_func = function
        self._signature = inspect.signature(function, follow_wrapped=False)
        self._options = Options(level, fast_math, checks)
        self._float = None if float_type is None else np.dtype(float_type)
        self._constants = {constants} if isinstance(constants, str) else set(constants)
        self._variants: dict[object, list[_Variant]] = {}
        if self._float is not None and self._float not in (F32, F64):
            raise ValueError(f"`float_type` is float32 or float64, not {self._float}")
        for name in self._constants - self._signature.parameters.keys():
            raise ValueError(f"`{function.__name__}` has no parameter `{name}`")
        # The file may change before the first call.
        source_of(function)

    def kir(self, *args: object, **kwargs: object) -> str:
        """The call's code as `.kir`, before it is optimized."""
        launch = self._prepare(args, kwargs)
        return without_origins(launch.variant.translation.text(launch.equalities))

    def _call(self, /, *args: object, **kwargs: object) -> object:
        launch = self._prepare(args, kwargs)
        translation = launch.variant.translation
        try:
            launch.run()
        except CompileError as error:
            for note in translation.notes:
                error.add_note(note)
            raise
        if translation.result is not None:
            return translation.result.read(launch.leaves)
        if not (kwargs or self._constants):
            self._remember(
                args,
                tuple(launch.leaves[len(args) :]),
                _device.current(),
                launch.program,
                translation.order,
                translation.scope.guards(),
                translation.has_assumptions,
            )
        return None

    def _prepare(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], ranges: Ranges = None
    ) -> _FunctionLaunch:
        if ranges and (ranges[1] is None or max(ranges[0], default=0) > _dtypes.MAX_EXTENT):
            raise ValueError("a function needs a workgroup, and at most 2**29 invocations an axis")
        bound = self._signature.bind(*args, **kwargs)
        bound.apply_defaults()
        leaves: list[Any] = []
        kinds = tuple(
            (name, _kind(name, value, leaves, name in self._constants))
            for name, value in bound.arguments.items()
        )
        workgroup = tuple(ranges[1] or ()) if ranges else None
        sizes = zip(ranges[0], (*(workgroup or ()), 1, 1), strict=False) if ranges else ()
        groups = [-(-size // max(width, 1)) for size, width in sizes]
        variant = self._variant(kinds, workgroup, may_assume=True)
        if not variant.translation.suits(leaves + variant.translation.captured, groups):
            variant = self._variant(kinds, workgroup, may_assume=False)
        translation = variant.translation
        leaves += translation.captured
        leaves += translation.result.outputs(leaves) if translation.result else []
        equalities = translation.equalities(leaves)
        program = variant.programs.get(equalities)
        if program is None:
            program = variant.programs[equalities] = self._compile(translation, equalities)
        values = [leaves[at] for at in translation.order]
        return _FunctionLaunch(
            program, values, ranges, variant=variant, leaves=leaves, equalities=equalities
        )

    def _variant(
        self,
        kinds: tuple[tuple[str, parameters.Parameter], ...],
        workgroup: tuple[int, ...] | None,
        may_assume: bool,
    ) -> _Variant:
        known = self._variants.get((kinds, workgroup, may_assume), [])
        for variant in known:
            if variant.translation.scope.is_unchanged():
                return variant

        def translate_with(real: DType) -> Translation:
            return translate(self.py_func, dict(kinds), real, self._options, workgroup, may_assume)

        dtypes = list(_array_dtypes(kind for _, kind in kinds))
        real = self._real(dtypes)
        translation = translate_with(real)
        # Only translating shows the arrays of the enclosing scope.
        final = self._real(dtypes + [array.dtype for array in translation.captured])
        if final != real:
            translation = translate_with(final)
        if len(self._variants) >= _MAX_KINDS:
            self._variants.clear()
        variant = _Variant(translation)
        self._variants[kinds, workgroup, may_assume] = [variant, *known][:_MAX_TRANSLATIONS]
        return variant

    def _real(self, dtypes: list[DType]) -> DType:
        """What Python's own floats are computed in."""
        if self._float is not None:
            return self._float
        if F64 in dtypes or ({F16, F32}.isdisjoint(dtypes) and _device.current().has_float64):
            return F64
        return F32

    def _compile(self, translation: Translation, equalities: tuple[bool, ...]) -> _native.Program:
        def read(text: str) -> _native.Program:
            return _native.read(GENERATED, text.encode(), self._options)[0]

        if translation.wraps_a_written_index:
            # Wrapping around hides an index from the race analysis. Indices that meet without it
            # also meet with it.
            read(translation.text(equalities, wraps=False)).check_races()
        return read(translation.text(equalities))

    def __get__(self, instance: object, owner: type | None = None) -> Callable[..., Any]:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> str:
        return self.py_func.__qualname__

    def __repr__(self) -> str:
        return f"<kernel {self.py_func.__qualname__}{self._signature}>"


def _kind(name: str, value: object, leaves: list[Any], is_constant: bool) -> parameters.Parameter:
    """What the code depends on in an argument. Its arrays and numbers go to `leaves`."""
    at = len(leaves)
    if isinstance(value, Array | np.ndarray):
        twins = (
            other
            for other, leaf in enumerate(leaves)
            if isinstance(leaf, Array | np.ndarray) and is_same(leaf, value)
        )
        first = next(twins, at)
        leaves.append(value)
        return parameters.ArrayParameter(at, first, _dtypes.supported(value.dtype), value.ndim)
    if isinstance(value, tuple):
        items = tuple(_kind(name, item, leaves, is_constant) for item in value)
        return parameters.TupleParameter(items, getattr(value, "_fields", ()))
    if isinstance(value, complex):
        items = tuple(_kind(name, part, leaves, is_constant) for part in (value.real, value.imag))
        return parameters.TupleParameter(items, parameters.COMPLEX)
    is_number = isinstance(value, int | float | np.number | np.bool_)
    if is_number and not is_constant:
        number = value.item() if isinstance(value, np.generic) else value
        kind = parameters.kind_of(value)
        if isinstance(number, int) and not isinstance(number, bool):
            number = int(number)
            if (
                not isinstance(value, np.uint32)
                and not _dtypes.MIN_INT <= number <= _dtypes.MAX_INT
            ):
                raise OverflowError(f"`{name}` is {number}, but the device's integers have 32 bits")
        leaves.append(float(number) if isinstance(number, float) else number)
        is_small = isinstance(number, int) and 0 <= number <= _dtypes.MAX_EXTENT
        return parameters.NumberParameter(at, kind, is_small)
    if is_number or value is None or isinstance(value, str | np.dtype):
        return parameters.ConstantParameter(value, repr(value))
    if callable(value) or (hasattr(value, "__dict__") and not hasattr(value, "__array__")):
        return parameters.ConstantParameter(value, id(value))
    raise TypeError(
        f"`{name}` is a {type(value).__name__}, and a kernel takes arrays, numbers and tuples"
    )


def _array_dtypes(kinds: Iterator[parameters.Parameter]) -> Iterator[DType]:
    for kind in kinds:
        if isinstance(kind, parameters.ArrayParameter):
            yield kind.dtype
        elif isinstance(kind, parameters.TupleParameter):
            yield from _array_dtypes(iter(kind.items))


class _Options(TypedDict, total=False):
    level: int
    fast_math: bool
    checks: bool
    float_type: DTypeLike | None
    constants: Collection[str]


@overload
def kernel(function: Callable[..., object], /, **options: Unpack[_Options]) -> FunctionKernel: ...
@overload
def kernel(**options: Unpack[_Options]) -> Callable[[Callable[..., object]], FunctionKernel]: ...
def kernel(
    function: Callable[..., object] | None = None, /, **options: Unpack[_Options]
) -> FunctionKernel | Callable[[Callable[..., object]], FunctionKernel]:
    """Makes a function a kernel, whose `forall` loops run on the device.

    level: how much is optimized, from 0 to 3.
    fast_math: allows rewrites that change how floats round.
    checks: whether bad indices, overflows and `assert`s raise. Without it they are undefined.
    float_type: what Python's floats are computed in. The default follows the arrays.
    constants: the parameters whose values are compiled in.
    """
    if function is None:
        return functools.partial(FunctionKernel, **options)
    return FunctionKernel(function, **options)
