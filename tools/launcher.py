"""darknet-py as tools/run starts it: a command that needs more than the lean install gets it."""

import subprocess
import sys

from darknet_py import extras
from darknet_py.cli.start import main
from environment import ROOT, TORCH


def install(extra: str) -> None:
    wanted = f"the '{extra}' extra, with torch and OpenCV" if extra else "torch and OpenCV"
    print(f"This needs {wanted}. Installing takes a few minutes, once.", file=sys.stderr)
    package = f".[{extra}]" if extra else "."
    command = [sys.executable, "-m", "pip", "install", "--quiet", TORCH, "--editable", package]
    subprocess.run(command, cwd=ROOT, stdin=subprocess.DEVNULL, stdout=sys.stderr)


if __name__ == "__main__":
    extras.installer = install
    main()
