"""Counts one source's objects and their crossings, from its results alone."""

from __future__ import annotations

import math
from collections import Counter, deque
from dataclasses import dataclass

from darknet_py.boxes import to_centres
from darknet_py.results.counts import Counts, Crossings
from darknet_py.results.detections import UNTRACKED, Detections
from darknet_py.zones import Line

_REMEMBERED_FRAMES = 1000  # for which a track that is not reported may come back
_FRAMES_WITHOUT_ID = 3
_WIDEST_HOVER = 0.1  # of the picture, for objects so large that they never clear a line
Box = list[float]  # cx, cy, w, h


class _Passage:
    """One track at one line. A crossing counts as soon as the centre is over. Until the whole box
    is clear of the line no other counts, and if it clears on the side that it came from, the
    crossing is taken back.
    """

    def __init__(self, line: Line, box: Box) -> None:
        self.crossings = [0, 0]  # backward, forward
        self._line, self._place = line, line.place_of(*box[:2])
        self._is_beyond, self._is_hovering = self._place[1] > 0, False

    def move_to(self, box: Box, widest: float) -> None:
        (along_before, before), (x, y) = self._place, self._line.forward
        along, beyond = self._place = self._line.place_of(*box[:2])
        is_over = (beyond > 0) != self._is_beyond
        if is_over and not self._is_hovering:
            self._is_beyond, is_over = beyond > 0, False
            if 0 <= along + (along_before - along) * beyond / (beyond - before) <= 1:
                self.crossings[self._is_beyond] += 1
                self._is_hovering = True
        if self._is_hovering and abs(beyond) >= min(
            (box[2] * abs(x) + box[3] * abs(y)) / 2, widest
        ):
            self.crossings[self._is_beyond] -= is_over
            self._is_beyond, self._is_hovering = beyond > 0, False


@dataclass
class _Track:
    passages: list[_Passage]
    label: str
    seen: int  # the last frame

    @property
    def share(self) -> list[int]:
        """What it adds to each count: itself, and each line's backward and forward crossings."""
        return [1, *(count for passage in self.passages for count in passage.crossings)]


class Tally:
    def __init__(self, lines: tuple[Line, ...]) -> None:
        self._lines, self._counts = lines, Counts.none(lines)
        self._totals: list[Counter[str]] = [Counter() for _ in range(1 + 2 * len(lines))]
        self._tracks: dict[int, _Track] = {}  # the longest unseen first
        self._without_id: deque[list[Box]] = deque(maxlen=_FRAMES_WITHOUT_ID)
        self._frames = self._last_id = 0
        self._is_changed = False

    def add(self, found: Detections) -> Counts:
        """Take the next frame, and return the counts so far, which later frames leave alone."""
        if not len(found):
            self._without_id.appendleft([])
        elif found.tracker_id is None:
            self._totals[0].update(found.labels)
            self._is_changed = True
        else:
            self._add_tracks(found, found.tracker_id.tolist())
        if self._is_changed:
            objects, *crossings = (+total for total in self._totals)
            lines = map(Crossings, self._lines, crossings[1::2], crossings[::2])
            self._counts, self._is_changed = Counts(objects, tuple(lines)), False
        return self._counts

    def _add_tracks(self, found: Detections, ids: list[int]) -> None:
        self._frames += 1
        boxes, widest = to_centres(found.xyxy).tolist(), _WIDEST_HOVER * found.height
        for key, label, box in sorted(zip(ids, found.labels, boxes, strict=True)):
            if key == UNTRACKED:
                continue
            is_new = key > self._last_id
            track = self._tracks.pop(key, None) or self._start(label, box)
            before = track.label, [0] * len(self._totals) if is_new else track.share
            for passage in track.passages:
                passage.move_to(box, widest)
            track.label, track.seen = label, self._frames
            self._tracks[key], self._last_id = track, max(key, self._last_id)
            if before != (label, track.share):
                self._is_changed = True
                for total, old, new in zip(self._totals, before[1], track.share, strict=True):
                    total[before[0]] -= old
                    total[label] += new
        self._without_id.appendleft([b for n, b in zip(ids, boxes, strict=True) if n == UNTRACKED])
        while (oldest := next(iter(self._tracks), None)) is not None and (
            self._frames - self._tracks[oldest].seen > _REMEMBERED_FRAMES
        ):
            del self._tracks[oldest]

    def _start(self, label: str, box: Box) -> _Track:
        """An object may have crossed before it had an id, so follow it back to where it began."""
        for earlier in self._without_id:
            distances = [math.dist(one[:2], box[:2]) for one in earlier]
            if min(distances, default=math.inf) > max(box[2:]):
                break
            box = earlier.pop(distances.index(min(distances)))
        return _Track([_Passage(line, box) for line in self._lines], label, self._frames)
