"""Precision and recall along a list of verdicts, whose detections come best first."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from darknet_py.arrays import Floats
from darknet_py.scoring.matching import EXCUSED, TRUE, Verdicts

RECALLS = np.linspace(0, 1, 101)
Doubles = NDArray[np.float64]


@dataclass(frozen=True)
class Threshold:
    conf: float
    f1: float
    precision: float
    recall: float


def _envelope(verdicts: Verdicts) -> Doubles:
    """The best precision that can be had with one true detection or more, with two, and so on."""
    places = np.flatnonzero(verdicts[verdicts != EXCUSED] == TRUE) + 1
    return np.maximum.accumulate((np.arange(1, len(places) + 1) / places)[::-1])[::-1]


def coco_precision(verdicts: Verdicts, objects: int) -> Doubles:
    """The precision at each of RECALLS."""
    envelope = _envelope(verdicts)
    recalls = np.arange(1, len(envelope) + 1) / objects
    return np.append(envelope, 0)[np.searchsorted(recalls, RECALLS)]


def darknet_ap(verdicts: Verdicts, objects: int) -> float:
    return float(_envelope(verdicts).sum() / max(objects, 1))


class Sweep:
    """What each threshold on the confidence would give."""

    def __init__(self, confidence: Floats, verdicts: Verdicts, objects: int) -> None:
        counted = verdicts != EXCUSED
        self._confidence, self._objects = confidence[counted].astype(float), objects
        self._found = np.append(0, (verdicts[counted] == TRUE).cumsum())  # by the number kept

    def at(self, conf: float) -> Threshold:
        kept = int(np.count_nonzero(self._confidence > conf))
        found, objects = int(self._found[kept]), max(self._objects, 1)
        return Threshold(conf, 2 * found / (kept + objects), found / max(kept, 1), found / objects)

    def best(self) -> Threshold:
        if not self._found[-1]:
            return self.at(0)
        f1 = self._found[1:] / (np.arange(1, len(self._found)) + self._objects)
        # A threshold cannot fall between equal scores.
        below = np.append(self._confidence[1:], 0)
        last = int(np.argmax(f1 * (self._confidence > below)))
        return self.at(float(self._confidence[last] + below[last]) / 2)
