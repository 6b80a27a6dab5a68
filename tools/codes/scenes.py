"""Codes printed on labels, placed on backgrounds, and photographed badly."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.random import Generator

from codes import symbols

_LOWEST = 17  # pixels
_SIZES = ((640, 480), (640, 480), (640, 400), (480, 640), (520, 520), (640, 360))


def _log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _colour(rng: Generator, low: float = 0, high: float = 255) -> list[float]:
    return np.clip(
        rng.uniform(low, high) + rng.normal(0, rng.choice([3, 12, 45]), 3), 0, 255
    ).tolist()


def _clouds(rng: Generator, size: tuple[int, int], cells: int) -> np.ndarray:
    return cv2.resize(
        rng.normal(size=(cells, cells)).astype(np.float32), size, interpolation=cv2.INTER_CUBIC
    )


def _photo(rng: Generator, photos: Sequence[np.ndarray], size: tuple[int, int]) -> np.ndarray:
    photo = photos[rng.integers(len(photos))]
    centre = rng.uniform(0.2, 0.8, 2) * photo.shape[1::-1]
    angle = rng.choice([0, 0, 90, rng.uniform(0, 360)])
    matrix = cv2.getRotationMatrix2D(
        centre, angle, _log_uniform(rng, 0.35, 2) * 640 / photo.shape[1]
    )
    matrix[:, 2] += np.divide(size, 2) - centre
    view = cv2.warpAffine(photo, matrix, size, borderMode=cv2.BORDER_REFLECT)
    view = view[:, :, rng.permutation(3)] if rng.random() < 0.3 else view
    return cv2.convertScaleAbs(view, alpha=_log_uniform(rng, 0.7, 1.8), beta=rng.uniform(-20, 20))


def _clutter(rng: Generator, canvas: np.ndarray, count: int) -> None:
    """Shapes of every size piled up, which has much the statistics of a photograph."""
    height, width, _ = canvas.shape
    tilt = rng.choice([0, rng.uniform(0, 90)])
    for radius in np.sort(rng.uniform(1 / 150**1.2, 1 / 3**1.2, count) ** (-1 / 1.2))[::-1]:
        x, y, kind = int(rng.integers(width)), int(rng.integers(height)), rng.integers(4)
        sides = radius * np.exp(rng.normal(0, 0.7, 2)) * 2
        if kind == 0:
            cv2.ellipse(canvas, ((x, y), sides, rng.uniform(0, 180)), _colour(rng), -1, cv2.LINE_AA)
        elif kind == 1:
            end = (np.array([x, y]) + rng.normal(0, 5 * radius, 2)).astype(int).tolist()
            cv2.line(canvas, (x, y), end, _colour(rng), int(rng.integers(1, 4)), cv2.LINE_AA)
        else:
            corners = cv2.boxPoints(((x, y), sides, tilt)).astype(np.int32)
            cv2.fillConvexPoly(canvas, corners, _colour(rng), cv2.LINE_AA)


def _shelf(rng: Generator, canvas: np.ndarray) -> None:
    """Books, planks or tree trunks: uneven stripes, but of many shades and ragged heights."""
    height, width, _ = canvas.shape
    x, bottom, tall = rng.uniform(0, width), int(rng.integers(height)), _log_uniform(rng, 15, 250)
    for _ in range(rng.integers(6, 40)):
        thick = tall * rng.uniform(0.04, 0.25)
        top = int(bottom - tall * rng.uniform(0.7, 1))
        cv2.rectangle(canvas, (int(x), top), (int(x + thick), bottom), _colour(rng), -1)
        x += thick


def background(rng: Generator, photos: Sequence[np.ndarray], size: tuple[int, int]) -> np.ndarray:
    kind = rng.random()
    if kind < 0.7:
        canvas = _photo(rng, photos, size)
        if rng.random() < 0.5:
            np.copyto(
                canvas, _photo(rng, photos, size), where=_clouds(rng, size, 5)[:, :, None] > 0
            )
    else:
        canvas = np.full((size[1], size[0], 3), _colour(rng, 60 * (kind > 0.85)), np.uint8)
    if 0.6 < kind < 0.85:
        _clutter(rng, canvas, int(_log_uniform(rng, 10, 400)))
    for _ in range(rng.poisson(0.4)):
        _shelf(rng, canvas)
    return canvas


def _label(
    rng: Generator, symbol: np.ndarray, caption: str, bare: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Print a symbol on paper. Return the sheet, and the symbol's corners on it."""
    height, width = symbol.shape
    line = int(min(width * rng.uniform(0.07, 0.15), height * 0.7)) + 4
    roomy = not bare and rng.random() < 0.5
    margins = width * (
        rng.uniform(0.08, 0.8, 4) if roomy else np.full(4, rng.uniform(0, 0.03 if bare else 0.2))
    )
    left, top, right, bottom = margins.astype(int)
    captioned = bool(caption) and rng.random() < (0.25 if width == height else 0.65)
    bottom += line * captioned
    ink = np.zeros((top + height + bottom, left + width + right), np.uint8)
    for _ in range(rng.integers(14) if roomy else 0):
        x, y = rng.integers(ink.shape[1]) - 100, rng.integers(ink.shape[0])
        symbols.stamp(ink, symbols.text(rng, int(line * _log_uniform(rng, 0.4, 2.5))), x, y)
    quiet = int(width * rng.uniform(0.02, 0.12))
    clear = np.s_[
        max(top - quiet // 2, 0) : top + height + line * captioned + quiet // 2,
        max(left - quiet, 0) : left + width + quiet,
    ]
    if rng.random() < 0.2:  # a frame
        ink[clear] = 255
        ink[clear][3:-3, 3:-3] = 0
    else:
        ink[clear] = 0
    if captioned:
        digits = symbols.text(rng, line, " ".join(caption) if rng.random() < 0.3 else caption)
        digits = symbols.stretched(digits, min(digits.shape[1], width), line)
        symbols.stamp(
            ink,
            digits,
            left + (width - digits.shape[1]) // 2,
            top + height - int(line * rng.uniform(0, 0.2)),
        )
    ink[top : top + height, left : left + width] = symbol
    if rng.random() < 0.25:  # ink that spread, or starved
        ink = (cv2.dilate if rng.random() < 0.5 else cv2.erode)(ink, np.ones((2, 2), np.uint8))
    dark, light = _colour(rng, 0, 80), _colour(rng, 160, 280)
    if not caption and rng.random() < 0.6:  # a code is dark on light, but other things are anything
        dark, light = _colour(rng), _colour(rng, 0, 200)
    elif rng.random() < 0.3:
        dark, light = [0] * 3, [255] * 3
    palette = np.linspace(light, dark, 256).astype(np.uint8)
    corners = np.float32([[0, 0], [width, 0], [width, height], [0, height]]) + np.float32(
        [left, top]
    )
    return palette[ink], corners


def _pose(rng: Generator, corners: np.ndarray, width: float, size: tuple[int, int]) -> np.ndarray:
    """Where the symbol's corners land in the picture."""
    shape = (corners - corners.mean(0)) * width / (corners[1, 0] - corners[0, 0])
    angle = rng.choice([0, 90, 180, 270], p=[0.78, 0.08, 0.06, 0.08])
    if rng.random() > 0.25:
        angle += rng.uniform(-45, 45) if rng.random() < 0.15 else rng.normal(0, 4)
        shape += rng.normal(0, rng.choice([0.01, 0.03, 0.1]), (4, 2)).clip(-0.2, 0.2) * np.abs(
            shape
        )
    shape = shape @ cv2.getRotationMatrix2D((0, 0), float(angle), 1)[:, :2].T
    shape *= min(1, *(0.98 * np.array(size) / np.ptp(shape, axis=0)))
    return np.float32(shape - shape.min(0) + rng.random(2) * (size - np.ptp(shape, axis=0)))


def _paste(
    rng: Generator, canvas: np.ndarray, sheet: np.ndarray, corners: np.ndarray, target: np.ndarray
) -> np.ndarray:
    """Warp a sheet onto the canvas, and return the mask of what it covers."""
    shrink = np.linalg.norm(target[1] - target[0]) / (corners[1, 0] - corners[0, 0])
    # A camera averages fine bars away, and a careless resize aliases them.
    if shrink < 0.7 and rng.random() < 0.75:
        size = np.maximum(np.array(sheet.shape[1::-1]) * shrink * 1.4, 2).astype(int)
        corners = np.float32(corners * size / sheet.shape[1::-1])
        sheet = cv2.resize(sheet, size, interpolation=cv2.INTER_AREA)
    matrix = cv2.getPerspectiveTransform(corners - 0.5, target - 0.5)
    flags = cv2.INTER_NEAREST if rng.random() < 0.12 else cv2.INTER_LINEAR
    size = canvas.shape[1::-1]
    covered = cv2.warpPerspective(np.full(sheet.shape[:2], 255, np.uint8), matrix, size) > 250
    cv2.copyTo(
        cv2.warpPerspective(sheet, matrix, size, flags=flags), covered.view(np.uint8), canvas
    )
    return covered


def _photograph(rng: Generator, canvas: np.ndarray, smallest: float) -> np.ndarray:
    """Uneven light, blur and noise, no worse than leaves the smallest code recognisable."""
    size = canvas.shape[1::-1]
    light = rng.uniform(0.45, 1.1) * (
        1 + _clouds(rng, size, int(rng.integers(2, 6))) * rng.uniform(0, 0.22)
    )
    picture = canvas * light.clip(0.2, 1.5)[:, :, None] + np.float32(rng.uniform(0, 45))
    if rng.random() < 0.7:
        sigma = _log_uniform(rng, 0.3, min(0.35 + smallest / 140, 3))
        picture = cv2.GaussianBlur(picture, (0, 0), sigma, sigmaY=sigma * _log_uniform(rng, 0.5, 2))
    if rng.random() < 0.2:  # a phone's sharpening
        picture = cv2.addWeighted(picture, 2, cv2.GaussianBlur(picture, (0, 0), 2), -1, 0)
    picture += rng.standard_normal((*size[::-1], 1), np.float32) * np.float32(
        _log_uniform(rng, 0.5, 9)
    )
    canvas = picture.clip(0, 255).astype(np.uint8)
    if smallest > 130 and rng.random() < 0.35:  # an old, coarse camera
        canvas = cv2.resize(
            canvas,
            None,
            fx=(coarse := rng.uniform(0.35, 0.7)),
            fy=coarse,
            interpolation=cv2.INTER_AREA,
        )
    return canvas


def _decoy_width(rng: Generator) -> float:
    # Mostly small, since that is where a patch of any texture passes for a code.
    return _log_uniform(rng, 28, 130) if rng.random() < 0.85 else _log_uniform(rng, 130, 550)


def scene(rng: Generator, photos: Sequence[np.ndarray]) -> tuple[np.ndarray, list[int], np.ndarray]:
    """Return a BGR picture, its codes' classes, and their corners as fractions."""
    size = _SIZES[rng.integers(len(_SIZES))]
    canvas = background(rng, photos, size)
    for width in sorted((_decoy_width(rng) for _ in range(rng.poisson(6))), reverse=True):
        if rng.random() < 0.2:  # a thumbnail, a shelf or a plate of food
            sheet = background(rng, photos, size)
            corners = np.float32([[0, 0], [1, 0], [1, 1], [0, 1]]) * np.float32(size)
        else:
            sheet, corners = _label(rng, *symbols.lookalike(rng), bare=rng.random() < 0.4)
        behind = canvas.copy()
        _paste(rng, canvas, sheet, corners, _pose(rng, corners, width, size))
        cv2.addWeighted(
            canvas, share := min(rng.uniform(0.5, 1.8), 1), behind, 1 - share, 0, canvas
        )

    close_up = rng.random() < 0.4
    classes, boxes, smallest = [], np.empty((0, 4), np.float32), 640.0
    for _ in range(1 if close_up else rng.choice([0, 0, 1, 2, 3, 4, 6])):
        kind = int(rng.random() < 0.55)
        sheet, corners = _label(
            rng, *(symbols.qr, symbols.barcode)[kind](rng), bare=rng.random() < 0.12
        )
        width = (
            rng.uniform(0.25, 0.98) * size[0] if close_up else _log_uniform(rng, 42 + 8 * kind, 190)
        )
        # Bars any lower are a grey line, and would teach the model to mark lines.
        width = max(width, _LOWEST * np.divide(*corners[2] - corners[0]))
        target, trial = _pose(rng, corners, width, size), canvas.copy()
        covered = _paste(rng, trial, sheet, corners, target)
        if not any(covered[y1:y2, x1:x2].any() for x1, y1, x2, y2 in boxes.astype(int)):
            canvas, smallest = trial, min(smallest, width)
            classes.append(kind)
            boxes = np.vstack([boxes, [*target.min(0), *target.max(0)]])
    if rng.random() < 0.7:
        canvas = _photograph(rng, canvas, smallest)
    if rng.random() < 0.2:
        canvas = cv2.cvtColor(cv2.cvtColor(canvas, cv2.COLOR_BGR2GRAY), cv2.COLOR_GRAY2BGR)
    return canvas, classes, boxes / (size * 2)
