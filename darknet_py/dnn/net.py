"""cv2.dnn.Net, on our engines."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from darknet_py.arrays import Floats, Pair, Pixels
from darknet_py.boxes import scale_of, to_corners
from darknet_py.decoding import decode_where
from darknet_py.detection.nms import suppress
from darknet_py.dnn.indices import as_indices
from darknet_py.dnn.stages import Stage, inner_output, stages
from darknet_py.engines.base import Engine, Runtime
from darknet_py.engines.devices import pick_device
from darknet_py.engines.table import open_engine
from darknet_py.errors import UsageError, suggest
from darknet_py.extras import require
from darknet_py.fitting import Fit
from darknet_py.layers import Head
from darknet_py.layers.base import usable
from darknet_py.layers.heads import Region
from darknet_py.network import parse_cfg
from darknet_py.weights import read_weights

cv2 = require("cv2")

_TARGET_CPU, _TARGET_CUDA_FP16 = 0, 7
_SIZES_KEPT = 4
_JUST_UNDER = 0.999


def darknet_files(
    model: Any = "", config: Any = "", framework: Any = "", *_: Any, **more: Any
) -> tuple[Any, Any] | None:
    """The cfg and the weights among readNet's arguments, or None if those are another format's."""
    if "bufferModel" in more:
        model, config = more["bufferModel"], more.get("bufferConfig")
    elif isinstance(model, str) and model.lower() == "darknet":
        model, config, framework = config, framework, model
    suffixes = [
        Path(x).suffix.lower() if isinstance(x, str | os.PathLike) else "" for x in (model, config)
    ]
    if suffixes[0] == ".cfg" or suffixes[1] == ".weights":
        return model, config
    if suffixes[0] == ".weights" or suffixes[1] == ".cfg" or str(framework).lower() == "darknet":
        return config, model
    return None


class Net:
    """The methods of cv2.dnn.Net that scripts use with Darknet models."""

    def __init__(self, cfg: Any, weights: Any = None) -> None:
        with ExitStack() as stack:
            self._network = parse_cfg(_as_path(cfg, "buffer.cfg", stack))
            given = weights is not None and not (isinstance(weights, str) and not weights)
            self._weights = (
                read_weights(self._network, _as_path(weights, "buffer.weights", stack))
                if given
                else None
            )
        self._stages = stages(self._network)
        last_stages = {stage.layer: stage for stage in self._stages}
        self._outputs = [last_stages[node.layer.index] for node in self._network.outputs]
        self._target: int | None = None
        self._blob: Floats | None = None
        self._heads: list[Floats] | None = None
        self._ticks = 0
        self._engine: Callable[[int, int, int | None], Engine] = lru_cache(_SIZES_KEPT)(
            self._open_engine
        )

    def empty(self) -> bool:
        return False

    def getLayerNames(self) -> tuple[str, ...]:
        return tuple(stage.name for stage in self._stages)

    def getLayerId(self, name: str) -> int:
        return self.getLayerNames().index(name) + 1 if name in self.getLayerNames() else -1

    def getLayer(self, layer: int | str) -> Stage:
        """A layer's `name` and `type`, by its name or by its position, counted from 1."""
        number = self.getLayerId(layer) if isinstance(layer, str) else layer
        if not 1 <= number <= len(self._stages):
            raise UsageError(
                f"The network has no layer {layer!r}.{suggest(str(layer), self.getLayerNames())}"
            )
        return self._stages[number - 1]

    def getUnconnectedOutLayers(self) -> Any:
        return as_indices([self._stages.index(stage) + 1 for stage in self._outputs])

    def getUnconnectedOutLayersNames(self) -> tuple[str, ...]:
        return tuple(stage.name for stage in self._outputs)

    def setPreferableBackend(self, backendId: int) -> None:
        """Accepted and unused: the target decides."""

    def enableWinograd(self, useWinograd: bool) -> None:
        """Accepted and unused: the engine decides."""

    def setPreferableTarget(self, targetId: int) -> None:
        self._target = targetId

    def getPerfProfile(self) -> tuple[int, np.ndarray]:
        """The ticks of the last forward pass. Layers are fused, so each one's share is 0."""
        return self._ticks, np.zeros(len(self._stages))

    def setInput(
        self, blob: np.ndarray, name: str = "", scalefactor: float = 1.0, mean: Any = 0
    ) -> None:
        channels = self._network.channels
        if np.ndim(blob) != 4 or blob.shape[1] != channels:
            raise UsageError(
                f"Expected a blob of shape (B, {channels}, H, W), but got {np.shape(blob)}."
            )
        copy = np.array(blob, np.float32)  # the caller may fill the array again
        if scalefactor != 1 or np.any(mean):
            means = np.append(mean, np.zeros(channels))[:channels, None, None]
            copy = ((copy - means) * scalefactor).astype(np.float32)
        self._blob, self._heads = copy, None

    def forward(self, outputName: str | Sequence[str] | None = None, **keywords: Any) -> Any:
        """Return one layer's output, by default the last head's, or a tuple for several names."""
        names = keywords.get("outBlobNames", outputName)
        began = cv2.getTickCount()
        if names is None or isinstance(names, str):
            result: Any = self._output(self.getLayer(names) if names else self._outputs[-1])
        else:
            result = tuple(self._output(self.getLayer(name)) for name in names)
        self._ticks = cv2.getTickCount() - began
        return result

    def rows_reaching(self, pixels: Pixels, score: float) -> Floats | None:
        """As the heads' joined outputs, for a BGR picture that is scaled to 0..1 as it is.

        Rows in which no class can reach `score` are left out. None means that this cannot be done.
        """
        network, size = self._network, (pixels.shape[1], pixels.shape[0])
        thresholds = {(usable(head.thresh), usable(head.nms_threshold)) for head in network.heads}
        fits = self._weights is not None and pixels.shape[2] == network.channels
        if not fits or network.has_tree or len(thresholds) != 1 or thresholds.pop()[1] > 0:
            return None
        head, began = network.heads[-1], cv2.getTickCount()
        floor = max(score, usable(head.thresh)) * _JUST_UNDER
        (rows,) = self._engine(*size, self._target).rows([pixels], [Fit(size, size)], floor)
        self._ticks = cv2.getTickCount() - began
        return _as_opencv(head, rows, size)

    def _open_engine(self, width: int, height: int, target: int | None) -> Engine:
        assert self._weights is not None
        device = pick_device("cpu" if target == _TARGET_CPU else "auto")
        precision = "fp16" if target == _TARGET_CUDA_FP16 and device != "cpu" else "fp32"
        network = self._network.resized(width, height)
        return open_engine(network, self._weights, Runtime(device=device, precision=precision))

    def _output(self, stage: Stage) -> Floats:
        if self._weights is None or self._blob is None:
            raise UsageError(
                "forward needs a network that was loaded with weights, and setInput first."
            )
        size = self._blob.shape[3], self._blob.shape[2]
        if stage not in self._outputs:
            return inner_output(self._network.resized(*size), self._weights, stage, self._blob)
        if self._heads is None:
            self._heads = self._engine(*size, self._target).forward(self._blob)
        raw, layer = self._heads[self._outputs.index(stage)], self._network.layers[stage.layer]
        if not isinstance(layer, Head):
            return raw if raw.ndim == 4 else raw[:, :, None, None]
        rows = [_opencv_rows(layer, one, size) for one in raw]
        return rows[0] if len(rows) == 1 else np.stack(rows)


def _as_path(given: Any, name: str, stack: ExitStack) -> Path:
    if isinstance(given, str | os.PathLike):
        return Path(given)
    path = Path(stack.enter_context(tempfile.TemporaryDirectory()), name)
    path.write_bytes(given)
    return path


def _opencv_rows(head: Head, raw: Floats, size: Pair) -> Floats:
    entries = head.split_anchors(raw.transpose(1, 2, 0))
    everywhere = np.ones(entries.shape[:3], bool)
    if isinstance(head, Region):
        return _as_opencv(head, decode_where(head, entries, everywhere, size), size)
    # Most of the work is in class scores, which end as zeros wherever objectness is low.
    rows = np.zeros((everywhere.size, 5 + head.classes), np.float32)
    rows[:, :5] = decode_where(head, entries[..., : head.objectness_entry + 1], everywhere, size)
    rows[:, :4] /= scale_of(*size)
    likely = rows[:, 4] > usable(head.thresh)
    decoded = decode_where(head, entries, likely.reshape(everywhere.shape), size)
    rows[likely] = _as_opencv(head, decoded, size)
    return rows


def _as_opencv(head: Head, rows: Floats, size: Pair) -> Floats:
    """Boxes as fractions, objectness, and final scores, of which the low ones are zeroed."""
    rows[:, :4] /= scale_of(*size)
    scores = head.scores(rows)
    scores *= scores > usable(head.thresh)
    if (limit := usable(head.nms_threshold)) > 0:
        row, kind = np.nonzero(scores)
        lost = np.ones(len(row), bool)
        lost[suppress(to_corners(rows[row, :4]), scores[row, kind], kind, limit)] = False
        scores[row[lost], kind[lost]] = 0
    rows[:, 5:] = scores
    return rows
