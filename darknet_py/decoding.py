"""The heads' arithmetic in NumPy, for engines whose outputs are arrays."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import zip_longest

import numpy as np

from darknet_py.arrays import Floats, Pair
from darknet_py.layers import Head
from darknet_py.network import Network


class NumpyMath:
    def constant(self, values: Floats) -> Floats:
        return values

    def concat(self, parts: Sequence[Floats], axis: int) -> Floats:
        return np.concatenate(parts, axis)

    def sigmoid(self, x: Floats) -> Floats:
        return 1 / (1 + np.exp(-x))

    def exp(self, x: Floats) -> Floats:
        return np.exp(x)

    def softmax(self, x: Floats, axis: int) -> Floats:
        powers = np.exp(x - x.max(axis, keepdims=True))
        shares: Floats = powers / powers.sum(axis, keepdims=True)
        return shares


def decode_where(head: Head, entries: Floats, where: np.ndarray, size: Pair) -> Floats:
    """Decode the anchors that a (rows, columns, anchors) mask picks."""
    row, column, anchor = np.nonzero(where)
    cells = np.stack([column, row], 1).astype(np.float32)
    grid = (entries.shape[1], entries.shape[0])
    with np.errstate(all="ignore"):  # boxes that overflow are dropped later
        rows: Floats = head.decode(
            NumpyMath(), entries[row, column, anchor], cells, head.own_anchors[anchor], grid, size
        )
    return rows


def likely_rows(
    network: Network, raws: Sequence[Floats], conf: float, objectness: Sequence[Floats | None] = ()
) -> Floats:
    """Decode only the few anchors whose objectness passes.

    Where a head's `objectness` is given apart, its raw values need be there only where that passes.
    """
    rows = [np.empty((0, 5 + network.classes), np.float32)]
    for head, raw, apart in zip_longest(network.heads, raws, objectness):
        entries = head.by_anchor(NumpyMath(), raw)
        scores = entries[..., head.objectness_entry] if apart is None else apart.transpose(1, 2, 0)
        likely = scores > head.objectness_floor(conf)
        if likely.any():
            rows.append(decode_where(head, entries, likely, (network.width, network.height)))
    return np.concatenate(rows)
