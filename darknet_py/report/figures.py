"""The pictures that a report shows, each with the boxes to draw over it."""

from __future__ import annotations

import base64
import io
import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest

import numpy as np
from PIL import Image

from darknet_py.arrays import Floats
from darknet_py.boxes import intersections, scale_of
from darknet_py.formats.pictures import load_picture, to_pillow
from darknet_py.scoring.matching import Judged
from darknet_py.scoring.mistakes import Kind, Mistake, kept_at
from darknet_py.scoring.scores import Scores

WORST_PICTURES = 9  # of each kind
SUSPECTS = 60
_WHOLE_SIDE, _CROP_SIDE = 640, 288  # pixels
_BOXES = 150  # in a figure, mistakes first
_NAMED = 8
_CONTEXT = 2.0  # a crop's side over its box's


@dataclass(frozen=True)
class Box:
    corners: list[float]  # in pixels of the figure
    text: str
    is_label: bool
    is_mistake: bool


@dataclass(frozen=True)
class Figure:
    name: str
    mistakes: Sequence[Mistake]
    uri: str
    size: tuple[int, int]
    boxes: list[Box]


def worst_pictures(scores: Scores, kind: Kind) -> list[list[Mistake]]:
    """Each class gives its worst picture in turn, or the commonest class would fill the page."""
    by_class: dict[int, dict[Judged, list[Mistake]]] = defaultdict(lambda: defaultdict(list))
    by_picture = defaultdict(list)
    for one in scores.mistakes:
        if one.kind is kind:
            by_class[one.class_id][one.picture].append(one)
            by_picture[one.picture].append(one)

    def ranked(own: dict[Judged, list[Mistake]]) -> list[Judged]:
        return sorted(own, key=lambda picture: -sum(1 + one.confidence for one in own[picture]))

    def badness(index: int) -> float:
        return -sum(map(len, by_class[index].values())) / (scores.classes[index].objects + 10)

    turns = zip_longest(*(ranked(by_class[index]) for index in sorted(by_class, key=badness)))
    pictures = list(dict.fromkeys(filter(None, chain.from_iterable(turns))))
    return [by_picture[picture] for picture in pictures[:WORST_PICTURES]]


def suspects(scores: Scores) -> list[Mistake]:
    """The detections that most strongly say that a label is missing or has the wrong class."""
    doubts = [one for one in scores.mistakes if one.doubts_label]
    return sorted(doubts, key=lambda one: -one.confidence)[:SUSPECTS]


def figure(mistakes: Sequence[Mistake], scores: Scores, folder: str, cropped: bool) -> Figure:
    """Show mistakes of one picture, in all of it or else around the first."""
    picture = mistakes[0].picture
    pixels = load_picture(picture.sample.path)
    scale = scale_of(*pixels.shape[1::-1])
    window = np.array([0, 0, *scale[:2]], np.float32)
    if cropped:
        window = _around(picture.boxes[mistakes[0].detection] * scale, scale[:2])
    left, top, right, bottom = window.astype(int).tolist()
    image = to_pillow(pixels[top:bottom, left:right])
    zoom = (_CROP_SIDE if cropped else _WHOLE_SIDE) / max(image.size)
    size = max(round(image.width * zoom), 1), max(round(image.height * zoom), 1)
    encoded = io.BytesIO()
    image.resize(size, Image.Resampling.BILINEAR, reducing_gap=2).save(encoded, "JPEG", quality=70)

    def in_figure(boxes: Floats) -> Floats:
        return (boxes * scale - [left, top, left, top]) * zoom

    return Figure(
        os.path.relpath(picture.sample.path, folder),
        mistakes,
        "data:image/jpeg;base64," + base64.b64encode(encoded.getvalue()).decode(),
        size,
        _boxes(mistakes, scores, in_figure(picture.sample.boxes), in_figure(picture.boxes), size),
    )


def _around(box: Floats, size: Floats) -> Floats:
    sides = np.minimum(max(_CONTEXT * max(box[2:] - box[:2]), 48), size).round()
    start = np.clip((box[:2] + box[2:] - sides) / 2, 0, size - sides).round()
    return np.concatenate([start, start + sides])


def _boxes(
    mistakes: Sequence[Mistake],
    scores: Scores,
    labels: Floats,
    detections: Floats,
    size: tuple[int, int],
) -> list[Box]:
    picture, found = mistakes[0].picture, []
    detections = detections[: kept_at(picture, scores.best_threshold.conf)]
    for is_label, corners, classes, wrong in (
        (True, labels, picture.sample.classes, [one.label for one in mistakes]),
        (False, detections, picture.classes, [one.detection for one in mistakes]),
    ):
        named, marked = set(wrong[:_NAMED]), set(wrong)
        for n in np.flatnonzero(intersections(corners, np.array([0.0, 0, *size]))).tolist():
            text = scores.classes[classes[n]].label[:30]
            text += "" if is_label else f" {picture.confidence[n]:.2f}"
            place = corners[n].clip(0, size * 2).round(1).tolist()
            found.append(Box(place, text * (n in named), is_label, n in marked))
    # Later boxes come out on top.
    return sorted(found, key=lambda box: (box.is_mistake, bool(box.text)))[-_BOXES:]
