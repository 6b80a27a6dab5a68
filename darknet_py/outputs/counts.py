"""The totals of a whole run, in a file that is valid at any moment."""

from __future__ import annotations

import json
import time
from collections.abc import Iterable
from pathlib import Path

from darknet_py.counting.tally import Tally
from darknet_py.formats.files import write_file
from darknet_py.outputs.records import starts_as
from darknet_py.outputs.writer import Commit, Writer
from darknet_py.results.counts import Counts
from darknet_py.results.detections import Detections
from darknet_py.sources.frames import Frame, PerSource
from darknet_py.zones import Line

_SECONDS_APART = 0.5


class CountsFile(Writer):
    def __init__(self, path: Path, lines: tuple[Line, ...], earlier: Iterable[Detections]) -> None:
        """`earlier` are the results of the run that this one resumes."""
        self._path, self._finished = path, Counts.none(lines)
        self._running: PerSource[Counts] = PerSource(self._finish)
        self._written, self._written_at = "", 0.0
        tallies: PerSource[Tally] = PerSource()
        for found in earlier:
            frame = Frame(b"", found.source, index=found.frame)
            self._running.put(frame, tallies.get(frame, lambda: Tally(lines)).add(found))
        self._write()

    @staticmethod
    def reads_as_ours(path: Path) -> bool:
        return starts_as(path, '{\n "objects": {')

    def _finish(self, counts: Counts) -> None:
        self._finished += counts

    def stage(self, frame: Frame, found: Detections) -> Commit:
        def commit() -> None:
            assert found.counts is not None
            self._running.put(frame, found.counts)
            if time.monotonic() - self._written_at > _SECONDS_APART:
                self._write()

        return commit

    def _write(self) -> None:
        text = json.dumps(sum(self._running.values(), self._finished).to_dict(), indent=1) + "\n"
        if text != self._written:
            write_file(self._path, text)
        self._written, self._written_at = text, time.monotonic()

    def close(self) -> None:
        self._write()
