"""Which of a starting model's weights a run keeps."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from darknet_py import DarknetGraph, Detector, evaluate, parse_cfg, zoo
from darknet_py.training.start import initialise
from tests.support import CLEAN, SCENE, TINY_FILES, model_files, run, shared


def started(cfg, weights, names):
    network = parse_cfg(cfg).with_classes(len(names))
    graph = DarknetGraph(network)
    known = initialise(graph, network, Path(weights), names).known
    return Detector(graph, names=names), known


@pytest.mark.parametrize(
    "names",
    [["red", "green", "blue", "pink"], ["Blue", "pink", "RED"], ["blue", "green", "red"], ["blue"]],
)
@pytest.mark.parametrize("weights", ["tiny.weights", "run/best.weights", "tiny.pt"])
def test_a_class_known_by_name_is_detected_as_before(names, weights):
    Path("run").mkdir()
    run("export", "--cfg", TINY_FILES[0], "--weights", TINY_FILES[1], weights)
    if not weights.endswith(".pt"):
        shutil.copy(
            TINY_FILES[0].with_suffix(".names"), "run/model.names" if "/" in weights else "."
        )
    shutil.copy(TINY_FILES[0], "new.cfg")
    detector, known = started("new.cfg", weights, names)
    assert known == [name for name in names if name != "pink"]
    found = detector.detect(SCENE, classes=known)
    expected = [one for one in CLEAN if one["label"] in map(str.lower, known)]
    assert [label.lower() for label in found.labels] == [one["label"] for one in expected]
    np.testing.assert_allclose(found.confidence, [one["score"] for one in expected], atol=1e-3)


def test_the_official_weights_know_cocos_classes():
    cfg, weights = model_files("yolov4-tiny")
    shutil.copy(weights, "start.weights")
    names, data = ["dog", "helmet", "person"], shared("data", "coco-val", "instances.json")
    detector, known = started(zoo.MODELS["yolov4-tiny"].cfg, "start.weights", names)
    before, after = (
        evaluate(one, data, classes=known) for one in (Detector(cfg, weights), detector)
    )
    assert known == ["dog", "person"] and after.ap == pytest.approx(before.ap, abs=1e-4)
