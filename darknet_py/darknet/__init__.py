"""A stand-in for Darknet's darknet.py. Put this above a script, and leave the rest as it is:

from darknet_py import darknet; darknet.install()
"""

from __future__ import annotations

import ctypes as ct
import os
import sys
from collections.abc import Sequence
from ctypes import POINTER, c_char_p, c_float, c_int, pointer
from typing import Any

import numpy as np

from darknet_py.arrays import Floats
from darknet_py.boxes import to_corners
from darknet_py.darknet.image import (
    IMAGE,
    array_to_image,
    as_image,
    copy_image_from_bytes,
    load_image,
    make_image,
    rgbgr_image,
)
from darknet_py.darknet.left_out import LEFT_OUT
from darknet_py.darknet.model import METADATA, Box, Found, Handle, Path, load_meta
from darknet_py.darknet.showing import bbox2points, class_colors, draw_boxes, print_detections
from darknet_py.errors import UsageError
from darknet_py.results.detections import Detections

globals().update(LEFT_OUT)
lib = sys.modules[__name__]  # scripts also reach the C library's functions through this
_device = "auto"
# performDetect keeps its model here, and the older calls give text labels once altNames is set.
netMain: Handle | None = None
metaMain: METADATA | None = None
altNames: list[str] | None = None


def install() -> None:
    """Make `import darknet` find this module."""
    sys.modules["darknet"] = lib


def set_gpu(index: int) -> None:
    """Choose the GPU for networks that are loaded later. Without a GPU, this does nothing."""
    from darknet_py.engines.devices import pick_device

    global _device
    _device = f"cuda:{index}" if pick_device("auto").startswith("cuda") else "auto"


def load_net_custom(cfg: Path, weights: Path, clear: int = 0, batch: int = 1) -> Handle:
    return Handle(cfg, weights, _device)


def load_net(cfg: Path, weights: Path, clear: int = 0) -> Handle:
    """Scripts that load so are written for pjreddie's module, and `detect` then acts as his."""
    return Handle(cfg, weights, _device, is_pjreddies=True)


def load_network(
    config_file: Path, data_file: Path, weights: Path, batch_size: int = 1
) -> tuple[Handle, list[str], dict[str, tuple[int, int, int]]]:
    names = [name.decode() for name in load_meta(data_file).names]
    return load_net_custom(config_file, weights), names, class_colors(names)


def network_width(net: Handle) -> int:
    return net.network.width


def network_height(net: Handle) -> int:
    return net.network.height


def _nothing_to_free(*_: object) -> None:
    """Python frees it."""


free_image = free_network_ptr = free_detections = free_batch_detections = _nothing_to_free


def detect_image(
    network: Handle,
    class_names: Sequence[str] | METADATA,
    image: IMAGE,
    thresh: float = 0.5,
    hier_thresh: float = 0.5,
    nms: float = 0.45,
    debug: bool = False,
) -> list[tuple[Any, Any, Box]]:
    """With a list of names, this is the current module's call, and with a METADATA the older one's.

    The current one gives a percentage as text, and sorts by that text.
    """
    count = class_names.classes if isinstance(class_names, METADATA) else len(class_names)
    found = network.search(as_image(image), count, thresh, nms)
    if isinstance(class_names, METADATA):
        return _labelled(found, class_names)
    named = decode_detection([(class_names[kind], score, box) for kind, score, box in found])
    return sorted(named, key=lambda one: one[1])


def decode_detection(detections: Sequence[tuple[Any, float, Box]]) -> list[tuple[str, str, Box]]:
    return [(str(label), str(round(score * 100, 2)), box) for label, score, box in detections]


def detect(
    net: Handle,
    meta: METADATA,
    image: Path | IMAGE | np.ndarray,
    thresh: float = 0.5,
    hier_thresh: float = 0.5,
    nms: float = 0.45,
    debug: bool = False,
) -> list[tuple[Any, float, Box]]:
    return _labelled(net.search(as_image(image), meta.classes, thresh, nms, net.is_pjreddies), meta)


def _labelled(found: list[Found], meta: METADATA) -> list[tuple[Any, float, Box]]:
    names: Sequence[Any] = altNames or meta.names
    return [(names[kind], score, box) for kind, score, box in sorted(found, key=lambda x: -x[1])]


def predict_image(net: Handle, image: IMAGE) -> Floats:
    """A classifier's value for each class."""
    return net.predict(as_image(image))


def classify(net: Handle, meta: METADATA, im: IMAGE) -> list[tuple[Any, float]]:
    names: Sequence[Any] = altNames or meta.names
    values = net.predict(as_image(im), letterbox=net.is_pjreddies).tolist()
    return sorted(zip(names, values, strict=False), key=lambda one: -one[1])


def performDetect(
    imagePath: str = "data/dog.jpg",
    thresh: float = 0.25,
    configPath: str = "./cfg/yolov4.cfg",
    weightPath: str = "yolov4.weights",
    metaPath: str = "./cfg/coco.data",
    showImage: bool = True,
    makeImageOnly: bool = False,
    initOnly: bool = False,
) -> Any:
    """Like the original, it keeps its first model, and ignores other paths later."""
    global netMain, metaMain, altNames
    for path in (configPath, weightPath, metaPath, *[imagePath] * (not initOnly)):
        if not os.path.exists(path):
            raise UsageError(f"{os.path.abspath(path)}: there is no such file. Check the path.")
    netMain = netMain or load_net_custom(configPath, weightPath)
    metaMain = metaMain or load_meta(metaPath)
    altNames = altNames or [name.decode() for name in metaMain.names]
    if initOnly:
        return None
    image = load_image(imagePath)
    detections = detect(netMain, metaMain, image, thresh)
    if not showImage:
        return detections
    boxes = np.array([box for *_, box in detections], np.float32).reshape(-1, 4)
    scores = np.array([score for _, score, _ in detections], np.float32)
    classes = np.array([altNames.index(label) for label, *_ in detections], np.intp)
    found = Detections(to_corners(boxes), scores, classes, altNames, image.w, image.h)
    if not makeImageOnly:
        found.show(image.pixels)
    captions = (f"{label}: {np.rint(100 * score)}%" for label, score, _ in detections)
    drawn = np.ascontiguousarray(found.draw(image.pixels)[:, :, ::-1])
    return {"detections": detections, "image": drawn, "caption": "\n<br/>".join(captions)}


__all__ = [
    "IMAGE",
    "METADATA",
    "POINTER",
    "array_to_image",
    "bbox2points",
    "c_char_p",
    "c_float",
    "c_int",
    "class_colors",
    "classify",
    "copy_image_from_bytes",
    "ct",
    "decode_detection",
    "detect",
    "detect_image",
    "draw_boxes",
    "free_batch_detections",
    "free_detections",
    "free_image",
    "free_network_ptr",
    "lib",
    "load_image",
    "load_meta",
    "load_net",
    "load_net_custom",
    "load_network",
    "make_image",
    "network_height",
    "network_width",
    "performDetect",
    "pointer",
    "predict_image",
    "print_detections",
    "rgbgr_image",
    "set_gpu",
]
__all__ += list(LEFT_OUT)
