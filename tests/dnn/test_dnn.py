"""The cv2.dnn stand-in. tools/record_opencv.py recorded the expected values on OpenCV 4.14."""

import inspect
import io
import json
import pickle

import cv2
import numpy as np
import pytest

from darknet_py import DarknetError, dnn
from record_opencv import MODELS, ONE_LINE, SURFACE, TESTS, arguments
from tests.support import SCENE, TINY, TINY_FILES, model_files, python, run, shared

RECORDED = json.loads((TESTS / "opencv-4.14.json").read_text())
CFG, WEIGHTS = map(str, TINY_FILES)
BLOB = cv2.dnn.blobFromImage(cv2.imread(str(SCENE)), 1 / 255, (96, 48), swapRB=True)


@pytest.mark.parametrize("script", ["forward", "older", "model"])
@pytest.mark.parametrize("name", MODELS)
def test_an_old_script_prints_what_it_did(name, script):
    printed = python(
        ONE_LINE + (TESTS / "scripts" / f"{script}.py").read_text(), *arguments(shared(), name)
    )
    ours, theirs = (np.loadtxt(io.StringIO(text)) for text in (printed, RECORDED[name][script]))
    assert ours.shape == theirs.shape and (np.abs(ours - theirs) <= [0, 0.005, 1, 1, 1, 1]).all()


@pytest.mark.parametrize("name", MODELS)
def test_layer_names_are_opencvs(name):
    net = dnn.readNetFromDarknet(model_files(name)[0])
    assert [list(net.getLayerNames()), net.getUnconnectedOutLayers().tolist()] == RECORDED[name][
        "layers"
    ]


def forward(net, *names, blob=BLOB):
    net.setInput(blob)
    return net.forward(*names)


def test_every_way_to_load_and_to_ask():
    net = dnn.readNet(WEIGHTS, CFG)
    both = forward(net, ["yolo_10", "yolo_5"])
    assert [rows.shape for rows in both] == [(144, 8), (36, 8)] and net.getLayer(
        "yolo_5"
    ).type == "Region"
    buffers = [np.fromfile(path, np.uint8) for path in (CFG, WEIGHTS)]
    for other in (
        dnn.readNet(CFG, WEIGHTS),
        dnn.readNetFromDarknet(*buffers),
        dnn.readNet("darknet", *buffers[::-1]),
    ):
        np.testing.assert_allclose(forward(other), both[0], atol=1e-5)
    np.testing.assert_allclose(
        forward(net, "yolo_5", blob=np.vstack([BLOB * 0, BLOB]))[1], both[1], atol=1e-5
    )
    with pytest.raises(DarknetError, match="Did you mean yolo_10"):
        net.forward("yolo10")


def test_inner_layers():
    net = dnn.readNet(CFG, WEIGHTS)
    normalized, activated, raw = forward(net, ["bn_0", "leaky_1", "conv_9"])
    np.testing.assert_allclose(activated, np.maximum(normalized, normalized / 10), atol=1e-6)
    np.testing.assert_allclose(
        1 / (1 + np.exp(-raw[0, 4].ravel())), net.forward()[::2, 4], atol=1e-5
    )


def test_indices_work_as_scalars_and_as_columns():
    ids = dnn.readNet(CFG, WEIGHTS).getUnconnectedOutLayers()
    assert (
        [i[0] for i in ids]
        == [int(i) for i in ids.flatten()]
        == ids[:, 0].tolist()
        == [ids[0][0], ids[1]]
    )


def test_detection_model_needs_a_size_and_may_find_nothing():
    model, frame = dnn.DetectionModel(CFG, WEIGHTS), cv2.imread(str(SCENE))
    with pytest.raises(DarknetError, match="size"):
        model.detect(frame)
    assert model.setInputSize(64, 64).setInputScale(1 / 255).detect(frame, 0.999, 0.4) == (
        (),
        (),
        (),
    )


@pytest.fixture(scope="module")
def outcomes():
    return json.loads(python(ONE_LINE + (TESTS / "surface.py").read_text(), *SURFACE))


def is_alike(ours, theirs):
    if isinstance(theirs, list):
        same_length = isinstance(ours, list) and len(ours) == len(theirs)
        return same_length and all(map(is_alike, ours, theirs))
    return ours == (pytest.approx(theirs, abs=2e-3) if isinstance(theirs, float) else theirs)


@pytest.mark.parametrize("call", (TESTS / "calls.txt").read_text().splitlines())
def test_a_call_gives_what_it_did(outcomes, call):
    theirs = RECORDED["calls"][call]
    assert not isinstance(theirs, dict) and is_alike(outcomes[call], theirs), (
        outcomes[call],
        theirs,
    )


@pytest.mark.parametrize("kind", RECORDED["bindings"]["classes"])
def test_each_member_is_exercised_with_its_keywords_or_says_that_it_is_not_covered(kind):
    net = dnn.readNet(CFG, WEIGHTS)
    ours = {"Net": net, "Layer": net.getLayer(1)}.get(kind) or getattr(dnn, kind)(net)
    exercised = (TESTS / "calls.txt").read_text() + (TESTS / "surface.py").read_text()
    for name, keywords in RECORDED["bindings"]["classes"][kind].items():
        member = getattr(ours, name)
        if name in ours.lacking.split():
            with pytest.raises(DarknetError, match=f"{kind}.{name} is not covered"):
                member()
            continue
        assert f".{name}" in exercised
        taken = inspect.signature(member).parameters if keywords else {}
        for keyword in keywords:
            assert keyword in taken or ("keywords" in taken and f"{keyword}=" in exercised), name


def test_install_brings_back_the_constants_and_leaves_other_formats_alone():
    run("export", *TINY, "m.onnx")
    code = """
import cv2, json
model = cv2.dnn.Model("m.onnx")
assert isinstance(model, cv2.dnn.Model) and type(model).__module__ == "cv2.dnn"
assert type(cv2.dnn.readNet("m.onnx")) is cv2.dnn.Net
print(json.dumps({name: value for name, value in vars(cv2.dnn).items() if isinstance(value, int)}))
"""
    assert RECORDED["bindings"]["constants"].items() <= json.loads(python(ONE_LINE + code)).items()


def test_scores_work_as_scalars_and_as_columns():
    model = dnn.DetectionModel(CFG, WEIGHTS).setInputSize(64, 64).setInputScale(1 / 255)
    _, scores, _ = model.detect(cv2.imread(str(SCENE)), 0.3)
    assert [score[0] for score in scores] == scores.tolist() == scores[:, 0].tolist()
    assert f"{scores[0]:.2f}" == f"{scores.tolist()[0]:.2f}" and type(scores.max()) is np.float32
    assert pickle.loads(pickle.dumps(scores[0])) == scores[0]
