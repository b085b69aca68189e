"""Each feature as one asset, or two, that can be built in Python or from YAML.

Answers are made on the spot, bar the CSV. Those of the first load differ a little from the timed ones.
"""

import pkgutil

import dagster as dg
import numpy as np
import pandas as pd

from benchmarks import frames, provider
from benchmarks.case import CHANGED_EVERY, FIRST_DAY, Case, day, ids
from benchmarks.contestants.ours import KEY, SPEC, from_yaml
from parsimony import connector
from parsimony.transport.helpers import fetch_csv, make_http_client
from parsimony_dagster import Cursor, Listing, Page, Pages, Window, connector_asset, ingestion_definitions

MEMBER_ROWS = 20_000
VINTAGES = 4
_HOURS = np.datetime64(FIRST_DAY, "us") + np.arange(MEMBER_ROWS).astype("m8[h]")
_SINCE = {"column": "date", "start": "start"}


def _is_first_load() -> bool:
    """Not a parameter, since one that differs between two runs would make a new question."""
    return Case.current().is_first_load


def _rows(numbers: np.ndarray, **more) -> pd.DataFrame:
    return pd.DataFrame({"id": numbers, "date": _HOURS[numbers % MEMBER_ROWS], "value": numbers / 8, **more})


@connector(output=SPEC)
def hourly(id: str, start: str | None = None) -> pd.DataFrame:
    """Readings, of which a few series are rebased after the first load."""
    number, first = int(id[1:]), _HOURS.searchsorted(np.datetime64(start)) if start else 0
    base = 100 if _is_first_load() or number % CHANGED_EVERY else 120
    values = np.random.default_rng(number).normal(base, 20, MEMBER_ROWS).round(4)
    return pd.DataFrame({"id": id, "date": _HOURS[first:], "value": values[first:]})


@connector
def listed(size: int) -> pd.DataFrame:
    """Each series, and when it last changed."""
    return pd.DataFrame(provider.listing(size, _is_first_load()))


@connector(output=SPEC)
def growing(id: str, start: str | None = None) -> pd.DataFrame:
    """A daily series, of which a few get a day more."""
    last = np.datetime64(provider.last_day(id, _is_first_load()))
    dates = np.arange(np.datetime64(max(start or "", day(0))), last + 1)
    return pd.DataFrame({"id": id, "date": dates.astype("M8[us]"), "value": dates.astype(float)})


@connector(output=SPEC)
def paged(size: int, number: int = 0) -> Page:
    """Pages, all of whose rows change."""
    return Page(frames.page(Case.current(), number), next=number + 1 if number + 1 < size else None)


@connector(output=SPEC)
def changes(size: int, after: int = -1) -> pd.DataFrame:
    """A log of changes to `size` rows, which grows by a tenth."""
    sequence = np.arange(after + 1, size if _is_first_load() else size + size // 10)
    return _rows(sequence % size, seq=sequence)


@connector(output=SPEC)
def stock(size: int) -> pd.DataFrame:
    """Rows with a stamp that always changes. Later, a few are revised and as many are gone."""
    rows = _rows(np.arange(size), stamp=int(_is_first_load()))
    if _is_first_load():
        return rows
    rows.loc[rows["id"] % CHANGED_EVERY == 1, "value"] += 1
    return rows[rows["id"] % CHANGED_EVERY != 2].reset_index(drop=True)


@connector(output=SPEC)
def estimates(size: int) -> pd.DataFrame:
    """Several vintages of each row, of which the last is new."""
    vintages = range(VINTAGES - 1 if _is_first_load() else VINTAGES)
    rows = (_rows(np.arange(size), published=_HOURS[1000 * at], estimate=at) for at in vintages)
    return pd.concat(rows, ignore_index=True)


@connector(output=SPEC)
def table_file(url: str, size: int) -> pd.DataFrame:
    """A CSV file with codes, gaps and decimals."""
    http = make_http_client(url, provider="loopback")
    return fetch_csv(http, path="csv", params={"count": size}, op_name="csv")


def no_jumps(new: pd.DataFrame, stored: pd.DataFrame) -> str | None:
    return "The values jumped." if new["value"].max() > 100 * stored["value"].max() else None


def _assets(case: Case) -> list[dict]:
    """As YAML spells them. The case's shape names the feature."""
    members, sized = {"for_each": {"id": ids(case.size)}}, {"params": {"size": case.size}}
    by_id = {**sized, "primary_key": ["id"]}
    listing = {"source": "listed/series", "column": "id", "version": "updated"}
    source, options = {
        "revisions": ("hourly", {**members, "window": _SINCE}),
        "checks": ("hourly", {**members, "checks": [f"{__name__}:no_jumps"]}),
        "shards": ("hourly", {**members, "shards": 2}),
        "listing": ("growing", {"for_each": {"id": listing}, "window": _SINCE}),
        "pages": ("paged", {**sized, "pages": {"param": "number"}}),
        "cursor": ("changes", {**by_id, "mode": "merge", "cursor": {"param": "after", "column": "seq"}}),
        "deletes": (
            "stock",
            {**by_id, "mode": "history", "delete_missing": True, "ignore_changes": ["stamp"]},
        ),
        "vintages": ("estimates", {**by_id, "mode": "history", "valid_from": "published"}),
        "csv": ("table_file", {"params": {"url": case.url, "size": case.size}}),
    }[case.shape]
    table = {"connector": f"{__name__}:{source}", "key": KEY, **options}
    universe = {"connector": f"{__name__}:listed", "key": listing["source"], **sized}
    return [universe, table] if case.shape == "listing" else [table]


def _in_python(connector: str, **options) -> dg.AssetsDefinition:
    for name, kind in {"window": Window, "pages": Pages, "cursor": Cursor}.items():
        if name in options:
            options[name] = kind(**options[name])
    if isinstance(listing := options.get("for_each", {}).get("id"), dict):
        options["for_each"] = {"id": Listing(**listing)}
    options["checks"] = [pkgutil.resolve_name(check) for check in options.get("checks", ())]
    return connector_asset(pkgutil.resolve_name(connector), **options)


def in_python(case: Case):
    return ingestion_definitions([_in_python(**asset) for asset in _assets(case)], database=case.database)


def in_yaml(case: Case):
    return from_yaml(case, *_assets(case))


def coverage(case: Case):
    check = dg.AssetSelection.checks(dg.AssetCheckKey(dg.AssetKey(KEY.split("/")), "coverage"))
    definitions = dg.Definitions.merge(
        in_python(case), dg.Definitions(jobs=[dg.define_asset_job("c", check)])
    )
    job, instance = definitions.resolve_job_def("c"), dg.DagsterInstance.get()
    return lambda: job.execute_in_process(instance=instance)
