"""Files behind URLs, live sources, and the passwords in their addresses."""

import itertools
import json
import os
import shutil
import signal
import subprocess
import time
import traceback
from pathlib import Path

import pytest

from darknet_py import DarknetError, Detector
from darknet_py.urls import public_url, without_secrets
from tests.support import FIELD, SCENE, TINY, TINY_FILES, command, interruptible, records, run
from tests.videos import frames_of, write_video


@pytest.mark.parametrize("folder", ["", "unsized/"])
def test_a_picture_by_url_gives_what_its_file_gives(server, folder):
    shutil.copy(FIELD / "phone.jpg", "snapshot")
    by_url, by_path = records(
        run("detect", *TINY, f"{server[0]}/{folder}snapshot", "snapshot", "--json")
    )
    assert by_url | {"source": "snapshot"} == by_path and by_path["width"] == 80
    assert len(server[1]) == 1


@pytest.mark.parametrize("path", ["a.ts", "unsized/a.ts", "a.mp4", "a.mjpeg"])
def test_a_file_behind_a_url_is_read_once_and_whole(server, path):
    name = Path(path).name
    write_video(name, 200, codec="mjpeg" if "jpeg" in name else "libx264")
    found = records(run("detect", *TINY, f"{server[0]}/{path}", "--json"))
    assert [record["frame"] for record in found] == list(range(200))
    assert len(frames_of("predictions/a.mp4")) == 200


def test_a_download_that_breaks_off_is_reported(server):
    write_video("a.ts", 50, codec="libx264")
    assert "/broken/a.ts: " in run("detect", *TINY, f"{server[0]}/broken/a.ts", status=1).stderr


def test_a_live_source_drops_stale_frames_and_reconnects(tiny, server):
    numbers = []
    for found in itertools.takewhile(lambda one: one.frame < 100, tiny.stream(f"{server[0]}/live")):
        numbers.append(found.frame)
        time.sleep(0.05)
    assert numbers == sorted(set(numbers)) and 2 < len(numbers) < 60


def test_live_sources_run_side_by_side_and_one_that_is_silent_holds_none_up(tiny, server):
    sources = [f"{server[0]}/{path}" for path in ("silent", "live?channel=1", "live?channel=2")]
    seen = [found.source for found in itertools.islice(tiny.stream([*sources, SCENE]), 200)]
    shown = public_url(sources[1])
    assert seen.count(shown) > 20 and seen.count(f"{shown} (2)") > 20 and str(SCENE) in seen


@pytest.mark.parametrize("record", [[], ["--out", "kept"]])
def test_ctrl_c_leaves_valid_files_and_a_password_shows_nowhere(server, tmp_path, record):
    urls = [f"{server[0]}/gone?token=hunter2", f"{server[0]}/live/usr=admin_password=hunter2"]
    files = "--darknet-json", "r.json", "--jsonl", "r.jsonl", "--labels", "labels"
    with interruptible("detect", *TINY, *urls, "--json", *files, *record) as process:
        shown = "".join(process.stdout.readline() for _ in range(10))
        process.send_signal(signal.SIGINT)
        rest, notes = process.communicate(timeout=60)
    assert process.returncode == 130 and "Interrupted" in notes and "/gone: cannot be" in notes
    assert len(json.loads(Path("r.json").read_text())) >= 9
    assert Path("kept").exists() == bool(record)
    assert not record or len(frames_of("kept/live.mp4")) >= 9
    written = [path for path in tmp_path.rglob("*.*") if path.is_file()]
    everything = (shown + rest + notes + str(written)).encode()
    everything += b"".join(path.read_bytes() for path in written)
    assert b"hunter2" not in everything and b"admin" not in everything


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGHUP])
def test_recordings_survive_a_kill_or_a_closed_terminal(server, ending):
    urls = [f"{server[0]}/live{n}" for n in (1, 2)]
    with interruptible("detect", *TINY, *urls, "--json", "--out", "kept") as process:
        last = time.monotonic() + 60
        while time.monotonic() < last:
            if json.loads(process.stdout.readline())["frame"] > 200:
                break
        process.send_signal(ending)
        process.communicate(timeout=60)
    assert process.returncode == (130 if ending == signal.SIGHUP else -ending)
    for n in (1, 2):
        assert frames_of(f"kept/live{n}.mp4")[-1].time > 0.5


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("rtsp://u:p@cam:554/a?x=1#y", "rtsp://cam:554/a"),
        ("rtsp://u:p@s/s?#@cam/a", "rtsp://cam/a"),
        ("rtsp://u:two words@cam/a", "rtsp://cam/a"),
        ("http://cam/a?mail=me@home&key=secret", "http://cam"),
        ("rtsp://cam/user=admin&password=secret&channel=1", "rtsp://cam/"),
        ("rtsp://cam/one/usr=admin_pw=se/cret_channel=1.sdp", "rtsp://cam/one/"),
        ("rtsp://cam/user=admin_password=p@ss", "rtsp://cam"),
    ],
)
def test_urls_lose_their_secrets(url, shown):
    assert public_url(url) == shown
    assert without_secrets(f"{url}: no. See '{url}'") == f"{shown}: no. See '{shown}'"


def test_no_message_shows_a_password(server, tiny):
    url = f"{server[0]}/gone.jpg"
    Path("list.txt").write_text(f'{url}\n"{url}"\n')
    Path("x.data").write_text(f"valid = {url}\nnames = {url}")
    for arguments in (
        ["detect", *TINY, "list.txt"],
        ["eval", *TINY, "list.txt"],
        ["eval", *TINY, "x.data"],
        ["eval", *TINY, url],
        ["detect", *TINY[:3], url, SCENE],
        ["detect", *TINY, SCENE, "--precision=int8", "--calibration", url],
        ["detect", *TINY, SCENE, "--threads", url],
        ["models", url],
    ):
        said = run(*arguments, status=None).output
        assert "127.0.0.1" in said and "hunter2" not in said, arguments
    for call in (tiny.detect, lambda x: Detector(TINY_FILES[0], x), lambda x: list(tiny.stream(x))):
        with pytest.raises(DarknetError) as caught:
            call(url)
        assert "hunter2" not in "".join(traceback.format_exception(caught.value))


def test_show_without_a_display_is_explained(monkeypatch):
    monkeypatch.setattr("sys.platform", "linux")
    for name in ("DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, raising=False)
    assert "needs a display" in run("detect", *TINY, SCENE, "--show", status=1).stderr


def test_show_plays_a_video_beside_pyav_and_q_closes_the_window():
    if not (shutil.which("Xvfb") and shutil.which("xdotool")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs Xvfb and xdotool")
    Path("in").mkdir()
    write_video("in/a.unknown", 20, kind="avi")  # so that PyAV is loaded before the window opens
    shutil.copy(SCENE, "in/b.png")
    shutil.copy(SCENE, "in/c.png")
    start = ["Xvfb", "-displayfd", "1", "-nolisten", "tcp"]
    with subprocess.Popen(start, stdout=subprocess.PIPE, text=True) as screen:
        env = os.environ | {"DISPLAY": f":{screen.stdout.readline().strip()}"}
        arguments = ["timeout", "-k2", "20", *command("detect", *TINY, "in", "--show", "--json")]
        try:
            with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True, env=env) as process:
                shown = [json.loads(process.stdout.readline())["source"] for _ in range(21)]
                while process.poll() is None:
                    subprocess.run(["xdotool", "mousemove", "200", "200", "key", "q"], env=env)
                    time.sleep(0.2)
                assert (process.returncode, process.stdout.read()) == (0, "")
        finally:
            screen.terminate()
    assert shown[-2:] == ["in/a.unknown", "in/b.png"]
