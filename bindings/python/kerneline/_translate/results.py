"""What a kernel returns. Each number and each new array goes through a hidden parameter."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from .. import _dtypes
from .._array import Array, zeros
from .._dtypes import DType
from . import arrays
from .bounds import Linear
from .iteration import Range
from .parameters import Interface
from .values import (
    FLOAT,
    INT,
    TRUTH,
    Number,
    Object,
    Refusal,
    Tuple,
    Value,
    View,
    Weak,
    constant,
    describe,
    is_complex,
)

_OfCall: TypeAlias = Callable[[list[Any]], Any]
"""A function of a call's leaves."""


class Result:
    def __init__(self, interface: Interface, value: Value) -> None:
        if interface.code.workgroup is not None:
            raise Refusal("a kernel that runs in workgroups returns nothing")
        self._interface = interface
        self._outputs: list[tuple[DType, list[_OfCall]]] = []
        self.read = self._store(value)
        """Gives what the function has returned, once a launch has filled the leaves."""

    def outputs(self, leaves: list[Any]) -> list[Any]:
        """The hidden arguments. New arrays stay on the device if all others are there."""
        kinds = {isinstance(it, Array) for it in leaves if isinstance(it, Array | np.ndarray)}
        return [
            (zeros if shape and kinds == {True} else np.zeros)([it(leaves) for it in shape], dtype)
            for dtype, shape in self._outputs
        ]

    def _store(self, value: Value) -> _OfCall:
        match value:
            case Tuple(items):
                parts = [self._store(item) for item in items]
                if is_complex(value):
                    return lambda leaves: complex(*(part(leaves) for part in parts))
                return lambda leaves: tuple(part(leaves) for part in parts)
            case Object(None):
                return lambda _: None
            case Number():
                return self._store_number(value)
            case View(memory, axes) if axes == tuple(range(len(memory.extents))):
                given = [at for at, it in self._interface.arrays.items() if it is memory]
                leaf = given[0] if given else self._store_array(value)
                return lambda leaves: leaves[leaf]
        raise Refusal(
            f"a kernel returns numbers, whole arrays and tuples, and not {describe(value)}"
        )

    def _output(self, dtype: DType, shape: tuple[Number, ...]) -> tuple[int, View]:
        self._outputs.append((dtype, [self._formula(extent.form) for extent in shape]))
        return self._interface.leaves, self._interface.array("result", dtype, len(shape))

    def _store_number(self, value: Number) -> _OfCall:
        code, kind = self._interface.code, value.kind
        weak = {TRUTH: _dtypes.BOOL, INT: _dtypes.I32, FLOAT: code.real}
        dtype = weak[kind] if isinstance(kind, Weak) else kind
        leaf, output = self._output(dtype, ())
        arrays.store(code, output, value)
        is_pythons = isinstance(kind, Weak) or kind == _dtypes.BOOL
        return lambda leaves: leaves[leaf].item() if is_pythons else leaves[leaf][()]

    def _store_array(self, source: View) -> int:
        code = self._interface.code
        leaf, output = self._output(source.memory.dtype, source.shape)
        opened = [Range(constant(0), extent).open(code, "i") for extent in source.shape]
        index = Tuple(tuple(counter for counter, _ in opened))
        code.emit(f"forall {', '.join(text for _, text in opened)} {{")
        element = arrays.load(code, arrays.subscript(code, source, index))
        arrays.store(code, arrays.subscript(code, output, index), element)
        code.emit("}")
        return leaf

    def _formula(self, form: Linear) -> _OfCall:
        terms: list[tuple[int, _OfCall]] = []
        for atom, factor in form.terms.items():
            if known := self._interface.code.formulas.get(atom):
                terms.append((factor, _combined(known[0], *map(self._formula, known[1:]))))
            elif atom.parameter:
                terms.append((factor, partial(self._interface.measure, atom.parameter)))
            else:
                raise Refusal(
                    "the shape of an array that is returned must follow from the arguments"
                )
        return lambda leaves: form.constant + sum(k * term(leaves) for k, term in terms)


def _combined(how: Callable[[int, int], int], left: _OfCall, right: _OfCall) -> _OfCall:
    return lambda leaves: how(left(leaves), right(leaves))
