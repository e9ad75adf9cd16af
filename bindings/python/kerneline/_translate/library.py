"""The built-in, `math`, NumPy and Kerneline functions that a kernel may call.

Each takes the code, then the call's arguments. Where all are constants, Python computes the result.
"""

import itertools
import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any, TypeAlias

import numpy as np

from .. import _dtypes, _language
from .._dtypes import BOOL, F32, MAX_EXTENT, MAX_INT, MIN_INT, U32, DType
from . import arithmetic, arrays, complex_numbers, helpers, iteration, prelude
from .arithmetic import binary, call_prelude, compare, convert, extremum, negation, one_of, truth
from .bounds import Atom, Linear
from .code import GROUPS, Code
from .values import (
    FLOAT,
    INT,
    NOTHING,
    TRUTH,
    Case,
    Kind,
    Number,
    Object,
    Refusal,
    Tuple,
    Value,
    View,
    Weak,
    array,
    constant,
    describe,
    integer,
    is_complex,
    is_float,
    is_int,
    is_wide,
    join_kinds,
    limits,
    number,
    promote,
)

Function: TypeAlias = Callable[..., Value]

_IN_PRELUDE = (
    *("sinh", "tanh", "asinh", "atanh", "expm1", "log1p", "cbrt", "erf", "erfc"),
    *("atan2", "hypot", "copysign", "fmod"),
)


def _floats(code: Code, is_numpy: bool, *values: Value) -> list[Number]:
    """`math` computes in Python's floats, and NumPy in the type of the arguments."""
    numbers = [number(value) for value in values]
    kind = promote(reduce(promote, (it.kind for it in numbers)), FLOAT) if is_numpy else FLOAT
    return [convert(code, it, kind) for it in numbers]


def _elementary(name: str, is_numpy: bool) -> Function:
    def unary(code: Code, x: Value, /) -> Number:
        [value] = _floats(code, is_numpy, x)
        if name == "sqrt" or (name in prelude.NATIVE and code.kir_type(value.kind) == "f32"):
            return Number(value.kind, f"{name}({code.text(value)})")
        if name in ("sin", "cos", "tan") and code.kir_type(value.kind) == "f64":
            angle = (value := code.pin(value)).text
            is_far = f"(abs({angle}) > {prelude.MAX_ANGLE}) & !is_inf({angle})"
            code.fail_if(is_far, OverflowError, "a kernel takes angles of up to 2**48")
        return call_prelude(code, name, value)

    def of_two(code: Code, x: Value, y: Value, /) -> Number:
        return call_prelude(code, name, *_floats(code, is_numpy, x, y))

    return of_two if name in ("atan2", "hypot", "copysign", "fmod") else unary


def _log(code: Code, x: Value, base: Value | None = None, /) -> Number:
    logs = [number(_elementary("log", False)(code, it)) for it in (x, base) if it is not None]
    return reduce(partial(binary, code, "/"), logs)


def _rounding(name: str, to_int: bool) -> Function:
    def rounded(code: Code, x: Value, /) -> Number:
        value = number(x)
        if is_float(value.kind):
            value = Number(value.kind, f"{name}({value.text})")
        return convert(code, value, INT) if to_int else value

    return rounded


def _round(to_int: bool) -> Function:
    def rounded(code: Code, x: Value, digits: Value = NOTHING, /) -> Value:
        if digits == NOTHING:
            return _rounding("round_even", to_int)(code, x)
        if not is_float(number(x).kind):
            raise Refusal("a kernel rounds only floats to a number of digits")
        scale = binary(code, "**", constant(10.0), integer(digits))
        whole = _rounding("round_even", False)(code, binary(code, "*", number(x), scale))
        return binary(code, "/", number(whole), scale)

    return rounded


def _classify(template: str, for_integers: bool) -> Function:
    def test(code: Code, x: Value, /) -> Number:
        value = code.pin(number(x))
        is_needed = is_float(value.kind)
        return Number(TRUTH, template.format(value.text)) if is_needed else constant(for_integers)

    return test


def _operator(symbol: str) -> Function:
    return lambda code, x, y, /: binary(code, symbol, number(x), number(y))


def _scaled(factor: float, is_numpy: bool) -> Function:
    return lambda code, x, /: binary(code, "*", _floats(code, is_numpy, x)[0], constant(factor))


def _logical(symbol: str) -> Function:
    return lambda code, x, y, /: binary(code, symbol, *(truth(code, number(it)) for it in (x, y)))


def _items(values: tuple[Value, ...]) -> list[Number]:
    items = values[0].items if len(values) == 1 and isinstance(values[0], Tuple) else values
    if not items:
        raise Refusal("this needs at least one number")
    return [number(item) for item in items]


def _extremum(name: str) -> Function:
    return lambda code, *values: reduce(partial(extremum, code, name), _items(values))


def _promoted(code: Code, result: Number, left: Value, right: Value) -> Number:
    """A choice of NumPy's, which first gives both numbers one type."""
    pairs = itertools.product(*(code.cases(number(it)) for it in (left, right)))
    kinds = (_as_numpy(promote(one.kind, other.kind)) for one, other in pairs)
    low, high = code.span(result)
    cases = (Case(it, max(low, limits(it)[0]), min(high, limits(it)[1])) for it in kinds)
    return one_of(code, result, *cases)


def _numpy_extremum(name: str, code: Code, x: Value, y: Value, /) -> Number:
    """`np.minimum`, `np.fmin` and the like, by their names."""
    operands = [code.pin(it) if is_float(it.kind) else it for it in map(number, (x, y))]
    result = extremum(code, "min" if "min" in name else "max", *operands, is_open=True)
    for own, other in operands, operands[::-1]:
        # What the device's `min` makes of a NaN is open.
        result = _if_nan(code, own, other if name[0] == "f" else own, result)
    return _promoted(code, result, x, y)


def in_one_type(code: Code, left: Number, right: Number) -> list[Number]:
    """The operands of a ufunc, which refuses a Python integer that the other's type can't hold."""
    return [_beside(code, left, right), _beside(code, right, left)]


def _beside(code: Code, value: Number, other: Number) -> Number:
    for own, given in itertools.product(code.cases(value), code.cases(other)):
        low, high = limits(given.kind)
        is_narrower = is_int(given.kind) and not is_wide(given.kind)
        if own.kind is INT and is_narrower and not low <= own.low <= own.high <= high:
            if not value.text and MIN_INT <= value.known <= MAX_INT:
                # As a constant, it would be refused even where it is never reached.
                value = code.make(INT, f"i32({code.text(value)})")
            value = code.pin(value)
            ends = (
                compare(code, it, value, constant(end)) for it, end in (("<", low), (">", high))
            )
            tests = [*sorted(own.flags | given.flags), f"({' | '.join(map(code.text, ends))})"]
            message = f"this Python integer is out of bounds for {given.kind}"
            advice = "\nhelp: `int(...)` widens the other number"
            code.fail_if(" & ".join(tests), OverflowError, message + advice)
    return value


def _fmod(code: Code, x: Value, y: Value, /) -> Value:
    if is_float(kind := promote(number(x).kind, number(y).kind)):
        return _elementary("fmod", True)(code, x, y)
    # NumPy keeps integers, and their remainder has the sign of the dividend.
    a, b = code.pin(number(x)), code.pin(number(y))
    rest = code.pin(binary(code, "%", a, b))
    if limits(kind)[0] == 0:
        return rest
    below = [compare(code, "<", it, constant(0)) for it in (a, b)]
    is_off = binary(code, "&", binary(code, "^", *below), truth(code, rest))
    return binary(code, "-", rest, binary(code, "*", b, is_off))


def _if_nan(code: Code, value: Number, yes: Number, no: Number) -> Number:
    if not is_float(value.kind) or not value.text:
        return yes if value.known != value.known else no
    return select(code, Number(BOOL, f"is_nan({value.text})"), yes, no)


def _as_numpy(kind: Kind) -> Kind:
    return BOOL if kind is TRUTH else _dtypes.I64 if kind is INT else kind


def from_numpy(code: Code, result: Value) -> Value:
    """NumPy's functions give none of Python's own integers and truth values."""
    if not isinstance(result, Number) or is_float(result.kind):
        return result
    return one_of(
        code, result, *(it._replace(kind=_as_numpy(it.kind)) for it in code.cases(result))
    )


def _square(code: Code, x: Value, /) -> Number:
    two = np.int8(2) if number(x).kind == BOOL else 2
    return binary(code, "**", number(x), constant(two))


def _numpy_power(code: Code, x: Value, y: Value, /) -> Number:
    if number(y).known == 0.5 and number(x).kind != _dtypes.F16:
        # Unlike `**`, this takes the root, which differs at -0 and at -inf.
        return number(_elementary("sqrt", True)(code, _floats(code, True, x, y)[0]))
    return binary(code, "**", number(x), number(y))


def _sum(code: Code, values: Value, /, start: Value | None = None) -> Number:
    items = _items((values,))
    return reduce(partial(binary, code, "+"), items, number(start) if start else constant(0))


def _quantifier(symbol: str) -> Function:
    def quantify(code: Code, values: Value, /) -> Number:
        tests = (convert(code, it, TRUTH) for it in _items((values,)))
        return reduce(partial(binary, code, symbol), tests)

    return quantify


def _absolute(code: Code, x: Value, /) -> Number:
    if is_complex(x):
        return complex_numbers.absolute(code, x)
    return arithmetic.absolute(code, number(x))


def _clip(code: Code, x: Value, low: Value, high: Value, /) -> Number:
    value = number(x) if low == NOTHING else _numpy_extremum("maximum", code, x, low)
    return value if high == NOTHING else _numpy_extremum("minimum", code, value, high)


def _sign(code: Code, x: Value, /) -> Number:
    if number(x).also:
        return arithmetic.on_each_path(code, "sign", partial(_sign, code), number(x))
    value = code.pin(number(x))
    above, below = (convert(code, compare(code, it, value, constant(0)), INT) for it in "><")
    return _if_nan(code, value, value, convert(code, binary(code, "-", above, below), value.kind))


def select(code: Code, condition: Value, yes: Value, no: Value, /) -> Number:
    test, kind = truth(code, number(condition)), join_kinds(number(yes).kind, number(no).kind)
    cases: list[Case] = []
    for value, facts in zip((no, yes), test.implies, strict=True):
        with code.into(code.block, facts):
            cases += code.cases(number(value))
    arms = [convert(code, number(value), kind) for value in (yes, no)]
    text = f"select({', '.join(map(code.text, [test, *arms]))})"
    span = min(it.low for it in cases), max(it.high for it in cases)
    result = code.between(code.make(kind, text, span, *arms), *(arm.form for arm in arms))
    return one_of(code, result, *cases)


def _divmod(code: Code, x: Value, y: Value, /) -> Tuple:
    operands = code.pin(number(x)), code.pin(number(y))
    return Tuple((binary(code, "//", *operands), binary(code, "%", *operands)))


def cast(kind: Kind) -> Function:
    def converted(code: Code, x: Value, /) -> Number:
        # NumPy wraps its own integers, and refuses Python's.
        return convert(code, number(x), kind, wrap=number(x).kind is not INT)

    return converted


def _dtype(code: Code, value: Value, default: Kind) -> DType:
    if value != NOTHING:
        if not isinstance(value, Object):
            raise Refusal(f"expected a dtype, found {describe(value)}")
        try:
            default = FLOAT if value.value is float else _dtypes.supported(np.dtype(value.value))
        except TypeError as error:
            raise Refusal(str(error)) from None
    if isinstance(default, Weak):
        return code.real if default is FLOAT else BOOL if default is TRUTH else _dtypes.I64
    return default


def _extents(shape: Value) -> list[Number]:
    return [integer(item) for item in (shape.items if isinstance(shape, Tuple) else [shape])]


def _full(code: Code, shape: Value, fill_value: Value, dtype: Value = NOTHING) -> View:
    fill = number(fill_value)
    return arrays.allocate(code, _extents(shape), _dtype(code, dtype, fill.kind), fill)


def _full_like(code: Code, model: Value, /, fill_value: Value, dtype: Value = NOTHING) -> View:
    element = _dtype(code, dtype, array(model).memory.dtype)
    return arrays.allocate(code, list(array(model).shape), element, number(fill_value))


def _filled(fill: int) -> Function:
    return lambda code, shape, dtype=NOTHING: _full(code, shape, constant(float(fill)), dtype)


def _filled_like(fill: int) -> Function:
    return lambda code, model, /, dtype=NOTHING: _full_like(code, model, constant(fill), dtype)


def _array(code: Code, values: Value, /, dtype: Value = NOTHING) -> View:
    items = _items((values,))
    element = _dtype(code, dtype, reduce(promote, (item.kind for item in items)))
    view = arrays.allocate(code, [constant(len(items))], element, None)
    for at, item in enumerate(items):
        arrays.store(code, arrays.subscript(code, view, constant(at)), item)
    return view


def _atomic(name: str) -> Function:
    def operate(code: Code, target: Value, index: Value, value: Value, *new: Value) -> Number:
        element = arrays.subscript(code, array(target), index)
        return arrays.atomic(code, name, element, *map(number, (value, *new)))

    return operate


def _random(name: str) -> Function:
    def draw(code: Code, seed: Value, i: Value, j: Value | None = None) -> Number:
        words = (integer(it) for it in (seed, i, j) if it is not None)
        bits = (constant(np.uint32(int(it.known) % 2**32)) if not it.text else it for it in words)
        text = f"{name}({', '.join(map(code.text, bits))})"
        if name == "random_u32":
            return code.make(U32, text)
        return convert(code, Number(F32, text), FLOAT)

    return draw


def _prefetch(code: Code, target: Value, tile: Value = NOTHING) -> Value:
    size = "" if tile == NOTHING else f" tile {code.text(integer(tile))}"
    code.emit(f"prefetch {array(target).memory.name}{size};")
    return NOTHING


def _workgroup(code: Code) -> tuple[int, ...]:
    if code.workgroup is None:
        raise Refusal("this needs workgroups: run the kernel with `launch_over`")
    return code.workgroup


def _position(name: str) -> Function:
    def position(code: Code, axis: Value | None = None) -> Number:
        sizes, along = (*_workgroup(code), 1, 1), integer(axis).known if axis else 0
        if along not in range(3):
            raise Refusal("the axis must be the constant 0, 1 or 2")
        if name == "group_size":
            return constant(sizes[along])
        # A launch has no more invocations along an axis than an array can have elements.
        count = {"local_id": sizes[along], "group_id": MAX_EXTENT // sizes[along]}
        text, end = f"i32({name}.{'xyz'[along]})", count.get(name, MAX_EXTENT + 1)
        groups = Linear.of(Atom(0, MAX_EXTENT, parameter=GROUPS[along]))
        last = groups if name in ("group_id", "group_count") else groups * sizes[along]
        return code.between(code.make(INT, text, (0, end - 1)), Linear(0), last)

    return position


def _shared(code: Code, shape: Value, dtype: Value = NOTHING) -> View:
    _workgroup(code)
    return arrays.allocate(code, _extents(shape), _dtype(code, dtype, FLOAT), None, is_shared=True)


def _barrier(code: Code) -> Value:
    _workgroup(code)
    code.emit("barrier;")
    return NOTHING


def _functions() -> tuple[dict[Any, Function], dict[Any, Function]]:
    """Those that Python can compute for constants, and the others."""
    pure: dict[Any, Function] = {
        int: cast(INT),
        float: cast(FLOAT),
        bool: cast(TRUTH),
        min: _extremum("min"),
        max: _extremum("max"),
        round: _round(True),
        np.round: _round(False),
        np.around: _round(False),
        np.rint: _rounding("round_even", False),
        pow: _operator("**"),
        math.pow: lambda code, x, y, /: binary(code, "**", *_floats(code, False, x, y)),
        np.square: _square,
        np.negative: lambda code, x, /: arithmetic.negate(code, number(x)),
        np.logical_not: lambda code, x, /: negation(truth(code, number(x))),
        np.logical_and: _logical("&"),
        np.logical_or: _logical("|"),
        np.logical_xor: _logical("^"),
        np.power: _numpy_power,
        np.clip: _clip,
        np.sign: _sign,
    }
    for function in abs, np.abs:
        pure[function] = _absolute
    for name in "minimum", "maximum", "fmin", "fmax":
        pure[getattr(np, name)] = partial(_numpy_extremum, name)
    names = ["add", "subtract", "multiply", "divide", "floor_divide", "remainder"]
    for name, symbol in zip(names, ["+", "-", "*", "/", "//", "%"], strict=True):
        pure[getattr(np, name)] = _operator(symbol)
    for dtype in map(np.dtype, "?bBhHiIlqefd"):
        pure[dtype.type] = cast(dtype)
    for module, is_numpy in (math, False), (np, True):
        for name in "sqrt", *prelude.NATIVE, *_IN_PRELUDE:
            if hasattr(module, name):
                pure[getattr(module, name)] = _elementary(name, is_numpy)
        for name in "floor", "ceil", "trunc":
            pure[getattr(module, name)] = _rounding(name, not is_numpy)
        pure[module.fabs] = lambda code, x, /, is_numpy=is_numpy: arithmetic.absolute(
            code, _floats(code, is_numpy, x)[0]
        )
        pure[module.degrees] = _scaled(180 / math.pi, is_numpy)
        pure[module.radians] = _scaled(math.pi / 180, is_numpy)
        pure[module.isnan] = _classify("is_nan({0})", False)
        pure[module.isinf] = _classify("is_inf({0})", False)
        pure[module.isfinite] = _classify("!(is_nan({0}) | is_inf({0}))", True)
    pure[math.log], pure[np.fmod] = _log, _fmod
    pure[np.rad2deg], pure[np.deg2rad] = pure[np.degrees], pure[np.radians]
    others: dict[Any, Function] = {
        len: iteration.length,
        range: iteration.range_of,
        zip: iteration.zipped,
        enumerate: iteration.enumerated,
        reversed: iteration.backwards,
        np.ndindex: iteration.ndindex,
        _language.forall: iteration.forall,
        _language.prefetch: _prefetch,
        sum: _sum,
        any: _quantifier("|"),
        all: _quantifier("&"),
        divmod: _divmod,
        complex: complex_numbers.make,
        np.conjugate: complex_numbers.conjugate,
        _language.shared: _shared,
        _language.barrier: _barrier,
        np.where: lambda code, test, x, y, /: _promoted(code, select(code, test, x, y), x, y),
        np.array: _array,
        np.full: _full,
        np.full_like: _full_like,
    }
    for name, fill in ("zeros", 0), ("empty", 0), ("ones", 1):
        others[getattr(np, name)] = _filled(fill)
        others[getattr(np, f"{name}_like")] = _filled_like(fill)
    for name in "add", "min", "max", "exchange", "compare_exchange":
        others[getattr(_language, f"atomic_{name}")] = _atomic(f"atomic_{name}")
    for name in "random", "random_u32", "random_normal":
        others[getattr(_language, name)] = _random(name)
    for name in "global_id", "local_id", "group_id", "group_size", "group_count":
        others[getattr(_language, name)] = _position(name)
    return pure, others


PURE, OTHERS = _functions()

IN_ONE_TYPE = {
    *(np.add, np.subtract, np.multiply, np.floor_divide, np.remainder, np.fmod, np.power, np.gcd),
    *(np.minimum, np.maximum, np.fmin, np.fmax),
}
"""The ufuncs that compute in the type of an integer operand."""

WITH_LOOPS: dict[Any, Any] = {
    **{getattr(np, name): it for name, it in helpers.METHODS.items() if name != "fill"},
    np.linalg.norm: helpers.norm,
    math.gcd: helpers.gcd,
    np.gcd: helpers.gcd,
}
"""NumPy's functions of whole arrays, and others that need a loop."""

OF_ARRAYS: dict[Any, Any] = {
    sum: helpers.added,
    min: helpers.first_least,
    max: helpers.first_greatest,
}
"""What stands in for a built-in function whose one argument is a vector."""
