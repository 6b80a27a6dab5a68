"""Random views of labelled pictures. Boxes are x1, y1, x2, y2."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from darknet_py.arrays import Floats, Indices, Pair, Pixels
from darknet_py.boxes import areas, scale_of
from darknet_py.extras import require
from darknet_py.fitting import PADDING, Fit
from darknet_py.layers.base import usable
from darknet_py.network import Network

cv2 = require("cv2")

ZOOM = 1.5  # up to this much larger or smaller
_STRETCH = 1.15
_SHIFT = 0.1  # of the canvas, beyond what cropping allows
_VISIBLE = 0.3  # an object counts while this share of it shows
_SMALLEST = 2  # pixels


class Labelled(NamedTuple):
    pixels: Pixels
    classes: Indices
    boxes: Floats  # in pixels


@dataclass(frozen=True)
class Augmentation:
    """The changes that leave a user's classes what they are, as the cfg states them."""

    size: Pair
    letterbox: bool = False
    flip: bool = True
    mosaic: bool = True
    hue: float = 0
    saturation: float = 1
    exposure: float = 1

    @classmethod
    def of(cls, network: Network) -> Augmentation:
        net = network.net
        return cls(
            (net.width, net.height),
            net.letter_box,
            flip=usable(net.flip) != 0,
            mosaic=usable(net.mosaic) != 0,
            hue=usable(net.hue),
            saturation=usable(net.saturation),
            exposure=usable(net.exposure),
        )

    def view(self, pictures: Sequence[Labelled], rng: np.random.Generator) -> Labelled:
        """Make one input from one picture, or a mosaic from four."""
        width, height = self.size
        canvas = np.empty((height, width, pictures[0].pixels.shape[2]), np.uint8)
        regions = [(0, 0, width, height)]
        if len(pictures) == 4:
            x, y = (max(int(n * rng.uniform(0.25, 0.75)), 1) for n in self.size)
            regions = [(0, 0, x, y), (x, 0, width, y), (0, y, x, height), (x, y, width, height)]
        classes, boxes = [], []
        for picture, (x1, y1, x2, y2) in zip(pictures, regions, strict=True):
            part = self._place(picture, (x2 - x1, y2 - y1), rng)
            canvas[y1:y2, x1:x2] = self._recolour(part.pixels, rng)
            classes.append(part.classes)
            boxes.append(part.boxes + scale_of(x1, y1))
        return Labelled(canvas, np.concatenate(classes), np.concatenate(boxes))

    def _place(self, picture: Labelled, region: Pair, rng: np.random.Generator) -> Labelled:
        """Zoom, stretch, shift and mirror a picture, and cut a region out of it."""
        source = picture.pixels.shape[1], picture.pixels.shape[0]
        scaled = np.array(Fit.of(source, self.size, self.letterbox).scaled, float)
        scaled *= ZOOM ** rng.uniform(-1, 1) * _STRETCH ** rng.uniform(-1, 1, 2)
        offset = (region - scaled) * rng.random(2) + rng.uniform(-_SHIFT, _SHIFT, 2) * region
        gain = scaled / source
        if self.flip and rng.random() < 0.5:
            offset[0], gain[0] = offset[0] + scaled[0], -gain[0]
        # OpenCV maps the centres of pixels, and boxes lie on their edges.
        matrix = np.column_stack([np.diag(gain), offset + (gain - 1) / 2])
        pixels = cv2.warpAffine(picture.pixels, matrix, region, borderValue=[PADDING * 255] * 4)
        corners = np.sort(picture.boxes.reshape(-1, 2, 2) * gain + offset, axis=1)
        whole = corners.reshape(-1, 4).astype(np.float32)
        seen = whole.clip(0, scale_of(*region))
        is_large_enough = (seen[:, 2:] - seen[:, :2] >= _SMALLEST).all(1)
        keep = is_large_enough & (areas(seen) > _VISIBLE * areas(whole))
        return Labelled(np.atleast_3d(pixels), picture.classes[keep], seen[keep])

    def _recolour(self, pixels: Pixels, rng: np.random.Generator) -> Pixels:
        turn, saturation, exposure = rng.uniform(-1, 1, 3)
        levels = np.arange(256)
        brighter = (levels * max(self.exposure, 1) ** exposure).clip(0, 255).astype(np.uint8)
        if pixels.shape[2] == 1:
            return brighter[pixels]
        hues = (levels + round(turn * self.hue * 180)) % 180
        richer = (levels * max(self.saturation, 1) ** saturation).clip(0, 255)
        table = np.stack([hues, richer, brighter], -1).astype(np.uint8)[None]
        hsv = cv2.LUT(cv2.cvtColor(pixels, cv2.COLOR_BGR2HSV), table)
        colours: Pixels = cv2.cvtColor(hsv, cv2.COLOR_HSV2BGR)
        return colours if pixels.shape[2] == 3 else np.dstack([colours, pixels[:, :, 3]])
