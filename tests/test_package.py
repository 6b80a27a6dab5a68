"""The package as users get it."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

from tests.support import ROOT, python


def test_a_wheel_built_from_the_sdist_is_whole_and_runs_the_demo(tmp_path):
    ignored = shutil.ignore_patterns(
        ".*", "build", "dist", "tests", "predictions", "runs", "*.egg-info", "__pycache__"
    )
    source = shutil.copytree(ROOT, tmp_path / "source", ignore=ignored)
    subprocess.run(
        [sys.executable, "-m", "build", "--no-isolation", "-o", "dist", source],
        check=True,
        capture_output=True,
    )
    with zipfile.ZipFile(next(Path("dist").glob("*.whl"))) as wheel:
        wheel.extractall("site")
    expected = [*source.glob("darknet_py/**/*.*"), *source.glob("cfg/*")]
    assert {p.name for p in expected} == {p.name for p in Path("site/darknet_py").rglob("*.*")}
    assert len(expected) == len(list(Path("site/darknet_py").rglob("*.*")))
    code = "from darknet_py.cli.start import main; main()"
    assert str(tmp_path / "site") in python(
        code, "demo", env=os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    )


def test_importing_the_package_loads_nothing_heavy():
    assert python("import sys, darknet_py; print('numpy' in sys.modules)") == "False\n"
