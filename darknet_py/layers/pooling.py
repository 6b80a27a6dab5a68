"""Sections that summarise windows, and the strides and blur that convolutions share with them."""

from __future__ import annotations

from dataclasses import dataclass

from darknet_py.arrays import Pair
from darknet_py.layers.base import Layer, Shape, flag, integer, section
from darknet_py.layers.ops import Ops, Tensor


@dataclass(frozen=True, kw_only=True)
class Sliding(Layer):
    """A layer that moves a square window over its input."""

    stride: int = integer(1)
    stride_x: int | None = integer(None)
    stride_y: int | None = integer(None)
    antialiasing: int = integer(0, least=0)

    @property
    def strides(self) -> Pair:
        return self.stride_y or self.stride, self.stride_x or self.stride

    @property
    def window_strides(self) -> Pair:
        # With antialiasing, the blur that follows takes the strides.
        return (1, 1) if self.antialiasing else self.strides

    def slide(self, source: Shape, channels: int, span: int, padding: int) -> Shape:
        """The shape before any blur, for a window that spans `span` and this total padding."""
        down, across = self.window_strides
        room = padding - span
        return Shape(
            channels, (source.height + room) // down + 1, (source.width + room) // across + 1
        )

    def blurred_shape(self, shape: Shape) -> Shape:
        if not self.antialiasing:
            return shape
        (down, across), lost = self.strides, 2 if self.antialiasing == 2 else 1
        height, width = (shape.height - lost) // down + 1, (shape.width - lost) // across + 1
        return Shape(shape.channels, height, width)

    def blur(self, ops: Ops, x: Tensor) -> Tensor:
        if not self.antialiasing:
            return x
        if self.antialiasing != 2:
            # Two 2x2 means make Darknet's (1, 2, 1) kernel.
            x = ops.pool("mean", ops.pad(x, (0, 0), (1, 1), (1, 1)), 2, (1, 1), (0, 0))
        return ops.pool("mean", x, 2, self.strides, (0, 0))


@dataclass(frozen=True, kw_only=True)
class Pool(Sliding):
    ignored = Layer.ignored + "pad"

    size: int | None = integer(None)
    padding: int | None = integer(None, least=0)

    @property
    def span(self) -> int:
        return self.size or self.stride

    @property
    def margins(self) -> Pair:
        total = self.span - 1 if self.padding is None else self.padding
        return total // 2, total - total // 2

    def pooled_shape(self, source: Shape) -> Shape:
        return self.slide(source, source.channels, self.span, sum(self.margins))

    def output_shape(self, *sources: Shape) -> Shape:
        if max(self.margins) >= self.span:
            raise self.error(
                f"padding={self.padding} leaves some {self.span}x{self.span} windows wholly "
                f"outside the map. Use {2 * self.span - 2} or less.",
                "padding",
            )
        return self.blurred_shape(self.pooled_shape(*sources))

    def flops(self, *sources: Shape) -> int:
        return self.span**2 * self.pooled_shape(*sources).size

    def scratch(self, *sources: Shape) -> int:
        (source,), padding = sources, sum(self.margins)
        return source.channels * (source.height + padding) * (source.width + padding)


@section("maxpool", "max")
@dataclass(frozen=True, kw_only=True)
class MaxPool(Pool):
    maxpool_depth: bool = flag()
    out_channels: int = integer(1)

    def pooled_shape(self, source: Shape) -> Shape:
        if not self.maxpool_depth:
            return super().pooled_shape(source)
        if self.out_channels > source.channels:
            raise self.error(
                f"out_channels={self.out_channels} is more than the input's {source.channels}.",
                "out_channels",
            )
        return source._replace(channels=self.out_channels)

    def forward(self, ops: Ops, *inputs: Tensor) -> Tensor:
        (x,) = inputs
        if self.maxpool_depth:
            return self.blur(ops, self._across_channels(ops, x))
        return self.blur(ops, ops.pool("max", x, self.span, self.window_strides, self.margins))

    def _across_channels(self, ops: Ops, x: Tensor) -> Tensor:
        _, channels, height, width = x.shape
        n = self.out_channels
        if rest := channels % n:
            # Fill the last round with channels that their outputs have seen already.
            x = ops.concat([x, x[:, rest:n]], 1)
        rounds = x.reshape(-1, x.shape[1] // n, n * height, width)
        return ops.reduce("max", rounds, [1]).reshape(-1, n, height, width)


@section("local_avgpool", "local_avg")
@dataclass(frozen=True, kw_only=True)
class LocalAvgPool(Pool):
    antialiasing: int = 0  # Darknet does not read the key here

    def forward(self, ops: Ops, *inputs: Tensor) -> Tensor:
        return ops.pool("mean", inputs[0], self.span, self.strides, self.margins)


@section("avgpool", "avg")
@dataclass(frozen=True, kw_only=True)
class AvgPool(Layer):
    def output_shape(self, *sources: Shape) -> Shape:
        return Shape(sources[0].channels, 1, 1)

    def forward(self, ops: Ops, *inputs: Tensor) -> Tensor:
        return ops.reduce("mean", inputs[0], [2, 3])
