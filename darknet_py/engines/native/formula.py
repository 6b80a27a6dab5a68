"""What a kernel does to each value on its way out: an activation, a shortcut, a gate."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from darknet_py.engines.native.language import Vector

# Adding this rounds a small float to an integer, which then stands in its lowest bits.
_ROUNDER = 1.5 * 2**23
# Within 2e-7 of exp(x) where |x| <= log(2) / 2, from the highest power down.
_EXP_POLYNOMIAL = (0.008369148, 0.041917507, 0.16666505, 0.49998869, 1.0, 1.0)
_EXP_RANGE = (-88.0, 89.0)  # where the power of two becomes zero, and infinity


def _exp(x: Vector) -> Vector:
    low, high = (Vector.full(end, x.lanes) for end in _EXP_RANGE)
    x = high.minimum(low.maximum(x))
    exponent = x * math.log2(math.e) + (_ROUNDER + 127)
    rest = x - (exponent - (_ROUNDER + 127)) * math.log(2)
    power = Vector.full(_EXP_POLYNOMIAL[0], x.lanes)
    for coefficient in _EXP_POLYNOMIAL[1:]:
        power = power * rest + coefficient
    return power * exponent.bits_shifted(23)


def _floor(x: Vector) -> Vector:
    # Not LLVM's floor, which on older processors is a call into the C library.
    nearest = x.where("<", 0, x - 2**23 + 2**23, x + 2**23 - 2**23)
    return (x * x).where("<", 2.0**46, nearest.where(">", x, nearest - 1, nearest), x)


_FUNCTIONS: dict[str, Callable[..., Vector]] = {
    "add": Vector.__add__,
    "subtract": Vector.__sub__,
    "multiply": Vector.__mul__,
    "divide": Vector.__truediv__,
    "maximum": Vector.maximum,
    "minimum": Vector.minimum,
    "exp": _exp,
    "floor": _floor,
    "heaviside": lambda x, zero: x.where(">", 0, zero + 1, zero),
}


class Term(NamedTuple):
    function: str
    operands: tuple[int | float, ...]  # a float is itself, and an int numbers an earlier value


@dataclass(frozen=True)
class Formula:
    """Its inputs are the first values, and each term is one more. The last is the result."""

    terms: tuple[Term, ...] = ()

    def __call__(self, inputs: Sequence[Vector]) -> Vector:
        values, lanes = list(inputs), inputs[0].lanes
        for function, operands in self.terms:
            given = (values[x] if isinstance(x, int) else Vector.full(x, lanes) for x in operands)
            values.append(_FUNCTIONS[function](*given))
        return values[-1]

    @property
    def cycles(self) -> float:
        """About what one vector takes."""
        return sum({"exp": 6, "divide": 3}.get(term.function, 0.5) for term in self.terms)
