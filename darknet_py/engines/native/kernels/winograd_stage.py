"""The stage that runs one convolution through the kernels of `winograd`."""

from __future__ import annotations

import math

import numpy as np

from darknet_py.engines.native.kernels import winograd
from darknet_py.engines.native.kernels.block import unroll_for
from darknet_py.engines.native.kernels.tiling import Tiling, cycles
from darknet_py.engines.native.kernels.winograd import SPREAD_CHANNELS, STAGGER, Grouping
from darknet_py.engines.native.layout import Job
from darknet_py.engines.native.packing import Panels
from darknet_py.engines.native.recording import Convolve
from darknet_py.engines.native.steps import LINE, Argument, Buffer, Stage, Step, divide_up, round_up
from darknet_py.engines.native.targets import Target


def panels_for(source: Convolve, tiling: Tiling) -> Panels:
    block, filters = tiling.block, tiling.scheme.filters
    if tiling.chunk:
        return Panels(source, block.filters, block.lanes, channels_first=True)
    spectrum = np.kron(filters, filters).astype(np.float32)
    return Panels(source, block.filters, block.lanes, spectrum=spectrum)


def stage(job: Job, panels: Panels, tiling: Tiling, target: Target, zeros: Buffer) -> Stage:
    """`zeros` is lengthened as needed."""
    (scheme, block, run, _), (source, *operands), result = tiling, job.sources, job.result
    channels, span, lanes = source.channels, scheme.span, target.lanes_for(source.channels)
    side, chunk = scheme.tile // (2 if job.halved else 1), tiling.chunk or round_up(channels, lanes)
    across = divide_up(result.width, side)
    total = across * divide_up(result.height, side)
    tiles: Argument = {"total": total, "across": across, "each": run, "panels": panels.count}

    position = run * chunk + STAGGER
    room = Buffer(divide_up(channels, chunk) * span**2 * position, "thread")
    spectra: Argument = {"base": room, "chunk": span**2 * position, "position": position}
    position = run * block.filters + STAGGER
    products: Argument = {"base": Buffer(span**2 * position, "thread"), "position": position}
    halfway = Buffer(span * (span * SPREAD_CHANNELS + STAGGER), "thread")
    zeros.size = max(zeros.size, source.width * source.step + lanes, position)

    spread: dict[str, Argument] = {
        "source": source.plane(),
        "height": source.height,
        "width": source.width,
        "channels": channels,
        "padding": panels.source.convolution.window.padding,
        "zeros": zeros,
        "tiles": tiles,
        "spectra": spectra,
        "chunk": chunk,
        "halfway": halfway,
    }
    gather: dict[str, Argument] = {
        "result": result.plane(),
        "operands": [operand.plane() for operand in operands],
        "height": result.height,
        "width": result.width,
        "tiles": tiles,
        "products": products,
        "first_filters": Buffer.holding(panels.first_filters),
        "filters": panels.width,
        "bias": panels.bias,
        "halfway": halfway,
    }
    steps = [
        Step(winograd.spread, (scheme, lanes), spread),
        _multiplying(panels, tiling, chunk, {"spectra": spectra, "products": products}, zeros),
        Step(winograd.gather, (scheme, panels.lanes, job.formula, job.halved), gather),
    ]
    work = cycles(tiling, panels.source.convolution, total, target)
    return Stage(divide_up(total, run) * panels.count, steps, work, period=panels.count)


def _multiplying(
    panels: Panels, tiling: Tiling, chunk: int, arrays: dict[str, Argument], zeros: Buffer
) -> Step:
    (scheme, block, run, _), channels = tiling, panels.depth
    block = block._replace(rows=min(block.rows, run), unroll=unroll_for(math.gcd(channels, 4)))
    grouping = Grouping(block, run % block.rows, chunk)
    # Each pass over the groups fetches its share of the next filters.
    fetched = block.unroll * block.filters * (9 / scheme.span**2 if tiling.chunk else 1)
    arguments: dict[str, Argument] = {
        **arrays,
        "grouped": run - grouping.rest,
        "panels": panels.count,
        "channels": channels,
        "kernel": panels.kernel,
        "pace": min(math.ceil(fetched / divide_up(run, block.rows)), LINE),
    }
    if not tiling.chunk:
        return Step(winograd.multiply_stored, (grouping,), arguments | {"positions": panels.taps})
    leading = (scheme.filters != 0).argmax(1)
    arguments |= {
        "leading_taps": Buffer.holding(leading),
        "mixes": Buffer.holding(scheme.filters - np.eye(3)[leading]),
        "filters": Buffer(scheme.span * (chunk * block.filters + STAGGER), "thread"),
        "zeros": zeros,
    }
    return Step(winograd.multiply_fresh, (scheme, grouping), arguments)
