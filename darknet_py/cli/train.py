from __future__ import annotations

import shlex
from contextlib import closing
from datetime import timedelta
from typing import TYPE_CHECKING, Any

import click

from darknet_py.cli.options import PATH, device_option
from darknet_py.cli.terminal import note, say

if TYPE_CHECKING:
    from darknet_py.training.run import Epoch


def _clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


class _Reporter:
    """A line for each epoch, above a bar for the whole run."""

    def __init__(self) -> None:
        self.bar: Any = None

    def note(self, text: str) -> None:
        note(text)

    def step(self, progress: float, seconds_left: float) -> None:
        if self.bar is None:
            from tqdm import tqdm

            self.bar = tqdm(
                total=1,
                bar_format="{percentage:3.0f}%|{bar}| {desc}",
                leave=False,
                disable=None,
                miniters=0,
            )
        self.bar.set_description_str(f"{_clock(seconds_left)} left", refresh=False)
        self.bar.update(min(progress, 1) - self.bar.n)

    def epoch(self, epoch: Epoch, seconds_left: float) -> None:
        scores = "" if epoch.ap50 is None else f", AP50 {epoch.ap50:.3f}, AP {epoch.ap:.3f}"
        note(
            f"epoch {epoch.number}: loss {epoch.loss:.3f}{scores}, "
            f"{epoch.pictures_per_second:.1f} pictures/s, {_clock(seconds_left)} left"
        )

    def close(self) -> None:
        if self.bar is not None:
            self.bar.close()


@click.command("train")
@click.option("--cfg", type=PATH, required=True, help="The network, as 'new' makes it.")
@click.option("--data", type=PATH, required=True, help="A .data file with train, valid and names.")
@click.option("--weights", type=PATH, help="A backbone or a whole model to start from.")
@click.option("--out", type=PATH, required=True, help="A folder for this run.")
@click.option("--epochs", type=click.IntRange(1), help="[default: 100, or more for few pictures]")
@click.option(
    "--minutes", type=click.FloatRange(0, 1e6, min_open=True), help="Train for this long instead."
)
@click.option("--resume", is_flag=True, help="Go on from the checkpoint in --out.")
@click.option("--batch", type=click.IntRange(2, 4096), help="[default: as suits the device]")
@click.option("--freeze", type=click.IntRange(0), help="Leave this many first layers as they are.")
@click.option(
    "--cache",
    type=click.FloatRange(0),
    default=2,
    show_default=True,
    metavar="GIB",
    help="Memory for decoded pictures.",
)
@device_option
@click.option("--seed", type=click.IntRange(0, 2**32), default=0, show_default=True)
def command(**options: Any) -> None:
    """Train a detector on your own labelled pictures.

    \b
    Example:
      darknet-py train --cfg cells.cfg --data obj.data --weights yolov4-tiny.weights --out run
    """
    if options["epochs"] and options["minutes"]:
        raise click.UsageError("Give either --epochs or --minutes, not both.")
    from darknet_py.training.loop import Job, train
    from darknet_py.training.run import RunFolder

    job = Job(**options)
    with closing(_Reporter()) as reporter:
        state = train(job, reporter)
    if state is not None:
        best, folder = state.best, RunFolder(job.out)
        say(
            f"{folder.best}: epoch {best.number}, validation AP50 {best.ap50:.3f}, AP {best.ap:.3f}"
        )
        use = ["darknet-py", "detect", "--cfg", str(folder.cfg), "--weights", str(folder.best)]
        note(f"Try it: {shlex.join(use)} PICTURE")
