"""Control flow: branches, loops, `forall`s, and calls, which are inlined."""

import ast
import builtins
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from types import FunctionType

from .._errors import CompileError
from . import arrays, helpers, iteration
from .arithmetic import product
from .assignments import Assignments
from .bounds import Linear
from .calls import bind
from .code import Block
from .expressions import SYMBOLS, Frame
from .extrema import SharedExtrema
from .iteration import Iteration
from .liveness import Liveness, Names, assigned
from .merging import Merge, declare, join, settle, shape_of
from .source import source_of
from .values import (
    NOTHING,
    Case,
    Number,
    Refusal,
    Shared,
    Unset,
    Unsure,
    Value,
    is_bool,
    is_int,
    number,
)

# Recursion that constants end is unrolled, up to this depth.
_MAX_CALL_DEPTH = 24

Variables = Mapping[str, Value]


@dataclass
class _Loop:
    merge: Merge | None
    """`None` for a `forall`, whose iterations hand nothing on."""
    carried: list[str] = field(default_factory=list)
    label: str = ""
    is_left: bool = False
    trips: list[Linear] = field(default_factory=list)
    starts: dict[str, Linear] = field(default_factory=dict)
    """Of a `for`: the first values of the integers that only one of its statements changes."""


@dataclass
class Call(Frame):
    liveness: Liveness = field(kw_only=True)
    returns: Merge = field(kw_only=True)
    body: Block = field(default_factory=list)
    loops: list[_Loop] = field(default_factory=list)
    label: str = ""
    """That of the block around the body, once a `return` needs it."""
    depth: int = 0


class Statements(Assignments):
    """Each method that runs statements says whether their end can be reached."""

    frame: Call

    def is_short_count(self, name: str, step: Value) -> bool:
        code, step = self.code, number(step)
        if not (is_bool(step.kind) or code.is_within(step.form, -1, 1)):
            return False
        total = Linear(1)
        for loop in reversed(self.frame.loops):
            if name not in loop.starts:
                break
            for trips in loop.trips:
                total = product(code, total, trips)
            if code.assume(loop.starts[name] + total) and code.assume(loop.starts[name] - total):
                return True
        return False

    def _counted(self, loop: _Loop, node: ast.stmt, over: Iteration, first: Variables) -> _Loop:
        stores = Counter(
            it.id for it in ast.walk(node) if isinstance(it, ast.Name) and type(it.ctx) is ast.Store
        )
        loop.trips = [counted.trips(self.code) for counted in over.ranges]
        for name, value in first.items():
            if stores[name] == 1 and isinstance(value, Number) and is_int(value.kind):
                loop.starts[name] = value.form
        return loop

    def inline(self, function: FunctionType, args: list[Value], named: dict[str, Value]) -> Value:
        if self.frame.depth >= _MAX_CALL_DEPTH:
            raise Refusal("calls are inlined, so they can't be recursive")
        values = bind(function, args, named, self.interface)
        site = self.code.origin
        try:
            return self.run(function, values)
        except CompileError as error:
            if function.__module__ != helpers.__name__ and site.quote() not in str(error):
                error.args = (f"{error}\nin this call of `{function.__name__}`\n{site.quote()}",)
            raise

    def run(self, function: FunctionType, arguments: dict[str, Value]) -> Value:
        code, node, caller = self.code, source_of(function), self.frame
        if isinstance(node, ast.Lambda):
            body: list[ast.stmt] = [ast.copy_location(ast.Return(node.body), node.body)]
        else:
            body = node.body
        variables = {name: self.named(name, value) for name, value in arguments.items()}
        call = Call(function, variables, liveness=Liveness(body), returns=Merge(code))
        self.frame, call.depth = call, caller.depth + 1
        with code.into(call.body):
            if self.block(body):
                call.returns.arrive({"result": NOTHING})
            facts = code.facts
        self.frame, paths = caller, call.returns.paths
        if not call.label:
            code.block.append(call.body)
            code.facts = facts
            return paths[0].values["result"] if paths else NOTHING
        if any(path.values["result"] != NOTHING for path in paths):
            for path in paths:
                if path.values["result"] == NOTHING:
                    path.values["result"] = path.shapes["result"] = Unset()
        before = code.reserve()
        code.emit(f"'{call.label}: {{")
        code.block.append(call.body)
        code.emit("}")
        result = call.returns.finish(before)["result"]
        if isinstance(result, Unsure):
            message = f"`{function.__name__}` has returned None, where other paths return a value"
            code.fail_if(f"!{result.is_set.text}", TypeError, message)
            return result.value
        return result

    def block(self, body: list[ast.stmt]) -> bool:
        for node in body:
            with self.at(node):
                if not self._statement(node):
                    return False
        return True

    def _statement(self, node: ast.stmt) -> bool:
        match node:
            case ast.Assign(targets, value):
                self.assignment(targets, value)
            case ast.AnnAssign(target, value=ast.expr() as value):
                self.assignment([target], value)
            case ast.AugAssign(target, op, value):
                self.update(target, SYMBOLS[type(op)], value)
            case ast.Expr(value):
                self.value(value)
            case ast.If():
                return self._branch(node)
            case ast.While():
                return self._loop(node, None)
            case ast.For():
                over = iteration.of(self.code, self.value(node.iter))
                if over.is_parallel and not self.code.is_parallel:
                    self._forall(node, over)
                else:
                    self._loop(node, over)
            case ast.Break() | ast.Continue():
                self._leave_iteration(isinstance(node, ast.Break))
                return False
            case ast.Return(value):
                self._return(self.value(value) if value else NOTHING)
                return False
            case ast.Assert(test, message):
                holds = self.test(test)
                text = _message(message, f"assert {ast.unparse(test)}")
                self.code.fail_if(f"!{self.code.text(holds)}", AssertionError, text)
                self.code.facts = (*self.code.facts, *holds.implies[True])
            case ast.Raise(exception):
                self._raise(exception)
                return False
            case ast.Pass() | ast.AnnAssign():
                pass
            case _:
                raise Refusal(f"a kernel can't have this kind of statement ({type(node).__name__})")
        return True

    def _raise(self, node: ast.expr | None) -> None:
        name, args = (node.func, node.args) if isinstance(node, ast.Call) else (node, [])
        spelling = ast.unparse(name) if name else "RuntimeError"
        message = _message(args[0] if args else None, spelling)
        exception = getattr(builtins, spelling, None)
        if not (isinstance(exception, type) and issubclass(exception, Exception)):
            exception, message = RuntimeError, f"{spelling}: {message}"
        self.code.fail_if("true", exception, message)

    def _return(self, value: Value) -> None:
        call = self.frame
        if any(loop.merge is None for loop in call.loops):
            raise Refusal("`return` can't end a `forall`, whose iterations have no order")
        call.returns.arrive({"result": value})
        if self.code.block is not call.body:
            call.label = call.label or self.code.name("done")
            self.code.emit(f"break '{call.label};")

    def _current(self, names: list[str]) -> dict[str, Value]:
        return {name: self.frame.variables.get(name, Unset()) for name in names}

    def _carried(self, node: ast.stmt) -> list[str]:
        return sorted(assigned(node) & self.frame.liveness.at_merge[node])

    def _branch(self, node: ast.If) -> bool:
        code, test = self.code, self.test(node.test)
        if test.known is not None:
            return self.block(node.body if test.known else node.orelse)
        before, merge, variables = code.reserve(), Merge(code), self.frame.variables
        arms = [(f"if {test.text} {{", node.body, True), ("} else {", node.orelse, False)]
        for head, body, outcome in arms:
            code.emit(head)
            self.frame.variables = dict(variables)
            with code.into(code.reserve(), test.implies[outcome]):
                if self.block(body):
                    merge.arrive(self._current(self._carried(node)))
                    facts = code.facts
        code.emit("}")
        if len(merge.paths) == 1:
            code.facts = facts
        self.frame.variables = variables | merge.finish(before) if merge.paths else variables
        return bool(merge.paths)

    def _loop(self, node: ast.For | ast.While, over: Iteration | None) -> bool:
        """Translates the body until the types of the variables that it carries have settled."""
        code, variables, carried = self.code, self.frame.variables, self._carried(node)
        first, names = self._current(carried), code.names
        starts = {name: shape_of(code, value) for name, value in first.items()}
        shapes = settle(starts, {})
        while True:
            merge, code.names = Merge(code), set(names)
            with code.into([]) as block:
                slots = {name: declare(code, name, shapes[name], first[name]) for name in carried}
                self.frame.variables = variables | slots
                loop = _Loop(merge, carried)
                self._iterate(node, over, self._counted(loop, node, over, first) if over else loop)
            settled = settle(merge.shapes(shapes, starts), shapes)
            if settled == shapes:
                break
            shapes = settled
        merge.connect(slots)
        code.block.append(block)
        self.frame.variables = variables | slots
        return loop.is_left

    def _iterate(self, node: ast.For | ast.While, over: Iteration | None, loop: _Loop) -> None:
        code = self.code
        if isinstance(node, ast.For) and over:
            counters, ranges = self._open(node, over)
            # A `break` leaves all of the ranges, and there is one iteration where there are none.
            loop.label, loop.is_left = code.name("ranges") if len(ranges) > 1 else "", True
            heads = [f"for {text} {{" for text in ranges or [f"{code.name('once')} in 0..1"]]
            heads[0] = f"'{loop.label}: {heads[0]}" if loop.label else heads[0]
            for head in heads:
                code.emit(head)
            self.assign(node.target, over.item(counters))
        elif isinstance(node, ast.While):
            code.emit((heads := ["loop {"])[0])
            test = self.test(node.test)
            if not test.known:
                code.emit(f"unless {code.text(test)} {{ break; }}")
                code.facts, loop.is_left = (*code.facts, *test.implies[True]), True
        self.frame.loops.append(loop)
        if self.block(node.body) and loop.merge:
            loop.merge.arrive(self._current(loop.carried))
        for _ in heads:
            code.emit("}")
        self.frame.loops.pop()

    def _open(self, node: ast.For, over: Iteration) -> tuple[list[Number], list[str]]:
        targets = node.target.elts if isinstance(node.target, ast.Tuple) else [node.target]
        names = [target.id if isinstance(target, ast.Name) else "i" for target in targets]
        names += ["i"] * len(over.ranges)
        opened = [it.open(self.code, name) for it, name in zip(over.ranges, names, strict=False)]
        return [counter for counter, _ in opened], [text for _, text in opened]

    def _leave_iteration(self, is_break: bool) -> None:
        loop = self.frame.loops[-1]
        if loop.merge is None:
            if is_break:
                raise Refusal("`break` can't end a `forall`, whose iterations have no order")
            return self.code.emit("return;")
        loop.merge.arrive(self._current(loop.carried))
        loop.is_left |= is_break
        label = f" '{loop.label}" if loop.label else ""
        self.code.emit(f"break{label};" if is_break else "continue;")

    def _forall(self, node: ast.For, over: Iteration) -> None:
        code, variables, names = self.code, self.frame.variables, self.code.names
        private = dict.fromkeys(assigned(node), _PRIVATE)
        first = {
            name: value
            for name in sorted(_outliving(node, self.frame.liveness.at_merge[node]))
            if isinstance(value := variables.get(name), Number)
        }
        starts = {name: shape_of(code, value) for name, value in first.items()}
        shapes, extrema = settle(starts, {}), SharedExtrema(code)

        def arrive(name: str, value: Number) -> None:
            needed[name] = join(name, needed[name], shape_of(code, value))

        while True:
            code.names, seen = set(names), len(code.accesses)
            needed = Merge(code).shapes(shapes, starts)
            extrema.restart()
            with code.into([]) as block:
                shared = {}
                for name, shape in shapes.items():
                    slot = number(declare(code, name, shape, first[name]))
                    # Its flags tell only of its first value.
                    slot = replace(slot, also=tuple(Case(*it[:3]) for it in slot.also))
                    shared[name] = Shared(slot, first[name], partial(arrive, name))
                self.frame.variables = {**variables, **private, **shared}
                before = code.reserve()
                counters, ranges = self._open(node, over)
                code.emit(f"forall {', '.join(ranges)} {{")
                code.is_parallel, self.extrema = True, extrema
                code.counters = {counter.text for counter in counters}
                self.assign(node.target, over.item(counters))
                self.frame.loops.append(self._counted(_Loop(None), node, over, first))
                self.block(node.body)
                self.frame.loops.pop()
                code.emit("}")
                code.is_parallel, self.extrema = False, None
                extrema.surround(before)
            settled = settle(needed, shapes)
            if extrema.has_settled(code.accesses[seen:]) and settled == shapes:
                break
            shapes = settled
        arrays.check_twins(code.accesses[seen:])
        code.block.append(block)
        code.has_steps = True
        totals = {name: it.slot for name, it in shared.items()}
        self.frame.variables = {**variables, **private, **totals}


_PRIVATE = Unset("has no value here: each iteration of a `forall` that sets it has its own")


def _outliving(node: ast.For, live: Names) -> Names:
    """The variables that an iteration changes for others, or sets to constants for later code."""
    constants = [
        part.targets[0]
        for part in ast.walk(node)
        if isinstance(part, ast.Assign) and isinstance(part.value, ast.Constant)
    ]
    others = {
        part.id for part in ast.walk(node) if isinstance(part, ast.Name) and part not in constants
    }
    flags = live - others
    return (assigned(*node.body) - assigned(node.target)) & (Liveness(node.body).at_entry | flags)


def _message(node: ast.expr | None, default: str) -> str:
    if isinstance(node, ast.Constant):
        return str(node.value)
    return ast.unparse(node) if node else default
