"""Takes a picture out of a request, within the limits on bytes and time."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager
from typing import NamedTuple

from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request

from darknet_py import limits

_SMALL_BYTES = 2_000_000  # a camera's frame, which is taken whatever else is being held


class Upload(NamedTuple):
    data: bytes
    name: str
    fields: dict[str, str]  # of the query and the form


class _FormInMemory(MultiPartParser):
    spool_max_size = limits.UPLOAD_BYTES


def busy(why: str) -> HTTPException:
    return HTTPException(503, f"The server is busy: {why}. Try again.", {"Retry-After": "1"})


class Uploads:
    def __init__(self) -> None:
        self._held = 0

    @asynccontextmanager
    async def taken(self, request: Request) -> AsyncIterator[Upload]:
        """Its bytes count against the limit for all requests until the block ends."""
        size = 0

        async def chunks() -> AsyncGenerator[bytes, None]:
            nonlocal size
            async for chunk in _in_time(request):
                size += len(chunk)
                self._held += len(chunk)
                _check_size(size)
                if size > _SMALL_BYTES and self._held > limits.HELD_UPLOAD_BYTES:
                    raise busy("it holds too many large uploads")
                yield chunk

        _check_size(int(request.headers.get("content-length", 0)))
        try:
            yield await _read(request, chunks())
        finally:
            self._held -= size


def _check_size(size: int) -> None:
    if size > limits.UPLOAD_BYTES:
        raise HTTPException(
            413, f"The upload is larger than {limits.UPLOAD_BYTES:,} bytes. Send a smaller image."
        )


async def _in_time(request: Request) -> AsyncIterator[bytes]:
    stream, deadline = request.stream(), time.monotonic() + limits.UPLOAD_SECONDS
    while True:
        patience = min(deadline - time.monotonic(), limits.SILENT_SECONDS)
        try:
            yield await asyncio.wait_for(anext(stream), patience)
        except StopAsyncIteration:
            return
        except asyncio.TimeoutError:
            raise HTTPException(
                408,
                f"An upload may take {limits.UPLOAD_SECONDS} seconds, and pause for "
                f"{limits.SILENT_SECONDS}.",
                {"Connection": "close"},
            ) from None


async def _read(request: Request, chunks: AsyncGenerator[bytes, None]) -> Upload:
    fields = dict(request.query_params)
    if not request.headers.get("content-type", "").lower().startswith("multipart/"):
        return Upload(b"".join([chunk async for chunk in chunks]), "", fields)
    try:
        form = await _FormInMemory(request.headers, chunks, max_files=4, max_fields=32).parse()
    except (MultiPartException, ValueError) as error:
        raise HTTPException(400, f"The form cannot be read. {error}") from error
    fields |= {key: value for key, value in form.items() if isinstance(value, str)}
    files = [one for one in form.getlist("image") if isinstance(one, UploadFile)]
    try:
        if len(files) > 1:
            raise HTTPException(400, "The form has several images. Send one in each request.")
        if not files:
            return Upload(b"", "", fields)
        return Upload(await files[0].read(), files[0].filename or "", fields)
    finally:
        await form.close()
