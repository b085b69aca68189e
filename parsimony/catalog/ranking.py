"""BM25 scores for the texts of one field.

bm25s is imported on first use: providers import the catalog even when they only fetch.
"""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

_WORD = re.compile(r"[^\W_]+")

# Stands in for a text with no words, since bm25s cannot index a field that is empty throughout.
_NO_WORDS = ["_"]


def tokenize(text: str) -> list[str]:
    """Lowercase runs of letters and digits."""
    return _WORD.findall(unicodedata.normalize("NFKC", text).lower())


@dataclass(frozen=True)
class Ranker:
    _bm25: Any

    @classmethod
    def build(cls, texts: Iterable[str | None]) -> Self:
        import bm25s

        # Lucene's IDF stays positive, so a word matches even when every entity has it.
        bm25 = bm25s.BM25(method="lucene")
        bm25.index([tokenize(text or "") or _NO_WORDS for text in texts], show_progress=False)
        return cls(bm25)

    @classmethod
    def load(cls, folder: Path) -> Self:
        import bm25s

        return cls(bm25s.BM25.load(folder, allow_pickle=False, show_progress=False))

    def save(self, folder: Path) -> None:
        self._bm25.save(folder, allow_pickle=False, show_progress=False)

    def scores(self, words: list[str]) -> NDArray[np.float64]:
        """One score for each text, zero where no word matches."""
        return np.asarray(self._bm25.get_scores_from_ids(self._bm25.get_tokens_ids(words)), dtype=np.float64)
