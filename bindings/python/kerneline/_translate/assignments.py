"""Assignments, and the updates among them that the iterations of a `forall` can share."""

import ast
from dataclasses import replace

from .._dtypes import F16, F32, F64
from . import arrays, extrema, helpers, library
from .arithmetic import Fits, binary, convert, extremum
from .bounds import Linear
from .calls import Calls
from .code import WORD, has_check
from .expressions import SYMBOLS
from .extrema import EXTREMA, Nan, SharedExtrema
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
    is_int,
    join_kinds,
    limits,
    number,
    widened,
)

# What the device does for iterations that share a number.
_SHARED_AS = {name: it.direction for name, it in EXTREMA.items()}
_INVERSES = {"-": "+", "/": "*"}

_Update = tuple[str, ast.expr]
"""An operator or one of the extrema, and its other operand."""


class Assignments(Calls):
    extrema: SharedExtrema | None = None
    """Those of the `forall` at hand."""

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
        if is_shared and updates and _is_one_update(updates) and not isinstance(source, ast.BoolOp):
            seen = len(self.code.accesses)
            evaluated = self._update_element(target, updates)
            # As an update, it evaluates its target once, and before the operand.
            accesses = self.code.accesses[seen:evaluated]
            if any(it.is_write and not it.view.memory.is_private for it in accesses):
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
                known = (name for name, it in EXTREMA.items() if function == Object(it.function))
                symbol = next(known, "")
            case _:
                return None
        commutes = symbol in ("+", "*", "&", "|", "^", *EXTREMA)
        for at, operand in enumerate(operands if commutes else operands[: bool(symbol)]):
            if (inner := self._as_updates(target, operand)) is not None:
                earlier = [(symbol, other) for other in operands[:at]]
                if earlier and isinstance(source, ast.Call) and symbol in ("min", "max"):
                    # These prefer their first operand, and the ones before the target meet first.
                    leading = ast.copy_location(ast.Call(source.func, operands[:at], []), source)
                    earlier = [(f"r{symbol}", leading if at > 1 else operands[0])]
                return inner + earlier + [(symbol, other) for other in operands[at + 1 :]]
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
        if isinstance(target, ast.Name):
            shared = self.frame.variables.get(target.id)
            old = shared if isinstance(shared, Shared) else self.value(target)
            if isinstance(old, Tuple) and not is_complex(old):
                raise Refusal("a kernel can't change a list\nhelp: `t = t + u` makes a new one")
            step = self.value(operand)

            def fits(_: Linear) -> bool:
                return is_all and symbol in ("+", "-") and self.is_short_count(target.id, step)

            if isinstance(old, Shared):
                return self._reduce(target.id, old, symbol, number(step), fits)
            return self.assign(target, self.operate(symbol, old, step, fits=fits))
        self._update_element(target, [(symbol, operand)])
        return None

    def _update_element(self, target: ast.expr, updates: list[_Update]) -> int:
        """Gives the count of accesses once the target and the operands are evaluated."""
        code = self.code
        if not isinstance(target, ast.Subscript):
            raise Refusal("a kernel assigns only to variables and to elements of arrays")
        with self.at(target):
            element = self._part(target)
            if element.axes:
                number(element)
        memory, first, seen = element.memory, code.reserve(), len(code.accesses)
        steps = [(symbol, number(self.value(operand))) for symbol, operand in updates]
        evaluated = len(code.accesses)
        interferes = any(it.is_write and it.view.memory is memory for it in code.accesses[seen:])
        is_shared = code.is_parallel and not memory.is_private and not interferes
        with self.at(target):
            if is_shared and all(self._needs_atomic(element, *step) for step in steps):
                for step in steps:
                    self._share(element, *step)
                return evaluated
            with code.into(first):
                new: Value = arrays.load(code, element)
        for symbol, value in steps:
            new = self._apply(symbol, new, value)
        arrays.store(code, element, number(new))
        return evaluated

    def _apply(self, symbol: str, old: Value, value: Number) -> Value:
        if symbol not in EXTREMA:
            return self.operate(symbol, old, value)
        operands = [value, old] if EXTREMA[symbol].nan is Nan.REPLACES else [old, value]
        return self.call(Object(EXTREMA[symbol].function), operands, {})

    def _needs_atomic(self, element: View, symbol: str, value: Number) -> bool:
        code, dtype = self.code, element.memory.dtype
        if not arrays.can_update(dtype, _SHARED_AS.get(symbol, symbol), value):
            return False
        if symbol in EXTREMA and not extrema.is_open(code, dtype, EXTREMA[symbol]):
            return self.extrema is not None and not self.extrema.claim(element)
        # An atomic would first round a wider operand, or refuse one that is only compared.
        is_wider = (dtype, value.kind) in ((F16, F32), (F16, F64), (F32, F64))
        if symbol in EXTREMA and is_int(dtype):
            is_wider = not code.is_within(value.form, *limits(dtype))
        return not (is_wider and arrays.is_own(code, element))

    def _share(self, element: View, symbol: str, value: Number) -> None:
        code, dtype = self.code, element.memory.dtype
        if self.extrema and symbol in EXTREMA and not extrema.is_open(code, dtype, EXTREMA[symbol]):
            return self.extrema.update_element(element, EXTREMA[symbol], value)
        old = code.make(dtype, arrays.place(code, element, is_write=True))
        if symbol in EXTREMA and EXTREMA[symbol].function in library.IN_ONE_TYPE:
            _, value = library.in_one_type(code, old, value)
        return arrays.update(code, old, _SHARED_AS.get(symbol, symbol), value)

    def _reduce(self, name: str, shared: Shared, symbol: str, value: Number, fits: Fits) -> None:
        chosen, symbol = EXTREMA.get(symbol), _SHARED_AS.get(symbol, symbol)
        code, slot, is_choice = self.code, shared.slot, symbol in ("min", "max", "and", "or")
        if is_bool(slot.kind) and is_bool(value.kind):
            symbol = {"and": "&", "or": "|"}.get(symbol, symbol)
        _join_family(name, shared, _INVERSES.get(symbol, symbol))
        refusal = Refusal(f"the iterations of a `forall` can't all apply `{symbol}` to `{name}`")
        if symbol not in ("+", "-", "*", "/", "&", "|", "^", "min", "max"):
            raise refusal
        if chosen and chosen.function in library.IN_ONE_TYPE:
            _, value = library.in_one_type(code, shared.first, value)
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
        if self.extrema and chosen and not extrema.is_open(code, slot.kind, chosen):
            self.extrema.update_variable(shared, chosen, value)
        else:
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


def _is_one_update(updates: list[_Update]) -> bool:
    """Whether there is one, or all are extrema in one direction, which have no order."""
    directions = {_SHARED_AS.get(symbol) for symbol, _ in updates}
    return len(updates) == 1 or directions in ({"min"}, {"max"})


def _is_count(symbol: str, operand: ast.expr) -> bool:
    return symbol in ("+", "-") and isinstance(operand, ast.Constant) and operand.value == 1
