"""The two ways into a network: from floats in any layout, and from a picture's bytes."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from darknet_py.arrays import Floats, Pixels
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

MOST_CHANNELS = 4  # a pixel is resized as one short vector
_LONGEST_ROW = 2**16  # bytes


class Samples(NamedTuple):
    """An axis of the canvas that the picture covers from `first` to `end`."""

    first: Int
    end: Int
    neighbours: Table  # two for each sample
    weights: FloatPointer


def copy_floats(
    channels: int,
    task: Int,
    *,
    source: Plane,
    plane: Int,
    result: Plane,
    tasks: Int,
    height: Int,
    width: Int,
) -> None:
    with loop(*share(height, task, tasks)) as y, loop(0, width) as x:
        pixel, out = source.at(y, x), result.at(y, x)
        for channel in range(channels):
            out[channel] = pixel.vector(plane * channel, 1)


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
                        blended.vector(columns.neighbours[x * 2 + n], MOST_CHANNELS)
                        * columns.weights.broadcast(x * 2 + n, MOST_CHANNELS)
                        for n in (0, 1)
                    )
                    out[(columns.first + x) * channels] = (left + right).reordered(order)


def _sizes(result: Map, tasks: int) -> dict[str, Argument]:
    plane: Argument = result.plane()
    return {"result": plane, "tasks": tasks, "height": result.height, "width": result.width}


def floats_step(result: Map, tasks: int) -> Step:
    """Its first arguments are those that `floats_arguments` gives for each frame."""
    source: Argument = dict.fromkeys(Plane._fields, 0)
    return Step(
        copy_floats, (result.channels,), {"source": source, "plane": 0, **_sizes(result, tasks)}
    )


def floats_arguments(image: Floats) -> list[int]:
    plane, row, step = (stride // image.itemsize for stride in image.strides)
    return [image.ctypes.data, row, step, plane]


def bytes_step(result: Map, tasks: int, target: Target) -> Step:
    """Its first arguments are those that `bytes_arguments` gives for each frame."""
    samples: Argument = dict.fromkeys(Samples._fields, 0)
    arguments: dict[str, Argument] = {
        **dict.fromkeys(["pixels", "pitch", "length", "swaps"], 0),
        "rows": samples,
        "columns": samples,
        **_sizes(result, tasks),
        "blended": Buffer(_LONGEST_ROW + MOST_CHANNELS, "thread"),
    }
    return Step(fit_bytes, (result.channels, target.lanes), arguments)


def can_fit(pixels: Pixels) -> bool:
    return pixels.shape[2] <= MOST_CHANNELS and pixels.shape[1] * MOST_CHANNELS <= _LONGEST_ROW


def bytes_arguments(pixels: Pixels, fit: Fit) -> tuple[list[int], object]:
    """The arguments, and the arrays that must be kept alive while they are in use."""
    height, width, channels = pixels.shape
    swaps = not (channels == 3 and pixels.strides[2] == -1)  # a BGR view of RGB bytes
    pixels = pixels if swaps else pixels[:, :, ::-1]
    if pixels.strides[2] != 1 or not channels <= pixels.strides[1] <= MOST_CHANNELS:
        pixels = pixels.copy()
    pitch, step, _ = pixels.strides
    (left, across), (top, down) = fit.taps((width, height))
    rows, columns = _samples(top, down, 1, 1 / 255), _samples(left, across, step, 1)
    length = (width - 1) * step + channels
    return [pixels.ctypes.data, pitch, length, swaps, *rows[0], *columns[0]], (
        pixels,
        rows,
        columns,
    )


@lru_cache(maxsize=256)
def _samples(first: int, taps: Taps, step: int, scale: float) -> tuple[list[int], object]:
    positions, shares = taps.neighbours()
    neighbours, weights = (positions * step).astype(np.uint32), shares * np.float32(scale)
    arguments = [first, first + taps.count, neighbours.ctypes.data, weights.ctypes.data]
    return arguments, (neighbours, weights)
