"""What works without torch and OpenCV, and what the rest says."""

import json
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest
import requests

import environment
import launcher
from darknet_py import extras
from tests.serving.running import running
from tests.support import CLEAN, SCENE, TINY, assert_same_detections, place
from tests.videos import write_video

# Also on a machine that has a GPU.
LEAN = """
import sys
absent = "torch cv2 matplotlib openvino nncf onnx ray trackers supervision scipy pandas"
sys.modules.update(dict.fromkeys(absent.split()))
from darknet_py.engines import devices
devices._may_have_gpu = lambda: True
"""


def lean(*args, status=0, code="from darknet_py.cli.start import main; main()"):
    command = [sys.executable, "-c", LEAN + code, *map(str, args)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return done


def test_pictures_videos_scoring_and_serving_work():
    write_video("v.mp4", 3, codec="libx264")
    options = "--json", "--engine=native", "--region=-9,-9,99,99", "--counts=c.json"
    picture, *frames = map(
        json.loads, lean("detect", *TINY, SCENE, "v.mp4", *options).stdout.splitlines()
    )
    assert_same_detections(picture["detections"], CLEAN)
    assert len(frames) == 3 and Path("predictions/v.mp4").exists()
    place(SCENE, "set/a.png")
    Path("set/a.txt").write_text("0 .5 .5 .5 .5")
    assert "AP50" in lean("eval", *TINY, "set", "--report=r.html", "--no-save").stdout
    with running(before=LEAN) as server:
        answer = requests.post(f"{server.url}/detect", SCENE.read_bytes())
    assert_same_detections(answer.json()["detections"], CLEAN)


@pytest.mark.parametrize(
    ("args", "advice"),
    [
        (["train", "--model=codes", "--data=.", "--out=run"], "needs torch"),
        (["export", *TINY, "m.pt"], "needs torch"),
        (["export", *TINY, "m.onnx"], '".[onnx]"'),
        (["detect", "--weights=m.pt", SCENE], "needs torch"),
        (["detect", *TINY, SCENE, "--engine=torch"], "needs torch"),
        (["detect", *TINY, SCENE, "--device=cuda"], "needs torch"),
        (["eval", *TINY, "."], "needs matplotlib"),
        (["detect", *TINY, SCENE, "--show"], "needs opencv-python"),
        (["detect", *TINY, SCENE, "--track"], '".[track]"'),
    ],
)
def test_the_rest_says_what_to_install(args, advice):
    told = lean(*args, status=1).stderr
    assert advice in told and "pip install" in told and "Traceback" not in told


def test_a_name_that_needs_a_font_is_drawn_as_its_number():
    Path("k.names").write_text("rot\ngrün\nblau", "utf-8")
    assert "pip install matplotlib" in lean("detect", *TINY, SCENE, "--names=k.names").stderr
    assert Path("predictions/scene.png").exists()


def test_python_says_so_too():
    assert (
        "DarknetError: This needs torch"
        in lean(status=1, code="from darknet_py import train").stderr
    )


def test_the_lean_list_is_the_requirements_without_the_heavy_ones():
    names = {one.split(">")[0] for one in environment.lean_steps(".")[0]}
    assert {"llvmlite", "av", "uvicorn"} <= names and not names & {
        "torch",
        "opencv-python",
        "trackers",
    }


def test_tools_run_installs_what_a_command_needs_when_it_needs_it(monkeypatch):
    def pip(command, **options):
        commands.append(command)
        monkeypatch.setitem(sys.modules, "torch", mock.sentinel.torch)
        return subprocess.CompletedProcess(command, 0)

    commands = []
    monkeypatch.setitem(sys.modules, "torch", None)
    monkeypatch.setattr(subprocess, "run", pip)
    monkeypatch.setattr(extras, "installer", launcher.install)
    extras.require("uvicorn")
    assert extras.require("torch") is mock.sentinel.torch
    assert [command[-1] for command in commands] == [environment.TORCH]
    assert all(map(environment.requirements_of, (extras._NOT_LEAN | extras._EXTRAS).values()))
