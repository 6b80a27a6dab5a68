"""COCO's annotation format."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from darknet_py import limits
from darknet_py.boxes import scale_of
from darknet_py.datasets.sample import Sample
from darknet_py.datasets.yolo import refuse_all
from darknet_py.errors import DarknetError, shorten
from darknet_py.formats.coco_classes import plain_name
from darknet_py.formats.files import AnyPath, read_text
from darknet_py.formats.pictures import picture_size


def read_coco(path: AnyPath, names: Sequence[str], images: AnyPath | None = None) -> list[Sample]:
    """Read annotations whose pictures are in `images`, or beside the file, or in its images/."""
    try:
        content = json.loads(read_text(path, "COCO annotations", limits.TEXT_BYTES))
        return _samples(content, Path(path), names, images)
    except json.JSONDecodeError as error:
        raise DarknetError(f"{path}:{error.lineno}: this is not JSON ({error.msg}).") from error
    except (LookupError, TypeError, ValueError, AttributeError, RecursionError) as error:
        raise DarknetError(
            f"{path}: these are not COCO annotations ({type(error).__name__}: "
            f"{shorten(str(error))}). "
            "They need images, annotations and categories."
        ) from error


def _samples(
    content: Any, path: Path, names: Sequence[str], images: AnyPath | None
) -> list[Sample]:
    objects = defaultdict(list)
    for one in content["annotations"]:
        objects[one["image_id"]].append(one)
    if strays := objects.keys() - {image["id"] for image in content["images"]}:
        raise DarknetError(
            f"{path}: an annotation has image_id {strays.pop()!r}, but no image does."
        )
    used = {one["category_id"] for one in content["annotations"]}
    classes = _class_map(content["categories"], used, names, path)
    folders = [Path(images)] if images else [path.parent / "images", path.parent]
    samples, faults = [], []
    for image in content["images"]:
        places = [folder / image["file_name"].replace("\\", "/") for folder in folders]
        file = next(filter(Path.is_file, places), None)
        if file is None:
            faults.append(
                f"{path}: the picture {places[0]} is missing. Name its folder with --images."
            )
            continue
        size = (image["width"], image["height"]) if image.get("width") else picture_size(file)
        own = objects[image["id"]]
        boxes = np.array([one["bbox"] for one in own], np.float32).reshape(len(own), 4)
        if not np.isfinite(boxes).all() or (boxes[:, 2:] < 0).any() or not min(size) > 0:
            faults.append(f"{path}: a size or a bbox of {file.name} is null, NaN or negative.")
            continue
        boxes[:, 2:] += boxes[:, :2]
        kinds = np.array([classes[one["category_id"]] for one in own], np.intp)
        crowds = np.array([int(one.get("iscrowd") or 0) for one in own], bool)
        samples.append(Sample(str(file), kinds, boxes / scale_of(*size), crowds, str(path)))
    refuse_all(faults)
    if not used:
        raise DarknetError(f"{path}: has no annotations, so there is nothing to score against.")
    return samples


def _class_map(categories: Any, used: set[Any], names: Sequence[str], path: Path) -> dict[Any, int]:
    """Match categories to the model's classes by name or, if the model has other names, by rank."""
    known = {plain_name(name): index for index, name in enumerate(names)}
    called = {category["id"]: str(category["name"]).strip() for category in categories}
    by_name = {
        key: known[plain_name(name)] for key, name in called.items() if plain_name(name) in known
    }
    if used <= by_name.keys():
        return by_name
    by_rank = {key: rank for rank, key in enumerate(sorted(called))}
    if len(called) == len(names) and by_name.items() <= by_rank.items():
        return by_rank
    stranger = called[min(used - by_name.keys())]
    raise DarknetError(
        f"{path}: the model has no class '{shorten(stranger)}', "
        f"and its {len(names)} classes do not "
        f"match the {len(called)} categories by order. Give --names with the categories' names."
    )
