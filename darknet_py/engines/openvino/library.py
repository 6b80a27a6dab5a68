"""OpenVINO, imported without its model converter, which reports usage as soon as it is imported."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

_CONVERTER = "openvino.tools.ovc"


@contextmanager
def imported_without(module: str) -> Iterator[None]:
    """Make imports of an optional module fail within the block, unless the user has loaded it."""
    hidden = sys.modules.setdefault(module, None) is None  # type: ignore[arg-type]
    try:
        yield
    finally:
        if hidden:
            sys.modules.pop(module, None)


def _load_on_demand(name: str) -> object:
    """Keep the converter within reach of the user's own code."""
    if name not in ("convert_model", "tools"):
        raise AttributeError(f"module 'openvino' has no attribute {name!r}")
    converter = importlib.import_module(_CONVERTER)
    return converter.convert_model if name == "convert_model" else sys.modules["openvino.tools"]


with imported_without(_CONVERTER):
    ov: Any = importlib.import_module("openvino")
vars(ov).setdefault("__getattr__", _load_on_demand)
opset = ov.opset13
core = cache(ov.Core)
