from __future__ import annotations

import sys
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress

import click

from darknet_py.cli.options import Model, batch_option, detection_settings, running_model
from darknet_py.cli.outputs import Outputs, output_options
from darknet_py.cli.terminal import Failures, progress
from darknet_py.detection.examining import LocalSearcher, Searcher
from darknet_py.detection.loop import run_frames, without_errors
from darknet_py.detection.settings import Settings
from darknet_py.outputs.viewer import ViewerClosed
from darknet_py.outputs.writer import Commit
from darknet_py.results.detections import Detections
from darknet_py.sources.feed import Feed, Frame
from darknet_py.threads import usable_cores

_MOST_FINISHERS = 8  # each holds a few pictures


@click.command("detect")
@click.argument("sources", metavar="SOURCE...", nargs=-1, required=True)
@running_model
@detection_settings(Settings.conf)
@batch_option
@click.option("--ray", metavar="ADDRESS", help="Spread the pictures over this Ray cluster.")
@output_options
def command(
    sources: Sequence[str],
    model: Model,
    settings: Settings,
    batch: int | None,
    ray: str | None,
    outputs: Outputs,
) -> None:
    """Find objects in pictures and videos.

    A SOURCE is a picture, a folder, a glob, a .txt list, a video, a camera's number or a URL.

    \b
    Examples:
      darknet-py detect --cfg yolov3.cfg --weights yolov3.weights img.jpg
      darknet-py detect --model yolov4-tiny photos/ --no-save --csv found.csv
    """
    sys.exit(detect(sources, model, settings, outputs, batch, ray))


def detect(
    sources: Sequence[str],
    model: Model,
    settings: Settings,
    outputs: Outputs,
    batch: int | None = None,
    ray: str | None = None,
) -> int:
    """Run the command, and return its exit status."""
    searcher = _searcher(model, ray)
    searcher.network.require_heads()
    settings.class_ids(searcher.names)
    feed, failures = Feed(list(sources), skip=outputs.folders), Failures()
    with suppress(ViewerClosed), ExitStack() as stack:
        writers = outputs.open(stack, feed, searcher.names, [*model.inputs, *sources])

        def stage(frame: Frame, found: Detections) -> list[Commit]:
            return [writer.stage(frame, found) for writer in writers]

        examiner = stack.enter_context(searcher.searching(feed, settings, batch))
        finishers = min(model.threads or usable_cores(), _MOST_FINISHERS) * outputs.draws
        results = stack.enter_context(
            closing(run_frames(feed, examiner, stage, finishers=finishers))
        )
        for commits in without_errors(progress(results, feed.length), failures.report):
            for commit in commits:
                commit()
    return failures.status


def _searcher(model: Model, ray: str | None) -> Searcher:
    if ray is None:
        detector = model.detector()
        return LocalSearcher(detector.engine, detector.names)
    from darknet_py.cluster import Cluster

    return Cluster(ray, *model.load(), model.runtime())
