"""Commit a batch of loads: rows, schema changes and ledger lines in one transaction."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from itertools import groupby

import duckdb
import numpy as np
import pyarrow as pa

from parsimony_dagster.warehouse import history, ledger, modes, schema
from parsimony_dagster.warehouse.database import Session
from parsimony_dagster.warehouse.errors import RowsRefusedError, WarehouseError
from parsimony_dagster.warehouse.records import LOAD_ID, RESERVED_COLUMNS, Effect, Load, Table
from parsimony_dagster.warehouse.write import Write

_SCAN_ROWS = 122_880  # DuckDB's row group; it scans Arrow batches in parallel


def commit(
    session: Session, table: Table, loads: Sequence[Load], run_ids: Sequence[str]
) -> list[tuple[Load, str]]:
    """Write `loads` under `run_ids[0]`. Returns those refused, with why; they cost the others nothing."""
    try:
        _commit_together(session, table, loads, run_ids)
    except (RowsRefusedError, duckdb.ConstraintException) as refusal:
        if len(loads) > 1:
            half = len(loads) // 2
            return commit(session, table, loads[:half], run_ids) + commit(
                session, table, loads[half:], run_ids
            )
        return [(loads[0], str(refusal))]
    return []


def _commit_together(session: Session, table: Table, loads: Sequence[Load], run_ids: Sequence[str]) -> None:
    if not ledger.exists(session):
        with session.transaction():
            ledger.create(session)
    ((last_id, last_micros),) = session.run(
        f"SELECT coalesce(max(load_id), 0), epoch_us(max(loaded_at)) FROM {ledger.loads(session)}"
    )
    numbered = dict(enumerate(loads, last_id + 1))
    # History needs times that only go forward, even if the host's clock steps back.
    after_last = datetime.fromtimestamp(0, UTC) + timedelta(microseconds=(last_micros or 0) + 1)
    loaded_at = max(datetime.now(UTC), after_last)
    with_rows = {load_id: load for load_id, load in numbered.items() if load.rows is not None}
    # Read before the transaction: asking after a missing table would abort it.
    stored = session.columns(table.schema, table.name) if with_rows else {}
    versions = session.columns(table.schema, table.history_name) if with_rows else {}

    with session.transaction():
        effects: Mapping[int, Effect] = {}
        changes: list[str] = []
        if with_rows:
            owned = _check_ownership(session, table, stored, versions)
            has_history = bool(versions) and owned.has_history
            homes = [table.name] * bool(stored) + [table.history_name] * has_history
            known = [column for column in stored if column not in RESERVED_COLUMNS]
            rows, changes = schema.fit(
                session,
                table,
                [session.name(table.schema, home) for home in homes],
                {column: stored[column] for column in known},
                _numbered_rows(table, with_rows),
            )
            columns = list(dict.fromkeys(known + rows.column_names[:-1]))
            if table.mode == "history" and not has_history:
                history.start(session, table)
            write = Write(session, table, with_rows, rows, columns, run_ids, loaded_at, not stored)
            effects = modes.apply(write)
            _remember(session, table, owned, columns)
        ledger.record_loads(
            session, table, numbered, effects, run_id=run_ids[0], loaded_at=loaded_at, schema_changes=changes
        )


def _numbered_rows(table: Table, loads: Mapping[int, Load]) -> list[pa.Table]:
    """The rows with their `_load_id`, as one part for each stretch of loads that share a schema."""
    parts = []
    all_rows: dict[int, pa.Table] = {load_id: load.rows for load_id, load in loads.items()}
    for _, stretch in groupby(all_rows, key=lambda load_id: all_rows[load_id].schema):
        ids = list(stretch)
        rows = pa.concat_tables(all_rows[load_id] for load_id in ids).combine_chunks()
        if absent := [part for part in table.primary_key if part not in rows.column_names]:
            raise RowsRefusedError(
                f"The primary key of {table} needs {absent}, but the result has only {rows.column_names}."
            )
        rows = rows.append_column(LOAD_ID, [np.repeat(ids, [len(all_rows[load_id]) for load_id in ids])])
        parts.append(pa.Table.from_batches(rows.to_batches(_SCAN_ROWS)))
    return parts


def _check_ownership(
    session: Session, table: Table, stored: Mapping[str, str], versions: Mapping[str, str]
) -> ledger.Ownership:
    owned = ledger.ownership(session, table.id)
    if stored and not (owned and LOAD_ID in stored):
        raise _foreign(str(table))
    ours = bool(owned and owned.has_history and "_valid_to" in versions)
    if versions and not ours and table.mode == "history":
        raise _foreign(f"{table}_history")
    if ours and not (stored and table.mode == "history"):
        raise WarehouseError(
            f"{table}_history holds the past versions of {table}, and would go wrong if that table were "
            "loaded afresh or in another mode. Keep mode='history', or rename or drop the history table."
        )
    if owned is None or not stored:
        return ledger.Ownership()
    if table.mode == "replace" and table.sliced_by and owned.sliced_by != sorted(table.sliced_by):
        raise WarehouseError(
            f"{table} was loaded in slices by {owned.sliced_by or 'nothing'}, and the asset now slices by "
            f"{sorted(table.sliced_by)}, so its old rows would be duplicated. Drop the table or change key."
        )
    return owned


def _foreign(name: str) -> WarehouseError:
    return WarehouseError(
        f"{name} exists and was not created by this asset, so it is left alone. "
        "Rename or drop it, or give the asset another key."
    )


def _remember(session: Session, table: Table, before: ledger.Ownership, columns: Sequence[str]) -> None:
    comments = {column: text for column, text in table.column_descriptions.items() if column in columns}
    comments[LOAD_ID] = "The load that last delivered this row: see _parsimony.loads."
    if table.description:
        comments[""] = table.description
    now = ledger.Ownership(sorted(table.sliced_by), table.time_column, table.mode == "history", comments)
    if now != before:
        schema.write_comments(session, table, comments, before.comments)
        ledger.record_ownership(session, table, now)
