"""3x3 convolutions with a quarter to a half of the multiplications: Winograd's F(m x m, 3 x 3).

Five ordinary operations on channels-last data: gather overlapping tiles, transform them, multiply
each position by its own transformed kernels, transform back, and gather the pixels.
"""

from __future__ import annotations

import math
from functools import cache

import numpy as np
from numpy.typing import NDArray

from darknet_py.engines.openvino.library import opset
from darknet_py.engines.openvino.ops import OpenVinoOps, Value
from darknet_py.formats.weights import Floats
from darknet_py.layers import Node
from darknet_py.layers.ops import Window
from darknet_py.network import Network
from darknet_py.weights import Tensors

TILES = (2, 3, 4)  # larger ones lose accuracy, and their transforms eat the gain

# Small binary fractions keep the transforms exact in float32, and their error low.
_POINTS = {2: (0, 1, -1), 3: (0, 1, -1, 2), 4: (0, 0.75, -0.75, 1.5, -1.5)}
# Costs, in multiply-adds of a large matrix product.
_TRANSFORM_COST = 1.5  # a multiply-add of a thin product
_MOVE_COST = 20  # a value gathered or copied
_FETCH_COST = 12  # a transformed weight, read from main memory
_WORTHWHILE = 0.9
_KERNEL_BUDGET = 2**30  # bytes of transformed kernels


def is_eligible(node: Node) -> bool:
    return node.is_convolution(3, Window(padding=1))


def plan_tiles(network: Network) -> dict[int, int]:
    """Choose, by shape alone, the layers that gain and each one's tile size."""
    plan, spent = {}, 0
    for node in filter(is_eligible, network.nodes):
        (channels, height, width), filters = node.sources[0], node.shape.channels
        cost, tile = min((_cost(channels, filters, height, width, m), m) for m in TILES)
        size = 4 * (tile + 2) ** 2 * channels * filters
        if (
            cost < _WORTHWHILE * 9 * channels * filters * height * width
            and spent + size < _KERNEL_BUDGET
        ):
            plan[node.layer.index] = tile
            spent += size
    return plan


def _cost(channels: int, filters: int, height: int, width: int, tile: int) -> float:
    positions = (tile + 2) ** 2
    tiles = math.ceil(height / tile) * math.ceil(width / tile)
    transforms = tiles * positions * (positions * channels + tile**2 * filters)
    moves = tiles * positions * channels + 2 * height * width * filters
    products = (tiles + _FETCH_COST) * positions * channels * filters
    return products + _TRANSFORM_COST * transforms + _MOVE_COST * moves


@cache
def _transforms(tile: int) -> tuple[Floats, ...]:
    """The matrices for flattened inputs, kernels and outputs, by Toom-Cook interpolation."""

    def powers(count: int) -> NDArray[np.float64]:
        at_points = np.vander(np.array(_POINTS[tile], float), count, increasing=True)
        return np.vstack([at_points, np.eye(count)[-1]])  # the last point is infinity

    inputs = np.linalg.inv(powers(tile + 2)).T
    lead = inputs[:, -2:].sum(1, keepdims=True)  # moved to the kernels, this leaves exact fractions
    matrices = (inputs / lead).round(12), powers(3) * lead, powers(tile).T
    return tuple(np.kron(matrix, matrix).astype(np.float32) for matrix in matrices)


def _tile_pixels(height: int, width: int, tile: int) -> NDArray[np.int32]:
    """For each position in a tile, that pixel of every tile. Padding is an index past the end."""
    within = np.arange(-1, tile + 1)
    rows = (within[:, None] + np.arange(0, height, tile))[:, None, :, None]
    columns = (within[:, None] + np.arange(0, width, tile))[None, :, None, :]
    inside = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
    indices = np.where(inside, rows * width + columns, height * width)
    return indices.reshape(len(within) ** 2, -1).astype(np.int32)


def _pixel_places(height: int, width: int, tile: int) -> NDArray[np.int32]:
    """For each pixel, its row in a result that is ordered by position and then by tile."""
    (down, y), (across, x) = (
        np.divmod(np.arange(height)[:, None], tile),
        np.divmod(np.arange(width), tile),
    )
    tiles_down, tiles_across = down.max() + 1, across.max() + 1
    places = ((y * tile + x) * tiles_down + down) * tiles_across + across
    return np.asarray(places[None], np.int32)


class WinogradOps(OpenVinoOps):
    def __init__(self, tensors: Tensors, tile: int) -> None:
        super().__init__(tensors)
        self.tile = tile

    def convolve(self, x: Value, window: Window) -> Value:
        (_, channels, height, width), kernel = x.shape, self.tensors["kernel"]
        forward, for_kernels, backward = _transforms(self.tile)
        positions, filters = len(forward), len(kernel)
        kernels = (for_kernels @ kernel.reshape(-1, 9).T).reshape(positions, filters, channels)

        pixels = self.permute(x, (0, 2, 3, 1)).reshape(-1, channels)
        # Gather gives zeros for an index that is out of range.
        tiles = _gather(pixels, _tile_pixels(height, width, self.tile)).reshape(positions, -1)
        spectra = _product(self.constant(forward), tiles).reshape(positions, -1, channels)
        products = _product(spectra, self.constant(kernels), flip=True).reshape(positions, -1)
        outputs = _product(self.constant(backward), products).reshape(-1, filters)
        result = _gather(outputs, _pixel_places(height, width, self.tile))

        # As a convolution, the bias takes the activation in with it and keeps the runtime
        # channels-last. As a sum, it would cost two changes of layout.
        identity = {"kernel": np.ones((filters, 1, 1, 1), np.float32), "bias": self.tensors["bias"]}
        return OpenVinoOps(identity).convolve(
            self.permute(result, (0, 3, 1, 2)), Window(groups=filters)
        )


def _gather(rows: Value, indices: NDArray[np.int32]) -> Value:
    return Value(opset.gather(rows.node, indices, 0))


def _product(left: Value, right: Value, flip: bool = False) -> Value:
    return Value(opset.matmul(left.node, right.node, False, flip))
