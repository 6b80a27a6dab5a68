"""The options that several commands share. Each group reaches its command as one value."""

from __future__ import annotations

import dataclasses
import functools
import os
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from darknet_py import zoo
from darknet_py.detection.detector import Detector, calibrated
from darknet_py.detection.settings import Settings
from darknet_py.engines.base import Runtime
from darknet_py.engines.table import ENGINES, PRECISIONS
from darknet_py.errors import DarknetError
from darknet_py.formats.files import AnyPath
from darknet_py.formats.pt import is_pt
from darknet_py.loading import load_model
from darknet_py.network import Network
from darknet_py.weights import Weights

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]
# A bad file is our message to give, with status 1.
PATH = click.Path(readable=False, path_type=Path)
Size = tuple[int, int] | tuple[None, None]


def _parse_size(ctx: click.Context, option: click.Parameter, text: str | None) -> Size:
    if text is None:
        return None, None
    if match := re.fullmatch(r"([1-9]\d{,5})(?:\s*[xX\u00d7*,]\s*([1-9]\d{,5}))?", text.strip()):
        return int(match[1]), int(match[2] or match[1])
    raise click.BadParameter(f"{text!r} is not a size. Give one as 608, or as 640x352.")


def _parse_classes(
    ctx: click.Context, option: click.Parameter, text: str | None
) -> list[str] | None:
    return None if text is None else [item.strip() for item in text.strip(" ,").split(",")]


size_option = click.option(
    "--size",
    metavar="N|WxH",
    callback=_parse_size,
    help="The network's input size, in place of the cfg's.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON instead of a table.")
force_option = click.option("--force", is_flag=True, help="Replace an output file that exists.")
batch_option = click.option(
    "--batch", type=click.IntRange(1, 1024), help="Images at a time.  [default: 1, or 8 on a GPU]"
)
images_option = click.option(
    "--images", type=PATH, help="The images' folder, if it is not with the labels."
)
device_option = click.option(
    "--device", default="auto", show_default=True, help="auto, cpu, cuda, cuda:N or mps."
)


def grouped(name: str, kind: type[Any], options: Sequence[Decorator]) -> Decorator:
    """Add options to a command, and pass their values to it as one dataclass under `name`."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def wrapper(**values: Any) -> Any:
            own = {f.name: values.pop(f.name) for f in dataclasses.fields(kind) if f.name in values}
            return function(**values, **{name: kind(**own)})

        command: Callable[..., Any] = wrapper
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


@dataclass(frozen=True)
class Model:
    """MODEL on the command line, and how to run it."""

    cfg: Path | None
    weights: Path | None
    model: str | None
    names: Path | None
    size: Size
    device: str = "auto"
    engine: str = "auto"
    precision: str = "fp32"
    calibration: Path | None = None
    threads: int | None = None

    def __post_init__(self) -> None:
        has_cfg = self.cfg or (self.weights and is_pt(self.weights))
        if not (self.cfg is None if self.model else has_cfg and self.weights):
            raise click.UsageError(
                "Give either --cfg FILE with --weights FILE, or --weights FILE.pt, or --model NAME."
            )

    @property
    def inputs(self) -> list[Path]:
        return [path for path in (self.cfg, self.weights, self.names) if path]

    def runtime(self) -> Runtime:
        runtime = Runtime(self.engine, self.device, self.precision, self.threads)
        return calibrated(runtime, self.calibration)

    def files(self) -> tuple[Path | None, Path | None, Path | None]:
        """The cfg, the weights, fetched if need be, and the names."""
        if not self.model:
            return self.cfg, self.weights, self.names
        bundled = zoo.bundled(self.model)
        return bundled.cfg, self.weights or zoo.fetch_weights(bundled), self.names

    def load(self) -> tuple[Network, Weights]:
        return load_model(*self.files(), *self.size)

    def detector(self) -> Detector:
        return Detector(
            *self.files(),
            width=self.size[0],
            height=self.size[1],
            device=self.device,
            engine=self.engine,
            precision=self.precision,
            calibration=self.calibration,
            threads=self.threads,
        )


_FILES = [
    click.option("--cfg", type=PATH, help="The network."),
    click.option("--weights", type=PATH, help="Its .weights, or a .pt file, which needs no --cfg."),
    click.option(
        "--model", metavar="NAME", help="A bundled network instead of --cfg: see 'models'."
    ),
    click.option(
        "--names",
        "--data",
        type=PATH,
        help="Class names, or a data set that has them.  [default: the .names beside the cfg]",
    ),
    size_option,
]
_RUNTIME = [
    device_option,
    click.option(
        "--engine", type=click.Choice(["auto", *ENGINES]), default="auto", show_default=True
    ),
    click.option("--precision", type=click.Choice(PRECISIONS), default="fp32", show_default=True),
    click.option("--calibration", type=PATH, help="For int8: a folder of typical images."),
    click.option("--threads", type=click.IntRange(1, 1024), help="[default: every allowed core]"),
]
model_files = grouped("model", Model, _FILES)
running_model = grouped("model", Model, _FILES + _RUNTIME)


def detection_settings(conf: float) -> Decorator:
    fraction: dict[str, Any] = {"type": float, "metavar": "0..1", "show_default": True}
    options = [
        click.option("--conf", default=conf, help="Keep scores above this.", **fraction),
        click.option(
            "--iou", default=Settings.iou, help="The overlap that NMS removes.", **fraction
        ),
        click.option("--letterbox/--stretch", default=None, help="[default: as the cfg says]"),
        click.option(
            "--classes", metavar="dog,0", callback=_parse_classes, help="Keep only these."
        ),
        click.option("--agnostic-nms", is_flag=True, help="Let different classes compete."),
        click.option("--soft-nms", is_flag=True, help="Lower the scores of overlapping boxes."),
        click.option(
            "--clip/--no-clip", default=True, help="Cut boxes to the image. Darknet does not."
        ),
        click.option("--tile", is_flag=True, help="Also detect in tiles, for small objects."),
    ]
    return grouped("settings", Settings, options)


def check_output(path: Path, inputs: Iterable[AnyPath], force: bool, advice: str = "") -> None:
    """Refuse to replace an input, or any other file without --force."""
    if not path.exists():
        return
    if any(os.path.exists(other) and path.samefile(other) for other in inputs):
        raise DarknetError(f"{path}: is an input of this command. Choose another name.")
    if not force:
        raise DarknetError(f"{path}: exists already. Choose another name, or add --force{advice}.")
