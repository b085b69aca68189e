"""The `content_hash` of each load in a batch."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from parsimony_dagster.warehouse import sql
from parsimony_dagster.warehouse.batch import Batch
from parsimony_dagster.warehouse.change import Change

Hashes = Callable[[Change], dict[int, int]]  # by load; to be asked once the change is written


@contextmanager
def hashing(batch: Batch) -> Iterator[Hashes]:
    """Rows in memory are hashed meanwhile, since parts of a commit keep only one core busy."""
    if batch.rows.in_memory is None:
        yield _of_staged
        return
    with batch.session.connection.cursor() as cursor, ThreadPoolExecutor(1) as thread:
        cursor.register("_rows", batch.rows.in_memory)
        query = _query(batch, batch.incoming)
        hashes = thread.submit(lambda: dict(cursor.execute(query).fetchall()))
        try:
            yield lambda _: hashes.result()
        finally:
            cursor.interrupt()


def _of_staged(change: Change) -> dict[int, int]:
    batch, rows = change.batch, change.batch.incoming
    if not (change.kept.total() or change.passed.total()):
        # All are in the table now, which is quicker to read than their files.
        rows = f"{batch.stored} WHERE load >= {batch.first_id}"
    return dict(batch.session.run(_query(batch, rows)))


def _query(batch: Batch, rows: str) -> str:
    digest = sql.rows_hash(batch.alias[column] for column in sorted(batch.columns))
    return f"SELECT load, {digest} FROM {rows} GROUP BY 1"
