"""The one run loop: examine frames side by side, pass them in order, and finish each."""

from __future__ import annotations

from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Generic, TypeAlias, TypeVar

from darknet_py.errors import DarknetError
from darknet_py.sources.feed import Feed
from darknet_py.sources.frames import Frame
from darknet_py.threads import map_batches, ordered_map

R = TypeVar("R")
T = TypeVar("T")
_Outcome: TypeAlias = "tuple[Frame, R] | DarknetError"


@dataclass(frozen=True)
class Examiner(Generic[R]):
    """Gives each frame its result or its error. Anything that it raises ends the run."""

    examine: Callable[[Sequence[Frame]], Sequence[R | DarknetError]]
    workers: int = 0  # threads that may call it at once; none leaves it to the caller's
    batch: int = 1


def run_frames(
    feed: Feed,
    examiner: Examiner[R],
    finish: Callable[[Frame, R], T],
    *,
    in_order: Callable[[Frame, R], R] = lambda frame, result: result,
    finishers: int = 0,
) -> Generator[T | DarknetError, None, None]:
    """Yield each frame's finished result as soon as it is ready. An error keeps its place.

    `in_order` sees the frames one at a time, in their order, and so may keep state. A slow
    `finish`, such as drawing, gets `finishers` threads.
    """

    def examine(entries: list[Frame | DarknetError]) -> list[_Outcome[R]]:
        frames = [entry for entry in entries if isinstance(entry, Frame)]
        results = iter(examiner.examine(frames) if frames else ())
        return [x if isinstance(x, DarknetError) else _paired(x, next(results)) for x in entries]

    def step(outcome: _Outcome[R]) -> _Outcome[R]:
        return outcome if isinstance(outcome, DarknetError) else (outcome[0], in_order(*outcome))

    def finished(outcome: _Outcome[R]) -> T | DarknetError:
        try:
            return outcome if isinstance(outcome, DarknetError) else finish(*outcome)
        except DarknetError as error:
            return error

    workers = examiner.workers * feed.reads_ahead
    with closing(map_batches(examine, feed, workers, examiner.batch)) as examined:
        yield from ordered_map(finished, map(step, examined), finishers * feed.reads_ahead)


def _paired(frame: Frame, result: R | DarknetError) -> _Outcome[R]:
    return result if isinstance(result, DarknetError) else (frame, result)
