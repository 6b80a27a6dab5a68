"""Pictures with YOLO label files, from a .data file, a list or a folder."""

from __future__ import annotations

import os
from collections.abc import Collection, Sequence

import numpy as np

from darknet_py.boxes import to_corners
from darknet_py.datasets.sample import Sample
from darknet_py.errors import DarknetError
from darknet_py.formats.files import AnyPath
from darknet_py.formats.labels import find_labels, read_labels
from darknet_py.formats.marks import mark_of, read_mark
from darknet_py.formats.names import DataFile
from darknet_py.sources.listing import is_video, read_list, scan_folder

_FAULTS_SHOWN = 10


def refuse_all(faults: Sequence[object]) -> None:
    """Report a data set's faults together, so that one round of mending will do."""
    if faults:
        more = len(faults) - _FAULTS_SHOWN
        lines = [*map(str, faults[:_FAULTS_SHOWN]), *[f"... and {more:,} more."] * (more > 0)]
        raise DarknetError("\n".join(lines))


def read_samples(source: AnyPath, classes: int, skip: Collection[AnyPath] = ()) -> list[Sample]:
    """Read a list file or a folder. A picture without a label file has no objects."""
    if os.path.isdir(source):
        paths = [path for path in scan_folder(source, skip) if not is_video(path)]
        # An annotated copy of one of them would count as a picture without objects.
        marks = set(map(mark_of, paths))
        listed = [(str(source), p) for p in paths if find_labels(p) or read_mark(p) not in marks]
    else:
        listed = [(f"{source}:{line}", path) for line, path in read_list(source)]
    samples, faults = [], []
    for origin, path in listed:
        try:
            if not os.path.isfile(path):
                raise DarknetError(
                    f"{origin}: the picture {path} is missing. Correct or drop the line."
                )
            samples.append(_sample(path, classes, origin))
        except DarknetError as error:
            faults.append(error)
    refuse_all(faults)
    if not any(len(sample.classes) for sample in samples):
        raise DarknetError(
            f"{source}: none of its {len(samples):,} pictures has a labelled object. "
            "Put each one's "
            ".txt file beside it, or in a labels/ folder beside the pictures' folder."
        )
    return samples


def _sample(path: str, classes: int, origin: str) -> Sample:
    labels = find_labels(path)
    kinds, boxes = (
        read_labels(labels, classes)
        if labels
        else (np.empty(0, np.intp), np.empty((0, 4), np.float32))
    )
    return Sample(path, kinds, to_corners(boxes), np.zeros(len(kinds), bool), origin)


def read_validation(data: DataFile, classes: int) -> list[Sample]:
    """Read a .data file's `valid` list, with the boxes of its `difficult` list as optional ones."""
    samples = read_samples(data.path("valid"), classes)
    if not data.has("difficult"):
        return samples
    hard = [_sample(path, classes, "") for _, path in read_list(data.path("difficult"))]
    if len(hard) != len(samples):
        raise data.section.error("the difficult list must match valid, line for line.", "difficult")
    return [
        Sample(
            easy.path,
            np.concatenate([easy.classes, more.classes]),
            np.concatenate([easy.boxes, more.boxes]),
            np.concatenate([easy.optional, ~more.optional]),
            easy.origin,
        )
        for easy, more in zip(samples, hard, strict=True)
    ]
