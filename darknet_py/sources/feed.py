"""Whatever a user names as a source, as one run of frames."""

from __future__ import annotations

import math
import os
import re
import stat
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import closing
from copy import deepcopy
from dataclasses import replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from darknet_py.errors import DarknetError, UsageError, without_errors
from darknet_py.formats.files import AnyPath, lies_in
from darknet_py.formats.marks import mark_of, read_mark
from darknet_py.formats.pictures import Picture
from darknet_py.sources.frames import Frame
from darknet_py.sources.listing import expand, paths_on_stdin
from darknet_py.sources.live import Live, LiveSources
from darknet_py.sources.media import Media
from darknet_py.sources.memory import is_batch, is_single, single_frame
from darknet_py.threads import Background
from darknet_py.urls import is_url, public_url

if TYPE_CHECKING:
    from torch import Tensor

Source: TypeAlias = "Picture | Tensor | Frame | int | Iterable[Source]"
Entry: TypeAlias = "Frame | Media | DarknetError"
_Opening: TypeAlias = "Background[Iterator[Frame] | Live]"

_OPENING_SECONDS = 0.5  # a camera that takes longer to answer holds no other source up
_POLL_SECONDS = 0.05


class Feed:
    """The frames of a source, in order. A file that fails gives its error in place of a frame.

    Live sources never end, so they run side by side with each other and with what follows them.
    """

    def __init__(
        self,
        source: Source,
        outputs: Collection[AnyPath] = (),
        *,
        rgb: bool = False,
        eager: bool = False,
        every: int = 1,
    ) -> None:
        """`outputs` are the run's folders. `eager` lets another thread read an iterator ahead.

        `every` takes one in so many of a video's frames, or of pictures in memory.
        """
        if not isinstance(every, int) or every < 1:
            raise UsageError(f"every is a whole number from 1 up, not {every}.")
        self._outputs, self._rgb, self._eager, self._every = outputs, rgb, eager, every
        self.entries: Iterable[Entry] = self._entries(source)
        if _is_finite(source):
            self.entries = _named_apart(list(self.entries))
        self._marks = {mark_of(media.source) for media in self.known if media.is_local}

    @classmethod
    def of_arguments(
        cls, words: Sequence[str], outputs: Collection[AnyPath] = (), every: int = 1
    ) -> Feed:
        """The sources of a command line, where "-" is a list on standard input."""
        parts: list[Source] = [paths_on_stdin() if word == "-" else word for word in words]
        if "-" in words and stat.S_ISREG(os.fstat(0).st_mode):  # a file has an end to wait for
            parts = [list(part) if isinstance(part, Iterator) else part for part in parts]
        return cls(parts, outputs, eager=True, every=every)

    def _entries(self, source: Any, position: int = 0, copy: bool = False) -> Iterator[Entry]:
        if isinstance(source, Frame):
            yield source
        elif isinstance(source, str | os.PathLike | int):
            named = source if isinstance(source, int) else os.fspath(source)
            yield from _named(named, self._outputs, self._every)
        elif is_single(source):
            if position % self._every:
                return
            frame = single_frame(source, self._rgb, position)
            yield replace(frame, picture=deepcopy(frame.picture), borrowed=False) if copy else frame
        elif isinstance(source, Iterable):
            # While we read ahead, a generator may fill the same array again.
            copy = copy or (self._eager and not _is_finite(source))
            for index, item in enumerate(source):
                yield from self._entries(item, index, copy)
        else:
            raise UsageError(
                f"{type(source).__name__} is not an image, a path, a camera or an iterable."
            )

    def __iter__(self) -> Iterator[Frame | DarknetError]:
        slow: list[_Opening] = []
        with closing(LiveSources()) as live:
            for entry in self.entries:
                if not isinstance(entry, Media):
                    yield entry
                elif entry.is_local:
                    if not self.is_own_result(entry):
                        yield from _frames(entry.open, live)
                else:
                    slow.append(opening := Background(entry.open))
                    while not opening.wait(_OPENING_SECONDS) and entry.is_named_like_a_file:
                        yield from live.newest()
                yield from _opened(slow, live)
            while live or slow:
                yield from live.newest(_POLL_SECONDS)
                yield from _opened(slow, live)

    def is_own_result(self, media: Media) -> bool:
        """Whether we made this file from another of the sources, or for an output folder."""
        if not (mark := read_mark(media.source)):
            return False
        in_outputs = any(lies_in(media.source, folder) for folder in self._outputs)
        return (mark in self._marks and mark != mark_of(media.source)) or (
            media.searched_for and in_outputs
        )

    @property
    def known(self) -> list[Media]:
        """The files, URLs and cameras that can be listed without using the source up."""
        listed = self.entries if isinstance(self.entries, list) else []
        return [entry for entry in listed if isinstance(entry, Media)]

    @cached_property
    def reads_ahead(self) -> bool:
        """Whether frames may be taken before the results of earlier ones are.

        A live source's would go stale. A caller's iterator may be one, or be tied to its thread.
        """
        if not isinstance(self.entries, list):
            return self._eager
        return all(media.is_local for media in self.known)

    @cached_property
    def length(self) -> float:
        """About how many frames will come, or infinity if that is unknown."""
        if not isinstance(self.entries, list):
            return math.inf
        return sum(x.estimated_length() if isinstance(x, Media) else 1 for x in self.entries)


def _opened(slow: list[_Opening], live: LiveSources) -> Iterator[Frame | DarknetError]:
    for opening in [one for one in slow if one.wait(0)]:
        slow.remove(opening)
        yield from _frames(opening.result, live)


def _frames(
    open_source: Callable[[], Iterator[Frame] | Live], live: LiveSources
) -> Iterator[Frame | DarknetError]:
    try:
        opened = open_source()
        if isinstance(opened, Live):
            live.add(opened)
            return
        for frame in opened:
            yield frame
            yield from live.newest() if live else ()
    except DarknetError as error:
        yield error


def _named_apart(entries: list[Entry]) -> list[Entry]:
    """Where sources have one name, add what tells them apart."""
    namesakes, addresses = defaultdict(list), dict[str | int, int]()
    hidden: Counter[str] = Counter()
    for index, entry in enumerate(entries):
        if isinstance(entry, Media) and entry.is_local:
            namesakes[entry.name].append((index, entry))
        elif isinstance(entry, Media):
            # Two URLs may differ only in what is never shown, such as "?channel=2".
            hidden[entry.source] += entry.target not in addresses
            if (number := addresses.setdefault(entry.target, hidden[entry.source])) > 1:
                stem, suffix = os.path.splitext(entry.name)
                source, name = f"{entry.source} ({number})", f"{stem}-{number}{suffix}"
                entries[index] = replace(entry, source=source, name=name)
    for group in namesakes.values():
        if len(group) > 1:
            paths = [Path(entry.source).absolute().parts for _, entry in group]
            varies = [len(set(level)) > 1 for level in zip(*paths, strict=False)]
            shared = varies.index(True) if any(varies) else len(varies) - 1
            for (index, entry), parts in zip(group, paths, strict=True):
                entries[index] = replace(entry, name="-".join(parts[max(shared, 1) :]).lstrip(".-"))
    return entries


def _is_finite(source: Any) -> bool:
    """Whether all of a source can be listed at once, without running a caller's code."""
    if isinstance(source, list | tuple):
        return all(map(_is_finite, source))
    return is_single(source) or is_batch(source)


def spread_over(source: Source, count: int) -> list[Picture]:
    """Up to `count` pictures from all over a source."""
    feed = Feed(source, eager=True)
    step = max(int(min(feed.length, 100 * count) // count), 1)
    pictures = [frame.picture for frame in without_errors(islice(feed, 0, step * count, step))]
    if not pictures:
        raise UsageError("The calibration source has no images.")
    return pictures


def _named(
    source: str | int, outputs: Collection[AnyPath], every: int
) -> Iterator[Media | DarknetError]:
    if isinstance(source, int) or (
        source.isdecimal() and len(source) < 4 and not os.path.exists(source)
    ):
        yield Media(int(source), f"camera {source}", f"camera{source}", every=every)
    elif is_url(source):
        shown = public_url(source)
        name = re.sub(r'[<>:"\\|?*]', "_", shown.rstrip("/").rpartition("/")[2]).lstrip(".")
        yield Media(source, shown, name or "stream", every=every)
    else:
        try:
            files = expand(source, outputs)
        except DarknetError as error:
            yield error
            return
        for path, name, searched_for in files:
            if is_url(path):
                yield from _named(path, (), every)
            else:
                yield Media(path, path, name, searched_for, every=every)
