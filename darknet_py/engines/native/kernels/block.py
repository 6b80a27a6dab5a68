"""The one register block, which does the products of every convolution but the depthwise ones."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from darknet_py.engines.native.language import Counter, FloatPointer, Int, Variable, Vector, loop
from darknet_py.engines.native.targets import Target

_BUSY = 8  # sums in flight that keep two multipliers with a latency of four at work


class Block(NamedTuple):
    """Sums for `rows` pixels by `vectors` of filters, which stay in registers."""

    rows: int
    vectors: int
    lanes: int
    unroll: int = 1  # channels in one turn of the loop; it must divide their number

    @property
    def filters(self) -> int:
        return self.vectors * self.lanes

    @property
    def cycles(self) -> float:
        """For one channel, on a core that does two products and two loads in a cycle."""
        products, loads = self.rows * self.vectors, self.rows + self.vectors
        # Loads are never quite free, least of all those of the filters, which come from afar.
        return max(products, loads, _BUSY) / 2 + (self.rows + 2 * self.vectors) / 32

    def sums(self, initial: Callable[[int, int], Vector]) -> list[list[Variable]]:
        """Start the sums, from a function of the row and of the vector's first filter."""
        firsts = range(0, self.filters, self.lanes)
        return [[Variable(initial(row, first)) for first in firsts] for row in range(self.rows)]


def most_rows(target: Target, vectors: int) -> int:
    """The registers also hold one channel's filters, and one pixel's value."""
    return (target.registers - vectors - 1) // vectors


def unroll_for(depth: int) -> int:
    # Nine is a row of a 3x3 window on a colour picture.
    return 9 if depth == 9 else 4 if depth % 4 == 0 else 1


def multiply(
    block: Block,
    sums: Sequence[Sequence[Variable]],
    pixels: Sequence[FloatPointer],
    panel: FloatPointer,
    depth: Int,
    each_turn: Callable[[], None] = lambda: None,
) -> None:
    """Add `depth` channels of each pixel, times one panel of filters, to the sums."""
    with loop(0, depth, block.unroll) as first:
        each_turn()
        totals = [[one.get() for one in row] for row in sums]
        weights, values = panel + first * block.filters, [pixel + first for pixel in pixels]
        for channel in range(block.unroll):
            offsets = range(channel * block.filters, (channel + 1) * block.filters, block.lanes)
            filters = [weights.vector(offset, block.lanes) for offset in offsets]
            for row, pixel in zip(totals, values, strict=True):
                value = pixel.broadcast(channel, block.lanes)
                row[:] = [total + value * f for total, f in zip(row, filters, strict=True)]
        for variables, row in zip(sums, totals, strict=True):
            for variable, total in zip(variables, row, strict=True):
                variable.set(total)


class Prefetcher:
    """Asks for weights that are needed later, `pace` floats a turn, so that none is waited for."""

    def __init__(self, start: FloatPointer, pace: Int) -> None:
        self._start, self._pace, self._done = start, pace, Counter(0)

    def __call__(self) -> None:
        (self._start + self._done.get()).prefetch()
        self._done.set(self._done.get() + self._pace)
