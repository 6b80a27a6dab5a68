"""The manual's recipes, run as they are written."""

import re
import shlex
import shutil
from pathlib import Path

import cv2
import pytest

from darknet_py import parse_cfg, zoo
from darknet_py.weights import write_weights
from tests.support import DATA, ROOT, SCENE, TINY_FILES, place, python, random_weights, run
from tests.training.shapes import write_shapes
from tests.videos import write_video

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), ROOT / "cfg" / "codes.md"]


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text("utf-8"))


@pytest.fixture
def a_users_files():
    write_shapes(12)
    Path("data.yaml").write_text("train: train.txt\nval: valid.txt\nnames: [square, ring]")
    shutil.copy(DATA / "stored" / "shapes.weights", ".")
    write_video("traffic.mp4", 5)
    Path("photos").mkdir()
    for name in ("photo.jpg", "photos/a.jpg", "photos/b.jpg"):
        cv2.imwrite(name, cv2.imread(str(SCENE)))
    Path("my.data").write_text("classes = 3\nnames = k.names")
    Path("k.names").write_text("red\ngreen\nblue")
    Path("list.txt").write_text("photo.jpg")
    for source in TINY_FILES:
        shutil.copy(source, f"my{source.suffix}")
    Path("classifier.cfg").write_text(
        "[net]\nwidth=8\nheight=8\nchannels=3\n[connected]\noutput=4\n[softmax]"
    )
    for name, cfg in (
        ("classifier", "classifier.cfg"),
        ("yolov4-tiny", zoo.MODELS["yolov4-tiny"].cfg),
    ):
        network = parse_cfg(cfg)
        write_weights(network, random_weights(network), f"{name}.weights")
    place("yolov4-tiny.weights", zoo.MODELS["yolov4-tiny"].weights)  # as if it had been fetched


@pytest.mark.parametrize(
    "page", [p for p in PAGES if blocks(p, "sh") or blocks(p, "python")], ids=lambda p: p.name
)
def test_recipes_run(page, a_users_files):
    for line in "".join(blocks(page, "sh")).splitlines():
        program, *arguments = shlex.split(line, comments=True)
        assert program == "darknet-py"
        run(*arguments, *["--epochs=1"] * (arguments[0] == "train"))
    python("\n".join(blocks(page, "python")))


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        file = page.parent / target if target else page
        assert file.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", file.read_text("utf-8"))
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]
