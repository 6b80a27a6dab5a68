"""The library leaves the process alone, and one engine or source holds no other up."""

import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from darknet_py import DarknetError
from tests.support import SCENE, TINY_FILES, check, open_detector, python
from tests.videos import write_video

IMPORT_ALL = """
import importlib, logging, os, pkgutil, sys, warnings
import cv2, PIL.Image, torch, darknet_py
def settings():
    pillows = [entry for entry in warnings.filters if "bomb" in str(entry).lower()]
    threads = cv2.getNumThreads(), torch.get_num_threads()
    return pillows, threads, dict(os.environ), logging.getLogger("matplotlib").level
before = settings()
for module in pkgutil.walk_packages(darknet_py.__path__, "darknet_py."):
    if "openvino" not in module.name:
        importlib.import_module(module.name)
darknet_py.Detector(*sys.argv[1:3]).detect(sys.argv[3]).draw()
assert settings() == before
"""


def test_importing_and_detecting_change_no_setting():
    assert python(IMPORT_ALL + "print('same')", *TINY_FILES, SCENE) == "same\n"


def test_two_engines_run_at_once_and_the_last_out_restores_tf32():
    def precision():
        return torch.backends.cudnn.conv.fp32_precision

    both_inside, first_out, seen = threading.Barrier(2, timeout=20), threading.Event(), []

    def detect(stays):
        def pause(*_):
            both_inside.wait()
            assert not stays or first_out.wait(20)
            seen.append(precision())

        detector = open_detector("torch:cpu", *TINY_FILES)
        detector.engine.graph.register_forward_hook(pause)
        check(detector.detect(SCENE))
        first_out.set()

    before = precision()
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(detect, [False, True]))
    assert seen == ["ieee", "ieee"] and precision() == before != "ieee"


def test_a_camera_that_does_not_answer_holds_up_no_other_source(tiny):
    write_video("a.avi", 3)
    with socket.create_server(("127.0.0.1", 0)) as silent, ThreadPoolExecutor(1) as pool:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}/live"
        waiting = pool.submit(lambda: list(tiny.stream(url)))
        with silent.accept()[0]:
            assert len(list(tiny.stream("a.avi"))) == 3 and not waiting.done()
        with pytest.raises(DarknetError, match="cannot be opened"):
            waiting.result()
