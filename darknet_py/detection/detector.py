"""Detector: a model that is loaded once and then asked about pictures."""

from __future__ import annotations

import os
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from darknet_py import zoo
from darknet_py.detection.head import search
from darknet_py.detection.pipeline import batched, ordered_map
from darknet_py.detection.settings import Settings
from darknet_py.detection.tiling import search_tiles
from darknet_py.engines.base import Engine
from darknet_py.engines.choice import open_engine, pick_engine
from darknet_py.engines.fitting import Fit
from darknet_py.errors import DarknetError, UsageError
from darknet_py.formats.files import AnyPath
from darknet_py.formats.pictures import Picture, Pixels, load_picture, with_channels
from darknet_py.formats.weights import Floats
from darknet_py.model import Names, load_model
from darknet_py.network import Network
from darknet_py.results.boxes import scale_of
from darknet_py.results.detections import Detections
from darknet_py.sources.feed import Feed, Frame, Source
from darknet_py.weights import Weights

T = TypeVar("T")
_CALIBRATION_PICTURES = 64


class Guess(NamedTuple):
    """One of a classifier's answers."""

    class_id: int
    label: str
    confidence: float


class Detector:
    """Finds objects in pictures, or classifies them. One instance may serve many threads.

    >>> detector = Detector("yolov4-tiny.cfg", "yolov4-tiny.weights")
    >>> found = detector.detect("street.jpg", conf=0.25)
    >>> found.xyxy, found.confidence, found.labels
    """

    def __init__(
        self,
        cfg: AnyPath | Network,
        weights: AnyPath | Weights,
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
        engine, device = pick_engine(engine, device, precision)
        if (precision == "int8") != (calibration is not None):
            raise UsageError("int8 and calibration, a folder of typical pictures, go together.")
        if threads is not None and threads < 1:
            raise UsageError(f"threads is 1 or more, not {threads}.")
        self.network, loaded = load_model(cfg, weights, names, width, height)
        self.names = loaded.names
        self.engine = open_engine(
            self.network,
            loaded,
            engine=engine,
            device=device,
            precision=precision,
            threads=threads,
            calibration=() if calibration is None else self._samples(calibration),
        )

    @classmethod
    def from_name(cls, name: str, weights: AnyPath | None = None, **options: Any) -> Detector:
        """Load a bundled network with your weights, or else with its own, fetched if need be."""
        model = zoo.bundled(name)
        return cls(model.cfg, weights or zoo.fetch_weights(model), **options)

    def forward(self, batch: ArrayLike) -> list[Floats]:
        """Map (B, C, H, W) in 0..1 to each head's input, or to a classifier's probabilities."""
        images = np.asarray(batch, np.float32)
        if images.shape[1:] != self.network.shape or not len(images):
            expected = ", ".join(map(str, self.network.shape))
            raise UsageError(f"Expected a batch of shape (B, {expected}), but got {images.shape}.")
        return self.engine.forward(images)

    def detect(
        self,
        picture: Picture,
        conf: float = Settings.conf,
        iou: float = Settings.iou,
        **options: Any,
    ) -> Detections:
        """Search a path, encoded bytes, a PIL image or a BGR uint8 array.

        The options are letterbox, classes, agnostic_nms, soft_nms, clip and tile: see Settings.
        """
        self.network.require_heads()
        frame = Frame(picture, os.fspath(picture) if isinstance(picture, str | os.PathLike) else "")
        settings = Settings(conf=conf, iou=iou, **options)
        (found,) = self._search(self.engine, [(frame, self._load(picture))], settings)
        return _without_pixels(frame, found)

    def stream(
        self,
        source: Source,
        conf: float = Settings.conf,
        iou: float = Settings.iou,
        *,
        batch: int | None = None,
        on_error: Callable[[DarknetError], object] | None = None,
        **options: Any,
    ) -> Iterator[Detections]:
        """Search files, folders, globs, lists, videos, cameras, URLs or arrays, lazily, in order.

        A file that cannot be read raises in its turn, or goes to `on_error` if that is given.
        """
        settings = Settings(conf=conf, iou=iou, **options)
        results = self.run(Feed(source), settings, _without_pixels, batch)
        return _without_errors(results, on_error)

    def run(
        self,
        feed: Feed,
        settings: Settings,
        finish: Callable[[Frame, Detections], T],
        batch: int | None = None,
    ) -> Generator[T | DarknetError, None, None]:
        """Search each frame and pass it to `finish`, on worker threads. Errors keep their place."""
        self.network.require_heads()
        settings.class_ids(self.names)  # a mistyped class is refused before any work
        length = feed.length
        # Reading ahead of a live source would only make its results stale.
        engine = self.engine if feed.may_be_live else self.engine.for_run(length)
        size, workers = (
            (1, 0) if feed.may_be_live or length < 2 else (batch or engine.batch, engine.workers)
        )

        def work(frames: Sequence[Frame | DarknetError]) -> list[T | DarknetError]:
            loaded = [self._try_load(frame) for frame in frames]
            good = [item for item in loaded if not isinstance(item, DarknetError)]
            try:
                found = iter(self._search(engine, good, settings) if good else ())
            except DarknetError as error:
                if len(frames) > 1:  # find the picture that it is about
                    return [result for frame in frames for result in work([frame])]
                return [type(error)(f"{good[0][0].source or 'A picture'}: {error}")]
            return [x if isinstance(x, DarknetError) else finish(x[0], next(found)) for x in loaded]

        return (item for done in ordered_map(work, batched(feed, size), workers) for item in done)

    def classify(self, picture: Picture, top: int = 5) -> list[Guess]:
        """Return a classifier's `top` likeliest classes, best first."""
        self.network.require_classifier()
        values = self.engine.forward(self.to_input(picture)[None])[0].ravel()
        best = np.argsort(-values, kind="stable")[:top].tolist()
        return [Guess(index, self.names[index], float(values[index])) for index in best]

    def to_input(self, picture: Picture) -> Floats:
        """Fit a picture to the network as Darknet does, giving one item for `forward`."""
        network = self.network
        pixels = with_channels(self._load(picture), network.channels)
        sizes = (pixels.shape[1], pixels.shape[0]), (network.width, network.height)
        fit = Fit.of(*sizes, network.net.letter_box) if network.heads else Fit.centre_crop(*sizes)
        return fit.apply(pixels)

    def _load(self, picture: Picture) -> Pixels:
        return load_picture(picture, alpha=self.network.channels == 4)

    def _try_load(self, frame: Frame | DarknetError) -> tuple[Frame, Pixels] | DarknetError:
        try:
            return frame if isinstance(frame, DarknetError) else (frame, self._load(frame.picture))
        except DarknetError as error:
            return error

    def _search(
        self, engine: Engine, frames: Sequence[tuple[Frame, Pixels]], settings: Settings
    ) -> list[Detections]:
        wanted = settings.class_ids(self.names)
        pictures = [with_channels(pixels, self.network.channels) for _, pixels in frames]
        if settings.tile:
            searched = [search_tiles(engine, pixels, settings, wanted) for pixels in pictures]
        else:
            searched = search(engine, pictures, settings, wanted)
        results = []
        for (frame, pixels), boxes in zip(frames, searched, strict=True):
            height, width, _ = pixels.shape
            xyxy, scores, classes = boxes.pick(np.argsort(-boxes.scores, kind="stable"))
            if settings.clip:
                xyxy = xyxy.clip(0, scale_of(width, height))
            about = frame.source, frame.index, pixels
            results.append(Detections(xyxy, scores, classes, self.names, width, height, *about))
        return results

    def _samples(self, source: Source) -> list[Floats]:
        """Inputs for int8 calibration, spread over the source."""
        feed = Feed(source)
        length = min(feed.length, 100 * _CALIBRATION_PICTURES)
        step = max(int(length // _CALIBRATION_PICTURES), 1)
        frames = islice(_without_errors(iter(feed), None), 0, step * _CALIBRATION_PICTURES, step)
        if samples := [self.to_input(frame.picture) for frame in frames]:
            return samples
        raise UsageError("The calibration source has no pictures.")


def _without_pixels(frame: Frame, found: Detections) -> Detections:
    """Refer to a file by its path, so that a list of results does not hold every picture."""
    return replace(found, picture=frame.picture)


def _without_errors(
    results: Iterator[T | DarknetError], on_error: Callable[[DarknetError], object] | None
) -> Iterator[T]:
    for result in results:
        if not isinstance(result, DarknetError):
            yield result
        elif on_error is None:
            raise result
        else:
            on_error(result)
