"""What a Detector needs from an engine, and the parts that engines on the CPU share."""

from __future__ import annotations

import math
import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from darknet_py.engines.fitting import Fit
from darknet_py.formats.pictures import Pixels
from darknet_py.formats.weights import Floats
from darknet_py.layers import Head
from darknet_py.layers.ops import Pair
from darknet_py.network import Network

# A program that has come back this often will keep coming, and so earns a preparation back.
CALLS_BEFORE_TUNING = 2


# Freeing a large block teaches glibc to keep memory of that size. Otherwise it returns each frame's
# arrays to the system, and faulting them in again takes as long as a small network.
np.empty(30 * 2**20, np.uint8)


def usable_cores() -> int:
    """The cores that this process may use, counting affinity and a container's quota."""
    cores = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    with suppress(OSError, ValueError):
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        return min(cores, math.ceil(int(quota) / int(period)))
    return cores


class Engine(ABC):
    """Runs one network with its weights. Any thread may call it."""

    network: Network
    description: str
    workers = 2  # threads that keep it busy over a run of pictures
    batch = 1  # pictures that each should hand it at a time

    @abstractmethod
    def forward(self, batch: Floats) -> list[Floats]:
        """As DarknetGraph, in NumPy arrays."""

    def for_run(self, pictures: float) -> Engine:
        """The engine that gets through about this many pictures soonest."""
        return self

    def rows(self, pictures: Sequence[Pixels], fits: Sequence[Fit], conf: float) -> list[Floats]:
        """For each picture, the decoded rows whose objectness lets a score pass `conf`."""
        inputs = [fit.apply(pixels) for pixels, fit in zip(pictures, fits, strict=True)]
        heads = self.forward(inputs[0][None] if len(inputs) == 1 else np.stack(inputs))
        return [likely_rows(self.network, raws, conf) for raws in zip(*heads, strict=True)]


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


def split_anchors(head: Head, raw: Floats) -> Floats:
    """View one picture's input to a head as (rows, columns, anchors, entries)."""
    return raw.transpose(1, 2, 0).reshape(*raw.shape[1:], -1, head.entries)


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


def likely_rows(network: Network, raws: Sequence[Floats], conf: float) -> Floats:
    """Decode only the few anchors whose objectness passes."""
    rows = []
    for head, raw in zip(network.heads, raws, strict=True):
        entries = split_anchors(head, raw)
        likely = entries[..., head.objectness_entry] > head.objectness_floor(conf)
        rows.append(decode_where(head, entries, likely, (network.width, network.height)))
    return np.concatenate(rows)
