"""The vector widths that this machine can be measured at, with every contestant held to each."""

import os
import re
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

from darknet_py.engines.native.targets import host_targets
from darknet_py.threads import usable_cores

LABELS = {"avx512": "AVX-512", "avx2": "AVX2", "neon": "NEON"}
WIDTHS = [target.name for target in host_targets() if target.name in LABELS] or ["generic"]
_HELD_TO_AVX2 = {
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "OPENCV_CPU_DISABLE": "AVX512F,AVX512-SKX",
    "ATEN_CPU_CAPABILITY": "avx2",
}
# The others that have no such switch are left out. MNN's wheel has no AVX-512 code.
CAN_BE_HELD = ("openvino", "mnn", "torch")


def is_held(width):
    return width != WIDTHS[0]


@contextmanager
def held_to(width):
    settings = {"DARKNET_PY_TARGET": width, **(_HELD_TO_AVX2 if is_held(width) else {})}
    with mock.patch.dict(os.environ, settings):
        yield


def describe():
    facts = Path("/proc/cpuinfo").read_text()
    name, family = (re.search(rf"{key}\s*: (.*)", facts)[1] for key in ("model name", "cpu family"))
    flags = ("avx2", "avx512f", "avx512_vnni", "avx512_bf16", "amx_tile")
    units = ", ".join(flag for flag in flags if flag in facts)
    return f"Processor: {name} (family {family}; {units}), {usable_cores()} cores."
