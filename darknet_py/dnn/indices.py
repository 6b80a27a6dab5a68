"""Index arrays were (n, 1) up to OpenCV 4.5.3 and are (n,) since. These serve as both."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike


class _Index(np.int32):  # type: ignore[misc]
    def __getitem__(self, position: Any) -> Any:
        return np.array([int(self)], np.int32)[position]

    def __repr__(self) -> str:
        return repr(np.int32(self))


class _Indices(np.ndarray):
    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, tuple) and len(index) == 2 and self.ndim == 1 and None not in index:
            return np.asarray(self)[:, None][index]
        item = super().__getitem__(index)
        return _Index(item) if isinstance(item, np.int32) else item

    def __iter__(self) -> Iterator[Any]:
        return (self[n] for n in range(len(self)))


def as_indices(values: ArrayLike) -> Any:
    return np.array(values, np.int32).view(_Indices)
