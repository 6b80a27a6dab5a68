"""The mark by which we know our own pictures and videos again, and the source of each."""

from __future__ import annotations

import hashlib
import os
import re

from darknet_py.formats.files import AnyPath

_REACH = 4096  # bytes from either end of a file
_MARK = re.compile(rb"darknet-py:[0-9a-f]{16}(?:[0-9a-f]{6})?")


def mark_of(source: str) -> str:
    """It does not give the source's path away."""
    digest = hashlib.sha256(os.fsencode(os.path.abspath(source))).hexdigest()
    return f"darknet-py:{digest[:16]}"


def read_mark(path: AnyPath) -> str:
    """A file's mark, or nothing if it has none or cannot be read."""
    if not os.path.isfile(path):
        return ""
    try:
        with open(path, "rb", buffering=0) as file:
            ends = file.read(_REACH)
            if ends[4:8] == b"ftyp":  # a video has it at its end
                file.seek(max(file.seek(0, os.SEEK_END) - _REACH, 0))
                ends += file.read()
    except OSError:
        return ""
    found = _MARK.search(ends)
    return found[0].decode() if found else ""
