"""Regions, lines and running counts on a picture."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise

import numpy as np
from PIL import Image, ImageDraw

from darknet_py.arrays import Indices, Pixels
from darknet_py.results.counts import Counts
from darknet_py.results.drawing import caption, text_size
from darknet_py.zones import Line, Point, Zone

_REGION_COLOUR, _LINE_COLOUR, _PANEL_COLOUR = (255, 220, 0), (0, 230, 255), (40, 40, 40)  # BGR
_CLASSES_LISTED = 4


@lru_cache(maxsize=32)
def _stroke(zone: Zone, size: tuple[int, int]) -> tuple[Indices, ...]:
    """The pixels of an outline. A line has an arrow that points forward."""
    mask, reach = Image.new("1", size), text_size(*size)
    strokes: list[tuple[Point, Point]] = list(pairwise([*zone.corners, zone.corners[0]]))
    if isinstance(zone, Line):
        middle, step = np.mean(zone.corners, axis=0), np.multiply(zone.forward, reach)
        tip, side = middle + 1.5 * step, step[::-1] * [0.4, -0.4]
        strokes += [
            (tuple(end), tuple(tip)) for end in (middle, middle + step + side, middle + step - side)
        ]
    for stroke in strokes:
        ImageDraw.Draw(mask).line(stroke, 1, max(reach // 7, 1))
    return np.nonzero(np.asarray(mask))


def draw_zones(canvas: Pixels, zones: Sequence[Zone], size: tuple[int, int]) -> None:
    """The zones are in pixels of a picture of this size."""
    across, down = canvas.shape[1] / size[0], canvas.shape[0] / size[1]
    for given in zones:
        zone = type(given)(tuple((x * across, y * down) for x, y in given.corners))
        colour = _LINE_COLOUR if isinstance(zone, Line) else _REGION_COLOUR
        canvas[_stroke(zone, canvas.shape[1::-1])] = colour


def draw_counts(canvas: Pixels, counts: Counts) -> None:
    """List them in the top left corner."""
    height, width, _ = canvas.shape
    rows = [("objects", counts.objects)]
    for number, (line, forward, backward) in enumerate(counts.lines, 1):
        name = f"line {number}" if len(counts.lines) > 1 else "line"
        ways = _way(*line.forward), _way(*np.negative(line.forward))
        rows += [(f"{name}, {ways[0]}", forward), (f"{name}, {ways[1]}", backward)]
    top = 0
    for title, totals in rows:
        strip = caption(f" {title}: {_listed(totals)} ", _PANEL_COLOUR, text_size(width, height))
        strip = strip[: max(height - top, 0), :width]
        canvas[top : top + len(strip), : strip.shape[1]] = strip
        top += len(strip)


def _way(x: float, y: float) -> str:
    if abs(x) > abs(y):
        return "right" if x > 0 else "left"
    return "down" if y > 0 else "up"


def _listed(totals: Counter[str]) -> str:
    shown = [f"{count} {label[:20]}" for label, count in totals.most_common(_CLASSES_LISTED)]
    return ", ".join(shown + ["..."] * (len(totals) > _CLASSES_LISTED)) or "0"
