"""The included model and the script that makes its data."""

import json
from pathlib import Path

import numpy as np
import zxingcpp

import score_codes
from codes import scenes
from darknet_py import Detector, zoo
from darknet_py.boxes import iou
from darknet_py.formats.pictures import load_picture
from tests.support import SCENE, run, shared


def decoded_boxes(picture):
    """Where an independent reader finds codes, and whether each is a barcode."""
    for code in zxingcpp.read_barcodes(picture):
        at = code.position
        points = np.float32(
            [[p.x, p.y] for p in (at.top_left, at.top_right, at.bottom_left, at.bottom_right)]
        )
        yield np.r_[points.min(0), points.max(0)], int(code.format != zxingcpp.QRCode)


def test_demo_finds_the_codes_in_its_sample():
    result = run("demo")
    assert "4 objects" in result.stdout and "Try next" in result.stderr
    assert load_picture(Path("predictions/codes.jpg")).shape == (540, 900, 3)
    assert zoo.MODELS["codes"].weights.stat().st_size < 2_000_000
    found = Detector.from_name("codes").detect(zoo.BUNDLE / "codes.jpg")
    squares = [box for box, kind in decoded_boxes(load_picture(found.source)) if kind == 0]
    assert squares and all(iou(found[found.class_id == 0].xyxy, box).max() > 0.8 for box in squares)


def test_it_finds_codes_in_photographs():
    scores = json.loads(
        run(
            "eval", "--model", "codes", shared("data", "codes", "obj.data"), "--json", "--no-save"
        ).stdout
    )
    assert scores["ap50"] >= 0.8


def test_it_finds_small_codes_and_leaves_other_pictures_alone():
    found, marked = score_codes.measure(
        Detector.from_name("codes"), shared("data", "coco-val", "images")
    )
    assert found >= 0.8 and marked < 0.03


def test_generated_scenes_are_seeded_and_their_labels_are_on_the_codes():
    photos, checked = [load_picture(SCENE)], 0
    for seed in range(40):
        picture, classes, boxes = scenes.scene(np.random.default_rng(seed), photos)
        for box, kind in decoded_boxes(picture):
            if kind == 0:
                overlaps = iou(np.float32(boxes * (picture.shape[1::-1] * 2)), box)
                assert overlaps.max() > 0.75 and classes[overlaps.argmax()] == 0
                checked += 1
    assert checked >= 5
    np.testing.assert_array_equal(scenes.scene(np.random.default_rng(seed), photos)[0], picture)
