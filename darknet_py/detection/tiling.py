"""Small objects in large pictures: overlapping tiles, with their boxes merged across the seams."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from darknet_py.arrays import Floats, Indices, Pair, Pixels
from darknet_py.boxes import areas, intersections, iou
from darknet_py.detection.search import Boxes, search
from darknet_py.detection.settings import Settings
from darknet_py.engines.base import Engine

OVERLAP = 0.25
_GROWTH = 2  # from each size of tile to the next, so that every object fits in one
_SEAM = 0.02  # a box that ends within this share of a tile from a seam is taken to be cut
_INSIDE = 0.6  # a cut box is a piece of another that covers this share of it

Tile = tuple[int, int, int, int]


def tiles_of(picture: Pair, tile: Pair) -> Iterator[Tile]:
    """Yield the corners of tiles of growing sizes. The last is the whole picture."""
    (width, height), (w, h) = picture, tile
    while w < width * (1 - OVERLAP / 2) or h < height * (1 - OVERLAP / 2):
        for top in _starts(height, h):
            for left in _starts(width, w):
                yield left, top, min(left + w, width), min(top + h, height)
        w, h = w * _GROWTH, h * _GROWTH
    yield 0, 0, width, height


def _starts(length: int, tile: int) -> list[int]:
    spare = max(length - tile, 0)
    steps = math.ceil(spare / (tile * (1 - OVERLAP)))
    return [round(spare * n / max(steps, 1)) for n in range(steps + 1)]


def search_tiles(
    engine: Engine, pixels: Pixels, settings: Settings, wanted: Indices | None
) -> Boxes:
    size = (pixels.shape[1], pixels.shape[0])
    tiles = list(tiles_of(size, (engine.network.width, engine.network.height)))
    parts = []
    for start in range(0, len(tiles), engine.batch):
        crops = [pixels[y1:y2, x1:x2] for x1, y1, x2, y2 in tiles[start : start + engine.batch]]
        parts += search(engine, crops, settings, wanted)
    boxes = Boxes(*map(np.concatenate, zip(*parts, strict=True)))
    origins = np.repeat(np.array(tiles, np.float32), [len(part.scores) for part in parts], axis=0)
    return merge(
        boxes._replace(xyxy=boxes.xyxy + origins[:, [0, 1, 0, 1]]), origins, size, settings
    )


def merge(boxes: Boxes, origins: Floats, size: Pair, settings: Settings) -> Boxes:
    """Keep one box for each object. `origins` holds the tile in which each box was found."""
    margin = _SEAM * np.tile(origins[:, 2:] - origins[:, :2], 2)
    past = (boxes.xyxy - origins) * [-1, -1, 1, 1] > -margin
    cut = (past & (origins != [0, 0, *size])).any(1)
    groups = np.zeros_like(boxes.classes) if settings.agnostic_nms else boxes.classes
    xyxy, scores = boxes.xyxy.copy(), boxes.scores.copy()
    kept: list[int] = []
    for group in np.unique(groups):
        members = np.flatnonzero(groups == group)
        # Whole boxes go first, so that a confident piece never displaces its whole.
        waiting = members[np.lexsort((-scores[members], cut[members]))]
        while len(waiting):
            best, waiting = waiting[0], waiting[1:]
            near = waiting[intersections(xyxy[best], xyxy[waiting]) > 0]
            near = near[(origins[near] != origins[best]).any(1)]  # NMS has settled each tile
            same = near[
                _same_object(
                    xyxy[best], origins[best], xyxy[near], origins[near], cut[near], settings
                )
            ]
            if cut[best] and len(same):  # no tile saw it whole, so join the pieces
                xyxy[best, :2] = np.minimum(xyxy[best, :2], xyxy[same, :2].min(0))
                xyxy[best, 2:] = np.maximum(xyxy[best, 2:], xyxy[same, 2:].max(0))
            kept.append(best)
            waiting = waiting[~np.isin(waiting, same)] if len(same) else waiting
    return Boxes(xyxy, scores, boxes.classes).pick(np.array(kept, np.intp))


def _same_object(
    box: Floats,
    origin: Floats,
    others: Floats,
    origins: Floats,
    cut: np.ndarray,
    settings: Settings,
) -> np.ndarray:
    # Two views are compared on the ground that both tiles saw.
    low, high = np.maximum(origin[:2], origins[:, :2]), np.minimum(origin[2:], origins[:, 2:])
    ours, theirs = (b.clip(np.tile(low, 2), np.tile(high, 2)) for b in (box[None], others))
    piece = cut & (intersections(box, others) > _INSIDE * areas(others))
    return np.asarray(piece | (np.maximum(iou(ours, theirs), iou(box, others)) > settings.iou))
