"""No integer wraps where plain Python's doesn't, and the usual ones need no check for that."""

import numpy as np
import pytest
from conftest import agree, fails, floats

import kerneline as kl

MAX = 2**31 - 1


def test_an_index_that_would_wrap_into_range_raises():
    def scaled(a):
        for i in kl.forall(2):
            a[i] = (1, 2)[i * 65536 * 65536]  # here

    def gather(a, at):
        for i in kl.forall(len(at)):
            at[i] = a[at[i] * 4]  # here

    def summed(a, k):
        return a[k + k + 2]  # here

    def by_shape(a):
        for i in kl.forall(2):
            a[i * len(a) * len(a)] += 1  # here

    fails(OverflowError, "32 bits", scaled, floats(2))
    fails(OverflowError, "32 bits", gather, floats(2), np.array([2**30]))
    fails(OverflowError, "32 bits", summed, floats(2), MAX)
    fails(OverflowError, "32 bits", by_shape, floats(2**16))
    agree(gather, floats(2), np.array([2**30], np.int32))


def test_a_repeated_call_heeds_the_size_of_its_integers(monkeypatch):
    @kl.kernel(level=0)
    def pick(a, m, n):
        a[0] = a[m * n]

    a = kl.to_device(np.arange(10, dtype=np.float32))
    pick(a, 2, 2)
    with monkeypatch.context() as patch:
        patch.setattr(pick, "_prepare", None)
        pick(a, 3, 3)
    assert a.numpy()[0] == 9
    pick(a, 2**16, 2**16)
    with pytest.raises(OverflowError, match="32 bits"):
        kl.finish()


def test_usual_indices_and_counts_have_no_overflow_check():
    def stencil(a, at, out, h, w):
        hits = 0
        for i, j in kl.forall(h, w):
            up, x = i - 1 if i > 0 else h - 1, min(max(int(at[i]), 0), w - 1)
            near = 0
            for dy in range(-1, 2):
                for dx in range(j):
                    near += a[(i + dy) % h * w + dx] > 0
            out[i * w + j] = a[up * w + x] + a[at[i] + 1] + near
            hits += 1
        return hits

    def grouped(a, n):
        y = kl.global_id(1)
        if n == 2 or y == 8:
            a[y * n + kl.global_id(0)] = y

    arguments = floats(12), np.arange(3), floats(12), 3, 4
    agree(stencil, *arguments)
    assert "py_checks" not in kl.kernel(stencil, level=0).kir(*arguments)
    kernel, a = kl.kernel(grouped, level=0), np.zeros(4, np.int32)
    kernel.launch_over([2, 2], [2, 1], a, 2)
    assert a.tolist() == [0, 0, 1, 1]
    with pytest.raises(OverflowError, match="32 bits"):
        kernel.launch_over([1, 9], [1, 1], a, 2**29)


def test_counts_overflow():
    def ordered(k):
        for _ in range(3):
            k += 1  # here
        return k

    def unordered(k):
        for _ in kl.forall(3):
            k -= 1  # here
        return k

    def doubled(k):
        for _ in range(32):
            k = k + 1  # here
            k = min(k, MAX // 2) * 2 + 1
        return k

    fails(OverflowError, "32 bits", ordered, MAX - 2)
    fails(OverflowError, "32 bits", unordered, 1 - MAX)
    fails(OverflowError, "32 bits", doubled, 0)
    agree(ordered, MAX - 3)
    agree(unordered, 2 - MAX)


@pytest.mark.parametrize("level", [0, 3])
def test_an_index_is_checked_though_nothing_uses_its_element(level):
    def row(a, k):
        for i in kl.forall(2):
            part = a[k + i]  # here
            a[i, 0] = len(part)

    def column(a, k):
        return a[:, k].size  # here

    def cleared(a, k):
        a[k] = 0  # here

    def element(a, k):
        for i in kl.forall(2):
            _ = a[k][i]  # here

    def alone(a, k):
        _ = a[k, 0]  # here

    for k in 3, -4:
        for function in row, column, element, alone:
            fails(IndexError, "out of range", function, floats(3, 3), k, level=level)
        fails(IndexError, "out of range", cleared, floats(3, 0), k, level=level)
    agree(row, floats(3, 3), -3, level=level)


def branched(a, n, c):
    x = n
    if c:
        x = a[0]
    return x * n  # here


def chosen(a, n, c):
    return (a[0] if c else n) * n  # here


def picked(a, n, c):
    return (n, a[0])[int(c)] ** 2  # here


def least(a, n, c):
    return min(a[0], n + c * 9) << 20  # here


def looped(a, n, c):
    for i in range(int(c)):
        n = a[i]
    return n * 70_000  # here


def shared(a, n, c):
    s = 0
    for i in kl.forall(3):
        s += a[i] if c else n * 30_000  # here
    return s


@pytest.mark.parametrize("dtype", [np.int32, np.uint32])
@pytest.mark.parametrize("function", [branched, chosen, picked, least, looped, shared])
def test_an_int_does_not_wrap_for_being_an_int32_on_another_path(function, dtype):
    a = np.full(3, 70_001, dtype)
    fails(OverflowError, "32 bits", function, a, 70_000, False)
    for c in False, True:
        agree(function, a // 10_000, 5, c, rtol=0)


@pytest.mark.parametrize("function", [branched, looped])
def test_an_int32_wraps_though_it_is_an_int_on_another_path(function):
    agree(function, np.full(3, 70_001, np.int32), 70_000, True, rtol=0)


def test_a_generator_may_start_from_an_int():
    def draw(steps, out, seed):
        for i in kl.forall(len(out)):
            state = seed
            for _ in range(20):
                state = state * 1664525 + steps[i]
            out[i] = state

    agree(draw, np.arange(4, dtype=np.uint32), np.zeros(4, np.uint32), 7, level=3)


def test_other_types_that_depend_on_the_path():
    def below(a, c):
        return (a[0] if c else 0) - 1  # here

    def brighter(a, c):
        return (a[0] if c else 0) + 100  # here

    def total(a):
        return sum(a)  # here

    def squared(a):
        return a.sum() * a[0]  # here

    def clamped(a, n):
        return np.minimum(n, 70_000) * a[0]  # here

    fails(OverflowError, "uint32", below, np.ones(1, np.uint32), False)
    fails(OverflowError, "uint8", brighter, np.full(1, 200, np.uint8), True)
    fails(OverflowError, "uint8", total, np.full(2, 200, np.uint8))
    fails(OverflowError, "int64", squared, np.full(2, 70_000, np.int32))
    fails(OverflowError, "int64", clamped, np.full(1, 70_000, np.int32), 70_000)
    agree(below, np.ones(1, np.uint32), True)


@pytest.mark.parametrize("dtype", [np.int32, np.uint32])
def test_sums_and_hashes_that_start_as_an_int_wrap_without_checks(dtype):
    def sums(a, out):
        total = 0
        for i in kl.forall(len(a)):
            s, h = 0, 5381
            for j in range(i + 1):
                if a[j] > 0:
                    s += a[j]
                h = h * 33 + a[j]
            out[i] = s * 3 + h
            total += max(a[i], 0)
        return total

    arguments = np.full(9, 2**30 + 1, dtype), np.zeros(9, dtype)
    agree(sums, *arguments, rtol=0)
    assert "py_checks" not in kl.kernel(sums, level=0).kir(*arguments)
