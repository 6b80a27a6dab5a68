from __future__ import annotations

import sys
from pathlib import Path

import click

from darknet_py import zoo
from darknet_py.cli.detect import detect
from darknet_py.cli.options import Model
from darknet_py.cli.outputs import Outputs, out_option
from darknet_py.cli.terminal import note
from darknet_py.counting.watching import Watch
from darknet_py.detection.settings import Settings

_NEXT = """
Try next:
  darknet-py detect --model codes photo.jpg                   QR codes and barcodes in your image
  darknet-py detect --model yolov4-tiny photo.jpg             80 everyday classes (fetches 24 MB)
  darknet-py detect --cfg my.cfg --weights my.weights photos  your own Darknet model"""


@click.command("demo")
@out_option
def command(out: Path | None) -> None:
    """Run the included detector of QR codes and barcodes on a sample image.

    \b
    Example:
      darknet-py demo
    """
    model = Model(cfg=None, weights=None, model="codes", names=None, size=(None, None))
    status = detect([str(zoo.BUNDLE / "codes.jpg")], model, Settings(), Outputs(out=out), Watch())
    note(_NEXT)
    sys.exit(status)
