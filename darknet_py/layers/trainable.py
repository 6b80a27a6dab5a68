"""Sections with kernels, batch norm and other stored values."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from darknet_py.formats.weights import Blob
from darknet_py.layers import base
from darknet_py.layers.activations import ACTIVATIONS
from darknet_py.layers.base import (
    INPUT,
    Layer,
    Node,
    Shape,
    flag,
    integer,
    key,
    read_reference,
    section,
)
from darknet_py.layers.convolution import Convolution, Window, norm_blobs
from darknet_py.layers.ops import Ops, Tensor
from darknet_py.layers.pooling import Sliding


@section("convolutional", "conv")
@dataclass(frozen=True, kw_only=True)
class Convolutional(Sliding):
    ignored = Layer.ignored + (
        "assisted_excitation grad_centr sway rotate stretch stretch_sway angle dot reverse "
        "coordconv"
    )

    filters: int = integer(1)
    size: int = integer(1)
    pad: bool = flag()
    padding: int = integer(0, least=0)
    dilation: int = integer(1)
    groups: int = integer(1, least=0)
    batch_normalize: bool = flag()
    cbn: bool = flag()
    activation: str = base.activation("logistic")
    share_index: int | None = key(read_reference, None)
    flipped: bool = flag()
    binary: bool = flag()
    xnor: bool = flag()  # a binary kernel, on the signs of the input
    bin_output: bool = flag()
    # These two are no keys.
    skips_activation: bool = False
    is_folded: bool = False

    def among(self, layers: Sequence[Layer]) -> Layer:
        skips = self.xnor and self.bin_output
        skips = skips and not any(self.index in other.keeps_activated for other in layers)
        return replace(self, skips_activation=True) if skips else self

    @property
    def owner(self) -> int:
        return self.index if self.share_index is None else self.share_index

    @property
    def window(self) -> Window:
        dilation = self.dilation if self.size > 1 else 1
        padding = self.size // 2 if self.pad else self.padding
        groups = 1 if self.xnor else max(self.groups, 1)
        return Window(self.window_strides, padding * dilation, dilation, groups)

    def _convolved_shape(self, source: Shape) -> Shape:
        span = (self.size - 1) * self.window.dilation + 1
        return self.slide(source, self.filters, span, 2 * self.window.padding)

    def output_shape(self, *sources: Shape) -> Shape:
        (source,), window = sources, self.window
        if source.channels % window.groups or self.filters % window.groups:
            raise self.error(
                f"groups={self.groups} must divide both the {source.channels} input channels "
                f"and filters={self.filters}. Change one of them.",
                "groups",
            )
        if window.dilation > 1 and 2 * window.padding != (self.size - 1) * window.dilation:
            raise self.error(
                f"dilation={self.dilation} is defined only for an odd size with pad=1.", "dilation"
            )
        if self.xnor and (window.dilation > 1 or self.antialiasing or len(set(self.strides)) > 1):
            raise self.error(
                "xnor=1 is not defined with dilation, antialiasing or unequal strides.", "xnor"
            )
        return self.blurred_shape(self._convolved_shape(source))

    def convolutions(self, *sources: Shape) -> list[Convolution]:
        normalized = self.batch_normalize or self.cbn
        window = replace(self.window, padding=0) if self.xnor else self.window
        binary = (self.binary or self.xnor) and not self.is_folded
        sizes = sources[0].channels, self.filters, self.size
        return [Convolution(*sizes, window, normalized, binary=binary)]

    def folded(self) -> Layer:
        return replace(self, batch_normalize=False, cbn=False, is_folded=True)

    def stored(self, *sources: Shape) -> list[Blob]:
        *vectors, kernel = super().stored(*sources)
        return [*vectors, replace(kernel, flipped=self.flipped)]

    def flops(self, *sources: Shape) -> int:
        _, height, width = self._convolved_shape(*sources)
        operations = 2 * self.convolutions(*sources)[0].kernel.count * height * width
        return operations // 32 if self.xnor else operations  # Darknet does 32 bits at a time

    def scratch(self, *sources: Shape) -> int:
        (source,), padding = sources, 2 * self.window.padding
        padded = source.channels * (source.height + padding) * (source.width + padding)
        return max(padded, self._convolved_shape(source).size)

    def check(self, node: Node, earlier: Sequence[Node]) -> None:
        if self.share_index is None:
            return
        other = earlier[self.share_index]
        mine, theirs = (
            [(one.kernel.shape, one.normalized, one.binary) for one in n.convolutions.values()]
            for n in (node, other)
        )
        if mine != theirs or not isinstance(other.layer, Convolutional):
            raise self.error(
                f"share_index names layer {self.share_index} (line {other.layer.line}), whose "
                f"kernel is {theirs[0][0] if theirs else 'absent'}, "
                f"but this layer's is {mine[0][0]}. "
                "Both must be convolutions of the same shape, batch_normalize and binary.",
                "share_index",
            )

    def resized_to(self, channels: int) -> dict[str, int]:
        return {"filters": channels}

    def forward(self, ops: Ops, *inputs: Tensor) -> Tensor:
        (x,) = inputs
        if self.xnor:  # the padding comes before the signs, and so is -1
            margins = (self.window.padding,) * 2
            x = ops.step(ops.pad(x, (0, 0), margins, margins)) * 2 - 1
        activate = ACTIVATIONS["linear" if self.skips_activation else self.activation]
        return self.blur(ops, activate(ops, ops.convolve(x)))


@section("connected", "conn")
@dataclass(frozen=True, kw_only=True)
class Connected(Layer):
    output: int = integer(1)
    batch_normalize: bool = flag()
    activation: str = base.activation("logistic")

    def output_shape(self, *sources: Shape) -> Shape:
        return Shape(self.output, 1, 1)

    def convolutions(self, *sources: Shape) -> list[Convolution]:
        return [Convolution(sources[0].size, self.output, normalized=self.batch_normalize)]

    def folded(self) -> Layer:
        return replace(self, batch_normalize=False)

    def stored(self, *sources: Shape) -> list[Blob]:
        bias, *norm, kernel = super().stored(*sources)
        return [bias, replace(kernel, follows_header=True), *norm]

    def resized_to(self, channels: int) -> dict[str, int]:
        return {"output": channels}

    def forward(self, ops: Ops, *inputs: Tensor) -> Tensor:
        (x,) = inputs
        flat = x.reshape(-1, Shape(*x.shape[1:]).size, 1, 1)
        return ACTIVATIONS[self.activation](ops, ops.convolve(flat))


@section("batchnorm")
@dataclass(frozen=True, kw_only=True)
class BatchNorm(Layer):
    normalizes = True

    def stored(self, *sources: Shape) -> list[Blob]:
        return [Blob("bias", (sources[0].channels,)), *norm_blobs(sources[0].channels)]

    def forward(self, ops: Ops, *inputs: Tensor) -> Tensor:
        return ops.normalize(inputs[0])


@section("implicit")
@dataclass(frozen=True, kw_only=True)
class Implicit(Layer):
    """Gives its stored values, whatever comes before it."""

    ignored = Layer.ignored + "mean std"

    filters: int = integer(128)
    atoms: int = integer(1)

    @property
    def inputs(self) -> tuple[int, ...]:
        return (INPUT,)  # for the size of the batch

    def output_shape(self, *sources: Shape) -> Shape:
        return Shape(self.filters, self.atoms, 1)

    def stored(self, *sources: Shape) -> list[Blob]:
        return [Blob("values", (self.filters, self.atoms))]

    def forward(self, ops: Ops, *inputs: Tensor) -> Tensor:
        values = ops.stored("values").reshape(1, self.filters, self.atoms, 1)
        return values + inputs[0][:, :1, :1, :1] * 0
