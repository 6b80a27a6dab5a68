"""The array types that every part of the package speaks in."""

from __future__ import annotations

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Indices = NDArray[np.intp]
Pixels = NDArray[np.uint8]  # (height, width, channels), blue first
Pair: TypeAlias = tuple[int, int]
