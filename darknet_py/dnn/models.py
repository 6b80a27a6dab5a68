"""cv2.dnn's Model, DetectionModel and ClassificationModel, with OpenCV 4's rounding and order."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

from darknet_py.arrays import Floats
from darknet_py.decoding import NumpyMath
from darknet_py.dnn.imitating import Imitation, as_array, cv2
from darknet_py.dnn.indices import as_either
from darknet_py.dnn.net import Net
from darknet_py.dnn.reading import darknet_files
from darknet_py.errors import UsageError
from darknet_py.sources.memory import from_rgb

M = TypeVar("M", bound="Model")


class _Kind(type):
    def __instancecheck__(cls, instance: Any) -> bool:
        # Once installed, these classes also make OpenCV's own, for files of other formats.
        return isinstance(instance, vars(cls).get("original", ())) or super().__instancecheck__(
            instance
        )


class Model(Imitation, metaclass=_Kind):
    """Takes a Net, or two Darknet files in either order. Other formats get OpenCV's own class."""

    original = cv2.dnn.Model

    def __new__(cls, model: Any = None, config: Any = "", network: Any = None) -> Any:
        given = model if network is None else network
        if isinstance(given, Net) or darknet_files(given, config) or given is None:
            return super().__new__(cls)
        return cls.original(given, config) if config else cls.original(given)

    def __init__(self, model: Any = None, config: Any = "", network: Any = None) -> None:
        files = darknet_files(model, config)
        self._net: Net = Net(*files) if files else network or model
        self._names: Sequence[str] = self._net.getUnconnectedOutLayersNames()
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

    def _set(self: M, **values: Any) -> M:
        self._input.update(values)
        return self

    def setInputSize(
        self: M, size: Any = None, height: int | None = None, width: int | None = None
    ) -> M:
        return self._set(size=size if height is None else (width or size, height))

    def setInputScale(self: M, scale: Any) -> M:
        return self._set(scalefactor=scale)

    def setInputMean(self: M, mean: Any) -> M:
        return self._set(mean=mean)

    def setInputSwapRB(self: M, swapRB: bool) -> M:
        return self._set(swapRB=swapRB)

    def setInputCrop(self: M, crop: bool) -> M:
        return self._set(crop=crop)

    def setOutputNames(self: M, outNames: Sequence[str]) -> M:
        self._names = tuple(outNames)
        return self

    def setPreferableBackend(self: M, backendId: int) -> M:
        return self

    def enableWinograd(self: M, useWinograd: bool) -> M:
        return self

    def setPreferableTarget(self: M, targetId: int) -> M:
        self._net.setPreferableTarget(targetId)
        return self

    @property
    def _scales(self) -> Floats:
        """One for each of four channels. A lone value stands for all."""
        scales = np.append(self._input["scalefactor"], np.zeros(4))[:4]
        return scales if scales[1:].any() else np.full(4, scales[0])

    def predict(self, frame: Any, outs: Any = None) -> Any:
        if not all(self._input["size"]):
            raise UsageError(
                "The input size is not set. Call setInputParams(size=(416, 416), ...) first."
            )
        if not isinstance(frame := as_array(frame), np.ndarray) or not frame.size:
            raise UsageError("The frame is empty. Did cv2.imread fail, or has the video ended?")
        blob = cv2.dnn.blobFromImage(frame, **self._input | {"scalefactor": 1})
        self._net.setInput(blob * self._scales[: blob.shape[1], None, None].astype(np.float32))
        return self._net.forward(self._names)


class ClassificationModel(Model):
    original = cv2.dnn.ClassificationModel
    _applies_softmax = False

    def setEnableSoftmaxPostProcessing(self, enable: bool) -> ClassificationModel:
        self._applies_softmax = enable
        return self

    def getEnableSoftmaxPostProcessing(self) -> bool:
        return self._applies_softmax

    def classify(self, frame: Any) -> tuple[int, float]:
        """Return the best class and its value."""
        self._net.network.require_classifier()
        values = self.predict(frame)[0].ravel()
        values = NumpyMath().softmax(values, 0) if self._applies_softmax else values
        return int(values.argmax()), float(values.max())


class DetectionModel(Model):
    original = cv2.dnn.DetectionModel
    _across_classes = False

    def setNmsAcrossClasses(self, value: bool) -> DetectionModel:
        self._across_classes = value
        return self

    def getNmsAcrossClasses(self) -> bool:
        return self._across_classes

    def _quick_rows(self, frame: np.ndarray, score: float) -> Floats | None:
        """With the usual settings, the engine takes the resized bytes and skips empty cells."""
        given = self._input
        is_usual = np.abs(self._scales[:3] * 255 - 1).max() < 1e-6 and all(given["size"])
        is_usual = is_usual and self._names == self._net.getUnconnectedOutLayersNames()
        is_picture = isinstance(frame, np.ndarray) and frame.dtype == np.uint8 and frame.size
        if not (is_usual and is_picture) or given["crop"] or np.any(given["mean"]):
            return None
        pixels = np.atleast_3d(cv2.resize(frame, given["size"]))
        return self._net.rows_reaching(pixels if given["swapRB"] else from_rgb(pixels), score)

    def detect(
        self, frame: Any, confThreshold: float = 0.5, nmsThreshold: float = 0
    ) -> tuple[Any, Any, Any]:
        """Return class ids, scores, and boxes as left, top, width and height."""
        self._net.network.require_heads()
        rows = self._quick_rows(frame := as_array(frame), confThreshold)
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
        if not len(kept):
            return (), (), ()
        return as_either(classes[kept], np.int32), as_either(scores[kept], np.float32), boxes[kept]
