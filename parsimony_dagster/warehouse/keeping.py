"""Keep what a commit removes, for as long as its run can be undone.

`_parsimony.undo` has a line for each commit that changed rows. What it removed is in tables beside
that, named after the commit's first load. A large table that goes whole is only renamed, in its schema.
"""

from collections.abc import Mapping
from typing import NamedTuple

from parsimony_dagster.model.table import LEDGER_SCHEMA, Table
from parsimony_dagster.warehouse import sql, swapping
from parsimony_dagster.warehouse.batch import Batch
from parsimony_dagster.warehouse.database import Session

ROWS, VERSIONS = "removed_rows", "removed_versions"
RENAMED = f"{LEDGER_SCHEMA}_{ROWS}_"
SMALLEST_RENAMED_BYTES = 16 << 20  # a smaller table is soon copied, and its schema stays tidy


class Kept(NamedTuple):
    name: str
    columns: Mapping[str, str]


def commits(session: Session) -> str:
    return session.name(LEDGER_SCHEMA, "undo")


def _runs_by_commit(session: Session, table: Table) -> dict[int, str]:
    is_own = f"lower(schema_name || '.' || name) = {sql.text(table.id)}"
    return dict(session.run(f"SELECT first_load, run_id FROM {commits(session)} WHERE {is_own}"))


def note_change(batch: Batch, rows_written: int) -> None:
    """Make this commit undoable, and let go of the runs that no longer are."""
    session, table = batch.session, batch.table
    if table.undo_runs:
        names = sql.texts([table.schema, table.name, batch.run.id])
        session.run(f"""
            INSERT INTO {commits(session)}
            VALUES ({names}, {batch.first_id}, {batch.load_ids[-1][-1]}, {rows_written}, {table.has_cursor})
        """)
    runs = _runs_by_commit(session, table)
    latest = list(dict.fromkeys(runs[first] for first in sorted(runs, reverse=True)))[: table.undo_runs]
    forget(session, table, [first for first, run in runs.items() if run not in latest])


def keep(batch: Batch, kind: str, query: str) -> None:
    if batch.table.undo_runs:
        name = batch.session.name(*_places(batch.table, kind, batch.first_id)[0])
        if not batch.session.value(f"CREATE TABLE {name} AS {query}"):
            batch.session.run(f"DROP TABLE {name}")


def empty_table(batch: Batch, rows: int) -> None:
    """Remove all of the table's `rows`, and keep them."""
    session, table = batch.session, batch.table
    is_large = rows * batch.rows.row_bytes >= SMALLEST_RENAMED_BYTES
    if table.undo_runs and is_large and swapping.is_plain(session, table):
        comment = f"{table} as it was before the run {batch.run.id}. Kept for undo, and dropped in time."
        swapping.swap_for_empty(session, table, f"{RENAMED}{batch.first_id}", comment)
    else:
        keep(batch, ROWS, f"FROM {batch.home}")
        session.run(f"DELETE FROM {batch.home}")


def kept(session: Session, table: Table, kind: str, first_load: int) -> Kept | None:
    """Ask outside a transaction."""
    for place in _places(table, kind, first_load):
        if columns := session.columns(*place):
            return Kept(session.name(*place), columns)
    return None


def _places(table: Table, kind: str, first_load: int) -> list[tuple[str, str]]:
    copied, renamed = (LEDGER_SCHEMA, f"{kind}_{first_load}"), (table.schema, f"{RENAMED}{first_load}")
    return [copied, renamed] if kind == ROWS else [copied]


def forget(session: Session, table: Table, first_loads: list[int]) -> None:
    for first in first_loads:
        for place in _places(table, ROWS, first) + _places(table, VERSIONS, first):
            session.run(f"DROP TABLE IF EXISTS {session.name(*place)}")
    if first_loads:
        session.run(f"DELETE FROM {commits(session)} WHERE first_load IN {first_loads}")


def forget_table(session: Session, table: Table) -> None:
    """For a table that is made afresh, which must not get the rows of one that was dropped."""
    forget(session, table, list(_runs_by_commit(session, table)))
