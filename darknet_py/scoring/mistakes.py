"""What went wrong in a picture, at one threshold."""

from __future__ import annotations

from enum import Enum
from typing import NamedTuple

import numpy as np

from darknet_py.arrays import Indices
from darknet_py.scoring.matching import FALSE, Judged, Pairs, overlapping

_NEAR = 0.1  # the IoU from which a box is badly placed, as in TIDE (Bolya et al. 2020)


class Kind(Enum):
    MISSED = "missed"
    FALSE = "false"
    WRONG_CLASS = "wrong class"
    BADLY_PLACED = "badly placed"


class Mistake(NamedTuple):
    """A label that was not found, a detection that found none, or one of each that go together."""

    kind: Kind
    picture: Judged
    label: int | None
    detection: int | None
    doubts_label: bool = False  # nothing of the detection's class is labelled there

    @property
    def labelled(self) -> int | None:
        return None if self.label is None else int(self.picture.sample.classes[self.label])

    @property
    def predicted(self) -> int | None:
        return None if self.detection is None else int(self.picture.classes[self.detection])

    @property
    def class_id(self) -> int:
        """The class that it counts against: the label's, if there is one."""
        return next(one for one in (self.labelled, self.predicted) if one is not None)

    @property
    def confidence(self) -> float:
        return 0 if self.detection is None else float(self.picture.confidence[self.detection])


def kept_at(picture: Judged, conf: float) -> int:
    return int(np.count_nonzero(picture.confidence.astype(float) > conf))


def find_mistakes(picture: Judged, conf: float, match_iou: float) -> list[Mistake]:
    sample, kept = picture.sample, kept_at(picture, conf)
    is_found = (picture.finders >= 0) & (picture.finders < kept)
    wrong = np.flatnonzero(picture.for_counts[:kept] == FALSE)
    lost = np.flatnonzero(~is_found & ~sample.optional)
    near = overlapping(picture.boxes[wrong], sample.boxes, min(_NEAR, match_iou))
    near = Pairs(wrong[near.detection], near.label, near.overlap)
    is_alike = picture.classes[near.detection] == sample.classes[near.label]
    # A second box on an object that was found says nothing against its label.
    explained = set(near.detection[is_found[near.label] & (near.overlap >= match_iou)].tolist())
    explained |= set(near.detection[is_alike & (near.overlap >= match_iou / 2)].tolist())

    mistakes = []
    for kind, candidates, least in (
        (Kind.WRONG_CLASS, near.where(~is_alike), match_iou),
        (Kind.BADLY_PLACED, near.where(is_alike), 0),
    ):
        is_free = np.isin(candidates.detection, wrong) & np.isin(candidates.label, lost)
        holders = candidates.where(is_free).matches(least)
        doubts = kind is Kind.WRONG_CLASS
        mistakes += [Mistake(kind, picture, *pair, doubts) for pair in holders.items()]
        wrong, lost = _without(wrong, list(holders.values())), _without(lost, list(holders))
    mistakes += [Mistake(Kind.FALSE, picture, None, n, n not in explained) for n in wrong.tolist()]
    return mistakes + [Mistake(Kind.MISSED, picture, n, None) for n in lost.tolist()]


def _without(indices: Indices, taken: list[int]) -> Indices:
    return indices[~np.isin(indices, taken)] if taken else indices
