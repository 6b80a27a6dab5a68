"""Interleaved timing, so that a change in the machine's mood falls on every contestant."""

import json
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np

HERE = Path(__file__).parent
PEERS = HERE.parents[1] / ".venv-peers" / "bin"  # has OpenCV 4, ncnn and MNN
ROUNDS = 7


class Figures(NamedTuple):
    ms: float
    megabytes: float
    result: object


def in_process(job, names):
    """Time contestants that stay loaded. Those that wait are stopped, so that no thread spins."""
    workers = {}
    try:
        for name in names:
            python = (
                PEERS / "python" if name.startswith(("opencv", "ncnn", "mnn")) else sys.executable
            )
            arguments = [python, HERE / "contestants.py", name, json.dumps(job)]
            pipes = {
                "stdin": subprocess.PIPE,
                "stdout": subprocess.PIPE,
                "stderr": subprocess.DEVNULL,
            }
            worker = workers[name] = subprocess.Popen(arguments, text=True, bufsize=1, **pipes)
            if "ready\n" not in iter(worker.stdout.readline, ""):
                raise RuntimeError(f"{name} failed on {job['cfg']}")
            worker.send_signal(signal.SIGSTOP)
        times, peaks = {name: [] for name in names}, {}
        for _ in range(ROUNDS):
            for name, worker in workers.items():
                if sum(times[name]) < 4:  # seconds; the slowest peers need no more
                    worker.send_signal(signal.SIGCONT)
                    worker.stdin.write("\n")
                    answer = json.loads(worker.stdout.readline())
                    worker.send_signal(signal.SIGSTOP)
                    times[name] += answer["times"]
                    peaks[name] = answer["megabytes"]
    finally:
        for worker in workers.values():
            worker.kill()
            worker.wait()
    results = {name: np.load(Path(job["scratch"], f"{name}.npy")) for name in names}
    return {name: Figures(1000 * median(times[name]), peaks[name], results[name]) for name in names}


# A child's peak memory starts at its parent's, so a small process stands between.
_MEASURE = """
import os, subprocess, sys, time
began = time.perf_counter()
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:]).pid, 0)
print(1000 * (time.perf_counter() - began), usage.ru_maxrss / 1024)
sys.exit(bool(status))
"""


def whole_commands(commands, rounds):
    """Time whole processes, each in a new folder. A result counts each line's detections."""
    runs = {name: [] for name in commands}
    for _ in range(rounds):
        for name, command in commands.items():
            arguments = [sys.executable, "-c", _MEASURE, *map(str, command)]
            with tempfile.TemporaryDirectory() as folder:
                done = subprocess.run(arguments, cwd=folder, capture_output=True, text=True)
            assert not done.returncode, done.stderr
            *lines, figures = done.stdout.splitlines()
            counts = [len(json.loads(line)["detections"]) for line in lines]
            runs[name].append(Figures(*map(float, figures.split()), counts))
    return {name: sorted(own)[len(own) // 2] for name, own in runs.items()}


@contextmanager
def busy_neighbour():
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as process:
        try:
            yield
        finally:
            process.kill()
