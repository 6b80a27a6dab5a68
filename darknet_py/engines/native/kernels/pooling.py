"""The maximum or the mean of each window. What lies outside the map does not count."""

from __future__ import annotations

import math
from typing import NamedTuple

from darknet_py.engines.native.kernels.addressing import Plane, share
from darknet_py.engines.native.language import Int, Variable, Vector, loop
from darknet_py.engines.native.layout import Job, padded
from darknet_py.engines.native.recording import Pool
from darknet_py.engines.native.steps import Argument, Step
from darknet_py.engines.native.targets import Target


class Axis(NamedTuple):
    windows: Int
    length: Int
    size: Int
    stride: Int
    before: Int

    def window(self, index: Int) -> tuple[Int, Int]:
        start = index * self.stride - self.before
        return start.at_least(0), (start + self.size).at_most(self.length)


def pool(
    kind: str,
    lanes: int,
    vectors: int,
    task: Int,
    *,
    source: Plane,
    result: Plane,
    tasks: Int,
    rows: Axis,
    columns: Axis,
    channels: Int,
) -> None:
    with loop(*share(rows.windows, task, tasks)) as y, loop(0, columns.windows) as x:
        (top, bottom), (left, right) = rows.window(y), columns.window(x)
        with loop(0, channels, vectors * lanes) as first:
            initial = Vector.full(-math.inf if kind == "max" else 0, lanes)
            totals = [Variable(initial) for _ in range(vectors)]
            with loop(top, bottom) as row, loop(left, right) as column:
                for n, total in enumerate(totals):
                    value = (source.at(row, column) + first).vector(n * lanes, lanes)
                    combine = Vector.maximum_or_nan if kind == "max" else Vector.__add__
                    total.set(combine(total.get(), value))
            count = ((bottom - top) * (right - left)).as_floats(lanes)
            for n, total in enumerate(totals):
                pooled = total.get() if kind == "max" else total.get() / count
                (result.at(y, x) + first)[n * lanes] = pooled


def cycles(job: Job, window: Pool, target: Target) -> float:
    vectors = padded(job.result.channels, target) / target.lanes
    return job.result.height * job.result.width * (vectors * math.prod(window.size) * 2 + 8)


def step(job: Job, window: Pool, target: Target, tasks: int) -> Step:
    (source,), result = job.sources, job.result
    lanes = target.lanes_for(result.channels)
    sides = (result.height, result.width), (source.height, source.width)
    axes = zip(*sides, window.size, window.stride, window.before, strict=True)
    rows: Argument
    columns: Argument
    rows, columns = (dict(zip(Axis._fields, axis, strict=True)) for axis in axes)
    return Step(
        pool,
        (window.kind, lanes, math.gcd(padded(result.channels, target) // lanes, 4)),
        {
            "source": source.plane(),
            "result": result.plane(),
            "tasks": tasks,
            "rows": rows,
            "columns": columns,
            "channels": result.channels,
        },
    )
