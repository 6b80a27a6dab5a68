"""Labelled boxes on a picture."""

from __future__ import annotations

import colorsys
from collections.abc import Sequence
from functools import cache, lru_cache

import numpy as np

from darknet_py.arrays import Floats, Indices, Pixels
from darknet_py.errors import warn
from darknet_py.formats.pictures import with_channels
from darknet_py.results.lettering import lettering

_GOLDEN_RATIO = 0.618033988749895  # hues this far apart stay distinct for many classes
_LONGEST_NAME = 40


@cache
def class_colour(class_id: int) -> tuple[int, int, int]:
    """A class's blue, green and red, the same in every picture."""
    hue, shade = (0.33 + class_id * _GOLDEN_RATIO) % 1, (1.0, 0.85, 0.7)[class_id % 3]
    red, green, blue = (round(255 * part) for part in colorsys.hsv_to_rgb(hue, 0.8, shade))
    return blue, green, red


@lru_cache(maxsize=2048)
def _patch(text: str, class_id: int, size: int) -> Pixels:
    """Text in black or white on the class's colour."""
    mask = lettering(text, size)
    if mask is None:
        warn(
            f"No font here has the letters of '{text.strip()}', so its number is drawn. "
            "Install Noto fonts."
        )
        return _patch(f" class {class_id}", class_id, size)
    colour = np.array(class_colour(class_id), np.float32)
    ink = 0 if colour @ [0.114, 0.587, 0.299] > 130 else 255
    return np.asarray(colour + (ink - colour) * (mask[:, :, None] / 255), np.uint8)


def draw_boxes(
    pixels: Pixels, xyxy: Floats, class_id: Indices, scores: Floats | None, names: Sequence[str]
) -> Pixels:
    """Return a copy with the boxes and their labels. Earlier boxes come out on top."""
    canvas = with_channels(pixels, 3).copy()
    height, width, _ = canvas.shape
    reach = (width * height) ** 0.5
    line, size = max(round(reach / 300), 1), max(round(reach / 42), 10)
    boxes = xyxy.clip(0, [width, height] * 2).round().astype(int).tolist()
    classes = class_id.tolist()

    for (left, top, right, bottom), kind in zip(boxes[::-1], classes[::-1], strict=True):
        inside = canvas[top : max(bottom, top + 1), left : max(right, left + 1)]
        inside[:line] = inside[-line:] = inside[:, :line] = inside[:, -line:] = class_colour(kind)

    placed: list[tuple[int, int, Pixels]] = []
    grain = size // 5
    taken = np.zeros((height // grain + 1, width // grain + 1), bool)  # a coarse map of the labels
    for index, ((left, top, _, _), kind) in enumerate(zip(boxes, classes, strict=True)):
        score = " " if scores is None else f" {scores[index]:.2f} "
        name = f" {names[kind][:_LONGEST_NAME]}"
        label = np.hstack([_patch(name, kind, size), _patch(score, kind, size)])[:height, :width]
        tall, wide, _ = label.shape
        x = min(left, width - wide)
        # Above the box, or else lower down, so that two labels on one box can both be read.
        spots = [y for n in range(-1, 3) if 0 <= (y := top + n * tall) <= height - tall] or [0]
        cells = [
            np.s_[y // grain : (y + tall) // grain, x // grain : (x + wide) // grain] for y in spots
        ]
        choice = next((n for n, cell in enumerate(cells) if not taken[cell].any()), 0)
        taken[cells[choice]] = True
        placed.append((x, spots[choice], label))
    for x, y, label in reversed(placed):
        canvas[y : y + label.shape[0], x : x + label.shape[1]] = label
    return canvas
