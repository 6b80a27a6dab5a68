"""Thread helpers: the cores at hand, work in order, and settings that threads must share."""

from __future__ import annotations

import atexit
import math
import os
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Generic, TypeAlias, TypeVar

T = TypeVar("T")
R = TypeVar("R")
_Slot: TypeAlias = "SimpleQueue[tuple[R] | BaseException]"  # gets one result, or what was raised

_BATCH_PATIENCE = 0.02  # seconds that a batch waits for one more item
_READER_PATIENCE = 0.5  # seconds that stopping waits for a source, which may never come back


def usable_cores() -> int:
    """The cores that this process may use, counting affinity and a container's quota."""
    cores = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    with suppress(OSError, ValueError):
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        return min(cores, math.ceil(int(quota) / int(period)))
    return cores


def after_fork(reset: Callable[[], object]) -> None:
    """Call `reset` in each forked child, which inherits locks but not the threads holding them."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=reset)


class SharedSetting:
    """A setting of the whole process. The first thread in makes it, and the last out undoes it."""

    def __init__(self, change: Callable[[], AbstractContextManager[object]]) -> None:
        self._change, self._undo = change, ExitStack()
        self._forget_users()
        after_fork(self._forget_users)

    def _forget_users(self) -> None:
        self._lock, self._users = threading.Lock(), 0
        self._undo.close()

    @contextmanager
    def held(self) -> Iterator[None]:
        with self._lock:
            if not self._users:
                self._undo.enter_context(self._change())
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._undo.close()


class Background(Generic[R]):
    """One call on a thread of its own. Unlike an executor's, it never holds up the exit."""

    def __init__(self, function: Callable[[], R]) -> None:
        self._outcome: _Slot[R] = SimpleQueue()
        self._thread = threading.Thread(target=self._call, args=[function], daemon=True)
        self._thread.start()

    def _call(self, function: Callable[[], R]) -> None:
        try:
            self._outcome.put((function(),))
        except BaseException as error:
            self._outcome.put(error)

    def wait(self, seconds: float) -> bool:
        self._thread.join(seconds)
        return not self._thread.is_alive()

    def result(self) -> R:
        if isinstance(outcome := self._outcome.get(), BaseException):
            raise outcome
        return outcome[0]


def ordered_map(
    function: Callable[[T], R], items: Iterable[T], workers: int
) -> Generator[R, None, None]:
    """As map, on threads, a few items ahead of the caller."""
    return map_batches(lambda batch: [function(*batch)], items, workers, 1)


def map_batches(
    function: Callable[[list[T]], Sequence[R]], items: Iterable[T], workers: int, size: int
) -> Generator[R, None, None]:
    """Hand `function` up to `size` items at a time, and yield each item's result in order.

    No result waits for later items, and an exception comes after the results before it. Without
    workers, the caller's thread does it all, one item at a time.
    """
    if not workers:
        for item in items:
            yield from function([item])
        return
    pipeline = _Pipeline(function, items, workers, size)
    atexit.register(pipeline.stop)  # Python aborts if it ends while a thread is inside a decoder
    try:
        yield from pipeline.results()
    finally:
        pipeline.stop()
        atexit.unregister(pipeline.stop)


def _see_off(thread: threading.Thread) -> None:
    """Wait until a joined thread has really gone. Before Python 3.13, torch may still be freeing
    its caches there, under a lock that a child forked just then would wait for for ever.
    """
    deadline = time.monotonic() + _READER_PATIENCE
    while not thread.is_alive() and os.path.exists(f"/proc/self/task/{thread.native_id}"):
        if time.monotonic() > deadline:
            return
        time.sleep(1e-4)


class _Pipeline(Generic[T, R]):
    """One thread reads the items, so that a source that blocks holds no result back."""

    def __init__(
        self,
        function: Callable[[list[T]], Sequence[R]],
        items: Iterable[T],
        workers: int,
        size: int,
    ) -> None:
        self.function, self.size, self.stopped = function, size, False
        self.room = threading.Semaphore((workers + 2) * size)
        self.collecting = threading.Lock()
        self.waiting: SimpleQueue[tuple[T, _Slot[R]] | None] = SimpleQueue()
        self.slots: SimpleQueue[_Slot[R] | BaseException | None] = SimpleQueue()
        self.reader = threading.Thread(target=self._read, args=[items], daemon=True)
        self.workers = [threading.Thread(target=self._work, daemon=True) for _ in range(workers)]

    def results(self) -> Iterator[R]:
        for thread in (self.reader, *self.workers):
            thread.start()
        while (slot := self.slots.get()) is not None:
            outcome = slot if isinstance(slot, BaseException) else slot.get()
            if isinstance(outcome, BaseException):
                raise outcome
            self.room.release()
            yield outcome[0]

    def stop(self) -> None:
        self.stopped = True
        self.room.release()
        self.waiting.put(None)
        for thread in (*self.workers, self.reader):
            # The garbage collector may close a run on one of its own threads.
            if thread.is_alive() and thread is not threading.current_thread():
                thread.join(_READER_PATIENCE if thread is self.reader else None)
        for thread in self.workers:
            _see_off(thread)

    def _read(self, items: Iterable[T]) -> None:
        try:
            for item in items:
                slot: _Slot[R] = SimpleQueue()
                self.waiting.put((item, slot))
                self.slots.put(slot)
                self.room.acquire()
                if self.stopped:
                    break
        except BaseException as error:
            self.slots.put(error)
        self.slots.put(None)
        self.waiting.put(None)

    def _work(self) -> None:
        while (batch := self._collect()) and not self.stopped:
            try:
                results = self.function([item for item, _ in batch])
                for (_, slot), result in zip(batch, results, strict=True):
                    slot.put((result,))
            except BaseException as error:
                for _, slot in batch:
                    slot.put(error)

    def _collect(self) -> list[tuple[T, _Slot[R]]]:
        batch: list[tuple[T, _Slot[R]]] = []
        with self.collecting, suppress(Empty):
            while len(batch) < self.size:
                entry = self.waiting.get(timeout=_BATCH_PATIENCE if batch else None)
                if entry is None:
                    self.waiting.put(None)  # for the next worker
                    break
                batch.append(entry)
        return batch
