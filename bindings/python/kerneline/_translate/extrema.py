"""Float extrema that the iterations of a `forall` find together.

What the device's `min` and `max` make of a NaN is open. So no NaN is offered to them, and each
target has a mark that says whether it ends as a NaN.
"""

import math
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from . import arrays
from .arithmetic import convert
from .code import Access, Block, Code
from .values import Kind, Memory, Number, Refusal, Shared, View, constant, is_float


class Nan(Enum):
    """What an update does with a NaN."""

    STAYS = auto()
    """The target's stays, and the operand's is passed over."""
    SPREADS = auto()
    YIELDS = auto()
    REPLACES = auto()
    """The operand's wins, until the next update."""


class Extremum(NamedTuple):
    function: object
    direction: str
    nan: Nan


EXTREMA = {
    "min": Extremum(min, "min", Nan.STAYS),
    "max": Extremum(max, "max", Nan.STAYS),
    "minimum": Extremum(np.minimum, "min", Nan.SPREADS),
    "maximum": Extremum(np.maximum, "max", Nan.SPREADS),
    "fmin": Extremum(np.fmin, "min", Nan.YIELDS),
    "fmax": Extremum(np.fmax, "max", Nan.YIELDS),
    # As in `best = max(x, best)`.
    "rmin": Extremum(min, "min", Nan.REPLACES),
    "rmax": Extremum(max, "max", Nan.REPLACES),
}
_FORGETS = Nan.YIELDS, Nan.REPLACES


@dataclass
class _Marks:
    name: str
    updates: list[Extremum] = field(default_factory=list)

    @property
    def forgetting(self) -> Extremum | None:
        return next((it for it in self.updates if it.nan in _FORGETS), None)

    @property
    def spreads(self) -> bool:
        return any(it.nan is Nan.SPREADS for it in self.updates)

    @property
    def is_unordered(self) -> bool:
        """Whether the marks are right in any order of the updates."""
        habits = {(it.direction, it.nan in _FORGETS) for it in self.updates}
        return not self.forgetting or len(habits) == 1


def is_open(code: Code, kind: Kind, extremum: Extremum) -> bool:
    """Whether the device's own update will do."""
    return not is_float(kind) or (code.fast_math and extremum.function in (min, max))


class SharedExtrema:
    """Those of one `forall`, which is translated again until they suit all of its accesses."""

    def __init__(self, code: Code) -> None:
        self._code = code
        self._contended: set[Memory] = set()
        """The arrays whose elements only seemed to be an iteration's own."""
        self._mixed: set[Memory] = set()
        """Those that can't have marks."""
        self._owned: set[Memory] = set()
        self._marks: dict[Memory | Shared, _Marks] = {}

    def claim(self, element: View) -> bool:
        """Whether an iteration may take an element for its own, and just load and store it."""
        if element.memory in self._contended or not arrays.is_own(self._code, element):
            return False
        self._owned.add(element.memory)
        return True

    def update_variable(self, shared: Shared, extremum: Extremum, value: Number) -> None:
        mark = self._mark(shared, "is_nan", extremum)
        if not self._marks[shared].is_unordered:
            raise Refusal(
                "these extrema treat a NaN in different ways, so the result depends on the order "
                "of the iterations\nhelp: use the same one in each update"
            )
        is_marked = _may_be_nan(shared.first) or extremum.nan is Nan.SPREADS
        operand = self._offer(extremum, value, shared.slot.kind, mark if is_marked else "")
        arrays.update(self._code, shared.slot, extremum.direction, operand)

    def update_element(self, element: View, extremum: Extremum, value: Number) -> None:
        code, memory = self._code, element.memory
        if memory in self._mixed:
            return self._update_checked(element, extremum, value)
        place = arrays.place(code, element, is_write=True)
        mark = self._mark(memory, f"{memory.name}_is_nan", extremum) + place[len(memory.name) :]
        operand = self._offer(extremum, value, memory.dtype, mark)
        return arrays.update(code, code.make(memory.dtype, place), extremum.direction, operand)

    def _mark(self, target: Memory | Shared, name: str, extremum: Extremum) -> str:
        if target not in self._marks:
            self._marks[target] = _Marks(self._code.name(name))
        self._marks[target].updates.append(extremum)
        return self._marks[target].name

    def _offer(self, extremum: Extremum, value: Number, kind: Kind, mark: str) -> Number:
        """Marks what an operand does to its target, and gives it as the device may take it."""
        code, operand = self._code, self._code.pin(convert(self._code, value, kind))
        is_nan = f"is_nan({code.text(operand)})" if _may_be_nan(value) else "false"
        if mark and extremum.nan in _FORGETS:
            code.emit(f"unless {is_nan} {{ {mark} = 0; }}")
        if not _may_be_nan(value):
            return operand
        if mark and extremum.nan is Nan.SPREADS:
            code.emit(f"if {is_nan} {{ {mark} = 1; }}")
        if extremum.nan is Nan.REPLACES:
            name = extremum.direction
            message = (
                f"with a NaN, this depends on the order of the iterations\nhelp: `{name}(best, x)` "
                f"passes over a NaN in `x`, and `np.{name}imum` keeps it"
            )
            code.fail_if(is_nan, ValueError, message)
        idle = self._idle(extremum, kind)
        return Number(kind, f"select({is_nan}, {idle}, {code.text(operand)})")

    def _idle(self, extremum: Extremum, kind: Kind) -> str:
        return self._literal(math.inf if extremum.direction == "min" else -math.inf, kind)

    def _literal(self, number: float, kind: Kind) -> str:
        return self._code.text(convert(self._code, constant(number), kind))

    def _update_checked(self, element: View, extremum: Extremum, value: Number) -> None:
        """Other accesses to the array would miss its marks, so a NaN that needs one fails."""
        code, dtype, value = self._code, element.memory.dtype, self._code.pin(value)
        operand = self._offer(extremum, value, dtype, "")
        old = arrays.atomic(code, f"atomic_{extremum.direction}", element, operand)
        lost = [old, value] if extremum.nan is Nan.SPREADS and _may_be_nan(value) else [old]
        message = (
            f"this can't keep a NaN in `{element.parameter or element.memory.name}`, which the "
            "`forall` also uses in other ways\nhelp: find the extremum in a variable, or in a "
            "`forall` of its own"
        )
        code.fail_if(" | ".join(f"is_nan({code.text(it)})" for it in lost), ValueError, message)

    def has_settled(self, accesses: list[Access]) -> bool:
        """Whether the `forall`'s accesses allow the updates as they were translated."""
        before = len(self._contended), len(self._mixed)
        for memory in self._owned:
            writes = (it.view for it in accesses if it.view.memory is memory and it.is_write)
            if len(set(map(self._counted_axes, writes))) > 1:
                self._contended.add(memory)
        for target, marks in self._marks.items():
            if isinstance(target, Memory) and target not in self._owned:
                uses = sum(it.view.memory is target for it in accesses)
                if uses > len(marks.updates) or not marks.is_unordered:
                    self._mixed.add(target)
        return before == (len(self._contended), len(self._mixed))

    def _counted_axes(self, element: View) -> frozenset[tuple[int, str]]:
        counters = self._code.counters
        return frozenset((axis, it.text) for axis, it in element.fixed if it.text in counters)

    def restart(self) -> None:
        self._owned, self._marks = set(), {}

    def surround(self, before: Block) -> None:
        """Sets the marks in a block before the `forall`, and applies them here."""
        for target, marks in self._marks.items():
            if isinstance(target, Memory):
                self._surround_array(target, marks, before)
            elif _may_be_nan(target.first) or marks.spreads:
                self._surround_variable(target, marks, before)

    def _surround_variable(self, shared: Shared, marks: _Marks, before: Block) -> None:
        code, kind, name = self._code, shared.slot.kind, shared.slot.text

        def set_marked(text: str) -> None:
            code.emit(f"if {marks.name} != 0 {{ {name} = {text}; }}")

        with code.into(before):
            first = f"i32(is_nan({name}))" if _may_be_nan(shared.first) else "0"
            code.emit(f"var {marks.name} = {first};")
            if marks.forgetting:
                set_marked(self._idle(marks.forgetting, kind))
        set_marked(self._literal(math.nan, kind))

    def _surround_array(self, memory: Memory, marks: _Marks, before: Block) -> None:
        code, counters = self._code, [self._code.name("i") for _ in memory.extents]
        extents = list(map(code.text, memory.extents))
        ranges = ", ".join(f"{it} in 0..{end}" for it, end in zip(counters, extents, strict=True))
        element, mark = (f"{name}[{', '.join(counters)}]" for name in (memory.name, marks.name))

        def set_marked(text: str) -> None:
            code.emit(f"forall {ranges} {{ if {mark} != 0 {{ {element} = {text}; }} }}")

        with code.into(before):
            code.emit(f"var {marks.name}: i32[{', '.join(extents)}];")
            code.emit(f"forall {ranges} {{ {mark} = i32(is_nan({element})); }}")
            if marks.forgetting:
                set_marked(self._idle(marks.forgetting, memory.dtype))
        set_marked(self._literal(math.nan, memory.dtype))


def _may_be_nan(value: Number) -> bool:
    return is_float(value.kind) and (value.known is None or math.isnan(value.known))
