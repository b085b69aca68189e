"""The parts of a workload that no contestant can avoid."""

import dataclasses

import dagster as dg
import duckdb
import pyarrow as pa

from benchmarks import frames
from benchmarks.case import Case
from benchmarks.contestants import fetching


def _without_loading(work, **options):
    @dg.asset(**options)
    def nothing(context: dg.AssetExecutionContext) -> None:
        work(context)

    return dg.Definitions([nothing])


def backfill(case: Case):
    options = {"partitions_def": fetching.days(case), "backfill_policy": dg.BackfillPolicy.single_run()}
    return _without_loading(lambda context: fetching.window(case, context), **options)


def fan_out(case: Case):
    return _without_loading(lambda _: fetching.every_series(case))


def fan_out_at_the_limit(case: Case):
    return fan_out(dataclasses.replace(case, threads=2 * case.requests_a_second))


def _one_statement(case: Case, frame, statement):
    def load(_):
        with duckdb.connect(case.database) as connection:
            connection.register("rows", pa.Table.from_pandas(frames.typed(frame, case)))
            connection.execute(f"CREATE SCHEMA IF NOT EXISTS bench; BEGIN; {statement}; COMMIT")

    return _without_loading(load)


def replace(case: Case):
    return _one_statement(case, frames.large(case), "CREATE OR REPLACE TABLE bench.t AS FROM rows")


def replace_if_changed(case: Case):
    """The least that it costs to leave unchanged rows alone: reading the old ones, and the new."""
    if case.is_first_load:
        return replace(case)
    if case.shape == "unchanged":
        differs = " OR ".join(f"t.{c} != rows.{c}" for c in ("id", "date", "code", "value", "volume"))
        statement = f"FROM bench.t AS t POSITIONAL JOIN rows WHERE {differs} LIMIT 1"
    else:
        hashes = (f"SELECT sum(hash(id, date, value, volume)) FROM {side};" for side in ("bench.t", "rows"))
        statement = f"{''.join(hashes)} CREATE OR REPLACE TABLE bench.t AS FROM rows"
    return _one_statement(case, frames.large(case), statement)


def pages(case: Case):
    """One transaction, whose written blocks DuckDB keeps in its cache."""

    def load(_):
        batches = (pa.RecordBatch.from_pandas(frames.page(case, number)) for number in range(case.size))
        schema = pa.Schema.from_pandas(frames.page(case, 0))
        with duckdb.connect(case.database) as connection:
            connection.register("rows", pa.RecordBatchReader.from_batches(schema, batches))
            connection.execute("CREATE SCHEMA bench; CREATE TABLE bench.t AS FROM rows")

    return _without_loading(load)


def first_rows(case: Case):
    return replace(dataclasses.replace(case, is_first_load=True))


def merge(case: Case):
    upsert = "DELETE FROM bench.t WHERE id IN (SELECT id FROM rows); INSERT INTO bench.t FROM rows"
    return replace(case) if case.is_first_load else _one_statement(case, frames.to_merge(case), upsert)
