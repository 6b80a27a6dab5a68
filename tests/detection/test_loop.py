"""The run loop: order, laziness, errors and threads."""

import gc
import itertools
import queue
import sqlite3
import threading
import time
import tracemalloc

import cv2
import numpy as np
import pytest

from darknet_py import DarknetError
from darknet_py.detection.loop import Examiner, run_frames
from darknet_py.sources.feed import Feed
from darknet_py.sources.frames import Frame
from tests.support import CLEAN, GREY, IN_GREY, SCENE, check

BATCHES = [None, 1, 3]


@pytest.mark.parametrize("batch", BATCHES)
def test_a_stream_is_lazy_in_order_and_safe_from_a_reused_buffer(tiny, batch):
    pictures, pulled = [cv2.imread(str(path)) for path in (SCENE, GREY)], []
    buffer, results = np.empty_like(pictures[0]), []

    def camera():
        for n in itertools.count():
            pulled.append(n)
            buffer[:] = pictures[n % 2]
            yield buffer

    ahead = batch * (tiny.engine.for_run(999).workers + 4) if batch else 1
    for n, found in enumerate(itertools.islice(tiny.stream(camera(), batch=batch), 60)):
        assert found.frame == n and len(pulled) - n <= ahead
        check(found, IN_GREY if n % 2 else CLEAN)
        results.append(found)
    np.testing.assert_array_equal(results[0].draw(), results[0].draw(SCENE))


@pytest.mark.parametrize("batch", BATCHES)
def test_a_caller_may_wait_for_each_answer_before_the_next_picture(tiny, batch):
    pictures = queue.Queue()
    results = tiny.stream(iter(lambda: pictures.get(timeout=20), None), batch=batch)
    for picture, expected in [(SCENE, CLEAN), (GREY, IN_GREY)] * 3:
        pictures.put(picture)
        check(next(results), expected)
    pictures.put(None)
    assert not list(results)


@pytest.mark.parametrize("batch", BATCHES)
def test_the_results_before_a_source_raises_are_delivered(tiny, batch):
    def source():
        yield from [SCENE] * 7
        raise ConnectionError("unplugged")

    results = tiny.stream(source(), batch=batch)
    assert list(map(len, itertools.islice(results, 7))) == [len(CLEAN)] * 7
    with pytest.raises(ConnectionError, match="unplugged"):
        next(results)


def test_an_iterator_that_is_tied_to_its_thread_works(tiny):
    rows = sqlite3.connect(":memory:").execute("values (?), (?)", [SCENE.read_bytes()] * 2)
    assert list(map(len, tiny.stream(row[0] for row in rows))) == [len(CLEAN)] * 2


def test_a_bad_file_raises_in_its_turn_or_goes_to_on_error(tiny):
    stream, errors = tiny.stream([SCENE, "gone.png", GREY], batch=3), []
    check(next(stream))
    with pytest.raises(DarknetError, match=r"^gone\.png: cannot"):
        next(stream)
    assert list(map(len, tiny.stream([SCENE, "gone.png", GREY], on_error=errors.append))) == [7, 2]
    assert len(errors) == 1


def test_one_step_sees_the_frames_in_order_between_two_that_do_not():
    examined, ordered = [], []

    def examine(frames):
        time.sleep(0.05 * (frames[0].index == 0))
        examined.append(frames[0].index)
        return [DarknetError("two") if frames[0].index == 2 else frames[0].index]

    def count(frame, result):
        ordered.append(frame.index)
        return len(ordered)

    feed = Feed([Frame(b"", index=n) for n in range(6)])
    results = run_frames(feed, Examiner(examine, 3), lambda _, n: -n, in_order=count, finishers=2)
    assert list(map(str, results)) == ["-1", "-2", "two", "-3", "-4", "-5"]
    assert ordered == [0, 1, 3, 4, 5] and examined[0] != 0


def test_a_stream_that_is_dropped_leaves_no_thread(tiny):
    list(tiny.stream([SCENE] * 20))
    before = set(threading.enumerate())
    stream = tiny.stream([SCENE] * 200)
    next(stream)
    assert set(threading.enumerate()) - before
    del stream
    assert not set(threading.enumerate()) - before


@pytest.mark.parametrize("batch", [None, 2])
def test_a_long_stream_holds_on_to_nothing(tiny, batch):
    frames = itertools.repeat(cv2.imread(str(SCENE)), 2000)
    tracemalloc.start()
    sizes = [
        (gc.collect(), tracemalloc.get_traced_memory()[0])[1]
        for f in tiny.stream(frames, batch=batch)
        if f.frame in (200, 1900)
    ]
    tracemalloc.stop()
    assert sizes[1] - sizes[0] < 1_000_000  # the frames between are 24 MB
