"""What a connector says about its columns. A spec is attached to results and never applied to them."""

from collections import Counter
from collections.abc import Hashable, Iterable
from enum import StrEnum
from typing import Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, model_validator

WILDCARD = "*"
ROW_NAMESPACE = "__row__"
ROW_NAMESPACE_COLUMN = "entity_namespace"

_Label = TypeVar("_Label", bound=Hashable)


class ColumnRole(StrEnum):
    """KEY names an entity (never a row), TITLE and METADATA describe it, DATA measures it."""

    DATA = "data"
    KEY = "key"
    TITLE = "title"
    METADATA = "metadata"


class Column(BaseModel):
    """One declared column. The name `*` stands for every column that is not declared by name."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str = Field(min_length=1)
    role: ColumnRole | None = ColumnRole.DATA
    description: str | None = None
    namespace: str | None = Field(default=None, min_length=1)
    exclude_from_llm_view: bool = False
    render_description_in_card: bool = True

    @model_validator(mode="after")
    def _check_role(self) -> Self:
        if self.exclude_from_llm_view and self.role in (ColumnRole.DATA, ColumnRole.TITLE):
            raise ValueError(f"column {self.name!r}: DATA and TITLE columns cannot be hidden")
        if self.namespace and self.role not in (ColumnRole.KEY, ColumnRole.METADATA):
            raise ValueError(f"column {self.name!r}: only KEY and METADATA columns take a namespace")
        if self.name == WILDCARD and self.role not in (ColumnRole.DATA, ColumnRole.METADATA):
            raise ValueError("the wildcard column must be DATA or METADATA")
        return self


class OutputSpec(BaseModel):
    """The columns that a connector declares, in order."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    columns: list[Column]

    def with_role(self, role: ColumnRole) -> list[Column]:
        """The declared columns that have this role, the wildcard included."""
        return [column for column in self.columns if column.role is role]

    @model_validator(mode="after")
    def _check_columns(self) -> Self:
        if names := repeated(column.name for column in self.columns):
            raise ValueError(f"columns are declared more than once: {names}")
        for role in (ColumnRole.KEY, ColumnRole.TITLE):
            if len(names := [column.name for column in self.with_role(role)]) > 1:
                raise ValueError(f"at most one {role.name} column is allowed, got {names}")
        per_row = any(key.namespace == ROW_NAMESPACE for key in self.with_role(ColumnRole.KEY))
        if per_row and all(c.name != ROW_NAMESPACE_COLUMN for c in self.with_role(ColumnRole.METADATA)):
            raise ValueError(f"namespace {ROW_NAMESPACE!r} needs a METADATA column {ROW_NAMESPACE_COLUMN!r}")
        return self


def repeated(labels: Iterable[_Label]) -> list[_Label]:
    """The labels that occur more than once, in first-seen order."""
    return [label for label, count in Counter(labels).items() if count > 1]
