"""The stand-in for darknet.py."""

import ctypes
import json
from pathlib import Path

import cv2
import numpy as np
import pytest

from darknet_py import DarknetError, Detector, darknet
from darknet_py.boxes import iou, to_corners
from tests.support import CLEAN, DATA, SCENE, TINY_FILES, model_files, python, shared

CFG, WEIGHTS = (bytes(path) for path in TINY_FILES)
NAMES = ["red", "green", "blue"]


@pytest.fixture(autouse=True)
def data_file(monkeypatch):
    Path("obj.names").write_text("\n".join(NAMES))
    Path("obj.data").write_text("classes= 3\nnames = obj.names\n")
    for name in ("netMain", "metaMain", "altNames"):
        monkeypatch.setattr(darknet, name, None)


def filled(bgr):
    image = darknet.make_image(bgr.shape[1], bgr.shape[0], 3)
    darknet.copy_image_from_bytes(image, cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB).tobytes())
    return image


@pytest.mark.parametrize("mode", ["network_size", "own_size"])
def test_detect_image_gives_what_the_real_module_did(mode):
    golden = json.loads(shared("data", "golden", "darknet-module.json").read_text())
    cfg, weights = model_files("yolov4-tiny")
    Path("coco.data").write_text(f"classes = 80\nnames = {cfg.with_suffix('.names')}")
    network, names, _ = darknet.load_network(str(cfg), "coco.data", str(weights), batch_size=1)
    size = darknet.network_width(network), darknet.network_height(network)
    for call, options in (("default", {}), ("thresh_0.25", {"thresh": 0.25})):
        for photo, expected in golden["detections"][mode][call].items():
            bgr = cv2.imread(str(shared("data", "photos", photo)))
            image = filled(cv2.resize(bgr, size) if mode == "network_size" else bgr)
            found = darknet.detect_image(network, names, image, **options)
            assert [one[0] for one in found] == [one[0] for one in expected]
            for (_, percent, box), (_, theirs, their_box) in zip(found, expected, strict=True):
                assert type(percent) is str and abs(float(percent) - float(theirs)) <= 0.1
                assert type(box) is tuple and box == pytest.approx(their_box, abs=0.1)


def assert_darknets(found, label=str.encode):
    assert [one[0] for one in found] == [label(one["label"]) for one in CLEAN]
    np.testing.assert_allclose(
        [one[1] for one in found], [one["score"] for one in CLEAN], atol=1e-3
    )
    corners = to_corners(np.float32([one[2] for one in found]))
    np.testing.assert_allclose(corners, [one["box"] for one in CLEAN], atol=0.1)


def test_the_older_module():
    net, meta = darknet.load_net_custom(CFG, WEIGHTS, 0, 1), darknet.load_meta(b"obj.data")
    assert (meta.classes, meta.names[1], darknet.lib.network_width(net)) == (3, b"green", 64)
    bgr = cv2.imread(str(SCENE))
    swapped, by_pointer = darknet.array_to_image(bgr)[0], darknet.make_image(80, 60, 3)
    darknet.rgbgr_image(swapped)
    rgb = bgr[:, :, ::-1].copy()
    darknet.copy_image_from_bytes(by_pointer, rgb.ctypes.data_as(ctypes.c_char_p))
    for image in (filled(bgr), swapped, by_pointer, darknet.load_image(bytes(SCENE), 0, 0)):
        assert_darknets(darknet.detect_image(net, meta, image, thresh=0.25))
    assert_darknets(darknet.detect(net, meta, bytes(SCENE), 0.25, 0.5, 0.45, False))
    with_nms, without = (darknet.detect(net, meta, str(SCENE), 0.01, nms=x) for x in (0.1, 0))
    assert len(without) > len(with_nms)
    doubled = darknet.detect(net, meta, darknet.load_image(bytes(SCENE), 160, 120))
    assert darknet.bbox2points(doubled[0][2]) == pytest.approx(
        np.multiply(CLEAN[0]["box"], 2), abs=0.6
    )


def test_perform_detect():
    options = {"configPath": CFG.decode(), "weightPath": WEIGHTS.decode(), "metaPath": "obj.data"}
    assert darknet.performDetect(**options, initOnly=True) is None and darknet.altNames == NAMES
    assert_darknets(darknet.performDetect(str(SCENE), **options, showImage=False), str)
    result = darknet.performDetect(str(SCENE), **options, makeImageOnly=True)
    assert_darknets(result["detections"], str)
    assert result["caption"].startswith(f"blue: {round(100 * CLEAN[0]['score'])}.0%\n<br/>")
    assert (result["image"][-1, 0] == cv2.imread(str(SCENE))[-1, 0, ::-1]).all()
    with pytest.raises(ValueError, match=r"gone\.jpg"):
        darknet.performDetect("gone.jpg", **options)


def test_pjreddies_detect_letterboxes_and_lets_classes_compete():
    cfg, weights = model_files("yolov3-tiny")
    Path("coco.data").write_text(f"classes = 80\nnames = {cfg.with_suffix('.names')}")
    net, photo = (
        darknet.load_net(bytes(cfg), bytes(weights), 0),
        shared("data", "photos", "dog.jpg"),
    )
    found = darknet.detect(net, darknet.load_meta(b"coco.data"), bytes(photo), 0.1)
    each = Detector(cfg, weights).detect(photo, 0.1, 1, letterbox=True, clip=False)
    assert all(np.abs(each.confidence - score).min() < 1e-5 for _, score, _ in found)
    boxes = to_corners(np.unique(np.float32([box for *_, box in found]), axis=0))
    assert np.triu(iou(boxes[:, None], boxes), 1).max() <= 0.45
    assert len(boxes) < len(found)  # a box that survives keeps all of its labels


def test_a_classifier():
    files = [DATA / f"sorter.{suffix}" for suffix in ("cfg", "weights")]
    Path("obj.names").write_text("a\nb\nc\nd")
    Path("obj.data").write_text("classes = 4\nnames = obj.names")
    net, bgr = darknet.load_net_custom(*files, 0, 1), cv2.resize(cv2.imread(str(SCENE)), (32, 32))
    values = darknet.predict_image(net, filled(bgr))
    # OpenCV 4.14 gives class 3 and 0.420 for this picture.
    assert values[3] == pytest.approx(0.420, abs=1e-3)
    assert darknet.classify(net, darknet.load_meta("obj.data"), filled(bgr))[0] == (b"d", values[3])


def test_a_script_imports_it_prints_and_draws():
    script = """
from darknet_py import darknet; darknet.install()
import sys, cv2, darknet as dn
from darknet import *
set_gpu(0)
network, names, colors = load_network(sys.argv[1], "obj.data", sys.argv[2])
image = dn.load_image(sys.argv[3].encode(), 0, 0)
found = detect_image(network, names, image, thresh=0.8)
free_image(image), free_network_ptr(network)
print_detections(found, coordinates=True)
frame = cv2.imread(sys.argv[3])
left, top, right, bottom = bbox2points(found[0][2])
assert draw_boxes(found, frame, colors) is frame and tuple(frame[bottom, right]) == colors["blue"]
assert POINTER(c_float) is dn.ct.POINTER(dn.c_float)
"""
    blank, title, line = python(script, *TINY_FILES, SCENE).splitlines()
    left, _, right, _ = CLEAN[0]["box"]
    assert (blank, title) == ("", "Objects:") and line.startswith(
        f"blue: {100 * CLEAN[0]['score']:.1f}%"
    )
    assert f"%    (left_x: {(left + right) / 2:.0f}   top_y:" in line


@pytest.mark.parametrize(
    ("call", "advice"),
    [
        (lambda: darknet.get_network_boxes(1, 2), "get_network_boxes is not covered.*detect_image"),
        (lambda: darknet.network_predict_batch(), "Detector"),
        (lambda: darknet.make_image(2, 2, 3).data, "copy_image_from_bytes"),
        (lambda: darknet.IMAGE(2, 2, 3, ctypes.c_void_p()), "array_to_image"),
        (
            lambda: darknet.copy_image_from_bytes(darknet.make_image(2, 2, 3), b"x"),
            "takes 12 bytes",
        ),
    ],
)
def test_what_is_left_out_names_what_to_use(call, advice):
    with pytest.raises(DarknetError, match=advice):
        call()
