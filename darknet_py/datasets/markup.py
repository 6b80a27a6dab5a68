"""Labels in XML: Pascal VOC's file for each picture, and CVAT's one file for all."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from darknet_py import limits
from darknet_py.arrays import Floats
from darknet_py.datasets.pixels import around, to_fractions
from darknet_py.datasets.places import find_picture, picture_finder
from darknet_py.datasets.sample import Part, Sample, refuse_all
from darknet_py.errors import DarknetError, shorten
from darknet_py.formats.files import AnyPath, read_bytes

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

_CORNERS = ("xmin", "ymin", "xmax", "ymax")


class Named(NamedTuple):
    """The objects of one picture, with their classes as names."""

    names: list[str]
    boxes: Floats
    optional: NDArray[np.bool_]


def _parse(path: AnyPath, limit: int) -> Element:
    from defusedxml import ElementTree

    data = read_bytes(path, "an XML file of labels", limit)
    try:
        return ElementTree.fromstring(data)
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise DarknetError(
            f"{path}: cannot be read as XML ({shorten(str(error), 100)}). Mend that place, or "
            "save the labels again, in UTF-8."
        ) from error


@contextmanager
def _expecting(path: AnyPath, what: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, LookupError) as error:
        raise DarknetError(f"{path}: expected {what} ({shorten(str(error), 100)}).") from error


def _number(text: str | None) -> float:
    return float((text or "").replace(",", "."))


def _size(width: str | None, height: str | None) -> tuple[float, float]:
    return _number((width or "").strip() or "0"), _number((height or "").strip() or "0")


def read_voc(path: str, picture: str) -> Named | None:
    """Return nothing for an XML file of another kind, such as a camera's notes."""
    root = _parse(path, limits.SMALL_TEXT_BYTES)
    if root.tag != "annotation":
        return None
    objects = [one for one in root.findall("object") if not _is_set(one, "deleted")]
    names = [(one.findtext("name") or "").strip() for one in objects]
    with _expecting(path, "a <name> and a <bndbox> of four numbers in each <object>"):
        if "" in names:
            raise ValueError("one has no name")
        corners = [_voc_corners(one) for one in objects]
        size = _size(root.findtext("size/width"), root.findtext("size/height"))
    difficult = np.array([_is_set(one, "difficult") for one in objects], bool)
    return Named(names, to_fractions(corners, size, picture, path), difficult)


def _is_set(element: Element, flag: str) -> bool:
    return (element.findtext(flag) or "").strip().lower() in ("1", "true")


def _voc_corners(element: Element) -> list[float]:
    if (outline := element.find("polygon")) is not None and element.find("bndbox") is None:
        xs, ys = (
            [_number(one.text) for one in outline.iter() if re.fullmatch(rf"{axis}\d*", one.tag)]
            for axis in "xy"
        )
        return around(xs, ys)
    left, top, right, bottom = (_number(element.findtext(f"bndbox/{tag}")) for tag in _CORNERS)
    # A box that was drawn backwards is the same box.
    return np.sort([[left, top], [right, bottom]], axis=0).ravel().tolist()


class CvatFile:
    """The annotations.xml of "CVAT for images"."""

    def __init__(self, path: Path) -> None:
        self.path, root = path, _parse(path, limits.XML_BYTES)
        self._images = root.findall("image")
        if root.tag != "annotations" or not self._images:
            raise DarknetError(
                f"{path}: lists no images, so it is not an export of 'CVAT for images'. For "
                "Pascal VOC, give the folder. Otherwise, export the data set as YOLO or COCO."
            )
        declared = [(one.text or "").strip() for one in root.findall("meta//label/name")]
        used = [shape.get("label", "") for image in self._images for shape in _shapes(image)]
        self.names = tuple(dict.fromkeys([*declared, *used]))
        self.subsets = {image.get("subset", "") for image in self._images}

    def read(self, images: Path | None, subset: str | None = None) -> Part:
        finder, samples, faults = picture_finder(self.path, images), [], []
        places = {name: index for index, name in enumerate(self.names)}
        for image in self._images:
            if subset not in (None, own := image.get("subset", "")):
                continue
            try:
                written = f"{own}/" * bool(own) + image.get("name", "")
                picture, shapes = find_picture(finder, written, self.path), _shapes(image)
                with _expecting(self.path, f"numbers in the shapes of {picture}"):
                    corners = [_cvat_corners(shape) for shape in shapes]
                    size = _size(image.get("width"), image.get("height"))
                classes = np.array([places[shape.get("label", "")] for shape in shapes], np.intp)
                boxes = to_fractions(corners, size, picture, str(self.path))
                optional = np.zeros(len(classes), bool)
                samples.append(Sample(picture, classes, boxes, optional, str(self.path)))
            except DarknetError as error:
                faults.append(error)
        refuse_all(faults)
        return Part(str(self.path), samples, self.names)


def _shapes(image: Element) -> list[Element]:
    return [one for one in image if one.tag in ("box", "polygon", "ellipse", "mask")]


def _cvat_corners(shape: Element) -> list[float]:
    def numbers(*keys: str) -> list[float]:
        return [_number(shape.get(key)) for key in keys]

    if shape.tag == "polygon":
        points = [float(value) for value in re.split("[,;]", shape.get("points", ""))]
        return around(points[::2], points[1::2])
    if shape.tag == "mask":
        left, top, width, height = numbers("left", "top", "width", "height")
        return [left, top, left + width, top + height]
    angle = math.radians(_number(shape.get("rotation", "0")))
    cos, sin = abs(math.cos(angle)), abs(math.sin(angle))
    if shape.tag == "ellipse":
        x, y, a, b = numbers("cx", "cy", "rx", "ry")
        across, down = math.hypot(a * cos, b * sin), math.hypot(a * sin, b * cos)
    else:
        left, top, right, bottom = numbers("xtl", "ytl", "xbr", "ybr")
        x, y, a, b = (left + right) / 2, (top + bottom) / 2, (right - left) / 2, (bottom - top) / 2
        across, down = a * cos + b * sin, a * sin + b * cos
    return [x - across, y - down, x + across, y + down]
