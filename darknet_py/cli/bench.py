from __future__ import annotations

import json
from dataclasses import asdict, astuple, replace
from pathlib import Path

import click
from click.core import ParameterSource

from darknet_py import zoo
from darknet_py.bench import measure
from darknet_py.cli.options import PATH, Model, json_option, running_model
from darknet_py.cli.terminal import note, say, table
from darknet_py.engines.base import Runtime
from darknet_py.engines.table import ENGINES, PRECISIONS, gains
from darknet_py.network import Network


def _gains(model: Model, network: Network, precision: str) -> bool:
    has_it = model.engine == "auto" or precision in ENGINES[model.engine].precisions
    return has_it and gains(network, Runtime(model.engine, model.device, precision))


@click.command("bench")
@click.argument("picture", metavar="[IMAGE]", type=PATH, required=False)
@running_model
@json_option
def command(picture: Path | None, model: Model, as_json: bool) -> None:
    """Time a model on this machine, by stage and precision.

    Without --precision, each one that gains here is timed; int8 also needs --calibration.

    \b
    Example:
      darknet-py bench --cfg yolov3.cfg --weights yolov3.weights street.jpg
    """
    precisions = [model.precision]
    if click.get_current_context().get_parameter_source("precision") is ParameterSource.DEFAULT:
        wanted = [name for name in PRECISIONS if name != "int8" or model.calibration]
        network = model.load()[0]
        precisions = [name for name in wanted if _gains(model, network, name)]
        if missing := [name for name in wanted if name not in precisions]:
            note(f"Not timed, since they gain nothing here: {', '.join(missing)}.")
    results = []
    for precision in precisions:
        note(f"Timing {precision}...")
        calibration = model.calibration if precision == "int8" else None
        variant = replace(model, precision=precision, calibration=calibration)
        results.append(measure(variant.detector, picture or zoo.BUNDLE / "codes.jpg"))
    if as_json:
        say(json.dumps(list(map(asdict, results))))
        return
    heading = [
        "",
        "load",
        "first image",
        "decode file",
        "network",
        "NMS",
        "frame",
        "files/s",
    ]
    rows = [
        [one.engine, *("-" if n is None else f"{n:.1f}" for n in astuple(one)[1:])]
        for one in results
    ]
    say(table([heading, *rows], "<" + ">" * 7))
    say("\nTimes are in ms. A frame is pixels in memory to results; files/s is a folder's rate.")
