import dataclasses
from typing import Annotated

import pandas as pd
import pytest

from parsimony import Column, Connector, Namespace, OutputSpec, connector, enumerator, loader

KEY = Column(name="code", role="key", namespace="acme")
BARE_KEY = Column(name="code", role="key")
TITLE = Column(name="title", role="title")
UNIT = Column(name="unit", role="metadata")
VALUE = Column(name="value")


def prices(symbol: str, api_key: str = "") -> pd.DataFrame:
    """
    Closing prices.
    """
    return pd.DataFrame({"anything": [symbol]})


def spec(*columns):
    return OutputSpec(columns=list(columns))


@pytest.mark.parametrize("decorate", [connector, connector()], ids=["bare", "called"])
def test_defaults_come_from_the_function(decorate):
    made = decorate(prices)
    assert isinstance(made, Connector)
    assert (made.name, made.description, made.fn) == ("prices", "Closing prices.", prices)
    assert (made.tags, made.secrets, made.requires, made.output_spec, made.role) == ((), (), (), None, None)
    assert made.properties == made.namespace_hints == made.bound_arguments == {}


def test_keywords_override_the_defaults():
    output = spec(VALUE)
    made = connector(name="close", description="Other.", output=output, tags=["a"], properties={"b": 1})(
        prices
    )
    assert (made.name, made.description, made.tags, made.properties) == ("close", "Other.", ("a",), {"b": 1})
    assert made.output_spec is output


def test_nothing_about_a_connector_can_be_changed():
    given = {"region": "us"}
    made = connector(properties=given)(prices).bind(api_key="k")
    given["region"] = "eu"
    assert made.properties["region"] == "us"
    with pytest.raises(dataclasses.FrozenInstanceError):
        made.name = "other"
    for mapping in (made.properties, made.namespace_hints, made.bound_arguments):
        with pytest.raises(TypeError):
            mapping["new"] = 1


@pytest.mark.parametrize("description", [None, "", "  "])
def test_a_description_is_required(description):
    def silent(): ...

    with pytest.raises(ValueError, match="silent: add a docstring or pass description="):
        connector(description=description)(silent)


def test_async_functions_are_refused():
    async def later():
        """Eventually."""

    with pytest.raises(TypeError, match="later: connector function must be synchronous"):
        connector(later)


def test_a_secret_must_be_a_parameter():
    with pytest.raises(ValueError, match=r"secrets references unknown parameters: \['apikey'\]"):
        connector(secrets=("apikey",))(prices)


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ({"secret": ("api_key",)}, r"unknown connector options \['secret'\]"),
        ({"secrets": "api_key"}, r"write secrets=\('api_key',\)"),
        ({"requires": "ACME_KEY"}, r"write requires=\('ACME_KEY',\)"),
        ({"output": [VALUE]}, "must be an OutputSpec"),
    ],
)
def test_slips_in_the_options_are_named(options, advice):
    with pytest.raises(TypeError, match=advice):
        connector(**options)(prices)


def test_requires_is_only_a_declaration(monkeypatch):
    monkeypatch.delenv("ACME_AGENT", raising=False)
    made = connector(requires=("ACME_AGENT",))(prices)
    assert (made.requires, made.secrets) == (("ACME_AGENT",), ())
    assert made("A").is_tabular


def test_namespace_hints_are_read_in_every_spelling():
    @connector
    def hinted(
        text: Annotated[str, "ns:one"],
        marker: Annotated[str, Namespace("two")],
        quoted: "Annotated[str, Namespace('three')]",
        optional: Annotated[str, "ns:four"] | None,
        empty: Annotated[str, "ns:"],
        other: Annotated[str, "a remark"],
        unresolvable: "OnlyForTypeCheckers",  # noqa: F821
    ):
        """Hints."""

    assert hinted.namespace_hints == {"text": "one", "marker": "two", "quoted": "three", "optional": "four"}


@pytest.mark.parametrize(
    ("decorator", "output"), [(enumerator, spec(KEY, TITLE, UNIT)), (loader, spec(KEY, VALUE))]
)
def test_a_verb_sets_the_role_and_leads_the_tags(decorator, output):
    verb = decorator.__name__
    made = decorator(output=output, tags=["macro", verb], secrets=("api_key",))(prices)
    assert (made.role, made.tags, made.secrets) == (verb, (verb, "macro"), ("api_key",))
    assert list(made("A").raw.columns) == ["anything"], "only the declaration is checked"


@pytest.mark.parametrize(
    ("decorator", "output", "fault"),
    [
        (enumerator, spec(TITLE), "KEY column with a namespace"),
        (enumerator, spec(BARE_KEY, TITLE), "KEY column with a namespace"),
        (enumerator, spec(KEY), "needs a TITLE"),
        (enumerator, spec(KEY, TITLE, VALUE), "value"),
        (loader, spec(BARE_KEY, VALUE), "KEY column with a namespace"),
        (loader, spec(KEY), "needs a DATA"),
        (loader, spec(KEY, VALUE, TITLE), "title"),
        (loader, spec(KEY, VALUE, UNIT), "unit"),
    ],
)
def test_a_verb_refuses_an_output_of_the_wrong_shape(decorator, output, fault):
    with pytest.raises(ValueError, match=f"prices: .*{fault}"):
        decorator(output=output)(prices)


def test_an_enumerator_must_promise_a_frame():
    def listing() -> list:
        """Everything."""

    with pytest.raises(ValueError, match="return a DataFrame"):
        enumerator(output=spec(KEY, TITLE))(listing)
