"""A run's folder, and the state of the run that its checkpoint keeps."""

from __future__ import annotations

import hashlib
import math
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from darknet_py.charts import plot_training
from darknet_py.datasets.classes import listing
from darknet_py.datasets.sample import Sample
from darknet_py.errors import DarknetError
from darknet_py.formats.files import holding, write_file
from darknet_py.formats.names import read_names
from darknet_py.formats.pictures import encode_picture
from darknet_py.formats.pt import read_pt, write_pt
from darknet_py.network import Network
from darknet_py.parsing import parse_cfg_text
from darknet_py.results.drawing import draw_boxes
from darknet_py.training.data import Batch


@dataclass
class Epoch:
    number: int
    seconds: float  # since the run began
    loss: float
    pictures_per_second: float
    ap50: float | None = None
    ap: float | None = None

    @property
    def merit(self) -> float:
        # AP50 alone soon stops telling good weights from better ones.
        return -math.inf if self.ap50 is None or self.ap is None else self.ap50 + self.ap


@dataclass
class RunState:
    """All that a run needs to go on, but for the tensors."""

    cfg: str
    seed: int
    batch: int
    taken: list[int]
    frozen: int
    epochs: int | None
    minutes: float | None
    # A checkpoint of version 1 has none of the next four.
    names: list[str] = field(default_factory=list)
    data: str = ""  # a digest of the labelled pictures
    lr: float | None = None
    finished: bool = False
    seen: int = 0
    history: list[Epoch] = field(default_factory=list)

    @property
    def best(self) -> Epoch:
        return max(reversed(self.history), key=lambda epoch: epoch.merit)


@dataclass(frozen=True)
class Run:
    """What a finished run has left. Under torchrun, only the first process has its history."""

    cfg: Path
    best: Path
    last: Path
    report: Path
    names: tuple[str, ...]
    best_epoch: int = 0
    ap50: float = math.nan  # of the best weights, on the validation pictures
    ap: float = math.nan
    history: Sequence[Epoch] = field(default=(), repr=False)


def digest_of(*splits: Sequence[Sample]) -> str:
    """The same for the same pictures and labels, wherever they are and in whichever order."""

    def line(sample: Sample) -> str:
        labels = np.column_stack([sample.classes, sample.boxes * 1000]).round().astype(int)
        return f"{os.path.getsize(sample.path)} {sorted(labels.tolist())}"

    text = "\n\n".join("\n".join(sorted(map(line, samples))) for samples in splits)
    return hashlib.sha256(text.encode()).hexdigest()


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.best, self.last = path / "best.weights", path / "last.weights"
        self.cfg, self.names = path / "model.cfg", path / "model.names"
        self.checkpoint, self.history = path / "checkpoint.pt", path / "history.csv"
        self.chart, self.batch = path / "chart.png", path / "batch.jpg"
        self.report = path / "report.html"

    @contextmanager
    def claimed(self, resume: bool) -> Iterator[None]:
        """Hold the folder, unless another run has it or left its results there."""
        with holding(
            self.path / ".lock",
            f"{self.path}: another run is training there. Choose another --out.",
        ):
            ours = [file for file in vars(self).values() if file.is_file()]
            if ours and not (resume and self.checkpoint in ours):
                advice = (
                    "Add --resume to go on with it, or choose"
                    if self.checkpoint in ours
                    else "Choose"
                )
                raise DarknetError(
                    f"{self.path}: has {ours[0].name} of another run. {advice} another --out."
                )
            for scratch in self.path.glob(".*.partial.*"):  # what a killed run was writing
                scratch.unlink()
            yield

    def save_checkpoint(self, state: RunState, learner: dict[str, Any]) -> None:
        write_pt(self.checkpoint, "checkpoint", {"record": asdict(state), "learner": learner})

    def load_checkpoint(
        self, network: Network, names: Sequence[str], data: str
    ) -> tuple[RunState, dict[str, Any]]:
        """Read it, if it is of a run with this network, these classes and this data."""
        content = read_pt(self.checkpoint, "checkpoint")
        history = [Epoch(**epoch) for epoch in content["record"].pop("history")]
        state = RunState(**content["record"], history=history)
        trained = state.names or (read_names(self.names) if self.names.is_file() else names)
        afresh = (
            f"To go on from its weights, drop --resume and add: --weights {self.last} --out NEW"
        )
        if list(trained) != list(names):
            raise DarknetError(
                f"{self.path}: was training the classes {listing(trained)}, not {listing(names)}."
                f"\n{afresh}"
            )
        if state.data not in ("", data):
            raise DarknetError(
                f"{self.path}: was training on other images or labels, so its scores would not "
                f"compare.\n{afresh}"
            )
        if parse_cfg_text(state.cfg, str(self.cfg)) != network:
            raise DarknetError(
                f"{network.path}: is not the network that {self.path} was training. "
                f"Give --cfg {self.cfg}"
            )
        return replace(state, names=list(names), data=data), content["learner"]

    def result(self, names: Sequence[str], state: RunState | None) -> Run:
        run = Run(self.cfg, self.best, self.last, self.report, tuple(names))
        if state is None:
            return run
        best = state.best
        assert best.ap50 is not None and best.ap is not None
        return replace(
            run, best_epoch=best.number, ap50=best.ap50, ap=best.ap, history=state.history
        )

    def save_model(self, network: Network, names: Sequence[str]) -> None:
        write_file(self.cfg, network.to_cfg())
        write_file(self.names, "".join(f"{name}\n" for name in names))

    def save_batch(self, batch: Batch, names: Sequence[str]) -> None:
        drawn = []
        for index, pixels in enumerate(batch.pixels[:8].numpy()):
            own = batch.objects[batch.objects[:, 0] == index]
            drawn.append(draw_boxes(pixels, own[:, 2:], own[:, 1].astype(int), None, names))
        across = 4 if len(drawn) % 4 == 0 else len(drawn)
        sheet = np.vstack([np.hstack(drawn[n : n + across]) for n in range(0, len(drawn), across)])
        write_file(self.batch, encode_picture(sheet))

    def save_history(self, history: Sequence[Epoch], with_chart: bool) -> None:
        rows = [
            ["" if value is None else f"{value:.6g}" for value in vars(epoch).values()]
            for epoch in history
        ]
        write_file(
            self.history, "".join(",".join(row) + "\n" for row in [list(vars(history[0])), *rows])
        )
        if with_chart:
            plot_training(
                [epoch.loss for epoch in history], [epoch.ap50 for epoch in history], self.chart
            )
