"""Data sets with something amiss: each is read rightly, or refused with the real cause."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps

from darknet_py import DarknetError, DarknetWarning
from darknet_py.datasets.classes import pair_names
from darknet_py.datasets.opening import DataSet, read_class_names
from darknet_py.datasets.splitting import read_for_training, read_split, scoring_split
from tests.datasets.exports import write
from tests.support import SCENE, TINY, place, run

NAMES = ("red", "green", "blue")
BOX = "1 .5 .5 .25 .5\n"  # in SCENE's 80x60 pixels: 30, 15, 50, 45
VOC = (
    "<annotation><size><width>80</width><height>60</height></size><object><name>green</name>"
    "<bndbox><xmin>30</xmin><ymin>15</ymin><xmax>50</xmax><ymax>45</ymax></bndbox></object>"
    "</annotation>"
)


def coco(name="a.png", category="green", size=(80, 60), **annotation):
    return json.dumps(
        {
            "images": [{"id": 1, "file_name": name, "width": size[0], "height": size[1]}],
            "categories": [{"id": 5, "name": category}],
            "annotations": [
                {"image_id": 1, "category_id": 5, "bbox": [30, 15, 20, 30]} | annotation
            ],
        }
    )


def cvat(shape):
    return f'<annotations><image name="a.png" width="80" height="60">{shape}</image></annotations>'


def read(given, files, **options):
    for name, text in files.items():
        place(SCENE, name) if text is None else write(name, text)
    dataset = DataSet(given, **options)
    return read_split(dataset, scoring_split(dataset), NAMES)


PICTURE = {"x/a.png": None}
LABELLED = PICTURE | {"x/a.txt": BOX}
READABLE = {
    "capitals": ("x", PICTURE | {"x/a.TXT": BOX}),
    "full name": ("x", PICTURE | {"x/a.PNG.txt": BOX}),
    "a converter's name": ("x", PICTURE | {"x/a.xml.txt": BOX}),
    "Notepad's name": ("x", PICTURE | {"x/a.txt.txt": BOX}),
    "a labels folder inside": ("x", PICTURE | {"x/Labels/a.txt": BOX}),
    "decimal commas": ("x", PICTURE | {"x/a.txt": "1\t0,5\t0,5\t0,25\t0,5"}),
    "commas between": ("x", PICTURE | {"x/a.txt": "1,0.5,0.5,0.25,0.5"}),
    "an outline": ("x", PICTURE | {"x/a.txt": "1 .375 .25 .625 .3 .5 .75"}),
    "two files that agree": ("x", LABELLED | {"labels/a.txt": "1 0.50 .5 .25 .5", "x/a.xml": VOC}),
    "a camera's notes": ("x", LABELLED | {"x/a.xml": "<notes/>"}),
    "VOC without a size": ("x", PICTURE | {"x/a.xml": VOC.replace("80", "0").replace("60", "")}),
    "VOC at half size": (
        "x",
        PICTURE
        | {
            "x/a.xml": "<annotation><size><width>40</width><height>30</height></size><object>"
            "<name> Green </name><part><name>leaf</name></part><bndbox><xmin>25</xmin>"
            "<ymin>7,5</ymin><xmax>15</xmax><ymax>22.5</ymax></bndbox></object></annotation>"
        },
    ),
    "a COCO outline": (
        "x",
        PICTURE | {"x/c.json": coco(bbox=[], segmentation=[[30, 15, 50, 20], [40, 45]])},
    ),
    "a turned CVAT box": (
        "x",
        PICTURE
        | {
            "x/annotations.xml": cvat(
                '<box label="green" xtl="25" ytl="20" xbr="55" ybr="40" rotation="90"/>'
            )
        },
    ),
    "a CVAT polygon": (
        "x/c.xml",
        PICTURE | {"x/c.xml": cvat('<polygon label="green" points="30,15;50,20;40,45"/><tag/>')},
    ),
    "names that YAML would take for values": (
        "d.yaml",
        PICTURE | {"x/a.txt": BOX, "d.yaml": "val: x\nnames: [no, green, 010]"},
    ),
    "a dead names path": ("d.data", LABELLED | {"d.data": "valid=x\nnames=gone/k.names"}),
    "the names above a split": (
        "e/valid/images",
        {"e/valid/images/a.png": None, "e/valid/labels/a.txt": "0 .5 .5 .25 .5"}
        | {"e/data.yaml": "names: [green, red]"},
    ),
}


@pytest.mark.parametrize("case", READABLE)
def test_each_has_one_reading(case):
    (sample,) = read(*READABLE[case])
    assert sample.classes.tolist() == [1]
    np.testing.assert_allclose(sample.boxes * [80, 60, 80, 60], [[30, 15, 50, 45]], atol=1e-3)


BOMB = '<!DOCTYPE a [<!ENTITY b "c">]>' + VOC.replace("green", "&b;")
REFUSED = {
    "l.txt: this list is empty": ("l.txt", {"l.txt": "\n"}),
    "valid.txt: this list is empty": ("x", LABELLED | {"x/train.txt": "a.png", "x/valid.txt": ""}),
    "x: this folder has no images": ("x", {"x/notes.md": ""}),
    "gone: cannot be read": ("gone", {}),
    "1 label file, but no images": ("x", {"x/labels/a.txt": BOX, "x/classes.txt": "a"}),
    "none of its images has a label file. Put": ("x", PICTURE),
    "b.txt match no image": ("x", PICTURE | {"x/b.txt": BOX}),
    "label files are all empty": ("x", PICTURE | {"x/a.txt": ""}),
    "its .json files are not COCO": ("x", PICTURE | {"x/a.json": '{"shapes": []}'}),
    "l.txt:1: the image x is a folder": ("l.txt", LABELLED | {"l.txt": "x"}),
    "two label files that differ, .*x/a.txt and .*labels/a.txt": (
        "x",
        LABELLED | {"labels/a.txt": "2 .5 .5 .25 .5"},
    ),
    "two label files that differ, .*a.txt and .*a.xml": (
        "x",
        LABELLED | {"x/a.xml": VOC.replace("45", "55")},
    ),
    "A score or a track id": ("x", PICTURE | {"x/a.txt": "1 .5 .5 .25 .5 .9"}),
    "class 1 is out of range": ("x", LABELLED | {"x/classes.txt": "red"}),
    "no class 'lime'.\n.*'lime'\n.*'red', 'green', 'blue'\n.*--names": (
        "x/c.json",
        PICTURE | {"x/c.json": coco(category="lime")},
    ),
    "no class 'b'": ("x", LABELLED | {"x/classes.txt": "a\nb\nc"}),
    "category_id 6, but no category": ("c.json", {"c.json": coco(category_id=6)}),
    "as 60x80, but it is 80x60": ("x", PICTURE | {"x/c.json": coco(size=(60, 80))}),
    "both b.json and c.json": ("x", PICTURE | {"x/b.json": coco(), "x/c.json": coco()}),
    "could mean x/a.png or x/images/a.png": (
        "x/c.json",
        PICTURE | {"x/images/a.png": None, "x/c.json": coco("/old/a.png")},
    ),
    "/one/a.png and /two/a.png could both mean": (
        "x/l.txt",
        LABELLED | {"x/l.txt": "/one/a.png\n/two/a.png"},
    ),
    "a.xml: cannot be read as XML .*line 1": ("x", PICTURE | {"x/a.xml": VOC[:50]}),
    "a.xml: cannot be read as XML .Entit": ("x", PICTURE | {"x/a.xml": BOMB}),
    "a <bndbox> of four numbers": ("x", PICTURE | {"x/a.xml": VOC.replace("30", "")}),
    "For Pascal VOC, give the folder": ("x/a.xml", PICTURE | {"x/a.xml": VOC}),
    "d.yaml:2: this is not YAML .*not tabs": ("d.yaml", {"d.yaml": "names:\n\t- a"}),
    "a space after its colon": ("d.yaml", {"d.yaml": "val:x"}),
    "has nc: 2, but 1 names": ("d.yaml", LABELLED | {"d.yaml": "val: x\nnc: 2\nnames: [a]"}),
    "names has no class 0": ("d.yaml", LABELLED | {"d.yaml": "val: x\nnames: {1: a}"}),
    "labels are poses": ("d.yaml", {"d.yaml": "kpt_shape: [17, 3]"}),
    "val names y, which is neither": ("d.yaml", {"d.yaml": "val: y"}),
    "d.yaml: this is not YAML": ("d.yaml", {"d.yaml": "[" * 5000}),
    "no valid split. Add one. Is valid mistyped as vaild": ("d.data", {"d.data": "vaild=x"}),
    "name the classes differently": (
        "e",
        {f"e/{x}/a.png": None for x in ("train", "valid")}
        | {"e/train/classes.txt": "red", "e/valid/classes.txt": "blue"},
    ),
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_refusal_names_the_cause(message):
    with pytest.raises(DarknetError, match=message):
        read(*REFUSED[message])


def test_yaml_runs_no_code():
    write("d.yaml", "names: [!!python/object/apply:os.mkdir [made]]")
    with pytest.raises(DarknetError, match="not plain text"):
        read_class_names("d.yaml")
    assert not Path("made").exists()


def test_lost_labels_are_told():
    others = {"x/b.png": None, "x/c.txt": BOX, "x/sub/d.xml": VOC, "x/README.txt": "1 set"}
    read("x", LABELLED | others)
    told = run("eval", *TINY, "x", "--no-save").stderr
    assert "2 images, 1 without a label file. 1 box: red 0, green 1, blue 0." in told
    assert "c.txt, " in told and "d.xml." in told and "README" not in told
    assert "count as having no objects: x/b.png." in told


def test_a_dropped_start_is_told_once():
    files = LABELLED | {"x/b.png": None, "x/b.txt": BOX, "l.txt": "/old/x/a.png\n/old/x/b.png"}
    with pytest.warns(DarknetWarning, match="start with /old/ do not exist") as told:
        assert [sample.path for sample in read("l.txt", files)] == ["x/a.png", "x/b.png"]
    assert len(told) == 1


@pytest.mark.parametrize("labels", [{"e/a.txt": BOX}, {"e/a.xml": VOC}, {"e/c.json": coco()}])
def test_an_export_without_its_pictures_takes_them_from_images(labels):
    (sample,) = read("e", PICTURE | labels, images="x")
    assert (sample.path, sample.classes.tolist()) == ("x/a.png", [1])


def test_roboflow_does_not_mean_the_folder_above():
    files = {"e/valid/images/a.png": None, "e/valid/labels/a.txt": BOX, "valid/images/b.png": None}
    files["e/data.yaml"] = "val: ../valid/images\nroboflow: {version: 1}"
    assert [sample.path for sample in read("e/data.yaml", files)] == ["e/valid/images/a.png"]


@pytest.mark.parametrize("turn", [5, 6, 7, 8])
def test_boxes_drawn_on_a_photo_as_it_is_stored_are_turned_with_it(turn):
    stored, exif = Image.new("L", (80, 60)), Image.Exif()
    stored.paste(255, (10, 5, 30, 15))
    exif[0x0112] = turn
    stored.save("a.png", exif=exif)
    (sample,) = read("c.json", {"c.json": coco(bbox=[10, 5, 20, 10])})
    upright = ImageOps.exif_transpose(Image.open("a.png"))
    np.testing.assert_allclose(sample.boxes[0] * (upright.size * 2), upright.getbbox(), atol=1e-3)


@pytest.mark.parametrize("valid", ["", "valid = l.txt", "valid = x"])
def test_pictures_are_held_out_unless_valid_has_others(valid):
    for n in range(20):
        place(SCENE, f"x/{n}.png"), write(f"x/{n}.txt", BOX)
    write("l.txt", "".join(f"x/{n}.png\n" for n in range(20)))
    write("d.data", f"train = l.txt\n{valid}")
    with pytest.warns(DarknetWarning, match="every tenth image is held out"):
        train, held = read_for_training(DataSet("d.data"), NAMES)
    assert [sample.path for sample in held] == ["x/0.png", "x/10.png"] and len(train) == 18


@pytest.mark.parametrize(
    ("names", "known", "places"),
    [
        (["QR-Code", "motorcycle", "TV"], ["tvmonitor", "qr code", "motorbike"], [1, 2, 0]),
        (["A", "a", "b"], ["a", "A"], [1, 0, -1]),
        (["crane", "x", "crane"], ["crane", "x", "crane"], [0, 1, 2]),
        (["c#", "-", "Cafe\u0301"], ["C++", "C", "+", "?", "café"], [1, -1, 4]),
        (["QR codes"], ["qr"], [-1]),
    ],
)
def test_names_pair_up_to_case_and_punctuation(names, known, places):
    assert pair_names(names, known).tolist() == places
