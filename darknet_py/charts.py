"""Charts of scores and of training."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from darknet_py.extras import require
from darknet_py.formats.files import AnyPath, replacing
from darknet_py.scoring.curves import RECALLS
from darknet_py.scoring.scores import Scores

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CLASSES_NAMED = 10


@contextmanager
def chart(path: AnyPath, mark: str = "") -> Iterator[Axes]:
    """Yield axes, and save them when the block ends."""
    figure = require("matplotlib.figure").Figure(figsize=(8, 4.8), layout="constrained")
    axes = figure.subplots()
    axes.grid(alpha=0.25)
    axes.set_axisbelow(True)
    yield axes
    with replacing(path) as scratch:
        figure.savefig(scratch, dpi=110, metadata={"Title": mark})


def plot_precision_recall(scores: Scores, path: AnyPath, mark: str) -> None:
    present = sorted((one for one in scores.classes if one.objects), key=lambda one: -one.objects)
    with chart(path, mark) as axes:
        for one in present[_CLASSES_NAMED:]:
            axes.plot(RECALLS, one.precision, color="0.85", linewidth=0.6)
        for one in present[:_CLASSES_NAMED]:
            name = one.label[:24].replace("$", r"\$")
            axes.plot(
                RECALLS,
                one.precision,
                linewidth=1.2,
                label=f"{one.class_id} {name}: {one.ap50:.3f}",
            )
        mean = [
            sum(column) / len(column)
            for column in zip(*(one.precision for one in present), strict=True)
        ]
        axes.plot(RECALLS, mean, color="black", linewidth=2.5, label=f"all: {scores.ap50:.3f}")
        axes.set(xlabel="recall", ylabel="precision at IoU 0.5", xlim=(0, 1), ylim=(0, 1.02))
        axes.legend(title="AP50", loc="upper left", bbox_to_anchor=(1, 1))


def plot_training(losses: Sequence[float], ap50s: Sequence[float | None], path: AnyPath) -> None:
    """Chart the loss of each epoch, and the AP50 of those that were validated."""
    with chart(path) as axes:
        axes.plot(range(1, len(losses) + 1), losses, ".-", color="C0")
        axes.set(xlabel="epoch", yscale="log")
        axes.set_ylabel("training loss", color="C0")
        if scored := [(epoch, ap) for epoch, ap in enumerate(ap50s, 1) if ap is not None]:
            right = axes.twinx()
            right.plot(*zip(*scored, strict=True), ".-", color="C1")
            right.set_ylim(0, 1)
            right.set_ylabel("validation AP50", color="C1")
