"""From a network to stages: which kernel does each operation, and how threads share the work."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from darknet_py.engines.native.fusing import Operation, fuse
from darknet_py.engines.native.kernels import (
    depthwise,
    direct,
    elementwise,
    entry,
    pooling,
    tiling,
    winograd_stage,
)
from darknet_py.engines.native.kernels.addressing import Bands, Lists
from darknet_py.engines.native.layout import Job, Layout, Map
from darknet_py.engines.native.packing import Panels
from darknet_py.engines.native.recording import (
    Convolve,
    InNumpy,
    Join,
    Pool,
    Recall,
    Resample,
    Value,
    record,
)
from darknet_py.engines.native.steps import Buffer, Stage, Step, divide_up, round_up
from darknet_py.engines.native.targets import Target
from darknet_py.layers import Head
from darknet_py.network import Network
from darknet_py.weights import Tensors

_TASK_CYCLES = 60_000  # long enough to hide the claim, and short enough to end a stage evenly
_CHAIN_WEIGHTS = 50_000  # floats that each task of a chain may read again from the second cache
_BAND_INPUTS = 100_000  # floats of input that stay in that cache while the panels go by


@dataclass(eq=False)
class Interlude(Stage):
    """An operation in NumPy, between two stages of kernels."""

    value: Value | None = None


class Piece(NamedTuple):
    """Work that can be cut into bands of the result's rows."""

    result: Map
    cycles: float
    weights: int
    is_pointwise: bool  # a pixel needs the same pixel of its sources, and no other
    step: Callable[[Bands], Step]


class Output(NamedTuple):
    value: Value
    objectness: Map | None = None  # if the value is computed only where this passes the floor
    floor: Buffer | None = None


class Plan:
    """The first two stages are the two ways in, of which a frame takes one."""

    def __init__(
        self, network: Network, tensors: Mapping[int, Tensors], target: Target, threads: int
    ) -> None:
        self.target, self.threads = target, threads
        self.stages: list[Stage] = []
        self._panels: dict[object, Panels] = {}
        self.zeros = Buffer(target.lanes, "engine")
        self._lists, self._chain = Lists(), list[Piece]()

        picture, results, self.kept = record(network, tensors)
        operations = fuse([*results, *self.kept.values()])
        self._last_xnor = network.last_xnor
        self._tilings = {one.result: self._choose_tiling(one) for one in operations}
        self.layout = Layout(operations, self._borders(operations), target)
        self.picture = self.layout[picture]
        self._heads = _heads_to_gate(network, [*results, *self.kept.values()], operations)
        self._gates: dict[Value, Output] = {}
        self._enter()
        for operation in operations:
            self._add(operation)
        self._end_chain()
        self.panels = list(self._panels.values())
        self.outputs = [self._gates.get(value) or Output(value) for value in results]

    def _choose_tiling(self, operation: Operation) -> tiling.Tiling | None:
        origin = operation.origin
        if not (origin and isinstance(origin.action, Convolve)):
            return None
        one, size = origin.action.convolution, (origin.shape[2], origin.shape[3])
        # Winograd's method rounds too coarsely for values whose signs are taken.
        is_delicate = self._last_xnor is not None and origin.action.owner <= self._last_xnor
        if is_delicate or not tiling.suits(one):
            return None
        return tiling.choose_tiling(one, size, operation.halved, self.target, self.threads)

    def _borders(self, operations: Sequence[Operation]) -> dict[Value, int]:
        borders: dict[Value, int] = {}
        for operation in operations:
            origin = operation.origin
            if (
                origin
                and isinstance(origin.action, Convolve)
                and not self._tilings[operation.result]
            ):
                (source,), padding = origin.inputs, origin.action.convolution.window.padding
                borders[source] = max(borders.get(source, 0), padding)
        return borders

    def _tasks(self, cycles: float, most: int) -> int:
        return min(round_up(math.ceil(cycles / _TASK_CYCLES) or 1, self.threads), most)

    def _enter(self) -> None:
        picture = self.picture
        cycles = 4 * picture.height * picture.width
        tasks = self._tasks(cycles, picture.height)
        steps = entry.steps(picture, tasks, self.target)
        self.stages += [Stage(tasks, [step], cycles) for step in steps]

    def _add(self, operation: Operation) -> None:
        origin, layout = operation.origin, self.layout
        action = origin.action if origin else None
        sources = [layout[x] for x in operation.sources]
        job = Job(layout[operation.result], sources, operation.formula, operation.halved)
        if isinstance(action, Convolve):
            self._convolve(action, job, operation.result)
        elif isinstance(action, Pool):
            cycles = pooling.cycles(job, action, self.target)
            step = partial(pooling.step, job, action, self.target)
            self._append(Piece(job.result, cycles, 0, False, lambda bands: step(bands.bands)))
        elif action is None or isinstance(action, Resample):
            self._evaluate(job, action)
        elif isinstance(action, Join):
            for part, first in layout.copies[operation.result]:
                self._evaluate(Job(job.result.part(first, part.shape[1]), [layout[part]]), None)
        elif isinstance(action, InNumpy | Recall):
            self._end_chain()
            buffers = [one.buffer for one in (*sources, job.result)]
            self.stages.append(Interlude(0, [], 0, buffers, value=operation.result))

    def _evaluate(self, job: Job, resample: Resample | None) -> None:
        step = partial(elementwise.step, job, resample, self.target, self._lists)
        self._append(Piece(job.result, elementwise.cycles(job, self.target), 0, not resample, step))

    def _convolve(self, source: Convolve, job: Job, result: Value) -> None:
        one, target = source.convolution, self.target
        if chosen := self._tilings[result]:
            self._end_chain()
            panels = self._keep(winograd_stage.panels_for(source, chosen))
            self.stages.append(winograd_stage.stage(job, panels, chosen, target, self.zeros))
        elif depthwise.suits(one):
            lanes = target.lanes_for(one.filters)
            panels = self._keep(Panels(source, lanes, lanes, depthwise=True))
            step = partial(depthwise.step, job, panels)
            cycles = depthwise.cycles(job, panels)
            self._append(Piece(job.result, cycles, 0, False, lambda bands: step(bands.bands)))
        elif head := self._heads.get(result):
            self._direct(source, job, gate=self._gate(source, job, result, head))
        else:
            self._direct(source, job)

    def _gate(self, source: Convolve, job: Job, result: Value, head: Head) -> tuple[Job, Buffer]:
        """Compute a head's objectness alone, so that the rest can be left out where it is low."""
        anchors, lanes = len(head.used_anchors), self.target.lanes_for(len(head.used_anchors))
        height, width = job.result.height, job.result.width
        scores = Map(Buffer(height * width * lanes), anchors, height, width, lanes)
        # The lanes to spare repeat the last anchor.
        chosen = np.minimum(np.arange(lanes), anchors - 1) * head.entries + head.objectness_entry
        gate, floor = replace(job, result=scores), Buffer(lanes)
        self._direct(source, gate, chosen=chosen)
        self._gates[result] = Output(result, scores, floor)
        return gate, floor

    def _direct(
        self,
        source: Convolve,
        job: Job,
        chosen: np.ndarray | None = None,
        gate: tuple[Job, Buffer] | None = None,
    ) -> None:
        one, result = source.convolution, job.result
        block = direct.choose_block(self.target, result.channels, one.window.groups, job.halved)
        panels = self._keep(Panels(source, block.filters, block.lanes, chosen=chosen))
        cycles = direct.cycles(job, panels, block)
        step = partial(direct.step, job, panels, block, self._lists, gate=gate)
        if panels.kernel.size <= _CHAIN_WEIGHTS and result.height >= self.threads:
            is_pointwise = (one.size, one.window.stride, one.window.padding) == (1, (1, 1), 0)
            is_pointwise &= not job.halved
            self._append(Piece(result, cycles, panels.kernel.size, is_pointwise, step))
            return
        self._end_chain()
        inputs = job.sources[0]
        blocks = divide_up(result.height * result.width, block.rows)
        tasks = self._tasks(cycles, blocks * panels.count)
        # Each band reads all the weights, so there are only as many as the cache or threads need.
        bands = divide_up(inputs.height * inputs.width * inputs.channels, _BAND_INPUTS)
        bands = max(bands, divide_up(min(tasks, 4 * self.threads), panels.count))
        bands = min(bands if bands == 1 else round_up(bands, self.threads), blocks)
        splits = panels.count if tasks > bands else 1
        steps = [step(Bands(result.height, result.width, bands, whole_rows=False), splits)]
        self.stages.append(Stage(bands * splits, steps, cycles))

    def _keep(self, panels: Panels) -> Panels:
        """Layers that share their weights share the packed ones too, if they read them alike."""
        return self._panels.setdefault(panels.identity, panels)

    def _append(self, piece: Piece) -> None:
        """A piece joins the one before it if it can. A band then goes through both while hot."""
        chain = self._chain
        fits = sum(one.weights for one in (*chain, piece)) <= _CHAIN_WEIGHTS
        if not (chain and fits and piece.is_pointwise and _size(piece) == _size(chain[0])):
            self._end_chain()
        self._chain.append(piece)

    def _end_chain(self) -> None:
        chain, self._chain = self._chain, []
        if chain:
            cycles, (height, width) = sum(piece.cycles for piece in chain), _size(chain[0])
            bands = Bands(height, width, self._tasks(cycles, height))
            self.stages.append(Stage(bands.bands, [piece.step(bands) for piece in chain], cycles))


def _size(piece: Piece) -> tuple[int, int]:
    return piece.result.height, piece.result.width


def _heads_to_gate(
    network: Network, results: Sequence[Value], operations: Sequence[Operation]
) -> dict[Value, Head]:
    """The heads that are the sole reader of a convolution, most of which is class scores."""
    read = {x for one in operations for x in one.sources}
    plain = {
        one.result
        for one in operations
        if one.origin and isinstance(one.origin.action, Convolve)
        if one.origin.action.convolution.window.groups == 1 and not (one.operands or one.halved)
    }
    return {
        value: head
        for head, value in zip(network.heads, results, strict=False)
        if value in plain - read and results.count(value) == 1
        if head.reads_by_cell and len(head.used_anchors) <= 4 and head.channels >= 32
    }
