"""Refuse a load that would harm the rows already in a table, and remember how the table is loaded."""

from collections.abc import Mapping, Sequence

from parsimony_dagster.model.errors import WarehouseError
from parsimony_dagster.model.table import LOAD_ID, RESERVED_COLUMNS, Table
from parsimony_dagster.warehouse import ledger, schema, sql
from parsimony_dagster.warehouse.database import Session
from parsimony_dagster.warehouse.ledger import Ownership

Columns = Mapping[str, str]
_START_AFRESH = "or give the asset another key, for a new table."


def check(session: Session, table: Table, stored: Columns, versions: Columns) -> Ownership | None:
    """What we remember of the table, or None if it is yet to be made. `versions` is its history table."""
    owned = ledger.ownership(session, table.id)
    if stored and not (owned and LOAD_ID in stored):
        raise _foreign(str(table))
    if owned and owned.has_history and "_valid_to" in versions:
        _check_history(table, stored, versions)
    elif versions and table.has_history:
        raise _foreign(f"{table}_history")
    if owned is None or not stored:
        return None
    if table.is_merged:
        if sorted(table.primary_key) != owned.primary_key:
            _check_new_key(session, table, stored, owned.primary_key)
    elif not table.is_append_only:
        _check_members(session, table)
        if table.time_column != owned.time_column:
            _check_new_window(session, table, stored)
    return owned


def _foreign(name: str) -> WarehouseError:
    return WarehouseError(
        f"{name} exists and was not created by this asset, so it is left alone. "
        "Rename or drop it, or give the asset another key."
    )


def _check_history(table: Table, stored: Columns, versions: Columns) -> None:
    if not (stored and table.has_history):
        raise WarehouseError(
            f"{table}_history holds the past versions of {table}, and would go wrong if that table were "
            "loaded afresh or in another mode. Keep mode='history', or rename or drop the history table."
        )
    if differing := {name for name, _ in stored.items() ^ versions.items()} - set(RESERVED_COLUMNS):
        raise WarehouseError(
            f"{table} and {table}_history differ in the columns {sorted(differing)}. Alter both alike."
        )


def _check_members(session: Session, table: Table) -> None:
    """A slice is found through the ledger, so each stored row must lead to a member of the same kind."""
    for (parameters,) in session.run(f"""
        SELECT DISTINCT json_keys(member)
        FROM (SELECT DISTINCT {LOAD_ID} AS load_id FROM {session.name(table.schema, table.name)})
        LEFT JOIN {ledger.loads(session)} USING (load_id) WHERE load_id IS NOT NULL
    """):
        if parameters is None and table.sliced_by:
            raise WarehouseError(
                f"{table} holds rows whose lines are gone from _parsimony.loads, so they cannot be replaced "
                f"and would be duplicated. Restore those lines, delete those rows, {_START_AFRESH}"
            )
        if parameters is not None and (before := sorted(parameters)) != sorted(table.sliced_by):
            raise WarehouseError(
                f"{table} was loaded in slices by {before or 'nothing'}, and the asset now slices by "
                f"{sorted(table.sliced_by) or 'nothing'}, so its old rows would be duplicated or lost. "
                f"Keep for_each and partition_param as they were, {_START_AFRESH}"
            )


def _check_new_window(session: Session, table: Table, stored: Columns) -> None:
    if table.time_column is None:
        raise WarehouseError(
            f"{table} was loaded window by window, and a load without one would delete all of those rows. "
            f"Keep the window, use mode='merge', {_START_AFRESH}"
        )
    _require_filled(session, table, stored, table.time_column, "window column")


def _check_new_key(session: Session, table: Table, stored: Columns, old_key: Sequence[str]) -> None:
    for column in table.primary_key:
        if column not in stored or (old_key and column not in old_key):
            _require_filled(session, table, stored, column, "primary key column")
    key, home = sql.names(table.primary_key), session.name(table.schema, table.name)
    for row in session.arrow(
        f"SELECT {key} FROM {home} GROUP BY ALL HAVING count(*) > 1 LIMIT 1"
    ).to_pylist():
        raise WarehouseError(
            f"Several stored rows of {table} share the new primary key {row}, and merging would delete "
            f"them. Choose a key that tells them apart, {_START_AFRESH}"
        )


def _require_filled(session: Session, table: Table, stored: Columns, column: str, role: str) -> None:
    lacking = f"{sql.name(column)} IS NULL" if column in stored else "true"
    if session.run(f"SELECT 1 FROM {session.name(table.schema, table.name)} WHERE {lacking} LIMIT 1"):
        raise WarehouseError(
            f"Stored rows of {table} have no value in the new {role} {column!r}, so they would be "
            f"duplicated. Rename or fill that column in the table, {_START_AFRESH}"
        )


def remember(session: Session, table: Table, before: Ownership, columns: Sequence[str]) -> bool:
    """Returns whether anything is other than before."""
    comments = {column: text for column, text in table.column_descriptions.items() if column in columns}
    comments[LOAD_ID] = "The load that last changed this row: see _parsimony.loads."
    if table.description:
        comments[""] = table.description
    now = Ownership(
        first_load=before.first_load,
        primary_key=sorted(table.primary_key),
        time_column=table.time_column,
        has_history=table.has_history,
        comments=comments,
        entity_columns=list(table.entity_columns),
        ignore_changes=[*table.ignore_changes, *filter(None, [table.valid_from])],  # in the revisions view
    )
    if now != before:
        # A comment that a user wrote stays. A new table has none.
        current = schema.comments(session, table) if before.comments else {}
        ours = {c: text for c, text in comments.items() if current.get(c) in (None, before.comments.get(c))}
        schema.set_comments(session, table, ours)
        ledger.record_ownership(session, table, now)
    return now != before
