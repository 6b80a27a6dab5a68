"""Scoring a detector on a data set."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from darknet_py.datasets.opening import DataSet
from darknet_py.datasets.sample import Sample, count_objects
from darknet_py.datasets.splitting import read_split, scoring_split
from darknet_py.detection.detector import Detector
from darknet_py.detection.settings import Classes, Settings
from darknet_py.errors import DarknetError, UsageError, checking_keywords
from darknet_py.formats.files import AnyPath
from darknet_py.loading import numbered_names
from darknet_py.outputs.writer import DEFAULT_FOLDER
from darknet_py.report.page import write_report
from darknet_py.results.detections import Detections
from darknet_py.scoring.scores import EVAL_CONF, MATCH_IOU, Scores, score


@checking_keywords
def evaluate(
    detector: Detector,
    data: AnyPath,
    conf: float = EVAL_CONF,
    iou: float = Settings.iou,
    *,
    split: str | None = None,
    images: AnyPath | None = None,
    match_iou: float = MATCH_IOU,
    report: AnyPath | None = None,
    batch: int | None = None,
    letterbox: bool | None = None,
    classes: Classes = None,
    agnostic_nms: bool = False,
    soft_nms: bool = False,
    clip: bool = True,
    tile: bool = False,
) -> Scores:
    """Score a detector as `darknet-py eval` does, with that command's options.

    >>> scores = evaluate(detector, "data.yaml", report="report.html")
    >>> scores.ap50, scores.ap, scores.confusion
    """
    settings = Settings(conf, iou, letterbox, classes, agnostic_nms, soft_nms, clip, tile)
    exam = Exam.of(
        detector, DataSet(data, images, skip=[DEFAULT_FOLDER]), split, settings, match_iou
    )
    scores = exam.run(batch)
    if report is not None:
        write_report(report, scores, exam.about)
    return scores


def _names_for(detector: Detector, dataset: DataSet) -> Sequence[str]:
    """A model without names takes the data set's in order, unless those are its very numbers."""
    names = detector.names
    if names != numbered_names(len(names)) or len(own := dataset.names()) != len(names):
        return names
    return names if set(own) == set(names) and not dataset.listed_names else own


@dataclass(frozen=True)
class Exam:
    """A detector, and the labelled pictures that it is to be scored on."""

    detector: Detector
    title: str
    samples: list[Sample]
    names: Sequence[str]
    settings: Settings
    match_iou: float

    @classmethod
    def of(
        cls,
        detector: Detector,
        dataset: DataSet,
        split: str | None,
        settings: Settings,
        match_iou: float,
    ) -> Exam:
        detector.network.require_heads()
        if not 0 < match_iou <= 1:
            raise UsageError(f"match_iou is above 0 and at most 1, such as 0.5, not {match_iou}.")
        names, split = _names_for(detector, dataset), split or scoring_split(dataset)
        samples = read_split(dataset, split, names, settings.class_ids(names))
        if not count_objects(samples, len(names)).any():
            raise DarknetError(f"{dataset.path}: has no objects of the classes to be scored.")
        return cls(detector, dataset.title(split), samples, names, settings, match_iou)

    @property
    def about(self) -> dict[str, str]:
        network = self.detector.network
        return {
            "Weights": self.detector.weights_path or "in memory",
            "Network": f"{network.path}, at {network.width}x{network.height}",
            "Data set": self.title,
        }

    def run(
        self,
        batch: int | None = None,
        watched: Callable[[Iterable[Detections]], Iterable[Detections]] = iter,
    ) -> Scores:
        wanted = self.settings.class_ids(self.names)
        options: dict[str, Any] = asdict(self.settings) | {"classes": wanted, "batch": batch}
        results = self.detector.stream([sample.frame for sample in self.samples], **options)
        return score(self.samples, watched(results), self.names, self.match_iou, wanted)
