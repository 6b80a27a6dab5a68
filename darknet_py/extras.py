"""The libraries that an installation may lack, and how a user gets each."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

from darknet_py.errors import DarknetError

FULL = ""  # no extra: the package's own requirements, of which the lean install leaves two out
_EXTRAS = {
    "torch": FULL,
    "cv2": FULL,
    "nncf": "int8",
    "onnx": "onnx",
    "onnxruntime": "onnx",
    "onnxscript": "onnx",
    "openvino": "openvino",
    "python_multipart": "serve",
    "ray": "ray",
    "starlette": "serve",
    "trackers": "track",
    "uvicorn": "serve",
}
# tools/run puts a function here that installs an extra into its own environment.
installer: Callable[[str], None] | None = None


def is_installed(library: str) -> bool:
    return find_spec(library) is not None


def require(module: str) -> Any:
    """Import a module of one of those libraries, or say how to get it."""
    library = module.partition(".")[0]
    extra = _EXTRAS[library]
    if installer and not is_installed(library):
        installer(extra)
        importlib.invalidate_caches()
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise DarknetError(_advice(library, extra, error)) from error


def _advice(library: str, extra: str, error: ImportError) -> str:
    # OpenCV's usual wheel needs desktop libraries that servers lack.
    if (error.name or "").partition(".")[0] == "cv2" and is_installed("cv2"):
        return (
            f"OpenCV cannot be loaded ({error}).\nInstall that library (on Debian: libgl1 and "
            "libglib2.0-0), or replace opencv-python with opencv-python-headless."
        )
    package = "opencv-python" if library == "cv2" else library
    needed, target = (f"the '{extra}' extra", f'".[{extra}]"') if extra else (package, ".")
    return f"This needs {needed} ({error}).\nIn the darknet-py folder, run: pip install {target}"
