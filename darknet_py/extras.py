"""The libraries that an installation may lack, and how a user gets each."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

from darknet_py.errors import DarknetError

# By module: the requirements that the lean install leaves out, and the extras.
_NOT_LEAN = {"torch": "torch", "cv2": "opencv-python", "matplotlib": "matplotlib"}
_EXTRAS = {
    "nncf": "int8",
    "onnx": "onnx",
    "onnxruntime": "onnx",
    "openvino": "openvino",
    "python_multipart": "serve",
    "ray": "ray",
    "starlette": "serve",
    "trackers": "track",
    "uvicorn": "serve",
}
# tools/run puts a function here that installs one of those into its own environment.
installer: Callable[[str], None] | None = None


def is_installed(library: str) -> bool:
    return find_spec(library) is not None


def require(module: str) -> Any:
    """Import a module of one of those libraries, or say how to get it."""
    library = module.partition(".")[0]
    name = (_NOT_LEAN | _EXTRAS)[library]
    if installer and not is_installed(library):
        installer(name)
        importlib.invalidate_caches()
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise DarknetError(_advice(name, error)) from error


def _advice(name: str, error: ImportError) -> str:
    # OpenCV's usual wheel needs desktop libraries that servers lack.
    if (error.name or "").partition(".")[0] == "cv2" and is_installed("cv2"):
        return (
            f"OpenCV cannot be loaded ({error}).\nInstall that library (on Debian: libgl1 and "
            "libglib2.0-0), or replace opencv-python with opencv-python-headless."
        )
    if name in _NOT_LEAN.values():
        return f"This needs {name} ({error}). Run: pip install {name}"
    return (
        f"This needs the '{name}' extra ({error}).\n"
        f'In the darknet-py folder, run: pip install ".[{name}]"'
    )
