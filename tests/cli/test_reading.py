"""The commands that only read: sql, status and connectors."""

import csv
import io
import json
from decimal import Decimal

import dagster as dg
import pytest
from click.testing import CliRunner

from parsimony import ProviderError, discover
from parsimony_dagster import publish_snapshot
from parsimony_dagster.cli import main
from tests.helpers import asset, fails, frame
from tests.warehouse.test_sharing import analyst

TEXTS = ["=1+1", "+SUM(A1)", "-2+3", "@cmd", " =x", "\tx", "-1.5", "plain", "[bold]a|b\x1b[2J"]


def invoke(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture
def sql(warehouse):
    warehouse.materialize(asset(frame(text=TEXTS, n=-1)))
    publish_snapshot(warehouse.path)
    return lambda query, style="table": invoke("sql", query, "--format", style, "-d", warehouse.path)


def test_csv_keeps_formulas_as_text_and_numbers_as_numbers(sql):
    rows = list(csv.reader(io.StringIO(sql('SELECT text AS "=h", n FROM t', "csv").stdout)))
    assert rows == [
        ["'=h", "n"],
        *([f"'{text}", "-1"] for text in TEXTS[:6]),
        *([t, "-1"] for t in TEXTS[6:]),
    ]


def test_json_loses_no_digit_and_no_column(sql):
    query = """SELECT 12345678901234567890.12 AS a, 1 AS a, 'nan'::DOUBLE AS n, true AS b, NULL AS z,
        DATE '2024-01-02' AS d, '{"x": [1]}'::JSON AS j, [1.5] AS l"""
    (row,) = json.loads(sql(query, "json").stdout, parse_float=Decimal)
    assert list(row.values()) == [
        Decimal("12345678901234567890.12"),
        1,
        "nan",
        True,
        None,
        "2024-01-02",
        {"x": [1]},
        [1.5],
    ]
    assert json.loads(sql("FROM t LIMIT 0", "json").stdout) == []


def test_a_table_shows_markup_and_control_codes_as_text(sql):
    assert "[bold]a|b\\x1b[2J" in sql("FROM t").stdout
    assert "first 200 rows" in sql("FROM range(1000)").stdout
    assert "text" in sql("SHOW ALL TABLES").stdout


def test_reading_works_while_the_warehouse_is_held(sql, warehouse):
    with analyst(warehouse.path):
        assert "9" in sql("SELECT count(*) FROM t").stdout
        assert json.loads(invoke("status", "--json", "-d", warehouse.path).stdout)[0]["rows"] == 9


@pytest.mark.parametrize(
    ("query", "message"), [("FROM nowhere", "nowhere"), ("DELETE FROM t", "read-only"), ("", "query")]
)
def test_a_wrong_query_gets_a_message(sql, query, message):
    result = sql(query)
    assert (result.exit_code, message in result.stderr) == (1, True), result.stderr


def test_there_is_no_snapshot_before_a_run(tmp_path):
    for name in ("w.duckdb", "w.snapshot.duckdb"):
        refusal = invoke("sql", "SELECT 1", "-d", tmp_path / name).stderr
        assert f"no snapshot at {tmp_path / 'w.snapshot.duckdb'}" in refusal


def test_status_gives_the_final_word_of_the_last_run(warehouse):
    row, members = frame(v=[1]), {"for_each": {"id": [1, 2]}, "max_concurrency": 1}
    warehouse.materialize(asset(ProviderError("p", 503), row, key="retried"))
    fails(warehouse, asset(row, ProviderError("p", 404), key="partly", **members))
    lines = json.loads(invoke("status", "--json", "-d", warehouse.path).stdout)
    assert [(line["table"], line["rows"], line["outcome"]) for line in lines] == [
        ("main.partly", 1, "partly failed"),
        ("main.retried", 1, "loaded"),
    ]
    assert "HTTP 404" in lines[0]["detail"]


@pytest.mark.parametrize("name", ["ecb_rates", "fred_fetch", "treasury_search"])
def test_a_connectors_card_holds_an_asset_that_works_when_pasted(name, monkeypatch):
    provider = name.split("_")[0]
    if provider not in [installed.name for installed in discover.iter_providers()]:
        pytest.skip("the provider packages are not installed")
    monkeypatch.delenv("FRED_API_KEY", raising=False)
    assert name in invoke("connectors", provider).stdout
    card, scope = invoke("connectors", name).stdout, {}
    exec(card[card.index("# Paste") :], scope)
    assert isinstance(scope[f"{name}_asset"], dg.AssetsDefinition)
    assert ("FRED_API_KEY (not set)" in card) == (provider == "fred")


def test_an_unknown_connector_gets_a_suggestion():
    assert "(did you mean 'ecb_rates'?)" in invoke("connectors", "ecb_rats").stderr
