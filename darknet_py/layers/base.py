"""What every section shares: typed keys, a place in the network, and a registry by name."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, TypeVar

from darknet_py import limits
from darknet_py.errors import DarknetError, shorten, suggest, warn
from darknet_py.formats.cfg import Option, Section
from darknet_py.formats.weights import Blob
from darknet_py.layers.activations import read_activation
from darknet_py.layers.convolution import Convolution
from darknet_py.layers.ops import Ops, Tensor

INPUT = -1  # the index of the picture, which layer 0 reads

Reader = Callable[[Option, int], object]  # an option and its layer's index, to a value
T = TypeVar("T")


class Shape(NamedTuple):
    channels: int
    height: int
    width: int

    @property
    def size(self) -> int:
        return self.channels * self.height * self.width

    def __str__(self) -> str:
        return f"{self.width}x{self.height}x{self.channels}"


def key(reader: Reader, default: object = dataclasses.MISSING, name: str = "") -> Any:
    """Declare a field that is read from the cfg key of the same name, or from `name`."""
    return field(default=default, metadata={"reader": reader, "name": name})


def aside(read: Callable[[Option], object], default: object) -> Any:
    """Declare a key that detection does not need. A fault in it waits for `usable`."""

    def reader(option: Option, index: int) -> object:
        try:
            return read(option)
        except DarknetError as error:
            return error

    return field(default=default, compare=False, metadata={"reader": reader, "name": ""})


def usable(value: T | DarknetError) -> T:
    """The value of a key that was read `aside`."""
    if isinstance(value, DarknetError):
        raise value
    return value


def integer(default: object = dataclasses.MISSING, least: int = 1) -> Any:
    def read(option: Option, index: int) -> int:
        if (value := option.integer()) < least:
            raise option.error(f"is too small. Use {least} or more.")
        return value

    return key(read, default)


def number(default: float) -> Any:
    return key(lambda option, index: option.number(), default)


def flag() -> Any:
    return key(lambda option, index: option.integer() != 0, False)


def activation(default: str) -> Any:
    return key(lambda option, index: read_activation(option), default)


def choice(*words: str) -> Any:
    """Declare a key that takes one of these words. The first is the default."""

    def read(option: Option, index: int) -> str:
        if option.word not in words:
            raise option.error(f"is not one of {', '.join(words)}.{suggest(option.word, words)}")
        return option.word

    return key(read, words[0])


def read_references(option: Option, index: int) -> tuple[int, ...]:
    """Read layer numbers, and make the relative ones absolute."""
    targets = tuple(n if n >= 0 else index + n for n in option.integers())
    if len(targets) > limits.LAYER_INPUTS:
        raise option.error(f"names more than {limits.LAYER_INPUTS} layers, which is the limit.")
    for target in targets:
        if not 0 <= target < index:
            raise option.error(
                f"points to layer {target}, but this is layer {index}, counting from 0. "
                "Name an earlier layer."
            )
    return targets


def read_reference(option: Option, index: int) -> int:
    first, *others = read_references(option, index)
    if others:
        raise option.error("names several layers, but this section takes one.")
    return first


def _fields_by_key(kind: type[Keyed]) -> dict[str, dataclasses.Field[Any]]:
    return {f.metadata["name"] or f.name: f for f in dataclasses.fields(kind) if f.metadata}


def _as_text(value: object) -> str:
    if isinstance(value, tuple):
        return ",".join(map(_as_text, value))
    return str(int(value) if isinstance(value, bool) else value).removesuffix(".0")


K = TypeVar("K", bound="Keyed")


@dataclass(frozen=True, kw_only=True)
class Keyed:
    """A section whose keys are typed fields. `section` serves only messages and writing."""

    # Keys that change nothing at inference, and keys that would but are not implemented.
    ignored: ClassVar[str] = ""
    unsupported: ClassVar[str] = ""

    index: int
    section: Section = field(compare=False, repr=False)
    as_read: Mapping[str, object] = field(compare=False, repr=False)  # by field, for `changes`

    @classmethod
    def parse(cls: type[K], section: Section, index: int) -> K:
        fields = _fields_by_key(cls)
        known = [*fields, *cls.ignored.split()]
        values: dict[str, Any] = {}
        for name, option in section.options.items():
            if name in fields:
                values[fields[name].name] = fields[name].metadata["reader"](option, index)
            elif name in cls.unsupported.split():
                if option.word != "0":
                    raise option.error("changes the result, and is not supported.")
            elif name not in known:
                warn(
                    f"{option.path}:{option.line}: [{section.name}] has no key {shorten(name)}, "
                    f"so the line is ignored.{suggest(name, known)}"
                )
        for name, declared in fields.items():
            if declared.default is dataclasses.MISSING and declared.name not in values:
                hint = suggest(name, section.options, "Is it mistyped as")
                raise section.error(f"[{section.name}] has no {name}= line. Add one.{hint}")
        parsed = cls(index=index, section=section, as_read=values, **values)
        parsed.remark()
        return parsed

    def remark(self) -> None:
        """Warn of values that are accepted but doubtful. This is called once, on reading."""

    @property
    def changes(self) -> dict[str, str | None]:
        """The text of each key whose value is no longer the one read. None drops the key."""
        return {
            key: _as_text(value) if value or value not in (None, declared.default) else None
            for key, declared in _fields_by_key(type(self)).items()
            if (value := getattr(self, declared.name))
            != self.as_read.get(declared.name, declared.default)
        }

    @property
    def line(self) -> int:
        return self.section.line

    def error(self, message: str, key: str = "") -> DarknetError:
        return self.section.error(message, key)


@dataclass(frozen=True, kw_only=True)
class Layer(Keyed):
    """One section after [net]. The methods take one shape or tensor for each of `inputs`."""

    kind: ClassVar[str]
    ignored = (
        "onlyforward dont_update burnin_update train_only_bn learning_rate clip stream wait_stream "
    )
    # False for a section that only serves training, and so is never a network's result.
    computes: ClassVar[bool] = True
    # True for a section with a batch norm of its own, apart from any convolution.
    normalizes: ClassVar[bool] = False
    # False for a section that our training has no start or no gradient for.
    can_be_trained: ClassVar[bool] = True

    dontload: bool = flag()
    dontloadscales: bool = flag()
    stopbackward: int | DarknetError = aside(Option.integer, 0)

    @property
    def inputs(self) -> tuple[int, ...]:
        return (self.index - 1,)

    @property
    def owner(self) -> int:
        """The layer whose tensors this one uses."""
        return self.index

    @property
    def keeps_activated(self) -> tuple[int, ...]:
        """The layers whose activation Darknet keeps for this one's sake, despite `bin_output`."""
        return ()

    def among(self, layers: Sequence[Layer]) -> Layer:
        """The layer as Darknet runs it in this company. This is called once, on reading."""
        return self

    def output_shape(self, *sources: Shape) -> Shape:
        return sources[0]

    def memory(self, *sources: Shape) -> dict[str, Shape]:
        """The maps that `forward` recalls from the frame before, and keeps for the next."""
        return {}

    def convolutions(self, *sources: Shape) -> list[Convolution]:
        """The convolutions that `forward` asks its ops to apply."""
        return []

    def folded(self) -> Layer:
        """The layer as it is once its convolutions have plain biases."""
        return self

    def stored(self, *sources: Shape) -> list[Blob]:
        """The layer's tensors, in file order."""
        return [
            blob
            for one in self.convolutions(*sources)
            for blob in (one.bias, *one.norm(in_file=not self.dontloadscales), one.kernel)
        ]

    def flops(self, *sources: Shape) -> int:
        """Operations as Darknet counts them, which is none for most sections."""
        return 0

    def scratch(self, *sources: Shape) -> int:
        """Floats that are needed while the layer runs, besides its inputs and its output."""
        return 0

    def check(self, node: Node, earlier: Sequence[Node]) -> None:
        """Raise if the layer does not fit the ones before it."""

    def resized_to(self, channels: int) -> dict[str, int]:
        """The keys that would give the output this many channels, if any can."""
        return {}

    def forward(self, ops: Ops, *inputs: Tensor) -> Tensor:
        return inputs[0]


@dataclass(frozen=True)
class Node:
    """A layer with its shapes worked out."""

    layer: Layer
    sources: tuple[Shape, ...]
    shape: Shape

    @cached_property
    def convolutions(self) -> dict[str, Convolution]:
        return {one.name: one for one in self.layer.convolutions(*self.sources)}

    @cached_property
    def blobs(self) -> list[Blob]:
        return self.layer.stored(*self.sources)

    @cached_property
    def memory(self) -> dict[str, Shape]:
        """By their keys in a network's state."""
        own = self.layer.memory(*self.sources)
        return {self.state_key(name): shape for name, shape in own.items()}

    def state_key(self, name: str) -> str:
        return f"{name}{self.layer.index}"

    @property
    def own_blobs(self) -> list[Blob]:
        return self.blobs if self.layer.owner == self.layer.index else []

    @property
    def parameters(self) -> int:
        return sum(blob.count for blob in self.own_blobs)

    @property
    def flops(self) -> int:
        return self.layer.flops(*self.sources)


SECTIONS: dict[str, type[Layer]] = {}
L = TypeVar("L", bound=type[Layer])


def section(kind: str, *aliases: str) -> Callable[[L], L]:
    """Register a layer class under its section names."""

    def register(layer: L) -> L:
        layer.kind = kind
        SECTIONS.update(dict.fromkeys((kind, *aliases), layer))
        return layer

    return register
