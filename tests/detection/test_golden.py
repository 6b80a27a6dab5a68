"""Trained models on photographs, against what real Darknet detects."""

import json
import os
from pathlib import Path

import numpy as np
import pytest

from darknet_py import Detector
from tests.support import (
    ENGINES,
    GPU_PATH,
    assert_same_detections,
    model_files,
    open_detector,
    shared,
    shared_names,
)


@pytest.mark.parametrize("engine", [*ENGINES, GPU_PATH])
@pytest.mark.parametrize("name", shared_names("models", "yolo*"))
def test_model_finds_what_darknet_finds(name, engine):
    golden = json.loads(shared("data", "golden", f"{name}.json").read_text())
    detector = open_detector(engine, *model_files(name))
    for folder, key in (("photos", "detections"), ("coco-val/images", "coco_val_detections")):
        for mode, photos in golden.get(key, {}).items():
            paths = [shared("data", folder, photo) for photo in photos]
            options = {"letterbox": mode == "letterbox", "clip": False}
            together = detector.stream(paths, batch=4, **options)
            for path, streamed, expected in zip(paths, together, photos.values(), strict=True):
                for found in (streamed, detector.detect(path, **options)):
                    assert_same_detections(found.to_dict()["detections"], expected)


def test_official_yolov3_gives_its_published_result():
    weights = os.environ.get("DARKNET_PY_YOLOV3")
    if not weights:
        pytest.skip("set DARKNET_PY_YOLOV3 to the path of the official yolov3.weights")
    detector = Detector.from_name("yolov3", Path(weights), width=416, height=416)
    found = detector.detect(shared("data", "photos", "dog.jpg"), clip=False)
    # AlexeyAB's Darknet prints whole percentages and pixels, and has another JPEG decoder.
    assert found.labels == ["dog", "bicycle", "truck"]
    np.testing.assert_allclose(found.confidence, [1.0, 0.99, 0.94], atol=0.02)
    boxes = np.hstack([found.xyxy[:, :2], found.xyxy[:, 2:] - found.xyxy[:, :2]])
    np.testing.assert_allclose(
        boxes, [[124, 224, 196, 320], [117, 124, 452, 309], [474, 87, 217, 79]], atol=3
    )
