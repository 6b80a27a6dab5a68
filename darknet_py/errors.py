"""What a user is told when something is wrong."""

from __future__ import annotations

import importlib
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from os import PathLike
from typing import Any


class DarknetError(Exception):
    """A fault in a user's file. The message says where, what, and what to do."""


class UsageError(DarknetError, ValueError):
    """A bad argument, as opposed to a bad file."""


class TooManyCandidates(DarknetError):
    """A model fires in more places than NMS can settle in a few seconds."""


class DarknetWarning(UserWarning):
    """Something that is accepted, but that the user probably wants to know."""


def warn(message: str) -> None:
    warnings.warn(message, DarknetWarning, stacklevel=2)


def shorten(text: str, length: int = 60) -> str:
    """Make a piece of a user's file safe to quote on a terminal."""
    shown = "".join(char if char.isprintable() else "?" for char in text[:length])
    return shown + "..." * (len(text) > length)


def suggest(word: str, known: Iterable[str], question: str = "Did you mean") -> str:
    """Return " Did you mean ...?" with the nearest known word, or nothing if none is near."""
    import difflib

    spellings = {name.lower(): name for name in known}
    nearest = difflib.get_close_matches(word.lower()[:100], spellings, n=1)
    return f" {question} {spellings[nearest[0]]}?" if nearest else ""


def require(module: str, extra: str) -> Any:
    """Import a module that comes with an extra, or say how to get it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise DarknetError(
            f"This needs the '{extra}' extra ({error}).\n"
            f'In the darknet-py folder, run: pip install ".[{extra}]"'
        ) from error


@contextmanager
def reading(path: str | PathLike[str]) -> Iterator[None]:
    """Report the operating system's refusal to read `path` as a DarknetError."""
    try:
        yield
    except OSError as error:
        raise DarknetError(
            f"{path}: cannot be read ({error.strerror or error}). Check the path."
        ) from error


def import_cv2() -> Any:
    """Import OpenCV, whose usual wheel needs desktop libraries that servers lack."""
    try:
        return importlib.import_module("cv2")
    except ImportError as error:
        raise DarknetError(
            f"OpenCV cannot be loaded ({error}).\nInstall that library (on Debian: libgl1 and "
            "libglib2.0-0), or replace opencv-python with opencv-python-headless."
        ) from error
