"""A data set, checked before the first step and then served as batches."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from darknet_py.datasets.sample import Sample
from darknet_py.datasets.yolo import read_samples, read_validation, refuse_all
from darknet_py.detection.pipeline import ordered_map
from darknet_py.engines.base import usable_cores
from darknet_py.errors import DarknetError, warn
from darknet_py.formats.names import DataFile
from darknet_py.formats.pictures import Pixels, load_picture, with_channels
from darknet_py.formats.weights import Floats
from darknet_py.network import Network
from darknet_py.results.boxes import scale_of
from darknet_py.training.augment import ZOOM, Augmentation, Labelled, cv2

_CACHE_BYTES = 2 * 2**30
_HELD_OUT = 10  # one picture in this many, where no list says which
_MOSAIC_SHARE = 0.5


class Batch(NamedTuple):
    pixels: Pixels  # (B, height, width, channels)
    objects: Floats  # (n, 6): the picture's place in the batch, the class, and the box in pixels


def read_split(data: DataFile, classes: int) -> tuple[list[Sample], list[Sample]]:
    """Return the pictures to train on and those to validate on."""
    train = read_samples(data.path("train"), classes)
    if data.has("valid"):
        valid = read_validation(data, classes)
    elif len(train) < _HELD_OUT:
        raise DarknetError(f"{data.section.path}: has no 'valid = FILE' line. Add one.")
    else:
        warn(f"{data.section.path}: has no valid list, so every tenth picture is held out.")
        valid = train[::_HELD_OUT]
        held = {sample.path for sample in valid}
        train = [sample for sample in train if sample.path not in held]
    trained = {os.path.realpath(sample.path): sample.origin for sample in train}
    refuse_all(
        [
            f"{sample.origin}: {sample.path} is in both lists (see {origin}), which would flatter "
            "the score. Drop one of the lines."
            for sample in valid
            if (origin := trained.get(os.path.realpath(sample.path)))
        ]
    )
    return train, valid


class TrainingSet:
    def __init__(self, samples: Sequence[Sample], network: Network, seed: int) -> None:
        self.samples, self.seed = samples, seed
        self.channels, self.augmentation = network.channels, Augmentation.of(network)
        self._cache: dict[str, Pixels] = {}
        self._cached_bytes = 0

    def check(self, validation: Sequence[Sample]) -> None:
        """Decode every picture once, so that a damaged one stops the run now and not hours in."""

        def fault(sample: Sample) -> str | None:
            try:
                self._pixels(sample.path)
            except DarknetError as error:
                return f"{sample.origin}: {error}"
            return None

        refuse_all(list(filter(None, ordered_map(fault, [*self.samples, *validation], usable_cores()))))

    def batches(
        self, epoch: int, size: int, mosaic: bool, workers: int, rank: int = 0, ranks: int = 1
    ) -> Iterator[Batch]:
        """Yield this rank's share of an epoch. The same arguments give the same batches."""
        order = np.random.default_rng([self.seed, epoch]).permutation(len(self.samples))
        # Start again from the front to fill the last batch, so that all ranks take as many steps.
        steps = np.resize(order, (self.steps(size * ranks), ranks, size))[:, rank]

        def make(step: int) -> Batch:
            rng = np.random.default_rng([self.seed, epoch, step, rank])
            views = [self._view(index, mosaic, rng) for index in steps[step]]
            rows = [np.column_stack([np.full(len(v.classes), n), v.classes, v.boxes]) for n, v in enumerate(views)]
            return Batch(np.stack([view.pixels for view in views]), np.concatenate(rows).astype(np.float32))

        return ordered_map(make, range(len(steps)), workers)

    def steps(self, size: int) -> int:
        return -(-len(self.samples) // size)

    def _view(self, index: int, mosaic: bool, rng: np.random.Generator) -> Labelled:
        others = 3 if mosaic and self.augmentation.mosaic and rng.random() < _MOSAIC_SHARE else 0
        indices = rng.permutation([index, *rng.integers(len(self.samples), size=others)])
        return self.augmentation.view([self._labelled(self.samples[i]) for i in indices], rng)

    def _labelled(self, sample: Sample) -> Labelled:
        pixels = self._pixels(sample.path)
        return Labelled(pixels, sample.classes, sample.boxes.clip(0, 1) * scale_of(*pixels.shape[1::-1]))

    def _pixels(self, path: str) -> Pixels:
        if path in self._cache:
            return self._cache[path]
        pixels = with_channels(load_picture(path, alpha=self.channels == 4), self.channels)
        # No view needs more pixels than the largest zoom shows.
        shrink = ZOOM * max(np.divide(self.augmentation.size, pixels.shape[1::-1]))
        if shrink < 1:
            pixels = np.atleast_3d(cv2.resize(pixels, None, fx=shrink, fy=shrink))
        if self._cached_bytes < _CACHE_BYTES:
            self._cache[path] = pixels
            self._cached_bytes += pixels.nbytes
        return pixels
