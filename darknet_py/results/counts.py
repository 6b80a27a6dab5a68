"""How many objects of each class a source has had."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from typing import Any, NamedTuple

from darknet_py.zones import Line


class Crossings(NamedTuple):
    line: Line
    forward: Counter[str]
    backward: Counter[str]


@dataclass(frozen=True)
class Counts:
    """By label. With tracking, an object is a track, and without it a detection."""

    objects: Counter[str]
    lines: tuple[Crossings, ...] = ()

    @classmethod
    def none(cls, lines: tuple[Line, ...]) -> Counts:
        return cls(Counter(), tuple(Crossings(line, Counter(), Counter()) for line in lines))

    def __add__(self, other: Counts) -> Counts:
        lines = tuple(
            Crossings(a.line, a.forward + b.forward, a.backward + b.backward)
            for a, b in zip(self.lines, other.lines, strict=True)
        )
        return Counts(self.objects + other.objects, lines)

    def to_dict(self) -> dict[str, Any]:
        """What `--counts` writes."""
        lines = [
            {
                "line": [n if n % 1 else int(n) for point in line.corners for n in point],
                "forward": dict(forward),
                "backward": dict(backward),
            }
            for line, forward, backward in self.lines
        ]
        return {"objects": dict(self.objects), "lines": lines}
