from __future__ import annotations

from pathlib import Path

import click

from darknet_py.cli.options import PATH, Model, check_output, force_option, model_files
from darknet_py.cli.terminal import note
from darknet_py.export.files import export, export_first_layers


@click.command("export")
@click.argument("out", type=PATH)
@model_files
@click.option(
    "--layout",
    type=click.Choice(["ultralytics", "boxes-confs", "raw"]),
    help="The outputs of an ONNX file.  [default: ultralytics]",
)
@click.option("--layers", type=int, metavar="N", help="Write only the first N, as a backbone.")
@force_option
def command(out: Path, model: Model, layout: str | None, layers: int | None, force: bool) -> None:
    """Write a model as OUT.onnx, OUT.pt or OUT.weights.

    \b
    Example:
      darknet-py export --cfg yolov3.cfg --weights yolov3.weights yolov3.onnx
    """
    check_output(out, model.inputs, force)
    network, weights = model.load()
    if layers is not None and layout is None:
        export_first_layers(network, weights, out, layers)
        note(f"Wrote {out}, with layers 0 to {layers - 1}.")
        return
    if layers is not None:
        raise click.UsageError("Give either --layers or --layout, not both.")
    if export(network, weights, out, layout):
        note(f"Wrote {out}, and checked it against its source.")
    else:
        note(
            f"Wrote {out}, but could not confirm it: on noise, its results differ from its "
            "source's. In an xnor network, rounding alone can do that. Compare them on your own "
            "images."
        )
