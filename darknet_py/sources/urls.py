"""Stream addresses, which often hold a password."""

from __future__ import annotations

import re


def is_url(source: str) -> bool:
    return bool(re.match(r"[a-zA-Z][a-zA-Z0-9+.-]+://", source))


def public_url(url: str) -> str:
    """A URL without its user, password and query. Anything else comes back as it is."""
    if not is_url(url):
        return url
    scheme, _, rest = url.partition("://")
    # Passwords are typed unescaped, so any mark may precede the "@", and a query may hold one too.
    front, at, back = rest.rpartition("@")
    if at and re.fullmatch(r"[^:@]*(:\d+)?/[^@]*\?.*", front):
        return f"{scheme}://{front.partition('/')[0].partition(':')[0]}"
    # Some cameras take the login as part of the path.
    place = re.split(r"(?i)[?#;&]|\b(?:user|password|passwd|pwd)\w*=", back)[0]
    return f"{scheme}://{place}"
