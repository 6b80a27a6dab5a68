"""Files as they reach users, each with its right result."""

import re

import pytest

from darknet_py.engines import table
from tests.support import FIELD, FIELD_CASES, assert_same_detections, records, run


@pytest.mark.parametrize("engine", table.ENGINES)
@pytest.mark.parametrize("name", FIELD_CASES)
def test_field_case(name, engine):
    case = FIELD_CASES[name]
    expect = case["expect"]
    files = [
        part for key in ("cfg", "weights", "names") for part in (f"--{key}", FIELD / case[key])
    ]
    options = "--json", "--no-clip", "--engine", engine
    result = run("detect", *files, FIELD / case["image"], *options, status=int("error" in expect))
    if "error" in expect:
        message = result.stderr.replace(str(FIELD), "").replace(",", "")
        assert not result.stdout
        assert all(
            re.search(rf"\b{re.escape(word)}\b", message, re.I) for word in expect["error"]
        ), message
        return
    expected = FIELD_CASES[expect.get("same_as", name)]["expect"]["detections"]
    if "labels" in expect:
        expected = [one | {"label": expect["labels"][one["class_id"]]} for one in expected]
    assert_same_detections(
        records(result)[0]["detections"], expected, **expect.get("tolerance", {"box_px": 0.05})
    )
