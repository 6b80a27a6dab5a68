import pickle
import shutil
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import pytest
from PIL import Image

from darknet_py import DarknetError
from tests.support import CLEAN, GREY, SCENE, TINY, run


@pytest.fixture
def found(tiny):
    return tiny.detect(SCENE)


def test_results_index_like_arrays_and_by_label(found):
    assert found[found.class_id == 0].labels == found["red"].labels == ["red", "red"]
    assert found[{"red", "green"}].labels == [one["label"] for one in CLEAN if one["class_id"] < 2]
    assert (len(found[0]), len(found[1:3]), len(found[[]]), len(list(found))) == (1, 2, 0, 7)
    assert len(found[[]]["red"]) == 0
    assert found.to_supervision().data["class_name"].tolist() == found.labels
    assert len(found[[]].to_supervision()) == 0


@pytest.mark.parametrize(
    ("index", "message"),
    [
        (np.ones(3, bool), r"There are 7 detections.*\(3,\) values"),
        (np.ones((7, 4), bool), r"\(7, 4\) values"),
        (np.zeros(7), "True or False"),
        (False, "not by False"),
        (7, "not by 7"),
        ("gren", "Did you mean green"),
    ],
)
def test_a_wrong_index_gets_a_plain_message(found, index, message):
    with pytest.raises(DarknetError, match=message) as caught:
        found[index]
    assert isinstance(caught.value, IndexError)


def test_rows_make_the_data_frame_that_the_csv_does(found):
    run("detect", *TINY, SCENE, "--csv", "x.csv")
    table = pd.DataFrame(found.to_rows()).astype({"time": float, "track_id": float})
    pd.testing.assert_frame_equal(table, pd.read_csv("x.csv"))
    np.testing.assert_allclose(table[["x1", "y1", "x2", "y2"]].iloc[0], CLEAN[0]["box"], atol=0.1)


def test_saving_showing_and_cropping(found, monkeypatch):
    found.save("new/x.png")
    np.testing.assert_array_equal(cv2.imread("new/x.png"), found.draw())
    in_notebook = cv2.imdecode(np.frombuffer(found._repr_png_(), np.uint8), 1)
    np.testing.assert_array_equal(in_notebook, found.draw())
    with pytest.raises(DarknetError, match=r"x\.nope: cannot be saved"):
        found.save("x.nope")
    shown = []
    monkeypatch.setattr(Image.Image, "show", lambda image: shown.append(np.asarray(image)))
    found.show()
    np.testing.assert_array_equal(shown[0][:, :, ::-1], found.draw())
    x1, y1, x2, y2 = map(round, CLEAN[0]["box"])
    np.testing.assert_array_equal(found.crops()[0], cv2.imread(str(SCENE))[y1:y2, x1:x2])


@pytest.mark.parametrize("rgb", [False, True])
def test_draw_shows_the_picture_that_was_searched(tiny, found, rgb):
    array = np.array(Image.open(SCENE).convert("RGB")) if rgb else cv2.imread(str(SCENE))
    image = Image.open(SCENE).convert("RGB")
    results = tiny.detect(array, rgb=rgb), tiny.detect(image)
    array[:] = 0
    image.paste("black", (0, 0, *image.size))
    for result in (*results, pickle.loads(pickle.dumps(results[0]))):
        np.testing.assert_array_equal(result.draw(), found.draw())


def test_a_large_array_or_a_file_that_has_changed_is_asked_for(tiny):
    large = cv2.resize(cv2.imread(str(SCENE)), (4000, 3000))
    path = Path(shutil.copy(SCENE, "x.png"))
    results = tiny.detect(large), tiny.detect(path)
    assert [result.draw().shape[1] for result in results] == [4000, 80]
    with pytest.raises(DarknetError, match="is the image that was searched"):
        results[1].save(path)
    large[1000:1040, 2000:2010] += 1
    shutil.copy(GREY, path)
    for result in results:
        with pytest.raises(DarknetError, match=r"has changed.*draw\(image\)"):
            result.draw()
        assert result.draw(SCENE).shape == (60, 80, 3)
