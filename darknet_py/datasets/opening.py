"""Whatever a user names as a data set."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from pathlib import Path

from darknet_py.datasets.coco import read_coco
from darknet_py.datasets.sample import Sample
from darknet_py.datasets.yolo import read_samples, read_validation
from darknet_py.formats.files import AnyPath
from darknet_py.formats.names import DataFile


def open_dataset(
    path: AnyPath,
    names: Sequence[str],
    images: AnyPath | None = None,
    *,
    training: bool = False,
    skip: Collection[AnyPath] = (),
) -> list[Sample]:
    """Read a .data file, a list of pictures, a folder or COCO JSON.

    Of a .data file, this is the train list if `training`, and otherwise the valid one.
    """
    suffix = Path(path).suffix.lower()
    if suffix == ".json":
        return read_coco(path, names, images)
    if suffix == ".data":
        data = DataFile.read(path)
        if not training:
            return read_validation(data, len(names))
        path = data.path("train")
    return read_samples(path, len(names), skip)
