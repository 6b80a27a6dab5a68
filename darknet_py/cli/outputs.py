"""The options of `detect` that say where results go, and the writers that they stand for."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

import click

from darknet_py.cli.options import PATH, check_output, force_option, grouped, json_option
from darknet_py.cli.terminal import note, plural, say, table
from darknet_py.formats.files import AnyPath
from darknet_py.outputs import records
from darknet_py.outputs.labels import Labels
from darknet_py.outputs.pictures import Annotated, Crops
from darknet_py.outputs.viewer import Viewer
from darknet_py.outputs.writer import Commit, Folder, Writer
from darknet_py.results.detections import Detections
from darknet_py.sources.feed import Feed, Frame

DEFAULT_FOLDER = Path("predictions")
out_option = click.option(
    "--out", type=PATH, help=f"The folder to save in.  [default: {DEFAULT_FOLDER}]"
)


class Printer(Writer):
    def __init__(self, as_json: bool) -> None:
        self.as_json = as_json
        self.file = sys.stdout  # as it is now: a cluster diverts it, to keep Ray's notes out

    def stage(self, frame: Frame, found: Detections) -> Commit:
        text = json.dumps(found.to_dict()) if self.as_json else self._table(frame, found)
        return lambda: say(text, self.file)

    def _table(self, frame: Frame, found: Detections) -> str:
        title = f"{frame.title} ({found.width}x{found.height}): {plural(len(found), 'object')}"
        rows = [
            [label, f"{score:.3f}", *map(round, box)]
            for label, score, box in zip(
                found.labels, found.confidence, found.xyxy.tolist(), strict=True
            )
        ]
        heading = ["label", "confidence", "left", "top", "right", "bottom"]
        return f"{title}\n{table([heading, *rows], '<>>>>>', '  ')}" if rows else title


def _report_saved(annotated: Annotated) -> None:
    if annotated.count:
        note(f"Saved {plural(annotated.count, 'file')} in {annotated.folder.path}")


@dataclass(frozen=True)
class Outputs:
    out: Path | None = None
    no_save: bool = False
    as_json: bool = False
    show: bool = False
    jsonl: Path | None = None
    csv: Path | None = None
    darknet_json: Path | None = None
    coco_json: Path | None = None
    labels: Path | None = None
    crops: Path | None = None
    resume: bool = False
    force: bool = False

    def __post_init__(self) -> None:
        if self.resume and not self.jsonl:
            raise click.UsageError("--resume needs --jsonl FILE, which says what is done already.")
        named = [path.resolve() for path in (self.jsonl, *self._other_records.values()) if path]
        if len(set(named)) < len(named):
            raise click.UsageError("Give each result file a name of its own.")

    @property
    def _other_records(self) -> dict[Callable[[Path], records.RecordFile], Path]:
        paths: dict[Callable[[Path], records.RecordFile], Path | None] = {
            records.Csv: self.csv,
            records.DarknetJson: self.darknet_json,
            records.CocoJson: self.coco_json,
        }
        return {kind: path for kind, path in paths.items() if path}

    @property
    def folders(self) -> list[Path]:
        """The folders that receive pictures, and that a scan must therefore skip."""
        return [self.out or DEFAULT_FOLDER, *filter(None, [self.crops])]

    @property
    def draws(self) -> bool:
        """Whether any writer has slow work to do for each picture."""
        return not self.no_save or self.show or self.crops is not None

    def open(
        self, stack: ExitStack, feed: Feed, names: Sequence[str], inputs: Sequence[AnyPath]
    ) -> list[Writer]:
        """Open the writers. When resuming, also take the pictures that are done out of the feed."""
        sources = [entry.source for entry in feed.known]
        resuming = self.resume and self.jsonl is not None and self.jsonl.exists()
        for path in filter(None, [self.jsonl, *self._other_records.values()]):
            check_output(path, [*inputs, *sources], self.force or resuming, " or --resume")
        writers: list[Writer] = [Printer(self.as_json)]
        if not self.no_save:
            annotated = Annotated(Folder(self.folders[0], sources), record_live=bool(self.out))
            writers.append(annotated)
            stack.callback(_report_saved, annotated)
        if self.crops:
            writers.append(Crops(Folder(self.crops, sources)))
        if self.labels:
            writers.append(Labels(self.labels))
        window = [stack.enter_context(closing(Viewer()))] if self.show else []
        for writer in writers:
            stack.callback(writer.close)
        # The window comes last, so that the picture at which it is closed is still written.
        return [*writers, *self._open_records(stack, feed, names, resuming), *window]

    def _open_records(
        self, stack: ExitStack, feed: Feed, names: Sequence[str], resuming: bool
    ) -> list[Writer]:
        done, kept_bytes = set(), 0
        if self.jsonl and resuming:
            if any(not isinstance(entry, Frame) for entry in feed.known):
                raise click.UsageError("--resume works on pictures, not on videos or cameras.")
            for found, end in records.read_journal(self.jsonl, names):
                done.add(found.source)
                kept_bytes = end
            feed.drop_pictures(done)
            note(f"Resuming after {plural(len(done), 'picture')}.")
        files = [
            stack.enter_context(closing(kind(path))) for kind, path in self._other_records.items()
        ]
        if self.jsonl is None:
            return [*files]
        for found, _ in records.read_journal(self.jsonl, names) if done and files else ():
            for file in files:
                file.add(found)
        # The journal follows the files, so that all else is written for each picture that it lists.
        return [*files, stack.enter_context(closing(records.JsonLines(self.jsonl, kept_bytes)))]


output_options = grouped(
    "outputs",
    Outputs,
    [
        out_option,
        click.option("--no-save", is_flag=True, help="Save no annotated pictures or videos."),
        json_option,
        click.option("--show", is_flag=True, help="Show results in a window. q closes it."),
        click.option("--jsonl", type=PATH, help="Write the records of --json to this file."),
        click.option("--csv", type=PATH, help="Write one row for each object."),
        click.option("--darknet-json", type=PATH, help="Write Darknet's result.json."),
        click.option("--coco-json", type=PATH, help="Write COCO results."),
        click.option("--labels", type=PATH, help="Write YOLO label files into this folder."),
        click.option("--crops", type=PATH, help="Write each object's picture into this folder."),
        click.option("--resume", is_flag=True, help="Skip the pictures that --jsonl has already."),
        force_option,
    ],
)
