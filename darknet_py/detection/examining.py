"""What an engine makes of frames: their boxes or their classes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from darknet_py.arrays import Pixels
from darknet_py.boxes import scale_of
from darknet_py.decoding import NumpyMath
from darknet_py.detection.loop import Examiner
from darknet_py.detection.search import search
from darknet_py.detection.settings import Settings
from darknet_py.detection.tiling import search_tiles
from darknet_py.engines.base import Engine, Remembering, fit_for, load_for
from darknet_py.errors import DarknetError
from darknet_py.formats.pictures import with_channels
from darknet_py.layers.simple import Softmax
from darknet_py.network import Network
from darknet_py.results.detections import Detections
from darknet_py.results.originals import Kept, remember
from darknet_py.sources.feed import Feed
from darknet_py.sources.frames import Frame, PerSource

R = TypeVar("R")
Loaded = tuple[Frame, Pixels]


class Guess(NamedTuple):
    """One of a classifier's answers."""

    class_id: int
    label: str
    confidence: float


class Searcher(Protocol):
    """An engine on this machine, or a cluster."""

    @property
    def network(self) -> Network: ...

    @property
    def names(self) -> Sequence[str]: ...

    def searching(
        self, feed: Feed, settings: Settings, batch: int | None
    ) -> AbstractContextManager[Examiner[Detections]]:
        """Ready a run whose results are drawn or written at once, and then dropped."""


@dataclass(frozen=True)
class LocalSearcher:
    engine: Engine
    names: Sequence[str]

    @property
    def network(self) -> Network:
        return self.engine.network

    def searching(
        self, feed: Feed, settings: Settings, batch: int | None
    ) -> AbstractContextManager[Examiner[Detections]]:
        work = partial(detect_in, names=self.names, settings=settings, keep_pixels=True)
        return nullcontext(examiner_for(self.engine, feed, work, batch))


def examiner_for(
    engine: Engine,
    feed: Feed,
    work: Callable[[Engine, Sequence[Loaded]], Sequence[R]],
    batch: int | None = None,
    as_stills: bool = False,
) -> Examiner[R]:
    """Decode a feed's frames and give them to `work`, at the pace that suits the engine.

    A recurrent network takes each source's frames in order, unless they are to count `as_stills`.
    """
    length = feed.length if feed.reads_ahead else 1
    remembers = bool(engine.network.memory) and not as_stills
    engine = engine.for_run(1 if remembers else length)
    memories: PerSource[Engine] = PerSource()

    def examine(frames: Sequence[Frame]) -> Sequence[R | DarknetError]:
        loaded = None
        try:
            loaded = [
                (frame, load_for(engine.network, frame.picture, frame.source)) for frame in frames
            ]
            if remembers:
                return work(memories.get(frames[0], lambda: Remembering(engine)), loaded)
            return work(engine, loaded)
        except DarknetError as error:
            if len(frames) > 1:  # find the picture that it is about
                return [result for frame in frames for result in examine([frame])]
            # A decoder has named the picture already.
            return [type(error)(f"{frames[0].title or 'An image'}: {error}") if loaded else error]

    if remembers:
        return Examiner(examine, int(length > 1))
    return Examiner(examine, engine.workers * (length > 1), batch or engine.batch)


def detect_in(
    engine: Engine,
    frames: Sequence[Loaded],
    names: Sequence[str],
    settings: Settings,
    keep_pixels: bool = False,
) -> list[Detections]:
    """Search frames. Without `keep_pixels`, a result holds no more than it needs to draw later."""
    wanted = settings.class_ids(names)
    pictures = [with_channels(pixels, engine.network.channels) for _, pixels in frames]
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
        original = Kept(pixels) if keep_pixels else remember(frame.picture, pixels, frame.borrowed)
        about = frame.source, frame.index, original, frame.time if frame.reel else None
        results.append(Detections(xyxy, scores, classes, names, width, height, *about))
    return results


def classify_in(
    engine: Engine, frames: Sequence[Loaded], names: Sequence[str], top: int
) -> list[list[Guess]]:
    pictures = [with_channels(pixels, engine.network.channels) for _, pixels in frames]
    (outputs,) = engine.outputs(pictures, [fit_for(engine.network, one) for one in pictures])
    last, shares = engine.network.outputs[0].layer, outputs.reshape(len(pictures), -1)
    if isinstance(last, Softmax) and last.tree:
        shares = last.tree.from_the_root(NumpyMath(), shares)
    return [
        [Guess(n, names[n], float(row[n])) for n in np.argsort(-row, kind="stable")[:top].tolist()]
        for row in shares
    ]
