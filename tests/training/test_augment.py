import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from darknet_py import parse_cfg_text
from darknet_py.training.augment import Augmentation, Labelled
from tests.training.shapes import CFG


def one_object(rng, class_id, channels):
    """A white block on black, whose class tells which picture it came from."""
    height, width = rng.integers(60, 300, 2)
    x, y = rng.integers(0, [width // 2, height // 2])
    w, h = rng.integers(20, [width // 2, height // 2])
    pixels = np.zeros((height, width, channels), np.uint8)
    pixels[y : y + h, x : x + w] = 255
    return Labelled(pixels, np.array([class_id]), np.float32([[x, y, x + w, y + h]]))


@given(st.integers(0, 9999), st.booleans(), st.sampled_from([1, 4]), st.sampled_from([1, 3, 4]))
def test_boxes_follow_their_objects_through_every_augmentation(seed, letterbox, count, channels):
    rng = np.random.default_rng(seed)
    pictures = [one_object(rng, n, channels) for n in range(count)]
    shown = int(rng.integers(count))
    pictures = [
        p if n == shown else p._replace(pixels=p.pixels * 0) for n, p in enumerate(pictures)
    ]
    view = Augmentation((160, 128), letterbox, hue=0.5, saturation=1.5, exposure=1.15).view(
        pictures, rng
    )
    assert view.pixels.shape == (128, 160, channels)
    rows, columns = np.nonzero(view.pixels[:, :, 0] > 190)  # brighter than the grey border gets
    for box in view.boxes[view.classes == shown]:
        np.testing.assert_allclose(
            box, [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1], atol=2.5
        )
    if len(rows) and shown not in view.classes:  # dropped, so it must be a sliver or cut off
        edges = rows.min() == 0 or columns.min() == 0 or rows.max() == 127 or columns.max() == 159
        assert edges or count == 4


def test_the_cfg_can_forbid_mirroring():
    picture = Labelled(
        np.zeros((64, 64, 3), np.uint8),
        np.arange(2),
        np.float32([[20, 25, 30, 35], [34, 25, 44, 35]]),
    )

    def mirrored(text):
        augmentation = Augmentation.of(parse_cfg_text(text))
        views = (augmentation.view([picture], np.random.default_rng(seed)) for seed in range(30))
        return {bool(view.boxes[0, 0] > view.boxes[1, 0]) for view in views}

    assert mirrored(CFG) == {False, True} and mirrored(CFG.replace("[net]", "[net]\nflip=0")) == {
        False
    }
