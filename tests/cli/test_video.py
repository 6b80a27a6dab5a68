"""Videos and live sources."""

import itertools
import json
import signal
import subprocess
import threading
import time
from fractions import Fraction
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import av
import cv2
import numpy as np
import pytest

from darknet_py.sources.urls import public_url
from tests.support import SCENE, TINY, command, model_options, records, run, shared


def write_video(path, count, size=(81, 61), rate=Fraction(30000, 1001)):
    with av.open(f"./{path}", "w") as container:
        stream = container.add_stream(
            "mjpeg", rate, width=size[0], height=size[1], pix_fmt="yuvj444p"
        )
        for n in range(count):
            pixels = np.roll(cv2.resize(cv2.imread(str(SCENE)), size), n, 1)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "bgr24")))
        container.mux(stream.encode())


def describe(path):
    with av.open(f"./{path}") as container:
        stream = container.streams.video[0]
        return (
            stream.codec.name,
            stream.pix_fmt,
            float(stream.average_rate),
            sum(1 for _ in container.decode(stream)),
        )


@pytest.mark.parametrize("codec", ["h264", "mpeg4"])
def test_a_video_gives_a_video_of_the_same_rate(codec, monkeypatch):
    if codec == "mpeg4":
        monkeypatch.setattr("darknet_py.outputs.video.find_spec", lambda name: None)
    write_video("a.avi", 20)
    for _ in range(2):
        assert [r["frame"] for r in records(run("detect", *TINY, "a.avi", "--json"))] == list(
            range(20)
        )
    assert list(Path("predictions").iterdir()) == [Path("predictions/a.mp4")]
    assert describe("predictions/a.mp4") == (codec, "yuv420p", pytest.approx(29.97, abs=0.01), 20)


def test_the_sample_video():
    video = shared("data", "photos", "car-detection.mp4")
    found = records(run("detect", *model_options("yolo-fastest-1.1"), video, "--json"))
    assert len(found) == 377 and any(
        one["label"] == "car" for r in found for one in r["detections"]
    )
    assert describe("predictions/car-detection.mp4") == ("h264", "yuv420p", 12.5, 377)


def test_a_video_that_breaks_half_way_keeps_its_first_half():
    write_video("a.avi", 200)
    data = Path("a.avi").read_bytes()
    Path("a.avi").write_bytes(data[: len(data) // 2])
    Path("b.mp4").write_text("not a video")
    result = run("detect", *TINY, "a.avi", "b.mp4", "--json", status=1)
    assert (
        "a.avi: the video breaks off after" in result.stderr
        and "b.mp4: cannot be opened" in result.stderr
    )
    assert 80 < len(records(result)) == describe("predictions/a.mp4")[3] < 120


@pytest.fixture
def camera():
    """An MJPEG stream that hangs up after every 60 frames."""
    jpeg, connections = cv2.imencode(".jpg", cv2.imread(str(SCENE)))[1].tobytes(), []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            connections.append(self.path)
            if self.path.startswith("/gone"):
                return self.send_error(404)
            self.send_response(200)
            self.send_header("Content-Type", "multipart/x-mixed-replace;boundary=frame")
            self.end_headers()
            for _ in range(60):
                self.wfile.write(
                    b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%s\r\n"
                    % (len(jpeg), jpeg)
                )
                time.sleep(0.005)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://admin:hunter2@127.0.0.1:{server.server_port}", connections
        server.shutdown()


def test_a_live_source_drops_stale_frames_and_reconnects(tiny, camera):
    address, connections = camera
    numbers = []
    for found in itertools.takewhile(
        lambda found: found.frame < 100, tiny.stream(f"{address}/live")
    ):
        numbers.append(found.frame)
        time.sleep(0.05)
    assert len(connections) >= 2 and numbers == sorted(set(numbers)) and len(numbers) < 60


@pytest.mark.parametrize("record", [[], ["--out", "kept"]])
def test_ctrl_c_leaves_valid_files_and_a_password_shows_nowhere(camera, tmp_path, record):
    urls = [f"{camera[0]}/{path}?token=hunter2" for path in ("gone", "live")]
    arguments = command(
        "detect", *TINY, *urls, "--json", "--darknet-json", "r.json", "--csv", "r.csv", *record
    )
    # A test run in the background inherits an ignored Ctrl-C.
    options = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    with subprocess.Popen(
        arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options
    ) as process:
        shown = "".join(process.stdout.readline() for _ in range(10))
        process.send_signal(signal.SIGINT)
        rest, notes = process.communicate(timeout=60)
    assert (
        process.returncode == 130 and "Interrupted" in notes and "/gone: cannot be opened" in notes
    )
    assert len(json.loads(Path("r.json").read_text())) >= 9
    written = sorted(path.relative_to(tmp_path) for path in tmp_path.rglob("*.*"))
    assert len(written) == 2 + bool(record) and (not record or describe("kept/live.mp4")[3] >= 9)
    everything = (shown + rest + notes + str(written)).encode() + b"".join(
        p.read_bytes() for p in written
    )
    assert b"hunter2" not in everything and b"admin" not in everything


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("rtsp://u:p@cam:554/a?x=1#y", "rtsp://cam:554/a"),
        ("rtsp://u:p@s/s?#@cam/a", "rtsp://cam/a"),
        ("http://cam/a?mail=me@home&key=secret", "http://cam"),
        ("rtsp://cam/user=admin&password=secret&channel=1", "rtsp://cam/"),
    ],
)
def test_urls_lose_their_secrets(url, shown):
    assert public_url(url) == shown


def test_a_url_in_a_list_keeps_its_password_too(camera):
    Path("list.txt").write_text(f"{camera[0]}/gone")
    for name in ("detect", "eval"):
        message = run(name, *TINY, "list.txt", status=1).stderr
        assert "/gone" in message and "hunter2" not in message


def test_show_without_a_display_is_explained(monkeypatch):
    monkeypatch.setattr("sys.platform", "linux")
    for name in ("DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, raising=False)
    assert "needs a display" in run("detect", *TINY, SCENE, "--show", status=1).stderr
