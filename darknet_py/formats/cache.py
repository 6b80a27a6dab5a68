"""The user's cache folder. Whatever is wrong with an entry costs time and nothing else."""

from __future__ import annotations

import hashlib
import os
import stat
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from darknet_py.errors import DarknetError
from darknet_py.formats.files import write_file

_FORMAT = b"darknet-py cache 1"
_SUM_BYTES = 32


def cache_folder() -> Path:
    if named := os.environ.get("DARKNET_PY_CACHE"):
        return Path(named)
    import platformdirs

    return Path(platformdirs.user_cache_dir("darknet-py"))


def remembered(kind: str, key: str, make: Callable[[], bytes]) -> bytes:
    """Return what `make` gave for this key in any earlier process, or else call it."""
    path = cache_folder() / kind / hashlib.sha256(key.encode()).hexdigest()[:40]
    with suppress(OSError):
        if _is_private(path.parent.lstat()) and path.is_file():
            with path.open("rb") as file:
                recorded, content = file.read(_SUM_BYTES), file.read()
                if _is_own(os.fstat(file.fileno())) and recorded == _sum(key, content):
                    return content
    content = make()
    with suppress(OSError, DarknetError):
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        if _is_private(path.parent.lstat()):
            write_file(path, _sum(key, content) + content)
    return content


def _sum(key: str, content: bytes) -> bytes:
    return hashlib.sha256(_FORMAT + key.encode() + content).digest()


def _is_own(status: os.stat_result) -> bool:
    # Windows has no such owner, and keeps a user's profile private.
    return not hasattr(os, "geteuid") or status.st_uid == os.geteuid()


def _is_private(folder: os.stat_result) -> bool:
    """Entries include machine code, so nobody else may be able to put one there."""
    shared = hasattr(os, "geteuid") and folder.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
    return stat.S_ISDIR(folder.st_mode) and _is_own(folder) and not shared
