"""Paths and helpers that many tests share."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch
from click.testing import CliRunner

from darknet_py import Detector
from darknet_py.cli.main import cli
from darknet_py.engines import table
from darknet_py.engines.torch.gpu import GpuEngine
from darknet_py.weights import Weights

ROOT = Path(__file__).parents[1]
DATA = ROOT / "tests" / "data"
FIELD = DATA / "field-cases"
SHARED = Path(os.environ.get("DARKNET_PY_TESTDATA", ROOT.parent / "shared")).resolve()
SCENE = FIELD / "scene.png"
TINY_FILES = FIELD / "tiny.cfg", FIELD / "tiny.weights"
TINY = ["--cfg", TINY_FILES[0], "--weights", TINY_FILES[1]]
RESULT_FILES = [
    "--jsonl",
    "r.jsonl",
    "--csv",
    "r.csv",
    "--darknet-json",
    "r.json",
    "--coco-json",
    "coco.json",
]
FIELD_CASES = {c["name"]: c for c in json.loads((FIELD / "cases.json").read_text("utf-8"))["cases"]}
# What Darknet finds in SCENE with TINY.
CLEAN = FIELD_CASES["clean"]["expect"]["detections"]
GREY = FIELD / "grey-rgb.png"
IN_GREY = FIELD_CASES["clean-grey"]["expect"]["detections"]

# Each engine on each of its devices, such as "torch:cuda".
ENGINES = [f"{kind.name}:{device}" for kind in table.ENGINES.values() for device in kind.devices]
# The engine for GPUs resizes and decodes for itself. This runs that code where there is no GPU.
GPU_PATH = "gpu-path:cpu"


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
    return {"cpu": True, "cuda": torch.cuda.is_available(), "mps": torch.mps.is_available()}[
        engine.partition(":")[2]
    ]


def open_detector(engine, cfg, weights, **options):
    """A Detector as a user gets it by naming an engine and a device."""
    if not is_available(engine):
        pytest.skip(f"this machine cannot run {engine}")
    if engine == GPU_PATH:
        with mock.patch("darknet_py.engines.torch.engine.TorchEngine", GpuEngine):
            return open_detector("torch:cpu", cfg, weights, **options)
    name, device = engine.split(":")
    return Detector(cfg, weights, engine=name, device=device, **options)


def random_weights(network, seed=0):
    """Weights that keep every layer's output near 1."""
    rng, weights = np.random.default_rng(seed), Weights({})
    for node in network.nodes:
        for blob in node.own_blobs:
            values = rng.uniform(-1, 1, blob.shape) / np.sqrt(blob.count / blob.shape[0])
            values = values / 2 + 1 if blob.name.endswith(("variance", "scale")) else values
            weights.tensors.setdefault(node.layer.index, {})[blob.name] = values.astype(np.float32)
    return weights


def run(*args, status=0):
    """Run the command line in this process, and check its exit status. None is any failure."""
    result = CliRunner().invoke(cli, list(map(str, args)), catch_exceptions=False)
    assert result.exit_code == status or (status is None and result.exit_code), result.output
    return result


def records(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def place(source, *paths):
    for path in map(Path, paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, path)


def files(folder):
    return sorted(p.relative_to(folder).as_posix() for p in Path(folder).rglob("*") if p.is_file())


def sources(*args, status=0):
    return [
        Path(r["source"]).as_posix()
        for r in records(run("detect", *TINY, "--json", *args, status=status))
    ]


def interruptible(*args):
    """Start the command line. A test run in the background inherits ignored signals."""

    def restore():
        for number in (signal.SIGINT, signal.SIGHUP):
            signal.signal(number, signal.SIG_DFL)

    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command(*args), text=True, preexec_fn=restore, **pipes)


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


def check(found, expected=CLEAN):
    assert_same_detections(found.to_dict()["detections"], expected)
