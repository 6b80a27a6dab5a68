"""Counting in videos, through the command and through `stream`."""

import csv
import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from darknet_py import Detector
from darknet_py.outputs import counts
from tests.counting.traffic import LINE, write_traffic
from tests.support import CLEAN, SCENE, TINY, records, run
from tests.videos import frames_of, write_video

CODES = "--model", "codes"


def written(path="c.json"):
    return json.loads(Path(path).read_text())


@pytest.mark.parametrize("seed", [100, 101, 102])
def test_the_counts_of_generated_videos_are_exact(seed):
    expected = write_traffic("v.mp4", seed)
    assert sum(expected["objects"].values()) == 25
    for every in (1, 2):
        options = "--line", LINE, "--every", every, "--counts", f"{every}.json"
        run("detect", *CODES, "v.mp4", "--no-save", *options)
        assert written(f"{every}.json") == expected


@pytest.fixture
def short():
    return write_traffic("v.mp4", 103, each_lane=1)


def test_tracks_in_records_rows_totals_and_python(short):
    options = "--line", LINE, "--jsonl", "r.jsonl", "--csv", "r.csv"
    told = run("detect", *CODES, "v.mp4", *options).stdout.splitlines()
    lines = [json.loads(line) for line in Path("r.jsonl").read_text().splitlines()]
    assert told[0] == f"v.mp4 (640x480): 5 objects in {len(lines)} frames" and len(told) == 4
    assert told[1].split() == ["label", "objects", "forward", "backward"]
    ids = [one["track_id"] for line in lines for one in line["detections"]]
    assert set(ids) == {None, 1, 2, 3, 4, 5}
    rows = list(csv.DictReader(Path("r.csv").read_text("utf-8-sig").splitlines()))
    assert list(rows[0])[-3:] == ["y2", "time", "track_id"]
    assert [row["track_id"] for row in rows] == [str(n or "") for n in ids]

    results = list(Detector.from_name("codes").stream("v.mp4", line=(0, 240, 640, 240)))
    assert [found.to_dict() for found in results] == lines
    assert results[-1].counts.to_dict() == short and not results[0].counts.objects
    found = results[len(results) // 2]
    assert found[1:].to_supervision().tracker_id.tolist() == found.tracker_id[1:].tolist()


def test_a_generator_of_arrays_is_tracked_as_one_source(short):
    arrays = (found.original.pixels() for found in Detector.from_name("codes").stream("v.mp4"))
    *_, last = Detector.from_name("codes").stream(arrays, line=LINE, every=2)
    assert last.counts.to_dict() == short and last.frame % 2 == 0 and last.time is None


def test_sources_add_up_also_over_a_resumed_run(short):
    Path("w.mp4").write_bytes(Path("v.mp4").read_bytes())
    options = *CODES, "--no-save", "--line", LINE, "--counts", "c.json", "--jsonl", "r.jsonl"
    run("detect", "v.mp4", *options)
    assert written() == short
    assert "exists already" in run("detect", "v.mp4", *options[:-2], status=1).stderr
    assert (
        "other --every"
        in run("detect", "v.mp4", *options, "--resume", "--every=2", status=1).stderr
    )
    run("detect", "v.mp4", "w.mp4", *options, "--resume")
    assert written()["objects"] == {label: 2 * n for label, n in short["objects"].items()}
    assert Counter(written()["lines"][0]["forward"]) == sum(
        [Counter(short["lines"][0]["forward"])] * 2, Counter()
    )


def test_the_counts_file_is_whole_and_current_during_the_run(short, monkeypatch):
    seen, stage = [], counts.CountsFile.stage
    monkeypatch.setattr(counts, "_SECONDS_APART", 0)
    monkeypatch.setattr(counts.CountsFile, "stage", lambda *a: seen.append(written()) or stage(*a))
    run("detect", *CODES, "v.mp4", "--no-save", "--track", "--counts", "c.json")
    sums = [sum(one["objects"].values()) for one in seen]
    assert sums == sorted(sums) and (sums[0], sums[-1]) == (0, 5)


def test_every_keeps_the_frames_numbers_and_times():
    write_video("v.mkv", 7, times=[0, 40, 100, 130, 400, 450, 900])
    found = records(run("detect", *TINY, "v.mkv", SCENE, "--every", "3", "--json"))
    assert [(one["frame"], one.get("time")) for one in found] == [
        (0, 0),
        (3, 0.13),
        (6, 0.9),
        (0, None),
    ]
    assert [frame.time for frame in frames_of("predictions/v.mp4")] == pytest.approx([0, 0.13, 0.9])


def test_a_video_prints_totals_and_pictures_count_their_boxes():
    write_video("v.mkv", 5)
    labels = [
        x["label"]
        for one in records(run("detect", *TINY, "v.mkv", "--json"))
        for x in one["detections"]
    ]
    told = run("detect", *TINY, "v.mkv", SCENE, "--counts", "c.json").stdout
    video, picture = told.split(str(SCENE))
    assert f"{len(labels)} detections in 5 frames" in video and f"{len(CLEAN)} objects" in picture
    rows = {line.split()[0]: int(line.split()[1]) for line in video.splitlines()[2:]}
    assert rows == Counter(labels)
    assert written() == {"objects": Counter(labels + [one["label"] for one in CLEAN]), "lines": []}


@pytest.mark.parametrize(
    "regions", [["0,0,40,60"], ["0,0,40,0,40,60,0,60"], ["0,0,40,30", "40,60,0,30"]]
)
def test_a_region_keeps_the_boxes_whose_centre_is_inside(regions):
    (found,) = records(run("detect", *TINY, SCENE, "--json", *(f"--region={x}" for x in regions)))
    inside = [one["label"] for one in CLEAN if one["box"][0] + one["box"][2] < 80]
    assert [one["label"] for one in found["detections"]] == inside and 0 < len(inside) < len(CLEAN)
    assert "lies outside" in run("detect", *TINY, SCENE, "--region", "100,0,200,50").stderr


def test_what_is_drawn(short):
    region = "100,100,600,400"
    found = list(Detector.from_name("codes").stream("v.mp4", line=LINE, region=region))[40]
    plain = found.original.pixels()
    bare, thick, full = (
        (found.draw(**options) != plain).any(2)
        for options in ({"hide_labels": True}, {"hide_labels": True, "line_width": 9}, {})
    )
    assert (
        len(found) and bare[240].all() and bare[100, 100:600].all() and bare[:40, :50].mean() > 0.9
    )
    left, top, _, bottom = found.xyxy[0].round().astype(int)
    assert np.argmin(thick[(top + bottom) // 2 + 10, left:]) == 9 and full.sum() > bare.sum() + 500
    run("detect", *TINY, SCENE, "--hide-labels", "--line-width", "1", "--out", "bare")
    run("detect", *TINY, SCENE, "--out", "full")
    assert Path("bare/scene.png").read_bytes() != Path("full/scene.png").read_bytes()
