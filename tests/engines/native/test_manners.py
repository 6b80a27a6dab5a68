"""The engine among other threads, processes and users."""

import gc
import os
import stat
import subprocess
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from darknet_py import DarknetError, DarknetWarning, Detector, parse_cfg, zoo
from darknet_py.formats.cache import remembered
from darknet_py.threads import usable_cores
from darknet_py.weights import weights_bytes, write_weights
from tests.support import CLEAN, SCENE, TINY, TINY_FILES, check, command, python, random_weights

COUNT_COMPILES = """
import sys
from unittest import mock
from darknet_py import Detector
from darknet_py.engines.native import compiler
compiler._compile = mock.Mock(wraps=compiler._compile)
{change}
print(len(Detector(*sys.argv[1:3]).detect(sys.argv[3])), compiler._compile.call_count)
"""


def compiles(change=""):
    found, count = map(
        int, python(COUNT_COMPILES.format(change=change), *TINY_FILES, SCENE).split()
    )
    assert found == len(CLEAN)
    return count


def test_kernels_are_compiled_once_and_a_damaged_or_stale_one_again():
    total = compiles()
    entries = sorted(Path("cache/kernels").iterdir())
    assert total == len(entries) > 3 and compiles() == 0
    assert stat.S_IMODE(Path("cache/kernels").stat().st_mode) == 0o700
    code = entries[0].read_bytes()
    entries[0].write_bytes(code[:200] + bytes([code[200] ^ 1]) + code[201:])
    entries[1].write_bytes(b"")
    entries[2].write_bytes(entries[3].read_bytes())  # whole, but another kernel
    assert compiles() == 3 and compiles() == 0
    for change in ("compiler.llvmlite.__version__ = '9'", "compiler.host_features = set"):
        assert compiles(change) == total


def test_two_processes_may_start_at_once_on_an_empty_cache():
    arguments = command("detect", *TINY, SCENE, "--no-save")
    for process in [subprocess.Popen(arguments, stdout=subprocess.PIPE) for _ in range(2)]:
        assert f"{len(CLEAN)} objects".encode() in process.communicate()[0]
    assert compiles() == 0


@pytest.mark.parametrize("fault", ["a file", "open to others", "a link", "another's"])
def test_a_cache_that_is_unusable_or_not_private_is_left_alone(fault, monkeypatch):
    folder = Path("cache/kernels")
    assert remembered("kernels", "key", lambda: b"old") == remembered("kernels", "key", bytes)
    if fault == "open to others":
        folder.chmod(0o777)
    elif fault == "another's":
        monkeypatch.setattr(os, "geteuid", lambda: folder.stat().st_uid + 1)
    else:
        moved = folder.rename("elsewhere").resolve()
        folder.touch() if fault == "a file" else folder.symlink_to(moved)
    assert [remembered("kernels", "key", new.encode) for new in "ab"] == [b"a", b"b"]


def test_without_executable_memory_torch_runs_and_says_so(monkeypatch):
    def refuse():
        raise PermissionError(1, "cannot allocate executable memory")

    monkeypatch.setattr("llvmlite.binding.check_jit_execution", refuse)
    with pytest.warns(DarknetWarning, match="refuses executable memory.*torch"):
        check(Detector(*TINY_FILES, device="cpu").detect(SCENE))
    with pytest.raises(DarknetError, match="Use the torch engine"):
        Detector(*TINY_FILES, engine="native")


def test_helpers_sleep_between_frames_and_end_with_their_detector(monkeypatch):
    monkeypatch.setattr("darknet_py.engines.native.engine.usable_cores", lambda: 3)
    before = set(threading.enumerate())
    detector = Detector(*TINY_FILES, engine="native", threads=64)
    check(detector.detect(SCENE))
    helpers = set(threading.enumerate()) - before
    clocks = [time.pthread_getcpuclockid(helper.ident) for helper in helpers]
    time.sleep(0.2)
    used = list(map(time.clock_gettime, clocks))
    time.sleep(0.2)
    assert len(helpers) == 2 and list(map(time.clock_gettime, clocks)) == used
    del detector
    gc.collect()
    for helper in helpers:
        helper.join(20)
        assert not helper.is_alive()


INTERRUPTED = """
import os, signal, threading, numpy as np
from darknet_py import Detector, parse_cfg_text
from darknet_py.threads import usable_cores
from darknet_py.weights import Weights
layer = "[conv]\\nfilters=256\\nsize=5\\npad=1\\n"
shared = layer + "share_index=0\\n"
network = parse_cfg_text("[net]\\nwidth=128\\nheight=128\\nchannels=256\\n" + layer + shared * 1800)
tensors = {b.name: np.zeros(b.shape, np.float32) for b in network.nodes[0].blobs}
detector = Detector(network, Weights({0: tensors}), engine="native")
signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Timer(0.5, os.kill, [os.getpid(), signal.SIGINT]).start()
try:
    detector.forward(np.zeros((1, *network.shape)))
except KeyboardInterrupt:
    print("stopped")
"""


def test_ctrl_c_ends_a_pass_that_would_take_minutes():
    assert python(INTERRUPTED, timeout=40) == "stopped\n"


def test_the_weights_are_held_once_even_while_loading():
    network = parse_cfg(zoo.MODELS["yolov3"].cfg, width=96, height=96)
    write_weights(network, random_weights(network), "x.weights")
    tracemalloc.start()
    detector = Detector(network, "x.weights", engine="native", threads=1)
    held, peak = np.divide(tracemalloc.get_traced_memory(), weights_bytes(network))
    tracemalloc.stop()
    os.remove("x.weights")
    assert 1 < held < 1.1 and peak < 1.3 and detector.network == network


def test_the_numbers_do_not_depend_on_the_threads(monkeypatch):
    monkeypatch.setattr("darknet_py.engines.native.engine.usable_cores", lambda: 8)
    network = parse_cfg(zoo.MODELS["yolov4-tiny"].cfg)
    weights, batch = random_weights(network), np.random.default_rng(0).random((1, *network.shape))
    first, *others = (Detector(network, weights, threads=n).forward(batch) for n in (1, 2, 8))
    np.testing.assert_equal(others, [first, first])


def test_many_callers_take_no_more_workspaces_than_there_are_cores():
    detector = Detector(*TINY_FILES, width=320, height=320, engine="native")
    with ThreadPoolExecutor(4 * usable_cores()) as pool:
        assert len({len(found) for found in pool.map(detector.detect, [SCENE] * 200)}) == 1
    assert len(detector.engine._idle) <= usable_cores()
