"""Finds out what a call means: a function of the library, or one to inline."""

import inspect
from collections.abc import Callable, Hashable
from functools import partial
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from .._dtypes import BOOL
from . import iteration, library
from .arithmetic import convert, fold
from .code import Code
from .expressions import Expressions, Method
from .parameters import Interface
from .values import Number, Object, Refusal, Tuple, Value, View, describe, is_bool, number


class Calls(Expressions):
    def inline(self, function: FunctionType, args: list[Value], named: dict[str, Value]) -> Value:
        raise NotImplementedError

    def call(self, callee: Value, args: list[Value], named: dict[str, Value]) -> Value:
        if not isinstance(callee, Object) or not isinstance(callee.value, Hashable):
            raise Refusal(f"{describe(callee)} can't be called")
        function: Any = callee.value
        lift = self.interface.lift
        match function, args:
            case Method(inner, receiver), _:
                return self.call(Object(inner), [receiver, *args], named)
            case MethodType(), _ if not _is_random(function):
                receiver = lift("self", function.__self__)
                return self.call(Object(function.__func__), [receiver, *args], named)
            case partial(), _:
                fixed = [lift("argument", it) for it in function.args]
                keywords = {key: lift(key, it) for key, it in function.keywords.items()}
                return self.call(Object(function.func), fixed + args, keywords | named)
            case type(), _ if issubclass(function, tuple) and hasattr(function, "_fields"):
                made = bind(function, args, named, self.interface)
                return Tuple(tuple(made.values()), tuple(made))
            case type(), [Object(dtype)] if function in (np.finfo, np.iinfo):
                return Object(function(dtype))
            case _, [Number() as left, Number() as right] if function in library.IN_ONE_TYPE:
                args = [*library.in_one_type(self.code, left, right)]
            case _, [View(axes=[_])]:
                function = library.OF_ARRAYS.get(function, function)
        # Kerneline's kernels and Numba's both keep their function under this name.
        function = library.WITH_LOOPS.get(function) or getattr(function, "py_func", function)
        return self._call_function(function, args, named)

    def _call_function(
        self, function: Callable[..., object], args: list[Value], named: dict[str, Value]
    ) -> Value:
        name, package = getattr(function, "__name__", "this"), _module(function).split(".")[0]
        constants = [it for it in args if isinstance(it, Number) and it.known is not None]
        if function in library.PURE and len(constants) == len(args) and not named:
            return fold(function, *constants)
        known = library.PURE.get(function) or library.OTHERS.get(function)
        if known := iteration.prange if (package, name) == ("numba", "prange") else known:
            try:
                inspect.signature(known).bind(self.code, *args, **named)
            except TypeError as error:
                raise Refusal(f"a kernel can't call `{name}` in this way: {error}") from None
            if package != "numpy":
                return known(self.code, *args, **named)
            args = [_numpy_truth(self.code, it) for it in args]
            return library.from_numpy(self.code, known(self.code, *args, **named))
        if _is_random(function):
            raise Refusal(
                f"`{name}` keeps a state, which iterations that run at once can't share"
                "\nhelp: `kerneline.random(seed, i)` gives each index a number of its own"
            )
        if not isinstance(function, FunctionType) or package == "numpy":
            raise Refusal(f"a kernel can't call `{name}`")
        return self.inline(function, args, named)


def _numpy_truth(code: Code, value: Value) -> Value:
    is_truth = isinstance(value, Number) and is_bool(value.kind)
    return convert(code, number(value), BOOL) if is_truth else value


def _module(function: object) -> str:
    if isinstance(function, np.ufunc):
        return "numpy"
    owner = type(getattr(function, "__self__", None))
    return getattr(function, "__module__", None) or owner.__module__


def _is_random(function: object) -> bool:
    return _module(function) == "random" or _module(function).startswith("numpy.random")


def bind(
    function: Callable[..., object],
    args: list[Value],
    named: dict[str, Value],
    interface: Interface,
) -> dict[str, Value]:
    """The value of each parameter in a call."""
    signature = inspect.signature(function, follow_wrapped=False)
    try:
        given = signature.bind(*args, **named).arguments
    except TypeError as error:
        raise Refusal(f"in this call of `{function.__name__}`: {error}") from None
    values: dict[str, Value] = {}
    for name, parameter in signature.parameters.items():
        if parameter.kind is parameter.VAR_POSITIONAL:
            values[name] = Tuple(given.get(name, ()))
        elif parameter.kind is parameter.VAR_KEYWORD:
            raise Refusal(f"a kernel can't call `{function.__name__}`, which takes `**{name}`")
        else:
            values[name] = given.get(name) or interface.lift(name, parameter.default)
    return values
