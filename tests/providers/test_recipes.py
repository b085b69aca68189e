"""The recipes in docs/providers.md, run as written through the real packages into DuckDB."""

import json
import re
from datetime import date
from decimal import Decimal
from pathlib import Path

import dagster as dg
import httpx
import pytest
import respx

from parsimony import discover
from parsimony_dagster import connector_asset
from tests.helpers import ROOT, fails, failure, loaded, retries
from tests.providers import wire

pytest.importorskip("parsimony_fred", reason="install tests/providers/requirements.txt")

PAGE = (ROOT / "docs/providers.md").read_text(encoding="utf-8")
RECIPES = dict(re.findall(r"^### (\S+)\n\n```python\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL))
VARIABLES = {
    "FRED_API_KEY": "made-up-fred-key",
    "EIA_API_KEY": "made-up-eia-key",
    "BLS_API_KEY": "made-up-bls-key",
    "RIKSBANK_API_KEY": "made-up-riksbank-key",
    "SEC_EDGAR_USER_AGENT": "Ada Tester ada@example.com",
}
ROUTES = {
    r"api.stlouisfed.org/fred/series/observations\?": wire.fred_observations,
    r"api.stlouisfed.org/fred/series\?": wire.fred_series,
    r"api.fiscaldata.treasury.gov/.*/v2/accounting/od/debt_to_penny\?": wire.treasury_debt,
    r"www.bankofcanada.ca/valet/observations/(?P<names>[^/]+)/json": wire.boc_observations,
    r"api.eia.gov/v2/petroleum/pri/spt/data\?": wire.eia_spot_prices,
    r"api.bls.gov/publicAPI/v2/timeseries/data/": wire.bls_series,
    r"api.riksbank.se/swea/v1/Observations/(?P<series>\w+)/(?P<start>.+)/(?P<end>.+)": (
        wire.riksbank_observations
    ),
    r"api.riksbank.se/swea/v1/Series": wire.riksbank_series,
    r"data.sec.gov/api/xbrl/companyconcept/CIK(?P<cik>\d{10})/us-gaap/(?P<tag>\w+).json": wire.sec_concept,
}
# With a budget, the run would sleep until tomorrow for its retry.
TWO_A_DAY = {"rate_limit": "2/day", "max_concurrency": 1, "retry_policy": dg.RetryPolicy(max_retries=0)}


@pytest.fixture(autouse=True)
def web(monkeypatch):
    """Made-up keys and mocked providers. Any other request fails, by httpx, curl or a plain socket."""

    def refuse(*arguments, **_):
        raise AssertionError(f"unmocked request: {arguments}")

    for way_out in ("socket.getaddrinfo", "socket.socket.connect", "curl_cffi.Curl.perform"):
        monkeypatch.setattr(way_out, refuse)
    for name, value in VARIABLES.items():
        monkeypatch.setenv(name, value)
    with respx.mock(assert_all_called=False) as router:
        for pattern, answer in ROUTES.items():
            router.route(url__regex=f"^https://{pattern}").mock(side_effect=answer)
        yield router


def recipe(provider, *edits):
    """The asset that a provider's block defines, after any (old, new) edits that the page suggests."""
    code, names = RECIPES[provider], {}
    for old, new in edits:
        assert old in code
        code = code.replace(old, new)
    exec(compile(code, f"the {provider} recipe", "exec"), names)
    (asset,) = [value for value in names.values() if isinstance(value, dg.AssetsDefinition)]
    return asset


def without_key(variable):
    return f'.bind(api_key=dg.EnvVar("{variable}"))', ""


def stored(warehouse, table, *columns):
    """The types of these columns, and their rows in order."""
    types = {name: kind for name, kind, *_ in warehouse.rows(f"DESCRIBE {table}")}
    selected = ", ".join(f'"{column}"' for column in columns)
    rows = warehouse.rows(f"SELECT {selected} FROM {table} ORDER BY ALL")
    return [types[column] for column in columns], rows


def sent(web, path=""):
    return [call.request for call in web.calls if path in call.request.url.path]


def asked(web, *names, path=""):
    return [tuple(map(request.url.params.get, names)) for request in sent(web, path)]


def test_fred(warehouse, web):
    for _ in range(2):
        warehouse.materialize(recipe("fred"), partition_range=("2024-01-12", "2024-01-15"))
        assert stored(warehouse, "fred.yields", "series_id", "date", "value") == (
            ["VARCHAR", "DATE", "DECIMAL(18,4)"],
            [
                ("DGS10", date(2024, 1, 12), Decimal("3.96")),
                ("DGS10", date(2024, 1, 15), None),
                ("DGS2", date(2024, 1, 12), Decimal("4.14")),
                ("DGS2", date(2024, 1, 15), None),
            ],
        )
    assert (
        asked(web, "observation_start", "observation_end", "api_key", path="observations")
        == [("2024-01-12", "2024-01-15", "made-up-fred-key")] * 4
    )


def test_fred_refuses_to_round_a_fifth_decimal(warehouse, monkeypatch):
    monkeypatch.setitem(wire.FRED, "DGS2", {"2024-01-12": "4.14159"})
    assert "4.14159" in fails(warehouse, recipe("fred"), partition_key="2024-01-12")
    assert warehouse.rows("SELECT series_id FROM fred.yields") == [("DGS10",)]


def test_treasury(warehouse, web):
    amounts = ["debt_held_public_amt", "intragov_hold_amt", "tot_pub_debt_out_amt"]
    rows = [
        (date.fromisoformat(day), *(None if text == "null" else Decimal(text) for text in texts))
        for day, *texts in wire.TREASURY
    ]
    for _ in range(2):
        warehouse.materialize(recipe("treasury"))
        assert stored(warehouse, "treasury.debt", "record_date", *amounts) == (
            ["DATE", *["DECIMAL(18,2)"] * 3],
            rows,
        )
    assert asked(web, "filter", "sort", "page[size]") == [
        (None, "record_date", "10000"),
        ("record_date:gte:2024-12-27", "record_date", "10000"),
    ]


def test_treasury_carries_on_after_a_full_page(warehouse):
    for total in (2, 3):
        warehouse.materialize(recipe("treasury", ("10_000", "2")))
        assert warehouse.rows("SELECT count(*) FROM treasury.debt") == [(total,)]


def test_boc(warehouse, web):
    for _ in range(2):
        warehouse.materialize(recipe("boc"))
        assert stored(warehouse, "boc.exchange_rates", "series_name", "date", "value") == (
            ["VARCHAR", "DATE", "DOUBLE"],
            [
                ("FXEURCAD", date(2024, 1, 11), 1.4691),
                ("FXEURCAD", date(2024, 1, 12), None),
                ("FXUSDCAD", date(2024, 1, 11), 1.3409),
                ("FXUSDCAD", date(2024, 1, 12), 1.338),
            ],
        )
    assert asked(web, "start_date", "end_date") == [("2020-01-01", None)] * 2 + [("2024-01-05", None)] * 2


def test_boc_drops_a_listed_series_that_starts_late_and_skips_a_misspelt_one(warehouse):
    names = ('"FXUSDCAD", "FXEURCAD"', '"FXUSDCAD,FXEURCAD", "FXUSDCDA"')
    warehouse.materialize(recipe("boc", names, ("2020-01-01", "2019-01-01")))
    assert warehouse.rows("SELECT DISTINCT series_name FROM boc.exchange_rates") == [("FXUSDCAD",)]
    assert warehouse.rows("SELECT outcome FROM _parsimony.loads ORDER BY 1") == [("loaded",), ("skipped",)]


def test_eia(warehouse, web):
    for _ in range(2):
        warehouse.materialize(recipe("eia"))
        assert stored(warehouse, "eia.crude_prices", "series", "period", "value") == (
            ["VARCHAR", "DATE", "DECIMAL(18,3)"],
            [
                ("RBRTE", date(2020, 4, 20), None),
                ("RBRTE", date(2020, 4, 21), Decimal("9.1")),
                ("RWTC", date(2020, 4, 20), Decimal("-36.98")),
                ("RWTC", date(2020, 4, 21), Decimal("8.91")),
            ],
        )
    assert asked(web, "start", "end", "offset", "frequency", "api_key") == [
        (start, None, offset, "daily", "made-up-eia-key")
        for start in ("2020-01-01", "2020-04-07")
        for offset in ("0", "3")
    ]


def test_bls_with_its_key_and_then_without(warehouse, web, monkeypatch):
    def load(asset, key):
        web.reset()
        warehouse.materialize(asset, partition_range=("2015", "2025"))
        assert stored(warehouse, "bls.indicators", "series_id", "date", "value") == (
            ["VARCHAR", "DATE", "DOUBLE"],
            [
                ("CUUR0000SA0", date(2015, 1, 1), 233.707),
                ("CUUR0000SA0", date(2025, 9, 1), 324.8),
                ("LNS14000000", date(2015, 1, 1), 5.7),
                ("LNS14000000", date(2025, 9, 1), 4.4),
                ("LNS14000000", date(2025, 10, 1), None),
            ],
        )
        bodies = [json.loads(request.content) for request in sent(web)]
        years = sorted((body["startyear"], body["endyear"]) for body in bodies)
        assert years == [("2015", "2024")] * 2 + [("2025", "2025")] * 2
        assert {body.get("registrationkey") for body in bodies} == {key}

    load(recipe("bls"), "made-up-bls-key")
    monkeypatch.delenv("BLS_API_KEY")
    load(recipe("bls", without_key("BLS_API_KEY"), ("500/day", "25/day")), None)


def test_an_optional_key_stays_secret_though_it_is_not_bound(warehouse, web):
    echo = {"status": "REQUEST_NOT_PROCESSED", "message": ["The key:made-up-bls-key is invalid."]}
    web.clear()
    web.route().respond(json=echo)
    assert "The key:*** is" in fails(
        warehouse, recipe("bls", without_key("BLS_API_KEY")), partition_key="2015"
    )


def test_no_content_is_an_empty_partition(warehouse, web):
    web.clear()
    web.route().respond(204)
    assert loaded(warehouse.materialize(recipe("riksbank"), partition_key="2024-01-13"))["skipped"]


def test_riksbank(warehouse, web):
    for _ in range(2):
        warehouse.materialize(recipe("riksbank"), partition_range=("2024-01-12", "2024-01-15"))
        assert stored(warehouse, "riksbank.krona_rates", "title", "date", "value") == (
            ["VARCHAR", "DATE", "DOUBLE"],
            [
                ("EUR", date(2024, 1, 12), 11.2665),
                ("EUR", date(2024, 1, 15), 11.2735),
                ("USD", date(2024, 1, 12), 10.29656),
                ("USD", date(2024, 1, 15), None),
            ],
        )
    bounds = [request.url.path.split("/")[-2:] for request in sent(web, "Observations")]
    assert bounds == [["2024-01-12", "2024-01-15"]] * 4
    assert {request.headers["Ocp-Apim-Subscription-Key"] for request in sent(web)} == {"made-up-riksbank-key"}


def test_sec_edgar(warehouse, web):
    columns = ["cik", "tag", "start", "end", "filed", "fy", "val"]
    rows = [
        (cik, tag, start, date(2023, 9, 30), *filing)
        for cik in ("0000320193", "0000789019")
        for tag, start in (("Assets", None), ("NetIncomeLoss", date(2022, 10, 1)))
        for filing in (
            (date(2023, 11, 3), 2023, Decimal("352000000001")),
            (date(2024, 2, 2), None, Decimal("-1234.56")),
        )
    ]
    for _ in range(2):
        warehouse.materialize(recipe("sec-edgar"))
        assert stored(warehouse, "sec_edgar.facts", *columns) == (
            ["VARCHAR", "VARCHAR", "DATE", "DATE", "DATE", "INTEGER", "DECIMAL(18,2)"],
            rows,
        )
    assert [request.headers["User-Agent"] for request in sent(web)] == ["Ada Tester ada@example.com"] * 8


def test_every_block_on_the_page_is_a_recipe_tested_here():
    assert list(RECIPES) == ["fred", "treasury", "boc", "eia", "bls", "riksbank", "sec-edgar"]
    assert PAGE.count("```python") == len(RECIPES)


def test_the_page_lists_every_provider_with_the_variable_it_requires():
    cells = re.findall(r"\| ([a-z-]+)(?: \([^)]+\))? \| (?:none|`(\w+)`(, optional)?) (?=\|)", PAGE)
    listed = {name: {variable} if variable and not optional else set() for name, variable, optional in cells}
    pins = Path(__file__).with_name("requirements.txt").read_text()
    assert listed == {
        name: {variable for each in discover.load(name.replace("-", "_")) for variable in each.requires}
        for name in re.findall(r"parsimony-(.+)==", pins)
    }


@pytest.mark.parametrize("name", RECIPES)
def test_an_asset_takes_its_provider_from_the_entry_point(name):
    (spec,) = recipe(name).specs
    assert spec.metadata["provider"] == name.replace("-", "_")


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
    assert warehouse.rows("SELECT DISTINCT series_id FROM t") == [("DGS2",)]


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
