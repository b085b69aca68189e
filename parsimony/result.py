"""What a connector call gives back: the raw value, its spec, and where it came from."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from types import MappingProxyType
from typing import Any

import pandas as pd

from parsimony.entity import Entity, EntityKey
from parsimony.output_spec import Column, ColumnRole, OutputSpec
from parsimony.projection import project_data, project_entities

__all__ = ["Column", "ColumnRole", "OutputSpec", "Provenance", "Result"]


@dataclass(frozen=True)
class Provenance:
    """Which connector was called, with what and when. `params` omits secrets and bound arguments."""

    source: str = ""
    source_description: str = ""
    params: dict[str, Any] = field(default_factory=dict)
    fetched_at: datetime = field(default_factory=lambda: datetime.now(UTC))
    properties: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Result:
    """`raw` is the very object that the connector returned. Only the projections compare it with the spec."""

    raw: Any
    output_spec: OutputSpec | None = None
    provenance: Provenance = field(default_factory=Provenance)

    @property
    def is_tabular(self) -> bool:
        return isinstance(self.raw, (pd.DataFrame, pd.Series))

    @property
    def frame(self) -> pd.DataFrame:
        """The table. A Series becomes one column, called `value` if it has no name."""
        if isinstance(self.raw, pd.DataFrame):
            return self.raw
        if isinstance(self.raw, pd.Series):
            return self.raw.to_frame("value" if self.raw.name is None else self.raw.name)
        raise TypeError(f"the result is a {type(self.raw).__name__}, not a table; read it from .raw")

    @property
    def columns(self) -> list[Column]:
        """The declared columns, which need not be the frame's."""
        return list(self.output_spec.columns) if self.output_spec else []

    @property
    def entities(self) -> Mapping[EntityKey, Entity]:
        """Each entity's title and metadata, by `(namespace, code)`."""
        return MappingProxyType(self._entities)

    @property
    def data(self) -> Mapping[EntityKey, pd.DataFrame]:
        """Each entity's DATA columns, by `(namespace, code)`."""
        return MappingProxyType(self._data)

    # Plain dicts are cached, not their read-only views, which cannot be pickled.
    @cached_property
    def _entities(self) -> dict[EntityKey, Entity]:
        return project_entities(self.frame, self._required_spec())

    @cached_property
    def _data(self) -> dict[EntityKey, pd.DataFrame]:
        return project_data(self.frame, self._required_spec())

    def _required_spec(self) -> OutputSpec:
        if self.output_spec is None:
            raise ValueError("grouping by entity needs an OutputSpec; pass output= to the connector")
        return self.output_spec
