"""Engines decode only the anchors whose objectness passes. That must lose no detection."""

from pathlib import Path

import numpy as np
import pytest

from darknet_py import parse_cfg_text
from darknet_py.weights import Weights
from tests.support import ENGINES, GPU_PATH, open_detector

SIDE, CLASSES = 12, 3


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


def under_a_tree(raw):
    """Two roots, the second with one child, which is thus as likely as it and deeper."""
    likely = softmax(raw[:, 5:7])
    scores = np.stack([likely[:, 0], 0 * likely[:, 0], likely[:, 1]], 1)
    return scores * (scores > 0.5), sigmoid(raw[:, 4])


# Each head's keys, its entries, and Darknet's scores for its raw values.
HEADS = {
    "yolo": ("[yolo]", 5, lambda raw: sigmoid(raw[:, 4:5]) * sigmoid(raw[:, 5:])),
    "new_coords": (
        "[activation]\nactivation=logistic\n[yolo]\nnew_coords=1",
        5,
        lambda raw: sigmoid(raw[:, 4:5]) * sigmoid(raw[:, 5:]),
    ),
    "gaussian": (
        "[Gaussian_yolo]",
        9,
        lambda raw: (
            sigmoid(raw[:, 8:9])
            * sigmoid(raw[:, 9:])
            * (1 - sigmoid(raw[:, 1:8:2]).mean(1, keepdims=True))
        ),
    ),
    "region": ("[region]\nsoftmax=1", 5, lambda raw: sigmoid(raw[:, 4:5]) * softmax(raw[:, 5:])),
    "raw region": ("[region]", 5, lambda raw: sigmoid(raw[:, 4:5]) * raw[:, 5:]),
    "tree": ("[region]\ntree=x.tree", 5, None),
}


@pytest.mark.parametrize("engine", [*ENGINES, GPU_PATH])
@pytest.mark.parametrize("head", HEADS)
def test_every_score_above_the_threshold_is_found(head, engine):
    Path("x.tree").write_text("a -1\nb -1\nc 1\n")
    keys, entries, scores_of = HEADS[head]
    filters = 4 * (entries + CLASSES)
    network = parse_cfg_text(
        f"[net]\nwidth={SIDE}\nheight={SIDE}\nchannels=6\n[conv]\nfilters={filters}\n"
        f"activation=linear\n{keys}\nclasses={CLASSES}\nnum=4\nanchors=1,1,2,2,3,3,4,4"
    )
    rng = np.random.default_rng(0)
    kernel = rng.normal(0, 2, (filters, 6)).astype(np.float32)
    # Most cells are empty, as in real pictures.
    bias = -kernel.sum(1) / 2 - 3 * (np.arange(filters) % (entries + CLASSES) == entries - 1)
    weights = Weights({0: {"kernel": kernel[:, :, None, None], "bias": bias.astype(np.float32)}})
    detector = open_detector(engine, network, weights)
    for conf in (0.05, 0.15, 0.25):
        picture = rng.integers(0, 256, (SIDE, SIDE, 6), np.uint8)
        raw = (picture / 255 @ kernel.T + bias).reshape(-1, entries + CLASSES)
        if scores_of:
            scores = scores_of(raw)
        else:  # objectness does not scale a tree's score, but it must pass too
            scores, objectness = under_a_tree(raw)
            scores = scores[objectness > conf]
        expected = np.sort(scores[scores > conf])[::-1]
        assert 0 < len(expected) < raw.size / entries
        found = detector.detect(picture, conf, iou=1)
        np.testing.assert_allclose(found.confidence, expected, atol=1e-4)
