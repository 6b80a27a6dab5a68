from __future__ import annotations

import sys
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress

import click

from darknet_py.cli.options import Model, batch_option, detection_settings, running_model
from darknet_py.cli.outputs import Outputs, output_options
from darknet_py.cli.terminal import progress, report
from darknet_py.detection.settings import Settings
from darknet_py.errors import DarknetError
from darknet_py.results.detections import Detections
from darknet_py.results.media import WindowClosed
from darknet_py.results.writer import Commit
from darknet_py.sources.feed import Feed, Frame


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
    if ray is None:
        runner = model.detector()
    else:
        from darknet_py.cluster import Cluster

        runner = Cluster(ray, *model.load(), model.runtime)  # type: ignore[assignment]
    runner.network.require_heads()
    settings.class_ids(runner.names)
    feed, status = Feed(list(sources), skip=outputs.folders), 0
    with suppress(WindowClosed), ExitStack() as stack:
        writers = outputs.open(stack, feed, runner.names, [*model.inputs, *sources])

        def stage(frame: Frame, found: Detections) -> list[Commit]:
            return [writer.stage(frame, found) for writer in writers]

        results = stack.enter_context(closing(runner.run(feed, settings, stage, batch)))
        for result in progress(results, feed.length):
            if isinstance(result, DarknetError):
                report(result)
                status = 1
            else:
                for commit in result:
                    commit()
    return status
