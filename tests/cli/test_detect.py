"""Sources, pictures and result files, through the command line."""

import csv
import json
from pathlib import Path

import cv2
import numpy as np
import pytest

from darknet_py import limits
from tests.support import (
    CLEAN,
    FIELD,
    GREY,
    RESULT_FILES,
    SCENE,
    TINY,
    files,
    place,
    records,
    run,
    sources,
)


def test_the_table_and_the_picture():
    result = run("detect", *TINY, SCENE)
    lines = result.stdout.splitlines()
    assert lines[0].endswith("scene.png (80x60): 7 objects")
    assert lines[2].split() == ["blue", "0.850", "30", "36", "41", "48"]
    assert (cv2.imread("predictions/scene.png") != cv2.imread(str(SCENE))).any()


def test_size_overrides_the_cfg():
    wide = run(
        "detect",
        "--cfg",
        FIELD / "wide.cfg",
        *TINY[2:],
        "--names",
        FIELD / "tiny.names",
        SCENE,
        "--json",
    )
    assert records(run("detect", *TINY, SCENE, "--json", "--size", "96x48")) == records(wide)


def test_folders_globs_and_lists():
    place(SCENE, "in/a.png", "in/b [1].PNG", "in/deep/c.dat", "in/._a.png", "in/.git/d.png")
    Path("in/a.txt").write_text("0 .5 .5 .1 .1")
    Path("in/deep/loop").symlink_to(Path("in").resolve())
    everything = ["in/a.png", "in/b [1].PNG", "in/deep/c.dat"]
    assert sources("in", "--out", "in/found") == sources("in", "--out", "in/found") == everything
    assert files("in/found") == ["a.png", "b [1].PNG", "deep/c.jpg"]
    assert sources("in/[ab]*", "in/b [1].PNG") == [*everything[:2], everything[1]]
    Path("in/list.txt").write_bytes("\ufeffdeep\\c.dat\r\n\r\n# a note\r\nin/a.png \r\n".encode())
    assert sources("in/list.txt") == [everything[2], everything[0]]


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r", "\r\r\n"])
def test_a_list_may_be_as_long_as_the_limit(monkeypatch, ending):
    monkeypatch.setattr(limits, "LINES", 3)
    place(SCENE, "a.png")
    Path("list.txt").write_text(f"a.png{ending}" * 3, newline="")
    assert sources("list.txt") == ["a.png"] * 3
    Path("list.txt").write_text(f"a.png{ending}" * 4, newline="")
    assert "list.txt: has more than 3 lines" in run("detect", *TINY, "list.txt", status=1).stderr


def test_the_limit_counts_mixed_line_endings(monkeypatch):
    monkeypatch.setattr(limits, "LINES", 3)
    Path("list.txt").write_bytes(b"a.png\na.png\ra.png\ra.png")
    assert "list.txt: has more than 3 lines" in run("detect", *TINY, "list.txt", status=1).stderr


def test_one_bad_picture_is_reported_and_the_others_are_done():
    place(SCENE, "in/a.png", "in/c.png")
    Path("in/b.png").write_bytes(SCENE.read_bytes()[:900])
    Path("empty").mkdir()
    result = run("detect", *TINY, "in", "gone.png", "empty", "--json", "--batch", "2", status=1)
    assert len(records(result)) == 2 and files("predictions") == ["a.png", "c.png"]
    assert all(name in result.stderr for name in ("b.png", "gone.png", "empty: no images"))


def test_nothing_but_a_stale_result_is_overwritten():
    place(SCENE, "a/x.png", "predictions/mine.png", "mine.png")
    place(GREY, "b/x.png")
    for _ in range(2):
        sources("a/x.png")
        sources("b/x.png")
        sources("mine.png")
    assert len(files("predictions")) == 4
    assert Path("predictions/mine.png").read_bytes() == SCENE.read_bytes()
    result = Path("predictions/x.png").read_bytes()
    assert sources("predictions/x.png") == ["predictions/x.png"]  # a result may be asked for
    assert Path("predictions/x.png").read_bytes() == result
    sources("a", "b", "--out", "both")
    assert files("both") == ["a-x.png", "b-x.png"]
    sources("a", "--out", "a")
    assert Path("a/x.png").read_bytes() == SCENE.read_bytes()


def test_result_files():
    place(SCENE, "in/000042.png")
    Path("x.names").write_text("=1+1\ndont_show\n../b,é", "utf-8")
    Path("labels").mkdir()
    options = "--names", "x.names", "--labels", "labels", "--crops", "crops", "--no-save"
    printed = records(run("detect", *TINY, "in", "--json", *RESULT_FILES, *options))
    best = CLEAN[0]
    (x1, y1, x2, y2), close = best["box"], lambda values: pytest.approx(values, abs=0.002)
    fractions = [(x1 + x2) / 160, (y1 + y2) / 120, (x2 - x1) / 80, (y2 - y1) / 60]

    assert json.loads(Path("r.jsonl").read_text()) == printed[0]
    rows = list(csv.DictReader(Path("r.csv").read_text("utf-8-sig").splitlines()))
    assert [rows[0]["label"], rows[-1]["label"], len(rows)] == ["../b,é", "'=1+1", 7]
    assert [float(rows[0][key]) for key in ("x1", "y1", "x2", "y2")] == close(best["box"])
    (frame,) = json.loads(Path("r.json").read_text())
    assert (frame["frame_id"], len(frame["objects"])) == (1, 6)
    assert list(frame["objects"][0]["relative_coordinates"].values()) == close(fractions)
    first = json.loads(Path("coco.json").read_text())[0]
    assert first == {
        "image_id": 42,
        "category_id": 3,
        "bbox": close([x1, y1, x2 - x1, y2 - y1]),
        "score": close(best["score"]),
    }
    assert np.loadtxt("labels/000042.txt")[0].tolist() == close([2, *fractions])
    assert len(files("crops")) == 7 and cv2.imdecode(
        np.fromfile("crops/_b,é/000042_1.jpg", np.uint8), 1
    ).shape == (12, 11, 3)
    assert not Path("predictions").exists()


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["detect", SCENE], "--cfg FILE with --weights"),
        (["detect", *TINY, SCENE, "--clases", "red"], "--classes"),
        (["detect", *TINY, SCENE, "--classes", "gren"], "Did you mean green"),
        (["detect", *TINY, SCENE, "--size", "big"], "640x352"),
        (["detect", *TINY, SCENE, "--conf", "nan"], "from 0 to 1"),
        (["detect", *TINY, SCENE, "--resume"], "--jsonl"),
        (["detec"], "Did you mean detect"),
    ],
)
def test_a_bad_call_exits_with_2(args, message):
    assert message in run(*args, status=2).stderr
