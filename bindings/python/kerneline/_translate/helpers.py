"""Library functions with loops. They are translated, but their errors name the caller."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .._language import forall

_Array: TypeAlias = NDArray[Any]
_Scalar: TypeAlias = Any


def fill(target: _Array, value: float) -> None:
    for index in forall(target.shape):
        target[index] = value


def assign(target: _Array, source: _Array) -> None:
    if target.shape != source.shape:
        raise ValueError("the two arrays differ in shape")
    for index in forall(target.shape):
        target[index] = source[index]


def copy(source: _Array) -> _Array:
    copy = np.empty_like(source)
    for index in forall(source.shape):
        copy[index] = source[index]
    return copy


def added(values: _Array) -> float:
    result = 0
    for index in forall(values.shape):
        result += values[index]
    return result


def total(values: _Array) -> _Scalar:
    # NumPy sums integers in 64 bits.
    result: Any = values.dtype.type(0) if values.dtype.kind == "f" else np.int64(0)
    for index in forall(values.shape):
        result += values[index]
    return result


def mean(values: _Array) -> _Scalar:
    if values.dtype.kind == "f":
        return total(values) / values.size
    # NumPy sums these in floats, where they can't overflow.
    result = 0.0
    for index in forall(values.shape):
        result += float(values[index])
    return result / values.size


def _extremum(values: _Array, choose: Callable[[float, float], float]) -> float:
    if values.size == 0:
        raise ValueError("an empty array has no least or greatest element")
    result: float = values[(0,) * values.ndim]
    for index in forall(values.shape):
        result = choose(result, values[index])
    return result


def least(values: _Array) -> float:
    return _extremum(values, np.minimum)


def greatest(values: _Array) -> float:
    return _extremum(values, np.maximum)


def first_least(values: _Array) -> float:
    return _extremum(values, min)


def first_greatest(values: _Array) -> float:
    return _extremum(values, max)


def dot(left: _Array, right: _Array) -> float:
    if len(left) != len(right):
        raise ValueError("the two vectors differ in length")
    result = 0
    for index in forall(len(left)):
        result += left[index] * right[index]
    return result != 0 if left.dtype.kind == right.dtype.kind == "b" else result


def norm(x: _Array) -> _Scalar:
    squares: Any = x.dtype.type(0) if x.dtype.kind == "f" else 0.0
    for index in forall(x.shape):
        value = x[index] if x.dtype.kind == "f" else float(x[index])
        squares += value * value
    return np.sqrt(squares)


def gcd(a: int, b: int) -> int:
    while b != 0:
        a, b = b, a % b
    return abs(a)


METHODS = {
    "fill": fill,
    "copy": copy,
    "sum": total,
    "mean": mean,
    "min": least,
    "max": greatest,
    "dot": dot,
}
