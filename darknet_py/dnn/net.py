"""cv2.dnn.Net, on our engines."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from darknet_py.arrays import Floats, Pixels
from darknet_py.dnn.imitating import Imitation, as_array, cv2, not_covered
from darknet_py.dnn.indices import as_either
from darknet_py.dnn.layer import Layer
from darknet_py.dnn.reading import read_model
from darknet_py.dnn.rows import all_rows, as_opencv
from darknet_py.dnn.stages import Stage, inner_output, stages
from darknet_py.engines.base import Engine, Runtime
from darknet_py.engines.devices import pick_device
from darknet_py.engines.table import open_engine
from darknet_py.errors import BadKeyword, UsageError, suggest
from darknet_py.fitting import Fit
from darknet_py.layers import Head
from darknet_py.layers.base import usable

_TARGET_CPU, _TARGET_CUDA_FP16 = 0, 7
_SIZES_KEPT = 4
_JUST_UNDER = 0.999


class Net(Imitation):
    """cv2.dnn.Net for a Darknet model. Layers are numbered from 1, and 0 is the input."""

    original = cv2.dnn.Net
    lacking = """
        addLayer addLayerToPrev connect dumpToFile dumpToPbtxt forwardAsync getInputDetails
        getOutputDetails quantize readFromModelOptimizer registerOutput
    """

    def __init__(self, cfg: Any, weights: Any = None) -> None:
        self.network, self._weights = read_model(cfg, weights)
        self._stages = stages(self.network)
        self._ids = {stage.name: n for n, stage in enumerate(self._stages)}
        last_stages = {stage.layer: stage for stage in self._stages}
        self._outputs = [last_stages[node.layer.index] for node in self.network.outputs]
        self._input_names: tuple[str, ...] = ("data",)
        self._target: int | None = None
        self._blob: Floats | None = None
        self._heads: list[Floats] | None = None
        self._ticks = 0
        self._engine = lru_cache(_SIZES_KEPT)(self._open_engine)

    def empty(self) -> bool:
        return False

    def dump(self) -> str:
        """The layers and their connections, in Graphviz's language."""
        edges = (f'"{self._stages[n].name}" -> "{x.name}"' for x in self._stages for n in x.inputs)
        return "digraph G {\n" + "".join(f"\t{edge}\n" for edge in edges) + "}\n"

    def getLayerNames(self) -> tuple[str, ...]:
        return tuple(self._ids)[1:]

    def getLayerId(self, layer: str) -> int:
        return self._ids.get(layer, -1)

    def getLayer(self, layerId: int | str = 0, layerName: str | None = None) -> Layer:
        stage = self._stage(layerId if layerName is None else layerName)
        inputs = self._input_names if stage is self._stages[0] else ()
        return Layer(stage.name, "" if inputs else stage.type, self._blobs(stage), inputs)

    def _stage(self, key: Any) -> Stage:
        number = self.getLayerId(key) if isinstance(key, str) else int(np.ravel(key)[0])
        if not 0 <= number < len(self._stages):
            raise UsageError(f"The network has no layer {key!r}.{suggest(str(key), self._ids)}")
        return self._stages[number]

    def getLayerTypes(self) -> tuple[str, ...]:
        return tuple(sorted({stage.type for stage in self._stages}))

    def getLayersCount(self, layerType: str) -> int:
        return sum(stage.type == layerType for stage in self._stages)

    def getUnconnectedOutLayers(self) -> Any:
        return as_either([self._ids[stage.name] for stage in self._outputs], np.int32)

    def getUnconnectedOutLayersNames(self) -> tuple[str, ...]:
        return tuple(stage.name for stage in self._outputs)

    def _blobs(self, stage: Stage) -> tuple[Floats, ...]:
        if stage.type == "Region":
            head = self.network.layers[stage.layer]
            return (head.own_anchors.reshape(1, -1).copy(),) if isinstance(head, Head) else ()
        if not (self._weights and stage.tensors):
            return ()
        own = self._weights.tensors[self.network.owner(self.network.layers[stage.layer])]
        return tuple(own[name].reshape(shape).copy() for name, shape in stage.tensors.items())

    def getParam(self, layer: int | str = 0, numParam: int = 0, layerName: str = "") -> Floats:
        blobs = self._blobs(stage := self._stage(layerName or layer))
        if not 0 <= numParam < len(blobs):
            raise UsageError(f"{stage.name} has {len(blobs)} parameters, so none is {numParam}.")
        return blobs[numParam]

    def setParam(
        self, layer: int | str = 0, numParam: int = 0, blob: Any = None, layerName: str = ""
    ) -> None:
        stage, old = self._stage(layerName or layer), self.getParam(layer, numParam, layerName)
        if not (self._weights and stage.tensors):
            raise not_covered("Changing a head's anchors, other than in its cfg,")
        if (new := np.array(as_array(blob), np.float32)).size != old.size:
            raise UsageError(f"{stage.name} needs a blob of shape {old.shape}, not {new.shape}.")
        own = self._weights.tensors[self.network.owner(self.network.layers[stage.layer])]
        name = list(stage.tensors)[numParam]
        own[name], self._heads = new.reshape(own[name].shape), None
        self._engine.cache_clear()

    def _measured(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> list[Stage]:
        """The stages for an input's shape, which may be in a list, or the one whose id is given."""
        given = [*args, *(keywords[key] for key in sorted(keywords))]  # layerId comes first
        if len(given) not in (1, 2) or np.size(given[-1]) != 4:
            raise UsageError("Expected an input's shape, (B, C, H, W), perhaps after a layer's id.")
        batch, _, height, width = np.ravel(given[-1]).tolist()
        found = stages(self.network.resized(width, height), batch)
        return [found[self._ids[self._stage(given[0]).name]]] if len(given) == 2 else found

    def getLayersShapes(self, *args: Any, **keywords: Any) -> tuple[Any, Any, Any]:
        found = self._measured(args, keywords)
        shapes = [np.array(stage.shape, np.int32) for stage in found]
        inputs = tuple(tuple(shapes[n] for n in stage.inputs or [0]) for stage in found)
        return np.arange(len(found), dtype=np.int32), inputs, tuple((one,) for one in shapes)

    def getFLOPS(self, *args: Any, **keywords: Any) -> int:
        return sum(stage.flops for stage in self._measured(args, keywords))

    def getMemoryConsumption(self, *args: Any, **keywords: Any) -> tuple[int, int]:
        """The bytes of weights and of outputs, as OpenCV would count them."""
        found = self._measured(args, keywords)
        weights = sum(blob.nbytes for stage in found for blob in self._blobs(stage))
        return weights, sum(4 * math.prod(stage.shape) for stage in found)

    def setPreferableBackend(self, backendId: int) -> None:
        """Accepted and unused: the target decides."""

    def setHalideScheduler(self, scheduler: str) -> None:
        """Accepted and unused, as there is no Halide."""

    def enableFusion(self, fusion: bool) -> None:
        """Accepted and unused: the engine decides."""

    def enableWinograd(self, useWinograd: bool) -> None:
        """Accepted and unused: the engine decides."""

    def setInputShape(self, inputName: str, shape: Sequence[int]) -> None:
        """Accepted and unused: each blob brings its own."""

    def setPreferableTarget(self, targetId: int) -> None:
        self._target = targetId

    def setInputsNames(self, inputBlobNames: Sequence[str]) -> None:
        self._input_names = tuple(inputBlobNames)

    def getPerfProfile(self) -> tuple[int, np.ndarray]:
        """The ticks of the last forward pass. Layers are fused, so each one's share is 0."""
        return self._ticks, np.zeros(len(self._stages) - 1)

    def setInput(self, blob: Any, name: str = "", scalefactor: float = 1.0, mean: Any = 0) -> None:
        blob, channels = as_array(blob), self.network.channels
        if name and name not in self._input_names:
            raise UsageError(f"The network's input is {self._input_names[0]!r}, not {name!r}.")
        if np.ndim(blob) != 4 or blob.shape[1] != channels:
            raise UsageError(
                f"Expected a blob of shape (B, {channels}, H, W), but got {np.shape(blob)}."
            )
        copy = np.array(blob, np.float32)  # the caller may fill the array again
        if scalefactor != 1 or np.any(mean):
            means = np.append(mean, np.zeros(channels))[:channels, None, None]
            copy = ((copy - means) * scalefactor).astype(np.float32)
        self._blob, self._heads = copy, None

    def forward(self, *args: Any, **keywords: Any) -> Any:
        """Return one layer's output, by default the last head's, or a tuple for several names.

        OpenCV also takes arrays to write into, which changes nothing but that a tuple comes back.
        """
        given = [*args, *keywords.values()]
        if unknown := keywords.keys() - {"outputName", "outBlobNames", "outputBlobs"}:
            raise BadKeyword(f"forward has no option {unknown.pop()!r}.")
        name = next((one for one in given if isinstance(one, str)), "")
        names = next(filter(_are_names, given), None)
        wanted, began = [name] if names is None else names, cv2.getTickCount()
        results = tuple(self._output(self._stage(x or self._outputs[-1].name)) for x in wanted)
        self._ticks = cv2.getTickCount() - began
        is_single = names is None and len(given) < 2 and "outputBlobs" not in keywords
        return results[0] if is_single else results

    def forwardAndRetrieve(self, outBlobNames: Sequence[str]) -> tuple[tuple[Floats], ...]:
        return tuple((output,) for output in self.forward(outBlobNames))

    def rows_reaching(self, pixels: Pixels, score: float) -> Floats | None:
        """As the heads' joined outputs, for a BGR picture that is scaled to 0..1 as it is.

        Rows in which no class can reach `score` are left out. None means that this cannot be done.
        """
        network, size = self.network, (pixels.shape[1], pixels.shape[0])
        thresholds = {(usable(head.thresh), usable(head.nms_threshold)) for head in network.heads}
        fits = self._weights is not None and pixels.shape[2] == network.channels
        if not fits or network.has_tree or len(thresholds) != 1 or thresholds.pop()[1] > 0:
            return None
        head, began = network.heads[-1], cv2.getTickCount()
        floor = max(score, usable(head.thresh)) * _JUST_UNDER
        (rows,) = self._engine(*size, self._target).rows([pixels], [Fit(size, size)], floor)
        self._ticks = cv2.getTickCount() - began
        return as_opencv(head, rows, size)

    def _open_engine(self, width: int, height: int, target: int | None) -> Engine:
        assert self._weights is not None
        device = pick_device("cpu" if target == _TARGET_CPU else "auto")
        precision = "fp16" if target == _TARGET_CUDA_FP16 and device != "cpu" else "fp32"
        network = self.network.resized(width, height)
        return open_engine(network, self._weights, Runtime(device=device, precision=precision))

    def _output(self, stage: Stage) -> Floats:
        if self._weights is None or self._blob is None:
            raise UsageError(
                "forward needs a network that was loaded with weights, and setInput first."
            )
        size = self._blob.shape[3], self._blob.shape[2]
        if stage is self._stages[0]:
            return self._blob.copy()
        if stage not in self._outputs:
            return inner_output(self.network.resized(*size), self._weights, stage, self._blob)
        if self._heads is None:
            self._heads = self._engine(*size, self._target).forward(self._blob)
        raw, layer = self._heads[self._outputs.index(stage)], self.network.layers[stage.layer]
        if not isinstance(layer, Head):
            return raw if raw.ndim == 4 else raw[:, :, None, None]
        rows = [all_rows(layer, one, size) for one in raw]
        return rows[0] if len(rows) == 1 else np.stack(rows)


def _are_names(given: Any) -> bool:
    is_list = isinstance(given, list | tuple | np.ndarray) and len(given) > 0
    return is_list and isinstance(given[0], str)
