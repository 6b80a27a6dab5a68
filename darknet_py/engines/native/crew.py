"""Running one frame: the caller's thread, and helpers that sleep between frames."""

from __future__ import annotations

import ctypes
import threading
import weakref
from collections.abc import Callable
from functools import partial
from queue import SimpleQueue

import numpy as np

from darknet_py.engines.native.driver import LINE_WORDS, sleep_arguments
from darknet_py.engines.native.kernels.entry import Entry
from darknet_py.engines.native.planning import Interlude
from darknet_py.engines.native.program import Workspace
from darknet_py.engines.native.recording import InNumpy, Recall
from darknet_py.threads import usable_cores

_SLICE_CYCLES = 500_000_000  # then the interpreter gets a turn, and with it Ctrl-C
_ALL = 2**48  # more tasks than any stage has
_Words = ctypes.c_int64 * 8


class Crew:
    """The threads of one engine in one process. Its helpers end with it."""

    def __init__(self, size: int) -> None:
        self._size = size
        # More frames than cores would take memory and gain nothing, so further callers wait.
        self.room = threading.Semaphore(usable_cores())
        self._passes: set[_Pass] = set()
        self._jobs: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        for _ in range(size - 1):
            threading.Thread(target=_serve, args=[self._jobs], daemon=True).start()
        weakref.finalize(self, self._jobs.put, None)

    def run(self, workspace: Workspace, way_in: Entry, most: int) -> None:
        """Run a frame on up to `most` threads. Callers at the same time share the helpers out."""
        threads = max(min(most, self._size // (len(self._passes) + 1)), 1)
        frame = _Pass(workspace, way_in, threads, self._jobs.put)
        try:
            self._passes.add(frame)
            frame.run()
        finally:
            self._passes.discard(frame)


def _serve(jobs: SimpleQueue[Callable[[], None] | None]) -> None:
    while job := jobs.get():
        job()
        del job  # it holds a workspace and a picture
    jobs.put(None)


class _Pass:
    """One frame's way through the stages. It keeps alive all that its threads can reach."""

    def __init__(
        self,
        workspace: Workspace,
        way_in: Entry,
        threads: int,
        submit: Callable[[Callable[[], None]], None],
    ) -> None:
        self._workspace, self._way_in = workspace, way_in
        self._threads, self._submit = threads, submit
        self._stages = workspace.program.plan.stages
        # They are new for each frame, so that a helper that wakes too late finds all work done.
        self._counters = np.zeros((len(self._stages), threads + 1, LINE_WORDS), np.int64)
        self._address = self._counters.ctypes.data

    def run(self) -> None:
        self._counters[1 - self._way_in.stage] = _ALL
        first = 0
        try:
            for interlude in self._workspace.program.interludes:
                self._share(first, interlude + 1)
                self._in_numpy(self._stages[interlude])
                first = interlude + 1
            self._share(first, len(self._stages))
        except BaseException:
            self._counters[:] = _ALL  # calls the helpers off
            raise

    def _share(self, first: int, end: int) -> None:
        if any(stage.tasks > 1 for stage in self._stages[first:end]):
            for thread in range(1, self._threads):
                self._submit(partial(self._work, thread, first, end))
        self._work(0, first, end)

    def _work(self, thread: int, stage: int, end: int) -> None:
        fixed = self._workspace.table_addresses[thread], self._address, thread, self._threads
        while stage < end:
            words = _Words(*fixed, stage, end, *sleep_arguments())
            stage = self._workspace.program.drive(words, _SLICE_CYCLES)

    def _in_numpy(self, stage: object) -> None:
        assert isinstance(stage, Interlude) and stage.value
        value, array = stage.value, self._workspace.array
        if isinstance(value.action, Recall):
            array(value)[...] = self._workspace.state.get(value.action.key, 0)
            return
        assert isinstance(value.action, InNumpy)
        with np.errstate(all="ignore"):
            array(value)[...] = value.action.function(*map(array, value.inputs))
