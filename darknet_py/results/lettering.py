"""Text in any script as a grey mask, in whichever font on the machine has its letters."""

from __future__ import annotations

import os
from collections.abc import Iterator
from functools import cache, lru_cache
from importlib.util import find_spec
from itertools import groupby
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from darknet_py.formats.pictures import Pixels

_FONT_FOLDERS = (
    "/usr/share/fonts",
    "/usr/local/share/fonts",
    "~/.fonts",
    "~/.local/share/fonts",
    "/System/Library/Fonts",
    "/Library/Fonts",
    "~/Library/Fonts",
    "$WINDIR/Fonts",
)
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
    folders = [Path(os.path.expandvars(os.path.expanduser(folder))) for folder in _FONT_FOLDERS]
    if (spec := find_spec("matplotlib")) and spec.origin:  # it brings DejaVu Sans
        folders.append(Path(spec.origin).parent / "mpl-data" / "fonts" / "ttf")
    paths = [path for folder in folders for path in folder.rglob("*.[otOT][tT][fcFC]")]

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
    """Draw Chinese, Japanese or Korean with the font inside OpenCV 5, if the machine has none."""
    import cv2

    if not hasattr(cv2, "FontFace") or not all("\u2e80" <= letter <= "\ud7af" for letter in text):
        return None
    mask = np.zeros((round(size * _LINE_HEIGHT), 2 * size * len(text)), np.uint8)
    (end, _), _ = cv2.putText(mask, text, (0, size), (255,), cv2.FontFace("uni"), size)
    return mask[:, : end + 1]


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
