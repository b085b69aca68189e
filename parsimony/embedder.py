"""Where providers import their embedder declarations from."""

from parsimony.catalog.declarations import EmbeddingProvider, SentenceTransformerEmbedder

__all__ = ["EmbeddingProvider", "SentenceTransformerEmbedder"]
