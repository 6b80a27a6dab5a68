"""How a run tells of its progress."""

from __future__ import annotations

from collections.abc import Callable
from datetime import timedelta
from typing import Any

from darknet_py.training.run import Epoch


def _clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


class Reporter:
    """A line for each epoch and, on a terminal, a bar for the whole run."""

    def __init__(self, note: Callable[[str], object] | None) -> None:
        self.note = note or (lambda text: None)
        self._is_quiet = note is None
        self._bar: Any = None

    def step(self, progress: float, seconds_left: float) -> None:
        if self._bar is None:
            from tqdm import tqdm

            self._bar = tqdm(
                total=1,
                bar_format="{percentage:3.0f}%|{bar}| {desc}",
                leave=False,
                disable=self._is_quiet or None,
                miniters=0,
            )
        self._bar.set_description_str(f"{_clock(seconds_left)} left", refresh=False)
        self._bar.update(min(progress, 1) - self._bar.n)

    def epoch(self, epoch: Epoch, seconds_left: float) -> None:
        scores = "" if epoch.ap50 is None else f", AP50 {epoch.ap50:.3f}, AP {epoch.ap:.3f}"
        self.note(
            f"epoch {epoch.number}: loss {epoch.loss:.3f}{scores}, "
            f"{epoch.pictures_per_second:.1f} images/s, {_clock(seconds_left)} left"
        )

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
