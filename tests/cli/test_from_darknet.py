"""What users of the darknet command look for."""

import json
import re
import shlex
import subprocess
from pathlib import Path

import pytest

from darknet_py.cli.darknet_words import PAGE
from tests.support import CLEAN, ROOT, SCENE, TINY, TINY_FILES, command, place, run
from tests.training.shapes import write_shapes

MODEL = "--cfg my.cfg --weights my.weights"


def advice(words):
    told = run(*shlex.split(words), status=2).stderr
    assert PAGE in told and (ROOT / PAGE).exists()
    return re.search(r"(?m)^  darknet-py (.*)", told)[1]


@pytest.mark.parametrize(
    ("words", "ours"),
    [
        (
            "detector test obj.data my.cfg my.weights 'a dog.jpg' -thresh 0.3 -dont_show",
            f"detect {MODEL} --names obj.data 'a dog.jpg' --conf 0.3",
        ),
        (
            "-i 1 detector demo obj.data my.cfg my.weights -c 2",
            f"detect {MODEL} --names obj.data 2 --show --device cuda:1",
        ),
        ("detect my.cfg my.weights dog.jpg", f"detect {MODEL} dog.jpg"),
        (
            "classifier predict a.data my.cfg my.weights x.jpg -t 3",
            f"classify {MODEL} --names a.data x.jpg --top 3",
        ),
        ("detector map", "eval --cfg CFG --weights WEIGHTS DATA --no-clip"),
        (
            "detector demo o.data my.cfg my.weights rtsp://me:secret@cam/1 -dont_show",
            f"detect {MODEL} --names o.data rtsp://cam/1",
        ),
    ],
)
def test_darknets_words_get_ours(words, ours):
    assert advice(words) == ours


@pytest.mark.parametrize(
    "words",
    [
        "detector test obj.data shapes.cfg s.weights 1.png -ext_output -out r.json -letter_box",
        "detector map obj.data shapes.cfg s.weights -iou_thresh 0.75 -points 0",
        "detector calc_anchors obj.data -num_of_clusters 2 -width 64 -height 64",
        "detector train obj.data shapes.cfg s.weights -map -dont_show",
        "partial shapes.cfg s.weights s.conv.2 2",
    ],
)
def test_the_advice_runs(words):
    write_shapes(12), place(ROOT / "tests/data/stored/shapes.weights", "s.weights")
    run(
        *shlex.split(advice(words).replace("CFG", "shapes.cfg")),
        *["--epochs=1"] * ("train" in words),
    )


def test_one_of_darknets_flags_among_ours():
    told = run("detect", *TINY, SCENE, "-thresh", "0.3", status=2).stderr
    assert "-thresh is --conf" in told and PAGE in told
    assert PAGE not in run("detect", SCENE, status=2).stderr


def test_the_first_layers_are_the_start_of_the_file_with_nothing_seen():
    run("export", *TINY, "--layers", "2", "tiny.conv.2")
    whole, part = TINY_FILES[1].read_bytes(), Path("tiny.conv.2").read_bytes()
    # Two convolutions of 4 filters, on 3 and on 4 channels, each with four vectors.
    assert part == whole[:12] + bytes(8) + whole[20 : 20 + 4 * (124 + 160)]
    assert "from 1 to 11" in run("export", *TINY, "--layers", "12", "x.conv", status=2).stderr


def test_a_piped_list_is_answered_line_by_line():
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command("detect", *TINY, "-", "--json"), text=True, **pipes) as process:
        for line in (f"{SCENE}\n", f'\ngone.png\n"{SCENE}"\r\n'):
            process.stdin.write(line), process.stdin.flush()
            assert len(json.loads(process.stdout.readline())["detections"]) == len(CLEAN)
        assert "gone.png" in process.communicate(timeout=30)[1] and process.returncode == 1


def test_a_redirected_list_can_be_resumed():
    place(SCENE, "a.png", "b.png")
    for names in ("a.png\n", "a.png\nb.png\n"):
        Path("list.txt").write_text(names, "utf-8-sig")
        with open("list.txt") as listed:
            detect = command("detect", *TINY, "-", "--jsonl", "r.jsonl", "--resume")
            subprocess.run(detect, stdin=listed, check=True, capture_output=True)
    assert [json.loads(x)["source"] for x in Path("r.jsonl").read_text().splitlines()] == [
        "a.png",
        "b.png",
    ]
