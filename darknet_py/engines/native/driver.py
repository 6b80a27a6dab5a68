"""The loop that every thread of a frame runs, without the interpreter, from stage to stage."""

from __future__ import annotations

import ctypes
import sys
from functools import cache

from darknet_py.engines.native.kernels.addressing import share
from darknet_py.engines.native.language import (
    Counter,
    Int,
    Words,
    call,
    denormals_flushed,
    loop,
    relax,
    repeat,
    when,
)
from darknet_py.engines.native.steps import Step
from darknet_py.engines.native.targets import host_family

STAGE_WORDS = 5  # its tasks, its period, the cycles of a task, and where its calls start and end
LINE_WORDS = 16  # from one counter to the next, so that no two share a pair of cache lines
_SPINS = 4000  # some 0.1 ms, after which a thread that waits starts to sleep


def drive(
    family: str,
    budget: Int,
    *,
    table: Words,
    counters: Words,
    thread: Int,
    threads: Int,
    first: Int,
    end: Int,
    sleep: Int,
    nap: Int,
) -> Int:
    """Work on the stages from `first` to `end`, and return the stage at which to go on.

    A stage has a counter of finished tasks, and one of claimed tasks for each thread's share. A
    thread does its own share first, which lies in its own cache, and then helps with the others.
    It waits only for tasks, never for a thread. It returns early once `budget` cycles are spent.
    """
    stage, left = Counter(first), Counter(budget)
    with denormals_flushed(family), repeat() as stages:
        stages.stop_if(~(stage.get() < end))
        tasks, period, cycles, calls, calls_end = (
            table[stage.get() * STAGE_WORDS + n] for n in range(STAGE_WORDS)
        )
        finished, done = counters + stage.get() * (threads + 1) * LINE_WORDS, Counter(0)
        prepared = Counter(-1)
        with loop(thread, thread + threads) as turn:
            claimed = finished + (turn % threads + 1) * LINE_WORDS
            start, stop = share(tasks, turn % threads, threads)
            # A thread that has begun gets to its last task about as soon, and has the data at hand.
            begun = claimed.latest()
            leave_it = (turn > thread) & (begun > 0) & (start + begun + 2 > stop)
            leave_it &= stage.get() > first  # after a pause, it may be this thread that had begun
            with repeat() as claims:
                claims.stop_if(leave_it)
                claims.stop_if(left.get() < 0)
                claims.stop_if(~(start + claimed.latest() < stop))
                task = start + claimed.fetch_and_add(1)
                claims.stop_if(~(task < stop))
                skipped = Counter(0)
                with when(prepared.get().equals(task // period)):
                    skipped.set(2)
                prepared.set(task // period)
                with loop(calls + skipped.get(), calls_end, 2) as position:
                    call(table[position], table + table[position + 1], task)
                done.set(done.get() + 1)
                left.set(left.get() - cycles)
        finished.fetch_and_add(done.get())
        stages.stop_if(left.get() < 0)
        spins = Counter(0)
        with repeat() as waiting:
            waiting.stop_if(~(finished.latest() < tasks))
            relax(family)
            spins.set(spins.get() + 1)
            # Sleeping frees this core for the thread that is waited for, if that has lost its own.
            with when(spins.get() > _SPINS):
                call(sleep, nap)
        stage.set(stage.get() + 1)
    return stage.get()


def driver_step() -> Step:
    names = "table", "counters", "thread", "threads", "first", "end", "sleep", "nap"
    return Step(drive, (host_family(),), dict.fromkeys(names, 0))


@cache
def sleep_arguments() -> tuple[int, int]:
    """The address of the system's sleep, and the shortest time that is worth asking it for."""
    if sys.platform == "win32":
        function, nap = ctypes.windll.kernel32.Sleep, 0
    else:
        function, nap = ctypes.CDLL(None).usleep, 20
    return ctypes.cast(function, ctypes.c_void_p).value or 0, nap
