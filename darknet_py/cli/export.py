from __future__ import annotations

import logging
import warnings
from pathlib import Path

import click

from darknet_py.cli.options import PATH, Model, check_output, force_option, model_files
from darknet_py.cli.terminal import note
from darknet_py.extras import require


@click.command("export")
@click.argument("out", type=PATH)
@model_files
@click.option(
    "--layout",
    type=click.Choice(["ultralytics", "boxes-confs", "raw"]),
    help="The outputs of an ONNX file.  [default: ultralytics]",
)
@force_option
def command(out: Path, model: Model, layout: str | None, force: bool) -> None:
    """Write a model as OUT.onnx, OUT.pt or OUT.weights.

    \b
    Example:
      darknet-py export --cfg yolov3.cfg --weights yolov3.weights yolov3.onnx
    """
    check_output(out, model.inputs, force)
    network, weights = model.load()
    require("torch")
    from darknet_py.export import export

    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # it asks for torchvision
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the exporter's, about its own insides
        export(network, weights, out, layout)
    note(f"Wrote {out}, and checked it against its source.")
