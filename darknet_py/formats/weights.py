"""The .weights format: a header, then float32 blobs with no names, shapes or checksum."""

from __future__ import annotations

import math
import struct
from collections.abc import Iterable
from dataclasses import dataclass
from io import BufferedReader
from typing import BinaryIO

import numpy as np

from darknet_py.arrays import Floats

_LAYOUTS = {16: "<iiiI", 20: "<iiiQ"}


@dataclass(frozen=True)
class Header:
    major: int = 0
    minor: int = 2
    revision: int = 5
    seen: int = 0  # pictures trained on
    length: int = 20

    @property
    def transposed(self) -> bool:
        """Whether [connected] matrices are stored as (inputs, outputs)."""
        return self.major > 1000 or self.minor > 1000

    def pack(self) -> bytes:
        return struct.pack(_LAYOUTS[self.length], self.major, self.minor, self.revision, self.seen)


def header_readings(start: bytes) -> list[Header]:
    """Return the headers that a file's first bytes can be, the one that its version names first."""
    if len(start) < 16:
        return [Header()]
    start = start[:20].ljust(20, b"\0")
    short, long = (Header(*(*struct.unpack_from(_LAYOUTS[n], start), n)) for n in (16, 20))
    says_long = short.major * 10 + short.minor >= 2 and max(short.major, short.minor) < 1000
    # Ports mislabel their headers, but a file may also just be one float short or long. Bytes 16 to
    # 19 tell them apart: the top of a count is a small integer, which no trained bias looks like.
    looks_long = long.seen < 2**48
    stated, other = (long, short) if says_long else (short, long)
    return [stated] if says_long == looks_long else [stated, other]


@dataclass(frozen=True)
class Blob:
    """One tensor of a layer."""

    name: str
    shape: tuple[int, ...]
    in_file: bool = True
    initial: float = 0  # Darknet's value for it, if it is not in the file
    above: float = -math.inf  # a sound file has no value down to this
    flipped: bool = False  # the file holds its first axis last
    follows_header: bool = False  # flipped where the header says so

    @property
    def count(self) -> int:
        return math.prod(self.shape)

    def is_flipped(self, header: Header) -> bool:
        return self.flipped or (self.follows_header and header.transposed)


def read_blob(file: BufferedReader, blob: Blob, header: Header) -> Floats:
    values = np.empty(blob.count, "<f4")
    if file.readinto(values.data) != values.nbytes:
        raise OSError("it shrank while it was being read")
    if blob.is_flipped(header):
        values = np.ascontiguousarray(values.reshape(-1, blob.shape[0]).T)
    return values.reshape(blob.shape)


def write_blobs(file: BinaryIO, header: Header, blobs: Iterable[tuple[Blob, Floats]]) -> None:
    file.write(header.pack())
    for blob, values in blobs:
        rows = values.reshape(blob.shape[0], -1)
        file.write(np.ascontiguousarray(rows.T if blob.is_flipped(header) else rows, "<f4").data)
