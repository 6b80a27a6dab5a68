"""Convolutions in which each filter has one channel of its own."""

from __future__ import annotations

from typing import NamedTuple

from darknet_py.engines.native.formula import Formula
from darknet_py.engines.native.kernels.addressing import Plane, finish, share
from darknet_py.engines.native.language import FloatPointer, Int, Variable, loop
from darknet_py.engines.native.layout import Job
from darknet_py.engines.native.packing import Panels
from darknet_py.engines.native.steps import Step
from darknet_py.layers.convolution import Convolution

_RUN = 5  # pixels side by side, which share most of their inputs
_LARGEST = 7  # a row of the window has to fit in the registers


class Form(NamedTuple):
    size: int
    across: int  # the horizontal stride
    run: int
    lanes: int
    formula: Formula


def suits(convolution: Convolution) -> bool:
    window = convolution.window
    is_depthwise = convolution.channels == convolution.filters == window.groups > 1
    is_compact = window.dilation == 1 and convolution.size <= _LARGEST and window.stride[1] <= 2
    return is_depthwise and is_compact


def convolve_depthwise(
    form: Form,
    task: Int,
    *,
    source: Plane,
    result: Plane,
    operands: list[Plane],
    tasks: Int,
    height: Int,
    width: Int,
    channels: Int,
    down: Int,
    kernel: FloatPointer,
    bias: FloatPointer,
) -> None:
    size, across, run, lanes, formula = form
    with loop(*share(height, task, tasks)) as y, loop(0, width, run) as start:
        x = start.at_most(width - run)  # the last run overlaps the one before it
        window = source.at(y * down, x * across)
        with loop(0, channels, lanes) as channel:
            sums = [Variable(bias.vector(channel, lanes)) for _ in range(run)]
            for ky in range(size):
                weights = kernel + (channel * size**2 + ky * size * lanes)
                taps = [weights.vector(kx * lanes, lanes) for kx in range(size)]
                pixel = window + (source.row * ky + channel)
                for column in range((run - 1) * across + size):
                    value, pixel = pixel.vector(0, lanes), pixel + source.step
                    for n, total in enumerate(sums):
                        if 0 <= (kx := column - n * across) < size:
                            total.set(total.get() + value * taps[kx])
            for n, total in enumerate(sums):
                others = [operand.at(y, x + n) for operand in operands]
                result.at(y, x + n)[channel] = finish(formula, total.get(), others, channel)


def cycles(job: Job, panels: Panels) -> float:
    vectors = job.result.height * job.result.width * panels.count
    return vectors * (panels.taps * 0.7 + job.formula.cycles + 1)


def step(job: Job, panels: Panels, tasks: int) -> Step:
    one, (source, *operands), result = panels.source.convolution, job.sources, job.result
    down, across = one.window.stride
    return Step(
        convolve_depthwise,
        (Form(one.size, across, min(_RUN, result.width), panels.lanes, job.formula),),
        {
            "source": source.plane(one.window.padding),
            "result": result.plane(),
            "operands": [operand.plane() for operand in operands],
            "tasks": tasks,
            "height": result.height,
            "width": result.width,
            "channels": result.channels,
            "down": down,
            "kernel": panels.kernel,
            "bias": panels.bias,
        },
    )
