"""One labelled picture."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from darknet_py.arrays import Floats, Indices
from darknet_py.sources.frames import Frame


@dataclass(frozen=True, eq=False)
class Sample:
    path: str
    classes: Indices
    boxes: Floats  # x1, y1, x2, y2, as fractions of the picture
    # COCO's crowds and Darknet's difficult objects, which need not be found.
    optional: NDArray[np.bool_]
    origin: str = ""  # the file and line that list the picture

    @property
    def frame(self) -> Frame:
        return Frame(self.path, self.path)

    def only(self, classes: Indices) -> Sample:
        keep = np.isin(self.classes, classes)
        return Sample(
            self.path, self.classes[keep], self.boxes[keep], self.optional[keep], self.origin
        )
