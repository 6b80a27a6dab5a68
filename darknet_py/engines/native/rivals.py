"""Where another engine, in a lower precision, is faster than this one in float32."""

from __future__ import annotations

from darknet_py.engines.native.targets import host_features
from darknet_py.network import Network

# The features that it takes. AVX-512's own bf16 is not enough:
# it halves the time of a product, and Winograd's method leaves out more than half of them.
_OUTRUN_WITH = {
    "bf16": {"amx-bf16", "bf16"},
    "fp16": {"amx-fp16", "fullfp16"},
    "int8": {"amx-int8", "avx512vnni", "avxvnni", "dotprod"},
}
# Operations for each value that a network computes. Below this, as in a MobileNet, the time goes
# into moving values, and converting them only adds to it.
_LEAST_ARITHMETIC = 100


def is_outrun(network: Network, precision: str) -> bool:
    values = sum(node.shape.size for node in network.nodes if node.convolutions)
    if network.bflops * 1e9 < _LEAST_ARITHMETIC * values:
        return False
    features = host_features()
    return not features or bool(features & _OUTRUN_WITH[precision])
