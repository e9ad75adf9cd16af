"""Minima and maxima treat a NaN as Python and NumPy do, also where iterations share them."""

import math

import numpy as np
import pytest
from conftest import agree, fails, floats

import kerneline as kl

NAN, INF = math.nan, math.inf
# A NaN in each place, in all and in none.
ROWS = [[NAN, 1, 2], [3, NAN, -2], [-1, 4, NAN], [NAN] * 3, [5, -6, 0.5], [-INF] * 3, [INF] * 3]
PAIRS = [(min, max), (np.minimum, np.maximum), (np.fmin, np.fmax)]


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_pythons_extrema_prefer_their_first_operand(dtype):
    def choices(x, out, own):
        for i, j in kl.forall(len(x), len(x)):
            a, b = x[i], x[j]
            out[i, j] = (
                *(min(a, b), max(a, b), max(a, 0), max(0, a), min(1.5, a, b), max(a, NAN)),
                *(math.copysign(1, max(a, b)), math.copysign(1, min(a, b))),
            )
            own[i, j, 0] = max(own[i, j, 0], a)
            own[i, j, 1] = min(a, own[i, j, 1])
            own[i, j, 2] = max(a, x[-i], own[i, j, 2], 0.5)

    x = np.array([NAN, -1, 2, 0.0, -0.0, INF], dtype)
    agree(choices, x, floats(6, 6, 8, dtype=dtype), np.tile(x[:, None], (6, 1, 3)), level=2)


@pytest.mark.parametrize(("lower", "higher"), PAIRS)
@pytest.mark.parametrize(("dtype", "level"), [(np.float32, 3), (np.float64, 0)])
def test_iterations_share_a_variable(lower, higher, dtype, level):
    def ends(x, start):
        low, high = start, 0
        for i in kl.forall(len(x)):
            low = lower(low, x[i])
            high = higher(high, x[i])
        return low, high

    kernel = kl.kernel(ends, level=level)
    for row in np.array(ROWS, dtype):
        for start in np.array([NAN, 1], dtype):
            np.testing.assert_array_equal(kernel(row, start), ends(row, start))
            np.testing.assert_array_equal(kernel(row[:0], start), ends(row[:0], start))


@pytest.mark.parametrize(("lower", "higher"), PAIRS)
@pytest.mark.parametrize(("dtype", "level"), [(np.float32, 3), (np.float64, 0)])
def test_iterations_share_an_element(lower, higher, dtype, level):
    def ends(x, keys, low, high):
        for i, j in kl.forall(len(low), x.shape[1]):
            low[i] = lower(low[i], x[i % len(x), j])
            high[keys[i]] = higher(higher(high[keys[i]], x[i % len(x), j]), -3)

    starts = np.repeat(np.array([NAN, 1], dtype), len(ROWS))
    agree(ends, np.array(ROWS, dtype), np.arange(14)[::-1], starts, starts, level=level)


def test_several_operands_update_an_element_together():
    def tops(x, keys, top, last):
        for i in kl.forall(len(x)):
            top[keys[i]] = max(top[keys[i]], x[i], -x[i])
            last[keys[i]] = max(-1, last[keys[i]], i)

    agree(tops, floats(999), np.arange(999) % 2, floats(2), np.zeros(2, np.int32))


def test_neighbours_share_their_elements():
    def spread(x, y):
        for i in kl.forall(len(x)):
            y[i] = max(y[i], x[i])
            y[i + 1] = max(y[i + 1], x[i])

    agree(spread, np.array([1, NAN, 3, 2], np.float32), np.array([0, 0, 0, NAN, 0], np.float32))


def test_a_shared_nan_is_no_race():
    def tops(x, top):
        for i, j in kl.forall(x.shape):
            top[j] = np.maximum(top[j], x[i, j])

    x, top = np.array(ROWS[:2], np.float32), floats(3)
    kl.kernel(tops).check(x, top)
    agree(tops, x, top, level=3)


def test_a_nan_that_makes_the_order_matter_raises():
    def swapped(x, best):
        for i in kl.forall(len(x)):
            best = max(x[i], best)  # here
        return best

    def mixed(x):
        best = x[0]
        for i in kl.forall(len(x)):
            best = np.fmax(best, x[i])
            best = np.maximum(best, -x[i])  # here
        return best

    def kept_and_replaced(x, best):
        for i in kl.forall(len(x)):
            best = max(best, x[i])
            best = np.fmax(best, -x[i])  # here
        return best

    def in_an_element(x, best):
        for i in kl.forall(len(x)):
            best[0] = max(best[0], x[i])  # here
            best[0] = np.fmax(best[0], -x[i])

    agree(swapped, floats(9), NAN)
    agree(in_an_element, floats(9), floats(1))
    fails(ValueError, "NaN", in_an_element, floats(1), np.full(1, NAN, np.float32))
    fails(kl.CompileError, "different ways", kept_and_replaced, floats(9), NAN)
    fails(ValueError, "order", swapped, np.array(ROWS[1], np.float32), 0.0)
    fails(kl.CompileError, "different ways", mixed, floats(9))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_nan_raises_in_an_array_that_has_other_uses(dtype):
    def rectify(x, y):
        for i in kl.forall(len(x)):
            y[i + 1] = x[i]
            y[i + 1] = max(y[i + 1], 0)  # here

    agree(rectify, floats(3, dtype=dtype), np.full(4, NAN, dtype))
    fails(ValueError, "NaN", rectify, np.array(ROWS[1], dtype), floats(4, dtype=dtype))


def test_fast_math_keeps_only_numpys_nans():
    def peaks(x):
        plain, kept = 0.0, 0.0
        for i in kl.forall(len(x)):
            plain = max(plain, max(i, 0.5))
            kept = np.maximum(kept, x[i])
        return plain, kept

    x = np.array(ROWS[1], np.float32)
    agree(peaks, x, fast_math=True, level=3)
    assert "py_max" not in kl.kernel(peaks, fast_math=True).kir(x)
