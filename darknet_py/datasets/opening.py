"""The one reader of whatever a user names as a data set."""

from __future__ import annotations

import os
from collections.abc import Collection, Sequence
from functools import cache, cached_property
from pathlib import Path

from darknet_py.datasets import layouts
from darknet_py.datasets.coco import CocoFile
from darknet_py.datasets.descriptions import (
    Description,
    describes,
    description_among,
    read_description,
)
from darknet_py.datasets.labelled import LabelReader, with_difficult
from darknet_py.datasets.markup import CvatFile
from darknet_py.datasets.places import entries, split_of
from darknet_py.datasets.sample import Part
from darknet_py.errors import DarknetError, DeadPath, reading, warn
from darknet_py.formats.files import AnyPath
from darknet_py.formats.names import read_names
from darknet_py.sources.listing import PICTURE_SUFFIXES, suffix_of

WHOLE = "all"  # the one split of a data set that has no others
_ANNOTATION_FILES: dict[str, type[CocoFile | CvatFile]] = {".json": CocoFile, ".xml": CvatFile}


class DataSet:
    """A .data file, a data.yaml, a list of pictures, COCO JSON, CVAT XML, or a folder of any."""

    def __init__(
        self, path: AnyPath, images: AnyPath | None = None, skip: Collection[AnyPath] = ()
    ) -> None:
        """`images` has the pictures, if the labels are apart. `skip` is folders of results."""
        self.path, self._images, self._skip = Path(path), Path(images) if images else None, skip
        for given in filter(None, (self.path, self._images)):
            with reading(given):
                os.stat(given)
        self._annotations = cache(lambda path: _ANNOTATION_FILES[path.suffix.lower()](path))
        self._parts = cache(self._read_part)
        self.description: Description | None = None
        self._sources: layouts.Splits = {WHOLE: [self.path]}
        if self.path.is_dir():
            top = layouts.top_of(self.path)
            self.description = description_among(entries(top))
            if not (self.description and self.description.splits):
                self._sources = layouts.splits_in(top) or {WHOLE: [top]}
        elif describes(self.path):
            self.description, self._sources = read_description(self.path), {}
        self._subsets = self._cvat_subsets()

    def _cvat_subsets(self) -> dict[str, str]:
        """A CVAT project keeps all of its splits in one file."""
        if WHOLE not in self._sources or (self.description and self.description.splits):
            return {}
        (source,) = self._sources[WHOLE]
        file = source / "annotations.xml" if source.is_dir() else source
        if file.suffix.lower() != ".xml" or not file.is_file():
            return {}
        cvat = self._annotations(file)
        assert isinstance(cvat, CvatFile)
        subsets = {split_of(subset) or "": subset for subset in cvat.subsets}
        if "" in subsets:
            return {}
        self._sources = {split: [file] for split in subsets}
        return subsets

    @property
    def splits(self) -> set[str]:
        return (self.description.splits if self.description else set()) or set(self._sources)

    def title(self, split: str) -> str:
        return str(self.path) + f", {split}" * (split != WHOLE)

    def sources(self, split: str) -> list[Path]:
        if split not in self.splits:
            hint = self.description.mistyped(split) if self.description else ""
            has = f", only {' and '.join(sorted(self.splits))}" * bool(self.splits - {WHOLE})
            raise DarknetError(f"{self.path}: has no {split} split{has}. Add one.{hint}")
        if self.description and self.description.splits:
            return self.description.sources(split)
        return self._sources[split]

    @cached_property
    def listed_names(self) -> tuple[str, ...]:
        """The names that the class numbers in its label files stand for, if it says."""
        if self.description and (names := self.description.names()):
            return names
        if self.description and self.description.splits:
            return layouts.names_near([self.description.path.parent])
        return layouts.names_near([path for paths in self._sources.values() for path in paths])

    def names(self) -> tuple[str, ...]:
        """All of its classes. XML files have no order of their own, and get the alphabet's."""
        if self.listed_names:
            return self.listed_names
        ordered: dict[str, None] = {}
        unordered: set[str] = set()
        for split in sorted(self.splits - {"test"} or self.splits):
            for source in self.sources(split):
                if source.suffix.lower() not in _ANNOTATION_FILES:
                    source = Path((part := self._parts(source, split, ())).source)
                    unordered.update(part.names)
                if source.suffix.lower() in _ANNOTATION_FILES:
                    ordered |= dict.fromkeys(self._annotations(source).names)
        return (*ordered, *sorted(unordered - ordered.keys()))

    def read(self, split: str, default_names: Sequence[str] = ()) -> list[Part]:
        """Read a split. Class numbers that it has no names for are places in `default_names`."""
        sources = self.sources(split)
        try:
            names = self.listed_names or tuple(default_names)
        except DeadPath as error:
            if not default_names:
                raise
            warn(f"{error} Until then, its classes are taken to be in the model's order.")
            names = tuple(default_names)
        parts = [self._parts(source, split, names) for source in sources]
        if not any(len(sample.classes) for part in parts for sample in part.samples):
            raise layouts.nothing_labelled(parts[0])
        if split == "valid" and self.description and self.description.has("difficult"):
            hard = self._parts(self.description.paths("difficult")[0], split, names)
            return [with_difficult(parts[0], hard)]
        return [part for part in parts if part.samples]

    def _read_part(self, source: Path, split: str, names: tuple[str, ...]) -> Part:
        reader = LabelReader(names, self._images)
        if source.is_dir():
            part = reader.read_folder(source, self._skip)
            has_labels = any(sample.has_label_file for sample in part.samples)
            if has_labels or not (file := layouts.annotation_file_in(source)):
                return part
            source = file
        if source.suffix.lower() in _ANNOTATION_FILES:
            subset = [self._subsets[split]] if self._subsets else []
            return self._annotations(source).read(self._images, *subset)
        if [part.lower() for part in source.resolve().parts[-3:-1]] == ["imagesets", "main"]:
            return reader.read_image_set(source)
        return reader.read_list(source, [self.description.path.parent] if self.description else [])


def read_class_names(path: AnyPath) -> tuple[str, ...]:
    """The names in a file that has one to a line, or those of a data set."""
    if not (
        os.path.isdir(path) or Path(path).suffix.lower() in _ANNOTATION_FILES or describes(path)
    ):
        names = read_names(path)
        if not names or suffix_of(names[0]) not in PICTURE_SUFFIXES:
            return names
    dataset = DataSet(path)
    if not (names := dataset.names()):
        hint = dataset.description.mistyped("names") if dataset.description else ""
        raise DarknetError(
            f"{path}: has no class names.{hint} Give a file that has them, one to a line."
        )
    return names
