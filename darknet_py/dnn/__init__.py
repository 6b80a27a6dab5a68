"""OpenCV 4's Darknet reader, for scripts that were written against cv2.dnn.

Put this above the script, and leave the rest as it is:

    import darknet_py.dnn; darknet_py.dnn.install()
"""

from __future__ import annotations

from typing import Any

from darknet_py.dnn.detection_model import DetectionModel
from darknet_py.dnn.indices import as_indices
from darknet_py.dnn.net import Net, cv2, darknet_files

__all__ = ["DetectionModel", "NMSBoxes", "Net", "install", "readNet", "readNetFromDarknet"]

_read_other, _nms = cv2.dnn.readNet, cv2.dnn.NMSBoxes


def readNetFromDarknet(cfgFile: Any, darknetModel: Any = None) -> Net:
    """Load a network from two paths, or from two buffers."""
    return Net(cfgFile, darknetModel)


def readNet(*args: Any, **keywords: Any) -> Any:
    """Load Darknet files in either order. Other formats go to OpenCV."""
    files = darknet_files(*args, **keywords)
    return Net(*files) if files else _read_other(*args, **keywords)


def NMSBoxes(*args: Any, **keywords: Any) -> Any:
    """OpenCV's own, with indices that can be used both as `i` and as `i[0]`."""
    kept = _nms(*args, **keywords)
    return as_indices(kept) if len(kept) else kept


def install() -> None:
    """Put these functions into cv2.dnn."""
    for name in ("readNetFromDarknet", "readNet", "NMSBoxes", "DetectionModel"):
        setattr(cv2.dnn, name, globals()[name])
    cv2.dnn_DetectionModel = DetectionModel
