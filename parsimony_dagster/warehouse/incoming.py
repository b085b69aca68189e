"""The rows of a batch on their way to DuckDB. Staged ones are read a file at a time."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

import numpy as np
import pyarrow as pa

from parsimony_dagster.model.loads import Load
from parsimony_dagster.normalize.convert import convert
from parsimony_dagster.normalize.parquet import read_rows, read_schema
from parsimony_dagster.normalize.types import ROW_GROUP

# A row's number `n` holds its load's position in the batch above this many bits, and its own below.
ROW_BITS = 40
_MOST_JOINED_BYTES = 32 << 20


@dataclass(frozen=True)
class Part:
    """Loads that share a schema, by their position in the batch."""

    schema: pa.Schema
    loads: Mapping[int, Load]
    in_memory: pa.Table | None

    def read(self) -> pa.Table:
        return read_rows(*self.loads.values()) if self.in_memory is None else self.in_memory


def parts_of(loads: Sequence[Load]) -> list[Part]:
    filled = {position: load for position, load in enumerate(loads) if load.row_count}
    parts = [Part(read_schema(load), {at: load}, None) for at, load in filled.items() if load.staged]
    in_memory = [position for position, load in filled.items() if not load.staged]
    for schema, stretch in groupby(in_memory, key=lambda position: filled[position].rows.schema):
        chosen = {position: filled[position] for position in stretch}
        rows = pa.concat_tables(load.rows for load in chosen.values())
        # Many small chunks are slow to scan, and joining large ones would only cost memory.
        is_scattered = len(rows) < len(chosen) * ROW_GROUP / 10
        parts.append(Part(schema, chosen, rows.combine_chunks() if is_scattered else rows))
    return sorted(parts, key=lambda part: min(part.loads))


@dataclass(frozen=True)
class Rows:
    """An Arrow stream that can be read again: `columns` under their aliases and in their types, and `n`."""

    parts: Sequence[Part]
    columns: Mapping[str, tuple[str, pa.DataType]]

    @property
    def schema(self) -> pa.Schema:
        return pa.schema([*self.columns.values(), ("n", pa.int64())])

    @cached_property
    def row_bytes(self) -> float:
        """Judged by the first part."""
        rows = self.parts[0].read()
        return float(rows.nbytes / len(rows))

    @cached_property
    def in_memory(self) -> pa.Table | None:
        """All as one table, unless any are staged."""
        if any(part.in_memory is None for part in self.parts):
            return None
        return pa.Table.from_batches(self._batches(), self.schema)

    def __arrow_c_schema__(self) -> object:
        return self.schema.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return pa.RecordBatchReader.from_batches(self.schema, self._batches()).__arrow_c_stream__()

    def _batches(self) -> Iterator[pa.RecordBatch]:
        for rows in _in_row_groups(self._converted()):
            yield from rows.to_batches()

    def _converted(self) -> Iterator[pa.Table]:
        schema = self.schema
        for part in self.parts:
            rows = part.read()
            given = dict(zip(rows.column_names, rows.columns, strict=True))
            columns = [
                convert(given[name], kind) if name in given else pa.nulls(len(rows), kind)
                for name, (_, kind) in self.columns.items()
            ]
            numbers = [
                np.arange(position << ROW_BITS, (position << ROW_BITS) + load.row_count)
                for position, load in part.loads.items()
            ]
            columns.append(pa.array(np.concatenate(numbers) if len(numbers) > 1 else numbers[0]))
            yield pa.Table.from_arrays(columns, schema=schema)


def _in_row_groups(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """DuckDB writes a batch of just that size as it is, and copies any other together first."""
    waiting: list[pa.Table] = []
    count = size = 0
    for table in tables:
        while count + len(table) >= ROW_GROUP:
            yield pa.concat_tables([*waiting, table[: ROW_GROUP - count]]).combine_chunks()
            table, waiting, count, size = table[ROW_GROUP - count :], [], 0, 0
        if len(table):
            waiting.append(table)
            count, size = count + len(table), size + table.nbytes
        if size > _MOST_JOINED_BYTES:
            yield from waiting
            waiting, count, size = [], 0, 0
    yield from waiting
