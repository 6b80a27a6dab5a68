"""A convolution's weights in the order in which its kernel reads them, and back."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from darknet_py.arrays import Floats, Indices
from darknet_py.engines.native.recording import Convolve
from darknet_py.engines.native.steps import Buffer, divide_up, round_up


@dataclass(eq=False)
class Panels:
    """The filters in panels of `width`, each as (taps, channels, filters) or else channels first.

    The last panel moves back over the one before it, so that all are whole. Where filters come in
    groups, a panel has the channels of every group that it touches, and zeros for the others'.
    """

    source: Convolve
    width: int
    lanes: int
    channels_first: bool = False
    depthwise: bool = False  # each filter has one channel, which the kernel finds in its own lane
    chosen: Indices | None = None  # only these filters of the convolution
    spectrum: Floats | None = None  # a matrix from taps to Winograd's positions
    kernel: Buffer = field(init=False)
    bias: Buffer = field(init=False)

    def __post_init__(self) -> None:
        one = self.source.convolution
        self.filters = one.filters if self.chosen is None else len(self.chosen)
        self.count = divide_up(self.filters, self.width)
        self.taps = one.size**2 if self.spectrum is None else len(self.spectrum)
        groups = 1 if self.depthwise else one.window.groups
        self._own_depth, self._group_filters = one.kernel.shape[1], one.filters // groups
        last = np.minimum(self.first_filters + self.width, self.filters) - 1
        spanned = last // self._group_filters - self.first_filters // self._group_filters + 1
        self.depth = int(spanned.max()) * self._own_depth
        self.size = self.taps * self.depth * self.width  # of one panel
        self.kernel = Buffer(self.count * self.size, "engine")
        self.bias = Buffer(round_up(self.filters, self.lanes), "engine")

    @cached_property
    def first_filters(self) -> Indices:
        last = round_up(self.filters, self.lanes) - self.width
        return np.minimum(np.arange(self.count) * self.width, last)

    @cached_property
    def first_channels(self) -> Indices:
        firsts = self.first_filters // self._group_filters * self._own_depth
        return np.minimum(firsts, self.source.convolution.channels - self.depth)

    @property
    def identity(self) -> object:
        arrays = [None if x is None else x.tobytes() for x in (self.chosen, self.spectrum)]
        return self.source, self.width, self.lanes, self.channels_first, self.depthwise, *arrays

    @property
    def is_reversible(self) -> bool:
        return self.chosen is None and self.spectrum is None and self.depth == self._own_depth

    def _by_filter(self, memory: Floats) -> Floats:
        """View the packed kernel as (panels, filters, channels, taps)."""
        if self.channels_first:
            return memory.reshape(-1, self.depth, self.taps, self.width).transpose(0, 3, 1, 2)
        return memory.reshape(-1, self.taps, self.depth, self.width).transpose(0, 3, 2, 1)

    def pack(
        self, kernel: Floats, bias: Floats, kernel_memory: Floats, bias_memory: Floats
    ) -> None:
        """Fill memory that holds zeros."""
        if self.chosen is not None:
            kernel, bias = kernel[self.chosen], bias[self.chosen]
        bias_memory[: len(bias)] = bias
        kernel = kernel.reshape(*kernel.shape[:2], -1)
        panels = zip(self._by_filter(kernel_memory), self.first_filters.tolist(), strict=True)
        for index, (panel, first) in enumerate(panels):
            filters = kernel[first : first + self.width]
            if self.spectrum is not None:
                by_tap = np.ascontiguousarray(filters.T).reshape(filters.shape[2], -1)
                filters = (self.spectrum @ by_tap).reshape(-1, *filters.shape[1::-1]).T
            if self.depth == self._own_depth:
                panel[: len(filters)] = filters
                continue
            rows = np.arange(len(filters))[:, None]
            starts = (first + rows) // self._group_filters * self._own_depth
            panel[rows, starts - self.first_channels[index] + np.arange(self._own_depth)] = filters

    def unpack(self, kernel_memory: Floats) -> Floats:
        kernel = np.empty((self.filters, self.depth, self.taps), np.float32)
        for panel, first in zip(self._by_filter(kernel_memory), self.first_filters, strict=True):
            kernel[first : first + self.width] = panel[: self.filters - first]
        return kernel.reshape(self.source.convolution.kernel.shape)
