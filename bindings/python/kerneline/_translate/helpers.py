"""Library functions with loops. They are translated, but their errors name the caller."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .._language import forall

_Array: TypeAlias = NDArray[Any]


def fill(target: _Array, value: float) -> None:
    for index in forall(target.shape):
        target[index] = value


def assign(target: _Array, source: _Array) -> None:
    if target.shape != source.shape:
        raise ValueError("the two arrays differ in shape")
    for index in forall(target.shape):
        target[index] = source[index]


def copy(source: _Array) -> _Array:
    duplicate = np.empty_like(source)
    for index in forall(source.shape):
        duplicate[index] = source[index]
    return duplicate


def total(values: _Array) -> float:
    result = 0
    for index in forall(values.shape):
        # NumPy sums integers in 64 bits.
        result += values[index] if values.dtype.kind == "f" else int(values[index])
    return result


def mean(values: _Array) -> float:
    return total(values) / values.size


def least(values: _Array) -> float:
    result: float = values[(0,) * values.ndim]
    for index in forall(values.shape):
        result = min(result, values[index])
    return result


def greatest(values: _Array) -> float:
    result: float = values[(0,) * values.ndim]
    for index in forall(values.shape):
        result = max(result, values[index])
    return result


def dot(left: _Array, right: _Array) -> float:
    if len(left) != len(right):
        raise ValueError("the two vectors differ in length")
    result = 0
    for index in forall(len(left)):
        result += left[index] * right[index]
    return result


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
