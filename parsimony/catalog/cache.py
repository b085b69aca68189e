"""Get a catalog from the nearest place that has it."""

import logging
import threading
from collections import OrderedDict
from collections.abc import Callable

from parsimony.catalog.core import Catalog
from parsimony.errors import CatalogNotFoundError, ParseError

logger = logging.getLogger(__name__)


class CatalogLRU:
    """Keeps the `size` most recently used catalogs in memory."""

    def __init__(self, size: int = 4) -> None:
        if size < 1:
            raise ValueError(f"size must be at least 1, got {size}")
        self._size = size
        self._catalogs: OrderedDict[tuple[str, str | None], Catalog] = OrderedDict()
        # Held while building, so that threads searching at once crawl the provider once.
        self._lock = threading.RLock()

    def get_or_load(
        self,
        url: str,
        *,
        cache_path: str | None = None,
        build: Callable[[], Catalog] | None = None,
        refresh: bool = False,
    ) -> Catalog:
        """Try memory, then `url`, then `cache_path`, then `build()`. `refresh` skips only memory."""
        key = (url, cache_path)
        with self._lock:
            catalog = self._catalogs.pop(key, None)
            if catalog is None or refresh:
                catalog = _load_or_build(url, cache_path, build)
            # An empty listing is an outage, and keeping it would outlast the outage.
            if len(catalog):
                self._catalogs[key] = catalog
            if len(self._catalogs) > self._size:
                self._catalogs.popitem(last=False)
            return catalog

    def clear(self) -> None:
        with self._lock:
            self._catalogs.clear()


def _load_or_build(url: str, cache_path: str | None, build: Callable[[], Catalog] | None) -> Catalog:
    try:
        return Catalog.load(url)
    except CatalogNotFoundError as error:
        missing = error
    if cache_path:
        try:
            return Catalog.load(cache_path)
        except CatalogNotFoundError:
            pass
        except ParseError as error:
            logger.warning("Ignoring a cached catalog: %s", error)
    if build is None:
        raise missing

    logger.info("No catalog is at %s; building one from the provider's listing", url)
    catalog = build()
    if cache_path and len(catalog):
        try:
            catalog.save(cache_path)
        except OSError as error:
            logger.warning(
                "Could not cache the catalog (%s); set PARSIMONY_CACHE_DIR to a writable folder", error
            )
    return catalog
