"""Paths as users write them in their files, perhaps on another machine or from another folder."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence

from darknet_py.errors import DarknetError, shorten, warn
from darknet_py.formats.files import AnyPath

_DEEPEST = 32  # folders of a path that are tried
_DROPS_TOLD = 3


class PathFinder:
    """Finds the paths that are written in one file, the `holder`."""

    def __init__(
        self, holder: AnyPath, homes: Sequence[AnyPath] = (), roots: Sequence[AnyPath] = ()
    ) -> None:
        """A path starts at the first of `homes` that has it: by default the holder's folder, then
        the current one. Failing that, its longest tail is sought in that folder and in `roots`.
        """
        folder = os.path.dirname(holder)
        self._holder = holder
        self._homes = [os.fspath(home) for home in homes] or [folder, ""]
        self._roots = list(dict.fromkeys([folder, *map(str, roots)]))
        self._spellings: dict[str, str] = {}  # of what was found by its tail
        self._whole: set[str] = set()
        self._drops: set[str] = set()

    def as_written(self, written: str) -> str | None:
        places = (_joined(home, tidied(written)) for home in self._homes)
        return next(filter(os.path.exists, places), None)

    def find(self, written: str) -> str:
        """Return where a path leads or, if nowhere, where it should have."""
        text = tidied(written)
        if found := self.as_written(written):
            self._whole.add(found)
            self._claim(found, text, self._spellings.get(found, text))
            return found
        parts = [part for part in text.split("/") if part not in ("", ".")]
        for cut in range(max(len(parts) - _DEEPEST, 0), len(parts)):
            if ".." not in parts[cut:] and (found := self._under_roots(parts[cut:], text)):
                earlier = self._spellings.setdefault(found, text)
                self._claim(found, text, found if found in self._whole else earlier)
                self._tell(
                    "/" * text.startswith("/") + "".join(f"{x}/" for x in parts[:cut]), found
                )
                return found
        return _joined(self._homes[0], text)

    def _under_roots(self, tail: Sequence[str], text: str) -> str | None:
        places = (_joined(root, "/".join(tail)) for root in self._roots)
        found = list(filter(os.path.exists, places))
        for other in found[1:]:
            if not os.path.samefile(found[0], other):
                raise DarknetError(
                    f"{self._holder}: {shorten(text, 200)} does not exist, and could mean "
                    f"{found[0]} or {other}. Correct the path."
                )
        return found[0] if found else None

    def _claim(self, found: str, text: str, earlier: str) -> None:
        if earlier != text:
            raise DarknetError(
                f"{self._holder}: {shorten(earlier, 200)} and {shorten(text, 200)} could both mean "
                f"{found}, as they do not both exist. Correct the paths."
            )

    def _tell(self, dropped: str, example: str) -> None:
        if dropped and dropped not in self._drops and len(self._drops) < _DROPS_TOLD:
            self._drops.add(dropped)
            warn(
                f"{self._holder}: paths that start with {shorten(dropped, 200)} do not exist as "
                f"written, and are found without that, as in {example}."
            )


def tidied(written: str) -> str:
    text = os.fsdecode(written.encode(errors="surrogateescape"))  # for an ASCII locale
    return os.path.expanduser(text.strip('"').replace("\\", "/"))


def _joined(folder: str, path: str) -> str:
    # Not normpath, which would take ".." back across a link.
    return re.sub(r"(?<![^/])\./+|(?<=[^/])/+\.?$", "", os.path.join(folder, path)) or os.curdir
