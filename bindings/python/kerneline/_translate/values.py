"""What an expression gives while translating, and NumPy's rules for the types of numbers."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, NamedTuple, TypeAlias, cast

import numpy as np

from .. import _dtypes
from .._dtypes import BOOL, F16, F32, F64, I64, MAX_INT, MIN_INT, U32, DType
from .bounds import Facts, Linear


class Refusal(Exception):
    """Why the Python at hand can't be translated. The walker adds the place."""


class Weak(Enum):
    """Python's own numbers, which take the dtype of what they meet."""

    TRUTH = "bool"
    INT = "int"
    FLOAT = "float"

    def __str__(self) -> str:
        return self.value


TRUTH, INT, FLOAT = Weak.TRUTH, Weak.INT, Weak.FLOAT
Kind: TypeAlias = Weak | DType


def kind_of(number: object) -> Kind:
    if isinstance(number, np.generic):
        return _dtypes.supported(number.dtype)
    return TRUTH if isinstance(number, bool) else INT if isinstance(number, int) else FLOAT


def is_float(kind: Kind) -> bool:
    return kind is FLOAT if isinstance(kind, Weak) else kind.kind == "f"


def is_int(kind: Kind) -> bool:
    return kind is INT if isinstance(kind, Weak) else kind.kind in "iu"


def is_bool(kind: Kind) -> bool:
    return kind is TRUTH or kind == BOOL


def wraps(kind: Kind) -> bool:
    """Whether the device's arithmetic overflows as NumPy's does. All other overflow is checked."""
    return not isinstance(kind, Weak) and is_int(kind) and kind.itemsize == 4


def is_wide(kind: Kind) -> bool:
    """Whether an integer has more bits in Python than on the device."""
    return kind is INT or kind == I64


def limits(kind: Kind) -> tuple[int, int]:
    if is_bool(kind):
        return 0, 1
    if isinstance(kind, Weak) or kind.itemsize == 8:
        return MIN_INT, MAX_INT
    bits = 8 * kind.itemsize
    return (0, 2**bits - 1) if kind.kind == "u" else (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)


def promote(one: Kind, other: Kind) -> Kind:
    """The type of a result. A float64 that no operand has is left to the kernel's float type."""
    if isinstance(one, Weak):
        one, other = other, one
    if isinstance(one, Weak):
        return FLOAT if FLOAT in (one, other) else INT if INT in (one, other) else TRUTH
    if other is INT and is_bool(one):
        return I64
    if isinstance(other, Weak):
        return FLOAT if is_float(other) and not is_float(one) else one
    result = np.promote_types(one, other)
    return FLOAT if result == F64 and F64 not in (one, other) else result


def join_kinds(one: Kind, other: Kind) -> Kind:
    """A type that holds the values of both."""
    kind = promote(one, other)
    is_narrow = is_int(kind) and limits(kind)[1] < MAX_INT
    return INT if is_narrow and (one is INT or other is INT) else kind


class Case(NamedTuple):
    """A type that Python may give a number, and the range of its values in that type."""

    kind: Kind
    low: int
    high: int
    flags: frozenset[str] = frozenset()
    """Variables that are all true if the number has this type."""


def other_cases(kind: Kind, cases: Iterable[Case]) -> tuple[Case, ...]:
    """The cases that a type holds without being them. Of a float, only weakness matters."""
    if is_float(kind):
        cases = (Case(FLOAT, 0, 0, it.flags) for it in cases if isinstance(it.kind, Weak))
    found: dict[Kind, Case] = {}
    for case in cases:
        old = found.get(case.kind, case)
        span = min(old.low, case.low), max(old.high, case.high)
        found[case.kind] = Case(case.kind, *span, old.flags & case.flags)
    return tuple(
        sorted((it for it in found.values() if it.kind != kind), key=lambda it: repr(it.kind))
    )


def widened(kind: Kind) -> Kind:
    """The type that NumPy computes a function in. Its result is rounded afterwards."""
    return F32 if kind == F16 else kind


def kir_type(kind: Kind, real: DType) -> str:
    if is_bool(kind):
        return "bool"
    if isinstance(kind, Weak):
        return "i32" if kind is INT else _dtypes.KIR_NAMES[real]
    return _dtypes.KIR_NAMES[_dtypes.stored(kind)]


def literal(number: float, kind: Kind, real: DType) -> str:
    if is_bool(kind):
        return "true" if number else "false"
    if is_int(kind):
        if not limits(kind)[0] <= number <= limits(kind)[1]:
            raise Refusal(
                f"{number} doesn't fit in the {kir_type(kind, real)} that holds this {kind}"
                "\nhelp: `np.uint32` wraps around, and a float reaches further"
            )
        return f"{int(number)}u" if kind == U32 else str(int(number))
    dtype, name = real if isinstance(kind, Weak) else kind, kir_type(kind, real)
    with np.errstate(over="ignore"):
        rounded = np.array(number, dtype)
    if not np.isfinite(rounded):
        return f"from_bits<{name}>({int(rounded.view(f'u{dtype.itemsize}')):#x})"
    return repr(float(rounded)) + ("" if dtype == F32 else name)


@dataclass(eq=False, frozen=True)
class Number:
    """A number or a truth value. Its text never reads what could change while it is in use."""

    kind: Kind
    text: str = ""
    known: Any = None
    """The value, if it is a constant. That has no text until its use gives it a type."""
    form: Linear = field(default_factory=lambda: Linear(0))
    """Of an integer: what it equals."""
    implies: tuple[Facts, Facts] = ((), ())
    """Of a truth value: what follows if it is false, and if it is true."""
    remainder_of: tuple["Number", "Number"] | None = None
    """The dividend and the divisor, if this is the result of `%`."""
    also: tuple[Case, ...] = ()
    """The types that it has in Python on other paths, as after `s = 0` and `s += a[i]`."""
    is_unsigned: bool = False
    """Of a float: whether it is surely neither negative nor -0."""


def constant(number: float | np.generic) -> Number:
    kind = kind_of(number)
    known: Any = number
    if kind is INT or kind is FLOAT:
        known = int(known) if kind is INT else float(known)
    if is_float(kind):
        return Number(kind, known=known, is_unsigned=not np.signbit(known))
    return Number(kind, known=known, form=Linear(int(known)))


@dataclass(eq=False)
class Memory:
    """An array of the `.kir` text."""

    name: str
    dtype: DType
    extents: tuple[Number, ...]
    is_written: bool = False
    is_private: bool = False
    """Whether each iteration has its own."""
    is_wrapped: bool = False
    """Whether one of its indices may count from the end, or is taken modulo a length."""


@dataclass(frozen=True)
class View:
    """An array, or a part of it such as a row."""

    memory: Memory
    axes: tuple[int, ...]
    """The axes of the memory that are left, in the view's order."""
    fixed: tuple[tuple[int, Number], ...] = ()
    """The index along each of the others."""
    parameter: str = ""
    """Which parameter it came through, since one array may be passed twice."""

    @property
    def shape(self) -> tuple[Number, ...]:
        return tuple(self.memory.extents[axis] for axis in self.axes)


COMPLEX = ("real", "imag")
"""The fields of the tuple that stands for a complex number."""


@dataclass(frozen=True)
class Tuple:
    items: tuple["Value", ...]
    fields: tuple[str, ...] = ()
    """Those of a named tuple."""


@dataclass(eq=False, frozen=True)
class Object:
    """Anything else of the enclosing scope: a function, a module, a string, `None`."""

    value: Any

    def __eq__(self, other: object) -> bool:
        # NumPy's float64 equals `None`.
        is_alike = isinstance(other, Object) and type(other.value) is type(self.value)
        return is_alike and bool(cast(Object, other).value == self.value)


@dataclass(frozen=True)
class Unset:
    """A variable without a value."""

    why: str = "has no value here"


@dataclass(frozen=True)
class Unsure:
    """A variable that has a value on some paths only."""

    value: "Value"
    is_set: Number


@dataclass(eq=False)
class Shared:
    """A variable that the iterations of a `forall` update together."""

    slot: Number
    first: Number
    """Its value before the `forall`."""
    arrive: Callable[[Number], None]
    """Takes note of what an update may leave."""
    family: str = ""
    """The operator that all of its updates must commute with."""


Value: TypeAlias = Number | View | Tuple | Object | Unset | Unsure | Shared
NOTHING = Object(None)


def is_complex(value: Value) -> bool:
    return isinstance(value, Tuple) and value.fields is COMPLEX


def describe(value: Value) -> str:
    match value:
        case Number(kind):
            return f"a number of type {kind}"
        case View():
            return "an array"
        case Tuple() if is_complex(value):
            return "a complex number"
        case Tuple(items):
            return f"a tuple of {len(items)}"
        case Object(None):
            return "None"
        case Object(it):
            return f"a {type(it).__name__}"
    return "no value"


def number(value: Value) -> Number:
    if isinstance(value, Number):
        return value
    advice = "\nhelp: a kernel computes with elements, so write a loop" * isinstance(value, View)
    raise Refusal(f"expected a number, found {describe(value)}{advice}")


def integer(value: Value) -> Number:
    if not is_int(number(value).kind):
        raise Refusal(f"expected an integer, found {describe(value)}")
    return number(value)


def array(value: Value) -> View:
    if not isinstance(value, View):
        raise Refusal(f"expected an array, found {describe(value)}")
    return value
