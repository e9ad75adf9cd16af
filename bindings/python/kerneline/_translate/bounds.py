"""Proves inequalities between integers, from the ranges of loops and the tests around a place."""

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from .._dtypes import MAX_INT, MIN_INT

# How many facts one proof may combine.
_DEPTH = 2


@dataclass(eq=False, frozen=True)
class Atom:
    """An integer of which only its least and its greatest value are known."""

    low: int
    high: int
    extents: frozenset[str] = frozenset()
    """The extents and parameters that it was computed from."""
    is_affine: bool = False
    """Whether it is a counter or a parameter, which the compiler's race analysis follows."""
    parameter: str = ""
    """The extent or the integer parameter that it is."""


class Linear:
    """A sum of atoms times constants, and a constant."""

    __slots__ = ("constant", "terms")

    def __init__(self, constant: int, terms: dict[Atom, int] | None = None) -> None:
        self.constant, self.terms = constant, terms or {}

    @classmethod
    def of(cls, atom: Atom) -> "Linear":
        return cls(0, {atom: 1})

    def __add__(self, other: "Linear | int") -> "Linear":
        if isinstance(other, int):
            return Linear(self.constant + other, self.terms)
        terms = dict(self.terms)
        for atom, factor in other.terms.items():
            terms[atom] = terms.get(atom, 0) + factor
        return Linear(self.constant + other.constant, {it: k for it, k in terms.items() if k})

    def __mul__(self, factor: int) -> "Linear":
        terms = {atom: own * factor for atom, own in self.terms.items() if factor}
        return Linear(self.constant * factor, terms)

    def __sub__(self, other: "Linear | int") -> "Linear":
        return self + other * -1

    @property
    def extents(self) -> frozenset[str]:
        return frozenset[str]().union(*(atom.extents for atom in self.terms))


Facts = Sequence[Linear]
"""Sums that are known not to be negative."""


def least(form: Linear, facts: Facts, enough: float = float("inf"), depth: int = _DEPTH) -> int:
    """A lower bound. The search ends at one that is `enough`."""
    terms = form.terms.items()
    best = form.constant + sum(k * (atom.low if k > 0 else atom.high) for atom, k in terms)
    for fact in facts if depth else ():
        # Subtracting a fact lowers the sum, and may cancel the atom that kept its bound low.
        for times in {k // fact.terms[atom] for atom, k in terms if atom in fact.terms}:
            if times > 0 and best < enough:
                best = max(best, least(form - fact * times, facts, enough, depth - 1))
    return best


def span(form: Linear, facts: Facts) -> tuple[int, int]:
    return least(form, facts), -least(form * -1, facts)


def is_within(form: Linear, low: int, high: int, facts: Facts) -> bool:
    return least(form, facts, low) >= low and least(form * -1, facts, -high) >= -high


Span: TypeAlias = tuple[int, int]
Formula: TypeAlias = tuple[Callable[[int, int], int], Linear, Linear]


class Ranges:
    """How far integers can go, given how far the extents and the parameters do."""

    def __init__(
        self,
        formulas: Mapping[Atom, Formula],
        hulls: Mapping[Atom, Sequence[Linear]],
        given: Callable[[str], Span],
    ) -> None:
        self._formulas, self._hulls, self._given = formulas, hulls, given
        self._known: dict[Atom, Span] = {}

    def fits(self, form: Linear) -> bool:
        low, high = self._of(form)
        return low >= MIN_INT and high <= MAX_INT

    def _of(self, form: Linear) -> Span:
        low = high = form.constant
        for atom, factor in form.terms.items():
            if atom not in self._known:
                ends = self._ends(atom)
                # What has left the 32 bits may have wrapped to anything.
                if not ends or min(ends) < MIN_INT or max(ends) > MAX_INT:
                    ends = [atom.low, atom.high]
                self._known[atom] = max(min(ends), atom.low), min(max(ends), atom.high)
            ends = [factor * end for end in self._known[atom]]
            low, high = low + min(ends), high + max(ends)
        return low, high

    def _ends(self, atom: Atom) -> list[int]:
        if atom.parameter:
            return list(self._given(atom.parameter))
        if atom not in self._formulas:
            return [end for form in self._hulls.get(atom, ()) for end in self._of(form)]
        how, left, right = self._formulas[atom]
        if how is operator.mod:
            return [0, *self._of(right)]
        if how is operator.floordiv and self._of(right)[0] >= 0:
            return [a // max(b, 1) for a in self._of(left) for b in self._of(right)]
        if how in (operator.mul, min, max):
            return [how(a, b) for a in self._of(left) for b in self._of(right)]
        return []
