from __future__ import annotations

import json
from dataclasses import asdict, replace
from pathlib import Path

import click

from darknet_py.charts import plot_precision_recall
from darknet_py.cli.options import (
    PATH,
    Model,
    batch_option,
    detection_settings,
    json_option,
    running_model,
)
from darknet_py.cli.outputs import DEFAULT_FOLDER, out_option
from darknet_py.cli.terminal import note, progress, say, table
from darknet_py.datasets.opening import open_dataset
from darknet_py.detection.settings import Settings
from darknet_py.formats.marks import mark_of
from darknet_py.formats.names import DataFile
from darknet_py.outputs.writer import Folder
from darknet_py.scoring import EVAL_CONF, Scores, score


@click.command("eval")
@click.argument("dataset", type=PATH)
@running_model
@click.option("--images", type=PATH, help="The folder of a COCO file's pictures.")
@detection_settings(EVAL_CONF)
@batch_option
@out_option
@click.option("--no-save", is_flag=True, help="Save no chart of precision and recall.")
@json_option
def command(
    dataset: Path,
    model: Model,
    images: Path | None,
    settings: Settings,
    batch: int | None,
    out: Path | None,
    no_save: bool,
    as_json: bool,
) -> None:
    """Score a detector on labelled pictures.

    DATASET is a .data file, a list of pictures, a folder with YOLO labels, or COCO JSON.

    \b
    Example:
      darknet-py eval --cfg pets.cfg --weights pets.weights obj.data
    """
    if dataset.suffix.lower() == ".data" and not (model.names or model.data):
        model = replace(model, data=dataset if DataFile.read(dataset).has("names") else None)
    detector = model.detector()
    detector.network.require_heads()
    samples = open_dataset(
        dataset, detector.names, images, skip=[DEFAULT_FOLDER, out or DEFAULT_FOLDER]
    )
    if (wanted := settings.class_ids(detector.names)) is not None:
        samples = [sample.only(wanted) for sample in samples]
    results = detector.stream([sample.frame for sample in samples], batch=batch, **asdict(settings))
    scores = score(samples, progress(results, len(samples)))
    say(json.dumps(asdict(scores)) if as_json else _describe(scores))
    if not no_save:
        mark = mark_of(str(dataset))
        path = Folder(out or DEFAULT_FOLDER, [s.path for s in samples]).claim(
            "precision-recall", ".png", mark
        )
        plot_precision_recall(scores, path, mark)
        note(f"Saved {path}")


def _describe(scores: Scores) -> str:
    def row(label: str, objects: int, *values: float | None) -> list[object]:
        return [label, objects, *("-" if value is None else f"{value:.4f}" for value in values)]

    rows = [row(c.label, c.objects, c.ap, c.ap50, c.darknet_ap50) for c in scores.classes]
    total = row(
        "all", sum(c.objects for c in scores.classes), scores.ap, scores.ap50, scores.darknet_map50
    )
    best = scores.best_threshold
    return (
        table([["class", "objects", "AP", "AP50", "Darknet AP50"], *rows, total], "<>>>>")
        + f"\n\nOn {scores.pictures:,} pictures, F1 is best at --conf {best.conf:.3f}: "
        f"{best.f1:.3f}, with precision {best.precision:.3f} and recall {best.recall:.3f}."
    )
