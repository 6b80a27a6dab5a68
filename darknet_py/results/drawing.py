"""Labelled boxes on a picture."""

from __future__ import annotations

import colorsys
import re
from collections.abc import Sequence
from functools import cache, lru_cache

import numpy as np

from darknet_py.arrays import Floats, Indices, Pixels
from darknet_py.errors import warn
from darknet_py.formats.pictures import with_channels
from darknet_py.results.lettering import lettering
from darknet_py.results.style import Style

_GOLDEN_RATIO = 0.618033988749895  # hues this far apart stay distinct for many classes
_LONGEST_NAME = 40
_PLAIN = Style()
Colour = tuple[int, int, int]


@cache
def class_colour(class_id: int) -> Colour:
    """A class's blue, green and red, the same in every picture."""
    hue, shade = (0.33 + class_id * _GOLDEN_RATIO) % 1, (1.0, 0.85, 0.7)[class_id % 3]
    red, green, blue = (round(255 * part) for part in colorsys.hsv_to_rgb(hue, 0.8, shade))
    return blue, green, red


def text_size(width: int, height: int) -> int:
    return max(round((width * height) ** 0.5 / 42), 10)


@lru_cache(maxsize=2048)
def _patch(text: str, colour: Colour, size: int) -> Pixels | None:
    """Text in black or white on a colour, or None if no font has its letters."""
    if (mask := lettering(text, size)) is None:
        return None
    paper = np.array(colour, np.float32)
    ink = 0 if paper @ [0.114, 0.587, 0.299] > 130 else 255
    return np.asarray(paper + (ink - paper) * (mask[:, :, None] / 255), np.uint8)


def caption(text: str, colour: Colour, size: int) -> Pixels:
    """Numbers go digit by digit, or every id and count would be lettered and kept."""
    parts = re.findall(r"\d|\D+", text)
    patches = (_patch(x if lettering(x, size) is not None else " ? ", colour, size) for x in parts)
    return np.hstack([patch[:, :-1] for patch in patches if patch is not None])


def _label(name: str, class_id: int, score: float | None, track: int, size: int) -> Pixels:
    colour = class_colour(class_id)
    if (named := _patch(f" {name[:_LONGEST_NAME]}", colour, size)) is None:
        warn(
            f"No font here has the letters of '{name[:_LONGEST_NAME].strip()}', so its number is "
            "drawn. Install Noto fonts."
        )
        named = _patch(f" class {class_id}", colour, size)
    tracked = [caption(f" #{track}", colour, size)] if track > 0 else []
    scored = _patch(" " if score is None else f" {score:.2f} ", colour, size)
    return np.hstack([part for part in (*tracked, named, scored) if part is not None])


def draw_boxes(
    pixels: Pixels,
    xyxy: Floats,
    class_id: Indices,
    scores: Floats | None,
    names: Sequence[str],
    track_ids: Indices | None = None,
    style: Style = _PLAIN,
) -> Pixels:
    """Return a copy with the boxes and their labels. Earlier boxes come out on top."""
    canvas = with_channels(pixels, 3).copy()
    height, width, _ = canvas.shape
    line = max(style.line_width or round((width * height) ** 0.5 / 300), 1)
    size = text_size(width, height)
    boxes = xyxy.clip(0, [width, height] * 2).round().astype(int).tolist()
    classes = class_id.tolist()

    for (left, top, right, bottom), kind in zip(boxes[::-1], classes[::-1], strict=True):
        inside = canvas[top : max(bottom, top + 1), left : max(right, left + 1)]
        inside[:line] = inside[-line:] = inside[:, :line] = inside[:, -line:] = class_colour(kind)

    if style.hide_labels:
        return canvas
    placed: list[tuple[int, int, Pixels]] = []
    grain = size // 5
    taken = np.zeros((height // grain + 1, width // grain + 1), bool)  # a coarse map of the labels
    for index, ((left, top, _, _), kind) in enumerate(zip(boxes, classes, strict=True)):
        score = None if scores is None else scores[index]
        track = 0 if track_ids is None else track_ids[index]
        label = _label(names[kind], kind, score, track, size)[:height, :width]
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
