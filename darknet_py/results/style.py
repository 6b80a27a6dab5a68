"""How a result is drawn."""

from __future__ import annotations

from dataclasses import dataclass

from darknet_py.zones import Region


@dataclass(frozen=True)
class Style:
    hide_labels: bool = False
    line_width: int | None = None  # None follows the picture's size
    regions: tuple[Region, ...] = ()
