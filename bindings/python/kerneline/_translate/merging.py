"""Where paths meet, after a branch or at the head of a loop.

Between such places each value is immutable, so a Python variable may change its type freely.
At one, a variable of the `.kir` text carries it, in a type that holds what every path brings.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple, TypeAlias, cast

from .._dtypes import BOOL, F64
from .._errors import Origin
from .arithmetic import convert
from .code import WORD, Block, Code
from .values import (
    COMPLEX,
    FLOAT,
    Case,
    Kind,
    Number,
    Object,
    Refusal,
    Shared,
    Tuple,
    Unset,
    Unsure,
    Value,
    View,
    constant,
    is_int,
    join_kinds,
    limits,
    number,
    other_cases,
)


class _Numbers(NamedTuple):
    kind: Kind
    low: int
    high: int
    also: tuple[Case, ...]

    @property
    def cases(self) -> tuple[Case, ...]:
        return Case(self.kind, self.low, self.high), *self.also


class _Tuples(NamedTuple):
    items: tuple["Shape", ...]
    fields: tuple[str, ...]


class _Maybe(NamedTuple):
    shape: "Shape"


class _Part(NamedTuple):
    """A row, or another part of an array. Its indices are numbers like any other."""

    whole: View
    axes: tuple[int, ...]
    indices: "Shape"


Shape: TypeAlias = _Numbers | _Tuples | _Part | _Maybe | View | Object | Unset | Shared
"""What is known of all the values that meet."""


def shape_of(code: Code, value: Value) -> Shape:
    match value:
        case Number(kind):
            return _Numbers(kind, *code.span(value), tuple(Case(*it[:3]) for it in value.also))
        case Tuple(items, fields):
            return _Tuples(tuple(shape_of(code, item) for item in items), fields)
        case Unsure(inner):
            return _Maybe(shape_of(code, inner))
        case View(fixed=[_, *_]):
            axes = tuple(axis for axis, _ in value.fixed)
            return _Part(replace(value, fixed=()), axes, shape_of(code, _indices(value)))
    return value


def _indices(part: View) -> Tuple:
    return Tuple(tuple(index for _, index in part.fixed))


def join(name: str, one: Shape, other: Shape) -> Shape:
    match one, other:
        case _Numbers(), _Numbers():
            kind = join_kinds(one.kind, other.kind)
            span = min(one.low, other.low), max(one.high, other.high)
            return _Numbers(kind, *span, other_cases(kind, one.cases + other.cases))
        case (_Numbers() as real, _Tuples() as pair) | (_Tuples() as pair, _Numbers() as real) if (
            pair.fields is COMPLEX
        ):
            return join(name, pair, _Tuples((real, real), COMPLEX))
        case _Tuples(), _Tuples() if len(one.items) == len(other.items):
            pairs = zip(one.items, other.items, strict=True)
            return _Tuples(tuple(join(name, *pair) for pair in pairs), one.fields)
        case _Part(), _Part() if one[:2] == other[:2]:
            return one._replace(indices=join(name, one.indices, other.indices))
        case (Unset() as unset, rest) | (rest, Unset() as unset):
            return unset if isinstance(rest, View | _Part | Object | Unset) else _maybe(rest)
        case (_Maybe(inner), rest) | (rest, _Maybe(inner)):
            return _maybe(join(name, inner, rest))
    if one == other:
        return one
    if isinstance(one, View | _Part) and isinstance(other, View | _Part):
        raise Refusal(
            f"{name} must be the same array on every path"
            "\nhelp: to swap two arrays, write both sweeps in the loop, or copy with `a[:] = b`"
        )
    raise Refusal(f"{name} must be a number on every path, or a tuple of the same length")


def _maybe(shape: Shape) -> _Maybe:
    return shape if isinstance(shape, _Maybe) else _Maybe(shape)


def _signed(case: Case) -> Case:
    low, high = limits(case.kind) if is_int(case.kind) else (-1, 1)
    return Case(case.kind, 0 if case.low >= 0 else low, high)


def _widen(shape: Shape, has_cases: bool) -> Shape:
    """Keeps only the sign of numbers, so that a loop's shapes settle at once."""
    match shape:
        case _Numbers(also=also):
            also = tuple(it if it.low == it.high else _signed(it) for it in also)
            return _Numbers(*_signed(shape.cases[0])[:3], also * has_cases)
        case _Tuples(items):
            return shape._replace(items=tuple(_widen(item, has_cases) for item in items))
        case _Maybe(inner):
            return _Maybe(_widen(inner, has_cases))
        case _Part(indices=indices):
            return shape._replace(indices=_widen(indices, has_cases))
    return shape


def settle(shapes: dict[str, Shape], before: dict[str, Shape]) -> dict[str, Shape]:
    """The shapes for the next try at a loop.

    Other cases count only once the types have settled. Until then, the 0 of `s = 0` stands for any
    of Python's integers, which `s += a[i]` never makes it.
    """
    plain = {name: _widen(shape, False) for name, shape in shapes.items()}
    if plain != {name: _widen(shape, False) for name, shape in before.items()}:
        return plain
    return {name: _widen(shape, True) for name, shape in shapes.items()}


def _slot(code: Code, name: str, shape: Shape) -> Value:
    match shape:
        case _Numbers(kind, low, high, also):
            flags = [code.name(f"{name}_is_{case.kind}") for case in also]
            code.flags.update(flags)
            also = tuple(
                Case(*it[:3], frozenset({flag})) for it, flag in zip(also, flags, strict=True)
            )
            return replace(code.make(kind, code.name(name), (low, high)), also=also)
        case _Tuples(items, fields):
            return Tuple(tuple(_slot(code, name, item) for item in items), fields)
        case _Maybe(inner):
            return Unsure(_slot(code, name, inner), Number(BOOL, code.name(f"has_{name}")))
        case _Part(whole, axes, indices):
            slots = map(number, cast(Tuple, _slot(code, name, indices)).items)
            return replace(whole, fixed=tuple(zip(axes, slots, strict=True)))
    return shape


def _moves(slot: Value, value: Value) -> Iterator[tuple[Number, Number | None]]:
    """Each variable of a slot, with what it gets of a value."""
    match slot, value:
        case Number(), _:
            yield slot, value if isinstance(value, Number) else None
            for case in slot.also:
                yield Number(BOOL, min(case.flags)), _may_be(value, case.kind)
        case Tuple(), Number():
            yield from _moves(slot, Tuple((value, constant(0))))
        case Tuple(items), _:
            for at, item in enumerate(items):
                yield from _moves(item, value.items[at] if isinstance(value, Tuple) else value)
        case View(), _:
            yield from _moves(_indices(slot), _indices(value) if isinstance(value, View) else value)
        case Unsure(), Unsure():
            yield from _moves(slot.value, value.value)
            yield slot.is_set, value.is_set
        case Unsure(), _:
            yield from _moves(slot.value, value)
            yield slot.is_set, constant(not isinstance(value, Unset))


def _may_be(value: Value, kind: Kind) -> Number | None:
    if not isinstance(value, Number):
        return None
    own = Case(value.kind, 0, 0)
    cases = other_cases(F64, (own, *value.also)) if kind is FLOAT else (own, *value.also)
    found = [" & ".join(sorted(case.flags)) or "true" for case in cases if case.kind == kind]
    return Number(BOOL, found[0] if found else "false")


def declare(code: Code, name: str, shape: Shape, first: Value) -> Value:
    slot = _slot(code, name, shape)
    for variable, value in _moves(slot, first):
        start = f" = {code.text(convert(code, value, variable.kind))}" if value else ""
        code.emit(
            f"var {variable.text}: {code.kir_type(variable.kind)}{start};", sets=variable.text
        )
    return slot


class _Path(NamedTuple):
    end: Block
    origin: Origin
    values: dict[str, Value]
    shapes: dict[str, Shape]


class Merge:
    """The paths that lead to one place."""

    def __init__(self, code: Code) -> None:
        self.code = code
        self.paths: list[_Path] = []

    def arrive(self, values: dict[str, Value]) -> None:
        """Adds the path that ends here."""
        shapes = {name: shape_of(self.code, value) for name, value in values.items()}
        self.paths.append(_Path(self.code.reserve(), self.code.origin, values, shapes))

    def shapes(self, *others: dict[str, Shape]) -> dict[str, Shape]:
        first, *rest = [*others, *(path.shapes for path in self.paths)]
        for shapes in rest:
            first = {name: join(f"`{name}`", first[name], shapes[name]) for name in first}
        return first

    def connect(self, slots: dict[str, Value]) -> None:
        """Ends each path by assigning all slots at once."""
        code, origin = self.code, self.code.origin
        for path in self.paths:
            code.origin = path.origin
            with code.into(path.end):
                moves = [
                    (variable.text, convert(code, value, variable.kind))
                    for name, slot in slots.items()
                    for variable, value in _moves(slot, path.values[name])
                    if value and value.text != variable.text
                ]
                for at, (variable, value) in enumerate(moves):
                    if {earlier for earlier, _ in moves[:at]} & set(WORD.findall(value.text)):
                        moves[at] = variable, code.let(value)
                for variable, value in moves:
                    code.emit(f"{variable} = {code.text(value)};", sets=variable)
        code.origin = origin

    def finish(self, before: Block) -> dict[str, Value]:
        """The values after a branch. Their variables are declared in a block before it."""
        with self.code.into(before):
            shapes = self.shapes().items()
            slots = {name: declare(self.code, name, shape, Unset()) for name, shape in shapes}
        for name, slot in slots.items():
            values = [path.values[name] for path in self.paths]
            if isinstance(slot, Number) and all(is_int(number(it).kind) for it in values):
                self.code.between(slot, *(number(it).form for it in values))
        self.connect(slots)
        return slots
