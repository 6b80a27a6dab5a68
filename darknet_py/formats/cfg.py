"""The syntax of .cfg and .data files: sections of key=value lines."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

from darknet_py.errors import DarknetError, shorten, warn
from darknet_py.formats.files import check_utf8, split_lines

# Darknet's atoi reads "3.9" as 3, and its atof ignores the "f" of "1.1f".
_INTEGER = re.compile(r"(?=[+-]?\.?\d)([+-]?)(\d{,9})(\.\d*f?)?", re.ASCII)
_FLOAT = re.compile(r"([+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?)f?", re.ASCII)
_LARGEST_FLOAT = 1e12
_COMMENT = re.compile("[#;]")


@dataclass(frozen=True)
class Option:
    """One key=value line."""

    key: str
    raw: str  # all that follows the "=", comment included
    path: str
    line: int

    @property
    def word(self) -> str:
        """The value as Darknet sees it, with no spaces anywhere, and without its comment."""
        return "".join(_COMMENT.split(self.raw, 1)[0].split())

    @property
    def has_comment(self) -> bool:
        return bool(_COMMENT.search(self.raw))

    @property
    def text(self) -> str:
        """The value as a path: spaces stay, and only a mark after a space starts a comment."""
        return check_utf8(
            re.split(r"\s[#;]", self.raw, maxsplit=1)[0], self.path, self.line
        ).strip()

    def error(self, message: str) -> DarknetError:
        return DarknetError(f"{self.path}:{self.line}: {self.key}={shorten(self.word)} {message}")

    def integer(self) -> int:
        return self._integer(self.word)

    def number(self) -> float:
        return self._number(self.word)

    def integers(self) -> tuple[int, ...]:
        if self.word.endswith(","):
            raise self.error("ends in a comma, which Darknet reads as one more item, 0. Remove it.")
        return tuple(map(self._integer, self.word.split(",")))

    def numbers(self) -> tuple[float, ...]:
        return tuple(map(self._number, self.word.removesuffix(",").split(",")))

    def _integer(self, item: str) -> int:
        if match := _INTEGER.fullmatch(item):
            return int(f"{match[1]}0{match[2]}")
        raise self._not_a("whole number of at most nine digits", item)

    def _number(self, item: str) -> float:
        if (match := _FLOAT.fullmatch(item)) and abs(float(match[1])) < _LARGEST_FLOAT:
            return float(match[1])
        raise self._not_a("number", item)

    def _not_a(self, kind: str, item: str) -> DarknetError:
        import unicodedata

        odd = next((char for char in item if not char.isascii()), None)
        detail = f" It has a {unicodedata.name(odd, 'stray character').lower()}." if odd else ""
        return self.error(f"holds '{shorten(item)}', which is not a {kind}.{detail} Retype it.")


@dataclass(frozen=True)
class Section:
    """A [name] line and the options under it."""

    name: str
    path: str
    line: int
    options: dict[str, Option] = field(default_factory=dict)

    def error(self, message: str, key: str = "") -> DarknetError:
        """Place a message at the line of `key`, or at the section's own if the key is not there."""
        return DarknetError(f"{self.path}:{self.line_of(key)}: {message}")

    def line_of(self, key: str) -> int:
        return self.options[key].line if key in self.options else self.line

    def edited(self, values: Mapping[str, object]) -> Section:
        """Return a copy with these keys set. A value of None removes its key."""
        options = dict(self.options)
        for key, value in values.items():
            if value is None:
                options.pop(key, None)
            else:
                options[key] = Option(key, str(value), self.path, self.line_of(key))
        return replace(self, options=options)


def read_sections(text: str, path: str) -> list[Section]:
    """Split text into sections. The first has no name, and holds what precedes any [name]."""
    sections = [Section("", path, 1)]
    for number, line in statements(text, path):
        content = "".join(_COMMENT.split(line, 1)[0].split())
        if content.startswith("["):
            if not content.endswith("]"):
                raise DarknetError(
                    f"{path}:{number}: '{shorten(content)}' is not a section name. "
                    "Write it alone on its line, in square brackets."
                )
            sections.append(Section(content[1:-1], path, number))
            continue
        key, equals, value = content.partition("=")
        options = sections[-1].options
        if not (key and equals):
            warn(f"{path}:{number}: '{shorten(line.strip())}' is not key=value, and is ignored.")
        elif key in options:
            warn(f"{path}:{number}: {shorten(key)} is repeated. Line {options[key].line} wins.")
        elif not value:
            warn(f"{path}:{number}: {shorten(key)}= has no value, so its default is used.")
        else:
            options[key] = Option(key, line.partition("=")[2], path, number)
    return sections


def statements(text: str, path: str) -> Iterator[tuple[int, str]]:
    """Yield each line that is neither blank nor a comment, with its number."""
    for number, line in enumerate(split_lines(text), 1):
        if check_utf8(_COMMENT.split(line, 1)[0], path, number).strip():
            yield number, line


def format_sections(sections: Iterable[Section]) -> str:
    return "\n".join(
        f"[{section.name}]\n"
        + "".join(f"{key}={option.raw.strip()}\n" for key, option in section.options.items())
        for section in sections
    )


def edit_text(text: str, edits: Iterable[tuple[Section, Mapping[str, object]]]) -> str:
    """Set keys in the text that the sections were read from, and leave all else as it is."""
    lines = split_lines(text)
    for section, values in edits:
        for key, value in values.items():
            index = section.line_of(key) - 1
            if key not in section.options:
                lines[index] += "" if value is None else f"\n{key}={value}"
            elif value is None:
                lines[index] = f"#{lines[index]}"
            else:
                parts = re.fullmatch(r"([^=]*=\s*)[^#;]*?(\s*(?:[#;].*)?)", lines[index])
                assert parts is not None
                lines[index] = f"{parts[1]}{value}{parts[2]}"
    return ("\r\n" if "\r\n" in text else "\n").join("\n".join(lines).split("\n"))
