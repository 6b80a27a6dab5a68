"""Darknet's ways to fit a picture to a network's input, and to take boxes back."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from darknet_py.arrays import Floats, Pair, Pixels

PADDING = 0.5
_BAND_FLOATS = 100_000  # rows are resized in bands that stay in the processor's cache


@dataclass(frozen=True)
class Fit:
    """Where a picture lies on the input. Each pair is a width and a height."""

    canvas: Pair
    scaled: Pair
    crops: bool = False  # the picture covers the canvas, and its edges are repeated if need be

    @classmethod
    def of(cls, picture: Pair, canvas: Pair, letterbox: bool) -> Fit:
        (w, h), (width, height) = picture, canvas
        if not letterbox:
            return cls(canvas, canvas)
        if width * h < height * w:
            return cls(canvas, (width, max(h * width // w, 1)))
        return cls(canvas, (max(w * height // h, 1), height))

    @classmethod
    def centre_crop(cls, picture: Pair, canvas: Pair) -> Fit:
        """A classifier's fit: the short side takes the network's width."""
        (w, h), short = picture, min(picture)
        return cls(canvas, (w * canvas[0] // short, h * canvas[0] // short), crops=True)

    @property
    def offset(self) -> Pair:
        left, top = (int((c - s) / 2) for c, s in zip(self.canvas, self.scaled, strict=True))
        return left, top

    def to_fractions(self, boxes: Floats) -> Floats:
        """Take cx, cy, w, h from input pixels to fractions of the picture."""
        (width, height), (w, h) = self.canvas, self.scaled
        # Darknet undoes the exact half of the margin, although it pasted at a whole pixel.
        margin = np.array([(width - w) / 2, (height - h) / 2, 0, 0], np.float32)
        return (boxes - margin) / np.array([w, h, w, h], np.float32)

    def taps(self, picture: Pair) -> tuple[tuple[int, Taps], tuple[int, Taps]]:
        """Across and then down: where the picture starts on the canvas, and its samples."""
        axes = zip(picture, self.scaled, self.offset, self.canvas, strict=True)
        across, down = (
            (0, Taps(length, scaled, -offset, canvas))
            if self.crops
            else (offset, Taps(length, scaled, 0, scaled))
            for length, scaled, offset, canvas in axes
        )
        return across, down

    def apply(self, pixels: Pixels) -> Floats:
        """Return the input: (channels, height, width), RGB, in 0..1, channels-last in memory."""
        rows, columns, channels = pixels.shape
        (left, across), (top, down) = self.taps((columns, rows))
        canvas = np.empty((self.canvas[1], self.canvas[0], channels), np.float32)
        if (across.count, down.count) != self.canvas:
            canvas.fill(PADDING)
        _resize(pixels, across, down, canvas[top : top + down.count, left : left + across.count])
        return canvas.transpose(2, 0, 1)


def rgb_order(channels: int) -> list[int]:
    """The channels of our pixels, in the order that a network reads them."""
    return [2, 1, 0, 3][:channels] if channels in (3, 4) else list(range(channels))


@dataclass(frozen=True)
class Taps:
    """The `count` samples from `first` on, of an axis resized from `source` to `scaled`."""

    source: int
    scaled: int
    first: int
    count: int

    def neighbours(self) -> tuple[NDArray[np.intp], Floats]:
        """Each sample's two source positions, and their weights. Corners are aligned."""
        steps = np.arange(self.first, self.first + self.count).clip(0, self.scaled - 1)
        positions = steps.astype(np.float32) * np.float32(
            (self.source - 1) / max(self.scaled - 1, 1)
        )
        share, lower = np.modf(positions)
        pairs = np.minimum(lower.astype(np.intp)[:, None] + [0, 1], self.source - 1)
        return pairs, np.stack([1 - share, share], 1)


@lru_cache(maxsize=64)
def _row_plan(taps: Taps) -> tuple[NDArray[np.intp], Floats]:
    pairs, weights = taps.neighbours()
    return pairs, weights[:, None] / np.float32(255)


@lru_cache(maxsize=64)
def _column_plan(taps: Taps, channels: int) -> tuple[NDArray[np.intp], Floats]:
    pairs, weights = taps.neighbours()
    indices = pairs.T[:, :, None] * channels + rgb_order(channels)
    return indices.reshape(2, -1), np.repeat(weights.T, channels, axis=1)


def _resize(pixels: Pixels, across: Taps, down: Taps, out: Floats) -> None:
    """Darknet's bilinear resize. Libraries either sample other points or round the weights."""
    rows, row_weights = _row_plan(down)
    columns, column_weights = _column_plan(across, pixels.shape[2])
    band = max(_BAND_FLOATS // max(pixels[0].size, out[0].size), 1)
    for start in range(0, down.count, band):
        part = slice(start, start + band)
        pairs = pixels[rows[part]].reshape(-1, 2, pixels[0].size).astype(np.float32)
        blended = np.matmul(row_weights[part], pairs)[:, 0]
        sides = blended.take(columns, axis=1, mode="clip")  # the mode that skips a bounds check
        sides *= column_weights
        np.add(sides[:, 0], sides[:, 1], out=out[part].reshape(len(sides), -1))
