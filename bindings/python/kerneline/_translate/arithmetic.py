"""Conversions and operators, with the meaning that Python and NumPy give them.

The device's integers have 32 bits. `int32` and `uint32` wrap as in NumPy. Every other integer
operation is exact or fails at run time, with a check wherever `bounds` can't rule overflow out.
"""

import itertools
import math
import operator
from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from typing import Any, TypeAlias

import numpy as np

from .._dtypes import BOOL, MAX_INT, MIN_INT
from . import bounds
from .bounds import Atom, Facts, Linear
from .code import Code, has_check
from .values import (
    FLOAT,
    INT,
    TRUTH,
    Case,
    Kind,
    Number,
    Refusal,
    Weak,
    constant,
    is_bool,
    is_float,
    is_int,
    is_wide,
    join_kinds,
    limits,
    other_cases,
    promote,
    widened,
    wraps,
)

_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "//": operator.floordiv,
    "%": operator.mod,
    "**": operator.pow,
    "<<": operator.lshift,
    ">>": operator.rshift,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
# Powers up to this are multiplied out.
_MAX_EXPONENT = 64
# A longer expression gets a name, since the reader limits nesting.
_MAX_TEXT = 400

Fits: TypeAlias = Callable[[Linear], bool] | None
"""Says whether a sum or a product needs no overflow check, where the facts don't show that."""


def surely(_: Linear) -> bool:
    return True


def fold(function: Callable[..., Any], *operands: Number) -> Number:
    """Lets Python compute with constants."""
    is_cast = function is np.float16
    try:
        with np.errstate(all="ignore"):
            result = function(*(operand.known for operand in operands))
        if isinstance(result, complex):
            raise ValueError("the result is a complex number")
        is_given = any(type(operand.known) is type(result) for operand in operands)
        is_weak = isinstance(result, np.float64 | np.float16) and not (is_given or is_cast)
        return constant(float(result) if is_weak else result)
    except (ArithmeticError, ValueError, TypeError) as error:
        raise Refusal(f"{type(error).__name__}: {error}") from None


def are_known(*operands: Number) -> bool:
    return all(operand.known is not None for operand in operands)


def fail_on_overflow(code: Code, condition: str, kind: Kind) -> None:
    if limits(kind) == (MIN_INT, MAX_INT):
        message = f"this {kind} doesn't fit in the 32 bits that the device has for it"
        message += "\nhelp: compute in floats, or in np.uint32 or np.int32, which wrap around"
    else:
        message = f"this overflows {kind}\nhelp: `int(...)` widens a number"
    code.fail_if(condition, OverflowError, message)


def convert(code: Code, value: Number, kind: Kind, *, wrap: bool = False) -> Number:
    """As storing in an array does. With `wrap`, an integer that doesn't fit loses its high bits."""
    value = replace(value, also=()) if value.also else value
    if value.kind == kind:
        return value
    if is_bool(kind):
        test = truth(code, value)
        return replace(test, kind=kind) if test.text else decided(kind, bool(test.known))
    if value.known is not None:
        if isinstance(kind, Weak):
            return fold(int if kind is INT else float, value)
        return constant(kind.type(fold(kind.type, value).known))
    source, target = code.kir_type(value.kind), code.kir_type(kind)
    if is_float(kind):
        text = value.text if source == target else f"{target}({value.text})"
        return code.make(kind, text, code.span(value))
    if is_bool(value.kind):
        return code.make(kind, f"{target}({value.text})", (0, 1))
    low, high = limits(kind)
    if is_float(value.kind):
        value = convert(code, value, widened(value.kind))
        whole = code.pin(replace(value, text=f"trunc({value.text})")).text
        ends = (code.text(convert(code, constant(end), value.kind)) for end in (low, high + 1))
        fail_on_overflow(code, "!(({0} >= {1}) & ({0} < {2}))".format(whole, *ends), kind)
        return code.make(kind, f"{target}({whole})")
    if limits(value.kind) == (low, high) or code.is_within(value.form, low, high):
        text = value.text if source == target else f"{target}({value.text})"
        return Number(kind, text, form=value.form)
    if wrap and not isinstance(kind, Weak) and kind.itemsize < 8:
        return _wrapped(code, f"{target}({value.text})", kind)
    value = code.pin(value)
    outside = [compare(code, "<", value, constant(low)), compare(code, ">", value, constant(high))]
    fail_on_overflow(code, " | ".join(map(code.text, outside)), kind)
    text = value.text if source == target else f"{target}({value.text})"
    return code.make(kind, text, code.span(value), value)


def decided(kind: Kind, outcome: bool) -> Number:
    return constant(outcome if kind is TRUTH else np.bool_(outcome))


def one_of(code: Code, result: Number, *cases: Case) -> Number:
    """The result of a choice, which has the type of whatever was chosen."""
    result = convert(code, result, reduce(join_kinds, (case.kind for case in cases)))
    return replace(result, also=other_cases(result.kind, cases))


def on_each_path(code: Code, symbol: str, how: Callable[..., Number], *operands: Number) -> Number:
    """An operation in the types that hold its operands.

    Where their types in Python depend on the path, it fails if those could give another result.
    """
    plain = [convert(code, it, it.kind) for it in operands]
    result = how(*plain)
    if not any(it.also for it in operands):
        return result
    _, *paths = itertools.product(*map(code.cases, operands))
    if is_float(result.kind):
        cases = (
            Case(reduce(promote, (it.kind for it in path)), 0, 0, _flags(path)) for path in paths
        )
        return replace(result, also=other_cases(result.kind, cases))
    found: list[Case] = []
    for path in paths:
        pairs, flags = list(zip(plain, path, strict=True)), _flags(path)
        # Not every choice sets a flag, but the values too can rule a path out.
        tests = [Number(BOOL, flag) for flag in sorted(flags)] + [
            compare(code, relation, it, constant(end))
            for it, case in pairs
            for relation, end in ((">=", case.low), ("<=", case.high))
            if is_int(it.kind) and not code.is_within(it.form, case.low, case.high)
        ]
        guard = reduce(partial(logical, code, "&"), tests, constant(True))
        with code.into([], guard.implies[True]) as block:
            other = _in_case(code, how, pairs, result.kind)
            found += [code.cases(other)[0]._replace(flags=flags)] if other else []
            if other and symbol in ("~", "<<") and limits(other.kind)[1] < MAX_INT:
                differs = compare(code, "!=", other, result)
                fail_on_overflow(code, code.text(differs), other.kind)
            differs_in_kind = bool(other and is_bool(other.kind) != is_bool(result.kind))
            if differs_in_kind and symbol in ("~", "+"):
                message = (
                    f"`{symbol}` differs for Python's and NumPy's truth values, and this may be "
                    f"either\nhelp: use `int(...)`, or `{'|' if symbol == '+' else 'not'}`"
                )
                if not flags:
                    raise Refusal(message)
                code.fail_if("true", TypeError, message)
        is_checked_alike = other and is_wide(result.kind) and limits(other.kind) == limits(INT)
        if has_check(block) and not is_checked_alike:
            code.emit(f"if {code.text(guard)} {{")
            code.block.append(block)
            code.emit("}")
    return replace(result, also=other_cases(result.kind, found))


def _flags(cases: tuple[Case, ...]) -> frozenset[str]:
    return frozenset[str]().union(*(case.flags for case in cases))


def _in_case(
    code: Code, how: Callable[..., Number], operands: list[tuple[Number, Case]], kind: Kind
) -> Number | None:
    """The result for operands of other types, with the checks that it fits in `kind` too."""
    try:
        values = (
            convert(code, constant(case.low) if case.low == case.high else it, case.kind)
            for it, case in operands
        )
        result = how(*values)
        if result.known is not None:
            code.text(convert(code, constant(int(result.known)), kind))
        elif limits(result.kind) != limits(kind):
            convert(code, result, kind)
    except Refusal as refusal:
        cause = str(refusal).split("\n")[0]
        message = f"with the type that an operand has on one path: {cause}"
        code.fail_if("true", OverflowError, f"{message}\nhelp: give it one type with a cast")
        return None
    return result


def _wrapped(code: Code, text: str, kind: Kind) -> Number:
    """The low bits of a result, for the types with fewer than 32."""
    low, high = limits(kind)
    if high - low < MAX_INT:
        shift = 32 - (high - low).bit_length()
        text = f"(({text} << {shift}) >> {shift})" if low else f"({text} & {high})"
    return code.make(kind, text)


def truth(code: Code, value: Number) -> Number:
    return value if is_bool(value.kind) else compare(code, "!=", value, constant(0))


def negation(value: Number) -> Number:
    if value.known is not None:
        return replace(decided(value.kind, not value.known), also=value.also)
    return replace(value, text=f"!{value.text}", implies=(value.implies[1], value.implies[0]))


def logical(code: Code, symbol: str, left: Number, right: Number) -> Number:
    """`&` or `|` of truth values. One outcome of either tells both operands."""
    telling = symbol == "&"
    both = (*left.implies[telling], *right.implies[telling])
    text = f"({code.text(left)} {symbol} {code.text(right)})"
    kind = promote(left.kind, right.kind)
    return Number(kind, text, implies=((), both) if telling else (both, ()))


def verdict(code: Code, symbol: str, left: Number, right: Number) -> Number:
    """A comparison, which gives Python's `bool` only for Python's numbers."""
    cases: list[Case] = []
    for pair in itertools.product(code.cases(left), code.cases(right)):
        kind = promote(pair[0].kind, pair[1].kind)
        is_weak = all(isinstance(it.kind, Weak) for it in pair)
        # `FLOAT` also stands for the float64 that NumPy makes of integers.
        kinds = [TRUTH] * is_weak + [BOOL] * (not is_weak or kind is FLOAT)
        cases += [Case(it, 0, 1, _flags(pair)) for it in kinds]
    return one_of(code, compare(code, symbol, left, right), *cases)


def compare(code: Code, symbol: str, left: Number, right: Number) -> Number:
    if are_known(left, right):
        return constant(bool(fold(_OPERATORS[symbol], left, right).known))
    left, right = (convert(code, it, INT) if is_bool(it.kind) else it for it in (left, right))
    if is_float(left.kind) or is_float(right.kind):
        kind = promote(left.kind, right.kind)
        a, b = (code.text(convert(code, it, kind)) for it in (left, right))
        return Number(BOOL, f"({a} {symbol} {b})")
    for fixed, other in (left, right), (right, left):
        low, high = limits(other.kind)
        if fixed.known is not None and not low <= int(fixed.known) <= high:
            pair = (int(fixed.known), 0) if fixed is left else (0, int(fixed.known))
            return constant(_OPERATORS[symbol](*pair))
    left = convert(code, left, right.kind) if left.known is not None else left
    right = convert(code, right, left.kind) if right.known is not None else right
    a, b = code.text(left), code.text(right)
    text = f"({a} {symbol} {b})"
    if code.kir_type(left.kind) != code.kir_type(right.kind):
        # Integers compare by value, and a negative one is below every `uint32`.
        signed, pair = (a, (-1, 0)) if code.kir_type(left.kind) == "i32" else (b, (0, -1))
        outcome = code.text(constant(_OPERATORS[symbol](*pair)))
        text = f"select({signed} < 0, {outcome}, u32({a}) {symbol} u32({b}))"
    return Number(BOOL, text, implies=_implications(code, symbol, left.form - right.form))


def _implications(code: Code, symbol: str, difference: Linear) -> tuple[Facts, Facts]:
    above, below = difference, difference * -1
    if symbol in ("==", "!="):
        apart = [side - 1 for side in (above, below) if code.is_at_least(side, 0)]
        return (apart, [above, below]) if symbol == "==" else ([above, below], apart)
    holds = {">": above - 1, ">=": above, "<": below - 1, "<=": below}[symbol]
    return [holds * -1 - 1], [holds]


def negate(code: Code, value: Number) -> Number:
    if value.also:
        return on_each_path(code, "-", partial(negate, code), value)
    if value.known is not None:
        return fold(operator.neg, value)
    if is_float(value.kind):
        return Number(value.kind, f"(-{value.text})")
    if value.kind == BOOL:
        raise Refusal("NumPy doesn't negate truth values\nhelp: use `int(...)` or `not`")
    return binary(code, "-", constant(0), value)


def invert(code: Code, value: Number) -> Number:
    if value.also:
        return on_each_path(code, "~", partial(invert, code), value)
    if value.kind is TRUTH:
        value = convert(code, value, INT)
    if is_bool(value.kind):
        return negation(value)
    if value.known is not None or is_float(value.kind):
        return fold(operator.invert, value if value.known is not None else constant(0.0))
    if limits(value.kind)[0] < 0:
        return Number(value.kind, f"!{value.text}", form=value.form * -1 - 1)
    return _wrapped(code, f"!{value.text}", value.kind)


def binary(code: Code, symbol: str, left: Number, right: Number, *, fits: Fits = None) -> Number:
    if left.also or right.also:
        return on_each_path(code, symbol, partial(binary, code, symbol, fits=fits), left, right)
    if are_known(left, right):
        return fold(_OPERATORS[symbol], left, right)
    left, right = (code.pin(it) if len(it.text) > _MAX_TEXT else it for it in (left, right))
    kind = promote(left.kind, right.kind)
    if is_bool(kind):
        if symbol in "&|":
            return logical(code, symbol, left, right)
        if symbol == "^":
            return Number(kind, f"({code.text(left)} != {code.text(right)})")
        if kind is not TRUTH and symbol in ("+", "*"):
            return logical(code, "|" if symbol == "+" else "&", left, right)
        if kind is not TRUTH and symbol == "-":
            raise Refusal("NumPy doesn't subtract truth values\nhelp: use `int(...)` or `^`")
        kind = INT if kind is TRUTH else np.dtype(np.int8)
    if symbol == "**":
        return _power(code, left, right, kind)
    is_real_quotient = (symbol == "/" and kind is not INT) or (symbol == "//" and is_float(kind))
    if is_real_quotient and right.known == 0:
        # llvmpipe makes anything of a division by a constant zero.
        infinity = constant(math.copysign(math.inf, right.known))
        return binary(code, "*", convert(code, left, promote(kind, FLOAT)), infinity)
    if symbol == "/" and not is_float(kind):
        return _quotient(code, left, right, raises=kind is INT)
    left, right = convert(code, left, kind), convert(code, right, kind)
    if is_float(kind):
        a, b = code.text(left), code.text(right)
        if symbol in ("//", "%"):
            return call_prelude(code, "floor_divide" if symbol == "//" else "modulo", left, right)
        if symbol not in "+-*/":
            raise Refusal(f"`{symbol}` takes integers, and this is a {kind}")
        is_unsigned = (left.is_unsigned and right.is_unsigned) or (symbol, a) == ("*", b)
        return Number(kind, f"({a} {symbol} {b})", is_unsigned=is_unsigned and symbol != "-")
    if symbol in ("//", "%"):
        result = _divide(code, symbol, left, right)
    elif symbol in ("<<", ">>"):
        result = _shift(code, symbol, left, right)
    elif symbol in "&|^":
        result = _bitwise(code, symbol, left, right)
    else:
        result = _ring(code, symbol, left, right, fits)
    return code.define(result, _OPERATORS[symbol], left, right)


def call_prelude(code: Code, name: str, *operands: Number) -> Number:
    """Calls a function of the prelude on floats of one type."""
    kind = widened(operands[0].kind)
    texts = ", ".join(code.text(convert(code, operand, kind)) for operand in operands)
    return convert(
        code, Number(kind, f"py_{name}_{code.kir_type(kind)}({texts})"), operands[0].kind
    )


def _ring(code: Code, symbol: str, left: Number, right: Number, fits: Fits) -> Number:
    """`+`, `-` or `*` of integers of one type."""
    kind = left.kind
    if symbol != "*":
        form = left.form + right.form if symbol == "+" else left.form - right.form
    elif left.known is not None or right.known is not None:
        fixed, other = (left, right) if left.known is not None else (right, left)
        form = other.form * int(fixed.known)
    else:
        form = product(code, left.form, right.form, code.facts)
    if code.is_within(form, *limits(kind)) or (fits and is_wide(kind) and fits(form)):
        return Number(kind, f"({code.text(left)} {symbol} {code.text(right)})", form=form)
    if wraps(kind):
        return code.make(kind, f"({code.text(left)} {symbol} {code.text(right)})")
    a, b = (code.text(code.pin(it)) for it in (left, right))
    result = code.pin(Number(kind, f"({a} {symbol} {b})", form=form))
    exact, (low, high) = result.text, limits(kind)
    if high < MAX_INT:
        # Even a product of two 16-bit numbers wraps to none that fits.
        overflows = f"({exact} < {low}) | ({exact} > {high})"
    elif symbol == "*":
        overflows = f"py_has_wrapped({a}, {b}, {exact})"
    else:
        overflows = f"(({a} ^ {exact}) & ({b} ^ {exact if symbol == '+' else a})) < 0"
    fail_on_overflow(code, overflows, kind)
    code.facts = (*code.facts, form - low, form * -1 + high)
    return result


def product(code: Code, left: Linear, right: Linear, facts: Facts = ()) -> Linear:
    """A new atom, whose bounds no type limits."""
    ends = [a * b for a in bounds.span(left, facts) for b in bounds.span(right, facts)]
    atom = Atom(min(ends), max(ends), left.extents | right.extents)
    code.formulas[atom] = operator.mul, left, right
    return Linear.of(atom)


def _quotient(code: Code, left: Number, right: Number, *, raises: bool) -> Number:
    """`/` of integers. Python's own raise at zero, and NumPy's give infinity."""
    is_zero = compare(code, "==", right := code.pin(right), constant(0))
    if raises and (not is_int(right.kind) or code.span(right)[0] <= 0 <= code.span(right)[1]):
        code.fail_if(code.text(is_zero), ZeroDivisionError, "division by zero")
    return call_prelude(code, "quotient", convert(code, left, FLOAT), convert(code, right, FLOAT))


def _divide(code: Code, symbol: str, left: Number, right: Number) -> Number:
    """`//` and `%`, which round down where the device rounds toward zero."""
    kind, (low, high), (least, most) = left.kind, code.span(left), code.span(right)
    if right.known is not None and not right.known:
        raise Refusal("integer division by zero")
    if least <= 0 <= most:
        right = code.pin(right)
        code.fail_if(f"{right.text} == 0", ZeroDivisionError, "integer division by zero")
    if low < 0 or least < 0:
        left, right = code.pin(left), code.pin(right)
    a, b = code.text(left), code.text(right)
    if least < 0:
        if symbol == "//" and low <= limits(kind)[0]:
            fail_on_overflow(code, f"({a} == {limits(kind)[0]}) & ({b} == -1)", kind)
        is_off = f"({a} % {b} != 0) & (({a} ^ {b}) < 0)"
        texts = {"//": f"({a} / {b} - i32({is_off}))", "%": f"({a} % {b} + {b} * i32({is_off}))"}
        return code.make(kind, texts[symbol])
    if low >= 0:
        texts = {"//": f"({a} / {b})", "%": f"({a} % {b})"}
    elif least == most and most.bit_count() == 1:
        texts = {"//": f"({a} >> {most.bit_length() - 1})", "%": f"({a} & {most - 1})"}
    else:
        sign = f"({a} % {b} >> 31)"
        texts = {"//": f"({a} / {b} + {sign})", "%": f"({a} % {b} + ({b} & {sign}))"}
    ends = [end // max(divisor, 1) for end in (low, high) for divisor in (least, most)]
    span = (min(ends), max(ends)) if symbol == "//" else (0, most - 1)
    result = code.make(kind, texts[symbol], span, left, right)
    return replace(result, remainder_of=(left, right)) if symbol == "%" else result


def _shift(code: Code, symbol: str, left: Number, count: Number) -> Number:
    kind, (low, high), (least, most) = left.kind, code.span(left), code.span(count)
    if most < 0:
        raise Refusal("the count of this shift is negative")
    left, count = code.pin(left), code.pin(count)
    a, b = code.text(left), code.text(count)
    if least < 0:
        code.fail_if(f"{b} < 0", ValueError, "the count of this shift is negative")
    # The device knows no counts beyond 31, and a number's type follows from its suffix.
    a = f"{code.kir_type(kind)}({a})" if left.known is not None else a
    zero = code.text(convert(code, constant(0), kind))
    text = f"({a} {symbol} {b})" if most < 32 else f"({a} {symbol} min({b}, 31))"
    if most >= 32 and (symbol == "<<" or low >= 0):
        text = f"select({b} > 31, {zero}, {text})"
    shift = _OPERATORS[symbol]
    ends = [shift(end, min(max(by, 0), 32)) for end in (low, high) for by in (least, most)]
    if limits(kind)[0] <= min(ends) and max(ends) <= limits(kind)[1]:
        return code.make(kind, text, (min(ends), max(ends)), left)
    if not isinstance(kind, Weak) and kind.itemsize < 8:
        return _wrapped(code, text, kind)
    result = code.pin(code.make(kind, text, (min(ends), max(ends))))
    fail_on_overflow(code, f"({result.text} >> min({b}, 31)) != {a}", kind)
    return result


def _bitwise(code: Code, symbol: str, left: Number, right: Number) -> Number:
    tops = [high for low, high in map(code.span, (left, right)) if low >= 0]
    span = None
    if symbol == "&" and tops:
        span = 0, min(tops)
    elif len(tops) == 2:
        span = 0, 2 ** max(tops).bit_length() - 1
    return code.make(left.kind, f"({code.text(left)} {symbol} {code.text(right)})", span)


def _power(code: Code, base: Number, exponent: Number, kind: Kind) -> Number:
    times = exponent.known
    if times is not None and times < 0 and is_int(kind):
        if kind is not INT:
            raise Refusal("NumPy's integers have no negative powers")
        kind = FLOAT
    base = convert(code, base, kind)
    if times in (0.5, -0.5):
        if not base.is_unsigned:
            # Unlike a root, a power drops the signs of zero and of infinity.
            x, lowest = code.pin(base).text, code.text(convert(code, constant(-math.inf), kind))
            base = Number(kind, f"select(({x} < 0.0) & ({x} != {lowest}), {x}, abs({x}))")
        root = "sqrt" if times > 0 else "inverse_sqrt"
        return Number(kind, f"{root}({base.text})", is_unsigned=True)
    if times is not None and abs(times) <= _MAX_EXPONENT and times == int(times):
        base = code.pin(base)
        result = base if times else convert(code, constant(1), kind)
        for bit in bin(abs(int(times)))[3:]:
            result = code.pin(result)
            result = binary(code, "*", result, result)
            result = binary(code, "*", result, base) if bit == "1" else result
        return binary(code, "/", constant(1), result) if times < 0 else result
    exponent = code.pin(convert(code, exponent, kind))
    if is_float(kind):
        return call_prelude(code, "power", base, exponent)
    operands = f"{code.text(code.pin(base))}, {code.text(exponent)}"
    if not code.is_at_least(exponent.form, 0):
        message = "an integer has no negative powers here: make the base a float"
        code.fail_if(f"{code.text(exponent)} < 0", ValueError, message)
    if not wraps(kind):
        low, high = limits(kind)
        fail_on_overflow(code, f"py_power_overflows({operands}, {low}, {high})", kind)
    span = (0, limits(kind)[1]) if code.is_at_least(base.form, 0) and not wraps(kind) else None
    return code.make(kind, f"py_power_integer({operands})", span)


def extremum(
    code: Code, name: str, left: Number, right: Number, *, is_open: bool = False
) -> Number:
    """Python's `min` or `max`, which gives one of its operands. If open, either may beat a NaN."""
    result = _extremum(code, name, left, right, is_open or code.fast_math)
    if are_known(left, right) and not (left.also or right.also):
        return result
    return one_of(code, result, *code.cases(left), *code.cases(right))


def _extremum(code: Code, name: str, left: Number, right: Number, is_open: bool) -> Number:
    choose = min if name == "min" else max
    if are_known(left, right):
        return fold(choose, left, right)
    kind = join_kinds(left.kind, right.kind)
    if is_bool(kind):
        return logical(code, "&" if name == "min" else "|", left, right)
    left, right = convert(code, left, kind), convert(code, right, kind)
    text = f"{name}({code.text(left)}, {code.text(right)})"
    if is_float(kind):
        return Number(kind, text) if is_open else call_prelude(code, name, left, right)
    low, high = map(choose, code.span(left), code.span(right))
    return code.define(code.make(kind, text, (low, high), left, right), choose, left, right)


def absolute(code: Code, value: Number) -> Number:
    if value.also:
        return on_each_path(code, "abs", partial(absolute, code), value)
    if value.kind is TRUTH:
        return convert(code, value, INT)
    if value.known is not None:
        return fold(abs, value)
    if is_float(value.kind):
        return Number(value.kind, f"abs({value.text})", is_unsigned=True)
    low, high = code.span(value)
    if low >= 0:
        return value
    if low <= limits(value.kind)[0]:
        if wraps(value.kind):
            return code.make(value.kind, f"abs({value.text})")
        value = code.pin(value)
        fail_on_overflow(code, f"{value.text} == {limits(value.kind)[0]}", value.kind)
    result = code.make(value.kind, f"abs({value.text})", (0, max(-low, high)), value)
    return code.between(result, value.form, value.form * -1)
