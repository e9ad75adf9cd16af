"""Complex numbers, as named tuples of two floats."""

from functools import partial

from .arithmetic import binary, call_prelude, convert, negate
from .code import Code
from .values import COMPLEX, FLOAT, Number, Refusal, Tuple, Value, constant, number, promote


def make(code: Code, real: Value, imag: Value | None = None) -> Tuple:
    if imag is None:
        return make(code, *parts(real))
    kind = promote(promote(number(real).kind, number(imag).kind), FLOAT)
    return Tuple(tuple(code.pin(convert(code, number(it), kind)) for it in (real, imag)), COMPLEX)


def parts(value: Value) -> list[Number]:
    if isinstance(value, Tuple) and value.fields is COMPLEX:
        return [number(item) for item in value.items]
    return [number(value), constant(0.0)]


def conjugate(code: Code, value: Value) -> Tuple:
    real, imag = parts(value)
    return make(code, real, negate(code, imag))


def absolute(code: Code, value: Value) -> Number:
    return call_prelude(code, "hypot", *parts(make(code, value)))


def operate(code: Code, symbol: str, left: Value, right: Value) -> Value:
    (a, b), (c, d) = parts(make(code, left)), parts(make(code, right))
    add, subtract, times = (partial(binary, code, it) for it in "+-*")
    if symbol in ("+", "-") or (symbol in ("*", "/") and isinstance(right, Number)):
        by = d if symbol in "+-" else c
        return make(code, binary(code, symbol, a, c), binary(code, symbol, b, by))
    if symbol == "*":
        return make(code, subtract(times(a, c), times(b, d)), add(times(a, d), times(b, c)))
    if symbol == "/":
        # Dividing by the length twice keeps its square from overflowing.
        length = code.pin(absolute(code, right))
        direction = operate(code, "/", conjugate(code, right), length)
        return operate(code, "/", operate(code, "*", left, direction), length)
    if symbol == "**" and isinstance(right, Number) and right.known in range(1, 65):
        result = left
        for _ in range(int(right.known) - 1):
            result = operate(code, "*", result, left)
        return result
    raise Refusal("complex numbers have `+`, `-`, `*`, `/`, and small constant powers")
