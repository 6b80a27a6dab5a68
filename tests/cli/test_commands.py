"""classify, inspect, bench and help."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from darknet_py.cli.main import COMMANDS
from darknet_py.engines.table import ENGINES
from tests.support import FIELD, SCENE, TINY, TINY_FILES, records, run


@pytest.fixture
def classifier():
    """Its class values are the softmax of the picture's mean red, green and blue."""
    Path("c.cfg").write_text("[net]\nwidth=8\nheight=8\nchannels=3\n[avgpool]\n[softmax]")
    Path("c.weights").write_bytes(TINY_FILES[1].read_bytes()[:20])
    return ["--cfg", "c.cfg", "--weights", "c.weights", "--names", FIELD / "tiny.names"]


def test_classify_looks_at_the_centre(classifier):
    picture = Image.new("RGB", (90, 20), "red")
    picture.paste((0, 51, 255), (30, 0, 60, 20))
    picture.save("x.png")
    (record,) = records(
        run("classify", *classifier, "x.png", "gone.png", "--top", "2", "--json", status=1)
    )
    assert [guess["label"] for guess in record["classes"]] == ["blue", "green"]
    assert record["classes"][0]["confidence"] == pytest.approx(
        np.e / np.exp([0, 0.2, 1]).sum(), abs=1e-5
    )
    assert run("classify", *classifier, "x.png").stdout.splitlines()[1].split() == [
        "blue",
        "0.5503",
    ]


def test_detect_and_classify_point_to_each_other(classifier):
    assert "darknet-py classify" in run("detect", *classifier, SCENE, status=1).stderr
    assert "darknet-py detect" in run("classify", *TINY, SCENE, status=1).stderr


def test_inspect_describes_and_checks():
    text = run("inspect", TINY_FILES[0], "--weights", TINY_FILES[1]).stdout
    assert all(
        part in text
        for part in ("8x8x16", "anchors 16x18 20x14", "2,692 bytes", "tiny.weights fits")
    )
    assert (
        "fit classes=5"
        in run("inspect", TINY_FILES[0], "--weights", FIELD / "other.weights", status=1).stderr
    )
    facts = json.loads(run("inspect", "yolov3", "--size", "416", "--json").stdout)
    assert (round(facts["bflops"], 3), facts["weights_bytes"]) == (
        65.879,
        248007048,
    )  # as Darknet prints


def test_bench_times_each_stage(monkeypatch, classifier):
    monkeypatch.setattr("darknet_py.bench._SECONDS", 0.001)
    (timings,) = json.loads(
        run("bench", *TINY, SCENE, "--precision", "fp32", "--device", "cpu", "--json").stdout
    )
    assert (
        timings.pop("engine") == f"{next(iter(ENGINES))}, cpu, fp32" and min(timings.values()) > 0
    )
    assert "fp32" in run("bench", *classifier).stdout


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_an_example(name):
    assert f"  darknet-py {name}" in run(name, "--help").stdout
    assert name in run("--help").stdout
