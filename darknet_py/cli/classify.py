from __future__ import annotations

import json
import sys
from collections.abc import Sequence
from functools import partial

import click

from darknet_py.cli.options import Model, json_option, running_model
from darknet_py.cli.terminal import Failures, progress, say, table
from darknet_py.detection.examining import Guess, classify_in, examiner_for
from darknet_py.detection.loop import run_frames
from darknet_py.errors import without_errors
from darknet_py.sources.feed import Feed
from darknet_py.sources.frames import Frame


@click.command("classify")
@click.argument("sources", metavar="SOURCE...", nargs=-1, required=True)
@running_model
@click.option(
    "--top", type=click.IntRange(1), default=5, show_default=True, help="Classes to list."
)
@json_option
def command(sources: Sequence[str], model: Model, top: int, as_json: bool) -> None:
    """Name what images show, with a classifier such as Darknet-53.

    \b
    Example:
      darknet-py classify --cfg darknet53.cfg --weights darknet53.weights img.jpg
    """
    detector = model.detector()
    detector.network.require_classifier()

    def describe(frame: Frame, guesses: list[Guess]) -> str:
        if as_json:
            classes = [
                {**guess._asdict(), "confidence": round(guess.confidence, 6)} for guess in guesses
            ]
            return json.dumps({"source": frame.source, "frame": frame.index, "classes": classes})
        rows = [[guess.label, f"{guess.confidence:.4f}"] for guess in guesses]
        return f"{frame.title}\n{table(rows, '<>', '  ')}"

    feed, failures = Feed.of_arguments(sources), Failures()
    work = partial(classify_in, names=detector.names, top=top)
    results = run_frames(feed, examiner_for(detector.engine, feed, work), describe)
    for text in without_errors(progress(results, feed.length), failures.report):
        say(text)
    sys.exit(failures.status)
