"""Sections that remember earlier frames."""

from __future__ import annotations

from dataclasses import dataclass, replace

from darknet_py.layers import base
from darknet_py.layers.activations import ACTIVATIONS
from darknet_py.layers.base import Layer, Shape, choice, flag, integer, section
from darknet_py.layers.convolution import Convolution, Window
from darknet_py.layers.ops import Ops, Tensor


@dataclass(frozen=True, kw_only=True)
class Recurrent(Layer):
    """Made of whole convolutional layers, each with its own bias, batch norm and activation."""

    ignored = Layer.ignored + "dontloadscales "
    unsupported = "xnor"
    can_be_trained = False

    output: int = integer(1)
    size: int = integer(3)
    stride: int = integer(1)
    pad: bool = flag()
    padding: int = integer(0, least=0)
    dilation: int = integer(1)
    groups: int = integer(1, least=0)
    batch_normalize: bool = flag()
    activation: str = base.activation("logistic")
    dontloadscales: bool = False  # Darknet does not hand it on to the parts

    def parts(self, channels: int) -> dict[str, tuple[int, int]]:
        """The channels into and out of each convolution, in file order."""
        raise NotImplementedError

    def output_shape(self, *sources: Shape) -> Shape:
        padding = self.size // 2 if self.pad else self.padding
        if self.stride != 1 or 2 * padding != self.size - 1:
            raise self.error(
                f"[{self.kind}] must keep the map's size. Give it stride=1, pad=1 and an odd size."
            )
        counts = {n for pair in self.parts(sources[0].channels).values() for n in pair}
        if odd := [n for n in counts if n % max(self.groups, 1)]:
            raise self.error(f"groups={self.groups} must divide its {odd[0]} channels.", "groups")
        return sources[0]._replace(channels=self.output)

    def convolutions(self, *sources: Shape) -> list[Convolution]:
        dilation = self.dilation if self.size > 1 else 1
        window = Window((1, 1), self.size // 2 * dilation, dilation, max(self.groups, 1))
        return [
            Convolution(*counts, self.size, window, self.batch_normalize, name)
            for name, counts in self.parts(sources[0].channels).items()
        ]

    def folded(self) -> Layer:
        return replace(self, batch_normalize=False)

    def flops(self, *sources: Shape) -> int:
        _, height, width = sources[0]
        return sum(2 * one.kernel.count * height * width for one in self.convolutions(*sources))

    def scratch(self, *sources: Shape) -> int:
        (_, height, width), parts = sources[0], self.convolutions(*sources)
        margin = 2 * parts[0].window.padding
        return (
            sum(one.channels + one.filters for one in parts) * (height + margin) * (width + margin)
        )

    def part(self, ops: Ops, name: str, x: Tensor) -> Tensor:
        return ACTIVATIONS[self.activation](ops, ops.convolve(x, name))


@section("crnn")
@dataclass(frozen=True, kw_only=True)
class Crnn(Recurrent):
    hidden: int = integer(1)
    shortcut: bool = flag()

    def parts(self, channels: int) -> dict[str, tuple[int, int]]:
        hidden = self.hidden
        return {
            "input": (channels, hidden),
            "self": (hidden, hidden),
            "output": (hidden, self.output),
        }

    def memory(self, *sources: Shape) -> dict[str, Shape]:
        return {"h": sources[0]._replace(channels=self.hidden)}

    def forward(self, ops: Ops, *inputs: Tensor) -> Tensor:
        old = ops.recall("h")
        new = self.part(ops, "input", inputs[0]) + self.part(ops, "self", old)
        new = new + old if self.shortcut else new
        ops.keep("h", new)
        return self.part(ops, "output", new)


@section("conv_lstm")
@dataclass(frozen=True, kw_only=True)
class ConvLstm(Recurrent):
    ignored = Recurrent.ignored + "time_normalizer shortcut"
    # Darknet runs this, and any other lstm_activation, only on a GPU.
    unsupported = Recurrent.unsupported + " bottleneck"

    activation: str = base.activation("linear")
    lstm_activation: str = choice("tanh")
    peephole: bool = flag()
    state_constrain: int = integer(32, least=0)

    def parts(self, channels: int) -> dict[str, tuple[int, int]]:
        of_state = ["vf", "vi", "vo"] * self.peephole + ["wf", "wi", "wg", "wo"]
        return dict.fromkeys(of_state, (self.output, self.output)) | dict.fromkeys(
            ["uf", "ui", "ug", "uo"], (channels, self.output)
        )

    def memory(self, *sources: Shape) -> dict[str, Shape]:
        return dict.fromkeys("hc", sources[0]._replace(channels=self.output))

    def forward(self, ops: Ops, *inputs: Tensor) -> Tensor:
        h, c = ops.recall("h"), ops.recall("c")

        def drive(letter: str) -> Tensor:
            return self.part(ops, f"u{letter}", inputs[0]) + self.part(ops, f"w{letter}", h)

        def gate(letter: str, cell: Tensor) -> Tensor:
            total = drive(letter)
            return ops.sigmoid(
                total + self.part(ops, f"v{letter}", cell) if self.peephole else total
            )

        c = gate("f", c) * c + gate("i", c) * ops.tanh(drive("g"))
        result = gate("o", c) * ops.tanh(c)
        limit = self.state_constrain
        ops.keep("h", result)
        ops.keep("c", ops.clamp(c, -limit, limit) if limit else c)
        return result


@section("history")
@dataclass(frozen=True, kw_only=True)
class History(Layer):
    """Earlier frames fill its other channels only in Darknet's training, so it has no state."""

    can_be_trained = False

    history_size: int = integer(4)

    def output_shape(self, *sources: Shape) -> Shape:
        return sources[0]._replace(channels=sources[0].channels * self.history_size)

    def forward(self, ops: Ops, *inputs: Tensor) -> Tensor:
        (x,) = inputs
        return ops.pad(x, (0, x.shape[1] * (self.history_size - 1)), (0, 0), (0, 0))
