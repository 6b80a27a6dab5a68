"""Run the benchmark's tables, by default all, and write them and a chart into docs/.

tools/bench [frame] [forward] [commands] [starts] [untuned] [precision] [training]
            [tracking] [serving] [endurance]
"""

import compileall
import logging
import re
import sys
import warnings

import numpy as np

from benchmark import at_work, processors
from benchmark.models import ROOT
from benchmark.processors import LABELS, WIDTHS, held_to
from benchmark.tables import TABLES, speedups
from darknet_py.charts import chart

DOCS = ROOT / "docs"


def markdown(table):
    lines = []
    for width in WIDTHS:
        with held_to(width):
            heading, *rows = table(width)
        lines += [[LABELS.get(width, width) * (n == 0), *row] for n, row in enumerate(rows)]
    heading = ["", "", *heading]
    rows = [heading, ["---"] * len(heading), *lines]
    return "\n".join("| " + " | ".join(row) + " |" for row in rows)


def publish(name, content):
    page, place = DOCS / "performance.md", rf"(?s)(<!-- {name} -->\n).*?(<!-- end -->)"
    page.write_text(re.sub(place, rf"\g<1>{content}\n\2", page.read_text(), count=1))
    print(content, end="\n\n", flush=True)


def draw():
    labels, thickness = list(speedups[WIDTHS[0]]), 0.8 / len(speedups)
    places = -np.arange(len(labels))
    with chart(DOCS / "speed.png") as axes:
        for n, (width, ratios) in enumerate(speedups.items()):
            bars = axes.barh(
                places - n * thickness, ratios.values(), thickness, label=LABELS.get(width)
            )
            axes.bar_label(bars, fmt="%.1fx", padding=3, fontsize=7)
        axes.set_yticks(places - 0.4 + thickness / 2, labels)
        axes.axvline(1, color="black", linewidth=1)
        axes.set_xlabel("a frame to detections in float32, times OpenCV 4.14's speed")
        axes.legend()


warnings.simplefilter("ignore")
logging.getLogger("torch.onnx").setLevel(logging.ERROR)
compileall.compile_dir(ROOT / "darknet_py", quiet=1)  # as an installed package is
tables = [*TABLES, *at_work.TABLES]
chosen = sys.argv[1:] or [table.__name__ for table in tables]
publish("machine", processors.describe())
for table in tables:
    if table.__name__ in chosen:
        publish(table.__name__, markdown(table))
if {"frame", "untuned"} <= set(chosen):
    draw()
