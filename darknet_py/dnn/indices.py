"""Indices and scores were (n, 1) up to OpenCV 4.5.3 and are (n,) since. These serve as both."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike


def _indexable(kind: type[np.generic]) -> Any:
    members = {
        "__getitem__": lambda self, position: np.array([self.item()], kind)[position],
        "__repr__": lambda self: repr(kind(self.item())),
        "__reduce__": lambda self: (kind, (self.item(),)),
    }
    return type(kind.__name__, (kind,), members)


_SCALARS = {kind: _indexable(kind) for kind in (np.int32, np.float32)}


class _Either(np.ndarray):
    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, tuple) and len(index) == 2 and self.ndim == 1 and None not in index:
            return np.asarray(self)[:, None][index]
        item: Any = super().__getitem__(index)
        return _SCALARS[type(item)](item) if type(item) in _SCALARS else item

    def __iter__(self) -> Iterator[Any]:
        return (self[n] for n in range(len(self)))

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        """A maximum or a mean is a plain number."""
        return array.view(_Either) if array.ndim else np.asarray(array)[()]


def as_either(values: ArrayLike, kind: DTypeLike) -> Any:
    return np.array(values, kind).view(_Either)
