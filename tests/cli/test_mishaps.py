"""A full disk, a closed pipe, Ctrl-C and odd files: none hangs a run or gives a traceback."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest

from darknet_py.cli import main
from tests.support import SCENE, TINY, command, files, place, run, sources
from tests.videos import write_video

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


def test_a_pattern_does_not_follow_a_loop_of_links():
    place(SCENE, "in/a.png", "in/deep/b.png")
    for name in ("in/one", "in/two", "in/deep/up"):
        Path(name).symlink_to(Path("in").resolve())
    assert sources("in/**/*.png") == sources("**/*.png") == ["in/a.png", "in/deep/b.png"]
    assert sources("i*/**/deep/**") == ["in/deep/b.png", "in/deep/up/a.png"]


def test_special_files_hang_nothing():
    place(SCENE, "in/z.png")
    os.mkfifo("in/a.png")
    os.mkfifo("in/b.mp4")
    Path("in/c.jpg").symlink_to("/dev/zero")
    assert sources("in") == sources("in/*") == ["in/z.png"]
    assert sources(*sorted(Path("in").iterdir()), status=1) == ["in/z.png"]


def test_a_picture_may_come_through_a_pipe():
    arguments = command("detect", *TINY, "/dev/stdin", "--no-save")
    done = subprocess.run(arguments, input=SCENE.read_bytes(), capture_output=True)
    assert b"7 objects" in done.stdout


def test_a_name_too_long_for_its_result_stops_nothing():
    long = [f"in/{'é' * 125}{letter}.png" for letter in "ab"]
    place(SCENE, *long, "in/z.png")
    for _ in range(2):
        assert len(sources("in", "--crops", "crops", "--out", "in")) == 3
    assert len(files("crops")) == 3 * 7 and len(files("in")) == 6
    place(SCENE, long[0].replace(".png", ".jpg"))  # now their labels need the full names
    said = run("detect", *TINY, "in", "--labels", "in", status=1).stderr
    assert "under this name" in said and Path("in/z.txt").exists()


def test_a_name_that_no_font_has_is_drawn_as_a_number_without_opencv(monkeypatch):
    monkeypatch.setitem(sys.modules, "cv2", None)
    monkeypatch.setattr(
        "darknet_py.results.lettering._font_for", lambda text: "" if text.isascii() else None
    )
    Path("x.names").write_text("猫咪\n小狗\n鸟儿", "utf-8")
    assert "No font" in run("detect", *TINY, SCENE, "--names", "x.names").stderr


def test_no_message_quotes_more_than_a_line():
    Path("list.txt").write_text("x" * 150_000)
    for name in ("detect", "eval"):
        assert 100 < len(run(name, *TINY, "list.txt", status=1).stderr) < 1100


INTERRUPT_AT = """
import builtins, os, signal, sys
from darknet_py.cli.start import main
signal.signal(signal.SIGINT, signal.default_int_handler)
module, how, real = sys.argv.pop(1), sys.argv.pop(1), builtins.__import__
class Doomed:
    def __del__(self):
        os.kill(os.getpid(), signal.SIGINT)
        sum(range(9))
def hook(name, *rest, **more):
    if name == module:
        builtins.__import__ = real
        if how == "in a finalizer":
            Doomed()
        else:
            try:
                os.kill(os.getpid(), signal.SIGINT)
                sum(range(9))
            except KeyboardInterrupt as error:
                raise ImportError("failed") if how == "disguised" else error
    return real(name, *rest, **more)
builtins.__import__ = hook
main()
"""


@pytest.mark.parametrize("how", ["plain", "disguised", "in a finalizer"])
@pytest.mark.parametrize("module", ["click", "numpy", "darknet_py.engines.native.planning"])
def test_ctrl_c_gives_no_traceback_at_any_moment(module, how):
    arguments = [sys.executable, "-c", INTERRUPT_AT, module, how, "detect", *TINY, *[SCENE] * 500]
    done = subprocess.run(arguments, capture_output=True, text=True)
    assert done.returncode == 130 and "Interrupted" in done.stderr
    assert "Traceback" not in done.stderr


def test_click_is_told_not_to_expand_arguments_on_windows(monkeypatch):
    monkeypatch.setattr(main, "_tune_process", lambda: None)
    monkeypatch.setattr(main, "cli", spy := mock.Mock())
    main.run()
    assert spy.call_args.kwargs["windows_expand_args"] is False


def test_a_list_names_any_file_under_an_ascii_locale():
    place(SCENE, "é.png")
    Path("list.txt").write_text("é.png\n", "utf-8")
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    subprocess.run(command("detect", *TINY, "list.txt"), env=os.environ | ascii_only, check=True)
    assert files("predictions") == ["é.png"]
