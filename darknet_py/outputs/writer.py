"""What all writers of results share: their two steps, and file names that harm nothing."""

from __future__ import annotations

import hashlib
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from functools import cached_property
from itertools import chain, count
from pathlib import Path

from darknet_py.formats.files import AnyPath, writing
from darknet_py.results.detections import Detections
from darknet_py.sources.feed import Frame

Commit = Callable[[], object]
_MARK_REACH = 4096  # bytes from either end of a file


class Writer(ABC):
    @abstractmethod
    def stage(self, frame: Frame, found: Detections) -> Commit:
        """Do the slow part, on any thread. What this returns is called in order, on one."""

    def close(self) -> None:  # noqa: B027
        """Leave valid files, also after an interruption."""


def mark_of(source: str) -> str:
    """What we write into a result to know it again. It does not give the source's path away."""
    digest = hashlib.sha256(os.fsencode(os.path.abspath(source))).hexdigest()
    return f"darknet-py:{digest[:16]}"


class Folder:
    """A folder of results. A file is replaced only by a newer result for the same source."""

    def __init__(self, path: AnyPath, inputs: Iterable[str]) -> None:
        self.path, self._inputs = Path(path), inputs

    @cached_property
    def _real_inputs(self) -> set[str]:
        return set(map(os.path.realpath, self._inputs))

    def claim(self, stem: str, suffix: str, mark: str) -> Path:
        endings = chain(["", f"-{mark[-6:]}"], (f"-{mark[-6:]}-{n}" for n in count(2)))
        paths = (self.path / f"{stem}{ending}{suffix}" for ending in endings)
        with writing(self.path):
            return next(p for p in paths if not os.path.lexists(p) or self._is_stale(p, mark))

    def _is_stale(self, path: Path, mark: str) -> bool:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            start = file.read(_MARK_REACH)
            file.seek(max(path.stat().st_size - _MARK_REACH, 0))
            marked = mark.encode() in start + file.read()
        return marked and os.path.realpath(path) not in self._real_inputs
