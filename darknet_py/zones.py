"""Regions and lines that a user lays on a picture, in pixels."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from darknet_py.arrays import Floats
from darknet_py.errors import UsageError, shorten

Point = tuple[float, float]
Z = TypeVar("Z", bound="Zone")


def _points(given: Any, what: str, form: str) -> tuple[Point, ...]:
    """Take "X,Y,X,Y", or numbers in a row or in pairs."""
    try:
        numbers = given.replace(",", " ").split() if isinstance(given, str) else given
        points = np.array(numbers, float).reshape(-1, 2)
    except (ValueError, TypeError):
        points = np.empty((0, 2))
    if len(points) < 2 or not (np.abs(points) < 1e6).all():
        raise UsageError(f"A {what} is {form}, in pixels, not '{shorten(str(given))}'.")
    if points.max() <= 1:
        raise UsageError(
            f"The {what} '{shorten(str(given))}' looks like fractions. Give it in pixels."
        )
    return tuple((x, y) for x, y in points.tolist())


@dataclass(frozen=True)
class Zone(ABC):
    corners: tuple[Point, ...]

    @classmethod
    @abstractmethod
    def of(cls: type[Z], given: Any) -> Z: ...

    @classmethod
    def several(cls: type[Z], given: Any) -> tuple[Z, ...]:
        """From nothing, from one as `of` takes it, or from a list of those."""
        if given is None:
            return ()
        is_list = isinstance(given, list | tuple | np.ndarray) and not any(map(_is_part, given))
        return tuple(map(cls.of, given if is_list else [given]))


def _is_part(item: Any) -> bool:
    """Whether this is a number or a point, and so not a whole zone."""
    return not isinstance(item, str) and np.array(item, object).size <= 2


class Region(Zone):
    @classmethod
    def of(cls, given: Any) -> Region:
        form = "X,Y,X,Y for two corners of a rectangle, or three or more X,Y for a polygon"
        points = _points(given, "region", form)
        if len(points) == 2:
            (left, top), (right, bottom) = points
            points = (left, top), (right, top), (right, bottom), (left, bottom)
        if np.linalg.matrix_rank(np.subtract(points, points[0])) < 2:
            raise UsageError(f"The region '{shorten(str(given))}' has no area. It is {form}.")
        return cls(points)

    def holds(self, points: Floats) -> NDArray[np.bool_]:
        """A point is inside if a ray from it to the right meets an odd number of edges."""
        (x1, y1), (x2, y2) = np.transpose(self.corners), np.roll(self.corners, 1, axis=0).T
        x, y = points.T[:, :, None]
        is_level = (y1 > y) != (y2 > y)
        is_right = ((x1 - x) * (y2 - y) - (x2 - x) * (y1 - y)) * (y2 - y1) > 0
        return (is_level & is_right).sum(1) % 2 == 1


class Line(Zone):
    """Drawn from left to right, it has forward down the picture."""

    @classmethod
    def of(cls, given: Any) -> Line:
        form = "X,Y,X,Y for two different points"
        points = _points(given, "line", form)
        if len(points) != 2 or points[0] == points[1]:
            raise UsageError(f"A line is {form}, not '{shorten(str(given))}'.")
        return cls(points)

    @property
    def forward(self) -> Point:
        """The direction, as a vector of length 1."""
        (x1, y1), (x2, y2) = self.corners
        length = ((x2 - x1) ** 2 + (y2 - y1) ** 2) ** 0.5
        return (y1 - y2) / length, (x2 - x1) / length

    def place_of(self, x: float, y: float) -> tuple[float, float]:
        """How far along a point is, as a share of the length, and how far forward, in pixels."""
        (x1, y1), (x2, y2) = self.corners
        across, down = x2 - x1, y2 - y1
        square = across**2 + down**2
        along, beyond = (x - x1) * across + (y - y1) * down, (y - y1) * across - (x - x1) * down
        return along / square, beyond / square**0.5
