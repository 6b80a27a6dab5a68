"""Giving buffers their memory. Those that are never in use together share a slot."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from itertools import accumulate

import numpy as np

from darknet_py.arrays import Floats
from darknet_py.engines.native.steps import LINE, Buffer, round_up

_UNCACHED = 600_000  # floats


def allocate(sizes: Sequence[int]) -> list[Floats]:
    """Arrays of zeros that start on cache lines. As one allocation, they can get huge pages."""
    starts = list(accumulate((round_up(size, LINE) for size in sizes), initial=0))
    whole = np.zeros(starts[-1] + LINE, np.float32)
    whole = whole[-whole.ctypes.data // whole.itemsize % LINE :]
    return [whole[start : start + size] for start, size in zip(starts, sizes, strict=False)]


def _is_alike(one: Buffer, other: Buffer) -> bool:
    """In a slot of another size, each thread would write where another one last read.

    That does not matter for a thread's own buffers, nor for those that outgrow the caches.
    """
    low, high = sorted((one.size, other.size))
    return one.owner == "thread" or low > _UNCACHED or high < low * 1.15


class Slots:
    """Which slot each buffer has, and how large the slots are.

    `uses` lists the buffers of each stage. The `lasting` ones are read or written between frames.
    Buffers of one `geometry` prefer each other's slots, since a border of zeros then stays.
    """

    def __init__(
        self,
        uses: Sequence[Sequence[Buffer]],
        lasting: Collection[Buffer],
        geometry: Mapping[Buffer, object],
    ) -> None:
        self.sizes: list[int] = []
        self.of: dict[Buffer, int] = {}
        self.first_use: dict[Buffer, int] = {}
        self.before: dict[Buffer, Buffer] = {}  # the slot's earlier tenant in the same frame
        last_use = {buffer: stage for stage, buffers in enumerate(uses) for buffer in buffers}
        freed: list[Buffer] = []
        for stage, buffers in enumerate(map(dict.fromkeys, uses)):
            for buffer in (one for one in buffers if one not in self.of):
                self.first_use[buffer] = stage
                self._place(buffer, freed, geometry)
            freed += [one for one in buffers if last_use[one] == stage and one not in lasting]

    def _place(
        self, buffer: Buffer, freed: list[Buffer], geometry: Mapping[Buffer, object]
    ) -> None:
        alike = [one for one in reversed(freed) if _is_alike(one, buffer)]
        if not alike:
            self.of[buffer] = len(self.sizes)
            self.sizes.append(buffer.size)
            return

        def drawbacks(earlier: Buffer) -> tuple[float, bool]:
            room = self.sizes[self.of[earlier]]
            misfit = round(abs(math.log(room / buffer.size)))
            return misfit, geometry.get(earlier) != geometry.get(buffer)

        # Of equals, the one that was freed last is the likeliest to be in the cache.
        earlier = min(alike, key=drawbacks)
        self.before[buffer] = earlier
        freed.remove(earlier)
        slot = self.of[buffer] = self.of[earlier]
        self.sizes[slot] = max(self.sizes[slot], buffer.size)
