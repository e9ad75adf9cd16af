"""Assignments, and the updates among them that the iterations of a `forall` can share."""

import ast
from dataclasses import replace

import numpy as np

from .._dtypes import F16, F32, F64
from . import arrays, helpers
from .arithmetic import Fits, binary, convert, extremum
from .bounds import Linear
from .calls import Calls
from .code import WORD, has_check
from .expressions import SYMBOLS
from .iteration import Iteration
from .values import (
    Number,
    Object,
    Refusal,
    Shared,
    Tuple,
    Value,
    View,
    describe,
    is_bool,
    is_complex,
    join_kinds,
    number,
    widened,
)

_EXTREMA: dict[str, object] = {
    "min": min,
    "minimum": np.minimum,
    "fmin": np.fmin,
    "max": max,
    "maximum": np.maximum,
    "fmax": np.fmax,
}
# What the device does for iterations that share a number.
_SHARED_AS = {name: "min" if "min" in name else "max" for name in _EXTREMA}
_INVERSES = {"-": "+", "/": "*"}

_Update = tuple[str, ast.expr]
"""An operator or one of the extrema, and its other operand."""


class Assignments(Calls):
    def is_short_count(self, name: str, step: Value) -> bool:
        """Whether the loops around `name += step` end before it can overflow."""
        raise NotImplementedError

    def assignment(self, targets: list[ast.expr], source: ast.expr) -> None:
        [target, *others] = targets
        updates = None if others else self._as_updates(target, source)
        if updates and isinstance(target, ast.Name):
            if isinstance(self.frame.variables.get(target.id), Shared):
                for symbol, operand in updates:
                    self.update(target, symbol, operand, is_all=len(updates) == 1)
                return
            if _is_count(*updates[0]) and len(updates) == 1:
                return self.update(target, *updates[0])
        is_shared = isinstance(target, ast.Subscript) and self.code.is_parallel
        if is_shared and updates and len(updates) == 1 and not isinstance(source, ast.BoolOp):
            seen = len(self.code.accesses)
            self.update(target, *updates[0])
            # As an update, it evaluates its target once, and before the operand.
            if any(
                it.is_write and not it.view.memory.is_private for it in self.code.accesses[seen:-1]
            ):
                raise Refusal(
                    "this updates an element, and a call in it writes to an array too"
                    "\nhelp: give the call a statement of its own"
                )
            return None
        self.code.hint = target.id if isinstance(target, ast.Name) else ""
        value = self.value(source)
        for target in targets:
            self.assign(target, value)

    def _as_updates(self, target: ast.expr, source: ast.expr) -> list[_Update] | None:
        """What `source` does to the target's old value, if it starts from that."""
        if ast.unparse(source) == ast.unparse(target):
            return []
        match source:
            case ast.BinOp(left, op, right):
                symbol, operands = SYMBOLS[type(op)], [left, right]
            case ast.BoolOp(op, [left, right]):
                symbol, operands = "and" if isinstance(op, ast.And) else "or", [left, right]
            case ast.Call(
                ast.Name() | ast.Attribute(ast.Name()) as callee, [_, _, *_] as operands, []
            ):
                function = self.value(callee)
                known = (name for name, it in _EXTREMA.items() if function == Object(it))
                symbol = next(known, "")
            case _:
                return None
        commutes = symbol in ("+", "*", "&", "|", "^", *_EXTREMA)
        for at, operand in enumerate(operands if commutes else operands[: bool(symbol)]):
            if (inner := self._as_updates(target, operand)) is not None:
                return inner + [(symbol, other) for other in operands[:at] + operands[at + 1 :]]
        return None

    def assign(self, target: ast.expr, value: Value) -> None:
        with self.at(target):
            match target:
                case ast.Name(name):
                    old = self.frame.variables.get(name)
                    if isinstance(old, Shared):
                        self._set_flag(name, old, value)
                    else:
                        self.frame.variables[name] = self.named(name, value)
                case ast.Tuple(targets) | ast.List(targets):
                    items = self.unpack(value, len(targets))
                    if len(items) != len(targets):
                        raise Refusal(f"{len(items)} values can't be unpacked into {len(targets)}")
                    for part, item in zip(targets, items, strict=True):
                        self.assign(part, item)
                case ast.Subscript():
                    self._store(self._part(target), value)
                case _:
                    raise Refusal("a kernel assigns only to variables and to elements of arrays")

    def named(self, name: str, value: Value) -> Value:
        """Evaluates a value once, under the name that Python gives it."""
        match value:
            case Number(text=text) if text and (text[0] == "_" or not WORD.fullmatch(text)):
                return self.code.let(value, name)
            case Tuple(items):
                return replace(value, items=tuple(self.named(name, item) for item in items))
            case Object(Iteration(is_range=False, is_parallel=False)):
                raise Refusal("a variable can't hold an iterator\nhelp: write it in the `for`")
        return value

    def _part(self, target: ast.Subscript) -> View:
        owner, key = self.operands(target)
        if not isinstance(owner, View):
            advice = "\nhelp: `np.zeros(n)` makes an array" * isinstance(owner, Tuple)
            raise Refusal(f"a kernel can't change {describe(owner)}, or a list{advice}")
        return arrays.subscript(self.code, owner, key)

    def _store(self, part: View, value: Value) -> None:
        if not part.axes:
            arrays.store(self.code, part, number(value))
        elif isinstance(value, Tuple) and not is_complex(value):
            self._unpack_into(part, value)
        elif not isinstance(value, View):
            self.call(Object(helpers.fill), [arrays.check_part(self.code, part), number(value)], {})
        elif len(value.axes) != len(part.axes):
            raise Refusal("a kernel copies only between arrays with the same number of axes")
        else:
            # NumPy reads all of an overlapping source first.
            if value.memory is part.memory and value.axes != part.axes:
                value = self.call(Object(helpers.copy), [value], {})
            self.call(Object(helpers.assign), [arrays.check_part(self.code, part), value], {})

    def _unpack_into(self, part: View, value: Tuple) -> None:
        differs = f"{self.code.text(part.shape[0])} != {len(value.items)}"
        self.code.fail_if(differs, ValueError, f"this has no room for {describe(value)}")
        for at, item in enumerate(value.items):
            self._store(arrays.subscript(self.code, part, self.interface.lift("", at)), item)

    def update(
        self, target: ast.expr, symbol: str, operand: ast.expr, *, is_all: bool = True
    ) -> None:
        """`target <symbol>= operand`, which may be only a part of its statement."""
        code = self.code
        if isinstance(target, ast.Name):
            shared = self.frame.variables.get(target.id)
            old = shared if isinstance(shared, Shared) else self.value(target)
            if isinstance(old, Tuple) and not is_complex(old):
                raise Refusal("a kernel can't change a list\nhelp: `t = t + u` makes a new one")
            step = self.value(operand)

            def fits(_: Linear) -> bool:
                return is_all and symbol in ("+", "-") and self.is_short_count(target.id, step)

            if isinstance(old, Shared):
                return self._reduce(
                    target.id, old, _SHARED_AS.get(symbol, symbol), number(step), fits
                )
            return self.assign(target, self.operate(symbol, old, step, fits=fits))
        if not isinstance(target, ast.Subscript):
            raise Refusal("a kernel assigns only to variables and to elements of arrays")
        with self.at(target):
            element = self._part(target)
            if element.axes:
                number(element)
        memory, first, seen = element.memory, code.reserve(), len(code.accesses)
        value = number(self.value(operand))
        interferes = any(it.is_write and it.view.memory is memory for it in code.accesses[seen:])
        # An atomic would round a wider operand first.
        is_wider = (memory.dtype, value.kind) in ((F16, F32), (F16, F64), (F32, F64))
        # It would also lose the NaN that NumPy's extrema keep.
        is_lossy = is_wider or symbol in ("minimum", "maximum")
        is_alone = memory.is_private or (is_lossy and arrays.is_own(code, element))
        shared_as = _SHARED_AS.get(symbol, symbol)
        is_shared = code.is_parallel and not is_alone and not interferes
        with self.at(target):
            if is_shared and arrays.can_update(memory.dtype, shared_as, value):
                place = arrays.place(code, element, is_write=True)
                return arrays.update(code, code.make(memory.dtype, place), shared_as, value)
            with code.into(first):
                old = arrays.load(code, element)
        if symbol in _EXTREMA:
            new = self.call(Object(_EXTREMA[symbol]), [old, value], {})
        else:
            new = self.operate(symbol, old, value)
        arrays.store(code, element, number(new))

    def _reduce(self, name: str, shared: Shared, symbol: str, value: Number, fits: Fits) -> None:
        code, slot, is_choice = self.code, shared.slot, symbol in ("min", "max", "and", "or")
        if is_bool(slot.kind) and is_bool(value.kind):
            symbol = {"and": "&", "or": "|"}.get(symbol, symbol)
        _join_family(name, shared, _INVERSES.get(symbol, symbol))
        refusal = Refusal(f"the iterations of a `forall` can't all apply `{symbol}` to `{name}`")
        if symbol not in ("+", "-", "*", "/", "&", "|", "^", "min", "max"):
            raise refusal
        with code.into([]) as trial:
            if is_choice:
                result = extremum(code, "min" if symbol in ("min", "&") else "max", slot, value)
            else:
                result = binary(code, symbol, slot, value, fits=fits)
            held = replace(convert(code, result, widened(result.kind)), also=result.also)
            shared.arrive(held)
        if join_kinds(slot.kind, held.kind) != slot.kind:
            # The loop is translated again, with that type.
            return
        if not arrays.can_update(slot.kind, symbol, value):
            raise refusal
        arrays.update(code, slot, symbol, value, may_fail=has_check(trial))

    def _set_flag(self, name: str, shared: Shared, value: Value) -> None:
        if not isinstance(value, Number) or value.known is None:
            raise Refusal(
                f"`{name}` passes between iterations of the `forall`, which have no order"
                f"\nhelp: write `{name} += x` or `{name} = max({name}, x)`, or use `range`"
            )
        _join_family(name, shared, "=")
        shared.arrive(value)
        text = self.code.text(convert(self.code, value, shared.slot.kind))
        self.code.emit(f"{shared.slot.text} = {text};")


def _join_family(name: str, shared: Shared, family: str) -> None:
    shared.family = shared.family or family
    if shared.family != family:
        raise Refusal(
            f"`{name}` gets both `{shared.family}` and `{family}`, so it depends on the order of "
            "the iterations, and those of a `forall` have none\nhelp: use `range`"
        )


def _is_count(symbol: str, operand: ast.expr) -> bool:
    return symbol in ("+", "-") and isinstance(operand, ast.Constant) and operand.value == 1
