"""Tables on standard output; notes, errors and progress on standard error."""

from __future__ import annotations

import math
import sys
import unicodedata
from collections.abc import Iterable, Sequence
from typing import TextIO, TypeVar

from darknet_py.errors import presentable

T = TypeVar("T")


def say(text: str, file: TextIO | None = None) -> None:
    file = file or sys.stdout
    # Control codes in a user's names or paths must not reach the terminal.
    if not text.replace("\n", "").isprintable():
        text = "".join("?" if c != "\n" and unicodedata.category(c) == "Cc" else c for c in text)
    if "tqdm" in sys.modules and file.isatty():
        sys.modules["tqdm"].tqdm.write(text, file)  # keeps clear of a progress bar
    else:
        print(text, file=file, flush=True)


def note(text: str) -> None:
    say(presentable(text), sys.stderr)


def report(error: object) -> None:
    note(f"Error: {error}")


class Failures:
    """Reports the files that fail while the others go on, and so gives the exit status."""

    status = 0

    def report(self, error: object) -> None:
        report(error)
        self.status = 1


def progress(items: Iterable[T], total: float, unit: str = "frame") -> Iterable[T]:
    if total < 2 or not sys.stderr.isatty():
        return items
    from tqdm import tqdm

    return tqdm(items, total=int(total) if math.isfinite(total) else None, unit=unit, leave=False)


def _width(text: str) -> int:
    return sum(
        0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF")
        for c in text
    )


def table(rows: Sequence[Sequence[object]], align: str, indent: str = "") -> str:
    """Lay out rows. `align` has "<" or ">" for each column."""
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]

    def padded(cell: str, width: int, side: str) -> str:
        return f"{cell:{side}{width + len(cell) - _width(cell)}}"

    return "\n".join(
        (indent + "  ".join(map(padded, row, widths, align))).rstrip() for row in cells
    )
