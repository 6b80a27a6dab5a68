"""Boxes that are given in pixels of a picture of a stated size, as in COCO and VOC."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from darknet_py.arrays import Floats
from darknet_py.boxes import scale_of
from darknet_py.errors import DarknetError
from darknet_py.formats.pictures import size_and_turn

# For the EXIF orientations that swap the axes: whether upright x and y then run backwards.
_MIRRORED = {5: (False, False), 6: (True, False), 7: (True, True), 8: (False, True)}


def to_fractions(
    corners: Sequence[Sequence[float]], stated: tuple[float, float], picture: str, where: str
) -> Floats:
    """Return corners as fractions of the upright picture. A `stated` size of 0 is unknown."""
    boxes = np.array(corners, np.float64).reshape(len(corners), 4)
    if not len(boxes):
        return boxes.astype(np.float32)
    size, turn = size_and_turn(picture)
    is_sound = (np.abs(boxes) < 1e9).all() and all(0 <= side < 1e9 for side in stated)
    if not is_sound or (boxes[:, 2:] < boxes[:, :2]).any():
        raise DarknetError(
            f"{where}: a size or a box of {picture} is null, NaN or negative. Redraw the box."
        )
    boxes /= scale_of(*(stated if min(stated) >= 1 else size))
    if stated != size and stated == size[::-1]:
        if turn not in _MIRRORED:
            raise DarknetError(
                f"{where}: gives {picture} as {stated[0]:g}x{stated[1]:g}, but it is "
                f"{size[0]}x{size[1]}. Was it turned after it was labelled? Otherwise, swap the "
                "width and height."
            )
        # The labelling tool showed the photo as it is stored, lying on its side.
        points = boxes.reshape(-1, 2, 2)[:, :, ::-1]
        boxes = np.sort(np.where(_MIRRORED[turn], 1 - points, points), axis=1).reshape(-1, 4)
    return boxes.astype(np.float32)


def around(xs: Sequence[float], ys: Sequence[float]) -> list[float]:
    """The corners of an outline's box."""
    return [min(xs), min(ys), max(xs), max(ys)]
