"""The server as a process of its own, on loopback."""

import os
import re
import subprocess
import sys
from contextlib import contextmanager
from typing import NamedTuple

from tests.support import TINY


class Server(NamedTuple):
    url: str
    port: int
    process: subprocess.Popen


@contextmanager
def running(*options, model=TINY, key="", before=""):
    """`before` is Python that runs first, with the limits at hand."""
    code = f"from darknet_py import limits\n{before}\nfrom darknet_py.cli.start import main\nmain()"
    command = [sys.executable, "-c", code, "serve", *map(str, [*model, "--port", 0, *options])]
    env = os.environ | {"DARKNET_PY_API_KEY": key}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=env) as process:
        try:
            line = process.stderr.readline()
            found = re.search(r"http://127\.0\.0\.1:(\d+)", line)
            assert found, line
            yield Server(found[0], int(found[1]), process)
        finally:
            process.terminate()
            errors = process.communicate(timeout=30)[1]
        assert (process.returncode, errors) == (0, "")
