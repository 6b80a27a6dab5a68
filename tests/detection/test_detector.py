import gc
import itertools
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from PIL import Image

from darknet_py import DarknetError, Detector, parse_cfg
from tests.support import (
    CLEAN,
    ENGINES,
    FIELD,
    FIELD_CASES,
    SCENE,
    TINY_FILES,
    assert_same_detections,
    open_detector,
    random_weights,
)

GREY = FIELD / "grey-rgb.png"
IN_GREY = FIELD_CASES["clean-grey"]["expect"]["detections"]


def check(found, expected=CLEAN):
    assert_same_detections(found.to_dict()["detections"], expected)


@pytest.mark.parametrize("engine", ENGINES)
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


def test_results_index_like_arrays(tiny):
    found = tiny.detect(SCENE)
    assert found[found.class_id == 0].labels == ["red", "red"]
    assert (len(found[0]), len(found[1:3]), len(found[[]]), len(list(found))) == (1, 2, 0, 7)
    assert found.to_supervision().data["class_name"].tolist() == found.labels
    assert len(found[[]].to_supervision()) == 0
    np.testing.assert_array_equal(
        cv2.imdecode(np.frombuffer(found._repr_png_(), np.uint8), 1), found.draw()
    )


@pytest.mark.parametrize("engine", ENGINES)
def test_eight_threads_each_get_their_own_answer(engine):
    detector, jobs = open_detector(engine, *TINY_FILES), [(SCENE, CLEAN), (GREY, IN_GREY)] * 200
    with ThreadPoolExecutor(8) as pool:
        for found, (_, expected) in zip(
            pool.map(lambda job: detector.detect(job[0]), jobs), jobs, strict=True
        ):
            check(found, expected)


@pytest.mark.parametrize("batch", [None, 3])
def test_a_stream_is_lazy_in_order_and_safe_from_a_reused_buffer(tiny, batch):
    pictures, buffer, pulled = (
        [cv2.imread(str(p)) for p in (SCENE, GREY)],
        np.empty((60, 80, 3), np.uint8),
        [],
    )

    def camera():
        for n in itertools.count():
            pulled.append(n)
            buffer[:] = pictures[n % 2]
            yield buffer

    for n, found in enumerate(itertools.islice(tiny.stream(camera(), batch=batch), 60)):
        assert found.frame == n and len(pulled) - n <= (batch or 8) * (
            tiny.engine.for_run(999).workers + 3
        )
        check(found, IN_GREY if n % 2 else CLEAN)


def test_a_bad_file_raises_in_its_turn_or_goes_to_on_error(tiny):
    stream, errors = tiny.stream([SCENE, "gone.png", GREY], batch=3), []
    check(next(stream))
    with pytest.raises(DarknetError, match=r"gone\.png"):
        next(stream)
    assert list(map(len, tiny.stream([SCENE, "gone.png", GREY], on_error=errors.append))) == [7, 2]
    assert len(errors) == 1


def test_a_long_stream_holds_on_to_nothing(tiny):
    frames = itertools.repeat(cv2.imread(str(SCENE)), 2000)
    tracemalloc.start()
    sizes = [
        (gc.collect(), tracemalloc.get_traced_memory()[0])[1]
        for f in tiny.stream(frames)
        if f.frame in (200, 1900)
    ]
    tracemalloc.stop()
    assert sizes[1] - sizes[0] < 1_000_000  # the frames between are 24 MB


def test_a_model_that_fires_everywhere_says_so():
    network = parse_cfg(TINY_FILES[0], width=1280, height=1280)
    weights = random_weights(network)
    weights.tensors[9]["bias"] += 5
    with pytest.raises(DarknetError, match=r"scene\.png: .*candidates.*fires everywhere"):
        list(Detector(network, weights).stream([SCENE, SCENE], batch=2))


def test_forward_checks_its_batch(tiny):
    with pytest.raises(DarknetError, match=r"\(B, 3, 64, 64\)"):
        tiny.forward(np.zeros((3, 64, 64)))
