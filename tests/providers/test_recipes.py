"""The recipes in docs/providers.md, run as written through the real packages into DuckDB."""

import json
import re
from datetime import date
from decimal import Decimal
from pathlib import Path

import dagster as dg
import pytest

from parsimony import discover
from parsimony_dagster import connector_asset
from tests.helpers import fails, loaded
from tests.providers import wire
from tests.providers.recipes import PAGE, RECIPES, recipe
from tests.providers.web import sent, without_key
from tests.providers.web import web as web

pytest.importorskip("parsimony_fred", reason="install tests/providers/requirements.txt")


def stored(warehouse, table, *columns):
    """The types of these columns, and their rows in order."""
    types = {name: kind for name, kind, *_ in warehouse.rows(f"DESCRIBE {table}")}
    selected = ", ".join(f'"{column}"' for column in columns)
    rows = warehouse.rows(f"SELECT {selected} FROM {table} ORDER BY ALL")
    return [types[column] for column in columns], rows


def asked(web, *names, path=""):
    return [tuple(map(request.url.params.get, names)) for request in sent(web, path)]


def test_fred_loads_daily_monthly_and_quarterly_series_exactly_and_then_only_their_ends(
    warehouse, web, monkeypatch
):
    def check():
        warehouse.materialize(recipe("fred"))
        assert stored(warehouse, "fred.series", "series_id", "date", "value") == (
            ["VARCHAR", "DATE", "DECIMAL(38,20)"],
            [
                (name, date.fromisoformat(day), None if value == "." else Decimal(value))
                for name, values in sorted(wire.FRED.items())
                for day, value in values.items()
            ],
        )

    check()
    web.reset()
    monkeypatch.setitem(wire.FRED, "GDP", {**wire.FRED["GDP"], "2023-07-01": "1.5", "2024-01-01": "2.5"})
    check()
    assert sorted(asked(web, "series_id", "observation_start", "api_key", path="observations")) == [
        (name, start, "made-up-fred-key")
        for name, start in [("DGS10", "2024-01-10"), ("GDP", "2022-10-01"), ("UNRATE", "2023-04-01")]
    ]


def test_fred_refuses_to_round(warehouse, monkeypatch):
    monkeypatch.setitem(wire.FRED, "GDP", {"2024-01-01": "0." + "3" * 21})
    assert "0.333" in fails(warehouse, recipe("fred", ('"DGS10", "UNRATE", ', "")))


def test_treasury_loads_every_page_and_every_cent(warehouse, web):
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
    assert asked(web, "filter", "page[number]") == [
        *[(None, page) for page in "123"],
        *[("record_date:gte:2025-01-03", page) for page in "12"],
    ]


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
    assert asked(web, "start_date", "end_date") == [("2020-01-01", None)] * 2 + [("2024-01-11", None)] * 2


@pytest.mark.parametrize(
    ("name", "edit"),
    [
        ("boc", ('"FXUSDCAD", "FXEURCAD"', '"FXUSDCAD,FXEURCAD"')),
        ("boc", ('"FXEURCAD"', '"group:FX_RATES_DAILY"')),
        ("sdmx-monthly", ("M.GBP", "M.GBP+JPY")),
    ],
)
def test_several_series_in_a_call_are_refused_when_definitions_load(name, edit):
    with pytest.raises(dg.DagsterInvalidDefinitionError, match=r"Ask for one \w+ a call"):
        recipe(name, edit)


def test_bdp_takes_one_series_a_call():
    fetch = discover.load("bdp")["bdp_fetch"].bind(domain_id=1, dataset_id="a")
    connector_asset(fetch, key="t", for_each={"series_ids": ["1", "2"]})
    for unsafe in (fetch, fetch.bind(series_ids="1,2")):
        with pytest.raises(dg.DagsterInvalidDefinitionError, match="wrong series"):
            connector_asset(unsafe, key="t")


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
    load(recipe("bls", without_key("BLS_API_KEY")), None)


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
    assert [request.headers["User-Agent"] for request in sent(web)] == ["Acme Research data@example.com"] * 8


def test_sec_edgar_survives_a_tag_that_was_never_reported(warehouse):
    warehouse.materialize(recipe("sec-edgar", ('"NetIncomeLoss"', '"Goodwill"')))
    assert warehouse.rows("SELECT tag, count(DISTINCT cik) FROM sec_edgar.facts GROUP BY 1") == [
        ("Assets", 2)
    ]


def test_every_block_on_the_page_is_a_recipe_tested_here():
    sdmx = ["sdmx-monthly", "sdmx-quarterly"]  # in test_sdmx.py
    assert list(RECIPES) == ["fred", "treasury", "boc", "eia", "bls", "riksbank", "sec-edgar", *sdmx]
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
    assert spec.metadata["provider"] == ("sdmx" if "sdmx" in name else name.replace("-", "_"))
