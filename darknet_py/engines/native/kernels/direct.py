"""Any convolution, by plain products: any size, stride, dilation and groups."""

from __future__ import annotations

from functools import reduce
from typing import NamedTuple

import numpy as np

from darknet_py.engines.native.formula import Formula
from darknet_py.engines.native.kernels.addressing import (
    Bands,
    Listed,
    Lists,
    finish,
    grid_of,
    share,
)
from darknet_py.engines.native.kernels.block import (
    Block,
    Prefetcher,
    most_rows,
    multiply,
    unroll_for,
)
from darknet_py.engines.native.language import FloatPointer, Int, Table, Vector, loop, repeat
from darknet_py.engines.native.layout import Job
from darknet_py.engines.native.packing import Panels
from darknet_py.engines.native.steps import LINE, Argument, Buffer, Step, divide_up
from darknet_py.engines.native.targets import Target
from darknet_py.layers.convolution import Convolution

_MOST_ROWS = 8  # each has a pointer, and x86 has few registers for those
_COLD_WEIGHTS = 8192  # floats; fewer are not worth asking for ahead


class Gate(NamedTuple):
    """A pixel is needed only if one of its scores is above the floor."""

    scores: Listed
    floor: FloatPointer


class Form(NamedTuple):
    block: Block
    formula: Formula
    halved: bool  # each four rows of the block are pooled
    prefetches: bool
    gate_lanes: int


def convolve(
    form: Form,
    task: Int,
    *,
    source: Listed,
    result: Listed,
    operands: list[Listed],
    gates: list[Gate],
    starts: Table,
    splits: Int,
    panels: Int,
    first_filters: Table,
    first_channels: Table,
    taps: Int,
    tap_pixels: Table,
    depth: Int,
    kernel: FloatPointer,
    bias: FloatPointer,
    pace: Int,
) -> None:
    """A task is one band of pixels by one of `splits` shares of the panels."""
    block, pooled = form.block, 4 if form.halved else 1
    band, size = task // splits, taps * depth * block.filters
    with loop(*share(panels, task % splits, splits)) as panel:
        first, weights = first_filters[panel], kernel + panel * size
        inputs = source._replace(base=source.base + first_channels[panel])
        ahead = Prefetcher(weights + size, pace) if form.prefetches else lambda: None
        with loop(starts[band], starts[band + 1], block.rows // pooled) as index, repeat() as once:
            for scores, floor in gates:
                own = [scores.at(index + n).vector(0, form.gate_lanes) for n in range(block.rows)]
                highest = reduce(Vector.maximum_or_nan, own)
                once.stop_if(highest.all_at_most(floor.vector(0, form.gate_lanes)))
            windows = [inputs.at(index * pooled + row) for row in range(block.rows)]
            sums = block.sums(lambda row, offset: bias.vector(first + offset, block.lanes))
            with loop(0, taps) as tap:
                pixels = [window + tap_pixels[tap] * source.step for window in windows]
                multiply(block, sums, pixels, weights + tap * depth * block.filters, depth, ahead)
            for pixel in range(block.rows // pooled):
                out = result.at(index + pixel)
                others = [operand.at(index + pixel) for operand in operands]
                rows = sums[pixel * pooled : (pixel + 1) * pooled]
                for vector, column in enumerate(zip(*rows, strict=True)):
                    channel = first + vector * block.lanes
                    values = [finish(form.formula, one.get(), others, channel) for one in column]
                    out[channel] = reduce(Vector.maximum_or_nan, values)
            once.stop_if(Int(0) < 1)


def choose_block(target: Target, filters: int, groups: int = 1, halved: bool = False) -> Block:
    """The block that gets through these filters soonest, counting those that it does in vain."""
    lanes, unit = target.lanes_for(filters), 4 if halved else 1
    blocks = [
        Block(rows, vectors, lanes)
        for vectors in range(1, min(divide_up(filters, lanes), 4) + 1)
        if (rows := min(most_rows(target, vectors), _MOST_ROWS) // unit * unit)
        and (groups == 1 or vectors == 1 or filters // groups % (vectors * lanes) == 0)
    ]
    return min(blocks, key=lambda one: divide_up(filters, one.filters) * one.cycles / one.rows)


def cycles(job: Job, panels: Panels, block: Block) -> float:
    rows = job.result.height * job.result.width * (4 if job.halved else 1) * panels.count
    products = panels.taps * panels.depth * block.cycles / block.rows
    return rows * (products + block.vectors * (job.formula.cycles + 1) + 1)


def step(
    job: Job,
    panels: Panels,
    block: Block,
    lists: Lists,
    bands: Bands,
    splits: int = 1,
    gate: tuple[Job, Buffer] | None = None,
) -> Step:
    one, (source, *operands) = panels.source.convolution, job.sources
    bands = bands._replace(block=block.rows // (4 if job.halved else 1))
    tap_pixels, depth = _taps(one, source.pitch), panels.depth
    if source.step == depth and one.window.dilation == 1:
        tap_pixels, depth = tap_pixels[:: one.size], depth * one.size  # a row is one run of floats
    block = block._replace(unroll=unroll_for(depth))
    blocks_in_band = max(bands.height * bands.width // (bands.bands * bands.block), 1)
    gates: list[Argument] = []
    if gate:
        gates.append({"scores": lists.of(gate[0].result, bands), "floor": gate[1]})
    prefetches = panels.kernel.size > _COLD_WEIGHTS and not gate
    return Step(
        convolve,
        (Form(block, job.formula, job.halved, prefetches, gate[1].size if gate else 0),),
        {
            "source": lists.of(source, bands, one.window.stride, one.window.padding, job.halved),
            "result": lists.of(job.result, bands),
            "operands": [lists.of(operand, bands) for operand in operands],
            "gates": gates,
            "starts": lists.starts(bands),
            "splits": splits,
            "panels": panels.count,
            "first_filters": Buffer.holding(panels.first_filters),
            "first_channels": Buffer.holding(panels.first_channels),
            "taps": len(tap_pixels),
            "tap_pixels": Buffer.holding(tap_pixels),
            "depth": depth,
            "kernel": panels.kernel,
            "bias": panels.bias,
            "pace": min(divide_up(block.unroll * block.filters, blocks_in_band), LINE),
        },
    )


def _taps(convolution: Convolution, pitch: int) -> np.ndarray:
    reach = np.arange(convolution.size) * convolution.window.dilation
    return grid_of(reach * pitch, reach)
