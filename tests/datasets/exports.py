"""One data set, written as each labelling tool lays it out."""

import json
import os
from pathlib import Path
from typing import NamedTuple
from xml.sax.saxutils import escape, quoteattr

from PIL import Image


class Item(NamedTuple):
    picture: Path
    size: tuple
    rows: list  # class, cx, cy, w, h

    def corners(self):
        """The class and the corners in pixels."""
        width, height = self.size
        for kind, x, y, w, h in self.rows:
            box = (
                (x - w / 2) * width,
                (y - h / 2) * height,
                (x + w / 2) * width,
                (y + h / 2) * height,
            )
            yield int(kind), *(round(n, 4) for n in box)


def items_in(listed):
    """Read a list of pictures with YOLO labels beside them, without the package's help."""
    pictures = [Path(listed).resolve().parent / line for line in Path(listed).read_text().split()]
    return [
        Item(
            path,
            Image.open(path).size,
            [
                list(map(float, x.split()))
                for x in path.with_suffix(".txt").read_text().splitlines()
            ],
        )
        for path in pictures
    ]


def write(path, text, encoding="utf-8"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text, encoding, newline="")


def lines(items):
    return "".join(f"{item}\n" for item in items)


def pictures(folder, items):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for item in items:
        os.symlink(item.picture, Path(folder, item.picture.name))


def yolo(folder, items, suffix=".txt", mark="."):
    for item in items:
        text = lines(f"{kind:.0f} {x} {y} {w} {h}" for kind, x, y, w, h in item.rows)
        write(Path(folder, item.picture.stem + suffix), text.replace(".", mark))


def outlines(folder, items):
    for item in items:
        diamonds = (
            f"{kind:.0f} {x - w / 2} {y} {x} {y - h / 2} {x + w / 2} {y} {x} {y + h / 2}"
            for kind, x, y, w, h in item.rows
        )
        write(Path(folder, item.picture.stem + ".txt"), lines(diamonds))


def voc(folder, items, names):
    for item in items:
        objects = lines(
            f"<object><name>{escape(names[kind])}</name><difficult>0</difficult><bndbox>"
            f"<xmin>{a}</xmin><ymin>{b}</ymin><xmax>{c}</xmax><ymax>{d}</ymax></bndbox></object>"
            for kind, a, b, c, d in item.corners()
        )
        size = "<size><width>{}</width><height>{}</height></size>".format(*item.size)
        text = f'<?xml version="1.0"?>\n<annotation>\n{size}\n{objects}</annotation>\n'
        write(Path(folder, item.picture.stem + ".xml"), text)


def coco(path, items, names, prefix="", first=1, project=None):
    categories = [
        {"id": n, "name": x, "supercategory": project} for n, x in enumerate(names, first)
    ]
    placeholder = [{"id": 0, "name": project, "supercategory": "none"}] * bool(project)
    content = {
        "categories": placeholder + categories,
        "images": [
            {"id": n, "file_name": prefix + x.picture.name, "width": x.size[0], "height": x.size[1]}
            for n, x in enumerate(items)
        ],
        "annotations": [
            {"image_id": n, "category_id": kind + first, "bbox": [a, b, c - a, d - b]}
            for n, item in enumerate(items)
            for kind, a, b, c, d in item.corners()
        ],
    }
    write(path, json.dumps(content))


def listed(prefix, items):
    return lines(prefix + item.picture.name for item in items)


# Each form takes {"train": items, "valid": items} and the names, and returns what a user names.
FORMS = {}
# These have no splits, and hold the validation pictures alone.
UNSPLIT = set()


def form(function):
    FORMS[function.__name__] = function
    return function


def unsplit(function):
    UNSPLIT.add(function.__name__)
    FORMS[function.__name__] = lambda splits, names: function(splits["valid"], names)
    return function


@form
def data_file_under_another_name(splits, names):
    for split, items in splits.items():
        pictures(f"x/{split}", items), yolo(f"x/{split}", items)
    write("x/my.names", lines(names), "utf-16")
    write(
        "x/cells.cfg.txt",
        "classes= 3\r\ntrain = train\r\nvalid = valid/\r\nnames=my.names",
        "utf-16",
    )
    return "x/cells.cfg.txt"


@form
def colab(splits, names):
    for split, items in splits.items():
        pictures("x/obj", items), yolo("x/obj", items, ".TXT", ",")
        write(f"x/{split}.txt", listed("/content/gdrive/My Drive/data/obj/", items))
    write("x/obj.names", lines(names))
    keys = {"train": "train.txt", "valid": "valid.txt", "names": "obj.names"}
    write("x/obj.data", lines(f"{key} = C:\\darknet\\data\\{name}" for key, name in keys.items()))
    return "x/obj.data"


@form
def roboflow_yaml(splits, names):
    for split, items in splits.items():
        pictures(f"x/{split}/images", items), yolo(f"x/{split}/labels", items)
    paths = "train: ../train/images\nval: ../valid/images\ntest: ../test/images\n\n"
    write(
        "x/data.yaml", f"{paths}nc: {len(names)}\nnames: {list(names)}\n\nroboflow:\n  version: 1\n"
    )
    write("x/README.roboflow.txt", "Cells - v1\n")
    return "x/data.yaml"


@form
def roboflow_yaml_folder(splits, names):
    return Path(roboflow_yaml(splits, names)).parent


@form
def roboflow_darknet(splits, names):
    for split, items in splits.items():
        pictures(f"x/{split}", items), yolo(f"x/{split}", items)
        write(f"x/{split}/_darknet.labels", "\n".join(names))
    return "x"


@form
def roboflow_coco(splits, names):
    for split, items in splits.items():
        pictures(f"x/cells.v1i.coco/{split}", items)
        coco(f"x/cells.v1i.coco/{split}/_annotations.coco.json", items, names, project="cells")
    return "x"


@form
def roboflow_voc(splits, names):
    for split, items in splits.items():
        pictures(f"x/{split}", items), voc(f"x/{split}", items, names)
    return "x"


@form
def ultralytics_outlines(splits, names):
    for split, items in splits.items():
        pictures(f"x/images/{split}", items), outlines(f"x/labels/{split}", items)
    numbered = lines(f"  {n}: {name}" for n, name in enumerate(names))
    paths = "path: ../datasets/cells  # the root\ntrain: [images/train]\nval: images/valid\ntest:\n"
    write("x/cells.yml", f"{paths}names:\n{numbered}")
    return "x/cells.yml"


CVAT_SUBSETS = {"train": "Train", "valid": "Validation"}


@form
def cvat_yolo(splits, names):
    for split, subset in CVAT_SUBSETS.items():
        pictures(f"x/obj_{subset}_data", splits[split]), yolo(f"x/obj_{subset}_data", splits[split])
        write(f"x/{subset}.txt", listed(f"data/obj_{subset}_data/", splits[split]))
    write("x/obj.names", lines(names))
    keys = lines(f"{subset} = data/{subset}.txt" for subset in CVAT_SUBSETS.values())
    write("x/obj.data", f"classes = 3\n{keys}names = data/obj.names\nbackup = backup/\n")
    return "x"


@form
def cvat_ultralytics(splits, names):
    for split, subset in CVAT_SUBSETS.items():
        pictures(f"x/images/{subset}", splits[split]), yolo(f"x/labels/{subset}", splits[split])
        write(f"x/{subset}.txt", listed(f"data/images/{subset}/", splits[split]))
    keys = "Train: Train.txt\nValidation: Validation.txt\npath: .\ntrain: nothing.txt\n"
    write("x/data.yaml", keys + "names:\n" + lines(f"  {n}: {x}" for n, x in enumerate(names)))
    return "x"


@form
def cvat_coco(splits, names):
    for split, subset in CVAT_SUBSETS.items():
        pictures(f"x/images/{subset}", splits[split])
        coco(f"x/annotations/instances_{subset}.json", splits[split], names)
    return "x"


@form
def cvat_voc(splits, names):
    for split, subset in CVAT_SUBSETS.items():
        pictures("x/JPEGImages", splits[split]), voc("x/Annotations", splits[split], names)
        write(f"x/ImageSets/Main/{subset}.txt", lines(x.picture.stem for x in splits[split]))
    colours = lines(f"{name}:0,0,0::" for name in ["background", *names])
    write("x/labelmap.txt", f"# label:color_rgb:parts:actions\n{colours}")
    return "x"


@form
def cvat_for_images(splits, names):
    text = lines(f"<label><name>{escape(name)}</name></label>" for name in names)
    text = f"<annotations><meta><project><labels>{text}</labels></project></meta>"
    for split, subset in CVAT_SUBSETS.items():
        pictures(f"x/images/{subset}", splits[split])
        for item in splits[split]:
            boxes = lines(
                f'<box label={quoteattr(names[kind])} xtl="{a}" ytl="{b}" xbr="{c}" ybr="{d}"/>'
                for kind, a, b, c, d in item.corners()
            )
            size = 'width="{}" height="{}"'.format(*item.size)
            text += f'<image name="{item.picture.name}" subset="{subset}" {size}>{boxes}</image>'
    write("x/annotations.xml", text + "</annotations>")
    return "x"


@unsplit
def a_list(items, names):
    pictures("x/obj", items), yolo("x/obj", items, items[0].picture.suffix + ".txt")
    write("x/classes.txt", lines(names))
    write("x/mine.txt", listed(".\\obj\\", items).replace("\n", "\r\n"), "utf-16")
    return "x/mine.txt"


@unsplit
def coco_file(items, names):
    pictures("x/val2017", items), coco("x/annotations/instances_val2017.json", items, names)
    return "x/annotations/instances_val2017.json"


@unsplit
def label_studio_yolo(items, names):
    pictures("x/images", items), yolo("x/labels", items)
    write("x/classes.txt", lines(names))
    write("x/notes.json", json.dumps({"categories": list(names), "info": {}}))
    return "x"


@unsplit
def label_studio_coco(items, names):
    pictures("x/images", items)
    coco("x/result.json", items, names, "../../label-studio/media/upload/1/", first=0)
    return "x"


@unsplit
def label_studio_voc(items, names):
    pictures("x/images", items), voc("x/Annotations", items, names)
    return "x/Annotations"


@unsplit
def labelimg_switched_midway(items, names):
    pictures("x", items), yolo("x", items[::2]), voc("x", [items[0], *items[1::2]], names)
    write("x/classes.txt", lines(names))
    return "x"
