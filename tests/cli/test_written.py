"""What we write lands in the right place, harms nothing, and never becomes an input."""

import json
import os
from pathlib import Path

import cv2
import numpy as np
import pytest
from pycocotools.coco import COCO

from darknet_py import zoo
from darknet_py.datasets.opening import WHOLE, DataSet
from darknet_py.datasets.splitting import read_split
from darknet_py.formats.coco_classes import category_ids
from darknet_py.formats.names import read_names
from darknet_py.formats.pt import write_pt
from tests.support import CLEAN, GREY, SCENE, TINY, files, place, run, shared, sources
from tests.videos import write_video

NAMES = ("red", "green", "blue")


def boxes_by_picture(folder):
    return {
        Path(one.path).name: len(one.classes) for one in read_split(DataSet(folder), WHOLE, NAMES)
    }


@pytest.mark.parametrize("labels", ["photos", "labels", "."])
@pytest.mark.parametrize("named", [["photos"], ["photos/**/*.png"], ["list.txt"], ["photos/day"]])
def test_labels_land_where_training_looks_however_the_pictures_are_named(named, labels):
    place(SCENE, "photos/day/a.png")
    Path("list.txt").write_text("photos/day/a.png")
    assert "Warning" not in run("detect", *TINY, *named, "--no-save", "--labels", labels).stderr
    assert boxes_by_picture("photos") == {"a.png": len(CLEAN)}


def test_labels_elsewhere_are_written_with_a_word_on_where_they_belong():
    place(SCENE, "photos/a.png")
    assert "do not look" in run("detect", *TINY, "photos", "--labels", "new").stderr
    assert files("new") == ["a.txt"]


@pytest.mark.parametrize("mine", ["images/a.txt", "labels/a.txt", "labels/a.png.txt"])
@pytest.mark.parametrize("labels", ["images", "labels"])
def test_a_persons_labels_are_neither_replaced_nor_hidden(mine, labels):
    place(SCENE, "images/a.png")
    place(GREY, "images/b.png")
    Path(mine).parent.mkdir(exist_ok=True)
    Path(mine).write_text("0 .5 .5 .1 .1\n" * 3)
    assert "Kept 1 label file " in run("detect", *TINY, "images", "--labels", labels).stderr
    assert boxes_by_picture("images") == {"a.png": 3, "b.png": 1}  # b's one box has two classes


def test_pictures_that_share_a_stem_each_have_their_own_labels():
    place(SCENE, "in/a.png")
    place(GREY, "in/a.jpg")
    for name in ("in/a.png", "in/a.jpg"):
        sources(name, "--labels", "in")
    assert boxes_by_picture("in") == {"a.png": len(CLEAN), "a.jpg": 1}


def test_a_videos_labels_come_with_their_frames():
    Path("in").mkdir()
    write_video("in/a.avi", 3)
    for _ in range(2):
        assert sources("in", "--labels", "in") == ["in/a.avi"] * 3
    assert list(boxes_by_picture("in")) == [f"a_00000{n}.jpg" for n in range(3)]
    clean = cv2.VideoCapture("in/a.avi").read()[1]
    assert np.abs(cv2.imread("in/a_000000.jpg") - clean.astype(int)).mean() < 6


@pytest.mark.parametrize("again", [["--out", "in"], ["--out", "elsewhere"]])
def test_our_results_never_become_our_inputs(again):
    place(SCENE, "in/a.png")
    write_video("in/b.avi", 1)
    first = sources("in", "--out", "in", "--crops", "in/crops")
    written = files("in")
    assert sources("in", *again) == sources("in/**", *again) == first == ["in/a.png", "in/b.avi"]
    assert files("in") == written
    assert len(sources("in/crops")) > len(CLEAN)


def test_an_annotated_copy_is_no_part_of_a_data_set():
    place(SCENE, "in/a.png")
    sources("in", "--out", "in", "--labels", "in", "--crops", "in/crops")
    assert boxes_by_picture("in") == {"a.png": len(CLEAN)}


def test_a_rerun_leaves_none_of_its_own_stale_crops():
    place(SCENE, "a.png", "b.png", "crops/red/a_99.jpg")
    sources("a.png", "b.png", "--crops", "crops", "--conf", "0.05")
    others = [name for name in files("crops") if "/b_" in name]
    sources("a.png", "--crops", "crops", "--conf", "0.8")
    assert files("crops") == sorted(["blue/a_1.jpg", "red/a_99.jpg", *others])


def test_two_pictures_never_share_a_coco_id_and_only_those_that_collide_change():
    place(SCENE, "in/a/01.png", "in/b/1.png", "in/b/2.png", "in/b/x.jpg", "in/b/x.png")
    sources("in", "--coco-json", "c.json")
    ids = [one["image_id"] for one in json.loads(Path("c.json").read_text())][:: len(CLEAN)]
    assert ids == [1, "in/b/1.png", 2, "x", "in/b/x.png"]


def test_cocos_classes_have_cocos_ids_however_they_are_spelt():
    categories = sorted(COCO(shared("data", "coco-val", "instances.json")).cats.items())
    ids, official = [n for n, _ in categories], [one["name"] for _, one in categories]
    darknets = read_names(zoo.COCO_NAMES)
    for names in (darknets, official, [name.title().replace(" ", "_") for name in official]):
        assert category_ids(names, darknets) == ids
    assert category_ids(official[::-1], darknets) == ids[::-1]
    assert category_ids(["person", *map(str, range(79))], darknets) == list(range(1, 81))


def test_a_checkpoint_is_on_the_disk_before_it_replaces_the_last_one(monkeypatch):
    Path("x.pt").write_text("last")
    synced = []
    monkeypatch.setattr(
        os, "fsync", lambda file: synced.append((os.fstat(file).st_size, Path("x.pt").read_bytes()))
    )
    write_pt("x.pt", "checkpoint", {})
    assert synced == [(Path("x.pt").stat().st_size, b"last")]
