"""What a plan is made of: buffers, addresses in them, and stages of kernel calls."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

LINE = 16  # floats in a cache line


@dataclass(eq=False)
class Buffer:
    """Memory for `size` items of four bytes, which has no address yet."""

    size: int
    # Who has one of their own: the engine, each frame in flight, or each thread of a frame.
    owner: Literal["engine", "frame", "thread"] = "frame"
    content: np.ndarray | None = None  # for an engine's buffer; weights are filled in later

    @classmethod
    def holding(cls, values: np.ndarray) -> Buffer:
        """A constant: floats, or a table of integers."""
        content = np.asarray(values, np.float32 if values.dtype.kind == "f" else np.uint32).ravel()
        return cls(content.size, "engine", content)


class Address(NamedTuple):
    buffer: Buffer
    offset: int = 0


Argument: TypeAlias = "int | Buffer | Address | Mapping[str, Argument] | list[Argument]"


def flatten(argument: Argument) -> Iterator[int | Address]:
    if isinstance(argument, int | Address):
        yield argument
    elif isinstance(argument, Buffer):
        yield Address(argument)
    else:
        for part in argument if isinstance(argument, list) else argument.values():
            yield from flatten(part)


@dataclass(frozen=True, eq=False)
class Step:
    """A call of `kernel(*form, task, **arguments)` for each task of its stage.

    The form is compiled in. Sizes and addresses are arguments, so that a few kernels serve all
    networks. Each reaches the kernel as the type that its parameter is annotated with.
    """

    kernel: Callable[..., object]
    form: tuple[object, ...]
    arguments: Mapping[str, Argument]


@dataclass(eq=False)
class Stage:
    """Tasks that may run in any order, on any thread. Each takes all the steps in turn."""

    tasks: int
    steps: Sequence[Step]
    cycles: float  # an estimate, for all tasks together
    kept: list[Buffer] = field(default_factory=list)  # in use, although no step names them
    period: int = 1  # so many tasks in a row can share what the first step left with their thread

    @property
    def buffers(self) -> list[Buffer]:
        words = (word for step in self.steps for word in flatten(step.arguments))
        return [*(word.buffer for word in words if isinstance(word, Address)), *self.kept]


def divide_up(count: int, size: int) -> int:
    return -(-count // size)


def round_up(count: int, multiple: int) -> int:
    return divide_up(count, multiple) * multiple
