"""The training run: epochs, validation, checkpoints and the clock."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from contextlib import closing, nullcontext
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from darknet_py.datasets.classes import listing
from darknet_py.datasets.opening import DataSet
from darknet_py.datasets.splitting import read_for_training, summary
from darknet_py.errors import DarknetError, plural
from darknet_py.extras import require
from darknet_py.formats.weights import Header
from darknet_py.graph.module import DarknetGraph
from darknet_py.outputs.writer import DEFAULT_FOLDER
from darknet_py.report.page import write_report
from darknet_py.scoring.scores import Scores
from darknet_py.training import start
from darknet_py.training.data import Loader, TrainingSet
from darknet_py.training.job import Job
from darknet_py.training.learner import Learner, default_batch
from darknet_py.training.recipe import unused_keys
from darknet_py.training.reporting import Reporter
from darknet_py.training.run import Epoch, Run, RunFolder, RunState, digest_of
from darknet_py.training.team import Team, join_team
from darknet_py.training.validation import validate
from darknet_py.weights import Weights, read_weights, write_weights

_DEFAULT_EPOCHS = 100
_FEWEST_STEPS = 2000  # by default; a small data set gets more epochs
_MOSAIC_UNTIL = 0.85  # the end of a run sees pictures as they will really come
_VALIDATION_SHARE = 0.06  # of the time


def run_job(job: Job, note: Callable[[str], object] | None) -> Run:
    """Train to the end. Under torchrun, only the leader reports."""
    require("matplotlib")  # now, and not after the first epoch
    began, folder = time.monotonic(), RunFolder(job.out)
    with (
        join_team(job.device) as team,
        closing(Reporter(note if team.leads else None)) as reporter,
        torch.random.fork_rng([]),
    ):
        trainer = Trainer(job, folder, team, reporter)
        with closing(trainer.loader), folder.claimed(job.resume) if team.leads else nullcontext():
            trainer.run(began)
        return folder.result(trainer.names, trainer.state if team.leads else None)


class Trainer:
    def __init__(self, job: Job, folder: RunFolder, team: Team, reporter: Reporter) -> None:
        self.job, self.folder, self.team, self.reporter = job, folder, team, reporter
        dataset = DataSet(job.data, job.images, skip=[job.out, DEFAULT_FOLDER])
        self.source, self.names = job.network_and_names(dataset)
        self.network = start.trainable(self.source)
        samples, self.validation = read_for_training(dataset, self.names)
        reporter.note(summary("Training set", samples, self.names))
        reporter.note(summary("Validation set", self.validation, self.names))
        self._digest = digest_of(samples, self.validation)
        self.set = TrainingSet(samples, self.network)
        self.set.check(self.validation, job.cache * 2**30)
        self.loader = Loader(self.set, team.device)
        self.progress = self._validation_seconds = self._validated_at = 0.0
        self._best_scores: Scores | None = None

    def run(self, began: float) -> None:
        self._prepare()
        state, team = self.state, self.team
        self._origin = began - (state.history[-1].seconds if state.history else 0)
        (self.progress,) = team.mean(self._progress(len(state.history)))
        self._pace = time.monotonic(), self.progress
        is_scored = bool(state.history) and state.history[-1].ap50 is not None
        if state.finished or (self.progress >= 1 and is_scored):
            self.reporter.note(
                f"{self.folder.path}: this run has finished, after "
                f"{plural(len(state.history), 'epoch')}. To train for longer, give a larger "
                "--epochs or --minutes."
            )
        else:
            self._train()
        if team.leads and self.folder.best.is_file():
            self._write_report()

    def _train(self) -> None:
        state, team = self.state, self.team
        length = (
            f"{state.minutes:g} minutes" if state.minutes else plural(state.epochs or 0, "epoch")
        )
        self.reporter.note(
            f"Training for {length} on {team.size} x {team.device}, in {self.learner.precision}, "
            f"batch {state.batch}."
        )
        while self.progress < 1 or not state.history:
            epoch = self._train_epoch()
            state.history.append(epoch)
            if team.leads:
                self._finish_epoch(epoch)
            team.wait()
        if team.leads and state.history[-1].ap50 is None:  # resumed with no time left
            self._finish_epoch(state.history[-1])

    def _prepare(self) -> None:
        job, folder, team = self.job, self.folder, self.team
        torch.default_generator.manual_seed(job.seed)
        graph = DarknetGraph(self.network)
        state, learnt = team.leaders(lambda: self._resume_or_begin(graph))
        self.state = state
        if (job.epochs or job.minutes) and (job.epochs, job.minutes) != (
            state.epochs,
            state.minutes,
        ):
            state.epochs, state.minutes, state.finished = job.epochs, job.minutes, False
        state.batch = job.batch or state.batch
        state.lr = state.lr if job.lr is None else job.lr
        self.learner = Learner(graph, state.taken, state.frozen, team, state.lr)
        if learnt:
            self.learner.restore(learnt)
            self.reporter.note(f"Resuming after epoch {len(state.history)}.")
        if unused := unused_keys(self.network):
            self.reporter.note(unused)
        if team.leads:
            folder.save_checkpoint(state, self.learner.state())
            folder.save_model(self.network, self.names)
            first = self.set.orders(state.seed, 0, state.batch, mosaic=True)[0]
            folder.save_batch(self.set.batch(first), self.names)
        team.wait()

    def _resume_or_begin(self, graph: DarknetGraph) -> tuple[RunState, dict[str, Any]]:
        if self.job.resume and self.folder.checkpoint.exists():
            return self.folder.load_checkpoint(self.network, self.names, self._digest)
        return self._begin(graph), {}

    def _begin(self, graph: DarknetGraph) -> RunState:
        job, network, device = self.job, self.network, self.team.device
        weights = job.starting_weights()
        taken, known = start.initialise(graph, self.source, weights, self.names)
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
        origin = f"Pretrained layers, from {weights}: {start.spans(taken, stored)}. New: {new}."
        self.reporter.note(
            (origin if weights else "No --weights were given, so every layer is new.")
            + f" Frozen: {start.spans(range(frozen), range(frozen))}."
            + f" The heads keep their weights for {listing(known)}." * bool(known)
        )
        batch = job.batch or default_batch(network, device, len(self.set.samples))
        epochs = max(_DEFAULT_EPOCHS, _FEWEST_STEPS // self.set.steps(batch * self.team.size))
        about = network.to_cfg(), job.seed, batch, taken, frozen
        return RunState(*about, epochs, None, list(self.names), self._digest)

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
            self.reporter.step(self.progress, self._seconds_left)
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
            "Check the starting weights and the anchors, or try a lower --lr or a larger --batch."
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
            scores = self._validate(weights)
            epoch.ap50, epoch.ap = scores.ap50, scores.ap
            if state.best is epoch:
                write_weights(self.network, weights, folder.best)
                self._best_scores = scores
        write_weights(self.network, weights, folder.last)
        state.finished = self.progress >= 1
        folder.save_checkpoint(state, self.learner.state())
        folder.save_history(state.history, with_chart=due)
        if due:
            self._validated_at = time.monotonic()
            self._validation_seconds = self._validated_at - began
        self.reporter.epoch(epoch, self._seconds_left)

    def _validate(self, weights: Weights) -> Scores:
        return validate(self.network, weights, self.names, self.validation, self.team.device)

    def _write_report(self) -> None:
        scores = self._best_scores or self._validate(read_weights(self.network, self.folder.best))
        about = {
            "Weights": f"{self.folder.best}, of epoch {self.state.best.number}",
            "Network": f"{self.folder.cfg}, at {self.network.width}x{self.network.height}",
            "Data set": f"{self.job.data}, its validation images",
        }
        write_report(self.folder.report, scores, about)
