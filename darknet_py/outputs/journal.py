"""The --jsonl file as the journal of a run, and the run file beside it that says which run."""

from __future__ import annotations

import json
import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from darknet_py import limits
from darknet_py.errors import DarknetError, reading
from darknet_py.formats.files import read_text, write_file
from darknet_py.results.detections import Detections
from darknet_py.sources.feed import Feed
from darknet_py.sources.listing import suffix_of
from darknet_py.sources.media import Media
from darknet_py.urls import is_url

_FORMAT, _VERSION = "darknet-py run", 1
_ADVICE = "Repeat the first command, or name another --jsonl file."
_ALWAYS_ONE_PICTURE = (".jpg", ".jpeg")


class Journal:
    """`recipe` holds all that decides the results, each under the name that a user knows it by."""

    def __init__(self, path: Path, names: Sequence[str], recipe: Mapping[str, object]) -> None:
        self.path, self.run_file = path, Path(f"{path}.run.json")
        self.kept_bytes = 0
        self._names, self._home = names, os.path.realpath(path.parent)
        self._is_resumed, self._knows_files = False, True
        self._run: dict[str, Any] = {
            "format": _FORMAT,
            "version": _VERSION,
            "recipe": json.loads(json.dumps(recipe)),
            "files": [],
            "folders": [],  # from which byte of the journal on each was the current one
            "finished": False,
        }
        self._real_folder: Callable[[str], str] = lru_cache(maxsize=1024)(os.path.realpath)

    def resume(self, feed: Feed) -> int:
        """Check that this is the same run, take what is done out of the feed, and count that."""
        self._is_resumed, self._knows_files = True, self.run_file.exists()
        if self._knows_files:
            self._read_run()
        done: Counter[str] = Counter()
        last, last_start = "", 0
        for found, end in self._read(None):
            key = self._identity(found.source, self._folder_at(self.kept_bytes))
            if key != last or not found.frame:
                last, last_start = key, self.kept_bytes
            done[key] += 1
            self.kept_bytes = end
        named = {self._identity(media.source, os.getcwd()): media for media in feed.known}
        if done and named.keys().isdisjoint(done):
            raise DarknetError(f"{self.path}: lists none of these sources. {_ADVICE}")
        if self._knows_files and not self._run["finished"] and _has_frames(named.get(last)):
            self.kept_bytes = last_start  # it may have been stopped half-way, so it starts again
            del done[last]

        def remaining(media: Media) -> Iterator[Media]:
            frames = done[self._identity(media.source, os.getcwd())]
            # Release 0.1.0 wrote no run file, and searched only the first of several pages.
            is_partial = not self._knows_files and suffix_of(media.name) not in _ALWAYS_ONE_PICTURE
            if not frames or (is_partial and _has_frames(media)):
                yield replace(media, done=frames)

        feed.entries = [
            left
            for entry in feed.entries
            for left in (remaining(entry) if isinstance(entry, Media) else [entry])
        ]
        return done.total()

    def wrote(self, path: Path) -> bool:
        """Whether a result file may be this run's."""
        listed = self._from_home(path) in self._run["files"]
        return self._is_resumed and (listed or not self._knows_files)

    def kept(self) -> Iterator[Detections]:
        return (found for found, _ in self._read(self.kept_bytes)) if self.kept_bytes else iter(())

    def begin(self, files: Sequence[Path]) -> None:
        earlier = [entry for entry in self._run["folders"] if entry[0] < self.kept_bytes]
        self._run["folders"] = [*earlier, [self.kept_bytes * bool(earlier), self._from_home(".")]]
        self._run["files"] = sorted({*self._run["files"], *map(self._from_home, files)})
        self._save(finished=False)

    def finish(self) -> None:
        self._save(finished=True)

    def _save(self, finished: bool) -> None:
        self._run["finished"] = finished
        write_file(self.run_file, json.dumps(self._run, indent=1) + "\n")

    def _read_run(self) -> None:
        try:
            run = json.loads(read_text(self.run_file, "a run file", limits.SMALL_TEXT_BYTES))
            version = run["version"] if run["format"] == _FORMAT else None
            if version == _VERSION:
                recipe, wanted = dict(run["recipe"]), self._run["recipe"]
                self._run |= {key: run[key] for key in ("files", "finished")}
                self._run["folders"] = [[int(at), str(folder)] for at, folder in run["folders"]]
        except (ValueError, LookupError, TypeError):
            version = None
        if version != _VERSION:
            fault = f"has version {version}. Upgrade darknet-py" if version else "is damaged"
            raise DarknetError(f"{self.run_file}: {fault}. To resume unchecked, delete it.")
        if changed := [key for key in recipe if recipe[key] != wanted.get(key)]:
            raise DarknetError(
                f"{self.path}: was started with other {', '.join(changed)}, and one file must not "
                f"mix the two. {_ADVICE}"
            )

    def _from_home(self, path: Path | str) -> str:
        """A path that stays right if the journal is moved along with what it is about."""
        real = os.path.realpath(path)
        same_drive = os.path.splitdrive(real)[0] == os.path.splitdrive(self._home)[0]
        return os.path.relpath(real, self._home) if same_drive else real

    def _folder_at(self, offset: int) -> str:
        started = [folder for start, folder in self._run["folders"] if start <= offset]
        return os.path.join(self._home, started[-1]) if started else os.getcwd()

    def _identity(self, source: str, current: str) -> str:
        """The same for each spelling of a path. Links to a picture stay pictures of their own."""
        if is_url(source):
            return source
        folder, name = os.path.split(os.path.join(current, source))
        return os.path.normcase(os.path.join(self._real_folder(folder), name))

    def _read(self, limit: int | None) -> Iterator[tuple[Detections, int]]:
        """Yield each whole record, with the offset at which it ends."""
        with reading(self.path), self.path.open("rb") as file:
            end = 0
            for number, line in enumerate(file, 1):
                is_torn = not line.endswith(b"\n") and b'{"source"'.startswith(line[:9])
                if is_torn or end == limit:  # the run was killed while it wrote a torn line
                    return
                try:
                    record = json.loads(line)
                    found = Detections.from_dict(record, self._names)
                    if found.labels != [one["label"] for one in record["detections"]]:
                        raise ValueError("other classes")
                except (ValueError, LookupError, TypeError) as error:
                    raise DarknetError(
                        f"{self.path}:{number}: this is not a result of this model, so the run "
                        "cannot be resumed from it. Name another file."
                    ) from error
                end += len(line)
                yield found, end


def _has_frames(media: Media | None) -> bool:
    if media is None or not media.is_local:
        return media is not None
    return os.path.isfile(media.source) and not media.is_picture_file
