"""Score the included model on photographs that it has never seen, with and without codes pasted in.

python tools/score_codes.py PHOTO_FOLDER [WEIGHTS]
"""

import sys

import cv2
import numpy as np

from codes import symbols
from darknet_py import Detector
from darknet_py.boxes import iou
from darknet_py.sources.listing import scan_folder


def paste(picture, kind, rng):
    """Paste a fresh code whose width, with its white margin, is a tenth of the picture's."""
    if kind == symbols.QR:  # OpenCV's encoder, which training never saw
        paper = cv2.QRCodeEncoder.create().encode(symbols.words(rng, "abcdefgh123/.", 10, 40))
        paper = symbols.stretched(paper, 8 * len(paper), 8 * len(paper))
    else:
        bars = symbols.stretched(symbols.barcode(rng)[0][:1], 400, 400 * rng.uniform(0.3, 0.7))
        paper = np.pad(255 - bars, 24, constant_values=255)
    left, top, w, h = cv2.boundingRect(255 - paper)
    shrink = picture.shape[1] / 10 / paper.shape[1]
    small = cv2.resize(paper, None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA)
    y, x = rng.integers(np.subtract(picture.shape[:2], small.shape))
    picture[y : y + small.shape[0], x : x + small.shape[1]] = small[:, :, None]
    return np.float32([left, top, left + w, top + h]) * shrink + np.float32([x, y, x, y])


def measure(detector, folder):
    """Return the share of pasted codes that is found, and that of untouched pictures marked."""
    rng, found, marked = np.random.default_rng(1), [], []
    for number, path in enumerate(scan_folder(folder)):
        picture, kind = cv2.imread(path), number % 2
        marked.append(len(detector.detect(picture)) > 0)
        truth = paste(picture, kind, rng)
        found.append((iou(detector.detect(picture, classes=kind).xyxy, truth) > 0.5).any())
    return np.mean(found), np.mean(marked)


if __name__ == "__main__":
    shares = measure(Detector.from_name("codes", *sys.argv[2:]), sys.argv[1])
    print("pasted codes found: {:.1%}; untouched pictures marked: {:.1%}".format(*shares))
