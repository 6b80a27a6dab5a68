"""Files that hold the detections of a whole run. Each is valid after every picture."""

from __future__ import annotations

import csv
import io
import json
import re
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from darknet_py.errors import DarknetError, reading
from darknet_py.formats.files import writing
from darknet_py.outputs.writer import Commit, Writer
from darknet_py.results.detections import Detections
from darknet_py.sources.feed import Frame
from darknet_py.sources.listing import is_video

_UNUSED_COCO_IDS = (12, 26, 29, 30, 45, 66, 68, 69, 71, 83)
COCO_IDS = [n for n in range(1, 91) if n not in _UNUSED_COCO_IDS]


class RecordFile(Writer):
    """A head, items with a separator between them, and a tail that each new item writes over."""

    head = separator = tail = ""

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
    # Excel needs the mark to read UTF-8.
    head = "\ufeffsource,frame,width,height,class_id,label,confidence,x1,y1,x2,y2\r\n"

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

    def format(self, found: Detections) -> Iterator[str]:
        stem = Path(found.source).stem
        image: int | str = stem
        if found.frame or is_video(found.source):
            image = f"{stem}_{found.frame:06}"
        elif number := re.fullmatch(r"(?:COCO_[a-z]+\d{4}_)?(\d+)", stem):
            image = int(number[1])
        is_coco = len(found.names) == len(COCO_IDS) and found.names[0] == "person"
        for one in found.to_dict()["detections"]:
            x1, y1, x2, y2 = one["box"]
            yield json.dumps(
                {
                    "image_id": image,
                    "category_id": COCO_IDS[one["class_id"]] if is_coco else one["class_id"] + 1,
                    "bbox": [x1, y1, round(x2 - x1, 3), round(y2 - y1, 3)],
                    "score": one["confidence"],
                }
            )


def read_journal(path: Path, names: Sequence[str]) -> Iterator[tuple[Detections, int]]:
    """Yield each whole record of a JSON Lines file, with the offset at which it ends."""
    with reading(path), path.open("rb") as file:
        end = 0
        for number, line in enumerate(file, 1):
            if not line.endswith(b"\n") and b'{"source"'.startswith(line[:9]):
                return  # the run was killed while it wrote this line
            try:
                record = json.loads(line)
                found = Detections.from_dict(record, names)
                if found.labels != [one["label"] for one in record["detections"]]:
                    raise ValueError("other classes")
            except (ValueError, LookupError, TypeError) as error:
                raise DarknetError(
                    f"{path}:{number}: this is not a result of this model, so the run cannot be "
                    "resumed from it. Name another file."
                ) from error
            end += len(line)
            yield found, end
