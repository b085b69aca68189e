"""Parsimony for Dagster, with its defaults and every check on."""

import subprocess
import sys
from pathlib import Path

import dagster as dg
import numpy as np
import pandas as pd
import yaml
from dagster_duckdb import DuckDBResource

from benchmarks import frames
from benchmarks.case import SERIES, Case, day, ids
from benchmarks.contestants.transport import fred_at
from parsimony import Column, ColumnRole, OutputSpec, connector
from parsimony.transport.helpers import fetch_json, make_http_client
from parsimony_dagster import Page, Pages, Window, connector_asset, ingestion_definitions, publish_snapshot
from parsimony_dagster.orchestration.executor import ingestion_executor

KEY = "bench/t"
SPEC = OutputSpec(columns=[Column(name="id", role=ColumnRole.KEY), Column(name="date"), Column(name="value")])
WINDOW = {"column": "date", "start": "start", "end": "end"}
AS_TYPES = {"date": "DATE", "value": "DOUBLE"}
STORED_SERIES, ROWS_A_DAY = 100, 200


def get(url: str, path: str, **params) -> list[dict]:
    return fetch_json(make_http_client(url, provider="loopback"), path=path, params=params, op_name=path)


@connector(output=SPEC)
def series(url: str, id: str, start: str | None = None, end: str | None = None) -> pd.DataFrame:
    """A daily series from the loopback provider."""
    return frames.from_json(get(url, "series", id=id, start=start, end=end))


@connector(output=SPEC)
def heavy_series(url: str, id: str) -> pd.DataFrame:
    """The same, but slow to parse."""
    return frames.slowly_from_json(get(url, "series", id=id))


@connector(output=SPEC)
def at_hand(frame: pd.DataFrame) -> pd.DataFrame:
    """A frame that is already in memory."""
    return frame


@connector(output=SPEC)
def readings(id: str, start: str = "", end: str = "") -> pd.DataFrame:
    """One day's readings, made on the spot."""
    times = np.datetime64(end) + np.arange(ROWS_A_DAY).astype("m8[m]")
    values = np.random.default_rng([int(id[1:]), int(end.replace("-", ""))]).random(ROWS_A_DAY)
    return pd.DataFrame({"id": id, "date": times, "value": values})


def _one(case: Case, source, **options):
    asset = connector_asset(source, key=KEY, max_concurrency=case.threads, **options)
    return ingestion_definitions([asset], database=case.database)


def backfill(case: Case):
    days = dg.DailyPartitionsDefinition(day(0), end_date=day(case.size))
    options = {"for_each": {"id": ids(SERIES)}, "partitions_def": days, "window": Window(**WINDOW)}
    return _one(case, series, params={"url": case.url}, **options)


def fan_out(case: Case):
    span = {"end": day(0)} if case.shape == "one row" else {}
    return _one(case, series, params={"url": case.url, **span}, for_each={"id": ids(case.size)})


def fan_out_at_the_limit(case: Case):
    calls, limit = {"id": ids(case.size)}, f"{case.requests_a_second}/second"
    asset = connector_asset(series.bind(url=case.url), key=KEY, for_each=calls, rate_limit=limit)
    return ingestion_definitions([asset], database=case.database)


def shards(case: Case):
    return _one(case, heavy_series.bind(url=case.url), for_each={"id": ids(case.size)}, shards=2)


def pages(case: Case):
    @connector(output=SPEC)
    def paged(number: int = 0) -> Page:
        """Pages that are made on the spot."""
        return Page(frames.page(case, number), next=number + 1 if number + 1 < case.size else None)

    return _one(case, paged, pages=Pages("number"))


def pages_in_little_memory(case: Case):
    (asset, *_) = pages(case).assets
    resource = DuckDBResource(database=case.database, connection_config={"memory_limit": "100MB"})
    return ingestion_definitions(dg.Definitions([asset], resources={"duckdb": resource}))


def from_yaml(case: Case, *assets: dict):
    components = [{"type": "parsimony_dagster.ParsimonyComponent", "attributes": asset} for asset in assets]
    folder = Path(case.folder, "ingest/defs/t")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "defs.yaml").write_text(yaml.safe_dump_all(components))
    Path(case.folder, "dg.toml").write_text('directory_type = "project"\n[project]\nroot_module = "ingest"')
    sys.path.append(case.folder)
    loaded = dg.load_from_defs_folder(path_within_project=Path(case.folder))
    return ingestion_definitions(loaded, database=case.database)


def _series_from_yaml(case: Case, **attributes):
    source = {"connector": f"{__name__}:series", "key": KEY, "params": {"url": case.url}}
    return from_yaml(case, source | attributes)


def backfill_yaml(case: Case):
    days = {"type": "daily", "start_date": day(0), "end_date": day(case.size)}
    return _series_from_yaml(case, for_each={"id": ids(SERIES)}, partitions_def=days, window=WINDOW)


def fan_out_yaml(case: Case):
    return _series_from_yaml(case, for_each={"id": ids(case.size)})


def fred(case: Case):
    options = {"column_types": AS_TYPES, "rate_limit": []}  # the peer ignores FRED's published limit too
    return _one(case, fred_at(case.url), for_each={"series_id": ids(case.size)}, **options)


def replace(case: Case):
    column_types = AS_TYPES if case.shape == "text dates" else {}
    return _one(case, at_hand.bind(frame=frames.large(case)), column_types=column_types)


def merge(case: Case, mode: str = "merge"):
    return _one(case, at_hand.bind(frame=frames.to_merge(case)), mode=mode, primary_key="id")


def history(case: Case):
    return merge(case, "history")


def small_assets(case: Case, **options):
    assets = [
        connector_asset(series.bind(url=case.url, id=id), key=f"{KEY}{id}", **options)
        for id in ids(case.size)
    ]
    return ingestion_definitions(assets, database=case.database)


def load_definitions(case: Case):
    return lambda: small_assets(case).get_repository_def().load_all_definitions()


def new_day(case: Case):
    """The first load makes a call for each series on each earlier day."""
    first, beyond = (0, case.size) if case.is_first_load else (case.size, case.size + 1)
    days = dg.DailyPartitionsDefinition(day(first), end_date=day(beyond))
    window = Window(**WINDOW, max_span=pd.Timedelta(days=1))
    return _one(case, readings, for_each={"id": ids(STORED_SERIES)}, partitions_def=days, window=window)


def new_day_incrementally(case: Case):
    source, window = readings.bind(end=day(case.size)), Window("date", start="start")
    return _one(case, source, for_each={"id": ids(STORED_SERIES)}, window=window)


def snapshot(case: Case):
    return lambda: publish_snapshot(case.database)


def snapshot_and_parquet(case: Case):
    return lambda: publish_snapshot(case.database, publish_to=Path(case.folder, "lake"))


def help_text(case: Case):
    return lambda: subprocess.run([Path(sys.executable).with_name("parsimony-dagster"), "--help"], check=True)


def limit_undeclared(case: Case, **options):
    source, calls = series.bind(url=case.url), {"id": ids(case.size // 4)}
    assets = [connector_asset(source, key=f"{KEY}{n}", for_each=calls, **options) for n in range(4)]
    four_at_once = dg.Definitions(executor=ingestion_executor.configured({"max_concurrent": 4}))
    return ingestion_definitions([assets, four_at_once], database=case.database)


def limit_declared(case: Case):
    return limit_undeclared(case, rate_limit="20/second")
