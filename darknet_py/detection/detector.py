"""Detector: a model that is loaded once and then asked about pictures."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from darknet_py import zoo
from darknet_py.arrays import Floats
from darknet_py.counting.watching import Watch, Watcher
from darknet_py.detection.examining import Guess, Loaded, classify_in, detect_in, examiner_for
from darknet_py.detection.loop import run_frames
from darknet_py.detection.settings import Classes, Settings
from darknet_py.engines.base import Engine, Runtime, State, input_for, load_for
from darknet_py.engines.table import open_engine
from darknet_py.errors import DarknetError, UsageError, checking_keywords, without_errors
from darknet_py.formats.files import AnyPath
from darknet_py.formats.pictures import Picture
from darknet_py.loading import Names, Structure, open_model
from darknet_py.network import check_state
from darknet_py.results.detections import Detections
from darknet_py.results.style import Style
from darknet_py.sources.feed import Feed, Source, spread_over
from darknet_py.sources.memory import is_batch, is_tensor, single_frame
from darknet_py.weights import Weights
from darknet_py.zones import Line, Region

if TYPE_CHECKING:
    from numpy.typing import ArrayLike
    from torch import Tensor

R = TypeVar("R")
_CALIBRATION_PICTURES = 64


def calibrated(runtime: Runtime, source: Source | None) -> Runtime:
    """Add the pictures by which int8 finds its ranges."""
    if (runtime.precision == "int8") != (source is not None):
        raise UsageError("int8 and calibration, a folder of typical images, go together.")
    if source is None:
        return runtime
    return replace(runtime, calibration=spread_over(source, _CALIBRATION_PICTURES))


class Detector:
    """Finds objects in pictures, or classifies them. It pickles, and may serve many threads.

    >>> detector = Detector("yolov4-tiny.cfg", "yolov4-tiny.weights")
    >>> found = detector.detect("street.jpg", conf=0.25)
    >>> found.xyxy, found.confidence, found.labels
    """

    @checking_keywords
    def __init__(
        self,
        cfg: Structure | None = None,
        weights: AnyPath | Weights | None = None,
        names: Names = None,
        *,
        width: int | None = None,
        height: int | None = None,
        device: str = "auto",
        engine: str = "auto",
        precision: str = "fp32",
        calibration: Source | None = None,
        threads: int | None = None,
    ) -> None:
        """Load a cfg with its weights, or a .pt file or a DarknetGraph alone."""
        runtime = calibrated(Runtime(engine, device, precision, threads), calibration)
        with open_model(cfg, weights, names, width, height) as (network, loaded):
            self.network, self.names = network, loaded.names
            self.engine = open_engine(network, loaded, runtime)
        file = cfg if weights is None else weights
        self.weights_path = os.fspath(file) if isinstance(file, str | os.PathLike) else ""

    @classmethod
    @checking_keywords
    def from_name(
        cls,
        name: str,
        weights: AnyPath | None = None,
        *,
        names: Names = None,
        width: int | None = None,
        height: int | None = None,
        device: str = "auto",
        engine: str = "auto",
        precision: str = "fp32",
        calibration: Source | None = None,
        threads: int | None = None,
    ) -> Detector:
        """Load a bundled network with your weights, or else with its own, fetched if need be."""
        model = zoo.bundled(name)
        return cls(
            model.cfg,
            weights or zoo.fetch_weights(model),
            names,
            width=width,
            height=height,
            device=device,
            engine=engine,
            precision=precision,
            calibration=calibration,
            threads=threads,
        )

    def forward(self, batch: ArrayLike | Tensor, state: State | None = None) -> list[Floats]:
        """Map (B, C, H, W) in 0..1 to each head's input, or to a classifier's probabilities.

        A recurrent network keeps its memory in `state` between calls. Without it, that is zero.
        """
        images = np.asarray(batch.detach().cpu().float() if is_tensor(batch) else batch, np.float32)
        if images.shape[1:] != self.network.shape or not len(images):
            expected = ", ".join(map(str, self.network.shape))
            raise UsageError(f"Expected a batch of shape (B, {expected}), but got {images.shape}.")
        for key, shape in self.network.memory.items():
            if state and key in state:
                check_state(key, state[key].shape, (len(images), *shape))
        return self.engine.forward(images, state)

    @checking_keywords
    def detect(
        self,
        picture: Picture | Tensor | Sequence[Picture | Tensor],
        conf: float = Settings.conf,
        iou: float = Settings.iou,
        *,
        rgb: bool = False,
        letterbox: bool | None = None,
        classes: Classes = None,
        agnostic_nms: bool = False,
        soft_nms: bool = False,
        clip: bool = True,
        tile: bool = False,
    ) -> Detections | Any:
        """Search a path, encoded bytes, a PIL image, a uint8 array or a torch tensor.

        A list or a batch of pictures gives a list. An array is BGR, unless `rgb` is set. Settings
        explains the other options.
        """
        settings = Settings(conf, iou, letterbox, classes, agnostic_nms, soft_nms, clip, tile)
        settings.check(self.network, self.names)
        return self._ask(picture, rgb, partial(detect_in, names=self.names, settings=settings))

    @checking_keywords
    def stream(
        self,
        source: Source,
        conf: float = Settings.conf,
        iou: float = Settings.iou,
        *,
        batch: int | None = None,
        on_error: Callable[[DarknetError], object] | None = None,
        every: int = 1,
        region: ArrayLike | None = None,
        track: bool = False,
        line: ArrayLike | None = None,
        rgb: bool = False,
        letterbox: bool | None = None,
        classes: Classes = None,
        agnostic_nms: bool = False,
        soft_nms: bool = False,
        clip: bool = True,
        tile: bool = False,
    ) -> Iterator[Detections]:
        """Search files, folders, globs, lists, videos, cameras, URLs or arrays, lazily, in order.

        A file that cannot be read raises in its turn, or goes to `on_error` if that is given.
        An iterator is read on your thread, one picture for each result. With `batch`, another
        thread reads ahead. `every`, `region`, `track` and `line` are as the command's options.
        """
        settings = Settings(conf, iou, letterbox, classes, agnostic_nms, soft_nms, clip, tile)
        settings.check(self.network, self.names)
        if batch is not None and batch < 1:
            raise UsageError(f"batch is 1 or more, not {batch}.")
        watch = Watch(Region.several(region), track, Line.several(line))
        watcher = Watcher(watch, conf, Style())
        feed = Feed(source, rgb=rgb, eager=batch is not None, every=every)
        settings = replace(settings, conf=watch.threshold(conf))
        work = partial(detect_in, names=self.names, settings=settings)
        examiner = examiner_for(self.engine, feed, work, batch)
        results = run_frames(feed, examiner, lambda frame, found: found, in_order=watcher)
        return without_errors(results, on_error)

    @checking_keywords
    def classify(
        self,
        picture: Picture | Tensor | Sequence[Picture | Tensor],
        top: int = 5,
        *,
        rgb: bool = False,
    ) -> list[Guess] | Any:
        """Return a classifier's `top` likeliest classes, best first, or a list for a list."""
        self.network.require_classifier()
        return self._ask(picture, rgb, partial(classify_in, names=self.names, top=top))

    @checking_keywords
    def to_input(self, picture: Picture | Tensor, *, rgb: bool = False) -> Floats:
        """Fit a picture to the network as Darknet does, giving one item for `forward`."""
        return input_for(self.network, single_frame(picture, rgb).picture)

    def _ask(
        self, given: Any, rgb: bool, work: Callable[[Engine, Sequence[Loaded]], Sequence[R]]
    ) -> R | list[R]:
        if is_batch(given):
            feed = Feed([single_frame(one, rgb, index) for index, one in enumerate(given)])
            examiner = examiner_for(self.engine, feed, work, as_stills=True)
            return list(without_errors(run_frames(feed, examiner, lambda frame, result: result)))
        frame = single_frame(given, rgb)
        return work(self.engine, [(frame, load_for(self.network, frame.picture))])[0]
