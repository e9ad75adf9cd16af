"""Operators and functions keep the meaning that they have in plain Python, or raise."""

import math

import numpy as np
import pytest
from conftest import agree, fails, floats

import kerneline as kl

INTEGERS = np.array([-9, -8, -7, -2, -1, 1, 2, 3, 7, 8, 40], np.int32)


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_integer_operators(dtype):
    def operators(x, whole, real):
        for i, j in kl.forall(len(x), len(x)):
            a, b = x[i], x[j]
            whole[i, j] = (
                *(a // b, a % b, a // 4, a % 4, a // 3, a % 3, a // -3, a % -3, (i - 5) % (j + 1)),
                *(a**3, a ** (j % 5) * (-1) ** i, a << i, a >> abs(b), ~a, -a, a & b | 5 ^ i),
                *(a and b, (a + 1) or b, -2 < a <= b < 8, a in (1, 7), not a + 1, np.sign(a)),
                *(round(a / 2), int(a / 3), math.floor(a / 4), math.gcd(a, b), min(a, b, 2)),
            )
            real[i, j] = a / b, a * 0.5, (i + 1) ** -2

    shape = len(INTEGERS), len(INTEGERS)
    agree(operators, INTEGERS.astype(dtype), np.zeros((*shape, 27), dtype), floats(*shape, 3))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_float_operators(dtype):
    def operators(x, out):
        for i, j in kl.forall(len(x), len(x)):
            a, b = x[i], x[j]
            out[i, j] = a // b, a % b, math.fmod(a, b), a**2, abs(a) ** (j / 4), a ** (j - 3)

    x = np.array([-7.5, -3, -0.1, 0.1, 1, 3, 6, 1000.25], dtype)
    agree(operators, x, floats(8, 8, 6, dtype=dtype), rtol=100 * np.finfo(dtype).eps)


@pytest.mark.parametrize(("dtype", "rtol"), [(np.float32, 2e-4), (np.float64, 1e-13)])
def test_mathematics(dtype, rtol):
    def functions(x, out):
        for i in kl.forall(len(x)):
            a, p, u = x[i], abs(x[i]), x[i] / 31
            out[i] = (
                *(np.exp(a), np.log(p), math.log2(p), math.log10(p), np.expm1(a), np.log1p(p)),
                *(np.sin(a), math.cos(a), np.arctan2(a, -1.5), math.hypot(a, 2), np.cbrt(a)),
                *(np.tanh(a), np.sinh(u * 9), math.erf(a), np.arccos(u), np.clip(a, -1, 2)),
            )

    x = np.array([-30, -2.5, -0.6, -0.01, 0.3, 0.9, 1.4, 7, 20], dtype)
    agree(functions, x, floats(9, 16, dtype=dtype), rtol=rtol)


@pytest.mark.parametrize(("dtype", "rtol"), [(np.float32, 2e-5), (np.float64, 1e-13)])
def test_hyperbolic_functions_keep_their_digits_near_zero(dtype, rtol):
    def functions(x, out):
        for i in kl.forall(len(x)):
            out[i] = np.sinh(x[i]), np.arcsinh(x[i]), np.arctanh(x[i])

    x = np.array([1e-20, -1e-7, 1e-4, -0.02, 0.7, 50, -89, 710, 1e18, *SPECIAL], dtype)
    agree(functions, x, floats(len(x), 3, dtype=dtype), rtol=rtol)


def test_complex_numbers():
    def orbit(out, c):
        for i in kl.forall(len(out)):
            z = 0
            for _ in range(i + 1):
                z = z**2 + c * complex(1, i / 4) - 0.5j
            w = -z.conjugate() / (z + 2)
            out[i] = w.real, w.imag, abs(z)

    agree(orbit, floats(4, 3), 0.3 + 0.2j)


def test_unsigned_integers_wrap_and_compare_by_value():
    def hashed(x, signed, out):
        for i in kl.forall(len(x)):
            h = x[i] * 2654435761 + np.uint32(i)
            out[i] = h ^ h >> 15, h // 7, h > signed[i], h << 33, np.uint32(signed[i])

    x = np.arange(11, dtype=np.uint32) << 28
    agree(hashed, x, INTEGERS, np.zeros((11, 5), np.uint32))


def test_bytes_and_truth_values():
    def threshold(image, mask, out):
        for i in kl.forall(len(image)):
            mask[i] = image[i] > 100 and not mask[i]
            out[i] = min(int(image[i]) * 2, 255), ~image[i], image[i] << 1, image[i] * 0.5

    image = np.arange(0, 256, 17, dtype=np.uint8)
    agree(threshold, image, image % 3 == 0, np.zeros((16, 4), np.uint8))


def test_random_numbers_are_those_of_plain_python():
    def draw(bits, reals, seed):
        for i in kl.forall(len(bits)):
            bits[i] = kl.random_u32(seed, i, -1)
            reals[i] = kl.random(7, i), kl.random_normal(seed, i)

    agree(draw, np.zeros(9, np.uint32), floats(9, 2), -3, atol=1e-4)


def test_python_floats_follow_the_arrays():
    def tenth(out, x):
        out[0] = x * 0.1

    agree(tenth, np.zeros(1), 1 / 3, rtol=1e-15)
    assert "f64" not in kl.kernel(tenth).kir(floats(1), 1 / 3)


def test_integers_that_outgrow_the_device_raise():
    def square(out):
        for i in kl.forall(len(out)):
            out[i] = i * i  # here

    def total(x):
        s = 0
        for i in kl.forall(len(x)):
            s += x[i]  # here
        return s

    def brighten(image):
        for i in kl.forall(len(image)):
            image[i] += 100  # here

    fails(OverflowError, "32 bits", square, np.zeros(50_000, np.float32))
    fails(OverflowError, "32 bits", total, np.full(3, 2**30))
    fails(OverflowError, "uint8", brighten, np.array([100, 200], np.uint8))
    agree(total, np.full(3, 2**30, np.int32))
    with pytest.raises(OverflowError, match="`x` holds 4294967296"):
        kl.kernel(total)(np.array([2**32]))


def test_a_whole_quotient_is_exact():
    def cells(out, x):
        for i in kl.forall(len(out)):
            out[i] = int(i / 41), int(i * 7 / (i + 1 - min(i, 1)))

    agree(cells, np.zeros((200, 2), np.int32), floats(1))


def test_division_by_zero_raises():
    def share(x, by):
        x[0] = len(x) / by  # here

    def divide(x, by):
        for i in kl.forall(len(x)):
            x[i] //= by  # here

    fails(ZeroDivisionError, "by zero", share, floats(1), 0)
    fails(ZeroDivisionError, "by zero", divide, INTEGERS.copy(), 0)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_numpys_numbers_divide_by_a_constant_zero(dtype):
    def divide(x, n, out):
        for i in kl.forall(len(x)):
            out[i] = x[i] / 0, x[i] / -0.0, x[i] // 0, x[i] % 0, n[i] / 0

    x, n = np.array(SPECIAL, dtype), np.arange(-6, 7, dtype=np.int32)
    agree(divide, x, n, floats(13, 5, dtype=dtype))


def test_dtypes_that_no_device_has_are_refused():
    for dtype in np.complex64, np.uint64, object:
        with pytest.raises(TypeError, match="can't hold"):
            kl.to_device(np.zeros(1, dtype))


def test_halves_round_as_in_numpy():
    def mixed(a, wide, out):
        for i in kl.forall(len(a)):
            out[i] = (a[i] * a[i] + 0.1) / 3 - a[i] // 0.5
            out[i] -= wide[i]
            wide[i] = a[i] * wide[i] + abs(a[i])

    def summary(a):
        return a.sum(), a.mean(), a.max(), np.exp(a[0])

    halves = floats(33, dtype=np.float16)
    agree(mixed, halves, floats(33) / 7, np.zeros(33, np.float16), rtol=1e-6)
    agree(summary, halves, rtol=2e-3)


def test_a_file_takes_arrays_in_their_own_width(tmp_path):
    path = tmp_path / "scale.kir"
    path.write_text("kernel scale<T>(x: mut T[n]) { forall i in 0..n { x[i] *= T(3); } }")
    for first, dtype in (100, np.uint8), (1 << 40, np.int64), (0.1, np.float16):
        x = np.array([first, 1, 2], dtype)
        expected = x * dtype(3)
        kl.load(path).scale(x)
        np.testing.assert_array_equal(x, expected)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_pythons_truth_values_are_integers_and_numpys_are_not():
    def mixed(a, out, flag):
        for i in kl.forall(len(a)):
            ours, theirs = i > 1, a[i] > 0
            out[i] = (
                *(~ours, ~flag, ~True, ~(not theirs), ~bool(a[i]), ~math.isnan(a[i])),
                np.square(ours) << 7,
                *(~theirs, ~(ours & theirs), ~np.isnan(a[i]), ~np.logical_not(i), ~(0 < i < 3)),
                *(ours + flag, ours - flag, ours + theirs, theirs + theirs, theirs * ours + theirs),
            )

    def either(a):
        found = False
        for x in a:
            found |= x > 0
        return ~found  # here

    agree(mixed, floats(5), np.zeros((5, 17), np.int32), True)
    agree(either, floats(5))
    fails(TypeError, "may be either", either, floats(0))
    fails(kl.CompileError, "may be either", lambda a: ~(a[0] > 0 or len(a) > 1), floats(5))  # here


def test_adding_numpys_truth_values_is_an_or():
    def tally(a, mask):
        seen, started, count, pythons = mask[0], False, 0, False
        for i in kl.forall(len(a)):
            seen += a[i] > 0
            started += a[i] > 0
            count += a[i] > 0
            pythons += i > 2
            mask[1 + i % 2] += a[i] > 0
        return seen, started, count, pythons, mask.dot(mask)

    agree(tally, floats(20), np.zeros(3, bool))


SPECIAL = [0.0, -0.0, 0.5, -0.5, 1, -1, 2, -2, 3, -3, np.inf, -np.inf, np.nan]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_powers_of_zeros_and_infinities(dtype):
    def powers(x, out):
        for i, j in kl.forall(len(x), len(x)):
            out[i, j] = x[i] ** x[j], x[i] ** 0.5, x[i] ** -0.5, np.power(x[i], -0.5)

    agree(powers, np.array(SPECIAL, dtype), floats(13, 13, 4, dtype=dtype))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_functions_of_infinities_and_nans(dtype):
    def functions(x, out, top):
        for i, j in kl.forall(len(x), len(x)):
            a, b = x[i], x[j]
            out[i, j] = (
                *(np.minimum(a, b), np.fmax(a, b), np.clip(a, -1, 1), np.sign(a), a // b),
                *(np.hypot(a, b), np.arctan2(a, b), np.tanh(a), np.arccosh(a)),
            )
            top[i, j] = np.maximum(top[i, j], a)
        return max(x), np.max(x)

    x = np.array(SPECIAL, dtype)
    agree(functions, x, floats(13, 13, 9, dtype=dtype), np.tile(x, (13, 1)), rtol=1e-4)


def test_a_root_of_a_negative_number_is_a_nan():
    def root(a, x):
        return x ** (1 / 3), a[0] ** (1 / 3), x**0.5

    def of_constants(a):
        a[0] = (-8.0) ** (1 / 3)  # here

    for dtype in np.float32, np.float64:
        a = np.array([-8], dtype)
        agree(root, a, a[0])
        # Python's own float would give a complex number.
        assert np.isnan(kl.kernel(root, level=0)(a, -8.0)).all()
    fails(kl.CompileError, "complex number", of_constants, floats(1))


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_remainders_are_exact_for_any_quotient(dtype):
    def divide(x, y, rests, wholes):
        for i, j in kl.forall(len(x), len(y)):
            rests[i, j] = x[i] % y[j], np.fmod(x[i], y[j])
            wholes[i, j] = x[i] // y[j]

    info = np.finfo(dtype)
    sizes = 2.0 ** np.linspace(-4, info.maxexp - 2, 40) * floats(40)
    x = np.array([*SPECIAL, info.max, *sizes], dtype)
    y = np.array([*SPECIAL, 0.1, -7.3, info.max / 3, info.tiny / info.eps * 1.7], dtype)
    rests, wholes = np.zeros((len(x), len(y), 2), dtype), np.zeros((len(x), len(y)), dtype)
    kl.kernel(divide, level=2)(x, y, rests, wholes)
    with np.errstate(all="ignore"):
        x = x[:, None]
        np.testing.assert_array_equal(rests, np.stack([x % y, np.fmod(x, y)], -1))
        np.testing.assert_allclose(wholes, x // y, rtol=2 * info.eps)


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.int64, np.uint32])
def test_numpys_fmod_keeps_integers(dtype):
    def rests(x, out):
        for i, j in kl.forall(len(x), len(x)):
            out[i, j] = np.fmod(x[i], x[j]), np.fmod(x[i], 3) >> 1

    x = np.append(INTEGERS, 2**30 + 77).astype(dtype)
    agree(rests, x, np.zeros((12, 12, 2), dtype))


@pytest.mark.parametrize(
    "name",
    ["minimum", "maximum", "fmin", "fmax", "add", "multiply", "remainder", "fmod", "power", "gcd"],
)
def test_ufuncs_refuse_a_python_integer_beyond_the_other_type(name):
    ufunc = getattr(np, name)

    def of_constant(a, _):
        return ufunc(a[0], -5)  # here

    def of_argument(a, n):
        return ufunc(n, a[0])  # here

    a = np.array([2], np.uint8)
    agree(of_argument, a, 7)
    for function in of_constant, of_argument:
        with pytest.raises(OverflowError):
            function(a, 256)
        fails(OverflowError, "out of bounds for uint8", function, a, 256)


def test_a_shared_extremum_refuses_a_python_integer_beyond_its_type():
    def variable(a, best):
        for i in kl.forall(len(a)):
            best = np.maximum(best, a[i])  # here
        return best

    def element(a, n):
        for i in kl.forall(len(a)):
            a[i // 2] = np.maximum(a[i // 2], n)  # here

    def only_compared(a, n):
        for i in kl.forall(len(a)):
            a[i] = max(a[i], n)
        return np.clip(a[0], -5, 300)

    a = np.array([2, 200, 9], np.uint8)
    for function in variable, element:
        agree(function, a, 5)
        fails(OverflowError, "out of bounds for uint8", function, a, -1)
    agree(only_compared, a, -1)


def test_large_angles():
    def waves(x):
        for i in kl.forall(len(x)):
            x[i] = math.sin(x[i]) + 2 * math.cos(x[i])  # here

    agree(waves, np.array([1e5, -1e9, 1e12, 2e14]), rtol=1e-13)
    fails(OverflowError, "angles", waves, np.array([1e22]))


def test_a_checked_row_tells_nothing_of_its_divisor():
    def row(a, i, n):
        r = a[i % n]
        return r[0] + abs(len(a) - n), (len(a) - n) // 2

    assert kl.kernel(row)(np.zeros((3, 2), np.int32), 1, 10) == (7, -4)


def test_each_update_of_a_total_has_its_own_check():
    def twice(n):
        s = 0
        for _ in kl.forall(1):
            s += n
            s += n  # here
        return s

    fails(OverflowError, "32 bits", twice, 2**30)
    agree(twice, 2**29)


def test_a_truth_value_of_numpy_has_no_negative():
    def negative(a):
        return -(a[0] > 0)  # here

    fails(kl.CompileError, "doesn't negate", negative, floats(2))
