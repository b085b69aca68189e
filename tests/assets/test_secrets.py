import logging
from urllib.parse import quote, quote_plus

import dagster as dg
import pytest

from parsimony import connector
from parsimony_dagster import connector_asset
from tests.helpers import asset, fails, frame, loaded, series

SECRET = "s3cr3t+k/y =v@lue"
SPELLINGS = [SECRET, quote(SECRET), quote(SECRET, safe=""), quote_plus(SECRET)]


@pytest.fixture(autouse=True)
def variable(monkeypatch):
    monkeypatch.setenv("THE_KEY", SECRET)


@connector(secrets=("key",))
def careless(key: str):
    """Shows its key wherever it can."""
    print("printed", key)
    logging.getLogger("library").warning("logged %s", quote_plus(key))
    try:
        raise OSError(f"https://example.invalid/{quote(key, safe='')}")
    except OSError as cause:
        logging.getLogger("library").exception("caught")
        raise RuntimeError(f"bad key {key!r}") from cause


def everything_kept(warehouse, result):
    events = [entry.to_json() for entry in warehouse.instance.all_logs(result.run_id)]
    return "".join([*events, str(warehouse.rows("FROM _parsimony.loads"))])


@pytest.mark.parametrize(
    "make",
    [
        lambda: connector_asset(careless.bind(key=dg.EnvVar("THE_KEY"))),
        lambda: connector_asset(careless.bind(key=SECRET)),
        lambda: connector_asset(careless, params={"key": SECRET}),
        lambda: connector_asset(connector(careless.fn), params={"key": dg.EnvVar("THE_KEY")}),
        lambda: connector_asset(
            connector(name="careless", description="Reads it.", requires=("THE_KEY",))(
                lambda: careless.fn(SECRET)
            )
        ),
    ],
    ids=["bound variable", "bound secret", "secret in params", "variable in params", "requires"],
)
def test_a_bug_shows_its_traceback_and_no_secret(warehouse, capsys, caplog, make):
    result = warehouse.materialize(make(), raise_on_error=False)
    seen = everything_kept(warehouse, result) + "".join(capsys.readouterr()) + caplog.text
    assert not [spelling for spelling in SPELLINGS if spelling in seen]
    for shown in ("printed ***", "logged ***", "bad key '***'", "in careless", "example.invalid/***"):
        assert shown in seen


def test_the_key_reaches_the_provider_but_not_httpxs_log(warehouse, provider, caplog):
    caplog.set_level(logging.DEBUG)
    result = warehouse.materialize(connector_asset(series.bind(url=provider.url, key=dg.EnvVar("THE_KEY"))))
    assert provider.requests[0].query["k"] == SECRET
    assert "HTTP Request: GET" in caplog.text
    assert not [s for s in SPELLINGS if s in caplog.text + everything_kept(warehouse, result)]
    assert loaded(result)["bound_arguments"] == ["url", "key"]


def test_variables_resolve_at_any_depth(warehouse, monkeypatch):
    monkeypatch.setenv("PAGE_SIZE", "250")
    calls, params = [], {"headers": {"auth": [dg.EnvVar("THE_KEY")]}, "size": dg.EnvVar.int("PAGE_SIZE")}
    warehouse.materialize(asset(frame(v=[1]), calls=calls, params=params))
    assert calls == [{"headers": {"auth": [SECRET]}, "size": 250}]


def test_an_unset_variable_is_named_and_nothing_is_called(warehouse):
    calls = []
    assert "variable NOT_SET, which is not set" in fails(
        warehouse, asset(None, calls=calls, params={"key": dg.EnvVar("NOT_SET")})
    )
    assert not calls


@pytest.mark.parametrize("cell", [f"https://x/?k={quote_plus(SECRET)}", {"echo": SECRET}])
def test_rows_that_echo_a_secret_are_not_stored(warehouse, cell):
    echoing = asset(frame(next=[cell]), params={"key": dg.EnvVar("THE_KEY")})
    assert "Column 'next' repeats the value of a secret" in fails(warehouse, echoing)
    assert not warehouse.rows("FROM duckdb_tables() WHERE table_name = 't'")
