"""The virtual environments behind tools/run, tools/test and tools/bench. Needs only Python."""

import compileall
import configparser
import hashlib
import os
import subprocess
import sys
import venv
from collections.abc import Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
TORCH = "torch==2.13.0"  # the version that the project is tested with
_NOT_LEAN = ("torch", "opencv-python", "matplotlib")
Step = Sequence[str]  # the arguments of one `pip install`


def _listed(section: str, key: str) -> list[str]:
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg")
    return setup.get(section, key, fallback="").strip().splitlines()


def requirements_of(name: str) -> list[str]:
    """Those of an extra, or else the package's own requirement of this name."""
    own = [TORCH, *(x for x in _listed("options", "install_requires") if not x.startswith("torch"))]
    return _listed("options.extras_require", name) or [x for x in own if x.startswith(name)]


def lean_steps(*package: str) -> list[Step]:
    """Install the package and the serve extra, with all that they require but the heavy three."""
    lean = [x for x in _listed("options", "install_requires") if not x.startswith(_NOT_LEAN)]
    return [[*lean, *requirements_of("serve")], ["--no-deps", *package]]


def install(python: object, steps: Sequence[Step]) -> None:
    for step in steps:
        command = [str(python), "-m", "pip", "install", "--quiet", "--no-warn-conflicts", *step]
        if subprocess.run(command, cwd=ROOT, stdout=sys.stderr).returncode:
            sys.exit("The installation failed. See pip's message above, and run this again.")


def environment(name: str, *steps: Step) -> Path:
    """Return the folder of programs of an environment, which is made or updated if need be."""
    home = ROOT / name
    programs, stamp = home / ("Scripts" if os.name == "nt" else "bin"), home / "installed"
    wanted = f"{ROOT} {steps} {(ROOT / 'setup.cfg').read_text()}"
    digest = hashlib.sha256(wanted.encode()).hexdigest()
    if not stamp.exists() or stamp.read_text() != digest:
        if sys.version_info < (3, 10):  # noqa: UP036
            sys.exit("darknet-py needs Python 3.10 or later.")
        print(f"Setting up {home}. This takes a few minutes, once.", file=sys.stderr)
        venv.create(home, with_pip=True, symlinks=os.name != "nt")
        install(programs / "python", steps)
        compileall.compile_dir(ROOT / "darknet_py", quiet=1)  # as pip does, but not when editable
        stamp.write_text(digest)
    return programs


def development() -> Path:
    return environment(".venv", [TORCH, "--editable", ".[dev]"])


def launch(*command: object) -> None:
    """Hand over to a command, so that it gets the signals and gives the exit status."""
    words = list(map(str, command))
    if os.name == "nt":
        sys.exit(subprocess.call(words))
    os.execvp(words[0], words)
