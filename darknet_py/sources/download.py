"""What is behind a URL or in a pipe as a file, where only a file gives the right result."""

from __future__ import annotations

import os
import stat
import weakref
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import Any

from darknet_py import limits
from darknet_py.errors import DarknetError, reading
from darknet_py.formats.files import writing
from darknet_py.formats.pictures import starts_like_picture

_START = 64  # bytes that tell a picture from a video
_STREAM_STARTS = (b"#EXTM3U", b"--", b"<?xml")  # a playlist, a camera's parts, a manifest


class Copy:
    """A temporary file, which is removed with this object."""

    def __init__(self, parts: Iterable[bytes]) -> None:
        import shutil
        import tempfile

        with writing(tempfile.gettempdir()):
            folder = tempfile.mkdtemp(prefix="darknet-py-")
            weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
            self.path = os.path.join(folder, "copy")
            with open(self.path, "wb") as file:
                file.writelines(parts)


def from_pipe(path: str) -> Copy:
    with reading(path):
        if not stat.S_ISFIFO(os.stat(path).st_mode):
            raise DarknetError(f"{path}: is a device or a socket, not a file. Leave it out.")
        # Opening would otherwise wait for a writer, who may never come.
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as pipe:
            os.set_blocking(pipe.fileno(), True)
            return Copy(iter(lambda: pipe.read(2**20), b""))


def from_url(url: str, name: str) -> Copy | None:
    """Fetch a picture, or a file whose length is given. None means a stream, or a huge video."""
    import av

    from darknet_py.sources.video import open_container, unreachable

    if not url.startswith(("http", "ftp")):
        return None
    try:
        # FFmpeg knows the logins that cameras ask for. This format passes the bytes on as they are.
        with open_container(url, "data", probesize="32") as container:
            parts, start = _parts(container), b""
            while len(start) < _START and (more := next(parts, b"")):
                start += more
            size = container.size or 0
            is_sized = 0 < size <= limits.DOWNLOAD_BYTES
            if start.lstrip().startswith(_STREAM_STARTS) or not (
                is_sized or starts_like_picture(start)
            ):
                return None
            copy = Copy(_limited(chain([start], parts), name))
    except av.FFmpegError as error:
        raise unreachable(name, error) from None
    if is_sized and os.path.getsize(copy.path) < size:
        raise DarknetError(f"{name}: the download broke off. Try again.")
    return copy


def _parts(container: Any) -> Iterator[bytes]:
    import av

    # A server that gives no length marks the end by hanging up, which counts as an error.
    with suppress(av.FFmpegError):
        yield from map(bytes, container.demux())


def _limited(parts: Iterable[bytes], name: str) -> Iterable[bytes]:
    total = 0
    for part in parts:
        if (total := total + len(part)) > limits.DOWNLOAD_BYTES:
            raise DarknetError(f"{name}: sends an image that does not end. Check the address.")
        yield part
