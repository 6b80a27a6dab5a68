"""Whether a convolution gains from Winograd's method, and with which tiles and which block.

The choice rests on shapes alone, so that a model gives the same numbers on every run.
"""

from __future__ import annotations

from typing import NamedTuple

from darknet_py.arrays import Pair
from darknet_py.engines.native.kernels.block import Block, most_rows
from darknet_py.engines.native.kernels.toom import Scheme
from darknet_py.engines.native.steps import divide_up, round_up
from darknet_py.engines.native.targets import Target
from darknet_py.layers.convolution import Convolution

# By stride. The error grows with the tile: it is some 1e-5 of the values at 6, and 4e-5 at 7.
TILES = {1: (4, 5, 6, 7), 2: (2, 3, 4)}
_LARGEST_STORED = 400_000  # floats of transformed filters; more would come from main memory
_STORED_RUN = 12  # tiles, whose spectra and products stay near the first cache
_LONGEST_RUN = 96
_SHORTEST_SPLIT_RUN = 24  # each run transforms the filters again
_LARGEST_SPECTRA = 1_000_000  # floats
_BLOCK_SETUP = 2  # starting and storing the sums costs as much as this many channels


class Tiling(NamedTuple):
    scheme: Scheme
    block: Block
    run: int  # tiles in a task
    chunk: int = 0  # channels whose filters are transformed at a time; 0 if all are stored so


def suits(convolution: Convolution) -> bool:
    window = convolution.window
    is_plain = (window.dilation, window.groups) == (1, 1) and window.stride in ((1, 1), (2, 2))
    return convolution.size == 3 and is_plain


def _tiles(scheme: Scheme, size: Pair) -> int:
    return divide_up(size[0], scheme.tile) * divide_up(size[1], scheme.tile)


def cycles(tiling: Tiling, convolution: Convolution, tiles: int, target: Target) -> float:
    """An estimate for one core. The constants are fitted to sweeps with AVX2 and AVX-512."""
    (scheme, block, run, chunk), channels = tiling, convolution.channels
    vectors = divide_up(convolution.filters, block.filters) * block.vectors
    # A wide vector is no quicker to store than two narrow ones.
    fetch = max(1.1, block.lanes / 6) if chunk else block.lanes / 24
    products = max(run * block.vectors, 8) / block.vectors / 2
    each_run = (channels + _BLOCK_SETUP) * vectors * (products + fetch)
    transforms = (vectors + divide_up(channels, target.lanes)) * (1.5 + target.lanes / 8) + 4
    return scheme.span**2 * (divide_up(tiles, run) * each_run + tiles * transforms)


def _arrange(
    scheme: Scheme, convolution: Convolution, tiles: int, target: Target, threads: int
) -> Tiling:
    lanes, positions = target.lanes_for(convolution.filters), scheme.span**2
    vectors = min(divide_up(convolution.filters, lanes), 2)
    most = min(most_rows(target, vectors), _STORED_RUN)
    if positions * convolution.channels * convolution.filters <= _LARGEST_STORED:
        runs, chunk = divide_up(tiles, _STORED_RUN), 0
    else:
        fitting = _LARGEST_SPECTRA // (positions * convolution.channels)
        runs = divide_up(tiles, min(max(fitting, _SHORTEST_SPLIT_RUN), _LONGEST_RUN))
        if tiles // round_up(runs, threads) >= _SHORTEST_SPLIT_RUN:
            runs = round_up(runs, threads)  # each thread keeps to its own part of the map
        # Few channels keep the filters in the first cache, and many spare loading the sums.
        chunk = 4 * lanes if lanes > 8 and tiles // runs > _SHORTEST_SPLIT_RUN else 16
    run = divide_up(tiles, runs)
    rows = divide_up(run, divide_up(run, most))
    return Tiling(
        scheme, Block(rows, vectors, lanes), run if runs == 1 else round_up(run, rows), chunk
    )


def choose_tiling(
    convolution: Convolution, size: Pair, halved: bool, target: Target, threads: int
) -> Tiling | None:
    """For a result of this height and width, which is then perhaps pooled 2x2."""
    stride = convolution.window.stride[0]
    schemes = [Scheme(tile, stride) for tile in TILES[stride] if not (halved and tile % 2)]

    def alone(scheme: Scheme) -> float:
        tiles = _tiles(scheme, size)
        return cycles(_arrange(scheme, convolution, tiles, target, 1), convolution, tiles, target)

    best = min(schemes, key=alone)
    vectors = divide_up(convolution.filters, target.lanes)
    if alone(best) > size[0] * size[1] * 9 * convolution.channels * vectors / 2:
        return None
    return _arrange(best, convolution, _tiles(best, size), target, threads)
