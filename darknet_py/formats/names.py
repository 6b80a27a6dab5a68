"""Class names (.names) and YOLO9000's class tree."""

from __future__ import annotations

from darknet_py import limits
from darknet_py.errors import DarknetError, shorten
from darknet_py.formats.files import AnyPath, read_lines


def read_names(path: AnyPath) -> tuple[str, ...]:
    """Return one name per line. A blank line counts, as in Darknet, except at the end."""
    return tuple(read_lines(path, "a list of class names", limits.SMALL_TEXT_BYTES))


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
