from __future__ import annotations

import hashlib
import os
import sys
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import asdict, replace
from functools import partial

import click

from darknet_py.cli.options import Model, batch_option, detection_settings, grouped, running_model
from darknet_py.cli.outputs import Outputs, output_options
from darknet_py.cli.terminal import Failures, progress
from darknet_py.counting.watching import Watch, Watcher
from darknet_py.detection.examining import LocalSearcher, Searcher
from darknet_py.detection.loop import run_frames
from darknet_py.detection.settings import Settings
from darknet_py.errors import BadResult, reading, without_errors
from darknet_py.formats.files import AnyPath
from darknet_py.outputs.viewer import Viewer, ViewerClosed
from darknet_py.outputs.writer import Commit
from darknet_py.results.detections import Detections
from darknet_py.sources.feed import Feed
from darknet_py.sources.frames import Frame
from darknet_py.threads import usable_cores
from darknet_py.zones import Line, Region

_MOST_FINISHERS = 8  # each holds a few pictures

watch_options = grouped(
    "watch",
    Watch,
    [
        click.option(
            "--region",
            "regions",
            metavar="X,Y,X,Y,...",
            multiple=True,
            callback=lambda _, __, given: Region.several(given),
            help="Keep boxes whose centre is in this rectangle or polygon.",
        ),
        click.option("--track", is_flag=True, help="Give each object in a video an id."),
        click.option(
            "--line",
            "lines",
            metavar="X,Y,X,Y",
            multiple=True,
            callback=lambda _, __, given: Line.several(given),
            help="Track, and count the crossings of this line.",
        ),
    ],
)


@click.command("detect")
@click.argument("sources", metavar="SOURCE...", nargs=-1, required=True)
@running_model
@detection_settings(Settings.conf)
@click.option(
    "--every", type=click.IntRange(1), default=1, metavar="N", help="Process one frame in N."
)
@watch_options
@batch_option
@click.option("--ray", metavar="ADDRESS", help="Spread the images over this Ray cluster.")
@output_options
def command(
    sources: Sequence[str],
    model: Model,
    settings: Settings,
    every: int,
    watch: Watch,
    batch: int | None,
    ray: str | None,
    outputs: Outputs,
) -> None:
    """Find objects in images and videos.

    A SOURCE is an image, a folder, a glob, a .txt list, a video, a camera's number or a URL.
    - reads a list from standard input.

    \b
    Examples:
      darknet-py detect --cfg yolov3.cfg --weights yolov3.weights img.jpg
      darknet-py detect --model yolov4-tiny photos/ --no-save --csv found.csv
      darknet-py detect --model yolov4-tiny traffic.mp4 --line 0,300,1280,300
    """
    sys.exit(detect(sources, model, settings, outputs, watch, every, batch, ray))


def detect(
    sources: Sequence[str],
    model: Model,
    settings: Settings,
    outputs: Outputs,
    watch: Watch,
    every: int = 1,
    batch: int | None = None,
    ray: str | None = None,
) -> int:
    """Run the command, and return its exit status."""
    failures = Failures()
    with suppress(ViewerClosed), ExitStack() as stack:
        # First of all: on Linux, OpenCV hangs if it opens its first window after PyAV is loaded.
        window = [stack.enter_context(closing(Viewer()))] if outputs.show else []
        watcher = Watcher(watch, settings.conf, outputs.style)
        searcher = _searcher(model, ray)
        settings.check(searcher.network, searcher.names)
        feed = Feed.of_arguments(sources, outputs.folders, every)
        inputs: list[AnyPath] = [*model.inputs, *sources]
        recipe = partial(_recipe, model, searcher, settings, watch, every)
        # The window comes last, so that the picture at which it is closed is still written.
        writers = [
            *stack.enter_context(outputs.open(feed, searcher.names, inputs, recipe, watch.lines)),
            *window,
        ]

        def stage(frame: Frame, found: Detections) -> list[Commit]:
            return [writer.stage(frame, found) for writer in writers]

        searched = replace(settings, conf=watch.threshold(settings.conf))
        examiner = stack.enter_context(searcher.searching(feed, searched, batch))
        finishers = min(model.threads or usable_cores(), _MOST_FINISHERS) * outputs.draws
        results = stack.enter_context(
            closing(run_frames(feed, examiner, stage, in_order=watcher, finishers=finishers))
        )
        for commits in without_errors(progress(results, feed.length), failures.report):
            try:
                for commit in commits:
                    commit()
            except BadResult as error:
                failures.report(error)
    return failures.status


def _recipe(
    model: Model, searcher: Searcher, settings: Settings, watch: Watch, every: int
) -> dict[str, object]:
    """All that decides a run's results."""
    weights, digest = model.files()[1] or "", hashlib.sha256()
    with reading(weights), open(weights, "rb") as file:
        while block := file.read(2**20):
            digest.update(block)
    texts = {"cfg or --size": searcher.network.to_cfg(), "names": "\n".join(searcher.names)}
    classes = settings.class_ids(searcher.names)
    chosen = asdict(settings) | {
        "classes": None if classes is None else sorted(set(classes.tolist())),
        "precision": model.precision,
        "every": every,
        "region": [region.corners for region in watch.regions],
        "track": watch.tracks,
    }
    return {
        "weights": digest.hexdigest(),
        **{key: hashlib.sha256(os.fsencode(text)).hexdigest() for key, text in texts.items()},
        **{f"--{key.replace('_', '-')}": value for key, value in chosen.items()},
    }


def _searcher(model: Model, ray: str | None) -> Searcher:
    if ray is None:
        detector = model.detector()
        return LocalSearcher(detector.engine, detector.names)
    from darknet_py.cluster import Cluster

    return Cluster(ray, *model.load(), model.runtime())
