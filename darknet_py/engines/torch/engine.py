"""What the table of engines asks of torch."""

from __future__ import annotations

import torch

from darknet_py.engines.base import Engine, Runtime
from darknet_py.engines.native.targets import host_features
from darknet_py.engines.torch.gpu import GpuEngine
from darknet_py.engines.torch.plain import TorchEngine
from darknet_py.network import Network
from darknet_py.weights import Weights


def native_halves(device: str) -> list[str]:
    """The 16-bit precisions that a device has arithmetic for, the one with more range first."""
    if device == "cpu":
        return ["bf16"] * ("avx512bf16" in host_features())
    has_bf16 = device.startswith("cuda") and torch.cuda.get_device_capability(device) >= (8, 0)
    return ["bf16"] * has_bf16 + ["fp16"]


fast_precisions = native_halves


def open_engine(network: Network, weights: Weights, runtime: Runtime) -> Engine:
    return (TorchEngine if runtime.device == "cpu" else GpuEngine)(network, weights, runtime)
