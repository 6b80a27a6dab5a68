import numpy as np
import pytest

from darknet_py import DarknetWarning
from darknet_py.results import lettering
from darknet_py.results.drawing import class_colour, draw_boxes


def drawn(side, name="x", class_id=0):
    box = np.float32([[0.25, 0.5, 0.75, 0.9]]) * side
    return draw_boxes(
        np.zeros((side, side, 3), np.uint8),
        box,
        np.array([class_id]),
        np.float32([0.5]),
        [name] * 9,
    )


def test_a_class_keeps_its_colour_and_marks_scale_with_the_picture():
    small, large = drawn(600, class_id=3), drawn(3000, class_id=3)
    assert tuple(small[400, 150]) == tuple(large[2000, 750]) == class_colour(3)
    assert (small[400].any(1).sum(), large[2000].any(1).sum()) == (4, 20)
    assert large[:1500].any((1, 2)).sum() / small[:300].any((1, 2)).sum() == pytest.approx(
        5, abs=0.3
    )
    assert len(set(map(class_colour, range(80)))) == 80


@pytest.mark.parametrize("installed", [True, False])
@pytest.mark.parametrize(
    "names",
    [
        ("синий", "белый"),
        ("grüne", "gräne"),
        ("قطة", "كلب"),
        ("می\u200cرود", "می\u200cشود"),
    ],
)
def test_other_scripts_are_drawn_as_letters(names, installed, monkeypatch, recwarn):
    if not installed:
        monkeypatch.setattr("matplotlib.font_manager.findSystemFonts", list)
    for cached in (lettering._installed_fonts, lettering._font_for, lettering.lettering):
        cached.cache_clear()
    # Placeholders for missing letters would make two names of one length look alike.
    first, second = (lettering.lettering(name, 20) for name in names)
    assert first.any() and not np.array_equal(first, second)


def test_chinese_is_drawn_as_letters_or_not_at_all():
    first, second = (lettering.lettering(name, 20) for name in ("红箱", "青木"))
    assert first is second is None or not np.array_equal(first, second)


def test_a_name_that_no_font_has_becomes_its_number():
    with pytest.warns(DarknetWarning, match="No font"):
        np.testing.assert_array_equal(drawn(600, "\U000e0fff\U0010ff00"), drawn(600, "class 0"))


def test_odd_boxes_and_pictures_are_drawn():
    boxes = np.float32([[-1e9, -5, 1e9, 2], [3, 3, 3, 3], [50, 50, 60, 60]])
    picture = np.zeros((3, 3, 1), np.uint8)
    assert (
        draw_boxes(picture, boxes, np.arange(3), None, ["", "a" * 9999, "\n"]).any()
        and not picture.any()
    )
