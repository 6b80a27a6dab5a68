"""A full disk, a closed pipe and a file that vanishes."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.cli.test_video import write_video
from tests.support import SCENE, TINY, command

resource = pytest.importorskip("resource")


def with_room_for(size, *args, **options):
    """Run a command that cannot write a file beyond `size` bytes, as on a full disk."""
    options |= {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))}
    done = subprocess.run(
        command(*args),
        **{"stdout": subprocess.DEVNULL} | options,
        stderr=subprocess.PIPE,
        text=True,
    )
    assert (
        done.returncode == 1
        and "cannot be written" in done.stderr
        and "Traceback" not in done.stderr
    ), done.stderr


@pytest.mark.parametrize(
    "args", [["detect", SCENE], ["detect", "a.avi"], ["export", "predictions/x.weights"]]
)
def test_a_full_disk_leaves_no_half_written_file(args):
    write_video("a.avi", 300, (320, 240))
    with_room_for(2000, *args, *TINY)
    assert not list(Path("predictions").iterdir())


def test_a_full_disk_leaves_result_files_valid():
    with_room_for(5000, "detect", *TINY, *[SCENE] * 20, "--no-save", "--darknet-json", "r.json")
    assert 0 < len(json.loads(Path("r.json").read_text())) < 20
    with open("printed", "w") as printed:
        with_room_for(5000, "detect", *TINY, *[SCENE] * 20, "--no-save", stdout=printed)


def test_a_closed_pipe_ends_in_one_line():
    arguments = command("detect", *TINY, *[SCENE] * 500, "--json", "--no-save")
    with subprocess.Popen(
        arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        process.stdout.readline()
        process.stdout.close()
        (line,) = process.stderr.read().splitlines()
    assert process.returncode == 1 and "has closed it" in line


def test_a_file_that_vanishes_is_reported(tiny, tmp_path):
    for name in "abc":
        shutil.copy(SCENE, f"{name}.png")
    errors = []
    stream = tiny.stream(tmp_path, on_error=errors.append)
    Path("b.png").unlink()
    assert len(list(stream)) == 2 and "b.png: cannot be read" in str(errors[0])
