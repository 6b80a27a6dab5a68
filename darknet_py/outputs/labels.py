"""Results as YOLO label files, where training will look for them."""

from __future__ import annotations

import os
from pathlib import Path

import numpy as np

from darknet_py.boxes import scale_of, to_centres
from darknet_py.datasets.sidecars import Sidecars, places_for_labels
from darknet_py.errors import plural, warn
from darknet_py.formats.files import lies_in, write_file
from darknet_py.formats.labels import format_labels
from darknet_py.outputs.pictures import stage_picture
from darknet_py.outputs.writer import Commit, Folder, Writer, fitting_name
from darknet_py.results.detections import Detections
from darknet_py.sources.frames import Frame


class Labels(Writer):
    """A picture that has a label file keeps it: it may be a user's own, or corrected since."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._kept = self._apart = 0
        self._owners: dict[Path, str] = {}
        self._sidecars = Sidecars()

    def stage(self, frame: Frame, found: Detections) -> Commit:
        # A box with several labels keeps its best one.
        best = found[np.sort(np.unique(found.xyxy, axis=0, return_index=True)[1])]
        boxes = to_centres((best.xyxy / scale_of(found.width, found.height)).clip(0, 1))
        visible = (boxes[:, 2:] > 0).all(1)
        text = format_labels(best.class_id[visible], boxes[visible])
        if isinstance(frame.picture, str):
            return lambda: self._label_file(frame, text)
        # A video's frame, a page or a download is no file yet, so it is saved with its labels.
        assert found.original is not None
        stem = fitting_name(frame.stem, " " * 16).rstrip()
        save = stage_picture(Folder(self.folder), stem, ".jpg", found.original.pixels(), frame.mark)

        def commit() -> None:
            self._write(save().with_suffix(".txt"), text)

        return commit

    def _label_file(self, frame: Frame, text: str) -> None:
        picture = Path(os.path.abspath(frame.source))
        ours = (place for place in places_for_labels(picture.parent) if lies_in(place, self.folder))
        if (place := next(ours, None)) is None:
            self._apart += 1
            path = self.folder / frame.name
        elif self._sidecars.of(str(picture)):
            self._kept += 1
            return
        else:
            path = place / picture.name
        owner = self._owners.setdefault(path.with_suffix(".txt"), str(picture))
        is_alone = owner == str(picture) and not self._sidecars.shares_stem(picture)
        self._write(path.with_suffix(".txt") if is_alone else Path(f"{path}.txt"), text)

    def _write(self, path: Path, text: str) -> None:
        if os.path.lexists(path):
            self._kept += 1
        else:
            write_file(path, text)

    def close(self) -> None:
        if self._kept:
            warn(f"Kept {plural(self._kept, 'label file')} from before, unchanged.")
        if self._apart:
            warn(
                f"{self.folder}: train and eval do not look for labels there. Move them beside "
                "the images, or name the images' folder or its labels/ mirror as --labels."
            )
