"""The options of `detect` that say where results go, and the writers that they stand for."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import click

from darknet_py.cli.options import PATH, check_output, force_option, grouped, json_option
from darknet_py.cli.printing import JsonPrinter, TablePrinter
from darknet_py.cli.terminal import note
from darknet_py.errors import plural
from darknet_py.formats.files import AnyPath, holding
from darknet_py.outputs import records
from darknet_py.outputs.counts import CountsFile
from darknet_py.outputs.journal import Journal
from darknet_py.outputs.labels import Labels
from darknet_py.outputs.pictures import Annotated, Crops
from darknet_py.outputs.writer import DEFAULT_FOLDER, Folder, Writer, fitting_name
from darknet_py.results.style import Style
from darknet_py.sources.feed import Feed
from darknet_py.zones import Line

out_option = click.option(
    "--out", type=PATH, help=f"The folder to save in.  [default: {DEFAULT_FOLDER}]"
)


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
    counts: Path | None = None
    hide_labels: bool = False
    line_width: int | None = None
    resume: bool = False
    force: bool = False

    def __post_init__(self) -> None:
        if self.resume and not self.jsonl:
            raise click.UsageError("--resume needs --jsonl FILE, which says what is done already.")
        named = [path.resolve() for path in self._result_files]
        if len(set(named)) < len(named):
            raise click.UsageError("Give each result file a name of its own.")

    @property
    def _other_records(self) -> dict[type[records.RecordFile], Path]:
        paths: dict[type[records.RecordFile], Path | None] = {
            records.Csv: self.csv,
            records.DarknetJson: self.darknet_json,
            records.CocoJson: self.coco_json,
        }
        return {kind: path for kind, path in paths.items() if path}

    @property
    def _result_files(self) -> list[Path]:
        return [path for path in (self.jsonl, self.counts, *self._other_records.values()) if path]

    @property
    def style(self) -> Style:
        return Style(self.hide_labels, self.line_width)

    @property
    def folders(self) -> list[Path]:
        """The folders that receive pictures, and that a scan must therefore skip."""
        return [self.out or DEFAULT_FOLDER, *filter(None, [self.crops])]

    @property
    def draws(self) -> bool:
        """Whether any writer has slow work to do for each picture."""
        return not self.no_save or self.show or bool(self.crops or self.labels)

    @contextmanager
    def open(
        self,
        feed: Feed,
        names: Sequence[str],
        inputs: Sequence[AnyPath],
        recipe: Callable[[], Mapping[str, object]],
        lines: tuple[Line, ...],
    ) -> Iterator[list[Writer]]:
        """Open the writers. When resuming, also take the sources that are done out of the feed."""
        known = feed.known
        sources = [media.source for media in known]
        with ExitStack() as stack:
            journal = Journal(self.jsonl, names, recipe()) if self.jsonl else None
            self._claim_records(stack, feed, journal, [*inputs, *sources])

            def folder(path: Path) -> Folder:
                return Folder(path, (one.source for one in known if not feed.is_own_result(one)))

            writers: list[Writer] = [JsonPrinter() if self.as_json else TablePrinter()]
            if not self.no_save:
                annotated = Annotated(folder(self.folders[0]), record_live=bool(self.out))
                writers.append(annotated)
                stack.callback(_report_saved, annotated)
            if self.crops:
                writers.append(Crops(folder(self.crops)))
            if self.labels:
                writers.append(Labels(self.labels))
            if self.counts:
                writers.append(CountsFile(self.counts, lines, journal.kept() if journal else ()))
            for writer in writers:
                stack.callback(writer.close)
            yield [*writers, *self._open_records(stack, journal)]
        if journal:
            journal.finish()

    def _claim_records(
        self, stack: ExitStack, feed: Feed, journal: Journal | None, inputs: Sequence[AnyPath]
    ) -> None:
        """Hold the result files alone, and check all of them before any is changed."""
        for path in self._result_files:
            check_output(path, inputs, force=True)
            real = Path(os.path.realpath(path))
            lock = real.with_name(fitting_name(f".{real.name}", ".lock"))
            stack.enter_context(holding(lock, f"{path}: another run is writing it. Let that end."))
        if journal and self.resume and journal.path.exists():
            if any(media.is_camera for media in feed.known) or not isinstance(feed.entries, list):
                raise click.UsageError("--resume works on files, not on cameras or a piped list.")
            note(f"Resuming after {plural(journal.resume(feed), 'image')}.")
        elif journal:
            check_output(journal.path, (), self.force, " or --resume")
        readers = {path: kind.reads_as_ours for kind, path in self._other_records.items()}
        readers |= {self.counts: CountsFile.reads_as_ours} if self.counts else {}
        for path, reads_as_ours in readers.items():
            is_ours = journal and journal.wrote(path) and path.is_file() and reads_as_ours(path)
            check_output(
                path, (), self.force or bool(is_ours), "" if self.resume else " or --resume"
            )

    def _open_records(self, stack: ExitStack, journal: Journal | None) -> list[Writer]:
        others = self._other_records
        if journal is None:
            return [stack.enter_context(closing(kind(path))) for kind, path in others.items()]
        lines = stack.enter_context(closing(records.JsonLines(journal.path, journal.kept_bytes)))
        journal.begin([path for path in self._result_files if path != journal.path])
        files = [stack.enter_context(closing(kind(path))) for kind, path in others.items()]
        for found in journal.kept() if files else ():
            for file in files:
                file.add(found)
        # The journal follows the files, so that all else is written for each picture that it lists.
        return [*files, lines]


output_options = grouped(
    "outputs",
    Outputs,
    [
        out_option,
        click.option("--no-save", is_flag=True, help="Save no annotated images or videos."),
        click.option("--hide-labels", is_flag=True, help="Draw the boxes alone."),
        click.option("--line-width", type=click.IntRange(1, 1000), help="Of the boxes, in pixels."),
        json_option,
        click.option("--show", is_flag=True, help="Show results in a window. q closes it."),
        click.option("--jsonl", type=PATH, help="Write the records of --json to this file."),
        click.option("--csv", type=PATH, help="Write one row for each object."),
        click.option("--darknet-json", type=PATH, help="Write Darknet's result.json."),
        click.option("--coco-json", type=PATH, help="Write COCO results."),
        click.option("--labels", type=PATH, help="Write YOLO label files into this folder."),
        click.option("--crops", type=PATH, help="Write each object's image into this folder."),
        click.option("--counts", type=PATH, help="Write the totals by class and by line."),
        click.option("--resume", is_flag=True, help="Skip the sources that --jsonl has already."),
        force_option,
    ],
)
