"""Videos for the tests, and a web server on loopback that has files and cameras."""

import threading
import time
from contextlib import contextmanager, suppress
from fractions import Fraction
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import av
import cv2
import numpy as np

from tests.support import SCENE

JPEG = cv2.imencode(".jpg", cv2.imread(str(SCENE)))[1].tobytes()
PIXEL_FORMATS = {"mjpeg": "yuvj444p", "png": "rgb24"}


def write_video(
    path,
    count,
    size=(80, 60),
    codec="mjpeg",
    *,
    rate=25,
    times=None,
    sound=0,
    aspect=None,
    turn=0,
    kind=None,
    **options,
):
    """The scene, moving to the right. `times` are in milliseconds, and `sound` in seconds."""
    scene = cv2.resize(cv2.imread(str(SCENE)), size)
    with av.open(f"./{path}", "w", kind, options) as container:
        stream = container.add_stream(codec, rate, {"g": "10"}, width=size[0], height=size[1])
        stream.codec_context.pix_fmt = PIXEL_FORMATS.get(codec, "yuv420p")
        if times:
            stream.codec_context.time_base = Fraction(1, 1000)
        if aspect:
            stream.codec_context.sample_aspect_ratio = aspect
        if turn:
            stream.set_display_rotation(turn)
        track = container.add_stream("aac", 8000) if sound else None
        for n in range(count):
            frame = av.VideoFrame.from_ndarray(np.roll(scene, n, 1), "bgr24")
            frame.pts, frame.time_base = (
                (times[n], Fraction(1, 1000)) if times else (n, 1 / Fraction(rate))
            )
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
        if track:
            tone = np.sin(np.arange(8000 * sound, dtype=np.float32) / 3) / 4
            frame = av.AudioFrame.from_ndarray(np.stack([tone, tone]), "fltp", "stereo")
            frame.sample_rate, frame.pts = 8000, 0
            container.mux([*track.encode(frame), *track.encode()])


def frames_of(path):
    with av.open(f"./{path}") as container:
        return list(container.decode(video=0))


@contextmanager
def serving():
    """Yield the address, with a login, and the paths that were asked for.

    /live... is a camera, which hangs up after 60 frames. /silent never answers. Any other path is
    a file in the current folder, which comes without its length under /unsized/.
    """
    asked, ended = [], threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def log_message(self, *_):
            pass

        def do_GET(self):
            asked.append(self.path)
            with suppress(OSError):
                if self.path.startswith("/silent"):
                    ended.wait()
                elif self.path.startswith("/live"):
                    self.film()
                else:
                    self.send(Path(self.path.partition("?")[0].rpartition("/")[2]))

        def film(self):
            self.send_response(200)
            self.send_header("Content-Type", "multipart/x-mixed-replace;boundary=frame")
            self.end_headers()
            head = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n" % len(JPEG)
            for _ in range(60):
                self.wfile.write(head + JPEG + b"\r\n")
                time.sleep(0.01)

        def send(self, file):
            if not file.is_file():
                return self.send_error(404)
            self.send_response(200)
            if "/unsized/" not in self.path:
                self.send_header(
                    "Content-Length", file.stat().st_size + 900 * ("/broken/" in self.path)
                )
            self.end_headers()
            self.wfile.write(file.read_bytes())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"http://admin:hunter2@127.0.0.1:{server.server_port}", asked
        finally:
            ended.set()
            server.shutdown()
