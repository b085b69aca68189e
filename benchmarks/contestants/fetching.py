"""How the peers fetch: over one pooled client, in as many threads as ours."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from functools import cache

import dagster as dg
import httpx
import pandas as pd

from benchmarks import frames
from benchmarks.case import SERIES, Case, day, ids

_client = cache(httpx.Client)


def fetch(case: Case, id: str, **span: str) -> pd.DataFrame:
    span |= {"end": day(0)} if case.shape == "one row" else {}
    response = _client().get(f"{case.url}/series", params={"id": id, **span})
    return frames.from_json(response.raise_for_status().json())


def each(case: Case, call, count: int) -> pd.DataFrame:
    with ThreadPoolExecutor(case.threads) as pool:
        return pd.concat(pool.map(call, ids(count)), ignore_index=True)


def every_series(case: Case) -> pd.DataFrame:
    return each(case, lambda id: fetch(case, id), case.size)


def days(case: Case) -> dg.DailyPartitionsDefinition:
    return dg.DailyPartitionsDefinition(day(0), end_date=day(case.size))


def window(case: Case, context: dg.AssetExecutionContext) -> pd.DataFrame:
    start, end = context.partition_time_window
    span = {"start": str(start.date()), "end": str(end.date() - timedelta(1))}
    return each(case, lambda id: fetch(case, id, **span), SERIES)
