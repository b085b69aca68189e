import pickle

import numpy as np
import pandas as pd
import pytest
from pydantic import ValidationError

from parsimony import Column, ColumnRole, Entity, OutputSpec, Result
from parsimony.stores import InMemoryDataStore

KEY = Column(name="code", role=ColumnRole.KEY, namespace="acme")
TITLE = Column(name="title", role=ColumnRole.TITLE)
UNIT = Column(name="unit", role=ColumnRole.METADATA)
VALUE = Column(name="value")


def result_of(data, *columns):
    return Result(raw=pd.DataFrame(data), output_spec=OutputSpec(columns=list(columns)))


def test_roles_are_lowercase_strings_and_default_to_data():
    assert list(ColumnRole) == ["data", "key", "title", "metadata"]
    assert VALUE.role is ColumnRole.DATA


@pytest.mark.parametrize(
    ("columns", "fault"),
    [
        ([{"name": "a", "exclude_from_llm_view": True}], "cannot be hidden"),
        ([{"name": "a", "role": "title", "exclude_from_llm_view": True}], "cannot be hidden"),
        ([{"name": "a", "namespace": "acme"}], "take a namespace"),
        ([{"name": "a", "dtype": "float"}], "dtype"),
        ([{"name": "*", "role": "key"}], "wildcard"),
        ([{"name": "*"}, {"name": "*", "role": "metadata"}], "more than once"),
        ([VALUE, VALUE], "more than once"),
        ([KEY, {"name": "b", "role": "key"}], "one KEY"),
        ([TITLE, {"name": "b", "role": "title"}], "one TITLE"),
        ([{"name": "a", "role": "key", "namespace": "__row__"}], "entity_namespace"),
    ],
)
def test_a_malformed_spec_is_refused(columns, fault):
    with pytest.raises(ValidationError, match=fault):
        OutputSpec(columns=columns)


def test_a_series_becomes_a_frame():
    assert Result(raw=pd.Series([1], name="gdp")).frame.to_dict("list") == {"gdp": [1]}
    assert Result(raw=pd.Series([1])).frame.to_dict("list") == {"value": [1]}


@pytest.mark.parametrize("member", ["frame", "entities", "data"])
def test_a_dict_is_not_a_table(member):
    with pytest.raises(TypeError, match="dict, not a table"):
        getattr(Result(raw={}, output_spec=OutputSpec(columns=[KEY])), member)


def test_rows_that_share_a_key_are_one_entity_in_first_seen_order():
    data = {"code": [" B ", 7, "B"], "title": ["Bee", None, "Bee"], "unit": [None, np.nan, "kg"], "value": 1}
    entities = result_of(data, KEY, TITLE, UNIT, VALUE).entities
    assert list(entities.items()) == [
        (("acme", "B"), Entity("acme", "B", "Bee", {"unit": "kg"})),
        (("acme", "7"), Entity("acme", "7", "7", {})),
    ]
    with pytest.raises(TypeError):
        entities["acme", "C"] = None


def test_metadata_becomes_plain_python():
    nested = {"sizes": np.array([1, 2]), "flags": [np.bool_(True)]}
    data = {"code": ["A", "A"], "count": np.int64(3), "nested": [nested, nested]}
    entity = result_of(data, KEY, Column(name="*", role="metadata")).entities["acme", "A"]
    assert repr(entity.metadata) == "{'count': 3, 'nested': {'sizes': [1, 2], 'flags': [True]}}"


def test_data_holds_only_each_entitys_data_columns():
    data = {"code": ["A", "B", "A"], "value": [1, 2, 3], "extra": 0, "score": 0.5, "unit": "kg"}
    columns = (KEY, VALUE, UNIT, Column(name="score", role=None))
    assert result_of(data, *columns).data["acme", "A"].to_dict("list") == {"value": [1, 3]}
    wild = result_of(data, *columns, Column(name="*"))
    assert wild.data["acme", "B"].to_dict("list") == {"value": [2], "extra": [0]}
    assert wild.entities["acme", "B"].metadata == {"unit": "kg"}


def test_each_row_may_name_its_namespace():
    result = result_of(
        {"code": ["A", "A"], "entity_namespace": ["one", "two"]},
        Column(name="code", role="key", namespace="__row__"),
        Column(name="entity_namespace", role="metadata"),
    )
    assert list(result.entities.values()) == [Entity("one", "A", "A"), Entity("two", "A", "A")]


def test_no_rows_are_no_entities():
    result = result_of({"code": [], "value": []}, KEY, VALUE)
    assert result.entities == result.data == {}


@pytest.mark.parametrize("member", ["entities", "data"])
@pytest.mark.parametrize(
    ("result", "fault"),
    [
        (Result(raw=pd.DataFrame({"code": ["A"]})), "needs an OutputSpec"),
        (result_of({"value": [1]}, VALUE), "KEY column with a namespace"),
        (result_of({"code": ["A"]}, Column(name="code", role="key")), "KEY column with a namespace"),
        (result_of({"code": ["A"]}, KEY, UNIT, VALUE), r"missing from the data: \['unit', 'value'\]"),
        (result_of(pd.DataFrame([["A", "B"]], columns=["code", "code"]), KEY), "repeated"),
        (result_of({"code": ["A", None]}, KEY), "null in 1 of 2 rows"),
    ],
)
def test_a_projection_checks_the_frame_against_the_spec(result, fault, member):
    with pytest.raises(ValueError, match=fault):
        getattr(result, member)


@pytest.mark.parametrize(
    ("titles", "units", "fault"),
    [(" ", "kg", "blank title"), (["x", "y"], "kg", "'title' varies"), ("x", ["kg", "t"], "'unit' varies")],
)
def test_only_entities_need_consistent_descriptions(titles, units, fault):
    result = result_of({"code": ["A", "A"], "title": titles, "unit": units}, KEY, TITLE, UNIT)
    assert list(result.data) == [("acme", "A")]
    with pytest.raises(ValueError, match=fault):
        result.entities  # noqa: B018


@pytest.mark.parametrize(
    "fields", [("Acme", "A", "t"), ("a-b", "A", "t"), ("acme", " ", "t"), ("acme", "A", "")]
)
def test_an_entity_needs_a_snake_case_namespace_a_code_and_a_title(fields):
    with pytest.raises(ValueError, match=r"snake_case|blank"):
        Entity(*fields)


def test_a_result_can_be_pickled_after_projection():
    result = result_of({"code": ["A"], "value": [1]}, KEY, VALUE)
    entities = dict(result.entities)
    twin = pickle.loads(pickle.dumps(result))
    assert (twin.entities, twin.provenance) == (entities, result.provenance)


def test_the_store_replaces_only_the_entities_that_a_result_holds():
    store = InMemoryDataStore()
    first = result_of({"code": ["A", "B", "A"], "value": [1, 2, 3]}, KEY, VALUE)
    assert store.load_result(first) == [("acme", "A"), ("acme", "B")]
    store.load_result(result_of({"code": ["B"], "value": [9]}, KEY, VALUE))
    assert {code: frame["value"].to_dict() for (_, code), frame in store.items()} == {
        "A": {0: 1, 1: 3},
        "B": {0: 9},
    }
    del store["acme", "A"]
    assert (len(store), ("acme", "A") in store, store.get(("acme", "A"))) == (1, False, None)


def test_the_store_is_not_changed_through_a_frame_read_from_it():
    store = InMemoryDataStore()
    store.load_result(result_of({"code": ["A"], "value": [1]}, KEY, VALUE))
    frame = store["acme", "A"]
    frame.loc[0, "value"] = 2
    assert store["acme", "A"]["value"].tolist() == [1]


def test_the_store_refuses_a_result_that_lacks_a_declared_column():
    store = InMemoryDataStore()
    with pytest.raises(ValueError, match="value"):
        store.load_result(result_of({"code": ["A"]}, KEY, VALUE))
    assert len(store) == 0
