"""Fuzz the readers of cfgs, weights and data sets, which may raise nothing but DarknetError.

python tools/fuzz.py model|dataset [-max_total_time=600]
"""

import os
import re
import shutil
import sys
import tempfile
import warnings
from contextlib import suppress
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["darknet_py"]):
    from darknet_py.datasets.opening import DataSet
    from darknet_py.datasets.splitting import read_split, scoring_split
    from darknet_py.errors import DarknetError
    from darknet_py.parsing import parse_cfg
    from darknet_py.weights import read_starting_weights, read_weights, weights_bytes

DATA = Path(__file__).resolve().parents[1] / "tests" / "data"
SEPARATOR = b"@@@@"  # between an input's cfg and its weights
# A path that leads out of the scratch folder would have the whole disk searched for images.
LEADS_OUT = re.compile(rb"(?s)(?<![\w.])[/\\~]|\.\..*\.\.")
DATASET_FILES = {
    "d.yaml": "path: .\ntrain: [x]\nval: ../x\nnc: 2\nnames:\n  0: &a red\n  1: 'green'\n",
    "d.data": "classes = 2\ntrain = x\nvalid = x\nnames = k.names\n",
    "l.txt": "x/a.png\n",
    "x/a.txt": "1 .5 .5 .25 .5\n0 .3 .2 .6 .3 .5 .7\n",
    "x/a.xml": "<annotation><size><width>80</width><height>60</height></size><object>"
    "<name>green</name><difficult>0</difficult><bndbox><xmin>30</xmin><ymin>15</ymin>"
    "<xmax>50</xmax><ymax>45</ymax></bndbox></object></annotation>",
    "x/annotations.xml": '<annotations><image name="a.png" width="80" height="60">'
    '<box label="red" xtl="3" ytl="5" xbr="50" ybr="45" rotation="9"/>'
    '<polygon label="green" points="1,2;30,4;9,50"/></image></annotations>',
    "x/c.json": '{"images": [{"id": 1, "file_name": "a.png", "width": 80, "height": 60}], '
    '"categories": [{"id": 5, "name": "red"}], "annotations": [{"image_id": 1, "iscrowd": 0, '
    '"category_id": 5, "bbox": [3, 5, 20, 30], "segmentation": [[1, 2, 30, 4, 9, 50]]}]}',
}


def model_seeds() -> list[bytes]:
    tiny = (DATA / "field-cases" / "tiny.cfg").read_bytes()
    cfgs = [path.read_bytes() + SEPARATOR + bytes(21) for path in DATA.rglob("*.cfg")]
    return cfgs + [tiny + SEPARATOR + path.read_bytes() for path in DATA.rglob("*.weights")]


def read_model(data: bytes) -> None:
    text, _, values = data.partition(SEPARATOR)
    (cfg := Path("x.cfg")).write_bytes(text)
    with suppress(DarknetError):
        network = parse_cfg(cfg)
        # Chance rarely hits the right length, so an odd one is stretched to it.
        size = weights_bytes(network)
        fitted = len(values) % 2 and size < 100_000
        (weights := Path("x.weights")).write_bytes(
            (values * size)[:size] if fitted and len(values) < 200 else values
        )
        with suppress(DarknetError):
            read_weights(network, weights)
        read_starting_weights(network, weights)


def dataset_seeds() -> list[bytes]:
    return [bytes([n]) + text.encode() for n, text in enumerate(DATASET_FILES.values())]


def read_dataset(data: bytes) -> None:
    """The first byte picks the file that the rest is written to, in a data set of one picture."""
    name = list(DATASET_FILES)[sum(data[:1]) % len(DATASET_FILES)]
    in_folder = name.startswith("x/")
    if not in_folder and LEADS_OUT.search(data[1:]):
        return
    written = {name: data[1:]} | ({} if in_folder else {"x/a.txt": b"1 .5 .5 .25 .5"})
    for path, content in written.items():
        Path(path).write_bytes(content)
    with suppress(DarknetError):
        dataset = DataSet("x" if in_folder else name)
        read_split(dataset, scoring_split(dataset), ("red", "green"))
    for path in written:
        os.remove(path)


if __name__ == "__main__":
    targets = {"model": (model_seeds, read_model), "dataset": (dataset_seeds, read_dataset)}
    seeds, read = targets[sys.argv.pop(1)]
    warnings.simplefilter("ignore")
    findings = f"-artifact_prefix={Path.cwd()}{os.sep}"
    with tempfile.TemporaryDirectory() as scratch:
        (corpus := Path(scratch, "corpus")).mkdir()
        for n, seed in enumerate(seeds()):
            (corpus / str(n)).write_bytes(seed)
        (pictures := Path(scratch, "files", "x")).mkdir(parents=True)
        shutil.copy(DATA / "field-cases" / "scene.png", pictures / "a.png")
        os.chdir(pictures.parent)
        Path("k.names").write_text("red\ngreen\n")
        atheris.Setup([*sys.argv, "-timeout=5", findings, str(corpus)], read)
        atheris.Fuzz()
