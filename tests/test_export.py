import ast
import os
import subprocess
from pathlib import Path

import cv2
import numpy as np
import onnxruntime
import pytest

from darknet_py import Detector
from darknet_py.boxes import to_corners
from darknet_py.detection.nms import suppress
from darknet_py.export.files import export
from darknet_py.loading import load_model
from tests.conformance import LAYER_CASES, Case
from tests.support import (
    CLEAN,
    DATA,
    FIELD,
    ROOT,
    SCENE,
    TINY,
    TINY_FILES,
    assert_same_detections,
    command,
    model_files,
    model_options,
    records,
    run,
    shared,
    shared_names,
)

os.environ["ORT_DISABLE_TELEMETRY"] = "1"


def detections(detector, corners, scores, size):
    """What a consumer of an export does: threshold and NMS, on boxes as fractions."""
    row, kinds = np.nonzero(scores > 0.25)
    kept = suppress(
        corners[row], scores[row, kinds], kinds, 0.45, detector.network.heads[-1].distance_power
    )
    return [
        {
            "class_id": k,
            "label": detector.names[k],
            "confidence": scores[r, k],
            "box": corners[r] * (size * 2),
        }
        for r, k in zip(row[kept], kinds[kept], strict=True)
    ]


@pytest.mark.parametrize("name", shared_names("models", "yolo*"))
def test_onnx_gives_our_detections_in_other_runtimes(name):
    run("export", *model_options(name), "x.onnx")
    detector, session = Detector(*model_files(name)), onnxruntime.InferenceSession("x.onnx")
    paths = [
        shared("data", "photos", "dog.jpg"),
        shared("data", "coco-val", "images", "000000182021.jpg"),
    ]
    batch = np.ascontiguousarray([detector.to_input(path) for path in paths])
    runs = [session.run(["output0"], {"images": batch})[0]]
    if not cv2.__version__.startswith("4."):  # exports are made for OpenCV 5
        net = cv2.dnn.readNetFromONNX("x.onnx")
        net.setInput(batch)
        runs.append(net.forward())
    assert ast.literal_eval(session.get_modelmeta().custom_metadata_map["names"]) == dict(
        enumerate(detector.names)
    )
    expected = [detector.detect(path, clip=False) for path in paths]
    assert any(expected)
    for outputs in runs:
        for output, ours in zip(outputs, expected, strict=True):
            corners = to_corners(output[:4].T) / (batch.shape[:1:-1] * 2)
            theirs = detections(detector, corners, output[4:].T, (ours.width, ours.height))
            assert_same_detections(theirs, ours.to_dict()["detections"])


def test_other_layouts(tiny):
    batch = np.ascontiguousarray(tiny.to_input(SCENE)[None])
    run("export", *TINY, "a.onnx", "--layout", "boxes-confs")
    boxes, confs = onnxruntime.InferenceSession("a.onnx").run(["boxes", "confs"], {"images": batch})
    assert_same_detections(detections(tiny, boxes[0, :, 0], confs[0], (80, 60)), CLEAN)
    assert os.fsencode(ROOT) not in Path("a.onnx").read_bytes()
    run("export", *TINY, "b.onnx", "--layout", "raw")
    for got, ours in zip(
        onnxruntime.InferenceSession("b.onnx").run(None, {"images": batch}),
        tiny.forward(batch),
        strict=True,
    ):
        np.testing.assert_allclose(got, ours, atol=1e-4)


@pytest.mark.parametrize("name", LAYER_CASES)
def test_an_export_gives_darknets_outputs(name, tmp_path):
    case = Case(DATA / "layers" / name, tmp_path)

    def exported(layout):
        path = Path(f"{layout}.onnx")
        export(*load_model(case.network, case.weights), path, layout)
        session = onnxruntime.InferenceSession(path)
        maps = session.get_inputs()[1:]

        def forward(frame, state):
            zeros = {x.name: np.zeros([1, *x.shape[1:]], np.float32) for x in maps}
            outputs = session.run(None, {"images": frame} | zeros | state)
            named = dict(zip((x.name for x in session.get_outputs()), outputs, strict=True))
            state.update({x.name: named.pop(f"next_{x.name}") for x in maps})
            return list(named.values())

        return forward

    case.run(exported("raw"), "ONNX")
    if case.network.heads and not any(getattr(head, "tree", None) for head in case.network.heads):
        forward, state = exported("ultralytics"), {}
        *_, (output,) = [forward(frame, state) for frame in case.frames]
        rows = case.recorded_rows(output[0].T)
        case.check_boxes(rows[:, :4], rows[:, 4:], "ONNX")


def test_a_tree_head_has_raw_outputs_only():
    Path("x.tree").write_text("a -1\nb 0\nc 0\n")
    Path("x.cfg").write_text(
        "[net]\nwidth=2\nheight=2\nchannels=8\n[region]\nclasses=3\nanchors=1,1\ntree=x.tree"
    )
    Path("x.weights").write_bytes(TINY_FILES[1].read_bytes()[:20])
    model = "--cfg", "x.cfg", "--weights", "x.weights"
    assert (
        "only layout is raw"
        in run("export", *model, "x.onnx", "--layout", "ultralytics", status=2).stderr
    )


def test_a_pt_file_carries_the_cfg_and_the_names():
    Path("x.names").write_text("a\nb\nc")
    run("export", *TINY, "--names", "x.names", "x.pt")
    (record,) = records(run("detect", "--weights", "x.pt", SCENE, "--json"))
    assert_same_detections(
        record["detections"], [one | {"label": "abc"[one["class_id"]]} for one in CLEAN]
    )


def test_a_file_is_replaced_only_with_force_and_an_input_never():
    Path("x.weights").write_text("mine")
    assert "--force" in run("export", *TINY, "x.weights", status=1).stderr
    run("export", *TINY, "x.weights", "--force")
    assert Path("x.weights").read_bytes() == (FIELD / "tiny.weights").read_bytes()
    assert (
        "is an input"
        in run("export", *TINY[:3], "x.weights", "x.weights", "--force", status=1).stderr
    )


def test_an_export_that_differs_from_its_source_takes_no_name(monkeypatch, tmp_path):
    monkeypatch.setattr("darknet_py.export.onnx_ops.OnnxMath.sigmoid", lambda ops, x: x)
    assert "other results" in run("export", *TINY, "x.onnx", status=1).stderr
    assert not list(tmp_path.iterdir())


def test_the_command_says_one_line_and_tells_ultralytics_that_the_size_is_fixed():
    done = subprocess.run(command("export", *TINY, "m.onnx"), capture_output=True, text=True)
    assert done.stderr == "Wrote m.onnx, and checked it against its source.\n"
    session = onnxruntime.InferenceSession("m.onnx")
    assert session.get_outputs()[0].shape == [None, 7, 160]  # a name there would say otherwise
    assert len(session.run(None, {"images": np.zeros((5, 3, 64, 64), np.float32)})[0]) == 5
