"""The one result type."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from darknet_py.errors import UsageError
from darknet_py.formats.pictures import Picture, Pixels, encode_picture, load_picture
from darknet_py.formats.weights import Floats
from darknet_py.results.boxes import Indices, scale_of, to_centres

if TYPE_CHECKING:
    import supervision


@dataclass(frozen=True, eq=False)
class Detections:
    """The objects in one picture, best first, as parallel arrays. Index it as you would NumPy.

    >>> people = found[found.class_id == 0]
    >>> people.xyxy, people.confidence, people.labels
    """

    xyxy: Floats  # (n, 4), in pixels of the picture
    confidence: Floats
    class_id: Indices
    names: Sequence[str] = field(repr=False)  # of all the model's classes
    width: int
    height: int
    source: str = ""
    frame: int = 0
    picture: Picture | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        shapes = self.xyxy.shape, self.confidence.shape, self.class_id.shape
        if shapes != ((len(self), 4), (len(self),), (len(self),)):
            raise UsageError(f"Expected arrays of shapes (n, 4), (n,) and (n,), but got {shapes}.")

    def __len__(self) -> int:
        return len(self.confidence)

    def __getitem__(self, index: int | slice | Sequence[int] | np.ndarray) -> Detections:
        rows = np.atleast_1d(np.arange(len(self))[index])
        return replace(
            self,
            xyxy=self.xyxy[rows],
            confidence=self.confidence[rows],
            class_id=self.class_id[rows],
        )

    @property
    def labels(self) -> list[str]:
        return [self.names[i] for i in self.class_id.tolist()]

    @property
    def xywhn(self) -> Floats:
        """Centre x, centre y, width and height, as fractions of the picture."""
        return to_centres(self.xyxy) / scale_of(self.width, self.height)

    def to_dict(self) -> dict[str, Any]:
        """The record that `detect --json` prints."""
        scores, boxes = self.confidence.astype(float).round(6), self.xyxy.astype(float).round(3)
        columns = self.class_id.tolist(), self.labels, scores.tolist(), boxes.tolist()
        return {
            "source": self.source,
            "frame": self.frame,
            "width": self.width,
            "height": self.height,
            "detections": [
                {"class_id": class_id, "label": label, "confidence": score, "box": box}
                for class_id, label, score, box in zip(*columns, strict=True)
            ],
        }

    @classmethod
    def from_dict(cls, record: dict[str, Any], names: Sequence[str]) -> Detections:
        found = record["detections"]
        return cls(
            np.array([one["box"] for one in found], np.float32).reshape(-1, 4),
            np.array([one["confidence"] for one in found], np.float32),
            np.array([one["class_id"] for one in found], np.intp),
            names,
            *(record[key] for key in ("width", "height", "source", "frame")),
        )

    def draw(self, picture: Picture | None = None) -> Pixels:
        """Return a BGR copy of the picture, by default the one searched, with the boxes."""
        from darknet_py.results.drawing import draw_boxes

        pixels = load_picture(self.picture if picture is None else picture)  # type: ignore[arg-type]
        boxes = self.xyxy * (scale_of(*pixels.shape[1::-1]) / scale_of(self.width, self.height))
        return draw_boxes(pixels, boxes, self.class_id, self.confidence, self.names)

    def to_supervision(self) -> supervision.Detections:
        import supervision

        return supervision.Detections(
            xyxy=self.xyxy,
            confidence=self.confidence,
            class_id=self.class_id,
            data={"class_name": np.array(self.labels, str)},
        )

    def _repr_png_(self) -> bytes | None:
        return None if self.picture is None else encode_picture(self.draw(), ".png")
