"""Two ways for a kernel to find a map's pixels: by row and column, or from a list."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from darknet_py.arrays import Indices, Pair
from darknet_py.engines.native.formula import Formula
from darknet_py.engines.native.language import FloatPointer, Int, Table, Vector
from darknet_py.engines.native.layout import Map
from darknet_py.engines.native.steps import Argument, Buffer


class Plane(NamedTuple):
    base: FloatPointer
    row: Int
    step: Int

    def at(self, y: Int, x: Int) -> FloatPointer:
        return self.base + (y * self.row + x * self.step)


class Listed(NamedTuple):
    """The list takes care of strides, borders, pooling order and the end of a row or a band."""

    base: FloatPointer
    pixels: Table
    step: Int

    def at(self, index: Int) -> FloatPointer:
        return self.base + self.pixels[index] * self.step


def share(count: Int, task: Int, tasks: Int) -> tuple[Int, Int]:
    """A task's part of `count` items, as Bands has it."""
    return count * task // tasks, count * (task + 1) // tasks


def finish(
    formula: Formula, value: Vector, operands: Sequence[FloatPointer], channel: Int
) -> Vector:
    """Apply the formula to a value and to the same channels of the other maps' pixels."""
    return formula([value, *(operand.vector(channel, value.lanes) for operand in operands)])


class Bands(NamedTuple):
    """A map's pixels in bands, each filled up to whole blocks by repeating its last."""

    height: int
    width: int
    bands: int
    whole_rows: bool = True
    block: int = 1

    def _bounds(self) -> tuple[Indices, Indices]:
        """Where each band starts and the last one ends: among the pixels, and in the list."""
        unit, pixels = self.width if self.whole_rows else self.block, self.height * self.width
        units = -(-pixels // unit)
        starts = np.minimum(np.arange(self.bands + 1) * units // self.bands * unit, pixels)
        return starts, np.cumsum([0, *-(-np.diff(starts) // self.block) * self.block])

    def starts(self) -> Indices:
        return self._bounds()[1]

    def arrange(self, pixels: np.ndarray) -> np.ndarray:
        """Fill each band of a flat list of the pixels up to whole blocks."""
        starts, listed = self._bounds()
        lasts = np.repeat(starts[1:], np.diff(listed) - np.diff(starts))
        return np.insert(pixels, lasts, pixels[lasts - 1]) if len(lasts) else pixels


def grid_of(rows: Indices, columns: Indices) -> np.ndarray:
    """Each row's offset plus each column's, flat."""
    return np.add.outer(rows.astype(np.uint32), columns.astype(np.uint32)).ravel()


class Lists:
    """Makes the tables of a plan. Layers of one size share theirs."""

    def __init__(self) -> None:
        self._made: dict[object, Buffer] = {}

    def starts(self, bands: Bands) -> Buffer:
        if bands not in self._made:
            self._made[bands] = Buffer.holding(bands.starts())
        return self._made[bands]

    def of(
        self, map_: Map, bands: Bands, stride: Pair = (1, 1), margin: int = 0, quads: bool = False
    ) -> Argument:
        """A map as a kernel's Listed. With `quads`, a pixel of the bands stands for 2x2 of them."""
        key = bands, map_.pitch, stride, quads
        if key not in self._made:
            down, across = stride[0] * map_.pitch, stride[1]
            pixels = bands.arrange(
                grid_of(np.arange(bands.height) * down, np.arange(bands.width) * across)
            )
            if quads:
                pixels = grid_of(2 * pixels, np.array([0, across, down, down + across]))
            self._made[key] = Buffer.holding(pixels)
        return listed(map_, self._made[key], margin)


def listed(map_: Map, pixels: Buffer, margin: int = 0) -> Argument:
    plane = map_.plane(margin)
    return {"base": plane["base"], "pixels": pixels, "step": plane["step"]}
