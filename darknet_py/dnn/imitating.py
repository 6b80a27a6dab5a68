"""What lets our classes pass for OpenCV's."""

from __future__ import annotations

from typing import Any, ClassVar, NoReturn

from darknet_py.errors import NotCovered
from darknet_py.extras import require

cv2 = require("cv2")


class Imitation:
    """It is no subclass of the original, or OpenCV's own code would find an empty network in it."""

    original: ClassVar[type]  # which isinstance takes it for
    lacking: ClassVar[str] = ""  # the methods that say that they are not covered

    def __init_subclass__(cls) -> None:
        for name in cls.lacking.split():
            setattr(cls, name, staticmethod(_refusal(f"{cls.__name__}.{name}")))

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return self.original


def not_covered(what: str) -> NotCovered:
    return NotCovered(
        f"{what} is not covered by darknet-py's stand-in for cv2.dnn. "
        "darknet_py.Detector, DarknetGraph or 'darknet-py export' may do what you need."
    )


def _refusal(name: str) -> Any:
    def refuse(*args: object, **keywords: object) -> NoReturn:
        raise not_covered(name)

    return refuse


def as_array(given: Any) -> Any:
    return given.get() if isinstance(given, cv2.UMat) else given
