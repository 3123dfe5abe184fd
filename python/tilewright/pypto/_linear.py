"""Linear forms of run-time integers, and what can be proved of them at compile time.

They give `t[i * 16:(i + 1) * 16]` a static shape, and spare it a tail where the loop's bounds show
that it has none.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

_MAX_SUBSTITUTIONS = 8
_serial_numbers = itertools.count()


class Unknown:
    """An integer that is no more than each of `upper`, no less than each of `lower`, and equal to
    one of `choices` if there are any. Those are forms of unknowns that were made before it."""

    def __init__(
        self,
        lower: Sequence["Linear"] = (),
        upper: Sequence["Linear"] = (),
        choices: Sequence["Linear"] = (),
    ) -> None:
        self.lower, self.upper, self.choices = lower, upper, choices
        self.serial_number = next(_serial_numbers)


@dataclass(frozen=True)
class Linear:
    constant: Fraction | int = 0
    terms: frozenset[tuple[Unknown, Fraction | int]] = frozenset()

    @staticmethod
    def of(unknown: Unknown) -> "Linear":
        return Linear(0, frozenset([(unknown, 1)]))

    def __add__(self, other: "Linear") -> "Linear":
        factors = dict(self.terms)
        for unknown, factor in other.terms:
            factors[unknown] = factors.get(unknown, 0) + factor
        terms = frozenset(term for term in factors.items() if term[1])
        return Linear(self.constant + other.constant, terms)

    def __mul__(self, scale: Fraction | int) -> "Linear":
        terms = frozenset((unknown, factor * scale) for unknown, factor in self.terms if scale)
        return Linear(self.constant * scale, terms)

    def __sub__(self, other: "Linear") -> "Linear":
        return self + other * -1

    def greatest(self) -> float:
        """An upper bound on the value of a form that is an integer. It may be infinite."""
        found = self._bound(_MAX_SUBSTITUTIONS)
        return math.inf if found == math.inf else math.floor(found)

    def _bound(self, budget: int) -> Fraction | float:
        if not self.terms:
            return self.constant
        if budget == 0:
            return math.inf
        newest, factor = max(self.terms, key=lambda term: term[0].serial_number)
        rest = Linear(self.constant, self.terms - {(newest, factor)})
        limits = newest.upper if factor > 0 else newest.lower
        bounds = [(rest + form * factor)._bound(budget - 1) for form in limits or newest.choices]
        return (min if limits else max)(bounds, default=math.inf)


def outcome(opcode: str, a: Linear, b: Linear) -> Unknown:
    """What is known of the result of an op that is not linear."""
    if opcode in ("min", "max"):
        return (
            Unknown(upper=(a, b), choices=(a, b))
            if opcode == "min"
            else Unknown((a, b), (), (a, b))
        )
    if not b.terms and b.constant > 0 and opcode == "floordiv":
        share = Fraction(1, b.constant)
        return Unknown([(a - b + Linear(1)) * share], [a * share])
    if not b.terms and b.constant > 0 and opcode == "mod":
        return Unknown([Linear(0)], [b - Linear(1)])
    if opcode in ("mul", "floordiv") and max((a * -1).greatest(), (b * -1).greatest()) <= 0:
        return Unknown([Linear(0)])
    return Unknown()
