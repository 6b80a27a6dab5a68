import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from darknet_py.boxes import to_corners
from darknet_py.detection.nms import soften, suppress
from tests.support import DATA

OPS = np.load(DATA / "imageops.npz")


@pytest.mark.parametrize(("kind", "power"), [("default", None), ("greedynms", 0.6), ("diounms", 1)])
def test_each_kind_matches_darknet(kind, power):
    row, classes = np.nonzero(OPS["nms_scores"])
    kept = suppress(
        to_corners(OPS["nms_boxes"])[row], OPS["nms_scores"][row, classes], classes, 0.45, power
    )
    mask = np.zeros(OPS["nms_scores"].shape, bool)
    mask[row[kept], classes[kept]] = True
    np.testing.assert_array_equal(mask, OPS[f"nms_keep_{kind}"])


def crowd(seed, count, classes):
    """Boxes as OpenCV wants them and as we do, with distinct scores."""
    rng = np.random.default_rng(seed)
    xywh = np.hstack([rng.integers(0, 200, (count, 2)), rng.integers(20, 90, (count, 2))])
    corners = np.hstack([xywh[:, :2], xywh[:, :2] + xywh[:, 2:]]).astype(np.float32)
    return (
        xywh,
        corners,
        rng.permutation(np.linspace(0.1, 1, count, dtype=np.float32)),
        rng.integers(0, classes, count),
    )


@given(
    st.integers(0, 999),
    st.integers(1, 3000),
    st.sampled_from([1, 3, 40]),
    st.sampled_from([0.11371, 0.45137, 0.81371]),
)
def test_crowds_of_any_size_match_opencv(seed, count, classes, limit):
    xywh, corners, scores, groups = crowd(seed, count, classes)
    expected = cv2.dnn.NMSBoxesBatched(xywh, scores, groups, 0, limit)
    assert sorted(suppress(corners, scores, groups, limit)) == sorted(expected)


@pytest.mark.parametrize("seed", range(5))
def test_soft_nms_matches_opencv(seed):
    xywh, corners, scores, groups = crowd(seed, 200, 2)
    kept, decayed = soften(corners, scores, groups, 0.2)
    for group in (0, 1):
        own = np.flatnonzero(groups == group)
        expected, indices = cv2.dnn.softNMSBoxes(xywh[own], scores[own], 0.2, 0, sigma=0.5)
        assert kept[groups[kept] == group].tolist() == own[indices].tolist()
        np.testing.assert_allclose(decayed[groups[kept] == group], expected, atol=1e-5)
