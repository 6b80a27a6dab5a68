"""Addresses, which often hold a password. Every message and every record passes through here."""

from __future__ import annotations

import re

_SCHEME = r"[a-zA-Z][a-zA-Z0-9+.-]{1,20}:"
_URL = re.compile(f"{_SCHEME}//")
# In a message, a URL may have lost a slash to a path, and its password may hold spaces.
_IN_TEXT = re.compile(
    rf"({_SCHEME})[/\\]{{1,2}}((?:[^\s/@:]*:(?:(?!://)[^\n@]){{,100}}@)?\S*?)(?=[:,.'\")]*(?:\s|$))"
)


def is_url(source: str) -> bool:
    return bool(_URL.match(source))


def public_url(url: str) -> str:
    """A URL without its user, password, query and named values. Other text comes back as it is."""
    if not is_url(url):
        return url
    scheme, _, rest = url.partition("://")
    # Passwords are typed unescaped, so any mark may precede the "@", and a query may hold one too.
    front, at, back = rest.rpartition("@")
    if at and re.fullmatch(r"[^:@]*(:\d+)?/[^@]*[?=].*", front):
        return f"{scheme}://{front.partition('/')[0].partition(':')[0]}"
    # Some cameras take the login as part of the path, under names of their own.
    place = re.split(r"[?#;&]", back, maxsplit=1)[0]
    named = re.search(r"(?i)=|%3d", place)
    return f"{scheme}://{place[: place.rfind('/', 0, named.start()) + 1] if named else place}"


def without_secrets(text: str) -> str:
    return _IN_TEXT.sub(lambda found: public_url(f"{found[1]}//{found[2]}"), text)
