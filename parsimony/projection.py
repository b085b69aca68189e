"""Group the rows of a frame by entity, as its OutputSpec describes."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from parsimony.entity import Entity, EntityKey
from parsimony.output_spec import (
    ROW_NAMESPACE,
    ROW_NAMESPACE_COLUMN,
    WILDCARD,
    ColumnRole,
    OutputSpec,
    repeated,
)


def project_entities(frame: pd.DataFrame, spec: OutputSpec) -> dict[EntityKey, Entity]:
    """One Entity for each distinct KEY, in first-seen order."""
    rows_by_key = _rows_by_key(frame, spec)
    titles = _labels(frame, spec, ColumnRole.TITLE)
    metadata = _labels(frame, spec, ColumnRole.METADATA)
    if spec.with_role(ColumnRole.KEY)[0].namespace == ROW_NAMESPACE:
        metadata.remove(ROW_NAMESPACE_COLUMN)
    cells = {str(label): _python_cells(frame[label]) for label in titles + metadata}

    entities = {}
    for (namespace, code), rows in rows_by_key.items():
        facts: dict[str, Any] = {}
        for name, column in cells.items():
            for row in rows:
                value = column[row]
                if value is not None and facts.setdefault(name, value) != value:
                    raise ValueError(f"column {name!r} varies within the entity {code!r}; declare it as DATA")
        title = facts.pop(str(titles[0]), code) if titles else code
        entities[namespace, code] = Entity(namespace, code, str(title), facts)
    return entities


def project_data(frame: pd.DataFrame, spec: OutputSpec) -> dict[EntityKey, pd.DataFrame]:
    """The DATA columns of each entity's rows, in first-seen order."""
    rows_by_key = _rows_by_key(frame, spec)
    data = frame[_labels(frame, spec, ColumnRole.DATA)]
    return {key: data.take(rows) for key, rows in rows_by_key.items()}


def _rows_by_key(frame: pd.DataFrame, spec: OutputSpec) -> dict[EntityKey, list[int]]:
    key = next(iter(spec.with_role(ColumnRole.KEY)), None)
    if key is None or key.namespace is None:
        raise ValueError("grouping by entity needs a KEY column with a namespace in the OutputSpec")
    declared = [column.name for column in spec.columns if column.name != WILDCARD]
    if absent := [name for name in declared if name not in frame.columns]:
        raise ValueError(f"declared columns are missing from the data: {absent}")
    has_wildcard = len(declared) < len(spec.columns)
    if twice := [label for label in repeated(frame.columns) if has_wildcard or label in declared]:
        raise ValueError(f"declared columns are repeated in the data: {twice}")

    per_row = key.namespace == ROW_NAMESPACE
    namespaces = _key_texts(frame, ROW_NAMESPACE_COLUMN) if per_row else [key.namespace] * len(frame)
    rows: dict[EntityKey, list[int]] = {}
    for row, entity_key in enumerate(zip(namespaces, _key_texts(frame, key.name), strict=True)):
        rows.setdefault(entity_key, []).append(row)
    return rows


def _key_texts(frame: pd.DataFrame, name: str) -> list[str]:
    if nulls := frame[name].isna().sum():
        raise ValueError(f"key column {name!r} is null in {nulls} of {len(frame)} rows")
    return [str(value).strip() for value in frame[name].tolist()]


def _labels(frame: pd.DataFrame, spec: OutputSpec, role: ColumnRole) -> list[Hashable]:
    declared = {column.name for column in spec.columns}
    labels: list[Hashable] = []
    for column in spec.with_role(role):
        if column.name == WILDCARD:
            labels += [label for label in frame.columns if label not in declared]
        else:
            labels.append(column.name)
    return labels


def _python_cells(column: "pd.Series[Any]") -> list[Any]:
    """The column as plain Python values, with None for every kind of null."""
    cells = zip(column.tolist(), column.isna().tolist(), strict=True)
    return [None if is_null else _python_value(value) for value, is_null in cells]


def _python_value(value: Any) -> Any:
    if isinstance(value, (np.generic, np.ndarray)):
        return value.tolist()
    if isinstance(value, list):
        return [_python_value(item) for item in value]
    if isinstance(value, dict):
        return {name: _python_value(item) for name, item in value.items()}
    return value
