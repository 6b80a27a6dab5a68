"""Who may use the server."""

from __future__ import annotations

import hmac
import ipaddress
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from starlette.exceptions import HTTPException
from starlette.requests import Request

KEY_VARIABLE = "DARKNET_PY_API_KEY"


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


@dataclass(frozen=True)
class Access:
    key: str = field(repr=False)
    is_local: bool  # the server listens on loopback

    def check_origin(self, request: Request) -> None:
        """Without a key, any page in a browser could post here, also under a rebound name."""
        if self.key or (origin := request.headers.get("origin")) is None:
            return
        host = request.headers.get("host", "")
        name = re.sub(r":\d+$", "", host).strip("[]")
        if origin.partition("://")[2] != host or (self.is_local and not is_loopback(name)):
            raise HTTPException(403, "Pages of other sites may not use a server that has no key.")

    def check_key(self, request: Request, fields: Mapping[str, str]) -> None:
        headers = request.headers
        bearer = re.sub(r"(?i)^bearer +", "", headers.get("authorization", ""))
        given = [one.encode("latin-1") for one in (bearer, headers.get("x-api-key", ""))]
        given.append(fields.get("api_key", "").encode(errors="replace"))
        key = self.key.encode(errors="surrogateescape")
        if key and not any(hmac.compare_digest(one, key) for one in given):
            raise HTTPException(
                401,
                "The key is missing or wrong. Send it as 'Authorization: Bearer KEY', or as the "
                "form field api_key.",
                {"WWW-Authenticate": "Bearer"},
            )
