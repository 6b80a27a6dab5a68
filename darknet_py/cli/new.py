from __future__ import annotations

from pathlib import Path

import click

from darknet_py import zoo
from darknet_py.cli.options import (
    PATH,
    Size,
    check_output,
    force_option,
    images_option,
    size_option,
)
from darknet_py.cli.terminal import note
from darknet_py.datasets.opening import DataSet, read_class_names
from darknet_py.datasets.splitting import read_split, training_split
from darknet_py.errors import DarknetError
from darknet_py.formats.files import write_file
from darknet_py.parsing import parse_cfg
from darknet_py.training.anchors import box_sizes, describe_fit, with_fitted_anchors
from darknet_py.training.recipe import cfg_text


@click.command("new")
@click.argument("base")
@click.option(
    "--names", type=PATH, required=True, help="Your class names, one to a line, or a data set."
)
@click.option("-o", "--out", type=PATH, required=True, help="The cfg to write.")
@size_option
@click.option("--anchors", type=PATH, metavar="DATASET", help="Fit the anchors to these labels.")
@images_option
@force_option
def command(
    base: str,
    names: Path,
    out: Path,
    size: Size,
    anchors: Path | None,
    images: Path | None,
    force: bool,
) -> None:
    """Write a cfg for your own classes.

    BASE is a cfg file, or the name of a bundled network.

    \b
    Example:
      darknet-py new yolov4-tiny --names data.yaml -o cells.cfg
    """
    source, labels = zoo.cfg_path(base), read_class_names(names)
    check_output(out, filter(None, [source, names, anchors]), force)
    if not labels or "" in labels:
        raise DarknetError(
            f"{names}:{[*labels, ''].index('') + 1}: is blank. Put one name on each line."
        )
    network = parse_cfg(source).resized(*size).with_classes(len(labels))
    if anchors:
        dataset = DataSet(anchors, images)
        sizes = box_sizes(network, read_split(dataset, training_split(dataset), labels))
        before, network = network, with_fitted_anchors(network, sizes)
        note(describe_fit(before, network, sizes))
    write_file(out, cfg_text(network))
    note(f"Wrote {out}, with classes={len(labels)}. Next: darknet-py train --help")
