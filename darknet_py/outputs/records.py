"""Files that hold the detections of a whole run. Each is valid after every picture."""

from __future__ import annotations

import csv
import io
import json
import re
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from itertools import chain, count
from pathlib import Path

from darknet_py import zoo
from darknet_py.errors import reading
from darknet_py.formats.coco_classes import category_ids
from darknet_py.formats.files import writing
from darknet_py.formats.names import read_names
from darknet_py.outputs.writer import Commit, Writer
from darknet_py.results.detections import COLUMNS, Detections
from darknet_py.sources.frames import Frame
from darknet_py.sources.listing import VIDEO_SUFFIXES, suffix_of


def starts_as(path: Path, text: str) -> bool:
    with reading(path), path.open("rb") as file:
        return text.encode().startswith(file.read(len(text.encode())))


class RecordFile(Writer):
    """A head, items with a separator between them, and a tail that each new item writes over."""

    head = separator = tail = ""
    opening = ""  # of an item

    @classmethod
    def reads_as_ours(cls, path: Path) -> bool:
        """Whether a file starts as one of ours does, however early it was cut off."""
        return any(starts_as(path, cls.head + x) for x in (cls.opening, cls.tail or cls.opening))

    def __init__(self, path: Path, kept_bytes: int = 0) -> None:
        self.path, self.end, self.items = path, kept_bytes, 0
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            self.file = path.open("r+b" if kept_bytes else "wb", buffering=0)
            self.file.truncate(kept_bytes)
        self._append(self.head)

    @abstractmethod
    def format(self, found: Detections) -> Iterable[str]: ...

    def stage(self, frame: Frame, found: Detections) -> Commit:
        return lambda: self.add(found)

    def add(self, found: Detections) -> None:
        if items := list(self.format(found)):
            self._append(self.separator * bool(self.items) + self.separator.join(items))
            self.items += len(items)

    def _append(self, text: str) -> None:
        data, tail = text.encode(errors="backslashreplace"), self.tail.encode()
        with writing(self.path):
            try:
                self.file.seek(self.end)
                rest = memoryview(data + tail)
                while rest:
                    rest = rest[self.file.write(rest) :]
            except OSError:  # go back to the last whole item, which needs no new space
                self.file.truncate(self.file.seek(self.end) + len(tail))
                self.file.write(tail)
                raise
        self.end += len(data)

    def close(self) -> None:
        self.file.close()


class JsonLines(RecordFile):
    def format(self, found: Detections) -> Iterable[str]:
        return [json.dumps(found.to_dict()) + "\n"]


class Csv(RecordFile):
    # Excel needs the BOM to read UTF-8.
    head = f"\ufeff{','.join(COLUMNS)}\r\n"

    @classmethod
    def reads_as_ours(cls, path: Path) -> bool:
        return starts_as(path, cls.head.partition(",time")[0])  # 0.1.0 had no more columns

    def format(self, found: Detections) -> Iterator[str]:
        for one in found.to_rows():
            row = [_as_text(cell) if isinstance(cell, str) else cell for cell in one.values()]
            csv.writer(line := io.StringIO()).writerow(row)
            yield line.getvalue()


def _as_text(cell: str) -> str:
    """Keep a spreadsheet from reading a cell as a formula."""
    return f"'{cell}" if re.match(r"\s*[=+\-@]|[\t\r]", cell) else cell


class JsonList(RecordFile):
    head, separator, tail = "[\n", ",\n", "\n]\n"


class DarknetJson(JsonList):
    """The result.json of `darknet detector test -out`."""

    opening = '{"frame_id": 1, "filename": '

    def format(self, found: Detections) -> Iterable[str]:
        keys = ("center_x", "center_y", "width", "height")
        boxes = found.xywhn.astype(float).round(6).tolist()
        objects = [
            {
                "class_id": one["class_id"],
                "name": one["label"],
                "relative_coordinates": dict(zip(keys, box, strict=True)),
                "confidence": one["confidence"],
            }
            for one, box in zip(found.to_dict()["detections"], boxes, strict=True)
            if not one["label"].startswith("dont_show")
        ]
        return [
            json.dumps({"frame_id": self.items + 1, "filename": found.source, "objects": objects})
        ]


class CocoJson(JsonList):
    """COCO's results format."""

    opening = '{"image_id": '

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._owners: dict[int | str, tuple[str, int]] = {}
        self._categories: list[int] = []

    def _image_id(self, found: Detections) -> int | str:
        """The file's stem or, if another picture has that already, its whole path."""
        stem, picture = Path(found.source).stem, (found.source, found.frame)
        ending = f"_{found.frame:06}" * bool(
            found.frame or suffix_of(found.source) in VIDEO_SUFFIXES
        )
        number = re.fullmatch(r"(?:COCO_[a-z]+\d{4}_)?(\d+)", stem + ending)
        longer = (found.source + ending + "+" * n for n in count())
        ids = chain([int(number[1]) if number else stem + ending], longer)
        return next(one for one in ids if self._owners.setdefault(one, picture) == picture)

    def format(self, found: Detections) -> Iterator[str]:
        if found.frame and not len(found):  # a camera's empty frames need not be remembered
            return
        image = self._image_id(found)
        self._categories = self._categories or category_ids(found.names, read_names(zoo.COCO_NAMES))
        for one in found.to_dict()["detections"]:
            x1, y1, x2, y2 = one["box"]
            yield json.dumps(
                {
                    "image_id": image,
                    "category_id": self._categories[one["class_id"]],
                    "bbox": [x1, y1, round(x2 - x1, 3), round(y2 - y1, 3)],
                    "score": one["confidence"],
                }
            )
