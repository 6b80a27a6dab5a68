import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from darknet_py import Detector
from darknet_py.boxes import areas, iou
from darknet_py.detection.search import Boxes
from darknet_py.detection.settings import Settings
from darknet_py.detection.tiling import merge, tiles_of
from darknet_py.scoring.scores import score
from score_tiling import mosaics
from tests.support import SCENE, model_files, shared

SIZE = (2000, 1500)
TILES = np.array(list(tiles_of(SIZE, (416, 416))), np.float32)


@given(st.integers(0, 1200), st.integers(0, 700), st.integers(20, 800), st.integers(20, 800))
def test_an_object_seen_by_many_tiles_comes_out_once_and_whole(x, y, w, h):
    truth = np.float32([x, y, x + w, y + h])
    views = truth.clip(TILES[:, [0, 1, 0, 1]], TILES[:, [2, 3, 2, 3]])
    seen = areas(views) > 0
    # Pieces score higher than wholes, as they often do.
    boxes = Boxes(views[seen], 1 - areas(views[seen]) / areas(truth) / 2, np.zeros(seen.sum(), int))
    (box,) = merge(boxes, TILES[seen], SIZE, Settings()).xyxy
    np.testing.assert_allclose(box, truth)


def test_a_picture_that_fits_one_tile_is_searched_as_usual(tiny):
    picture = cv2.resize(cv2.imread(str(SCENE)), (64, 48))
    assert tiny.detect(picture, tile=True).to_dict() == tiny.detect(picture).to_dict()


@pytest.fixture(scope="module")
def detector():
    return Detector(*model_files("yolov4-tiny"))


def test_tiles_find_what_the_plain_run_misses(detector):
    pictures, samples = zip(*mosaics(shared("data", "coco-val"), detector.names, 2), strict=True)
    plain, tiled = (
        score(samples, detector.stream(pictures, 0.02, tile=tile), detector.names).ap50
        for tile in (False, True)
    )
    assert tiled > 0.3 and tiled > 3 * plain


def test_an_object_larger_than_a_tile_is_found_whole_and_once(detector):
    picture = cv2.resize(cv2.imread(str(shared("data", "photos", "dog.jpg"))), None, fx=3, fy=3)
    dogs = detector.detect(picture, tile=True, classes="dog")
    darknets = np.float32([137.338, 205.683, 318.036, 537.921]) * 3
    assert len(dogs) == 1 and iou(dogs.xyxy[0], darknets) > 0.7
