"""What `detect` prints: records, a table for each picture, or totals for each video."""

from __future__ import annotations

import json
import sys
from collections import Counter
from dataclasses import dataclass, field

from darknet_py.cli.terminal import say, table
from darknet_py.errors import plural
from darknet_py.outputs.writer import Commit, Writer
from darknet_py.results.detections import Detections
from darknet_py.sources.frames import Frame, PerSource


class JsonPrinter(Writer):
    def __init__(self) -> None:
        self._file = sys.stdout  # as it is now: a cluster diverts it, to keep Ray's notes out

    def stage(self, frame: Frame, found: Detections) -> Commit:
        text = json.dumps(found.to_dict())
        return lambda: say(text, self._file)


@dataclass
class _Totals:
    last: Detections
    frames: int = 0
    frames_with: Counter[str] = field(default_factory=Counter)
    most: Counter[str] = field(default_factory=Counter)

    def add(self, found: Detections) -> None:
        here = Counter(found.labels)
        self.last, self.frames, self.most = found, self.frames + 1, self.most | here
        self.frames_with.update(here.keys())

    def __str__(self) -> str:
        last, counts = self.last, self.last.counts
        assert counts is not None
        noun = "detection" if last.tracker_id is None else "object"
        title = (
            f"{last.source} ({last.width}x{last.height}): "
            f"{plural(counts.objects.total(), noun)} in {plural(self.frames, 'frame')}"
        )
        columns = {f"{noun}s": counts.objects}
        if last.tracker_id is None:
            columns |= {"frames": self.frames_with, "most at once": self.most}
        for number, (_, forward, backward) in enumerate(counts.lines, 1):
            name = f"line {number} " * (len(counts.lines) > 1)
            columns |= {f"{name}forward": forward, f"{name}backward": backward}
        rows = [
            [label, *(column[label] for column in columns.values())]
            for label, _ in counts.objects.most_common()
        ]
        return _titled(title, ["label", *columns], rows)


class TablePrinter(Writer):
    def __init__(self) -> None:
        self._file = sys.stdout
        self._videos: PerSource[_Totals | None] = PerSource(self._say)

    def stage(self, frame: Frame, found: Detections) -> Commit:
        def commit() -> None:
            totals = self._videos.get(frame, lambda: _Totals(found) if frame.reel else None)
            # A live source has no end to wait for, so it tells when its classes change.
            if totals is None or (frame.live and set(found.labels) != set(totals.last.labels)):
                self._say(_table(frame, found))
            if totals:
                totals.add(found)

        return commit

    def _say(self, text: object) -> None:
        if text:
            say(str(text), self._file)

    def close(self) -> None:
        for totals in self._videos.values():
            self._say(totals)


def _table(frame: Frame, found: Detections) -> str:
    title = f"{frame.title} ({found.width}x{found.height}): {plural(len(found), 'object')}"
    columns = found.labels, found.confidence, found.xyxy.tolist()
    rows = [
        [label, f"{score:.3f}", *map(round, box)]
        for label, score, box in zip(*columns, strict=True)
    ]
    return _titled(title, ["label", "confidence", "left", "top", "right", "bottom"], rows)


def _titled(title: str, heading: list[str], rows: list[list[object]]) -> str:
    align = "<" + ">" * (len(heading) - 1)
    return f"{title}\n{table([heading, *rows], align, '  ')}" if rows else title
