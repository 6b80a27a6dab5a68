"""3x3 convolutions with a fifth to a half of the products, in three steps that stay in the cache.

`spread` turns tiles of the input into spectra. A `multiply_...` kernel multiplies each position of
the spectra by its own filters. `gather` turns those products into tiles of the result.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

from darknet_py.engines.native.formula import Formula
from darknet_py.engines.native.kernels.addressing import Plane, finish
from darknet_py.engines.native.kernels.block import Block, Prefetcher, multiply
from darknet_py.engines.native.kernels.toom import Scheme, transform
from darknet_py.engines.native.language import FloatPointer, Int, Table, Vector, loop, when

# Arrays that are read side by side lie this many floats further apart than they have to, so that
# they do not fall into the same sets of the cache.
STAGGER = 16
SPREAD_CHANNELS = 64  # at a time, so that the half-transformed tile fits the first cache


class Tiles(NamedTuple):
    """Tiles are numbered row by row. A task is a run of `each` of them by one panel of filters."""

    total: Int
    across: Int
    each: Int
    panels: Int

    def of_task(self, task: Int) -> tuple[Int, Int]:
        first = task // self.panels * self.each
        return first, (first + self.each).at_most(self.total)


class Spectra(NamedTuple):
    """A run's inputs, as (chunks of channels, positions, tiles, channels)."""

    base: FloatPointer
    chunk: Int
    position: Int


def spread(
    scheme: Scheme,
    lanes: int,
    task: Int,
    *,
    source: Plane,
    height: Int,
    width: Int,
    channels: Int,
    padding: Int,
    zeros: FloatPointer,
    tiles: Tiles,
    spectra: Spectra,
    chunk: Int,
    halfway: FloatPointer,
) -> None:
    span, advance = scheme.span, scheme.tile * scheme.stride
    row_size = span * SPREAD_CHANNELS + STAGGER
    first_tile, end = tiles.of_task(task)
    with loop(first_tile, end) as tile:
        top, left = (n * advance - padding for n in (tile // tiles.across, tile % tiles.across))
        rows = [
            (top + n).is_index_in(height).pick(source.at(top + n, Int(0)), zeros)
            for n in range(span)
        ]
        slot = spectra.base + (tile - first_tile) * chunk
        with loop(0, channels, SPREAD_CHANNELS) as first:
            count = (channels - first).at_most(SPREAD_CHANNELS)
            with loop(0, span) as x:
                column, inside = halfway + x * SPREAD_CHANNELS, (left + x).is_index_in(width)
                with when(inside), loop(0, count, lanes) as channel:
                    offset = (left + x) * source.step + first + channel
                    values = transform(scheme.inputs, [row.vector(offset, lanes) for row in rows])
                    for row in rows:  # the next tile's
                        (row + (offset + source.step * advance)).prefetch()
                    for n, value in enumerate(values):
                        (column + channel)[n * row_size] = value
                with when(~inside), loop(0, count, lanes) as channel:
                    for n in range(span):
                        (column + channel)[n * row_size] = Vector.full(0, lanes)
            with loop(0, count, lanes) as channel:
                out = slot + (
                    (first + channel) // chunk * spectra.chunk + (first + channel) % chunk
                )
                with loop(0, span) as y:
                    row = halfway + (y * row_size + channel)
                    values = [row.vector(x * SPREAD_CHANNELS, lanes) for x in range(span)]
                    place = out + y * span * spectra.position
                    for value in transform(scheme.inputs, values):
                        place[0], place = value, place + spectra.position


class Products(NamedTuple):
    """As (positions, tiles, filters of one panel)."""

    base: FloatPointer
    position: Int


class Grouping(NamedTuple):
    """A run's tiles go through the block in groups of its rows, and then the `rest`."""

    block: Block
    rest: int
    chunk: int  # floats from one tile's channels to the next one's


def _multiply_position(
    grouping: Grouping,
    grouped: Int,
    spectra: FloatPointer,
    filters: FloatPointer,
    products: FloatPointer,
    depth: Int,
    earlier: FloatPointer | None,
    each_turn: Callable[[], None],
) -> None:
    def group(block: Block, tile: Int) -> None:
        out = products + tile * block.filters

        def initial(row: int, first: int) -> Vector:
            if earlier is None:
                return Vector.full(0, block.lanes)
            return (earlier + tile * block.filters).vector(row * block.filters + first, block.lanes)

        sums, own = block.sums(initial), spectra + tile * grouping.chunk
        pixels = [own + row * grouping.chunk for row in range(block.rows)]
        multiply(block, sums, pixels, filters, depth, each_turn)
        for n, total in enumerate(total for row in sums for total in row):
            out[n * block.lanes] = total.get()

    with loop(0, grouped, grouping.block.rows) as tile:
        group(grouping.block, tile)
    if grouping.rest:
        group(grouping.block._replace(rows=grouping.rest), grouped)


def multiply_stored(
    grouping: Grouping,
    task: Int,
    *,
    spectra: Spectra,
    products: Products,
    grouped: Int,
    panels: Int,
    channels: Int,
    kernel: FloatPointer,
    pace: Int,
    positions: Int,
) -> None:
    """For large maps, with filters that were transformed when they were loaded."""
    size = channels * grouping.block.filters
    with loop(0, positions) as position:
        filters = kernel + (task % panels * positions + position) * size
        own = spectra.base + position * spectra.position
        out = products.base + position * products.position
        ahead = Prefetcher(filters + size, pace)
        _multiply_position(grouping, grouped, own, filters, out, channels, None, ahead)


def multiply_fresh(
    scheme: Scheme,
    grouping: Grouping,
    task: Int,
    *,
    spectra: Spectra,
    products: Products,
    grouped: Int,
    panels: Int,
    channels: Int,
    kernel: FloatPointer,
    leading_taps: Table,
    mixes: FloatPointer,
    filters: FloatPointer,
    zeros: FloatPointer,
    pace: Int,
) -> None:
    """For small maps, where transformed filters would be too many to keep or to fetch.

    They are transformed as they are used: a chunk of channels and one row of positions at a time,
    which fit the first cache.
    """
    span, (block, _, chunk) = scheme.span, grouping
    width, lanes = block.filters, block.lanes
    position_size = chunk * width + STAGGER
    panel = kernel + task % panels * channels * (9 * width)
    with loop(0, channels, chunk) as first:
        depth, plain = (channels - first).at_most(chunk), panel + first * (9 * width)
        own = spectra.base + first // chunk * spectra.chunk
        ahead = Prefetcher(plain + depth * (9 * width), pace)
        with loop(0, span) as y:
            # Each row of the filters' matrix is 1 for its leading tap, and mixes in later ones.
            lead = leading_taps[y] * (3 * width)
            second, third = (mixes.broadcast(y * 3 + n, lanes) for n in (1, 2))
            with loop(0, depth) as channel:
                taps, out = plain + channel * (9 * width), filters + channel * width
                for vector in range(0, width, lanes):
                    row = [
                        column.vector(lead, lanes)
                        + column.vector(3 * width, lanes) * second
                        + column.vector(6 * width, lanes) * third
                        for column in (taps + (kx * width + vector) for kx in range(3))
                    ]
                    for n, value in enumerate(transform(scheme.filters, row)):
                        out[n * position_size + vector] = value
            with loop(0, span) as x:
                position = y * span + x
                out = products.base + position * products.position
                _multiply_position(
                    grouping,
                    grouped,
                    own + position * spectra.position,
                    filters + x * position_size,
                    out,
                    depth,
                    (first > 0).pick(out, zeros),
                    ahead,
                )


def gather(
    scheme: Scheme,
    lanes: int,
    formula: Formula,
    halved: bool,
    task: Int,
    *,
    result: Plane,
    operands: list[Plane],
    height: Int,
    width: Int,
    tiles: Tiles,
    products: Products,
    first_filters: Table,
    filters: Int,
    bias: FloatPointer,
    halfway: FloatPointer,
) -> None:
    """`height` and `width` are the result's, after any halving."""
    span, pooled = scheme.span, 2 if halved else 1
    side, row_size = scheme.tile // pooled, span * SPREAD_CHANNELS + STAGGER
    first_tile, end = tiles.of_task(task)
    first = first_filters[task % tiles.panels]
    with loop(first_tile, end) as tile:
        top, left = tile // tiles.across * side, tile % tiles.across * side
        own = products.base + (tile - first_tile) * filters
        with loop(0, span) as x, loop(0, filters, lanes) as vector:
            place, values = own + (x * products.position + vector), []
            for _ in range(span):
                values.append(place.vector(0, lanes))
                place += products.position * span
            for n, value in enumerate(transform(scheme.outputs, values)):
                (halfway + (x * SPREAD_CHANNELS + vector))[n * row_size] = value
        with loop(0, (height - top).at_most(side)) as y, loop(0, filters, lanes) as vector:
            channel, rows = first + vector, []
            for n in range(pooled):
                row = halfway + ((y * pooled + n) * row_size + vector)
                values = [row.vector(x * SPREAD_CHANNELS, lanes) for x in range(span)]
                rows.append(transform(scheme.outputs, values))
            shift = bias.vector(channel, lanes)
            for n in range(side):
                with when(left + n < width):
                    others = [operand.at(top + y, left + n) for operand in operands]
                    for plane in (result, *operands):  # the next tile's
                        (plane.at(top + y, left + n + side) + channel).prefetch()
                    sums = [one for row in rows for one in row[n * pooled : (n + 1) * pooled]]
                    values = [finish(formula, one + shift, others, channel) for one in sums]
                    result.at(top + y, left + n)[channel] = reduce(Vector.maximum_or_nan, values)
