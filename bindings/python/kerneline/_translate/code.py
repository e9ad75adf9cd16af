"""The `.kir` text so far, and what is known at its end."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import NamedTuple

from .._dtypes import MAX_INT, MIN_INT, DType
from .._errors import Origin
from .._options import Options
from . import bounds
from .bounds import Atom, Facts, Formula, Linear, Ranges
from .values import Case, Kind, Number, View, is_float, is_int, kir_type, limits, literal

_RESERVED = re.compile(
    r"_\d*|[iuf](8|16|32|64)|vec\d|mat\dx\d|(foreign|fence|py_|atomic_).*|bool|break|const|continue|else"
    r"|false|fn|for|forall|if|in|kernel|let|loop|mut|return|struct|true|unless|unreachable|var"
    r"|while|yield|import|step|over|tile|prefetch|barrier|local|table|shared|buffer|uniform|image"
    r"|uniform_block|push_constant|override|texture|counter|convert|bitcast|splat|construct"
    r"|from_bits|sample_with|(global|local|group)_id|group_count"
)
WORD = re.compile(r"\w+")
CHECKS = "py_checks"
GROUPS = ("groups x", "groups y", "groups z")
"""The counts of a launch's workgroups, as parameters."""


@dataclass
class Line:
    text: str
    origin: Origin
    inlinable: str = ""
    """The name that it defines, if its expression may take that name's place in the next line."""
    flag: str = ""
    """The variable that it sets, if the line is needless unless something reads that."""


class Access(NamedTuple):
    view: View
    place: str
    is_write: bool


Block = list["Line | Block"]


class Code:
    def __init__(
        self,
        origin: Origin,
        real: DType,
        options: Options,
        workgroup: tuple[int, ...] | None,
        may_assume: bool,
    ) -> None:
        self.real, self.workgroup = real, workgroup
        self.has_checks, self.fast_math = options.checks, options.fast_math
        self.origin = origin
        """The Python at hand."""
        self.block: Block = []
        self.facts: Facts = ()
        self.names: set[str] = set()
        self.flags: set[str] = set()
        """The variables that only record which type a number has in Python."""
        self.is_parallel = workgroup is not None
        """Whether many invocations run this, as inside a `forall`."""
        self.counters: set[str] = set()
        """Those of the latest `forall`."""
        self.stored: dict[str, tuple[Block, int, Number]] = {}
        """Elements of float64, each with its latest store's block, count of accesses and value."""
        self.has_steps = False
        self.hint = ""
        """The variable that is being assigned, for naming a new array."""
        self.accesses: list[Access] = []
        self.related: dict[tuple[str, str], None] = {}
        """Each extent with those that its indices come from. Equal ones spare an index check."""
        self.reached: dict[str, int] = {}
        """Each extent with the length that its constant indices need."""
        self.formulas: dict[Atom, Formula] = {}
        """How Python can compute an atom, for the shape of an array that is returned."""
        self.hulls: dict[Atom, tuple[Linear, ...]] = {}
        """The atoms that lie between other integers, as a counter does."""
        self.assumed: list[Linear] = []
        """What has no overflow check, since the sizes of a call can rule that out."""
        self._may_assume = may_assume
        self._at_least_sizes = Ranges(self.formulas, self.hulls, lambda _: (0, 1))
        self._temporaries = 0

    def name(self, wanted: str) -> str:
        wanted = re.sub(r"\W", "_", wanted)
        name = base = f"v_{wanted}" if _RESERVED.fullmatch(wanted) else wanted
        count = 1
        while name in self.names:
            name, count = f"{base}_{count}", count + 1
        self.names.add(name)
        return name

    def emit(self, text: str, *, sets: str = "") -> None:
        self.block.append(Line(text, self.origin, flag=sets * (sets in self.flags)))

    def reserve(self) -> Block:
        """A place for lines that are not known yet."""
        block: Block = []
        self.block.append(block)
        return block

    @contextmanager
    def into(self, block: Block, facts: Facts = ()) -> Iterator[Block]:
        outer = self.block, self.facts
        self.block, self.facts = block, (*self.facts, *facts)
        try:
            yield block
        finally:
            self.block, self.facts = outer

    def kir_type(self, kind: Kind) -> str:
        return kir_type(kind, self.real)

    def text(self, value: Number) -> str:
        return value.text or literal(value.known, value.kind, self.real)

    def make(
        self, kind: Kind, text: str, span: tuple[int, int] | None = None, *sources: Number
    ) -> Number:
        """A number that is no sum of others. An integer lies in `span`, as far as its type can."""
        if not is_int(kind):
            return Number(kind, text, is_unsigned=span is not None and span[0] >= 0)
        low, high = limits(kind)
        low, high = (max(low, span[0]), min(high, span[1])) if span else (low, high)
        extents = frozenset[str]().union(*(source.form.extents for source in sources))
        return Number(kind, text, form=Linear.of(Atom(low, high, extents)))

    def let(self, value: Number, name: str = "", *, is_pure: bool = True) -> Number:
        """Evaluates a number here, under a name."""
        self._temporaries += 1
        inlinable = f"_{self._temporaries}" * (is_pure and not name)
        name = self.name(name) if name else f"_{self._temporaries}"
        self.block.append(Line(f"let {name} = {value.text};", self.origin, inlinable))
        return replace(value, text=name)

    def pin(self, value: Number) -> Number:
        """A number whose text is short enough to repeat."""
        return value if not value.text or WORD.fullmatch(value.text) else self.let(value)

    def define(self, result: Number, how: Callable[[int, int], int], *operands: Number) -> Number:
        """Notes how an integer comes from two others, if it is a new atom."""
        left, right = (operand.form for operand in operands)
        for atom in result.form.terms.keys() - left.terms.keys() - right.terms.keys():
            if is_int(operands[0].kind) and is_int(operands[1].kind):
                self.formulas[atom] = how, left, right
        return result

    def between(self, result: Number, *ends: Linear) -> Number:
        """Notes that a new atom lies between the least and the greatest of some integers."""
        self.hulls.update(dict.fromkeys(result.form.terms, ends))
        return result

    def assume(self, form: Linear) -> bool:
        """Whether an integer needs no overflow check. Each call then has to confirm that."""
        if not self.has_checks or bounds.is_within(form, MIN_INT, MAX_INT, ()):
            return True
        # What can overflow at the least sizes depends on data.
        if is_plausible := self._may_assume and self._at_least_sizes.fits(form):
            self.assumed.append(form)
        return is_plausible

    def span(self, value: Number) -> tuple[int, int]:
        """Of a float, this tells only whether it may be negative."""
        if is_float(value.kind):
            return 0 if value.is_unsigned else -1, 1
        return bounds.span(value.form, self.facts) if is_int(value.kind) else (0, 1)

    def cases(self, value: Number) -> tuple[Case, ...]:
        return Case(value.kind, *self.span(value)), *value.also

    def is_at_least(self, form: Linear, low: int) -> bool:
        return bounds.least(form, self.facts, low) >= low

    def is_within(self, form: Linear, low: int, high: int) -> bool:
        return bounds.is_within(form, low, high, self.facts)

    def fail_if(self, condition: str, exception: type[Exception], message: str) -> None:
        """A run-time check, written as an index that is out of range if the condition holds."""
        if self.has_checks:
            self._temporaries += 1
            text = f"let _{self._temporaries} = {CHECKS}[i32({condition})];"
            # Beside the steps, a block runs whether or not its value is needed.
            text = text if self.is_parallel else f"'check: {{ {text} }}"
            origin = self.origin._replace(exception=exception.__name__, message=message)
            self.block.append(Line(text, origin))


def _flatten(block: Block) -> Iterator[Line]:
    for item in block:
        yield from [item] if isinstance(item, Line) else _flatten(item)


def is_empty(block: Block) -> bool:
    return next(_flatten(block), None) is None


def has_check(block: Block) -> bool:
    return any(line.origin.exception for line in _flatten(block))


def _needed(block: Block) -> list[Line]:
    lines = [line for line in _flatten(block) if not line.flag]
    while True:
        read = {word for line in lines for word in WORD.findall(line.text)}
        before, lines = lines, [it for it in _flatten(block) if not it.flag or it.flag in read]
        if len(lines) == len(before):
            return lines


def render(block: Block) -> str:
    """The text, with single-use values in place. Beside the steps, each `let` costs a dispatch."""
    needed = _needed(block)
    uses = Counter(word for line in needed for word in WORD.findall(line.text))
    lines: list[Line] = []
    for line in needed:
        while lines and (name := lines[-1].inlinable) and uses[name] == 2:
            parts = re.split(rf"\b{name}\b", line.text)
            # A failure must still be reported at its own line, and as what it is.
            if len(parts) != 2 or lines[-1].origin[:2] != line.origin[:2] or line.origin.exception:
                break
            line = replace(line, text=lines.pop().text.split(" = ", 1)[1][:-1].join(parts))
        lines.append(line)
    text, depth = "", 1
    for line in lines:
        depth -= line.text.startswith("}")
        text += f"{'    ' * depth}{line.text}{line.origin.comment()}\n"
        depth += line.text.endswith("{")
    return text
