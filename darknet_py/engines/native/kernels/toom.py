"""The matrices of Winograd's method, by Toom-Cook interpolation, and their use on vectors.

For inputs d and a filter g, the outputs are outputs @ ((inputs @ d) * (filters @ g)).
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from darknet_py.engines.native.language import Vector

Matrix = NDArray[np.float64]

# By the number of products. The last point, at infinity, is not listed. Pairs of opposite points
# share their sums, and points near 1 keep the error low.
_POINTS = {
    3: (0, 1),
    4: (0, 1, -1),
    5: (0, 1, -1, 0.5),
    6: (0, 0.75, -0.75, 1.5, -1.5),
    7: (0, 1, -1, 0.5, -0.5, 2),
    8: (0, 1, -1, 2, -2, 0.5, -0.5),
    9: (1, -1, 2, -2, 0.625, -0.625, 0.25, -0.25),
}


class Scheme(NamedTuple):
    """`tile` outputs of a filter with three taps."""

    tile: int
    stride: int

    @property
    def span(self) -> int:
        """The inputs that they need, and also the products that they take."""
        return (self.tile - 1) * self.stride + 3

    @property
    def inputs(self) -> Matrix:
        return _matrices(self)[0]

    @property
    def filters(self) -> Matrix:
        return _matrices(self)[1]

    @property
    def outputs(self) -> Matrix:
        return _matrices(self)[2]


def _interpolation(tile: int, taps: int) -> tuple[Matrix, Matrix, Matrix]:
    products = tile + taps - 1

    def powers(count: int) -> Matrix:
        at_points = np.vander(np.array(_POINTS[products], float), count, increasing=True)
        return np.vstack([at_points, np.eye(count)[-1]])

    # All the awkward factors fall to the inputs, so that a filter is cheap to transform.
    inputs = np.asarray(np.linalg.inv(powers(products)).T, np.float64)
    return inputs.round(12), powers(taps), powers(tile).T


@cache
def _matrices(scheme: Scheme) -> tuple[Matrix, Matrix, Matrix]:
    tile, span = scheme.tile, scheme.span
    if scheme.stride == 1:
        return _interpolation(tile, 3)
    # The outer taps are a filter of two on the even inputs. The middle one takes plain products.
    inputs, filters, outputs = np.zeros((span, span)), np.zeros((span, 3)), np.zeros((tile, span))
    even = tile + 1
    inputs[:even, ::2], filters[:even, ::2], outputs[:, :even] = _interpolation(tile, 2)
    inputs[even:, 1::2], filters[even:, 1], outputs[:, even:] = np.eye(tile), 1, np.eye(tile)
    return inputs, filters, outputs


def transform(matrix: Matrix, vectors: Sequence[Vector]) -> list[Vector]:
    """matrix @ vectors, with the sums that opposite points share worked out once."""
    matrix, vectors = matrix.copy(), list(vectors)
    if len(matrix) < len(vectors):  # the points are its columns
        for n in _twins(matrix.T):
            vectors[n : n + 2] = vectors[n] + vectors[n + 1], vectors[n] - vectors[n + 1]
            matrix[:, n], matrix[:, n + 1] = _halves(matrix[:, n], matrix[:, n + 1])
        return [_combination(row, vectors) for row in matrix]
    # Each row is scaled last. Without that factor its coefficients are exact, and one of them is 1.
    scales = [row[np.flatnonzero(row)[-1 if len(matrix) == len(vectors) else 0]] for row in matrix]
    matrix = (matrix / np.array(scales)[:, None]).round(9)
    results: dict[int, Vector] = {}
    for n in _twins(matrix):
        alike, opposed = _halves(matrix[n], matrix[n + 1])
        factor = opposed[np.flatnonzero(opposed)[-1]]
        shared, rest = _combination(alike, vectors), _combination(opposed / factor, vectors)
        # Not two fused multiply-adds: many cores have adders to spare.
        rest = rest if factor == 1 else rest * factor
        results[n], results[n + 1] = shared + rest, shared - rest
    plain = (results.get(n) or _combination(row, vectors) for n, row in enumerate(matrix))
    return [one if scale == 1 else one * scale for one, scale in zip(plain, scales, strict=True)]


def _halves(first: Matrix, second: Matrix) -> tuple[Matrix, Matrix]:
    """The coefficients of `first` that have the same sign in `second`, and the others."""
    return first * (first * second > 0), first * (first * second < 0)


def _twins(rows: Matrix) -> list[int]:
    """The rows that differ from the next only in some of their signs."""
    return [
        n
        for n in range(len(rows) - 1)
        if np.allclose(abs(rows[n]), abs(rows[n + 1]))
        and all(half.any() for half in _halves(rows[n], rows[n + 1]))
    ]


def _combination(row: Matrix, vectors: Sequence[Vector]) -> Vector:
    first, *others = sorted(np.flatnonzero(row).tolist(), key=lambda n: row[n] != 1)
    total = vectors[first] if row[first] == 1 else vectors[first] * row[first]
    for n in others:
        total = _plus(total, row[n], vectors[n])
    return total


def _plus(total: Vector, factor: float, vector: Vector) -> Vector:
    if abs(factor) == 1:
        return total + vector if factor == 1 else total - vector
    return total + vector * factor
