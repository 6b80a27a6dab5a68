import io
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest
import requests
from deepstack.core import DeepstackException, DeepstackObject
from PIL import Image

from darknet_py.serving import server as serving
from tests.browser import visiting
from tests.serving.running import running
from tests.support import (
    CLEAN,
    SCENE,
    TINY,
    assert_same_detections,
    model_options,
    records,
    run,
    shared,
)

PICTURE = SCENE.read_bytes()
# The model waits for a file, so that a test decides how long a request stays in hand.
GATED = """
import os, time
from darknet_py.serving.desk import Desk
search = Desk._search
def gated(*args):
    while not os.path.exists("gate"):
        time.sleep(0.01)
    return search(*args)
Desk._search = gated
"""


@pytest.fixture(scope="module")
def url():
    with running() as server:
        yield server.url


def post(url, path="/detect", **options):
    return requests.post(
        url + path,
        **(options if options.keys() & {"data", "files"} else options | {"data": PICTURE}),
    )


def connect(stack, server, start=b""):
    client = stack.enter_context(socket.create_connection(("127.0.0.1", server.port), timeout=20))
    client.sendall(start)
    return client


def head(length):
    return b"POST /detect HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n\r\n" % length


def wait_for(condition):
    assert any(condition() or time.sleep(0.01) for _ in range(2000))


def test_a_body_and_a_form_give_darknets_boxes(url):
    assert requests.get(f"{url}/health").json() == {"status": "ok"}
    for answer in (
        post(url),
        post(url, files={"image": ("a.png", PICTURE)}),
        post(url, data=iter([PICTURE])),
    ):
        assert_same_detections(answer.json()["detections"], CLEAN)
    sure = post(url, params={"conf": 0.5}).json()["detections"]
    assert_same_detections(sure, [one for one in CLEAN if one["score"] > 0.5])


def test_the_answers_equal_detects_under_load():
    model, pictures = (
        model_options("yolov4-tiny"),
        sorted(shared("data", "coco-val", "images").iterdir())[:64],
    )
    expected = records(run("detect", *model, *pictures, "--json", "--no-save"))
    with running(model=model) as server, ThreadPoolExecutor(8) as clients:
        answers = clients.map(
            lambda p: post(server.url, files={"image": (str(p), p.read_bytes())}), pictures
        )
        assert [answer.json() for answer in answers] == expected


def test_the_deepstack_client():
    with running(key="s3cret") as server:
        for custom in ("", "mine"):
            client = DeepstackObject("127.0.0.1", server.port, "s3cret", 10, 0.4, custom)
            found, expected = client.detect(PICTURE), [one for one in CLEAN if one["score"] > 0.4]
            assert [one["label"] for one in found] == [one["label"] for one in expected]
            corners = [found[0][key] for key in ("x_min", "y_min", "x_max", "y_max")]
            assert corners == [round(n) for n in expected[0]["box"]] and type(corners[0]) is int
        with pytest.raises(DeepstackException, match="401"):
            DeepstackObject("127.0.0.1", server.port, "wrong").detect(PICTURE)
        for headers, status in (
            ({}, 401),
            ({"Authorization": "Bearer s3cré"}, 401),
            ({"Authorization": "Bearer s3cret"}, 200),
            ({"X-API-Key": "s3cret"}, 200),
        ):
            assert post(server.url, headers=headers).status_code == status
        assert requests.get(f"{server.url}/health").ok


def test_frigate_gets_the_best_first_and_no_more_than_it_has_room_for():
    with running("--conf", "0.001") as server:
        options = {"path": "/v1/vision/detection", "files": {"image": PICTURE}}
        frigates = post(server.url, data={"api_key": ""}, **options).json()
        others = post(server.url, data={"min_confidence": 0}, **options).json()["predictions"]
    scores = [one["confidence"] for one in others]
    assert frigates == {"success": True, "predictions": others[:20]}
    assert len(others) > 20 and scores == sorted(scores, reverse=True)


def encoded(size):
    Image.new("1", size).save(buffer := io.BytesIO(), "PNG")
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        ({"data": b""}, 400, "no image"),
        ({"data": str(SCENE)}, 400, "not an image"),
        ({"files": {"image": (None, str(SCENE))}}, 400, "Paths and URLs are not taken"),
        ({"files": [("image", PICTURE)] * 2}, 400, "several images"),
        ({"data": PICTURE[:300]}, 400, "damaged"),
        ({"data": b"x", "headers": {"Content-Type": "multipart/form-data"}}, 400, "boundary"),
        (
            {"data": b"x", "headers": {"Content-Type": "multipart/form-data; boundary=b"}},
            400,
            "form",
        ),
        ({"params": {"conf": "50"}}, 400, "a fraction"),
        ({"data": lambda: encoded((8000, 8001))}, 413, "64,000,000 pixels"),
        ({"data": lambda: bytes(32_000_001)}, 413, "32,000,000 bytes"),
        ({"data": lambda: iter([bytes(10**6)] * 33)}, 413, "32,000,000 bytes"),
        ({"headers": {"Origin": "http://example.com"}}, 403, "other sites"),
        ({"headers": {"Origin": "http://example.com", "Host": "example.com"}}, 403, "other sites"),
        ({"path": "/v1/vision/face"}, 404, "Not Found"),
    ],
)
def test_a_bad_request_is_explained(url, options, status, message):
    answer = post(url, **{key: x() if callable(x) else x for key, x in options.items()})
    assert answer.status_code == status and answer.json()["success"] is False
    assert message in answer.json()["error"] and post(url).ok


def test_just_within_the_limits(url):
    assert post(url, data=encoded((8000, 8000))).json()["width"] == 8000
    assert post(url, data=PICTURE.ljust(32_000_000)).ok


def test_slow_and_idle_clients_are_dismissed_and_shut_nobody_out():
    limits = "limits.SILENT_SECONDS, limits.UPLOAD_SECONDS, limits.CONNECTIONS = 2, 3, 40"
    with running(before=limits) as server, ExitStack() as stack:
        starts = [b"", b"POST /detect HT", head(1000) + b"half"] * 20
        clients = [connect(stack, server, start) for start in starts]
        assert post(server.url).ok
        dripping = connect(stack, server, head(1000))
        for _ in range(5):
            time.sleep(0.5), dripping.sendall(b"x")
        assert dripping.recv(12) == b"HTTP/1.1 408"
        assert {client.recv(12) for client in clients[-30:]} == {b"HTTP/1.1 408"}
        assert clients[0].recv(12) == b"HTTP/1.1 503"


def test_large_uploads_that_dawdle_leave_room_for_a_cameras_frames():
    before = (
        "from darknet_py.serving import uploads\nlimits.HELD_UPLOAD_BYTES = 5_000_000\n"
        "uploads._check_size = lambda size: size == 4_999_999 and open('held', 'w').close()"
    )
    with running(before=before) as server, ExitStack() as stack:
        connect(stack, server, head(5_000_000) + bytes(4_999_999))
        wait_for(Path("held").exists)  # or else the slow one may be the one that is refused
        assert post(server.url, data=PICTURE.ljust(3_000_000)).status_code == 503
        assert post(server.url).ok


def test_a_full_queue_answers_503_and_sigterm_finishes_what_is_in_hand():
    before = GATED + "limits.WAITING_REQUESTS = 4"
    with running(before=before) as server, ThreadPoolExecutor(7) as clients, ExitStack() as stack:
        answers = [clients.submit(post, server.url) for _ in range(7)]
        wait_for(lambda: sum(answer.done() for answer in answers) == 3)
        assert requests.get(f"{server.url}/health").ok
        server.process.terminate()
        stack.callback(Path("gate").touch)
        wait_for(lambda: socket.socket().connect_ex(("127.0.0.1", server.port)))
        Path("gate").touch()
        statuses = sorted(answer.result().status_code for answer in answers)
        assert statuses == [200] * 4 + [503] * 3 and server.process.wait(20) == 0


def test_another_address_needs_a_key(monkeypatch):
    class Elsewhere(socket.socket):
        def getsockname(self):
            return "192.0.2.1", 8000

    served = []
    monkeypatch.delenv("DARKNET_PY_API_KEY", raising=False)
    monkeypatch.setattr(serving, "bind", lambda host, port: Elsewhere())
    monkeypatch.setattr(serving, "serve", lambda *args: served.append(args))
    monkeypatch.setattr("signal.signal", lambda *args: None)
    assert "DARKNET_PY_API_KEY" in run("serve", *TINY, status=2).stderr and not served
    run("serve", *TINY, "--no-key")
    monkeypatch.setenv("DARKNET_PY_API_KEY", "s3cret")
    assert "s3cret" not in run("serve", *TINY).stderr and len(served) == 2


def test_a_port_in_use(url):
    told = run("serve", *TINY, "--port", url.rpartition(":")[2], status=1).stderr
    assert "in use" in told and "--port" in told


def test_the_page_in_a_browser():
    Path("k.names").write_text("red\ngreen\n<img src=x onerror=alert(1)>")
    with (
        running("--names", "k.names", key="s3cret") as server,
        visiting(server.url) as (page, asked),
    ):
        dropped = page.evaluate_handle(
            """bytes => { const data = new DataTransfer();
            data.items.add(new File([new Uint8Array(bytes)], "a.png")); return data; }""",
            list(PICTURE),
        )
        page.dispatch_event("#drop", "drop", {"dataTransfer": dropped})
        page.fill("#key", "s3cret")
        page.press("#key", "Enter")
        page.wait_for_selector(".box")
        assert page.locator(".box").count() == len(CLEAN) and "<img src=x" in page.inner_text(
            "#boxes"
        )
        picture, best = (page.locator(x).last.bounding_box() for x in ("#picture", ".box"))
        assert best["x"] - picture["x"] == pytest.approx(CLEAN[0]["box"][0], abs=1)
        page.fill("#conf", "0.5")
        assert page.locator(".box").count() == sum(one["score"] > 0.5 for one in CLEAN)
        assert all(url.removeprefix("blob:").startswith(server.url) for url in asked)
