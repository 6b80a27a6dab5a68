"""Training from Python."""

from __future__ import annotations

import sys
from pathlib import Path

from tqdm import tqdm

from darknet_py.errors import checking_keywords
from darknet_py.formats.files import AnyPath
from darknet_py.training.job import Job
from darknet_py.training.loop import run_job
from darknet_py.training.run import Run


@checking_keywords
def train(
    *,
    data: AnyPath,
    out: AnyPath,
    model: str | None = None,
    cfg: AnyPath | None = None,
    weights: AnyPath | None = None,
    names: AnyPath | None = None,
    images: AnyPath | None = None,
    width: int | None = None,
    height: int | None = None,
    epochs: int | None = None,
    minutes: float | None = None,
    resume: bool = False,
    batch: int | None = None,
    lr: float | None = None,
    freeze: int | None = None,
    device: str = "auto",
    seed: int = 0,
    cache: float = Job.cache,
    verbose: bool = True,
) -> Run:
    """Train a detector as `darknet-py train` does, with that command's options.

    >>> run = train(model="yolov4-tiny", data="data.yaml", out="runs/cells", minutes=5)
    >>> run.ap50, Detector(run.cfg, run.best).detect("photo.jpg")
    """
    job = Job(
        Path(data),
        Path(out),
        _path(cfg),
        model,
        _path(weights),
        _path(names),
        _path(images),
        (width, height),
        epochs,
        minutes,
        resume,
        batch,
        lr,
        freeze,
        device,
        seed,
        cache,
    )
    return run_job(job, (lambda text: tqdm.write(text, sys.stderr)) if verbose else None)


def _path(given: AnyPath | None) -> Path | None:
    return None if given is None else Path(given)
