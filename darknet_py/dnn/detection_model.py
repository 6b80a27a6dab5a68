"""cv2.dnn.DetectionModel, with OpenCV 4's rounding and ordering."""

from __future__ import annotations

from typing import Any

import numpy as np

from darknet_py.arrays import Floats
from darknet_py.dnn.indices import as_indices
from darknet_py.dnn.net import Net, cv2, darknet_files
from darknet_py.errors import UsageError
from darknet_py.sources.memory import from_rgb

_OpenCvModel = cv2.dnn.DetectionModel


class DetectionModel:
    """Takes a Net, or two Darknet files in either order. Other formats get OpenCV's own class."""

    def __new__(cls, model: Any = None, config: Any = "", network: Any = None) -> Any:
        given = model if network is None else network
        if isinstance(given, Net) or darknet_files(given, config):
            return super().__new__(cls)
        return _OpenCvModel(given, config) if config else _OpenCvModel(given)

    def __init__(self, model: Any = None, config: Any = "", network: Any = None) -> None:
        files = darknet_files(model, config)
        self._net: Net = Net(*files) if files else network or model
        self._across_classes = False
        self.setInputParams()

    def setInputParams(
        self,
        scale: Any = 1.0,
        size: Any = (0, 0),
        mean: Any = 0,
        swapRB: bool = False,
        crop: bool = False,
    ) -> None:
        self._input: dict[str, Any] = {
            "scalefactor": scale,
            "size": size,
            "mean": mean,
            "swapRB": swapRB,
            "crop": crop,
        }

    def _set(self, **values: Any) -> DetectionModel:
        self._input.update(values)
        return self

    def setInputSize(
        self, size: Any = None, height: int | None = None, width: int | None = None
    ) -> DetectionModel:
        return self._set(size=size if height is None else (width or size, height))

    def setInputScale(self, scale: Any) -> DetectionModel:
        return self._set(scalefactor=scale)

    def setInputMean(self, mean: Any) -> DetectionModel:
        return self._set(mean=mean)

    def setInputSwapRB(self, swapRB: bool) -> DetectionModel:
        return self._set(swapRB=swapRB)

    def setInputCrop(self, crop: bool) -> DetectionModel:
        return self._set(crop=crop)

    def setNmsAcrossClasses(self, value: bool) -> DetectionModel:
        self._across_classes = value
        return self

    def getNmsAcrossClasses(self) -> bool:
        return self._across_classes

    def setPreferableBackend(self, backendId: int) -> DetectionModel:
        return self

    def enableWinograd(self, useWinograd: bool) -> DetectionModel:
        return self

    def setPreferableTarget(self, targetId: int) -> DetectionModel:
        self._net.setPreferableTarget(targetId)
        return self

    def predict(self, frame: np.ndarray) -> Any:
        if not all(self._input["size"]):
            raise UsageError(
                "The input size is not set. Call setInputParams(size=(416, 416), ...) first."
            )
        scale = float(np.ravel(self._input["scalefactor"])[0])  # it may come as one value a channel
        self._net.setInput(cv2.dnn.blobFromImage(frame, **self._input | {"scalefactor": scale}))
        return self._net.forward(self._net.getUnconnectedOutLayersNames())

    def _quick_rows(self, frame: np.ndarray, score: float) -> Floats | None:
        """With the usual settings, the engine takes the resized bytes and skips empty cells."""
        given = self._input
        is_usual = abs(np.ravel(given["scalefactor"])[0] * 255 - 1) < 1e-6 and all(given["size"])
        is_picture = isinstance(frame, np.ndarray) and frame.dtype == np.uint8 and frame.size
        if not (is_usual and is_picture) or given["crop"] or np.any(given["mean"]):
            return None
        pixels = np.atleast_3d(cv2.resize(frame, given["size"]))
        return self._net.rows_reaching(pixels if given["swapRB"] else from_rgb(pixels), score)

    def detect(
        self, frame: np.ndarray, confThreshold: float = 0.5, nmsThreshold: float = 0
    ) -> tuple[Any, Any, Any]:
        """Return class ids, scores, and boxes as left, top, width and height."""
        rows = self._quick_rows(frame, confThreshold)
        rows = np.concatenate(self.predict(frame)) if rows is None else rows
        rows = rows[np.unique(np.flatnonzero(rows[:, 5:] >= confThreshold) // (rows.shape[1] - 5))]
        classes, scores = rows[:, 5:].argmax(1), rows[:, 5:].max(1)
        size = np.array(frame.shape[1::-1], np.int32)
        centres, extents = (
            (rows[:, n : n + 2] * size.astype(np.float32)).clip(-1e9, 1e9).astype(np.int32)
            for n in (0, 2)
        )
        corners = (centres - extents // 2).clip(0, size - 1)
        boxes = np.hstack([corners, extents.clip(1, size - corners)])
        kept = np.arange(len(rows))
        if nmsThreshold and len(rows):
            groups = (
                [kept] if self._across_classes else [kept[classes == n] for n in np.unique(classes)]
            )
            survivors = (
                cv2.dnn.NMSBoxes(boxes[g], scores[g], confThreshold, nmsThreshold) for g in groups
            )
            kept = np.concatenate(
                [g[np.array(s, int)] for g, s in zip(groups, survivors, strict=True)]
            )
        return (as_indices(classes[kept]), scores[kept], boxes[kept]) if len(kept) else ((), (), ())
