"""The tables on tracking and serving. Each yields its heading and its rows, as in tables.py."""

import fcntl
import http.client
import socket
import struct
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from statistics import median

import av
import psutil
from PIL import Image

from benchmark import models
from benchmark.processors import is_held
from benchmark.timing import whole_commands
from darknet_py import Detector

sys.path.insert(0, str(models.ROOT))
from tests.counting.traffic import LINE, write_traffic

COMMAND = sys.executable, "-m", "darknet_py"
CARS = models.DOG.with_name("car-detection.mp4")
CLIENTS = 8


def _tiny():
    job = models.job("yolov4-tiny", 416)
    return job["cfg"], job["weights"]


def _repeated(video, times):
    """A longer video, without encoding it again."""
    path = models.WORK / f"{times}x-{video.name}"
    with av.open(path, "w") as out:
        with av.open(video) as source:
            stream = out.add_stream_from_template(own := source.streams.video[0])
            length = own.duration
        for turn in range(times):
            with av.open(video) as source:
                for packet in filter(lambda one: one.size, source.demux(video=0)):
                    packet.pts, packet.dts = packet.pts + turn * length, packet.dts + turn * length
                    packet.stream = stream
                    out.mux(packet)
    return path


def _crowd():
    """A slow pan over a picture in which yolov4-tiny finds many people."""
    path = models.WORK / "crowd.mp4"
    scene = Image.open(models.DOG.with_name("kite.jpg")).resize((1400, 930))
    with av.open(path, "w") as out:
        stream = out.add_stream("libx264", 25, {"preset": "ultrafast"}, width=1280, height=720)
        for n in range(1500):
            left = abs(n % 240 - 120)
            out.mux(
                stream.encode(av.VideoFrame.from_image(scene.crop((left, 200, left + 1280, 920))))
            )
        out.mux(stream.encode())
    return path


def tracking(width):
    yield ["Plain, s", "With `--track`, s", "More"]
    cfg, weights = _tiny()
    for label, video, rounds in (
        ("Cars, 377 frames", CARS, 7),
        ("Cars, 3,770 frames", _repeated(CARS, 10), 1),
        ("A beach with about ten objects, 1,500 frames of 720p", _crowd(), 3),
    ):
        plain = [*COMMAND, "detect", "--cfg", cfg, "--weights", weights, video, "--json"]
        both = whole_commands({"plain": plain, "tracked": [*plain, "--track"]}, rounds)
        before, after = (one.ms / 1000 for one in both.values())
        yield [label, f"{before:.2f}", f"{after:.2f}", f"**{after / before - 1:.1%}**"]


@contextmanager
def _server(*model):
    with socket.socket() as probe:  # loopback starts out down in a new network namespace
        if not fcntl.ioctl(probe, 0x8913, struct.pack("16s24x", b"lo"))[16] & 1:
            fcntl.ioctl(probe, 0x8914, struct.pack("16sh22x", b"lo", 1))
    with psutil.Popen([*COMMAND, "serve", *model, "--port=0"], stderr=subprocess.PIPE) as server:
        try:
            line = next(line for line in server.stderr if line.startswith(b"Serving"))
            yield server, int(line.split(b":")[2].partition(b"/")[0])
        finally:
            server.terminate()


def _post(port, bodies, clients=CLIENTS):
    """Send each as DeepStack's form."""
    head = b'--b0undary\r\nContent-Disposition: form-data; name="image"; filename="a"\r\n\r\n'
    headers = {"Content-Type": "multipart/form-data; boundary=b0undary"}

    def client(share):
        with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
            for body in share:
                form = head + body + b"\r\n--b0undary--\r\n"
                connection.request("POST", "/v1/vision/detection", form, headers)
                assert connection.getresponse().read().startswith(b'{"success": true')

    with ThreadPoolExecutor(clients) as pool:
        list(pool.map(client, (bodies[n::clients] for n in range(clients))))


def serving(width):
    yield ["CPU ms, `stream`", "CPU ms, server", "Ratio", "Images a second", "A lone request, ms"]
    paths, (cfg, weights) = sorted(models.COCO.iterdir()), _tiny()
    bodies, detector, rounds = [path.read_bytes() for path in paths], Detector(cfg, weights), []
    with _server("--cfg", cfg, "--weights", weights) as (server, port):
        for _ in range(5):
            began = time.process_time()
            sum(map(len, detector.stream(paths)))
            streamed = time.process_time() - began
            spent, began = sum(server.cpu_times()[:2]), time.perf_counter()
            _post(port, bodies)
            served, crowded = sum(server.cpu_times()[:2]) - spent, time.perf_counter() - began
            began = time.perf_counter()
            _post(port, bodies, clients=1)
            rounds.append([streamed, served, crowded, time.perf_counter() - began])
    streamed, served, crowded, alone = (
        1000 * median(x) / len(paths) for x in zip(*rounds, strict=True)
    )
    figures = f"{streamed:.1f}", f"{served:.1f}", f"**{served / streamed:.2f}x**"
    yield ["yolov4-tiny", *figures, f"{1000 / crowded:.0f}", f"{alone:.1f}"]


def _growth(label, early, late):
    early, late = median(early) / 2**20, median(late) / 2**20
    return [label, f"{early:.1f}", f"{late:.1f}", f"**{late / early - 1:.1%}**"]


def endurance(width):
    yield ["Early, MB", "Late, MB", "Growth"]
    if is_held(width):
        return
    write_traffic(traffic := models.WORK / "traffic.mp4", 0)
    detect = [
        *COMMAND,
        "detect",
        "--model=codes",
        _repeated(traffic, 160),
        "--json",
        "--line",
        LINE,
    ]
    with tempfile.TemporaryDirectory() as folder:
        files = "--counts", Path(folder, "c.json"), "--out", folder
        with psutil.Popen([*detect, *files], stdout=subprocess.PIPE) as run:
            sizes = [run.memory_info().rss for n, _ in enumerate(run.stdout) if n % 100 == 0]
    yield _growth("Counting and saving, frames 5,000 and 50,000", sizes[45:56], sizes[495:506])

    bodies, sizes = [path.read_bytes() for path in sorted(models.COCO.iterdir())[:200]], []
    with _server("--model=codes") as (server, port):
        for _ in range(102):
            _post(port, bodies)
            sizes.append(server.memory_info().rss)
    yield _growth("Serving, requests 2,000 and 20,000", sizes[7:12], sizes[97:])


TABLES = [tracking, serving, endurance]
