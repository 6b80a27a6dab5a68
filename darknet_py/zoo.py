"""The bundled networks, and their official weights, fetched once."""

from __future__ import annotations

import os
import sys
from dataclasses import dataclass
from pathlib import Path

from darknet_py.errors import DarknetError, UsageError, suggest
from darknet_py.formats.cache import cache_folder
from darknet_py.formats.files import writing

_PACKAGE = Path(__file__).parent
# The wheel has cfg/ inside the package, and a checkout has it beside.
BUNDLE = _PACKAGE / "cfg" if (_PACKAGE / "cfg").is_dir() else _PACKAGE.with_name("cfg")
COCO_NAMES = BUNDLE / "coco.names"

_HANK = "https://github.com/hank-ai/darknet/releases/download/v2.0/"
_ALEXEY = "https://github.com/AlexeyAB/darknet/releases/download/"
_REDMON = ("https://data.pjreddie.com/files/", "https://pjreddie.com/media/files/")
_TIMEOUT_SECONDS = 20


@dataclass(frozen=True)
class Bundled:
    name: str
    about: str
    size: int = 0  # of the weights, in bytes
    sha256: str = ""
    folders: tuple[str, ...] = ()  # that serve the weights, best first; none if the wheel has them

    @property
    def cfg(self) -> Path:
        return BUNDLE / f"{self.name}.cfg"

    @property
    def weights(self) -> Path:
        """Where the weights are, or will be once they are fetched."""
        return (cache_folder() if self.folders else BUNDLE) / f"{self.name}.weights"

    @property
    def is_cached(self) -> bool:
        return os.path.isfile(self.weights) and self.weights.stat().st_size == self.size

    @property
    def urls(self) -> list[str]:
        return [f"{folder}{self.name}.weights" for folder in self.folders]


MODELS = {
    model.name: model
    for model in (
        Bundled("codes", "QR codes and barcodes"),
        Bundled(
            "yolov3",
            "80 COCO classes",
            248_007_048,
            "523e4e69e1d015393a1b0a441cef1d9c7659e3eb2d7e15f793f060a21b32f297",
            (_HANK, "https://huggingface.co/spaces/Epitech/Scarecrow/resolve/main/", *_REDMON),
        ),
        Bundled(
            "yolov3-spp",
            "80 COCO classes",
            252_209_544,
            "87a1e8c85c763316f34e428f2295e1db9ed4abcec59dd9544f8052f50de327b4",
            ("https://github.com/ultralytics/yolov3/releases/download/v8/", _REDMON[1]),
        ),
        Bundled(
            "yolov3-tiny",
            "80 COCO classes",
            35_434_956,
            "dccea06f59b781ec1234ddf8d1e94b9519a97f4245748a7d4db75d5b7080a42c",
            (_HANK, *_REDMON),
        ),
        Bundled(
            "yolov4",
            "80 COCO classes",
            257_717_640,
            "e8a4f6c62188738d86dc6898d82724ec0964d0eb9d2ae0f0a9d53d65d108d562",
            (f"{_ALEXEY}darknet_yolo_v3_optimal/",),
        ),
        Bundled(
            "yolov4-tiny",
            "80 COCO classes",
            24_251_276,
            "cf9fbfd0f6d4869b35762f56100f50ed05268084078805f0e7989efe5bb8ca87",
            (f"{_ALEXEY}darknet_yolo_v4_pre/", f"{_ALEXEY}yolov4/", _HANK),
        ),
    )
}


def bundled(name: str) -> Bundled:
    if name not in MODELS:
        raise UsageError(
            f"No model is named {name!r}.{suggest(name, MODELS)} The names are {', '.join(MODELS)}."
        )
    return MODELS[name]


def cfg_path(name: str) -> Path:
    """The cfg that a path names or, if it is a bare word and no file, the bundled one."""
    path = Path(name)
    return path if path.is_file() or path.suffix or path.name != name else bundled(name).cfg


def fetch_weights(model: Bundled) -> Path:
    """Return the path of a model's weights, after downloading them if they are not cached."""
    target = model.weights
    if not model.folders or model.is_cached:
        return target
    failures = []
    for url in model.urls:
        try:
            _download(url, model, target)
        except DarknetError as error:
            failures.append(f"  {error}")
        else:
            return target
    raise DarknetError(
        f"The weights of {model.name} could not be fetched:\n" + "\n".join(failures) + "\n"
        f"Get {target.name} ({model.size:,} bytes) some other way, and either put it at {target} "
        "or pass it as --weights. DARKNET_PY_CACHE names another folder for it."
    )


def _download(url: str, model: Bundled, target: Path) -> None:
    import pooch
    import requests

    downloader = pooch.HTTPDownloader(sys.stderr.isatty(), 2**20, timeout=_TIMEOUT_SECONDS)
    with writing(target):
        try:
            pooch.retrieve(url, model.sha256, target.name, target.parent, downloader=downloader)
        except requests.HTTPError as error:
            raise DarknetError(f"{url}: the server answered {str(error)[:3]}.") from error
        except requests.RequestException as error:
            raise DarknetError(f"{url}: no complete answer ({type(error).__name__}).") from error
        except ValueError as error:
            raise DarknetError(
                f"{url}: sent another file. Its SHA-256 is not the official one."
            ) from error
