"""What a Detector needs from an engine."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from darknet_py.arrays import Floats, Pixels
from darknet_py.decoding import likely_rows
from darknet_py.fitting import Fit
from darknet_py.formats.pictures import Picture, load_picture, with_channels
from darknet_py.network import Network

T = TypeVar("T")
State = dict[str, Floats]  # what a recurrent network keeps between frames


@dataclass(frozen=True)
class Runtime:
    """How a user wants a network to be run."""

    engine: str = "auto"
    device: str = "auto"
    precision: str = "fp32"
    threads: int | None = None
    calibration: Sequence[Picture] = ()  # typical pictures, for int8

    def __str__(self) -> str:
        return f"{self.engine}, {self.device}, {self.precision}"


class Engine(ABC):
    """Runs one network with its weights. It pickles, and any thread may call it."""

    network: Network
    runtime: Runtime
    workers = 2  # threads that keep it busy over a run of pictures
    batch = 1  # pictures that each should hand it at a time

    @abstractmethod
    def forward(self, batch: Floats, state: State | None = None) -> list[Floats]:
        """As DarknetGraph, in NumPy arrays."""

    def for_run(self, pictures: float) -> Engine:
        """The form of this engine that gets through about this many pictures soonest."""
        return self

    def outputs(self, pictures: Sequence[Pixels], fits: Sequence[Fit]) -> list[Floats]:
        """As `forward`, from pictures."""
        inputs = [fit.apply(pixels) for pixels, fit in zip(pictures, fits, strict=True)]
        return self.forward(inputs[0][None] if len(inputs) == 1 else np.stack(inputs))

    def rows(self, pictures: Sequence[Pixels], fits: Sequence[Fit], conf: float) -> list[Floats]:
        """For each picture, the decoded rows whose objectness lets a score pass `conf`."""
        heads = self.outputs(pictures, fits)
        return [likely_rows(self.network, raws, conf) for raws in zip(*heads, strict=True)]


class Remembering(Engine):
    """A recurrent network's engine, for the frames of one source, one at a time and in order."""

    def __init__(self, engine: Engine) -> None:
        self.network, self.runtime, self._engine = engine.network, engine.runtime, engine
        self._state: State = {}

    def forward(self, batch: Floats, state: State | None = None) -> list[Floats]:
        return self._engine.forward(batch, self._state if state is None else state)


def one_by_one(
    run: Callable[[T, State], tuple[list[Floats], State]], items: Iterable[T], state: State | None
) -> list[Floats]:
    """Serve a batch with `run`, which takes one item and its state, and gives both anew."""
    given = state or {}
    each = [run(item, {k: v[n : n + 1] for k, v in given.items()}) for n, item in enumerate(items)]
    outputs, kept = zip(*each, strict=True)
    if state is not None:
        state.update({key: np.concatenate([one[key] for one in kept]) for key in kept[0]})
    return outputs[0] if len(each) == 1 else list(map(np.concatenate, zip(*outputs, strict=True)))


def load_for(network: Network, picture: Picture, name: str = "") -> Pixels:
    """Decode a picture, with its alpha if the network reads that."""
    return load_picture(picture, alpha=network.channels == 4, name=name)


def fit_for(network: Network, pixels: Pixels, letterbox: bool | None = None) -> Fit:
    """How Darknet lays a picture on this network's input. By default, the cfg says."""
    sizes = (pixels.shape[1], pixels.shape[0]), (network.width, network.height)
    if not network.heads:
        return Fit.centre_crop(*sizes)
    return Fit.of(*sizes, network.net.letter_box if letterbox is None else letterbox)


def input_for(network: Network, picture: Picture) -> Floats:
    pixels = with_channels(load_for(network, picture), network.channels)
    return fit_for(network, pixels).apply(pixels)
