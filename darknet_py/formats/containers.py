"""Whether a video file ends before its own structure says that it does.

Frame counts and durations cannot tell: a trimmed file counts frames that it hides, and its sound
may be longer than its picture. But most containers give the length of each of their parts.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import BinaryIO

_HEADER = 32  # bytes, enough for a part of any of these formats
_MPEG4_PARTS = (b"mdat", b"moov", b"moof", b"mfra", b"sidx")
# The segment, a cluster, a block, a group of blocks, the cues.
_MATROSKA_PARTS = (b"\x18\x53\x80\x67", b"\x1f\x43\xb6\x75", b"\xa3", b"\xa0", b"\x1c\x53\xbb\x6b")
_ASF_PARTS = (b"\x30\x26\xb2\x75", b"\x36\x26\xb2\x75", b"\x90\x08\x00\x33")  # header, data, index
_TRANSPORT_PACKETS = {188: 0, 192: 4, 204: 0}  # their sizes, and where each has its sync byte

# Each takes the start of a part. It returns how far on the next one starts, or 0 if that is
# unknown, and whether the part is one that a whole file must hold whole.
Reader = Callable[[bytes], tuple[int, bool]]


def _mpeg4(start: bytes) -> tuple[int, bool]:
    size = int.from_bytes(start[:4], "big")
    return int.from_bytes(start[8:16], "big") if size == 1 else size, start[4:8] in _MPEG4_PARTS


def _matroska(start: bytes) -> tuple[int, bool]:
    name = 9 - start[0].bit_length()
    digits = 9 - start[name].bit_length()
    unknown = 2 ** (7 * digits) - 1
    size = int.from_bytes(start[name : name + digits], "big") & unknown
    # A recorder leaves a length unknown, and then the parts inside follow.
    return name + digits + size * (size != unknown), start[:name] in _MATROSKA_PARTS


def _riff(start: bytes) -> tuple[int, bool]:
    size = int.from_bytes(start[4:8], "little")
    return (8 + size) * (0 < size < 2**32 - 1), start.startswith(b"RIFF")


def _asf(start: bytes) -> tuple[int, bool]:
    return int.from_bytes(start[16:24], "little"), start[:4] in _ASF_PARTS


def _mxf(start: bytes) -> tuple[int, bool]:
    digits = start[16] - 0x80 if start[16] > 0x80 else 0
    size = int.from_bytes(start[17 : 17 + digits], "big") if digits else start[16]
    return 17 + digits + size, start.startswith(b"\x06\x0e\x2b\x34")


def _flash(start: bytes) -> tuple[int, bool]:
    if start.startswith(b"FLV"):
        return 13, True
    return 15 + int.from_bytes(start[1:4], "big"), start[0] in (8, 9)


def _program_stream(start: bytes) -> tuple[int, bool]:
    if not start.startswith(b"\0\0\1") or start[3] < 0xBA:
        return 0, False
    if start[3] == 0xBA:  # the header of a pack, in MPEG-2 or in MPEG-1
        return 14 + start[13] % 8 if start[4] >> 6 else 12, True
    return 6 + int.from_bytes(start[4:6], "big"), True


_READERS: dict[str, Reader] = {
    "mov": _mpeg4,
    "matroska": _matroska,
    "avi": _riff,
    "asf": _asf,
    "mxf": _mxf,
    "flv": _flash,
    "mpeg": _program_stream,
}


def states_length(kind: str) -> bool:
    return kind.partition(",")[0] in _READERS


def is_cut_short(file: BinaryIO, kind: str, end: int) -> bool:
    """`kind` is FFmpeg's name for the format, and `end` where the last frame that it read ends.

    False may also mean that the format gives no lengths.
    """
    size = file.seek(0, os.SEEK_END)

    def read(position: int, count: int) -> bytes:
        file.seek(max(position, 0))
        return file.read(count)

    if kind == "mpegts":
        return not any(
            read(size - 2 * packet + sync, 1) == b"G" == read(size - packet + sync, 1)
            for packet, sync in _TRANSPORT_PACKETS.items()
        )
    if kind == "yuv4mpegpipe":
        return end < size
    if kind == "mjpeg":
        last = read(size - 2**16, 2**16).rstrip(b"\0\r\n")
        return not last.endswith(b"\xff\xd9")
    if kind == "ogg":
        last = read(size - 2**16, 2**16).rpartition(b"OggS")[2].ljust(23, b"\0")
        ends_stream, segments = last[1] & 4, last[22]
        return not ends_stream or len(last) < 23 + segments + sum(last[23 : 23 + segments])
    position, reader = 0, _READERS.get(kind.partition(",")[0])
    while reader and position < size:
        length, is_vital = reader(read(position, _HEADER).ljust(_HEADER, b"\0"))
        position += length
        if not length or position > size:
            return bool(length) and is_vital
    return False
