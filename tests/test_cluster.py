"""Ray may probe outside addresses, so each run is in a network namespace that has only loopback."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest import mock

import psutil
import pytest
from PIL import Image

from tests.support import (
    CLEAN,
    FIELD,
    FIELD_CASES,
    SCENE,
    TINY,
    assert_same_detections,
    command,
    place,
    run,
)

pytest.importorskip("ray")
UNSHARE = ["unshare", "--net", "--map-root-user"]
LOOPBACK_UP = """
import fcntl, os, socket, struct, sys
fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH22x", b"lo", 0x41))  # set flags: up
os.execvp(sys.argv[1], sys.argv[1:])
"""


@pytest.fixture
def start():
    if not shutil.which("unshare") or subprocess.run([*UNSHARE, "true"]).returncode:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs a network namespace")

    def launch(*args, before=()):
        isolated = [
            *UNSHARE,
            sys.executable,
            "-c",
            LOOPBACK_UP,
            *before,
            *command("detect", *TINY, "--json", *args),
        ]
        env = os.environ | {"RAY_OVERRIDE_RESOURCES": '{"CPU": 2}'}
        return subprocess.Popen(
            isolated, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, env=env
        )

    return launch


def test_each_picture_comes_once_although_a_worker_is_killed(start):
    Path("in").mkdir()
    names = [f"in/{n:04}.png" for n in range(3000)]
    for n, name in enumerate(names):
        Path(name).symlink_to(FIELD / "grey-rgb.png" if n % 3 else SCENE)
    Path("in/bad.png").write_text("?")
    with start("in", "--ray", "local", "--no-save", "--csv", "r.csv") as process:
        lines = [process.stdout.readline() for _ in range(50)]
        workers = [
            p
            for p in psutil.Process(process.pid).children(recursive=True)
            if "MapWorker" in " ".join(p.cmdline())
        ]
        assert len(workers) == 2, lines[0] or process.stderr.read()
        workers[0].send_signal(signal.SIGKILL)
        lines += process.stdout.readlines()
        notes = process.stderr.read()
    assert not [line for line in lines if not line.startswith("{")]
    found = list(map(json.loads, lines))
    assert [record["source"] for record in found] == names
    for n, record in enumerate(found):
        assert_same_detections(
            record["detections"],
            FIELD_CASES["clean-grey"]["expect"]["detections"] if n % 3 else CLEAN,
        )
    assert process.returncode == 1 and "bad.png" in notes and "Traceback" not in notes


def test_an_address_where_nothing_answers_is_explained(start):
    with start(SCENE, "--ray", "127.0.0.1:6379") as process:
        assert "no Ray cluster answers" in process.communicate(timeout=60)[1]
    assert process.returncode == 1


def sabotage(monkeypatch, code):
    """Have every Python process that starts run this first."""
    Path("site").mkdir()
    Path("site/sitecustomize.py").write_text(code)
    monkeypatch.setenv("PYTHONPATH", str(Path("site").resolve()), prepend=os.pathsep)


DEADLY = """
import os, sys
def die(event, args):
    if event == "open" and str(args[0]).endswith("deadly.png") and "default_worker" in sys.argv[0]:
        print(file=open(os.path.dirname(args[0]) + "/../deaths", "a"), flush=True)
        os._exit(1)
sys.addaudithook(die)
"""


def test_a_picture_that_kills_its_worker_is_reported_and_pages_keep_their_place(start, monkeypatch):
    sabotage(monkeypatch, DEADLY)
    place(SCENE, "in/a.png", "in/deadly.png", "in/z.png")
    Image.open(SCENE).save("in/m.tif", save_all=True, append_images=[Image.open(SCENE)])
    with start("in", "--ray", "local", "--no-save") as process:
        printed, notes = process.communicate(timeout=90)
    done = [json.loads(line)["source"] for line in printed.splitlines()]
    assert done == ["in/a.png", "in/m.tif", "in/m.tif", "in/z.png"], notes
    assert "deadly.png: a worker died on this image 3 times" in notes and process.returncode == 1
    assert Path("deaths").read_text().count("\n") == 4


WITH_A_HEAD = """
{ray} start --head --node-ip-address=127.0.0.1 --include-dashboard=false --disable-usage-stats \\
  --num-cpus=1 --temp-dir={temporary} --block >/dev/null 2>&1 &
until {ray} health-check --address=127.0.0.1:6379 >/dev/null 2>&1; do sleep 0.5; done
PYTHONPATH=site "$@"; kill $!; wait
"""


def test_other_versions_are_named_as_the_cause(start):
    Path("site").mkdir()
    Path("site/sitecustomize.py").write_text("import ray; ray.__version__ = '2.0.0'")
    with tempfile.TemporaryDirectory() as temporary:  # a socket's path must be short
        ray = Path(sys.executable).with_name("ray")
        script = WITH_A_HEAD.format(ray=ray, temporary=temporary)
        with start(SCENE, "--ray", "127.0.0.1:6379", before=["sh", "-c", script, "-"]) as process:
            notes = process.communicate(timeout=90)[1]
    assert "Version mismatch" in notes and "Install the cluster's versions" in notes


@pytest.mark.parametrize(
    ("error", "advice"),
    [
        (RuntimeError("No node info found matching attributes: ''"), "must be a node"),
        (ValueError("Ray Client requires pip package `ray[client]`."), "without ray://"),
    ],
)
def test_rays_other_refusals_keep_their_cause(error, advice, monkeypatch):
    monkeypatch.setattr("ray.init", mock.Mock(side_effect=error))
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    said = run("detect", *TINY, SCENE, "--ray", "auto", status=1).stderr
    assert str(error) in said and advice in said and "no Ray cluster answers" not in said
