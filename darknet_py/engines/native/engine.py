"""The native engine as a Detector sees it."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from darknet_py.arrays import Floats, Pixels
from darknet_py.decoding import likely_rows
from darknet_py.engines.base import Engine, Runtime, State, one_by_one
from darknet_py.engines.native.compiler import require_executable_memory
from darknet_py.engines.native.crew import Crew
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
        self._crews: dict[int, Crew] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.network, Weights(self._program.tensors()), self.runtime)

    def for_run(self, pictures: float) -> Engine:
        # Frames side by side never wait for each other, and hide each other's decoding.
        frames = max(int(min(self._threads, _MOST_FRAMES, pictures / 2)), 1)
        view = object.__new__(type(self))
        vars(view).update(vars(self), _per_frame=math.ceil(self._threads / frames), workers=frames)
        return view

    def forward(self, batch: Floats, state: State | None = None) -> list[Floats]:
        return self._outputs(map(entry.from_floats, batch), state)

    def outputs(self, pictures: Sequence[Pixels], fits: Sequence[Fit]) -> list[Floats]:
        return self._outputs(map(entry.from_picture, pictures, fits))

    def rows(self, pictures: Sequence[Pixels], fits: Sequence[Fit], conf: float) -> list[Floats]:
        outputs, found = self._program.plan.outputs, []
        floors = [head.objectness_floor(conf) for head in self.network.heads]
        for way_in in map(entry.from_picture, pictures, fits):
            with self._frame(way_in, floors, {}) as space:
                raws = [space.array(output.value)[0] for output in outputs]
                scores = [space.view(x.objectness)[0] if x.objectness else None for x in outputs]
                found.append(likely_rows(self.network, raws, conf, scores))
        return found

    def _outputs(self, ways_in: Iterable[entry.Entry], state: State | None = None) -> list[Floats]:
        plan = self._program.plan

        def run(way_in: entry.Entry, old: State) -> tuple[list[Floats], State]:
            # No score is at most NaN, so nothing is left out.
            with self._frame(way_in, [math.nan] * len(plan.outputs), old) as space:
                new = {key: space.array(value).copy("K") for key, value in plan.kept.items()}
                return [space.array(output.value).copy("K") for output in plan.outputs], new

        return [self.network.as_result(batch) for batch in one_by_one(run, ways_in, state)]

    @contextmanager
    def _frame(
        self, way_in: entry.Entry, floors: Sequence[float], state: State
    ) -> Iterator[Workspace]:
        """Run one frame, and lend the workspace that has its results."""
        process = os.getpid()  # a forked child has none of its parent's threads
        crew = self._crews.get(process) or self._crews.setdefault(process, Crew(self._threads))
        with crew.room:
            try:
                space = self._idle.pop()
            except IndexError:
                space = Workspace(self._program, self._threads)
            space.prepare(way_in, floors, state)
            crew.run(space, way_in, self._per_frame)
            yield space
            # After an exception it is not reused, since a helper may still be writing to it.
            self._idle.append(space)
