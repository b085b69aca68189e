"""The catalog: entities, ranked by keywords and narrowed by exact filters."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from parsimony.catalog.archive import Contents, read_archive, write_archive
from parsimony.catalog.declarations import BM25Index, CatalogIndex
from parsimony.catalog.policy import discovery_indexes
from parsimony.catalog.ranking import Ranker, tokenize
from parsimony.catalog.source import Location, local_folder
from parsimony.entity import Entity
from parsimony.errors import CatalogNotFoundError, InvalidParameterError
from parsimony.output_spec import repeated

_OWN_FIELDS = ("namespace", "code", "title")
_PROSE_FIELDS = ("title", "description")


@dataclass(frozen=True)
class CatalogMatch:
    """A found entity. The best `score` is 1.0, and `search_detail` has each field's raw BM25 score.

    Both are None when only a filter was given.
    """

    namespace: str
    code: str
    title: str
    metadata: dict[str, Any]
    score: float | None = None
    search_detail: dict[str, float] | None = None


class Catalog:
    """Fill it with `set_entities`, then `build` it. `indexes` names the fields that a query may rank."""

    def __init__(self, name: str, *, indexes: Mapping[str, CatalogIndex] | None = None) -> None:
        self.name = name
        self.set_indexes(discovery_indexes([]) if indexes is None else indexes)
        self.set_entities([])

    def __len__(self) -> int:
        return len(self._entities)

    @property
    def indexes(self) -> Mapping[str, CatalogIndex]:
        return MappingProxyType(self._indexes)

    @property
    def entities(self) -> tuple[Entity, ...]:
        """Every entity, by namespace and then code."""
        return self._entities

    def set_indexes(self, indexes: Mapping[str, CatalogIndex]) -> None:
        self._indexes = dict(indexes)

    def set_entities(self, entities: Iterable[Entity]) -> None:
        """Replace the catalog's contents."""
        # Kept in this order, so that a stable sort by score breaks ties by namespace and code.
        ordered = tuple(sorted(entities, key=lambda entity: (entity.namespace, entity.code)))
        if keys := repeated((entity.namespace, entity.code) for entity in ordered):
            raise ValueError(f"catalog {self.name!r} is given {len(keys)} entities twice, such as {keys[0]}")
        self._entities = ordered
        self._filter_fields = set(_OWN_FIELDS).union(*(entity.metadata for entity in ordered))
        self._rankers: dict[str, Ranker] = {}
        self._categories: dict[str, pd.Categorical] = {}

    def build(self) -> None:
        """Index the fields that a query ranks by default. Any other is indexed when first asked for."""
        if self._entities:
            for field in self._default_fields():
                self._ranker(field)

    def search(
        self,
        query: str | None = None,
        limit: int = 50,
        *,
        field: str | None = None,
        filter: Mapping[str, Any] | None = None,
    ) -> list[CatalogMatch]:
        """The best matches for the query's words in title and description, or in `field` alone.

        `filter` maps fields to a value or a list of values, compared as text. All must hold.
        """
        query = (query or "").strip()
        if not query and not filter:
            raise self._invalid("give a query, a filter or both")
        if limit < 1:
            raise self._invalid(f"limit must be at least 1, got {limit}")
        if field is not None and field not in self._indexes:
            raise self._invalid(f"field {field!r} is not indexed; use one of {list(self._indexes)}")
        if not self._entities:
            return []

        allowed = self._rows_passing(filter or {})
        if not query:
            return [self._match(row) for row in np.flatnonzero(allowed)[:limit]]

        words = tokenize(query)
        fields = [field] if field else self._default_fields()
        by_field = {name: self._ranker(name).scores(words) for name in fields}
        total = sum(by_field.values(), np.zeros(len(self)))
        found = np.flatnonzero(allowed & (total > 0))
        best = found[np.argsort(-total[found], kind="stable")[:limit]]
        return [
            self._match(
                row, float(total[row] / total[best[0]]), {k: float(v[row]) for k, v in by_field.items()}
            )
            for row in best
        ]

    def save(self, url: Location, *, builder: str | None = None) -> None:
        """Write the catalog into a folder, atomically. `builder` is a note of what made it."""
        folder = local_folder(url)
        if folder is None:
            raise ValueError(f"cannot save a catalog to {url}: give a path or a file:// URL")
        self.build()
        contents = Contents(self.name, builder, list(self._indexes), self._entities, dict(self._rankers))
        write_archive(folder, contents)

    @classmethod
    def load(cls, url: Location) -> Self:
        """Read a saved catalog. A missing one raises CatalogNotFoundError, a damaged one ParseError."""
        folder = local_folder(url)
        if folder is None:
            raise CatalogNotFoundError(
                f"The catalog at {url} cannot be fetched: build and save one, and give its path"
            )
        contents = read_archive(folder)
        catalog = cls(contents.name, indexes=dict.fromkeys(contents.fields, BM25Index()))
        catalog.set_entities(contents.entities)
        catalog._rankers.update(contents.rankers)
        return catalog

    def _default_fields(self) -> list[str]:
        return [field for field in _PROSE_FIELDS if field in self._indexes] or list(self._indexes)

    def _texts(self, field: str) -> list[str | None]:
        if field in _OWN_FIELDS:
            return [getattr(entity, field) for entity in self._entities]
        values = (entity.metadata.get(field) for entity in self._entities)
        return [None if value is None else str(value) for value in values]

    def _ranker(self, field: str) -> Ranker:
        if field not in self._rankers:
            self._rankers[field] = Ranker.build(self._texts(field))
        return self._rankers[field]

    def _rows_passing(self, filter: Mapping[str, Any]) -> NDArray[np.bool_]:
        passing = np.ones(len(self), dtype=np.bool_)
        for field, wanted in filter.items():
            if field not in self._filter_fields:
                raise self._invalid(
                    f"unknown filter field {field!r}; use one of {sorted(self._filter_fields)}"
                )
            if isinstance(wanted, Mapping):
                raise self._invalid(f"the filter on {field!r} takes a value or a list, not an expression")
            if field not in self._categories:
                self._categories[field] = pd.Categorical(self._texts(field))
            values = wanted if isinstance(wanted, (list, tuple, set, frozenset)) else [wanted]
            passing &= self._categories[field].isin([str(value) for value in values])
        return passing

    def _match(
        self, row: int, score: float | None = None, detail: dict[str, float] | None = None
    ) -> CatalogMatch:
        entity = self._entities[row]
        return CatalogMatch(entity.namespace, entity.code, entity.title, dict(entity.metadata), score, detail)

    def _invalid(self, problem: str) -> InvalidParameterError:
        return InvalidParameterError(self.name, f"catalog {self.name!r}: {problem}")
