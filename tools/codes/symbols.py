"""Real codes, and things that only look like them, as ink masks from 0 (paper) to 255 (ink)."""

import string

import cv2
import numpy as np
import zxingcpp
from numpy.random import Generator

from darknet_py.results.lettering import lettering

QR, BARCODE = 0, 1
_DIGITS, _CAPITALS = string.digits, string.digits + string.ascii_uppercase
# Each kind's alphabet, shortest and longest content, and share of the barcodes.
_LINEAR = {
    "EAN13": (_DIGITS, 12, 12, 5), "UPCA": (_DIGITS, 11, 11, 2), "EAN8": (_DIGITS, 7, 7, 1),
    "UPCE": ("3456789", 6, 6, 1), "Code128": (_CAPITALS, 4, 20, 3), "Code39": (_CAPITALS, 3, 14, 2),
    "Code93": (_CAPITALS, 4, 14, 1), "ITF": (_DIGITS, 6, 20, 1), "Codabar": (_DIGITS, 5, 14, 1),
    "DataBar": (_DIGITS, 13, 13, 1),
}  # fmt: skip


def words(rng: Generator, alphabet: str, shortest: int, longest: int) -> str:
    return "".join(rng.choice(list(alphabet), rng.integers(shortest, longest + 1)))


def _modules(content: str, kind: str, **options: str) -> np.ndarray:
    code = zxingcpp.create_barcode(content, getattr(zxingcpp.BarcodeFormat, kind), **options)
    return 255 - np.array(zxingcpp.write_barcode_to_image(code, add_quiet_zones=False))


def stretched(mask: np.ndarray, width: float, height: float) -> np.ndarray:
    size = max(int(width), 1), max(int(height), 1)
    return cv2.resize(mask, size, interpolation=cv2.INTER_NEAREST_EXACT)


def text(rng: Generator, height: int, content: str = "") -> np.ndarray:
    """One line of text in one of several typefaces."""
    alphabet = rng.choice([string.ascii_lowercase + "    ", _CAPITALS + "   ", _DIGITS + " "])
    content = content or "A" + words(rng, alphabet, 3, 30)
    if rng.random() < 0.5:
        mask = lettering(content, 32)
    else:
        mask = np.zeros((44, 32 * len(content)), np.uint8)
        cv2.putText(mask, content, (0, 33), int(rng.integers(6)), 1.1, 255, int(rng.integers(1, 4)))
        mask = mask[:, : np.flatnonzero(mask.any(0)).max(initial=0) + 2]
    width = mask.shape[1] * height / mask.shape[0] * rng.uniform(0.6, 1.3)
    return cv2.resize(mask, (max(int(width), 1), max(height, 1)), interpolation=cv2.INTER_AREA)


def stamp(sheet: np.ndarray, mask: np.ndarray, left: int, top: int) -> None:
    place = sheet[max(top, 0) : max(top + len(mask), 0), max(left, 0) :][:, : mask.shape[1]]
    np.maximum(place, mask[: place.shape[0], : place.shape[1]], out=place)


def qr(rng: Generator) -> tuple[np.ndarray, str]:
    longest = int(np.exp(rng.uniform(np.log(8), np.log(600 if rng.random() < 0.25 else 90))))
    content = words(rng, string.ascii_letters + _DIGITS + ":/.", longest // 2, longest)
    modules = _modules(content, "QRCode", ec_level=str(rng.choice(list("LMQH"))))
    side = len(modules) * max(300 // len(modules), 3)
    mask = stretched(modules, side, side)
    if rng.random() < 0.1:  # a logo
        cv2.circle(
            mask, (side // 2,) * 2, int(side * rng.uniform(0.06, 0.16)), int(rng.integers(256)), -1
        )
    return mask, content[:24]


def barcode(rng: Generator) -> tuple[np.ndarray, str]:
    shares = np.array([entry[3] for entry in _LINEAR.values()])
    kind = str(rng.choice(list(_LINEAR), p=shares / shares.sum()))
    content = words(rng, *_LINEAR[kind][:3])
    modules = _modules(f"A{content}B" if kind == "Codabar" else content, kind)
    width = modules.shape[1] * max(400 // modules.shape[1], 2)
    tallest = 1.0 if modules.shape[1] < 100 else 0.65
    # Retail codes have guard bars that reach down between the digits.
    rows = modules if rng.random() < 0.4 else modules[:1]
    return stretched(
        rows, width, width * np.exp(rng.uniform(np.log(0.1), np.log(tallest)))
    ), content


def _paragraph(rng: Generator, width: int, height: int) -> np.ndarray:
    """From one word that fills the mask to a page of small print."""
    lines = int(rng.choice([1, 1, 1, 2, 3, 5, 9, 16]))
    alphabet = rng.choice([string.ascii_uppercase + " ", string.ascii_lowercase + "  ", _DIGITS])
    letters = int(np.clip(lines * width / height * rng.uniform(1.2, 3), 3, 40))
    rows = [text(rng, 40, "A" + words(rng, alphabet, letters - 1, letters)) for _ in range(lines)]
    page = np.vstack([stretched(row[4:-4], width, 32) for row in rows])
    return cv2.dilate(stretched(page, width, height), np.ones((rng.integers(1, 6),) * 2, np.uint8))


def lookalike(rng: Generator) -> tuple[np.ndarray, str]:
    """Signs, paragraphs, fences, grilles, windows, keypads, zebra skin, chessboards and speckle."""
    width, height = (
        320,
        int(320 * rng.choice([np.exp(rng.uniform(-2.2, 0)), rng.uniform(0.6, 1.2)])),
    )
    kind = rng.choice(8, p=[0.2, 0.12, 0.08, 0.03, 0.04, 0.06, 0.1, 0.37])
    if kind == 7:
        return _paragraph(rng, width, height), ""

    def noise(across: int, down: int) -> np.ndarray:
        values = rng.normal(size=(down, across)).astype(np.float32)
        return cv2.resize(values, (width, height), interpolation=cv2.INTER_CUBIC)

    y, x = np.mgrid[:height, :width].astype(np.float32)
    period, duty = np.exp(rng.uniform(np.log(9), np.log(60))), rng.uniform(0.2, 0.8)
    if kind in (1, 4):
        x += noise(8, 6) * period * rng.uniform(0.15, 1)
        y += noise(8, 6) * period * (kind == 4)
    across, down = x / period % 1 < duty, y / period * rng.uniform(0.5, 1.5) % 1 < duty
    cells = int(rng.integers(8, 40))
    patterns = across, across, across & down, across ^ down, across ^ down
    if kind == 5:  # pleats
        pattern = 0.5 + noise(2 * cells, 2) / 4 + noise(cells, 5) / 8
    else:
        pattern = noise(cells, cells) * rng.uniform(0.3, 3) + 0.5 if kind == 6 else patterns[kind]
    shading = 1 - np.abs(noise(cells, cells // 2)) * rng.uniform(0, 0.5)
    return np.uint8(255 * (pattern * shading).clip(0, 1)), ""
