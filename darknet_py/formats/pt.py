"""Our versioned torch files. They hold plain data only, and are read without running any code."""

from __future__ import annotations

import io
from pathlib import Path
from typing import Any

from darknet_py.errors import DarknetError, reading
from darknet_py.extras import require
from darknet_py.formats.files import AnyPath, write_file

VERSIONS = {"weights": 1, "checkpoint": 2}


def is_pt(path: AnyPath) -> bool:
    return Path(path).suffix.lower() == ".pt"


def write_pt(path: AnyPath, kind: str, content: dict[str, Any]) -> None:
    torch = require("torch")
    # Through a buffer, because torch reports a full disk as a RuntimeError about its zip writer.
    buffer = io.BytesIO()
    torch.save({"format": f"darknet-py {kind}", "version": VERSIONS[kind], **content}, buffer)
    write_file(path, buffer.getbuffer(), durable=True)


def read_pt(path: AnyPath, kind: str) -> dict[str, Any]:
    torch = require("torch")
    with reading(path), open(path, "rb") as file:
        try:
            content = torch.load(file, map_location="cpu", weights_only=True)
        except Exception:  # torch raises whatever its unpickler or zip reader meets
            content = None
    if not isinstance(content, dict) or content.get("format") != f"darknet-py {kind}":
        raise DarknetError(
            f"{path}: this is a damaged file or another program's PyTorch checkpoint, not a "
            f"darknet-py {kind} file. Export .weights from the program that made it."
        )
    if content.get("version") not in range(1, VERSIONS[kind] + 1):
        raise DarknetError(
            f"{path}: has format version {content.get('version')}, and this darknet-py reads "
            f"up to version {VERSIONS[kind]}. Upgrade darknet-py."
        )
    return content
