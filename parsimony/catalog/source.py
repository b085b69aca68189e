"""Where catalogs live."""

import os
import re
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from parsimony.errors import InvalidParameterError

Location = str | os.PathLike[str]


def local_folder(url: Location) -> Path | None:
    """The folder that a path or a `file://` URL names. Any other scheme, such as `hf://`, gives None."""
    text = os.fspath(url)
    if "://" not in text:
        return Path(text).expanduser()
    parts = urlsplit(text)
    if parts.scheme != "file":
        return None
    return Path(url2pathname(parts.path if parts.netloc == "localhost" else parts.netloc + parts.path))


def resolved_catalog_url(env_var: str, default: str, *, override: str | None = None) -> str:
    """The override, else the environment variable, else the default."""
    return (override or os.environ.get(env_var, "").strip() or default).rstrip("/")


def lazy_catalog_dir(provider: str, namespace: str) -> str:
    """The cache folder for a catalog that is built on first use."""
    # Providers derive the namespace from a caller's argument, which must not lead out of the cache.
    for part in (provider, namespace):
        if not re.fullmatch(r"[\w-]+", part):
            raise InvalidParameterError(provider, f"{provider}: {part!r} is not a valid catalog name")
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache")
    root = Path(os.environ.get("PARSIMONY_CACHE_DIR") or user_cache / "parsimony").expanduser()
    return str(root / "catalogs" / provider / namespace)
