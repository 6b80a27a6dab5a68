"""A formula of several maps, pixel by pixel. It also copies, resamples and clears borders."""

from __future__ import annotations

import math

import numpy as np

from darknet_py.engines.native.formula import Formula
from darknet_py.engines.native.kernels.addressing import Bands, Listed, Lists, grid_of, listed
from darknet_py.engines.native.language import Int, Table, loop, loop_if_any
from darknet_py.engines.native.layout import Job, Map
from darknet_py.engines.native.recording import Resample
from darknet_py.engines.native.steps import Argument, Buffer, Step
from darknet_py.engines.native.targets import Target


def evaluate(
    formula: Formula,
    lanes: int,
    task: Int,
    *,
    sources: list[Listed],
    result: Listed,
    starts: Table,
    channels: Int,
) -> None:
    with loop_if_any(starts[task], starts[task + 1]) as index:
        pixels, out = [source.at(index) for source in sources], result.at(index)
        with loop(0, channels, lanes) as first:
            # The last vector moves back, so that no neighbour in a join is written over.
            channel = first.at_most(channels - lanes)
            out[channel] = formula([pixel.vector(channel, lanes) for pixel in pixels])


def _lanes(channels: int, target: Target) -> int:
    return min(1 << (channels.bit_length() - 1), target.lanes)


def cycles(job: Job, target: Target) -> float:
    vectors = math.ceil(job.result.channels / target.lanes)
    return job.result.height * job.result.width * vectors * (job.formula.cycles + 4)


def step(job: Job, resample: Resample | None, target: Target, lists: Lists, bands: Bands) -> Step:
    sources = [lists.of(source, bands) for source in job.sources[bool(resample) :]]
    if resample:
        pixels = grid_of(resample.rows * job.sources[0].pitch, resample.columns)
        sources.insert(0, listed(job.sources[0], Buffer.holding(pixels)))
    result = lists.of(job.result, bands)
    return _step(job.formula, sources, result, lists.starts(bands), job.result.channels, target)


def clear_border(whole: Map, zeros: Buffer, target: Target, tasks: int) -> Step:
    inside = np.pad(np.ones((whole.height, whole.width), bool), whole.border)
    pixels = Buffer.holding(np.flatnonzero(~inside))
    starts = Buffer.holding(np.arange(tasks + 1) * pixels.size // tasks)
    source: Argument = {"base": zeros, "pixels": pixels, "step": 0}
    result = listed(whole, pixels, whole.border)
    return _step(Formula(), [source], result, starts, whole.step, target)


def _step(
    formula: Formula,
    sources: list[Argument],
    result: Argument,
    starts: Buffer,
    channels: int,
    target: Target,
) -> Step:
    arguments: dict[str, Argument] = {
        "sources": sources,
        "result": result,
        "starts": starts,
        "channels": channels,
    }
    return Step(evaluate, (formula, _lanes(channels, target)), arguments)
