"""The two ways into a network: from floats in any layout, and from a picture's bytes."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from darknet_py.arrays import Floats, Indices, Pixels
from darknet_py.engines.native.kernels.addressing import Plane, share
from darknet_py.engines.native.language import (
    BytePointer,
    FloatPointer,
    Int,
    Table,
    Vector,
    loop,
    loop_if_any,
    when,
)
from darknet_py.engines.native.layout import Map
from darknet_py.engines.native.steps import Argument, Buffer, Step
from darknet_py.engines.native.targets import Target
from darknet_py.fitting import PADDING, Fit, Taps, rgb_order

_PIXEL = 4  # channels at most, since a pixel is resized as one short vector
_LONGEST_ROW = 2**16  # bytes


class Entry(NamedTuple):
    """A frame's input, for the first or the second of `steps`."""

    stage: int
    arguments: list[int]  # the first ones of that step
    arrays: object  # what those point into


class Samples(NamedTuple):
    """An axis of the canvas that the picture covers from `first` to `end`."""

    first: Int
    end: Int
    neighbours: Table  # two for each sample
    weights: FloatPointer


def copy_floats(
    unroll: int,
    task: Int,
    *,
    source: Plane,
    plane: Int,
    channels: Int,
    result: Plane,
    tasks: Int,
    height: Int,
    width: Int,
) -> None:
    with loop(*share(height, task, tasks)) as y, loop(0, channels, unroll) as first:
        row, out = source.at(y, Int(0)) + first * plane, result.at(y, Int(0)) + first
        with loop(0, width) as x:
            for n in range(unroll):
                (out + x * channels)[n] = (row + x * source.step).vector(plane * n, 1)


def fit_bytes(
    channels: int,
    lanes: int,
    task: Int,
    *,
    pixels: BytePointer,
    pitch: Int,
    length: Int,
    swaps: Int,
    rows: Samples,
    columns: Samples,
    result: Plane,
    tasks: Int,
    height: Int,
    width: Int,
    blended: FloatPointer,
) -> None:
    """Darknet's bilinear resize: blend two rows, and then two pixels of that for each sample."""
    padding = Vector.full(PADDING, channels)
    with loop(*share(height, task, tasks)) as y:
        sample, out = (y - rows.first) * 2, result.at(y, Int(0))
        covered = (y - rows.first).is_index_in(rows.end - rows.first)
        with when(~(covered & (columns.end - columns.first > width - 1))), loop(0, width) as x:
            out[x * channels] = padding
        with when(covered):
            above, below = (pixels + rows.neighbours[sample + n] * pitch for n in (0, 1))
            whole = length // lanes * lanes
            for start, stop, step in ((Int(0), whole, lanes), (whole, length, 1)):
                upper, lower = (rows.weights.broadcast(sample + n, step) for n in (0, 1))
                with loop_if_any(start, stop, step) as n:
                    blended[n] = above.vector(n, step) * upper + below.vector(n, step) * lower
            for wanted, order in ((swaps > 0, rgb_order(channels)), (swaps < 1, range(channels))):
                with when(wanted), loop(0, columns.end - columns.first) as x:
                    left, right = (
                        blended.vector(columns.neighbours[x * 2 + n], _PIXEL)
                        * columns.weights.broadcast(x * 2 + n, _PIXEL)
                        for n in (0, 1)
                    )
                    out[(columns.first + x) * channels] = (left + right).reordered(order)


def steps(result: Map, tasks: int, target: Target) -> tuple[Step, Step]:
    """For a map without gaps between its pixels. Each frame fills in the zeros."""
    sizes: dict[str, Argument] = {
        "result": result.plane(),
        "tasks": tasks,
        "height": result.height,
        "width": result.width,
    }
    floats: dict[str, Argument] = {
        "source": dict.fromkeys(Plane._fields, 0),
        "plane": 0,
        "channels": result.channels,
    }
    picture: dict[str, Argument] = {
        **dict.fromkeys(["pixels", "pitch", "length", "swaps"], 0),
        "rows": dict.fromkeys(Samples._fields, 0),
        "columns": dict.fromkeys(Samples._fields, 0),
        "blended": Buffer(_LONGEST_ROW + _PIXEL, "thread"),
    }
    channels = result.channels if result.channels <= _PIXEL else 1
    return (
        Step(copy_floats, (channels,), floats | sizes),
        Step(fit_bytes, (channels, target.lanes), picture | sizes),
    )


def from_floats(image: Floats) -> Entry:
    image = image if image.flags.aligned else image.copy()
    plane, row, step = (stride // image.itemsize for stride in image.strides)
    return Entry(0, [image.ctypes.data, row, step, plane], image)


def from_picture(pixels: Pixels, fit: Fit) -> Entry:
    height, width, channels = pixels.shape
    if channels > _PIXEL or width * _PIXEL > _LONGEST_ROW:
        return from_floats(fit.apply(pixels))
    swaps = not (channels == 3 and pixels.strides[2] == -1)  # a BGR view of RGB bytes
    pixels = pixels if swaps else pixels[:, :, ::-1]
    pitch, step, apart = pixels.strides
    (left, across), (top, down) = fit.taps((width, height))
    if is_scattered := (apart != 1 and channels > 1) or not channels <= step <= _PIXEL:
        # Only the rows that are sampled are copied, and NumPy is quickest a channel at a time.
        pixels = np.stack([pixels[_used(down), :, n] for n in range(channels)], -1)
        pixels, pitch, step = np.ascontiguousarray(pixels), width * channels, channels
    rows = _samples(top, down, 1, 1 / 255, only_used=is_scattered)
    columns = _samples(left, across, step, 1)
    length = (width - 1) * step + channels
    arguments = [pixels.ctypes.data, pitch, length, swaps, *rows[0], *columns[0]]
    return Entry(1, arguments, (pixels, rows, columns))


@lru_cache(maxsize=256)
def _used(taps: Taps) -> Indices:
    """The source positions that any sample reads, in order."""
    return np.unique(taps.neighbours()[0])


@lru_cache(maxsize=256)
def _samples(
    first: int, taps: Taps, step: int, scale: float, only_used: bool = False
) -> tuple[list[int], object]:
    positions, shares = taps.neighbours()
    if only_used:
        positions = np.searchsorted(_used(taps), positions)
    neighbours, weights = (positions * step).astype(np.uint32), shares * np.float32(scale)
    arguments = [first, first + taps.count, neighbours.ctypes.data, weights.ctypes.data]
    return arguments, (neighbours, weights)
