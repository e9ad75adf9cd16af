"""Parameters: what the code depends on in each argument, and how `.kir` declares it."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .. import _dtypes
from .._array import Array
from .._dtypes import DType
from .._kernel import AnyArray, is_same
from .bounds import Atom, Linear
from .code import Code
from .source import Scope
from .values import (
    COMPLEX,
    INT,
    Kind,
    Memory,
    Number,
    Object,
    Refusal,
    Tuple,
    Value,
    View,
    constant,
    is_int,
    kind_of,
    limits,
)

__all__ = ["COMPLEX", "kind_of"]


class ArrayParameter(NamedTuple):
    leaf: int
    """Its position among the call's arrays and numbers."""
    first: int
    """That of the first argument that is the same array."""
    dtype: DType
    rank: int


class NumberParameter(NamedTuple):
    leaf: int
    kind: Kind
    is_small: bool
    """Whether it is an integer that could be an extent."""


class TupleParameter(NamedTuple):
    items: tuple["Parameter", ...]
    fields: tuple[str, ...]


@dataclass(frozen=True)
class ConstantParameter:
    value: Any = field(compare=False)
    identity: str | int
    """How a number or a string is spelled, which tells 1 from 1.0, or else the object's `id`."""


Parameter: TypeAlias = ArrayParameter | NumberParameter | TupleParameter | ConstantParameter


@dataclass
class Interface:
    """The parameters of the `.kir` kernel. Arrays of the enclosing scope become further ones."""

    code: Code
    scope: Scope
    numbers: dict[int, Number] = field(default_factory=dict)
    arrays: dict[int, Memory] = field(default_factory=dict)
    """By their positions among the leaves."""
    measures: dict[str, tuple[int, int | None]] = field(default_factory=dict)
    """The leaf and the axis of each extent, and the leaf of each integer."""
    captured: list[tuple[AnyArray, View]] = field(default_factory=list)
    twins: list[tuple[str, str]] = field(default_factory=list)
    leaves: int = 0

    def declare(self, name: str, parameter: Parameter) -> Value:
        match parameter:
            case ArrayParameter(leaf, first) if first != leaf:
                self.leaves += 1
                self.twins.append((name, self.arrays[first].name))
                return View(self.arrays[first], tuple(range(parameter.rank)), parameter=name)
            case ArrayParameter():
                return self.array(name, parameter.dtype, parameter.rank)
            case NumberParameter(leaf, kind, is_small):
                value = Number(kind, self.code.name(name))
                if is_int(kind):
                    low, high = limits(kind)
                    span = (0, min(high, _dtypes.MAX_EXTENT)) if is_small else (low, high)
                    value = self._measure(kind, value.text, span, None)
                self.numbers[leaf], self.leaves = value, self.leaves + 1
                return value
            case TupleParameter(items, fields):
                return Tuple(tuple(self.declare(name, item) for item in items), fields)
            case ConstantParameter(value):
                return self.lift(name, value)

    def _measure(self, kind: Kind, name: str, span: tuple[int, int], axis: int | None) -> Number:
        if self.code.kir_type(kind) == "i32":
            self.measures[name] = self.leaves, axis
            return Number(kind, name, form=Linear.of(Atom(*span, frozenset({name}), True, name)))
        return Number(kind, name, form=Linear.of(Atom(*span)))

    def measure(self, name: str, leaves: list[Any]) -> int:
        """The value of an extent or an integer parameter in a call."""
        leaf, axis = self.measures[name]
        return int(leaves[leaf] if axis is None else leaves[leaf].shape[axis])

    def array(self, name: str, dtype: DType, rank: int) -> View:
        own = self.code.name(name)
        extents = tuple(
            self._measure(INT, self.code.name(f"{own}_shape{axis}"), (0, _dtypes.MAX_EXTENT), axis)
            for axis in range(rank)
        )
        memory = self.arrays[self.leaves] = Memory(own, dtype, extents)
        self.leaves += 1
        return View(memory, tuple(range(rank)), parameter=name)

    def lift(self, name: str, value: object) -> Value:
        """An object of the enclosing scope. An array's elements are read at each call."""
        try:
            if isinstance(value, int | float | np.number | np.bool_):
                return constant(value)
            if isinstance(value, Array | np.ndarray):
                return self._capture(name, value)
        except TypeError as error:
            raise Refusal(str(error)) from None
        if isinstance(value, list):
            self.scope.read(len, value)
            value = tuple(self.scope.read(list.__getitem__, value, at) for at in range(len(value)))
        if isinstance(value, tuple):
            items = tuple(self.lift(name, item) for item in value)
            return Tuple(items, getattr(value, "_fields", ()))
        if isinstance(value, complex):
            return Tuple((constant(value.real), constant(value.imag)), COMPLEX)
        return Object(value)

    def _capture(self, name: str, array: AnyArray) -> View:
        for known, view in self.captured:
            if is_same(known, array):
                return view
        view = self.array(name, _dtypes.supported(array.dtype), array.ndim)
        self.captured.append((array, view))
        return view
