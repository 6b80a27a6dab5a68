"""OpenCV 4's Darknet reader, for scripts that were written against cv2.dnn.

Put this above the script, and leave the rest as it is:

    import darknet_py.dnn; darknet_py.dnn.install()
"""

from __future__ import annotations

from typing import Any

import numpy as np

from darknet_py.dnn.imitating import cv2
from darknet_py.dnn.indices import as_either
from darknet_py.dnn.models import ClassificationModel, DetectionModel, Model
from darknet_py.dnn.net import Net
from darknet_py.dnn.reading import darknet_files

__all__ = [
    "ClassificationModel",
    "DetectionModel",
    "Model",
    "NMSBoxes",
    "Net",
    "install",
    "readNet",
    "readNetFromDarknet",
]

_read_other, _nms = cv2.dnn.readNet, cv2.dnn.NMSBoxes
_LAYOUTS = ("UNKNOWN", "ND", "NCHW", "NCDHW", "NHWC", "NDHWC", "PLANAR")
# OpenCV 5 has dropped these.
_CONSTANTS = {"DNN_BACKEND_HALIDE": 1} | {f"DNN_LAYOUT_{x}": n for n, x in enumerate(_LAYOUTS)}


def readNetFromDarknet(
    cfgFile: Any = None, darknetModel: Any = None, *, bufferCfg: Any = None, bufferModel: Any = None
) -> Net:
    """Load a network from two paths, or from two buffers."""
    return Net(cfgFile, darknetModel) if bufferCfg is None else Net(bufferCfg, bufferModel)


def readNet(*args: Any, **keywords: Any) -> Any:
    """Load Darknet files in either order. Other formats go to OpenCV."""
    files = darknet_files(*args, **keywords)
    return Net(*files) if files else _read_other(*args, **keywords)


def NMSBoxes(*args: Any, **keywords: Any) -> Any:
    """OpenCV's own, with indices that can be used both as `i` and as `i[0]`."""
    kept = _nms(*args, **keywords)
    return as_either(kept, np.int32) if len(kept) else kept


def install() -> None:
    """Put these functions and classes into cv2.dnn, and the constants that it has lost."""
    for function in (readNetFromDarknet, readNet, NMSBoxes):
        setattr(cv2.dnn, function.__name__, function)
    for kind in (Model, DetectionModel, ClassificationModel):
        setattr(cv2.dnn, kind.__name__, kind)
        setattr(cv2, f"dnn_{kind.__name__}", kind)
    vars(cv2.dnn).update(_CONSTANTS)
