"""The pictures to train on and to score on, and what a user is told about them."""

from __future__ import annotations

import os
import textwrap
from collections.abc import Sequence

from darknet_py.arrays import Indices
from darknet_py.datasets.classes import renumbered
from darknet_py.datasets.opening import WHOLE, DataSet
from darknet_py.datasets.sample import Sample, count_objects, refuse_all
from darknet_py.errors import DarknetError, plural, shorten, warn

_HELD_OUT = 10  # one picture in this many, where the data set does not say which
_FILES_NAMED = 5


def read_split(
    dataset: DataSet, split: str, names: Sequence[str], wanted: Indices | None = None
) -> list[Sample]:
    """Read a split with its classes numbered as `names` are, and warn of labels that are lost."""
    parts = dataset.read(split, names)
    samples = [sample for part in parts for sample in renumbered(part, names, wanted)]
    for part in parts:
        if part.strays:
            warn(f"{part.source}: these label files match no image: {_some(part.strays)}.")
        if bare := [sample.path for sample in part.samples if not sample.has_label_file]:
            warn(
                f"{part.source}: these images have no label file, and count as having no "
                f"objects: {_some(bare)}."
            )
    return samples


def _some(paths: Sequence[str]) -> str:
    more = len(paths) - _FILES_NAMED
    return ", ".join(paths[:_FILES_NAMED]) + f" and {more:,} more" * (more > 0)


def training_split(dataset: DataSet) -> str:
    return WHOLE if WHOLE in dataset.splits else "train"


def scoring_split(dataset: DataSet) -> str:
    """The split to score on, unless the user names one."""
    for split in ("valid", WHOLE, "test"):
        if split in dataset.splits:
            return split
    if "train" not in dataset.splits:
        return "valid"  # for the message that it is missing
    warn(f"{dataset.path}: has no valid split, so its train split is scored.{_hint(dataset)}")
    return "train"


def _hint(dataset: DataSet) -> str:
    return dataset.description.mistyped("valid") if dataset.description else ""


def read_for_training(dataset: DataSet, names: Sequence[str]) -> tuple[list[Sample], list[Sample]]:
    """Return the pictures to train on and those to validate on."""
    train = read_split(dataset, training_split(dataset), names)
    if "valid" not in dataset.splits:
        return _held_out(train, f"{dataset.path}: has no valid split", _hint(dataset))
    valid = read_split(dataset, "valid", names)
    trained = {os.path.realpath(sample.path): sample.origin for sample in train}
    checked = {os.path.realpath(sample.path): sample for sample in valid}
    if trained.keys() == checked.keys():
        return _held_out(train, f"{dataset.path}: valid has the same images as train", "")
    refuse_all(
        [
            f"{sample.origin}: {sample.path} is in both lists (see {trained[path]}), which would "
            "flatter the score. Drop one of the lines."
            for path, sample in checked.items()
            if path in trained
        ]
    )
    return train, valid


def _held_out(samples: list[Sample], why: str, hint: str) -> tuple[list[Sample], list[Sample]]:
    if len(samples) < _HELD_OUT:
        raise DarknetError(
            f"{why}, and {len(samples)} images are too few to hold some out.{hint} Add a valid "
            "split, or label more."
        )
    warn(f"{why}, so every tenth image is held out.{hint}")
    held = {sample.path for sample in samples[::_HELD_OUT]}
    return [sample for sample in samples if sample.path not in held], samples[::_HELD_OUT]


def summary(title: str, samples: Sequence[Sample], names: Sequence[str]) -> str:
    """State the pictures, those without a label file, and the boxes of each class."""
    counts = count_objects(samples, len(names)).tolist()
    bare = sum(not sample.has_label_file for sample in samples)
    boxes = ", ".join(f"{shorten(name)} {n:,}" for name, n in zip(names, counts, strict=True))
    text = (
        f"{title}: {plural(len(samples), 'image')}, {bare:,} without a label file. "
        f"{plural(sum(counts), 'box')}: {boxes}."
    )
    return textwrap.fill(text, 160, subsequent_indent="  ", break_on_hyphens=False)
