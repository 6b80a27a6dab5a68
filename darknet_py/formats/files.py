"""Reading users' text files, and writing files whole or not at all."""

from __future__ import annotations

import errno
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

import webencodings

from darknet_py import limits
from darknet_py.errors import BadResult, DarknetError, reading

AnyPath: TypeAlias = "str | os.PathLike[str]"

# What arrives in place of a model's files, and what to do about it.
_IMPOSTORS = {
    rb"(?is)(\xef\xbb\xbf)?\s*(<!doctype\s+html|<html|<head|<body|<script|<\?xml|<!--)": (
        "an HTML web page. Download the file itself, from the site's raw or download link"
    ),
    rb"version https://git-lfs": "a Git LFS pointer. Run 'git lfs pull' to fetch the real file",
    rb"(?s)PK\x03\x04.{,80}data\.pkl|\x80\x02\x8a\x0a": (
        "a PyTorch checkpoint. Export it to Darknet's format with the program that made it"
    ),
    rb"PK\x03\x04|\x1f\x8b\x08|7z\xbc\xaf|Rar!\x1a|\xfd7zXZ|BZh\d1AY": "an archive. Unpack it",
    rb"\x89HDF": "a Keras (HDF5) model. Use the Darknet files that it was converted from",
    rb"(?s)\x08[\x03-\x0f]\x12[\x01-\x20][A-Za-z][\w.-]{3}|....TFL3": (
        "an ONNX or TFLite model. Use the Darknet files that it was converted from"
    ),
    rb"\xff\xd8\xff[\xdb-\xee]|\x89PNG": "an image. Check the order of the arguments",
    rb"\{\\rtf": "an RTF document. Save it as plain text",
}
_FAULTS_OF_NAME = (errno.ENAMETOOLONG, errno.EILSEQ, errno.EISDIR, errno.ELOOP)
_BAD_BYTE = re.compile("[\0\udc80-\udcff]")


def refuse_impostor(path: AnyPath, start: bytes, expected: str) -> None:
    """Raise if a file's first bytes show that it is something other than `expected`."""
    for signature, verdict in _IMPOSTORS.items():
        if re.match(signature, start[:512]):
            raise DarknetError(f"{path}: expected {expected}, but this is {verdict}.")


def read_bytes(path: AnyPath, expected: str, limit: int) -> bytes:
    with reading(path), open(path, "rb") as file:
        size = os.fstat(file.fileno()).st_size  # 0 for a pipe
        data = file.read(size or limit + 1) if size <= limit else b""
        if max(size, len(data)) > limit:
            refuse_impostor(path, data or file.read(512), expected)
            raise DarknetError(
                f"{path}: larger than {limit:,} bytes, the limit for {expected}. "
                "Is it the right file?"
            )
    return data


def read_text(path: AnyPath, expected: str, limit: int) -> str:
    """Decode UTF-8, or what a BOM says. Bad bytes stay, for `check_utf8` to find if they matter."""
    data = read_bytes(path, expected, limit)
    refuse_impostor(path, data, expected)
    try:
        text: str = webencodings.decode(data, "utf-8", "surrogateescape")[0]
    except UnicodeError as error:
        raise DarknetError(f"{path}: this is damaged UTF-16 text. Save it as UTF-8.") from error
    return text


def split_lines(text: str) -> list[str]:
    # Not splitlines(): it also splits at form feeds and Unicode separators, which editors do not.
    return re.split(r"\r{,2}\n|\r", text)


def _count_lines(text: str) -> int:
    """As many as `split_lines` gives, without their memory."""
    return 1 + text.count("\n") + text.count("\r") - text.count("\r\n") - text.count("\r\r\n")


def check_utf8(text: str, path: AnyPath, line: int) -> str:
    if _BAD_BYTE.search(text):
        raise DarknetError(f"{path}:{line}: this line is not UTF-8 text. Save the file as UTF-8.")
    return text


def read_lines(path: AnyPath, expected: str, limit: int) -> list[str]:
    """Return a file's lines, stripped, without the blank ones at its end."""
    text = read_text(path, expected, limit).rstrip()
    if _count_lines(text) > limits.LINES:
        raise DarknetError(
            f"{path}: has more than {limits.LINES:,} lines, the limit for {expected}. Split it."
        )
    lines = [check_utf8(line, path, n).strip() for n, line in enumerate(split_lines(text), 1)]
    return lines if any(lines) else []


def lies_in(path: AnyPath, folder: AnyPath) -> bool:
    """Whether a path is a folder or is below it, whichever links lead to either."""
    return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder))


@contextmanager
def writing(path: AnyPath) -> Iterator[None]:
    """Report a full disk or a forbidden folder as a DarknetError."""
    try:
        yield
    except OSError as error:
        if error.errno in _FAULTS_OF_NAME:
            raise BadResult(
                f"{path}: cannot be written under this name ({error.strerror}). Rename its source."
            ) from error
        raise DarknetError(
            f"{path}: cannot be written ({error.strerror or error}). "
            "Check the free space and the folder's permissions."
        ) from error


@contextmanager
def replacing(path: AnyPath, durable: bool = False) -> Iterator[Path]:
    """Yield a scratch path that takes the name `path` only if the block ends well.

    A `durable` file is on the disk first, so that a power cut leaves the old one or the new one.
    """
    final = Path(path)
    scratch = final.with_name(f".{os.urandom(6).hex()}.partial{final.suffix}")
    with writing(final):
        final.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
            if durable:
                with scratch.open("rb+") as file:
                    os.fsync(file.fileno())
            os.replace(scratch, final)
        finally:
            scratch.unlink(missing_ok=True)


@contextmanager
def holding(lock: Path, refusal: str) -> Iterator[None]:
    """Hold a lock file, or else raise at once. The system frees it if we are killed."""
    from filelock import FileLock, Timeout

    with writing(lock.parent):
        lock.parent.mkdir(parents=True, exist_ok=True)
        try:
            held = FileLock(lock).acquire(timeout=0)
        except Timeout:
            raise DarknetError(refusal) from None
    with held:
        yield


def write_file(path: AnyPath, content: str | bytes | memoryview, durable: bool = False) -> None:
    """Write bytes, or text as UTF-8 with any bad bytes that `read_text` kept in it."""
    with replacing(path, durable) as scratch:
        scratch.write_bytes(
            content.encode(errors="surrogateescape") if isinstance(content, str) else content
        )
