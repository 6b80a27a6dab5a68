from __future__ import annotations

import shlex
from typing import Any

import click

from darknet_py.cli.options import PATH, device_option, images_option, size_option
from darknet_py.cli.terminal import note, say
from darknet_py.extras import require
from darknet_py.training.job import Job


@click.command("train")
@click.option("--model", metavar="NAME", help="A bundled network, fitted to the data's classes.")
@click.option("--cfg", type=PATH, help="Or your own network, as 'new' makes it.")
@click.option("--data", type=PATH, required=True, metavar="DATASET", help="As 'eval' takes it.")
@click.option(
    "--weights",
    type=PATH,
    help="A backbone or a whole model to start from.  [default: those of --model]",
)
@click.option("--out", type=PATH, required=True, help="A folder for this run.")
@click.option("--names", type=PATH, help="Class names.  [default: the data set's]")
@images_option
@size_option
@click.option("--epochs", type=int, help="[default: 100, or more for few images]")
@click.option("--minutes", type=float, help="Train for this long instead.")
@click.option("--resume", is_flag=True, help="Go on from the checkpoint in --out.")
@click.option("--batch", type=int, help="[default: as suits the device]")
@click.option(
    "--lr",
    type=float,
    metavar="RATE",
    help="The peak learning rate. Pretrained layers get a sixth of it.  [default: 0.003]",
)
@click.option("--freeze", type=int, help="Leave this many first layers as they are.")
@click.option(
    "--cache",
    type=float,
    default=Job.cache,
    show_default=True,
    metavar="GIB",
    help="Memory for decoded images.",
)
@device_option
@click.option("--seed", default=0, show_default=True)
def command(**options: Any) -> None:
    """Train a detector on your own labelled images.

    \b
    Example:
      darknet-py train --model yolov4-tiny --data export/data.yaml --out runs/cells
    """
    job = Job(**options)
    require("torch")
    from darknet_py.training.loop import run_job

    run = run_job(job, note)
    if run.history:
        say(f"{run.best}: epoch {run.best_epoch}, validation AP50 {run.ap50:.3f}, AP {run.ap:.3f}")
        use = ["darknet-py", "detect", "--cfg", str(run.cfg), "--weights", str(run.best)]
        note(f"Its mistakes: {run.report}\nTry it: {shlex.join(use)} IMAGE")
