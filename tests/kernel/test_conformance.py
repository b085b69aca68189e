import dataclasses
import os
from types import ModuleType
from typing import Literal

import httpx
import pytest
from pydantic import BaseModel

from parsimony import Connectors, InvalidParameterError, connector
from parsimony.testing import ConformanceError, ProviderTestSuite, assert_plugin_valid
from parsimony.transport.helpers import fetch_text, make_http_client, require_key

keyed = connector(description="Needs a key.", requires=("ACME_KEY",))


class Query(BaseModel):
    symbol: str


def provider(*connectors):
    module = ModuleType("acme")
    module.CONNECTORS = Connectors(connectors)
    return module


@connector(secrets=("api_key",), requires=("ACME_KEY",))
def quotes(key: str, side: Literal["bid"], years: list[int], api_key: str, page_token: str = ""):
    """Quotes."""
    assert (side, years) == ("bid", [1])
    return require_key(api_key, env_var="ACME_KEY", provider="acme")


def test_a_good_provider_passes_even_with_its_key_set(monkeypatch):
    monkeypatch.setenv("ACME_KEY", "real")
    assert_plugin_valid(provider(quotes))
    assert os.environ["ACME_KEY"] == "real"


def test_connectors_must_be_exported():
    with pytest.raises(ConformanceError, match="acme must export CONNECTORS"):
        assert_plugin_valid(ModuleType("acme"))
    with pytest.raises(ConformanceError, match="CONNECTORS is empty"):
        assert_plugin_valid(provider())


def test_every_fault_is_reported_at_once():
    @connector
    def sloppy(params: Query | None, api_key: str, access_token: str):
        """Sloppy."""

    with pytest.raises(ConformanceError) as caught:
        assert_plugin_valid(provider(sloppy, dataclasses.replace(quotes, description=" ")))
    assert str(caught.value).splitlines()[1:] == [
        "- sloppy: parameter 'params' wraps its arguments in a model; take them as flat parameters",
        "- sloppy: parameter 'api_key' looks like a credential; add it to secrets=",
        "- sloppy: parameter 'access_token' looks like a credential; add it to secrets=",
        "- quotes: it has no description",
    ]


@pytest.mark.parametrize(
    ("body", "fault"),
    [
        (lambda: 1, "it returned"),
        (lambda: os.environ["ACME_KEY"], "it raised KeyError"),
        (lambda: require_key("", env_var="ACME_OTHER", provider="acme"), "env_var was 'ACME_OTHER'"),
    ],
)
def test_a_required_variable_must_be_named_when_missing(body, fault):
    with pytest.raises(ConformanceError, match=f"without ACME_KEY .* but {fault}"):
        assert_plugin_valid(provider(keyed(body)))


def test_a_connector_that_goes_to_the_network_first_is_stopped(server):
    def pooled():
        return fetch_text(make_http_client(server.url, provider="acme"), path="/", op_name="x")

    pooled()  # leaves a connection open
    for body in (pooled, lambda: httpx.get(server.url)):
        with pytest.raises(ConformanceError, match="tried the network first"):
            assert_plugin_valid(provider(keyed(body)))
    assert len(server.received) == 1


def test_sample_arguments_get_past_a_connectors_own_checks():
    @keyed
    def picky(period: str):
        if period != "2020":
            raise InvalidParameterError("acme", "no such period")

    assert_plugin_valid(provider(picky))
    for period, fault in (("2020", "it returned"), ("never", "no such period")):
        with pytest.raises(ConformanceError, match=fault):
            assert_plugin_valid(provider(picky), sample_arguments={"picky": {"period": period}})


class TestAsAnAuthorWouldWriteIt(ProviderTestSuite):
    module = provider(quotes)


def test_the_suite_checks_the_entry_point_when_one_is_named():
    class Unregistered(TestAsAnAuthorWouldWriteIt):
        entry_point_name = "acme"

    with pytest.raises(ConformanceError, match='entry point acme = "acme"'):
        Unregistered().test_provider_conforms()
    with pytest.raises(TypeError, match="must set module or module_path"):
        ProviderTestSuite().test_provider_conforms()
