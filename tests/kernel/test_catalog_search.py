import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import Mock

import pytest

from parsimony import (
    CatalogNotFoundError,
    Column,
    EmptyDataError,
    InvalidParameterError,
    OutputSpec,
    ParseError,
)
from parsimony.catalog import Catalog, CatalogMatch, Entity
from parsimony.catalog.search import (
    CatalogLRU,
    make_local_search_connector,
    resolved_catalog_url,
    search_hits_dataframe,
)
from parsimony.catalog.source import lazy_catalog_dir

OUTPUT = OutputSpec(
    columns=[
        Column(name="code", role="key", namespace="acme"),
        Column(name="title", role="title"),
        Column(name="unit", role="metadata"),
        Column(name="area", role="metadata"),
    ]
)


@pytest.fixture(autouse=True)
def cache_dir(tmp_path, monkeypatch):
    monkeypatch.setenv("PARSIMONY_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.delenv("ACME_CATALOG_URL", raising=False)
    return tmp_path / "cache"


def holding(*codes):
    catalog = Catalog("acme")
    catalog.set_entities(Entity("acme", code, "Oil price", {"unit": "USD", "note": "-"}) for code in codes)
    return catalog


def search_connector(build):
    return make_local_search_connector(
        provider="acme",
        default_url="hf://someone/acme",
        catalog_url_env_var="ACME_CATALOG_URL",
        tags=["tool"],
        description="Find series.",
        build_catalog=build,
        output=OUTPUT,
    )


def found(search, **options):
    return search("oil", **options).frame["code"].item()


def test_the_connector_declares_and_returns_the_ranking_columns():
    search = search_connector(lambda: holding("WTI"))
    result = search("oil")
    (row,) = result.frame.to_dict("records")
    assert (search.name, search.tags) == ("acme_search", ("tool",))
    assert list(search.exposed_signature.parameters) == ["query", "limit", "filter", "catalog_url", "refresh"]
    assert list(row) == [column.name for column in result.columns]
    assert json.loads(row.pop("search_detail"))["title"] > 0
    assert row == {"code": "WTI", "title": "Oil price", "unit": "USD", "area": None, "score": 1.0}
    assert result.entities["acme", "WTI"].metadata == {"unit": "USD"}
    assert "search_detail" not in search.to_llm()


def test_a_filter_alone_may_list_many_with_null_scores():
    search = search_connector(lambda: holding(*map(str, range(60))))
    frame = search(filter={"unit": "USD"}, limit=10_000).frame
    assert (len(frame), frame["score"].count(), frame["score"].dtype) == (60, 0, "float64")
    assert len(search("oil").frame) == 10


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"query": " ", "filter": {}},
        {"query": "x" * 513},
        {"query": "oil", "limit": 0},
        {"query": "oil", "limit": 51},
        {"filter": {"unit": "USD"}, "limit": 10_001},
        {"filter": "unit=USD"},
    ],
)
def test_bad_parameters_are_refused_before_anything_is_built(arguments):
    build = Mock()
    with pytest.raises(InvalidParameterError, match=r"acme_search: .*(query|limit|filter)"):
        search_connector(build)(**arguments)
    build.assert_not_called()


def test_no_hits_is_empty_data():
    with pytest.raises(EmptyDataError) as caught:
        search_connector(lambda: holding("WTI"))("wheat")
    assert caught.value.query_params["query"] == "wheat"


def test_without_a_catalog_or_a_builder_nothing_is_found():
    with pytest.raises(CatalogNotFoundError, match="hf://someone/acme"):
        search_connector(None)("oil")


def test_the_argument_beats_the_variable_which_beats_the_cache(tmp_path, monkeypatch):
    assert found(search_connector(lambda: holding("BUILT"))) == "BUILT"
    search = search_connector(None)
    assert found(search) == "BUILT"
    for name in ("variable", "argument"):
        holding(name).save(tmp_path / name)
    monkeypatch.setenv("ACME_CATALOG_URL", str(tmp_path / "variable"))
    assert found(search) == "variable"
    assert found(search, catalog_url=f"{(tmp_path / 'argument').as_uri()}/") == "argument"


def test_refresh_reads_the_disk_again_but_builds_nothing():
    build = Mock(return_value=holding("OLD"))
    search = search_connector(build)
    found(search)
    holding("NEW").save(lazy_catalog_dir("acme", "acme"))
    assert (found(search), found(search, refresh=True), build.call_count) == ("OLD", "NEW", 1)


def test_threads_that_search_at_once_build_once():
    build = Mock(return_value=holding("WTI"))
    with ThreadPoolExecutor(8) as workers:
        assert set(workers.map(found, [search_connector(build)] * 8)) == {"WTI"}
    assert build.call_count == 1


def test_an_empty_listing_is_not_remembered():
    search = search_connector(Mock(side_effect=[holding(), holding("WTI")]))
    with pytest.raises(EmptyDataError):
        found(search)
    assert found(search) == "WTI"


def test_a_damaged_cache_is_rebuilt_but_a_damaged_named_catalog_is_an_error():
    folder = Path(lazy_catalog_dir("acme", "acme"))
    folder.mkdir(parents=True)
    (folder / "catalog.zip").write_text("damaged")
    search = search_connector(lambda: holding("WTI"))
    with pytest.raises(ParseError):
        found(search, catalog_url=str(folder))
    assert found(search) == "WTI"
    assert len(Catalog.load(folder)) == 1


def test_an_unwritable_cache_does_not_waste_the_build(cache_dir, caplog):
    cache_dir.write_text("a file is in the way")
    assert found(search_connector(lambda: holding("WTI"))) == "WTI"
    assert "PARSIMONY_CACHE_DIR" in caplog.text


def test_memory_drops_the_least_recently_used():
    catalogs, built = CatalogLRU(size=2), []

    def use(name):
        catalogs.get_or_load(f"hf://{name}", build=lambda: built.append(name) or holding(name))

    for name in "abacab":
        use(name)
    catalogs.clear()
    use("a")
    assert "".join(built) == "abcba"


def test_locations(cache_dir):
    assert resolved_catalog_url("ACME_CATALOG_URL", "hf://someone/acme/") == "hf://someone/acme"
    assert lazy_catalog_dir("acme", "acme_fx") == str(cache_dir / "catalogs" / "acme" / "acme_fx")
    with pytest.raises(InvalidParameterError, match="not a valid catalog name"):
        lazy_catalog_dir("acme", "fx/../..")


def test_extras_and_then_extra_for_override_cells():
    match = CatalogMatch("acme", "WTI", "Oil", {"unit": "USD"}, score=1 / 3)
    frame = search_hits_dataframe(
        [match],
        code_column="id",
        columns=OUTPUT.columns,
        extras={"unit": "EUR", "area": "all"},
        extra_for=lambda hit: {"area": hit.code.lower()},
    )
    assert frame.to_dict("records") == [
        {"id": "WTI", "title": "Oil", "unit": "EUR", "area": "wti", "score": 0.333333, "search_detail": None}
    ]
    assert list(search_hits_dataframe([], code_column="id", columns=OUTPUT.columns)) == list(frame)
