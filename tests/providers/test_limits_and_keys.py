"""Published rate limits and required keys, through the real packages."""

import re

import dagster as dg
import httpx
import pytest

from parsimony import discover
from parsimony_dagster import connector_asset
from parsimony_dagster.ingest import providers
from tests.helpers import fails, failure, retries
from tests.providers import wire
from tests.providers.recipes import PAGE, recipe
from tests.providers.web import VARIABLES, sent, without_key
from tests.providers.web import web as web

pytest.importorskip("parsimony_fred", reason="install tests/providers/requirements.txt")

# With a budget, the run would sleep until tomorrow for its retry.
TWO_A_DAY = {"rate_limit": "2/day", "max_concurrency": 1, "retry_policy": dg.RetryPolicy(max_retries=0)}


def test_a_published_limit_applies_unasked(warehouse, web, monkeypatch):
    monkeypatch.delenv("RIKSBANK_API_KEY")
    monkeypatch.setattr(wire, "RIKSBANK", {f"SEK{n}": {"2024-01-12": 1.5} for n in range(4)})
    monkeypatch.setitem(providers._KEYLESS_LIMITS, "riksbank", ("RIKSBANK_API_KEY", ["4/day"]))
    asset = connector_asset(
        discover.load("riksbank")["riksbank_fetch"],
        key="t",
        params={"from_date": "2024-01-12", "to_date": "2024-01-12"},
        for_each={"series_id": list(wire.RIKSBANK)},
        **{**TWO_A_DAY, "rate_limit": None},
    )
    assert "next request to riksbank must wait" in fails(warehouse, asset)
    assert len(sent(web)) == 4


def test_the_page_gives_the_limits_that_apply(monkeypatch):
    rows = re.findall(r"^\| (\w+) \| (`\d+/.*?) \|(.*?)\|", PAGE, re.MULTILINE)
    assert len(rows) == 5
    for variable in VARIABLES:
        monkeypatch.delenv(variable)
    for provider, keyed, keyless in rows:
        assert re.findall("`(.*?)`", keyed) == providers.published_limits(provider, {"api_key": "k"})
        assert re.findall("`(.*?)`", keyless.strip() or keyed) == providers.published_limits(provider)


@pytest.mark.parametrize(
    ("name", "variable", "unbind"),
    [
        ("fred", "FRED_API_KEY", False),
        ("fred", "FRED_API_KEY", True),
        ("eia", "EIA_API_KEY", False),
        ("eia", "EIA_API_KEY", True),
        ("sec-edgar", "SEC_EDGAR_USER_AGENT", False),  # it has nothing to bind
    ],
)
def test_a_missing_key_fails_the_run_naming_its_variable(warehouse, web, monkeypatch, name, variable, unbind):
    monkeypatch.delenv(variable)
    asset = recipe(name, without_key(variable)) if unbind else recipe(name)
    partition = "2024-01-12" if asset.partitions_def else None
    result = warehouse.materialize(asset, partition_key=partition, raise_on_error=False)
    assert f"environment variable {variable}" in failure(result)
    assert not retries(result)
    assert not sent(web)


def test_both_requests_of_a_fred_call_count_against_the_limit(warehouse, web):
    fetch = discover.load("fred")["fred_fetch"]
    asset = connector_asset(fetch, key="t", for_each={"series_id": list(wire.FRED)}, **TWO_A_DAY)
    assert "next request to fred must wait" in fails(warehouse, asset)
    assert [request.url.path for request in sent(web)] == ["/fred/series/observations", "/fred/series"]
    assert warehouse.rows("SELECT DISTINCT series_id FROM t") == [("DGS10",)]


def test_a_provider_with_its_own_transport_is_limited_by_call(warehouse, monkeypatch):
    urls = []

    def curl(session, method, url, **_):
        urls.append(url)
        return httpx.Response(200, text=wire.rba_page(url))

    monkeypatch.setattr("curl_cffi.requests.Session.request", curl)
    fetch = discover.load("rba")["rba_fetch"]
    asset = connector_asset(fetch, key="t", for_each={"table_id": wire.RBA_TABLES}, **TWO_A_DAY)
    assert "next request to rba must wait" in fails(warehouse, asset)
    assert [url.rpartition("/tables/")[2] for url in urls] == ["", "csv/f1-data.csv", "", "csv/f2-data.csv"]
    assert warehouse.rows("SELECT table_id, value FROM t ORDER BY 1") == [
        ("f1-data", 4.35),
        ("f2-data", 4.35),
    ]
