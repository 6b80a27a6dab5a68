"""Gives each object of one source an id and one class, with ByteTrack from `trackers`."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from darknet_py import limits
from darknet_py.arrays import Floats, Indices
from darknet_py.boxes import iou
from darknet_py.errors import DarknetError
from darknet_py.extras import require
from darknet_py.results.detections import UNTRACKED, Detections

# Boxes from this score up keep a track alive. They neither start one nor are reported.
WEAKEST = 0.1
_SAME_OBJECT = 0.6  # the IoU from which boxes of different classes are one object
_LOST_SECONDS, _LOST_FRAMES = 1.0, 4  # a track outlives its object by the longer of these
_SURE_SECONDS = 0.1  # it gets its id after so long, but in its second or third frame
# Boxes are compared with a margin, so that they still overlap after a long step between frames.
# It grows by so many of their sizes a second, from the step at which they need none, up to one.
_MARGIN_SPEED, _SHORT_STEP = 5.0, 1 / 25
_LEAST_OVERLAP = 0.2


@dataclass
class _Track:
    votes: dict[int, float] = field(default_factory=lambda: defaultdict(float))
    sightings: int = 0
    id: int = UNTRACKED


def load_library() -> Any:
    return require("trackers")


class Tracker:
    def __init__(self, rate: float, conf: float) -> None:
        """`rate` is in frames that are searched each second, and `conf` is the user's threshold."""
        self._conf, self._last_id = conf, 0
        self._needed = min(max(math.ceil(rate * _SURE_SECONDS), 2), 3)
        self._tracks: dict[int, _Track] = defaultdict(_Track)
        self._step, self._time = 1 / rate, 0.0
        self._library = load_library().ByteTrackTracker(
            lost_track_buffer=round(30 * max(_LOST_SECONDS, _LOST_FRAMES / rate)),  # in 1/30 s
            frame_rate=rate,
            track_activation_threshold=conf,
            high_conf_det_threshold=conf,
            minimum_consecutive_frames=1,
            minimum_iou_threshold=_LEAST_OVERLAP,
        )

    def update(
        self, found: Detections, is_wanted: Callable[[Floats], NDArray[np.bool_]]
    ) -> Detections:
        """Return one box for each wanted object whose score is above the threshold."""
        found = one_for_each_object(found)
        keys = self._keys(found)
        is_shown = (found.confidence > self._conf) & is_wanted(found.xyxy)
        ids, classes = np.full(len(found), UNTRACKED), found.class_id.copy()
        for row in np.flatnonzero(is_shown & (keys >= 0)).tolist():
            track = self._tracks[int(keys[row])]
            track.sightings += 1
            # Each frame has one vote, and the scores settle a tie.
            track.votes[int(classes[row])] += 1 + float(found.confidence[row]) / 1000
            # The library knows a track from its second box on.
            if track.id == UNTRACKED and track.sightings + 1 >= self._needed:
                track.id = self._last_id = self._last_id + 1
            ids[row], classes[row] = track.id, max(track.votes, key=track.votes.__getitem__)
        self._forget_the_gone(found.width, found.height)
        return replace(found, class_id=classes, tracker_id=ids)[is_shown]

    def _forget_the_gone(self, width: int, height: int) -> None:
        """Also those that have left the picture, or the next to come in there would get the id."""

        def has_left(track: Any) -> bool:
            left, top, right, bottom = track.get_state_bbox()
            return not (0 < left + right < 2 * width and 0 < top + bottom < 2 * height)

        alive = [x for x in self._library.tracks if not (x.time_since_update and has_left(x))]
        self._library.tracks = alive
        for key in self._tracks.keys() - {track.tracker_id for track in alive}:
            del self._tracks[key]

    def _keys(self, found: Detections) -> Indices:
        """The library's id for each box, or -1."""
        import supervision

        now = self._time + self._step if found.time is None else found.time
        margin = _MARGIN_SPEED * (now - self._time - _SHORT_STEP)
        self._library.iou, self._time = load_library().BIoU(min(max(margin, 0), 1)), now
        # It hands the boxes back in another order, so their rows go along as classes.
        boxes = supervision.Detections(found.xyxy, None, found.confidence, np.arange(len(found)))
        tracked = self._library.update(boxes, timestamp=now)
        keys = np.full(len(found), -1)
        if len(tracked):
            keys[tracked.class_id] = tracked.tracker_id
        return keys


def one_for_each_object(found: Detections) -> Detections:
    """Of a vehicle that is boxed as both truck and car, keep the better box."""
    if len(found) > limits.TRACKED_BOXES:
        raise DarknetError(
            f"{found.source}, frame {found.frame}: has {len(found):,} boxes, and at most "
            f"{limits.TRACKED_BOXES:,} can be tracked. Choose fewer --classes."
        )
    if len(found) < 2:
        return found
    rivals = iou(found.xyxy[:, None], found.xyxy) > _SAME_OBJECT
    rivals = np.tril(rivals & (found.class_id[:, None] != found.class_id))
    keep = np.ones(len(found), bool)
    for row in np.flatnonzero(rivals.any(1)):
        keep[row] = not (rivals[row] & keep).any()
    return found if keep.all() else found[keep]
