"""Runs the app on uvicorn, which by itself would wait for ever on a client that sends nothing."""

from __future__ import annotations

import socket
import time
from typing import Any, cast

import uvicorn
from starlette.applications import Starlette
from uvicorn.protocols.http.h11_impl import H11Protocol

from darknet_py import limits
from darknet_py.errors import DarknetError, shorten

_LONGEST_EXCHANGE = 300  # seconds; it ends a client that never reads its answer


class _Connection(H11Protocol):
    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._since = time.monotonic()
        self._timer = self.loop.call_later(limits.SILENT_SECONDS, self._check)
        if len(self.connections) > limits.CONNECTIONS:
            # The one that has dawdled longest makes room, so idle clients cannot shut others out.
            others = [one for one in cast(set[_Connection], self.connections) if one._awaits_client]
            if others := [one for one in others if not one.transport.is_closing()]:
                min(others, key=lambda one: one._since)._dismiss(b"503 Service Unavailable")

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def on_response_complete(self) -> None:
        self._since = time.monotonic()
        super().on_response_complete()

    @property
    def _has_request(self) -> bool:
        return self.cycle is not None and not self.cycle.response_complete

    @property
    def _awaits_client(self) -> bool:
        return not self._has_request or self.cycle.more_body or self.flow.write_paused

    def _check(self) -> None:
        waited = time.monotonic() - self._since
        if waited >= (_LONGEST_EXCHANGE if self._has_request else limits.SILENT_SECONDS):
            self._dismiss(b"408 Request Timeout")
        else:
            self._timer = self.loop.call_later(limits.SILENT_SECONDS / 10, self._check)

    def _dismiss(self, status: bytes) -> None:
        self.transport.write(
            b"HTTP/1.1 %b\r\ncontent-length: 0\r\nconnection: close\r\n\r\n" % status
        )
        self.transport.abort()


def bind(host: str, port: int) -> socket.socket:
    try:
        places = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        family, *_, address = min(places, key=lambda place: place[0] != socket.AF_INET)
        listener = socket.create_server(address[:2], family=family)
    except (OSError, UnicodeError) as error:
        reason = str(getattr(error, "strerror", error)).partition(" (")[0]
        raise DarknetError(
            f"Cannot listen on {shorten(host)}, port {port} ({reason}). "
            "Choose another --host or --port."
        ) from None
    # Connections inherit this. Without it, each answer would wait 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def serve(app: Starlette, listener: socket.socket) -> None:
    """Serve until SIGTERM or Ctrl-C, and then finish the requests in hand."""
    config = uvicorn.Config(
        app,
        http=_Connection,
        ws="none",
        lifespan="off",
        access_log=False,
        log_level="error",
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=2 * limits.UPLOAD_SECONDS,
    )
    uvicorn.Server(config).run([listener])
