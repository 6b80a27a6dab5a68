"""From folders, globs and list files to the paths of pictures and videos."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, suppress
from typing import NamedTuple

from darknet_py import limits
from darknet_py.errors import DarknetError, warn
from darknet_py.formats.files import AnyPath, check_utf8, lies_in, read_lines
from darknet_py.formats.paths import PathFinder, tidied
from darknet_py.formats.pictures import is_picture
from darknet_py.urls import is_url


def _suffixes(names: str) -> frozenset[str]:
    return frozenset(f".{name}" for name in names.split())


PICTURE_SUFFIXES = _suffixes(
    "jpg jpeg jpe jfif png bmp gif tif tiff webp avif heic heif jp2 ppm pgm"
)
VIDEO_SUFFIXES = _suffixes(
    "mp4 m4v mov avi mkv webm mpg mpeg wmv flv 3gp mts m2ts ts h264 mjpeg mjpg ogv mxf y4m "
    "asf 3g2 f4v m2v vob dav dv 264 h265 hevc ivf"
)
LIST_SUFFIXES = _suffixes("txt list lst")
# What lies beside pictures in their thousands, or starts like one, and need not be opened.
_OTHER_SUFFIXES = LIST_SUFFIXES | _suffixes("json xml csv names data cfg weights h5 hdf")


def suffix_of(path: str) -> str:
    return os.path.splitext(path)[1].lower()


def is_video(path: str) -> bool:
    """Whether a file that is not named like a picture is a video."""
    if suffix_of(path) in PICTURE_SUFFIXES or (
        os.path.isfile(path) and is_picture(path) and suffix_of(path) not in VIDEO_SUFFIXES
    ):
        return False
    if suffix_of(path) in VIDEO_SUFFIXES or not os.path.isfile(path):
        return suffix_of(path) in VIDEO_SUFFIXES
    from darknet_py.sources.video import Video

    with suppress(DarknetError), closing(Video(path, path)) as video:
        return next(video.decoded(), None) is not None
    return False


def _is_media(path: str) -> bool:
    """A usual suffix is taken at its word, so that a damaged file is reported in its turn."""
    suffix = suffix_of(path)
    if not os.path.isfile(path):  # a pipe or a device could be read for ever; a dead link cannot
        return suffix in PICTURE_SUFFIXES | VIDEO_SUFFIXES and not os.path.exists(path)
    if suffix in PICTURE_SUFFIXES or suffix in VIDEO_SUFFIXES:
        return True
    return suffix not in _OTHER_SUFFIXES and (is_picture(path) or is_video(path))


def walk(folder: AnyPath, skip: Collection[AnyPath]) -> Iterator[tuple[str, list[str]]]:
    """Yield each folder with its files, in order. Hidden ones and `skip` stay out."""
    seen = {os.path.realpath(path) for path in (folder, *skip)}

    def report(error: OSError) -> None:
        warn(f"{error.filename}: cannot be listed ({error.strerror}), and is left out.")

    for parent, folders, files in os.walk(folder, onerror=report, followlinks=True):
        entered = []
        for name in sorted(folders):
            # Following each real folder once keeps a loop of links from going on for ever.
            real = os.path.realpath(os.path.join(parent, name))
            if not name.startswith(".") and real not in seen:
                seen.add(real)
                entered.append(name)
        folders[:] = entered
        yield parent, sorted(name for name in files if not name.startswith("."))


def scan_folder(folder: AnyPath, skip: Collection[AnyPath] = ()) -> Iterator[str]:
    """Yield the pictures and videos below a folder."""
    for parent, names in walk(folder, skip):
        yield from filter(_is_media, (os.path.join(parent, name) for name in names))


def _matches(pattern: str) -> Iterator[str]:
    """As glob, whose own ** would follow a loop of links."""
    found = re.fullmatch(r"(.*?)(?<![^/\\])\*\*(?:[/\\]+(.*))?", pattern, re.DOTALL)
    if not found:
        yield from glob.iglob(pattern)
        return
    for start in glob.iglob(found[1]) if found[1] else [""]:
        for folder, _ in walk(start or os.curdir, ()):
            inside = folder if start else folder[len(os.curdir) + 1 :]
            yield from _matches(os.path.join(glob.escape(inside), found[2] or "*"))


def read_list(path: AnyPath, roots: Sequence[AnyPath] = ()) -> list[tuple[int, str]]:
    """Return the number and the path of each line of a list file, but for blanks and comments."""
    finder, found = PathFinder(path, roots=roots), []
    for number, line in enumerate(read_lines(path, "a list of images", limits.TEXT_BYTES), 1):
        if is_url(line.strip('"')):
            found.append((number, line.strip('"')))
        elif line and (line[0] != "#" or finder.as_written(line)):
            found.append((number, finder.find(line)))
    return found


def paths_on_stdin() -> Iterator[str]:
    """Yield each line as it comes, so that another program can wait for its result."""
    # Not sys.stdin: Python aborts if it ends while a thread is reading that.
    with open(0, encoding="utf-8-sig", errors="surrogateescape", closefd=False) as lines:
        for number, line in enumerate(lines, 1):
            text = check_utf8(line, "standard input", number).strip().strip('"')
            if text and (text[0] != "#" or os.path.exists(text)):
                yield text if is_url(text) else tidied(text)


class Listed(NamedTuple):
    path: str
    name: str  # that its results take
    searched_for: bool = False


def expand(source: str, skip: Collection[AnyPath] = ()) -> list[Listed]:
    """Return each file that a path or pattern stands for."""
    if os.path.isdir(source):
        start = len(os.path.join(source, ""))
        found = [Listed(path, path[start:], True) for path in scan_folder(source, skip)]
    elif suffix_of(source) in LIST_SUFFIXES and os.path.isfile(source) and not is_picture(source):
        found = [Listed(path, os.path.basename(path)) for _, path in read_list(source)]
    elif not os.path.exists(source) and any(mark in source for mark in "*?["):
        pattern = os.path.expanduser(source)
        # A pattern that starts inside a skipped folder asks for it.
        outputs = [folder for folder in skip if not lies_in(pattern, folder)]
        found = [
            Listed(path, os.path.basename(path), True)
            for path in sorted(set(_matches(pattern)))
            if _is_media(path) and not any(lies_in(path, one) for one in outputs)
        ]
    else:
        return [Listed(source, os.path.basename(source))]
    if not found:
        raise DarknetError(f"{source}: no images or videos were found there. Check the path.")
    return found
