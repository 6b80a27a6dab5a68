"""A data set, checked before the first step and then served as batches."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

from darknet_py.arrays import Floats, Pair, Pixels
from darknet_py.boxes import scale_of
from darknet_py.datasets.sample import Sample, refuse_all
from darknet_py.errors import DarknetError, reading
from darknet_py.formats.pictures import read_picture, with_channels
from darknet_py.network import Network
from darknet_py.threads import ordered_map, usable_cores
from darknet_py.training.augment import ZOOM, Augmentation, Labelled, cv2

_MOSAIC_SHARE = 0.5


class Batch(NamedTuple):
    pixels: torch.Tensor  # uint8 (B, height, width, channels), blue first
    objects: Floats  # (n, 6): the picture's place in the batch, the class, and the box in pixels


class Order(NamedTuple):
    """What one batch is made of. The same order gives the same batch."""

    indices: list[int]
    seed: list[int]
    mosaic: bool


class TrainingSet(Dataset["Batch | DarknetError"]):
    def __init__(self, samples: Sequence[Sample], network: Network) -> None:
        # One box around a crowd would teach the wrong shape.
        self.samples = [sample.pick(~sample.optional) for sample in samples]
        self.channels = network.channels
        self.augmentation = Augmentation.of(network)
        self._cache: dict[str, Pixels] = {}

    def __getstate__(self) -> dict[str, object]:
        # Forked workers share the cache, but spawned ones would each be sent a copy.
        return vars(self) | {"_cache": {}}

    def check(self, validation: Sequence[Sample], room: float) -> None:
        """Decode every picture once, so that a damaged one stops the run now and not hours in.

        Training pictures are kept in memory, up to `room` bytes.
        """

        def read(sample: Sample) -> Pixels | str | None:
            try:
                if room > 0 and sample in cached:
                    return self._read(sample.path)
                self._load(sample.path, (1, 1))
            except DarknetError as error:
                return f"{sample.origin}: {error}"
            return None

        faults, cached, samples = [], set(self.samples), [*self.samples, *validation]
        for sample, pixels in zip(samples, ordered_map(read, samples, usable_cores()), strict=True):
            if isinstance(pixels, str):
                faults.append(pixels)
            elif pixels is not None and (room := room - pixels.nbytes) >= 0:
                self._cache[sample.path] = pixels
        refuse_all(faults)

    def steps(self, size: int) -> int:
        return -(-len(self.samples) // size)

    def orders(
        self, seed: int, epoch: int, size: int, mosaic: bool, rank: int = 0, ranks: int = 1
    ) -> list[Order]:
        """One rank's share of an epoch."""
        shuffled = np.random.default_rng([seed, epoch]).permutation(len(self.samples))
        # Start again from the front to fill the last batch, so that all ranks take as many steps.
        steps = np.resize(shuffled, (self.steps(size * ranks), ranks, size))[:, rank].tolist()
        return [Order(indices, [seed, epoch, n, rank], mosaic) for n, indices in enumerate(steps)]

    def batch(self, order: Order) -> Batch:
        rng = np.random.default_rng(order.seed)
        views = [self._view(index, order.mosaic, rng) for index in order.indices]
        rows = [
            np.column_stack([np.full(len(v.classes), n), v.classes, v.boxes])
            for n, v in enumerate(views)
        ]
        pixels = torch.from_numpy(np.stack([view.pixels for view in views]))
        return Batch(pixels, np.concatenate(rows).astype(np.float32))

    def __getitem__(self, order: Order) -> Batch | DarknetError:
        try:
            return self.batch(order)
        except DarknetError as error:
            # Raised here, it would come back with a traceback in its text.
            return error

    def _view(self, index: int, mosaic: bool, rng: np.random.Generator) -> Labelled:
        others = 3 if mosaic and self.augmentation.mosaic and rng.random() < _MOSAIC_SHARE else 0
        indices = rng.permutation([index, *rng.integers(len(self.samples), size=others)])
        return self.augmentation.view([self._labelled(self.samples[i]) for i in indices], rng)

    def _labelled(self, sample: Sample) -> Labelled:
        pixels = self._cache[sample.path] if sample.path in self._cache else self._read(sample.path)
        return Labelled(
            pixels, sample.classes, sample.boxes.clip(0, 1) * scale_of(*pixels.shape[1::-1])
        )

    def _load(self, path: str, enough: Pair) -> Pixels:
        with reading(path), open(path, "rb") as file:
            return read_picture(file, path, self.channels == 4, enough=enough)

    def _read(self, path: str) -> Pixels:
        # No view needs more pixels than the largest zoom shows, whichever way up the file is.
        side = math.ceil(ZOOM * max(self.augmentation.size))
        pixels = with_channels(self._load(path, (side, side)), self.channels)
        shrink = ZOOM * max(np.divide(self.augmentation.size, pixels.shape[1::-1]))
        return (
            np.atleast_3d(cv2.resize(pixels, None, fx=shrink, fy=shrink)) if shrink < 1 else pixels
        )


class Loader:
    """Makes batches in worker processes, ahead of the model."""

    def __init__(self, pictures: TrainingSet, device: torch.device) -> None:
        self._orders: list[Order] = []
        self._loader = DataLoader(
            pictures,
            batch_size=None,
            sampler=self._orders,
            num_workers=1 if device.type == "cpu" else min(max(usable_cores() - 2, 1), 16),
            collate_fn=_as_it_is,
            worker_init_fn=_start_worker,
            pin_memory=device.type == "cuda",
            persistent_workers=True,
        )
        iter(self._loader)  # start the workers now, so that they do not inherit the run's lock

    def batches(self, orders: Sequence[Order]) -> Iterator[Batch]:
        self._orders[:] = orders
        for batch in self._loader:
            if isinstance(batch, DarknetError):
                raise batch
            yield batch

    def close(self) -> None:
        """Stop the workers now. Left to the garbage collector, their pipes get closed twice."""
        del self._loader


def _start_worker(number: int) -> None:
    # The workers are parallel already, and OpenCV's thread pool does not survive a fork.
    cv2.setNumThreads(0)


def _as_it_is(batch: object) -> object:
    return batch
