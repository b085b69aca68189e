"""Where a request goes, and where its credentials may follow."""

import re
from collections.abc import Mapping
from typing import Any

import httpx

from parsimony.transport.redaction import looks_like_credential

_WHOLE_LINK = re.compile(r"https?://", re.IGNORECASE)


class ForeignLinkError(Exception):
    """A link leaves the client's origin. The argument is where it leads."""


def request_url(
    base_url: str, path: str, defaults: Mapping[str, Any], params: Mapping[str, Any]
) -> httpx.URL:
    """`path` under `base_url`, unless it is a link that already spells the base out."""
    url = _link(base_url, path)
    if url is None:
        address = f"{base_url}/{path.lstrip('/')}"
        if "?" not in address:  # nothing to merge, so it is parsed only once
            return httpx.URL(address, params={**defaults, **params})
        url = httpx.URL(address)
    else:
        # A link's own page size or offset beats the client's. A key that it echoes may be masked.
        in_link = url.params
        defaults = {k: v for k, v in defaults.items() if k not in in_link or looks_like_credential(k)}
    query = {**defaults, **params}
    return url.copy_merge_params(query) if query else url


def is_same_party(source: httpx.URL, target: httpx.URL) -> bool:
    """The same origin, or the same host moving from HTTP to HTTPS on the standard ports."""
    is_upgrade = (source.scheme, target.scheme, source.port) == ("http", "https", None)
    return source.netloc == target.netloc and (source.scheme == target.scheme or is_upgrade)


def _link(base_url: str, path: str) -> httpx.URL | None:
    if _WHOLE_LINK.match(path):
        link = httpx.URL(path)
        if not is_same_party(httpx.URL(base_url), link):
            raise ForeignLinkError(f"{link.scheme}://{link.netloc.decode()}")
        return link
    # Other paths may start with a slash too, so a link from the root is known by the base's own path.
    origin_and_path = base_url.split("/", 3)
    if len(origin_and_path) == 4 and re.match(rf"/{re.escape(origin_and_path[3])}([/?]|$)", path):
        return httpx.URL("/".join(origin_and_path[:3]) + path)
    return None
