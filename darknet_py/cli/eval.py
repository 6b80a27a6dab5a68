from __future__ import annotations

import json
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import click

from darknet_py.charts import plot_precision_recall
from darknet_py.cli.options import (
    PATH,
    Model,
    batch_option,
    check_output,
    detection_settings,
    force_option,
    images_option,
    json_option,
    running_model,
)
from darknet_py.cli.outputs import out_option
from darknet_py.cli.terminal import note, progress, say, table
from darknet_py.datasets.opening import DataSet
from darknet_py.datasets.splitting import summary
from darknet_py.detection.settings import Settings
from darknet_py.errors import DarknetError, plural
from darknet_py.evaluation import Exam
from darknet_py.extras import require
from darknet_py.formats.marks import mark_of
from darknet_py.loading import is_other_than_coco
from darknet_py.outputs.writer import DEFAULT_FOLDER, Folder
from darknet_py.report.page import is_report, write_report
from darknet_py.scoring.scores import EVAL_CONF, MATCH_IOU, Scores, confusion_table

_MATRIX_CLASSES = 10


@click.command("eval")
@click.argument("dataset", type=PATH)
@running_model
@click.option(
    "--split", type=click.Choice(["train", "valid", "test"]), help="[default: valid, if it has one]"
)
@images_option
@detection_settings(EVAL_CONF)
@click.option(
    "--match-iou",
    default=MATCH_IOU,
    show_default=True,
    metavar="0..1",
    help="The overlap at which a detection counts as true.",
)
@batch_option
@click.option("--report", type=PATH, help="Write an HTML page that shows the mistakes.")
@force_option
@out_option
@click.option("--no-save", is_flag=True, help="Save no chart of precision and recall.")
@json_option
def command(
    dataset: Path,
    model: Model,
    split: str | None,
    images: Path | None,
    settings: Settings,
    match_iou: float,
    batch: int | None,
    report: Path | None,
    force: bool,
    out: Path | None,
    no_save: bool,
    as_json: bool,
) -> None:
    """Score a detector on labelled images.

    DATASET is a data.yaml, a .data file, a list of images, COCO JSON, or a folder: one with YOLO
    or Pascal VOC labels, or a labelling tool's export.

    \b
    Example:
      darknet-py eval --cfg pets.cfg --weights pets.weights data.yaml --report pets.html
    """
    if report:
        check_output(report, [dataset, *model.inputs], force or is_report(report))
    if not no_save:
        require("matplotlib")
    data = DataSet(dataset, images, skip=[DEFAULT_FOLDER, out or DEFAULT_FOLDER])
    exam = Exam.of(_named(model, data).detector(), data, split, settings, match_iou)
    note(summary(exam.title, exam.samples, exam.names))
    scores = exam.run(batch, lambda results: progress(results, len(exam.samples)))
    say(json.dumps(scores.to_dict()) if as_json else _describe(scores))
    if report:
        write_report(report, scores, exam.about)
        note(f"Saved {report}")
    if not no_save:
        mark = mark_of(str(dataset))
        folder = Folder(out or DEFAULT_FOLDER, [sample.path for sample in exam.samples])
        path = folder.claim("precision-recall", ".png", mark)
        plot_precision_recall(scores, path, mark)
        note(f"Saved {path}")


def _named(model: Model, data: DataSet) -> Model:
    """A cfg of 80 classes without names would get COCO's, but the data set knows better."""
    if model.cfg and not model.names:
        with suppress(DarknetError):  # each fault is reported in its own turn
            if is_other_than_coco(model.cfg, data.listed_names):
                return replace(model, names=data.path)
    return model


def _describe(scores: Scores) -> str:
    def row(label: str, objects: int, aps: list[float | None], counts: list[int]) -> list[object]:
        return [label, objects, *("-" if ap is None else f"{ap:.4f}" for ap in aps), *counts]

    chosen, best = scores.chosen, scores.best_threshold
    objects, *totals = (
        sum(getattr(one, count) for one in chosen) for count in ("objects", "tp", "fp", "fn")
    )
    rows: list[list[object]] = [
        ["class", "objects", "AP", "AP50", "Darknet AP50", "true", "false", "missed"],
        *(
            row(c.label, c.objects, [c.ap, c.ap50, c.darknet_ap50], [c.tp, c.fp, c.fn])
            for c in chosen
        ),
        row("all", objects, [scores.ap, scores.ap50, scores.darknet_map50], totals),
    ]
    labels, cells = confusion_table(scores, _MATRIX_CLASSES)
    labels = [label[:12] for label in labels]
    matrix = [[label, *counts] for label, counts in zip(labels, cells, strict=True)]
    return (
        table(rows, "<>>>>>>>")
        + f"\n\nOn {plural(scores.pictures, 'image')}, F1 is best at --conf {best.conf:.3f}: "
        f"{best.f1:.3f}, with precision {best.precision:.3f} and recall {best.recall:.3f}.\n"
        f"The counts are for that threshold and an IoU of {scores.match_iou:g}.\n\n"
        + table([["truth \\ prediction", *labels], *matrix], "<" + ">" * len(labels), "  ")
    )
