"""Fills the report's template."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from darknet_py import __version__
from darknet_py.formats.files import AnyPath, write_file
from darknet_py.formats.marks import read_mark
from darknet_py.report.figures import Figure, figure, suspects, worst_pictures
from darknet_py.scoring.curves import RECALLS
from darknet_py.scoring.mistakes import Kind, Mistake
from darknet_py.scoring.scores import Scores, confusion_table
from darknet_py.threads import ordered_map, usable_cores

_CLASS_ROWS, _CURVES, _MATRIX_CLASSES = 200, 8, 24
_MARK = "darknet-py:" + "0" * 16  # in the form of a result's mark


def is_report(path: AnyPath) -> bool:
    return read_mark(path) == _MARK


def write_report(path: AnyPath, scores: Scores, about: Mapping[str, str]) -> None:
    """`about` says what was scored: the weights, the data set and so on."""
    import jinja2

    template = jinja2.Template(
        Path(__file__).with_name("page.html").read_text("utf-8"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    folders = {os.path.dirname(os.path.abspath(one.picture.sample.path)) for one in scores.mistakes}
    folder = os.path.commonpath(folders or ["."])

    def figures(groups: Iterable[Sequence[Mistake]], cropped: bool) -> list[Figure]:
        return list(
            ordered_map(lambda own: figure(own, scores, folder, cropped), groups, usable_cores())
        )

    seen = [one for one in scores.chosen if one.objects or one.fp]
    weakest = sorted(seen, key=lambda one: 2 if one.ap50 is None else one.ap50)
    present = [one for one in weakest if one.objects]
    by_conf = [scores.sweep.at(conf) for conf in RECALLS.tolist()]
    by_conf = [one for one in by_conf if one.recall]  # precision means nothing past the last one
    page = template.render(
        mark=_MARK,
        version=__version__,
        about=about,
        scores=scores,
        rows=weakest[:_CLASS_ROWS],
        rows_left=len(weakest[_CLASS_ROWS:]),
        kinds=list(Kind),
        by_kind=Counter(one.kind for one in scores.mistakes),
        by_class=Counter((one.class_id, one.kind) for one in scores.mistakes),
        mean_curve=np.mean([one.precision for one in present] or [[0.0] * len(RECALLS)], axis=0),
        curves=present[:_CURVES],
        sweeps={x: [getattr(one, x) for one in by_conf] for x in ("precision", "recall", "f1")},
        matrix=confusion_table(scores, _MATRIX_CLASSES),
        suspects=figures([[one] for one in suspects(scores)], cropped=True),
        worst={kind: figures(worst_pictures(scores, kind), cropped=False) for kind in Kind},
    )
    write_file(path, page.encode(errors="replace"))
