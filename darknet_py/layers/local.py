"""YOLOv1's locally connected layer."""

from __future__ import annotations

from dataclasses import dataclass

from darknet_py import limits
from darknet_py.formats.weights import Blob
from darknet_py.layers import base
from darknet_py.layers.activations import ACTIVATIONS
from darknet_py.layers.base import Layer, Shape, integer, section
from darknet_py.layers.ops import Ops, Tensor


@section("local")
@dataclass(frozen=True, kw_only=True)
class Local(Layer):
    """A convolution with its own kernel and bias at every place of its output."""

    can_be_trained = False

    filters: int = integer(1)
    size: int = integer(1)
    stride: int = integer(1)
    pad: int = integer(0, least=0)  # pixels, and not a flag as elsewhere
    activation: str = base.activation("logistic")

    def output_shape(self, *sources: Shape) -> Shape:
        if self.size > limits.WINDOW_TAPS:
            raise self.error(f"size={self.size} is past the limit of {limits.WINDOW_TAPS}.", "size")
        if self.pad and 2 * self.pad != self.size - 1:
            raise self.error(
                f"pad={self.pad} is a number of pixels here, and Darknet runs it only if it is 0 "
                "or (size - 1) / 2.",
                "pad",
            )
        sides = ((n + 2 * self.pad - self.size) // self.stride + 1 for n in sources[0][1:])
        return Shape(self.filters, *sides)

    def stored(self, *sources: Shape) -> list[Blob]:
        shape, depth = self.output_shape(*sources), sources[0].channels * self.size**2
        kernels = shape.height * shape.width, self.filters, depth
        return [Blob("bias", tuple(shape)), Blob("kernel", kernels)]

    def flops(self, *sources: Shape) -> int:
        return 2 * self.stored(*sources)[1].count

    def scratch(self, *sources: Shape) -> int:
        (channels, height, width), out = sources[0], self.output_shape(*sources)
        padded = (height + self.size) * (width + self.size)
        stacks = self.size * out.height * (width + self.size + self.size * out.width)
        return channels * (padded + 3 * stacks)

    def forward(self, ops: Ops, *inputs: Tensor) -> Tensor:
        (x,), margins = inputs, (self.pad, self.pad)
        shape = self.output_shape(Shape(*x.shape[1:]))
        x = ops.pad(x, (0, 0), margins, margins)
        x = self._stacked(ops, [x[:, :, cut] for cut in self._cuts(shape.height)])
        x = self._stacked(ops, [x[:, :, :, cut] for cut in self._cuts(shape.width)])
        windows = ops.permute(x.reshape(-1, x.shape[1], shape.height * shape.width), (2, 1, 0))
        sums = ops.permute(ops.matmul(ops.stored("kernel"), windows), (2, 1, 0))
        biased = sums.reshape(-1, *shape) + ops.stored("bias").reshape(1, *shape)
        return ACTIVATIONS[self.activation](ops, biased)

    def _cuts(self, places: int) -> list[slice]:
        """For each tap of the window along one axis, the pixels that it reads."""
        return [slice(n, n + (places - 1) * self.stride + 1, self.stride) for n in range(self.size)]

    @staticmethod
    def _stacked(ops: Ops, taps: list[Tensor]) -> Tensor:
        """Join maps so that each channel is followed by the same one of the others."""
        _, channels, height, width = taps[0].shape
        rows = [tap.reshape(-1, channels, 1, height * width) for tap in taps]
        return ops.concat(rows, 2).reshape(-1, channels * len(taps), height, width)
