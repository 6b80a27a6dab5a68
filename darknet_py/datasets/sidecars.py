"""Which label files belong to a picture."""

from __future__ import annotations

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from darknet_py import limits
from darknet_py.datasets.places import LABEL_FOLDERS, PICTURE_FOLDERS, entries, subfolders
from darknet_py.errors import DarknetError
from darknet_py.formats.files import read_text
from darknet_py.sources.listing import PICTURE_SUFFIXES, suffix_of

# Converters and Notepad leave another suffix in the name.
_LABEL_FILE = re.compile(r"(?is)(.+?)(?:\.(?:xml|json|txt))?\.txt|(.+)\.xml")
_LABELS_START = re.compile(r"\s*\d+([\s,;]+-?[\d.,e-]+){4}")


class _Listing(NamedTuple):
    labels: dict[str, list[str]]  # the paths of label files, by the name or stem that they are for
    names: set[str]  # those and the stems, of all else
    picture_stems: Counter[str]


def _key(name: str) -> str:
    """A name with a picture's suffix in lower case."""
    stem, suffix = os.path.splitext(name)
    return stem + suffix.lower() if suffix.lower() in PICTURE_SUFFIXES else name


def _list(folder: Path) -> _Listing:
    listing = _Listing(defaultdict(list), set(), Counter())
    for path in entries(folder):
        if match := _LABEL_FILE.fullmatch(path.name):
            listing.labels[_key(match[1] or match[2])].append(str(path))
        else:
            listing.names.update((_key(path.name), _key(path.stem)))
            listing.picture_stems[path.stem] += suffix_of(path.name) in PICTURE_SUFFIXES
    return listing


def _mirrored_levels(parts: Sequence[str]) -> list[int]:
    """The folders of an absolute path that one of labels may stand beside, likeliest first."""
    levels = range(len(parts) - 1, 0, -1)
    return sorted(levels, key=lambda n: parts[n].lower() not in PICTURE_FOLDERS)


def places_for_labels(folder: Path) -> list[Path]:
    """Where new labels of an absolute folder's pictures would be found."""
    parts = folder.parts
    return [folder, *(Path(*parts[:n], "labels", *parts[n + 1 :]) for n in _mirrored_levels(parts))]


class Sidecars:
    """Finds label files beside their pictures, or in a labels/ or Annotations/ that mirrors any
    folder above them, or `elsewhere`. Each folder is listed once.
    """

    def __init__(self, elsewhere: Sequence[Path] = ()) -> None:
        self._elsewhere = [Path(os.path.abspath(folder)) for folder in elsewhere]
        self._listing = cache(_list)
        self._mirrors = cache(lambda parent: subfolders(parent, *LABEL_FOLDERS))
        self._searched: dict[str, list[Path]] = {}  # for the pictures of each folder

    def shares_stem(self, picture: Path) -> bool:
        return self._listing(picture.parent).picture_stems[picture.stem] > 1

    def of(self, picture: str) -> list[str]:
        folder, name = os.path.split(os.path.abspath(picture))
        if folder not in self._searched:
            self._searched[folder] = list(dict.fromkeys(self._label_folders(Path(folder))))
        listings = [self._listing(one) for one in self._searched[folder]]
        stem = os.path.splitext(name)[0]
        by_name, by_stem = (
            [path for one in listings for path in one.labels.get(_key(key), ())]
            for key in (name, stem)
        )
        # Of a.jpg and a.png, the one without a file of its full name has a.txt.
        if by_name and listings[0].picture_stems[stem] > 1:
            return by_name
        return list(dict.fromkeys(by_name + by_stem))

    def _label_folders(self, folder: Path) -> Iterator[Path]:
        yield folder
        parts = folder.parts
        for n in _mirrored_levels(parts):
            yield from (one.joinpath(*parts[n + 1 :]) for one in self._mirrors(Path(*parts[:n])))
        yield from self._mirrors(folder)
        yield from self._elsewhere

    def strays(self, more_folders: Iterable[str] = ()) -> list[str]:
        """The label files, in the folders searched so far and in these, that no picture has."""
        served: dict[Path, list[Path]] = {Path(os.path.abspath(one)): [] for one in more_folders}
        for pictures, folders in self._searched.items():
            for folder in folders:
                served.setdefault(folder, []).append(Path(pictures))
        found = []
        for folder, homes in served.items():
            labels = self._listing(folder).labels
            lost = labels.keys() - {name for home in homes for name in self._listing(home).names}
            if lost and folder not in homes and folder.name.lower() in LABEL_FOLDERS:
                for sibling in filter(Path.is_dir, entries(folder.parent)):  # as train/ and valid/
                    lost -= self._listing(sibling).names
            found += [path for key in sorted(lost) for path in labels[key] if _holds_labels(path)]
        return found


def _holds_labels(path: str) -> bool:
    """A list of pictures, a classes.txt or a README does not."""
    with suppress(DarknetError):
        if suffix_of(path) == ".txt":
            return bool(_LABELS_START.match(read_text(path, "", limits.SMALL_TEXT_BYTES)))
        with suppress(OSError), open(path, "rb") as file:
            return b"<annotation" in file.read(512).replace(b"<annotations", b"")
    return False
