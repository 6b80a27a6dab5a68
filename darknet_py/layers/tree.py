"""A hierarchy of classes, as YOLO9000 and its classifier have."""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from darknet_py.formats.cfg import Option
from darknet_py.formats.names import read_tree
from darknet_py.formats.paths import PathFinder
from darknet_py.layers.ops import Math, Tensor


@dataclass(frozen=True)
class Tree:
    """Each class's parent, or -1 for a root. Its methods work along the last axis."""

    parents: tuple[int, ...] = field(repr=False)
    file: str = field(compare=False)

    @classmethod
    def read(cls, option: Option, index: int) -> Tree:
        return cls(read_tree(PathFinder(option.path).find(option.text)), option.text)

    def __str__(self) -> str:
        return self.file

    def among_siblings(self, ops: Math, logits: Tensor) -> Tensor:
        """A softmax over each run of classes that have one parent."""
        ends = [0, *(np.flatnonzero(np.diff(self.parents)) + 1).tolist(), len(self.parents)]
        axis = len(logits.shape) - 1
        runs = (logits[(*[slice(None)] * axis, slice(*run))] for run in pairwise(ends))
        return ops.concat([ops.softmax(run, axis) for run in runs], axis)

    def from_the_root(self, ops: Math, shares: Tensor) -> Tensor:
        """Multiply each class's share by those of all its ancestors."""
        # A last column of ones stands above the roots, whose parent is -1.
        values, above = (
            ops.concat([shares, shares[..., :1] * 0 + 1], -1),
            np.append(self.parents, -1),
        )
        while (above >= 0).any():  # each round doubles the length of path that is covered
            values, above = values * values[..., above], above[above]
        return values[..., :-1]
