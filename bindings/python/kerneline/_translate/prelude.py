"""Functions in `.kir` for what Python has and GLSL lacks, above all the mathematics of `f64`.

A name that ends in `_T` stands for one function for each float type.
"""

import math
import re
from collections.abc import Iterable
from functools import cache

# These two count in units of 2**-128.
_HALF_PI = 0x1921FB54442D18469898CC51701B839A2
_LN2 = 0xB17217F7D1CF79ABC9E3B39803F2F6AF
# Up to this, the `f64` sine finds the quarter turn of an angle.
MAX_ANGLE = 2.0**48
# The device's functions for `f32`. Its `sinh` and the like lose their digits near zero.
NATIVE = (
    *("exp", "exp2", "log", "log2", "log10", "sin", "cos", "tan", "asin", "acos", "atan"),
    *("cosh", "acosh"),
)


def _horner(x: str, coefficients: Iterable[float]) -> str:
    first, *rest = coefficients
    return f"({first!r} + {x} * {_horner(x, rest)})" if rest else repr(first)


def _reduced(period: int, *pieces: str) -> str:
    """`x - sum(pieces) * period`, after Cody and Waite: the first products are exact."""
    text = "x"
    for dropped in 102, 76, 50, 0:
        part = period >> dropped << dropped
        text += "".join(f" - {piece} * {part / 2**128!r}" for piece in pieces)
        period -= part
    return f"precise({text})"


def _taylor(first: int, last: int, step: int = 1, sign: int = 1) -> list[float]:
    powers = range(first, last + 1, step)
    return [sign**at / math.factorial(power) for at, power in enumerate(powers)]


def _erfc_fraction(terms: int) -> str:
    text = "a"
    for term in range(terms, 0, -1):
        text = f"(a + {term / 2} / {text})"
    return text


_INTEGERS = """
fn py_wrap(i: i32, n: i32) -> i32 { return select(i < 0, i + n, i); }

fn py_periodic(i: i32, modulus: i32, n: i32, remainder: i32) -> i32 { return remainder; }

fn py_power_integer<T>(base: T, exponent: T) -> T {
    var result: T = 1; var square = base; var left = exponent;
    while left > 0 { if (left & 1) == 1 { result *= square; } square *= square; left >>= 1; }
    return result;
}

fn py_has_wrapped(a: i32, b: i32, product: i32) -> bool {
    // Wrapping changes a product by 2^32 or more. llvmpipe gets `mul_high(a, -1)` wrong.
    return abs(f32(a) * f32(b) - f32(product)) > 1e9;
}

fn py_power_overflows(base: i32, exponent: i32, low: i32, high: i32) -> bool {
    var result = 1;
    for k in 0..min(exponent, 33) {
        let next = result * base;
        if py_has_wrapped(result, base, next) | (next < low) | (next > high) { return true; }
        result = next;
    }
    return false;
}
"""


def _doubles() -> str:
    return f"""
fn py_two_to(k: i32) -> f64 {{ return pack_double2x32(vec2<u32>(0u, u32(k + 1023) << 20)); }}

fn py_scaled_exp(r: f64, k: f64) -> f64 {{
    let half = i32(k) >> 1;
    let near = {_horner("r", _taylor(0, 13))};
    return precise(near * py_two_to(half) * py_two_to(i32(k) - half));
}}

fn py_exp_f64(given: f64) -> f64 {{
    let x = clamp(given, -800.0, 800.0);
    let k = round_even(x * {1 / math.log(2)!r});
    return select(is_nan(given), given, py_scaled_exp({_reduced(_LN2, "k")}, k));
}}

fn py_exp2_f64(given: f64) -> f64 {{
    let x = clamp(given, -1100.0, 1100.0);
    let k = round_even(x);
    return select(is_nan(given), given, py_scaled_exp((x - k) * {math.log(2)!r}, k));
}}

fn py_logarithm(x: f64, of_two: f64, of_e: f64) -> f64 {{
    let is_tiny = x < 1e-300;
    let bits = unpack_double2x32(select(is_tiny, x * {2.0**64!r}, x));
    // The significand is brought between the square roots of 1/2 and 2.
    let k = (i32(bits.y) - 0x3fe6a09e) >> 20;
    let m = pack_double2x32(vec2<u32>(bits.x, bits.y - (u32(k) << 20)));
    let s = (m - 1.0) / (m + 1.0);
    let z = s * s;
    let near = s * {_horner("z", (2 / n for n in range(1, 24, 2)))};
    let special = select(x == 0.0, -py_infinity_f64(), select(x < 0.0, py_nan_f64(), x));
    let is_plain = (x > 0.0) & !is_inf(x) & !is_nan(x);
    return select(is_plain, f64(k - 64 * i32(is_tiny)) * of_two + near * of_e, special);
}}

fn py_log_f64(x: f64) -> f64 {{ return py_logarithm(x, {math.log(2)!r}, 1.0); }}

fn py_log2_f64(x: f64) -> f64 {{ return py_logarithm(x, 1.0, {1 / math.log(2)!r}); }}

fn py_log10_f64(x: f64) -> f64 {{
    let near = py_logarithm(x, {math.log10(2)!r}, {1 / math.log(10)!r});
    let whole = round_even(near);
    // Powers of ten are exact, since digits are counted with them.
    return select(abs(near - whole) <= abs(whole) * 2.3e-16, whole, near);
}}

fn py_turned_sin(x: f64, quarters: i32) -> f64 {{
    let k = round_even(x * {2 / math.pi!r});
    let upper = py_upper_half_f64(k);
    let lower = precise(k - upper);
    let r = {_reduced(_HALF_PI, "upper", "lower")};
    let z = r * r;
    let quadrant = i32(k - 4.0 * floor(k * 0.25)) + quarters;
    let sine = r * {_horner("z", _taylor(1, 17, 2, -1))};
    let near = select((quadrant & 1) == 0, sine, {_horner("z", _taylor(0, 18, 2, -1))});
    return select((quadrant & 2) == 0, near, -near);
}}

fn py_sin_f64(x: f64) -> f64 {{ return py_turned_sin(x, 0); }}

fn py_cos_f64(x: f64) -> f64 {{ return py_turned_sin(x, 1); }}

fn py_tan_f64(x: f64) -> f64 {{ return py_sin_f64(x) / py_cos_f64(x); }}

fn py_atan_f64(x: f64) -> f64 {{
    var t = select(abs(x) > 1.0, 1.0 / abs(x), abs(x));
    // Each of these halves the angle.
    t = t / (1.0 + sqrt(1.0 + t * t));
    t = t / (1.0 + sqrt(1.0 + t * t));
    let z = t * t;
    let near = t * {_horner("z", (4 * (-1) ** n / (2 * n + 1) for n in range(12)))};
    return py_copysign_f64(select(abs(x) > 1.0, PI / 2.0 - near, near), x);
}}

fn py_asin_f64(x: f64) -> f64 {{ return py_atan2_f64(x, sqrt((1.0 - x) * (1.0 + x))); }}

fn py_acos_f64(x: f64) -> f64 {{ return py_atan2_f64(sqrt((1.0 - x) * (1.0 + x)), x); }}

fn py_cosh_f64(x: f64) -> f64 {{ let e = py_exp_f64(abs(x)); return 0.5 * (e + 1.0 / e); }}

fn py_acosh_f64(x: f64) -> f64 {{ return py_asinh_f64(sqrt(x - 1.0) * sqrt(x + 1.0)); }}

fn py_is_negative_f64(x: f64) -> bool {{ return i32(unpack_double2x32(x).y) < 0; }}

fn py_is_negative_f32(x: f32) -> bool {{ return bitcast<i32>(x) < 0; }}

fn py_positive_power_f64(x: f64, y: f64) -> f64 {{ return py_exp2_f64(y * py_log2_f64(x)); }}

fn py_positive_power_f32(x: f32, y: f32) -> f32 {{ return pow(x, y); }}
"""


def _floats(name: str) -> str:
    is_single = name == "f32"
    infinity, nan = (0x7F8 << 20, 0x7FC << 20) if is_single else (0x7FF << 52, 0x7FF8 << 48)
    quotient, reach = (2.0**20, 2.0**75) if is_single else (2.0**49, 2.0**900)
    series = [2**n / math.prod(range(1, 2 * n + 2, 2)) for n in range(19 if is_single else 32)]
    return f"""
fn py_infinity_T() -> T {{ return from_bits<T>({infinity:#x}); }}

fn py_nan_T() -> T {{ return from_bits<T>({nan:#x}); }}

fn py_copysign_T(x: T, y: T) -> T {{ return select(py_is_negative_T(y), -abs(x), abs(x)); }}

fn py_min_T(a: T, b: T) -> T {{
    // A driver would take a plain choice for its own `min`, where a NaN's fate is open.
    return select(b < a, min(a, b), a);
}}

fn py_max_T(a: T, b: T) -> T {{ return select(b > a, max(a, b), a); }}

fn py_quotient_T(a: T, b: T) -> T {{
    // A device may multiply by the reciprocal, which leaves 41 / 41 below 1.
    let whole = round_even(a / b);
    return select(whole * b == a, whole, a / b);
}}

fn py_upper_half_T(x: T) -> T {{
    let wide = precise(x * {2**12 + 1 if is_single else 2**27 + 1}.0);
    return precise(wide - (wide - x));
}}

fn py_less_product_T(a: T, q: T, b: T) -> T {{
    // Dekker's product, which has no rounding error.
    let p = precise(q * b);
    let qh = py_upper_half_T(q); let ql = precise(q - qh);
    let bh = py_upper_half_T(b); let bl = precise(b - bh);
    let error = precise(qh * bh - p + qh * bl + ql * bh + ql * bl);
    return select(q == 0.0, a, precise(a - p - error));
}}

fn py_long_division_T(a: T, b: T) -> T {{
    // Each subtraction is exact. The count allows a step to double and halve through all floats.
    var r = a; var part = b;
    for k in 0..{600 if is_single else 4400} {{
        if r < b {{ break; }}
        let is_short = part + part <= r;
        r = select(!is_short & (r >= part), precise(r - part), r);
        part = select(is_short, part + part, part * 0.5);
    }}
    return r;
}}

fn py_fmod_T(a: T, b: T) -> T {{
    let size = abs(b);
    var r = py_less_product_T(abs(a), round_even(abs(a) / size), size);
    r = select(abs(a) < size, abs(a), select(r < 0.0, r + size, r));
    // That needs a quotient that is off by less than a half, and products that stay in range.
    let is_far = (abs(a) > size * {quotient!r}) | (abs(a) > {reach!r}) | (size < {1 / reach!r});
    let is_defined = (size > 0.0) & (abs(a) < py_infinity_T());
    if is_far & is_defined {{ r = py_long_division_T(abs(a), size); }}
    return select(is_defined, py_copysign_T(r, a), py_nan_T());
}}

fn py_modulo_T(a: T, b: T) -> T {{
    let r = py_fmod_T(a, b);
    return select((r != 0.0) & ((r < 0.0) != (b < 0.0)), r + b, py_copysign_T(r, b));
}}

fn py_floor_divide_T(a: T, b: T) -> T {{
    let r = py_fmod_T(a, b);
    // A device may multiply by the reciprocal, which underflows for the largest floats.
    let scale = select(abs(b) > 1e30, T(0.125), T(1.0));
    let near = precise((a - r) * scale / (b * scale) - T((r != 0.0) & ((r < 0.0) != (b < 0.0))));
    let size = abs(select(b == 0.0, a / b, floor(near) + T(near - floor(near) > 0.5)));
    return select(py_is_negative_T(a) != py_is_negative_T(b), -size, size);
}}

fn py_power_T(x: T, y: T) -> T {{
    let limit = select((y < 0.0) == (abs(x) < 1.0), py_infinity_T(), 0.0);
    var size = select((x == 0.0) | is_inf(x) | is_inf(y), limit, py_positive_power_T(abs(x), y));
    // Whole numbers give whole numbers, as far as the logarithm's precision tells which.
    if (floor(x) == x) & (floor(y) == y) & (y > 0.0) {{ size = round_even(size); }}
    size = select(abs(x) == 1.0, 1.0, size);
    let signed = select(py_is_negative_T(x) & (fract(y * 0.5) == 0.5), -size, size);
    let is_lost = is_nan(x) | is_nan(y) | ((x < 0.0) & !is_inf(x) & !is_inf(y) & (floor(y) != y));
    return select((y == 0.0) | (x == 1.0), 1.0, select(is_lost, py_nan_T(), signed));
}}

fn py_cbrt_T(x: T) -> T {{
    let near = py_positive_power_T(abs(x), {1 / 3});
    let better = near + (abs(x) / (near * near) - near) / 3.0;
    return select((x == 0.0) | is_inf(x), x, py_copysign_T(better, x));
}}

fn py_hypot_T(x: T, y: T) -> T {{
    let large = max(abs(x), abs(y));
    // Powers of two keep the squares in range, and round nothing.
    let one: T = 1.0;
    let scale = select(large > 1e15, one / HUGE, select(large < 1e-15, one * HUGE, one));
    let length = sqrt((x * scale) * (x * scale) + (y * scale) * (y * scale)) / scale;
    return select(is_inf(x) | is_inf(y), py_infinity_T(), length);
}}

fn py_atan2_T(y: T, x: T) -> T {{
    let is_steep = abs(y) > abs(x);
    let ratio = select(y == 0.0, 0.0, min(abs(x), abs(y)) / max(abs(x), abs(y)));
    let near = py_atan_T(select(is_inf(x) & is_inf(y), 1.0, ratio));
    let angle = select(is_steep, PI / 2.0 - near, near);
    let signed = py_copysign_T(select(py_is_negative_T(x), PI - angle, angle), y);
    return select(is_nan(x) | is_nan(y), py_nan_T(), signed);
}}

fn py_expm1_T(x: T) -> T {{
    let near = x * {_horner("x", _taylor(1, 8 if is_single else 15))};
    return select(abs(x) < 0.5, near, py_exp_T(x) - 1.0);
}}

fn py_log1p_T(x: T) -> T {{
    let s = x / (2.0 + x);
    let z = s * s;
    let near = s * {_horner("z", (2 / n for n in range(1, 16 if is_single else 36, 2)))};
    return select(abs(x) < 0.5, near, py_log_T(1.0 + x));
}}

fn py_sinh_T(x: T) -> T {{
    // Halving the argument keeps the last results before infinity.
    let root = py_exp_T(0.5 * abs(x));
    let e = py_expm1_T(abs(x));
    let size = select(abs(x) > 40.0, precise(0.5 * root * root), 0.5 * (e + e / (e + 1.0)));
    return py_copysign_T(size, x);
}}

fn py_asinh_T(x: T) -> T {{
    let a = min(abs(x), 1e15);
    let near = py_log1p_T(a + a * a / (1.0 + sqrt(1.0 + a * a)));
    let far = py_log_T(abs(x)) + {math.log(2)!r};
    return select(is_nan(x), x, py_copysign_T(select(abs(x) < 1e15, near, far), x));
}}

fn py_atanh_T(x: T) -> T {{
    return py_copysign_T(0.5 * py_log1p_T(2.0 * abs(x) / (1.0 - abs(x))), x);
}}

fn py_tanh_T(x: T) -> T {{
    let e = py_expm1_T(2.0 * select(abs(x) > 20.0, 20.0, abs(x)));
    return select(is_nan(x), x, py_copysign_T(e / (e + 2.0), x));
}}

fn py_erf_series_T(x: T) -> T {{
    let z = x * x;
    return {2 / math.sqrt(math.pi)!r} * x * py_exp_T(-z) * {_horner("z", series)};
}}

fn py_erfc_fraction_T(a: T) -> T {{
    return py_exp_T(-a * a) / ({math.sqrt(math.pi)!r} * {_erfc_fraction(16 if is_single else 60)});
}}

fn py_erf_T(x: T) -> T {{
    if abs(x) < 2.0 {{ return py_erf_series_T(x); }}
    return py_copysign_T(1.0 - py_erfc_fraction_T(abs(x)), x);
}}

fn py_erfc_T(x: T) -> T {{
    if x < 2.0 {{ return 1.0 - py_erf_T(x); }}
    return py_erfc_fraction_T(x);
}}
""".replace("HUGE", repr(2.0 ** (70 if is_single else 600)))


@cache
def _functions() -> dict[str, str]:
    native = (f"\nfn py_{name}_f32(x: f32) -> f32 {{ return {name}(x); }}\n" for name in NATIVE)
    typed = (re.sub(r"(?<![A-Za-z])T\b", name, _floats(name)) for name in ("f32", "f64"))
    texts = "".join([_INTEGERS, _doubles(), *native, *typed]).strip().split("\n\n")
    return {re.split("[ (<]", text)[1]: text for text in texts}


def needed_by(text: str, *, wraps: bool) -> str:
    """The functions that a text calls. Without `wraps`, no index wraps around."""
    found: dict[str, str] = {} if wraps else dict(_UNWRAPPED)
    pending = [text]
    while pending:
        for name in re.findall(r"\b(py_\w+)\(", pending.pop()):
            if name not in found and name in _functions():
                found[name] = _functions()[name]
                pending.append(found[name])
    return "".join(f"\n{function}\n" for function in found.values())


_UNWRAPPED = {
    "py_wrap": "fn py_wrap(i: i32, n: i32) -> i32 { return i; }",
    "py_periodic": """fn py_periodic(i: i32, modulus: i32, n: i32, remainder: i32) -> i32 {
    return select(modulus == n, i, remainder);
}""",
}
