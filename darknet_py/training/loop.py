"""The training run: epochs, validation, checkpoints and the clock."""

from __future__ import annotations

import math
import time
from contextlib import closing, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

import numpy as np
import torch

from darknet_py.detection.detector import Detector
from darknet_py.errors import DarknetError, TooManyCandidates
from darknet_py.formats.names import DataFile
from darknet_py.formats.weights import Header
from darknet_py.graph.module import DarknetGraph
from darknet_py.loading import class_names, open_cfg
from darknet_py.scoring import EVAL_CONF, score
from darknet_py.training import start
from darknet_py.training.data import Loader, TrainingSet, read_split
from darknet_py.training.learner import Learner, default_batch
from darknet_py.training.run import Epoch, RunFolder, RunState
from darknet_py.training.team import Team, join_team
from darknet_py.weights import Weights, write_weights

_DEFAULT_EPOCHS = 100
_FEWEST_STEPS = 2000  # by default; a small data set gets more epochs
_MOSAIC_UNTIL = 0.85  # the end of a run sees pictures as they will really come
_VALIDATION_SHARE = 0.06  # of the time


@dataclass(frozen=True)
class Job:
    cfg: Path
    data: Path
    out: Path
    weights: Path | None = None
    epochs: int | None = None
    minutes: float | None = None
    resume: bool = False
    batch: int | None = None
    freeze: int | None = None
    device: str = "auto"
    seed: int = 0
    cache: float = 2  # GiB


class Listener(Protocol):
    def note(self, text: str) -> None: ...
    def step(self, progress: float, seconds_left: float) -> None: ...
    def epoch(self, epoch: Epoch, seconds_left: float) -> None: ...


def train(job: Job, listener: Listener) -> RunState | None:
    """Train to the end. Under torchrun, only the leader reports and returns the state."""
    began, folder = time.monotonic(), RunFolder(job.out)
    with join_team(job.device) as team:
        trainer = Trainer(job, folder, team, listener)
        with closing(trainer.loader), folder.claimed(job.resume) if team.leads else nullcontext():
            trainer.run(began)
        return trainer.state if team.leads else None


class Trainer:
    def __init__(self, job: Job, folder: RunFolder, team: Team, listener: Listener) -> None:
        self.job, self.folder, self.team, self.listener = job, folder, team, listener
        self.source = open_cfg(job.cfg)
        self.network = start.trainable(self.source)
        data = DataFile.read(job.data)
        self.names = class_names(self.network, data.names_path() if data.has("names") else None)
        samples, self.validation = read_split(data, self.network.classes)
        self.set = TrainingSet(samples, self.network)
        self._note(
            f"Checking {len(samples):,} pictures to train on, "
            f"and {len(self.validation):,} to validate on."
        )
        self.set.check(self.validation, job.cache * 2**30)
        self.loader = Loader(self.set, team.device)
        self.progress = self._validation_seconds = self._validated_at = 0.0

    def run(self, began: float) -> None:
        self._prepare()
        state = self.state
        self._origin = began - (state.history[-1].seconds if state.history else 0)
        (self.progress,) = self.team.mean(self._progress(len(state.history)))
        self._pace = time.monotonic(), self.progress
        while self.progress < 1 or not state.history:
            epoch = self._train_epoch()
            state.history.append(epoch)
            if self.team.leads:
                self._finish_epoch(epoch)
        if self.team.leads and state.history[-1].ap50 is None:  # resumed with no time left
            self._finish_epoch(state.history[-1])

    def _note(self, text: str) -> None:
        if self.team.leads:
            self.listener.note(text)

    def _prepare(self) -> None:
        job, folder, team = self.job, self.folder, self.team
        torch.manual_seed(job.seed)
        graph = DarknetGraph(self.network)
        resumes = team.leads and job.resume and folder.checkpoint.exists()
        saved = team.leaders(folder.load_checkpoint(self.network) if resumes else None)
        self.state = state = saved[0] if saved else team.leaders(self._begin(graph))
        if job.epochs or job.minutes:
            state.epochs, state.minutes = job.epochs, job.minutes
        state.batch = job.batch or state.batch
        self.learner = Learner(graph, state.taken, state.frozen, team)
        if saved:
            self.learner.restore(saved[1])
            self._note(f"Resuming after epoch {len(state.history)}.")
        length = f"{state.minutes:g} minutes" if state.minutes else f"{state.epochs} epochs"
        precision = self.learner.precision
        self._note(
            f"Training for {length} on {team.size} x {team.device}, in {precision}, "
            f"batch {state.batch}."
        )
        if team.leads:
            folder.save_checkpoint(state, self.learner.state())
            folder.save_model(self.network, self.names)
            first = self.set.orders(state.seed, 0, state.batch, mosaic=True)[0]
            folder.save_batch(self.set.batch(first), self.names)

    def _begin(self, graph: DarknetGraph) -> RunState:
        job, network, device = self.job, self.network, self.team.device
        taken = start.initialise(graph, self.source, job.weights)
        frozen = (
            start.layers_to_freeze(network, taken, device.type == "cpu")
            if job.freeze is None
            else job.freeze
        )
        if frozen >= network.heads[-1].index:
            raise DarknetError(
                f"Freezing {frozen} layers of {network.path} leaves nothing to train."
            )
        stored = [node.layer.index for node in network.nodes if node.own_blobs]
        new = start.spans(set(stored) - set(taken), stored)
        origin = f"Layers taken from {job.weights}: {start.spans(taken, stored)}. New: {new}."
        self._note(
            (origin if job.weights else "No --weights were given, so every layer is new.")
            + f" Frozen: {start.spans(range(frozen), range(frozen))}."
        )
        batch = job.batch or default_batch(network, device, len(self.set.samples))
        epochs = max(_DEFAULT_EPOCHS, _FEWEST_STEPS // self.set.steps(batch * self.team.size))
        return RunState(network.to_cfg(), job.seed, batch, taken, frozen, epochs, None)

    def _progress(self, epochs: float) -> float:
        if self.state.minutes is None:
            return epochs / (self.state.epochs or 1)
        # The last validation has to fit in too.
        return (time.monotonic() - self._origin + self._validation_seconds) / (
            60 * self.state.minutes
        )

    @property
    def _seconds_left(self) -> float:
        since, done = self._pace
        return (
            max(1 - self.progress, 0) * (time.monotonic() - since) / max(self.progress - done, 1e-9)
        )

    def _train_epoch(self) -> Epoch:
        state, team, began = self.state, self.team, time.monotonic()
        number, pictures = len(state.history), state.batch * team.size
        mosaic = self.progress < _MOSAIC_UNTIL
        orders = self.set.orders(state.seed, number, state.batch, mosaic, team.rank, team.size)
        losses = []
        for step, batch in enumerate(self.loader.batches(orders), 1):
            loss = self.learner.step(batch, min(self.progress, 1))
            loss, self.progress = team.mean(loss, self._progress(number + step / len(orders)))
            if not math.isfinite(loss):
                raise self._diverged(number + 1)
            losses.append(loss)
            state.seen += pictures
            if team.leads:
                self.listener.step(self.progress, self._seconds_left)
            if self.progress >= 1:
                break
        now = time.monotonic()
        return Epoch(
            number + 1,
            now - self._origin,
            sum(losses) / len(losses),
            len(losses) * pictures / (now - began),
        )

    def _diverged(self, epoch: int) -> DarknetError:
        kept = (
            f"{self.folder.last} holds the last good weights."
            if epoch > 1
            else "No epoch was finished."
        )
        return DarknetError(
            f"Training stopped in epoch {epoch}, because the loss became NaN. {kept} "
            "Check the starting weights and the anchors, or try a larger --batch."
        )

    def _finish_epoch(self, epoch: Epoch) -> None:
        state, folder = self.state, self.folder
        weights = replace(self.learner.average.get_weights(), header=Header(seen=state.seen))
        if not all(
            np.isfinite(t).all() for tensors in weights.tensors.values() for t in tensors.values()
        ):
            raise self._diverged(epoch.number)
        began = time.monotonic()
        due = (
            self.progress >= 1
            or (began - self._validated_at) * _VALIDATION_SHARE >= self._validation_seconds
        )
        if due:
            epoch.ap50, epoch.ap = self._validate(weights)
            if state.best is epoch:
                write_weights(self.network, weights, folder.best)
        write_weights(self.network, weights, folder.last)
        folder.save_checkpoint(state, self.learner.state())
        folder.save_history(state.history, with_chart=due)
        if due:
            self._validated_at = time.monotonic()
            self._validation_seconds = self._validated_at - began
        self.listener.epoch(epoch, self._seconds_left)

    def _validate(self, weights: Weights) -> tuple[float, float]:
        detector = Detector(self.network, weights, self.names, device=str(self.team.device))
        try:
            scores = score(
                self.validation, detector.stream([s.frame for s in self.validation], EVAL_CONF)
            )
        except TooManyCandidates:  # a young model may fire everywhere
            return 0, 0
        return scores.ap50, scores.ap
