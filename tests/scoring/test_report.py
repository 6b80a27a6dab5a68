import re
from pathlib import Path

import numpy as np
from PIL import Image

from codes.scenes import scene
from darknet_py import Detections, Detector, evaluate
from darknet_py.boxes import to_centres
from darknet_py.datasets.sample import Sample
from darknet_py.formats.labels import format_labels
from darknet_py.formats.pictures import encode_picture, load_picture
from darknet_py.report.page import write_report
from darknet_py.scoring.scores import score
from tests.browser import visiting
from tests.support import CLEAN, SCENE, TINY, place, run, shared

HOSTILE = '"><img src=http://localhost/x onerror=alert(1)>{{7*7}}'


def test_a_browser_shows_the_mistakes_as_text_and_loads_nothing():
    name = "<script>alert(1)<&>.png"
    place(SCENE, f"set/{name}")
    boxes = to_centres(np.float32([CLEAN[0]["box"], CLEAN[3]["box"], [0, 40, 10, 60]]))
    Path("set", name + ".txt").write_text(
        format_labels(np.array([0, 1, 1]), boxes / [80, 60, 80, 60])
    )
    Path("k.names").write_text(f"{HOSTILE}\n绿色\nblue", "utf-8")
    run("eval", *TINY, "--names", "k.names", "set", "--report", "r.html", "--conf", "0.25")
    with visiting(Path("r.html").resolve().as_uri()) as (page, asked):
        text = page.inner_text("body")
        assert all(part in text for part in (HOSTILE, "绿色", name, str(TINY[3]), "Missed: 1"))
        assert f"blue {CLEAN[0]['score']:.2f}, labelled {HOSTILE}" in text
        assert page.locator("img, script").count() == 0
        assert [url for url in asked if not url.startswith("data:")] == [page.url]
        assert page.locator("g.label").first.is_visible()
        page.uncheck("#labels")
        assert not page.locator("g.label").first.is_visible()


def test_a_report_replaces_only_a_report():
    place(SCENE, "set/a.png")
    Path("set/a.txt").write_text("0 .5 .5 .1 .1")
    Path("mine.html").write_text("mine")
    assert "exists already" in run("eval", *TINY, "set", "--report", "mine.html", status=1).stderr
    for _ in range(2):
        run("eval", *TINY, "set", "--report", "r.html")
    assert Path("mine.html").read_text() == "mine"


def test_its_size_is_bounded():
    rng, names = np.random.default_rng(0), [f"{n} " + "x" * 5000 for n in range(600)]
    Image.fromarray(rng.integers(0, 256, (640, 640, 3), np.uint8)).save("noise.bmp")
    samples, results = [], []
    for count in [900] * 12 + [10] * 300:
        corners = rng.uniform(0, 0.9, (count, 2))
        boxes, classes = (
            np.float32(np.hstack([corners, corners + 0.05])),
            rng.integers(600, size=count),
        )
        samples.append(Sample("noise.bmp", classes, boxes, np.zeros(count, bool)))
        moved = boxes * 640 + np.float32(rng.choice([0, 10, 60], (count, 1)))
        guesses = np.where(rng.random(count) < 0.5, classes, classes[::-1])
        results.append(Detections(moved, np.linspace(1, 0.1, count), guesses, names, 640, 640))
    write_report("r.html", score(samples, results, names), {})
    page = Path("r.html").read_text("utf-8")
    assert page.count("<image ") == 60 + 4 * 9 and len(page) < 15e6


def test_spoilt_labels_come_first_among_the_suspects():
    photos = [load_picture(path) for path in sorted(shared("data", "photos").glob("*.jpg"))]
    rng, spoilt = np.random.default_rng([2027, 1]), {}
    for number in range(200):
        picture, classes, boxes = scene(rng, photos)
        classes, boxes = np.array(classes, int), to_centres(boxes)
        if len(classes) and len(spoilt) < 40:
            one, is_deleted = rng.integers(len(classes)), len(spoilt) % 2
            name = ("qr", "barcode")[classes[one]]
            spoilt[f"{number}.jpg"] = name, "not labelled" if is_deleted else "labelled"
            classes[one] = 1 - classes[one]
            keep = (np.arange(len(classes)) != one) | (not is_deleted)
            classes, boxes = classes[keep], boxes[keep]
        Path(f"{number}.jpg").write_bytes(encode_picture(picture))
        Path(f"{number}.txt").write_text(format_labels(classes, boxes))
    evaluate(Detector.from_name("codes"), ".", report="r.html")
    pattern = r"<code>(.*?)</code><br>(\w+) [\d.]+, (not labelled|labelled)"
    suspects = re.findall(pattern, Path("r.html").read_text("utf-8"))[:50]
    found = {name for name, *verdict in suspects if spoilt.get(name) == tuple(verdict)}
    assert len(found) >= 35
