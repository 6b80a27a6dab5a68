"""What load_net and load_meta give."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from darknet_py.arrays import Floats
from darknet_py.boxes import scale_of, to_centres, to_corners
from darknet_py.darknet.image import IMAGE
from darknet_py.datasets.descriptions import DataFile
from darknet_py.detection.detector import Detector
from darknet_py.detection.nms import suppress
from darknet_py.detection.search import select
from darknet_py.detection.settings import Settings
from darknet_py.engines.base import Remembering
from darknet_py.errors import DarknetError
from darknet_py.fitting import Fit
from darknet_py.formats.pictures import with_channels
from darknet_py.layers.heads import MaskedHead
from darknet_py.loading import numbered_names, open_cfg

Path: TypeAlias = "str | bytes | os.PathLike[str]"
Box = tuple[float, ...]  # cx, cy, w, h
Found = tuple[int, float, Box]  # with the class and the score


@dataclass
class METADATA:
    classes: int
    names: list[bytes]


def load_meta(filename: Path) -> METADATA:
    data = DataFile(os.fsdecode(filename))
    names = data.names()
    classes = data.classes or len(names)
    if not 0 < classes <= len(names):
        raise DarknetError(
            f"{data.path}: leads to {len(names):,} class names, which are too few. Check its "
            "'classes' and 'names' lines."
        )
    return METADATA(classes, [name.encode() for name in names[:classes]])


class Handle:
    """A loaded network. As in Darknet, a recurrent one keeps its state from call to call."""

    def __init__(self, cfg: Path, weights: Path, device: str, is_pjreddies: bool = False) -> None:
        network = open_cfg(os.fsdecode(cfg))
        # darknet.py's NMS is on plain IoU, whatever the cfg says.
        heads = [replace(x, nms_kind="default") for x in network.heads if isinstance(x, MaskedHead)]
        self.network, self.is_pjreddies = network.with_layers(*heads), is_pjreddies
        names = numbered_names(network.classes)
        engine = Detector(self.network, os.fsdecode(weights), names, device=device).engine
        self._engine = Remembering(engine) if network.memory else engine

    def _fit(self, image: IMAGE, letterbox: bool) -> Fit:
        height, width, _ = image.pixels.shape
        return Fit.of((width, height), (self.network.width, self.network.height), letterbox)

    def search(
        self, image: IMAGE, classes: int, thresh: float, nms: float, as_pjreddie: bool = False
    ) -> list[Found]:
        """His `detect` letterboxes, and lets boxes compete by objectness whatever their classes."""
        self.network.require_heads()
        fit, settings = self._fit(image, as_pjreddie), Settings(thresh, nms or 1)
        pixels = with_channels(image.pixels, self.network.channels)
        (rows,) = self._engine.rows([pixels], [fit], thresh)
        if as_pjreddie:
            boxes, alike = to_corners(fit.to_fractions(rows[:, :4])), np.zeros(len(rows), np.intp)
            rows = rows[suppress(boxes, rows[:, 4], alike, settings.iou)]
        found = select(self.network.heads[-1], rows, fit, settings, np.arange(classes))
        centres = (to_centres(found.xyxy) * scale_of(image.w, image.h)).tolist()
        columns = found.classes.tolist(), found.scores.tolist(), map(tuple, centres)
        return list(zip(*columns, strict=True))

    def predict(self, image: IMAGE, letterbox: bool = False) -> Floats:
        pixels = with_channels(image.pixels, self.network.channels)
        return self._engine.outputs([pixels], [self._fit(image, letterbox)])[-1].ravel()
