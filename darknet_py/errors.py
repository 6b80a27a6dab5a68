"""What a user is told when something is wrong."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from os import PathLike
from typing import ParamSpec, TypeVar

from darknet_py.urls import without_secrets

P = ParamSpec("P")
R = TypeVar("R")
_LONGEST_LINE = 1000


class DarknetError(Exception):
    """A fault in a user's file. The message says where, what, and what to do."""

    def __init__(self, message: str) -> None:
        super().__init__(presentable(message))


class BadResult(DarknetError):
    """One picture's result cannot be written, although those of others can."""


class DeadPath(DarknetError):
    """A path in a user's file leads nowhere."""


class UsageError(DarknetError, ValueError):
    """A bad argument, as opposed to a bad file."""


class BadKeyword(UsageError, TypeError):
    """A keyword argument that the function does not have."""


class NotCovered(DarknetError, NotImplementedError):
    """A call that one of the stand-ins for another library lacks."""


class BadIndex(UsageError, IndexError):
    """An index or a mask that does not fit."""


class TooLarge(DarknetError):
    """A picture has more pixels than the limit."""


class TooManyCandidates(DarknetError):
    """A model fires in more places than NMS can settle in a few seconds."""


class EngineUnavailable(DarknetError):
    """This machine cannot run an engine, although it is installed."""


class DarknetWarning(UserWarning):
    """Something that is accepted, but that the user probably wants to know."""


def presentable(message: str) -> str:
    """Take the secrets out of a message, and the middle out of any line that is far too long."""
    half = _LONGEST_LINE // 2
    lines = without_secrets(message).split("\n")
    return "\n".join(x if len(x) <= _LONGEST_LINE else f"{x[:half]}...{x[-half:]}" for x in lines)


def warn(message: str) -> None:
    warnings.warn(presentable(message), DarknetWarning, stacklevel=2)


def plural(count: int, noun: str) -> str:
    ending = "es" if noun.endswith("x") else "s"
    return f"{count:,} {noun}{ending * (count != 1)}"


def shorten(text: str, length: int = 60) -> str:
    """Make a piece of a user's file safe to quote on a terminal."""
    text = without_secrets(text[: 10 * length])
    shown = "".join(char if char.isprintable() else "?" for char in text[:length])
    return shown + "..." * (len(text) > length)


def suggest(word: str, known: Iterable[str], question: str = "Did you mean") -> str:
    """Return " Did you mean ...?" with the nearest known word, or nothing if none is near."""
    import difflib

    spellings = {name.lower(): name for name in known}
    nearest = difflib.get_close_matches(word.lower()[:100], spellings, n=1)
    return f" {question} {spellings[nearest[0]]}?" if nearest else ""


def checking_keywords(function: Callable[P, R]) -> Callable[P, R]:
    """Make a function answer a mistyped keyword with the nearest one that it has."""
    code = function.__code__
    known = {*code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]} - {"self", "cls"}

    @functools.wraps(function)
    def checked(*args: P.args, **keywords: P.kwargs) -> R:
        for word in keywords.keys() - known:
            hint = suggest(word, known) or f" It has {', '.join(sorted(known))}."
            name = function.__qualname__.removesuffix(".__init__")
            raise BadKeyword(f"{name} has no option {shorten(word)!r}.{hint}")
        return function(*args, **keywords)

    return checked


def forked_error(what: str) -> DarknetError:
    return DarknetError(
        f"{what} cannot be used in a forked process once its parent has used it. Start workers "
        'with multiprocessing.get_context("spawn"), or use the default engine on the CPU.'
    )


@contextmanager
def reading(path: str | PathLike[str]) -> Iterator[None]:
    """Report the operating system's refusal to read `path` as a DarknetError."""
    try:
        yield
    except OSError as error:
        raise DarknetError(
            f"{path}: cannot be read ({error.strerror or error}). Check the path."
        ) from None  # the system's error quotes the path, which may be a URL with a password


def without_errors(
    results: Iterable[R | DarknetError], on_error: Callable[[DarknetError], object] | None = None
) -> Iterator[R]:
    """Raise an error in its turn, or hand it to `on_error` if that is given."""
    for result in results:
        if not isinstance(result, DarknetError):
            yield result
        elif on_error is None:
            raise result
        else:
            on_error(result)
