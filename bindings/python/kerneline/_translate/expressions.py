"""Evaluates expressions, left to right as Python does."""

import ast
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from types import FunctionType
from typing import Any

import numpy as np

from .._errors import CompileError, Origin
from . import arithmetic, arrays, complex_numbers, helpers, iteration, library
from .arithmetic import Fits, binary, convert, decided, logical, negation, one_of, surely, truth
from .code import Block, Code, is_empty
from .merging import Merge
from .parameters import Interface
from .source import MISSING
from .values import (
    TRUTH,
    Number,
    Object,
    Refusal,
    Shared,
    Tuple,
    Unset,
    Unsure,
    Value,
    View,
    array,
    constant,
    describe,
    integer,
    is_bool,
    is_complex,
    number,
)

SYMBOLS: dict[type[ast.AST], str] = {
    **{ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.FloorDiv: "//", ast.Mod: "%"},
    **{ast.Pow: "**", ast.LShift: "<<", ast.RShift: ">>", ast.MatMult: "@"},
    **{ast.BitAnd: "&", ast.BitOr: "|", ast.BitXor: "^", ast.And: "&", ast.Or: "|"},
    **{ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="},
}


@dataclass
class Frame:
    """One call of a function."""

    function: FunctionType
    variables: dict[str, Value] = field(default_factory=dict)


@dataclass(frozen=True)
class Method:
    function: Any
    receiver: Value


class Expressions:
    def __init__(self, interface: Interface, frame: Frame) -> None:
        self.interface, self.code, self.frame = interface, interface.code, frame

    def call(self, callee: Value, args: list[Value], named: dict[str, Value]) -> Value:
        raise NotImplementedError

    @contextmanager
    def at(self, node: ast.expr | ast.stmt) -> Iterator[None]:
        """Makes a node the origin of the code and of the errors inside."""
        outer, function = self.code.origin, self.frame.function
        if function.__module__ != helpers.__name__:
            end = node.end_col_offset if node.end_lineno == node.lineno else None
            self.code.origin = Origin(
                function.__code__.co_filename, node.lineno, node.col_offset, end
            )
        try:
            yield
        except Refusal as refusal:
            cause, *advice = str(refusal).split("\n")
            raise CompileError("\n".join([cause, self.code.origin.quote(), *advice])) from None
        finally:
            self.code.origin = outer

    def value(self, node: ast.expr, *, fits: Fits = None) -> Value:
        with self.at(node):
            value = self._value(node, fits)
            is_part = isinstance(node, ast.Subscript) and isinstance(value, View)
            return arrays.check_part(self.code, array(value)) if is_part else value

    def operands(self, node: ast.Subscript) -> tuple[Value, Value]:
        """What is indexed, and by what. In `a[i][j]`, the row needs no check of its own."""
        with self.at(node.value):
            owner = self._value(node.value, None)
        return owner, self.value(node.slice, fits=partial(arrays.fits_index, self.code))

    def values(self, nodes: list[ast.expr], *, fits: Fits = None) -> list[Value]:
        values: list[Value] = []
        for node in nodes:
            if isinstance(node, ast.Starred):
                values += self.unpack(self.value(node.value))
            else:
                values.append(self.value(node, fits=fits))
        return values

    def unpack(self, value: Value, count: int | None = None) -> list[Value]:
        if isinstance(value, View) and value.axes:
            length = value.shape[0]
            if length.known is not None:
                count = length.known
            elif count is not None:
                message = f"the array doesn't have {count} values to unpack"
                self.code.fail_if(f"{length.text} != {count}", ValueError, message)
            if count is not None:
                return [iteration.item_at(self.code, value, constant(at)) for at in range(count)]
        if not isinstance(value, Tuple):
            raise Refusal(f"{describe(value)} can't be unpacked")
        return list(value.items)

    def _value(self, node: ast.expr, fits: Fits) -> Value:
        code = self.code
        match node:
            case ast.Constant(value):
                return self.interface.lift("", value)
            case ast.Name(name):
                return self.variable(name)
            case ast.Tuple(items) | ast.List(items):
                return Tuple(tuple(self.values(items, fits=fits)))
            case ast.Attribute(owner, name):
                return self._attribute(self.value(owner), name)
            case ast.Subscript():
                return self._subscript(*self.operands(node))
            case ast.Slice():
                ends = [
                    it and integer(self.value(it)) for it in (node.lower, node.upper, node.step)
                ]
                if any(end and end.known is None for end in ends):
                    raise Refusal(arrays.NO_SLICES)
                return Object(slice(*(end and end.known for end in ends)))
            case ast.BinOp(left, op, right):
                a, b = (self.value(it, fits=fits and code.assume) for it in (left, right))
                return self.operate(SYMBOLS[type(op)], a, b, fits=fits)
            case ast.UnaryOp(ast.Not(), operand):
                return negation(convert(code, self.test(operand), TRUTH))
            case ast.UnaryOp(op, operand):
                inner = self.value(operand)
                if is_complex(inner) and isinstance(op, ast.USub):
                    return self.operate("*", inner, constant(-1))
                if isinstance(op, ast.UAdd):
                    return inner
                sign = arithmetic.negate if isinstance(op, ast.USub) else arithmetic.invert
                return sign(code, number(inner))
            case ast.BoolOp(op, operands):
                return self._short_circuit(isinstance(op, ast.And), operands, self.value)
            case ast.Compare(left, ops, others):
                return self._chain(self.value(left), list(zip(ops, others, strict=True)))
            case ast.IfExp(test, yes, no):
                arms = partial(self.value, yes), partial(self.value, no)
                return self.choose(self.test(test), *arms)
            case ast.Call(function, args, keywords):
                callee, given = self.value(function), self.values(args)
                named = {it.arg or "**": self.value(it.value) for it in keywords}
                return self.call(callee, given, named)
        raise Refusal(f"a kernel can't have this kind of expression ({type(node).__name__})")

    def operate(self, symbol: str, left: Value, right: Value, *, fits: Fits = None) -> Value:
        match symbol, left, right:
            case _ if is_complex(left) or is_complex(right):
                return complex_numbers.operate(self.code, symbol, left, right)
            case "+", Tuple(), Tuple():
                return Tuple(left.items + right.items)
            case "*", Tuple(), Number(known=int(times)):
                return Tuple(left.items * times)
            case "@", View(axes=[_]), View(axes=[_]):
                return self.call(Object(helpers.dot), [left, right], {})
            case "@", _, _:
                raise Refusal("in a kernel, `@` takes two vectors")
        return binary(self.code, symbol, number(left), number(right), fits=fits)

    def test(self, node: ast.expr) -> Number:
        if isinstance(node, ast.BoolOp):
            with self.at(node):
                is_and = isinstance(node.op, ast.And)
                return number(self._short_circuit(is_and, node.values, self.test))
        value = self.value(node)
        with self.at(node):
            return self._truth(value)

    def _truth(self, value: Value) -> Number:
        match value:
            case Tuple(items) if not is_complex(value):
                return constant(bool(items))
            case Object(it) if it is None or isinstance(it, str) or callable(it):
                return constant(bool(it))
        return truth(self.code, number(value))

    def variable(self, name: str) -> Value:
        function = self.frame.function
        own = (
            *function.__code__.co_varnames,
            *function.__code__.co_cellvars,
            *self.frame.variables,
        )
        if name not in own:
            found = self.interface.scope.variable(function, name)
            if found is MISSING:
                raise Refusal(f"`{name}` is not defined")
            return self.interface.lift(name, found)
        match value := self.frame.variables.get(name, Unset()):
            case Unset(why):
                raise Refusal(f"`{name}` {why}")
            case Shared():
                raise Refusal(
                    f"`{name}` can't be read here, since other iterations of the `forall` change it"
                    f"\nhelp: they may only update it, as in `{name} += x` or "
                    f"`{name} = max({name}, x)`, or each set a variable of their own first"
                )
            case Unsure(inner, is_set):
                self.code.fail_if(f"!{is_set.text}", UnboundLocalError, f"`{name}` has no value")
                return inner
        return value

    def _attribute(self, owner: Value, name: str) -> Value:
        match owner, name:
            case View(), "shape":
                return Tuple(owner.shape)
            case View(), "ndim":
                return constant(len(owner.axes))
            case View(), "size":
                # No array has 2**31 elements.
                product = partial(binary, self.code, "*", fits=surely)
                return reduce(product, owner.shape) if owner.axes else constant(1)
            case View(), "dtype":
                return Object(owner.memory.dtype)
            case View(), "T":
                return replace(owner, axes=owner.axes[::-1])
            case View(), _ if name in helpers.METHODS:
                return Object(Method(helpers.METHODS[name], owner))
            case Number(), "real" | "imag":
                return complex_numbers.parts(owner)[name == "imag"]
            case Tuple(), "conjugate" if is_complex(owner):
                return Object(Method(np.conjugate, owner))
            case Tuple(items, fields), _ if name in fields:
                return items[fields.index(name)]
            case Object(it), _ if hasattr(it, name):
                return self.interface.lift(name, self.interface.scope.attribute(it, name))
        raise Refusal(f"{describe(owner)} has no attribute `{name}` that a kernel can use")

    def _subscript(self, owner: Value, key: Value) -> Value:
        if isinstance(owner, Object) and isinstance(owner.value, dict):
            name = key.value if isinstance(key, Object) else number(key).known
            found = self.interface.scope.read(dict.get, owner.value, name, MISSING)
            if found is MISSING:
                raise Refusal("this must be a constant, and one of the dictionary's keys")
            return self.interface.lift(str(name), found)
        return iteration.item_at(self.code, owner, key)

    def choose(self, test: Number, yes: Callable[[], Value], no: Callable[[], Value]) -> Value:
        """Evaluates only one of two expressions, unless evaluating the other can't show."""
        if test.known is not None:
            return yes() if test.known else no()
        code, merge = self.code, Merge(self.code)
        blocks: list[Block] = [[], []]
        for block, arm, facts in zip(blocks, (yes, no), test.implies[::-1], strict=True):
            with code.into(block, facts):
                merge.arrive({"choice": arm()})
        a, b = (path.values["choice"] for path in merge.paths)
        known = None
        if isinstance(a, Number) and isinstance(b, Number):
            known = _logical_form(code, test, a, b)
            if all(map(is_empty, blocks)):
                return known or library.select(code, test, a, b)
        before = code.reserve()
        for head, block in zip((f"if {test.text} {{", "} else {"), blocks, strict=True):
            code.emit(head)
            code.block.append(block)
        code.emit("}")
        result = merge.finish(before)["choice"]
        return replace(number(result), implies=known.implies) if known else result

    def _short_circuit(
        self, is_and: bool, operands: list[ast.expr], evaluate: Callable[[ast.expr], Value]
    ) -> Value:
        first = evaluate(operands[0])
        if len(operands) == 1:
            return first
        test = self._truth(first)
        last = _known_as(test, not is_and) if first is test else first
        arms = partial(self._short_circuit, is_and, operands[1:], evaluate), lambda: last
        return self.choose(test, *arms[:: 1 if is_and else -1])

    def _chain(self, left: Value, links: list[tuple[ast.cmpop, ast.expr]]) -> Value:
        right = self.value(links[0][1])
        holds = self._compare(links[0][0], left, right)
        if len(links) == 1:
            return holds
        rest = partial(self._chain, right, links[1:])
        return self.choose(holds, rest, partial(_known_as, holds, False))

    def _compare(self, op: ast.cmpop, left: Value, right: Value) -> Number:
        code = self.code
        match op, left, right:
            case ast.NotIn() | ast.IsNot() | ast.NotEq(), _, _:
                opposite = {ast.NotIn: ast.In, ast.IsNot: ast.Is, ast.NotEq: ast.Eq}[type(op)]
                return negation(self._compare(opposite(), left, right))
            case ast.In(), _, Tuple(items):
                tests = (convert(code, self._compare(ast.Eq(), left, it), TRUTH) for it in items)
                return reduce(partial(binary, code, "|"), tests, constant(False))
            case ast.Eq(), Tuple(), Tuple():
                pairs = zip(left.items, right.items, strict=False)
                tests = (convert(code, self._compare(op, *pair), TRUTH) for pair in pairs)
                alike = constant(len(left.items) == len(right.items))
                return reduce(partial(binary, code, "&"), tests, alike)
            case ast.Is() | ast.Eq(), Object(a), Object(b):
                return constant(a is b if isinstance(op, ast.Is) else bool(a == b))
            case (ast.Is() | ast.Eq(), Object(None), _) | (ast.Is() | ast.Eq(), _, Object(None)):
                return constant(False)
            case ast.Is() | ast.In(), _, _:
                raise Refusal("in a kernel, `is` compares with None, and `in` searches a tuple")
        return arithmetic.verdict(code, SYMBOLS[type(op)], number(left), number(right))


def _known_as(test: Number, outcome: bool) -> Number:
    return replace(decided(test.kind, outcome), also=test.also)


def _logical_form(code: Code, test: Number, yes: Number, no: Number) -> Number | None:
    """A choice between truth values as `&` or `|`, which keeps what its outcome implies."""
    if is_bool(yes.kind) and is_bool(no.kind):
        cases = *code.cases(yes), *code.cases(no)
        if no.known is not None and not no.known:
            return one_of(code, logical(code, "&", test, yes), *cases)
        if yes.known:
            return one_of(code, logical(code, "|", test, no), *cases)
    return None
