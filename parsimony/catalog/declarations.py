"""The kinds of index that providers declare for a field.

Every kind means the same here: rank that field by keywords. No embedder is called and no model loaded.
"""

from collections.abc import Sequence
from dataclasses import dataclass


class EmbeddingProvider:
    """Names a source of text embeddings."""


@dataclass(frozen=True)
class SentenceTransformerEmbedder(EmbeddingProvider):
    model: str | None = None


@dataclass(frozen=True)
class BM25Index:
    pass


@dataclass(frozen=True)
class VectorIndex:
    embedder: EmbeddingProvider | None = None


@dataclass(frozen=True)
class HybridIndex:
    components: Sequence[BM25Index | VectorIndex] = ()


CatalogIndex = BM25Index | VectorIndex | HybridIndex
