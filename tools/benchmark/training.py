"""Pictures a second in training, beside Debian's Darknet: yolov3-tiny at 416 on BCCD, batch 8."""

import csv
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmark.models import SHARED
from darknet_py import parse_cfg, parse_cfg_text
from darknet_py.formats.cfg import edit_text

BCCD = SHARED / "data" / "bccd"
START = SHARED / "models" / "yolov3-tiny" / "yolov3-tiny"
BATCH = 8


def _darknets_rate(folder):
    # Darknet would look for labels elsewhere if the folder were called "images".
    pictures = shutil.copytree(BCCD / "images", folder / "cells", copy_function=shutil.copyfile)
    (folder / "train.txt").write_text("".join(f"{path}\n" for path in pictures.glob("*.jpg")))
    (folder / "x.data").write_text("classes=3\ntrain=train.txt\nbackup=.\n")
    command = ["darknet", "detector", "train", "x.data", "x.cfg"]
    printed = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout
    return BATCH / min(map(float, re.findall(r"rate, ([\d.]+) seconds", printed)))


def _our_rate(folder, out, *options):
    files = "--cfg", "x.cfg", "--data", BCCD / "obj.data", "--weights", f"{START}.weights"
    command = [sys.executable, "-m", "darknet_py", "train", *files, "--out", out, "--device=cpu"]
    subprocess.run([*command, "--epochs=2", *options], cwd=folder, capture_output=True, check=True)
    *_, last = csv.DictReader((folder / out / "history.csv").read_text().splitlines())
    return float(last["pictures_per_second"])


def rates():
    network = parse_cfg_text(text := parse_cfg(f"{START}.cfg").with_classes(3).to_cfg())
    edits = [(head.section, {"random": 0}) for head in network.heads]
    edits.append((network.net.section, {"batch": BATCH, "max_batches": 2}))
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "x.cfg").write_text(edit_text(text, edits))
        return {
            "Debian's Darknet": _darknets_rate(folder),
            "Ours, `--freeze 0`": _our_rate(folder, "all", "--freeze=0"),
            "Ours, by default": _our_rate(folder, "default"),
        }
