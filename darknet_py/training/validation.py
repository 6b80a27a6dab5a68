"""Scoring a model that is still learning."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
import torch

from darknet_py.datasets.sample import Sample
from darknet_py.detection.detector import Detector
from darknet_py.errors import DarknetError, TooManyCandidates, warn
from darknet_py.network import Network
from darknet_py.results.detections import Detections
from darknet_py.scoring.scores import EVAL_CONF, Scores, score
from darknet_py.weights import Weights


def validate(
    network: Network,
    weights: Weights,
    names: Sequence[str],
    samples: Sequence[Sample],
    device: torch.device,
) -> Scores:
    """A young model may fire everywhere in a picture, which then counts as finding nothing."""
    detector = Detector(network, weights, names, device=str(device))
    nothing = Detections(
        np.empty((0, 4), np.float32), np.empty(0, np.float32), np.empty(0, np.intp), names, 1, 1
    )
    skipped: list[Detections] = []

    def skip(error: DarknetError) -> None:
        if not isinstance(error, TooManyCandidates):
            raise error
        warn("The model fires everywhere in some validation images. Their objects count as missed.")
        skipped.append(nothing)

    def results() -> Iterator[Detections]:
        for found in detector.stream([one.frame for one in samples], EVAL_CONF, on_error=skip):
            yield from [*skipped, found]
            skipped.clear()
        yield from skipped

    return score(samples, results(), names)
