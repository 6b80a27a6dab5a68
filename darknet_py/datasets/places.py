"""Where exports keep their parts, by the names of their folders."""

from __future__ import annotations

import os
import re
from pathlib import Path

from darknet_py.errors import DarknetError
from darknet_py.formats.paths import PathFinder

PICTURE_FOLDERS = ("images", "jpegimages")
LABEL_FOLDERS = ("labels", "annotations")
_SPLITS = {
    "train": r"train(ing)?",
    "valid": r"val(id(ation)?)?",
    "test": r"test(ing)?",
}
_INNER_FOLDERS = (*PICTURE_FOLDERS, *LABEL_FOLDERS, "imagesets", "main", "obj", "default")


def split_of(word: str) -> str | None:
    """The split that a key or a name stands for, as in "val2017" or CVAT's "obj_train_data"."""
    for split, spellings in _SPLITS.items():
        if re.fullmatch(rf"(obj_)?({spellings})(\d{{4}}|_data)?", word.lower()):
            return split
    return None


def entries(folder: Path) -> list[Path]:
    """What a folder holds, but for what is hidden. Nothing, if it cannot be listed."""
    try:
        names = sorted(os.listdir(folder))
    except OSError:
        return []
    return [folder / name for name in names if not name.startswith((".", "__MACOSX"))]


def subfolders(folder: Path, *names: str) -> list[Path]:
    """Those of these names, in any letter case."""
    return [path for path in entries(folder) if path.name.lower() in names and path.is_dir()]


def up_to_top(folder: Path) -> list[Path]:
    """A folder and those above it, as far as their names show them to be of one export."""
    found, whole = [folder], Path(os.path.abspath(folder))
    while whole.name.lower() in _INNER_FOLDERS or split_of(whole.name):
        whole = whole.parent
        found.append(found[-1].parent if found[-1].name not in ("", "..") else whole)
    return found


def picture_finder(annotations: Path, images: Path | None) -> PathFinder:
    """Finds the pictures that a COCO or CVAT file names."""
    beside = annotations.parent
    is_inner = beside.resolve().name.lower() in LABEL_FOLDERS
    tops = up_to_top(beside)[: 1 + is_inner]
    subset = annotations.stem.removeprefix("instances_")
    places = [top / inner for top in tops for inner in (f"images/{subset}", subset, "images", "")]
    homes = [images] if images else [place for place in places if place.is_dir()]
    return PathFinder(annotations, homes, roots=homes)


def find_picture(finder: PathFinder, written: str, annotations: Path) -> str:
    if not os.path.isfile(found := finder.find(written)):
        raise DarknetError(
            f"{annotations}: the image {found} is missing. Name its folder with --images."
        )
    return found
