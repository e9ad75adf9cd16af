"""A function's syntax tree, and what it reads of its enclosing scope."""

import ast
import builtins
import functools
import linecache
import sys
import weakref
from collections.abc import Callable, Hashable
from types import CodeType, FunctionType, MethodType, ModuleType

import numpy as np

from .._errors import CompileError

Definition = ast.FunctionDef | ast.Lambda

# Code objects of different files can be equal, so each tree is kept with its function.
_trees: weakref.WeakKeyDictionary[FunctionType, tuple[CodeType, Definition]]
_trees = weakref.WeakKeyDictionary()

MISSING = object()
# Modules that nobody changes.
_LIBRARIES = ("math", "numpy", "kerneline")


def source_of(function: FunctionType) -> Definition:
    code = function.__code__
    known = _trees.get(function)
    if known is None or known[0] is not code:
        known = _trees[function] = code, _find(function)
    return known[1]


@functools.lru_cache(maxsize=8)
def _definitions(text: str) -> list[Definition]:
    flags = ast.PyCF_ONLY_AST | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    tree = compile(text, "<source>", "exec", flags)
    nodes = list(ast.walk(tree))
    if any(isinstance(node, ast.For | ast.While) and node.orelse for node in nodes):
        ast.fix_missing_locations(_WithoutLoopElse().visit(tree))
    return [node for node in nodes if isinstance(node, Definition)]


def _find(function: FunctionType) -> Definition:
    code = function.__code__
    linecache.checkcache(code.co_filename)
    text = "".join(linecache.getlines(code.co_filename, function.__globals__))
    if not text and code.co_filename == "<string>" and sys.argv[:1] == ["-c"]:
        text = sys.orig_argv[-len(sys.argv)]
    try:
        found = [node for node in _definitions(text) if _defines(node, code)]
    except SyntaxError:
        found = []
    if not found:
        raise CompileError(
            f"the source of `{function.__qualname__}` can't be found in {code.co_filename}: "
            "define it in a file or in a notebook's cell"
        )
    # Of nested lambdas, the innermost comes last.
    return found[-1]


class _WithoutLoopElse(ast.NodeTransformer):
    """Turns a loop's `else` into an `if` on a flag that each `break` clears."""

    def __init__(self) -> None:
        self._flags: list[str | None] = []

    def _loop(self, node: ast.For | ast.While) -> list[ast.stmt]:
        flag = f"unbroken {node.lineno}" if node.orelse else None
        otherwise, node.orelse = node.orelse, []
        self._flags.append(flag)
        self.generic_visit(node)
        self._flags.pop()
        if flag is None:
            return [node]
        test = ast.copy_location(ast.If(ast.Name(flag, ast.Load()), otherwise, []), node)
        return [_set(flag, True, node), node, self.visit(test)]

    visit_For = visit_While = _loop

    def visit_Break(self, node: ast.Break) -> list[ast.stmt]:
        flag = self._flags[-1] if self._flags else None
        return [_set(flag, False, node), node] if flag else [node]


def _set(flag: str, value: bool, place: ast.stmt) -> ast.stmt:
    return ast.copy_location(ast.Assign([ast.Name(flag, ast.Store())], ast.Constant(value)), place)


def _defines(node: Definition, code: CodeType) -> bool:
    if isinstance(node, ast.FunctionDef):
        first = node.decorator_list[0].lineno if node.decorator_list else node.lineno
        return (node.name, first) == (code.co_name, code.co_firstlineno)
    body = node.body
    start, end = (body.lineno, body.col_offset), (body.end_lineno or 0, body.end_col_offset or 0)
    return (code.co_name, node.lineno) == ("<lambda>", code.co_firstlineno) and all(
        start <= (line, column or 0) <= end
        for line, _, column, last in code.co_positions()
        if line and last
    )


class Scope:
    """Each read of an object outside the kernel, so that a change to one is noticed."""

    def __init__(self) -> None:
        self._reads: dict[Hashable, tuple[Callable[[], object], object]] = {}

    def read(self, how: Callable[..., object], owner: object, *keys: Hashable) -> object:
        reader = functools.partial(how, owner, *keys)
        return self._reads.setdefault((how, id(owner), keys), (reader, reader()))[1]

    def variable(self, function: FunctionType, name: str) -> object:
        """A variable of an enclosing function, a global, a built-in, or `MISSING`."""
        free = function.__code__.co_freevars
        if name in free and function.__closure__:
            try:
                return self.read(getattr, function.__closure__[free.index(name)], "cell_contents")
            except ValueError:
                return MISSING
        value = self.read(dict.get, function.__globals__, name, MISSING)
        return getattr(builtins, name, MISSING) if value is MISSING else value

    def attribute(self, owner: object, name: str) -> object:
        is_library = isinstance(owner, ModuleType) and owner.__name__ in _LIBRARIES
        if is_library or isinstance(owner, np.dtype | np.finfo | np.iinfo):
            return getattr(owner, name)
        return self.read(getattr, owner, name)

    def is_unchanged(self) -> bool:
        for key, (reader, old) in self._reads.items():
            try:
                new = reader()
            except (LookupError, AttributeError, ValueError):
                return False
            if new is not old:
                # `repr` tells 0.0 from -0.0.
                is_plain = type(new) is type(old) and isinstance(new, int | float | str)
                is_same_method = isinstance(new, MethodType) and new == old
                if not (is_same_method or (is_plain and repr(new) == repr(old))):
                    return False
                self._reads[key] = reader, new
        return True

    def guards(self) -> list[tuple[Callable[[], object], object]]:
        return list(self._reads.values())
