"""Every form of a data set gives the same samples, names and scores."""

import json
from pathlib import Path

import numpy as np
import pytest

from darknet_py import Detector, evaluate, parse_cfg
from darknet_py.datasets.opening import DataSet
from darknet_py.datasets.splitting import read_for_training, read_split, scoring_split
from tests.datasets.exports import FORMS, UNSPLIT, items_in
from tests.support import DATA, TINY_FILES, run, shared
from tests.training.shapes import write_shapes

# Their order of classes is the alphabet's.
UNORDERED = {"roboflow_voc", "label_studio_voc"}


def assert_same(samples, items):
    assert sorted(Path(one.path).name for one in samples) == sorted(x.picture.name for x in items)
    by_name = {Path(one.path).name: one for one in samples}
    for item in items:
        sample, expected = by_name[item.picture.name], np.reshape(list(item.corners()), (-1, 5))
        assert sample.classes.tolist() == expected[:, 0].tolist()
        np.testing.assert_allclose(sample.boxes * (item.size * 2), expected[:, 1:], atol=0.01)


@pytest.mark.parametrize("form", FORMS)
def test_bccd_is_the_same_in_every_form(form):
    names = ("RBC", "WBC", "Platelets")
    splits = {x: items_in(shared("data", "bccd", f"{x}.txt")) for x in ("train", "valid")}
    dataset = DataSet(FORMS[form](splits, names))
    assert dataset.names() == (tuple(sorted(names)) if form in UNORDERED else names)
    assert_same(read_split(dataset, scoring_split(dataset), names), splits["valid"])
    if form not in UNSPLIT:
        assert_same(read_for_training(dataset, names)[0], splits["train"])


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_scores_and_its_names(form):
    write_shapes(24)
    splits = {split: items_in(f"{split}.txt") for split in ("train", "valid")}
    # The export has its classes in the other order, and in capitals.
    swapped = {
        split: [x._replace(rows=[[1 - k, *box] for k, *box in x.rows]) for x in items]
        for split, items in splits.items()
    }
    data = FORMS[form](swapped, ["RING", "Square"])
    model = "shapes.cfg", DATA / "stored" / "shapes.weights", "obj.names"
    expected = evaluate(Detector(*model), "obj.data").to_dict()
    options = "--cfg", model[0], "--weights", model[1], "--names", model[2]
    result = run("eval", *options, data, "--json", "--no-save")
    assert json.loads(result.stdout) == expected and expected["ap50"] > 0.9
    rings = sum(row[0] for item in splits["valid"] for row in item.rows)
    assert (
        f"0 without a label file. 12 boxes: square {12 - rings:g}, ring {rings:g}" in result.stderr
    )
    assert "match no image" not in result.stderr

    assert Detector(*model[:2], data).names == ("RING", "Square")
    run("new", TINY_FILES[0], "--names", data, "-o", "new.cfg")
    assert parse_cfg("new.cfg").classes == 2
