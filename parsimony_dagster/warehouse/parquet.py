"""Write the snapshot's tables as `<schema>/<table>.parquet`, for readers on other machines."""

import hashlib
import os
import re
import shutil
import tempfile
from pathlib import Path
from urllib.parse import quote

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import fs

from parsimony_dagster.model.errors import WarehouseError
from parsimony_dagster.model.table import LEDGER_SCHEMA
from parsimony_dagster.warehouse import keeping, sql
from parsimony_dagster.warehouse.database import Session

_VERSION_KEY = "parsimony_version"
# DuckDB would write these as doubles, as whole milliseconds and without their offset.
_EXACT_TYPES = {
    "HUGEINT": "DECIMAL(38, 0)",
    "UHUGEINT": "DECIMAL(38, 0)",
    "BIGNUM": "VARCHAR",
    "INTERVAL": "VARCHAR",
    "TIME WITH TIME ZONE": "VARCHAR",
}
_QUOTED_OR_LOSSY = re.compile(rf"""\"[^"]*"|'[^']*'|\b(?:{"|".join(_EXACT_TYPES)})\b""")
_URL_CREDENTIALS = re.compile(r"(?<=://)\S*@")


def export(snapshot: Path, destination: str) -> None:
    """Write each table whose file under `destination` is missing or differs."""
    failures = []
    with duckdb.connect() as connection, tempfile.TemporaryDirectory() as scratch:
        # Attached, since `connect` would reuse an older snapshot that this process still has open.
        connection.execute(f"ATTACH {sql.text(str(snapshot))} AS _snapshot (READ_ONLY); USE _snapshot")
        session = Session(connection)
        tables = session.run(
            "SELECT schema_name, table_name FROM duckdb_tables() "
            f"WHERE database_name = '_snapshot' AND NOT starts_with(schema_name, {sql.text(LEDGER_SCHEMA)}) "
            f"AND NOT starts_with(table_name, {sql.text(keeping.RENAMED)})"
        )
        try:
            store, root = fs.FileSystem.from_uri(
                destination if "://" in destination else os.path.abspath(os.path.expanduser(destination))
            )
            for schema, table in tables:
                try:
                    _export_table(session, schema, table, store, root, Path(scratch) / "table.parquet")
                except duckdb.Error as error:  # costs the other tables nothing
                    failures.append(f"{schema}.{table}: {error}")
        except (OSError, pa.ArrowException) as error:
            failures.append(str(error))
    if failures:
        message = f"The snapshot is published, but writing Parquet to {destination} failed: {failures[0]}"
        raise WarehouseError(_URL_CREDENTIALS.sub("***@", message))


def _export_table(
    session: Session, schema: str, table: str, store: fs.FileSystem, root: str, scratch: Path
) -> None:
    columns, source = session.columns(schema, table), session.name(schema, table)
    contents = session.run(f"SELECT count(*), {sql.rows_hash(columns)} FROM {source}")
    version = hashlib.sha256(repr((columns, contents)).encode()).hexdigest()
    folder, name = f"{root.rstrip('/')}/{_file_name(schema)}", f"{_file_name(table)}.parquet"
    if _version_of(store, f"{folder}/{name}") == version:
        return
    exact = ", ".join(_exactly(column, kind) for column, kind in columns.items())
    session.run(
        f"COPY (SELECT {exact} FROM {source}) TO {sql.text(str(scratch))} "
        f"(FORMAT parquet, KV_METADATA {{{_VERSION_KEY}: '{version}'}})"
    )
    if isinstance(store, fs.LocalFileSystem):  # a bucket has no folders
        store.create_dir(folder)
    # Under another name first: a stream that fails still leaves what it had sent.
    with scratch.open("rb") as file, store.open_output_stream(f"{folder}/.{name}.part") as upload:
        shutil.copyfileobj(file, upload, 1 << 20)
    store.move(f"{folder}/.{name}.part", f"{folder}/{name}")


def _exactly(column: str, kind: str) -> str:
    name, exact = (
        sql.name(column),
        _QUOTED_OR_LOSSY.sub(lambda word: _EXACT_TYPES.get(word[0], word[0]), kind),
    )
    return name if exact == kind else f"CAST({name} AS {exact}) AS {name}"


def _file_name(name: str) -> str:
    """Percent-encoded, so that no name reaches outside its folder."""
    return quote(name, safe="").replace(".", "%2E")


def _version_of(store: fs.FileSystem, path: str) -> str | None:
    try:
        notes = pq.read_metadata(path, filesystem=store).metadata or {}
    except (FileNotFoundError, pa.ArrowInvalid):
        return None
    return str(notes.get(_VERSION_KEY.encode(), b"").decode())
