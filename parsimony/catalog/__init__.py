"""Keyword search over the entities that a provider lists."""

from parsimony.catalog.core import Catalog, CatalogMatch
from parsimony.catalog.declarations import BM25Index, CatalogIndex, HybridIndex, VectorIndex
from parsimony.entity import Entity

__all__ = ["BM25Index", "Catalog", "CatalogIndex", "CatalogMatch", "Entity", "HybridIndex", "VectorIndex"]
