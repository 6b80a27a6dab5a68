"""From folders, globs and list files to the paths of pictures and videos."""

from __future__ import annotations

import glob
import os
from collections.abc import Collection, Iterator
from pathlib import Path

from darknet_py import limits
from darknet_py.errors import DarknetError, warn
from darknet_py.formats.files import AnyPath, locate, read_lines
from darknet_py.formats.pictures import is_picture
from darknet_py.sources.urls import is_url


def _suffixes(names: str) -> frozenset[str]:
    return frozenset(f".{name}" for name in names.split())


PICTURE_SUFFIXES = _suffixes("jpg jpeg jpe jfif png bmp gif tif tiff webp avif heic jp2 ppm pgm")
VIDEO_SUFFIXES = _suffixes(
    "mp4 m4v mov avi mkv webm mpg mpeg wmv flv 3gp mts m2ts ts h264 mjpeg mjpg ogv mxf y4m"
)
LIST_SUFFIXES = _suffixes("txt list lst")
# What lies beside pictures in their thousands, or starts like one, and need not be opened.
_OTHER_SUFFIXES = LIST_SUFFIXES | _suffixes("json xml csv names data cfg weights h5 hdf")


def suffix_of(path: str) -> str:
    return os.path.splitext(path)[1].lower()


def is_video(path: str) -> bool:
    return suffix_of(path) in VIDEO_SUFFIXES and not is_picture(path)


def _is_media(path: str) -> bool:
    suffix = suffix_of(path)
    if suffix in PICTURE_SUFFIXES or suffix in VIDEO_SUFFIXES:
        return True
    return suffix not in _OTHER_SUFFIXES and os.path.isfile(path) and is_picture(path)


def scan_folder(folder: AnyPath, skip: Collection[AnyPath] = ()) -> Iterator[str]:
    """Yield the pictures and videos below a folder, in order. Hidden ones and `skip` stay out."""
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
        paths = (os.path.join(parent, name) for name in sorted(files) if not name.startswith("."))
        yield from filter(_is_media, paths)


def read_list(path: AnyPath) -> list[tuple[int, str]]:
    """Return the number and the path of each line of a list file, but for blanks and comments."""
    lines = enumerate(read_lines(path, "a list of pictures", limits.TEXT_BYTES), 1)
    found = (
        (number, line, line if is_url(line) else locate(line, path))
        for number, line in lines
        if line
    )
    return [(n, str(file)) for n, line, file in found if line[0] != "#" or os.path.exists(file)]


def expand(source: str, skip: Collection[AnyPath] = ()) -> list[tuple[str, str]]:
    """Return each file that a path or pattern stands for, with the name that its results take."""
    if os.path.isdir(source):
        start = len(os.path.join(source, ""))
        found = [(path, path[start:]) for path in scan_folder(source, skip)]
    elif suffix_of(source) in LIST_SUFFIXES and os.path.isfile(source) and not is_picture(source):
        found = [(path, os.path.basename(path)) for _, path in read_list(source)]
    elif not os.path.exists(source) and any(mark in source for mark in "*?["):
        pattern = os.path.expanduser(source)
        # A pattern that starts inside a skipped folder asks for it.
        outputs = [Path(folder).resolve() for folder in skip]
        outputs = [
            folder for folder in outputs if not Path(pattern).resolve().is_relative_to(folder)
        ]
        found = [
            (path, os.path.basename(path))
            for path in sorted(glob.iglob(pattern, recursive=True))
            if _is_media(path) and not any(map(Path(path).resolve().is_relative_to, outputs))
        ]
    else:
        return [(source, os.path.basename(source))]
    if not found:
        raise DarknetError(f"{source}: no pictures or videos were found there. Check the path.")
    return found
