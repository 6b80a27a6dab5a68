"""Generate the data set of the included `codes` model, finish its weights, or draw its sample.

    python tools/make_codes.py data OUT --count 14000 --photos FOLDER...
    python tools/make_codes.py calibrate cfg/codes.weights --weights RUN/best.weights
    python tools/make_codes.py sample cfg/codes.jpg

Each picture depends only on the seed, its number and the background photos.
"""

import argparse
import shutil
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path

import cv2
import numpy as np

from codes import symbols
from codes.scenes import scene
from darknet_py import zoo
from darknet_py.boxes import to_centres
from darknet_py.formats.labels import format_labels
from darknet_py.formats.pictures import load_picture
from darknet_py.loading import load_model
from darknet_py.results.lettering import lettering
from darknet_py.sources.listing import is_video, scan_folder
from darknet_py.threads import usable_cores
from darknet_py.weights import write_weights

_VALIDATION_SHARE = 50  # one picture in this many


@cache
def _photos(folders: tuple[Path, ...]) -> list[np.ndarray]:
    cv2.setNumThreads(1)
    return [load_picture(p) for folder in folders for p in scan_folder(folder) if not is_video(p)]


def _write_picture(out: Path, seed: int, folders: tuple[Path, ...], number: int) -> str:
    rng = np.random.default_rng([seed, number])
    picture, classes, boxes = scene(rng, _photos(folders))
    path = out / "images" / f"{number:06}.jpg"
    cv2.imwrite(str(path), picture, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(45, 96))])
    path.with_suffix(".txt").write_text(format_labels(np.array(classes), to_centres(boxes)))
    return f"images/{path.name}\n"


def write_data(out: Path, count: int, seed: int, folders: tuple[Path, ...]) -> None:
    (out / "images").mkdir(parents=True)
    with ProcessPoolExecutor(usable_cores()) as pool:
        lines = list(
            pool.map(partial(_write_picture, out, seed, folders), range(count), chunksize=16)
        )
    held = max(count // _VALIDATION_SHARE, 1)
    (out / "valid.txt").write_text("".join(lines[:held]))
    (out / "train.txt").write_text("".join(lines[held:]))
    shutil.copy(zoo.BUNDLE / "codes.names", out)
    (out / "codes.data").write_text(
        "classes=2\ntrain=train.txt\nvalid=valid.txt\nnames=codes.names\n"
    )


def calibrate(trained: Path, out: Path) -> None:
    """Make objectness stricter, since codes are far rarer in real pictures than in generated ones.

    Each logit x becomes 2x - 1.9, which takes 0.6 to the default threshold and leaves 0.87 alone.
    """
    network, weights = load_model(zoo.MODELS["codes"].cfg, trained)
    for head in network.heads:
        tensors, rows = weights.tensors[head.index - 1], np.s_[4 :: head.entries]
        tensors["kernel"][rows] *= 2
        tensors["bias"][rows] = 2 * tensors["bias"][rows] - 1.9
    write_weights(network, weights, out)


def write_sample(path: Path, seed: int) -> None:
    """A parcel with two labels, each with a QR code and a barcode."""
    rng = np.random.default_rng(seed)
    grain = cv2.GaussianBlur(rng.normal(0, 14, (540, 900)), (0, 0), 6, sigmaY=0.7)
    parcel = np.uint8(np.array([96, 140, 178]) + grain[:, :, None])
    parcel[235:305] = parcel[235:305] * 0.86  # tape
    for title, centre, angle, scale in (
        ("PRIORITY", (270, 250), 7, 1.0),
        ("RETURNS", (690, 320), -12, 0.72),
    ):
        ink = np.zeros((380, 400), np.uint8)
        bars, digits = symbols.barcode(rng)
        symbols.stamp(ink, lettering(title, 42), 24, 24)
        for row, line in enumerate(("Parcel 1 of 1", "Weight 2.4 kg", "Keep dry")):
            symbols.stamp(ink, lettering(line, 22), 26, 96 + 30 * row)
        symbols.stamp(ink, symbols.stretched(symbols.qr(rng)[0], 140, 140), 236, 36)
        symbols.stamp(ink, symbols.stretched(bars[:1], 320, 100), 40, 222)
        symbols.stamp(ink, lettering(digits, 22), 120, 330)
        matrix = cv2.getRotationMatrix2D((200, 190), angle, scale)
        matrix[:, 2] += np.subtract(centre, (200, 190))
        layers = (np.full(ink.shape, 1.0), 242 - ink * 0.86)
        cover, paper = (cv2.warpAffine(layer, matrix, (900, 540))[:, :, None] for layer in layers)
        parcel = np.uint8(parcel * (1 - cover) + paper)
    cv2.imwrite(str(path), cv2.GaussianBlur(parcel, (0, 0), 0.6), [cv2.IMWRITE_JPEG_QUALITY, 88])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("what", choices=["data", "calibrate", "sample"])
    parser.add_argument("out", type=Path)
    parser.add_argument("--count", type=int, default=14_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--photos", type=Path, nargs="+", help="folders of backgrounds without codes"
    )
    parser.add_argument("--weights", type=Path, help="what train wrote")
    args = parser.parse_args()
    if args.what == "sample":
        write_sample(args.out, args.seed)
    elif args.what == "calibrate" and args.weights:
        calibrate(args.weights, args.out)
    elif args.what == "data" and args.photos:
        write_data(args.out, args.count, args.seed, tuple(args.photos))
    else:
        parser.error("data needs --photos, and calibrate needs --weights")
