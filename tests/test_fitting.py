import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from darknet_py.fitting import Fit
from tests.support import DATA

OPS = np.load(DATA / "imageops.npz")


@pytest.mark.parametrize("k", range(4))
@pytest.mark.parametrize("mode", ["stretch", "letterbox"])
def test_fit_and_its_inverse_match_darknet(k, mode):
    pixels, expected = OPS[f"image{k}"][::-1].transpose(1, 2, 0), OPS[f"{mode}{k}"]
    fit = Fit.of(pixels.shape[1::-1], expected.shape[:0:-1], mode == "letterbox")
    np.testing.assert_allclose(fit.apply(pixels), expected, 1e-5, 1e-5)
    boxes = OPS[f"boxes_image{k}" if mode == "letterbox" else f"boxes_net{k}"]
    np.testing.assert_allclose(
        fit.to_fractions(OPS[f"boxes_net{k}"] * (fit.canvas * 2)), boxes, 1e-5, 1e-5
    )


def resized_by_torch(pixels, width, height):
    planes = torch.from_numpy(pixels.transpose(2, 0, 1)[None] / 255)
    return F.interpolate(planes, (height, width), mode="bilinear", align_corners=True)[0].numpy()


@given(st.integers(1, 900), st.integers(1, 300), st.integers(2, 200), st.integers(2, 200))
def test_any_size_resizes_as_torch_does(w, h, width, height):
    pixels = np.random.default_rng(0).integers(0, 256, (h, w, 2), np.uint8)
    got = Fit.of((w, h), (width, height), False).apply(pixels)
    np.testing.assert_allclose(got, resized_by_torch(pixels, width, height), atol=2e-4)


def test_a_classifier_sees_the_centre():
    pixels = np.random.default_rng(0).integers(0, 256, (50, 83, 1), np.uint8)
    expected = resized_by_torch(pixels, 53, 32)[:, :, 10:42]
    np.testing.assert_allclose(
        Fit.centre_crop((83, 50), (32, 32)).apply(pixels), expected, atol=1e-4
    )
