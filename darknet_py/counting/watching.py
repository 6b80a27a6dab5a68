"""The step that sees the frames in order: regions, tracks and counts, for each source apart."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from darknet_py.arrays import Floats
from darknet_py.boxes import to_centres
from darknet_py.counting.tally import Tally
from darknet_py.counting.tracking import WEAKEST, Tracker, load_library, one_for_each_object
from darknet_py.errors import warn
from darknet_py.results.detections import Detections
from darknet_py.results.style import Style
from darknet_py.sources.frames import USUAL_RATE, Frame, PerSource
from darknet_py.zones import Line, Region


@dataclass(frozen=True)
class Watch:
    """What a user wants followed and counted."""

    regions: tuple[Region, ...] = ()
    track: bool = False
    lines: tuple[Line, ...] = ()

    @property
    def tracks(self) -> bool:
        return self.track or bool(self.lines)

    def threshold(self, conf: float) -> float:
        """The one to search with, for results above `conf`."""
        return min(conf, WEAKEST) if self.tracks else conf

    def is_wanted(self, xyxy: Floats) -> NDArray[np.bool_]:
        if not self.regions:
            return np.ones(len(xyxy), bool)
        centres = to_centres(xyxy)[:, :2]
        return np.logical_or.reduce([region.holds(centres) for region in self.regions])


class Watcher:
    def __init__(self, watch: Watch, conf: float, style: Style) -> None:
        if watch.tracks:
            load_library()  # a missing one is refused before any work
        self._watch, self._conf = watch, conf
        self._style = replace(style, regions=watch.regions)
        self._trackers: PerSource[Tracker] = PerSource()
        self._tallies: PerSource[Tally] = PerSource()
        self._has_warned = False

    def __call__(self, frame: Frame, found: Detections) -> Detections:
        watch = self._watch
        self._check_size(frame, found)
        if watch.tracks and not frame.is_still:
            rate = float(frame.reel.rate if frame.reel else USUAL_RATE)
            tracker = self._trackers.get(frame, lambda: Tracker(rate, self._conf))
            found = tracker.update(found, watch.is_wanted)
        elif watch.tracks:  # nothing can confirm the objects of a still picture
            found = found[(found.confidence > self._conf) & watch.is_wanted(found.xyxy)]
            found = one_for_each_object(found)
            found = replace(found, tracker_id=np.arange(len(found)) + 1)
        elif watch.regions:
            found = found[watch.is_wanted(found.xyxy)]
        counts = self._tallies.get(frame, lambda: Tally(watch.lines)).add(found)
        return replace(found, counts=counts, style=self._style)

    def _check_size(self, frame: Frame, found: Detections) -> None:
        if self._has_warned or frame.index:
            return
        for zone in (*self._watch.regions, *self._watch.lines):
            if (np.min(zone.corners, axis=0) >= (found.width, found.height)).any():
                self._has_warned = True
                warn(
                    f"{frame.source or 'The source'}: is {found.width}x{found.height}, so a "
                    f"{type(zone).__name__.lower()} lies outside it. Give it in those pixels."
                )
