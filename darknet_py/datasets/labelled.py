"""Pictures that each have a label file of their own, in YOLO's format or Pascal VOC's."""

from __future__ import annotations

import os
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from darknet_py import limits
from darknet_py.boxes import scale_of, to_corners
from darknet_py.datasets.classes import pair_names
from darknet_py.datasets.markup import read_voc
from darknet_py.datasets.places import PICTURE_FOLDERS, subfolders
from darknet_py.datasets.sample import Part, Sample, refuse_all
from darknet_py.datasets.sidecars import Sidecars
from darknet_py.errors import DarknetError
from darknet_py.formats.files import AnyPath, read_lines
from darknet_py.formats.labels import read_labels
from darknet_py.formats.marks import mark_of, read_mark
from darknet_py.formats.pictures import picture_size
from darknet_py.sources.listing import is_video, read_list, scan_folder, suffix_of, walk

_ROUNDING_PIXELS = 2  # by which converters between the formats differ


class LabelReader:
    """Reads one part. Class numbers are places in `names`, and new names in XML join those."""

    def __init__(self, names: Sequence[str], images: Path | None) -> None:
        self._given, self._images = tuple(names), images
        self._names = list(names)
        self._places: dict[str, int] = {}
        self._sidecars = Sidecars()
        self._numbered = ""  # some file that has numbers for classes

    def read_list(self, path: Path, roots: Sequence[Path] = ()) -> Part:
        roots = [*roots, *filter(None, [self._images])]
        listed = [(f"{path}:{line}", picture) for line, picture in read_list(path, roots)]
        return self._read(path, listed, darknets_way=True)

    def read_image_set(self, path: Path) -> Part:
        """Read one of VOC's ImageSets/Main/*.txt, which has names without their suffixes."""
        top = Path(os.path.abspath(path)).parents[2]
        folder = self._images or [*subfolders(top, *PICTURE_FOLDERS), top / "JPEGImages"][0]
        if self._images:
            self._sidecars = Sidecars(subfolders(top, "annotations"))
        pictures = _pictures_in(folder, ()) if folder.is_dir() else []
        by_id = {Path(one).relative_to(folder).with_suffix("").as_posix(): one for one in pictures}
        lines = enumerate(read_lines(path, "a list of images", limits.TEXT_BYTES), 1)
        listed = [(f"{path}:{n}", by_id.get(x, f"{folder / x}.jpg")) for n, x in lines if x]
        return self._read(path, listed)

    def read_folder(self, folder: Path, skip: Collection[AnyPath]) -> Part:
        inner = [parent for parent, _ in walk(folder, skip)]
        pictures = _pictures_in(folder, skip)
        if not pictures and self._images:
            pictures = _pictures_in(self._images, skip)
            self._sidecars = Sidecars([Path(one) for one in inner])
        # An annotated copy of one of them would count as a picture without objects.
        marks = set(map(mark_of, pictures))
        pictures = [
            one for one in pictures if self._sidecars.of(one) or read_mark(one) not in marks
        ]
        return self._read(folder, [(str(folder), one) for one in pictures], searched=inner)

    def _read(
        self,
        source: Path,
        listed: Sequence[tuple[str, str]],
        searched: Sequence[str] = (),
        darknets_way: bool = False,
    ) -> Part:
        samples, faults = [], []
        for origin, picture in listed:
            try:
                samples.append(self._sample(picture, origin, darknets_way))
            except DarknetError as error:
                faults.append(error)
        refuse_all(faults)
        if self._numbered and self._places and not self._given:
            raise DarknetError(
                f"{self._numbered}: has numbers for classes, while the XML files have names. "
                "Put the names in a classes.txt beside it, or give --names."
            )
        return Part(str(source), samples, tuple(self._names), self._sidecars.strays(searched))

    def _sample(self, picture: str, origin: str, darknets_way: bool) -> Sample:
        if not os.path.isfile(picture):
            fault = "is a folder" if os.path.isdir(picture) else "is missing"
            raise DarknetError(f"{origin}: the image {picture} {fault}. Correct or drop the line.")
        files = sorted(self._sidecars.of(picture), key=suffix_of)
        if darknets_way:  # whose lists lead to converted labels, with the XML left beside them
            files = [file for file in files if suffix_of(file) == ".txt"] or files
        readings = {
            file: sample for file in files if (sample := self._from_file(file, picture, origin))
        }
        if not readings:
            nothing = np.empty(0, np.intp), np.empty((0, 4), np.float32), np.empty(0, bool)
            return Sample(picture, *nothing, origin, has_label_file=False)
        first, *others = readings
        for other in others:
            if not self._agree(readings[first], readings[other], suffix_of(other) == ".xml"):
                raise DarknetError(
                    f"{picture}: has two label files that differ, {first} and {other}. "
                    "Keep the right one, and move the other away."
                )
        return readings[first]

    def _from_file(self, file: str, picture: str, origin: str) -> Sample | None:
        if suffix_of(file) == ".txt":
            classes, boxes = read_labels(file, len(self._given) or limits.CLASSES)
            self._numbered = file if len(classes) else self._numbered
            return Sample(picture, classes, to_corners(boxes), np.zeros(len(boxes), bool), origin)
        if (named := read_voc(file, picture)) is None:
            return None
        classes = np.array([self._place(name) for name in named.names], np.intp)
        return Sample(picture, classes, named.boxes, named.optional, origin)

    def _place(self, name: str) -> int:
        if name not in self._places:
            is_given = self._given and (place := int(pair_names([name], self._given)[0])) >= 0
            self._places[name] = place if is_given else len(self._names)
            self._names += [name] * (not is_given)
        return self._places[name]

    @staticmethod
    def _agree(one: Sample, other: Sample, is_converted: bool) -> bool:
        if len(one.classes) != len(other.classes):  # converters leave difficult objects out
            other = other.pick(~other.optional)
        if len(one.classes) != len(other.classes):
            return False
        slack = _ROUNDING_PIXELS / scale_of(*picture_size(one.path)) if is_converted else 1e-4
        return all(
            ((np.abs(b.boxes - box) <= slack).all(1) & (b.classes == kind)).any()
            for a, b in ((one, other), (other, one))
            for kind, box in zip(a.classes, a.boxes, strict=True)
        )


def _pictures_in(folder: Path, skip: Collection[AnyPath]) -> list[str]:
    # VOC keeps masks there, under the names of their pictures.
    masks = subfolders(folder, "segmentationclass", "segmentationobject")
    return [path for path in scan_folder(folder, [*skip, *masks]) if not is_video(path)]


def with_difficult(part: Part, difficult: Part) -> Part:
    """Add the boxes of Darknet's `difficult` list, which need not be found."""
    if len(difficult.samples) != len(part.samples):
        raise DarknetError(
            f"{difficult.source}: the difficult list must match {part.source}, line for line."
        )
    samples = [
        replace(
            easy,
            classes=np.concatenate([easy.classes, hard.classes]),
            boxes=np.concatenate([easy.boxes, hard.boxes]),
            optional=np.concatenate([easy.optional, ~hard.optional]),
        )
        for easy, hard in zip(part.samples, difficult.samples, strict=True)
    ]
    return replace(part, samples=samples)
