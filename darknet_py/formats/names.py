"""Class names (.names), data set descriptions (.data) and YOLO9000's class tree."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from darknet_py import limits
from darknet_py.errors import DarknetError, shorten, suggest
from darknet_py.formats.cfg import Section, read_sections
from darknet_py.formats.files import AnyPath, locate, read_lines, read_text


def read_names(path: AnyPath) -> tuple[str, ...]:
    """Return one name per line. A blank line counts, as in Darknet, except at the end."""
    return tuple(read_lines(path, "a list of class names", limits.SMALL_TEXT_BYTES))


@dataclass(frozen=True)
class DataFile:
    """A .data file: the paths of a data set's names and picture lists."""

    section: Section

    @classmethod
    def read(cls, path: AnyPath) -> DataFile:
        text = read_text(path, "a .data file", limits.SMALL_TEXT_BYTES)
        return cls(read_sections(text, str(path))[0])

    def has(self, key: str) -> bool:
        return key in self.section.options

    def path(self, key: str) -> Path:
        if not self.has(key):
            hint = suggest(key, self.section.options, "Is it mistyped as")
            raise DarknetError(f"{self.section.path}: has no '{key} = FILE' line. Add one.{hint}")
        option = self.section.options[key]
        found = locate(option.text, option.path)
        if not found.is_file():
            raise self.section.error(
                f"{key} names {shorten(option.text, 200)}, which is neither in this file's folder "
                "nor in the current one. Correct the path.",
                key,
            )
        return found

    def names_path(self) -> Path:
        return self.path("labels" if self.has("labels") and not self.has("names") else "names")


def read_tree(path: AnyPath) -> tuple[int, ...]:
    """Return each class's parent, or -1 for a root."""
    parents = []
    for index, line in enumerate(read_lines(path, "a class tree", limits.SMALL_TEXT_BYTES)):
        try:
            parent = int(line.split()[1])
        except (IndexError, ValueError):
            parent = index
        if not -1 <= parent < index:
            raise DarknetError(
                f"{path}:{index + 1}: expected a name and the number of an earlier line "
                f"(from 0, or -1 for a root), but found '{shorten(line)}'."
            )
        parents.append(parent)
    return tuple(parents)
