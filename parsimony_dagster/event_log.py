"""Dagster's SQLite event log, kept open between events. Switched on in `dagster.yaml`.

The stock class builds an engine and opens a file for each event, which is most of a backfill's
time. Tests compare the two classes side by side.
"""

import logging
import os
import shutil
import sqlite3
import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import cached_property
from tempfile import NamedTemporaryFile
from typing import Any

import sqlalchemy
from dagster import EventLogEntry, StringSource, serialize_value
from dagster._core.event_api import EventLogCursor
from dagster._core.events import ASSET_CHECK_EVENTS, ASSET_EVENTS, EVENT_TYPE_TO_PIPELINE_RUN_STATUS
from dagster._core.storage.event_log import schema
from dagster._core.storage.event_log.sql_event_log import SqlEventLogStorage
from dagster._core.storage.event_log.sqlite.sqlite_event_log import INDEX_SHARD_NAME, SqliteEventLogStorage
from dagster._core.storage.sqlite import SQLITE_BUSY_TIMEOUT_SECONDS
from sqlalchemy.engine import Connection

MAX_OPEN_SHARDS = 8  # the index and the latest runs; each holds three files open
POLL_SECONDS = 0.25
EVENTS_PER_POLL = 1000

Listener = Callable[[EventLogEntry, str], Any]

_INSERT_EVENT = schema.SqlEventLogStorageTable.insert()
_UPDATE_ASSET = schema.AssetKeyTable.update().where(
    schema.AssetKeyTable.c.asset_key == sqlalchemy.bindparam("key")
)
_LAYOUT = "SELECT sql FROM sqlite_master WHERE name NOT LIKE 'sqlite_%' ORDER BY type = 'index'"
_INDEXED_EVENTS = {*ASSET_EVENTS, *ASSET_CHECK_EVENTS, *EVENT_TYPE_TO_PIPELINE_RUN_STATUS}

_storages: "weakref.WeakSet[KeptOpenEventLog]" = weakref.WeakSet()
_one_at_a_time = threading.RLock()


class LiveEvents(SqlEventLogStorage):
    """Looks for a watched run's new events at a steady pace.

    Dagster's SQLite class waits for a run's file to change, but an open connection writes beside
    that. Its PostgreSQL class looks less and less often, down to every 16 s.
    """

    @cached_property
    def _watches(self) -> dict[tuple[str, Listener], tuple[threading.Event, threading.Thread]]:
        return {}

    def watch(self, run_id: str, cursor: str | None, callback: Listener) -> None:
        self.end_watch(run_id, callback)
        ended = threading.Event()
        thread = threading.Thread(target=self._deliver, args=(run_id, cursor, callback, ended), daemon=True)
        thread.start()
        self._watches[run_id, callback] = ended, thread

    def end_watch(self, run_id: str, handler: Listener) -> None:
        if watch := self._watches.pop((run_id, handler), None):
            watch[0].set()

    def dispose(self) -> None:
        while self._watches:
            ended, thread = self._watches.popitem()[1]
            ended.set()
            thread.join()
        super().dispose()

    def _deliver(self, run_id: str, cursor: str | None, callback: Listener, ended: threading.Event) -> None:
        while not ended.wait(POLL_SECONDS):
            try:
                for record in self.get_records_for_run(run_id, cursor, limit=EVENTS_PER_POLL).records:
                    cursor = str(EventLogCursor.from_storage_id(record.storage_id))
                    callback(record.event_log_entry, cursor)
            except Exception:
                logging.getLogger(__name__).exception("Could not deliver an event of run %s.", run_id)


class KeptOpenEventLog(LiveEvents, SqliteEventLogStorage):
    def __init__(self, base_dir: str, inst_data: Any = None) -> None:
        self._open: OrderedDict[str, Connection] = OrderedDict()
        self._schema_facts: set[tuple[str, str]] = set()
        with _one_at_a_time:
            _storages.add(self)
        super().__init__(base_dir, inst_data)

    @classmethod
    def config_type(cls) -> Any:
        return {"home": StringSource}

    @classmethod
    def from_config_value(cls, inst_data: Any, config_value: Any) -> "KeptOpenEventLog":
        # Where the stock class keeps its files, so that either can take over from the other.
        return cls(os.path.join(config_value["home"], "history", "runs"), inst_data)

    @contextmanager
    def _connect(self, shard: str) -> Iterator[Connection]:
        with _one_at_a_time:
            connection = self._connection(shard)
            if connection.in_transaction():
                yield connection
            else:
                with connection.begin():
                    yield connection

    def _connection(self, shard: str) -> Connection:
        path = self.path_for_shard(shard)
        if shard in self._open and not os.path.exists(path):  # deleted by another process
            self._open.pop(shard).close()
        if shard not in self._open:
            if shard != INDEX_SHARD_NAME and not (os.path.exists(path) or os.path.exists(f"{path}-wal")):
                self._create_like_the_index(path)
            if len(self._open) >= MAX_OPEN_SHARDS:
                self._open.popitem(last=False)[1].close()
            engine = sqlalchemy.create_engine(
                self.conn_string_for_shard(shard),
                poolclass=sqlalchemy.NullPool,
                connect_args={"timeout": SQLITE_BUSY_TIMEOUT_SECONDS, "check_same_thread": False},
            )
            connection = engine.connect()
            if not _revisions(connection):
                self._initdb(engine)
            connection.exec_driver_sql("PRAGMA synchronous = NORMAL")
            connection.commit()
            self._open[shard] = connection
        self._open.move_to_end(shard)
        return self._open[shard]

    def _create_like_the_index(self, path: str) -> None:
        """Dagster would read all of its migrations for each new file, and sync after each table."""
        with self._connect(INDEX_SHARD_NAME) as index:
            statements, revisions = index.exec_driver_sql(_LAYOUT).scalars().all(), _revisions(index)
        with NamedTemporaryFile(dir=self._base_dir, suffix=".new") as draft:
            with closing(sqlite3.connect(draft.name)) as database:
                database.executescript(f"PRAGMA synchronous = OFF; BEGIN; {';'.join(statements)}")
                database.executemany("INSERT INTO alembic_version VALUES (?)", revisions)
                database.executescript("PRAGMA journal_mode = WAL")
            os.fsync(draft.fileno())
            shutil.copymode(self.path_for_shard(INDEX_SHARD_NAME), draft.name)
            # Another process may be quicker. On a disk without links, Dagster makes the file.
            with suppress(OSError):
                os.link(draft.name, path)

    # These three write the rows that Dagster's do, without building a statement for each.
    def store_event(self, event: EventLogEntry) -> None:
        row, kind = self._event_to_row(event), event.dagster_event_type
        with self._connect(event.run_id) as connection:
            connection.execute(_INSERT_EVENT, row)
        if kind not in _INDEXED_EVENTS:
            return
        with self._connect(INDEX_SHARD_NAME) as connection:
            event_id = connection.execute(_INSERT_EVENT, row).lastrowid
            if kind in ASSET_EVENTS:
                self._store_asset_event_tags(connection, [event], [event_id])
                self._store_asset_event(connection, event, event_id)
            if kind in ASSET_CHECK_EVENTS:
                self.store_asset_check_event(event, event_id)

    def _store_asset_event(self, conn: Connection, event: EventLogEntry, event_id: int) -> None:
        key = event.get_dagster_event().asset_key
        values = self._get_asset_entry_values(
            event, event_id, self._has_asset_key_index_cols_on_connection(conn)
        )
        if key and values and not conn.execute(_UPDATE_ASSET, {"key": key.to_string(), **values}).rowcount:
            super()._store_asset_event(conn, event, event_id)

    def _store_asset_check_evaluation_planned(self, event: EventLogEntry, event_id: int | None) -> None:
        planned = event.get_dagster_event().asset_check_planned_data
        row = {
            "asset_key": planned.asset_key.to_string(),
            "check_name": planned.check_name,
            "run_id": event.run_id,
            "execution_status": "PLANNED",
            "evaluation_event": serialize_value(event),
            "evaluation_event_timestamp": self._event_insert_timestamp(event),  # type: ignore[no-untyped-call]
            "evaluation_event_storage_id": event_id,
        }
        keys = planned.partitions_subset.get_partition_keys() if planned.partitions_subset else [None]
        with self._connect(INDEX_SHARD_NAME) as connection:
            connection.execute(
                schema.AssetCheckExecutionsTable.insert(), [row | {"partition": key} for key in keys]
            )

    # Dagster asks these for each event. Migrations only add, so a yes stays true.
    def has_table(self, table_name: str) -> bool:
        if ("table", table_name) not in self._schema_facts:
            with self._connect(INDEX_SHARD_NAME) as connection:
                if not sqlalchemy.inspect(connection).has_table(table_name):
                    return False
            self._schema_facts.add(("table", table_name))
        return True

    def _has_asset_key_col_on_connection(self, conn: Connection, column_name: str) -> bool:
        if ("column", column_name) not in self._schema_facts:
            if not super()._has_asset_key_col_on_connection(conn, column_name):
                return False
            self._schema_facts.add(("column", column_name))
        return True

    def has_secondary_index(self, name: str) -> bool:
        if ("index", name) not in self._schema_facts:
            if not super().has_secondary_index(name):
                return False
            self._schema_facts.add(("index", name))
        return True

    def close_files(self) -> None:
        with _one_at_a_time:
            while self._open:
                self._open.popitem()[1].close()

    def wipe(self) -> None:
        self.close_files()
        self._schema_facts.clear()
        super().wipe()

    def dispose(self) -> None:
        super().dispose()
        self.close_files()


def _revisions(connection: Connection) -> list[tuple[str]]:
    """Of the file's schema. Dagster stamps it last, so a file without one is not ready."""
    if not sqlalchemy.inspect(connection).has_table("alembic_version"):
        return []
    return [(revision,) for (revision,) in connection.exec_driver_sql("SELECT * FROM alembic_version")]


def _before_fork() -> None:
    """An SQLite connection must not cross a fork, not even to be closed."""
    _one_at_a_time.acquire()
    for storage in list(_storages):
        storage.close_files()


os.register_at_fork(
    before=_before_fork, after_in_parent=_one_at_a_time.release, after_in_child=_one_at_a_time.release
)
