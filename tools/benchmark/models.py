"""The benchmark's models, in each form that a peer needs."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np

from darknet_py import Detector, parse_cfg, parse_cfg_text
from darknet_py.export.files import export
from darknet_py.formats.cfg import edit_text
from darknet_py.loading import load_model
from darknet_py.weights import Weights, write_weights

ROOT = Path(__file__).parents[2]
SHARED = Path(os.environ.get("DARKNET_PY_TESTDATA", ROOT.parent / "shared")).resolve()
WORK = ROOT / "build" / "benchmark"
DOG = SHARED / "data" / "photos" / "dog.jpg"
COCO = SHARED / "data" / "coco-val" / "images"


def _quiet_weights(network):
    """Random weights for a cfg that comes without any, with heads that find little."""
    rng, weights = np.random.default_rng(0), Weights()
    for index, node in enumerate(network.nodes):
        for blob in node.own_blobs:
            values = rng.normal(0, (blob.shape[0] / blob.count) ** 0.5, blob.shape)
            values = {"kernel": values, "mean": values / 10, "bias": values / 10}.get(
                blob.name, np.ones(blob.shape)
            )
            if network.layers[index + 1] in network.heads:
                values = values / 100 - 4 * (blob.name == "bias")
            weights.tensors.setdefault(index, {})[blob.name] = values.astype(np.float32)
    return weights


def _files(name):
    if (folder := SHARED / "models" / name).is_dir():
        return folder / f"{name}.cfg", folder / f"{name}.weights"
    wild, weights = SHARED / "wild-cfgs" / f"{name}.cfg", WORK / f"{name}.weights"
    if wild.exists():
        network = parse_cfg(wild)
        write_weights(network, _quiet_weights(network), weights)
        return wild, weights
    if not weights.exists():
        script = SHARED / "conformance" / "make_timing_weights.py"
        subprocess.run([sys.executable, "-B", script, name, weights], check=True)
    return SHARED / "conformance" / "zoo" / name / "model.cfg", weights


def job(name, size, picture=DOG):
    """What every contestant is given."""
    WORK.mkdir(parents=True, exist_ok=True)
    source, weights = _files(name)
    network = parse_cfg_text(text := parse_cfg(source, width=size, height=size).to_cfg())
    one_at_a_time = network.net.section, {"batch": 1, "subdivisions": 1}
    (cfg := WORK / f"{name}-{size}.cfg").write_text(edit_text(text, [one_at_a_time]))
    head, (_, rows, columns) = network.heads[-1], network.outputs[-1].shape
    return {
        "cfg": str(cfg),
        "weights": str(weights),
        "size": size,
        "grey": network.channels == 1,
        "picture": str(picture),
        "calibration": [str(path) for path in sorted(COCO.iterdir())[:32]],
        "last_head": [len(head.used_anchors), head.entries, rows, columns],
        "scratch": str(WORK),
    }


def converted(job, peers):
    """Add an input tensor, and the model as ONNX, for ncnn and for MNN."""
    stem = str(WORK / Path(job["cfg"]).stem.replace("-", "_").replace(".", "_"))
    batch = np.ascontiguousarray(
        Detector(job["cfg"], job["weights"], device="cpu").to_input(job["picture"])[None]
    )
    np.save(f"{stem}.npy", batch)
    if not os.path.exists(f"{stem}.ncnn.bin"):
        export(*load_model(job["cfg"], job["weights"]), Path(f"{stem}.onnx"), "raw")
        convert = [
            next(peers.parent.glob("lib/*/site-packages/pnnx/pnnx")),
            f"{stem}.onnx",
            f"inputshape={list(batch.shape)}".replace(" ", ""),
            "fp16=0",
        ]
        subprocess.run(convert, check=True, capture_output=True)
        # ncnn cannot read the infinity that its converter writes.
        layers = Path(f"{stem}.ncnn.param")
        layers.write_text(layers.read_text().replace("=-inf", "=-3.0e+38"))
        to_mnn = ["", "-f", "ONNX", "--modelFile", f"{stem}.onnx", "--MNNModel", f"{stem}.mnn"]
        # Not the converter's script, which reports usage. It fails on some networks.
        code = f"import _tools; _tools.mnnconvert({to_mnn})"
        subprocess.run([peers / "python", "-c", code], capture_output=True)
    mnn = f"{stem}.mnn" if os.path.exists(f"{stem}.mnn") else None
    return job | {
        "input": f"{stem}.npy",
        "onnx": f"{stem}.onnx",
        "ncnn": f"{stem}.ncnn",
        "mnn": mnn,
    }
