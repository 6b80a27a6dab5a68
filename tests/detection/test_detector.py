import os
import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
import torch
from PIL import Image

from darknet_py import DarknetError, DarknetGraph, Detector, parse_cfg
from tests.support import (
    CLEAN,
    DATA,
    ENGINES,
    FIELD,
    GPU_PATH,
    GREY,
    IN_GREY,
    SCENE,
    TINY_FILES,
    check,
    is_available,
    open_detector,
    python,
    random_weights,
)


@pytest.mark.parametrize("engine", [*ENGINES, GPU_PATH])
def test_every_kind_of_picture(engine):
    detector, bgr = open_detector(engine, *TINY_FILES), cv2.imread(str(SCENE))
    views = (
        np.asarray(Image.open(SCENE))[:, :, ::-1],
        cv2.cvtColor(bgr, cv2.COLOR_BGR2BGRA),
        np.asfortranarray(bgr),
    )
    for picture in (SCENE, str(SCENE), SCENE.read_bytes(), Image.open(SCENE), bgr, *views):
        check(detector.detect(picture, clip=False))
    check(detector.detect(cv2.imread(str(GREY), cv2.IMREAD_GRAYSCALE), clip=False), IN_GREY)
    assert len(detector.detect(np.zeros((1, 900, 3), np.uint8), conf=1, letterbox=True)) == 0


def test_options(tiny):
    check(tiny.detect(SCENE, conf=0.6), CLEAN[:3])
    check(tiny.detect(SCENE, classes=["green", 0]), [one for one in CLEAN if one["class_id"] < 2])
    check(tiny.detect(GREY, agnostic_nms=True), IN_GREY[:1])  # its two labels are on one box
    check(tiny.detect(GREY, agnostic_nms=True, classes="green"), IN_GREY[1:])
    plain, fewer, soft = (tiny.detect(SCENE, **o) for o in ({}, {"iou": 0.1}, {"soft_nms": True}))
    assert len(fewer) < len(plain) and soft.confidence[0] == plain.confidence[0]
    assert soft.confidence[1] < plain.confidence[1]
    with pytest.raises(DarknetError, match="Did you mean green"):
        tiny.detect(SCENE, classes=["gren"])
    with pytest.raises(DarknetError, match="from 0 to 1"):
        tiny.detect(SCENE, conf=25)


def test_boxes_are_clipped_after_nms(tiny):
    free, clipped = (tiny.detect(SCENE, conf=0.02, clip=clip) for clip in (False, True))
    assert free.xyxy.max() > 80
    np.testing.assert_array_equal(clipped.xyxy, free.xyxy.clip(0, [80, 60, 80, 60]))


@pytest.mark.parametrize("engine", [*ENGINES, GPU_PATH])
def test_eight_threads_each_get_their_own_answer(engine):
    detector, jobs = open_detector(engine, *TINY_FILES), [(SCENE, CLEAN), (GREY, IN_GREY)] * 200
    with ThreadPoolExecutor(8) as pool:
        for found, (_, expected) in zip(
            pool.map(lambda job: detector.detect(job[0]), jobs), jobs, strict=True
        ):
            check(found, expected)


def test_a_model_that_fires_everywhere_says_so():
    network = parse_cfg(TINY_FILES[0], width=1280, height=1280)
    weights = random_weights(network)
    weights.tensors[9]["bias"] += 5
    with pytest.raises(DarknetError, match=r"scene\.png: .*candidates.*fires everywhere"):
        list(Detector(network, weights).stream([SCENE, SCENE], batch=2))


def test_forward_checks_its_batch(tiny):
    with pytest.raises(DarknetError, match=r"\(B, 3, 64, 64\)"):
        tiny.forward(np.zeros((3, 64, 64)))


def test_rgb_arrays_tensors_lists_and_batches(tiny):
    scene, grey = (np.array(Image.open(path).convert("RGB")) for path in (SCENE, GREY))
    planes = torch.from_numpy(scene).permute(2, 0, 1)
    check(tiny.detect(scene, rgb=True))
    check(tiny.detect(np.dstack([scene, scene[:, :, :1]]), rgb=True))
    check(tiny.detect(SCENE, rgb=True))  # a file knows its own order
    for tensor in (planes, planes / 255, (planes / 255).double().requires_grad_()):
        check(tiny.detect(tensor))
    pair = np.stack([scene, grey])
    for found in (
        tiny.detect([SCENE, Image.open(GREY)]),
        tiny.detect(pair, rgb=True),
        tiny.detect(torch.from_numpy(pair).permute(0, 3, 1, 2) / 255),
        list(tiny.stream(iter(pair), rgb=True)),
        list(tiny.stream(torch.from_numpy(pair).permute(0, 3, 1, 2))),
    ):
        assert [one.frame for one in found] == [0, 1]
        check(found[0])
        check(found[1], IN_GREY)
    assert tiny.detect([]) == []


@pytest.mark.parametrize(
    ("picture", "message"),
    [
        (torch.zeros(60, 80, 3, dtype=torch.uint8), r"\(channels, height, width\)"),
        (torch.full((3, 60, 80), 200.0), "from 200 to 200. Divide it by 255"),
        ("traffic.mp4", r"traffic.mp4: .*detector.stream"),
        (".", "detector.stream"),
        (0, "detector.stream"),
        ("rtsp://me:secret@127.0.0.1/a", "^rtsp://127.0.0.1/a: .*detector.stream"),
        (None, "imread"),
    ],
)
def test_what_is_not_a_picture_is_explained(tiny, picture, message):
    with pytest.raises(DarknetError, match=message):
        tiny.detect(picture)


def test_a_mistyped_option_names_the_nearest(tiny):
    for call, hint in (
        (lambda: tiny.detect(SCENE, leterbox=True), "letterbox"),
        (lambda: tiny.stream(SCENE, clases="red"), "classes"),
        (lambda: Detector(*TINY_FILES, thread=1), "threads"),
        (lambda: Detector.from_name("codes", devise="cpu"), "device"),
    ):
        with pytest.raises(DarknetError, match=f"Did you mean {hint}") as caught:
            call()
        assert isinstance(caught.value, TypeError)


@pytest.mark.parametrize(
    "classes", [lambda: map(str.strip, [" red"]), lambda: {0}, lambda: np.array([0]), lambda: 0]
)
def test_classes_are_any_iterable(tiny, classes):
    reds = [one for one in CLEAN if one["label"] == "red"]
    check(tiny.detect(SCENE, classes=classes()), reds)
    assert list(map(len, tiny.stream([SCENE] * 3, classes=classes()))) == [len(reds)] * 3


def test_a_graph_or_a_pt_file_is_a_whole_model():
    graph = DarknetGraph.from_cfg(TINY_FILES[0])
    graph.load_weights(TINY_FILES[1])
    stored = DATA / "stored" / "weights-1.pt"
    for detector in (Detector(graph), Detector(stored), Detector(weights=str(stored))):
        check(detector.detect(SCENE))
    assert graph.training
    with pytest.raises(DarknetError, match="a cfg with its weights"):
        Detector(TINY_FILES[0])


@pytest.mark.parametrize("engine", [*ENGINES, GPU_PATH])
def test_a_detector_pickles_without_its_files(engine):
    copies = [shutil.copy(path, ".") for path in (*TINY_FILES, FIELD / "tiny.names")]
    detector = open_detector(engine, *copies[:2])
    for path in copies:
        os.remove(path)
    check(pickle.loads(pickle.dumps(detector)).detect(SCENE))


FORKED = """
import multiprocessing, sys
from darknet_py import DarknetError, Detector
engine, device = sys.argv[1].split(":")
detector = Detector(*sys.argv[2:4], engine=engine, device=device, threads=2, width=320, height=320)
def count(_):
    return len(detector.detect(sys.argv[4])), len(list(detector.stream([sys.argv[4]] * 20))[-1])
before = count(0)
with multiprocessing.get_context("fork").Pool(1) as pool:
    try:
        print(pool.map_async(count, [0]).get(30) == [before])
    except DarknetError as error:
        print(error)
"""


@pytest.mark.parametrize("engine", list(filter(is_available, ENGINES)))
def test_a_forked_child_detects_or_says_that_it_cannot(engine):
    printed = python(FORKED, engine, *TINY_FILES, SCENE)
    cannot = engine.startswith("openvino") or not engine.endswith("cpu")
    assert 'get_context("spawn")' in printed if cannot else printed == "True\n"
