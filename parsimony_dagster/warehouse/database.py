"""Open the warehouse file: one process at a time, and only for as long as it takes."""

import os
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import duckdb
import filelock
import pyarrow as pa

from parsimony_dagster.model.errors import WarehouseBusyError, WarehouseError
from parsimony_dagster.warehouse import copying, interrupts, sql

if TYPE_CHECKING:
    from dagster_duckdb import DuckDBResource

STORAGE_VERSION = "v1.4.0"
STORAGE_CONFIG: dict[str, Any] = {"storage_compatibility_version": STORAGE_VERSION}
OUTSIDER_WAIT_SECONDS = 30.0
QUEUE_WAIT_SECONDS = 900.0
# Closing writes a checkpoint anyway, so a large commit writes that at once, and no log before it.
# Asking after a missing table is routine, and needs no search for similar names.
_SETTINGS = "SET checkpoint_threshold = '100 kB'; SET catalog_error_max_schemas = 0"
_HOLDER = re.compile(r"Could not set lock on file(?:.*?is held in (.*?\(PID \d+\)))?", re.DOTALL)


class Session:
    """A connection, with names qualified so that a schema may share the file's name."""

    def __init__(self, connection: duckdb.DuckDBPyConnection) -> None:
        self.connection = connection
        self.catalog: str = self.value("SELECT current_database()")
        self.is_up_to_date = False  # whether the ledger is known to be in the present format

    def name(self, *parts: str) -> str:
        return sql.name(self.catalog, *parts)

    def run(self, query: str) -> list[tuple[Any, ...]]:
        return self.connection.execute(query).fetchall()

    def value(self, query: str) -> Any:
        rows = self.run(query)
        return rows[0][0] if rows else None

    def records(self, query: str) -> list[dict[str, Any]]:
        """Rows by column name. Quicker than `arrow` for a long query with a short result."""
        result = self.connection.execute(query)
        names = [column[0] for column in result.description]
        return [dict(zip(names, row, strict=True)) for row in result.fetchall()]

    def arrow(self, query: str) -> pa.Table:
        return self.connection.sql(query).to_arrow_table()

    def columns(self, schema: str, table: str) -> dict[str, str]:
        """The type of each column; empty if there is no such table or view, which aborts a transaction."""
        try:
            return {row[0]: row[1] for row in self.run(f"DESCRIBE {self.name(schema, table)}")}
        except duckdb.CatalogException:
            return {}

    @contextmanager
    def transaction(self, *, is_trial: bool = False) -> Iterator[None]:
        """A trial is rolled back even if it succeeds."""
        self.connection.begin()
        try:
            yield
        except BaseException:
            with suppress(duckdb.Error):
                self.connection.interrupt()  # a query that a signal left running
                self.connection.rollback()
            raise
        if is_trial:
            self.connection.rollback()
        else:
            self.connection.commit()


@dataclass(frozen=True)
class Database:
    path: Path
    config: Mapping[str, Any] = field(default_factory=dict)

    @staticmethod
    def at(location: str | os.PathLike[str], config: Mapping[str, Any] | None = None) -> "Database":
        given = os.fspath(location)
        if not given or given.startswith((":memory:", "md:", "motherduck:")) or "://" in given:
            raise WarehouseError(
                f"The database {given!r} is not a local file. An in-memory database would lose its rows "
                "when the step ends, and writers queue on a file. Give a path such as 'warehouse.duckdb'."
            )
        # Resolved, so that every spelling of the path queues on one lock.
        return Database(Path(given).expanduser().resolve(), config or {})

    @property
    def snapshot(self) -> Path:
        # DuckDB names a catalog after the text before the first dot, so both files get one name.
        return self.path.with_name(f"{self.path.stem}.snapshot{self.path.suffix}")

    @property
    def scratch(self) -> Path:
        """Where a file is built before it is renamed into place. Only the lock's holder uses it."""
        return self.path.with_name(f"{self.path.name}.tmp-file")

    @contextmanager
    def session(self, wait: float | None = None) -> Iterator[Session]:
        """Queue behind our other writers, wait up to `wait` seconds for an outsider, and connect.

        A `wait` of 0 waits for nobody.
        """
        try:
            with self._take_turn(OUTSIDER_WAIT_SECONDS if wait is None else wait) as connection:
                yield Session(connection)
        except (OSError, duckdb.OperationalError, duckdb.FatalException, duckdb.ConnectionException) as cause:
            raise WarehouseError(
                f"Cannot use the warehouse {self.path}: {cause}. Check the file, its folder's permissions "
                "and the free disk space. Earlier loads are intact."
            ) from None

    @contextmanager
    def queue(self, patience: float) -> Iterator[None]:
        """Wait for our other writers, and hold them off. A thread that has its turn may take it again."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(f"{self.path}.lock", is_singleton=True)
        try:
            turn = lock.acquire(timeout=patience, poll_interval=0.005)
        except filelock.Timeout:
            raise WarehouseBusyError(
                f"Other writers have held {self.path} for {patience:.0f} s. Look for a stuck run."
            ) from None
        with turn:
            yield

    def remove_scratch(self) -> None:
        self.scratch.unlink(missing_ok=True)
        wal_of(self.scratch).unlink(missing_ok=True)

    @contextmanager
    def _take_turn(self, wait: float) -> Iterator[duckdb.DuckDBPyConnection]:
        deadline, patience = None, QUEUE_WAIT_SECONDS if wait else 0
        while True:
            # The lock is let go between tries, so that each writer's wait has its own bound.
            with self.queue(patience):
                try:
                    connection = self._connect()
                except duckdb.Error as error:
                    if not (holder := _HOLDER.search(str(error))):
                        raise
                else:
                    with connection, _as_interrupt(connection), interrupts.interrupted_by_signals(connection):
                        yield connection
                    return
            deadline = deadline or time.monotonic() + wait
            if time.monotonic() >= deadline:
                raise WarehouseBusyError(
                    f"{self.path} is held by {holder[1] or 'another process'}, still after {wait:g} s. "
                    f"Close it there. Analysts should open the snapshot, {self.snapshot}, "
                    "which blocks nothing."
                )
            time.sleep(0.05)

    def _connect(self) -> duckdb.DuckDBPyConnection:
        self.remove_scratch()  # a killed process may have left it
        if not self.path.exists():
            # Built aside, because a file whose header is half written never opens again.
            try:
                duckdb.connect(self.scratch, config=STORAGE_CONFIG).close()
                if not self.path.exists():
                    self.scratch.rename(self.path)
            finally:
                self.remove_scratch()
        # DuckDBResource's own settings: within a process, DuckDB shares a file only among equals.
        connection = duckdb.connect(self.path, config={"custom_user_agent": "dagster", **self.config})
        connection.execute(_SETTINGS)
        copying.defer_checkpoints_while_copied(connection, self.path)
        return connection


def warehouse_lock(database: "str | os.PathLike[str] | DuckDBResource") -> AbstractContextManager[None]:
    """Queue a writer of your own, such as dbt, with ours. `database` is a path or a `DuckDBResource`.

    Close your connection before the block ends.
    """
    location: Any = getattr(database, "database", database)
    if hasattr(location, "get_value"):  # a dg.EnvVar
        location = location.get_value() or ""
    return Database.at(location).queue(QUEUE_WAIT_SECONDS)


@contextmanager
def _as_interrupt(connection: duckdb.DuckDBPyConnection) -> Iterator[None]:
    """DuckDB turns a Ctrl-C or SIGTERM into an ordinary error, and leaves its query running."""
    try:
        yield
    except (RuntimeError, duckdb.InterruptException) as error:
        if "interrupted" not in str(error).lower():
            raise
        connection.interrupt()
        signalled = error.__cause__ or error.__context__
        raise (KeyboardInterrupt() if isinstance(signalled, Exception | None) else signalled) from None


def wal_of(path: Path) -> Path:
    return path.with_name(f"{path.name}.wal")
