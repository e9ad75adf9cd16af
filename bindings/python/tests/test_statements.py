"""Variables, control flow, helpers and indices keep their meaning, or are refused at their line."""

import random
import re
from collections import namedtuple

import numpy as np
import pytest
from conftest import agree, fails, floats

import kerneline as kl

Point = namedtuple("Point", "x y")
OFFSETS = ((0, 1), (1, 0), (-1, 0))


def test_variables_change_type_and_outlive_their_blocks():
    def walk(a, out):
        for i in kl.forall(len(out)):
            s, low, high = 0, 1, 2
            for j in range(len(a) - 1, i, -2):
                s += a[j]
                low, high = high, low
            if s > 0:
                sign = 1
            elif s <= 0:
                sign = -0.5
            k = 0
            while True:
                k += 1
                if a[k] < a[i]:
                    continue
                found = k
                break
            for last in range(i + 1):  # noqa: B007
                pass
            for m in range(3, 0 if i % 2 else 7, 1 - 2 * (i % 2)):
                s = s * 0.5 + m
            out[i] = s, low, high, sign, found, last

    agree(walk, np.append(floats(9), np.float32(9)), floats(7, 6), level=2)


def test_helpers():
    def ordered(a, b, *, scale=2):
        if a > b:
            return Point(b * scale, a)
        return Point(a, y=b)

    def find(row, wanted):
        for at, value in enumerate(row):
            if value > wanted:
                return at
        return -1

    def power(x, n):
        return 1 if n == 0 else x * power(x, n - 1)

    def use(a, out, apply, shift=(1, 2.5)):
        for i in kl.forall(len(a)):
            pair = ordered(a[i][0], a[i, -1], scale=3)
            near = 0.0
            for dy, dx in OFFSETS:
                near += a[(i + dy) % a.shape[0], dx]
            for x, y in zip(reversed(a[i]), a.T[0], strict=False):
                near += x * y
            out[i] = pair.x, pair[1], find(a[i], 1), power(near, 3), apply(i) + shift[i % 2]

    agree(use, floats(6, 4), floats(6, 5), lambda v: v * 2, rtol=1e-4)


def test_a_loops_else():
    def primes(out):
        for n in kl.forall(range(2, len(out))):
            for divisor in range(2, n):
                if n % divisor == 0:
                    break
            else:
                out[n] = True

    agree(primes, np.zeros(20, bool))


@pytest.mark.parametrize("place", [np.array, kl.to_device])
def test_arrays_that_are_returned(place):
    @kl.kernel(level=0)
    def pairs(a):
        out = np.ones(((len(a) + 1) // 2, 2), np.int32)
        for i in kl.forall(len(a)):
            out[i // 2, i % 2] = a[i]
        return out, a

    given = place([5, 6, 7])
    out, same = pairs(given)
    assert (type(out), np.asarray(out).tolist()) == (type(given), [[5, 6], [7, 1]])
    assert same is given


def test_workgroups():
    @kl.kernel(level=0)
    def reverse(x):
        block = kl.shared(kl.group_size(), x.dtype)
        block[kl.local_id()] = x[kl.global_id()]
        kl.barrier()
        x[kl.global_id()] = block[-1 - kl.local_id()] + 10 * kl.group_id()

    x = np.arange(6, dtype=np.int32)
    reverse.launch_over([6], [3], x)
    assert x.tolist() == [2, 1, 0, 15, 14, 13]
    with pytest.raises(kl.CompileError, match="launch_over"):
        reverse(x)


def test_negative_indices():
    def gather(a, at, out, shift):
        for i in kl.forall(len(at)):
            out[i] = a[at[i]], a[i - 1], a[-1 - i], a[i + shift]

    for shift in 2, -4:
        agree(gather, floats(7), np.array([-7, -1, 0, 6]), floats(4, 4), shift)


def test_indices_that_are_never_negative_cost_nothing():
    @kl.kernel
    def blur(a, out, radius):
        n = len(a)
        for i in kl.forall(n):
            out[n - 1 - i] = a[i - 1] if i > 0 else a[(i - 1) % n]
            for j in range(i - radius, i + radius):
                if 0 <= j < n:
                    out[n - 1 - i] += a[j] + a[max(j - 2, 0)]

    assert not re.search("py_wrap|py_checks", blur.kir(floats(5), floats(5), 2))


def test_reductions_temporaries_and_steps_in_loops():
    def relax(u, limit):
        new = u.copy()
        sweeps, change = 0, np.inf
        while change > 0.05 and sweeps < limit:
            change = 0
            for i in kl.forall(range(1, len(u) - 1)):
                new[i] = (u[i - 1] + u[i + 1]) / 2
                change = max(change, abs(new[i] - u[i]))
            u[:] = new
            sweeps += 1
        count, is_any = 0, False
        for i in kl.forall(len(u)):
            window = np.zeros(2)
            window[i % 2] = u[i]
            count = count + (window.sum() > 0)
            if u[i] < 0:
                is_any = True
        return sweeps, count, is_any, np.max(u)

    agree(relax, floats(9), 50)


def test_updates_of_one_element_are_atomic_however_they_are_written():
    def tally(keys, counts, tickets, last):
        for i in kl.forall(len(keys)):
            counts[keys[i]] = counts[keys[i]] + 1
            last[keys[i]] = max(i, last[keys[i]])
            tickets[1 + kl.atomic_add(tickets, 0, 1)] = 1

    zeros = np.zeros(3, np.int32)
    agree(tally, np.arange(200) % 3, np.zeros(3, int), np.zeros(201, np.int32), zeros)


def test_failures_at_run_time_show_their_line():
    def gather(a, at):
        for i in kl.forall(len(at)):
            at[i] = a[at[i]]  # here

    def unbound(a):
        for i in kl.forall(len(a)):
            if a[i] > 0:
                t = 1
            a[i] = t  # here

    def checked(a, b):
        if a.shape != b.shape:
            raise ValueError("unlike")  # here

    ones = np.ones(3, np.int32)
    fails(IndexError, "index 3 of `a`", gather, ones, ones * 3)
    fails(IndexError, "index -4 of `a`", gather, ones, ones * -4)
    fails(UnboundLocalError, "`t` has no value", unbound, -ones)
    fails(ValueError, "unlike", checked, ones, ones[1:])


def shift(a):
    for i in kl.forall(len(a)):
        a[i] = a[i - 1]  # here


def rotate(a):
    for i in kl.forall(len(a)):
        a[i] = a[(i + 1) % len(a)]  # here


def scan(a):
    s = 0.0
    for i in kl.forall(len(a)):
        s += a[i]
        a[i] = s  # here


def leak(a):
    t = 0.0
    for i in kl.forall(len(a)):
        t = a[i]
    a[0] = t  # here


def stop(a):
    for i in kl.forall(len(a)):
        if a[i] > 0:
            break  # here


def swap(a):
    b = np.zeros(3)
    for _ in range(3):  # here
        a, b = b, a


def noisy(a):
    a[0] = random.random()  # here


def whole(a):
    a[0] = a * 2  # here


def fraction(a):
    a[len(a) / 2] = 1  # here


def endless(a):
    return endless(a)  # here


def huge(a):
    a[0] = len(a) * 2**40  # here


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (shift, "iteration"),
        (rotate, "iteration"),
        (scan, "other iterations"),
        (leak, "has its own"),
        (stop, "no order"),
        (swap, "same array"),
        (noisy, "kerneline.random"),
        (whole, "found an array"),
        (fraction, "expected an integer"),
        (endless, "recursive"),
        (huge, "doesn't fit"),
    ],
)
def test_refusals(function, message):
    fails(kl.CompileError, message, function, floats(3))


def test_names_that_mean_something_in_kir_or_glsl():
    def min(let, select, größe):
        for step in kl.forall(len(let)):
            _1 = f32 = max = let[step]
            select[step] = np.maximum(_1, größe) if f32 > 0 else -max

    agree(min, floats(4), floats(4), 0.5)


def test_updates_that_do_not_commute_are_refused():
    def average(a):
        s = 0.0
        for i in kl.forall(len(a)):
            s = s * 0.5 + a[i]  # here
        return s

    def balance(a):
        s = 0.0
        for i in kl.forall(len(a)):
            s = s + a[i] - 1
        return s

    fails(kl.CompileError, "depends on the order", average, floats(20))
    agree(balance, floats(20))


def test_an_update_whose_operand_writes_is_refused():
    def bump(a, i):
        a[i] = 100
        return 1

    def commuted(a):
        for i in kl.forall(len(a)):
            a[i] = bump(a, i) + a[i]  # here

    fails(kl.CompileError, "a statement of its own", commuted, floats(2))


def test_a_wider_operand_is_not_rounded_first():
    def subtract(a, v):
        for i in kl.forall(len(a)):
            a[i] -= v[i]

    agree(subtract, np.ones(2, np.float32), np.full(2, 1 + 1e-9))


def test_a_float64_maximum_may_read_what_its_iteration_stored():
    def sweep(u, new):
        change = 0.0
        for i in kl.forall(len(u)):
            new[i] = u[i] / 2
            change = max(change, abs(new[i] - u[i]))
        return change

    def overwritten(u, k):
        for i in kl.forall(1):
            u[i] = 2.0
            u[k[i]] = 3.0
            u[1] = u[i]

    agree(sweep, floats(9, dtype=np.float64), np.zeros(9))
    agree(overwritten, np.zeros(2), np.zeros(1, np.int32))


def test_a_row_may_depend_on_the_path():
    def second(a, k):
        if k[0] > 0:
            row = a[k[0]]
        else:
            return 0
        for _ in range(2):
            row = a[k[1]] if row[0] > 0 else a[-1]
        return row[1]

    for k in [0, 0], [1, 0], [2, 1]:
        agree(second, floats(3, 2), np.array(k, np.int32))


def test_iterators_and_lists_are_not_taken_for_tuples():
    def twice(a):
        pairs = enumerate(a)  # here
        return len(pairs)

    def grows(n):
        a = b = [n]
        a += [2]  # here
        return len(b)

    fails(kl.CompileError, "can't hold an iterator", twice, floats(3))
    fails(kl.CompileError, "can't change a list", grows, 1)


def test_one_more_than_the_greatest_integer_overflows():
    def successor(n):
        n += 1  # here
        return n

    fails(OverflowError, "32 bits", successor, 2**31 - 1)


def test_a_norm_is_that_of_all_elements():
    def size(a):
        return np.linalg.norm(a)

    def other_order(a):
        return np.linalg.norm(a, 1)  # here

    for a in floats(70), floats(3, 5), floats(0), np.full(4, 2**20, np.int32):
        agree(size, a, rtol=1e-6)
    fails(kl.CompileError, "norm", other_order, floats(3))


def test_reductions_of_arrays_follow_numpy_at_the_extremes():
    def summary(a):
        return a.min(), a.max(), a.mean()  # here

    agree(summary, np.full(3, 2**30, np.int32))
    agree(summary, np.array([1, np.nan, 3], np.float32))
    agree(summary, floats(5))
    fails(ValueError, "an empty array", summary, floats(0))
