"""The splits and class names of a folder that has no file to describe it."""

from __future__ import annotations

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from darknet_py.datasets.descriptions import description_among
from darknet_py.datasets.places import (
    LABEL_FOLDERS,
    PICTURE_FOLDERS,
    entries,
    split_of,
    subfolders,
    up_to_top,
)
from darknet_py.datasets.sample import Part
from darknet_py.errors import DarknetError, plural
from darknet_py.formats.names import read_names
from darknet_py.sources.listing import PICTURE_SUFFIXES, suffix_of, walk

_NAMES_FILES = ("classes.txt", "_darknet.labels", "obj.names", "classes.names", "labelmap.txt")
_MOST_ANNOTATION_FILES = 8  # more than that are one for each picture
Splits = dict[str, list[Path]]


def top_of(folder: Path) -> Path:
    """The folder that an archive was unpacked into, or that holds the labels that were named."""
    while len(inner := entries(folder)) == 1 and _is_wrapped(inner[0]):
        folder = inner[0]
    chain = up_to_top(folder)
    is_labels = folder.resolve().name.lower() in LABEL_FOLDERS and not _has_pictures(folder)
    return chain[1] if is_labels and len(chain) > 1 else folder


def _is_wrapped(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink() and len(up_to_top(path)) == 1


def _has_pictures(folder: Path) -> bool:
    return any(path.suffix.lower() in PICTURE_SUFFIXES for path in entries(folder))


def _by_split(paths: Iterable[Path], split_by: Callable[[Path], str | None]) -> Splits:
    """Nothing, unless there is something to train on or to validate on."""
    found = defaultdict(list)
    for path in paths:
        if split := split_by(path):
            found[split].append(path)
    # CVAT leaves an empty train.txt beside its user's Train.txt.
    splits = {split: [*filter(os.path.getsize, own)] or own for split, own in found.items()}
    return splits if splits.keys() - {"test"} else {}


def _split_of_list(path: Path) -> str | None:
    is_list = path.suffix.lower() == ".txt" and split_of(path.stem) and path.is_file()
    return split_of(path.stem) if is_list else None


def _split_of_coco(path: Path) -> str | None:
    """As in instances_val2017.json or train.coco.json."""
    words = set(re.split(r"[\W_]", path.stem.lower())) - {"", "instances", "annotations", "coco"}
    is_json = path.suffix.lower() == ".json" and path.is_file()
    split = split_of(words.pop()) if is_json and len(words) == 1 else None
    return split if split and (_is_coco(path) or not path.stat().st_size) else None


def _split_of_folder(path: Path) -> str | None:
    return split_of(path.name) if split_of(path.name) and path.is_dir() else None


def splits_in(folder: Path) -> Splits:
    """The splits of the first of the usual layouts that a folder has."""

    def inside(*holders: Path) -> list[Path]:
        return [path for holder in holders for path in entries(holder)]

    own = entries(folder)
    # A picture called train.jpg has a train.txt too.
    pictures = {path.stem for path in own if path.suffix.lower() in PICTURE_SUFFIXES}
    image_sets = [x for one in subfolders(folder, "imagesets") for x in subfolders(one, "main")]
    if splits := (
        _by_split([path for path in own if path.stem not in pictures], _split_of_list)
        or _by_split(inside(folder, *subfolders(folder, "annotations")), _split_of_coco)
        or _by_split(inside(*image_sets), _split_of_list)
    ):
        return splits
    if pictures or (not subfolders(folder, "labels") and _annotation_files(folder)):
        return {}
    holders = [one for one in subfolders(folder, *PICTURE_FOLDERS) if not _has_pictures(one)]
    return _by_split(own, _split_of_folder) or _by_split(inside(*holders), _split_of_folder)


def _annotation_files(folder: Path) -> list[Path]:
    files = [x for one in (folder, *subfolders(folder, "annotations")) for x in entries(one)]
    found = [x for x in files if x.suffix.lower() == ".json" and x.name != "notes.json"]
    found = [x for x in found if x.name.startswith("instances")] or found
    if len(found) > _MOST_ANNOTATION_FILES:
        return []
    return [x for x in files if x.name == "annotations.xml"] + list(filter(_is_coco, found))


def annotation_file_in(folder: Path) -> Path | None:
    """A COCO or CVAT file that has the labels of a folder's pictures."""
    found = _annotation_files(folder)
    if len(found) > 1:
        raise DarknetError(
            f"{folder}: has both {found[0].name} and {found[1].name}. Name the one that you mean."
        )
    return found[0] if found else None


def _is_coco(path: Path) -> bool:
    with suppress(OSError), open(path, "rb") as file:
        start = file.read(4096).replace(b"\0", b"")  # UTF-16 has them between its letters
        keys = (b'"images"', b'"annotations"', b'"categories"', b'"licenses"', b'"info"')
        return start.lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n")[:1] == b"{" and any(
            key in start for key in keys
        )
    return False


def names_near(sources: Sequence[Path]) -> tuple[str, ...]:
    """The class names that labelling tools leave beside the labels, or at the top of an export."""
    found: dict[tuple[str, ...], Path] = {}
    for source in sources:
        for folder in up_to_top(source if source.is_dir() else source.parent):
            if named := _names_in(folder):
                found.setdefault(*named)
                break
    if len(found) > 1:
        first, second, *_ = found.values()
        raise DarknetError(
            f"{first} and {second} name the classes differently. Make the label files follow one "
            "list, and keep only that."
        )
    return next(iter(found), ())


def _names_in(folder: Path) -> tuple[tuple[str, ...], Path] | None:
    inner = subfolders(folder, *LABEL_FOLDERS, *PICTURE_FOLDERS)
    files = {x.name.lower(): x for one in (*inner, folder) for x in entries(one)}
    if path := next((files[name] for name in _NAMES_FILES if name in files), None):
        names = read_names(path)
        if path.name.lower() == "labelmap.txt":  # CVAT's lines are "name:colour::"
            names = tuple(line.split(":")[0] for line in names if not line.startswith("#"))
            names = tuple(name for name in names if name != "background")
        return names, path
    if "data.yaml" in files and (description := description_among([files["data.yaml"]])):
        return description.names(), description.path
    return None


def nothing_labelled(part: Part) -> DarknetError:
    """Say why a part has no labelled object."""
    source, pictures = part.source, len(part.samples)
    suffixes: Counter[str] = Counter()
    if os.path.isdir(source):
        suffixes.update(suffix_of(name) for _, names in walk(source, ()) for name in names)
    if not pictures and part.strays:
        fault = (
            f"has {plural(len(part.strays), 'label file')}, but no images. Export the data set "
            "with its images, or name their folder with --images."
        )
    elif not pictures:
        kind = "folder has no images in it" if os.path.isdir(source) else "list is empty"
        fault = f"this {kind}. Is it the right one?"
    elif any(sample.has_label_file for sample in part.samples):
        fault = "its label files are all empty. Export them again."
    elif part.strays:
        fault = (
            "none of its images has a label file, and label files such as "
            f"{part.strays[0]} match no image. Give each the name of its image."
        )
    elif other := next((x for x in (".json", ".csv", ".tfrecord") if suffixes[x]), None):
        fault = (
            f"none of its images has a label file, and its {other} files are not "
            "COCO annotations. Export the data set as YOLO, COCO or Pascal VOC."
        )
    else:
        fault = (
            "none of its images has a label file. Put each one's .txt or .xml "
            "file beside it, or in a labels/ folder beside the images' folder."
        )
    return DarknetError(f"{source}: {fault}")
