"""Ray may probe outside addresses, so each run is in a network namespace that has only loopback."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.support import CLEAN, FIELD, FIELD_CASES, SCENE, TINY, assert_same_detections, command

pytest.importorskip("ray")
UNSHARE = ["unshare", "--net", "--map-root-user"]
LOOPBACK_UP = """
import fcntl, os, socket, struct, sys
fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH22x", b"lo", 0x41))  # set flags: up
os.execv(sys.argv[1], sys.argv[1:])
"""


@pytest.fixture
def start():
    if not shutil.which("unshare") or subprocess.run([*UNSHARE, "true"]).returncode:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs a network namespace")

    def launch(*args):
        isolated = [
            *UNSHARE,
            sys.executable,
            "-c",
            LOOPBACK_UP,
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
