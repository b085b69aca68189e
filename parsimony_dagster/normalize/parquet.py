"""A load's rows, whether they are in memory or staged."""

from typing import Any

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq

from parsimony_dagster.model.loads import Load


def write_rows(rows: pa.Table, address: str) -> None:
    with _open(address, "wb") as file:
        pq.write_table(rows, file, compression="lz4", use_dictionary=False, write_statistics=False)


def read_rows(load: Load) -> pa.Table:
    if load.staged is None:
        return load.rows
    with _open(load.staged, "rb") as file:
        parquet = pq.ParquetFile(pa.BufferReader(file.read()))
    return parquet.read(use_threads=False).combine_chunks()


def read_schema(load: Load) -> pa.Schema:
    if load.staged is None:
        return load.rows.schema
    with _open(load.staged, "rb") as file:
        return pq.ParquetFile(file).schema_arrow


def _open(address: str, mode: str) -> Any:
    files, path = fsspec.url_to_fs(address)
    return files.open(path, mode)
