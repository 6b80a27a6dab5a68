"""What all writers of results share: their two steps, and file names that harm nothing."""

from __future__ import annotations

import hashlib
import os
import re
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property
from itertools import chain, count
from pathlib import Path

from darknet_py.formats.files import AnyPath, writing
from darknet_py.formats.marks import read_mark
from darknet_py.results.detections import Detections
from darknet_py.sources.frames import Frame

Commit = Callable[[], object]
DEFAULT_FOLDER = Path("predictions")
_LONGEST_NAME = 255  # bytes


class Writer(ABC):
    @abstractmethod
    def stage(self, frame: Frame, found: Detections) -> Commit:
        """Do the slow part, on any thread. What this returns is called in order, on one."""

    def close(self) -> None:  # noqa: B027
        """Leave valid files, also after an interruption."""


def fitting_name(stem: str, ending: str) -> str:
    """Join the two. A file name that would be too long loses its middle to a hash."""
    folder, name = os.path.split(stem)
    room = _LONGEST_NAME - len(os.fsencode(ending))
    if len(os.fsencode(name)) > room:
        tail = f"~{hashlib.sha256(os.fsencode(name)).hexdigest()[:8]}~{name[-16:]}"
        while len(os.fsencode(name + tail)) > room:
            name = name[:-1]
        name += tail
    return os.path.join(folder, name + ending)


class Folder:
    """A folder of results. A file is replaced only by a newer result for the same source."""

    def __init__(self, path: AnyPath, inputs: Iterable[str] = ()) -> None:
        """`inputs` are never replaced, even if they are earlier results. They are read late."""
        self.path, self._inputs = Path(path), inputs

    @cached_property
    def _real_inputs(self) -> set[str]:
        return set(map(os.path.realpath, self._inputs))

    def claim(self, stem: str, suffix: str, mark: str) -> Path:
        endings = chain(["", f"-{mark[-6:]}"], (f"-{mark[-6:]}-{n}" for n in count(2)))
        paths = (self.path / fitting_name(stem, ending + suffix) for ending in endings)
        return next(p for p in paths if not os.path.lexists(p) or self._is_stale(p, mark))

    def _is_stale(self, path: Path, mark: str) -> bool:
        return read_mark(path) == mark and os.path.realpath(path) not in self._real_inputs

    @cached_property
    def _earlier(self) -> dict[str, list[Path]]:
        """The results in the subfolders when this was first asked, by their marks."""
        by_mark = defaultdict(list)
        for path in self.path.glob("*/**/*.*"):
            by_mark[read_mark(path)].append(path)
        return by_mark

    def remove_earlier(self, mark: str, pattern: str) -> None:
        for path in self._earlier.pop(mark, []):
            if re.fullmatch(pattern, path.name) and self._is_stale(path, mark):
                with writing(path):
                    path.unlink()
