"""COCO's annotation format."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from darknet_py import limits
from darknet_py.datasets.pixels import around, to_fractions
from darknet_py.datasets.places import find_picture, picture_finder
from darknet_py.datasets.sample import Part, Sample, refuse_all
from darknet_py.errors import DarknetError, shorten
from darknet_py.formats.coco_classes import plain_name
from darknet_py.formats.files import read_text

_FAULTS_OF_FORM = (LookupError, TypeError, ValueError, AttributeError, ArithmeticError)


class CocoFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        text = read_text(path, "COCO annotations", limits.TEXT_BYTES)
        try:
            content = json.loads(text, object_hook=_without_needless_outline)
            self._images = list(content["images"])
            self._objects = defaultdict(list)
            for one in content["annotations"]:
                self._objects[one["image_id"]].append(one)
            used = {one["category_id"] for one in content["annotations"]}
            called = _categories(content["categories"], used)
            lost_images = self._objects.keys() - {image["id"] for image in self._images}
        except json.JSONDecodeError as error:
            raise DarknetError(f"{path}:{error.lineno}: this is not JSON ({error.msg}).") from error
        except (*_FAULTS_OF_FORM, RecursionError) as error:
            raise self._malformed(error) from error
        for kind, lost in (("image", lost_images), ("category", used - called.keys())):
            if lost:
                raise DarknetError(
                    f"{path}: an annotation has {kind}_id {shorten(repr(lost.pop()))}, but no "
                    f"{kind} does. Export the data set again."
                )
        self.names = tuple(dict.fromkeys(called.values()))
        places = {name: index for index, name in enumerate(self.names)}
        self._classes = {key: places[name] for key, name in called.items()}

    def read(self, images: Path | None) -> Part:
        finder, samples, faults = picture_finder(self.path, images), [], []
        for image in self._images:
            try:
                picture = find_picture(finder, image["file_name"], self.path)
                samples.append(self._sample(image, picture))
            except DarknetError as error:
                faults.append(error)
            except _FAULTS_OF_FORM as error:
                raise self._malformed(error) from error
        refuse_all(faults)
        return Part(str(self.path), samples, self.names)

    def _sample(self, image: Any, picture: str) -> Sample:
        own, where = self._objects.get(image["id"], []), str(self.path)
        size = float(image.get("width") or 0), float(image.get("height") or 0)
        return Sample(
            picture,
            np.array([self._classes[one["category_id"]] for one in own], np.intp),
            to_fractions([_corners(one) for one in own], size, picture, where),
            np.array([int(one.get("iscrowd") or 0) for one in own], bool),
            where,
        )

    def _malformed(self, error: Exception) -> DarknetError:
        return DarknetError(
            f"{self.path}: these are not COCO annotations ({type(error).__name__}: "
            f"{shorten(str(error))}). They need images, annotations and categories. "
            "Export the data set as COCO, YOLO or Pascal VOC."
        )


def _without_needless_outline(entry: dict[str, Any]) -> dict[str, Any]:
    """Outlines are most of a COCO file, and as Python's lists they take ten times its size."""
    if entry.get("bbox"):
        entry.pop("segmentation", None)
    return entry


def _categories(categories: Sequence[Any], used: set[Any]) -> dict[Any, str]:
    """The name of each category id, in the order of the ids."""
    parents = {one.get("supercategory") for one in categories if one["id"] != 0}

    def is_placeholder(one: Any) -> bool:
        # Roboflow puts the project's name first, and some converters the background.
        stands_in = one["name"] in parents and one.get("supercategory") == "none"
        is_background = plain_name(str(one["name"])) == "background"
        return one["id"] == 0 and 0 not in used and (stands_in or is_background)

    in_order = sorted(categories, key=lambda one: one["id"])
    return {one["id"]: str(one["name"]).strip() for one in in_order if not is_placeholder(one)}


def _corners(annotation: Any) -> list[float]:
    if not annotation.get("bbox") and (outlines := annotation.get("segmentation")):
        points = [float(value) for outline in outlines for value in outline]
        return around(points[::2], points[1::2])
    x, y, width, height = (np.nan if n is None else float(n) for n in annotation["bbox"])
    return [x, y, x + width, y + height]
