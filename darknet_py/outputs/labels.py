"""Results as YOLO label files."""

from __future__ import annotations

import os
from pathlib import Path

import numpy as np

from darknet_py.boxes import scale_of, to_centres
from darknet_py.errors import warn
from darknet_py.formats.files import write_file
from darknet_py.formats.labels import format_labels
from darknet_py.outputs.writer import Commit, Writer
from darknet_py.results.detections import Detections
from darknet_py.sources.feed import Frame


class Labels(Writer):
    """YOLO label files. One that exists is kept: it may be a user's own, or corrected since."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.kept = folder, 0

    def stage(self, frame: Frame, found: Detections) -> Commit:
        # A box with several labels keeps its best one.
        best = found[np.sort(np.unique(found.xyxy, axis=0, return_index=True)[1])]
        boxes = to_centres((best.xyxy / scale_of(found.width, found.height)).clip(0, 1))
        visible = (boxes[:, 2:] > 0).all(1)
        text = format_labels(best.class_id[visible], boxes[visible])

        def commit() -> None:
            path = self.folder / f"{frame.stem}.txt"
            if os.path.lexists(path):
                self.kept += 1
            else:
                write_file(path, text)

        return commit

    def close(self) -> None:
        if self.kept:
            warn(f"{self.folder}: {self.kept:,} label files were there already, and are unchanged.")
