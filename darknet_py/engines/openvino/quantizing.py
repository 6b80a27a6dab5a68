"""A network in int8, calibrated once for each model and set of pictures."""

from __future__ import annotations

import hashlib
import os
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from typing import Any

import numpy as np

from darknet_py import __version__
from darknet_py.engines.base import input_for
from darknet_py.engines.openvino.conversion import build_model, channels_last, from_bytes, to_bytes
from darknet_py.engines.openvino.library import imported_without, ov
from darknet_py.errors import reading
from darknet_py.extras import require
from darknet_py.formats.cache import remembered
from darknet_py.formats.pictures import Picture
from darknet_py.network import Network
from darknet_py.weights import Weights


def quantized(network: Network, weights: Weights, pictures: Sequence[Picture]) -> Any:
    """Return an int8 model whose ranges suit the pictures."""
    key = hashlib.sha256(f"{__version__} {ov.__version__} {network.to_cfg()}".encode())
    for tensors in weights.tensors.values():
        for values in tensors.values():
            key.update(np.ascontiguousarray(values).data)
    for picture in pictures:
        key.update(_identity(network, picture))
    made = remembered("int8", key.hexdigest(), lambda: _calibrate(network, weights, pictures))
    return from_bytes(made)


def _identity(network: Network, picture: Picture) -> bytes:
    if not isinstance(picture, str | os.PathLike):
        return input_for(network, picture).tobytes()
    with reading(picture), open(picture, "rb") as file:  # far quicker than decoding it
        return file.read()


def _calibrate(network: Network, weights: Weights, pictures: Sequence[Picture]) -> bytes:
    samples = [input_for(network, picture) for picture in pictures]
    with imported_without("openvino_telemetry"), redirect_stdout(sys.stderr):
        nncf = require("nncf")
        nncf.disable_logging()
        model = nncf.quantize(
            build_model(network, weights),
            nncf.Dataset(samples, channels_last),
            preset=nncf.QuantizationPreset.MIXED,
            subset_size=len(samples),
        )
    return to_bytes(model)
