"""A convolution as a layer declares it, and the tensors of a batch norm."""

from __future__ import annotations

from dataclasses import dataclass, replace

from darknet_py.arrays import Pair
from darknet_py.formats.weights import Blob

NORM_EPSILON = 1e-5


@dataclass(frozen=True)
class Window:
    """How a kernel moves over its input."""

    stride: Pair = (1, 1)  # vertical, horizontal
    padding: int = 0
    dilation: int = 1
    groups: int = 1


@dataclass(frozen=True)
class Convolution:
    """A square kernel, followed by a batch norm or else by a bias."""

    channels: int
    filters: int
    size: int = 1
    window: Window = Window()
    normalized: bool = False
    name: str = ""  # tells a layer's convolutions apart, if it has several
    binary: bool = False  # each filter counts as its signs, times its mean magnitude

    def tensor(self, role: str) -> str:
        """The stored name of its "kernel", "bias", "scale", "mean" or "variance"."""
        return f"{self.name}.{role}" if self.name else role

    @property
    def kernel(self) -> Blob:
        shape = (self.filters, self.channels // self.window.groups, self.size, self.size)
        return Blob(self.tensor("kernel"), shape)

    @property
    def bias(self) -> Blob:
        return Blob(self.tensor("bias"), (self.filters,))

    def output_size(self, height: int, width: int) -> Pair:
        room = 2 * self.window.padding - (self.size - 1) * self.window.dilation - 1
        down, across = self.window.stride
        return (height + room) // down + 1, (width + room) // across + 1

    def norm(self, in_file: bool = True) -> list[Blob]:
        blobs = norm_blobs(self.filters) if self.normalized else []
        return [replace(blob, name=self.tensor(blob.name), in_file=in_file) for blob in blobs]


def norm_blobs(channels: int) -> list[Blob]:
    """A batch norm's tensors, in file order, but for its bias."""
    shape = (channels,)
    return [
        Blob("scale", shape, initial=1),
        Blob("mean", shape),
        Blob("variance", shape, above=-NORM_EPSILON),
    ]
