"""What a `for` can run over: counted ranges, and the item that each count gives."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from . import arrays
from .arithmetic import binary, convert, extremum, one_of, surely
from .bounds import Atom, Linear
from .code import Code
from .values import (
    INT,
    Number,
    Object,
    Refusal,
    Tuple,
    Value,
    View,
    constant,
    describe,
    integer,
    join_kinds,
    number,
)

_ZERO, _ONE = constant(0), constant(1)


@dataclass(eq=False, frozen=True)
class Range:
    start: Number
    stop: Number
    step: Number = _ONE

    def open(self, code: Code, name: str) -> tuple[Number, str]:
        """A counter, which the facts now cover, and its range as text."""
        least_step, most_step = code.span(self.step)
        ends = [self.start.form, self.stop.form - 1]
        if most_step <= 0:
            ends = [self.stop.form + 1, self.start.form]
        spans = [code.span(replace(self.start, form=end)) for end in ends]
        is_signed = least_step >= 0 or most_step <= 0
        low = spans[0][0] if is_signed else min(spans[0][0], spans[1][0] + 2)
        high = spans[1][1] if is_signed else max(spans[0][1], spans[1][1])
        counter = Linear.of(Atom(low, max(low, high), ends[0].extents | ends[1].extents, True))
        if is_signed:
            code.facts = (*code.facts, counter - ends[0], ends[1] - counter)
        name = code.name(name)
        step = "" if self.step.known == 1 else f" step {code.text(self.step)}"
        text = f"{name} in {code.text(self.start)}..{code.text(self.stop)}{step}"
        return code.between(Number(INT, name, form=counter), self.start.form, self.stop.form), text

    def trips(self, code: Code) -> Linear:
        """No fewer than its iterations."""
        (low, high), distance = code.span(self.step), self.stop.form - self.start.form
        return distance if low >= 0 else distance * -1 if high <= 0 else Linear(2**32)


@dataclass(eq=False, frozen=True)
class Iteration:
    ranges: tuple[Range, ...]
    item: Callable[[list[Number]], Value]
    is_range: bool = False
    is_parallel: bool = False


def _over(ranges: list[Range], *, is_parallel: bool = False) -> Object:
    def item(counters: list[Number]) -> Value:
        return counters[0] if len(counters) == 1 else Tuple(tuple(counters))

    return Object(Iteration(tuple(ranges), item, len(ranges) == 1, is_parallel))


def range_of(code: Code, first: Value, stop: Value | None = None, step: Value = _ONE, /) -> Object:
    ends = (_ZERO, first, step) if stop is None else (first, stop, step)
    counted = Range(*(convert(code, integer(end), INT) for end in ends))
    low, high = code.span(counted.step)
    if counted.step.known == 0:
        raise Refusal("the step of a range can't be 0")
    if low <= 0 <= high:
        code.fail_if(f"{counted.step.text} == 0", ValueError, "the step of a range can't be 0")
        # The failure shows only once the loop has ended.
        never_zero = f"({counted.step.text} + i32({counted.step.text} == 0))"
        counted = replace(counted, step=replace(counted.step, text=never_zero))
    return _over([counted])


def _ranges(code: Code, axes: tuple[Value, ...]) -> list[Range]:
    if len(axes) == 1 and isinstance(axes[0], Tuple):
        axes = axes[0].items
    found = [of(code, range_of(code, it) if isinstance(it, Number) else it) for it in axes]
    if not all(iteration.is_range for iteration in found):
        raise Refusal("expected extents or `range`s")
    return [iteration.ranges[0] for iteration in found]


def forall(code: Code, *axes: Value) -> Object:
    return _over(_ranges(code, axes), is_parallel=True)


def prange(code: Code, *ends: Value) -> Object:
    return forall(code, range_of(code, *ends))


def ndindex(code: Code, *axes: Value) -> Object:
    return Object(Iteration(tuple(_ranges(code, axes)), lambda counters: Tuple(tuple(counters))))


def length(code: Code, value: Value, /) -> Number:
    match value:
        case View() if value.axes:
            return value.shape[0]
        case Tuple(items):
            return constant(len(items))
        case Object(Iteration([counted])) if counted.step.known is not None:
            ends = (counted.stop, counted.start)[:: 1 if counted.step.known > 0 else -1]
            distance = extremum(code, "max", binary(code, "-", *ends), _ZERO)
            stride = abs(counted.step.known)
            if stride == 1:
                return distance
            rounded_up = binary(code, "+", distance, constant(stride - 1))
            return binary(code, "//", rounded_up, constant(stride))
    raise Refusal(f"{describe(value)} has no length that a kernel knows")


def item_at(code: Code, sequence: Value, key: Value) -> Value:
    """`sequence[key]`."""
    if isinstance(sequence, View):
        part = arrays.subscript(code, sequence, key)
        return part if part.axes else arrays.load(code, part)
    if not isinstance(sequence, Tuple):
        raise Refusal(f"{describe(sequence)} can't be indexed")
    if isinstance(key, Object) and isinstance(key.value, slice):
        return Tuple(sequence.items[key.value])
    index, count = code.pin(convert(code, integer(key), INT)), len(sequence.items)
    if not count or (index.known is not None and not -count <= index.known < count):
        raise Refusal(f"this index is out of range for {describe(sequence)}")
    if index.known is not None:
        return sequence.items[int(index.known)]
    if not code.is_within(index.form, 0, count - 1):
        outside = f"({index.text} < {-count}) | ({index.text} >= {count})"
        code.fail_if(outside, IndexError, f"this index is out of range for a tuple of {count}")
        index = code.pin(binary(code, "%", index, constant(count)))
    return _pick(code, sequence.items, index)


def _pick(code: Code, items: tuple[Value, ...], index: Number) -> Value:
    rows = [item for item in items if isinstance(item, Tuple)]
    if len(rows) == len(items) and len({len(row.items) for row in rows}) == 1:
        columns = zip(*(row.items for row in rows), strict=True)
        return Tuple(tuple(_pick(code, column, index) for column in columns), rows[0].fields)
    numbers = [number(item) for item in items]
    kind = numbers[0].kind
    for item in numbers:
        kind = join_kinds(kind, item.kind)
    cases = [case for item in numbers for case in code.cases(item)]
    numbers = [convert(code, item, kind) for item in numbers]
    texts = [code.text(item) for item in numbers]
    lows, highs = zip(*map(code.span, numbers), strict=True)
    if all(item.known is not None for item in numbers):
        name = code.name("items")
        code.emit(f"table {name}: {code.kir_type(kind)}[{len(texts)}] = [{', '.join(texts)}];")
        text = f"{name}[{index.text}]"
    else:
        text = texts[-1]
        for at, other in enumerate(texts[:-1]):
            text = f"select({index.text} == {at}, {other}, {text})"
    return one_of(code, code.let(code.make(kind, text, (min(lows), max(highs)))), *cases)


def of(code: Code, value: Value) -> Iteration:
    if isinstance(value, Object) and isinstance(value.value, Iteration):
        return value.value
    if not isinstance(value, View | Tuple):
        raise Refusal(f"a kernel can't loop over {describe(value)}")
    return Iteration((Range(_ZERO, length(code, value)),), lambda at: item_at(code, value, at[0]))


def _by_position(code: Code, value: Value) -> tuple[Number, Callable[[Number], Value]]:
    """The length of a sequence, and its item at a position."""
    iteration = of(code, value)
    if len(iteration.ranges) != 1:
        raise Refusal("this takes sequences with one index")
    [counted] = iteration.ranges
    if not iteration.is_range and counted.start.known == 0:
        return counted.stop, lambda position: iteration.item([position])

    def item(position: Number) -> Value:
        offset = binary(code, "*", position, counted.step, fits=surely)
        return iteration.item([binary(code, "+", counted.start, offset, fits=surely)])

    return length(code, value), item


def zipped(code: Code, first: Value, /, *others: Value, strict: Value = _ZERO) -> Object:
    counts, items = zip(*(_by_position(code, it) for it in (first, *others)), strict=True)
    shortest = counts[0]
    for count in counts[1:]:
        if number(strict).known != 0:
            differ = f"{code.text(count)} != {code.text(counts[0])}"
            code.fail_if(differ, ValueError, "these differ in length")
        shortest = extremum(code, "min", shortest, count)
    ranges = (Range(_ZERO, shortest),)
    return Object(Iteration(ranges, lambda at: Tuple(tuple(item(at[0]) for item in items))))


def enumerated(code: Code, sequence: Value, start: Value = _ZERO) -> Object:
    count, item = _by_position(code, sequence)

    def pair(at: list[Number]) -> Value:
        return Tuple((binary(code, "+", at[0], integer(start)), item(at[0])))

    return Object(Iteration((Range(_ZERO, count),), pair))


def backwards(code: Code, sequence: Value, /) -> Object:
    count, item = _by_position(code, sequence)
    last = binary(code, "-", count, _ONE)

    def mirrored(at: list[Number]) -> Value:
        return item(binary(code, "-", last, at[0]))

    return Object(Iteration((Range(_ZERO, count),), mirrored))
