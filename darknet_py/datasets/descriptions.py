"""The files that give a data set's splits and class names: Darknet's .data, and data.yaml."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from darknet_py import limits
from darknet_py.datasets.places import split_of
from darknet_py.errors import DarknetError, DeadPath, shorten, suggest
from darknet_py.formats.cfg import read_sections
from darknet_py.formats.files import AnyPath, check_utf8, read_text, split_lines
from darknet_py.formats.names import read_names
from darknet_py.formats.paths import PathFinder

_YAML_SUFFIXES = (".yaml", ".yml")
_DATA_LINE = re.compile(r"(?im)^[ \t]*(classes|train|valid|names)[ \t]*=")
_NOTHING = ("", "~", "null", "None")


class Description:
    """Its paths are looked for when they are needed, since files often name a split they lack."""

    def __init__(self, path: AnyPath) -> None:
        self.path = Path(path)
        self._finder = PathFinder(path)
        self._written: dict[str, list[str]] = {}
        self._lines: dict[str, int] = {}
        self._keys: list[str] = []  # also those that are not read

    @property
    def splits(self) -> set[str]:
        return {split for key in self._written if (split := split_of(key))}

    def has(self, key: str) -> bool:
        return key in self._written

    def mistyped(self, key: str) -> str:
        others = [one for one in self._keys if not split_of(one) and one != key]
        return suggest(key, others, f"Is {key} mistyped as")

    def names(self) -> tuple[str, ...]:
        """The class names, if it gives any."""
        key = "names" if self.has("names") else "labels"
        return read_names(self.paths(key)[0]) if self.has(key) else ()

    def sources(self, split: str) -> list[Path]:
        """The lists, folders or annotation files of a split."""
        keys = [key for key in self._written if split_of(key) == split]
        # Beside the "Train" that its user named, CVAT writes a "train" with nothing behind it.
        for key in keys[:-1]:
            with suppress(DarknetError):
                if all(map(os.path.getsize, found := self.paths(key))):
                    return found
        return self.paths(keys[-1])

    def paths(self, key: str) -> list[Path]:
        found = [Path(self._finder.find(text)) for text in self._written[key]]
        for text, path in zip(self._written[key], found, strict=True):
            if not os.path.exists(path):
                line = f":{self._lines[key]}" if key in self._lines else ""
                otherwise = ", or remove the line to hold images out" * (split_of(key) == "valid")
                raise DeadPath(
                    f"{self.path}{line}: {key} names {shorten(text, 200)}, which is neither in "
                    f"this file's folder nor in the current one. Correct the path{otherwise}."
                )
        return found


class DataFile(Description):
    def __init__(self, path: AnyPath) -> None:
        super().__init__(path)
        text = read_text(path, "a .data file", limits.SMALL_TEXT_BYTES)
        options = read_sections(text, str(path))[0].options
        self._keys, self._options = list(options), options
        for key, option in options.items():
            if split_of(key) or key in ("names", "labels", "difficult"):
                self._written[key], self._lines[key] = [option.text], option.line

    @property
    def classes(self) -> int | None:
        return self._options["classes"].integer() if "classes" in self._options else None


class YamlFile(Description):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._content = content = _read_yaml(path)
        if "kpt_shape" in content:
            raise DarknetError(
                f"{path}: has kpt_shape, so its labels are poses. Export the data set as boxes."
            )
        root = "".join(self._texts("path"))
        for key in content:
            if split_of(key) and (texts := self._texts(key)):
                self._written[key] = [self._from_root(root, text) for text in texts]
        self._keys = list(content)

    def _texts(self, key: str) -> list[str]:
        value = self._content.get(key, "")
        items = value if isinstance(value, list) else [value]
        if not all(isinstance(item, str) for item in items):
            raise DarknetError(f"{self.path}: {shorten(key)} must be a path, or a list of paths.")
        return [item for item in items if item not in _NOTHING]

    def _from_root(self, root: str, text: str) -> str:
        # Roboflow says "../train/images" for a folder beside this file.
        if text.startswith("../") and not root and os.path.exists(self.path.parent / text[3:]):
            is_literal = "roboflow" not in self._content and os.path.exists(self.path.parent / text)
            return text if is_literal else text[3:]
        return text if re.match(r"[A-Za-z]:[\\/]", text) else os.path.join(root, text)

    def names(self) -> tuple[str, ...]:
        given = self._content.get("names", "")
        if isinstance(given, str):
            return () if given in _NOTHING else read_names(self._finder.find(given))
        if isinstance(given, dict):
            if lacking := {str(n) for n in range(len(given))} - given.keys():
                raise DarknetError(
                    f"{self.path}: names has no class {min(map(int, lacking))}. Number the classes "
                    "from 0, without gaps, as the label files do."
                )
            given = [given[str(n)] for n in range(len(given))]
        if not all(isinstance(name, str) for name in given):
            raise DarknetError(f"{self.path}: a class name is not plain text. Put it in quotes.")
        count = self._content.get("nc", "")
        if isinstance(count, str) and count not in (*_NOTHING, str(len(given))):
            raise DarknetError(
                f"{self.path}: has nc: {shorten(count)}, but {len(given):,} names. Make them agree."
            )
        return tuple(name.strip() for name in given)


def _read_yaml(path: Path) -> dict[str, Any]:
    import yaml

    text = read_text(path, "a data.yaml", limits.YAML_BYTES)
    lines = [check_utf8(line, path, n) for n, line in enumerate(split_lines(text), 1)]
    try:
        # This loader builds only text, lists and tables, so a class called "no" or "01" stays so.
        content = yaml.load(text, yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line if error.problem_mark else 0
        shown = lines[min(line, len(lines) - 1)]
        hint = " Use spaces, not tabs." * ("\t" in shown) + " Use / in paths." * ("\\" in shown)
        raise DarknetError(
            f"{path}:{line + 1}: this is not YAML ({error.problem}).{hint}"
        ) from None
    except (yaml.YAMLError, ValueError, OverflowError, RecursionError) as error:
        raise DarknetError(f"{path}: this is not YAML ({shorten(str(error))}).") from None
    if not isinstance(content, dict):
        raise DarknetError(
            f"{path}: expected the lines 'train: FOLDER', 'val: FOLDER' and 'names: [...]', each "
            "with a space after its colon. Is it the right file?"
        )
    return content


def describes(path: AnyPath) -> bool:
    """Whether a file is a data.yaml, or a .data file under any name."""
    suffix = Path(path).suffix.lower()
    if suffix in (".data", *_YAML_SUFFIXES):
        return True
    if os.path.isfile(path):  # a pipe can be read only once
        with suppress(DarknetError):
            return bool(_DATA_LINE.search(read_text(path, "", limits.CFG_BYTES)))
    return False


def read_description(path: Path) -> Description:
    return YamlFile(path) if path.suffix.lower() in _YAML_SUFFIXES else DataFile(path)


def description_among(files: Sequence[Path]) -> Description | None:
    """The one that describes a folder's data set."""
    for usual in ("data.yaml", "data.yml", "dataset.yaml", "obj.data"):
        if found := [path for path in files if path.name.lower() == usual]:
            return read_description(found[0])
    others = []
    for path in files:
        if path.suffix.lower() in (".data", *_YAML_SUFFIXES):
            with suppress(DarknetError):  # a YAML file may be about anything
                others += [one for one in [read_description(path)] if one.splits]
    if len(others) > 1:
        raise DarknetError(
            f"{others[0].path.parent}: has both {others[0].path.name} and {others[1].path.name}. "
            "Name the one that you mean."
        )
    return others[0] if others else None
