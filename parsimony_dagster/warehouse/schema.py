"""Make a table hold the arriving columns: create it, add columns, and widen types when no value changes."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from parsimony_dagster.model.errors import RowsRefusedError
from parsimony_dagster.model.table import LOAD_ID, Table
from parsimony_dagster.normalize import types
from parsimony_dagster.normalize.cells import WHOLE_FLOATS_BELOW, InexactError
from parsimony_dagster.normalize.convert import convert
from parsimony_dagster.normalize.frames import check_names
from parsimony_dagster.warehouse import sql
from parsimony_dagster.warehouse.database import Session
from parsimony_dagster.warehouse.incoming import Part


def evolve_schema(
    session: Session, table: Table, homes: Sequence[str], stored: Mapping[str, str], parts: Sequence[Part]
) -> tuple[dict[str, pa.DataType], list[str]]:
    """Alter each of `homes` to hold `parts`. Returns the type of each arriving column, and the changes."""
    arriving: dict[str, dict[pa.DataType, list[Part]]] = {}
    for part in parts:
        for column, kind in zip(part.schema.names, part.schema.types, strict=True):
            arriving.setdefault(column, {}).setdefault(kind, []).append(part)
    check_names([*stored, *arriving])

    targets = {
        column: _choose_type(session, table, homes, column, stored.get(column), by_type)
        for column, by_type in arriving.items()
    }
    changes = []
    if not homes:
        columns = ", ".join(f"{sql.name(column)} {types.sql_type(kind)}" for column, kind in targets.items())
        session.run(f"""
            CREATE SCHEMA IF NOT EXISTS {session.name(table.schema)};
            CREATE TABLE {session.name(table.schema, table.name)} ({columns}, {LOAD_ID} BIGINT)
        """)
    else:
        for column, target in targets.items():
            new = types.sql_type(target)
            if column not in stored:
                change, action = f"added {column} {new}", f"ADD COLUMN {sql.name(column)} {new}"
            elif not pa.types.is_null(target) and target != _stored_type(stored[column]):
                change = f"changed {column} from {stored[column]} to {new}"
                cast = _cast(_without_marks(table, column, stored[column]), stored[column], target)
                action = f"ALTER COLUMN {sql.name(column)} TYPE {new} USING {cast}"
            else:
                continue
            changes.append(change)
            for home in homes:
                session.run(f"ALTER TABLE {home} {action}")
    return targets, changes


def _stored_type(name: str) -> pa.DataType | None:
    with suppress(ValueError):
        return types.arrow_type(name)
    return None


def _choose_type(
    session: Session,
    table: Table,
    homes: Sequence[str],
    column: str,
    stored: str | None,
    arriving: Mapping[pa.DataType, Sequence[Part]],
) -> pa.DataType:
    kinds = [kind for kind in arriving if not pa.types.is_null(kind)]
    current = _stored_type(stored) if stored else None
    if not kinds:
        return pa.null()
    if kinds == [current]:
        return current

    has_values = stored and any(
        session.run(f"SELECT 1 FROM {home} WHERE {sql.name(column)} IS NOT NULL LIMIT 1") for home in homes
    )
    if column in table.column_types:
        candidates = kinds
    elif not has_values:
        candidates = types.common_types(kinds)
    elif current is not None and (wider := types.common_types([current, *kinds])):
        # A narrow float would round; any other stored type is kept if the new values fit it.
        candidates = wider if current == pa.float32() else list(dict.fromkeys([current, *wider]))
    else:
        candidates = []

    faults = []
    for target in candidates:
        try:
            for kind in kinds:
                for part in arriving[kind] if kind != target else ():
                    convert(part.read()[column], target)
            if stored and has_values and target != current:
                for home in homes:
                    _check_stored(session, table, home, column, stored, target)
        except InexactError as value:
            faults.append(f"{value} does not fit {types.sql_type(target)}")
        else:
            return target
    example = next(arriving[kind][-1].read()[column] for kind in reversed(kinds) if kind != current)
    raise RowsRefusedError(
        f"Column {column!r} of {table} {f'is stored as {stored}, but ' if has_values else ''}"
        f"arrived as {' and '.join(map(types.sql_type, kinds))}, and no type keeps every value: "
        f"{', and '.join(faults) or f'{pc.drop_null(example)[:1].to_pylist()} would change its kind'}. "
        f"Set column_types={{{column!r}: ...}} to a type that holds both, such as VARCHAR, with null_values "
        "for texts that mean 'missing'."
    )


def exact_cast(session: Session, table: Table, home: str, column: str, stored: str, target: str) -> str:
    """SQL for a column of `home` in another type, or InexactError if any of its values would change."""
    _check_stored(session, table, home, column, stored, types.arrow_type(target))
    return _cast(sql.name(column), stored, types.arrow_type(target))


def _check_stored(
    session: Session, table: Table, home: str, column: str, stored: str, target: pa.DataType
) -> None:
    """Raise unless the cast that ALTER uses gives the exact result for every stored value."""
    batches: pa.RecordBatchReader = session.connection.sql(f"""
        SELECT old, {_cast("old", stored, target)}
        FROM (SELECT DISTINCT {_without_marks(table, column, stored)} AS old FROM {home})
        WHERE old IS NOT NULL
    """).to_arrow_reader()
    for old, cast in (batch.columns for batch in batches):
        exact = convert(old.cast(types.TEXT) if pa.types.is_string(old.type) else old, target)
        cast = cast.cast(target)
        if not exact.equals(cast):
            for before, ours, theirs in zip(
                old.to_pylist(), exact.to_pylist(), cast.to_pylist(), strict=True
            ):
                if repr(ours) != repr(theirs):  # as text, so that NaN equals NaN
                    raise InexactError(before)


def _cast(value: str, stored: str, target: pa.DataType) -> str:
    cast = f"TRY_CAST({value} AS {types.sql_type(target)})"
    if stored == "DOUBLE" and target == types.TEXT:  # as incoming whole floats are written
        is_whole = f"{value} = trunc({value}) AND abs({value}) < {WHOLE_FLOATS_BELOW}"
        return f"CASE WHEN {is_whole} THEN {value}::BIGINT::VARCHAR ELSE {cast} END"
    return cast


def _without_marks(table: Table, column: str, stored: str) -> str:
    """The stored column, with the texts that now mean "missing" as NULL."""
    value = sql.name(column)
    if stored == "VARCHAR" and table.null_values and column in table.column_types:
        return f"CASE WHEN trim({value}) IN ({sql.texts(table.null_values)}) THEN NULL ELSE {value} END"
    return value


def is_table(session: Session, table: Table) -> str:
    """Picks the table out of `duckdb_tables()` and its like."""
    return (
        f"database_name = {sql.text(session.catalog)} "
        f"AND lower(schema_name || '.' || table_name) = {sql.text(table.id)}"
    )


def comments(session: Session, table: Table) -> dict[str, str | None]:
    """By column. The key "" is the table itself."""
    return dict(
        session.run(f"""
            SELECT '', comment FROM duckdb_tables() WHERE {is_table(session, table)}
            UNION ALL SELECT column_name, comment FROM duckdb_columns() WHERE {is_table(session, table)}
        """)
    )


def set_comments(session: Session, table: Table, texts: Mapping[str, str]) -> None:
    home = session.name(table.schema, table.name)
    for column, text in texts.items():
        subject = f"COLUMN {home}.{sql.name(column)}" if column else f"TABLE {home}"
        session.run(f"COMMENT ON {subject} IS {sql.text(text)}")
