"""Find installed providers through the `parsimony.providers` entry points."""

import importlib
import logging
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from importlib.metadata import entry_points
from itertools import chain
from types import ModuleType

from parsimony.connector import Connector, Connectors
from parsimony.output_spec import repeated

__all__ = ["Provider", "exported_connectors", "iter_providers", "load", "load_all", "provider_of"]

ENTRY_POINT_GROUP = "parsimony.providers"

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Provider:
    """An installed provider. Nothing of it is imported before `load()`."""

    name: str
    module_path: str
    dist_name: str | None = None
    version: str | None = None

    def load(self) -> Connectors:
        return exported_connectors(importlib.import_module(self.module_path))


def exported_connectors(module: ModuleType) -> Connectors:
    """The module's `CONNECTORS`."""
    connectors = getattr(module, "CONNECTORS", None)
    if not isinstance(connectors, Connectors):
        raise TypeError(f"{module.__name__} must export CONNECTORS = Connectors([...])")
    return connectors


def iter_providers() -> Iterator[Provider]:
    """Every installed provider, by name."""
    providers = _scan()
    if names := repeated(provider.name for provider in providers):
        claims = [f"{p.name} ({p.dist_name})" for p in providers if p.name in names]
        raise RuntimeError(f"several packages claim one provider name: {', '.join(claims)}; uninstall one")
    return iter(providers)


def load(*names: str) -> Connectors:
    """The connectors of the named providers."""
    installed = {provider.name: provider for provider in iter_providers()}
    if unknown := [name for name in names if name not in installed]:
        raise LookupError(f"providers {unknown} are not installed; installed: {list(installed)}")
    return Connectors(chain.from_iterable(installed[name].load() for name in dict.fromkeys(names)))


def load_all() -> Connectors:
    """The connectors of every provider that loads. A broken one is logged and skipped, unless all are."""
    loaded, failures = [], {}
    for provider in iter_providers():
        try:
            loaded.append(provider.load())
        except Exception as error:
            logger.warning("Skipping the provider %r, which failed to load", provider.name, exc_info=True)
            failures[provider.name] = error
    if failures and not loaded:
        raise RuntimeError(f"every installed provider failed to load: {failures}")
    return Connectors(chain.from_iterable(loaded))


def provider_of(connector: Connector) -> str | None:
    """The name of the entry point that a connector, bound or not, came from. Imports nothing."""
    providers = _scan_once()
    home = f"{getattr(connector.fn, '__module__', '')}."
    if owners := [provider for provider in providers if home.startswith(f"{provider.module_path}.")]:
        return max(owners, key=lambda provider: len(provider.module_path)).name
    # A generated connector's function is defined elsewhere, so look for the provider that exports it.
    for provider in providers:
        exported = getattr(sys.modules.get(provider.module_path), "CONNECTORS", None)
        if isinstance(exported, Connectors) and any(other.fn is connector.fn for other in exported):
            return provider.name
    return None


def _scan() -> list[Provider]:
    providers = (
        Provider(point.name, point.module, *((point.dist.name, point.dist.version) if point.dist else ()))
        for point in entry_points(group=ENTRY_POINT_GROUP)
    )
    return sorted(providers, key=lambda provider: provider.name)


_scan_once = cache(_scan)
