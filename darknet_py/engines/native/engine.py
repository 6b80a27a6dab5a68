"""The native engine as a Detector sees it."""

from __future__ import annotations

import math
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from darknet_py.arrays import Floats, Pixels
from darknet_py.decoding import likely_rows
from darknet_py.engines.base import Engine, Runtime
from darknet_py.engines.native.compiler import require_executable_memory
from darknet_py.engines.native.crew import Crew, Pass
from darknet_py.engines.native.kernels import entry
from darknet_py.engines.native.planning import Plan
from darknet_py.engines.native.program import Program, Workspace
from darknet_py.engines.native.targets import choose_target
from darknet_py.fitting import Fit
from darknet_py.network import Network
from darknet_py.threads import usable_cores
from darknet_py.weights import Weights

# Each frame in flight has its own activations, and reads all the weights for itself.
_MOST_FRAMES = 8


def fast_precisions(device: str) -> list[str]:
    return []


def open_engine(network: Network, weights: Weights, runtime: Runtime) -> Engine:
    return NativeEngine(network, weights, runtime)


class NativeEngine(Engine):
    def __init__(self, network: Network, weights: Weights, runtime: Runtime) -> None:
        require_executable_memory()
        self.network, self.runtime = network, runtime
        # More threads than cores could only wait for each other.
        self._threads = self._per_frame = min(runtime.threads or usable_cores(), usable_cores())
        plan = Plan(network, weights.tensors, choose_target(), self._threads)
        self._program = Program(plan, weights.tensors)
        self._idle: list[Workspace] = []
        self._running: dict[int, set[Pass]] = defaultdict(set)  # by process, in case of a fork
        self._crews: dict[int, Crew] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.network, Weights(self._program.tensors()), self.runtime)

    def for_run(self, pictures: float) -> Engine:
        # Frames side by side never wait for each other, and hide each other's decoding.
        frames = max(int(min(self._threads, _MOST_FRAMES, pictures / 2)), 1)
        view = object.__new__(type(self))
        vars(view).update(vars(self), _per_frame=math.ceil(self._threads / frames), workers=frames)
        return view

    def forward(self, batch: Floats) -> list[Floats]:
        return self._collect(self._from_floats(image) for image in batch)

    def outputs(self, pictures: Sequence[Pixels], fits: Sequence[Fit]) -> list[Floats]:
        return self._collect(map(self._from_picture, pictures, fits))

    def rows(self, pictures: Sequence[Pixels], fits: Sequence[Fit], conf: float) -> list[Floats]:
        outputs, found = self._program.plan.outputs, []
        for pixels, fit in zip(pictures, fits, strict=True):
            with self._from_picture(pixels, fit, conf) as space:
                raws = [space.array(output.value)[0] for output in outputs]
                scores = [space.view(x.objectness)[0] if x.objectness else None for x in outputs]
                found.append(likely_rows(self.network, raws, conf, scores))
        return found

    def _collect(self, frames: Any) -> list[Floats]:
        each = []
        for frame in frames:
            with frame as space:
                each.append(
                    [space.array(one.value).copy("K") for one in self._program.plan.outputs]
                )
        outputs = each[0] if len(each) == 1 else map(np.concatenate, zip(*each, strict=True))
        return [self.network.as_result(output) for output in outputs]

    def _from_floats(self, image: Floats, conf: float | None = None) -> Any:
        image = np.require(image, np.float32, ["ALIGNED"])
        return self._frame(0, entry.floats_arguments(image), image, conf)

    def _from_picture(self, pixels: Pixels, fit: Fit, conf: float | None = None) -> Any:
        if not entry.can_fit(pixels):
            return self._from_floats(fit.apply(pixels), conf)
        return self._frame(1, *entry.bytes_arguments(pixels, fit), conf)

    @contextmanager
    def _frame(
        self, way_in: int, arguments: list[int], keep: Any, conf: float | None
    ) -> Iterator[Workspace]:
        """Run one frame, and lend the workspace that has its results."""
        program, plan = self._program, self._program.plan
        try:
            space = self._idle.pop()
        except IndexError:
            space = Workspace(program, self._threads)
        if plan.picture.channels > entry.MOST_CHANNELS:
            space.view(plan.picture)[0] = keep
        else:
            start = program.first_arguments[way_in]
            space.tables[:, start : start + len(arguments)] = arguments
        for head, output in zip(self.network.heads, plan.outputs, strict=False):
            if output.floor:  # no score is at most NaN, so then nothing is left out
                floor = math.nan if conf is None else head.objectness_floor(conf)
                space.memory(output.floor).fill(floor)

        process = os.getpid()
        running = self._running[process]
        threads = max(min(self._per_frame, self._threads // (len(running) + 1)), 1)
        if threads > 1 and process not in self._crews:
            self._crews[process] = Crew(self._threads - 1)
        running.add(frame := Pass(space, threads, keep))
        try:
            frame.run(way_in, self._crews.get(process))
        finally:
            running.remove(frame)
        yield space
        # After an exception it is not reused, since a helper may still be writing to it.
        self._idle.append(space)
