"""Picking the device and the engine, without importing what will not be used."""

from __future__ import annotations

import ctypes
import platform
import re
import sys
from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec

from darknet_py.engines.base import Engine
from darknet_py.engines.folding import fold_batch_norm
from darknet_py.errors import UsageError, suggest, warn
from darknet_py.formats.weights import Floats
from darknet_py.network import Network
from darknet_py.weights import Weights

ENGINES = ("auto", "torch", "openvino")
PRECISIONS = ("fp32", "fp16", "bf16", "int8")


@cache
def _may_have_gpu() -> bool:
    if sys.platform == "darwin":
        return platform.machine() == "arm64"
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return bool(driver.cuInit(0) == 0)


def pick_device(device: str) -> str:
    """Resolve "auto", and refuse a device that is not there."""
    if not re.fullmatch(r"auto|cpu|mps|cuda(:\d{1,3})?", device):
        hint = suggest(device, ["auto", "cpu", "cuda", "mps"])
        raise UsageError(f"The device is auto, cpu, cuda, cuda:N or mps, not {device!r}.{hint}")
    if device == "cpu" or (device == "auto" and not _may_have_gpu()):
        return "cpu"
    import torch

    gpus = [f"cuda:{n}" for n in range(torch.cuda.device_count())]
    gpus += ["mps"] * torch.backends.mps.is_available()
    if device == "auto":
        return gpus[0] if gpus else "cpu"
    if (wanted := "cuda:0" if device == "cuda" else device) not in gpus:
        raise UsageError(
            f"There is no device {device} here: torch {torch.__version__} finds "
            f"{', '.join(gpus) or 'no GPU'}. Use cpu, or install a torch built for your GPU."
        )
    return wanted


def pick_engine(engine: str, device: str, precision: str) -> tuple[str, str]:
    """Return the engine's name and its device."""
    for value, known, what in ((engine, ENGINES, "engine"), (precision, PRECISIONS, "precision")):
        if value not in known:
            raise UsageError(
                f"The {what} is one of {', '.join(known)}, not {value!r}.{suggest(value, known)}"
            )
    needs_openvino = engine == "openvino" or precision == "int8"
    device = pick_device("cpu" if needs_openvino and device == "auto" else device)
    has_openvino = find_spec("openvino") is not None
    if needs_openvino and (device != "cpu" or engine == "torch"):
        raise UsageError("The openvino engine runs on the cpu device only, and int8 needs it.")
    if needs_openvino and not has_openvino:
        raise UsageError("OpenVINO is not installed. Run 'pip install openvino', or use torch.")
    return (
        "openvino" if has_openvino and device == "cpu" and engine != "torch" else "torch"
    ), device


def useful_precisions(engine: str, device: str) -> list[str]:
    """The floating-point precisions that the hardware has arithmetic for."""
    engine, device = pick_engine(engine, device, "fp32")
    if engine == "openvino":
        from darknet_py.engines.openvino.engine import native_halves

        return ["fp32", *native_halves()]
    from darknet_py.engines import torch

    return ["fp32", *torch.native_halves(device)]


def open_engine(
    network: Network,
    weights: Weights,
    *,
    engine: str = "auto",
    device: str = "auto",
    precision: str = "fp32",
    threads: int | None = None,
    calibration: Sequence[Floats] = (),
) -> Engine:
    """Make an engine. It takes the tensors over from `weights`."""
    engine, device = pick_engine(engine, device, precision)
    if precision in ("fp16", "bf16") and precision not in useful_precisions(engine, device):
        warn(
            f"This {device} has no {precision} arithmetic and would gain nothing, so fp32 is used."
        )
        precision = "fp32"
    network, weights = fold_batch_norm(network, weights)
    if engine == "openvino":
        from darknet_py.engines.openvino.engine import OpenVinoEngine

        return OpenVinoEngine.open(network, weights, precision, threads, calibration)
    from darknet_py.engines.torch import GpuEngine, TorchEngine

    return (TorchEngine if device == "cpu" else GpuEngine)(
        network, weights, device, precision, threads
    )
