"""Text in any script as a grey mask, in whichever font on the machine has its letters."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import groupby
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from darknet_py.arrays import Pixels
from darknet_py.errors import DarknetError, warn
from darknet_py.extras import require

_NO_SUCH_LETTER = "\U0010fffd"
_BUILT_IN = ""  # Pillow's own font, which has ASCII
_LINE_HEIGHT = 1.3


@lru_cache(maxsize=64)
def _font(path: str, size: int) -> ImageFont.FreeTypeFont:
    font = ImageFont.truetype(path, size) if path else ImageFont.load_default(size)
    assert isinstance(font, ImageFont.FreeTypeFont)
    return font


@cache
def _installed_fonts() -> list[str]:
    try:
        font_manager = require("matplotlib.font_manager")
    except DarknetError as error:
        warn(f"Names that are not ASCII cannot be drawn. {error}")
        return []
    # Not its cached list, which misses a font that was installed since. It brings DejaVu Sans.
    paths = map(Path, [*font_manager.findSystemFonts(), font_manager.findfont("DejaVu Sans")])

    def plainness(path: Path) -> tuple[bool, int, str]:
        name = path.stem.removesuffix("-Regular")
        return "Sans" not in name, 0 if name == "DejaVuSans" else len(name), name

    # A last-resort font answers every letter with a placeholder.
    return [str(path) for path in sorted(paths, key=plainness) if "LastResort" not in path.name]


def _has_letters(path: str, text: str) -> bool:
    try:
        font = _font(path, 16)
        # With a space after it, as Pillow fails on text that is only a joiner or the like.
        missing = bytes(font.getmask(f"{_NO_SUCH_LETTER} "))
        return all(bytes(font.getmask(f"{letter} ")) != missing for letter in set(text) - {" "})
    except OSError:  # a damaged font, or one of fixed sizes
        return False


@cache
def _font_for(text: str) -> str | None:
    if text.isascii():
        return _BUILT_IN
    return next((path for path in _installed_fonts() if _has_letters(path, text)), None)


def _runs(text: str) -> Iterator[tuple[str | None, str]]:
    """Split text by font, but only if no one font has it all: shaping needs whole words."""
    if (whole := _font_for(text)) is not None:
        yield whole, text
    else:
        yield from ((path, "".join(run)) for path, run in groupby(text, _font_for))


def _with_pillow(path: str, text: str, size: int) -> Pixels:
    font = _font(path, size)
    text += " "  # as in _has_letters
    width = round(font.getlength(text) - font.getlength(" ")) + 1
    mask = Image.new("L", (width, round(size * _LINE_HEIGHT)))
    ImageDraw.Draw(mask).text((0, size), text, 255, font, anchor="ls")
    return np.asarray(mask)


def _with_opencv(text: str, size: int) -> Pixels | None:
    """Draw Chinese, Japanese or Korean with the font that some builds of OpenCV 5 have inside."""
    if not all("\u2e80" <= letter <= "\ud7af" for letter in text):
        return None
    try:
        import cv2

        font = cv2.FontFace("uni")
    except (ImportError, AttributeError):
        return None

    def drawn(letters: str) -> Pixels:
        mask = np.zeros((round(size * _LINE_HEIGHT), 2 * size * len(letters)), np.uint8)
        (end, _), _ = cv2.putText(mask, letters, (0, size), (255,), font, size)
        return mask[:, : end + 1]

    return None if any(np.array_equal(drawn(one), drawn("?")) for one in text) else drawn(text)


@lru_cache(maxsize=1024)
def lettering(text: str, size: int) -> Pixels | None:
    """Return a (height, width) mask of one line of text, or None if no font has its letters."""
    masks = []
    for path, run in _runs("".join(text.splitlines())):
        mask = _with_opencv(run, size) if path is None else _with_pillow(path, run, size)
        if mask is None:
            return None
        masks.append(mask)
    return np.hstack(masks)
