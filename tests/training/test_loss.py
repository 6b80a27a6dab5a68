"""The loss, against values worked out by hand from its definition."""

import math

import numpy as np
import pytest
import torch

from darknet_py import parse_cfg_text
from darknet_py.training.loss import yolo_loss

# Cells of 8 pixels, each with an 8x8 and a 30x30 anchor, and two classes.
NETWORK = parse_cfg_text(
    "[net]\nwidth=32\nheight=32\nchannels=3\n[conv]\nfilters=14\nstride=8\nactivation=linear\n"
    "[yolo]\nclasses=2\nnum=2\nanchors=8,8,30,30"
)
OBJECT = [0, 1, 8, 16, 16, 24]  # picture 0, class 1: just the small anchor of row 2, column 1
SURE = 30.0


def prediction(**entries):
    """Sure of nothing anywhere, but of exactly OBJECT in its slot, unless `entries` differ."""
    raw = torch.zeros(1, 2, 7, 4, 4)
    raw[:, :, 4] = -SURE
    slot = {"x": 0, "y": 0, "w": 0, "h": 0, "objectness": SURE, "first": -SURE, "second": SURE}
    raw[0, 0, :, 2, 1] = torch.tensor(list((slot | entries).values()))
    return raw


def loss(raw, objects=(OBJECT,)):
    return yolo_loss(NETWORK, [raw.flatten(1, 2)], np.float32(objects).reshape(-1, 6))


def test_a_perfect_prediction_costs_nothing_and_each_doubt_its_cross_entropy():
    assert loss(prediction()).item() == pytest.approx(0, abs=1e-4)
    for doubt in ("objectness", "first", "second"):
        assert loss(prediction(**{doubt: 0})).item() == pytest.approx(math.log(2), abs=1e-4)


def test_a_shifted_box_costs_three_times_its_diou():
    # Two pixels to the right: it shares 6x8 of 10x8, in a hull whose diagonal squared is 164.
    shifted = prediction(x=math.log(0.75 / 0.25), objectness=0)
    expected = 3 * (1 - 48 / 80 + 2**2 / 164) + math.log(2)
    assert loss(shifted).item() == pytest.approx(expected, abs=1e-4)


def test_a_false_alarm_costs_unless_it_is_nearly_the_object():
    far, near = prediction(), prediction()
    far[0, 0, 4, 0, 3] = 0
    near[0, 1, 2:5, 2, 1] = torch.tensor([math.log(8 / 30), math.log(9 / 30), 0])
    assert loss(far).item() == pytest.approx(math.log(2), abs=1e-4)
    assert loss(near).item() == pytest.approx(0, abs=1e-4)


def test_an_empty_picture_teaches_only_that_there_is_nothing():
    raw = torch.zeros(1, 2, 7, 4, 4, requires_grad=True)
    (total := loss(raw, ())).backward()
    assert total.item() == pytest.approx(32 * math.log(2))
    assert raw.grad.abs().sum((0, 1, 3, 4)).tolist() == [0, 0, 0, 0, 16, 0, 0]


def test_a_wild_size_is_pulled_back():
    raw = prediction(w=500).requires_grad_()
    loss(raw).backward()
    assert raw.grad.isfinite().all() and raw.grad[0, 0, 2, 2, 1] > 0
