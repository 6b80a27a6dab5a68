"""The one detection head: from decoded rows to the boxes that a user gets."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from darknet_py import limits
from darknet_py.arrays import Floats, Indices, Pixels
from darknet_py.boxes import scale_of, to_corners
from darknet_py.detection.nms import soften, suppress
from darknet_py.detection.settings import Settings
from darknet_py.engines.base import Engine, fit_for
from darknet_py.errors import TooManyCandidates
from darknet_py.fitting import Fit
from darknet_py.layers import Head

_WILDEST_BOX = 1e9  # times the picture; past it, areas overflow


class Boxes(NamedTuple):
    """Parallel arrays. The corners are in pixels."""

    xyxy: Floats
    scores: Floats
    classes: Indices

    def pick(self, index: np.ndarray) -> Boxes:
        return Boxes(self.xyxy[index], self.scores[index], self.classes[index])


def search(
    engine: Engine, pictures: Sequence[Pixels], settings: Settings, wanted: Indices | None
) -> list[Boxes]:
    """Run the network on whole pictures, and return each one's boxes after NMS, unclipped."""
    network = engine.network
    sizes = [(pixels.shape[1], pixels.shape[0]) for pixels in pictures]
    fits = [fit_for(network, pixels, settings.letterbox) for pixels in pictures]
    found = []
    for rows, fit, size in zip(
        engine.rows(pictures, fits, settings.conf), fits, sizes, strict=True
    ):
        # Darknet takes the kind of NMS from the last head, and measures in fractions.
        boxes = select(network.heads[-1], rows, fit, settings, wanted)
        found.append(boxes._replace(xyxy=boxes.xyxy * scale_of(*size)))
    return found


def select(head: Head, rows: Floats, fit: Fit, settings: Settings, wanted: Indices | None) -> Boxes:
    """Threshold and suppress. The boxes come back as fractions of the picture."""
    fractions = fit.to_fractions(rows[:, :4])
    np.maximum(fractions[:, 2:], 0, out=fractions[:, 2:])  # YOLOv1's sizes can be negative
    scores = head.scores(rows)
    passes = (scores > settings.conf) & (np.abs(fractions) < _WILDEST_BOX).all(1, keepdims=True)
    if wanted is not None:
        passes &= np.isin(np.arange(head.classes), wanted)
    row, classes = np.divmod(np.flatnonzero(passes), head.classes)
    groups = np.zeros_like(classes) if settings.agnostic_nms else classes
    _check_count(groups, settings)
    boxes = Boxes(to_corners(fractions[row]), scores[row, classes], classes)
    if settings.soft_nms:
        kept, decayed = soften(boxes.xyxy, boxes.scores, groups, settings.conf)
        return boxes.pick(kept)._replace(scores=decayed)
    return boxes.pick(suppress(boxes.xyxy, boxes.scores, groups, settings.iou, head.distance_power))


def _check_count(groups: Indices, settings: Settings) -> None:
    rivals = int(np.bincount(groups, minlength=1).max())
    share = limits.SOFT_NMS_SHARE if settings.soft_nms else 1
    in_all, in_class = int(limits.CANDIDATES * share), int(limits.CANDIDATES_PER_CLASS * share)
    if len(groups) > in_all or rivals > in_class:
        raise TooManyCandidates(
            f"{len(groups):,} candidates pass the threshold of {settings.conf}, {rivals:,} of them "
            f"in one class. The limits are {in_all:,} and {in_class:,}. A model that fires "
            "everywhere is untrained or has the wrong weights; otherwise, raise the threshold."
        )
