"""A run's folder, and the state of the run that its checkpoint keeps."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from darknet_py.charts import plot_training
from darknet_py.errors import DarknetError
from darknet_py.formats.files import holding, write_file
from darknet_py.formats.pictures import encode_picture
from darknet_py.formats.pt import read_pt, write_pt
from darknet_py.network import Network, parse_cfg_text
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
    seen: int = 0
    history: list[Epoch] = field(default_factory=list)

    @property
    def best(self) -> Epoch:
        return max(reversed(self.history), key=lambda epoch: epoch.merit)


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.best, self.last = path / "best.weights", path / "last.weights"
        self.cfg, self.names = path / "model.cfg", path / "model.names"
        self.checkpoint, self.history = path / "checkpoint.pt", path / "history.csv"
        self.chart, self.batch = path / "chart.png", path / "batch.jpg"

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

    def load_checkpoint(self, network: Network) -> tuple[RunState, dict[str, Any]]:
        content = read_pt(self.checkpoint, "checkpoint")
        history = [Epoch(**epoch) for epoch in content["record"].pop("history")]
        state = RunState(**content["record"], history=history)
        if parse_cfg_text(state.cfg, str(self.cfg)) != network:
            raise DarknetError(
                f"{network.path}: is not the network that {self.path} was training. "
                f"Give --cfg {self.cfg}"
            )
        return state, content["learner"]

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
