"""Winograd's method for one convolution: which tiles, which block, and the stages that do it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from darknet_py.arrays import Pair
from darknet_py.engines.native.kernels import winograd
from darknet_py.engines.native.kernels.block import Block, most_rows, unroll_for
from darknet_py.engines.native.kernels.toom import Scheme
from darknet_py.engines.native.kernels.winograd import SPREAD_CHANNELS, STAGGER, Grouping
from darknet_py.engines.native.layout import Job
from darknet_py.engines.native.packing import Panels
from darknet_py.engines.native.recording import Convolve
from darknet_py.engines.native.steps import (
    Address,
    Argument,
    Buffer,
    Stage,
    Step,
    divide_up,
    round_up,
)
from darknet_py.engines.native.targets import Target
from darknet_py.layers.convolution import Convolution

TILES = {1: (2, 4, 5, 6), 2: (2, 4)}  # by stride
_LINE = 16


@dataclass(frozen=True)
class Tiling:
    scheme: Scheme
    block: Block
    run: int  # tiles in a task
    chunk: int = 0  # channels whose filters are transformed at a time; 0 if all are kept so


def suits(convolution: Convolution) -> bool:
    window = convolution.window
    is_plain = (window.dilation, window.groups) == (1, 1) and window.stride in ((1, 1), (2, 2))
    return convolution.size == 3 and is_plain


def tile_count(scheme: Scheme, size: Pair) -> int:
    return divide_up(size[0], scheme.tile) * divide_up(size[1], scheme.tile)


def panels_for(source: Convolve, tiling: Tiling) -> Panels:
    block, filters = tiling.block, tiling.scheme.filters
    if tiling.chunk:
        return Panels(source, block.filters, block.lanes, channels_first=True)
    spectrum = np.kron(filters, filters).astype(np.float32)
    return Panels(source, block.filters, block.lanes, spectrum=spectrum)


class Convolver:
    """Plans one convolution. `zeros` is a buffer that is lengthened as needed."""

    def __init__(
        self, job: Job, panels: Panels, tiling: Tiling, target: Target, zeros: Buffer
    ) -> None:
        self.job, self.panels, self.tiling, self.zeros = job, panels, tiling, zeros
        self.scheme, self.source = tiling.scheme, job.sources[0]
        channels, positions = self.source.channels, self.scheme.span**2
        self.lanes = target.lanes_for(channels)
        side = self.scheme.tile // (2 if job.halved else 1)
        self.across = divide_up(job.result.width, side)
        self.count = self.across * divide_up(job.result.height, side)
        self.run = min(tiling.run, self.count)
        self.runs = divide_up(self.count, self.run)
        self.chunk = tiling.chunk or round_up(channels, self.lanes)

        rows = min(tiling.block.rows, self.run)
        block = tiling.block._replace(rows=rows, unroll=unroll_for(np.gcd(channels, 4)))
        self.grouping = Grouping(block, self.run % rows, self.chunk)
        self.grouped = self.run // rows * rows

        position = self.run * self.chunk + STAGGER
        self.spectra_size = divide_up(channels, self.chunk) * positions * position
        shared = bool(tiling.chunk)
        self.spectra: dict[str, Argument] = {
            "base": Buffer(self.spectra_size * (self.runs if shared else 1)),
            "chunk": positions * position,
            "position": position,
            "run": self.spectra_size * shared,
        }
        if not shared:
            self.spectra["base"] = Buffer(self.spectra_size, "thread")
        position = self.run * block.filters + STAGGER
        self.products: Argument = {
            "base": Buffer(positions * position, "thread"),
            "position": position,
        }
        span = self.scheme.span
        self.halfway = Buffer(span * (span * SPREAD_CHANNELS + STAGGER), "thread")
        zeros.size = max(zeros.size, self.source.width * self.source.step + target.lanes, position)

    def stages(self, cycles: float, threads: int) -> Iterator[Stage]:
        panels = self.panels.count
        if not self.tiling.chunk:
            steps = [self._spread(self.run, self.spectra)]
            for panel in range(panels):
                steps += [self._multiply_stored(panel), self._gather(panel, 1)]
            yield Stage(self.runs, steps, cycles)
            return
        if self.runs == 1:  # share its tiles out all the same
            each = divide_up(self.count, 4 * threads)
            spread = self._spread(each, self.spectra | {"run": each * self.chunk})
            yield Stage(divide_up(self.count, each), [spread], 0)
        else:
            yield Stage(self.runs, [self._spread(self.run, self.spectra)], 0)
        yield Stage(self.runs * panels, [self._multiply_fresh(), self._gather(0, panels)], cycles)

    def _tiles(self, each: int) -> Argument:
        return {"total": self.count, "across": self.across, "each": each}

    def _spread(self, each: int, spectra: Argument) -> Step:
        source = self.source
        arguments: dict[str, Argument] = {
            "source": source.plane(),
            "height": source.height,
            "width": source.width,
            "channels": source.channels,
            "padding": self.panels.source.convolution.window.padding,
            "zeros": self.zeros,
            "tiles": self._tiles(each),
            "spectra": spectra,
            "chunk": self.chunk,
            "piece": min(self.chunk, SPREAD_CHANNELS),
            "halfway": self.halfway,
        }
        return Step(winograd.spread, (self.scheme, self.lanes), arguments)

    def _pace(self, floats: int, depth: int) -> int:
        """What to ask for in each turn, to have `floats` after `depth` channels of every group."""
        block = self.grouping.block
        turns = divide_up(self.run, block.rows) * depth // block.unroll
        return min(divide_up(floats, max(turns, 1)), _LINE)

    def _multiply_stored(self, panel: int) -> Step:
        depth = self.source.channels
        size = depth * self.panels.width
        arguments: dict[str, Argument] = {
            "spectra": self.spectra,
            "products": self.products,
            "grouped": self.grouped,
            "positions": self.panels.taps,
            "depth": depth,
            "kernel": Address(self.panels.kernel, panel * self.panels.size),
            "reach": size,
            "pace": self._pace(size, depth),
        }
        return Step(winograd.multiply_stored, (self.grouping,), arguments)

    def _multiply_fresh(self) -> Step:
        span, size = self.scheme.span, self.chunk * self.panels.width
        arguments: dict[str, Argument] = {
            "spectra": self.spectra,
            "products": self.products,
            "grouped": self.grouped,
            "panels": self.panels.count,
            "channels": self.source.channels,
            "kernel": self.panels.kernel,
            "mixes": Buffer.holding(self.scheme.filters),
            "filters": Buffer(span * (size + STAGGER), "thread"),
            "zeros": self.zeros,
            "pace": self._pace(9 * size, span**2 * self.chunk),
        }
        return Step(winograd.multiply_fresh, (self.scheme, self.grouping), arguments)

    def _gather(self, first_panel: int, panels: int) -> Step:
        job = self.job
        arguments: dict[str, Argument] = {
            "result": job.result.plane(),
            "operands": [operand.plane() for operand in job.sources[1:]],
            "height": job.result.height,
            "width": job.result.width,
            "tiles": self._tiles(self.run),
            "products": self.products,
            "panels": panels,
            "first_filters": Buffer.holding(self.panels.first_filters[first_panel:][:panels]),
            "filters": self.panels.width,
            "bias": self.panels.bias,
            "halfway": self.halfway,
        }
        form = self.scheme, self.panels.lanes, job.formula, job.halved
        return Step(winograd.gather, form, arguments)


def choose_tiling(
    convolution: Convolution, size: Pair, halved: bool, target: Target
) -> Tiling | None:
    """A first guess."""
    stride, c = convolution.window.stride[0], convolution.channels
    if c < (16 if stride == 1 else 64):
        return None
    tile = (6 if size[0] > 13 or halved else 5) if stride == 1 else (4 if size[0] > 26 else 2)
    scheme = Scheme(tile, stride)
    lanes = target.lanes_for(convolution.filters)
    vectors = min(4 if target.registers == 32 else 2, divide_up(convolution.filters, lanes))
    count = tile_count(scheme, size)
    fresh = size[0] <= 26
    run = count if fresh else 18 if c < 128 else 42
    rows = min(most_rows(target, vectors), 6)
    rows = divide_up(run, divide_up(run, rows))
    return Tiling(scheme, Block(rows, vectors, lanes), run, 32 * fresh)
