"""Paths and helpers that many tests share."""

import json
import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch
from click.testing import CliRunner

from darknet_py import Detector
from darknet_py.cli.main import cli
from darknet_py.engines import torch as torch_engines
from darknet_py.weights import Weights

ROOT = Path(__file__).parents[1]
DATA = ROOT / "tests" / "data"
FIELD = DATA / "field-cases"
SHARED = Path(os.environ.get("DARKNET_PY_TESTDATA", ROOT.parent / "shared")).resolve()
SCENE = FIELD / "scene.png"
TINY_FILES = FIELD / "tiny.cfg", FIELD / "tiny.weights"
TINY = ["--cfg", TINY_FILES[0], "--weights", TINY_FILES[1]]
FIELD_CASES = {c["name"]: c for c in json.loads((FIELD / "cases.json").read_text("utf-8"))["cases"]}
# What Darknet finds in SCENE with TINY.
CLEAN = FIELD_CASES["clean"]["expect"]["detections"]

# "winograd" is OpenVINO with that rewrite forced on every layer that can take it.
# "gpu-path" is the engine for GPUs, run on the CPU.
ENGINES = ["torch", "openvino", "winograd", "gpu-path", "cuda"]


def shared(*parts):
    """A path in the reference material, which the project may not hold a copy of."""
    if not SHARED.is_dir():
        reason = f"needs the reference data: set DARKNET_PY_TESTDATA (looked in {SHARED})"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    return SHARED.joinpath(*parts)


def shared_names(folder, pattern):
    """Names to parametrize over. Without the data, one name stands in, to be skipped."""
    return sorted(path.name for path in (SHARED / folder).glob(pattern)) or ["absent"]


def model_files(name):
    return shared("models", name, f"{name}.cfg"), shared("models", name, f"{name}.weights")


def model_options(name):
    cfg, weights = model_files(name)
    return ["--cfg", cfg, "--weights", weights]


def is_available(engine):
    if engine == "cuda":
        return torch.cuda.is_available()
    return engine in ("torch", "gpu-path") or find_spec("openvino")


def open_detector(engine, cfg, weights, **options):
    if not is_available(engine):
        pytest.skip(f"this machine has no {engine}")
    if engine == "gpu-path":
        with mock.patch.object(torch_engines, "TorchEngine", torch_engines.GpuEngine):
            return open_detector("torch", cfg, weights, **options)
    if engine in ("torch", "cuda"):
        device = "cuda" if engine == "cuda" else "cpu"
        return Detector(cfg, weights, engine="torch", device=device, **options)
    from darknet_py.engines.openvino.winograd import TILES, is_eligible

    detector = Detector(cfg, weights, engine="openvino", **options)
    eligible = [node.layer.index for node in detector.network.nodes if is_eligible(node)]
    forced = {index: TILES[-1 - n % len(TILES)] for n, index in enumerate(eligible)}
    detector.engine.models.tiles = forced if engine == "winograd" else {}
    detector.engine = detector.engine.for_run(1000)
    return detector


def random_weights(network, seed=0):
    """Weights that keep every layer's output near 1."""
    rng, weights = np.random.default_rng(seed), Weights()
    for node in network.nodes:
        for blob in node.own_blobs:
            values = rng.uniform(-1, 1, blob.shape) / np.sqrt(blob.count / blob.shape[0])
            values = values / 2 + 1 if blob.name in ("variance", "scale") else values
            weights.tensors.setdefault(node.layer.index, {})[blob.name] = values.astype(np.float32)
    return weights


def run(*args, status=0):
    """Run the command line in this process, and check its exit status."""
    result = CliRunner().invoke(cli, list(map(str, args)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def records(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def command(*args):
    """The command line as a process of its own."""
    return [sys.executable, "-m", "darknet_py", *map(str, args)]


def python(code, *args, **options):
    done = subprocess.run(
        [sys.executable, "-c", code, *map(str, args)], capture_output=True, text=True, **options
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def assert_same_detections(found, expected, score=0.001, box_px=0.1):
    """Compare two lists of JSON detections as sets."""
    assert len(found) == len(expected), (found, expected)
    left = list(found)
    for want in expected:
        matches = [
            one
            for one in left
            if (one["class_id"], one["label"]) == (want["class_id"], want["label"])
            and abs(one["confidence"] - want.get("confidence", want.get("score"))) <= score
            and np.abs(np.subtract(one["box"], want["box"])).max() <= box_px
        ]
        assert matches, (want, left)
        left.remove(matches[0])
