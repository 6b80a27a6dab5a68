"""One labelled picture, and a data set's part of them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from darknet_py.arrays import Floats, Indices
from darknet_py.errors import DarknetError
from darknet_py.sources.frames import Frame

_FAULTS_SHOWN = 10


@dataclass(frozen=True, eq=False)
class Sample:
    path: str
    classes: Indices
    boxes: Floats  # x1, y1, x2, y2, as fractions of the picture
    # COCO's crowds and Darknet's and VOC's difficult objects, which need not be found.
    optional: NDArray[np.bool_]
    origin: str = ""  # the file and line that list the picture
    has_label_file: bool = True

    @property
    def frame(self) -> Frame:
        return Frame(self.path, self.path)

    def pick(self, keep: NDArray[np.bool_]) -> Sample:
        return replace(
            self, classes=self.classes[keep], boxes=self.boxes[keep], optional=self.optional[keep]
        )


@dataclass(frozen=True)
class Part:
    """The pictures of one list, folder or annotation file."""

    source: str
    samples: list[Sample]
    names: tuple[str, ...]  # that the samples' classes index; none if they are bare numbers
    strays: list[str] = field(default_factory=list)  # label files that match no picture


def count_objects(samples: Sequence[Sample], classes: int) -> Indices:
    """The number of boxes of each class that have to be found."""
    kinds = np.concatenate([sample.classes[~sample.optional] for sample in samples])
    return np.bincount(kinds, minlength=classes)


def refuse_all(faults: Sequence[object]) -> None:
    """Report a data set's faults together, so that one round of mending will do."""
    if faults:
        more = len(faults) - _FAULTS_SHOWN
        lines = [*map(str, faults[:_FAULTS_SHOWN]), *[f"... and {more:,} more."] * (more > 0)]
        raise DarknetError("\n".join(lines))
