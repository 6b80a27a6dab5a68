"""Picking the device, without importing torch where there can be no GPU."""

from __future__ import annotations

import ctypes
import re
import sys
from functools import cache

from darknet_py.errors import UsageError, suggest, warn
from darknet_py.extras import is_installed, require


@cache
def _may_have_gpu() -> bool:
    if sys.platform == "darwin":
        import platform

        return platform.machine() == "arm64"
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return bool(driver.cuInit(0) == 0)


def _fault(device: str) -> str:
    """Why torch cannot compute on a GPU that it lists, if it cannot."""
    import torch

    # It also lists cards that it has no kernels for, or whose driver is too old for it.
    try:
        ones = torch.ones(1, 1, 3, 3, device=device)
        torch.nn.functional.conv2d(ones, ones).item()
    except (RuntimeError, AssertionError) as error:
        return str(error).strip().partition("\n")[0] or type(error).__name__
    return ""


def pick_device(device: str) -> str:
    """Resolve "auto", and refuse a device that is not there or does not work."""
    if not re.fullmatch(r"auto|cpu|mps|cuda(:\d{1,3})?", device):
        hint = suggest(device, ["auto", "cpu", "cuda", "mps"])
        raise UsageError(f"The device is auto, cpu, cuda, cuda:N or mps, not {device!r}.{hint}")
    if device == "cpu" or (device == "auto" and not (is_installed("torch") and _may_have_gpu())):
        return "cpu"
    torch = require("torch")
    gpus = [f"cuda:{n}" for n in range(torch.cuda.device_count())]
    gpus += ["mps"] * torch.backends.mps.is_available()
    if device == "auto":
        for gpu in gpus:
            if not (fault := _fault(gpu)):
                return gpu
            warn(f"{gpu} is passed over, because torch {torch.__version__} fails on it: {fault}")
        return "cpu"
    advice = "Use cpu, or install a torch built for your GPU."
    if (wanted := "cuda:0" if device == "cuda" else device) not in gpus:
        raise UsageError(
            f"There is no device {device} here: torch {torch.__version__} finds "
            f"{', '.join(gpus) or 'no GPU'}. {advice}"
        )
    if fault := _fault(wanted):
        raise UsageError(f"torch {torch.__version__} fails on {device}: {fault}\n{advice}")
    return wanted
