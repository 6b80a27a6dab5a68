"""Sections that move values about."""

from __future__ import annotations

from dataclasses import dataclass

from darknet_py.layers.base import Layer, Shape, flag, integer, key, number, section
from darknet_py.layers.ops import Ops, Tensor


@section("upsample")
@dataclass(frozen=True, kw_only=True)
class Upsample(Layer):
    stride: int = key(lambda option, index: option.integer(), 2)
    scale: float = number(1.0)

    def output_shape(self, *sources: Shape) -> Shape:
        channels, height, width = sources[0]
        if self.stride < 0:
            return Shape(channels, height // -self.stride, width // -self.stride)
        return Shape(channels, height * self.stride, width * self.stride)

    def forward(self, ops: Ops, *inputs: Tensor) -> Tensor:
        (x,), step = inputs, abs(self.stride)
        if self.stride < 0:
            return ops.pool("mean", x, step, (step, step), (0, 0)) * (self.scale * step**2)
        return ops.upsample(x if self.scale == 1 else x * self.scale, step)


def _to_depth(ops: Ops, x: Tensor, step: int) -> Tensor:
    """Space to depth in Darknet's order, where the offset varies more slowly than the channel."""
    _, channels, height, width = x.shape
    blocks = x.reshape(-1, channels, height // step, step, width // step, step)
    moved = ops.permute(blocks, (0, 3, 5, 1, 2, 4))
    return moved.reshape(-1, channels * step**2, height // step, width // step)


@section("reorg3d")
@dataclass(frozen=True, kw_only=True)
class Reorg3d(Layer):
    unsupported = "reverse"

    stride: int = integer(1)

    def output_shape(self, *sources: Shape) -> Shape:
        (source,), step = sources, self.stride
        if source.height % step or source.width % step:
            raise self.error(
                f"stride={step} must divide the width and height of the input, {source}.", "stride"
            )
        return Shape(source.channels * step**2, source.height // step, source.width // step)

    def forward(self, ops: Ops, *inputs: Tensor) -> Tensor:
        return _to_depth(ops, inputs[0], self.stride)


@section("reorg")
@dataclass(frozen=True, kw_only=True)
class Reorg(Reorg3d):
    unsupported = ""

    reverse: bool = flag()

    def _spread(self, source: Shape) -> Shape:
        step = self.stride
        return Shape(source.channels // step**2, source.height * step, source.width * step)

    def output_shape(self, *sources: Shape) -> Shape:
        (source,) = sources
        if source.channels % self.stride**2:
            raise self.error(
                f"the square of stride={self.stride} must divide the {source.channels} channels.",
                "stride",
            )
        return self._spread(source) if self.reverse else super().output_shape(source)

    def forward(self, ops: Ops, *inputs: Tensor) -> Tensor:
        (x,), step = inputs, self.stride
        source = Shape(*x.shape[1:])
        spread = self._spread(source)
        if self.reverse:
            blocks = x.reshape(-1, step, step, spread.channels, source.height, source.width)
            moved = ops.permute(blocks, (0, 3, 4, 1, 5, 2))
        else:
            # Darknet reads the buffer as if it had the other shape, and YOLOv2 was trained so.
            moved = _to_depth(ops, x.reshape(-1, *spread), step)
        return moved.reshape(-1, *self.output_shape(source))


@section("crop")
@dataclass(frozen=True, kw_only=True)
class Crop(Layer):
    ignored = Layer.ignored + "flip angle saturation exposure shift"

    crop_height: int = integer(1)
    crop_width: int = integer(1)
    noadjust: bool = flag()

    def output_shape(self, *sources: Shape) -> Shape:
        (source,) = sources
        if self.crop_height > source.height or self.crop_width > source.width:
            raise self.error(
                f"the crop, {self.crop_width}x{self.crop_height}, must fit the input, {source}."
            )
        return Shape(source.channels, self.crop_height, self.crop_width)

    def forward(self, ops: Ops, *inputs: Tensor) -> Tensor:
        (x,) = inputs
        top, left = (x.shape[2] - self.crop_height) // 2, (x.shape[3] - self.crop_width) // 2
        x = x[:, :, top : top + self.crop_height, left : left + self.crop_width]
        return x if self.noadjust else x * 2 - 1
