from __future__ import annotations

from pathlib import Path

import click

from darknet_py import zoo
from darknet_py.cli.options import PATH, Size, check_output, force_option, size_option
from darknet_py.cli.terminal import note
from darknet_py.datasets.opening import open_dataset
from darknet_py.errors import DarknetError
from darknet_py.formats.files import write_file
from darknet_py.formats.names import read_names
from darknet_py.training.recipe import new_cfg


@click.command("new")
@click.argument("base")
@click.option("--names", type=PATH, required=True, help="Your class names, one to a line.")
@click.option("-o", "--out", type=PATH, required=True, help="The cfg to write.")
@size_option
@click.option("--anchors", type=PATH, metavar="DATASET", help="Fit the anchors to these labels.")
@force_option
def command(
    base: str, names: Path, out: Path, size: Size, anchors: Path | None, force: bool
) -> None:
    """Write a cfg for your own classes.

    BASE is a cfg file, or the name of a bundled network.

    \b
    Example:
      darknet-py new yolov4-tiny --names obj.names -o cells.cfg
    """
    source, labels = zoo.cfg_path(base), read_names(names)
    check_output(out, filter(None, [source, names, anchors]), force)
    if not labels or "" in labels:
        raise DarknetError(
            f"{names}:{[*labels, ''].index('') + 1}: is blank. Put one name on each line."
        )
    samples = open_dataset(anchors, labels, training=True) if anchors else ()
    write_file(out, new_cfg(source, len(labels), *size, samples=samples))
    note(f"Wrote {out}, with classes={len(labels)}. Next: darknet-py train --help")
