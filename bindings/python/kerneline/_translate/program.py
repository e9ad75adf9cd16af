"""The whole `.kir` text of a function, for one kind of arguments."""

from collections.abc import Sequence
from types import FunctionType
from typing import Any

from .. import _dtypes
from .._dtypes import DType
from .._errors import CompileError, Origin
from .._options import Options
from . import prelude
from .bounds import Ranges, Span
from .code import CHECKS, GROUPS, Code, render
from .liveness import Liveness
from .merging import Merge
from .parameters import Interface, Parameter
from .results import Result
from .source import Scope, source_of
from .statements import Call, Statements
from .values import NOTHING, Value


class Translation:
    """A call's arrays and numbers are its *leaves*: the arguments', then the hidden ones."""

    def __init__(self, name: str, interface: Interface, result: Value) -> None:
        code, self._interface = interface.code, interface
        self.scope = interface.scope
        self.captured = [array for array, _ in interface.captured]
        self.result = None if result == NOTHING else Result(interface, result)
        if not code.has_steps and code.workgroup is None:
            # Without one, `.kir` takes a kernel for the code of a single invocation.
            code.emit("forall { }")
        self._name, self._origin, self._body = name, code.origin, render(code.block)
        # An integer that is also an extent must be declared before its array.
        self.order = [*interface.numbers, *interface.arrays]
        self.notes = [f"In this call, `{it}` is the array `{own}`." for it, own in interface.twins]
        accessed = {access.view.memory for access in code.accesses}
        self.wraps_a_written_index = any(it.is_written and it.is_wrapped for it in accessed)
        measures = interface.measures
        pairs: list[tuple[str, str | int]] = [*code.related, *code.reached.items()]
        self._relations = [
            (name, other)
            for name, other in pairs
            if name != other and measures[name][1] is not None
        ]

    @property
    def has_assumptions(self) -> bool:
        return bool(self._interface.code.assumed)

    def suits(self, leaves: list[Any], groups: Sequence[int]) -> bool:
        """Whether a call's sizes rule out the overflows that the code has no checks for.

        Of an integer, only the sign and the bit length count, so that like calls get one answer.
        """
        code, measures = self._interface.code, self._interface.measures

        def given(name: str) -> Span:
            if name in GROUPS:
                return 0, (*groups, 1, 1)[GROUPS.index(name)]
            size = self._interface.measure(name, leaves)
            most = 2 ** size.bit_length() - 1
            return (-most, most) if measures[name][1] is None else (size, size)

        return all(map(Ranges(code.formulas, code.hulls, given).fits, code.assumed))

    def equalities(self, leaves: list[Any]) -> tuple[bool, ...]:
        """Which of the lengths that the code relates are equal in a call."""

        def measure(name: str | int) -> int:
            return name if isinstance(name, int) else self._interface.measure(name, leaves)

        return tuple(measure(one) == measure(other) for one, other in self._relations)

    def text(self, equalities: tuple[bool, ...], *, wraps: bool = True) -> str:
        """Equal extents get one name, so that the compiler can prove indices and fuse steps."""
        interface, code = self._interface, self._interface.code
        ranks = sorted(interface.measures, key=lambda it: interface.measures[it][1] is not None)
        classes: dict[str | int, set[str | int]] = {name: {name} for name in ranks}
        for (one, other), is_equal in zip(self._relations, equalities, strict=True):
            if is_equal:
                united = classes[one] | classes.get(other, {other})
                classes |= dict.fromkeys(united, united)
        leaders = {
            name: min(classes[name], key=lambda it: -1 if isinstance(it, int) else ranks.index(it))
            for name in ranks
            if interface.measures[name][1] is not None
        }
        declared = [f"{it.text}: {code.kir_type(it.kind)}" for it in interface.numbers.values()]
        for memory in interface.arrays.values():
            shape = ", ".join(str(leaders[extent.text]) for extent in memory.extents)
            element = code.kir_type(_dtypes.stored(memory.dtype))
            declared.append(f"{memory.name}: {'mut ' * memory.is_written}{element}[{shape}]")
        head = [f"kernel {self._name}({', '.join(declared)}) {{"]
        head += [f"    let {name} = {it};" for name, it in leaders.items() if it != name]
        head += [f"    table {CHECKS}: i32[1] = [0];"] * (CHECKS in self._body)
        text = "".join(f"{line}{self._origin.comment()}\n" for line in head) + self._body + "}\n"
        return text + prelude.needed_by(text, wraps=wraps)


def translate(
    function: FunctionType,
    parameters: dict[str, Parameter],
    real: DType,
    options: Options,
    workgroup: tuple[int, ...] | None,
    may_assume: bool,
) -> Translation:
    """`real` is the type of Python's floats. With a workgroup, the function is one invocation."""
    node = source_of(function)
    origin = Origin(function.__code__.co_filename, node.lineno, node.col_offset, None)
    code = Code(origin, real, options, workgroup, may_assume)
    interface = Interface(code, Scope())
    walker = Statements(interface, Call(function, liveness=Liveness([]), returns=Merge(code)))
    try:
        with walker.at(node):
            arguments = {name: interface.declare(name, it) for name, it in parameters.items()}
            result = walker.run(function, arguments)
            return Translation(code.name(function.__name__.strip("<>")), interface, result)
    except RecursionError:
        raise CompileError(f"this is nested too deeply\n{origin.quote()}") from None
