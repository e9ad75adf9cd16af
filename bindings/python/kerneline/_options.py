"""The compiler's options, as the native module reads them."""

from collections.abc import Sequence
from typing import NamedTuple


class Options(NamedTuple):
    level: int = 3
    fast_math: bool = False
    checks: bool = True
    no_alias: bool = False
    target: str | None = None
    gpu: str | None = None
    entry: str | None = None
    constants: Sequence[tuple[str, str]] = ()
    defines: Sequence[tuple[str, str]] = ()
