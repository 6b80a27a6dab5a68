"""What a user asks of a training run."""

from __future__ import annotations

import math
from dataclasses import dataclass
from pathlib import Path

from darknet_py import zoo
from darknet_py.datasets.opening import DataSet, read_class_names
from darknet_py.datasets.splitting import training_split
from darknet_py.errors import DarknetError, UsageError, warn
from darknet_py.loading import class_names, numbered_names, open_cfg
from darknet_py.network import Network
from darknet_py.parsing import parse_cfg, parse_cfg_text
from darknet_py.training.recipe import cfg_text

_RANGES = {
    "epochs": (1, 10**9),
    "minutes": (1e-9, 1e6),
    "batch": (2, 4096),
    "freeze": (0, math.inf),
    "lr": (0, 1),
    "seed": (0, 2**32),
    "cache": (0, math.inf),
}


@dataclass(frozen=True)
class Job:
    data: Path
    out: Path
    cfg: Path | None = None
    model: str | None = None
    weights: Path | None = None
    names: Path | None = None
    images: Path | None = None
    size: tuple[int | None, int | None] = (None, None)
    epochs: int | None = None
    minutes: float | None = None
    resume: bool = False
    batch: int | None = None
    lr: float | None = None
    freeze: int | None = None
    device: str = "auto"
    seed: int = 0
    cache: float = 2  # GiB

    def __post_init__(self) -> None:
        if (self.cfg is None) == (self.model is None):
            raise UsageError("Give either --cfg FILE or --model NAME.")
        if self.epochs and self.minutes:
            raise UsageError("Give either --epochs or --minutes, not both.")
        for name, (low, high) in _RANGES.items():
            if (value := getattr(self, name)) is not None and not low <= value <= high:
                limit = f"at least {low:g}" if value < low else f"at most {high:,}"
                raise UsageError(f"{name} is {limit}, not {value}.")

    def network_and_names(self, dataset: DataSet) -> tuple[Network, tuple[str, ...]]:
        names = read_class_names(self.names) if self.names else dataset.names()
        if self.cfg is None:
            names = names or _numbers_in(dataset)
            base = parse_cfg(zoo.bundled(self.model or "").cfg).resized(*self.size)
            return parse_cfg_text(cfg_text(base.with_classes(len(names))), base.path), names
        network = open_cfg(self.cfg, *self.size)
        if not (self.names or dataset.listed_names) and self.cfg.with_suffix(".names").is_file():
            # COCO's and VOC's classes are paired by name, so they can take the cfg's order.
            return network, class_names(network, None)
        if names and network.heads and len(names) != network.classes:
            raise DarknetError(
                f"{self.names or self.data}: has {len(names):,} names, but {self.cfg} has "
                f"{network.classes:,} classes. Train with --model NAME, or make a cfg for them: "
                f"darknet-py new {self.cfg} --names {self.names or self.data} -o new.cfg"
            )
        return network, names or class_names(network, None)

    def starting_weights(self) -> Path | None:
        return self.weights or (zoo.fetch_weights(zoo.bundled(self.model)) if self.model else None)


def _numbers_in(dataset: DataSet) -> tuple[str, ...]:
    samples = [one for part in dataset.read(training_split(dataset)) for one in part.samples]
    warn(f"{dataset.path}: has no class names, so the classes are numbered. Add --names FILE.")
    return numbered_names(1 + max(int(sample.classes.max(initial=0)) for sample in samples))
