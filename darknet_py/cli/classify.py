from __future__ import annotations

import json
import sys
from collections.abc import Sequence

import click

from darknet_py.cli.options import Model, json_option, running_model
from darknet_py.cli.terminal import progress, report, say, table
from darknet_py.detection.pipeline import ordered_map
from darknet_py.errors import DarknetError
from darknet_py.sources.feed import Feed, Frame


@click.command("classify")
@click.argument("sources", metavar="SOURCE...", nargs=-1, required=True)
@running_model
@click.option(
    "--top", type=click.IntRange(1), default=5, show_default=True, help="Classes to list."
)
@json_option
def command(sources: Sequence[str], model: Model, top: int, as_json: bool) -> None:
    """Name what pictures show, with a classifier such as Darknet-53.

    \b
    Example:
      darknet-py classify --cfg darknet53.cfg --weights darknet53.weights img.jpg
    """
    detector = model.detector()
    detector.network.require_classifier()

    def describe(frame: Frame | DarknetError) -> str | DarknetError:
        if isinstance(frame, DarknetError):
            return frame
        try:
            guesses = detector.classify(frame.picture, top)
        except DarknetError as error:
            return error
        if as_json:
            classes = [
                {**guess._asdict(), "confidence": round(guess.confidence, 6)} for guess in guesses
            ]
            return json.dumps({"source": frame.source, "frame": frame.index, "classes": classes})
        rows = [[guess.label, f"{guess.confidence:.4f}"] for guess in guesses]
        return f"{frame.title}\n{table(rows, '<>', '  ')}"

    feed, status = Feed(list(sources)), 0
    workers = 0 if feed.may_be_live else detector.engine.workers
    for result in progress(ordered_map(describe, feed, workers), feed.length):
        if isinstance(result, DarknetError):
            report(result)
            status = 1
        else:
            say(result)
    sys.exit(status)
