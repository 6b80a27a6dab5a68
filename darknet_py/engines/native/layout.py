"""Where each value lies. Maps are channels-last, and a route is a view wherever it can be."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from darknet_py.arrays import Floats
from darknet_py.engines.native.formula import Formula
from darknet_py.engines.native.fusing import Operation
from darknet_py.engines.native.recording import Channels, Constant, Input, Join, Value
from darknet_py.engines.native.steps import Address, Argument, Buffer, round_up
from darknet_py.engines.native.targets import Target


@dataclass(frozen=True)
class Map:
    """Some channels of each pixel in a buffer, which may have a border of zeros.

    Kernels read and write whole vectors. So the floats after a pixel's channels hold anything, and
    a buffer has one vector to spare at its end.
    """

    buffer: Buffer
    channels: int
    height: int
    width: int
    step: int  # floats from one pixel to the next
    border: int = 0
    first: int = 0  # channel

    @property
    def pitch(self) -> int:
        """Pixels from one row to the next."""
        return self.width + 2 * self.border

    @property
    def geometry(self) -> tuple[int, ...]:
        return self.height, self.width, self.step, self.border

    def part(self, first: int, channels: int) -> Map:
        return replace(self, first=self.first + first, channels=channels)

    def address(self, margin: int = 0) -> Address:
        """Of the first pixel, or of the one that is `margin` above it and to its left."""
        return Address(
            self.buffer, (self.border - margin) * (self.pitch + 1) * self.step + self.first
        )

    def plane(self, margin: int = 0) -> dict[str, Argument]:
        """As a kernel's Plane. A single pixel stands for every pixel."""
        step = self.step * (self.height * self.width > 1 or margin > 0)
        return {"base": self.address(margin), "row": self.pitch * step, "step": step}

    def view(self, memory: Floats) -> Floats:
        """The map as (1, channels, height, width), in the memory that its buffer was given."""
        rows, edge = self.height + 2 * self.border, self.border
        whole = memory[: rows * self.pitch * self.step].reshape(rows, self.pitch, self.step)
        pixels = whole[edge : edge + self.height, edge : edge + self.width]
        return pixels[None, :, :, self.first : self.first + self.channels].transpose(0, 3, 1, 2)


def padded(channels: int, target: Target) -> int:
    """The floats that a kernel writes for a pixel of so many channels."""
    return round_up(channels, target.lanes_for(channels))


class Layout:
    """Gives each value its map. `borders` has the zeros that readers need around some values."""

    def __init__(
        self, operations: Sequence[Operation], borders: Mapping[Value, int], target: Target
    ) -> None:
        self._target = target
        self._hosts: dict[Value, tuple[Value, int]] = {}  # a view's wider value and first channel
        self._maps: dict[Value, Map] = {}
        # The parts of joins that have to be copied, each with its first channel.
        self.copies: dict[Value, list[tuple[Value, int]]] = {}
        for value in (operation.result for operation in operations):
            if isinstance(value.action, Channels):
                self._hosts[value] = value.inputs[0], value.action.first
            elif isinstance(value.action, Join):
                self._join(value)
        self._borders: dict[Value, int] = {}
        for value, border in borders.items():
            root, _ = self._root(value)
            self._borders[root] = max(border, self._borders.get(root, 0))

    def _join(self, whole: Value) -> None:
        self.copies[whole], first = [], 0
        for part in whole.inputs:
            channels = part.shape[1]
            is_free = part not in self._hosts and not isinstance(part.action, Input | Constant)
            if is_free and padded(channels, self._target) == channels:
                self._hosts[part] = whole, first
            else:
                self.copies[whole].append((part, first))
            first += channels

    def _root(self, value: Value) -> tuple[Value, int]:
        first = 0
        while value in self._hosts:
            value, offset = self._hosts[value]
            first += offset
        return value, first

    def __getitem__(self, value: Value) -> Map:
        root, first = self._root(value)
        if root not in self._maps:
            self._maps[root] = self._new_map(root)
        return self._maps[root] if value is root else self._maps[root].part(first, value.shape[1])

    @property
    def wholes(self) -> list[Map]:
        """The map that fills each buffer."""
        return list(self._maps.values())

    def _new_map(self, value: Value) -> Map:
        # Only NumPy reads what has another shape, and takes it as one long pixel.
        channels, height, width = (
            value.shape[1:] if value.is_map else (math.prod(value.shape), 1, 1)
        )
        # A dense picture lets the first convolution take a row of its window in one run.
        step = channels if isinstance(value.action, Input) else padded(channels, self._target)
        border = self._borders.get(value, 0)
        buffer = Buffer((height + 2 * border) * (width + 2 * border) * step + self._target.lanes)
        new = Map(buffer, channels, height, width, step, border)
        if isinstance(value.action, Constant):
            buffer.owner, buffer.content = "engine", np.zeros(buffer.size, np.float32)
            new.view(buffer.content)[:] = value.action.values.reshape(1, channels, height, width)
        return new


@dataclass(frozen=True)
class Job:
    """An operation with its maps. The first source is its origin's, and the rest are operands."""

    result: Map
    sources: Sequence[Map]
    formula: Formula = Formula()
    halved: bool = False
