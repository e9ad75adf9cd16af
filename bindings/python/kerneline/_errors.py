"""Exceptions, and the way back from a line of generated `.kir` to the Python that made it.

Each such line ends in a comment with its origin, so a late failure needs no table to be placed.
"""

import ast
import builtins
import linecache
import re
from typing import NamedTuple

GENERATED = "<python>"
_MARK = " //@ "

_ADVICE = {
    "run with --interpret": "set KERNELINE_DEVICE=interpreter",
    "a `for` inside `forall { ... }`": "`range`",
    "if each has an element of its own, write `let old = a[k]; a[k] = old + x;`": (
        "if each has an element of its own, write `old = a[k]`, then `a[k] = old * x`"
    ),
}

KirPlace = tuple[str, str] | None
"""`file:line:column`, and the text of that line."""


class CompileError(Exception):
    """A kernel or a shader can't be compiled. The message shows the place and the cause."""

    __module__ = "kerneline"


class InterpreterWarning(RuntimeWarning):
    """No GL driver was found, so kernels run in the interpreter."""

    __module__ = "kerneline"


class Origin(NamedTuple):
    """A place in Python source. A run-time check also says what it raises."""

    file: str
    line: int
    start: int
    end: int | None
    exception: str = ""
    message: str = ""

    def comment(self) -> str:
        return _MARK + ascii(tuple(self))

    def quote(self) -> str:
        """The place as a traceback shows it."""
        heading = f'  File "{self.file}", line {self.line}'
        # The parser counts bytes.
        text = linecache.getline(self.file, self.line).rstrip().encode()
        if not text:
            return heading
        before = text[: self.start].decode(errors="ignore").lstrip()
        marked = text[self.start : self.end].decode(errors="ignore")
        return (
            f"{heading}\n    {text.decode().lstrip()}\n    {' ' * len(before)}{'^' * len(marked)}"
        )


def origin_of(place: KirPlace) -> Origin | None:
    if place is None or not place[0].startswith(GENERATED) or _MARK not in place[1]:
        return None
    return Origin(*ast.literal_eval(place[1].split(_MARK, 1)[1]))


def without_origins(kir: str) -> str:
    return re.sub(f"{_MARK}.*", "", kir)


def from_native(kind: str, rendered: str, parts: list[tuple[str, KirPlace]]) -> Exception:
    """The exception for an error of the native module. `parts` are its cause and its notes."""
    classes = {"compile": CompileError, "argument": ValueError, "memory": MemoryError}
    exception: type[Exception] = classes.get(kind, RuntimeError)
    if not parts:
        return exception(rendered)
    (cause, place), *notes = parts
    if kind == "launch" and re.search("out of (range|bounds)", cause):
        exception = IndexError
    if place is not None and not place[0].startswith(GENERATED):
        return exception(rendered.removeprefix("error: "))
    origin = origin_of(place)
    if origin and origin.exception and exception is IndexError:
        exception, cause, notes = getattr(builtins, origin.exception), origin.message, []
    elif found := re.fullmatch(r"index (-\d+) (.* length is )(\d+)", cause):
        # The kernel has added the length to a negative index.
        cause = f"index {int(found[1]) - int(found[3])} {found[2]}{found[3]}"
    lines = [cause, origin.quote()] if origin else [cause]
    for note, place in notes:
        origin = origin_of(place)
        lines += [note, origin.quote()] if origin else [f"help: {note}"]
    text = "\n".join(lines)
    for advice, for_python in _ADVICE.items():
        text = text.replace(advice, for_python)
    return exception(text)
