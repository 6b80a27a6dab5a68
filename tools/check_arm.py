"""Run the layer cases on the native engine's NEON kernels, under Debian's qemu-user.

.venv/bin/python tools/check_arm.py

It unpacks Debian's Python for arm64 and PyPI's wheels into build/arm, and installs nothing.
"""

import os
import platform
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
HOME = ROOT / "build" / "arm"
DEBIAN = ["python3-minimal", "libpython3-stdlib", "libstdc++6"]
WHEELS = ["llvmlite", "numpy", "pillow", "platformdirs"]


def fetch():
    state = HOME / "apt"
    for folder in ("lists/partial", "archives/partial"):
        (state / folder).mkdir(parents=True, exist_ok=True)
    (state / "status").touch()
    settings = {
        "APT::Architecture": "arm64",
        "APT::Architectures": "arm64",
        "Dir::State": state,
        "Dir::State::status": state / "status",
        "Dir::Cache": state,
    }
    apt = ["apt-get", "-qq", *(f"-o{key}={value}" for key, value in settings.items())]
    subprocess.run([*apt, "update"], check=True)
    only_fetch = "--yes", "--download-only", "--no-install-recommends"
    subprocess.run([*apt, "install", *only_fetch, *DEBIAN], check=True)
    for package in state.glob("archives/*.deb"):
        subprocess.run(["dpkg", "--extract", package, HOME / "system"], check=True)
    version = (HOME / "system/usr/bin/python3").resolve().name.removeprefix("python")
    platforms = [f"--platform=manylinux_2_{minor}_aarch64" for minor in range(17, 37)]
    wanted = "--only-binary=:all:", f"--python-version={version}", f"--target={HOME / 'wheels'}"
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "-q", *wanted, *platforms, *WHEELS], check=True
    )


def check_cases():
    """This part runs on the emulated processor."""
    from unittest import mock

    import numpy as np

    from darknet_py import Detector, parse_cfg_text
    from darknet_py.engines.base import fit_for
    from darknet_py.engines.native.kernels import tiling
    from darknet_py.engines.native.targets import choose_target
    from darknet_py.weights import Weights
    from tests.conformance import LAYER_CASES, LAYERS, Case

    assert choose_target().name == "neon"
    # The cases are too narrow to gain from Winograd's method, so it is also forced on them.
    for forced in (False, True):
        with mock.patch.object(tiling, "cycles", (lambda *_: 0) if forced else tiling.cycles):
            for name in LAYER_CASES:
                with tempfile.TemporaryDirectory() as scratch:
                    case = Case(LAYERS / name, Path(scratch))
                    case.check_detector(Detector(case.network, case.weights, engine="native"))
        print(f"{len(LAYER_CASES)} layer cases pass" + " with Winograd forced" * forced, flush=True)
    network = parse_cfg_text("[net]\nwidth=21\nheight=17\nchannels=3\n[dropout]")
    detector = Detector(network, Weights(), engine="native")
    pixels = np.random.default_rng(0).integers(0, 256, (40, 40, 3), np.uint8)
    (got,) = detector.engine.outputs([pixels], [fit_for(network, pixels)])
    np.testing.assert_allclose(got[0], detector.to_input(pixels), atol=1e-6)


if platform.machine() == "aarch64":
    check_cases()
else:
    if not shutil.which("qemu-aarch64"):
        sys.exit("This needs Debian's qemu-user. As root, run: apt-get install qemu-user")
    if not (HOME / "wheels").exists():
        fetch()
    paths = {"PYTHONHOME": HOME / "system/usr", "PYTHONPATH": f"{ROOT}:{HOME / 'wheels'}"}
    emulated = ["qemu-aarch64", "-cpu", "cortex-a72", "-L", HOME / "system"]
    python = (HOME / "system/usr/bin/python3").resolve()
    sys.exit(
        subprocess.call([*emulated, python, "-B", "-Wignore", __file__], env=os.environ | paths)
    )
