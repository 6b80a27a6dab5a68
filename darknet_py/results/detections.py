"""The one result type."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from darknet_py.arrays import Floats, Indices, Pixels
from darknet_py.boxes import scale_of, to_centres
from darknet_py.errors import BadIndex, UsageError, suggest
from darknet_py.formats.files import AnyPath, replacing
from darknet_py.formats.pictures import Picture, encode_picture, load_picture, to_pillow
from darknet_py.results.counts import Counts
from darknet_py.results.originals import OnDisk, Original
from darknet_py.results.style import Style

if TYPE_CHECKING:
    import supervision

UNTRACKED = -1
COLUMNS = (
    *("source", "frame", "width", "height", "class_id", "label", "confidence"),
    *("x1", "y1", "x2", "y2", "time", "track_id"),
)


@dataclass(frozen=True, eq=False)
class Detections:
    """The objects in one picture, best first, as parallel arrays. Index it as you would NumPy.

    >>> people = found["person"]  # or found[found.class_id == 0]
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
    original: Original | None = field(default=None, repr=False)
    time: float | None = None  # seconds from a video's start
    tracker_id: Indices | None = None  # UNTRACKED for an object that is not confirmed yet
    counts: Counts | None = field(default=None, repr=False)  # of its source, up to this frame
    style: Style = field(default_factory=Style, repr=False)

    def __post_init__(self) -> None:
        shapes = self.xyxy.shape, self.confidence.shape, self.class_id.shape
        if shapes != ((len(self), 4), (len(self),), (len(self),)):
            raise UsageError(f"Expected arrays of shapes (n, 4), (n,) and (n,), but got {shapes}.")

    def __len__(self) -> int:
        return len(self.confidence)

    def __iter__(self) -> Iterator[Detections]:
        return (self[row] for row in range(len(self)))

    def __getitem__(
        self, index: int | slice | str | Sequence[int] | Iterable[str] | np.ndarray
    ) -> Detections:
        """Pick by position, by a mask, or by one or several labels."""
        rows = self._rows(list(index) if isinstance(index, set | frozenset) else index)
        return replace(
            self,
            xyxy=self.xyxy[rows],
            confidence=self.confidence[rows],
            class_id=self.class_id[rows],
            tracker_id=None if self.tracker_id is None else self.tracker_id[rows],
        )

    def _rows(self, index: Any) -> Indices:
        picks = [index] if isinstance(index, str) else index
        if isinstance(picks, list | tuple) and picks and all(isinstance(x, str) for x in picks):
            for label in set(picks) - set(self.names):
                raise BadIndex(f"The model has no class {label!r}.{suggest(label, self.names)}")
            return np.flatnonzero([label in picks for label in self.labels])
        try:
            rows = np.atleast_1d(np.arange(len(self))[index])
        except (IndexError, TypeError, ValueError):
            rows = None
        if rows is None or rows.ndim > 1:
            is_array = isinstance(index, np.ndarray | list)
            given = f"{np.array(index, object).shape} values" if is_array else repr(index)
            raise BadIndex(
                f"There are {len(self)} detections. Pick them by label, by position, or by a mask "
                f"with one True or False for each, not by {given}."
            )
        return rows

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
        detections = [
            {"class_id": class_id, "label": label, "confidence": score, "box": box}
            for class_id, label, score, box in zip(*columns, strict=True)
        ]
        if self.tracker_id is not None:
            for one, track in zip(detections, self.tracker_id.tolist(), strict=True):
                one["track_id"] = None if track == UNTRACKED else track
        return {
            "source": self.source,
            "frame": self.frame,
            **({} if self.time is None else {"time": round(self.time, 6)}),
            "width": self.width,
            "height": self.height,
            "detections": detections,
        }

    def to_rows(self) -> list[dict[str, Any]]:
        """One flat row for each object, as `detect --csv` has them, for pandas or polars."""
        picture = self.to_dict()
        cells = (
            picture | one | dict(zip(("x1", "y1", "x2", "y2"), one["box"], strict=True))
            for one in picture["detections"]
        )
        return [{column: own.get(column) for column in COLUMNS} for own in cells]

    @classmethod
    def from_dict(cls, record: dict[str, Any], names: Sequence[str]) -> Detections:
        found = record["detections"]
        tracks = [one["track_id"] or UNTRACKED for one in found if "track_id" in one]
        return cls(
            np.array([one["box"] for one in found], np.float32).reshape(-1, 4),
            np.array([one["confidence"] for one in found], np.float32),
            np.array([one["class_id"] for one in found], np.intp),
            names,
            record["width"],
            record["height"],
            record["source"],
            record["frame"],
            time=record.get("time"),
            tracker_id=np.array(tracks, np.intp) if tracks else None,
        )

    def draw(
        self,
        picture: Picture | None = None,
        *,
        hide_labels: bool = False,
        line_width: int | None = None,
    ) -> Pixels:
        """Return a BGR copy of the picture, by default the one searched, with the boxes."""
        from darknet_py.results.drawing import draw_boxes
        from darknet_py.results.overlay import draw_counts, draw_zones

        (pixels, boxes), own = self._laid_on(picture), self.style
        style = Style(hide_labels or own.hide_labels, line_width or own.line_width)
        canvas = draw_boxes(
            pixels, boxes, self.class_id, self.confidence, self.names, self.tracker_id, style
        )
        lines = [one.line for one in self.counts.lines] if self.counts else []
        draw_zones(canvas, [*own.regions, *lines], (self.width, self.height))
        if self.counts and self.tracker_id is not None:
            draw_counts(canvas, self.counts)
        return canvas

    def save(
        self,
        path: AnyPath,
        picture: Picture | None = None,
        *,
        hide_labels: bool = False,
        line_width: int | None = None,
    ) -> None:
        """Write what `draw` gives, in the format that the suffix names."""
        if isinstance(self.original, OnDisk) and self.original.is_at(path):
            raise UsageError(f"{path}: is the image that was searched. Choose another name.")
        image = to_pillow(self.draw(picture, hide_labels=hide_labels, line_width=line_width))
        with replacing(path) as scratch:
            try:
                image.save(scratch, quality=92)
            except (ValueError, KeyError) as error:
                raise UsageError(
                    f"{path}: cannot be saved as '{scratch.suffix}'. End its name in .jpg or .png."
                ) from error

    def show(self, picture: Picture | None = None) -> None:
        """Open what `draw` gives in the system's picture viewer, or show it in a notebook."""
        to_pillow(self.draw(picture)).show()

    def crops(self, picture: Picture | None = None) -> list[Pixels]:
        """A BGR copy of what is in each box. A box outside the picture gives an empty one."""
        pixels, boxes = self._laid_on(picture)
        corners = boxes.clip(0, scale_of(*pixels.shape[1::-1])).round().astype(int).tolist()
        return [pixels[y1:y2, x1:x2].copy() for x1, y1, x2, y2 in corners]

    def _laid_on(self, picture: Picture | None) -> tuple[Pixels, Floats]:
        """A picture, which may be the one searched at another size, and the boxes on it."""
        if picture is not None:
            pixels = load_picture(picture)
        elif self.original is not None:
            pixels = self.original.pixels()
        else:
            raise UsageError("These detections have no image. Pass one, as in draw(image).")
        growth = scale_of(*pixels.shape[1::-1]) / scale_of(self.width, self.height)
        return pixels, self.xyxy * growth

    def to_supervision(self) -> supervision.Detections:
        import supervision

        return supervision.Detections(
            xyxy=self.xyxy,
            confidence=self.confidence,
            class_id=self.class_id,
            tracker_id=self.tracker_id,
            data={"class_name": np.array(self.labels, str)},
        )

    def _repr_png_(self) -> bytes | None:
        return None if self.original is None else encode_picture(self.draw(), ".png")
